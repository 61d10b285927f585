"""The doubts of `tensorgraft match`: what they stop, and whether their alternatives hold the truth."""

import pytest
import torch
import yaml
from safetensors.torch import load_file, save_file
from support import convert, report, run


def saved(tensors, path):
    save_file({key: value.contiguous() for key, value in tensors.items()}, path)
    return path


def attention(name, parts, rows):
    return {f"l.0.{name}.{part}.weight": value for part, value in zip(parts, rows, strict=True)}


def halves(weight, head_size):
    return weight.reshape(-1, head_size // 2, 2, weight.shape[1]).transpose(1, 2).reshape(weight.shape)


def rival():
    a, b = torch.randn(2, 4, 6)
    return {"alpha.weight": a, "omega.weight": b}, {"one.weight": b, "two.weight": a}, "one.weight"


def square():
    weight = torch.randn(4, 4)
    return {"proj": weight}, {"proj.weight": weight.T}, "proj.weight"


def unequal_parts():
    q, k, v = torch.randn(16, 8).split([8, 4, 4])
    parts = attention("attn", "qkv", [q, k, v])
    return {"l.0.attn.mix.weight": torch.cat([k, q, v])}, parts, "l.0.attn.q.weight"


def up_before_gate():
    gate, up = torch.randn(2, 12, 8)
    fused = {"l.0.mlp.fc1.weight": torch.cat([up, gate])}
    return attention("mlp", ["gate", "up"], [gate, up]), fused, "l.0.mlp.fc1.weight"


def grouped_heads():
    q, k, v = torch.randn(32, 16).split([16, 8, 8])
    fused = torch.cat([part.reshape(2, -1, 16) for part in (q, k, v)], 1).reshape(32, 16)
    return (
        {"l.0.attn.query_key_value.weight": fused},
        attention("attn", "qkv", [q, k, v]),
        "l.0.attn.k.weight",
    )


def shards():
    q, k, v = torch.randn(3, 8, 8)
    fused = torch.cat([part.reshape(4, 2, 8) for part in (q, v, k)], 1).reshape(24, 8)
    rest = {"l.0.mlp.fc_in.weight": torch.randn(5, 8)}
    target = attention("attn", "qkv", [q, k, v]) | {"l.0.mlp.up.weight": torch.randn(5, 8)}
    return {"l.0.attn.qkv_proj.weight": fused} | rest, target, "l.0.attn.k.weight"


def rotary_in_a_fusion():
    q, k, v = torch.randn(32, 16).split([16, 8, 8])
    key = "l.0.self_attn.qkv_proj.weight"
    return (
        attention("attention", ["wq", "wk", "wv"], [q, k, v]),
        {key: torch.cat([halves(q, 4), halves(k, 4), v])},
        key,
    )


def gates():
    update, reset, new = torch.randn(3, 5, 4)
    source = {"gru/kernel": torch.cat([update, reset, new], 1)}
    return source, {"gru.weight": torch.cat([reset, update, new], 1).T}, "gru.weight"


def flipped_kernel():
    kernel = torch.randn(2, 2, 4, 4)
    return {"grow/kernel": kernel}, {"grow.weight": kernel.permute(2, 3, 0, 1).flip(2, 3)}, "grow.weight"


def rules_to_try(rule, link):
    for doubt in link["doubts"]:
        for other in doubt["alternatives"]:
            tried = {name: other.get(name, rule.get(name)) for name in ("from", "to", "ops")}
            if "order" in other:
                side = "from" if isinstance(rule["from"], list) else "to"
                tried[side] = [rule[side][part] for part in other["order"]]
            for head_size in other.get("head_sizes", [0]):
                yield {name: value for name, value in tried.items() if value}, head_size


@pytest.mark.parametrize(
    "case",
    [
        rival,
        square,
        unequal_parts,
        up_before_gate,
        grouped_heads,
        shards,
        rotary_in_a_fusion,
        gates,
        flipped_kernel,
    ],
)
def test_an_alternative_mends_a_wrong_guess(case, tmp_path):
    torch.manual_seed(0)
    weights, truth, key = case()
    source = saved({name: value.clone() for name, value in weights.items()}, tmp_path / "a.safetensors")
    target = saved(
        {name: torch.zeros(value.shape) for name, value in truth.items()}, tmp_path / "b.safetensors"
    )
    recipe, output = tmp_path / "recipe.yaml", tmp_path / "out.safetensors"
    found = report("match", source, target, "-o", recipe, status=1)
    link = next(link for link in found["links"] if link["to"] == key)
    rule = yaml.safe_load(recipe.read_text())["rules"][link["rule"]]

    def is_right(rule, head_size=0):
        text = {"tensorgraft": 1, "params": {"head_size": head_size}, "rules": [rule], "unmatched": "drop"}
        recipe.write_text(yaml.safe_dump(text, sort_keys=False))
        convert(source, output, "--recipe", recipe, "--allow", "doubt")
        return key in load_file(output) and torch.equal(load_file(output)[key], truth[key])

    assert not is_right(rule)
    assert any(is_right(*tried) for tried in rules_to_try(rule, link))


def test_a_doubt_stops_the_conversion_until_it_is_settled(tmp_path):
    source = saved({"proj": torch.randn(4, 4), "extra": torch.randn(3)}, tmp_path / "a.safetensors")
    target = saved({"proj.weight": torch.zeros(4, 4)}, tmp_path / "b.safetensors")
    recipe, output = tmp_path / "recipe.yaml", tmp_path / "out.safetensors"
    printed = run("match", source, target, "-o", recipe, status=1).stdout
    assert (
        "doubtful: proj -> proj.weight: the matrix is square" in printed
        and "or ops: [permute: [1, 0]]" in printed
    )
    assert "doubtful: drop extra" in printed and "unused: extra" in printed
    stopped = convert(source, output, "--recipe", recipe, status=1)
    assert {problem["kind"] for problem in stopped["problems"]} == {"doubt"} and not output.exists()

    lines = recipe.read_text().splitlines()
    recipe.write_text("\n".join(line for line in lines if "doubt:" not in line))
    assert not convert(source, output, "--recipe", recipe)["warnings"]
    assert list(load_file(output)) == ["proj.weight"]


def language_model(head):
    table = torch.randn(50, 8)
    heads = {"tied": table, "copied": table.clone(), "own": torch.randn(50, 8)}
    state = {"wte.weight": table, "ln_f.weight": torch.randn(8)}
    return state | ({"lm_head.weight": heads[head]} if head else {})


def matched(source, target, folder, *options, status):
    paths = folder / "source.pth", folder / "target.pth"
    torch.save(source, paths[0])
    torch.save(target, paths[1])
    recipe = folder / "recipe.yaml"
    found = report("match", *paths, "-o", recipe, "--force", *options, status=status)
    return found, [paths[0], folder / "out.pth", "--recipe", recipe, "--target", paths[1]]


@pytest.mark.parametrize(
    ("source", "target"),
    [
        (language_model("tied"), language_model(None)),
        (language_model("copied"), language_model(None)),
        (language_model("copied"), language_model("tied")),
        (language_model(None), language_model("tied")),
        (language_model(None) | {"position_ids": torch.arange(5), "epoch": 3}, language_model(None)),
        (language_model(None), language_model(None) | {"rotary.inv_freq": torch.rand(4)}),
        ({"model": language_model(None), "epoch": 3}, language_model(None)),
    ],
)
def test_status_zero_promises_a_quiet_conversion(source, target, tmp_path):
    _, conversion = matched(source, target, tmp_path, status=0)
    assert not convert(*conversion)["warnings"]


def test_two_weights_cannot_fill_one_tied_tensor(tmp_path):
    found, _ = matched(language_model("own"), language_model("tied"), tmp_path, status=1)
    assert [problem["kind"] for problem in found["problems"]] == ["untied"]


def test_only_a_named_root_is_written(tmp_path):
    source = {"model": language_model(None), "logit_scale": torch.tensor(4.6)}
    found, _ = matched(source, language_model(None), tmp_path, status=1)
    assert [problem["kind"] for problem in found["problems"]] == ["outside_root"]

    _, conversion = matched(source, language_model(None), tmp_path, "--allow", "outside_root", status=0)
    assert [problem["kind"] for problem in convert(*conversion, status=1)["problems"]] == ["outside_root"]

    _, conversion = matched(source, language_model(None), tmp_path, "--root", "model", status=0)
    assert not convert(*conversion)["warnings"]


def test_the_whole_file_brings_its_weights_and_leaves_its_optimizer(tmp_path):
    scale = {"logit_scale": torch.tensor(4.6)}
    optimizer = {"state": {0: {"step": torch.tensor(9.0), "exp_avg": torch.randn(7, 3)}}}
    source = {"model": language_model(None), "optimizer": optimizer} | scale
    _, conversion = matched(source, language_model(None) | scale, tmp_path, "--root", "/", status=0)
    assert not convert(*conversion)["warnings"]
