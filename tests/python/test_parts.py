"""A weight that is stored in parts is one weight, for every command. torch and its libraries judge."""

from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from support import assert_same_bits, convert, messages, report, run
from torch import nn
from torch.nn.utils import parametrizations, prune

pytestmark = [
    pytest.mark.usefixtures("here", "one_thread"),
    pytest.mark.filterwarnings("ignore::FutureWarning"),
]

CHANGES = {
    "plain": lambda layer: layer,
    "weight_g": nn.utils.weight_norm,
    "original0": parametrizations.weight_norm,
    "spectral": parametrizations.spectral_norm,
    "pruned": lambda layer: prune.l1_unstructured(layer, "weight", 0.5),
}


def network(kind, names=("first", "second")):
    model = nn.Sequential()
    model.add_module(names[0], CHANGES[kind](nn.Linear(4, 8)))
    model.add_module(names[1], CHANGES[kind](nn.Linear(8, 6)))
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(torch.randn_like(parameter) * 0.3)
    return model.eval()


def scaled_float8(weight):
    scale = weight.abs().amax(1, keepdim=True) / 448
    return {"l.weight": (weight / scale).to(torch.float8_e4m3fn), "l.weight_scale": scale}


def recipe(text):
    Path("r.yaml").write_text("tensorgraft: 1\n" + text)
    return "--recipe", "r.yaml"


@pytest.mark.parametrize(
    ("have", "want"),
    [
        ("weight_g", "plain"),
        ("spectral", "plain"),
        ("pruned", "plain"),
        ("weight_g", "original0"),
        ("plain", "original0"),
        ("pruned", "weight_g"),
        ("spectral", "spectral"),
    ],
)
def test_match_carries_the_function_between_ways_of_storing(have, want):
    torch.manual_seed(0)
    source, target = network(have), network(want, ("fc_first", "fc_second"))
    torch.save(source.state_dict(), "s.pt")
    torch.save(target.state_dict(), "t.pt")
    found = report("match", "s.pt", "t.pt", "-o", "r.yaml")
    assert {link["to"] for link in found["links"]} == set(target.state_dict())
    assert {key for link in found["links"] for key in link["from"]} == set(source.state_dict())
    assert not convert("s.pt", "o.pt", "--recipe", "r.yaml", "--target", "t.pt")["warnings"]
    target.load_state_dict(torch.load("o.pt"))
    x = torch.randn(3, 4)
    torch.testing.assert_close(target(x), source(x))


def test_match_says_that_a_quantised_target_cannot_be_made():
    save_file({"l.weight": torch.randn(8, 16)}, "s.safetensors")
    save_file(scaled_float8(torch.randn(8, 16)), "t.safetensors")
    found = report("match", "s.safetensors", "t.safetensors", "-o", "r.yaml", status=1)
    assert "l.weight_scale" in messages(found, "scaled_float8")


def test_a_quantised_weight_is_renamed_whole_and_comes_back():
    parts = scaled_float8(torch.randn(8, 16))
    save_file(parts, "s.safetensors")
    rules = recipe("rules: [{from: l.weight, to: a.b.weight}]")
    convert("s.safetensors", "o.safetensors", *rules)
    convert("o.safetensors", "back.safetensors", *rules, "--reverse")
    for key, value in parts.items():
        assert_same_bits(load_file("o.safetensors")["a.b" + key[1:]], value)
        assert_same_bits(load_file("back.safetensors")[key], value)


def test_inspect_lists_the_weight_and_its_json_is_a_target():
    parts = scaled_float8(torch.randn(8, 16))
    save_file(parts, "s.safetensors")
    (weight,) = report("inspect", "s.safetensors")["composites"]
    assert (weight["key"], weight["shape"], weight["parts"]) == ("l.weight", [8, 16], list(parts))
    assert "1 weight stored in parts" in run("inspect", "s.safetensors").stdout
    Path("shapes.json").write_text(run("inspect", "s.safetensors", "--json").stdout)
    convert("s.safetensors", "o.safetensors", "--target", "shapes.json")
    assert_same_bits(load_file("o.safetensors")["l.weight"], parts["l.weight"])


def test_diff_compares_a_quantised_model_with_its_original_by_value():
    torch.manual_seed(0)
    weight = torch.randn(8, 16)
    parts = scaled_float8(weight)
    error = (parts["l.weight"].float() * parts["l.weight_scale"] - weight).abs().max().item()
    save_file(parts, "q.safetensors")
    save_file({"l.weight": weight}, "w.safetensors")
    save_file({"m.weight": weight}, "m.safetensors")
    renaming = recipe("rules: [{from: m.weight, to: l.weight}]")
    for files in (("q.safetensors", "w.safetensors"), ("m.safetensors", "q.safetensors", *renaming)):
        (row,) = report("diff", *files, "--atol", error * 1.01)["tensors"]
        assert row["max_abs"] == pytest.approx(error)
        report("diff", *files, "--atol", error * 0.99, status=1)
    assert len(report("diff", "q.safetensors", "q.safetensors")["tensors"]) == 2


def test_an_older_weight_norm_equals_the_newer():
    torch.manual_seed(0)
    old, new = network("weight_g"), network("original0")
    new.load_state_dict(old.state_dict())
    torch.save(old.state_dict(), "old.pt")
    torch.save(new.state_dict(), "new.pt")
    assert report("diff", "old.pt", "new.pt")["agree"]


def test_the_marker_of_a_scaled_file_outlives_its_first_layer():
    layer = {"weight": torch.randn(8, 16).to(torch.float8_e4m3fn), "scale_weight": torch.tensor(0.02)}
    tensors = {f"model.{name}.{part}": value.clone() for name in "ab" for part, value in layer.items()}
    save_file(tensors | {"model.scaled_fp8": torch.zeros(0, dtype=torch.float8_e4m3fn)}, "s.safetensors")
    rules = recipe("rules: [{drop: model.a.weight}, {from: model.<k...>, to: <k>}]")
    convert("s.safetensors", "o.safetensors", *rules)
    assert set(load_file("o.safetensors")) == {"b.weight", "b.scale_weight", "scaled_fp8"}


def save_adapter(path, alpha=2.0, **further):
    halves = {"lora_down.weight": torch.ones(2, 16), "lora_up.weight": torch.ones(8, 2)}
    parts = halves | {"alpha": torch.tensor(alpha)} | further
    save_file({f"lora_unet_l.{name}": value for name, value in parts.items()}, path)


def test_an_adapter_is_not_merged_twice():
    save_file({"l.weight": torch.zeros(8, 16)}, "base.safetensors")
    save_adapter("a.safetensors")
    save_adapter("b.safetensors", alpha=4.0)
    report("convert", "base.safetensors", "a.safetensors", "-o", "once.safetensors")
    again = report("convert", "once.safetensors", "a.safetensors", "-o", "o.safetensors", status=1)
    assert messages(again, "applied_twice")
    report("convert", "once.safetensors", "b.safetensors", "-o", "o.safetensors")
    assert load_file("o.safetensors")["l.weight"].unique().tolist() == [6.0]


def test_diff_sees_the_magnitudes_of_dora():
    save_adapter("a.safetensors", dora_scale=torch.ones(8, 1))
    save_adapter("b.safetensors", dora_scale=torch.ones(8) * 2)
    report("diff", "a.safetensors", "b.safetensors", status=1)
