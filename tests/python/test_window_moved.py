"""How a tensor moved, the order of parts, presets and roots, with real mouse events."""

import copy

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from window_driver import Window, assert_same_tensors, needs_window, until, write_and_replay

pytestmark = needs_window


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def plotted(window, plot, path):
    window.click(plot, button=3)
    window.click("Item: Export Values…")
    window.answer_file_dialog(path)
    until(path.exists, path)
    return np.loadtxt(path, delimiter=",", skiprows=1)[:, 1]


def test_norms_and_spectra_are_numpys(desktop, tmp_path):
    a = {"kernel": torch.randn(40, 6, 3, 3), "large": torch.randn(1300, 1100)}
    decaying = torch.randn(1300, 1100) * torch.arange(1, 1101) ** -0.5 @ torch.randn(1100, 1100) / 100
    b = {"kernel": a["kernel"] + torch.randn(40, 6, 3, 3), "large": a["large"] + decaying}
    save_file(a, tmp_path / "a.safetensors")
    save_file(b, tmp_path / "b.safetensors")
    with Window(desktop, tmp_path, "a.safetensors", "b.safetensors") as window:
        window.click("Compare")
        window.click("Tab: Most Changed")
        for key, note, count, error in [
            ("large", "The largest 96 of 1,100", 96, 1e-3),
            ("kernel", "40 singular", 40, 1e-6),
        ]:
            window.click(f"Most changed tensors: {key}")
            window.find(None, note)
            change = (a[key].double() - b[key].double()).flatten(1).numpy()
            for plot, axis in [("Norm by row", 1), ("Norm by column", 0)]:
                norms = plotted(window, plot, tmp_path / f"{key}{axis}.csv")
                np.testing.assert_allclose(norms, np.linalg.norm(change, axis=axis), rtol=1e-7)
            spectrum = plotted(window, "Spectrum", tmp_path / f"{key}.csv")
            np.testing.assert_allclose(spectrum, np.linalg.svd(change, compute_uv=False)[:count], rtol=error)


@pytest.mark.filterwarnings("ignore")
@torch.no_grad()
def test_a_low_rank_is_extracted_for_peft(desktop, tmp_path):
    import peft
    from lora_models import IDS, adapted, assert_close, llama

    base = llama()
    tuned = adapted(base).merge_and_unload()
    base.save_pretrained(tmp_path / "base")
    tuned.save_pretrained(tmp_path / "tuned")
    with Window(desktop, tmp_path, "base/", "tuned/") as window:
        window.click("Compare")
        window.find(None, "changed  ·  rank 4")
        window.click("Extract Adapter…")
        window.find("Adapter folder", str(tmp_path / "adapter"))
        window.click("Extract")
        window.find("Extraction status", "Wrote rank 4 for 4 layers")
        window.click("Extract")
        window.find("Extraction status", "is not empty")
        window.click("Replace")
        window.find("Extraction status", "Wrote rank 4 for 4 layers")
    loaded = peft.PeftModel.from_pretrained(copy.deepcopy(base), tmp_path / "adapter")
    assert not torch.allclose(base(IDS).logits, tuned(IDS).logits, atol=1e-2)
    assert_close(loaded(IDS).logits, tuned(IDS).logits)


def test_a_range_of_rows_is_joined_in_the_matchers_order(desktop, tmp_path):
    source = {
        f"{part}.{kind}": torch.randn(shape)
        for part in ("key", "query", "value")
        for kind, shape in [("weight", (4, 6)), ("bias", 4)]
    }

    def joined(*parts):
        return {
            f"qkv.{kind}": torch.cat([source[f"{part}.{kind}"] for part in parts])
            for kind in ("weight", "bias")
        }

    save_file(source, tmp_path / "a.safetensors")
    save_file(
        {key: torch.zeros_like(t) for key, t in joined("key", "key", "key").items()},
        tmp_path / "b.safetensors",
    )
    replay = (tmp_path / "a.safetensors", "--target", tmp_path / "b.safetensors")
    with Window(desktop, tmp_path, "a.safetensors", "b.safetensors") as window:
        window.click("Source keys: key")
        window.click("Source keys: value", holding="shift")
        window.find("Link status", "In order: query, key, value")
        assert "In order: query, key, value" in window.hold_over("Source keys: key", "Target keys: qkv")
        window.xdotool("mouseup", 1)
        window.find("Link status", "Linked")
        window.find("Plan", "Ready")
        window.click("Change Order…")
        window.click("Parts: value")
        window.click("Earlier")
        window.click("Use This Order")
        window.find("Link status", "In order: query, value, key")
        window.find("Window: QMainWindow", focused=True)
        window.convert(tmp_path / "changed.safetensors")
        window.choose("Edit", "Undo Order Parts")
        output = write_and_replay(window, tmp_path, *replay)
    assert_same_tensors(load_file(tmp_path / "changed.safetensors"), joined("query", "value", "key"))
    assert_same_tensors(load_file(output), joined("query", "key", "value"))


def test_the_timm_preset_resamples_as_timm_does(desktop, tmp_path):
    from timm.layers import resample_abs_pos_embed

    table = torch.randn(1, 50, 8)
    save_file({"pos_embed": table}, tmp_path / "a.safetensors")
    save_file({"pos_embed": torch.zeros(1, 17, 8)}, tmp_path / "b.safetensors")
    with Window(desktop, tmp_path, "a.safetensors", "b.safetensors") as window:
        window.link("pos_embed", "pos_embed")
        window.click("Rules: pos_embed")
        window.find("antialias", "false")
        window.press("F9")
        window.click("preset")
        window.click(": timm")
        window.find("antialias", "true")
        output = write_and_replay(
            window, tmp_path, tmp_path / "a.safetensors", "--target", tmp_path / "b.safetensors"
        )
    torch.testing.assert_close(load_file(output)["pos_embed"], resample_abs_pos_embed(table, [4, 4]))


def test_the_rules_follow_another_root(desktop, tmp_path):
    weights = {"fc.weight": torch.randn(3, 4), "norm.weight": torch.randn(5)}
    scale = torch.randn(2)
    torch.save({"model": weights, "logit_scale": scale}, tmp_path / "a.pth")
    expected = {
        "head.weight": weights["fc.weight"],
        "norm.weight": weights["norm.weight"],
        "logit_scale": scale,
    }
    save_file({key: torch.zeros_like(t) for key, t in expected.items()}, tmp_path / "b.safetensors")
    with Window(desktop, tmp_path, "a.pth", "b.safetensors") as window:
        window.link("fc.weight", "head.weight")
        window.click("Source root")
        window.click(": /")
        window.find("Plan", "Ready")
        window.choose("Edit", "Undo Change Root")
        window.find("Source root", "model")
        window.find("Rules: fc.weight")
        window.choose("Edit", "Redo Change Root")
        output = write_and_replay(
            window, tmp_path, tmp_path / "a.pth", "--target", tmp_path / "b.safetensors"
        )
    assert_same_tensors(load_file(output), expected)
