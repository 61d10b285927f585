"""Takes the README's picture, docs/images/window.png: a real ViT, mapped onto timm's at 384 pixels."""

import sys
import tempfile
import time
from pathlib import Path

import timm
import torch
from huggingface_hub import hf_hub_download

PROJECT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(PROJECT / "tests" / "python"))

from desktop import Desktop, Window  # noqa: E402

SECONDS_FOR_PICTURES = 8


def main() -> None:
    with torch.device("meta"):
        model = timm.create_model("vit_base_patch16_384")
    with tempfile.TemporaryDirectory() as folder, Desktop("1600x1000") as desktop:
        home = Path(folder)
        source, target = home / "vit-base-patch16-224.safetensors", home / "timm-vit_base_patch16_384.pth"
        source.symlink_to(hf_hub_download("google/vit-base-patch16-224", "model.safetensors"))
        torch.save(model.state_dict(), target)
        with Window(desktop, home, source, target) as window:
            window.click("Auto-match")
            window.click("Accept All")
            window.find("Plan", "Ready")
            window.select("Target", "pos_embed")
            window.xdotool("mousemove", 0, 0)
            time.sleep(SECONDS_FOR_PICTURES)
            (PROJECT / "docs" / "images").mkdir(exist_ok=True)
            window.screenshot(PROJECT / "docs" / "images" / "window.png")


if __name__ == "__main__":
    main()
