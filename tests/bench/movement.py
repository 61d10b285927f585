"""Times `diff` on bfloat16 weights that were tuned in several ways, against reading both files."""

import argparse
import multiprocessing
import tempfile
from pathlib import Path

from speed import PROGRAM, print_heading, print_row
from speed_timing import Contender, race

CHANGES = ("nothing", "full tuning", "10 rows", "rank 4", "rank 16", "rank 64")


def write_model(path: Path, change: str, size: int, layers: int) -> None:
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(0)
    weight = (0.02 * torch.randn(size, size)).bfloat16().float()
    if change == "10 rows":
        weight[-10:] = 0.02 * torch.randn(10, size)
    elif change != "nothing":
        # Training gives singular values that fall off smoothly.
        rank = int(change.split()[1]) if change.startswith("rank") else size // 4
        strengths = torch.ones(rank) if change.startswith("rank") else 1 / torch.arange(1, rank + 1)
        update = torch.randn(size, rank) * strengths @ torch.randn(rank, size)
        weight += update * 0.02 * weight.norm() / update.norm()
    save_file({f"layers.{layer}.weight": weight.bfloat16() for layer in range(layers)}, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=4096, help="of each side of a matrix")
    parser.add_argument("--layers", type=int, default=16)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    print_heading("`diff` by the kind of change", ["What changed", "`diff`", "`cat`", "Ratio"])
    # Another process writes the files, since a child's peak memory starts from its parent's.
    with tempfile.TemporaryDirectory() as folder, multiprocessing.Pool(1) as writer:
        pair = [Path(folder, "base.safetensors"), Path(folder, "tuned.safetensors")]
        writer.apply(write_model, (pair[0], "nothing", options.size, options.layers))
        for change in CHANGES:
            writer.apply(write_model, (pair[1], change, options.size, options.layers))
            diff, cat = Contender([PROGRAM, "diff", *pair], statuses=(0, 1)), Contender(["cat", *pair])
            race([diff, cat], pair, options.runs)
            print_row(change, diff, cat, f"{diff.median / cat.median:.1f}")


if __name__ == "__main__":
    main()
