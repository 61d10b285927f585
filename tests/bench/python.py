"""Times loading 1.2 GB into torch tensors, and importing the package. Each run has a fresh interpreter."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
PACKAGE = Path(os.environ.get("TENSORGRAFT_BIN", HERE.parents[1] / "build" / "bin")).parent / "python"

OURS = "tg.load(path, framework='torch')"
BASELINES = {
    "1.2GB.safetensors": "{key: one.clone() for key, one in safetensors.torch.load_file(path).items()}",
    "1.2GB.pth": "torch.load(path)",
}
# The peak is what the process gains during the call.
LOADING = """
import json, sys, time, torch, safetensors.torch, tensorgraft as tg
def kept(field):
    return next(int(line.split()[1]) * 1024 for line in open("/proc/self/status") if line.startswith(field))
path = sys.argv[1]
with open("/proc/self/clear_refs", "w") as file:
    file.write("5")
before, began, cpu = kept("VmRSS"), time.perf_counter(), time.process_time()
state = {}
seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
peak = (kept("VmHWM") - before) / sum(one.nbytes for one in state.values())
checksum = sum(int(one.view(torch.int32).sum()) for one in state.values())
print(json.dumps([seconds, cpu, peak, checksum]))
"""
IMPORTING = "import time; began = time.perf_counter(); import tensorgraft; print(time.perf_counter() - began)"


def measured(code, *arguments):
    command = [sys.executable, "-c", code, *arguments]
    return json.loads(subprocess.check_output(command, env={**os.environ, "PYTHONPATH": str(PACKAGE)}))


def race(path, runs):
    """Returns whether the goals hold."""
    results = {OURS: [], BASELINES[path.name]: []}
    for _ in range(runs):
        for call, own in results.items():
            subprocess.run(["cat", path], stdout=subprocess.DEVNULL, check=True)
            own.append(measured(LOADING.format(call), path))
    assert len({run[3] for own in results.values() for run in own}) == 1, "the tensors differ"
    ours, theirs = (
        [statistics.median(column) for column in zip(*own, strict=True)] for own in results.values()
    )
    cells = [
        f"{seconds:.2f} s ({cpu:.2f} s of CPU), peak {peak:.2f}" for seconds, cpu, peak, _ in (ours, theirs)
    ]
    print("|", " | ".join([path.name, *cells, f"{ours[0] / theirs[0]:.2f}"]), "|", flush=True)
    return ours[0] <= theirs[0] and max(run[2] for run in results[OURS]) <= 1.1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--folder", type=Path, help="keep the 2.4 GB of inputs here")
    options = parser.parse_args()
    print("| File | tg.load | Its library | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        holds = []
        for name in BASELINES:
            path = (options.folder or Path(scratch)) / name
            if not path.exists():
                subprocess.run([sys.executable, HERE / "speed_files.py", path], check=True)
            holds.append(race(path, options.runs))
    seconds = statistics.median(measured(IMPORTING) for _ in range(11))
    print(f"\nA peak is a multiple of the tensors' size. Importing takes {seconds * 1000:.0f} ms.")
    return 0 if all(holds) and seconds < 0.1 else 1


if __name__ == "__main__":
    sys.exit(main())
