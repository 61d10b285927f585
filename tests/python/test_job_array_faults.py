"""Whatever stops a task of `--part`, the old output is intact or the new one whole, and a rerun mends it."""

import itertools
import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support import BIN, refusal, run
from test_faults import contents, save_pipeline, sparse_checkpoint
from test_job_arrays import SHARDS, assert_as_one_run, command, one_run, save_model, task

pytestmark = pytest.mark.usefixtures("here")
ATTEMPTS = 6


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    """Starts `tensorgraft` on the file system of faulty_disk.c, which the keywords set up."""
    library = tmp_path_factory.mktemp("disk") / "faulty_disk.so"
    source = Path(__file__).with_name("faulty_disk.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-Wall", "-Werror", "-o", library, source], check=True)

    def started(arguments, **disk):
        settings = {f"DISK_{name.upper()}": str(value) for name, value in disk.items()}
        environment = os.environ | settings | {"LD_PRELOAD": str(library)}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([BIN / "tensorgraft", *arguments], env=environment, **pipes)

    return started


def finished(process):
    output, errors = process.communicate(timeout=120)
    return subprocess.CompletedProcess(process.args, process.returncode, output, errors)


def leftovers(place):
    return {path.name for path in place.rglob("*") if ".tensorgraft-" in str(path.parent)}


@pytest.mark.parametrize(
    ("fault", "victim", "before", "kind"),
    [
        ("kill", "first", "absent", "nfs"),
        ("error", "first", "absent", "local"),
        ("lost reply", "first", "absent", "nfs"),
        ("kill", "last", "absent", "local"),
        ("error", "last", "absent", "nfs"),
        ("lost reply", "last", "absent", "nfs"),
        ("kill", "last", "empty", "local"),
        ("kill", "last", "a model", "nfs"),
        ("error", "last", "a model", "nfs"),
        ("kill", "last", "a model", "no links"),
        ("listing", "last", "absent", "local"),
    ],
)
def test_a_fault_at_each_step(fault, victim, before, kind, start):
    place, out = Path("place"), Path("place/out")
    place.mkdir()
    save_pipeline(Path("in"), ["unet"])
    one_run()
    if before == "empty":
        out.mkdir()
    elif before == "a model":
        run("convert", "in", "-o", "place/out/", *SHARDS)
        for folder in (out, Path("expected")):
            (folder / "notes.txt").write_text("mine")
    old, new = contents(out), contents(Path("expected"))

    def run_task(number, **disk):
        arguments = command(f"{number}/2", *(["--force"] if old else []), output="place/out/")
        return finished(start(arguments, kind=kind, **disk))

    if victim == "last":
        assert run_task(1).returncode == 0
    shutil.copytree(place, "pristine")
    outcomes = set()
    for number in itertools.count(1):
        shutil.rmtree(place)
        shutil.copytree("pristine", place)
        result = run_task(2, fault=fault, step=number)
        if "fault in" not in result.stderr:
            break
        step = (number, result.stderr)
        assert result.returncode in (0, 2, -signal.SIGKILL), step
        found = contents(out)
        if kind == "no links":
            assert found.items() <= old.items() or found.items() <= new.items(), step
        else:
            assert found in (old, new) and out.exists() == (before != "absent" or found == new), step
        outcomes.add(found == new)

        # Only a task that failed is run again.
        for again in [2] * (result.returncode != 0) + [1] * (victim == "first"):
            assert (second := run_task(again)).returncode == 0, (step, second.stderr)
        assert contents(out) == new, step
        if result.returncode != 0:
            assert not any(map(os.path.islink, out.rglob("*"))), step
            assert leftovers(place) <= ({"receipt"} if kind == "nfs" else set()), step
    assert outcomes == ({False} if victim == "first" else {True} if fault == "lost reply" else {True, False})


@pytest.mark.parametrize("kind", ["local", "nfs"])
@pytest.mark.parametrize("before", ["absent", "empty", "a model"])
def test_tasks_that_finish_at_once(before, kind, start):
    save_model()
    save_model("old", start=0.5)
    one_run(*SHARDS)
    out = Path("place/out")
    options = [*SHARDS, "--json", *(["--force"] if before == "a model" else [])]
    tasks = [command(f"{i}/4", *options, output="place/out/") for i in range(1, 5)]
    for attempt in range(ATTEMPTS):
        shutil.rmtree("place", ignore_errors=True)
        (out if before != "absent" else out.parent).mkdir(parents=True)
        if before == "a model":
            run("convert", "old", "-o", "place/out/")
        # With all shares there but the output not, every task sets out to publish it.
        if attempt % 2:
            for arguments in tasks[:-1]:
                run(*arguments)
            stray = next(out.parent.rglob("job/*/output")) / "stray"
            stray.touch()
            assert "no task wrote it" in refusal(*tasks[-1])
            stray.unlink()
        started = [start(arguments, kind=kind, delays=attempt * 4 + i) for i, arguments in enumerate(tasks)]
        results = [finished(process) for process in started]
        assert [one.returncode for one in results] == [0] * 4, [one.stderr for one in results]
        assert sum(json.loads(one.stdout)["part"]["published"] for one in results) == 1
        assert contents(out) == contents(Path("expected"))
        assert leftovers(out.parent) <= ({"receipt"} if kind == "nfs" else set())


def test_only_the_task_that_began_to_publish_goes_on(start):
    """Others cannot tell whether it still lives."""
    save_model()
    one_run()
    os.mkdir("out")
    task("1/2")
    assert finished(start(command("2/2"), fault="kill", call="symlink", step=3)).returncode == -signal.SIGKILL
    assert task("1/2")["part"]["awaited"] == [2]
    assert task("2/2")["part"]["published"]
    assert_as_one_run()


def test_a_task_that_writes_is_safe_from_runs_that_do_not_see_its_locks(running, start):
    save_model("other")
    assert finished(start(["convert", "other", "-o", "beside/"], kind="nfs")).returncode == 0
    running.send_signal(signal.SIGCONT)
    assert running.wait() == 0
    assert task("2/2", "--max-shard-size", "1")["part"]["published"]


@pytest.fixture
def running():
    """Task 1 of 2, held still as it writes."""
    sparse_checkpoint(Path("in"), 2**27, tensors=2)
    arguments = command("1/2", "--max-shard-size", "1")
    process = subprocess.Popen([BIN / "tensorgraft", *arguments], stderr=subprocess.PIPE, text=True)
    while not any(Path().glob(".tensorgraft-*/writing-*/*")):
        assert process.poll() is None
        time.sleep(0.001)
    process.send_signal(signal.SIGSTOP)
    yield process
    process.kill()
    process.wait()


def test_a_task_that_is_cancelled_leaves_nothing(running):
    running.terminate()
    running.send_signal(signal.SIGCONT)
    assert running.wait() == -signal.SIGTERM and os.listdir() == ["in"]


def test_an_input_that_changes_under_a_task(running):
    os.utime("in", ns=(0, 0))
    running.send_signal(signal.SIGCONT)
    assert running.wait() == 2 and "changed while it was being read" in running.stderr.read()
    assert os.listdir() == ["in"]


def test_a_task_that_was_given_up_for_dead_comes_back(running):
    for part in ("1/2", "2/2"):
        task(part, "--max-shard-size", "1")
    before = {path: path.stat().st_ctime_ns for path in Path("out").iterdir()}
    running.send_signal(signal.SIGCONT)
    assert running.wait() == 0, running.stderr.read()
    assert {path: path.stat().st_ctime_ns for path in Path("out").iterdir()} == before
