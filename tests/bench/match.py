"""Scores `tensorgraft match`, and weightbridge, on pairs of one architecture in two libraries."""

import argparse
import importlib
import os
import sys
import warnings
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "python"))
os.environ.update(KERAS_BACKEND="jax", JAX_PLATFORMS="cpu", TRANSFORMERS_VERBOSITY="error", TQDM_DISABLE="1")
warnings.simplefilter("ignore")

from support import BIN  # noqa: E402

FOLDER = BIN.parent / "bench" / "match"
PARTS = ["development", "further", "renamed", "timing"]


def score_group(title, pairs, with_weightbridge):
    """Prints a table, and returns whether the goals are met."""
    from match_judge import Pair, score_tensorgraft, weightbridge_is_right

    print(f"\n{title:<40} {'outputs':<16} {'sure':>9} {'rules':>5}  weightbridge")
    scores, theirs = [], 0
    for name, build in pairs.items():
        pair = Pair(build, FOLDER / name)
        score = score_tensorgraft(pair)
        scores.append(score)
        other = with_weightbridge and weightbridge_is_right(pair)
        theirs += other
        outcome = f"{'agree' if score.right else 'DIFFER'} ({score.error:.0e})"
        verdict = "right" if other else "no" if with_weightbridge else "-"
        print(
            f"{name:<40} {outcome:<16} {score.sure:>4}/{score.links:<4} {score.rules:>5}  {verdict}",
            flush=True,
        )
    right = sum(score.right for score in scores)
    sure, links = sum(score.sure for score in scores), sum(score.links for score in scores)
    # Only outputs that agree prove a pair's links, so every sure link of another pair is suspect.
    unproven = sum(score.sure for score in scores if not score.right)
    print(
        f"{right} of {len(scores)} pairs right"
        + (f" (weightbridge: {theirs})" if with_weightbridge else "")
        + f"; {sure} of {links} links sure ({sure / links:.1%}); {unproven} sure links in wrong pairs"
    )
    return right >= 0.9 * len(scores) and sure >= 0.8 * links and unproven == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"{', '.join(PARTS)}, or pairs (default: all)")
    parser.add_argument("--no-weightbridge", action="store_true")
    arguments = parser.parse_args()
    wanted = set(arguments.names or PARTS)
    met = True
    if wanted != {"timing"}:
        from match_further_pairs import FURTHER
        from match_pairs import PAIRS

        if unknown := wanted - {*PARTS, *PAIRS, *FURTHER}:
            parser.error(f"no such pair: {', '.join(sorted(unknown))}")
        for title, pairs in [("development", PAIRS), ("further", FURTHER)]:
            if chosen := {name: build for name, build in pairs.items() if wanted & {title, name}}:
                met &= score_group(title, chosen, not arguments.no_weightbridge)
    for part in sorted(wanted & {"renamed", "timing"}):
        print()
        met &= importlib.import_module(f"match_{part}").measure(FOLDER / part)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
