"""Runs llama.cpp's own programs, from where `./dev test --peers` installs them, or else from the PATH."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
SEARCHED = os.pathsep.join([str(CACHE / "tensorgraft/llama.cpp/bin"), os.environ.get("PATH", "")])


def program(name):
    """Skips the test where there is none."""
    return shutil.which(name, path=SEARCHED) or pytest.skip(f"llama.cpp's {name} is not installed")


def run(name, *arguments):
    command = [program(name), *map(str, arguments)]
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=600)
    assert result.returncode == 0, result.stderr.decode(errors="replace")[-3000:]
    return result.stdout.decode(errors="replace")


def tokens(model, text):
    with tempfile.NamedTemporaryFile() as prompt:
        Path(prompt.name).write_bytes(text.encode())
        return json.loads(run("llama-tokenize", "-m", model, "-f", prompt.name, "--no-escape", "--ids"))


def last_logits(model, text, context=256):
    """The ids of a text without special tokens in it, and the logits after the last."""
    exact = ["-ctk", "f32", "-ctv", "f32", "-fa", "off", "-t", 1, "-c", context, "--no-warmup", "--no-escape"]
    with tempfile.TemporaryDirectory() as folder:
        run("llama-debug", "-m", model, "-p", text, *exact, "--save-logits", "--logits-output-dir", folder)
        stem = f"{folder}/llamacpp-{Path(model).stem}"
        return np.fromfile(stem + "-tokens.bin", np.int32).tolist(), np.fromfile(stem + ".bin", np.float32)
