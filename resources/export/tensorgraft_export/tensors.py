"""Torch tensors as bytes, and inside containers."""

import ctypes
import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor

from .program import Json, Program

Tensors = dict[str, torch.Tensor]


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def has_data(tensor: torch.Tensor) -> bool:
    return not tensor.is_meta and not isinstance(tensor, FakeTensor)


def as_float32(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.float() if tensor.is_floating_point() else tensor


def store(program: Program, key: str, tensor: torch.Tensor, with_data: bool = True) -> None:
    elements = None
    if with_data and has_data(tensor):
        plain = tensor.detach().cpu().to_dense().resolve_conj().resolve_neg().contiguous()
        elements = (ctypes.c_char * plain.nbytes).from_address(plain.data_ptr()) if plain.numel() else b""
    program.add(key, dtype_name(tensor.dtype), tensor.shape, elements)


def read_tensors(table: list[Json], path: Path) -> Tensors:
    found = {}
    with path.open("rb") as file:
        for entry in table:
            tensor = torch.empty(entry["shape"], dtype=getattr(torch, entry["dtype"]))
            file.seek(entry["offset"])
            if tensor.numel():
                file.readinto((ctypes.c_char * tensor.nbytes).from_address(tensor.data_ptr()))
            found[entry["key"]] = as_float32(tensor)
    return found


def joined(path: str, name: object) -> str:
    return f"{path}/{name}" if path else str(name)


def leaves(tree: Any, path: str = "") -> Iterator[tuple[str, torch.Tensor]]:
    """The tensors in tuples, lists and dicts, named by their paths."""
    if isinstance(tree, torch.Tensor):
        yield path, tree
    elif isinstance(tree, Mapping | tuple | list):
        for name, item in tree.items() if isinstance(tree, Mapping) else enumerate(tree):
            yield from leaves(item, joined(path, name))


def with_leaves(tree: Any, tensors: Tensors, path: str = "") -> Any:
    if isinstance(tree, torch.Tensor):
        return tensors.get(path, tree)
    if isinstance(tree, Mapping):
        return {name: with_leaves(item, tensors, joined(path, name)) for name, item in tree.items()}
    if isinstance(tree, tuple | list):
        items = [with_leaves(item, tensors, joined(path, index)) for index, item in enumerate(tree)]
        return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)
    return tree


def parts_of(output: Any) -> Any:
    if isinstance(output, Mapping):
        return output.items()
    if isinstance(output, tuple | list):
        return zip(getattr(output, "_fields", range(len(output))), output, strict=True)
    if dataclasses.is_dataclass(output):
        return ((field.name, getattr(output, field.name)) for field in dataclasses.fields(output))
    if isinstance(output, torch.nn.Module | type) or type(output).__name__.endswith("Cache"):
        return ()
    return ((name, part) for name, part in getattr(output, "__dict__", {}).items() if name[0] != "_")


def named_outputs(output: Any, path: str = "", around: tuple[int, ...] = ()) -> Tensors:
    """The tensors in whatever a model returns, such as a distribution."""
    if isinstance(output, torch.Tensor):
        return {path: output}
    found: Tensors = {}
    if id(output) not in around:
        for name, part in parts_of(output):
            found |= named_outputs(part, joined(path, name), (*around, id(output)))
    return found
