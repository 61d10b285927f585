"""Runs the built command line."""

import json
import os
import subprocess
import sys
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
SHARED = PROJECT.parent / "shared"
BIN = Path(os.environ.get("TENSORGRAFT_BIN", PROJECT / "build" / "bin"))
PACKAGE = BIN.parent / "python"


def run(*arguments, status=0, **options):
    """Runs `tensorgraft`, checks its exit status, and returns the finished process."""
    command = [BIN / "tensorgraft", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert result.returncode == status, f"status {result.returncode}\n{result.stdout}\n{result.stderr}"
    return result


def report(*arguments, status=0):
    return json.loads(run(*arguments, "--json", status=status).stdout)


def peak_bytes_of(*arguments):
    """Of a run that succeeds. A child's peak starts from its parent's, so a small one stands between."""
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", measure, BIN / "tensorgraft", *map(str, arguments)]
    return int(subprocess.check_output(command).split()[-1]) * 1024


def convert(source, output, *arguments, status=0):
    return report("convert", source, "-o", output, "--force", *arguments, status=status)


def listing(path):
    return {tensor["key"]: tensor for tensor in report("inspect", path)["tensors"]}


def files_in(folder, without="\0"):
    """The paths of all files below a folder, but for those that contain a text."""
    paths = (str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file())
    return sorted(path for path in paths if without not in path)


def messages(result, kind):
    """The messages of one kind in the report of a conversion, as one text."""
    found = result["problems"] + result["warnings"] + result["notes"]
    return "\n".join(entry["message"] for entry in found if entry["kind"] == kind)


def kinds(said):
    """What a conversion reported about its output's format."""
    return {entry["kind"] for entry in said["warnings"] + said["notes"]} & {
        "left_out",
        "changed",
        "untied",
        "weights_only",
    }


def refusal(*arguments):
    """The one line with which a command refuses its input."""
    lines = run(*arguments, status=2).stderr.splitlines()
    assert len(lines) == 1, lines
    return lines[0]


def endless_file(path):
    """A safetensors file that takes minutes to read, and no room on the disk."""
    size = 2**39
    header = json.dumps({"w": {"dtype": "F32", "shape": [size // 4], "data_offsets": [0, size]}}).encode()
    with open(path, "wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        file.truncate(file.tell() + size)


def assert_same_bits(actual, expected):
    """For torch tensors of any dtype; NaN equals NaN, and 0 differs from -0."""
    import torch

    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    as_bytes = [
        t.detach().clone(memory_format=torch.contiguous_format).view(-1).view(torch.uint8)
        for t in (actual, expected)
    ]
    assert torch.equal(*as_bytes)
