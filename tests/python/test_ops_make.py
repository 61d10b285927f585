"""Fresh values, judged by SciPy's distributions and by the layers that torch makes."""

import pytest
import torch
from op_cases import noise, save, write_recipe
from safetensors.torch import load_file
from scipy import stats
from support import assert_same_bits, convert


def initialised(folder, target, rules, header="", status=0):
    source = save({"old": noise(2, 3)}, folder / "source.safetensors")
    options = ["--target", save(target, folder / "target.safetensors")]
    options += [
        "--recipe",
        write_recipe(folder / "recipe.yaml", [*rules, "{drop: old, optional: true}"], header),
    ]
    report = convert(source, folder / "out.safetensors", *options, status=status)
    return report if status else load_file(folder / "out.safetensors")


@pytest.mark.parametrize(
    ("op", "distribution"),
    [
        ("normal: {std: 3, mean: -1}", stats.norm(-1, 3)),
        ("truncated_normal: {std: 1}", stats.truncnorm(-2, 2)),
        ("truncated_normal: {std: 2, mean: 1, low: 0, high: 7}", stats.truncnorm(-0.5, 3, 1, 2)),
        ("truncated_normal: {std: 1, low: 9, high: 10}", stats.truncnorm(9, 10)),
        ("init_by_layer", stats.truncnorm(-100, 100, 0, 0.02)),
    ],
)
def test_values_follow_their_distribution(tmp_path, op, distribution):
    target = {"fc.weight": torch.zeros(500, 600)}
    values = (
        initialised(tmp_path, target, [f"{{init: fc.weight, ops: [{op}]}}"])["fc.weight"].flatten().double()
    )
    low, high = distribution.support()
    assert low <= values.min() and values.max() <= high
    assert stats.kstest(values.numpy(), distribution.cdf).pvalue > 0.001
    assert abs(stats.pearsonr(values[1:], values[:-1]).statistic) < 0.01


def test_values_depend_on_seed_key_and_position_alone(tmp_path):
    def drawn(seed, **tensors):
        return initialised(tmp_path, tensors, ["{init: <k>, ops: [normal]}"], f"seed: {seed}\n")

    first = drawn(1, a=torch.zeros(1000), b=torch.zeros(1000))
    assert_same_bits(drawn(1, b=torch.zeros(2000))["b"][:1000], first["b"])
    assert_same_bits(drawn(1, b=torch.zeros(1000).half())["b"], first["b"].half())
    for other in (first["a"], drawn(2, b=torch.zeros(1000))["b"]):
        assert abs(stats.pearsonr(other, first["b"]).statistic) < 0.1


def test_layers_start_as_their_kind_does(tmp_path):
    norms = torch.nn.Sequential(torch.nn.BatchNorm2d(8), torch.nn.LayerNorm(8), torch.nn.GroupNorm(2, 8))
    fixed = norms.state_dict() | {
        "attn.in_proj_bias": torch.zeros(8),
        "LayerNorm_0.scale": torch.ones(8),
        "BatchNorm_0.mean": torch.zeros(8),
        "BatchNorm_0.var": torch.ones(8),
        "query.bias": torch.zeros(2, 4),
    }
    drawn = ["attn.in_proj_weight", "conv.weight", "Dense_0.kernel", "Embed_0.embedding"]
    target = {key: torch.full_like(t, 7) for key, t in fixed.items()} | dict.fromkeys(drawn, noise(64, 64))
    made = initialised(tmp_path, target, ["init: <k...>"])
    for key, tensor in fixed.items():
        assert_same_bits(made[key], tensor)
    for key in drawn:
        assert made[key].std() == pytest.approx(0.02, rel=0.05)


def test_a_layer_of_unknown_kind_is_a_problem(tmp_path):
    target = {
        "ls1.gamma": noise(8),
        "attn.relative_position_bias_table": noise(9, 2),
        "norm.weight": noise(2, 2),
    }
    problems = initialised(tmp_path, target, ["init: <k...>"], status=1)["problems"]
    assert {p["key"] for p in problems if "cannot be told" in p["message"]} == target.keys()


def test_padding_keeps_the_targets_own_precision(tmp_path):
    target = {"new": noise(5, 3)}
    rule = (
        "{from: old, to: new, ops: [cast: float16, pad: {before: 1, size: 5, with: target}, cast: float32]}"
    )
    made = initialised(tmp_path, target, [rule])["new"]
    target["new"][1:3] = load_file(tmp_path / "source.safetensors")["old"].half()
    assert_same_bits(made, target["new"])
