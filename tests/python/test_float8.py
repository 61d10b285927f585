"""`--quantize fp8`, judged by transformers' quantiser and by both ways in which it loads the result."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import gguf_models
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from support import PROJECT, assert_same_bits, convert, messages, refusal, run
from tiny_models import IDS, edit, loaded, read
from transformers.integrations import finegrained_fp8
from transformers.quantizers.quantizer_finegrained_fp8 import FineGrainedFP8HfQuantizer

pytestmark = pytest.mark.usefixtures("here", "one_thread")

KNOWN = json.loads((PROJECT / "resources/float8.json").read_text())["model_types"]
WITH_VISION = ["gemma3", "llava", "mistral3", "qwen2_5_vl", "qwen3_5", "qwen3_vl"]
# These exist only inside one of those.
INNER = ["qwen2_5_vl_text", "qwen3_vl_text"]
COMMON = ["llama", "mixtral", "qwen2_moe", "deepseek_v3", "gpt_neox", "gemma3"]
# A config takes those that it has.
SIZES = {
    **dict.fromkeys(["hidden_size", "word_embed_proj_dim", "q_lora_rank", "kv_lora_rank"], 128),
    **dict.fromkeys(["intermediate_size", "ffn_dim", "moe_intermediate_size"], 256),
    **dict.fromkeys(["num_hidden_layers", "depth", "num_attention_heads", "num_heads"], 2),
    **dict.fromkeys(["num_key_value_heads", "linear_num_key_heads", "linear_num_value_heads"], 2),
    **dict.fromkeys(["num_experts", "num_local_experts", "n_routed_experts", "moe_num_experts"], 4),
    **dict.fromkeys(["num_experts_per_tok", "moe_k"], 2),
    **dict.fromkeys(["n_group", "topk_group", "first_k_dense_replace"], 1),
    **dict.fromkeys(["head_dim", "qk_nope_head_dim", "qk_rope_head_dim", "v_head_dim"], 64),
    **{"shared_expert_intermediate_size": 128, "out_hidden_size": 128, "rotary_dim": 32, "vocab_size": 256},
    **{"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2},
}
PECULIAR = {
    "qwen2_5_vl_text": {"rope_parameters": {"rope_type": "default", "mrope_section": [8, 12, 12]}},
    **{
        name: {"layer_types": ["linear_attention", "full_attention"]}
        for name in ("qwen3_next", "qwen3_5_text", "qwen3_5_moe_text")
    },
}


def tiny_config(usual, **changes):
    names = {name: usual.attribute_map.get(name, name) for name in SIZES}
    fields = {own: SIZES[name] for name, own in names.items() if own in vars(usual)}
    for name in {"text_config", "vision_config"} & set(usual.sub_configs):
        fields[name] = tiny_config(getattr(usual, name))
    return type(usual)(**fields | PECULIAR.get(usual.model_type, {}) | changes)


def saved(model_type="llama", folder="in", dtype=torch.float32, **changes):
    auto = "AutoModelForImageTextToText" if model_type in WITH_VISION else "AutoModelForCausalLM"
    torch.manual_seed(0)
    config = tiny_config(transformers.AutoConfig.for_model(model_type), **changes)
    model = getattr(transformers, auto).from_config(config, dtype=dtype).eval()
    for parameter in model.parameters():
        parameter.data.normal_(mean=parameter.ndim == 1, std=0.1)
    model.save_pretrained(folder)
    return model


def tensors(folder):
    return {
        key: value for file in Path(folder).glob("*.safetensors") for key, value in load_file(file).items()
    }


def scaled(codes, scales):
    return codes.float() * scales.repeat_interleave(128, 0).repeat_interleave(128, 1)


def rounded_as_by_transformers(plain="in", quantised="out"):
    """Checks every tensor, and gives the values that those of `quantised` stand for."""
    config = transformers.FineGrainedFP8Config()
    quantiser = finegrained_fp8.Fp8Quantize(SimpleNamespace(quantization_config=config))
    written, values = tensors(quantised), tensors(plain)
    for key, value in values.items():
        parts = quantiser.convert({key: value}) if f"{key}_scale_inv" in written else {key: value}
        for name, part in parts.items():
            assert_same_bits(written.pop(name), part)
        values[key] = scaled(*parts.values()).to(value.dtype) if len(parts) == 2 else value
    assert not written
    return values


@torch.no_grad()
def logits(model):
    return model(IDS)[0]


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    """Loads with float8 modules, which transformers does only on a GPU. A plain product is their kernel."""

    def linear(inputs, codes, scales, _block, bias=None, *_, **__):
        return torch.nn.functional.linear(inputs, scaled(codes, scales), bias)

    def load(model_class, folder="out", **options):
        with monkeypatch.context() as patch:
            patch.setattr(FineGrainedFP8HfQuantizer, "validate_environment", lambda *_, **__: None)
            model, report = model_class.from_pretrained(
                folder, output_loading_info=True, experts_implementation="eager", device_map="cpu", **options
            )
        assert options or not any(report.values()), report
        return model.eval()

    monkeypatch.setattr(finegrained_fp8, "fp8_linear", linear)
    return load


def float8_keys(model):
    return {key for key, value in model.state_dict().items() if value.dtype == torch.float8_e4m3fn}


def assert_runs_right(model_class, as_on_a_gpu):
    shutil.copytree("in", "expected")
    save_file(rounded_as_by_transformers(), "expected/model.safetensors", {"format": "pt"})
    expected = logits(loaded(model_class, "expected"))
    torch.testing.assert_close(logits(loaded(model_class)), expected, atol=1e-4, rtol=1e-4)
    model = as_on_a_gpu(model_class)
    torch.testing.assert_close(logits(model), expected, atol=1e-4, rtol=1e-4)
    return model


@pytest.mark.parametrize(
    "model_type",
    [
        pytest.param(name, marks=[] if name in COMMON else pytest.mark.peers)
        for name in KNOWN
        if name not in INNER
    ],
)
def test_every_known_model_loads_and_runs(model_type, as_on_a_gpu):
    model_class = type(saved(model_type))
    assert not convert("in", "out/", "--quantize", "fp8")["warnings"]
    ours = float8_keys(assert_runs_right(model_class, as_on_a_gpu))
    own = as_on_a_gpu(model_class, "in", quantization_config=transformers.FineGrainedFP8Config())
    # Its modules are float8 even where its quantiser cannot make the scales.
    fitting = {key for key in float8_keys(own) if not any(n % 128 for n in own.state_dict()[key].shape[-2:])}
    assert ours == {key for key in fitting if not any(w in key for w in ("vision", "visual", "projector"))}


@pytest.mark.parametrize(
    ("model_type", "changes", "left", "severity"),
    [
        ("llama", {"num_key_value_heads": 1, "tie_word_embeddings": True}, "self_attn.k_proj", "notes"),
        ("llama", {"intermediate_size": 192}, "mlp.down_proj", "warnings"),
        ("mixtral", {"intermediate_size": 192}, "block_sparse_moe.experts", "warnings"),
    ],
)
def test_matrices_that_are_not_whole_blocks_stay(model_type, changes, left, severity, as_on_a_gpu):
    model = saved(model_type, **changes)
    said = convert("in", "out/", "--quantize", "fp8")
    assert any(f"model.layers.0.{left}" in entry["message"] for entry in said[severity])
    whole = assert_runs_right(type(model), as_on_a_gpu)
    body = as_on_a_gpu(type(model.model), dtype="auto")
    torch.testing.assert_close(logits(body), logits(whole.model))


def test_fused_experts_stay(as_on_a_gpu):
    model = saved("qwen3_moe")
    model.save_pretrained("in", save_original_format=False)
    assert "mlp.experts" in convert("in", "out/", "--quantize", "fp8")["warnings"][0]["message"]
    assert_runs_right(type(model), as_on_a_gpu)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_shards_and_the_way_back(dtype):
    model = saved(dtype=dtype)
    weights = tensors("in")
    weights["model.layers.0.mlp.up_proj.weight"][:128] = 0
    save_file(weights, "in/model.safetensors", {"format": "pt"})
    said = convert("in", "out/", "--quantize", "FP8", "--max-shard-size", "50KB")
    assert said["bytes"] == sum(value.nbytes for value in tensors("out").values())
    expected = rounded_as_by_transformers()
    assert {**read(), "quantization_config": None} == {**read("in/config.json"), "quantization_config": None}
    assert loaded(type(model)).dtype == dtype
    convert("out", "back/", "--dtype", str(dtype))
    assert read("back/config.json") == read("in/config.json")
    for key, value in tensors("back").items():
        assert_same_bits(value, expected[key])


def test_it_follows_a_recipe_an_adapter_and_a_merge():
    import peft

    model = saved(num_hidden_layers=3)
    config = peft.LoraConfig(r=4, target_modules=["q_proj", "down_proj"], init_lora_weights=False)
    peft.get_peft_model(model, config).save_pretrained("adapter")
    rule = {"from": "model.layers.0.self_attn.o_proj.weight", "ops": [{"permute": [1, 0]}]}
    Path("recipe.yaml").write_text(json.dumps({"tensorgraft": 1, "rules": [rule]}))
    run("convert", "in", "adapter", "-o", "tuned/")
    for command in (
        ["convert", "in", "--drop-layers", "1"],
        ["convert", "in", "--recipe", "recipe.yaml"],
        ["lora", "merge", "in", "adapter"],
        ["merge", "in", "tuned", "--method", "linear"],
    ):
        run(*command, "-o", "plain/", "--force")
        run(*command, "-o", "out/", "--force", "--quantize", "fp8")
        rounded_as_by_transformers("plain")
        assert read()["num_hidden_layers"] == read("plain/config.json")["num_hidden_layers"]
        assert "model.layers.1.mlp.down_proj.weight_scale_inv" in tensors("out")


def test_a_gguf_file_becomes_a_float8_folder():
    sizes = {"hidden_size": 128, "intermediate_size": 128, "num_key_value_heads": 4}
    convert(gguf_models.save("mixtral", "in", **sizes), "m.gguf")
    convert("m.gguf", "out/", "--quantize", "fp8")
    rounded_as_by_transformers()
    assert "model.layers.1.block_sparse_moe.experts.3.w2.weight_scale_inv" in tensors("out")
    loaded(transformers.MixtralForCausalLM)


def test_a_target_that_stores_float8_is_filled_by_quantising(as_on_a_gpu):
    saved(folder="other", dtype=torch.bfloat16)
    convert("other", "theirs/", "--quantize", "fp8")
    model = saved()
    said = convert("in", "out/", "--target", "theirs", "--quantize", "fp8")
    assert not said["warnings"]
    assert read()["quantization_config"] == read("theirs/config.json")["quantization_config"]
    convert("in", "direct/", "--quantize", "fp8")
    for key, value in tensors("direct").items():
        assert_same_bits(tensors("out")[key], value.to(tensors("theirs")[key].dtype))

    convert("in", "out/", "--target", "direct", "--quantize", "fp8", "--force")
    assert_runs_right(type(model), as_on_a_gpu)
    # What is float8 already is not rounded again.
    convert("out", "again/", "--target", "direct", "--quantize", "fp8")
    rounded_as_by_transformers("in", "again")
    convert("in", "plain/", "--target", "in", "--quantize", "fp8")
    rounded_as_by_transformers("in", "plain")


@pytest.mark.parametrize("source", ["in", "rounded"])
def test_a_target_whose_scales_are_powers_of_two_gets_such(as_on_a_gpu, source):
    """As DeepSeek V3.1 is stored. transformers rounds other scales on loading, and leaves their codes."""
    model = saved()
    for name in ("rounded", "theirs"):
        convert("in", f"{name}/", "--quantize", "fp8")
    config = read("theirs/config.json")
    config["quantization_config"]["scale_fmt"] = "ue8m0"
    Path("theirs/config.json").write_text(json.dumps(config))
    convert(source, "out/", "--target", "theirs", "--quantize", "fp8")

    stored = tensors(source)
    held = as_on_a_gpu(type(model)).state_dict()
    settings = transformers.FineGrainedFP8Config(scale_fmt="ue8m0")
    quantiser = finegrained_fp8.Fp8Quantize(SimpleNamespace(quantization_config=settings))
    keys = [key for key in stored if f"{key}_scale_inv" in held]
    assert len(keys) == 14
    for key in keys:
        plain = stored[key] if source == "in" else scaled(stored[key], stored[f"{key}_scale_inv"])
        values = scaled(held[key], held[f"{key}_scale_inv"].float())
        assert (values - plain).norm() < 0.04 * plain.norm()
        for name, part in quantiser.convert({key: plain}).items():
            assert torch.equal(tensors("out")[name].float(), part.float())

    said = convert(source, "stopped/", "--target", "theirs", status=1)
    assert "or --quantize fp8" in messages(said, "scaled_float8")
    for target in ("theirs", "rounded"):
        convert("out", "again/", "--target", target, "--force")
        again = tensors("again")
        for key, value in tensors("out").items():
            assert_same_bits(again[key], value)


def with_rule(rule):
    Path("r.yaml").write_text(json.dumps({"tensorgraft": 1, "rules": [rule]}))
    return "--recipe", "r.yaml"


def test_new_codes_are_not_written_beside_the_targets_scales():
    saved()
    convert("in", "theirs/", "--quantize", "fp8")
    keeping = with_rule({"keep": "<layer...>.weight_scale_inv"})
    said = convert("in", "out/", "--target", "theirs", "--quantize", "fp8", *keeping, status=1)
    assert "some parts from the source and others from the target" in messages(said, "part")


def test_scales_that_a_rule_names_must_be_powers_of_two_where_the_target_rounds(as_on_a_gpu):
    model = saved()
    for name in ("rounded", "theirs"):
        convert("in", f"{name}/", "--quantize", "fp8")
    settings = read("theirs/config.json")["quantization_config"]
    edit("theirs/config.json", quantization_config=settings | {"scale_fmt": "ue8m0"})
    convert("in", "powers/", "--target", "theirs", "--quantize", "fp8")
    # As DeepSeek's own files, which have no config.
    naming = with_rule({"from": "<layer...>.scale", "to": "<layer>.weight_scale_inv"})
    for name in ("rounded", "powers"):
        renamed = {key.replace("weight_scale_inv", "scale"): value for key, value in tensors(name).items()}
        save_file(renamed, f"{name}.safetensors")

    for options in ([], ["--quantize", "fp8"]):
        said = convert("rounded.safetensors", "out/", "--target", "theirs", *naming, *options, status=1)
        assert "not all powers of two" in messages(said, "scaled_float8") and not Path("out").exists()
    assert not convert("powers.safetensors", "out/", "--target", "theirs", *naming)["warnings"]
    held = as_on_a_gpu(type(model)).state_dict()
    for key, value in tensors("powers").items():
        assert torch.equal(held[key].float(), value.float())


def test_a_target_that_float8_cannot_fill_says_why():
    saved()
    save_file(tensors("in"), "bare.safetensors")
    said = convert("in", "out/", "--target", "bare.safetensors", "--quantize", "fp8", status=1)
    assert "gets its config from the target; bare.safetensors is not" in messages(said, "unsupported")

    convert("in", "theirs/", "--quantize", "fp8")
    weights = tensors("theirs")
    key = "model.layers.0.mlp.up_proj.weight_scale_inv"
    for other in (
        {key: weights[key].bfloat16()},
        {key.removesuffix("_scale_inv"): torch.zeros(256, 128, dtype=torch.float8_e5m2)},
    ):
        save_file(weights | other, "theirs/model.safetensors", {"format": "pt"})
        said = convert("in", "out/", "--target", "theirs", "--quantize", "fp8", status=1)
        assert "makes only E4M3 with a float32 scale" in messages(said, "scaled_float8")
    assert not Path("out").exists()


def problem(source="in", kind="unsupported"):
    said = convert(source, "stopped/", "--quantize", "fp8", status=1)
    assert not Path("stopped").exists()
    return messages(said, kind)


def test_quantised_weights_are_decoded_only_on_request():
    saved()
    convert("in", "once/", "--quantize", "fp8")
    assert "decode it with --dtype" in problem("once")
    convert("once", "plain/", "--dtype", "bfloat16")
    convert("once", "out/", "--dtype", "bfloat16", "--quantize", "fp8")
    rounded_as_by_transformers("plain")
    assert read()["quantization_config"] == read("once/config.json")["quantization_config"]


@pytest.mark.parametrize("value", [float("nan"), float("-inf")])
def test_a_value_without_a_scale_is_a_problem(value):
    saved()
    weights = tensors("in")
    weights["model.layers.1.mlp.up_proj.weight"][200, 5] = value
    save_file(weights, "in/model.safetensors", {"format": "pt"})
    assert problem(kind="values").startswith("model.layers.1.mlp.up_proj.weight: fp8 cannot scale")
    convert("in", "out/", "--quantize", "fp8", "--allow", "values")
    save_file({key: weight.nan_to_num(0, 0, 0) for key, weight in weights.items()}, "in/model.safetensors")
    rounded_as_by_transformers()


def test_models_for_which_it_cannot_be_right():
    saved("gpt2", "conv1d")
    assert 'model_type is "gpt2"' in problem("conv1d")
    saved(folder="narrow", hidden_size=192)
    assert "multiples of 128" in problem("narrow")
    saved()
    edit(quantization_config={"quant_method": "other"})
    assert "has a quantization_config already" in problem()
    Path("in/config.json").unlink()
    assert "not one model of transformers" in problem()


@pytest.mark.parametrize(
    ("name", "output", "cause"),
    [
        ("fp8", ["out.safetensors"], "end the output with /"),
        ("fp8", ["out.gguf"], "end the output with /"),
        ("fp8", ["out/", "--format", "orbax"], "give no --format"),
        ("q8_0", ["out/"], "only GGUF holds q8_0"),
        (
            "q3_k",
            ["out.gguf"],
            "no type 'q3_k'; GGUF takes q8_0, q6_k, q5_k_m, q4_k_m, q4_0, and a folder fp8",
        ),
    ],
)
def test_a_type_must_suit_the_output(name, output, cause):
    save_file({"w": torch.zeros(128, 128)}, "in.safetensors")
    assert cause in refusal("convert", "in.safetensors", "--quantize", name, "-o", *output)
