"""Turns a function's arguments into a command's options, and runs it."""

import json
import os
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any, TypeVar

from . import _native
from ._arrays import name_of
from ._errors import judge
from ._holding import Holder, is_module
from ._progress import progress
from ._report import Report
from ._types import Json

AnyReport = TypeVar("AnyReport", bound=Report)

FLAGS = ("stats", "keep_rest", "reverse", "dry_run", "force", "prove", "trust_remote_code")
# The options that the command line takes more than once.
REPEATED = (
    "source",
    "adapter",
    "model",
    "map",
    "allow",
    "set",
    "input_key",
    "input_shape",
    "student_input_key",
    "freeze",
)
# Those that it takes as one list, with commas.
LISTS = ("strengths", "weights", "density", "t")


def plain(value: Any) -> Any:
    """For what `json` does not know, such as a path or NumPy's integers."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"a recipe's param cannot be a {type(value).__name__}")


class Call(ExitStack):
    """`arguments` are a function's. Those that `positional` names are the command's in capitals.

    With `by_files`, the job runs in a process of its own, so weights in memory reach it as scratch files.
    """

    def __init__(self, command: str, arguments: Json, *positional: str, by_files: bool = False) -> None:
        super().__init__()
        self.command = command
        self.arguments = dict(arguments)
        self.positional = positional
        self.by_files = by_files
        self.metadata: dict[str, str] = {}
        # What a job lends.
        self.tensors: dict[str, _native.Tensor] = {}
        self.holder = Holder()
        self.trees: Json = {}
        self.names: dict[int, str] = {}
        # What messages call the scratch files.
        self.labels: dict[str, str] = {}

    def scratch_file(self, label: str, extension: str) -> str:
        """A path that is free, and whose folder goes when the call ends."""
        import tempfile

        folder = tempfile.TemporaryDirectory(prefix="tensorgraft-", dir=_native.scratch_folder())
        name = label.strip("<>") + extension
        path = os.path.join(self.enter_context(folder), name)
        self.labels |= {path: label, name: label} if extension == ".tgraph" else {path: label}
        return path

    def labelled(self, text: str) -> str:
        for path in sorted(self.labels, key=len, reverse=True):
            text = text.replace(path, self.labels[path])
        return text

    def name_for(self, weights: object, label: str) -> str:
        """Under which the job finds them."""
        if not self.by_files:
            # A merge's base may be among its models too.
            if (name := self.names.setdefault(id(weights), label)) == label:
                self.trees[label] = self.holder.tree_of(weights, label)
            return name
        path = self.scratch_file(label, ".pth")
        with Call("convert", {"source": weights, "output": path, "root": "/"}, "source") as saving:
            saving.labels["<source>"] = label
            if (report := saving.answer(Report)).problems:
                judge(report)
        return path

    def text_of(self, name: str, value: Any, label: str) -> str:
        if name == "dtype":
            return name_of(value)
        if name in ("recipe", "join") and isinstance(value, str) and "\n" in value:
            with open(path := self.scratch_file(label, ".yaml"), "w", encoding="utf-8") as file:
                file.write(value)
            return path
        if isinstance(value, Mapping) or is_module(value) or getattr(value, "ndim", 0) > 0:
            return getattr(value, "_whole_path", None) or self.name_for(value, label)
        if isinstance(value, str) or (hasattr(value, "__float__") and not isinstance(value, bool)):
            return str(value)
        if not isinstance(value, os.PathLike | bytes):
            raise TypeError(f"{name} cannot be a {type(value).__name__}")
        path = os.fsdecode(value)
        # pathlib drops the slash that asks for a folder.
        is_folder = name == "output" and (os.path.isdir(path) or not os.path.splitext(path)[1])
        return os.path.join(path, "") if is_folder and self.command != "match" else path

    def texts_of(self, name: str, value: Any) -> list[str]:
        if name == "map" and isinstance(value, Mapping):
            return [
                f"{self.text_of('model', model, '<map>')}={self.text_of('recipe', recipe, '<map>')}"
                for model, recipe in value.items()
            ]
        if name in FLAGS:
            return [""] if value else []
        if name == "set" and isinstance(value, Mapping):
            return [
                f"{key}={json.dumps(one, ensure_ascii=False, default=plain)}" for key, one in value.items()
            ]
        if name in LISTS and hasattr(value, "tolist"):
            value = value.tolist()
        if not isinstance(value, list | tuple | set | frozenset):
            return [self.text_of(name, value, f"<{name}>")]
        if name in LISTS:
            return [",".join(map(str, value))]
        if name not in REPEATED:
            raise TypeError(f"{name} takes one value, not a {type(value).__name__}")
        return [self.text_of(name, one, f"<{name} {at}>") for at, one in enumerate(value, 1)]

    def options(self) -> dict[str, list[str]]:
        options = {}
        for name, value in self.arguments.items():
            if value is not None and (texts := self.texts_of(name, value)):
                if any("\0" in text for text in texts):
                    raise _native.Error(f"{name} holds a null character")
                options[name.upper() if name in self.positional else "--" + name.replace("_", "-")] = texts
        if self.by_files and sys.executable:
            options.setdefault("--python", [sys.executable])
        return options

    def answer(self, kind: type[AnyReport]) -> AnyReport:
        """Whatever it says."""
        try:
            options = self.options()
            with progress() as show:
                ok, fields, said, recipe, self.tensors = _native.run(
                    self.command, options, self.trees, self.metadata, show
                )
        except _native.Error as error:
            error.args = (self.labelled(error.args[0]),)
            raise
        return kind(
            ok, json.loads(self.labelled(fields)), json.loads(self.labelled(said)), self.labelled(recipe)
        )

    def run(self, kind: type[AnyReport], answers: bool = False) -> AnyReport:
        """Raises problems, and ends the call."""
        with self:
            report = self.answer(kind)
        judge(report, answers)
        return report
