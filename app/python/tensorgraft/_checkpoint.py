"""Tensors from files into memory, and back."""

import json
import os
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from . import _arrays
from ._call import Call
from ._display import Display, counted
from ._holding import framework_of
from ._report import Report
from ._reports import ConvertReport
from ._tensor import Tensor
from ._types import DType, Framework, Json, Module, Path, Recipe, Sources, Texts, Weights


class Checkpoint(Mapping[str, Tensor]):
    """A read-only mapping of lazy tensors, in the file's order. Nested keys are joined by `/`."""

    path: str
    format: str
    root: str
    """The subtree that holds the weights; "/" is the whole file."""
    other_roots: list[str]
    plain_values: Json
    """What is no tensor, such as the epoch, by key."""
    metadata: dict[str, str]
    """The file's text entries."""

    def __init__(self, path: str, report: Report, tensors: dict[str, Tensor], is_whole: bool) -> None:
        self.path = path
        self.format, self.root, self.other_roots = report["format"], report["root"], report["other_roots"]
        self.plain_values, self.metadata = report["values"], report["metadata"]
        self._tensors = tensors
        # A job that opens this itself also finds the configs.
        self._whole_path = path if is_whole else None

    def __getitem__(self, key: str) -> Tensor:
        if key not in self._tensors and f"{self.root}/{key}" in self._tensors:
            raise KeyError(
                f"{key}: it lies under {self.root}/; open with root={self.root!r} to leave that out"
            )
        return self._tensors[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tensors)

    def __len__(self) -> int:
        return len(self._tensors)

    def __repr__(self) -> str:
        return self._display().text()

    def _repr_html_(self) -> str:
        return self._display().html()

    def _display(self) -> Display:
        rows = [(key, one.dtype, list(one.shape)) for key, one in self.items()]
        return Display(
            f"{self.path}: {self.format}, {counted(len(self), 'tensor')}", ("key", "dtype", "shape"), rows
        )


def open(path: Path, *, root: str | None = None, variant: str | None = None, allow: Texts = ()) -> Checkpoint:
    """Opens a file, a folder or `hf://ORG/NAME`, of any format. It reads headers only, and runs no code.

    The tensors are those that are stored, by their whole keys, or else those inside `root`, by theirs within
    it. Reading one raises `ProblemError` if it is damaged, and `Error` once its file has changed.
    """
    file = os.fsdecode(path)
    # The working directory may change before a tensor is read.
    file = file if file.startswith("hf://") or not file else os.path.join(os.getcwd(), file)
    call = Call("open", {"file": file, "root": root, "variant": variant, "allow": allow}, "file")
    report = call.run(Report)
    tensors = {key: Tensor(key, handle) for key, handle in call.tensors.items()}
    return Checkpoint(file, report, tensors, is_whole=not (root or variant or allow))


def load(
    source: Sources,
    *,
    recipe: Recipe | None = None,
    set: Mapping[str, Any] | None = None,
    target: Weights | None = None,
    root: str | None = None,
    target_root: str | None = None,
    dtype: DType | None = None,
    variant: str | None = None,
    join: Recipe | None = None,
    map: Mapping[str, Recipe] | None = None,
    drop_layers: str | None = None,
    reverse: bool = False,
    device: str | None = None,
    allow: Texts = (),
    framework: Framework | None = None,
) -> dict[str, Any]:
    """The tensors that `convert` would write, in memory, by their keys within the root.

    `target` says which keys, shapes and dtypes they must have, and is not changed. `device` is where a recipe
    computes. The arrays are of the `framework`: by default that of the target or the source, where these
    are in memory, else torch if it has been imported, else NumPy. Raises `ProblemError`.
    """
    call = Call("load", {**locals(), "framework": None}, "source")
    call.run(Report)
    framework = (
        framework or framework_of([target, source]) or ("torch" if "torch" in sys.modules else "numpy")
    )
    return _arrays.read(call.tensors, framework, device or "auto")


def save(
    tensors: Mapping[str, Any] | Module,
    output: Path,
    *,
    metadata: Mapping[str, Any] | None = None,
    format: str | None = None,
    dtype: DType | None = None,
    quantize: str | None = None,
    max_shard_size: int | str | None = None,
    force: bool = False,
    allow: Texts = (),
) -> ConvertReport:
    """Writes arrays of any kind, lazy tensors and plain values, which may nest, whole or not at all.

    The extension of `output` picks the format, and a last `/` means a folder. `metadata` is text,
    but for GGUF, which needs at least "general.architecture". Raises `ProblemError`.
    """
    source = dict(tensors) if isinstance(tensors, Mapping) else tensors
    call = Call("convert", {**locals(), "tensors": None, "metadata": None, "root": "/"}, "source")
    if metadata and os.fsdecode(output).endswith(".gguf"):
        # Its entries have types, which only a recipe gives. There `<` would open an expression.
        entries = json.dumps(dict(metadata), ensure_ascii=False).replace("<", "<<")
        call.arguments["recipe"] = f"tensorgraft: 1\noutput:\n  metadata: {entries}\n"
    else:
        call.metadata = dict(metadata or {})
    if not all(isinstance(text, str) for entry in call.metadata.items() for text in entry):
        raise TypeError("metadata maps texts to texts")
    return call.run(ConvertReport)
