"""Shows the caller's arrays to Tensorgraft where they lie."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

from . import _native
from ._arrays import name_of
from ._tensor import Tensor
from ._types import Framework

DEEPEST_TREE = 200


def is_instance(item: object, package: str, *names: str) -> bool:
    """Without importing the package: if nobody has, nothing is of its types."""
    module = sys.modules.get(package)
    return module is not None and isinstance(item, tuple(getattr(module, name) for name in names))


def is_module(item: object) -> bool:
    return is_instance(item, "torch.nn", "Module")


def unwrapped(module: Any) -> Any:
    """The model within torch.compile and DataParallel, whose keys have no prefix."""
    while True:
        if is_instance(module, "torch.nn.parallel", "DataParallel", "DistributedDataParallel"):
            module = module.module
        elif "_orig_mod" in vars(module)["_modules"]:
            module = module._orig_mod
        else:
            return module


def framework_of(weights: object) -> Framework | None:
    """That of the first array in it."""
    if is_module(weights) or is_instance(weights, "torch", "Tensor"):
        return "torch"
    if is_instance(weights, "jax", "Array", "ShapeDtypeStruct"):
        return "jax"
    if is_instance(weights, "numpy", "ndarray"):
        return "numpy"
    if isinstance(weights, Mapping | list | tuple):
        items = weights.values() if isinstance(weights, Mapping) else weights
        return next(filter(None, map(framework_of, items)), None)
    return None


class Holder:
    """Keeps alive all that the tensors of its trees point to."""

    def __init__(self) -> None:
        self.kept: list[object] = []
        self.tensors: dict[object, _native.Tensor] = {}

    def tree_of(self, item: Any, place: str, depth: int = 0) -> Any:
        """Of dicts, lists, tuples, plain values and `_native.Tensor`s. `place` names it in errors."""
        if depth > DEEPEST_TREE:
            raise _native.Error(
                f"{place.partition('/')[0]} holds itself, or nests more than {DEEPEST_TREE} deep"
            )
        if is_module(item):
            item = unwrapped(item).state_dict()
        if isinstance(item, Tensor):
            return item._handle
        if is_instance(item, "torch", "Tensor"):
            return self.of_torch(item, place)
        if isinstance(item, Mapping):
            for name in item:
                if not isinstance(name, str | int):
                    raise refusal(place, f"has the key {name!r}, which is neither a text nor an integer")
            return {name: self.tree_of(one, f"{place}/{name}", depth + 1) for name, one in item.items()}
        if isinstance(item, list | tuple):
            trees = [self.tree_of(one, f"{place}/{at}", depth + 1) for at, one in enumerate(item)]
            return trees if isinstance(item, list) else tuple(trees)
        if is_instance(item, "jax", "ShapeDtypeStruct"):
            return _native.borrow(name_of(item.dtype), item.shape, None)
        if hasattr(item, "__array__") and not isinstance(item, str):
            return self.of_array(item, place)
        if isinstance(item, int) and not -(2**63) <= item < 2**63:
            raise refusal(place, "is an integer of more than 64 bits")
        if item is None or isinstance(item, int | float | str):
            return item
        raise refusal(place, f"is a {type(item).__name__}, and neither an array nor a plain value")

    def borrow(
        self, identity: object, item: Any, locate: Callable[[], int] | None, place: str
    ) -> _native.Tensor:
        """Arrays of one identity are tied."""
        if identity not in self.tensors:
            self.kept += [item, locate]
            try:
                self.tensors[identity] = _native.borrow(name_of(item.dtype), tuple(item.shape), locate)
            except _native.Error:
                raise refusal(place, f"has the dtype {item.dtype}, which no checkpoint holds") from None
        return self.tensors[identity]

    def of_torch(self, tensor: Any, place: str) -> _native.Tensor:
        import torch

        if tensor.is_meta:
            return self.borrow(id(tensor), tensor, None, place)
        # Their memory, if they have any, does not hold their values.
        if tensor.is_quantized or torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python):
            raise refusal(
                place, f"is a quantised or distributed {type(tensor).__name__}; make it a plain one"
            )

        def locate() -> int:
            plain = tensor.detach().cpu()
            plain = (
                (plain if plain.layout == torch.strided else plain.to_dense()).resolve_conj().resolve_neg()
            )
            self.kept.append(plain := plain.contiguous())
            return int(plain.data_ptr())

        identity: object = id(tensor)
        if tensor.layout == torch.strided and tensor.numel():
            view = (tensor.dtype, tensor.shape, tensor.stride(), tensor.is_conj(), tensor.is_neg())
            identity = (tensor.device, tensor.data_ptr(), *view)
        return self.borrow(identity, tensor, locate, place)

    def of_array(self, item: Any, place: str) -> _native.Tensor:
        import numpy

        array = item if is_instance(item, "jax", "Array") else numpy.asarray(item)
        if name_of(array.dtype).startswith(("float4_", "float6_")):
            raise refusal(place, f"has a byte for each {array.dtype}, and checkpoints pack them")

        def locate() -> int:
            self.kept.append(plain := numpy.ascontiguousarray(array, array.dtype.newbyteorder("=")))
            return int(plain.ctypes.data)

        self.kept.append(item)
        return self.borrow(id(item), array, locate, place)


def refusal(place: str, cause: str) -> _native.Error:
    return _native.Error(_native.printable(f"{place} {cause}"))
