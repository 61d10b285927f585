"""A third set of pairs of language models."""

import torch
import transformers
from torch import nn

from . import third_language_models as models
from .layers import rms, rope
from .libraries import TOKENS, library, rotary
from .pair import Pair, call, exposed, tokens
from .state import QKV, halved, interleaved, ungrouped
from .third_language_models import Attention, Decoder

META = {
    r"^model\.": "",
    "embed_tokens": "tok_embeddings",
    "lm_head": "output",
    "post_attention_layernorm": "ffn_norm",
    "input_layernorm": "attention_norm",
    "self_attn": "attention",
    r"\.([qkvo])_proj": r".w\1",
    "mlp": "feed_forward",
    "gate_proj": "w1",
    "down_proj": "w2",
    "up_proj": "w3",
}


def grouped(kind, width, inner, heads, groups, layers=2, share=None, **settings):
    return lambda: rotary(kind, width, inner, heads, share, layers, num_key_value_heads=groups, **settings)


def bloom_to_fused(state):
    return state.change("query_key_value", lambda w: torch.cat(ungrouped(4)(w))).rename(
        {
            r"^transformer\.": "",
            "word_embeddings_layernorm": "tok_norm",
            "word_": "tok_",
            r"^h\.": "layers.",
            "ln_f": "norm",
            "self_attention": "attention",
            "query_key_value": "wqkv",
            "dense_h_to_4h": "up",
            "dense_4h_to_h": "down",
            "dense": "wo",
        }
        | META
    )


def cohere_student():
    return Decoder(
        48,
        3,
        lambda width: nn.LayerNorm(width, bias=False),
        lambda: Attention(48, 4, 4, rope(12, False), fused=False),
        lambda: models.FusedGlu(48, 80),
        parallel=True,
    )


def cohere_to_parallel(state):
    state.change("[qk]_proj", halved(12, 0, 12)).change("lm_head", lambda w: w * 0.0625)
    return state.join(["up_proj", "gate_proj"], "fc1").rename(META | {"down_proj": "fc2"})


def gpt2_to_lens(state):
    state.split("c_attn.weight", ["W_Q", "W_K", "W_V"], lambda w: w.view(48, 3, 4, 12).permute(1, 2, 0, 3))
    state.split("c_attn.bias", ["b_Q", "b_K", "b_V"], lambda b: b.view(3, 4, 12))
    state.change("attn.c_proj.weight", lambda w: w.view(4, 12, 48)).change("lm_head", lambda w: w.T)
    return state.rename(
        {
            r"transformer\.": "",
            "wte.weight": "W_E",
            "wpe.weight": "W_pos",
            "lm_head.weight": "W_U",
            r"^h\.": "blocks.",
            r"ln_(\d)": r"ln\1",
            "ln_f": "ln_final",
            r"\.weight": ".w",
            r"\.bias": ".b",
            r"attn.c_proj.(.)": r"attn.\1_O",
            "c_fc.(.)": r"\1_in",
            "c_proj.(.)": r"\1_out",
            r"\.w_": ".W_",
        }
    )


def llama_to_fast(state):
    return state.change("[qk]_proj", interleaved(16, 16)).join(QKV, "wqkv").rename(META)


def gemma_to_einsum(state):
    state.drop("lm_head").change("[qkv]_proj", lambda w: w.unflatten(0, (-1, 16)).mT)
    state.change("o_proj", lambda w: w.T.unflatten(0, (4, 16))).change("mlp", lambda w: w.T)
    state.join(QKV[1:], "kv_einsum", torch.stack).join(["gate_proj", "up_proj"], "gating_einsum", torch.stack)
    return state.rename(
        {
            r"model\.|self_attn\.|mlp\.": "",
            "norm.weight": "norm.scale",
            r"\.weight": "",
            "embed_tokens": "input_embedding",
            "q_proj": "q_einsum",
            "o_proj": "attn_vec_einsum",
            "down_proj": "linear",
            "input_layernorm": "pre_attn",
            "attention_layernorm": "attn",
            "feedforward_layernorm": "ffw",
            "^norm": "final_norm",
        }
    )


def olmoe_student(chosen=2):
    return Decoder(
        32,
        2,
        rms,
        lambda: Attention(32, 4, 4, rope(8, False), qk_norm=True),
        lambda: models.Megablocks(32, 40, 4, chosen),
    )


def olmoe_to_megablocks(state):
    state.split(
        "experts.gate_up_proj", ["w1", "v1"], lambda w: [part.flatten(0, 1) for part in w.chunk(2, 1)]
    )
    state.change("down_proj", lambda w: w.mT.flatten(0, 1)).join(QKV, "wqkv")
    return state.rename({r"experts\.": "", r"\.gate\.": ".router."} | META)


def stablelm_to_sharded(state):
    state.change("[qk]_proj", interleaved(16, 8))
    state.join(
        ["up_proj", "gate_proj"],
        "fc1",
        lambda ws: torch.cat([w.unflatten(0, (2, -1)) for w in ws], 1).flatten(0, 1),
    )
    return state.rename(META | {"down_proj": "fc2"})


def nemotron_to_persimmon(state):
    state.change("norm.weight", lambda w: w + 1)
    state.join(
        QKV, "query_key_value", lambda ws: torch.cat([w.unflatten(0, (3, -1)) for w in ws], 1).flatten(0, 1)
    )
    return state.rename(
        {
            "o_proj": "dense",
            "up_proj": "dense_h_to_4h",
            "down_proj": "dense_4h_to_h",
            "model.norm": "model.final_layernorm",
        }
    )


def mbart():
    config = transformers.MBartConfig(
        **TOKENS,
        d_model=32,
        encoder_layers=2,
        decoder_layers=2,
        encoder_attention_heads=4,
        decoder_attention_heads=4,
        encoder_ffn_dim=64,
        decoder_ffn_dim=64,
        max_position_embeddings=16,
    )
    return exposed(
        transformers.MBartModel(config),
        lambda self, src, tgt: call(self, src, decoder_input_ids=tgt, use_cache=False)[0],
    )


def mbart_to_torch(state):
    return (
        state.drop("embed_tokens")
        .join([f"{name}." for name in QKV], "in_proj_")
        .rename(
            {
                "shared": "embedding",
                "encoder.embed_positions": "src_pos",
                "decoder.embed_positions": "tgt_pos",
                "encoder.layernorm_embedding": "src_norm",
                "decoder.layernorm_embedding": "tgt_norm",
                "self_attn_layer_norm": "norm1",
                "encoder_attn_layer_norm": "norm2",
                "^(encoder.*)final_layer_norm": r"\1norm2",
                "final_layer_norm": "norm3",
                "layer_norm": "norm",
                "encoder_attn": "multihead_attn",
                "fc": "linear",
                "^(..coder)": r"transformer.\1",
            }
        )
    )


llama = grouped("llama", 64, 88, 4, 2, 3, rms_norm_eps=1e-5)
olmoe = grouped(
    "olmoe", 32, 40, 4, 4, num_experts=4, num_experts_per_tok=2, experts_implementation="batched_mm"
)

PAIRS = [
    Pair(
        "bloom-alibi",
        lambda: library("bloom", hidden_size=48, n_layer=2, n_head=4),
        lambda: Decoder(
            48, 2, nn.LayerNorm, lambda: models.Alibi(48, 4), lambda: models.mlp(48, 192), first_norm=True
        ),
        tokens(),
        bloom_to_fused,
    ),
    # The scale of the logits may go into the last norm or the head.
    Pair(
        "cohere-parallel",
        grouped("cohere", 48, 80, 4, 4, 3),
        cohere_student,
        tokens(),
        cohere_to_parallel,
        free=r"^(norm|output)\.",
    ),
    Pair(
        "gpt2-lens",
        lambda: library("gpt2", n_embd=48, n_head=4, n_layer=2, n_inner=96, n_positions=12),
        models.Lens,
        tokens(),
        gpt2_to_lens,
    ),
    Pair("llama-gpt-fast", llama, models.gpt_fast, tokens(), llama_to_fast),
    Pair(
        "starcoder2-renamed",
        grouped("starcoder2", 48, 96, 6, 2, 3),
        lambda: Decoder(
            48,
            3,
            nn.LayerNorm,
            lambda: Attention(48, 6, 2, rope(8, False), bias=True, fused=False),
            lambda: models.mlp(48, 96),
        ),
        tokens(),
        lambda state: state.rename({"c_fc": "up", "c_proj": "down"} | META),
    ),
    Pair(
        "gemma2-einsum",
        grouped("gemma2", 40, 72, 4, 2, head_dim=16, query_pre_attn_scalar=16, attn_implementation="eager"),
        models.EinsumGemma,
        tokens(),
        gemma_to_einsum,
    ),
    Pair("olmoe-megablocks", olmoe, olmoe_student, tokens(), olmoe_to_megablocks),
    Pair(
        "stablelm-sharded",
        grouped("stablelm", 64, 96, 4, 2, share=0.5),
        lambda: Decoder(
            64,
            2,
            nn.LayerNorm,
            lambda: Attention(64, 4, 2, rope(8, True), fused=False),
            lambda: models.FusedGlu(64, 96, 2),
        ),
        tokens(),
        stablelm_to_sharded,
    ),
    Pair(
        "nemotron-persimmon",
        grouped("nemotron", 48, 96, 3, 3, share=0.5, attention_bias=True, mlp_bias=True),
        grouped("persimmon", 48, 96, 3, 3, share=0.5, qk_layernorm=False),
        tokens(),
        nemotron_to_persimmon,
    ),
    Pair(
        "ernie-llama",
        grouped("ernie4_5", 64, 96, 4, 1, head_dim=16, rms_norm_eps=1e-5, tie_word_embeddings=True),
        grouped("llama", 64, 96, 4, 1, rms_norm_eps=1e-5, tie_word_embeddings=True),
        tokens(),
        lambda state: state.change("[qk]_proj", halved(16, 0, 16)),
        trained=False,
    ),
    Pair("mbart-torch", mbart, models.Translator, lambda: (*tokens(14)(), *tokens(9)()), mbart_to_torch),
]
