"""Pairs of the benchmark in which a slightly wrong rotary order goes unseen for a while, or for good."""

import subprocess
import sys
from pathlib import Path

BENCHMARK = Path(__file__).resolve().parents[1] / "bench/port.py"


def test_rotary_orders_are_as_narrow_as_the_true_ones_and_no_narrower(tmp_path):
    # The first has a norm between the projection and the turn. The second turns only a part of each head.
    pairs = ["qwen3-titan", "stablelm-sharded"]
    for step in ("prepare", "score"):
        command = [sys.executable, "-B", BENCHMARK, step, tmp_path, *pairs]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("2 possible pairs: 2 proved and right") == 2
