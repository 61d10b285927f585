"""A torch model that has been built, whatever its library."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from .program import Json
from .stored import Origin
from .tensors import Tensors

# By the names of `forward`'s arguments. Those of `*args` are numbered.
Arguments = dict[str, Any]

SMALL_PARAMETER_BYTES = 100_000


@dataclass
class Model:
    name: str
    # In evaluation mode and in float32. None for a model that Tensorgraft has as a graph already.
    module: Any
    # What it is known to take, smallest first.
    examples: list[Arguments] = field(default_factory=list)
    # Whether someone gave the example, or else it is made from a config.
    is_example_given: bool = False
    # Whether the sizes of the examples are our choice.
    takes_any_size: bool = False
    # Arguments that every call gets.
    settings: Arguments = field(default_factory=dict)
    # Changes what is returned; it also gets the arguments.
    finish: Callable[[Any, Arguments], Any] | None = None
    # What a checkpoint of it holds, in its own dtypes. None where a folder has the weights.
    state: Tensors | None = None
    # For a folder: how its library makes each loaded parameter and buffer, by their names in the module.
    origins: dict[str, Origin] | None = None
    # Parameters that its library computes and never saves, such as a table of sines.
    computed: set[str] = field(default_factory=set)
    needs_weights: bool = False
    # Submodules that made-up inputs must reach.
    towers: list[str] = field(default_factory=list)
    at_image_size: Callable[[tuple[int, ...]], "Model"] | None = None
    tokenise: Callable[[str], torch.Tensor] | None = None

    def parameters_of_forward(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.module.forward).parameters.values()) if self.module else []

    def named(self, positional: tuple[Any, ...]) -> Arguments:
        names = [one.name for one in self.parameters_of_forward() if one.kind <= one.POSITIONAL_OR_KEYWORD]
        return {names[i] if i < len(names) else str(i): value for i, value in enumerate(positional)}

    def call(self, arguments: Arguments) -> Any:
        rest = {**self.settings, **arguments}
        positional = []
        for name in self.named((None,) * len(rest)):
            if name not in arguments:
                break
            positional.append(rest.pop(name))
        output = self.module(*positional, **rest)
        return self.finish(output, arguments) if self.finish else output


@dataclass
class Request:
    """One model of `request.json`."""

    name: str
    kind: str
    needs_weights: bool
    trust_remote_code: bool
    # For a folder: its tensors as it has them, but with quantised ones plain. None if it has no weights.
    keys: list[Json] | None = None
    # For a graph: the tensors that it takes.
    examples: list[Json] | None = None
    # For a folder: the texts of JSON files that take the place of those there. None hides one.
    replaced_files: dict[str, str | None] | None = None


def held_tensors(module: Any) -> Iterator[tuple[str, torch.Tensor]]:
    yield from module.named_parameters(remove_duplicate=False)
    yield from module.named_buffers(remove_duplicate=False)


def replace_with_fakes(module: Any, is_replaced: Callable[[torch.Tensor], bool]) -> None:
    """A fake tensor has no memory, as one on the meta device, but passes for one on the CPU."""
    mode = FakeTensorMode(allow_non_fake_inputs=True)
    fakes: dict[int, torch.Tensor] = {}
    for name, tensor in list(held_tensors(module)):
        if not is_replaced(tensor):
            continue
        if id(tensor) not in fakes:
            with mode:
                dtype = torch.float32 if tensor.is_floating_point() else tensor.dtype
                fake = torch.empty(tensor.shape, dtype=dtype, device="cpu")
                is_parameter = isinstance(tensor, torch.nn.Parameter)
                fakes[id(tensor)] = torch.nn.Parameter(fake, tensor.requires_grad) if is_parameter else fake
        owner, _, leaf = name.rpartition(".")
        setattr(module.get_submodule(owner), leaf, fakes[id(tensor)])


@contextmanager
def parameters_without_memory(spared_bytes: int = 0) -> Iterator[None]:
    """Modules that are built meanwhile have real buffers, and parameters on the meta device.

    With `spared_bytes`, the first parameters up to that size are real, and so are all small ones.
    """
    spared: dict[int, torch.Tensor] = {}
    left = spared_bytes

    def on_meta(module: Any, name: str, parameter: Any) -> None:
        nonlocal left
        if type(parameter) is not torch.nn.Parameter or parameter.is_meta or id(parameter) in spared:
            return
        if spared_bytes and parameter.nbytes <= max(left, SMALL_PARAMETER_BYTES):
            spared[id(parameter)] = parameter
            left -= parameter.nbytes
        else:
            # It stays the same object, for whoever holds it too.
            empty = torch.empty_like(parameter, device="meta")
            torch.utils.swap_tensors(parameter, torch.nn.Parameter(empty, parameter.requires_grad))

    hook = torch.nn.modules.module.register_module_parameter_registration_hook(on_meta)
    try:
        yield
    finally:
        hook.remove()


def state_of(module: Any) -> Tensors:
    """Its state dict, in which tied keys hold one object. Later casts of the module leave it as it is."""
    detached: dict[int, torch.Tensor] = {}
    state = module.state_dict(keep_vars=True)
    return {
        key: detached.setdefault(id(value), value.detach())
        for key, value in state.items()
        if isinstance(value, torch.Tensor)
    }


def with_own_weights(name: str, module: Any, needs_weights: bool) -> Model:
    # Some models make tables for evaluation, which are no part of a checkpoint.
    state = state_of(module)
    replace_with_fakes(module, lambda tensor: bool(tensor.is_meta))
    if any(
        tensor.device.type != "cpu" or (tensor.is_floating_point() and tensor.dtype != torch.float32)
        for _, tensor in held_tensors(module)
    ):
        module.cpu().float()
    module.eval()
    return Model(name, module, state=state, needs_weights=needs_weights)
