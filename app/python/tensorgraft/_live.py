"""Live torch modules: their graphs go to a job, and its weights come back."""

import functools
import importlib
import importlib.util
import sys
from collections.abc import Mapping
from typing import Any

from . import _native
from ._call import Call
from ._checkpoint import load
from ._holding import is_module, unwrapped
from ._types import Path


@functools.cache
def exporter() -> Any:
    """The command line's own, which lies among the resources."""
    name = f"{__package__}._exporter"
    spec = importlib.util.spec_from_file_location(
        name, _native.resource_path("export/tensorgraft_export/__init__.py")
    )
    assert spec and spec.loader
    sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])
    return importlib.import_module(f"{name}.live")


def hand_over(call: Call, teacher: str, student: str, needs_students_weights: bool) -> None:
    """Where these two arguments are modules, puts their graphs in their place. Takes `inputs` too."""
    arguments = call.arguments
    inputs = arguments.pop("inputs")
    live = [name for name in (teacher, student) if is_module(arguments[name])]
    for name in ("input", "input_shape", "prompt"):
        if arguments.get(name) and inputs is not None:
            raise _native.Error(f"give inputs or {name}, not both")
    for name in ("input", "input_shape", "prompt", "student_input"):
        if arguments.get(name) and live:
            raise _native.Error(
                f"a live module is exported for the inputs themselves; give those, not {name}"
            )
    if inputs is not None and teacher not in live:
        arguments["input"] = dict(inputs) if isinstance(inputs, Mapping) else {"input": inputs}
    if not live:
        return

    models = []
    for name in live:
        module = unwrapped(arguments[name])
        arguments[name] = call.scratch_file(type(module).__name__, ".tgraph")
        needs_weights = name == teacher or needs_students_weights
        models.append(exporter().Live(module, needs_weights, arguments[name]))
    try:
        exporter().export_live(models, inputs, teacher in live, arguments["seed"] or 0)
    except exporter().Refusal as error:
        raise _native.Error(_native.printable(str(error))) from error


def fill(module: Any, path: Path) -> None:
    """Nothing is changed until all has been read."""
    module = unwrapped(module)
    own = module.state_dict()
    tensors = {key: value for key, value in own.items() if hasattr(value, "is_meta")}
    own.update(load(path, target=tensors))
    how = {"assign": True} if any(value.is_meta for value in tensors.values()) else {}
    try:
        module.load_state_dict(own, **how)
    except KeyboardInterrupt:
        # Half of the weights would be worse than all.
        module.load_state_dict(own, **how)
        raise
