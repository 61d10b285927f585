"""Shows how far a long call is, in a terminal or a notebook. Elsewhere it is silent."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ._native import format_bytes

# A shorter call shows nothing.
PATIENCE_SECONDS = 0.5
REFRESH_SECONDS = 0.2
BAR_WIDTH = 20
ERASE_LINE = "\r\x1b[K"


class Terminal:
    def show(self, activity: str, fraction: float | None, figures: str) -> None:
        bar = "" if fraction is None else f" [{'#' * int(fraction * BAR_WIDTH):{BAR_WIDTH}}]"
        print(f"{ERASE_LINE}{activity}{bar} {figures}", end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        print(ERASE_LINE, end="", file=sys.stderr, flush=True)


class Notebook:
    def __init__(self) -> None:
        from IPython.display import display

        self.handle: Any = display({"text/plain": ""}, raw=True, display_id=True)

    def show(self, activity: str, fraction: float | None, figures: str) -> None:
        bar = "<progress></progress>" if fraction is None else f'<progress value="{fraction:.3f}"></progress>'
        shown = {"text/plain": f"{activity} {figures}", "text/html": f"{activity} {bar} {figures}"}
        self.handle.update(shown, raw=True)

    def clear(self) -> None:
        self.handle.update({"text/plain": ""}, raw=True)


def screen_at_hand() -> Terminal | Notebook | None:
    ipython = sys.modules.get("IPython")
    if ipython and hasattr(ipython.get_ipython(), "kernel"):
        return Notebook()
    return Terminal() if sys.stderr and sys.stderr.isatty() else None


@contextmanager
def progress() -> Iterator[Callable[[str, bool, int, int], None]]:
    """Gives what `_native` calls while it works."""
    screen: Terminal | Notebook | None = None
    current, start = "", time.monotonic()
    due = start + PATIENCE_SECONDS

    def show(activity: str, counts_bytes: bool, done: int, total: int) -> None:
        nonlocal screen, current, start, due
        now = time.monotonic()
        if activity != current:
            current, start = activity, now
        if now < due or not (screen := screen or screen_at_hand()):
            return
        due = now + REFRESH_SECONDS
        if done <= 0 or total <= 0:
            screen.show(activity or "opening", None, f"{now - start:.0f} s")
            return
        fraction = min(1.0, done / total)
        whole = f" of {format_bytes(total)}" if counts_bytes else ""
        screen.show(
            activity, fraction, f"{fraction:.0%}{whole}, {(now - start) * (1 / fraction - 1):.0f} s left"
        )

    try:
        yield show
    finally:
        if screen:
            screen.clear()
