"""How problems and warnings reach the caller."""

import sys
import warnings
from types import FrameType
from typing import Any

from . import _native
from ._report import Report

MOST_WARNINGS = 12


class ProblemError(_native.Error):
    """A result would be wrong or lose weights, so there is none. `report` has all that was found."""

    def __init__(self, report: Report) -> None:
        super().__init__(str(report))
        self.report = report

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.report,)


class TensorgraftWarning(UserWarning):
    """Something odd in a result that is right. An ordinary call has none."""


def judge(report: Report, answers: bool = False) -> None:
    """With `answers`, a report that is not ok, and has no problem, is the answer no."""
    if report.problems or not (report.ok or answers):
        raise ProblemError(report)
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    messages = [warning["message"] for warning in report.warnings]
    if len(messages) > MOST_WARNINGS:
        messages[MOST_WARNINGS - 1 :] = [f"and {len(messages) - MOST_WARNINGS + 1} more warnings"]
    for message in messages:
        warnings.warn(_native.printable(message), TensorgraftWarning, stacklevel=level)
