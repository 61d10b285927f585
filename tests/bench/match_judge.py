"""Builds one pair, matches it, and judges the result by the two models' outputs."""

import contextlib
import io
import json
import subprocess
from dataclasses import dataclass

import numpy as np
import torch
from safetensors.torch import load_file
from support import BIN


@dataclass
class Score:
    right: bool
    links: int
    sure: int
    rules: int
    missing: int
    error: float


class Pair:
    """The source gets random weights; the target stays as its library initialised it."""

    def __init__(self, build, folder):
        folder.mkdir(parents=True, exist_ok=True)
        torch.manual_seed(0)
        self.folder = folder
        self.source, self.target = build()
        self.source.randomise(np.random.default_rng(1))
        self.source_path = self.source.save(folder / "source")
        self.target_path = self.target.save(folder / "target")
        self.fresh = self.target.arrays()
        self.expected = self.source.run()

    def error_with(self, state):
        """The relative distance between the two models' outputs."""
        output = self.target.run_with(state)
        return float(np.linalg.norm(output - self.expected) / np.linalg.norm(self.expected))


def is_right(error):
    return error < 2e-5


def tensorgraft(*arguments):
    result = subprocess.run(
        [BIN / "tensorgraft", *arguments, "--force", "--json"], capture_output=True, text=True
    )
    assert result.returncode in (0, 1), result.stderr
    return json.loads(result.stdout)


def score_tensorgraft(pair):
    recipe, output = pair.folder / "recipe.yaml", pair.folder / "output.safetensors"
    found = tensorgraft("match", pair.source_path, pair.target_path, "-o", recipe)
    options = ["--recipe", recipe, "--target", pair.target_path, "-o", output, "--allow", "doubt"]
    made = tensorgraft("convert", pair.source_path, *options)
    assert found["problems"] or not made["problems"] + made["warnings"], made
    error = pair.error_with(load_file(output)) if made["written"] else np.inf
    sure = sum(link["confidence"] == "sure" for link in found["links"])
    return Score(is_right(error), len(found["links"]), sure, found["rules"], len(found["missing"]), error)


def weightbridge_is_right(pair):
    """Without hints, but told both frameworks, and spared the counters that only torch has."""
    import weightbridge

    source, target = (
        {key: value for key, value in arrays.items() if not key.endswith("num_batches_tracked")}
        for arrays in (pair.source.arrays(), pair.fresh)
    )
    layouts = (
        {"in_format": pair.source.layout, "out_format": "pytorch"} if pair.source.layout != "pytorch" else {}
    )
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            adapted = weightbridge.adapt(source, target, ignore_unmatched_inputs=True, **layouts)
    except Exception:  # It refuses with errors of several types.
        return False
    state = {key: torch.from_numpy(np.array(value)) for key, value in (pair.fresh | adapted).items()}
    return is_right(pair.error_with(state))
