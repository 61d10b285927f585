"""What the libraries that load folders share."""

import json
from pathlib import Path
from typing import Any

from .errors import Refusal
from .model import Model, Request, held_tensors, replace_with_fakes
from .program import Json
from .stored import StandIn
from .tensors import Tensors, dtype_name


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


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
