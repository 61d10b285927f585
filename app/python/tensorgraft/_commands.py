"""The commands that run no model. docs/command-line.md describes the options."""

from collections.abc import Mapping, Sequence
from typing import Any

from ._call import Call
from ._reports import (
    ConvertReport,
    DiffReport,
    DoctorReport,
    InspectReport,
    MergeReport,
    OpsReport,
    RecipesReport,
)
from ._types import DType, Path, Recipe, Sources, Texts, Weights


def inspect(
    file: Path, *, stats: bool = False, root: str | None = None, variant: str | None = None, allow: Texts = ()
) -> InspectReport:
    """Lists a checkpoint's tensors and values. With `stats` it reads them, and adds their statistics."""
    return Call("inspect", locals(), "file").run(InspectReport)


def convert(
    source: Sources,
    output: Path,
    *,
    recipe: Recipe | None = None,
    set: Mapping[str, Any] | None = None,
    target: Weights | None = None,
    root: str | None = None,
    target_root: str | None = None,
    keep_rest: bool = False,
    dtype: DType | None = None,
    quantize: str | None = None,
    format: str | None = None,
    variant: str | None = None,
    join: Recipe | None = None,
    map: Mapping[str, Recipe] | None = None,
    drop_layers: str | None = None,
    add_tokens: Path | None = None,
    save_recipe: Path | None = None,
    max_shard_size: int | str | None = None,
    part: str | None = None,
    device: str | None = None,
    reverse: bool = False,
    dry_run: bool = False,
    force: bool = False,
    allow: Texts = (),
) -> ConvertReport:
    """Writes a checkpoint in another layout, dtype or format, whole or not at all.

    The extension of `output` picks the format, and a last `/` means a model's folder. A list is several
    sources. `set` holds the recipe's params. Raises `ProblemError`.
    """
    return Call("convert", locals(), "source").run(ConvertReport)


def merge(
    model: Sources,
    output: Path,
    *,
    format: str | None = None,
    method: str | None = None,
    base: Weights | None = None,
    weights: float | Sequence[float] | None = None,
    density: float | Sequence[float] | None = None,
    t: float | Sequence[float] | None = None,
    set: Mapping[str, Any] | None = None,
    tokenizer: Path | None = None,
    map: Mapping[Any, Recipe] | None = None,
    seed: int | None = None,
    dtype: DType | None = None,
    root: str | None = None,
    variant: str | None = None,
    quantize: str | None = None,
    max_shard_size: int | str | None = None,
    part: str | None = None,
    save_recipe: Path | None = None,
    dry_run: bool = False,
    force: bool = False,
    allow: Texts = (),
) -> MergeReport:
    """Merges by a mergekit file, or a list of models by a `method`.

    `map` gives a model the recipe that brings it into the others' layout. Raises `ProblemError`.
    """
    return Call("merge", locals(), "model").run(MergeReport)


def diff(
    a: Weights,
    b: Weights,
    *,
    atol: float | None = None,
    rtol: float | None = None,
    recipe: Recipe | None = None,
    set: Mapping[str, Any] | None = None,
    root: str | None = None,
    target_root: str | None = None,
    variant: str | None = None,
    device: str | None = None,
    allow: Texts = (),
) -> DiffReport:
    """Compares two checkpoints, modules or state dicts, `a` through the recipe if there is one.

    The report is true when they agree. Only an input that cannot be trusted raises `ProblemError`.
    """
    return Call("diff", locals(), "a", "b").run(DiffReport, answers=True)


def recipes(name: str | None = None) -> RecipesReport:
    """Lists the built-in recipes, or gives the `text` of one."""
    return Call("recipes", locals(), "name").run(RecipesReport)


def ops(name: str | None = None) -> OpsReport:
    """Describes the ops that recipes can use, or one of them."""
    return Call("ops", locals(), "name").run(OpsReport)


def doctor(*, device: str | None = None) -> DoctorReport:
    """Reports the libraries and devices in use. Raises `ProblemError` for a part that does not work."""
    return Call("doctor", locals()).run(DoctorReport)
