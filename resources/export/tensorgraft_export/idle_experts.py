"""Exports a loop that skips the experts without tokens, as one that runs each on however many it has."""

import linecache
import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

CHOOSING = ("topk", "argmax", "max", "sort", "argsort")
# What comparing a count with that number gives whenever the count is not zero.
COMPARISONS = {
    ("eq", 0): False,
    ("le", 0): False,
    ("lt", 1): False,
    ("ne", 0): True,
    ("gt", 0): True,
    ("ge", 1): True,
}
LENGTH_TEST = re.compile(r"\s*if (not )?len\([\w.\[\]]+\)( *(==|!=|>) *0)?:")
TORCH = os.path.join(os.path.dirname(torch.__file__), "")


def models_frame() -> Any:
    """That of whoever has asked a tensor, past torch's dispatch and ours."""
    frame: Any = sys._getframe(1)
    while frame.f_code.co_filename.startswith((TORCH, __file__)):
        frame = frame.f_back
    return frame


class BusyExperts(TorchFunctionMode):  # type: ignore[misc]
    """Answers whether a router has chosen an expert for any token: yes."""

    def __init__(self) -> None:
        super().__init__()
        # For the integers and masks that follow from a choice: their truth while no expert is idle, if known.
        self.routed = WeakIdKeyDictionary()

    def truth_of(self, name: str, args: Any) -> bool | None:
        if name in ("any", "sum", "count_nonzero", "bincount"):
            return True
        known: bool | None = self.routed.get(args[0]) if isinstance(args[0], torch.Tensor) else None
        if known is None:
            return None
        if known and isinstance(args[-1], int) and (name, args[-1]) in COMPARISONS:
            return COMPARISONS[name, args[-1]]
        return not known if name in ("invert", "logical_not") else known if name == "getitem" else None

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = getattr(function, "__name__", "").strip("_")
        given = [one for one in tree_leaves((args, kwargs)) if isinstance(one, torch.Tensor)]
        if name in ("bool", "item") and function is not torch.Tensor.bool and given[0].numel() == 1:
            is_answer = name == "bool" or given[0].dtype == torch.bool
            if is_answer and (truth := self.routed.get(given[0])) is not None:
                return truth
        if name == "len" and given[0].dim() and not isinstance(given[0].shape[0], int):
            frame = models_frame()
            if LENGTH_TEST.match(linecache.getline(frame.f_code.co_filename, frame.f_lineno)):
                return 1
        if name == "bincount" and len(args) == 1 and args[0] in self.routed and [*kwargs] == ["minlength"]:
            # There are that many experts, which torch cannot know.
            result = args[0].new_zeros(kwargs["minlength"]).index_add(0, args[0], torch.ones_like(args[0]))
        else:
            result = function(*args, **kwargs)
        if name in CHOOSING or any(one in self.routed for one in given):
            for one in tree_leaves(result):
                if isinstance(one, torch.Tensor) and not one.is_floating_point():
                    self.routed[one] = self.truth_of(name, args) if args else None
        return result


def assuming_not_empty(own: Any) -> Any:
    """For `__bool__` of a symbolic size, or of a test on one."""

    def truth(symbolic: Any) -> bool:
        expression = symbolic.node.expr
        if len(expression.free_symbols) == 1 and not sys._getframe(1).f_code.co_filename.startswith(TORCH):
            (count,) = expression.free_symbols
            none, *others = (bool(expression.subs(count, size)) for size in (0, 1, 2, 2**40))
            if count.is_integer and others == [not none] * 3:
                return not none
        return bool(own(symbolic))

    return truth


@contextmanager
def busy_experts() -> Iterator[None]:
    with ExitStack() as stack:
        for kind in (torch.SymBool, torch.SymInt):
            stack.enter_context(mock.patch.object(kind, "__bool__", assuming_not_empty(kind.__bool__)))
        stack.enter_context(BusyExperts())
        yield
