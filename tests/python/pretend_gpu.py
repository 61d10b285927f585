"""Runs the program with a module that stands in for a GPU."""

import os
import shutil
import subprocess
from pathlib import Path

from support import BIN

MODULE = Path("lib/tensorgraft/libtensorgraft-compute.so")
PRETEND_MODULE = BIN.parent / "tests/compute/libpretend-gpu-module.so"


def installed_with(folder, module):
    """A copy of the program that finds `module`, or none, in place of the LibTorch module."""
    (folder / "bin").mkdir(exist_ok=True)
    (folder / MODULE).parent.mkdir(parents=True, exist_ok=True)
    if not (folder / "share").exists():
        (folder / "share").symlink_to(BIN.parent / "share")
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
