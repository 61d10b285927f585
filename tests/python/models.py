"""Small TorchScript models, and a stand-in for a GPU."""

import os
import shutil
import subprocess
import warnings
from pathlib import Path

import torch
from support import BIN
from torch import nn
from torch.jit._script import script
from torch.jit._trace import trace

MODULE = Path("lib/tensorgraft/libtensorgraft-compute.so")
PRETEND_MODULE = BIN.parent / "tests/compute/libpretend-gpu-module.so"


def traced(model, path, *example):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        trace(model, example, strict=False, check_trace=False).save(path)
    return path


def scripted(model, path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        script(model).save(path)
    return path


def mlp(seed, *middle):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(6, 8), *middle, nn.Tanh(), nn.Linear(8, 4))


def model_file(path, **fields):
    path.write_text(
        "tensorgraft_model: 1\n" + "".join(f"{name}: {value}\n" for name, value in fields.items())
    )
    return path


def installed_with(folder, module):
    """A copy of the program that finds `module`, or none, in place of the LibTorch module."""
    (folder / "bin").mkdir(exist_ok=True)
    (folder / MODULE).parent.mkdir(parents=True, exist_ok=True)
    if module:
        shutil.copy(module, folder / MODULE)
    return shutil.copy(BIN / "tensorgraft", folder / "bin")


def pretending(gpu):
    """The environment for pretend_gpu_module.cpp, which lists the kinds of GPU."""
    return os.environ | {"REAL_MODULE": str(BIN.parent / MODULE), "PRETEND_GPU": gpu}


def run_with_gpu(folder, gpu, *arguments):
    command = [installed_with(folder, PRETEND_MODULE), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, env=pretending(gpu))
    assert result.returncode == 0, result.stderr
    return result
