"""The `lora` commands, which docs/adapters.md describes. Each raises `ProblemError`."""

from collections.abc import Sequence
from typing import Literal

from ._call import Call
from ._reports import ConvertReport, LoraExtractReport
from ._types import DType, Path, Sources, Texts, Weights

__all__ = ["convert", "extract", "merge"]


def merge(
    base: Weights,
    adapter: Sources,
    output: Path,
    *,
    strengths: float | Sequence[float] | None = None,
    format: str | None = None,
    quantize: str | None = None,
    max_shard_size: int | str | None = None,
    part: str | None = None,
    device: str | None = None,
    variant: str | None = None,
    dtype: DType | None = None,
    save_recipe: Path | None = None,
    dry_run: bool = False,
    force: bool = False,
    allow: Texts = (),
) -> ConvertReport:
    """Folds an adapter, or a list of them, into their base."""
    return Call("lora merge", locals(), "base", "adapter").run(ConvertReport)


def extract(
    base: Weights,
    tuned: Weights,
    output: Path,
    *,
    rank: int,
    seed: int | None = None,
    device: str | None = None,
    variant: str | None = None,
    dtype: DType | None = None,
    save_recipe: Path | None = None,
    dry_run: bool = False,
    force: bool = False,
    allow: Texts = (),
) -> LoraExtractReport:
    """Makes an adapter, which PEFT loads, of the difference between a model and its base."""
    return Call("lora extract", locals(), "base", "tuned").run(LoraExtractReport)


def convert(
    adapter: Weights,
    output: Path,
    *,
    to: Literal["peft", "kohya", "diffusers"],
    base: Weights | None = None,
    network: str | None = None,
    scale: float | None = None,
    variant: str | None = None,
    dtype: DType | None = None,
    save_recipe: Path | None = None,
    dry_run: bool = False,
    force: bool = False,
    allow: Texts = (),
) -> ConvertReport:
    """Writes an adapter in another dialect."""
    return Call("lora convert", locals(), "adapter").run(ConvertReport)
