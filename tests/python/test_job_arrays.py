"""`--part I/N`: the tasks together write what one run would, or nothing."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tiny_models
import torch
from safetensors.torch import load_file, save_file
from support import BIN, files_in, messages, refusal, report, run
from test_faults import contents, save_pipeline, sparse_checkpoint
from test_hub import TOY
from test_input_problems import save_zip

pytestmark = pytest.mark.usefixtures("here")
SHARDS = ["--max-shard-size", "400"]


def save_model(folder="in", start=0.1):
    """Six shards at SHARDS."""
    Path(folder).mkdir(exist_ok=True)
    save_file({f"w{i}": torch.full((100,), i + start) for i in range(6)}, f"{folder}/model.safetensors")
    Path(folder, "config.json").write_text('{"model_type": "toy"}')


def recipe(*rules, **fields):
    Path("recipe.yaml").write_text(json.dumps({"tensorgraft": 1, "rules": rules, **fields}))
    return ["--recipe", "recipe.yaml"]


def command(part, *options, source="in", output="out/"):
    return ["convert", source, "-o", output, "--part", part, *options]


def task(part, *options, status=0, **paths):
    return report(*command(part, *options, **paths), status=status)


def one_run(*options, source="in"):
    shutil.rmtree("expected", ignore_errors=True)
    return report("convert", source, "-o", "expected/", *options)


def has_attributes():
    try:
        os.setxattr(".", "user.probe", b"")
    except OSError:
        return False
    return True


def assert_as_one_run(output="out"):
    assert contents(Path(output)) == contents(Path("expected"))
    left = [path.name for folder in Path().rglob(".tensorgraft-*") for path in [folder, *folder.rglob("*")]]
    assert not left or (left[1:] == ["receipt"] and not has_attributes()), left


def test_transformers_loads_what_the_tasks_wrote():
    model = tiny_models.saved("llama")
    options = ["--max-shard-size", "4KB"]
    whole = one_run(*options)
    reports = [task(f"{i}/4", *options) for i in (3, 1, 4)]
    assert [one["part"]["awaited"] for one in reports] == [[1, 2, 4], [2, 4], [2]]
    assert not any(one["written"] or one["part"]["complete"] for one in reports) and not Path("out").exists()
    assert Path(reports[0]["part"]["folder"]).is_dir()

    reports.append(last := task("2/4", *options))
    assert last["written"] and last["part"]["published"] and not last["part"]["awaited"]
    assert last["files"] == [path.replace("expected/", "out/") for path in whole["files"]]
    assert all(one["tensors"] == whole["tensors"] and not one["warnings"] for one in reports)
    assert sorted(path for one in reports for path in one["part"]["files"]) == files_in("out")
    assert_as_one_run()
    assert torch.equal(tiny_models.outputs(tiny_models.loaded(type(model))), tiny_models.outputs(model))


def test_shares_are_balanced_by_bytes():
    sizes = [100, 100, 600, 100, 100, 300, 100, 100, 300]
    save_file({f"w{i}": torch.ones(1000 * size, dtype=torch.uint8) for i, size in enumerate(sizes)}, "in")
    shares = [task(f"{i}/3", "--max-shard-size", "1", "--dry-run")["part"]["bytes"] for i in (1, 2, 3)]
    assert [share // 1000 for share in shares] == [600, 600, 600]


def test_random_values_and_stamps_do_not_depend_on_the_task_or_its_cores():
    save_file({f"w{i}": torch.ones(1200, 1000) for i in range(3)}, "in")
    options = [*recipe({"from": "w<i>", "ops": ["normal"]}, seed=7), "--max-shard-size", "5MB"]
    one_run(*options)
    one_core = {min(os.sched_getaffinity(0))}
    for i in (2, 1):
        run(*command(f"{i}/2", *options), preexec_fn=lambda: os.sched_setaffinity(0, one_core))
    assert_as_one_run()
    assert b"tensorgraft.recipe_hash" in Path("out/model-00002-of-00003.safetensors").read_bytes()[:1000]


@pytest.mark.parametrize("tasks", [1, 3, 14])
def test_a_pipeline_with_its_files_and_modes(tasks):
    save_pipeline(Path("in"), ["unet", "vae"])
    Path("in/vae/config.json").chmod(0o600)
    Path("in/unet").chmod(0o750)
    one_run(*SHARDS)
    for i in range(tasks, 0, -1):
        assert not Path("out").exists()
        said = task(f"{i}/{tasks}", *SHARDS)["part"]
        assert bool(said["files"]) == (i <= len(files_in("expected")))
    assert_as_one_run()
    modes = [
        {path.relative_to(top): path.stat().st_mode for path in [top, *top.rglob("*")]}
        for top in (Path("out"), Path("expected"))
    ]
    assert modes[0] == modes[1]


def test_the_text():
    save_model()
    said = lambda part, *more: run(*command(part, *SHARDS, *more)).stdout.splitlines()  # noqa: E731
    assert said("3/6", "--dry-run")[-2].startswith("would write share 3/6 of out/: model-0000")
    assert os.listdir() == ["in"]
    first, second = said("3/6")
    assert first.startswith("wrote share 3/6 of out/: model-0000")
    assert second.startswith("out/ is not yet published: it awaits tasks 1-2,4-6, in /")
    assert said("3/6")[0].startswith("already wrote share 3/6")
    for i in (1, 2, 4, 5):
        said(f"{i}/6")
    assert said("6/6")[1].startswith("published out/: 6 tensors")
    assert said("6/6")[1] == "out/ is already published"


@pytest.mark.parametrize(
    "part", ["0/4", "5/4", "-1/4", "1/0", "1", "/4", "1/", "a/b", "1/4/2", "1.5/4", "1/10001"]
)
def test_a_task_that_cannot_be(part):
    save_model()
    assert "--part" in refusal("convert", "in", "-o", "out/", f"--part={part}")
    assert os.listdir() == ["in"]


@pytest.mark.parametrize(
    ("output", "name"),
    [
        (["out.safetensors"], "one safetensors file"),
        (["out.pt"], "one pytorch file"),
        (["out/", "--format", "orbax"], "--format orbax"),
        (["rank<r>.pt"], "<r>"),
    ],
)
def test_outputs_that_cannot_be_shared(output, name):
    save_model()
    assert name in refusal("convert", "in", "--part", "1/2", "-o", *output).partition("cannot share")[2]
    assert os.listdir() == ["in"]


@pytest.mark.parametrize("force", [[], ["--force"]])
def test_a_task_that_runs_after_publication_does_nothing(force):
    save_model()
    one_run(*SHARDS)
    for i in (1, 2):
        task(f"{i}/2", *SHARDS)
    stamps = lambda: {path: path.stat().st_ctime_ns for path in Path("out").iterdir()}  # noqa: E731
    before = stamps()
    said = task("1/2", *SHARDS, *force)["part"]
    assert said["complete"] and not said["written"] and not said["published"] and stamps() == before
    assert_as_one_run()


def test_an_output_that_was_changed_since_is_written_anew():
    save_model()
    one_run(*SHARDS)
    for i in (1, 2):
        task(f"{i}/2", *SHARDS)
    Path("out/model-00004-of-00006.safetensors").write_text("damaged")
    assert "use --force" in refusal(*command("1/2", *SHARDS))
    assert [task(f"{i}/2", *SHARDS, "--force")["part"]["published"] for i in (1, 2)] == [False, True]
    assert_as_one_run()


def another_build():
    """The same program with another build ID, as any change to its code gives it."""
    program = (BIN / "tensorgraft").read_bytes()
    at = program.index(b"\x03\0\0\0GNU\0") + 8
    Path("build/bin").mkdir(parents=True)
    Path("build/share").symlink_to(BIN.resolve().parent / "share")
    Path("build/bin/tensorgraft").write_bytes(program[:at] + bytes([program[at] ^ 1]) + program[at + 1 :])
    Path("build/bin/tensorgraft").chmod(0o755)
    return Path("build/bin/tensorgraft")


def save_keeping_the_time():
    before = os.stat("in/model.safetensors")
    save_model(start=0.2)
    os.utime("in/model.safetensors", ns=(before.st_atime_ns, before.st_mtime_ns))
    os.utime("in/config.json", ns=(0, 0))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (["--part", "2/3"], "number of tasks"),
        (["--dtype", "float16"], "options"),
        (["--allow", "values"], "options"),
        (["--set", "by=3"], "options"),
        (["--device", "cpu"], "options"),
        (lambda: recipe({"from": "w5", "ops": ["negate"]}, params={"by": 2}), "recipe"),
        (lambda: save_model(start=0.2), "input files"),
        (save_keeping_the_time, "input files"),
        (lambda: Path("in/README.md").write_text("new"), "input files"),
        (another_build, "version"),
    ],
)
def test_shares_of_different_jobs_are_never_mixed(change, cause):
    save_model()
    os.utime("in/config.json", ns=(0, 0))
    options = [*SHARDS, *recipe({"from": "w5", "ops": [{"scale": "<by>"}]}, params={"by": 2}), "--force"]
    waiting = Path(task("1/2", *options)["part"]["folder"])
    files = files_in(waiting)
    program = change() if change is another_build else BIN / "tensorgraft"
    if callable(change) and change is not another_build:
        change()
    options += [] if callable(change) else change
    part = [] if "--part" in options else ["--part", "2/2"]
    for more in ([], ["--dry-run"]):
        result = subprocess.run(
            [program, "convert", "in", "-o", "out/", *part, *options, *more], capture_output=True, text=True
        )
        assert result.returncode == 2 and cause in result.stderr and str(waiting) in result.stderr, (
            result.stderr
        )
    assert not Path("out").exists() and files_in(waiting) == files


def test_hosts_may_see_the_files_in_different_places():
    save_model()
    one_run(*SHARDS)
    task("1/2", *SHARDS)
    shutil.copytree("in", "node/copy")
    Path("node/mount").symlink_to(Path.cwd())
    run(*command("2/2", *SHARDS, source="copy/", output="mount/out/"), cwd="node")
    Path("node/mount").unlink()
    assert_as_one_run()


def test_an_input_that_is_opened_late_and_changes():
    """The chunks of an array that follow an absent one are opened only when they are read."""
    import orbax.checkpoint as ocp
    from test_orbax import save

    tree = {f"w{i}": np.full(100, i + 1, np.float32) for i in range(4)}
    save(Path("in").absolute(), tree, dict.fromkeys(tree, ocp.SaveArgs(chunk_byte_size=200)), use_ocdbt=False)
    tiny_models.edit("in/_METADATA", store_array_data_equal_to_fill_value=False)
    Path("in/w0/0").unlink()
    options = [*SHARDS, "--allow", "absent_data"]
    one_run(*options)
    task("1/2", *options)
    os.utime("in/w0/1", ns=(0, 0))
    assert "task 1, or an input that it read, has changed" in refusal(*command("2/2", *options))
    assert task("1/2", *options)["part"]["published"]
    assert_as_one_run()


@pytest.mark.parametrize("accident", [Path.unlink, lambda path: os.truncate(path, 10)])
def test_a_share_that_is_damaged_as_it_waits(accident):
    save_model()
    one_run(*SHARDS)
    said = task("1/2", *SHARDS)["part"]
    accident(next(Path(said["folder"]).rglob(said["files"][0])))
    assert "share of task 1" in refusal(*command("2/2", *SHARDS)) and not Path("out").exists()
    assert task("1/2", *SHARDS)["part"]["published"]
    assert_as_one_run()


def assert_stops(kind, *options, tasks=3):
    """In either order, some task reports the problem of one run, and so do all after it."""
    assert messages(report("convert", "in", "-o", "out/", *options, status=1), kind)
    for order in (range(1, tasks + 1), range(tasks, 0, -1)):
        for folder in Path().glob(".tensorgraft-*"):
            shutil.rmtree(folder)
        results = [
            subprocess.run(
                [BIN / "tensorgraft", *command(f"{i}/{tasks}", *options), "--json"], capture_output=True
            )
            for i in order
        ]
        statuses = [result.returncode for result in results]
        assert statuses == sorted(statuses) and statuses[-1] == 1 and not Path("out").exists(), statuses
        assert [problem["kind"] for problem in json.loads(results[-1].stdout)["problems"]] == [kind]


def test_an_overflow_stops_the_whole_and_a_mended_job_takes_its_place():
    save_file({f"w{i}": torch.full((200,), 1e6 if i == 1 else 1.0) for i in range(3)}, "in")
    options = [*SHARDS, "--dtype", "float16"]
    assert_stops("values", *options)
    one_run(*options, "--allow", "values")
    said = [task(f"{i}/3", *options, "--allow", "values") for i in (1, 2, 3)]
    assert sum(len(one["warnings"]) for one in said) == 1
    assert_as_one_run()


def test_tensors_that_are_not_tied_stop_the_whole():
    save_file({name: torch.full((100,), float(i)) for i, name in enumerate("abcd")}, "in")
    assert_stops("untied", *SHARDS, *recipe({"from": ["a", "d"], "to": "a", "ops": ["tie"]}))


@pytest.mark.parametrize("damaged", [0, 1, 2])
@pytest.mark.parametrize("kind", ["views", "torch", "torch with NumPy", "npz", "deflated", "keras"])
def test_a_checksum_that_spans_the_shares(kind, damaged):
    """No task reads all of the member."""
    whole = torch.arange(3 * 50_000, dtype=torch.float32)
    split = recipe({"from": "w", "to": ["a", "b", "c"], "ops": [{"split": {"dim": 0}}]})
    if kind == "views":
        torch.save(dict(zip("abc", whole.chunk(3), strict=True)), "in")
    else:
        save_zip(kind, whole.numpy())
    options = [*SHARDS, *([] if kind == "views" else split)]
    for i in (1, 2, 3):
        task(f"{i}/3", *options, output="healthy/")
    assert torch.equal(load_file("healthy/model-00003-of-00003.safetensors")["c"], whole[100_000:])

    data = bytearray(Path("in").read_bytes())
    data[data.index(whole[50_000 * damaged + 20_000 :][:4].numpy().tobytes())] ^= 1
    Path("in").write_bytes(data)
    assert_stops("checksum", *options)


def test_a_plan_with_problems_leaves_nothing():
    save_model()
    said = task("1/2", *recipe({"from": "absent", "to": "x"}), status=1)
    assert messages(said, "no_match") and sorted(os.listdir()) == ["in", "recipe.yaml"]


@pytest.mark.parametrize("exists", [False, True])
def test_other_runs_leave_waiting_shares_alone(exists):
    save_model()
    one_run(*SHARDS)
    if exists:
        os.mkdir("out")
    task("1/2", *SHARDS)
    for output in ["beside.pt", "beside/", *(["out/inside.pt"] if exists else [])]:
        run("convert", "in", "-o", output)
    task("1/1", output="another/")
    Path("out/inside.pt").unlink(missing_ok=True)
    assert task("2/2", *SHARDS)["part"]["published"]
    assert_as_one_run()


def test_an_output_that_exists():
    save_model()
    save_model("old", start=0.5)
    one_run(*SHARDS)
    run("convert", "old", "-o", "out/", "--max-shard-size", "800")
    for folder in ("out", "expected"):
        Path(folder, "notes.txt").write_text("mine")
    old = contents(Path("out"))
    assert "use --force" in refusal(*command("1/2", *SHARDS))
    assert "is also an input" in refusal(*command("1/2", "--force", source="out"))
    task("1/2", *SHARDS, "--force")
    assert contents(Path("out")) == old
    Path("out/pytorch_model.bin").touch()
    assert messages(task("2/2", *SHARDS, "--force", status=1), "other_weights")
    Path("out/pytorch_model.bin").unlink()
    task("2/2", *SHARDS, "--force")
    assert_as_one_run()


def test_an_output_that_appears_while_shares_wait():
    save_model()
    one_run(*SHARDS)
    task("1/2", *SHARDS)
    run("convert", "in", "-o", "out/", "--dtype", "float16")
    assert "use --force" in refusal(*command("2/2", *SHARDS))
    assert task("2/2", *SHARDS, "--force")["part"]["published"]
    assert_as_one_run()


def test_the_working_folder_as_the_output():
    save_model()
    one_run(*SHARDS)
    os.mkdir("out")
    run(*command("1/2", *SHARDS, source="../in", output="./"), cwd="out")
    task("2/2", *SHARDS)
    assert_as_one_run()


def test_free_space_is_checked_for_the_shares_to_come():
    """This task's own share is the index."""
    sparse_checkpoint(Path("in"), 2**43)
    assert "the disk has" in refusal(*command("5/5"))
    assert os.listdir() == ["in"]


def test_lora_merge():
    import peft

    model = tiny_models.saved("llama")
    adapted = peft.get_peft_model(
        model, peft.LoraConfig(r=2, target_modules="all-linear", init_lora_weights=False)
    )
    adapted.save_pretrained("adapter")
    merge = ["lora", "merge", "in", "adapter", "--max-shard-size", "4KB", "-o"]
    run(*merge, "expected/")
    assert [report(*merge, "out/", "--part", f"{i}/3")["written"] for i in (2, 3, 1)] == [False, False, True]
    assert_as_one_run()
    merged = tiny_models.loaded(type(model))
    torch.testing.assert_close(tiny_models.outputs(merged), tiny_models.outputs(adapted), atol=1e-4, rtol=0)


def test_float8_with_weights_and_their_scales_in_different_shares():
    from test_float8 import saved

    saved()
    options = ["--quantize", "fp8", "--max-shard-size", "16KiB"]
    one_run(*options)
    task("1/3", *options)
    assert "options" in refusal(*command("2/3", *options[2:]))
    assert [task(f"{i}/3", *options)["written"] for i in (3, 2)] == [False, True]
    assert_as_one_run()


def test_the_first_task_saves_the_recipe():
    tiny_models.saved("llama")
    options = ["--drop-layers", "1:2", "--max-shard-size", "4KB"]
    one_run(*options, "--save-recipe", "expected.yaml")
    for i in (2, 1, 1, 3, 1):
        task(f"{i}/3", *options, "--save-recipe", "saved.yaml")
    assert Path("saved.yaml").read_text() == Path("expected.yaml").read_text()
    assert_as_one_run()


def test_tasks_read_one_commit_of_the_hub(mock, monkeypatch):
    """Each on a host with a cache of its own."""
    save_model()
    files = {path.name: path.read_bytes() for path in Path("in").iterdir()}
    mock.commit(files)
    one_run(*SHARDS)
    for i in (1, 2):
        monkeypatch.setenv("HF_HOME", str(Path(f"host{i}").absolute()))
        task(f"{i}/2", *SHARDS, source=TOY)
    assert_as_one_run()
    task("1/2", *SHARDS, source=TOY, output="moved/")
    mock.commit(files | {"config.json": b'{"model_type": "new"}'})
    assert "input files" in refusal(*command("2/2", *SHARDS, source=TOY, output="moved/"))
