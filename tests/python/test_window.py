"""The window, worked by mouse and keyboard alone. The real libraries judge what it writes."""

import os

import pytest
import torch
from safetensors.torch import load_file, save_file
from support import PROJECT, convert, run
from window_driver import DEMO, Window, assert_same_tensors, needs_window, until, write_and_replay

pytestmark = needs_window

PVT = PROJECT / "tests" / "data" / "golden" / "pvt"


@pytest.fixture
def pvt_shapes(tmp_path):
    path = tmp_path / "shapes.json"
    path.write_text(run("inspect", PVT / "expected.safetensors", "--json").stdout)
    return path


def test_pvt_is_mapped_in_few_drops(desktop, tmp_path, pvt_shapes):
    block, embeddings = "pvt.encoder.block.0.0", "pvt.encoder.patch_embeddings"
    attention = f"{block}.attention.self"
    links = {
        "block1.0.attn.kv": f"{attention}.key {attention}.value",
        "block1.0.attn.norm": f"{attention}.layer_norm",
        "block1.0.attn.proj": f"{block}.attention.output.dense",
        "block1.0.attn.q": f"{attention}.query",
        "block1.0.attn.sr": f"{attention}.sequence_reduction",
        "block1.0.mlp.fc1": f"{block}.mlp.dense1",
        "block1.0.mlp.fc2": f"{block}.mlp.dense2",
        "block1.0.norm1": f"{block}.layer_norm_1",
        "block1.0.norm2": f"{block}.layer_norm_2",
        "cls_token": f"{embeddings}.3.cls_token",
        "head": "classifier",
        "norm": "pvt.encoder.layer_norm",
        "patch_embed1.norm": f"{embeddings}.0.layer_norm",
        "patch_embed1.proj": f"{embeddings}.0.projection",
        "pos_embed1": f"{embeddings}.0.position_embeddings",
    }
    with Window(desktop, tmp_path, PVT / "source.pth", pvt_shapes) as window:
        window.find("Plan", "problems")
        window.press("F9")
        for sources, targets in links.items():
            window.link(sources, targets)
        assert window.drops <= 20
        output = write_and_replay(window, tmp_path, PVT / "source.pth", "--target", pvt_shapes)
    assert_same_tensors(load_file(output), load_file(PVT / "expected.safetensors"))


def test_a_yaml_file_among_the_arguments_is_the_recipe(desktop, tmp_path):
    with Window(desktop, tmp_path, DEMO / "recipe.yaml", DEMO / "source.safetensors") as window:
        window.find("Window: QMainWindow", "source.safetensors (recipe.yaml)")


def test_pvt_is_mapped_by_auto_match_in_two_clicks(desktop, tmp_path, pvt_shapes):
    with Window(desktop, tmp_path, PVT / "source.pth", pvt_shapes) as window:
        window.click("Auto-match")
        window.click("Accept All")
        output = write_and_replay(window, tmp_path, PVT / "source.pth", "--target", pvt_shapes)
    assert_same_tensors(load_file(output), load_file(PVT / "expected.safetensors"))


def test_the_real_vit_goes_to_384_pixels(desktop, tmp_path, hub):
    import timm

    source = os.path.join(hub("google/vit-base-patch16-224"), "model.safetensors")
    with torch.device("meta"):
        model = timm.create_model("vit_base_patch16_384")
    torch.save(model.state_dict(), tmp_path / "target.pth")
    attention = "vit.encoder.layer.0.attention.attention"
    with Window(desktop, tmp_path, source, tmp_path / "target.pth") as window:
        window.find("Plan", "problems")
        assert "resize" in window.link("vit.embeddings.position_embeddings", "pos_embed")
        hint = window.link(f"{attention}.query {attention}.key {attention}.value", "blocks.0.attn.qkv")
        assert "12 layers (24 tensors)" in hint
        window.click("Auto-match")
        window.click("Accept All")
        output = write_and_replay(window, tmp_path, source, "--target", tmp_path / "target.pth")

    converted, original = load_file(output), load_file(source)
    model.load_state_dict(converted, strict=True, assign=True)
    table = original["vit.embeddings.position_embeddings"]
    grid = table[:, 1:].reshape(1, 14, 14, 768).permute(0, 3, 1, 2)
    resized = torch.nn.functional.interpolate(grid, (24, 24), mode="bicubic", align_corners=False)
    expected = torch.cat([table[:, :1], resized.flatten(2).transpose(1, 2)], dim=1)
    torch.testing.assert_close(converted.pop("pos_embed"), expected, atol=1e-5, rtol=0)
    convert(source, tmp_path / "built-in.safetensors", "--recipe", "transformers-vit-to-timm")
    built_in = load_file(tmp_path / "built-in.safetensors")
    del built_in["pos_embed"]
    assert_same_tensors(converted, built_in)
    for large in tmp_path.glob("*.safetensors"):
        large.unlink()


def test_a_square_transpose_is_mended_from_compare(desktop, tmp_path):
    right = load_file(DEMO / "source.safetensors")
    planted = "blocks.1.attn.proj.weight"
    save_file({**right, planted: right[planted].T.contiguous()}, tmp_path / "a.safetensors")
    with Window(desktop, tmp_path, tmp_path / "a.safetensors", DEMO / "source.safetensors") as window:
        window.click("Compare")
        window.click("Add to Recipe")
        window.find("Rules: " + planted)
        options = ("--target", DEMO / "source.safetensors")
        output = write_and_replay(window, tmp_path, tmp_path / "a.safetensors", *options)
    assert_same_tensors(load_file(output), right)


def test_a_head_is_deleted_and_the_rest_saved_intact(desktop, tmp_path):
    model = torch.nn.ModuleDict({"body": torch.nn.Linear(4, 4), "head": torch.nn.Linear(4, 2)})
    optimizer = torch.optim.Adam(model.parameters())
    model.head(model.body(torch.ones(4))).sum().backward()
    optimizer.step()
    before = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": 7, "run": "<b>"}
    torch.save(before, tmp_path / "training.pth")
    with Window(desktop, tmp_path, "training.pth") as window:
        window.click("Target keys: head", button=3)
        window.click("Item: Delete")
        window.find("Plan", "20 parameters")
        output = write_and_replay(window, tmp_path, tmp_path / "training.pth", name="out.pth")

    after = torch.load(output, weights_only=True)
    assert list(after) == list(before)
    assert_same_tensors(after["model"], {k: v for k, v in before["model"].items() if k.startswith("body")})
    assert (after["epoch"], after["run"]) == (7, "<b>")
    assert after["optimizer"]["param_groups"] == before["optimizer"]["param_groups"]
    assert after["optimizer"]["state"].keys() == before["optimizer"]["state"].keys()
    for index, state in before["optimizer"]["state"].items():
        assert_same_tensors(after["optimizer"]["state"][index], state)


def test_the_demo_is_finished_by_one_drag_and_survives_a_crash(desktop, tmp_path):
    with Window(desktop, tmp_path) as window:
        window.click("Open the Demo Pair")
        window.find("Plan", "2 problems")
        window.link("head.weight", "classifier.weight")
        window.press("ctrl+z")
        window.find("Plan", "2 problems")
        window.press("ctrl+shift+z")
        window.find("Plan", "Ready")
        copies = tmp_path / "data"
        until(lambda: any("classifier." in p.read_text() for p in copies.rglob("*.json")), "a recovery copy")
    with Window(desktop, tmp_path) as window:
        window.click("Recover")
        write_and_replay(window, tmp_path, DEMO / "original.pt2", "--target", DEMO / "rewrite.pt2")
        window.press("ctrl+q")
        assert window.process.wait(60) == 0
    assert not list(copies.rglob("*.json"))


def test_options_go_into_the_recipe_and_a_tensor_is_exported(desktop, tmp_path):
    torch.save(
        {"model": {"w": torch.ones(2)}, "model_ema": {"w": torch.full((2,), 5.0)}}, tmp_path / "in.pth"
    )
    (tmp_path / "r.yaml").write_text(
        "tensorgraft: 1\nparams: {by: 1}\nrules: [{from: w, ops: [scale: <by>]}]"
    )
    with Window(
        desktop, tmp_path, "in.pth", "--recipe", "r.yaml", "--root", "model_ema", "--set", "by=3"
    ) as window:
        output = write_and_replay(window, tmp_path, tmp_path / "in.pth")
        window.click("Target keys: w")
        window.choose("Edit", "Export Tensor…")
        window.answer_file_dialog(tmp_path / "w.safetensors")
        window.find("Export", "Exported")
    for path in (output, tmp_path / "w.safetensors"):
        assert_same_tensors(load_file(path), {"w": torch.full((2,), 15.0)})


def test_without_a_display_it_points_to_the_command_line():
    unwanted = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    environment = {name: value for name, value in os.environ.items() if name not in unwanted}
    for extra in ({}, {"QT_QPA_PLATFORM": "xcb"}):
        assert "tensorgraft --help" in run(status=2, env=environment | extra).stderr
