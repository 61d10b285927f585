"""More pairs of audio models."""

import torch
import transformers
from transformers.models.dac.modeling_dac import DacDecoder
from transformers.models.speech_to_text.modeling_speech_to_text import Speech2TextEncoder

from . import second_audio_models as models
from .pair import Pair, call, classifier, exposed, normal
from .second_language import QKV
from .second_vision import pop_batch_norm
from .state import WEIGHT_NORM, reordered


def ast():
    config = transformers.ASTConfig(
        hidden_size=48,
        intermediate_size=96,
        num_hidden_layers=2,
        num_attention_heads=4,
        patch_size=6,
        frequency_stride=4,
        time_stride=4,
        num_mel_bins=14,
        max_length=22,
        layer_norm_eps=1e-5,
        num_labels=10,
    )
    return classifier(transformers.ASTForAudioClassification(config))


def ast_to_time_major(state):
    order = [0, 1, *(2 + torch.arange(15).view(3, 5).T.flatten()).tolist()]
    state.change("position", lambda w: w[:, order]).change("projection.weight", lambda w: w.mT)
    return state.join(QKV, "qkv").rename(
        {
            r"audio_spectrogram_transformer\.(embeddings\.)?": "",
            "distillation": "dist",
            "position_embeddings": "pos_embed",
            "patch_embeddings.projection": "patch_embed",
            "layers": "blocks",
            "attention": "attn",
            "o_proj": "proj",
            "layernorm_before": "norm1",
            "layernorm_after": "norm2",
            "classifier.layernorm": "mlp_head.0",
            "classifier.dense": "mlp_head.1",
            "layernorm": "norm",
        }
    )


def dac():
    config = transformers.DacConfig(encoder_hidden_size=12, decoder_hidden_size=64, downsampling_ratios=[4])
    return DacDecoder(config)


def descript_to_dac(state):
    state.join(WEIGHT_NORM, "weight", lambda ws: ws[0] * ws[1] / ws[1].norm(dim=(1, 2), keepdim=True))
    return state.rename(
        {
            r"block\.0": "snake1",
            r"block\.1": "conv1",
            r"block\.2": "snake2",
            r"block\.3": "conv2",
            r"^1\.0": "block.0.snake1",
            r"^1\.1": "block.0.conv_t1",
            r"^1\.(\d)": lambda m: f"block.0.res_unit{int(m[1]) - 1}",
            "^0": "conv1",
            "^2": "snake1",
            "^3": "conv2",
        }
    )


def speech_to_text():
    config = transformers.Speech2TextConfig(
        d_model=40,
        encoder_layers=3,
        encoder_attention_heads=4,
        encoder_ffn_dim=80,
        input_feat_per_channel=20,
        conv_channels=64,
        max_source_positions=32,
    )
    return exposed(Speech2TextEncoder(config), lambda self, input_features: call(self, input_features)[0])


def speech_to_torch(state):
    return state.join([f"{name}." for name in QKV], "in_proj_").rename(
        {
            "conv.conv_layers.0": "subsample.0",
            "conv.conv_layers.1": "subsample.2",
            "^layers": "transformer.layers",
            "self_attn_layer_norm": "norm1",
            "final_layer_norm": "norm2",
            "^layer_norm": "transformer.norm",
            "fc": "linear",
        }
    )


def conditioned():
    return torch.randn(2, 1, 24), torch.randn(2, 20, 24)


def fuse_wavenet(state):
    state.join(["filter_convs", "gate_convs"], "in_layers").join(
        ["residual_convs", "skip_convs"], "res_skip_layers"
    )
    state.join([f"{name}_mels.{index}" for index in range(3) for name in ("filter", "gate")], "cond_layer")
    return state.rename(
        {"skip_convs": "res_skip_layers", "start_conv": "start", "end_conv_1": "end.1", "end_conv_2": "end.3"}
    )


def crnn_to_onnx(state):
    scale, shift = pop_batch_norm(state, "cnn.1")
    state.change("cnn.0.weight", lambda w: w * scale[:, None, None]).change(
        "cnn.0.bias", lambda b: b * scale + shift
    )
    state.change("lstm", reordered(0, 3, 1, 2)).join(["bias_ih", "bias_hh"], "B")
    for key in state.matching("_reverse"):
        forward = key.removesuffix("_reverse")
        state[forward] = torch.stack([state[forward], state.pop(key)])
    return state.rename(
        {
            "weight_ih": "W",
            "weight_hh": "R",
            r"lstm.(.)_l(\d)": r"LSTM.\2.\1",
            "cnn.0": "Conv",
            "events": "Gemm",
        }
    )


PAIRS = [
    Pair("ast-time-major", ast, models.TimeMajorAst, normal(22, 14), ast_to_time_major),
    Pair("descript-dac", models.descript_decoder, dac, normal(24, 10), descript_to_dac),
    Pair("speech-to-text-torch", speech_to_text, models.SpeechEncoder, normal(36, 20), speech_to_torch),
    # Only the sum of the biases that meet is seen.
    Pair(
        "wavenet-fused",
        models.WaveNet,
        models.FusedWaveNet,
        conditioned,
        fuse_wavenet,
        free=r"(_layers.\d|cond_layer).bias",
    ),
    Pair("crnn-onnx", models.Crnn, models.OnnxCrnn, normal(20, 10), crnn_to_onnx, free=r"\.B$"),
]
