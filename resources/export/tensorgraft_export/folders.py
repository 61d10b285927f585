"""What the libraries that load folders share."""

import json
import os
from pathlib import Path
from typing import Any

from .errors import Refusal
from .model import Model, Request, held_tensors, replace_with_fakes
from .program import Json
from .stored import StandIn
from .tensors import Tensors, dtype_name


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def code_named_by(text: str) -> Any:
    stated = json.loads(text)
    return stated.get("auto_map") if isinstance(stated, dict) else None


def with_replaced_files(request: Request, work: Path) -> Path:
    """A new folder of links to the model's files, but for those that the request replaces."""
    original = Path(request.name).absolute()
    folder = work / "replaced" / original.name

    def copy(source: Path, destination: Path) -> None:
        destination.mkdir(parents=True)
        for path in source.iterdir():
            # Asking about it also makes it a dependency, which reading it through the link does not.
            if not os.path.isdir(path):
                (destination / path.name).symlink_to(path)
            elif not path.name.startswith(".") and not work.is_relative_to(path):
                copy(path, destination / path.name)

    copy(original, folder)
    for name, text in (request.replaced_files or {}).items():
        path = folder / name
        if text is not None and request.trust_remote_code:
            before = code_named_by(path.read_text(encoding="utf-8")) if path.exists() else None
            if code_named_by(text) not in (None, before):
                raise Refusal(f"the recipe names other code in {name}, and only the folder's own is trusted")
        path.unlink(missing_ok=True)
        if text is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
    return folder


def keys_of(state: Tensors) -> list[Json]:
    return [{"key": key, "dtype": dtype_name(one.dtype), "shape": one.shape} for key, one in state.items()]


def loaded_model(request: Request, module: Any, state: Tensors | None = None) -> Model:
    """Of a module that has loaded stand-ins. `state` is what it would save, for a folder without weights."""
    origins = {name: one.origin for name, one in held_tensors(module) if getattr(one, "origin", None)}
    for origin in origins.values():
        origin.require_intact()
    if "quantization_config" in read_json(Path(request.name, "config.json")):
        for name, parameter in module.named_parameters():
            sources = origins[name].sources() if name in origins and parameter.is_floating_point() else []
            if encoded := [one.key for one in sources if one.is_encoded]:
                raise Refusal(f"{encoded[0]} is quantised in a way that cannot be decoded here")
    replace_with_fakes(
        module, lambda one: isinstance(one, StandIn) or one.is_meta or bool(getattr(one, "origin", None))
    )
    module.eval()
    return Model(request.name, module, state=state, origins=origins)
