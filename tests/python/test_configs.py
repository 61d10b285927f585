"""A folder's config follows its tensors, as the libraries that load it judge."""

import json
from pathlib import Path

import pytest
import timm
import torch
import transformers
from safetensors.torch import load_file, save_file
from support import convert, messages
from tiny_models import IDS, changed, converted, cut, edit, loaded, outputs, read, saved, skip_layer
from torch.testing import assert_close

pytestmark = pytest.mark.usefixtures("here", "one_thread")

NARROWER = [cut("<k...>.<x:gate|up>_proj.weight", 8), cut("<k...>.down_proj.weight", 8, 1)]
FEWER_HEADS = [
    cut("<k...>.q_proj.weight", 8),
    cut("<k...>.<x:k|v>_proj.weight", 4),
    cut("<k...>.o_proj.weight", 8, 1),
]
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "b"]
HEAD_FROM_EMBEDDING = {"from": "model.embed_tokens.weight", "to": "lm_head.weight", "also": True}


def test_dtype_follows_in_nested_configs_too():
    model = saved("clip")
    edit(text_config=read("in/config.json")["text_config"] | {"torch_dtype": "float32"})
    assert 'config.json: dtype was "float32", and is now "bfloat16"' in converted("--dtype", "bfloat16")
    assert read()["text_config"]["torch_dtype"] == "bfloat16"
    assert {parameter.dtype for parameter in loaded(type(model)).parameters()} == {torch.bfloat16}


def test_every_other_byte_stays():
    saved("llama")
    odd = '{"big": 1000000000000000019884624838656,\t"é": "\\u00e9 ü \\"}", "n": [NaN, -Infinity, 1e-05],'
    text = Path("in/config.json").read_text().replace("{", odd, 1).replace("\n", "\r\n").encode()
    Path("in/config.json").write_bytes(text)
    assert converted() == ""
    assert Path("out/config.json").read_bytes() == text
    converted("--dtype", "float16")
    assert Path("out/config.json").read_bytes() == text.replace(b'"float32"', b'"float16"')


def test_a_targets_config_follows_the_dtype():
    saved("llama")
    saved("llama", "target", rms_norm_eps=0.5)
    converted("--target", "target", "--dtype", "float16")
    assert read() == read("target/config.json") | {"dtype": "float16"}


def test_layers_in_another_order_keep_their_kind():
    model = saved("gemma")
    changed({"from": "model.layers.<i:int>.<k...>", "to": "model.layers.<3 - i>.<k>"})
    assert loaded(type(model)).config.layer_types == model.config.layer_types[::-1]


def test_layers_may_be_added():
    model = saved("moe")
    changed({"from": "model.layers.2.<k...>", "to": "model.layers.4.<k>", "also": True})
    assert loaded(type(model)).config.mlp_only_layers == [0, 2, 4]


def test_a_narrower_mlp():
    model = saved("llama")
    assert changed(*NARROWER) == "config.json: intermediate_size was 24, and is now 8"
    for layer in model.model.layers:
        layer.mlp.down_proj.weight.data[:, 8:] = 0
    assert_close(outputs(loaded(type(model))), outputs(model))


def test_fewer_heads_are_stated_where_shapes_do_not_tell():
    model = saved("llama")
    assert "num_attention_heads is in doubt" in changed(*FEWER_HEADS, status=1)
    edit(head_dim=None)
    changed(*FEWER_HEADS, config={"num_attention_heads": 2})
    for layer in model.model.layers:
        layer.self_attn.o_proj.weight.data[:, 8:] = 0
    assert_close(outputs(loaded(type(model))), outputs(model))


@pytest.mark.parametrize(
    ("name", "rules", "fields"),
    [
        ("gemma", FEWER_HEADS, {"num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 4}),
        ("llama", FEWER_HEADS[1:2], {"num_attention_heads": 4, "num_key_value_heads": 1}),
        (
            "llama",
            [cut("<k...>.<x:o|down>_proj.weight", 12), cut("<k...>", 12, -1)],
            {"hidden_size": 12, "head_dim": 4},
        ),
        ("llama", [cut("<k:model.embed_tokens|lm_head>.weight", 40)], {"vocab_size": 40}),
        (
            "moe",
            [{"drop": "<k...>.experts.3.<r...>"}, cut("<k...>.mlp.gate.weight", 3)],
            {"num_local_experts": 3},
        ),
        (
            "moe",
            [
                cut("<k...>.experts.<e>.<x:gate|up>_proj.weight", 4),
                cut("<k...>.experts.<e>.<x>.weight", 4, 1),
            ],
            {"moe_intermediate_size": 4, "intermediate_size": 24},
        ),
        ("gpt2", [cut("<k...>.c_fc.<p>", 20, -1), cut("<k...>.mlp.c_proj.weight", 20)], {"n_inner": 20}),
        ("gpt2", [cut("<k...>.wpe.weight", 10)], {"n_positions": 10}),
        (
            "bart",
            [cut("model.decoder.<k...>.fc1.<p>", 8), cut("model.decoder.<k...>.fc2.weight", 8, 1)],
            {"decoder_ffn_dim": 8, "encoder_ffn_dim": 24},
        ),
        ("bart", [cut("<k...>.embed_positions.weight", 12)], {"max_position_embeddings": 10}),
        ("t5", [cut("<k...>.relative_attention_bias.weight", 8)], {"relative_attention_num_buckets": 8}),
        ("clip", [cut("<k>_projection.weight", 4)], {"projection_dim": 4}),
        (
            "clip",
            [cut("vision_model.<k...>.fc1.<p>", 8), cut("vision_model.<k...>.fc2.weight", 8, 1)],
            {"vision_config.intermediate_size": 8, "text_config.intermediate_size": 24},
        ),
    ],
)
def test_sizes_follow(name, rules, fields):
    model = saved(name)
    changed(*rules)
    result = loaded(type(model))
    assert outputs(result).isfinite().all()
    for path, value in fields.items():
        section, _, field = path.rpartition(".")
        assert getattr(getattr(result.config, section, result.config), field) == value


@pytest.mark.parametrize(
    ("name", "rules", "patch", "named"),
    [
        ("llama", [{"drop": "model.layers.1.<k...>"}], {}, "num_hidden_layers cannot describe model.layers"),
        ("llama", [cut("model.layers.1.mlp.up_proj.weight", 8)], {}, "intermediate_size cannot be both"),
        ("llama", [cut("model.layers.1.self_attn.k_proj.weight", 4)], {}, "num_key_value_heads"),
        ("llama", [cut("model.embed_tokens.weight", 40)], {}, "vocab_size cannot be both"),
        ("llama", [cut("<k:model.embed_tokens|lm_head>.weight", 2)], {}, "eos_token_id is 2"),
        ("llama", [{"drop": "model.norm.weight"}], {"use_cache": False}, "model.norm.weight"),
        ("llama", [{"from": "<k...>.mlp.<r...>", "to": "<k>.ffn.<r>"}], {}, "model.layers.0.ffn"),
        (
            "llama",
            [{"from": "lm_head.weight", "to": "head.weight"}],
            {},
            "no place for 1 weight: head.weight",
        ),
        ("llama", [{"from": "<k...>.o_proj.weight", "ops": [{"unsqueeze": 0}]}], {}, "[1, 16, 16]"),
        ("llama", [], {"num_hidden_layers": 3}, "must be 4"),
        ("llama", [], {"vocab_size": None}, "removes vocab_size"),
        ("llama", [], {"num_attention_heads": 2}, "num_attention_heads to 2"),
        ("llama", [], {"dtype": "float16"}, 'must be "float32"'),
        ("llama", [], {"tie_word_embeddings": True}, "differs from model.embed_tokens.weight"),
        ("llama", [], {"unet/dropout": 0}, "none of the folder's configs"),
        ("llama", [], {"vocab_size.x": 0}, "no map"),
        ("gemma", [], {"tie_word_embeddings": False}, "must be true"),
        ("gemma", [], {"layer_types": ["full_attention"]}, "has 4 layers"),
        ("moe", [{"drop": "<k...>.experts.3.<r...>"}], {}, "experts cannot be both"),
        ("gemma", [{"from": "<k...>", "to": "model.<k>"}], {}, "model.model.embed_tokens.weight"),
        ("llama", [{"drop": "<k...>.o_proj.weight"}], {"attention_bias": False}, "o_proj.weight"),
        ("bert", [{"from": "<k...>", "to": "model.<k>"}], {}, "would ask for"),
        ("classifier", [{"drop": "classifier.bias"}], {}, "classifier.bias"),
        ("classifier", [], {"id2label": {"0": "a"}}, "has 3 labels"),
        ("vit", [], {"image_size": 32}, "64 patches"),
        ("vit", [cut("<k...>.position_embeddings", 13, 1)], {}, "image_size cannot be told"),
        ("clip", [{"drop": "vision_model.<k...>"}], {}, "vision_model."),
        (
            "t5",
            [{"from": "shared.weight", "to": "lm_head.weight", "also": True, "ops": [{"scale": 2}]}],
            {},
            "also changes the scale",
        ),
        (
            "bart",
            [{"from": "model.shared.weight", "to": "lm_head.weight", "also": True, "ops": [{"scale": 2}]}],
            {},
            "encoder.embed_tokens.weight",
        ),
    ],
)
def test_what_no_config_describes_stops(name, rules, patch, named):
    saved(name)
    assert named in changed(*rules, config=patch, status=1)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("name", "rules"),
    [
        ("bert", [{"drop": "cls.<k...>"}, {"from": "bert.<k...>", "to": "<k>"}]),
        ("classifier", [{"drop": ["classifier.<p>", "bert.pooler.<k...>"]}]),
        ("gpt2", [{"from": "transformer.<k...>", "to": "<k>"}]),
        ("dinov2", [{"from": "<k...>", "to": "dinov2.<k>"}]),
        ("classifier", [{"from": "<k...>", "ops": [{"scale": 0.5}]}]),
        ("gemma", [HEAD_FROM_EMBEDDING]),
    ],
)
def test_ordinary_jobs_leave_the_config_alone(name, rules):
    saved(name)
    assert changed(*rules) == ""
    assert Path("out/config.json").read_bytes() == Path("in/config.json").read_bytes()


def test_wrappers_may_go():
    model = saved("classifier")
    weights = load_file("in/model.safetensors")
    save_file({f"model._orig_mod.{key}": value for key, value in weights.items()}, "in/model.safetensors")
    changed({"from": "model._orig_mod.<k...>", "to": "<k>"})
    assert_close(outputs(loaded(type(model))), outputs(model))


def test_ties_follow_the_head():
    model = saved("gemma")
    changed(HEAD_FROM_EMBEDDING | {"ops": [{"scale": 2}]})
    assert read()["tie_word_embeddings"] is False
    assert_close(outputs(loaded(type(model))), 2 * outputs(model))

    Path("in").rename("first")
    Path("out").rename("in")
    changed({"drop": "lm_head.weight"})
    assert_close(outputs(loaded(type(model))), outputs(model))


def test_labels_keep_their_names():
    model = saved("classifier")
    changed({"from": "classifier.<p>", "ops": [{"select": [2, 0]}, {"pad": {"size": 4}}]})
    result = loaded(type(model))
    assert result.config.label2id == {"oui é": 0, "no": 1, "LABEL_2": 2, "LABEL_3": 3}
    assert_close(outputs(result)[:, :2], outputs(model)[:, [2, 0]])

    changed({"from": "classifier.<p>", "ops": [{"select": [2, 1, 0]}]})
    assert read()["id2label"] == {"0": "oui é", "1": "maybe", "2": "no"}

    changed(cut("classifier.<p>", 2), config={"id2label": {"0": "cat", "1": "dog"}})
    assert loaded(type(model)).config.label2id == {"cat": 0, "dog": 1}


@pytest.mark.parametrize("grid", [[6, 6], [2, 8]])
def test_image_size_follows_with_the_processor(grid):
    model = saved("vit")
    transformers.ViTImageProcessor(size={"height": 16, "width": 16}).save_pretrained("in")
    resize = {"resize_pos_embed": {"grid": grid, "prefix_tokens": 1}}
    changed({"from": "<k...>.position_embeddings", "ops": [resize]})
    pixels = transformers.ViTImageProcessor.from_pretrained("out")(torch.zeros(3, 9, 9), return_tensors="pt")
    assert list(pixels.pixel_values.shape[2:]) == [4 * side for side in grid]
    assert loaded(type(model))(**pixels).logits.isfinite().all()


def test_a_patch():
    model = saved("clip")
    said = changed(
        config={"text_config.hidden_act": "gelu", "vision_config": {"layer_norm_eps": 0.5}}
        | {"logit_scale_init_value": None, "my.own": [1, "é"]}
    )
    assert len(said.splitlines()) == 4
    expected = read("in/config.json") | {"my": {"own": [1, "é"]}}
    expected["text_config"]["hidden_act"] = "gelu"
    expected["vision_config"]["layer_norm_eps"] = 0.5
    del expected["logit_scale_init_value"]
    assert read() == expected
    loaded(type(model))
    assert "config" in messages(convert("in", "one.safetensors", "--recipe", "recipe.yaml"), "left_out")


def test_a_patch_settles_other_keys():
    model = saved("llama", attention_bias=True)
    assert "q_proj.bias" in changed({"drop": "<k...>.q_proj.bias"}, status=1)
    changed({"drop": "<k...>.bias"}, config={"attention_bias": False})
    loaded(type(model))


def test_a_patch_settles_a_lost_half():
    saved("t5")
    changed({"drop": "decoder.<k...>"}, config={"architectures": ["T5EncoderModel"]})
    loaded(transformers.T5EncoderModel)


def test_a_config_that_the_recipe_writes():
    model = saved("llama")
    files = {"config.json": "<merge(config, {'intermediate_size': 8})>"}
    changed(*NARROWER, files=files, config={"rms_norm_eps": 0.5}, dtype="float16")
    result = loaded(type(model))
    assert (result.dtype, result.config.rms_norm_eps) == (torch.float16, 0.5)
    assert "must be 8" in changed(*NARROWER, files=files, config={"intermediate_size": 9}, status=1)


def test_a_timm_model():
    arguments = {"embed_dim": 12, "depth": 3, "num_heads": 2, "img_size": 32, "num_classes": 3}
    model = timm.create_model("vit_tiny_patch16_224", **arguments).eval()
    timm.models._hub.save_for_hf(
        model, "in", {"label_names": ["a", "b", "c"]}, model_args=arguments, safe_serialization=True
    )
    changed({"drop": "blocks.2.<k...>"}, {"from": "head.<p>", "ops": [{"select": [2, 0]}]})
    result = timm.create_model("local-dir:out", pretrained=True).eval()
    del model.blocks[2]
    pixels = torch.randn(1, 3, 32, 32)
    assert_close(result(pixels), model(pixels)[:, [2, 0]])
    assert result.pretrained_cfg["label_names"] == ["c", "a"]

    converted("--recipe", "vit-resize", "--set", "image_size=[16, 64]", "--set", "new_head=true")
    result = timm.create_model("local-dir:out", pretrained=True)
    size = timm.data.resolve_model_data_config(result)["input_size"]
    assert result(torch.zeros(1, *size)).shape == (1, 12)
    assert torch.equal(result.pos_embed, load_file("out/model.safetensors")["pos_embed"])
    assert size == (3, 16, 64)


def test_an_adapters_rank_keeps_its_scale():
    import peft

    settings = peft.LoraConfig(r=2, lora_alpha=6, target_modules=["q_proj"], init_lora_weights=False)
    adapted = peft.get_peft_model(saved("llama", "base"), settings)
    adapted.save_pretrained("in")
    changed(
        {"from": "<k...>.lora_A.weight", "ops": [{"pad": {"size": 4}}]},
        {"from": "<k...>.lora_B.weight", "ops": [{"pad": {"size": 4, "dim": 1}}]},
    )
    assert Path("out/adapter_model.safetensors").exists()
    result = peft.PeftModel.from_pretrained(loaded(transformers.LlamaForCausalLM, "base"), "out")
    assert result.peft_config["default"].r == 4
    assert_close(result(IDS).logits, adapted(IDS).logits)


def test_a_sentence_transformer():
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    saved("classifier", "bert")
    transformers.BertTokenizer(vocab={word: n for n, word in enumerate(WORDS)}).save_pretrained("bert")
    parts = [modules.Transformer("bert", max_seq_length=20), modules.Pooling(16), modules.Dense(16, 8)]
    model = SentenceTransformer(modules=parts, device="cpu")
    model.save("in", create_model_card=False)
    changed(cut("2_Dense/linear.<p>", 4), cut("<k...>.position_embeddings.weight", 10))
    result = SentenceTransformer("out", device="cpu")
    assert_close(result.encode("a b a"), model.encode("a b a")[:4])
    assert result.encode("a " * 30).shape == (4,)


def test_a_pipeline_component_by_component():
    import diffusers

    transformer = diffusers.DiTTransformer2DModel(2, 4, num_layers=3, sample_size=4, num_embeds_ada_norm=4)
    vae = diffusers.AutoencoderKL(block_out_channels=[4], norm_num_groups=2)
    diffusers.DiTPipeline(transformer, vae, diffusers.DDIMScheduler()).save_pretrained("in")
    changed({"drop": "transformer/transformer_blocks.2.<k...>"}, config={"vae/scaling_factor": 0.5})
    loaded(type(transformer), "out/transformer")
    pipeline = diffusers.DiTPipeline.from_pretrained("out")
    assert (len(pipeline.transformer.transformer_blocks), pipeline.vae.config.scaling_factor) == (2, 0.5)
    assert "subfolder" in changed(config={"scaling_factor": 0.5}, status=1)


@pytest.fixture
def float8(here):
    """A model whose layers are stored as float8 with a scale, but for the last, and its decoded twin."""
    model = saved("llama")
    weights = load_file("in/model.safetensors")
    for name, module in model.named_modules():
        if name.endswith("_proj") and "layers.3" not in name:
            weights[f"{name}.weight"] = (module.weight.data * 4).to(torch.float8_e4m3fn)
            weights[f"{name}.weight_scale_inv"] = torch.full((1, 1), 0.25)
            module.weight.data = weights[f"{name}.weight"].float() / 4
    save_file(weights, "in/model.safetensors", {"format": "pt"})
    settings = {"quant_method": "fp8", "weight_block_size": [128, 128]}
    edit(quantization_config=settings | {"modules_to_not_convert": ["lm_head", "model.layers.3"]})
    Path("in/quantize_config.json").write_text(json.dumps(settings))
    return model


def test_a_decoded_model_is_no_longer_called_quantised(float8):
    assert "quantization_config" in converted("--dtype", "float32")
    assert not Path("out/quantize_config.json").exists()
    assert_close(outputs(loaded(type(float8))), outputs(float8))


def test_a_model_is_decoded_and_shortened_at_once(float8):
    converted("--dtype", "float32", "--drop-layers", "1")
    assert "quantization_config" not in read()
    skip_layer(float8.model.layers[1])
    assert_close(outputs(loaded(type(float8))), outputs(float8))


def test_a_quantised_model_stays_whole(float8):
    edit("in/quantize_config.json", ignore=[r"re:.*layers\.3\..*", "layers.1.mlp", "mtp.layers.3"])
    converted("--drop-layers", "1")
    assert read()["quantization_config"]["modules_to_not_convert"] == ["lm_head", "model.layers.2"]
    assert read("out/quantize_config.json")["ignore"] == [r"re:.*layers\.2\..*", "mtp.layers.3"]
    one = {"from": ["<k...>.q_proj.weight", "<k...>.q_proj.weight_scale_inv"], "when": "'3' not in k"}
    assert "plain weights are quantised" in changed(one | {"ops": [{"dequantize": {"block": 128}}]}, status=1)
    assert "still quantised" in changed(config={"quantization_config": None}, status=1)


def test_a_patch_does_not_change_how_quantised_weights_are_read(float8):
    for name, value in {"scale_fmt": "ue8m0", "weight_block_size": [64, 64], "quant_method": None}.items():
        said = changed(config={"quantization_config": {name: value}}, status=1)
        assert f"changes quantization_config.{name}, by which" in said
    harmless = {"weight_block_size": [128, 128], "modules_to_not_convert.0": "^lm_head", "dequantize": True}
    changed(config={"quantization_config": harmless})
    assert_close(outputs(loaded(type(float8))), outputs(float8))
