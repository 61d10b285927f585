"""Builds a torch model from whatever names it."""

import random
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from . import from_file, with_diffusers, with_timm, with_transformers
from .binding import required_by
from .errors import Refusal, doing
from .folders import with_replaced_files
from .model import Model, Request, parameters_without_memory, with_own_weights
from .tensors import as_float32, leaves, read_tensors, with_leaves

# A student whose weights are not needed has initial values for parameters of this size in all.
REAL_STUDENT_BYTES = 1_000_000_000


def set_up_torch() -> None:
    # That would hide a whole layer in one op.
    torch.backends.mha.set_fastpath_enabled(False)
    if hasattr(torch.fx.config, "do_not_emit_stack_traces"):
        torch.fx.config.do_not_emit_stack_traces = True


def seed_all(seed: int) -> None:
    random.seed(seed)
    torch.manual_seed(seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(seed % 2**32)


def is_of(module: Any, package: str) -> bool:
    return any(kind.__module__.startswith(f"{package}.") for kind in type(module).__mro__)


def model_from(request: Request, returned: Any) -> Model:
    """Of what a file's function returned."""
    module, *rest = returned if isinstance(returned, tuple) and returned else (returned,)
    if not isinstance(module, torch.nn.Module) or len(rest) > 1:
        raise Refusal(
            f"it returns a {type(module).__name__}, and should return a torch.nn.Module, or one and a "
            "tuple of example inputs; for JAX and Keras, see `tensorgraft record`"
        )
    model = with_own_weights(request.name, module, request.needs_weights)
    for given in rest:
        positional = tuple(given) if isinstance(given, tuple | list) else (given,)
        example = given if isinstance(given, dict) else model.named(positional)
        plain = {name: as_float32(tensor.detach().cpu()) for name, tensor in leaves(example)}
        if not plain:
            raise Refusal("its example inputs hold no tensor")
        model.examples, model.is_example_given = [with_leaves(example, plain)], True
    if not rest:
        # Where a text starts in a cache of keys and values.
        model.settings = {name: 0 for name in required_by(model) if name in ("start_pos", "offset")}
    if any(is_of(one, "transformers") for one in module.modules()):
        with_transformers.prepare(model)
    elif is_of(module, "diffusers") and hasattr(module, "config"):
        with_diffusers.prepare(model)
    elif is_of(module, "timm") and hasattr(module, "pretrained_cfg") and not rest:
        with_timm.prepare(model)
    return model


def build_file(request: Request) -> Model:
    return model_from(request, from_file.build(request.name))


def build(request: Request, seed: int, inputs_file: Path) -> Model:
    if request.kind == "graph":
        example = read_tensors(request.examples or [], inputs_file)
        return Model(request.name, None, [example], is_example_given=True)
    seed_all(seed)
    with doing("build it", request.name):
        builders: dict[str, Callable[[Request], Model]] = {
            "file": build_file,
            "timm": with_timm.open_named,
            "torchvision": with_timm.open_torchvision,
            "timm folder": with_timm.open_folder,
            "transformers folder": with_transformers.open_folder,
            "diffusers folder": with_diffusers.open_folder,
        }
        if request.replaced_files:
            folder = with_replaced_files(request, inputs_file.parent)
            model = builders[request.kind](replace(request, name=str(folder)))
            model.name = request.name
            return model
        if not request.needs_weights and not request.kind.endswith("folder"):
            # Code that computes with its initial weights fails so, and is then given them.
            with suppress(RuntimeError, TypeError), parameters_without_memory(REAL_STUDENT_BYTES):
                return builders[request.kind](request)
            seed_all(seed)
        return builders[request.kind](request)
