"""Checkpoints are edited and saved in place with mouse and keyboard. Their own libraries load them after."""

import argparse
import json
import os
import stat

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from window_driver import Window, assert_same_tensors, needs_window

pytestmark = needs_window


def save_in_place(window, *named):
    window.press("ctrl+s")
    question = window.find(None, "cannot be undone").text
    assert all(name in question for name in named), question
    window.click("Replace")
    window.find("Save status", " in /")
    return question


def opened_with(desktop, folder, source, recipe, *options):
    (folder / "r.yaml").write_text("tensorgraft: 1\n" + recipe)
    return Window(desktop, folder, source, "r.yaml", *options)


def answer(window, field, text):
    window.find(field, focused=True)
    window.press("ctrl+a")
    window.type(text)
    window.press("Return")
    window.closed(field)


def identities(folder):
    return {
        str(path.relative_to(folder)): (path.lstat().st_ino, path.lstat().st_mtime_ns)
        for path in folder.rglob("*")
        if not path.is_dir()
    }


def changed_files(folder, before):
    after = identities(folder)
    return {name for name in before.keys() | after.keys() if before.get(name) != after.get(name)}


def llama(**changes):
    from transformers import LlamaConfig, LlamaForCausalLM

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 3, "num_attention_heads": 4}
    return LlamaForCausalLM(LlamaConfig(**sizes, vocab_size=50, **changes)).eval()


def loaded(folder):
    from transformers import AutoModelForCausalLM

    model, report = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values()), report
    return model


def test_a_training_checkpoint_is_edited_and_saved_in_place(desktop, tmp_path):
    model = torch.nn.ModuleDict({"body": torch.nn.Linear(4, 4), "head": torch.nn.Linear(4, 2)})
    optimizer = torch.optim.Adam(model.parameters())
    model.head(model.body(torch.ones(4))).sum().backward()
    optimizer.step()
    arguments = argparse.Namespace(lr=0.1)
    before = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": 7, "args": arguments}
    path = tmp_path / "training.pth"
    torch.save(before, path)
    path.chmod(0o640)
    with Window(desktop, tmp_path, "training.pth") as window:
        window.click("Target keys: head", button=3)
        window.click("Item: Delete")
        window.gone("Target keys: head")
        window.click("Target keys: body")
        window.click("Rename…")
        answer(window, "Rename", "trunk")
        window.find("Target keys: trunk.weight")
        window.press("ctrl+q")
        window.find(None, "The edits to training.pth are not saved.")
        window.click("Cancel")
        window.find("Window: QMainWindow", focused=True)
        save_in_place(window, "training.pth")
        window.find("Target keys: trunk.weight")
        window.press("ctrl+q")
        assert window.process.wait(60) == 0

    after = torch.load(path, weights_only=False)
    assert list(after) == list(before)
    trunk = torch.nn.ModuleDict({"trunk": torch.nn.Linear(4, 4)})
    trunk.load_state_dict(after["model"])
    assert_same_tensors(trunk.trunk.state_dict(), model.body.state_dict())
    assert (after["epoch"], after["args"]) == (7, arguments)
    optimizer.load_state_dict(after["optimizer"])
    for index, state in before["optimizer"]["state"].items():
        assert_same_tensors(after["optimizer"]["state"][index], state)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    assert not list(tmp_path.glob(".tensorgraft*")) and not list(tmp_path.rglob("recovery/*.json"))


def test_a_sharded_folder_keeps_its_shards_and_side_files(desktop, tmp_path):
    folder, model = tmp_path / "model", llama()
    model.save_pretrained(folder, max_shard_size="4KB")
    (folder / "notes.txt").write_text("mine")
    (folder / "link").symlink_to("notes.txt")
    (folder / "runs").mkdir()
    (folder / "runs" / "log").write_text("loss")
    places = json.loads((folder / "model.safetensors.index.json").read_text())["weight_map"]
    before = identities(folder)
    with Window(desktop, tmp_path) as window:
        window.press("ctrl+o")
        window.answer_file_dialog(folder)
        window.click("Config")
        window.click("Search the config")
        window.type("rms")
        window.gone("Config fields: hidden_size")
        window.point_at("Config fields: rms_norm_eps")
        window.xdotool("click", "--repeat", 2, "--delay", 40, 1)
        answer(window, "Edit Field", "0.001")
        window.find("Config fields: rms_norm_eps", "0.001")
        save_in_place(window, "config.json")
        assert changed_files(folder, before) == {"config.json"}

        window.click("Map")
        window.press("ctrl+bracketleft")
        for key in ("model", "model.layers"):
            window.click(f"Target keys: {key}")
            window.press("Right")
        window.click("Target keys: model.layers.2")
        window.press("Delete")
        window.gone("Target keys: model.layers.2")
        save_in_place(window, "num_hidden_layers was 3, and is now 2", "This also removes")

    touched = {file for key, file in places.items() if ".layers.2." in key} | {min(places.values())}
    assert changed_files(folder, before) == touched | {"config.json", "model.safetensors.index.json"}
    expected = {key: tensor for key, tensor in model.state_dict().items() if ".layers.2." not in key}
    saved = loaded(folder)
    assert_same_tensors(saved.state_dict(), expected)
    assert (saved.config.rms_norm_eps, saved.config.num_hidden_layers) == (0.001, 2)
    totals = json.loads((folder / "model.safetensors.index.json").read_text())["metadata"]
    assert totals["total_size"] == sum(tensor.nbytes for tensor in expected.values())


@pytest.mark.parametrize("shards", [1, 2])
def test_a_folder_of_torch_files_stays_one(desktop, tmp_path, shards):
    folder, model = tmp_path / "model", llama(tie_word_embeddings=shards == 1)
    model.config.save_pretrained(folder)
    weights = model.state_dict()
    if shards == 1:
        torch.save(weights, folder / "pytorch_model.bin")
    else:
        places = {key: f"pytorch_model-0000{1 + ('mlp' in key)}-of-00002.bin" for key in weights}
        for file in set(places.values()):
            torch.save({key: weights[key] for key in weights if places[key] == file}, folder / file)
        index = {"metadata": {"total_size": 1, "by": "me"}, "weight_map": places}
        (folder / "pytorch_model.bin.index.json").write_text(json.dumps(index))
    before, key = identities(folder), "model.layers.1.mlp.up_proj.weight"
    with opened_with(desktop, tmp_path, "model", f"rules: [{{from: {key}, ops: [scale: 2]}}]") as window:
        window.find("Plan", "Ready")
        save_in_place(window)
    assert changed_files(folder, before) == {"pytorch_model.bin" if shards == 1 else places[key]}
    assert_same_tensors(loaded(folder).state_dict(), {**weights, key: weights[key] * 2})
    if shards == 1:
        saved = torch.load(folder / "pytorch_model.bin")
        assert saved["lm_head.weight"].data_ptr() == saved["model.embed_tokens.weight"].data_ptr()


def test_a_variant_of_a_pipeline_is_chosen_and_saved(desktop, tmp_path):
    from diffusers import DDPMPipeline, DDPMScheduler, UNet2DModel

    blocks = {"down_block_types": ["DownBlock2D"], "up_block_types": ["UpBlock2D"], "block_out_channels": [8]}
    unet = UNet2DModel(sample_size=8, layers_per_block=1, norm_num_groups=2, **blocks)
    folder = tmp_path / "pipeline"
    for variant in ("bf16", "fp16"):
        DDPMPipeline(unet, DDPMScheduler()).save_pretrained(folder, variant=variant)
    before = identities(folder)
    recipe = "source: {root: /}\nrules: [{from: unet/conv_out.bias, ops: [scale: 2]}]"
    with opened_with(desktop, tmp_path, "pipeline", recipe) as window:
        window.find("Error", "Which one")
        window.click("fp16")
        window.find("Plan", "Ready")
        save_in_place(window, "the folder also holds unet/diffusion_pytorch_model.bf16.safetensors")
    assert changed_files(folder, before) == {"unet/diffusion_pytorch_model.fp16.safetensors"}
    expected = {**unet.state_dict(), "conv_out.bias": unet.conv_out.bias.detach() * 2}
    assert_same_tensors(DDPMPipeline.from_pretrained(folder, variant="fp16").unet.state_dict(), expected)


def test_a_gguf_file_keeps_its_blocks_and_entries(desktop, tmp_path):
    import gguf
    import numpy as np

    kind = gguf.GGMLQuantizationType.Q8_0
    blocks = gguf.quantize(np.arange(2048, dtype=np.float32).reshape(32, 64), kind)
    writer = gguf.GGUFWriter(tmp_path / "m.gguf", "llama")
    writer.add_name("Old")
    writer.add_context_length(128)
    writer.add_token_list([f"t{number}" for number in range(300)])
    writer.add_tensor("token_embd.weight", blocks, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    with Window(desktop, tmp_path, "m.gguf") as window:
        window.click("Config")
        for name, typed in {"general.name": "007", "llama.context_length": "256"}.items():
            window.click(f"Config fields: {name}")
            window.click("Edit Field…")
            answer(window, "Edit Field", typed)
            window.find(f"Config fields: {name}", typed)
        save_in_place(window, "m.gguf")
    reader = gguf.GGUFReader(tmp_path / "m.gguf")
    assert reader.fields["general.name"].contents() == "007"
    assert reader.fields["llama.context_length"].contents() == 256
    assert reader.fields["tokenizer.ggml.tokens"].contents() == [f"t{number}" for number in range(300)]
    assert reader.tensors[0].tensor_type == kind and reader.tensors[0].data.tobytes() == blocks.tobytes()


def test_a_format_that_is_only_read_is_saved_as_a_copy(desktop, tmp_path):
    torch.save(
        {"w": torch.ones(2), "x": torch.ones(2)}, tmp_path / "old.pth", _use_new_zipfile_serialization=False
    )
    before = (tmp_path / "old.pth").read_bytes()
    with opened_with(desktop, tmp_path, "old.pth", "rules: [drop: x]") as window:
        window.find("Plan", "Ready")
        window.press("ctrl+s")
        window.find("Save status", "pytorch-legacy cannot be saved in place")
        window.click("Save a Copy…")
        window.click("Write")
        window.find("Conversion status", "Wrote")
    assert (tmp_path / "old.pth").read_bytes() == before
    assert list(torch.load(tmp_path / "old-edited.pth")) == ["w"]


def test_each_tab_saves_its_own_edits(desktop, tmp_path):
    tensors = {"body": torch.ones(2), "head": torch.tensor([1.0, float("nan")])}
    for name in "ab":
        save_file(tensors, tmp_path / f"{name}.safetensors", metadata={"by": name})
    try:
        os.setxattr(tmp_path / "b.safetensors", "user.origin", b"here")
    except OSError:
        pytest.skip("the file system has no extended attributes")
    with Window(desktop, tmp_path, "a.safetensors") as window:
        window.click("Target keys: body")
        window.click("Delete")
        window.gone("Target keys: body")
        window.press("ctrl+o")
        window.answer_file_dialog(tmp_path / "b.safetensors")
        window.find("Target keys: body")
        window.click("Scan")
        window.find("Scan status", "1 with NaN")
        window.click("Scan results: head")
        window.find("Target keys: head", selected=True)
        window.click("Delete")
        window.find("Tab: b.safetensors*")
        save_in_place(window, "b.safetensors")
        window.click("Tab: a.safetensors*")
        window.find("Target keys: head")
        window.press("ctrl+w")
        window.click("Discard")
        window.find("Window: QMainWindow", "b.safetensors")
    assert load_file(tmp_path / "a.safetensors").keys() == tensors.keys()
    with safe_open(tmp_path / "b.safetensors", "pt") as saved:
        assert (saved.keys(), saved.metadata()["by"]) == (["body"], "b")
    assert os.getxattr(tmp_path / "b.safetensors", "user.origin") == b"here"


@pytest.mark.parametrize("command", ["Open Source…", "Open Source Folder…"])
@pytest.mark.parametrize("typed", ["model", "model/", "{}/model", "~/model"])
def test_a_typed_folder_opens(desktop, tmp_path, command, typed):
    for name in ("model", "model-large"):
        (tmp_path / name / "logs").mkdir(parents=True)
        save_file({name: torch.ones(2)}, tmp_path / name / "model.safetensors")
    with Window(desktop, tmp_path, HOME=str(tmp_path)) as window:
        window.choose("File", command)
        window.answer_file_dialog(typed.format(tmp_path))
        window.find("Target keys: model")


def test_help_has_the_manual_and_the_keys(desktop, tmp_path):
    with Window(desktop, tmp_path) as window:
        window.choose("Help", "Ops")
        window.find("Manual", "resize_pos_embed")
        window.click("Pages: docs/recipes.md")
        window.find("Manual", "blocks.<i>.attn.qkv.<p>")
        window.press("Escape")
        window.find("Window: QMainWindow", focused=True)
        window.choose("Help", "Keys")
        window.find("Manual", "Ctrl+Shift+S")


@pytest.mark.parametrize("name", ["weights.h5", "weights.msgpack", "weights.npz"])
def test_other_formats_are_saved_in_place(desktop, tmp_path, name):
    import h5py
    import numpy as np
    from flax import serialization

    path = tmp_path / name
    arrays = {"kept": np.arange(6, dtype=np.float16).reshape(2, 3), "gone": np.ones(2, np.float32)}
    if path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file.update(arrays)
            file.attrs["epoch"] = 7
    elif path.suffix == ".msgpack":
        path.write_bytes(serialization.msgpack_serialize(arrays))
    else:
        np.savez(path, **arrays)
    with opened_with(desktop, tmp_path, name, "rules: [drop: gone]") as window:
        window.find("Plan", "Ready")
        save_in_place(window, name)
    if path.suffix == ".h5":
        with h5py.File(path) as file:
            saved = {key: value[...] for key, value in file.items()}
            assert file.attrs["epoch"] == 7
    else:
        saved = np.load(path) if path.suffix == ".npz" else serialization.msgpack_restore(path.read_bytes())
    assert list(saved) == ["kept"]
    np.testing.assert_array_equal(saved["kept"], arrays["kept"], strict=True)
