"""A fifth set of pairs of audio models."""

from types import SimpleNamespace

import torch
import transformers
from diffusers.models.autoencoders.autoencoder_oobleck import OobleckDecoder
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.parametrizations import weight_norm
from transformers.models.qwen2_5_omni.modeling_qwen2_5_omni import ECAPA_TimeDelayNet

from . import fifth_audio_models as models
from .libraries import sizes
from .pair import VOCABULARY, Pair, call, causal, exposed, first_output, imitate_training, normal, tokens
from .state import WEIGHT_NORM, fold, halved, norms


def w2v_bert():
    config = transformers.Wav2Vec2BertConfig(
        **sizes(32, 80, 4, 2),
        feature_projection_input_dim=20,
        left_max_position_embeddings=6,
        right_max_position_embeddings=2,
        conv_depthwise_kernel_size=5,
        mask_time_prob=0.0,
    )
    return first_output(transformers.Wav2Vec2BertModel(config))


def w2v_bert_to_transformers(state):
    return state.rename(
        {
            "post_extract_": "feature_projection.",
            "model_dim_proj": "feature_projection.projection",
            r"(\d)\.layer_norm": r"\1.final_layer_norm",
            "^layers": "encoder.layers",
            r"conv\.layer_norm": "conv.depthwise_layer_norm",
            r"\.conv[._]": ".conv_module.",
            "output_proj": "linear_out",
            "([qkv])_proj": r"linear_\1",
            "rel_k_embed": "distance_embedding",
            "fc1": "intermediate_dense",
            "fc2": "output_dense",
        }
    )


def oobleck_to_diffusers(state):
    inner = ["snake1", "conv1", "snake2", "conv2"]
    return state.change("alpha|beta", lambda w: w[None, :, None]).rename(
        {
            WEIGHT_NORM[0]: "weight_g",
            WEIGHT_NORM[1]: "weight_v",
            r"(layers.\d)\.(\d)\.(\d)": lambda m: f"{m[1]}.res_unit{int(m[2]) - 1}.{inner[int(m[3])]}",
            r"(layers.\d)\.0": r"\1.snake1",
            r"(layers.\d)\.1": r"\1.conv_t1",
            r"layers.(\d)": lambda m: ["conv1", "block.0", "block.1", "snake1", "conv2"][int(m[1])],
        }
    )


def remove_weight_norm(state):
    return state.join(WEIGHT_NORM, "weight", lambda two: two[0] * F.normalize(two[1], dim=(1, 2)))


def ecapa():
    config = SimpleNamespace(
        mel_dim=20,
        enc_channels=[32, 32, 32, 64],
        enc_kernel_sizes=[5, 3, 3, 1],
        enc_dilations=[1, 2, 3, 1],
        enc_res2net_scale=4,
        enc_se_channels=12,
        enc_attention_channels=16,
        enc_dim=24,
    )
    model = imitate_training(ECAPA_TimeDelayNet(config))

    # With drawn biases, many units would never rise above their ReLU.
    def centre(conv, _, output):
        shift = output.mean((0, 2)) - 0.2 * torch.rand_like(conv.bias)
        conv.bias.data -= shift
        return output - shift[:, None]

    hooks = [conv.register_forward_hook(centre) for conv in model.modules() if isinstance(conv, nn.Conv1d)]
    model(torch.randn(8, 22, 20))
    for hook in hooks:
        hook.remove()
    return model


def ecapa_to_mlx(state):
    return state.change("weight", lambda w: w.mT).rename({"res2net_block.blocks": "res2net"})


def tacotron2_to_keras(state):
    state.drop("num_batches_tracked").join(["bias_ih", "bias_hh"], "bias", sum)
    state.rename({r"(postnet.[14]).weight": r"\1.gamma", r"(postnet.[14]).bias": r"\1.beta"})
    return state.change("weight", lambda w: w.permute(*reversed(range(w.ndim)))).rename(
        {
            "weight_hh": "recurrent_kernel",
            "weight(_ih)?": "kernel",
            "running_mean": "moving_mean",
            "running_var": "moving_variance",
        }
    )


def bark():
    config = transformers.BarkCoarseConfig(
        block_size=16,
        input_vocab_size=VOCABULARY,
        output_vocab_size=80,
        num_layers=3,
        num_heads=4,
        hidden_size=48,
        bias=False,
    )
    return causal(transformers.BarkCoarseModel(config))


def bark_to_transformers(state):
    return state.rename(
        {
            "wte": "input_embeds_layer",
            "wpe": "position_embeds_layer",
            r"^h\.": "layers.",
            "ln_f": "layernorm_final",
            "ln_": "layernorm_",
            "c_attn": "att_proj",
            "c_proj": "out_proj",
            "c_fc": "in_proj",
        }
    )


def pyannote():
    model = imitate_training(models.PyanNet(mlx=False))
    for edges in model.sinc.parameters():
        edges.data *= torch.empty_like(edges).uniform_(0.85, 1.05)
    for weight in model.lstm.parameters():
        weight.data *= 2  # so that the input still shows after two layers
    return model


def pyannote_to_mlx(state):
    state.join(["bias_ih", "bias_hh"], "bias", sum).change("conv1d.weight", lambda w: w.mT)
    return state.rename(
        {
            "weight_ih": "Wx",
            "weight_hh": "Wh",
            r"lstm\.(\w+)_l(\d)_reverse": r"lstm_backward.\2.\1",
            r"lstm\.(\w+)_l(\d)": r"lstm_forward.\2.\1",
        }
    )


def csm():
    config = transformers.CsmDepthDecoderConfig(
        **sizes(32, 88, 4, 2),
        num_key_value_heads=2,
        num_codebooks=6,
        backbone_hidden_size=48,
        vocab_size=21,
        rope_parameters={"rope_type": "default", "rope_theta": 10000.0},
    )
    return exposed(
        transformers.CsmDepthDecoderForCausalLM(config),
        lambda self, codes, state: call(self, F.pad(codes, (1, 0)), state, use_cache=False).logits,
    )


def csm_to_transformers(state):
    return state.change("[qk]_proj", halved(8, 0, 8)).rename(
        {
            "audio_embeddings": "embed_tokens",
            "projection": "inputs_embeds_projector",
            "attn": "self_attn",
            "output_proj": "o_proj",
            "w1": "gate_proj",
            "w2": "down_proj",
            "w3": "up_proj",
            "sa_norm": "input_layernorm",
            "mlp_norm": "post_attention_layernorm",
            "^(?!audio_head)": "model.",
            "audio_head": "codebooks_head.weight",
        }
    )


def fold_quartznet(state):
    for norm in norms(state):
        fold(state, norm.removesuffix("bn") + "conv", norm, 1e-3)
    return state


# Biases are free where only their sum matters, or where a softmax or a norm removes them.
PAIRS = [
    Pair(
        "w2v-bert-transformers",
        models.w2v_bert,
        w2v_bert,
        normal(14, 20),
        w2v_bert_to_transformers,
        free="linear_k.bias",
    ),
    Pair(
        "oobleck-diffusers",
        models.oobleck,
        lambda: OobleckDecoder(12, 6, 2, [4, 2], [1, 2]),
        normal(6, 10),
        oobleck_to_diffusers,
        free="weight_[gv]",
    ),
    Pair(
        "bigvgan-plain",
        lambda: models.BigVgan(weight_norm),
        lambda: models.BigVgan(lambda conv: conv),
        normal(10, 9),
        remove_weight_norm,
        free=r"resblocks.\d.3.bias",
    ),
    Pair(
        "ecapa-mlx", ecapa, models.MlxEcapa, normal(22, 20), ecapa_to_mlx, trained=False, free="asp.conv.bias"
    ),
    Pair(
        "tacotron2-keras",
        lambda: models.Tacotron2(keras=False),
        lambda: models.Tacotron2(keras=True),
        lambda: (torch.randn(2, 7, 24), torch.randn(2, 5, 10)),
        tacotron2_to_keras,
    ),
    Pair("bark-transformers", models.SunoBark, bark, tokens(16), bark_to_transformers, own="attn.bias"),
    Pair(
        "pyannote-mlx",
        pyannote,
        lambda: models.PyanNet(mlx=True),
        normal(1, 400),
        pyannote_to_mlx,
        trained=False,
        free="conv1d.bias",
    ),
    Pair(
        "csm-transformers",
        models.SesameDecoder,
        csm,
        lambda: (torch.randint(21, (2, 5)), torch.randn(2, 48)),
        csm_to_transformers,
    ),
    Pair(
        "sensevoice-split",
        lambda: models.SenseVoice(split=False),
        lambda: models.SenseVoice(split=True),
        lambda: (torch.randn(2, 11, 28), torch.randint(8, (2, 4))),
        lambda state: state.split("linear_q_k_v", ["linear_q", "linear_k", "linear_v"]),
        free="linear_k.bias",
    ),
    Pair(
        "quartznet-folded",
        models.quartznet,
        lambda: models.quartznet(True),
        normal(16, 30),
        fold_quartznet,
        free="(res|mconv.2.pointwise).conv.bias",
    ),
]
