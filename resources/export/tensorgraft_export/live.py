"""Exports the modules of a caller of the Python package, and leaves them, and torch, as they were."""

import copy
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from .building import model_from
from .errors import Refusal, doing
from .exporting import describe
from .model import Model, Request
from .pairing import fit_all
from .tensors import as_float32, leaves

__all__ = ["Live", "Refusal", "export_live"]


@dataclass
class Live:
    module: Any
    needs_weights: bool
    # Where its graph goes; see core/run/export/handed_graph.h.
    path: str


def double_of(module: Any) -> Any:
    """A copy that may be cast, put in evaluation mode and run. Only its parameters' memory is shared."""
    modules = list(module.modules())
    memo: dict[int, Any] = {id(one): object.__new__(type(one)) for one in modules}
    for one in module.parameters():
        memo[id(one)] = torch.nn.Parameter(one.detach(), one.requires_grad)
    for one in module.buffers():
        memo[id(one)] = one.detach().clone()
    for one in modules:
        for name, value in vars(one).items():
            if isinstance(value, torch.Tensor) and id(value) not in memo:
                memo[id(value)] = as_float32(value.detach().to("meta" if value.is_meta else "cpu", copy=True))
            try:
                copied = copy.deepcopy(value, memo)
            except Exception:  # A lock, an open file.
                memo.pop(id(value), None)
                copied = copy.copy(value) if isinstance(value, dict | list) else value
            vars(memo[id(one)])[name] = copied
    return memo[id(module)]


@contextmanager
def torch_set_up(seed: int) -> Iterator[None]:
    had_fast_path = torch.backends.mha.get_fastpath_enabled()
    # That would hide a whole layer in one op.
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with (
            torch.random.fork_rng(devices=[]),
            torch.inference_mode(False),
            torch.autocast("cpu", enabled=False),
        ):
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(had_fast_path)


def as_torch(inputs: Any) -> Any:
    if isinstance(inputs, Mapping):
        return {name: as_torch(one) for name, one in inputs.items()}
    if type(inputs) in (tuple, list):
        return type(inputs)(map(as_torch, inputs))
    if isinstance(inputs, torch.Tensor):
        return as_float32(inputs.detach().cpu().clone())
    if getattr(inputs, "ndim", 0) > 0 and hasattr(inputs, "__array__"):
        return as_float32(torch.tensor(inputs.__array__()))
    return inputs


def model_of(live: Live, example: Any) -> Model:
    name = type(live.module).__name__
    with doing("export it", name):
        if isinstance(live.module, torch.jit.ScriptModule):
            raise Refusal(
                "it is TorchScript, which torch cannot export; give the module that it was made from"
            )
        double = double_of(live.module)
        request = Request(name, "file", live.needs_weights, trust_remote_code=False)
        return model_from(request, double if example is None else (double, example))


def export_live(lives: list[Live], inputs: Any, are_for_first: bool, seed: int) -> None:
    """For one example. Inputs that are not for the first module are for a teacher that is not here."""
    with torch_set_up(seed):
        inputs = as_torch(inputs)
        models = [model_of(one, inputs if are_for_first and one is lives[0] else None) for one in lives]
        fits = fit_all(models, {} if are_for_first else dict(leaves(inputs)), "")
        for live, fit in zip(lives, fits, strict=True):
            assert fit.exported
            with doing("store it", fit.model.name), Path(f"{live.path}.bin").open("wb") as data:
                described = describe(fit.model, fit.exported, fit.example, data)
                Path(live.path).write_text(json.dumps(described), encoding="utf-8")
