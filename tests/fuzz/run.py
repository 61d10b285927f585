"""Builds the libFuzzer targets and runs each for a fixed amount of CPU time.

Under build-fuzz/, corpus/TARGET grows from run to run, findings/TARGET holds the inputs that failed, and
logs/TARGET.log the last run's output. `build-fuzz/bin/TARGET_fuzzer FILE` repeats a finding.
"""

import argparse
import importlib
import os
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
PROJECT = HERE.parents[1]
BUILD = PROJECT / "build-fuzz"
TARGETS = sorted(path.name.removesuffix("_fuzzer.cpp") for path in HERE.glob("*_fuzzer.cpp"))
CORES = len(os.sched_getaffinity(0))

interrupted = threading.Event()


def build(targets: list[str]) -> None:
    subprocess.run(["cmake", "-S", PROJECT, "--preset", "fuzz"], check=True, stdout=sys.stderr)
    programs = [f"{target}_fuzzer" for target in targets]
    command = ["cmake", "--build", str(BUILD), "--parallel", str(CORES), "--target", *programs]
    subprocess.run(command, check=True, stdout=sys.stderr)


def folder(*names: str) -> Path:
    path = BUILD.joinpath(*names)
    path.mkdir(parents=True, exist_ok=True)
    return path


def write_seeds(target: str) -> None:
    os.environ.setdefault("JAX_PLATFORMS", "cpu")
    sys.path.append(str(PROJECT / "tests" / "python"))
    importlib.import_module(f"seeds_{target}").write_seeds(folder("seeds", target))


def cpu_seconds(process: int) -> float:
    fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    user, system = fields[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def fuzz(target: str, seconds: float) -> bool:
    """Prints the target's line, and returns whether it ran its time without a finding."""
    log = folder("logs") / f"{target}.log"
    # libFuzzer would cut a longer seed off.
    longest_seed = max(path.stat().st_size for path in folder("seeds", target).iterdir())
    command = [
        str(BUILD / "bin" / f"{target}_fuzzer"),
        f"-artifact_prefix={folder('findings', target)}/",
        f"-max_len={max(32768, longest_seed + 4096)}",
        "-print_final_stats=1",
        # libFuzzer's limit for one input is in wall time, so it must allow for a busy machine.
        "-timeout=300",
        str(folder("corpus", target)),
        str(folder("seeds", target)),
    ]
    used = 0.0
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        while process.poll() is None:
            used = cpu_seconds(process.pid)
            if used >= seconds or interrupted.wait(0.5):
                process.send_signal(signal.SIGUSR1)  # libFuzzer stops after the current input
                process.wait()
    counts = re.findall(r"number_of_executed_units: (\d+)", log.read_text(errors="replace"))
    clean = process.returncode == 0 and used >= seconds
    result = "clean" if clean else "interrupted" if interrupted.is_set() else f"FAILED, see {log}"
    print(f"{target}: {used:.0f} CPU seconds, {counts[-1] if counts else 0} executions, {result}", flush=True)
    return clean


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="./dev fuzz", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"{', '.join(TARGETS)} (default: all)")
    parser.add_argument("--seconds", type=float, default=600, help="CPU time for each (default: 600)")
    parser.add_argument("--jobs", type=int, default=CORES, help="how many run at once (default: the cores)")
    parser.add_argument("--no-build", action="store_true", help="use the programs as they are")
    arguments = parser.parse_args()
    targets = arguments.targets or TARGETS
    if unknown := sorted(set(targets) - set(TARGETS)):
        parser.error(f"there is no target {', '.join(unknown)}; choose from {', '.join(TARGETS)}")
    if arguments.jobs < 1 or arguments.seconds < 1:
        parser.error("--jobs and --seconds must be at least 1")

    if not arguments.no_build:
        build(targets)
    for target in targets:
        if not (BUILD / "bin" / f"{target}_fuzzer").exists():
            parser.error(f"{target} has not been built")
        write_seeds(target)
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: interrupted.set())
    with ThreadPoolExecutor(arguments.jobs) as pool:
        results = pool.map(
            lambda target: not interrupted.is_set() and fuzz(target, arguments.seconds), targets
        )
        return 0 if all(list(results)) else 1


if __name__ == "__main__":
    sys.exit(main())
