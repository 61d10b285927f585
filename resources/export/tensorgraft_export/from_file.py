"""Runs `FILE.py:NAME`."""

import importlib.util
import sys
from pathlib import Path
from typing import Any

from .errors import Refusal

loaded: dict[Path, Any] = {}


def load(path: Path) -> Any:
    """As a module that can import those beside it."""
    if path not in loaded:
        if loaded:
            forget_neighbours(path.parent)
        sys.path.insert(0, str(path.parent))
        # Not by its own name: `whisper.py` may import the library of that name.
        name = f"tensorgraft_model_{len(loaded)}"
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        loaded[path] = module
    return loaded[path]


def forget_neighbours(folder: Path) -> None:
    """Two projects may each have their `model.py`."""
    others = [path.parent for path in loaded if path.parent != folder]
    for name, module in list(sys.modules.items()):
        top = name.partition(".")[0]
        is_taken = (folder / top).is_dir() or (folder / f"{top}.py").is_file()
        if is_taken and any((other / top).is_dir() or (other / f"{top}.py").is_file() for other in others):
            places = [vars(module).get("__file__"), *vars(module).get("__path__", ())]
            if any(place and Path(place).is_relative_to(other) for place in places for other in others):
                del sys.modules[name]


def build(text: str) -> Any:
    path, _, name = text.rpartition(":")
    module = load(Path(path).absolute())
    if not callable(maker := getattr(module, name, None)):
        raise Refusal(f"{path} defines no function '{name}'")
    return maker()
