"""A fourth set of pairs of language models."""

import torch
import transformers

from . import fourth_language_models as models
from .libraries import TOKENS, library, rotary, seq2seq, sizes
from .pair import Pair, call, exposed, first_output, imitate_tensorflow, tokens
from .state import QKV, by_group, ungrouped

FROM_META = {
    "tok_embeddings": "embed_tokens",
    "attention_norm": "input_layernorm",
    "ffn_norm": "post_attention_layernorm",
    r"attention\.": "self_attn.",
    r"\.wo": ".o_proj",
    "w1": "gate_proj",
    "w2": "down_proj",
    "w3": "up_proj",
    "^(?!output)": "model.",
    "^output": "lm_head",
}


def modernbert():
    config = transformers.ModernBertConfig(
        **TOKENS, **sizes(48, 56, 4, 3), cls_token_id=1, sep_token_id=2, local_attention=8
    )
    return first_output(transformers.ModernBertForMaskedLM(config))


def modernbert_to_burn(state):
    state.rename(
        {
            r"model\.(embeddings\.)?": "",
            "tok_embeddings": "embedding",
            "attn.Wqkv": "qkv",
            "attn.Wo": "out",
            "mlp.W": "w",
            "norm.weight": "norm.gamma",
            "(?<!embedding).weight": ".kernel",
        }
    )
    return state.change("kernel", torch.t)


def albert():
    config = transformers.AlbertConfig(
        **TOKENS, **sizes(48, 96, 4, 3), embedding_size=24, max_position_embeddings=16
    )
    return exposed(
        transformers.AlbertModel(config),
        lambda self, ids, segments: call(self, ids, token_type_ids=segments)[:2],
    )


def segmented():
    return (*tokens()(), (torch.arange(12) >= torch.randint(3, 9, (2, 1))).long())


def albert_to_transformers(state):
    return state.change("kernel", torch.t).rename(
        {
            "kernel|gamma": "weight",
            "beta": "bias",
            r"^(\w+_embeddings)": r"embeddings.\1.weight",
            r"^LayerNorm\.": "embeddings.LayerNorm.",
            "^embedding_": "encoder.embedding_",
            "LayerNorm_1": "attention.LayerNorm",
            "LayerNorm_2": "full_layer_layer_norm",
            "attention_1": "attention",
            "ffn_1.intermediate": "ffn",
            "ffn_1.output": "ffn_output",
            "^(?=attention|f)": "encoder.albert_layer_groups.0.albert_layers.0.",
        }
    )


def deberta(kind):
    config = transformers.AutoConfig.for_model(
        kind,
        **TOKENS,
        **sizes(48, 96, 4, 2),
        relative_attention=True,
        max_relative_positions=8,
        pos_att_type=["c2p", "p2c"],
        position_biased_input=False,
    )
    return first_output(transformers.AutoModel.from_config(config))


def deberta_to_v2(state):
    state.split("in_proj", ["query_proj", "key_proj", "value_proj"], ungrouped(4))
    state.split(
        "q_bias", ["query_proj.bias", "key_proj.bias", "pos_key_proj.bias"], lambda b: (b, 0 * b, 0 * b)
    )
    return state.rename({"v_bias": "value_proj.bias", "pos_proj": "pos_key_proj", "pos_q_": "pos_query_"})


def marian():
    config = transformers.MarianConfig(
        **TOKENS,
        **seq2seq(32, 64, 4, 2),
        decoder_start_token_id=0,
        max_position_embeddings=16,
        activation_function="swish",
        scale_embedding=True,
    )
    return exposed(
        transformers.MarianMTModel(config),
        lambda self, source, target: call(self, source, decoder_input_ids=target, use_cache=False).logits,
    )


def marian_to_transformers(state):
    state.change(r"\.W", torch.t).change(r"\.(b|ln_)", torch.flatten)
    state.copy_to(
        "Wemb", "lm_head.weight", *(f"model.{side}coder.embed_tokens.weight" for side in ("en", "de"))
    )
    return state.rename(
        {
            r"\.W(.)$": r".\1_proj.weight",
            r"\.b(.)$": r".\1_proj.bias",
            "o_proj": "out_proj",
            r"ffn.(\d)_proj": r"fc\1",
            r"\.ln_": "_layer_norm.",
            "scale": "weight",
            "ffn_": "final_",
            "own": "self_attn",
            "context": "encoder_attn",
            "^(..coder)": r"model.\1.layers",
            "Wemb": "model.shared.weight",
            "ff_logit_out_b": "final_logits_bias",
        }
    )


def internlm2_to_llama(state):
    return state.split("wqkv", QKV, by_group(2, [24, 8, 8])).rename(FROM_META | {"feed_forward": "mlp"})


def gpt_oss():
    return rotary(
        "gpt_oss",
        40,
        40,
        4,
        num_key_value_heads=2,
        head_dim=16,
        num_local_experts=4,
        num_experts_per_tok=2,
        sliding_window=6,
        experts_implementation="batched_mm",
    )


def gpt_oss_to_original(state):
    return (
        state.join(QKV, "qkv")
        .change("(up|down)_proj$", lambda w: w.mT)
        .rename(
            {
                r"model\.": "",
                "embed_tokens": "embedding",
                "layers": "block",
                "self_attn": "attn",
                "o_proj": "out",
                "input_layernorm": "attn.norm",
                "post_attention_layernorm": "mlp.norm",
                "router": "gate",
                "_proj$": "_proj_weight",
                "experts.gate_up_proj": "mlp1",
                "experts.down_proj": "mlp2",
                "lm_head": "unembedding",
            }
        )
    )


def mamba2():
    return library(
        "mamba2",
        hidden_size=32,
        num_hidden_layers=2,
        num_heads=4,
        head_dim=16,
        state_size=12,
        n_groups=1,
        chunk_size=4,
    )


def split_mamba2(state):
    state.split(
        "in_proj", [f"in_proj.{name}" for name in [*"zxBC", "dt"]], lambda w: w.split([64, 64, 12, 12, 4])
    )
    state.split("conv1d", [f"conv1d.{name}" for name in "xBC"], lambda w: w.split([64, 12, 12]))
    return state.rename(
        {
            r"backbone\.": "",
            "embeddings": "word_embeddings",
            r"(\d).norm": r"\1.pre_norm",
            r"mixer\.": "",
            "norm_f": "final_norm",
            "lm_head": "output_layer",
        }
    )


def llama4():
    return rotary("llama4_text", 48, 40, 4, num_key_value_heads=2, head_dim=12, num_local_experts=4)


def scout_to_transformers(state):
    state.split("wqkv", QKV, lambda w: w.split([48, 24, 24])).change("router", torch.t)
    state.change(r"experts\.", lambda w: w.unflatten(0, (4, -1)))
    state.join(["experts.w1", "experts.w3"], "experts.gate_up_proj", lambda ws: torch.cat(ws, -1))
    return state.rename(FROM_META | {"_DE": ".weight"})


def gemma3():
    return library(
        "gemma3_text",
        **sizes(40, 88, 4, 3),
        num_key_value_heads=1,
        head_dim=16,
        query_pre_attn_scalar=16,
        sliding_window=6,
        layer_types=["sliding_attention", "sliding_attention", "full_attention"],
    )


def gemma3_to_gguf(state):
    return (
        state.drop("lm_head")
        .change("norm", lambda w: w + 1)
        .rename(
            {
                "model.embed_tokens": "token_embd",
                "model.layers": "blk",
                "model.norm": "output_norm",
                "self_attn.o_proj": "attn_output",
                r"self_attn\.": "attn_",
                r"mlp\.": "ffn_",
                "_proj": "",
                "input_layernorm": "attn_norm",
                "pre_feedforward": "ffn",
                "feedforward": "ffw",
                "layernorm": "norm",
            }
        )
    )


def esm():
    config = transformers.EsmConfig(
        **TOKENS,
        **sizes(40, 160, 5, 3),
        position_embedding_type="rotary",
        layer_norm_eps=1e-5,
        emb_layer_norm_before=False,
    )
    return first_output(transformers.EsmForMaskedLM(config))


def esm_to_transformers(state):
    return state.rename(
        {
            "embed_tokens": "embeddings.word_embeddings",
            "^layers": "encoder.layer",
            "self_attn_layer_norm": "attention.LayerNorm",
            "self_attn.q_proj": "attention.self.query",
            "self_attn.k_proj": "attention.self.key",
            "self_attn.v_proj": "attention.self.value",
            "self_attn.out_proj": "attention.output.dense",
            "final_layer_norm": "LayerNorm",
            "fc1": "intermediate.dense",
            "fc2": "output.dense",
            "^emb_": "encoder.emb_",
            "lm_head.weight": "lm_head.decoder.weight",
            "^(?!lm_head)": "esm.",
        }
    )


PAIRS = [
    Pair("modernbert-burn", modernbert, models.burn_modernbert, tokens(), modernbert_to_burn),
    Pair(
        "albert-tensorflow",
        lambda: imitate_tensorflow(models.Albert()),
        albert,
        segmented,
        albert_to_transformers,
        trained=False,
    ),
    # Softmax ignores the bias of the positions' keys.
    Pair(
        "deberta-v2",
        lambda: deberta("deberta"),
        lambda: deberta("deberta-v2"),
        tokens(),
        deberta_to_v2,
        free="pos_key_proj.bias",
    ),
    Pair(
        "marian-original",
        models.Marian,
        marian,
        lambda: (*tokens(13)(), *tokens(9)()),
        marian_to_transformers,
        own="embed_positions",
    ),
    Pair(
        "internlm2-llama",
        models.internlm2,
        lambda: rotary("llama", 48, 112, 6, layers=3, num_key_value_heads=2, rms_norm_eps=1e-5),
        tokens(),
        internlm2_to_llama,
    ),
    Pair("gpt-oss-original", gpt_oss, models.gpt_oss, tokens(), gpt_oss_to_original),
    Pair("mamba2-split", mamba2, models.split_mamba2, tokens(8), split_mamba2),
    Pair("llama4-meta", models.scout, llama4, tokens(), scout_to_transformers),
    Pair("gemma3-gguf", gemma3, models.GgufGemma, tokens(), gemma3_to_gguf),
    # Neither graph reads the contact head.
    Pair(
        "esm2-transformers",
        models.Esm2,
        esm,
        tokens(),
        esm_to_transformers,
        own="inv_freq",
        free="contact_head",
    ),
]
