"""The ops of merging, in recipes of their own. test_merge.py has the methods."""

from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from support import convert, messages


def applied(step, tensors, outputs, status=0):
    save_file(tensors, "in.safetensors")
    rule = f"from: {list(tensors)}\n    to: {outputs}\n    ops:\n      - {step}"
    Path("r.yaml").write_text(f"tensorgraft: 1\nrules:\n  - {rule}\n")
    said = convert("in.safetensors", "out.safetensors", "--recipe", "r.yaml", status=status)
    return load_file("out.safetensors") if status == 0 else said


def test_merge(here):
    base, a, b = torch.randn(3, 5, 7, generator=torch.Generator().manual_seed(0)).unbind()
    models = {"base": base.clone(), "a": a.half(), "b": b.clone()}
    out = applied("merge: {method: task_arithmetic, weight: [0.5, -2], lambda: 3}", models, ["w"])
    torch.testing.assert_close(out["w"], base + 3 * (0.5 * (a.half() - base) - 2 * (b - base)))
    said = applied("merge: {method: linear, weight: 1, density: 0.5}", models, ["w"], status=1)
    assert "linear takes no 'density'" in messages(said, "op")


def test_align_tokens_along_the_second_axis(here):
    tables = {
        "a": torch.tensor([[1.0, 2]]),
        "b": torch.tensor([[10.0, 20, 30]]),
        "c": torch.tensor([[100.0]]),
    }
    rows = "[[[0, 2], [null, 2]], [[1, 1], [null, 1], [2, 1], [null, 1]], [[null, 2], [0, 1], [null, 1]]]"
    out = applied(f"align_tokens: {{dim: 1, base: true, size: 5, rows: {rows}}}", tables, list(tables))
    assert out["a"].tolist() == [[1, 2, 65, 0, 17]]
    assert out["b"].tolist() == [[20, 2, 30, 0, 13]]
    assert out["c"].tolist() == [[1, 2, 100, 0, 25.75]]
