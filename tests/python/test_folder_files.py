"""Which files of a model's folder come along, and what the report says of each."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file
from support import convert, files_in, messages, refusal, run

WEIGHTS = {f"layer.{i}.weight": np.full((i + 2, 8), i + 0.1, "float32") for i in range(6)}


def put(path, text="text"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def save_model(folder, weights=WEIGHTS):
    put(f"{folder}/config.json", '\ufeff{"model_type": "toy"}\r\n')
    save_file(weights, f"{folder}/model.safetensors")


@pytest.fixture(autouse=True)
def model(here):
    save_model("in")


def fates(said):
    return {file["path"]: f"{file['action']} {file['reason']}" for file in said["folder_files"]}


def test_every_file_is_copied_or_left_for_a_reason():
    expected = {
        "copied loaded": "spm.model tokenizer.model",
        "copied folder": "README.md odd.vocab docs/deep/a.png scheduler/scheduler_config.json mean.npy "
        "voices/anna.pt projector.bin vocoder.onnx",
        "left hidden": ".env .git/ docs/.secret",
        "left training_state": "checkpoint-500/ optimizer.pt rng_state_0.pth training_args.bin",
        "left other_copy": "pytorch_model.bin pytorch_model.bin.index.json model.fp16.safetensors "
        "tf_model.h5 pytorch_model-00001-of-00002.bin flax_model.msgpack rust_model.ot q4.gguf "
        "onnx/ openvino/ coreml/ original/",
    }
    expected = {path: fate for fate, paths in expected.items() for path in paths.split()}
    for path in expected:
        put(f"in/{path}" + "inside" * path.endswith("/"))
    np.savez("in/best.npz", **{f"other.{key}": value + 1 for key, value in WEIGHTS.items()})
    np.savez("in/speakers.npz", anna=WEIGHTS["layer.5.weight"])
    expected |= {"best.npz": "left other_copy", "speakers.npz": "copied folder"}
    expected |= {"config.json": "copied loaded", "model.safetensors": "converted weights"}

    said = convert("in", "out/")
    assert fates(said) == expected and said["warnings"] == [] and said["folder"] == "in/"
    assert files_in("out") == sorted(path for path, fate in expected.items() if not fate.startswith("left"))
    assert Path("out/docs/deep/a.png").read_text() == "text"
    shown = run("convert", "in", "-o", "again/").stderr
    assert "README.md" in shown and "training_args.bin (training state)" in shown


def test_a_sharded_copy_under_another_name_is_left_whole():
    convert("in", "shards/", "--max-shard-size", "300")
    Path("shards/config.json").unlink()
    shutil.move("shards", "in/backup")
    convert("in", "out/")
    assert files_in("out") == ["config.json", "model.safetensors"]


def test_a_second_network_comes_along_and_an_earlier_output_does_not():
    save_model("in/twin", {key: value * 1.05 for key, value in WEIGHTS.items()})
    convert("in", "in/half/", "--dtype", "bfloat16")
    assert fates(convert("in", "in/half/", "--dtype", "bfloat16"))["half/"] == "left output"
    assert fates(convert("in", "out/"))["half/"] == "left other_copy"
    assert files_in("out") == files_in("in/half") == files_in("in", without="half")


def test_a_named_file_brings_what_its_configs_name():
    put("in/tokenizer_config.json", json.dumps({"auto_map": {"AutoTokenizer": ["pieces.Pieces", None]}}))
    put(
        "in/pieces.py",
        "from . import helper\n'toy.tiktoken', '../outside.txt', '.env', './tf_model.h5'",
    )
    put("in/speaker_embeddings_path.json", json.dumps({"anna": {"prompt": "speakers/anna.npy"}}))
    for name in ("helper.py", "toy.tiktoken", "speakers/anna.npy"):
        put(f"in/{name}")
    own = files_in("in")
    for name in (
        "../outside.txt",
        ".env",
        "tf_model.h5",
        "taxes.pdf",
        "photos/a.png",
        "speakers/mine.npy",
        "other.tiktoken",
    ):
        put(f"in/{name}")
    said = convert("in/model.safetensors", "out/")
    assert files_in("out") == own
    assert fates(said)["taxes.pdf"] == fates(said)["photos/"] == "left not_loaded"


def test_modes_are_kept():
    modes = {"run.sh": 0o755, "private/key.txt": 0o600, "shared.txt": 0o666, "private": 0o700}
    for name, mode in modes.items():
        if not Path("in", name).exists():
            put(f"in/{name}", "")
        Path("in", name).chmod(mode)
    convert("in", "out/")
    assert {name: Path("out", name).stat().st_mode & 0o777 for name in modes} == modes


def test_links_inside_become_copies_and_cycles_and_pipes_stay():
    put("in/docs/a.txt")
    os.symlink("docs", "in/manual")
    os.symlink("docs/a.txt", "in/b.txt")
    os.symlink("..", "in/docs/top")
    os.mkfifo("in/pipe")
    found = fates(convert("in", "out/"))
    assert (found["docs/top/"], found["pipe"]) == ("left cycle", "left special")
    assert files_in("out") == ["b.txt", "config.json", "docs/a.txt", "manual/a.txt", "model.safetensors"]
    assert not any(map(Path.is_symlink, Path("out").rglob("*")))


@pytest.mark.parametrize("target", ["../elsewhere", "../elsewhere/a.txt", "absent", "link"])
def test_a_link_that_cannot_be_followed_stops(target):
    put("elsewhere/a.txt")
    os.symlink(target, "in/link")
    assert "in/link" in messages(convert("in", "out/", status=1), "left_out")
    convert("in", "out/", "--allow", "left_out")
    assert files_in("out") == ["config.json", "model.safetensors"]


def test_a_config_that_cannot_be_read_stops():
    put("in/config.json", '{"model_type": "toy",}')
    assert "config.json" in messages(convert("in", "out/", status=1), "left_out")


def test_a_list_of_modules_cannot_lead_out():
    save_model("elsewhere")
    put(
        "in/modules.json",
        json.dumps([{"path": "../elsewhere", "type": "sentence_transformers.models.Dense"}]),
    )
    assert "leads out" in refusal("convert", "in", "-o", "out/")


def test_copies_count_against_the_free_space():
    put("in/recordings.wav")
    os.truncate("in/recordings.wav", 2**43)
    assert "the disk has" in refusal("convert", "in", "-o", "out/")


def test_a_targets_files_come_along_and_not_the_sources():
    save_model("target")
    put("target/code/layers.py")
    put("in/README.md")
    convert("in", "out/", "--target", "target")
    assert files_in("out") == files_in("target")


def test_the_users_files_in_subfolders_of_the_output_stay():
    put("in/docs/a.txt", "new")
    for name in ("docs/a.txt", "docs/mine.txt", "docs/model.safetensors", "logs/b.txt"):
        put(f"out/{name}", "old")
    inode = os.stat("out/docs").st_ino
    convert("in", "out/")
    texts = {path.name: path.read_text() for path in Path("out").glob("*/*")}
    assert texts == {"a.txt": "new", "mine.txt": "old", "model.safetensors": "old", "b.txt": "old"}
    assert os.stat("out/docs").st_ino == inode


def test_the_file_of_a_quantisation_is_left_once_it_is_decoded():
    parts = {
        "qweight": np.ones((4, 32), "int32"),
        "qzeros": np.ones((1, 4), "int32"),
        "g_idx": np.zeros(32, "int32"),
    }
    parts["scales"] = np.ones((1, 32), "float16")
    save_model("in", {f"layer.{name}": part for name, part in parts.items()})
    put("in/quantize_config.json", '{"bits": 4, "group_size": 32}')
    assert fates(convert("in", "same/"))["quantize_config.json"] == "copied loaded"
    assert fates(convert("in", "plain/", "--dtype", "float32"))["quantize_config.json"] == "left decoded"
