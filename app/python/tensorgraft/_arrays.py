"""Reads lazy tensors into the arrays of torch, NumPy and JAX."""

import json
import sys
from collections.abc import Mapping
from typing import Any

from . import _native
from ._errors import judge
from ._progress import progress
from ._report import Report
from ._types import DType, Framework

NUMPY_LACKS = ("bfloat", "float4_", "float6_", "float8_", "complex32")


def name_of(dtype: DType) -> str:
    """As Tensorgraft takes it."""
    if isinstance(dtype, str) or type(dtype).__module__ == "torch":
        return str(dtype).removeprefix("torch.")
    return str(sys.modules["numpy"].dtype(dtype).name) if "numpy" in sys.modules else repr(dtype)


def lacking(library: str, key: str, tensor: _native.Tensor) -> _native.Error:
    stored = f" ({tensor.stored_as})" if tensor.stored_as else ""
    return _native.Error(_native.printable(f"{key}: {library} has no dtype for {tensor.dtype}{stored}"))


def empty_for_torch(key: str, tensor: _native.Tensor) -> tuple[Any, int]:
    import torch

    dtype = getattr(torch, tensor.dtype, None)
    made = torch.empty(tensor.shape, dtype=dtype, device="cpu") if isinstance(dtype, torch.dtype) else None
    if made is None or made.numel() * made.element_size() != tensor.nbytes:
        raise lacking(f"torch {torch.__version__}", key, tensor)
    return made, made.data_ptr()


def empty_for_numpy(key: str, tensor: _native.Tensor) -> tuple[Any, int]:
    import numpy

    if tensor.dtype.startswith(NUMPY_LACKS):
        import ml_dtypes  # noqa: F401 (it teaches NumPy their names)
    try:
        made: Any = numpy.empty(tensor.shape, tensor.dtype)
    except TypeError:
        raise lacking("NumPy", key, tensor) from None
    if made.nbytes != tensor.nbytes:
        raise lacking("NumPy", key, tensor)
    return made, made.ctypes.data


def fill(parts: list[tuple[str, _native.Tensor, int]], device: str = "auto") -> None:
    """Each tensor goes to its address."""
    with progress() as show:
        said = json.loads(_native.read(parts, device, show))
    judge(Report(not said["problems"], said, said))


def read(tensors: Mapping[str, _native.Tensor], framework: Framework, device: str = "auto") -> dict[str, Any]:
    """The library allocates, so its arrays are ordinary ones, whatever its release. Tied keys get one."""
    if framework not in ("torch", "numpy", "jax"):
        raise _native.Error(f"the framework is torch, numpy or jax, not {framework!r}")
    arrays: dict[int, Any] = {}
    parts = []
    for key, tensor in tensors.items():
        if id(tensor) not in arrays:
            arrays[id(tensor)], address = (empty_for_torch if framework == "torch" else empty_for_numpy)(
                key, tensor
            )
            parts.append((key, tensor, address))
    fill(parts, device)
    if framework == "jax":
        import jax

        for identity in arrays:
            arrays[identity] = jax.device_put(arrays[identity])
    return {key: arrays[id(tensor)] for key, tensor in tensors.items()}
