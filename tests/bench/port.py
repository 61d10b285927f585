"""Scores `tensorgraft port` on pairs of tiny models, with the students' own names and with scrambled ones."""

import argparse
import json
import os
import subprocess
import sys
import time
import warnings
from collections import Counter
from pathlib import Path

os.environ.update(TRANSFORMERS_VERBOSITY="error", DIFFUSERS_VERBOSITY="error", TQDM_DISABLE="1")
warnings.simplefilter("ignore")

import torch  # noqa: E402
from port_pairs import DOMAINS, PAIRS  # noqa: E402
from port_pairs.judge import check_truth, fault  # noqa: E402
from port_pairs.scramble import scramble  # noqa: E402
from safetensors import SafetensorError  # noqa: E402
from safetensors.torch import load_file  # noqa: E402

BIN = Path(os.environ.get("TENSORGRAFT_BIN", Path(__file__).resolve().parent.parent.parent / "build" / "bin"))
STUDENTS = ["student", "scrambled"]
TIME_LIMIT = 60
RIGHT, UNPROVED, WRONG = "proved and right", "not proved", "PROVED AND WRONG"


def prepare(pair, folder):
    error = check_truth(pair)
    folder.mkdir(parents=True, exist_ok=True)
    for name, model in [("teacher", pair.teacher()), ("student", pair.student())]:
        torch.export.save(torch.export.export(model, pair.inputs()), folder / f"{name}.pt2")
    keys = scramble(folder / "student.pt2", folder / "scrambled.pt2", pair.name)
    (folder / "keys.json").write_text(json.dumps(keys, indent=1))
    print(f"{pair.name:<26} error of its mapping {error:.1e}", flush=True)


def run_port(folder, student, results):
    """Returns the exit status, or None for a run that overstayed its time limit."""
    command = [BIN.resolve() / "tensorgraft", "port", "teacher.pt2", f"{student}.pt2"]
    command += ["-o", results / "out.safetensors", "--save-recipe", results / "r.yaml"]
    command += ["--force", "--json", "--time-limit", str(TIME_LIMIT)]
    with open(results / "report.json", "w") as report, open(results / "stderr.txt", "w") as log:
        try:
            return subprocess.run(
                command, cwd=folder, stdout=report, stderr=log, timeout=3 * TIME_LIMIT
            ).returncode
        except subprocess.TimeoutExpired:
            return None


def score_run(pair, folder, student):
    """Returns the verdict, the seconds and a remark."""
    results = folder / "runs" / student
    results.mkdir(parents=True, exist_ok=True)
    for name in ("out.safetensors", "r.yaml"):
        (results / name).unlink(missing_ok=True)
    start = time.monotonic()
    status = run_port(folder, student, results)
    seconds = time.monotonic() - start
    if status != 0:
        return UNPROVED, seconds, "killed" if status is None else f"status {status}"
    try:
        state = load_file(results / "out.safetensors")
    except (OSError, SafetensorError) as error:
        return WRONG, seconds, f"unreadable output: {error}"
    if student == "scrambled":
        keys = json.loads((folder / "keys.json").read_text())
        state = {keys.get(key, f"unknown {key}"): tensor for key, tensor in state.items()}
    remark = fault(pair, state)
    return WRONG if remark else RIGHT, seconds, remark or ""


def score(pairs, root):
    """Prints a line for each run and the totals, and returns whether the goals are met."""
    counts = {(student, possible): Counter() for possible in (True, False) for student in STUDENTS}
    for pair in pairs:
        for student in STUDENTS:
            verdict, seconds, remark = score_run(pair, root / pair.name, student)
            counts[student, pair.possible][verdict] += 1
            print(
                f"{pair.name:<26} {student:<10} {verdict:<17} {seconds:5.1f} s  {remark}".rstrip(), flush=True
            )
    print()
    met = True
    for (student, possible), count in counts.items():
        if count:
            totals = ", ".join(f"{count[verdict]} {verdict}" for verdict in (RIGHT, UNPROVED, WRONG))
            print(f"{student}, {count.total()} {'possible' if possible else 'impossible'} pairs: {totals}")
        met &= not count[WRONG] and (not possible or count[RIGHT] >= 0.9 * count.total())
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["prepare", "score"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help=f"{', '.join(DOMAINS)}, or pairs (default: all)")
    arguments = parser.parse_args()
    root, wanted = arguments.folder.resolve(), set(arguments.names or DOMAINS)
    if unknown := wanted - {*DOMAINS, *PAIRS}:
        parser.error(f"no such pair: {', '.join(sorted(unknown))}")
    pairs = [pair for domain, members in DOMAINS.items() for pair in members if wanted & {domain, pair.name}]
    if arguments.step == "prepare":
        for pair in pairs:
            prepare(pair, root / pair.name)
        return 0
    if missing := [pair.name for pair in pairs if not (root / pair.name / "keys.json").exists()]:
        parser.error(f"{root} lacks {', '.join(missing)}; run `prepare` first")
    if not (BIN / "tensorgraft").is_file():
        parser.error(f"{BIN} holds no tensorgraft; set TENSORGRAFT_BIN")
    return 0 if score(pairs, root) else 1


if __name__ == "__main__":
    sys.exit(main())
