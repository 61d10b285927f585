"""Times merging and quantising a bfloat16 Llama, beside `cp` and the peers.

This process imports no torch, since a child's peak memory starts from its parent's.
"""

import argparse
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from speed import HERE, PROGRAM, print_heading, print_row
from speed_timing import Contender, race

GOAL_BYTES = 256e6
LAYERS = {"1.1GB": 10, "11GB": 127}
WORKS = ["mean", "lora", "ties", "q8_0", "fp8", "q4_k_m"]
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tensorgraft"
LLAMA_QUANTIZE = CACHE / "llama.cpp" / "bin" / "llama-quantize"


def flushed(command, output):
    return Contender(["sh", "-c", '"$@" && sync -f "$0"', output, *command], output=output)


class Bench:
    def __init__(self, top, runs, peers):
        self.top, self.runs, self.peers = top, runs, peers
        self.output = top / "output"

    def weights(self, *models):
        return [self.top / model / "model.safetensors" for model in models]

    def ours(self, *arguments, suffix="/"):
        output = self.top / f"output{suffix.rstrip('/')}"
        return Contender([PROGRAM, *arguments, "-o", f"{self.top}/output{suffix}"], output=output)

    def script(self, name, *models):
        paths = [self.top / model for model in models]
        return flushed([sys.executable, HERE / "language_peers.py", name, *paths, self.output], self.output)

    def merges(self, method, **fields):
        """Ours and mergekit's, of one config."""
        models = [{"model": str(self.top / name)} for name in "ab"]
        config = self.top / f"{method}.yml"
        config.write_text(
            json.dumps({"merge_method": method, "models": models, "dtype": "bfloat16"} | fields)
        )
        theirs = flushed(
            [sys.executable, "-m", "mergekit.scripts.run_yaml", config, self.output], self.output
        )
        return self.ours("merge", config), ("mergekit", theirs)

    def llama_quantize(self, kind):
        source, output = self.top / "base.gguf", self.top / "output.gguf"
        if not source.exists():
            subprocess.run(
                [PROGRAM, "convert", self.top / "base", "-o", source], check=True, capture_output=True
            )
        return flushed([LLAMA_QUANTIZE, source, output, kind], output)

    def alone(self, contender, inputs):
        """Only one output is on the disk at a time."""
        race([contender], inputs, 1)
        contender.remove_output()

    def evict_all_but(self, inputs):
        """What the last row read often would push these out of the page cache."""
        for path in set(self.top.glob("*/model.safetensors")) - set(inputs):
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def row(self, title, goal, inputs, ours, peer, baseline=None):
        """Prints it, and returns whether it meets the goals."""
        name, rival = peer
        against = baseline or flushed(["cp", inputs[0], self.output], self.output)
        self.evict_all_but(inputs)
        for _ in range(self.runs):
            self.alone(ours, inputs)
            self.alone(against, [self.top / "base.gguf"] if baseline else inputs[:1])
        if ours.failure or against.failure:
            sys.exit(f"{title}: {ours.failure or against.failure}")
        if self.peers and rival is not against:
            self.alone(rival, [self.top / "base.gguf"] if name == "llama-quantize" else inputs)
        ratio = ours.median / against.median
        shown = f"{name if baseline else '`cp`, `sync`'}: {against.median:.3g} s"
        print_row(title, ours, shown, f"{ratio:.2f}", goal, f"{name}: {rival}" if rival.seconds else "")
        return ratio <= goal and ours.peak_bytes <= GOAL_BYTES

    def measure(self, work):
        base = self.top / "base"
        if work == "mean":
            return self.row(
                "Mean of two", 1.1, self.weights("a", "b"), *self.merges("linear", parameters={"weight": 1})
            )
        if work == "ties":
            merges = self.merges("ties", base_model=str(base), parameters={"weight": 0.5, "density": 0.5})
            return self.row("TIES of two", 3, self.weights("base", "a", "b"), *merges)
        if work == "lora":
            ours = self.ours("lora", "merge", base, self.top / "adapter")
            peft = ("PEFT", self.script("merge-adapter", "base", "adapter"))
            return self.row("LoRA merge, rank 16", 1.1, self.weights("base"), ours, peft)
        ours = self.ours("convert", base, "--quantize", work, suffix="/" if work == "fp8" else ".gguf")
        if work == "fp8":
            return self.row(
                "To fp8", 1.1, self.weights("base"), ours, ("transformers", self.script("float8", "base"))
            )
        theirs = self.llama_quantize(work)
        goal, baseline = (1, theirs) if work == "q4_k_m" else (1.1, None)
        return self.row(
            f"To {work.upper()}", goal, self.weights("base"), ours, ("llama-quantize", theirs), baseline
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=LAYERS, default=list(LAYERS))
    parser.add_argument("--only", nargs="+", choices=WORKS, default=WORKS)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--no-peers", action="store_true", help="run only those that are a baseline")
    parser.add_argument("--folder", default="/var/tmp", help="on the disk to be measured")
    options = parser.parse_args()
    if not importlib.util.find_spec("mergekit") or not LLAMA_QUANTIZE.exists():
        parser.error("mergekit and llama.cpp are needed, as `./dev test --peers` installs them")

    results = []
    for size in options.sizes:
        print_heading(f"A Llama of {size}", ["Work", "Tensorgraft", "Against", "Ratio", "Goal", "Peer"])
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            subprocess.run(
                [sys.executable, HERE / "language_files.py", folder, str(LAYERS[size])], check=True
            )
            bench = Bench(Path(folder), options.runs, not options.no_peers)
            for work in sorted(options.only, key=WORKS.index):
                # The tuned models make room for the GGUF file.
                for file in bench.weights("a", "b") if WORKS.index(work) > WORKS.index("ties") else []:
                    file.unlink(missing_ok=True)
                results.append(bench.measure(work))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
