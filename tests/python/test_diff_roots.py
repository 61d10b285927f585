"""`diff` looks beside a root that it detected, and at metadata."""

import pytest
import torch
from safetensors.torch import save_file
from support import convert, report, run


def checkpoint(path, **changes):
    one = torch.ones(2)
    saved = {
        "model": {"a.weight": one},
        "model_ema": {"a.weight": one * 2},
        "optimizer": {"state": {i: {"exp_avg": one * 3} for i in range(5)}},
        "logit_scale": torch.tensor([4.6]),
    }
    torch.save({name: value for name, value in (saved | changes).items() if value is not None}, path)


def disagreeing(*arguments):
    said = report("diff", *arguments, status=1)
    return {tensor["key"]: tensor["status"] for tensor in said["tensors"] if tensor["status"] != "identical"}


@pytest.mark.parametrize(
    ("change", "found"),
    [
        ({"logit_scale": torch.tensor([1.0])}, {"/logit_scale": "changed"}),
        ({"logit_scale": None}, {"/logit_scale": "only_a"}),
        ({"critic": {"b.weight": torch.ones(2)}}, {"/critic/b.weight": "only_b"}),
        ({"model_ema": {"a.weight": torch.zeros(2)}}, {"/model_ema/a.weight": "changed"}),
    ],
)
def test_weights_beside_the_root_count(here, change, found):
    checkpoint("a.pth")
    checkpoint("b.pth", **change)
    assert disagreeing("a.pth", "b.pth") == found
    run("diff", "a.pth", "b.pth", "--root", "model")


def test_also_when_a_recipe_names_the_root(here):
    checkpoint("a.pth")
    checkpoint("b.pth", logit_scale=torch.tensor([1.0]))
    (here / "r.yaml").write_text(
        "tensorgraft: 1\nsource: {root: [model, /]}\ntarget: {root: [model, /]}\nrules: [from: <k...>]\n"
    )
    assert disagreeing("a.pth", "b.pth", "--recipe", "r.yaml") == {"/logit_scale": "changed"}


def test_training_state_does_not(here):
    checkpoint("a.pth", logit_scale=None)
    checkpoint("b.pth", logit_scale=None, optimizer={"state": {0: {"exp_avg": torch.zeros(2)}}})
    run("diff", "a.pth", "b.pth")
    convert("a.pth", "a.safetensors")
    run("diff", "a.pth", "a.safetensors")


def test_a_weight_that_moved_into_the_root_is_paired(here):
    checkpoint("a.pth")
    save_file({"a.weight": torch.ones(2), "logit_scale": torch.tensor([4.6])}, "b.safetensors")
    run("diff", "a.pth", "b.safetensors")
    save_file({"a.weight": torch.ones(2), "logit_scale": torch.tensor([1.0])}, "b.safetensors")
    assert disagreeing("a.pth", "b.safetensors") == {"/logit_scale": "changed"}


def test_metadata_that_differs_is_shown(here):
    save_file({"w": torch.ones(1)}, "a.safetensors", {"alpha": "1", "same": "x"})
    save_file({"w": torch.ones(1)}, "b.safetensors", {"alpha": "16", "same": "x"})
    assert report("diff", "a.safetensors", "b.safetensors")["metadata"] == [
        {"key": "alpha", "status": "changed", "a": "1", "b": "16"}
    ]
    assert "alpha" in run("diff", "a.safetensors", "b.safetensors").stdout
