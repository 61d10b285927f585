"""A weight that is stored in parts is one weight, for every command. torch and its libraries judge."""

import copy
from collections import OrderedDict
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from support import assert_same_bits, convert, messages, report, run
from torch import nn
from torch.nn.utils import parametrizations, prune

pytestmark = [
    pytest.mark.usefixtures("here", "one_thread"),
    pytest.mark.filterwarnings("ignore"),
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


def kinds_of(said):
    return {problem["kind"] for problem in said["problems"]}


def language_model():
    """Its head is tied to its table."""
    model = nn.Sequential(OrderedDict(embed=nn.Embedding(9, 4), q=nn.Linear(4, 4)))
    model.add_module("lm_head", nn.Linear(4, 9, bias=False))
    model.lm_head.weight = model.embed.weight
    return model


def with_lora(model, path, *modules, has_config=True):
    """Adapts the model in place, and saves its whole state dict."""
    import peft

    config = peft.LoraConfig(r=2, lora_alpha=6, target_modules=list(modules), init_lora_weights=False)
    peft.inject_adapter_in_model(config, model)
    Path(path).parent.mkdir(exist_ok=True)
    torch.save(model.state_dict(), path)
    if has_config:
        config.save_pretrained(Path(path).parent)
    return model


def save_without_head(model, path):
    save_file({k: v for k, v in model.state_dict().items() if not k.startswith("lm_head")}, path)


TOKENS = torch.arange(9)


@pytest.mark.parametrize("is_copy", [False, True])
def test_a_head_that_is_tied_to_the_base_of_an_adapter_is_no_duplicate(is_copy):
    model = with_lora(language_model(), "s/whole.pt", "embed")
    if is_copy:
        torch.save({key: value.clone() for key, value in model.state_dict().items()}, "s/whole.pt")
    save_without_head(language_model(), "t.safetensors")
    said = convert("s/whole.pt", "o.safetensors", "--target", "t.safetensors", status=1)
    assert "lm_head.weight" in messages(said, "unused")


@pytest.mark.parametrize("modules", [["embed"], ["lm_head"], ["embed", "lm_head"]])
def test_a_tie_of_the_target_reaches_the_base_of_its_adapter(modules):
    source, target = language_model(), with_lora(language_model(), "t/whole.pt", *modules)
    save_without_head(source, "s.safetensors")
    convert("s.safetensors", "o.pt", "--target", "t/whole.pt")
    target.load_state_dict(torch.load("o.pt"))
    torch.testing.assert_close(target(TOKENS), source(TOKENS))


def test_a_plain_model_fills_an_adapted_one_whose_scale_is_unknown():
    source, target = language_model(), with_lora(language_model(), "t.pt", "q", has_config=False)
    torch.save(source.state_dict(), "s.pt")
    convert("s.pt", "o.pt", "--target", "t.pt")
    target.load_state_dict(torch.load("o.pt"))
    torch.testing.assert_close(target(TOKENS), source(TOKENS))


def test_the_targets_adapter_stays_only_where_a_rule_names_it():
    source, target = language_model(), with_lora(language_model(), "t/whole.pt", "q")
    torch.save(source.state_dict(), "s.pt")
    target.load_state_dict(
        {key.replace("q.", "q.base_layer."): value for key, value in source.state_dict().items()},
        strict=False,
    )
    adapted = target(TOKENS)
    for pattern, wanted in [("q.lora_<half>.<rest...>", adapted), ("<k...>", source(TOKENS))]:
        convert("s.pt", "o.pt", "--target", "t/whole.pt", *recipe(f"rules: [{{keep: {pattern}}}]"))
        target.load_state_dict(torch.load("o.pt"))
        torch.testing.assert_close(target(TOKENS), wanted)


def test_a_weight_is_initialised_though_the_rest_is_kept():
    torch.save(network("plain").state_dict(), "s.pt")
    target = network("weight_g")
    torch.save(target.state_dict(), "t.pt")
    fresh = "{drop: second.weight}, {init: second.weight, ops: [fill: 3]}"
    convert("s.pt", "o.pt", "--target", "t.pt", *recipe(f"rules: [{fresh}, {{keep: <k...>}}]"))
    target.load_state_dict(torch.load("o.pt"))
    target(torch.zeros(4))
    torch.testing.assert_close(target.second.weight, torch.full((6, 8), 3.0))


@pytest.mark.parametrize(
    "rules",
    [
        "{from: <m>.weight, ops: [negate]}",
        "{from: <m>.weight, to: x.<m>.kernel}",
        "{drop: [q.weight, lm_head.weight]}",
    ],
)
def test_a_rule_does_not_pass_over_a_weight_that_cannot_be_merged(rules):
    with_lora(language_model(), "s.pt", "q", has_config=False)
    said = convert("s.pt", "o.pt", *recipe(f"rules: [{rules}]"), status=1)
    assert "adapter_config.json" in messages(said, "part")
    convert("s.pt", "o.pt", *recipe("rules: [{from: <k...>, to: x.<k>}]"))


def test_an_adapter_that_cannot_be_merged_is_not_dropped_with_the_rest():
    model = with_lora(language_model(), "s.pt", "q", has_config=False)
    torch.save({k.replace(".base_layer", ""): v for k, v in model.state_dict().items()}, "old.pt")
    torch.save(language_model().state_dict(), "t.pt")
    rules = "rules: [{from: <m>.<p>}, {keep: <k...>}]\nunmatched: drop"
    for source in ("s.pt", "old.pt"):
        assert "part" in kinds_of(convert(source, "o.pt", "--target", "t.pt", *recipe(rules), status=1))

    save_file({"l.weight": torch.zeros(9, 16), "l.extra": torch.zeros(1)}, "base.safetensors")
    save_adapter("a.safetensors")
    command = "convert", "base.safetensors", "a.safetensors", "-o", "o.safetensors"
    rules = "rules: [{drop: l.extra}, {from: l.weight}]\nunmatched: drop"
    assert kinds_of(report(*command, *recipe(rules), status=1)) == {"adapter"}


def test_codes_are_not_moved_without_their_scales():
    parts = scaled_float8(torch.randn(8, 8))
    save_file(parts, "named.safetensors")
    save_file(parts | {"l.weight_offset": torch.zeros(8)}, "unknown.safetensors")
    turn = "{from: l.weight, ops: [permute: [1, 0]]}"
    respell = "{from: l.weight_scale, to: l.scale_weight}"
    for source, rules in [("named", f"{turn}, {respell}"), ("unknown", turn)]:
        said = convert(f"{source}.safetensors", "o.safetensors", *recipe(f"rules: [{rules}]"), status=1)
        assert "l.weight_scale" in messages(said, "part")


def test_a_weight_that_becomes_a_kernel_is_plain():
    model = with_lora(language_model(), "s/whole.pt", "q")
    convert("s/whole.pt", "o.pt", *recipe("rules: [{from: <m...>.weight, to: <m>.kernel}]"))
    made = torch.load("o.pt")
    assert set(made) == {"embed.kernel", "q.kernel", "q.bias", "lm_head.kernel"}
    torch.testing.assert_close(
        nn.functional.linear(torch.eye(4), made["q.kernel"], made["q.bias"]), model.q(torch.eye(4))
    )


def test_a_target_that_is_quantised_alike_gets_the_very_parts():
    parts = scaled_float8(torch.randn(8, 16))
    save_file(parts, "s.safetensors")
    cast = recipe("rules: [{from: <k...>, ops: [cast: bfloat16]}]")
    convert("s.safetensors", "o.safetensors", "--target", "s.safetensors", *cast)
    for key, value in parts.items():
        assert_same_bits(load_file("o.safetensors")[key], value)

    powers = parts["l.weight_scale"].to(torch.float8_e8m0fnu)
    save_file(parts | {"l.weight_scale": powers}, "t.safetensors")
    said = convert("s.safetensors", "o.safetensors", "--target", "t.safetensors", status=1)
    assert kinds_of(said) == {"scaled_float8"}


@pytest.mark.parametrize("kind", ["weight_g", "original0", "pruned"])
def test_a_weight_that_is_changed_in_place_loads_as_before(kind):
    model, x = network(kind), torch.randn(3, 4)
    torch.save(model.state_dict(), "s.pt")
    wanted = -model(x)
    convert("s.pt", "o.pt", *recipe("rules: [{from: second.<p>, ops: [negate]}]"))
    model.load_state_dict(torch.load("o.pt"))
    torch.testing.assert_close(model(x), wanted)


def test_one_layer_does_not_lose_its_spectral_norm_while_the_others_keep_theirs():
    torch.save(network("spectral").state_dict(), "s.pt")
    said = convert("s.pt", "o.pt", *recipe("rules: [{from: second.weight, ops: [negate]}]"), status=1)
    assert "second.weight" in messages(said, "part")
    convert("s.pt", "o.pt", *recipe("rules: [{from: <m>.weight, ops: [negate]}]"))


def test_a_reversal_without_a_stamp_undoes_the_ops_on_a_weight_in_parts():
    model, plain, x = network("plain"), network("plain"), torch.randn(3, 4)
    nn.utils.weight_norm(model.second)
    torch.save(model.state_dict(), "s.pt")
    convert("s.pt", "o.pt", "--reverse", *recipe("rules: [{from: <m>.weight, ops: [negate]}]"))
    with torch.no_grad():
        plain.load_state_dict(model.state_dict(), strict=False)
        plain.first.weight.copy_(-model.first.weight)
        plain.second.weight.copy_(-model.second.weight)
    model.load_state_dict(torch.load("o.pt"))
    torch.testing.assert_close(model(x), plain(x))


def test_diff_through_a_recipe_goes_by_the_values_of_a_weight_norm():
    normed = network("original0")
    torch.save(normed.state_dict(), "b.pt")
    plain = {
        f"x.{name}.{p}": getattr(layer, p)
        for name, layer in normed.named_children()
        for p in ("weight", "bias")
    }
    torch.save({key: value.detach() for key, value in plain.items()}, "a.pt")
    assert report("diff", "a.pt", "b.pt", "--atol", 1e-6, *recipe("rules: [{from: x.<k...>, to: <k>}]"))[
        "agree"
    ]


def test_an_adapted_model_matches_its_own_base():
    model = nn.Sequential(OrderedDict((f"fc{i}", nn.Linear(20 + i, 21 + i)) for i in range(6)))
    base = copy.deepcopy(model)
    torch.save(base.state_dict(), "base.pt")
    with_lora(model, "s/whole.pt", "fc2")
    found = report("match", "s/whole.pt", "base.pt", "-o", "r.yaml")
    assert {link["evidence"] for link in found["links"]} == {"names", "values"}
    convert("s/whole.pt", "o.pt", "--recipe", "r.yaml", "--target", "base.pt")
    base.load_state_dict(torch.load("o.pt"))
    x = torch.randn(3, 20)
    torch.testing.assert_close(base(x), model(x))


def test_the_mean_of_two_models_with_weight_norm_loads_as_they_do():
    models = [network("original0") for _ in range(3)]
    for name, model in zip("ab", models, strict=False):
        torch.save(model.state_dict(), f"{name}.pt")
    rules = recipe("rules: [{from: [a/<k...>, b/<k...>], to: <k>, ops: [combine: mean]}]")
    report("convert", "a=a.pt", "b=b.pt", "-o", "o.pt", *rules)
    models[2].load_state_dict(torch.load("o.pt"))
    torch.testing.assert_close(models[2].first.weight, (models[0].first.weight + models[1].first.weight) / 2)


def test_a_layer_inside_a_saved_module_is_renamed():
    copies = {"modules_to_save.default": torch.randn(3, 4), "original_module": torch.randn(3, 4)}
    torch.save({f"head.{name}.dense.weight": value for name, value in copies.items()}, "s.pt")
    convert("s.pt", "o.pt", *recipe("rules: [{from: head.dense.weight, to: head.fc.weight}]"))
    assert list(torch.load("o.pt")) == ["head.fc.weight"]
    assert_same_bits(torch.load("o.pt")["head.fc.weight"], copies["modules_to_save.default"])


def test_the_cache_scales_of_a_dropped_layer_go_with_it():
    layer = {"k_proj" + key[1:]: value for key, value in scaled_float8(torch.randn(8, 16)).items()}
    layer["k_scale"] = torch.ones(1)
    Path("s").mkdir()
    save_file({f"l.{i}.{k}": v.clone() for i in range(2) for k, v in layer.items()}, "s/model.safetensors")
    Path("s/config.json").write_text(
        '{"model_type": "x", "quantization_config": {"quant_method": "fp8", "kv_cache_scheme": {}}}'
    )
    assert "l.0.k_scale" in report("inspect", "s/model.safetensors")["composites"][0]["parts"]
    convert("s/model.safetensors", "o.safetensors", *recipe("rules: [{drop: l.1.<k...>}]"))
    assert set(load_file("o.safetensors")) == {f"l.0.{key}" for key in layer}
