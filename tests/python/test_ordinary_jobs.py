"""Jobs at the edge of a stop: the right ones need no flag, and those that look like them do not pass."""

from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from support import convert, messages

pytestmark = pytest.mark.usefixtures("here")


def recipe(*rules):
    Path("r.yaml").write_text("tensorgraft: 1\nrules:\n" + "".join(f"  - {rule}\n" for rule in rules))
    return "--recipe", "r.yaml"


@pytest.mark.parametrize("optional", ["false", "true"])
@pytest.mark.parametrize(
    ("adapter", "status"), [("q.A q.B", 0), ("q.A q.B v.A", 1), ("x.A x.B", 1), ("q.A q.B head.weight", 1)]
)
def test_an_adapter_is_merged_whole_or_not_at_all(optional, adapter, status):
    save_file({name: torch.zeros(2, 2) for name in ("q.weight", "v.weight")}, "base.safetensors")
    save_file({name: torch.eye(2) for name in adapter.split()}, "lora.safetensors")
    rule = f"{{from: [<m>.weight, lora/<m>.A, lora/<m>.B], ops: [merge_lora: 2], optional: {optional}}}"
    convert("base.safetensors", "out.safetensors", *recipe(rule), "lora=lora.safetensors", status=status)
    if status == 0:
        merged = load_file("out.safetensors")
        assert torch.equal(merged["q.weight"], torch.eye(2)) and not merged["v.weight"].any()


@pytest.mark.parametrize(
    ("name", "value", "status"),
    [
        ("point_sampler", {"0.weight": torch.ones(3, 3)}, 1),
        ("opt_model", {"0.bias": torch.ones(3)}, 1),
        ("best_prompt", torch.ones(3, 3), 1),
        ("critic_ema", {"0.weight": torch.ones(3, 3)}, 1),
        ("model_ema", {"a.weight": torch.ones(2, 2)}, 0),
        ("val_losses", torch.ones(3, 3), 0),
        ("mAP50", torch.tensor(0.5), 0),
        ("log_loss", torch.tensor(0.5), 0),
        ("confusion_matrix", torch.ones(3, 3, dtype=torch.int64), 0),
    ],
)
def test_what_may_stay_beside_the_root(name, value, status):
    torch.save({"state_dict": {"a.weight": torch.zeros(2, 2)}, name: value}, "in.pth")
    said = convert("in.pth", "out.safetensors", status=status)
    assert (name in messages(said, "outside_root")) == bool(status)


def test_a_recipe_serves_a_saving_without_masks_and_tied_head():
    table = torch.randn(3, 2)
    torch.save({"wte.weight": table, "lm_head.weight": table}, "with.pth")
    torch.save({"wte.weight": table}, "without.pth")
    options = recipe("drop: [lm_head.weight, h.<i>.attn.bias]")
    for source in ("without.pth", "with.pth"):
        convert(source, "out.safetensors", *options)
    convert("out.safetensors", "back.pth", *options, "--reverse")
    assert torch.equal(torch.load("back.pth")["wte.weight"], table)


@pytest.mark.parametrize(
    ("values", "rule", "status"),
    [
        ([1, 1e-10], "{from: w, to: [a, b], ops: [cast: float16, split: {dim: 0}]}", 1),
        ([1, 1e9], "{from: w, ops: [cast: float16, slice: {dim: 0, stop: 1}]}", 0),
    ],
)
def test_a_cast_is_judged_by_each_output(values, rule, status):
    save_file({"w": torch.tensor(values)}, "in.safetensors")
    assert (
        bool(messages(convert("in.safetensors", "out.pt", *recipe(rule), status=status), "values")) == status
    )


def test_a_damaged_view_is_found_though_its_neighbour_is_dropped():
    flat = torch.full((1010,), 1.5)
    torch.save({"a": flat[:1000], "b": flat[1000:]}, "in.pt")
    saved = bytearray(Path("in.pt").read_bytes())
    saved[saved.find(flat.numpy().tobytes()) + 402] ^= 0x40
    Path("in.pt").write_bytes(saved)
    assert messages(convert("in.pt", "out.safetensors", *recipe("drop: b"), status=1), "checksum")
