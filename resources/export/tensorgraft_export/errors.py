"""Failures in the user's words."""

import importlib
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

OLDEST_TORCH = (2, 8)


class Refusal(Exception):
    """One sentence, without a full stop, that says what to do."""


def missing(package: str) -> Refusal:
    return Refusal(
        f"{sys.executable} has no module '{package}'; install it there, or name another interpreter "
        "with --python"
    )


def library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise missing(error.name or name) from error


def require_torch() -> Any:
    version = library("torch").__version__
    if tuple(int(part) for part in version.split(".")[:2]) < OLDEST_TORCH:
        raise Refusal(
            f"{sys.executable} has torch {version}, and 2.8 or later is needed; upgrade it, or name "
            "another interpreter with --python"
        )
    return library("torch")


def cause_of(error: BaseException) -> str:
    """Its first line, and the last place in the model's code that it passed."""
    lines = str(error).strip().splitlines() or [""]
    text = f"{type(error).__name__}: {lines[0][:300]}".rstrip(".: ")
    own = str(Path(__file__).parent)
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        path = frame.filename
        if not path.startswith((own, "<", str(Path(traceback.__file__).parent / "contextlib"))) and not any(
            f"/{name}/" in path for name in ("torch", "sympy", "jax")
        ):
            return f"{text}, at {path}:{frame.lineno}"
    return text


@contextmanager
def doing(action: str, name: str) -> Iterator[None]:
    """Turns whatever a model's code raises into a Refusal that names the model."""
    try:
        yield
    except Refusal as error:
        raise Refusal(f"{name}: {error}") from error
    except ModuleNotFoundError as error:
        raise Refusal(f"{name}: {missing(error.name or str(error))}") from error
    except (Exception, SystemExit) as error:
        raise Refusal(f"{name}: cannot {action}: {cause_of(error)}") from error


def some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
