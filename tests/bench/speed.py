"""Times Tensorgraft and its baselines in turn, and prints medians and ratios.

This process imports no torch, since a child's peak memory starts from its parent's.
"""

import argparse
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from speed_files import SHAPES
from speed_plans import CHAINS, brainsurgery_transforms, chain_recipe, recipe
from speed_timing import Contender, race

HERE = Path(__file__).resolve().parent
PROGRAM = Path(os.environ.get("TENSORGRAFT_BIN", HERE.parents[1] / "build" / "bin")) / "tensorgraft"
COLUMNS = ["Work", "Tensorgraft", "Baseline", "Ratio", "Goal", "Python", "BrainSurgery"]


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_heading(title, columns):
    print(f"\n{title}\n")
    print_row(*columns)
    print("|---" * len(columns) + "|")


def script(*arguments):
    return [sys.executable, HERE / "speed_script.py", *arguments]


def then_sync(command, path):
    return ["sh", "-c", '"$@" && sync "$0"', path, *command]


class Bench:
    def __init__(self, folder, options):
        self.folder, self.options = folder, options
        self.ours, self.theirs = folder / "ours.safetensors", folder / "theirs.safetensors"

    def input(self, name):
        path = self.folder / name
        if not path.exists():
            subprocess.run([sys.executable, HERE / "speed_files.py", path], check=True)
        return path

    def convert(self, source, work, dtype=None, *more, output=None):
        output = output or self.ours
        if work != "cast":
            (self.folder / f"{work}.yaml").write_text(recipe(work))
        how = ["--dtype", dtype] if work == "cast" else ["--recipe", self.folder / f"{work}.yaml"]
        return Contender([PROGRAM, "convert", source, "-o", output, *how, *more], output=output)

    def brainsurgery(self, inputs, transforms, output=None):
        """Release 0.2.11 needs tqdm, and `from __future__ import annotations` in engine/checkpoint_io.py.

        It cannot save what its `permute` makes, which is not contiguous.
        """
        plan = {"inputs": inputs, "transforms": transforms}
        if output:
            plan["output"] = {"path": str(output), "format": "safetensors", "shard": "none"}
        (self.folder / "plan.yaml").write_text(json.dumps(plan))
        command = [self.options.brainsurgery, self.folder / "plan.yaml", "--no-summarize"]
        failure = "" if self.options.brainsurgery else "-"
        return Contender(then_sync(command, output) if output else command, output=output, failure=failure)

    def compete(self, title, ours, baseline, goal, inputs, rivals=(), runs=None):
        race([baseline, ours], inputs, runs or self.options.runs)
        if ours.failure or baseline.failure:
            sys.exit(f"{title}: failed: {(ours if ours.failure else baseline).command}")
        for rival in reversed(rivals if self.options.rival_runs else []):
            race([rival], inputs, self.options.rival_runs)
        ratio = ours.median / baseline.median
        cells = [str(rival) if rival.seconds else "-" for rival in rivals] + ["-"] * (2 - len(rivals))
        verdict = f"{goal}" if ratio <= goal else f"{goal}, missed"
        print_row(title, ours, f"{baseline.median:.3g} s", f"{ratio:.2f}", verdict, *cells)

    def conversion(self, title, source, goal, work, dtype=None):
        python = Contender(script(work, source, self.theirs, *([dtype] if dtype else [])), output=self.theirs)
        transforms = brainsurgery_transforms(work, SHAPES[source.stem](), dtype)
        self.compete(
            title,
            self.convert(source, work, dtype),
            Contender(then_sync(["cp", source, self.theirs], self.theirs), output=self.theirs),
            goal,
            [source],
            [python, self.brainsurgery([str(source)], transforms, self.theirs)],
        )
        if python.seconds and not python.failure:
            subprocess.run(script("compare", self.ours, self.theirs), check=True)
        self.ours.unlink()
        self.theirs.unlink(missing_ok=True)

    def one_size(self, size):
        print_heading(size, COLUMNS)
        source = self.input(f"{size}.safetensors")
        if size != "4GB-tensor":
            self.conversion("Rename, split, concat", source, 1.0, "rearrange")
            self.conversion("The same from .pth", self.input(f"{size}.pth"), 1.0, "rearrange")
            self.discard(f"{size}.pth")
        self.conversion("Cast to bfloat16", source, 1.0, "cast", "bfloat16")
        self.conversion("Cast to float16", source, 1.0, "cast", "float16")
        self.conversion("Transpose", source, 1.5, "transpose")

        stats = Contender([PROGRAM, "inspect", source, "--stats"])
        python = Contender(script("stats", source))
        self.compete("`inspect --stats`", stats, Contender(["cat", source]), 1.5, [source], [python])
        listing = Contender(script("listing", source))
        self.compete("`inspect`", Contender([PROGRAM, "inspect", source]), listing, 0.15, [], runs=21)
        pair = [source, self.input(f"{size}-tuned.safetensors")]
        steps = [{"diff": {"mode": "aliases", "left_alias": "a", "right_alias": "b"}}]
        rivals = [
            Contender(script("diff", *pair)),
            self.brainsurgery([f"a::{pair[0]}", f"b::{pair[1]}"], steps),
        ]
        diff = Contender([PROGRAM, "diff", *pair], statuses=(1,))
        self.compete("`diff`", diff, Contender(["cat", *pair]), 1.5, pair, rivals)
        self.discard(pair[1].name)
        self.cancelling(source)
        self.discard(source.name)

    def cancelling(self, source):
        conversion = self.convert(source, "transpose")
        race([conversion], [source], 1)
        waits = [conversion.seconds_to_cancel(conversion.median * step / 8) for step in range(1, 8)]
        waits = sorted(wait for wait in waits if wait is not None)
        self.ours.unlink(missing_ok=True)
        print(f"\nCtrl-C ends a transposition in {', '.join(f'{wait * 1000:.0f}' for wait in waits)} ms.")

    def chains(self):
        print_heading("Chains of ops, and memory", ["Work", "Tensorgraft", "`cp`, `sync`", "Goal"])

        def report(title, ours, baseline):
            is_met = not ours.failure and ours.peak_bytes <= 256e6
            print_row(title, ours, baseline, "256 MB" + ("" if is_met else ", missed"))

        plan = self.folder / "chain.yaml"
        for title, name, ops in CHAINS:
            source = self.input(f"{name}.safetensors")
            plan.write_text(chain_recipe(SHAPES[name](), ops))
            command = [PROGRAM, "convert", source, "-o", self.ours, "--recipe", plan, "--device", "cpu"]
            ours = Contender(command, output=self.ours)
            copy = Contender(then_sync(["cp", source, self.theirs], self.theirs), output=self.theirs)
            race([copy, ours], [source], self.options.runs)
            report(title, ours, f"{copy.median:.3g} s")
        self.ours.unlink(missing_ok=True)
        self.theirs.unlink()

        pair = [self.input(f"{name}.safetensors") for name in ("experts", "renamed-experts")]
        for options in ([], ["--json"]):
            diff = Contender([PROGRAM, "diff", *pair, *options], statuses=(1,))
            race([diff], pair, self.options.runs)
            report(f"`{' '.join(['diff', *options])}` of 60,000 renamed tensors", diff, "-")
        for name in {name for _, name, _ in CHAINS}:
            self.discard(f"{name}.safetensors")

    def many_tensors(self):
        print_heading("Many tensors", ["Work", "100,000", "1,000,000", "Ratio", "Of user time", "Goal"])
        files = [self.input(f"{count}.safetensors") for count in (100_000, 1_000_000)]
        # A safetensors header cannot list a million tensors.
        npz = self.ours.with_suffix(".npz")
        for title, pair in {
            "`inspect`": [Contender([PROGRAM, "inspect", file]) for file in files],
            "`inspect --json`": [Contender([PROGRAM, "inspect", file, "--json"]) for file in files],
            "`convert --dry-run`": [
                self.convert(file, "rearrange", None, "--dry-run", output=npz) for file in files
            ],
        }.items():
            race(pair, files, self.options.runs)
            ratio = pair[1].median / pair[0].median
            is_met = pair[0].median < 1 and ratio <= 12 and not any(side.failure for side in pair)
            few, many = (statistics.median(side.user_seconds) for side in pair)
            print_row(
                title, *pair, f"{ratio:.1f}", f"{many / few:.1f}", "1 s; 12" + ("" if is_met else ", missed")
            )
        pickled = Contender([PROGRAM, "inspect", self.input("100000.pth")])
        race([pickled], [], self.options.runs)
        print_row(
            "`inspect` of a .pth", pickled, "-", "-", "-", "1 s" + ("" if pickled.median < 1 else ", missed")
        )

    def terabyte(self):
        folder = self.input("1TB")
        size = sum(file.stat().st_size for file in folder.iterdir())
        both = [Contender([PROGRAM, "inspect", folder]), self.convert(folder, "rearrange", None, "--dry-run")]
        race(both, [], self.options.runs)
        print(
            f"\nA sparse folder of {size / 1e12:.2f} TB: `inspect` {both[0]}; `convert --dry-run` {both[1]}."
        )

    def discard(self, name):
        if not self.options.folder:
            (self.folder / name).unlink()


def main():
    parts = ["1.2GB", "12GB", "4GB-tensor", "chains", "many", "1TB"]
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=parts, default=parts, help="12GB needs 50 GB of disk")
    parser.add_argument("--runs", type=int, default=5, help="of Tensorgraft and the baseline")
    parser.add_argument("--rival-runs", type=int, default=1, help="of Python and BrainSurgery")
    parser.add_argument("--brainsurgery", metavar="PROGRAM", help="from a Python 3.12 environment")
    parser.add_argument("--folder", type=Path, help="keep the inputs here, for the next run")
    options = parser.parse_args()
    # A background job inherits an ignored Ctrl-C, and would hand that on to the runs that we cancel.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="bench-", dir=PROGRAM.parents[1]) as temporary:
        bench = Bench(options.folder or Path(temporary), options)
        bench.folder.mkdir(exist_ok=True)
        for part in options.only:
            if part == "many":
                bench.many_tensors()
            elif part == "chains":
                bench.chains()
            elif part == "1TB":
                bench.terabyte()
            else:
                bench.one_size(part)


if __name__ == "__main__":
    main()
