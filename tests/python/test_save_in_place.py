"""A save in place that is killed, or whose disk fails, leaves the old checkpoint or the new."""

import itertools
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from support import BIN
from test_window_editing import llama, loaded
from window_driver import Window, assert_same_tensors, needs_window, until

DOUBLE = "{from: model.norm.weight, ops: [scale: 2]}"
# Shards change, one goes, and the index and the config follow.
SHORTEN = f"rules: [drop: model.layers.2.<k...>, {DOUBLE}]"


@pytest.fixture(scope="module")
def disk(tmp_path_factory):
    """The variables that put a program on the file system of faulty_disk.c."""
    library = tmp_path_factory.mktemp("disk") / "faulty_disk.so"
    source = Path(__file__).with_name("faulty_disk.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-Wall", "-Werror", "-o", library, source], check=True)
    return lambda **disk: (
        {"LD_PRELOAD": str(library)} | {f"DISK_{k.upper()}": str(v) for k, v in disk.items()}
    )


class Checkpoint:
    """A file or a sharded folder in `place`, with an edit that must not be made twice."""

    def __init__(self, folder, kind):
        self.place, self.pristine, self.recipe = folder / "place", folder / "pristine", folder / "edit.yaml"
        self.old = llama().state_dict()
        self.new = {**self.old, "model.norm.weight": self.old["model.norm.weight"] * 2}
        self.pristine.mkdir()
        if kind == "folder":
            llama().save_pretrained(self.pristine, max_shard_size="4KB")
            self.new = {key: tensor for key, tensor in self.new.items() if ".layers.2." not in key}
            self.path, self.rules = self.place, SHORTEN
        else:
            save_file(self.old, self.pristine / "weights.safetensors")
            self.path, self.rules = self.place / "weights.safetensors", f"rules: [{DOUBLE}]"
        self.recipe.write_text("tensorgraft: 1\n" + self.rules)
        self.reset()

    def reset(self):
        shutil.rmtree(self.place, ignore_errors=True)
        shutil.copytree(self.pristine, self.place)

    def save(self, recipe=None, **variables):
        command = [BIN / "save_in_place_tool", self.path, recipe or self.recipe]
        return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)

    def is_new(self):
        """Fails unless its library finds all of the one or all of the other."""
        found = loaded(self.path).state_dict() if self.path.is_dir() else load_file(self.path)
        is_new = torch.equal(found["model.norm.weight"], self.new["model.norm.weight"])
        assert_same_tensors(found, self.new if is_new else self.old)
        return is_new

    def files(self):
        return {path.name: path.read_bytes() for path in self.place.iterdir() if path.is_file()}

    def leftovers(self):
        return [path for path in self.place.iterdir() if path.is_symlink() or path.is_dir()]


@pytest.mark.parametrize("fault", ["kill", "error", "errors", "lost reply"])
@pytest.mark.parametrize("kind", ["file", "folder"])
def test_a_fault_at_each_step(kind, fault, disk, tmp_path):
    checkpoint = Checkpoint(tmp_path, kind)
    (blank := tmp_path / "blank.yaml").write_text("tensorgraft: 1")
    versions = [checkpoint.files()]
    assert checkpoint.save().returncode == 0 and not checkpoint.leftovers()
    versions.append(checkpoint.files())
    assert kind == "file" or versions[1].keys() < versions[0].keys()
    outcomes = set()
    for step in itertools.count(1):
        checkpoint.reset()
        result = checkpoint.save(**disk(fault=fault, step=step))
        if "fault in" not in result.stderr:
            break
        outcomes.add(is_new := checkpoint.is_new())
        assert checkpoint.files() == versions[is_new], step
        if fault == "kill":
            assert result.returncode == -signal.SIGKILL
        else:
            assert (result.returncode == 0) == is_new, (step, result.stdout)
            assert not is_new or bool(checkpoint.leftovers()) == ("the next run" in result.stdout), step
        again = checkpoint.save(blank if is_new else None)
        assert again.returncode == 0 and "hard link" not in again.stdout, (step, again.stdout)
        assert checkpoint.files() == versions[1] and not checkpoint.leftovers(), step
    assert outcomes == ({True} if (kind, fault) == ("file", "lost reply") else {True, False})


@pytest.mark.parametrize("kind", ["file", "folder"])
def test_without_links_only_one_file_is_replaced(kind, disk, tmp_path):
    checkpoint = Checkpoint(tmp_path, kind)
    result = checkpoint.save(**disk(kind="no links"))
    assert checkpoint.is_new() == (kind == "file") == (result.returncode == 0)
    assert kind == "file" or "cannot replace several files in one step" in result.stdout
    assert not checkpoint.leftovers()


def renames_until_new(checkpoint, disk):
    """The number of the rename that makes the checkpoint the new one."""
    for step in itertools.count():
        checkpoint.save(**disk(fault="kill", call="renameat", step=step + 1))
        is_new = checkpoint.is_new()
        checkpoint.reset()
        if is_new:
            return step


@needs_window
@pytest.mark.parametrize(("kind", "is_late"), [("file", False), ("folder", False), ("folder", True)])
def test_the_next_window_tidies_up_and_recovers_only_what_is_not_saved(
    kind, is_late, disk, desktop, tmp_path
):
    checkpoint = Checkpoint(tmp_path, kind)
    faults = disk(fault="kill", call="renameat", step=renames_until_new(checkpoint, disk) + is_late)
    (tmp_path / "r.yaml").write_text("tensorgraft: 1\n" + checkpoint.rules)
    # An option is an unsaved edit of the recipe.
    with Window(desktop, tmp_path, checkpoint.path, "r.yaml", "--root", "/", **faults) as window:
        until(lambda: list(tmp_path.rglob("recovery/*.json")), "a copy of the recipe")
        window.press("ctrl+s")
        window.click("Replace")
        assert window.process.wait(60) == -signal.SIGKILL
    assert checkpoint.is_new() == is_late and checkpoint.leftovers()

    with Window(desktop, tmp_path) as window:
        if is_late:
            window.find("Outdated edits", "They are not applied")
            assert not window.peek("Recover")
        else:
            window.find("Recover")
        assert checkpoint.is_new() == is_late and not checkpoint.leftovers()
        if not is_late:
            window.click("Recover")
            window.find("Window: QMainWindow", "r.yaml")
            window.press("ctrl+s")
            window.click("Replace")
            window.find("Save status", " in /")
    assert checkpoint.is_new() and not list(tmp_path.rglob("saves/*"))


@needs_window
def test_a_save_that_cannot_tidy_up_is_saved_once(disk, desktop, tmp_path):
    checkpoint = Checkpoint(tmp_path, "folder")
    faults = disk(fault="errors", call="renameat", step=renames_until_new(checkpoint, disk) + 1)
    with Window(desktop, tmp_path, checkpoint.path, checkpoint.recipe, **faults) as window:
        window.find("Plan", "Ready")
        window.press("ctrl+s")
        window.click("Replace")
        assert window.find("Save status", "but tidying up failed").text.startswith("Saved ")
        window.find("Window: QMainWindow", focused=True)
        window.press("ctrl+s")
        window.find("Save status", "nothing to save")
    assert checkpoint.is_new() and checkpoint.leftovers()
    with Window(desktop, tmp_path):
        until(lambda: not checkpoint.leftovers(), "the leftovers to go")
    assert checkpoint.is_new()


@needs_window
def test_a_closed_tab_does_not_wait_for_a_slow_disk_but_quitting_does(disk, desktop, tmp_path):
    save_file({"w": torch.ones(2)}, tmp_path / "in.safetensors")
    with Window(desktop, tmp_path, "in.safetensors", **disk(fault="stall", call="pwrite", step=1)) as window:
        window.click("Target keys: w", button=3)
        window.click("Item: Export Tensor…")
        window.answer_file_dialog(tmp_path / "out.safetensors")
        until(lambda: list(tmp_path.glob(".tensorgraft-*/output/*")), "the export to begin")
        window.press("ctrl+w")
        window.find("Open the Demo Pair")
        window.press("ctrl+q")
        assert list(tmp_path.glob(".tensorgraft-*"))
        assert window.process.wait(60) == 0
    assert not list(tmp_path.glob(".tensorgraft-*")) and not (tmp_path / "out.safetensors").exists()
