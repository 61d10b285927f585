"""What all reports share."""

from collections import Counter
from typing import Any, TypedDict

from ._display import Display, counted
from ._types import Json

MOST_OF_A_KIND = 12


class _Said(TypedDict):
    kind: str
    message: str


class Diagnostic(_Said, total=False):
    """A problem, a warning or a note. `line` is the recipe's."""

    key: str
    source_key: str
    line: int


class Report:
    """A command's result. The fields of its `--json` are attributes, and it is true when it is `ok`."""

    ok: bool
    """Whether the command would exit with status 0."""
    problems: list[Diagnostic]
    warnings: list[Diagnostic]
    notes: list[Diagnostic]

    def __init__(self, ok: bool, fields: Json, diagnostics: Json, recipe: str = "") -> None:
        vars(self).update({**fields, **diagnostics}, ok=ok)
        self._fields = fields

    def json(self) -> Json:
        """What the command prints with `--json`, but that NaN and infinity are numbers."""
        return self._fields

    def __getitem__(self, field: str) -> Any:
        return self._fields[field]

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return self._whole_display().text()

    def _repr_html_(self) -> str:
        return self._whole_display().html()

    def _display(self) -> Display:
        return Display("done" if self.ok else counted(len(self.problems), "problem"))

    def _whole_display(self) -> Display:
        display = self._display()
        for label, said in ("problem", self.problems), ("warning", self.warnings), ("note", self.notes):
            seen: Counter[str] = Counter()
            for one in said:
                seen[one["kind"]] += 1
                if seen[one["kind"]] <= MOST_OF_A_KIND:
                    place = f"line {one['line']}: " if "line" in one else ""
                    display.messages.append((label, place + one["message"]))
            for kind, count in seen.items():
                if count > MOST_OF_A_KIND:
                    display.messages.append((label, f"{count - MOST_OF_A_KIND} more of the kind '{kind}'"))
        return display
