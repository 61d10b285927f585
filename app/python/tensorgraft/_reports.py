"""Each command's report. docs/command-line.md describes the fields."""

from typing import Any

from ._display import Display, Row, counted
from ._native import format_bytes
from ._report import Report
from ._types import Json


def outcome(report: Report, output: str | None, written: bool, content: str) -> str:
    if report.problems:
        return f"{output} is not written: {counted(len(report.problems), 'problem')}"
    return f"{'wrote' if written else 'would write'} {output}: {content}"


def listing(headline: str, tensors: list[Json]) -> Display:
    rows = [(one["key"], one["dtype"], one["shape"]) for one in tensors]
    return Display(headline, ("key", "dtype", "shape"), rows)


def divergence_rows(divergences: list[Json]) -> list[Row]:
    return [
        (one["cause"], one["student"]["module"], ", ".join(one["suspects"]), one["evidence"])
        for one in divergences
    ]


DIVERGENCE_HEADING = ("cause", "module", "suspects", "evidence")


class InspectReport(Report):
    """A checkpoint's tensors and plain values."""

    format: str
    nests: bool
    order_has_meaning: bool
    root: str
    other_roots: list[str]
    tensors: list[Json]
    composites: list[Json]
    values: Json
    metadata: dict[str, str]

    def _display(self) -> Display:
        return listing(
            f"{self.format}, {counted(len(self.tensors), 'tensor')}, root {self.root}", self.tensors
        )


class ConvertReport(Report):
    """What a conversion wrote, or would write."""

    output: str
    format: str
    written: bool
    files: list[str]
    bytes: int
    root: str
    other_roots: list[str]
    target_root: str | None
    missing: list[str]
    unused: list[str]
    dropped: list[str]
    left_out: list[str]
    folder: str | None
    folder_files: list[Json]
    tensors: list[Json]
    part: Json | None = None

    def _display(self) -> Display:
        content = f"{counted(len(self.tensors), 'tensor')}, {format_bytes(self.bytes)}"
        headline = outcome(self, self.output, self.written, content)
        if self.part and not self.written and not self.problems:
            awaited = counted(len(self.part["awaited"]), "task")
            state = "is already published" if self.part["complete"] else f"awaits {awaited}"
            return Display(f"task {self.part['task']} of {self.part['tasks']}: {self.output} {state}")
        if self.written or self.problems:
            return Display(headline)
        rows = [(one["key"], one["dtype"], one["shape"], one["expression"]) for one in self.tensors]
        return Display(headline, ("key", "dtype", "shape", "from"), rows)


class MergeReport(ConvertReport):
    """What a merge wrote, or would write."""

    recipe: str
    """The YAML of the recipe that does it."""

    def __init__(self, ok: bool, fields: Json, diagnostics: Json, recipe: str = "") -> None:
        super().__init__(ok, fields, diagnostics)
        self.recipe = recipe


class LoraExtractReport(ConvertReport):
    """The adapter that was written, and how near it comes."""

    rank: int
    relative_error: float | None
    layers: list[Json]
    whole: list[str]

    def _display(self) -> Display:
        rows = [(one["module"], one["norm"], one["error"]) for one in self.layers]
        return Display(super()._display().headline, ("layer", "change", "error"), rows)


class MatchReport(Report):
    """The mapping that was found."""

    recipe: str
    """Its YAML, which any `recipe=` takes. It is there after a problem too."""
    output: str | None
    written: bool
    proved: bool
    proof: Json | None = None
    root: str
    other_roots: list[str]
    target_root: str
    rules: int
    missing: list[str]
    unused: list[str]
    mismatches: list[Json]
    doubts: list[Json]
    links: list[Json]

    def __init__(self, ok: bool, fields: Json, diagnostics: Json, recipe: str = "") -> None:
        super().__init__(ok, fields, diagnostics)
        self.recipe = recipe
        self.output = self.output or None

    def _display(self) -> Display:
        doubtful = [link for link in self.links if link["confidence"] != "sure"]
        headline = f"{counted(self.rules, 'rule')} for {counted(len(self.links), 'link')}"
        headline += f", {len(doubtful)} doubtful; {len(self.missing)} missing, {len(self.unused)} unused"
        if self.proved and self.proof:
            headline = f"proved {counted(self.proof['weights'], 'weight')}: {headline}"
        elif self.proof:
            headline = f"not proved: {headline}"
        if self.written:
            headline += f"; wrote {self.output}"
        if self.proof and self.proof["divergences"]:
            return Display(headline, DIVERGENCE_HEADING, divergence_rows(self.proof["divergences"]))
        rows = [(", ".join(link["from"]), link["to"], link["reason"]) for link in doubtful]
        return Display(headline, ("doubtful", "to", "reason"), rows)


class PortReport(MatchReport):
    """The proof, and what was written. The JSON's `recipe`, a path, is `recipe_path` here."""

    recipe_path: str | None
    format: str | None
    files: list[str]
    bytes: int | None
    folder: str | None
    folder_files: list[Json] | None

    def __init__(self, ok: bool, fields: Json, diagnostics: Json, recipe: str = "") -> None:
        super().__init__(ok, fields, diagnostics, recipe)
        self.recipe_path = fields["recipe"]

    def _forget_output(self) -> None:
        """For one that was only the way into a live module."""
        nothing: Json = {"output": None, "written": False, "format": None, "files": []}
        self._fields.update(nothing)
        vars(self).update(nothing)


class DiffReport(Report):
    """How two checkpoints differ. It is true when they agree."""

    agree: bool
    a: Json
    b: Json
    summary: Json
    tensors: list[Json]
    groups: list[Json]
    values: list[Json]
    metadata: list[Json]

    def _display(self) -> Display:
        rows = [
            (one["key"], one["status"], one.get("max_abs"), (one.get("explanation") or {}).get("summary"))
            for one in self.tensors
            if one["status"] not in ("identical", "close")
        ]
        verdict = "agree in" if self.agree else f"differ in {len(rows)} of"
        headline = f"{self.a['path']} and {self.b['path']} {verdict} {counted(len(self.tensors), 'tensor')}"
        return Display(headline, ("tensor", "status", "max abs", "explanation"), rows)


class TrialReport(Report):
    """Of a command that runs models on samples."""

    samples: int
    teacher_device: str | None
    student_device: str | None


class VerifyReport(TrialReport):
    """Whether two models agree, and if not, where they part. It is true when they agree."""

    agree: bool
    max_abs: float | None
    cosine: float | None
    top1: float | None
    atol: float
    rtol: float
    outputs: list[Json]
    divergence: Json | None
    divergences: list[Json]

    def _display(self) -> Display:
        if self.problems:
            return Display(f"nothing is proved: {counted(len(self.problems), 'problem')}")
        headline = f"the outputs {'agree' if self.agree else 'differ'} on {counted(self.samples, 'sample')}"
        if self.max_abs is not None:
            headline += f": max abs {self.max_abs:.3g} (atol {self.atol:g})"
        return Display(headline, DIVERGENCE_HEADING, divergence_rows(self.divergences))


class LabelReport(TrialReport):
    """The samples that were stored."""

    output: str
    written: bool
    tensors: list[Json]

    def _display(self) -> Display:
        return listing(
            outcome(self, self.output, self.written, counted(self.samples, "sample")), self.tensors
        )


class DistillReport(TrialReport):
    """How the training went."""

    output: str
    written: bool
    end: str | None
    before: Json | None
    after: Json | None
    held_out: list[int]
    curve: list[Json]

    def _display(self) -> Display:
        figures = ("step", "loss", "max_abs", "cosine", "top1")
        rows = [[one[name] for name in figures] for one in (self.before, self.after) if one]
        return Display(outcome(self, self.output, self.written, f"the training {self.end}"), figures, rows)


class RecordReport(Report):
    """The trace that was stored."""

    output: str
    written: bool
    runs: int
    ops: int
    weights: int

    def _display(self) -> Display:
        content = f"{counted(self.runs, 'run')} of {counted(self.ops, 'op')}"
        return Display(outcome(self, self.output, self.written, content))


def catalogue(noun: str, entries: list[Json]) -> Display:
    rows = [(one["name"], one["description"].partition("\n")[0]) for one in entries]
    return Display(counted(len(entries), noun), ("name", "description"), rows, most_rows=len(rows))


class RecipesReport(Report):
    """All built-in `recipes`, or else the other fields, of the one that was named."""

    recipes: list[Json]
    name: str
    description: str
    params: Json
    text: str

    def _display(self) -> Display:
        return catalogue("recipe", self.json().get("recipes", [self.json()]))


class OpsReport(Report):
    """The ops that recipes can use."""

    ops: list[Json]

    def _display(self) -> Display:
        return catalogue("op", self.ops)


class DoctorReport(Report):
    """The libraries and devices in use."""

    version: str
    libraries: dict[str, str | None]
    libtorch_folder: str | None
    device: str | None
    gpus: list[str]
    why_no_gpu: str | None
    gpu_setup: str | None
    workers: int
    formats: list[str]
    window: str | None

    def _display(self) -> Display:
        found: dict[str, Any] = {**self.libraries, "device": self.device, "no GPU": self.why_no_gpu}
        found |= {"to use a GPU": self.gpu_setup, "window": self.window}
        rows = [row for row in found.items() if row[1]]
        return Display(f"tensorgraft {self.version}", ("part", "state"), rows)
