"""Finds out what a library does to a folder's tensors, by letting it load stand-ins that remember."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map

from .errors import Refusal
from .program import Json

aten = torch.ops.aten


@dataclass(eq=False)
class Step:
    op: Any
    args: Any
    kwargs: Any
    results: list["Origin"] = field(default_factory=list)


@dataclass(eq=False)
class Origin:
    """A tensor of the files, or the result of a step, among whose arguments are other origins."""

    # On the meta device.
    like: torch.Tensor
    key: str = ""
    step: Step | None = None
    # Whether the files have no real numbers for it.
    is_encoded: bool = False
    overwritten_by: Any = None

    def ancestry(self) -> list["Origin"]:
        inner = tree_leaves((self.step.args, self.step.kwargs)) if self.step else []
        return [self, *(found for one in inner if isinstance(one, Origin) for found in one.ancestry())]

    def sources(self) -> list["Origin"]:
        return [one for one in self.ancestry() if not one.step]

    def overwrite(self, op: Any) -> None:
        self.overwritten_by = op
        if self.step and self.step.op.is_view:
            self.step.args[0].overwrite(op)

    def require_intact(self) -> None:
        for one in self.ancestry():
            if one.overwritten_by:
                raise inexpressible(one.overwritten_by, one)


def inexpressible(op: Any, origin: Origin) -> Refusal:
    return Refusal(
        f"its library applies {op} to {origin.sources()[0].key} while it loads, which a graph cannot "
        "express; load the model in a FILE.py:NAME"
    )


def apply(op: Any, *args: Any, **kwargs: Any) -> Any:
    """Origins in the place of the op's tensors."""

    def on_meta(operand: Any) -> Any:
        if isinstance(operand, Origin):
            return operand.like
        return operand.to("meta") if isinstance(operand, torch.Tensor) else operand

    step = Step(op, args, kwargs)
    place = {"device": torch.device("meta")} if "device" in kwargs else {}
    made = op(*tree_map(on_meta, args), **tree_map(on_meta, kwargs) | place)
    result = tree_map(lambda like: Origin(like, step=step), made)
    step.results = tree_leaves(result)
    return result


def changes_nothing(op: Any, before: Origin, after: Any) -> bool:
    copies = (aten.alias, aten.detach, aten.clone, aten._to_copy, aten.to, aten.contiguous)
    return op.overloadpacket in copies and (after.like.dtype, after.like.stride()) == (
        before.like.dtype,
        before.like.stride(),
    )


class StandIn(torch.Tensor):  # type: ignore[misc]
    origin: Origin
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls: Any, origin: Origin) -> Any:
        like = origin.like
        made = torch.Tensor._make_wrapper_subclass(
            cls, like.shape, like.stride(), like.storage_offset(), dtype=like.dtype, device="cpu"
        )
        made.origin = origin
        return made

    def __repr__(self) -> str:
        return f"StandIn({list(self.shape)})"

    @classmethod
    def __torch_dispatch__(cls, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # Whether two tensors may be tied. Left apart, each has its own values, which is right either way.
        if op in (aten.equal.default, aten.allclose.default):
            return False
        if op is aten.copy_.default and not args[0]._is_view() and args[0].shape == args[1].shape:
            args[0].origin = args[1].origin if isinstance(args[1], StandIn) else None
            return args[0]
        plain, named = tree_map(lambda one: one.origin if isinstance(one, StandIn) else one, (args, kwargs))
        if op._schema.is_mutable and isinstance(plain[0], Origin):
            # Initialisers write to copies that are then dropped, such as the product of a weight norm.
            plain[0].overwrite(op)
            return args[0]
        if op._schema.is_mutable or torch.Tag.data_dependent_output in op.tags:
            raise inexpressible(
                op, next(one for one in tree_leaves((plain, named)) if isinstance(one, Origin))
            )
        result = apply(op, *plain, **(named or {}))
        return StandIn(plain[0]) if changes_nothing(op, plain[0], result) else tree_map(StandIn, result)


def stand_ins(keys: list[Json]) -> dict[str, StandIn]:
    found = {}
    for entry in keys:
        dtype = getattr(torch, entry["dtype"], torch.uint8)
        is_encoded = dtype.itemsize == 1 or not (dtype.is_floating_point or dtype.is_complex)
        like = torch.empty(
            entry["shape"], dtype=torch.float32 if dtype.is_floating_point else dtype, device="meta"
        )
        found[entry["key"]] = StandIn(Origin(like, entry["key"], is_encoded=is_encoded))
    return found


def selected(origin: Origin, index: int) -> Origin | None:
    """Item `index` along the first axis, if that can be made without the others, as one expert of a stack."""
    step = origin.step
    if not step or step.kwargs:
        return None
    first, *rest = step.args
    rank = origin.like.dim()
    if step.op is aten.stack.default and (rest[0] if rest else 0) % rank == 0:
        return first[index] if isinstance(first[index], Origin) else None
    if step.op is aten.cat.default and rest and rest[0] % rank > 0:
        parts = [selected(part, index) if isinstance(part, Origin) else None for part in first]
        return apply(step.op, parts, rest[0] % rank - 1) if all(parts) else None
    if step.op is aten.transpose.int and all(axis % rank > 0 for axis in rest):
        part = selected(first, index)
        return part and apply(step.op, part, *(axis % rank - 1 for axis in rest))
    return selected(first, index) if step.op is aten.clone.default else None
