"""Seeds faults into right conversions, and counts how often `verify` names the guilty tensor."""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))

from port_layouts import LAYOUTS
from seeded_faults import FAULTS, seed_fault
from support import BIN
from twins import Decoder, as_if_trained, build, export

PAIRS = [
    "fused and transposed",
    "split by head",
    "joined by head, and rotary",
    "rotary through norms",
    "stacking experts",
    "folded batch norms",
    "batch norms that are new",
    "mirrored U-Net",
    "gates in another order",
]
CODE = [
    {"eps": 1e-6},
    {"eps": 1e-3},
    {"eps": 1e-3, "norm": "torch"},
    {"activation": partial(F.gelu, approximate="tanh")},
    {"activation": F.relu},
    {"activation": F.silu},
    {"activation": lambda x: x * torch.sigmoid(1.702 * x)},
    {"base": 500.0},
    {"base": 1e6},
    {"eps": 1e-3, "activation": F.relu, "base": 500.0},
]
MODELS = ["teacher.pt2", "student.pt2"]


def tensorgraft(*arguments):
    command = [BIN / "tensorgraft", *arguments, "--json", "--time-limit", "30"]
    return json.loads(subprocess.run(command, capture_output=True, check=False).stdout)


def verify(state):
    torch.save(state, "weights.pth")
    return tensorgraft(
        "verify", "--teacher", MODELS[0], "--student", MODELS[1], "--student-weights", "weights.pth"
    )


def prepare(kind, teacher, student):
    original = as_if_trained(build(kind, teacher))
    export(original, MODELS[0])
    export(build(kind, student), MODELS[1])
    tensorgraft("port", *MODELS, "-o", "right.pth", "--force", "--allow", "code")
    return original, torch.load("right.pth")


def weight_faults(rounds, chance, counts):
    for name in PAIRS:
        _, right = prepare(*LAYOUTS[name])
        for fault in FAULTS * rounds:
            faulty, keys = seed_fault(right, fault, chance)
            said = verify(faulty) if keys else None
            if not said or said["agree"]:
                counts["without an effect, or not possible"] += 1
                continue
            first = said["divergence"]
            named = set(keys) & set(first["suspects"]) and len(first["suspects"]) <= 4
            counts["weight faults"] += 1
            counts["named among at most four suspects"] += bool(named)
            counts["with no innocent suspect"] += bool(named) and set(first["suspects"]) <= set(keys)
            counts["called a fault of the weights"] += first["cause"] == "weights"
            if not named or first["cause"] != "weights":
                print(f"{name}: {fault.__name__} of {keys}: {first}")


def code_faults(counts):
    for change in CODE:
        teacher, ported = prepare(Decoder, {}, change)
        own = teacher.state_dict()
        counts["differences of code"] += 1
        counts["that changed no weight"] += all(torch.equal(ported[key], own[key]) for key in own)
        causes = {one["cause"] for one in verify(own)["divergences"]}
        counts["blamed on nothing but the code"] += causes <= {"code"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2, help="of each kind of fault in each pair")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    torch.manual_seed(arguments.seed)
    counts = Counter()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        weight_faults(arguments.rounds, random.Random(arguments.seed), counts)
        code_faults(counts)
    for what, count in counts.items():
        print(f"{count:4} {what}")
    all_named = counts["named among at most four suspects"] == counts["weight faults"]
    return 0 if all_named and counts["that changed no weight"] == len(CODE) else 1


if __name__ == "__main__":
    sys.exit(main())
