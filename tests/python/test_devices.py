"""The choice of device, and the way back to the CPU, with a module that pretends to have a GPU."""

import json
import subprocess
from pathlib import Path

import pytest
import torch
from models import mlp, model_file, traced
from pretend_gpu import MODULE, PRETEND_MODULE, installed_with, pretending, run_with_gpu
from safetensors.torch import load_file, save_file
from support import BIN, PROJECT, run

pytestmark = pytest.mark.usefixtures("one_thread", "models")
PAIR = ["--teacher", "teacher.pt", "--student", "student.pt", "--input-shape", "20,6"]
SAME = ["verify", *PAIR, "--student-weights", "teacher.safetensors", "--json"]


@pytest.fixture
def models(here):
    for seed, name in enumerate(("teacher", "student")):
        traced(mlp(seed).eval(), f"{name}.pt", torch.zeros(1, 6))
    save_file(mlp(0).state_dict(), "teacher.safetensors")


def devices(result):
    report = json.loads(result.stdout)
    return report["teacher_device"], report["student_device"]


def test_the_option_beats_the_model_file_which_beats_auto(here):
    options = [*SAME]
    options[2] = model_file(here / "m.yaml", script="teacher.pt", device="cpu")
    assert devices(run_with_gpu(here, "sound", *options)) == ("cpu", "cuda:0")
    assert devices(run_with_gpu(here, "sound", *options, "--device", "cuda:1")) == ("cuda:1", "cuda:1")


def test_cuda_is_not_even_loaded_for_the_cpu(here):
    on_cpu = run_with_gpu(here, "sound", *SAME, "--device", "cpu")
    assert devices(on_cpu) == ("cpu", "cpu") and "CUDA is loaded" not in on_cpu.stderr
    assert "CUDA is loaded" in run_with_gpu(here, "sound", *SAME).stderr


@pytest.mark.parametrize("gpu", ["full", "full-when-running"])
def test_a_model_that_fills_the_gpu_runs_on_the_cpu_with_its_weights(here, gpu):
    result = run_with_gpu(here, gpu, *SAME)
    assert devices(result) == ("cpu", "cpu")
    assert result.stderr.count("the GPU is out of memory") == 2


def test_training_that_fills_the_gpu_starts_again_on_the_cpu(here):
    options = ["distill", *PAIR, "--steps", 6, "--json", "-o"]
    result = run_with_gpu(here, "full-when-training", *options, "fell.safetensors")
    assert devices(result) == ("cuda:0", "cpu") and "the student runs on the CPU" in result.stderr
    assert [point["step"] for point in json.loads(result.stdout)["curve"]] == list(range(7))
    run(*options, "cpu.safetensors", "--device", "cpu")
    assert Path("fell.safetensors").read_bytes() == Path("cpu.safetensors").read_bytes()


def test_without_the_module_all_else_works(here):
    def attempt(*arguments):
        return subprocess.run([installed_with(here, None), *arguments], capture_output=True, text=True)

    for arguments in (
        ["inspect", "teacher.pt", "--stats"],
        ["convert", "teacher.pt", "-o", "half.safetensors", "--dtype", "float16"],
        ["diff", "teacher.pt", "teacher.safetensors"],
        ["label", "--input-shape", "2,3", "-o", "batch.safetensors"],
    ):
        assert attempt(*arguments).returncode == 0, arguments
    assert load_file("batch.safetensors")["input"].shape == (2, 3)
    for arguments, status in ((SAME, 2), (["doctor"], 1)):
        result = attempt(*arguments)
        assert (
            result.returncode == status
            and "LibTorch is needed to compute, and does not load" in result.stderr
        )


def parity(module, gpu="sound"):
    command = [BIN / "gpu_parity", module, PROJECT / "tests/compute/parity/model.pt"]
    return subprocess.run(command, capture_output=True, text=True, env=pretending(gpu))


def test_the_parity_check_passes_a_sound_gpu_and_fails_a_wrong_one():
    for gpu, status, verdict in (("sound", 0, "ok"), ("wrong", 1, "FAIL")):
        result = parity(PRETEND_MODULE, gpu)
        verdicts = [line.split()[0] for line in result.stdout.splitlines()[1:]]
        assert (result.returncode, set(verdicts)) == (status, {verdict}), result.stdout
        assert "training on KL" in result.stdout and "training a graph" in result.stdout


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_the_parity_check_says_that_it_skips():
    result = parity(BIN.parent / MODULE)
    assert result.returncode == 77 and result.stdout.startswith("SKIPPED")
