"""A fifth set of pairs of language models."""

import torch
import transformers
from torch.nn import functional as F

from . import fifth_language_models as models
from .fourth_language import segmented
from .libraries import TOKENS, library, rotary, seq2seq, sizes
from .pair import VOCABULARY, Pair, call, exposed, imitate_tensorflow, tokens
from .state import QKV, by_group, reordered


def gated_delta(kind):
    return rotary(
        kind,
        40,
        64,
        4,
        share=0.5,
        layers=3,
        layer_types=["linear_attention", "linear_attention", "full_attention"],
        num_key_value_heads=2,
        head_dim=16,
        linear_key_head_dim=8,
        linear_value_head_dim=12,
        linear_num_key_heads=2,
        linear_num_value_heads=4,
        moe_intermediate_size=24,
        shared_expert_intermediate_size=32,
        num_experts=4,
        num_experts_per_tok=2,
        experts_implementation="batched_mm",
    )


def qwen3_next():
    model = gated_delta("qwen3_next")
    for key, weight in model.named_parameters():
        if key.endswith("A_log"):
            weight.data.uniform_(-3, -1)  # the library's initial decay forgets everything in one step
    return model


def qwen3_next_to_split(state):
    def ungroup(weight):
        *qkv, z = by_group(2, [8, 8, 24, 24])(weight)
        return torch.cat(qkv), z

    state.split("in_proj_qkvz", ["in_proj_qkv", "in_proj_z"], ungroup)
    return state.split("in_proj_ba", ["in_proj_b", "in_proj_a"], by_group(2, [2, 2]))


def dbrx():
    # The library loops over the experts that were chosen, which torch.export cannot follow.
    def every_expert(self, x, chosen, shares):
        w1, v1, w2 = (w.view(4, 56, 48) for w in (self.mlp.w1, self.mlp.v1, self.mlp.w2))
        shares = (F.one_hot(chosen, 4) * shares[..., None]).sum(1).view(*x.shape[:2], 4)
        return sum(self.mlp(x, w1[e], v1[e], w2[e]) * shares[..., e, None] for e in range(4))

    model = library(
        "dbrx",
        d_model=48,
        n_heads=4,
        n_layers=2,
        attn_config={"kv_n_heads": 2, "clip_qkv": 8.0, "rope_theta": 10000.0},
        ffn_config={"hidden_size": 48, "ffn_hidden_size": 56, "moe_num_experts": 4, "moe_top_k": 2},
    )
    for block in model.transformer.blocks:
        exposed(block.ffn.experts, every_expert)
    return model


def dbrx_to_mlx(state):
    for name in ("w1", "v1", "w2"):
        state.split(f"mlp.{name}", [f"{expert}.{name}.weight" for expert in range(4)])
    return state.change("w2", torch.t).rename({r"norm_attn_norm\.": ""})


def recurrent_gemma():
    return library(
        "recurrent_gemma",
        **sizes(64, 192, 4, 3),
        lru_width=48,
        num_key_value_heads=1,
        attention_window_size=6,
    )


def griffin_to_transformers(state):
    state.split("ffw_up.w", ["gate_proj.weight", "up_proj.weight"], lambda w: w.mT.unbind())
    state.split("ffw_up.b", ["gate_proj.bias", "up_proj.bias"], lambda b: b.flatten(1).unbind())
    state.change("conv_1d.w", lambda w: w.T[:, None]).copy_to("embedder.input_embedding", "lm_head.weight")
    return state.rename(
        {
            "embedder.input_embedding": "embed_tokens.weight",
            "blocks": "layers",
            "mixer": "temporal_block",
            r"(\.w|\.scale)$": ".weight",
            r"\.b$": ".bias",
            r"\.a_": ".recurrent_",
            r"_gate\.": "_gate_",
            "proj_final": "o_proj",
            "proj_([qkv])": r"\1_proj",
            "ffw_down": "down_proj",
            "^(?!lm_head)": "model.",
        }
    )


def nomic():
    config = transformers.NomicBertConfig(**TOKENS, **sizes(48, 96, 4, 3), max_position_embeddings=32)
    return exposed(
        transformers.NomicBertModel(config),
        lambda self, ids, segments: call(self, ids, token_type_ids=segments)[0],
    )


def nomic_to_transformers(state):
    return state.split("Wqkv", QKV).rename(
        {
            "emb_ln": "embeddings.LayerNorm",
            "attn": "self_attn",
            "out_proj": "o_proj",
            "fc11": "up_proj",
            "fc12": "gate_proj",
            "fc2": "down_proj",
            "norm1": "post_attention_layernorm",
            "norm2": "post_mlp_layernorm",
        }
    )


def baichuan2_to_llama(state):
    state.split("W_pack", QKV).change("lm_head", F.normalize)
    return state.rename({"w1": "gate_proj", "w2": "down_proj", "w3": "up_proj"})


def lfm2():
    return rotary(
        "lfm2",
        48,
        80,
        4,
        layers=3,
        num_key_value_heads=2,
        block_auto_adjust_ff_dim=False,
        layer_types=["conv", "full_attention", "conv"],
    )


def lfm2_to_mlx(state):
    state.drop("lm_head").change(r"conv\.conv", lambda w: w.mT)
    return state.rename({r"(\d)\.(conv|self_attn)": r"\1.mixer"})


def olmo():
    return rotary("olmo", 48, 72, 3, layers=3)


def olmo_to_transformers(state):
    state.split("att_proj", [f"self_attn.{name}" for name in QKV])
    return state.split("ff_proj", ["mlp.up_proj", "mlp.gate_proj"]).rename(
        {
            "transformer.ff_out": "lm_head",
            "transformer": "model",
            "wte": "embed_tokens",
            "blocks": "layers",
            "attn_out": "self_attn.o_proj",
            "ff_out": "mlp.down_proj",
        }
    )


def bilm_to_allennlp(state):
    state.change(r"CNN\.\d.kernel", lambda w: w[0].permute(2, 1, 0))
    state.change("(CNN_|RNN).*kernel", torch.t).change("carry", torch.neg).change(
        "gates", reordered(0, 2, 1, 3)
    )
    state.change("gates.bias", lambda b: b + (torch.arange(160) // 40 == 1))
    state.join(["CNN_high.transform", "CNN_high.carry"], "highway")
    state.split("gates.kernel", ["input_linearity.weight", "state_linearity.weight"], lambda w: w.chunk(2, 1))
    return state.rename(
        {
            "kernel": "weight",
            "char_embed": "char_embedding",
            "projection": "state_projection",
            "CNN_proj": "projection",
            "CNN": "char_conv",
            "RNN": "lstm",
            "gates": "state_linearity",
        }
    )


def nllb():
    config = transformers.M2M100Config(**TOKENS, **seq2seq(32, 72, 4, 2), max_position_embeddings=32)
    return exposed(
        transformers.M2M100ForConditionalGeneration(config),
        lambda self, source, target: call(self, source, decoder_input_ids=target, use_cache=False).logits,
    )


def nllb_to_ctranslate(state):
    state.drop("shared").join([f"self_attn.{name}" for name in QKV], "self_attn.linear.0")
    return state.join(QKV[1:], "linear.1").rename(
        {
            r"model\.": "",
            "layers": "layer",
            "embed_tokens": "embeddings",
            "self_attn.out_proj": "self_attn.linear.1",
            "q_proj": "linear.0",
            "out_proj": "linear.2",
            "final_": "ffn_",
            "_layer_norm": ".layer_norm",
            "self_attn": "self_attention",
            "encoder_attn": "attention",
            "fc1": "ffn.linear.0",
            "fc2": "ffn.linear.1",
            "norm.weight": "norm.gamma",
            "norm.bias": "norm.beta",
            "lm_head": "projection",
        }
    )


def jamba():
    return library(
        "jamba",
        **sizes(32, 56, 4, 3),
        num_key_value_heads=2,
        num_experts=4,
        attn_layer_period=2,
        attn_layer_offset=1,
        mamba_d_state=8,
        mamba_dt_rank=6,
        use_associative_scan=False,
        experts_implementation="batched_mm",
    )


def jamba_to_gguf(state):
    state.change("A_log", lambda a: -a.exp()).change("conv1d.weight", lambda w: w[:, 0])
    return state.split("gate_up_proj", ["gate_exps", "up_exps"], lambda w: w.chunk(2, 1)).rename(
        {
            "model.embed_tokens": "token_embd",
            "model.layers": "blk",
            "model.final_layernorm": "output_norm",
            "lm_head": "output",
            "experts.down_proj": "down_exps",
            r"feed_forward\.(experts\.)?": "ffn_",
            "router": "gate_inp",
            "o_proj": "output",
            r"self_attn\.": "attn_",
            r"mamba\.": "ssm_",
            "_proj": "",
            "A_log": "a",
            "_D": "_d",
            "input_layernorm": "attn_norm",
            "pre_ff": "ffn",
            "layernorm": "norm",
        }
    )


PAIRS = [
    Pair(
        "qwen3-next-split", qwen3_next, lambda: gated_delta("qwen3_5_moe_text"), tokens(), qwen3_next_to_split
    ),
    Pair("dbrx-mlx", dbrx, models.mlx_dbrx, tokens(), dbrx_to_mlx),
    Pair("griffin-transformers", models.Griffin, recurrent_gemma, tokens(10), griffin_to_transformers),
    Pair("nomic-transformers", models.NomicBert, nomic, segmented, nomic_to_transformers),
    Pair(
        "baichuan2-llama",
        models.baichuan2,
        lambda: rotary("llama", 40, 104, 4, rms_norm_eps=1e-5),
        tokens(),
        baichuan2_to_llama,
    ),
    Pair("lfm2-mlx", lfm2, models.MlxLfm, tokens(), lfm2_to_mlx),
    Pair("olmo-transformers", models.olmo, olmo, tokens(), olmo_to_transformers),
    Pair(
        "elmo-allennlp",
        lambda: imitate_tensorflow(models.Bilm()),
        models.AllenElmo,
        lambda: (torch.randint(VOCABULARY, (2, 6, 7)),),
        bilm_to_allennlp,
        trained=False,
    ),
    # Softmax ignores the keys' biases.
    Pair(
        "nllb-ctranslate",
        nllb,
        models.CTranslateNllb,
        lambda: (*tokens(13)(), *tokens(9)()),
        nllb_to_ctranslate,
        free=r"(self_attention.linear.0|\.attention.linear.1).bias",
    ),
    Pair("jamba-gguf", jamba, models.gguf_jamba, tokens(8), jamba_to_gguf),
]
