"""What an output may replace, what it keeps of it, and what it brings along."""

import hashlib
import os
import shutil
import stat
import struct

import pytest
import torch
from safetensors.torch import load_file, save_file
from support import convert, messages, refusal, report, run

WEIGHTS = {"a": torch.ones(100), "b": torch.full((100,), 2.0)}


@pytest.fixture
def model(here):
    """A folder as transformers saves it."""
    (here / "in").mkdir()
    save_file(WEIGHTS, "in/model.safetensors")
    (here / "in/config.json").write_text('{"model_type": "toy"}')
    (here / "in/tokenizer.json").write_text("{}")
    save_file(WEIGHTS, "b.safetensors")
    return here / "in"


def access(path):
    found = os.stat(path)
    return stat.S_IMODE(found.st_mode), found.st_uid, found.st_gid


@pytest.mark.parametrize("name", ["model.safetensors", "config.json", "tokenizer.json", "pytorch_model.bin"])
def test_match_replaces_no_file_of_a_folder(model, name):
    torch.save(WEIGHTS, "in/pytorch_model.bin")
    before = (model / name).read_bytes()
    assert "also an input" in refusal("match", "in", "b.safetensors", "-o", f"in/{name}", "--force")
    assert "also an input" in refusal("match", "b.safetensors", "in", "-o", f"in/{name}", "--force")
    if name != "pytorch_model.bin":
        assert "an input" in refusal(
            "match", "in/model.safetensors", "b.safetensors", "-o", f"in/{name}", "--force"
        )
    assert (model / name).read_bytes() == before


def test_a_recipe_may_be_kept_beside_its_model(model):
    for _ in range(2):
        run("match", "in", "b.safetensors", "-o", "in/recipe.yaml", "--force")
    assert (model / "recipe.yaml").read_text().startswith("tensorgraft: 1")


def test_the_recipe_is_an_input(model, here):
    (here / "recipe.pt").write_text("tensorgraft: 1\n")
    assert "also an input" in refusal("convert", "in", "--recipe", "recipe.pt", "-o", "recipe.pt", "--force")


@pytest.mark.parametrize(
    ("pipe", "command"),
    [
        ("out.pt", ["convert", "in", "-o", "out.pt"]),
        ("out.pt", ["convert", "in", "-o", "link.pt"]),
        ("out/model.safetensors", ["convert", "in", "-o", "out/"]),
        ("out/config.json", ["convert", "in", "-o", "out/"]),
        ("out.pt", ["match", "in", "b.safetensors", "-o", "out.pt"]),
        ("out.pt", ["label", "--input", "b.safetensors", "-o", "out.pt"]),
    ],
)
def test_a_pipe_is_never_replaced(model, pipe, command):
    os.mkdir("out")
    os.mkfifo(pipe)
    os.symlink(pipe, "link.pt")
    assert "a pipe" in refusal(*command, "--force")
    assert stat.S_ISFIFO(os.lstat(pipe).st_mode) and os.path.islink("link.pt")


@pytest.mark.parametrize(
    ("output", "options"), [("out.pt", []), ("out/", []), ("out/", ["--max-shard-size", "400"])]
)
def test_replaced_files_keep_their_mode_and_owner(model, here, output, options):
    convert("in", output)
    files = lambda: list((here / output).iterdir()) if output.endswith("/") else [here / output]  # noqa: E731
    owner = (12, 34) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    for file in files():
        os.chown(file, *owner)
        file.chmod(0o640)
    convert("in", output, *options)
    assert {access(file) for file in files()} == {(0o640, *owner)}


def test_a_replaced_file_keeps_its_access_list(model):
    convert("in", "out.pt")
    none = 0xFFFFFFFF
    # The owner, one more user, the group, the mask, and others.
    entries = [(1, 6, none), (2, 4, 1234), (4, 0, none), (16, 4, none), (32, 0, none)]
    listed = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
    try:
        os.setxattr("out.pt", "system.posix_acl_access", listed)
    except OSError:
        pytest.skip("this file system has no access lists")
    convert("in", "out.pt")
    assert os.getxattr("out.pt", "system.posix_acl_access") == listed


def test_the_copy_of_a_private_file_is_private(model):
    (model / "tokenizer.json").chmod(0o600)
    convert("in", "out/")
    assert access("out/tokenizer.json")[0] == 0o600


def test_an_empty_folder_needs_no_force(model):
    os.mkdir("out", 0o700)
    run("convert", "in", "-o", "out/")
    assert sorted(os.listdir("out")) == sorted(os.listdir("in")) and access("out")[0] == 0o700
    assert "--force" in refusal("convert", "in", "-o", "out/")


@pytest.mark.parametrize(
    "other", ["pytorch_model.bin", "model.fp16.safetensors", "adapter_model.safetensors"]
)
def test_a_folder_never_holds_two_models(model, here, other):
    (here / "out").mkdir()
    for name in (other, "optimizer.pt", "training_args.bin", "model.step-5.safetensors"):
        (here / "out" / name).write_bytes(b"old")
    assert other in messages(convert("in", "out/", status=1), "other_weights")
    assert len(os.listdir("out")) == 4
    (here / "out" / other).unlink()
    convert("in", "out/")


def test_one_file_does_not_hide_behind_another_models_weights(model):
    said = convert("b.safetensors", "in/pytorch_model.bin", status=1)
    assert "model.safetensors" in messages(said, "other_weights")
    # The same model may lie there in two formats.
    convert("in/model.safetensors", "in/pytorch_model.bin")
    torch.save({"model": WEIGHTS, "ema": {"a": torch.zeros(1)}}, "in/pytorch_model.bin")
    convert("in/pytorch_model.bin", "in/model.safetensors", "--root", "ema", status=1)


def test_a_folder_of_experiments_is_no_models_folder(here):
    (here / "config.json").write_text('{"lr": 1}')
    torch.save(WEIGHTS, "pytorch_model.bin")
    save_file(WEIGHTS, "b.safetensors")
    convert("b.safetensors", "model.safetensors")


@pytest.mark.parametrize(
    ("source", "name", "config", "copied"),
    [
        ("file", "m.safetensors", None, []),
        ("folder", "m.safetensors", None, []),
        ("file", "model.safetensors", None, []),
        ("file", "model.safetensors", '{"api_key": "FAKE"}', []),
        ("file", "m.safetensors", '{"model_type": "another"}', []),
        ("folder", "m.safetensors", '{"api_key": "FAKE"}', []),
        ("file", "model.safetensors", '{"model_type": "toy"}', ["config.json", "vocab.txt"]),
        ("folder", "model.safetensors", '{"width": 4}', []),
    ],
)
def test_only_a_models_own_files_come_along(here, source, name, config, copied):
    folder = here / "Downloads"
    folder.mkdir()
    save_file(WEIGHTS, folder / name)
    for neighbour in ("desktop_config.json", "vocabulary homework.docx", "vocab.txt"):
        (folder / neighbour).write_text("private")
    if config:
        (folder / "config.json").write_text(config)
    said = convert(folder / name if source == "file" else folder, "out/")
    assert ("vocab.txt" in messages(said, "left_out")) == (not copied and bool(config or source == "folder"))
    assert sorted(os.listdir("out")) == sorted([*copied, "model.safetensors"])


def test_a_tokenizer_that_cannot_be_copied_stops(model):
    shutil.move("in/tokenizer.json", "elsewhere.json")
    os.symlink("../elsewhere.json", "in/tokenizer.json")
    assert "tokenizer.json" in messages(convert("in", "out/", status=1), "left_out")
    assert not os.path.exists("out")


def test_a_problem_in_the_values_leaves_the_old_output(here):
    save_file({"w": torch.tensor([1e6])}, "a.safetensors")
    save_file(WEIGHTS, "out.safetensors")
    said = convert("a.safetensors", "out.safetensors", "--dtype", "float16", status=1)
    assert [problem["key"] for problem in said["problems"]] == ["w"] and not said["written"]
    assert "--allow values" in said["problems"][0]["message"]
    assert load_file("out.safetensors").keys() == WEIGHTS.keys() and len(os.listdir()) == 2

    (here / "r.yaml").write_text("tensorgraft: 1\nallow: [values]\n")
    for allowing in (["--allow", "values"], ["--recipe", "r.yaml"]):
        said = convert("a.safetensors", "out.safetensors", "--dtype", "float16", *allowing)
        assert "allow" in said["warnings"][0]["message"] and said["problems"] == []
        assert load_file("out.safetensors")["w"].isinf().all()
    assert "'values'" in refusal("convert", "a.safetensors", "-o", "x.pt", "--allow", "value")


@pytest.mark.parametrize(
    "command",
    [
        ["convert", "in", "-o", "out.pt"],
        ["diff", "in", "b.safetensors"],
        ["match", "in", "b.safetensors", "-o", "r"],
    ],
)
def test_what_opening_finds_reaches_the_json(model, command):
    (model / "config.json").write_text("{broken")
    assert "config.json" in messages(report(*command), "input")


def test_a_snapshot_whose_blobs_the_cache_shares_is_whole(model, here):
    from huggingface_hub.utils._shared_blobs import publish_blob_to_shared_store

    (model / "tokenizer.model").write_bytes(b"pieces")
    repository = here / "hub/models--me--toy"
    snapshot = repository / "snapshots" / ("a" * 40)
    snapshot.mkdir(parents=True)
    (repository / "blobs").mkdir()
    for file in model.iterdir():
        digest = hashlib.sha256(file.read_bytes()).hexdigest()
        blob = shutil.copy(file, repository / "blobs" / digest)
        size = file.stat().st_size
        assert publish_blob_to_shared_store(
            blob_path=str(blob), xet_hash=digest, cache_dir=here / "hub", expected_size=size
        )
        (snapshot / file.name).symlink_to(f"../../blobs/{digest}")
    convert(snapshot, "out/")
    assert sorted(os.listdir("out")) == sorted(os.listdir("in"))
    assert (here / "out/tokenizer.model").read_bytes() == b"pieces"


def test_weights_that_a_target_of_shapes_cannot_supply_are_a_problem(here):
    save_file({"a.weight": torch.ones(2)}, "in.safetensors")
    shape = torch.empty(2, device="meta")
    torch.save({"model": {"a.weight": shape}, "critic": {"b.weight": shape.clone()}}, "target.pt")
    said = convert("in.safetensors", "out.pt", "--target", "target.pt", "--target-root", "model", status=1)
    assert "critic/b.weight" in said["problems"][0]["message"]
