"""`lora merge`, judged by PEFT and diffusers, and its kernel by torch."""

import copy
import os
from pathlib import Path

import peft
import pytest
import torch
from lora_models import (
    adapted,
    assert_close,
    assert_loads_as,
    edit_config,
    files_of,
    llama,
    lora,
    lora_config,
    saved,
    saved_pipeline,
    trained,
)
from safetensors.torch import load_file, save_file
from support import messages, refusal, report, run

pytestmark = [pytest.mark.usefixtures("here", "one_thread"), pytest.mark.filterwarnings("ignore")]


@pytest.fixture(autouse=True)
def no_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.mark.parametrize(
    "second", [dict(use_rslora=True), dict(use_dora=True), dict(lora_bias=True, modules_to_save=["lm_head"])]
)
def test_each_adapter_has_its_strength(second):
    model = saved(llama(attention_bias=True))
    model.add_adapter("second", lora_config(r=2, target_modules=["q_proj", "k_proj"], **second))
    model.base_model.set_adapter("second")
    trained(model).save_pretrained("both")
    for layer in model.modules():
        if isinstance(layer, peft.tuners.lora.LoraLayer):
            layer.set_adapter(["default", "second"])
            layer.set_scale("default", -0.5)
            layer.set_scale("second", 0.7)
    sources = ["base", "adapter", "both/second"]
    lora("merge", *sources, "--strengths", "-0.5, 0.7", "-o", "out/", "--save-recipe", "r.yaml")
    assert_loads_as(model)
    run("convert", *sources, "--recipe", "r.yaml", "-o", "again/")
    assert files_of("again") == files_of("out")


def test_full_strength_is_what_convert_does_and_is_not_done_twice():
    saved(llama().bfloat16())
    assert not lora("merge", "base", "adapter", "-o", "out/", "--dry-run")["written"]
    lora("merge", "base", "adapter", "--strengths", "1", "-o", "out/")
    run("convert", "base", "adapter", "-o", "plain/")
    assert files_of("plain") == files_of("out")
    assert messages(lora("merge", "plain", "adapter", "-o", "twice/", status=1), "applied_twice")


def test_the_output_options_of_convert_apply():
    saved(llama(hidden_size=128, intermediate_size=128))
    options = ["--quantize", "fp8", "--max-shard-size", "100KB"]
    lora("merge", "base", "adapter", "-o", "out/", *options)
    run("convert", "base", "adapter", "-o", "plain/", *options)
    assert files_of("plain") == files_of("out")
    assert b"q_proj.weight_scale_inv" in files_of("out")["model.safetensors.index.json"]


def test_strengths_in_a_pipeline():
    pipeline = saved_pipeline()
    for name, is_dora in [("a", False), ("b", True)]:
        config = lora_config(target_modules=["to_q", "conv1"] if name == "a" else ["to_v"], use_dora=is_dora)
        unet = trained(peft.inject_adapter_in_model(config, copy.deepcopy(pipeline.unet)))
        layers = peft.get_peft_model_state_dict(unet)
        pipeline.save_lora_weights(name, unet_lora_layers=layers, unet_lora_adapter_metadata=config.to_dict())
    lora(
        "merge",
        "base",
        *[f"{name}/pytorch_lora_weights.safetensors" for name in "ab"],
        "--strengths",
        "0.3,1.5",
        "-o",
        "out/",
    )
    for name in "ab":
        pipeline.load_lora_weights(name, weight_name="pytorch_lora_weights.safetensors", adapter_name=name)
    pipeline.set_adapters(["a", "b"], [0.3, 1.5])
    inputs = torch.randn(1, 4, 8, 8), 3, torch.randn(1, 2, 8)
    assert_close(
        type(pipeline.unet).from_pretrained("out/unet")(*inputs).sample, pipeline.unet(*inputs).sample
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["base", "adapter", "--strengths", "1,2"], "2 strengths given for 1 adapter"),
        (["base", "adapter", "--strengths", "nan"], "takes numbers"),
        (["base", "adapter", "--strengths", "1,"], "takes numbers"),
        (["adapter", "base"], "name the base first"),
        (["base", "base"], "no adapter"),
        ([], "see `tensorgraft lora merge --help`"),
    ],
)
def test_slips_are_refused(arguments, cause):
    saved(llama())
    assert cause in refusal("lora", "merge", *arguments, "-o", "out/")


def test_a_rule_cannot_overlook_the_recipes_strength():
    saved(llama())
    halves = ", ".join(f"base_model.model.<m...>.lora_{half}.weight" for half in "AB")
    rule = f"{{from: [<m...>.weight, {halves}], ops: [merge_lora: 12]}}"
    Path("r.yaml").write_text(f"tensorgraft: 1\nstrengths: [0.5]\nrules: [{rule}]")
    said = report("convert", "base", "adapter", "--recipe", "r.yaml", "-o", "out/", status=1)
    assert "needs `strength: 0.5`" in messages(said, "adapter")


def save_layer(base, *halves):
    save_file({"fc.weight": base}, "base.safetensors")
    for at, (down, up) in enumerate(halves):
        tensors = {"lora_down.weight": down, "lora_up.weight": up, "alpha": torch.tensor(len(down))}
        save_file({f"lora_unet_fc.{name}": x for name, x in tensors.items()}, f"{at}.safetensors")
    return [
        "merge",
        "base.safetensors",
        *(f"{at}.safetensors" for at in range(len(halves))),
        "-o",
        "out.safetensors",
        "--force",
    ]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float64])
@pytest.mark.parametrize("shape", [(1, 1), (7, 15), (13, 529), (2203, 1031), (3, 1_000_003)])
def test_the_sum_is_rounded_once_whatever_the_shape(shape, dtype):
    """Every product and sum of these is exact in float32, so that there is one right result."""

    def eighths(*sizes):
        return torch.randint(-64, 64, sizes) / 8

    base = eighths(*shape).to(dtype)
    halves = [(eighths(rank, shape[1]), eighths(shape[0], rank)) for rank in (1, 3)]
    lora(*save_layer(base, *halves), "--strengths", "0.5,-2")
    (a, b), (c, d) = halves
    assert torch.equal(load_file("out.safetensors")["fc.weight"], (base + 0.5 * b @ a - 2 * d @ c).to(dtype))


@pytest.mark.parametrize(
    ("value", "half", "cause"),
    [(6e4, 100, "overflows"), (1, torch.nan, "NaN"), (1, 1e30, "infinity"), (-torch.inf, 1, "")],
)
@pytest.mark.parametrize("rank", [1, 513], ids=["own kernel", "LibTorch"])
def test_values_that_do_not_stay_finite_stop_it(value, half, cause, rank):
    halves = torch.full((rank, 20), float(half)), torch.full((8, rank), float(half))
    said = lora(*save_layer(torch.full((8, 20), value).half(), halves), status=1 if cause else 0)
    assert cause in messages(said, "values")


def test_libtorch_is_not_loaded():
    base = llama().bfloat16()
    saved(base, use_dora=True)
    adapted(base, target_modules=["embed_tokens", "q_proj"]).save_pretrained("other")
    loaded = run(
        "lora", "merge", "base", "adapter", "other", "-o", "out/", env=os.environ | {"LD_DEBUG": "files"}
    )
    assert "libc.so" in loaded.stderr and "libtorch" not in loaded.stderr


def test_diff_sees_the_alpha_of_dora():
    saved(llama(), use_dora=True)
    run("convert", "adapter", "-o", "other/")
    run("diff", "adapter", "other")
    edit_config("other/adapter_config.json", lora_alpha=6)
    run("diff", "adapter", "other", status=1)
