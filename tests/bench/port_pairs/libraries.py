"""Settings and tiny language models for transformers."""

from transformers import AutoConfig, AutoModelForCausalLM

from .pair import VOCABULARY, causal

SWIN = {"patch_size": 2, "embed_dim": 32, "depths": [2, 1], "num_heads": [2, 4], "window_size": 4}
TOKENS = {"vocab_size": VOCABULARY, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}


def language_model(kind, **settings):
    return AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **TOKENS, **settings))


def library(kind, **settings):
    return causal(language_model(kind, **settings))


def rotary(kind, width, inner, heads, share=None, layers=2, **settings):
    rope = {"rope_type": "default", "rope_theta": 10000.0} | (
        {"partial_rotary_factor": share} if share else {}
    )
    return library(
        kind,
        hidden_size=width,
        intermediate_size=inner,
        num_attention_heads=heads,
        num_hidden_layers=layers,
        max_position_embeddings=64,
        rope_parameters=rope,
        **settings,
    )


def sizes(width, inner, heads, layers):
    return {
        "hidden_size": width,
        "intermediate_size": inner,
        "num_attention_heads": heads,
        "num_hidden_layers": layers,
    }


def seq2seq(width, inner, heads, layers):
    each = {"ffn_dim": inner, "attention_heads": heads, "layers": layers}
    return {"d_model": width} | {
        f"{side}_{name}": each[name] for side in ("encoder", "decoder") for name in each
    }
