"""`convert` as a script sees it: statuses, reports and folders."""

import json
import os
import pty
import subprocess

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from support import BIN, assert_same_bits, convert, refusal, report, run


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "in put é" / "model.safetensors"
    path.parent.mkdir()
    save_file({f"w{i}": torch.full((100,), float(i)) for i in range(5)}, path)
    return path


def write_recipe(folder, text):
    (folder / "recipe.yaml").write_text("tensorgraft: 1\n" + text)
    return folder / "recipe.yaml"


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def test_problems_are_all_listed_and_nothing_is_written(source, tmp_path):
    save_file({"w0": torch.zeros(3), "new": torch.zeros(1)}, tmp_path / "target.safetensors")
    arguments = ["convert", source, "-o", tmp_path / "out.pt", "--target", tmp_path / "target.safetensors"]
    result = report(*arguments, status=1)
    assert {(p["kind"], p.get("key")) for p in result["problems"]} == {
        ("shape", "w0"),
        ("unfilled", "new"),
        ("unused", None),
    }
    assert (result["written"], result["missing"], result["unused"]) == (
        False,
        ["new"],
        ["w1", "w2", "w3", "w4"],
    )
    assert run(*arguments, status=1).stderr.count("problem: ") == 3
    assert not (tmp_path / "out.pt").exists()


def test_dry_run_prints_the_plan_and_writes_nothing(source, tmp_path):
    recipe = write_recipe(tmp_path, "rules: [{from: w0, to: [a, b], ops: [split]}]")
    result = run("convert", source, "-o", tmp_path / "out.pt", "--recipe", recipe, "--dry-run")
    assert "float32 [50]" in result.stdout and "w0 | split | part 2 of 2" in result.stdout
    assert not (tmp_path / "out.pt").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--dtype", "flaot16"], "nearest is 'float16'"),
        (["--dtype", "int8"], "not a floating dtype"),
        (["--recipe", "vit-rezise"], "nearest built-in is 'vit-resize'"),
        (["--recipe", "vit-resize", "--set", "size=3"], "no param 'size'"),
        (["--recipe", "vit-resize", "--set", "image_size=[3"], "--set image_size=[3"),
        (["--set", "a=1"], "no --recipe"),
        (["--root", "model"], "no root 'model'"),
        (["--device", "gpu"], "cuda:N"),
        (["--max-shard-size", "1GB"], "shards need a folder"),
        (["--target", "absent.pt"], "absent.pt: cannot open it"),
        (["--target", ""], "--target is empty"),
        (["--root", ""], "--root is empty"),
        (["--target-root", "model"], "needs a --target"),
        (["--frce"], "--frce"),
    ],
)
def test_bad_usage_gets_one_sentence(arguments, cause, source, tmp_path):
    assert cause in refusal("convert", source, "-o", tmp_path / "out.pt", *arguments)


def test_unusable_outputs_are_refused(source, tmp_path):
    assert ".safetensors" in refusal("convert", source, "-o", tmp_path / "out.txt")
    assert "does not exist" in refusal("convert", source, "-o", tmp_path / "no" / "out.pt")
    assert "nearest command is 'convert'" in refusal("covnert", source)
    assert "cannot open" in report("inspect", tmp_path / "absent", status=2)["error"]
    (tmp_path / "old.pt").write_text("old")
    assert "--force" in refusal("convert", source, "-o", tmp_path / "old.pt")
    assert (tmp_path / "old.pt").read_text() == "old"


def test_an_input_is_never_replaced(source, tmp_path):
    before = source.read_bytes()
    (tmp_path / "soft.safetensors").symlink_to(source)
    (tmp_path / "hard.safetensors").hardlink_to(source)
    for output in (source, tmp_path / "soft.safetensors", tmp_path / "hard.safetensors", f"{source.parent}/"):
        assert "also an input" in refusal("convert", source, "-o", output, "--dtype", "float16", "--force")
    assert source.read_bytes() == before


def test_the_config_that_a_recipe_reads_is_an_input_too(tmp_path):
    torch.save({"w": torch.ones(1)}, tmp_path / "pytorch_model.bin")
    (tmp_path / "config.json").write_text('{"n": 3}')
    recipe = write_recipe(tmp_path, "output: {files: {config.json: {layers: <config.n>}}}")
    assert "config.json: it is also an input" in refusal(
        "convert", tmp_path, "-o", f"{tmp_path}/", "--recipe", recipe, "--force"
    )
    convert(tmp_path, f"{tmp_path}/")
    assert (tmp_path / "config.json").read_text() == '{"n": 3}'


def test_a_folder_is_sharded_and_takes_the_config_along(source, tmp_path):
    for name in ("config.json", "tokenizer.json", "README.md"):
        (source.parent / name).write_text(f'{{"model_type": "{name}"}}')
    out = tmp_path / "out"
    convert(source, f"{out}/", "--max-shard-size", "800")
    shards = [f"model-0000{i}-of-00003.safetensors" for i in (1, 2, 3)]
    assert names_in(out) == ["config.json", *shards, "model.safetensors.index.json", "tokenizer.json"]
    index = json.loads((out / "model.safetensors.index.json").read_text())
    assert index["metadata"]["total_size"] == 2000
    for key, tensor in load_file(source).items():
        assert_same_bits(load_file(out / index["weight_map"][key])[key], tensor)

    target = tmp_path / "target"
    convert(source, f"{target}/")
    (target / "config.json").write_text('{"model_type": "the target\'s"}')
    convert(source, f"{tmp_path}/second/", "--target", target)
    assert (tmp_path / "second" / "config.json").read_text() == (target / "config.json").read_text()


@pytest.mark.parametrize("from_inside", [False, True])
def test_force_on_a_folder_replaces_only_the_weights(from_inside, source, tmp_path):
    out = tmp_path / "out"
    convert(source, f"{out}/", "--max-shard-size", "800")
    (out / "notes").mkdir()
    (out / "notes" / "log.txt").write_text("mine")
    (out / "adapter.safetensors").write_text("mine too")
    (out / "link").symlink_to("nowhere")
    inodes = [folder.stat().st_ino for folder in (out, out / "notes")]
    run("convert", source, "-o", f"{out}/", "--force", cwd=out if from_inside else tmp_path)
    assert names_in(out) == ["adapter.safetensors", "link", "model.safetensors", "notes"]
    assert (out / "notes" / "log.txt").read_text() == "mine"
    assert [folder.stat().st_ino for folder in (out, out / "notes")] == inodes
    assert names_in(tmp_path) == [source.parent.name, "out"]


def test_a_second_application_stops(source, tmp_path):
    recipe = write_recipe(tmp_path, "name: halve\nrules: [{from: w1, ops: [{scale: 0.5}]}]")
    assert not convert(source, tmp_path / "once.safetensors", "--recipe", recipe)["warnings"]
    with safe_open(tmp_path / "once.safetensors", "pt") as file:
        assert file.metadata()["tensorgraft.recipe"] == "halve"
    again = convert(
        tmp_path / "once.safetensors", tmp_path / "twice.safetensors", "--recipe", recipe, status=1
    )
    assert [problem["kind"] for problem in again["problems"]] == ["applied_twice"]
    convert(tmp_path / "once.safetensors", tmp_path / "back.safetensors", "--recipe", recipe, "--reverse")
    assert_same_bits(load_file(tmp_path / "back.safetensors")["w1"], load_file(source)["w1"])
    assert not convert(tmp_path / "back.safetensors", tmp_path / "again.safetensors", "--recipe", recipe)[
        "warnings"
    ]


def test_several_sources_take_prefixes(tmp_path):
    torch.save({"w": torch.ones(2, 1)}, tmp_path / "epoch=3.pt")
    torch.save({"w": torch.zeros(2, 1)}, tmp_path / "b.pt")
    recipe = write_recipe(tmp_path, "rules: [{from: [w, other/w], ops: [{concat: {dim: 1}}]}]")
    run("convert", "epoch=3.pt", "other=b.pt", "-o", "out.pt", "--recipe", recipe, cwd=tmp_path)
    assert torch.load(tmp_path / "out.pt")["w"].tolist() == [[1, 0], [1, 0]]


def test_keys_stay_text_in_the_terminal(tmp_path):
    save_file({"a\x1b[31m\nb\u202e": torch.zeros(1)}, tmp_path / "in.safetensors")
    assert "a\\x1b[31m\\x0ab\\u202e" in run("inspect", tmp_path / "in.safetensors").stdout
    assert report("inspect", tmp_path / "in.safetensors")["tensors"][0]["key"] == "a\x1b[31m\nb\u202e"


def test_a_terminal_gets_a_progress_bar(source, tmp_path):
    ours, theirs = pty.openpty()
    subprocess.run(
        [BIN / "tensorgraft", "convert", source, "-o", tmp_path / "out.pt"], stderr=theirs, check=True
    )
    assert "converting [#" in os.read(ours, 4096).decode()
