"""Recipes that an earlier release's `match` wrote for synthetic pairs, and files that it stamped."""

import pytest
from safetensors.torch import load_file, save_file
from support import PROJECT, assert_same_bits, convert

DATA = PROJECT / "tests" / "data" / "released"


def quietly(*arguments):
    assert not convert(*arguments)["warnings"]


def assert_same_tensors(path, expected):
    actual, wanted = load_file(path), load_file(expected)
    assert actual.keys() == wanted.keys()
    for key, tensor in wanted.items():
        assert_same_bits(actual[key], tensor)


def problems_of(*arguments):
    return [problem["kind"] for problem in convert(*arguments, status=1)["problems"]]


@pytest.mark.parametrize("name", ["rest", "buffers", "head", "fused", "stacked"])
def test_a_matched_recipe_needs_no_flag(name, tmp_path):
    source, target = (DATA / f"{name}.{side}.safetensors" for side in ("source", "target"))
    job = [source, tmp_path / "out.safetensors", "--recipe", DATA / f"{name}.yaml"]
    quietly(*job, "--target", target)
    assert load_file(job[1]).keys() == load_file(target).keys()
    if name == "head":
        assert problems_of(*job) == ["no_match"], "without its target, the output would have no head"
    else:
        quietly(*job)


def test_a_matched_recipe_reverses_without_a_stamp(tmp_path):
    source, recipe = DATA / "rest.source.safetensors", ["--recipe", DATA / "rest.yaml"]
    convert(source, tmp_path / "out.pth", *recipe)
    quietly(tmp_path / "out.pth", tmp_path / "back.safetensors", *recipe, "--reverse")
    assert_same_tensors(tmp_path / "back.safetensors", source)


@pytest.mark.parametrize(
    ("name", "recipe"), [("fused", DATA / "fused.yaml"), ("vit", "timm-vit-to-transformers")]
)
def test_a_released_stamp_is_honoured(name, recipe, tmp_path):
    job = [DATA / f"{name}.stamped.safetensors", tmp_path / "back.safetensors", "--recipe", recipe]
    quietly(*job, "--reverse")
    assert_same_tensors(job[1], DATA / f"{name}.source.safetensors")
    assert "applied_twice" in problems_of(*job)


def test_beit_reverses_without_a_stamp(tmp_path):
    source, recipe = DATA.parent / "golden" / "beit-classification" / "source.pth", "beit-to-data2vec"
    convert(source, tmp_path / "out.pt", "--recipe", recipe)
    quietly(tmp_path / "out.pt", tmp_path / "back.safetensors", "--recipe", recipe, "--reverse")
    convert(source, tmp_path / "plain.safetensors")
    assert_same_tensors(tmp_path / "back.safetensors", tmp_path / "plain.safetensors")


def test_the_vit_recipes_fill_a_target_without_a_classifier(tmp_path):
    timm, transformers = DATA / "vit.source.safetensors", DATA / "vit.stamped.safetensors"
    for source, recipe, model in [
        (timm, "timm-vit-to-transformers", transformers),
        (transformers, "transformers-vit-to-timm", timm),
        (timm, "vit-resize", timm),
    ]:
        body = {key: t for key, t in load_file(model).items() if not key.startswith(("head.", "classifier."))}
        save_file(body, tmp_path / "target.safetensors")
        quietly(
            source,
            tmp_path / "out.safetensors",
            "--recipe",
            recipe,
            "--target",
            tmp_path / "target.safetensors",
        )
        assert_same_tensors(tmp_path / "out.safetensors", tmp_path / "target.safetensors")


def test_resizing_again_is_another_job(tmp_path):
    def resize(source, output, size):
        return source, tmp_path / output, "--recipe", "vit-resize", "--set", f"image_size={size}"

    once = tmp_path / "once.safetensors"
    quietly(*resize(DATA / "vit.source.safetensors", once, 6))
    quietly(*resize(once, "twice.safetensors", 8))
    assert problems_of(*resize(once, "twice.safetensors", 6)) == ["applied_twice"]
