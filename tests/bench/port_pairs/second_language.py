"""More pairs of language models."""

import torch
import transformers

from . import second_language_models as models
from .libraries import TOKENS, library, rotary
from .pair import Pair, call, exposed, tokens
from .state import QKV, by_group, halved, head_major, interleaved

ENDS = {
    "model.embed_tokens": "wte",
    "model.layers": "blocks",
    r"model\.(norm|final_layernorm)": "norm_f",
    "lm_head": "unembed",
}
SWIGLU = {"gate_proj": "w1", "down_proj": "w2", "up_proj": "w3"}


def distilbert():
    config = transformers.DistilBertConfig(
        **TOKENS, dim=40, hidden_dim=80, n_layers=3, n_heads=5, max_position_embeddings=24
    )
    return exposed(transformers.DistilBertModel(config), lambda self, input_ids: call(self, input_ids)[0])


def distilbert_to_flash(state):
    return state.join(["q_lin", "k_lin", "v_lin"], "Wqkv").rename(
        {
            r"^embeddings\.": "",
            "LayerNorm": "emb_ln",
            "transformer.layer": "layers",
            "attention": "mixer",
            "out_lin": "out_proj",
            "sa_layer_norm": "norm1",
            "output_layer_norm": "norm2",
            "ffn.lin": "mlp.fc",
        }
    )


def gpt2_like(kind, **settings):
    return library(kind, n_embd=48, n_inner=80, n_layer=3, n_head=4, n_positions=24, **settings)


def gpt2_to_bigcode(state):
    return state.change(r"\.c_\w+.weight", torch.t).change("c_attn", lambda w: head_major(4)(w.chunk(3)))


def neo():
    return library(
        "gpt_neo",
        hidden_size=48,
        intermediate_size=80,
        num_layers=3,
        num_heads=4,
        attention_types=[[["global"], 3]],
        max_position_embeddings=24,
    )


def neo_to_gpt2(state):
    state.change("q_proj", lambda w: w * 12**0.5).join(QKV, "c_attn")
    state.update({key.replace("weight", "bias"): torch.zeros(144) for key in state.matching("c_attn")})
    return state.rename({r"attention\.": "", "out_proj": "c_proj"}).change(r"\.c_\w+.weight", torch.t)


def glm_like(kind, **settings):
    return rotary(kind, 64, 80, 4, 0.5, num_key_value_heads=2, head_dim=16, rms_norm_eps=1e-5, **settings)


def glm_to_phi3(state):
    return state.change("[qk]_proj", halved(16, 0, 8)).join(QKV, "qkv_proj")


def granite_like(kind, **settings):
    return rotary(kind, 48, 88, 6, layers=3, num_key_value_heads=3, rms_norm_eps=1e-5, **settings)


def granite():
    return granite_like(
        "granite",
        embedding_multiplier=12.0,
        attention_multiplier=0.125,
        residual_multiplier=0.22,
        logits_scaling=8.0,
    )


def granite_to_llama(state):
    state.change("embed_tokens", lambda w: w * 12).change("q_proj", lambda w: w * 0.125 * 8**0.5)
    return state.change("o_proj|down_proj", lambda w: w * 0.22).change("lm_head", lambda w: w / 8)


def falcon():
    return library(
        "falcon",
        hidden_size=64,
        ffn_hidden_size=96,
        num_hidden_layers=2,
        num_attention_heads=8,
        num_kv_heads=2,
        new_decoder_architecture=True,
        tie_word_embeddings=False,
    )


def falcon_to_foundry(state):
    return state.change("query_key_value", lambda w: torch.cat(by_group(2, [32, 8, 8])(w))).rename(
        {
            "transformer.word_embeddings": "wte",
            r"transformer\.h": "blocks",
            "transformer.ln_f": "norm_f",
            "lm_head": "unembed",
            "ln_attn": "norm_1",
            "ln_mlp": "norm_2",
            "self_attention.query_key_value": "attn.Wqkv",
            "self_attention.dense": "attn.out_proj",
            "mlp.dense_h_to_4h": "ffn.up_proj",
            "mlp.dense_4h_to_h": "ffn.down_proj",
        }
    )


def qwen3_moe():
    return rotary(
        "qwen3_moe",
        48,
        64,
        4,
        num_key_value_heads=2,
        head_dim=16,
        moe_intermediate_size=32,
        num_experts=4,
        num_experts_per_tok=2,
        norm_topk_prob=True,
        experts_implementation="batched_mm",
    )


def qwen3_to_titan(state):
    state.change("experts", lambda w: w.mT).split("gate_up_proj", ["w1", "w3"], lambda w: w.chunk(2, -1))
    return state.change(r"\.[qk]_(proj|norm)", interleaved(16, 16)).rename(
        ENDS
        | {
            "self_attn": "attention",
            r"\.([qkvo])_proj": r".w\1",
            "mlp.gate": "router",
            r"mlp\.": "",
            "down_proj": "w2",
            "input_layernorm": "attention_norm",
            "post_attention_layernorm": "ffn_norm",
        }
    )


def deepseek():
    return rotary(
        "deepseek_v3",
        48,
        72,
        4,
        num_key_value_heads=4,
        first_k_dense_replace=2,
        q_lora_rank=32,
        kv_lora_rank=24,
        qk_nope_head_dim=12,
        qk_rope_head_dim=8,
        v_head_dim=10,
    )


def deepseek_to_latent(state):
    state.split("kv_b_proj", ["k_b", "v_b"], by_group(4, [12, 10]))
    state.change("q_b_proj", halved(20, 12, 8)).change("kv_a_proj", halved(32, 24, 8))
    return state.rename(
        ENDS
        | SWIGLU
        | {
            "o_proj": "output",
            "_proj(_with_mqa)?": "",
            r"self_attn\.": "attn_",
            "input_layernorm": "attn_norm",
            "post_attention_layernorm": "ffn_norm",
            "layernorm": "norm",
            "mlp": "ffn",
        }
    )


def phi():
    return rotary("phi", 48, 96, 3, 0.5)


def phi_to_mixformer(state):
    return state.join(QKV, "Wqkv").rename(
        ENDS | {"self_attn": "mixer", "dense": "out_proj", "input_layernorm": "ln"}
    )


def olmo2_to_core(state):
    return state.rename(
        ENDS
        | SWIGLU
        | {
            "self_attn": "attention",
            "o_proj": "w_out",
            "([qkv])_proj": r"w_\1",
            "mlp": "feed_forward",
            "post_attention_layernorm": "attention_norm",
            "post_feedforward_layernorm": "feed_forward_norm",
        }
    )


def rwkv():
    return library("rwkv", hidden_size=32, intermediate_size=64, num_hidden_layers=2, rescale_every=0)


def rwkv_to_original(state):
    return state.change("time_mix", torch.flatten).rename(
        {
            r"^rwkv\.": "",
            "embeddings": "emb",
            "blocks.0.pre_ln": "ln0",
            "attention": "att",
            "feed_forward": "ffn",
            r"time_mix_(.)\w+": r"time_mix_\1",
        }
    )


PAIRS = [
    Pair("distilbert-flash", distilbert, models.FlashEncoder, tokens(10), distilbert_to_flash),
    Pair(
        "gpt2-bigcode",
        lambda: gpt2_like("gpt2"),
        lambda: gpt2_like("gpt_bigcode", multi_query=False),
        tokens(),
        gpt2_to_bigcode,
    ),
    # The missing scale fits the queries or the keys, and softmax ignores a key's bias.
    Pair("neo-gpt2", neo, lambda: gpt2_like("gpt2"), tokens(), neo_to_gpt2, free="c_attn"),
    Pair(
        "glm-phi3",
        lambda: glm_like("glm", attention_bias=False),
        lambda: glm_like("phi3"),
        tokens(14),
        glm_to_phi3,
    ),
    # Each multiplier fits either of two neighbouring weights.
    Pair(
        "granite-llama",
        granite,
        lambda: granite_like("llama"),
        tokens(),
        granite_to_llama,
        free=r"([qkvo]|up|down)_proj|lm_head|model\.norm",
    ),
    Pair("falcon-foundry", falcon, models.foundry, tokens(), falcon_to_foundry, code_differs=True),
    Pair("qwen3-titan", qwen3_moe, models.titan, tokens(), qwen3_to_titan),
    Pair("deepseek-latent", deepseek, models.latent_decoder, tokens(11), deepseek_to_latent),
    Pair("phi-mixformer", phi, models.mixformer, tokens(), phi_to_mixformer, trained=False),
    Pair("olmo2-core", lambda: rotary("olmo2", 56, 80, 4), models.olmo_core, tokens(9), olmo2_to_core),
    Pair("rwkv-original", rwkv, models.Rwkv, tokens(6), rwkv_to_original),
]
