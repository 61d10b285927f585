"""Follows docs/walkthrough.md in the real window, and takes its pictures; one is also the README's."""

import contextlib
import sys
import tempfile
import time
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(PROJECT / "tests" / "python"))

import walkthrough  # noqa: E402
from desktop import Desktop, Window  # noqa: E402

SECONDS_FOR_PICTURES = 6
SECONDS_FOR_PROOFS = 300
TREES_HEIGHT = 560


def take(window: Window, name: str, height: int | None = TREES_HEIGHT) -> None:
    time.sleep(SECONDS_FOR_PICTURES)
    window.screenshot(PROJECT / "docs" / "images" / f"{name}.png", height)


def await_proof(window: Window, verdict: str) -> None:
    deadline = time.monotonic() + SECONDS_FOR_PROOFS
    while not window.peek("Proof status", verdict) and time.monotonic() < deadline:
        time.sleep(1)
    window.find("Proof status", verdict)


def follow(window: Window) -> None:
    window.find("Plan", "problems")
    window.press("F9")

    parts = [f"vit.encoder.layer.0.attention.attention.{part}" for part in ("query", "value", "key")]
    window.select("Source", *parts)
    window.hold_over(window.row("Source", parts[0]), window.row("Target", "blocks.0.attn.qkv"))
    take(window, "walkthrough-drag")
    window.xdotool("mouseup", 1)
    window.find("Link status", "Linked")

    window.click("Auto-match")
    window.find("Accept All", enabled=True)
    window.xdotool("mousemove", 0, 0)
    take(window, "walkthrough-match")
    window.click("Accept All")
    window.find("Plan", "Ready")

    window.press("F9")
    window.click("Prove")
    for field, text in [("Target's code", "timm:vit_base_patch16_224"), ("Python", sys.executable)]:
        window.click(field)
        window.press("ctrl+a")
        window.type(text)
    window.click("Run the Models")
    await_proof(window, "Refuted")
    window.click("Show First Divergence")
    window.xdotool("mousemove", 0, 0)
    take(window, "window", height=None)

    window.click("Repair")
    await_proof(window, "Proved")
    window.convert("vit.safetensors")
    take(window, "walkthrough-convert", height=None)


def main() -> None:
    with (
        tempfile.TemporaryDirectory(prefix="walkthrough-") as folder,
        contextlib.chdir(folder),
        Desktop("1600x1000") as desktop,
    ):
        exec(walkthrough.GET_MODELS, {})
        with Window(desktop, Path(folder), "vit", "timm.pth") as window:
            follow(window)
        exec(walkthrough.CHECK_RESULT, {})


if __name__ == "__main__":
    main()
