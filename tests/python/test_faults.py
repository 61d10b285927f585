"""Whatever goes wrong during `convert`, the old output is intact or the new one is whole."""

import itertools
import json
import os
import re
import resource
import shutil
import signal
import struct
import subprocess
import time

import pytest
import torch
from safetensors.torch import load_file, save_file
from support import BIN, convert, files_in, refusal, run


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "in" / "model.safetensors"
    path.parent.mkdir()
    save_file({f"w{i}": torch.full((100,), i + 0.1) for i in range(5)}, path)
    return path


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def contents(folder):
    """All but what a killed run leaves for the next to clear."""
    files = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    return {path: (folder / path).read_bytes() for path in files if ".tensorgraft-" not in str(path)}


def through(*wrapper):
    """Runs `tensorgraft` inside another program, which not every sandbox allows."""
    if not shutil.which(wrapper[0]) or subprocess.run([*wrapper, "true"], capture_output=True).returncode:
        pytest.skip(f"{wrapper[0]} does not work here")
    return lambda *command, **options: subprocess.run(
        [*wrapper, *map(str, command)], capture_output=True, text=True, timeout=120, **options
    )


# Each call that changes the disk, under its names on any processor.
CHANGES = ["mkdir", "mkdirat", "pwrite64", "copy_file_range", "fsync", "fchmodat", "chmod", "linkat"]
CHANGES += ["symlink", "symlinkat", "renameat", "renameat2", "unlink", "unlinkat", "rmdir"]
# As on NFS.
NO_EXCHANGE = ["-e", "inject=renameat2:error=EINVAL"]
# As on FAT.
NO_LINKS = ["-e", "inject=linkat:error=EPERM"]


def save_pipeline(folder, parts):
    """Each part has two tensors, and a config."""
    folder.mkdir(exist_ok=True)
    index = {"_class_name": "Toy"} | {part: ["diffusers", "Toy"] for part in parts}
    (folder / "model_index.json").write_text(json.dumps(index))
    for part in parts:
        (folder / part).mkdir(exist_ok=True)
        (folder / part / "config.json").write_text('{"_class_name": "Toy"}')
        weights = {f"w{i}": torch.full((100,), i + len(parts) / 8) for i in range(2)}
        save_file(weights, folder / part / "diffusion_pytorch_model.safetensors")


@pytest.mark.parametrize("lacks", [[], NO_EXCHANGE, NO_LINKS], ids=["exchange", "links", "no links"])
def test_a_kill_at_each_step_with_subfolders(lacks, source, tmp_path):
    """One component loses its shards and keeps the user's file, and another is new."""
    place, pipeline = tmp_path / "place", tmp_path / "pipeline"
    place.mkdir()
    save_pipeline(pipeline, ["unet"])
    convert(pipeline, f"{place}/out/", "--max-shard-size", "400")
    (place / "out/unet/notes.txt").write_text("mine")
    save_pipeline(pipeline, ["unet", "vae"])
    arguments = ["convert", pipeline, "-o", "out/", "--force"]
    calls = ["mkdir", "mkdirat", "linkat", "renameat", "renameat2", "unlink"]
    new = check_each_step("signal=KILL", calls, lacks, arguments, source, place)
    assert sorted(str(path.relative_to("out")) for path in new) == sorted(
        [*files_in(pipeline), "unet/notes.txt"]
    )


@pytest.mark.parametrize("fault", ["signal=KILL", "error=ENOSPC"])
@pytest.mark.parametrize(
    ("output", "old_shard", "new_shard", "lacks"),
    [
        ("out.pt", "", "", []),
        ("out/", "800", "800", []),
        ("out/", "800", "1MB", []),
        ("./", "1200", "800", []),
        ("out/", "800", "800", NO_EXCHANGE),
        ("out/", "1MB", "1200", NO_EXCHANGE),
        ("out/", "1MB", "1MB", NO_LINKS),
        ("out/", "800", "1200", NO_LINKS),
    ],
)
def test_a_fault_at_each_step(fault, output, old_shard, new_shard, lacks, source, tmp_path):
    place = tmp_path / "place"
    place.mkdir()
    recipe = tmp_path / "rename.yaml"
    recipe.write_text("tensorgraft: 1\nallow: [config]\nrules: [{from: w<i>, to: v<i>}]")
    shards = lambda size: ["--max-shard-size", size] if size else []  # noqa: E731
    (source.parent / "config.json").write_text('{"model_type": "old"}')
    run("convert", source, "-o", output, "--force", *shards(old_shard), cwd=place)
    (source.parent / "config.json").write_text('{"model_type": "new"}')
    notes = (place / output if old_shard else place) / "notes"
    notes.mkdir()
    (notes / "log.txt").write_text("mine")
    arguments = ["convert", source, "-o", output, "--force", "--recipe", recipe, *shards(new_shard)]
    calls = CHANGES + (["getdents64"] if "error" in fault else [])
    check_each_step(fault, calls, lacks, arguments, source, place)


@pytest.mark.parametrize(
    "output", [["out", "--format", "orbax"], ["out/mp_rank_<r>/model.pt"]], ids=["orbax", "ranks"]
)
def test_a_kill_at_each_step_of_a_set_of_files(output, source, tmp_path):
    place, recipe = tmp_path / "place", tmp_path / "ranks.yaml"
    place.mkdir()
    rule = "{from: w<i>, to: rank<r>/w<i>, ops: [split: {parts: <n>, over: r}]}"
    recipe.write_text(f"tensorgraft: 1\nparams: {{n: 2}}\nrules: [{rule}]")
    arguments = ["convert", source, "--force", "--recipe", recipe, "-o", *output]
    run(*arguments, "--set", "n=4", cwd=place)
    check_each_step("signal=KILL", ["renameat", "renameat2"], [], arguments, source, place)


def check_each_step(fault, calls, lacks, arguments, source, place):
    """Runs `arguments` in `place` with the fault at each call in turn. Returns the new contents."""
    traced = through("strace", "-f", "-qq", "-o", "/dev/null")
    tmp_path, output = place.parent, arguments[arguments.index("-o") + 1]
    pristine = tmp_path / "pristine"
    old = contents(shutil.copytree(place, pristine))
    run(*arguments, cwd=place)
    new = contents(shutil.copytree(place, tmp_path / "finished"))

    outcomes = set()
    for call in calls:
        for number in itertools.count(1):
            shutil.rmtree(place)
            shutil.copytree(pristine, place)
            injection = ["-o", tmp_path / "trace", "-e", f"inject=?{call}:{fault}:when={number}"]
            result = traced(*injection, *lacks, BIN / "tensorgraft", *arguments, cwd=place)
            if result.returncode == 0 and not re.search("ENOSPC.*INJECTED", (tmp_path / "trace").read_text()):
                break
            found = contents(place)
            assert result.returncode in (0, 2, -signal.SIGKILL), (call, number, result.stderr)
            if lacks == NO_LINKS:
                assert found.items() <= old.items() or found.items() <= new.items(), (call, number)
            elif lacks:
                run("diff", place / output, (tmp_path / "finished" if found == new else pristine) / output)
            if lacks:
                # A run that writes something else makes the folder whole, and of plain files.
                convert(source, place / output / "beside.pt")
                (place / output / "beside.pt").unlink()
                assert lacks == NO_LINKS or contents(place) == found, (call, number)
                assert not any(map(os.path.islink, (place / output).rglob("*"))), (call, number)
                found = contents(place)
                assert all(map(names_in, (place / output).glob("[!.]*/"))), (call, number)
            assert found == new or (found == old and result.returncode != 0), (call, number, result.stderr)
            outcomes.add(found == new)
            run(*arguments, cwd=place)
            assert contents(place) == new and not list(tmp_path.rglob(".tensorgraft-*")), (call, number)
    assert outcomes == {True, False}
    return new


@pytest.mark.parametrize("fault", ["signal=KILL", "error=ENOSPC"])
def test_a_folder_of_one_file_needs_no_links(fault, source, tmp_path):
    traced = through("strace", "-f", "-qq", "-o", tmp_path / "trace", *NO_LINKS)
    out = tmp_path / "out"
    convert(source, f"{out}/", "--dtype", "float16")
    new = contents(out)
    outcomes = set()
    for call in set(CHANGES) - {"linkat"}:
        for number in itertools.count(1):
            convert(source, f"{out}/")
            old = contents(out)
            command = [
                BIN / "tensorgraft",
                "convert",
                source,
                "-o",
                f"{out}/",
                "--force",
                "--dtype",
                "float16",
            ]
            result = traced("-e", f"inject=?{call}:{fault}:when={number}", *command)
            if result.returncode == 0 and "ENOSPC" not in (tmp_path / "trace").read_text():
                break
            found = contents(out)
            assert found == new or (found == old and result.returncode != 0), (call, number, result.stderr)
            outcomes.add(found == new)
    assert outcomes == {True, False}


@pytest.mark.parametrize("obstacle", ["mount point", "no links"])
def test_a_folder_that_cannot_be_swapped(obstacle, source, tmp_path):
    out = tmp_path / "out"
    convert(source, f"{out}/", "--max-shard-size", "800")
    (out / "notes.txt").write_text("mine")
    if obstacle == "no links":
        wrapped = through("strace", "-f", "-qq", "-o", "/dev/null", "-e", "inject=linkat:error=EPERM")
    else:
        mounting = ["sh", "-c", 'mount --bind "$0" "$0" && "$@"', out]
        wrapped = through("unshare", "--map-root-user", "--mount", *mounting)
    result = wrapped(BIN / "tensorgraft", "convert", source, "-o", f"{out}/", "--force")
    assert result.returncode == 0, result.stderr
    assert (
        names_in(out) == ["model.safetensors", "notes.txt"] and not (out / "model.safetensors").is_symlink()
    )
    torch.testing.assert_close(load_file(out / "model.safetensors"), load_file(source))


def kill_while_replacing(source, out, *injections):
    convert(source, f"{out}/", "--max-shard-size", "800")
    traced = through("strace", "-f", "-qq", "-o", "/dev/null", *injections)
    result = traced(BIN / "tensorgraft", "convert", source, "-o", f"{out}/", "--force")
    assert result.returncode == -signal.SIGKILL


def test_a_link_that_was_renamed_after_a_kill_keeps_its_file(source, tmp_path):
    out = tmp_path / "out"
    kill_while_replacing(source, out, *NO_EXCHANGE, "-e", "inject=renameat:signal=KILL:when=6")
    shard, backup = out / "model-00001-of-00003.safetensors", out / "backup"
    old = shard.rename(backup).read_bytes()
    assert backup.is_symlink()
    convert(source, f"{out}/")
    assert names_in(out) == ["backup", "model.safetensors"] and backup.read_bytes() == old


def test_what_is_saved_in_the_old_folder_after_a_kill_is_rescued(source, tmp_path):
    kill_while_replacing(source, tmp_path / "out", "-e", "inject=renameat2:signal=KILL:when=2")
    time.sleep(0.05)
    (next(tmp_path.glob(".tensorgraft-*/output")) / "log.txt").write_text("mine")
    convert(source, tmp_path / "beside.pt")
    assert [file.read_text() for file in tmp_path.glob("out.rescued-*/log.txt")] == ["mine"]


def test_a_folder_with_the_name_of_a_shard_is_not_deleted(source, tmp_path):
    mine = tmp_path / "out" / "model.safetensors" / "mine"
    mine.mkdir(parents=True)
    assert "it is a folder" in refusal("convert", source, "-o", f"{tmp_path}/out/", "--force")
    assert mine.exists()


def test_a_disk_that_fills_up(source, tmp_path):
    """The data would just fit, so the check of free space passes; the header makes it too much."""
    disk = tmp_path / "disk"
    disk.mkdir()
    as_root = through("unshare", "--map-root-user", "--mount")
    large = sparse_checkpoint(tmp_path / "large.safetensors", 2**20 - 4096)
    script = """mount -t tmpfs -o size=1m none "$1" || exit 77
        cd "$1"; echo old > out.safetensors
        "$2" convert "$3" -o out.safetensors --force; echo $? $(ls -A) $(cat out.safetensors)"""
    result = as_root("sh", "-c", script, "sh", disk, BIN / "tensorgraft", large)
    if result.returncode == 77:
        pytest.skip("no file system can be mounted here")
    assert result.stdout == "2 out.safetensors old\n"
    assert "out.safetensors: cannot write it: No space left" in result.stderr


@pytest.mark.parametrize("output", ["out.pt", "out/", "./"])
def test_a_read_only_folder(output, source, tmp_path):
    # Root may write anywhere, except from a namespace in which it is nobody.
    as_user = through("unshare", "--user") if os.geteuid() == 0 else through("env")
    place = tmp_path / "place"
    place.mkdir()
    (place / "out.pt").write_text("old")
    place.chmod(0o555)
    result = as_user(BIN / "tensorgraft", "convert", source, "-o", output, "--force", cwd=place)
    assert result.returncode == 2 and f"{output}: cannot write in its folder: Permission" in result.stderr
    assert names_in(place) == ["out.pt"] and (place / "out.pt").read_text() == "old"


def test_a_failed_write_leaves_the_old_output(source, tmp_path):
    (tmp_path / "out.pt").write_text("old")
    result = run(
        "convert",
        source,
        "-o",
        tmp_path / "out.pt",
        "--force",
        status=2,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
    )
    assert "out.pt: cannot write it" in result.stderr
    assert (tmp_path / "out.pt").read_text() == "old" and names_in(tmp_path) == [source.parent.name, "out.pt"]


def sparse_checkpoint(path, size, tensors=4):
    """Zeros that take no room on the disk."""
    step = size // tensors
    entries = {
        f"w{i}": {"dtype": "U8", "shape": [step], "data_offsets": [i * step, (i + 1) * step]}
        for i in range(tensors)
    }
    header = json.dumps(entries).encode()
    path.write_bytes(struct.pack("<Q", len(header)) + header)
    os.truncate(path, 8 + len(header) + size)
    return path


def test_free_space_is_checked_first(tmp_path):
    huge = sparse_checkpoint(tmp_path / "huge.safetensors", 2**43)
    assert "the disk has" in refusal("convert", huge, "-o", tmp_path / "out.safetensors")


def test_copying_a_large_file_can_be_interrupted(source, tmp_path):
    (source.parent / "config.json").write_text('{"model_type": "toy"}')
    (source.parent / "sounds").mkdir()
    sparse_checkpoint(source.parent / "sounds" / "large.wav", 2**31)
    command = [BIN / "tensorgraft", "convert", source.parent, "-o", f"{tmp_path}/out/"]
    with subprocess.Popen(command) as process:
        while not any(tmp_path.glob(".tensorgraft-staging-*/output/sounds/*")):
            assert process.poll() is None
            time.sleep(0.001)
        process.terminate()
    assert process.returncode == -signal.SIGTERM and names_in(tmp_path) == ["in"]


@pytest.fixture(params=["out.safetensors", "out/"])
def running(request, source, tmp_path):
    """A conversion over an older output, held still as it writes. The older one must stay intact."""
    output = f"{tmp_path}/{request.param}"
    convert(source, output)
    old = tmp_path / request.param / "model.safetensors" if output.endswith("/") else tmp_path / request.param
    before = old.read_bytes()
    large = sparse_checkpoint(tmp_path / "large.safetensors", 2**29)
    shards = ["--max-shard-size", "200MB"] if output.endswith("/") else []
    process = subprocess.Popen(
        [BIN / "tensorgraft", "convert", large, "-o", output, "--force", *shards],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not any(tmp_path.glob(".tensorgraft-staging-*/output/*")):
        assert process.poll() is None
        time.sleep(0.001)
    process.send_signal(signal.SIGSTOP)
    yield process, large, output
    process.kill()
    assert old.read_bytes() == before and not list(tmp_path.glob("**/.tensorgraft-*"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_cleans_up(number, running):
    process, _, _ = running
    process.send_signal(number)
    process.send_signal(signal.SIGCONT)
    assert process.wait() == -number


def test_the_next_run_clears_what_a_kill_left(running, source, tmp_path):
    process, _, _ = running
    convert(source, tmp_path / "beside.pt")
    assert list(tmp_path.glob(".tensorgraft-*")), "a live run's files must stay"
    process.kill()
    process.wait()
    convert(source, tmp_path / "beside.pt")


@pytest.mark.parametrize("accident", ["truncated", "replaced", "rewritten"])
def test_a_source_that_changes_gives_an_error(accident, running, tmp_path):
    process, large, _ = running
    if accident == "truncated":
        os.truncate(large, 1000)
    elif accident == "replaced":
        sparse_checkpoint(tmp_path / "newer", 2**29).rename(large)
    else:
        with large.open("r+b") as file:
            file.seek(1000)
            file.write(b"newer")
    process.send_signal(signal.SIGCONT)
    assert process.wait() == 2 and "changed while it was being read" in process.stderr.read()
