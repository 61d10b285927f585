"""Tiny models with adapters, for the tests of adapters and of `lora`."""

import copy
import json
from pathlib import Path

import peft
import torch
import transformers
from support import files_in, report

IDS = torch.arange(3, 15)[None]
load_lm = transformers.AutoModelForCausalLM.from_pretrained


def trained(model):
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.add_(torch.randn_like(parameter) * 0.1)
    return model.eval()


def llama(**changes):
    fields = dict(vocab_size=40, hidden_size=16, intermediate_size=24, num_hidden_layers=2)
    fields |= dict(num_attention_heads=4, num_key_value_heads=2, tie_word_embeddings=False)
    return trained(transformers.LlamaForCausalLM(transformers.LlamaConfig(**fields | changes)))


def lora_config(**changes):
    return peft.LoraConfig(**dict(r=4, lora_alpha=12, target_modules=["q_proj", "v_proj"]) | changes)


def adapted(base, **changes):
    return trained(peft.get_peft_model(copy.deepcopy(base), lora_config(**changes)))


def saved(base, **changes):
    """Writes `base` and `adapter`, and returns the model that they make."""
    base.save_pretrained("base")
    model = adapted(base, **changes)
    model.save_pretrained("adapter")
    return model


def edit_config(path="adapter/adapter_config.json", **changes):
    Path(path).write_text(json.dumps(json.loads(Path(path).read_text()) | changes))


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


def assert_loads_as(model, folder="out"):
    loaded, found = load_lm(folder, output_loading_info=True)
    assert not found["missing_keys"] and not found["unexpected_keys"]
    assert_close(loaded(IDS).logits, model(input_ids=IDS).logits)


def saved_pipeline():
    """Writes `base`."""
    import diffusers

    unet = diffusers.UNet2DConditionModel(
        block_out_channels=(8, 8),
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
        cross_attention_dim=8,
        attention_head_dim=2,
        norm_num_groups=4,
    )
    config = transformers.CLIPTextConfig(
        vocab_size=40, hidden_size=8, intermediate_size=12, num_hidden_layers=1, num_attention_heads=2
    )
    parts = dict(unet=unet, text_encoder=transformers.CLIPTextModel(config))
    parts["scheduler"] = diffusers.DDIMScheduler(steps_offset=1, clip_sample=False)
    absent = dict.fromkeys(["vae", "tokenizer", "safety_checker", "feature_extractor"])
    made = diffusers.StableDiffusionPipeline(**parts, **absent, requires_safety_checker=False)
    made.save_pretrained("base")
    return made


def lora(*arguments, status=0):
    said = report("lora", *arguments, status=status)
    assert status or "--allow" in arguments or not said["warnings"]
    return said


def files_of(folder):
    return {name: Path(folder, name).read_bytes() for name in files_in(folder)}


def with_adapter(base, folder="out"):
    """As PEFT loads it, which passes over keys that are missing or find no place."""
    model = peft.PeftModel(copy.deepcopy(base), peft.LoraConfig.from_pretrained(folder))
    found = model.load_adapter(folder, "default")
    assert not found.missing_keys and not found.unexpected_keys
    return model.eval()
