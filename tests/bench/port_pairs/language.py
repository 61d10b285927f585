"""Pairs of language models."""

import peft
import torch
import transformers

from . import language_models as models
from .libraries import TOKENS, language_model
from .pair import VOCABULARY, Pair, call, causal, exposed, tokens
from .state import QKV, interleaved, reordered, ungrouped


def decoder(kind, **changes):
    settings = {
        "hidden_size": 48,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 64,
        "rms_norm_eps": 1e-5,
        "rope_parameters": {"rope_type": "default", "rope_theta": 10000.0},
    }
    return causal(language_model(kind, **settings | changes))


def mistral_to_phi3(state):
    return state.join(QKV, "qkv_proj").join(["gate_proj", "up_proj"], "gate_up_proj")


def bert():
    config = transformers.BertConfig(
        **TOKENS,
        hidden_size=48,
        intermediate_size=96,
        num_hidden_layers=3,
        num_attention_heads=4,
        max_position_embeddings=32,
    )
    return exposed(
        transformers.BertModel(config),
        lambda self, input_ids, attention_mask, token_type_ids: call(
            self, input_ids, attention_mask=attention_mask, token_type_ids=token_type_ids
        )[:2],
    )


def sentences():
    position = torch.arange(12)
    mask = position < torch.tensor([[12], [9]])
    return (*tokens()(), mask.long(), (position >= torch.randint(3, 8, (2, 1))).long())


def bert_to_torch(state):
    state.join([f"attention.self.{name}." for name in ("query", "key", "value")], "self_attn.in_proj_")
    return state.rename(
        {
            "embeddings.word_embeddings": "tok",
            "embeddings.token_type_embeddings": "seg",
            "embeddings.position_embeddings": "pos",
            "embeddings.LayerNorm": "input_norm",
            "encoder.layer": "body.layers",
            "attention.output.dense": "self_attn.out_proj",
            "attention.output.LayerNorm": "norm1",
            "intermediate.dense": "linear1",
            "output.dense": "linear2",
            "output.LayerNorm": "norm2",
            "pooler.dense": "summary",
        }
    )


def mamba():
    return causal(
        language_model("mamba", hidden_size=32, state_size=8, time_step_rank=4, num_hidden_layers=2)
    )


def mamba_to_minimal(state):
    return state.rename(
        {
            "backbone.embeddings": "embedding",
            "backbone.layers": "stack",
            r"\.norm\.": ".pre_norm.",
            "backbone.norm_f": "out_norm",
            "lm_head": "unembed",
            "mixer.in_proj": "expand",
            "mixer.conv1d": "conv",
            "mixer.x_proj": "select",
            "mixer.dt_proj": "step",
            "mixer.A_log": "log_decay",
            "mixer.D": "skip",
            "mixer.out_proj": "contract",
        }
    )


def t5_encoder():
    config = transformers.T5Config(
        vocab_size=VOCABULARY,
        d_model=48,
        d_kv=8,
        d_ff=80,
        num_layers=2,
        num_heads=4,
        feed_forward_proj="gated-gelu",
        relative_attention_num_buckets=8,
        relative_attention_max_distance=20,
    )
    return exposed(transformers.T5EncoderModel(config), lambda self, input_ids: call(self, input_ids)[0])


def t5_to_t5x(state):
    state.drop("embed_tokens").change("Attention|Dense", torch.t)
    state.change(r"\.[qkv]\.", lambda w: w.unflatten(1, (4, 8)))
    state.change(r"\.o\.", lambda w: w.unflatten(0, (4, 8))).change(r"\.q\.", lambda w: w * 8**0.5)
    return state.rename(
        {
            ".*relative_attention_bias.weight": "rel_embedding",
            "shared": "token_embedder",
            "encoder.final_layer_norm.weight": "encoder_norm.scale",
            "encoder.block": "layers",
            "layer.0.layer_norm.weight": "pre_attention_norm.scale",
            "layer.1.layer_norm.weight": "pre_mlp_norm.scale",
            r"layer.1.DenseReluDense.(\w+).weight": r"\1.kernel",
            **{
                f"layer.0.SelfAttention.{name[0]}.weight": f"attention.{name}.kernel"
                for name in ("query", "key", "value", "out")
            },
        }
    )


def neox():
    return causal(
        language_model(
            "gpt_neox",
            hidden_size=64,
            intermediate_size=96,
            num_hidden_layers=3,
            num_attention_heads=4,
            rope_parameters={"rope_type": "default", "rope_theta": 10000.0, "partial_rotary_factor": 0.5},
        )
    )


def neox_to_parallel(state):
    state.split("attention.query_key_value", ["wq", "wk", "wv"], ungrouped(4))
    return state.change(r"\.w[qk]\.", interleaved(16, 8)).rename(
        {
            "gpt_neox.embed_in": "wte",
            "gpt_neox.layers": "h",
            "gpt_neox.final_layer_norm": "ln_f",
            "input_layernorm": "ln_attn",
            "post_attention_layernorm": "ln_mlp",
            "attention.dense": "wo",
            "mlp.dense_h_to_4h": "ffn.up",
            "mlp.dense_4h_to_h": "ffn.down",
            "lm_head": "logits",
        }
    )


def gptj_like(kind):
    return causal(
        language_model(kind, n_embd=64, n_inner=96, n_layer=2, n_head=8, rotary_dim=4, n_positions=32)
    )


def codegen_to_gptj(state):
    return state.split("qkv_proj", ["q_proj", "v_proj", "k_proj"], ungrouped(4))


def gemma_like(kind):
    return decoder(kind, head_dim=16, num_key_value_heads=1, hidden_act="gelu_pytorch_tanh")


def gemma_to_llama(state):
    return state.change("norm", lambda w: w + 1).change("embed_tokens", lambda w: w * 48**0.5)


def mixtral_to_experts(state):
    names = [f"experts.{index}.w{number}.weight" for index in range(4) for number in (1, 3)]
    state.split("experts.gate_up_proj", names, lambda w: w.flatten(0, 1).chunk(8))
    state.split("experts.down_proj", [f"experts.{index}.w2.weight" for index in range(4)], torch.unbind)
    return state.change("[qk]_proj", interleaved(12, 12)).rename(
        {
            r"^model\.": "",
            "embed_tokens": "tok_embeddings",
            "self_attn.(.)_proj": r"attention.w\1",
            "input_layernorm": "attention_norm",
            "post_attention_layernorm": "ffn_norm",
            "mlp": "feed_forward",
            "lm_head": "output",
        }
    )


def qwen2_to_megatron(state):
    state.join(
        QKV, "linear_qkv", lambda ws: torch.cat([w.unflatten(0, (2, -1)) for w in ws], 1).flatten(0, 1)
    )
    return state.join(["up_proj", "gate_proj"], "linear_fc1").rename(
        {
            "model.embed_tokens": "word_embeddings",
            "model.layers": "decoder",
            "model.norm": "final_layernorm",
            r"(self_attn|mlp)\.": "",
            "input_layernorm": "attention_norm",
            "post_attention": "pre_mlp",
            "o_proj": "linear_proj",
            "down_proj": "linear_fc2",
            "lm_head": "output_layer",
        }
    )


def lstm_to_sonnet(state):
    state.join(["bias_ih", "bias_hh"], "b", sum).change("rnn", reordered(0, 2, 1, 3))
    return state.change("weight_|decoder.weight", torch.t).rename(
        {
            r"rnn.weight_(.)h_l(\d)": r"core.\2.w_\1",
            r"rnn.b_l(\d)": r"core.\1.b",
            "encoder": "embed",
            "decoder.weight": "softmax.kernel",
            "decoder": "softmax",
        }
    )


def opt():
    return language_model(
        "opt",
        hidden_size=48,
        ffn_dim=96,
        num_hidden_layers=2,
        num_attention_heads=4,
        max_position_embeddings=32,
    )


def opt_with_lora():
    config = peft.LoraConfig(r=4, lora_alpha=8, target_modules=["q_proj", "v_proj", "fc1"])
    return causal(peft.get_peft_model(opt(), config).requires_grad_())


def merge_lora(state):
    parts = ["lora_A.default.weight", "lora_B.default.weight", "base_layer.weight"]
    state.join(parts, "weight", lambda ws: ws[2] + 2 * ws[1] @ ws[0])
    return state.rename({r"^base_model\.model\.|base_layer\.": ""})


PAIRS = [
    Pair(
        "mistral-phi3",
        lambda: decoder("mistral", num_hidden_layers=3, sliding_window=None),
        lambda: decoder("phi3", num_hidden_layers=3),
        tokens(),
        mistral_to_phi3,
    ),
    Pair("bert-torch", bert, models.TorchBert, sentences, bert_to_torch, trained=False),
    Pair("mamba-minimal", mamba, models.minimal_mamba, tokens(8), mamba_to_minimal),
    Pair("t5-t5x", t5_encoder, models.T5xEncoder, tokens(), t5_to_t5x, free=r"\.(query|key)\."),
    Pair("neox-parallel", neox, models.parallel_decoder, tokens(), neox_to_parallel),
    Pair("codegen-gptj", lambda: gptj_like("codegen"), lambda: gptj_like("gptj"), tokens(), codegen_to_gptj),
    Pair("gemma-llama", lambda: gemma_like("gemma"), lambda: gemma_like("llama"), tokens(), gemma_to_llama),
    Pair(
        "mixtral-experts",
        lambda: decoder("mixtral", num_local_experts=4, experts_implementation="batched_mm"),
        models.mixture_decoder,
        tokens(),
        mixtral_to_experts,
    ),
    Pair(
        "qwen2-megatron",
        lambda: decoder(
            "qwen2", hidden_size=72, intermediate_size=96, num_attention_heads=6, rms_norm_eps=1e-6
        ),
        models.Megatron,
        tokens(),
        qwen2_to_megatron,
        code_differs=True,
    ),
    Pair("lstm-sonnet", models.WordLstm, models.sonnet_language_model, tokens(7), lstm_to_sonnet),
    Pair("lora-opt", opt_with_lora, lambda: causal(opt()), tokens(), merge_lora),
]
