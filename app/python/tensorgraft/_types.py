"""What the functions take. No library is imported to name its types."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAlias


class Module(Protocol):
    """A `torch.nn.Module`."""

    def state_dict(self) -> Mapping[str, Any]: ...


Json: TypeAlias = dict[str, Any]
Path: TypeAlias = str | os.PathLike[str]
# A checkpoint's path, a module, or a mapping of arrays, which may nest.
Weights: TypeAlias = Path | Module | Mapping[str, Any]
Sources: TypeAlias = Weights | Sequence[Weights]
# A live module, or a model as the command line names it.
Model: TypeAlias = Path | Module
# A file, a built-in's name, or YAML of more than one line.
Recipe: TypeAlias = Path
# For an option that may be repeated.
Texts: TypeAlias = str | Sequence[str]
# A name, or a dtype of torch, NumPy or JAX.
DType: TypeAlias = object
Framework: TypeAlias = Literal["torch", "numpy", "jax"]
Values: TypeAlias = Literal["auto", "always", "never"]
