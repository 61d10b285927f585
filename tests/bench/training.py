"""Times the joining of sharded training checkpoints, beside `cp` and the libraries' own scripts.

This process imports no torch, since a child's peak memory starts from its parent's.
"""

import argparse
import importlib.util
import subprocess
import sys
import tempfile
from pathlib import Path

from speed import HERE, PROGRAM, print_heading, print_row, then_sync
from speed_timing import Contender, race

GOAL_RATIO = 1.1
GOAL_BYTES = 256e6
KINDS = {
    "dcp": "torch.distributed.checkpoint",
    "ranks": "FSDP2 rank files",
    "zero2": "DeepSpeed ZeRO-2",
    "zero3": "DeepSpeed ZeRO-3",
}


def library_script(kind, source, output):
    """`dcp_to_torch_save`, or the script that DeepSpeed puts into its folder. Rank files have none."""
    if kind == "dcp":
        module = "torch.distributed.checkpoint.format_utils"
        command = [sys.executable, "-m", module, "dcp_to_torch", source, output]
    elif kind.startswith("zero"):
        script = ["env", "DS_ACCELERATOR=cpu", sys.executable, source / "zero_to_fp32.py"]
        command = [*script, source, output.parent, "--max_shard_size", "1000GB"]
    else:
        return None
    return Contender(then_sync(command, output), output=output)


def measure(kind, folder, options):
    """Prints one row, and returns whether it meets the goals."""
    source, ours, copy = folder / "source", folder / "ours.safetensors", folder / "copy"
    sizes = [str(options.gigabytes), str(options.ranks)]
    make = [sys.executable, HERE / "training_files.py", kind, folder, *sizes]
    subprocess.run(make, check=True, stdout=subprocess.DEVNULL)
    inputs = [path for path in source.rglob("*") if path.is_file()]

    join = Contender([PROGRAM, "convert", source, "-o", ours], output=ours)
    cp = Contender(then_sync(["cp", ours, copy], copy), output=copy)
    for _ in range(options.runs):
        race([join], inputs, 1)
        if join.failure:
            sys.exit(f"{KINDS[kind]}: {join.failure}")
        race([cp], [ours], 1)
    copy.unlink()
    subprocess.run(
        [PROGRAM, "diff", ours, folder / "whole.safetensors"], check=True, stdout=subprocess.DEVNULL
    )
    theirs = library_script(kind, source, folder / "pytorch_model.bin")
    if theirs:
        race([theirs], inputs, 1)

    ratio = join.median / cp.median
    size = f"{ours.stat().st_size / 1e9:.2g} GB"
    print_row(KINDS[kind], size, join, f"{cp.median:.3g} s", f"{ratio:.2f}", GOAL_RATIO, theirs or "")
    return ratio <= GOAL_RATIO and join.peak_bytes <= GOAL_BYTES


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=1.2, help="of the model's float32 weights")
    parser.add_argument("--ranks", type=int, default=4)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--folder", default="/var/tmp", help="on the disk to be measured")
    options = parser.parse_args()
    if any(kind.startswith("zero") for kind in options.only) and not importlib.util.find_spec("deepspeed"):
        parser.error("ZeRO needs DeepSpeed, from packaging/requirements-peers.txt; or pass --only dcp ranks")

    columns = ["Input", "Output", "Tensorgraft", "`cp`, `sync`", "Ratio", "Goal", "The library's script"]
    print_heading(f"Joining the files of {options.ranks} ranks", columns)
    results = []
    for kind in options.only:
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            results.append(measure(kind, Path(folder), options))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
