"""What else names a layer, a token or a label follows too, or stops the conversion."""

import json
import shutil
from pathlib import Path

import peft
import pytest
import timm
import torch
import transformers
from safetensors.torch import load_file
from support import convert, messages, refusal
from tiny_models import (
    DECODER,
    IDS,
    TEXT,
    VISION,
    changed,
    converted,
    cut,
    edit,
    loaded,
    outputs,
    randomised,
    read,
    saved,
    skip_layer,
)
from torch.testing import assert_close

pytestmark = pytest.mark.usefixtures("here", "one_thread")

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *(f"w{n}" for n in range(45))]
TABLES = "<k:model.embed_tokens|lm_head>.weight"


def tokenizer_of(words):
    return transformers.BertTokenizer(vocab={word: n for n, word in enumerate(words)})


def added(*tokens, status=0):
    Path("tokens.txt").write_text("\n".join(tokens))
    return converted("--add-tokens", "tokens.txt", status=status)


def adapted(name="llama", **settings):
    settings = {"r": 2, "target_modules": ["q_proj"], "init_lora_weights": False} | settings
    model = peft.get_peft_model(saved(name, "base"), peft.LoraConfig(**settings)).eval()
    model.save_pretrained("in")
    return model


@pytest.mark.parametrize(
    ("settings", "dropped"),
    [
        ({"alpha_pattern": {"model.layers.2.self_attn.q_proj": 40, "layers.1.self_attn.q_proj": 3}}, 1),
        ({"alpha_pattern": {r"^model\.layers\.3\.self_attn\.q_proj": 40, r".*\.2\..*q_proj": 20}}, 1),
        ({"rank_pattern": {"2.self_attn.q_proj": 4, "layers.0.self_attn.(q|v)_proj": 6}}, 1),
        ({"alpha_pattern": {r"layers\.(0|1)\.self_attn\.q_proj": 40}}, 3),
        ({"target_modules": ["layers.0.mlp.up_proj", "3.self_attn.q_proj"]}, 0),
        ({"target_modules": r".*layers\.2\.self_attn\.(q|v)_proj"}, 1),
        ({"target_modules": ["q_proj", "v_proj"], "exclude_modules": ["layers.2.self_attn.q_proj"]}, 0),
        ({"layers_to_transform": [2, 3]}, 0),
        ({"layers_to_transform": [1, 3]}, 1),
        ({"layers_to_transform": [0, 1]}, 3),
        ({"layers_to_transform": 2}, 1),
    ],
)
def test_an_adapter_loses_the_same_layers_as_its_base(settings, dropped):
    model = adapted(**settings)
    converted("--drop-layers", dropped)
    convert("base", "shorter/", "--drop-layers", dropped)
    result = peft.PeftModel.from_pretrained(loaded(transformers.LlamaForCausalLM, "shorter"), "out")
    assert set(peft.get_peft_model_state_dict(result)) == set(load_file("out/adapter_model.safetensors"))
    skip_layer(model.base_model.model.model.layers[dropped])
    assert_close(result(IDS).logits, model(IDS).logits)


@pytest.mark.parametrize(
    ("name", "pattern", "option"),
    [
        ("llama", r"layers\.(2|3)\.self_attn\.q_proj", "1"),
        ("llama", r"model.layers.[1-2].*", "1"),
        ("llama", r"layers.2.self_attn.q_proj|layers.3.self_attn.q_proj", "1"),
        ("llama", ".*s.{1}2.*", "1"),
        ("llama", ".*layers[.]2.*", "1"),
        ("bart", "layers.2.self_attn.q_proj", "encoder=1"),
    ],
)
def test_a_pattern_that_cannot_be_renumbered(name, pattern, option):
    adapted(name, alpha_pattern={pattern: 40})
    assert "alpha_pattern" in converted("--drop-layers", option, status=1)


def test_an_excluded_layer_leaves_no_trace_of_where_it_went():
    adapted(exclude_modules=["layers.3.self_attn.q_proj"])
    assert "exclude_modules has" in converted("--drop-layers", "1", status=1)


def test_a_partial_adapter_does_not_tell_the_depth():
    adapted(layers_to_transform=[0, 1])
    assert "count from 0" in refusal("convert", "in", "-o", "out/", "--drop-layers=-1:")


@pytest.mark.parametrize(
    ("class_name", "fields", "option"),
    [("DiffLlamaForCausalLM", DECODER, "1"), ("EsmcForMaskedLM", TEXT, "3")],
)
def test_code_that_binds_a_layer_to_its_place(class_name, fields, option):
    model = randomised(class_name, fields)
    assert f"model_type is {model.config.model_type}" in converted("--drop-layers", option, status=1)


def test_such_a_model_may_lose_its_last_layers():
    model = randomised("DiffLlamaForCausalLM", DECODER)
    converted("--drop-layers", "3")
    skip_layer(model.model.layers[3])
    assert_close(outputs(loaded(type(model))), outputs(model))


@pytest.mark.parametrize(
    "field", [{"skip_layers": [0, 2]}, {"skip_layers": [0, 1, 2, 3]}, {"insert_layer_id": 2}]
)
def test_unknown_numbers_of_layers(field):
    saved("llama", early_layers=[0], layer_widths=[64, 128], **field)
    [problem] = converted("--drop-layers", "1", status=1).splitlines()
    assert f"{next(iter(field))} may hold the numbers of layers" in problem


def test_layers_that_others_feed():
    import diffusers

    sizes = {"num_attention_heads": 2, "attention_head_dim": 6, "text_dim": 4, "freq_dim": 4, "ffn_dim": 8}
    model = diffusers.WanVACETransformer3DModel(
        in_channels=2, out_channels=2, num_layers=4, vace_layers=[0, 2], vace_in_channels=2, **sizes
    ).eval()
    model.save_pretrained("in")
    assert "vace_layers" in converted("--drop-layers", "blocks=2", status=1)
    converted("--drop-layers", "blocks=1")
    skip_layer(model.blocks[1])
    inputs = [
        torch.randn(1, 2, 1, 4, 4),
        torch.ones(1),
        torch.randn(1, 3, 4),
        None,
        torch.randn(1, 2, 1, 4, 4),
    ]
    assert_close(loaded(type(model))(*inputs).sample, model(*inputs).sample)


def test_text_layers_beside_towers_of_other_names():
    vision = VISION | {"model_type": "clip_vision_model"}
    model = randomised(
        "VideoLlavaForConditionalGeneration", {"text_config": DECODER, "vision_config": vision}
    )
    converted("--drop-layers", "language_model=1")
    skip_layer(model.model.language_model.layers[1])
    assert_close(loaded(type(model))(IDS).logits, model(IDS).logits)


def test_text_layers_beside_an_encoder_of_images():
    sizes = {"hidden_size": 16, "d_kv": 4, "d_ff": 8}
    text = sizes | {"num_layers": 3, "num_heads": 4, "vocab_size": 50}
    vision = sizes | {
        "num_hidden_layers": 3,
        "num_attention_heads": 4,
        "patch_embed_hidden_size": 4,
        "seq_len": 4,
    }
    model = randomised("Pix2StructForConditionalGeneration", {"text_config": text, "vision_config": vision})
    converted("--drop-layers", "decoder=1,encoder=1:")
    skip_layer(model.decoder.layer[1])
    del model.encoder.encoder.layer[1:]
    inputs = {"flattened_patches": torch.rand(1, 3, 6), "decoder_input_ids": IDS, "use_cache": False}
    assert_close(loaded(type(model))(**inputs).logits, model(**inputs).logits)


def test_groups_of_experts():
    sizes = {
        "q_lora_rank": 6,
        "kv_lora_rank": 6,
        "qk_rope_head_dim": 2,
        "qk_nope_head_dim": 2,
        "v_head_dim": 4,
    }
    experts = {"n_routed_experts": 8, "n_group": 2, "topk_group": 1, "num_experts_per_tok": 2}
    layers = {"num_hidden_layers": 2, "first_k_dense_replace": 1, "num_key_value_heads": 4}
    model = randomised(
        "DeepseekV3ForCausalLM", TEXT | sizes | experts | layers | {"moe_intermediate_size": 12}
    )

    def keeping(kept, **how):
        rules = [
            {"from": f"<k...>.experts.{was}.<r...>", "to": f"<k>.experts.{now}.<r>"}
            for now, was in enumerate(kept)
        ]
        rules += [{"drop": f"<k...>.experts.{was}.<r...>"} for was in range(8) if was not in kept]
        return changed(*rules, {"from": "<k...>.mlp.gate.<p>", "ops": [{"select": kept}]}, **how)

    assert "n_group is 2, and 7 experts" in keeping(list(range(7)), status=1)
    assert "would join another group" in keeping(list(range(6)), status=1)
    keeping([0, 1, 2, 4, 5, 6])
    model.model.layers[1].mlp.gate.e_score_correction_bias[[3, 7]] = -100
    assert_close(outputs(loaded(type(model))), outputs(model))


@pytest.mark.parametrize(
    "ops",
    [
        [{"select": [*range(20), 21, 20, *range(22, 50)]}],
        [{"select": list(range(49, -1, -1))}, {"scale": 3}, {"cast": "bfloat16"}],
        [{"pad": {"before": 2}}],
    ],
)
def test_rows_of_tokens_do_not_move_alone(ops):
    saved("llama")
    tokenizer_of(WORDS).save_pretrained("in")
    assert "still gives the former ids" in changed({"from": TABLES, "ops": ops}, status=1)


def test_rows_of_tokens_move_with_their_tokenizer():
    model = saved("llama")
    tokenizer_of(WORDS).save_pretrained("in")
    assert changed({"from": TABLES, "ops": [{"scale": 2}, {"select": [*range(49), 7]}]}) == ""

    order = [0, 1, 3, 2, *range(4, 50)]
    tokenizer_of([WORDS[n] for n in order]).save_pretrained("new")
    text = Path("new/tokenizer.json").read_text().replace("<", "<<")
    changed({"from": TABLES, "ops": [{"select": order}]}, files={"tokenizer.json": text})
    result = loaded(type(model))
    assert result.config.eos_token_id == result.generation_config.eos_token_id == 3
    assert_close(outputs(result, ids=torch.tensor(order)[IDS])[..., order], outputs(model))


@pytest.mark.parametrize("listed_in", ["tokenizer_config.json", "added_tokens.json"])
def test_a_token_that_only_another_file_lists(listed_in):
    saved("llama")
    tokenizer_of(WORDS[:40]).save_pretrained("in")
    if listed_in == "added_tokens.json":
        Path("in/added_tokens.json").write_text('{"<old>": 40}')
    else:
        edit("in/tokenizer_config.json", added_tokens_decoder={"40": {"content": "<old>", "special": True}})
    assert transformers.AutoTokenizer.from_pretrained("in").convert_tokens_to_ids("<old>") == 40
    added("<new>")
    assert transformers.AutoTokenizer.from_pretrained("out").convert_tokens_to_ids(["<old>", "<new>"]) == [
        40,
        41,
    ]

    edit("in/tokenizer_config.json", added_tokens_decoder={"9": {"content": "<renamed>"}})
    assert "disagree" in refusal("convert", "in", "-o", "other/", "--add-tokens", "tokens.txt")


def test_a_spare_row_that_has_a_use():
    model = saved("llama", pad_token_id=41)
    tokenizer_of(WORDS[:40]).save_pretrained("in")
    added("<a>")
    assert "pad_token_id is 41" in added("<a>", "<b>", status=1)
    changed(tokens=["<a>", "<b>"], config={"pad_token_id": 0})
    assert loaded(type(model)).generation_config.pad_token_id == 0


def test_a_vocabulary_that_two_configs_share():
    text = DECODER | {"num_hidden_layers": 1, "pad_token_id": 0}
    encoder = {"text_config": text, "vision_config": VISION, "mm_tokens_per_image": 4}
    model = randomised("T5Gemma2ForConditionalGeneration", {"encoder": encoder, "decoder": text})
    tokenizer_of(WORDS).save_pretrained("in")
    added("<a>")
    result = outputs(loaded(type(model)))
    assert result.shape[-1] == 51
    assert_close(result[..., :50], outputs(model))


def test_a_table_without_a_config():
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    table = modules.StaticEmbedding(tokenizer_of(WORDS).backend_tokenizer, embedding_dim=12)
    model = SentenceTransformer(modules=[table], device="cpu")
    model.save("in", create_model_card=False)
    assert "has 40 rows left" in changed(cut("embedding.weight", 40), status=1)
    changed(cut("embedding.weight", 4, 1))
    assert_close(SentenceTransformer("out", device="cpu").encode("w44 w3"), model.encode("w44 w3")[:4])


@pytest.mark.parametrize("then", [{"cast": "bfloat16"}, {"scale": 0.3}])
def test_labels_are_known_through_other_ops(then):
    model = saved("classifier")
    changed({"from": "classifier.<p>", "ops": [{"select": [1, 2, 0]}, then]})
    assert loaded(type(model)).config.id2label == {0: "maybe", 1: "oui é", 2: "no"}


def test_a_target_with_its_labels_in_another_order():
    model = saved("classifier")
    randomised(type(model).__name__, TEXT | {"id2label": {0: "oui é", 1: "no", 2: "maybe"}}, "target", seed=1)
    converted("--target", "target")
    result = loaded(type(model))
    assert result.config.id2label == model.config.id2label
    assert_close(outputs(result), outputs(model))

    reordered = {"from": "classifier.<p>", "ops": [{"select": [2, 0, 1]}]}
    assert changed(reordered, options=["--target", "target"]) == ""
    edit("target/config.json", id2label={"0": "yes", "1": "no", "2": "perhaps"})
    assert 'id2label has "no" as label 1' in converted("--target", "target", status=1)


def test_a_swapped_head_needs_its_class():
    saved("llama")
    swap = [
        {
            "from": "model.embed_tokens.weight",
            "to": "score.weight",
            "also": True,
            "ops": [{"select": [4, 5]}],
        },
        {"drop": "lm_head.weight"},
    ]
    assert "architectures is still" in changed(*swap, status=1)
    changed(*swap, config={"architectures": ["LlamaForSequenceClassification"]})
    assert outputs(loaded(getattr(transformers, read()["architectures"][0]))).shape == (1, 2)


def test_a_timm_model_names_its_ends():
    model = timm.create_model("repvit_m0_9", num_classes=3).eval()
    timm.models._hub.save_for_hf(model, "in", safe_serialization=True)
    first, last = model.pretrained_cfg["first_conv"], model.pretrained_cfg["classifier"]
    heads = [{"from": f"{name}.<p>", "ops": [{"select": [2, 0]}]} for name in last]
    changed(cut(f"{first}.weight", 2, 1), *heads)
    pixels = torch.randn(1, 3, 32, 32)
    pixels[:, 2] = 0
    result = timm.create_model("local-dir:out", pretrained=True).eval()
    assert_close(result(pixels[:, :2]), model(pixels)[:, [2, 0]])


@pytest.mark.parametrize(
    ("fields", "patch", "named"),
    [
        ({}, {"attention_bias": True}, "lacks model.layers.0.self_attn.q_proj.bias"),
        ({"attention_bias": True}, {"mlp_bias": True}, "lacks model.layers.0.mlp"),
        ({"attention_bias": True}, {"attention_bias": False}, "still has"),
        ({"attention_bias": True}, {"attention_bias.": None}, "to null, but the output still has"),
        ({"tie_word_embeddings": True}, {"tie_word_embeddings.": None}, "to null, but it must be true"),
        ({}, {"attention_bias.": None}, "needs true or false"),
        ({}, {"use_qkv_bias.": None}, "needs true or false"),
        ({}, {"hidden_size.": None}, "sets hidden_size to null"),
        ({}, {"hidden_act.": "gelu"}, "names no field"),
        ({"rope_parameters": {"rope_type": "linear", "factor": 2.0}}, {"rope_scaling": None}, "no effect"),
    ],
)
def test_a_patch_that_would_not_hold(fields, patch, named):
    saved("llama", **fields)
    assert named in changed(config=patch, status=1)


def test_a_closing_dot_writes_null_where_removing_gives_the_default():
    sizes = {"hidden_size": 16, "intermediate_size": 8, "num_attention_heads": 2, "num_key_value_heads": 2}
    config = transformers.MistralConfig(**sizes, num_hidden_layers=1, vocab_size=20, sliding_window=2)
    transformers.MistralForCausalLM(config).save_pretrained("in")
    changed(config={"sliding_window": None})
    assert loaded(transformers.MistralForCausalLM).config.sliding_window == 4096
    assert changed(config={"sliding_window.": None}) == "config.json: sliding_window was 2, and is now null"
    assert loaded(transformers.MistralForCausalLM).config.sliding_window is None


def test_a_patch_reaches_what_the_library_reads():
    model = saved("llama", rope_parameters={"rope_type": "default", "rope_theta": 77.0})
    changed(config={"rope_theta": 500.0, "eos_token_id": 9})
    result = loaded(type(model))
    assert (result.config.rope_parameters["rope_theta"], result.generation_config.eos_token_id) == (500, 9)

    edit("in/generation_config.json", eos_token_id=[2, 5])
    changed(config={"rope_scaling": {"rope_type": "linear", "factor": 2.0}, "eos_token_id": 9})
    result = loaded(type(model))
    assert result.config.rope_parameters == {"rope_type": "linear", "factor": 2, "rope_theta": 77}
    assert result.generation_config.eos_token_id == [9, 5]

    saved("gemma")
    assert "for each kind of layer" in changed(config={"rope_theta": 500.0}, status=1)


def test_an_image_takes_as_many_tokens_as_it_has_patches():
    vision = VISION | {"vision_use_head": False, "projection_dim": 16}
    fields = {"text_config": DECODER | {"vocab_size": 1300}, "vision_config": vision, "projection_dim": 16}
    tokenizer = tokenizer_of(WORDS)
    tokenizer.bos_token = "[CLS]"
    images = transformers.SiglipImageProcessor(size={"height": 16, "width": 16}, image_seq_length=16)
    processor = transformers.PaliGemmaProcessor(images, tokenizer)
    model = randomised(
        "PaliGemmaForConditionalGeneration", fields | {"image_token_index": processor.image_token_id}
    )
    processor.save_pretrained("in")
    resize = {"resize_pos_embed": {"grid": [6, 6], "prefix_tokens": 0}}
    changed({"from": "<k...>.position_embedding.weight", "ops": [resize]})
    inputs = type(processor).from_pretrained("out")(torch.zeros(3, 9, 9), "<image>w1", return_tensors="pt")
    assert (inputs.input_ids == processor.image_token_id).sum() == 36
    assert loaded(type(model))(**inputs).logits.isfinite().all()


@pytest.mark.parametrize(
    "stale",
    ["chat_template.jinja", "added_tokens.json", "modules.json", "additional_chat_templates/tools.jinja"],
)
def test_an_output_keeps_no_file_of_another_model(stale):
    saved("llama")
    converted()
    Path("out/notes.txt").write_text("mine")
    converted()
    Path("out", stale).parent.mkdir(exist_ok=True)
    Path("out", stale).write_text(json.dumps({}))
    assert stale in messages(convert("in", "out/", status=1), "other_weights")
    # Bare weights are meant for the files that are there.
    shutil.copy("in/model.safetensors", "bare.safetensors")
    convert("bare.safetensors", "out/")
