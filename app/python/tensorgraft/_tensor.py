"""A tensor that is still in its file."""

import math
import operator
from types import EllipsisType
from typing import Any, SupportsIndex

from . import _arrays, _native

Index = SupportsIndex | slice | EllipsisType | None
DLPACK_CPU = 1


class Tensor:
    """A lazy tensor. Nothing is read until it becomes an array, and each array has memory of its own.

    `numpy.asarray`, `torch.from_dlpack` and `jax.numpy.asarray` take it. Indexing gives another lazy tensor.
    """

    def __init__(self, key: str, handle: _native.Tensor) -> None:
        self._key = key
        self._handle = handle

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis."""
        return tuple(self._handle.shape)

    @property
    def dtype(self) -> str:
        """Torch's name, such as "bfloat16"."""
        return self._handle.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The size of the array that it makes."""
        return self._handle.nbytes

    @property
    def stored_as(self) -> str | None:
        """What the file holds, when that is not plainly the dtype, such as "Q4_K"."""
        return self._handle.stored_as or None

    def numpy(self) -> Any:
        """Reads it into a NumPy array. bfloat16 and float8 are those of ml_dtypes."""
        return _arrays.read({self._key: self._handle}, "numpy")[self._key]

    def torch(self) -> Any:
        """Reads it into a torch tensor on the CPU, also where torch's DLPack lacks the dtype."""
        return _arrays.read({self._key: self._handle}, "torch")[self._key]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return self.numpy() if dtype is None else self.numpy().astype(dtype, copy=False)

    def __jax_array__(self) -> Any:
        return _arrays.read({self._key: self._handle}, "jax")[self._key]

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("a tensor is read into the CPU's memory")
        address, owner = self._handle.allocate()
        _arrays.fill([(self._key, self._handle, address)])
        return owner.__dlpack__(max_version=max_version)

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_CPU, 0

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor without axes has no length")
        return self.shape[0]

    def __getitem__(self, index: Index | tuple[Index, ...]) -> "Tensor":
        """By NumPy's rules for integers, slices, `...` and None."""
        items = list(index) if isinstance(index, tuple) else [index]
        ellipses = [at for at, item in enumerate(items) if item is ...]
        left = self.ndim - sum(item is not None and item is not ... for item in items)
        if left < 0 or len(ellipses) > 1:
            raise IndexError(f"too many indices for the shape {self.shape}")
        at = ellipses[0] if ellipses else len(items)
        items[at : at + 1] = [slice(None)] * left

        sizes = iter(self.shape)
        ranges, shape = [], []
        for item in items:
            if item is None:
                shape.append(1)
            elif isinstance(item, slice):
                chosen = range(next(sizes))[item]
                ranges.append((chosen.start, len(chosen), chosen.step if len(chosen) > 1 else 1))
                shape.append(len(chosen))
            else:
                ranges.append((position_of(item, next(sizes)), 1, 1))
        return Tensor(self._key, self._handle.part(ranges, shape))

    def __repr__(self) -> str:
        return f"<tensorgraft.Tensor {self.dtype} {list(self.shape)}>"


def position_of(item: Any, size: int) -> int:
    # To NumPy, a bool is a mask, and an array keeps its axes.
    if isinstance(item, bool) or getattr(item, "shape", ()) != () or not hasattr(item, "__index__"):
        raise TypeError(f"a lazy tensor takes integers, slices, ... and None; read it before using {item!r}")
    position = operator.index(item)
    if not -size <= position < size:
        raise IndexError(f"the index {position} is outside an axis of size {size}")
    return position % size
