"""Writes torch's ops and values into a Graph."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from .errors import Refusal
from .program import Graph, Json, value_operand
from .stored import Origin, selected
from .tensors import Tensors, dtype_name

# c10's numbers.
LAYOUTS = {torch.strided: 0, torch.sparse_coo: 1, torch.sparse_csr: 2}
MEMORY_FORMATS = [torch.contiguous_format, torch.preserve_format, torch.channels_last, torch.channels_last_3d]


class Ref:
    """A value of the graph."""

    def __init__(self, value: int) -> None:
        self.value = value


class GraphWriter:
    def __init__(self) -> None:
        self.graph = Graph()
        self.constants: Tensors = {}
        # Whether a key of the files is a parameter or a buffer.
        self.kinds: dict[str, str] = {}
        self.made: dict[Origin, Ref] = {}
        # The side of a `torch.cond` that is being written.
        self.branch: Json | None = None

    @contextmanager
    def inside(self, branch: Json | None) -> Iterator[None]:
        outer, self.branch = self.branch, branch
        yield
        self.branch = outer

    def value(self, name: str, like: Any) -> Ref:
        if not isinstance(like, torch.Tensor):
            return Ref(self.graph.add_value(name, None))
        shape = [size if isinstance(size, int) else -1 for size in like.shape]
        is_known = all(isinstance(size, int) for size in (*like.shape, *like.stride()))
        contiguous = like.is_contiguous() if is_known else None
        return Ref(self.graph.add_value(name, dtype_name(like.dtype), shape, contiguous))

    def stored(self, key: str, kind: str, like: torch.Tensor) -> Ref:
        value = self.graph.add_value(key, dtype_name(like.dtype), like.shape)
        return Ref(self.graph.add_stored(key, kind, value))

    def constant(self, key: str, tensor: torch.Tensor, kind: str = "constant") -> Ref:
        self.constants[key] = tensor
        return self.stored(key, kind, tensor)

    def loaded(self, origin: Origin, module: str) -> Ref:
        if origin not in self.made:
            if step := origin.step:
                likes = [result.like for result in step.results]
                # What follows the branch may need this weight too.
                with self.inside(None):
                    results = self.call(step.op, step.args, step.kwargs, likes, "loaded", module)
                self.made.update(zip(step.results, results, strict=True))
            else:
                self.made[origin] = self.stored(origin.key, self.kinds[origin.key], origin.like)
        return self.made[origin]

    def operand(self, given: Any, module: str) -> Any:
        if isinstance(given, Origin):
            given = self.loaded(given, module)
        elif isinstance(given, torch.Tensor):
            given = self.constant(f"constant_{len(self.constants)}", given)
        if isinstance(given, Ref):
            return value_operand(given.value)
        if given is None or isinstance(given, bool | int | float | str):
            return given
        if isinstance(given, list | tuple):
            return [self.operand(item, module) for item in given]
        if isinstance(given, complex):
            return [given.real, given.imag]
        if isinstance(given, torch.dtype):
            return {"dtype": dtype_name(given)}
        if isinstance(given, torch.device):
            return {"device": "cpu"}
        if isinstance(given, torch.layout) and given in LAYOUTS:
            return {"layout": LAYOUTS[given]}
        if isinstance(given, torch.memory_format):
            return {"memory_format": MEMORY_FORMATS.index(given)}
        raise Refusal(f"an op takes a {type(given).__name__}, which a graph cannot hold")

    def call(
        self, op: Any, args: Any, kwargs: Any, likes: Any, name: str, module: str, no_grad: bool = False
    ) -> list[Ref]:
        """`likes` are what it returns, for their shapes."""
        if isinstance(op, torch._ops.OpOverload):
            title = str(op)
            given = dict(zip((argument.name for argument in op._schema.arguments), args, strict=False))
        else:
            title = f"operator.{op.__name__}"
            given = dict(zip("abc", args, strict=False))
        return self.add(title, given | dict(kwargs), likes, name, module, no_grad)

    def add(
        self, title: str, given: Json, likes: Any, name: str, module: str, no_grad: bool = False
    ) -> list[Ref]:
        arguments = {key: self.operand(one, module) for key, one in given.items()}
        flat = tree_leaves(likes)
        results = [self.value(name if len(flat) == 1 else f"{name}_{i}", one) for i, one in enumerate(flat)]
        self.graph.add_node(title, arguments, [result.value for result in results], module, no_grad)
        if self.branch:
            self.graph.nodes[-1]["branch"] = self.branch
        return results


def part_of_stack(op: Any, args: Any) -> Origin | None:
    """For a node that takes one expert of a stack, which then need not be made whole."""
    if op is torch.ops.aten.select.int and isinstance(args[0], Origin) and args[1] == 0:
        return selected(args[0], args[2]) if isinstance(args[2], int) else None
    return None
