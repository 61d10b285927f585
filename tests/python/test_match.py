"""`tensorgraft match`, judged by torch."""

import random
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file
from support import PROJECT, assert_same_bits, convert, refusal, report


def saved(tensors, path):
    save_file({key: value.contiguous().clone() for key, value in tensors.items()}, path)
    return path


@pytest.mark.parametrize(
    "name", ["vit_timm_to_transformers", "gpt2_to_linear_layers", "encoder_flax_to_torch", "golden_pvt"]
)
def test_the_two_models_agree(name, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, str(PROJECT / "tests" / "bench")])
    from match_judge import Pair, score_tensorgraft
    from match_pairs import PAIRS

    score = score_tensorgraft(Pair(PAIRS[name], tmp_path))
    assert score.right and score.sure == score.links and score.rules <= 15, score


def decoder(seed):
    torch.manual_seed(seed)
    shapes = {"embed.weight": (50, 16), "patch.weight": (16, 3, 3, 3), "norm.weight": (16,)}
    for i in range(2):
        shapes |= {f"l.{i}.{name}.weight": (16, 16) for name in ["q", "k", "v", "o"]}
        shapes |= {f"l.{i}.qkv.weight": (32, 16), f"l.{i}.qkv.bias": (32,), f"l.{i}.ln.weight": (16,)}
        shapes |= {f"l.{i}.e.{e}.{name}.weight": (24, 16) for e in range(3) for name in ["gate", "up"]}
    return {key: torch.randn(shape) for key, shape in shapes.items()}


def halves(weight, heads):
    return weight.reshape(heads, -1, 2, weight.shape[1]).transpose(1, 2).reshape(weight.shape)


def split_and_reorder(w, i):
    q, k, v = w.pop(f"l.{i}.qkv.weight").split([16, 8, 8])
    return [halves(q, 4), halves(k, 2), v, *w.pop(f"l.{i}.qkv.bias").split([16, 8, 8])]


def deinterleave(w, i):
    parts = w.pop(f"l.{i}.qkv.weight").reshape(2, 16, 16).split([8, 4, 4], dim=1)
    return [part.reshape(-1, 16).T for part in parts]


def fuse(w, i):
    q, k, v = (w.pop(f"l.{i}.{name}.weight") for name in "qkv")
    return [torch.cat([v.T, q.T * 0.25, k.T], dim=1)]


def interleave(w, i):
    return [
        torch.stack([w.pop(f"l.{i}.{name}.weight").reshape(4, 4, 16) for name in "qkv"], 1).reshape(48, 16)
    ]


def stack(w, i):
    return [torch.stack([w.pop(f"l.{i}.e.{e}.{name}.weight").T for e in range(3)]) for name in ["gate", "up"]]


def stack_and_fuse(w, i):
    return [
        torch.stack([torch.cat([w.pop(f"l.{i}.e.{e}.{n}.weight") for n in ["gate", "up"]]) for e in range(3)])
    ]


def transpose_and_shift(w, i):
    order = torch.randperm(16, generator=torch.Generator().manual_seed(i))
    q, o, ln, v = (w.pop(f"l.{i}.{name}.weight") for name in ["q", "o", "ln", "v"])
    return [q.T.reshape(16, 4, 4), o.T, ln + 1, v[order], v * 8]


def scrambled(weights, change, dtype):
    """What a conversion script might make of the weights, under names that say nothing."""
    rest = dict(weights)
    tensors = [
        rest.pop("patch.weight").permute(2, 3, 1, 0),
        *change(rest, 0),
        *change(rest, 1),
        *rest.values(),
    ]
    names = random.Random(0)
    return {"".join(names.choices("abcdef0123456789", k=10)): tensor.to(dtype) for tensor in tensors}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    "change", [split_and_reorder, deinterleave, fuse, interleave, stack, stack_and_fuse, transpose_and_shift]
)
def test_a_recipe_learned_from_values_converts_other_weights(change, dtype, tmp_path):
    example = saved(decoder(0), tmp_path / "example.safetensors")
    target = saved(scrambled(decoder(0), change, dtype), tmp_path / "target.safetensors")
    found = report("match", example, target, "-o", tmp_path / "recipe.yaml")
    assert not found["unused"] and all(link["evidence"] == "values" for link in found["links"])

    other = saved(decoder(1), tmp_path / "other.safetensors")
    convert(other, tmp_path / "out.safetensors", "--recipe", tmp_path / "recipe.yaml", "--target", target)
    made, expected = load_file(tmp_path / "out.safetensors"), scrambled(decoder(1), change, dtype)
    assert made.keys() == expected.keys()
    for key, value in expected.items():
        assert_same_bits(made[key], value)


def confidences(source, target, folder, *options, status):
    paths = saved(source, folder / "source.safetensors"), saved(target, folder / "target.safetensors")
    found = report("match", *paths, "-o", folder / "recipe.yaml", "--force", *options, status=status)
    return {link["to"]: (link["confidence"], *link["from"]) for link in found["links"]}


def test_values_outweigh_names_only_when_most_are_shared(tmp_path):
    source = decoder(0)
    swapped = source | {"l.0.q.weight": source["l.0.k.weight"], "l.0.k.weight": source["l.0.q.weight"]}
    assert confidences(source, swapped, tmp_path, status=0)["l.0.q.weight"] == ("sure", "l.0.k.weight")
    by_names = confidences(source, swapped, tmp_path, "--values", "never", status=0)
    assert by_names["l.0.q.weight"] == ("sure", "l.0.q.weight")
    accident = decoder(1) | {"l.0.q.weight": source["l.0.k.weight"]}
    assert confidences(source, accident, tmp_path, status=0)["l.0.q.weight"] == ("sure", "l.0.q.weight")


def test_a_tensor_that_differs_among_shared_values_is_in_doubt(tmp_path):
    source = decoder(0) | {"norm.weight": torch.ones(16)}
    found = confidences(source, source | {"norm.weight": torch.zeros(16)}, tmp_path, status=1)
    assert [key for key, (confidence, *_) in found.items() if confidence == "doubtful"] == ["norm.weight"]


def test_nothing_is_overwritten(tmp_path):
    source = saved(decoder(0), tmp_path / "a.safetensors")
    recipe = tmp_path / "recipe.yaml"
    recipe.write_text("mine")
    assert "--force" in refusal("match", source, source, "-o", recipe)
    assert "is also an input" in refusal("match", source, source, "-o", source, "--force")
    assert "--values takes" in refusal("match", source, source, "-o", recipe, "--force", "--values", "yes")
    assert recipe.read_text() == "mine" and len(load_file(source)) == len(decoder(0))
