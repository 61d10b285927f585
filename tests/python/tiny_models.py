"""Tiny models of transformers in folders, and what it takes to judge a changed one."""

import json
from pathlib import Path

import torch
import transformers
from support import convert, messages

SIZES = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 4, "num_attention_heads": 4}
TEXT = {**SIZES, "vocab_size": 50, "max_position_embeddings": 20, "bos_token_id": 1, "eos_token_id": 2}
DECODER = {**TEXT, "num_key_value_heads": 2, "head_dim": 4}
VISION = {**SIZES, "image_size": 16, "patch_size": 4}
SIDES = {"layers": 4, "attention_heads": 4, "ffn_dim": 24}
MODELS = {
    "llama": ("LlamaForCausalLM", DECODER),
    "qwen": (
        "Qwen2ForCausalLM",
        {**DECODER, "use_sliding_window": True, "sliding_window": 2, "max_window_layers": 2},
    ),
    "gemma": (
        "Gemma3ForCausalLM",
        {**DECODER, "sliding_window": 2, "layer_types": ["sliding_attention", "full_attention"] * 2},
    ),
    "moe": (
        "Qwen3MoeForCausalLM",
        {**DECODER, "num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 8}
        | {"mlp_only_layers": [0, 2]},
    ),
    "gpt2": (
        "GPT2LMHeadModel",
        {"n_embd": 16, "n_layer": 4, "n_head": 4, "n_positions": 20, "vocab_size": 50}
        | {"bos_token_id": 1, "eos_token_id": 2},
    ),
    "mpt": ("MptForCausalLM", {"d_model": 16, "n_layers": 4, "n_heads": 4, "vocab_size": 50}),
    "esm": ("EsmForMaskedLM", {**TEXT, "pad_token_id": 0}),
    "bert": ("BertForMaskedLM", TEXT),
    "classifier": ("BertForSequenceClassification", {**TEXT, "id2label": {0: "no", 1: "maybe", 2: "oui é"}}),
    "t5": (
        "T5ForConditionalGeneration",
        {"d_model": 16, "d_kv": 4, "d_ff": 24, "num_layers": 4, "num_heads": 4, "vocab_size": 50},
    ),
    "bart": (
        "BartForConditionalGeneration",
        {"d_model": 16, "vocab_size": 50, "max_position_embeddings": 20}
        | {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in SIDES.items()},
    ),
    "vit": ("ViTForImageClassification", VISION),
    "dinov2": ("Dinov2Model", {**VISION, "out_indices": [1, 4]}),
    "clip": ("CLIPModel", {"text_config": TEXT, "vision_config": VISION, "projection_dim": 8}),
    "swin": (
        "SwinForImageClassification",
        {"image_size": 16, "patch_size": 2, "embed_dim": 8, "depths": [4, 2], "num_heads": [2, 2]}
        | {"window_size": 2},
    ),
}
IDS = torch.tensor([[1, 7, 30, 9, 4, 11, 2]])


def saved(name, folder="in", **changes):
    class_name, fields = MODELS[name]
    return randomised(class_name, {**fields, **changes}, folder)


def randomised(class_name, fields, folder="in", seed=0):
    """Saves a model whose every weight is random, so that none can be lost unnoticed."""
    model_class = getattr(transformers, class_name)
    torch.manual_seed(seed)
    model = model_class(model_class.config_class(**fields)).eval()
    for parameter in model.parameters():
        parameter.data.normal_(std=0.3)
    model.save_pretrained(folder)
    return model


def loaded(model_class, folder="out"):
    model, report = model_class.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values()), report
    return model.eval()


@torch.no_grad()
def outputs(model, image_size=(16, 16), ids=IDS):
    pixels = torch.randn(1, 3, *image_size, generator=torch.Generator().manual_seed(1)).to(model.dtype)
    if model.config.model_type == "clip":
        return model(input_ids=ids, pixel_values=pixels).logits_per_image
    if model.main_input_name == "pixel_values":
        return model(pixels)[0]
    return model(ids, **({"decoder_input_ids": ids} if model.config.is_encoder_decoder else {}))[0]


def skip_layer(layer):
    """Makes a layer hand on its input, with whatever else it returns."""
    layer.register_forward_hook(
        lambda _, inputs, result: (inputs[0], *result[1:]) if isinstance(result, tuple) else inputs[0]
    )


def read(path="out/config.json"):
    return json.loads(Path(path).read_text())


def edit(path="in/config.json", **fields):
    """None removes a field."""
    kept = {name: value for name, value in read(path).items() if name not in fields}
    Path(path).write_text(json.dumps(kept | {name: v for name, v in fields.items() if v is not None}))


def changed(*rules, status=0, options=(), **output):
    """Converts in/ to out/, and returns what was said of the configs."""
    Path("recipe.yaml").write_text(json.dumps({"tensorgraft": 1, "rules": rules, "output": output}))
    return converted("--recipe", "recipe.yaml", *options, status=status)


def converted(*options, status=0):
    said = convert("in", "out/", *options, status=status)
    assert {problem["kind"] for problem in said["problems"]} <= {"config"}, said["problems"]
    assert not said["warnings"]
    return messages({**said, "notes": []} if status else said, "config")


def cut(pattern, stop, dim=0):
    return {"from": pattern, "ops": [{"slice": {"dim": dim, "stop": stop}}]}
