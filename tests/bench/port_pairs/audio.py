"""Pairs of audio models."""

import torch
import transformers

from . import audio_models as models
from .language import TOKENS
from .pair import Pair, call, exposed, normal, tokens
from .state import WEIGHT_NORM, reordered


def whisper():
    sizes = {"layers": 2, "attention_heads": 4, "ffn_dim": 96}
    config = transformers.WhisperConfig(
        **TOKENS,
        **{f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()},
        d_model=48,
        num_mel_bins=20,
        max_source_positions=16,
        max_target_positions=24,
        decoder_start_token_id=1,
    )
    return exposed(
        transformers.WhisperForConditionalGeneration(config),
        lambda self, input_features, decoder_input_ids: (
            call(self, input_features, decoder_input_ids=decoder_input_ids, use_cache=False).logits
        ),
    )


def whisper_to_fused(state):
    for key in state.matching("k_proj.weight"):
        state[key.replace("weight", "bias")] = torch.zeros(48)
    state.join([f"self_attn.{name}_proj" for name in "qkv"], "self_attention.linear_0")
    state.join([f"encoder_attn.{name}_proj" for name in "kv"], "attention.linear_1")
    return state.drop("proj_out").rename(
        {
            r"^model\.": "",
            "embed_positions.weight": "encodings",
            "embed_tokens": "embeddings",
            "layers": "layer",
            "self_attn.out_proj": "self_attention.linear_1",
            "self_attn_layer_norm": "self_attention.norm",
            "encoder_attn.q_proj": "attention.linear_0",
            "encoder_attn.out_proj": "attention.linear_2",
            "encoder_attn_layer_norm": "attention.norm",
            "final_layer_norm": "ffn.norm",
            "layer_norm": "norm",
            "fc1": "ffn.linear_0",
            "fc2": "ffn.linear_1",
        }
    )


def wav2vec2():
    config = transformers.Wav2Vec2Config(
        **TOKENS,
        hidden_size=48,
        intermediate_size=96,
        num_hidden_layers=2,
        num_attention_heads=4,
        conv_dim=[32, 32, 32],
        conv_kernel=[10, 3, 3],
        conv_stride=[5, 2, 2],
        num_conv_pos_embeddings=8,
        num_conv_pos_embedding_groups=4,
    )
    return exposed(
        transformers.Wav2Vec2ForCTC(config), lambda self, input_values: call(self, input_values).logits
    )


def wav2vec2_to_fairseq(state):
    return state.rename(
        {
            r"^wav2vec2\.(feature_extractor\.)?": "",
            "masked_spec_embed": "mask_emb",
            r"(conv_layers.\d).conv": r"\1.0",
            "conv_layers.0.layer_norm": "conv_layers.0.2",
            "feature_projection.projection": "post_extract_proj",
            r"feature_projection\.": "",
            "pos_conv_embed.conv": "pos_conv",
            "parametrizations.weight.original0": "weight_g",
            "parametrizations.weight.original1": "weight_v",
            "attention": "self_attn",
            r"(layers.\d).layer_norm": r"\1.self_attn_layer_norm",
            "feed_forward.intermediate_dense": "fc1",
            "feed_forward.output_dense": "fc2",
            "lm_head": "proj",
        }
    )


def speecht5_vocoder():
    config = transformers.SpeechT5HifiGanConfig(
        model_in_dim=20,
        upsample_initial_channel=64,
        upsample_rates=[4, 2],
        upsample_kernel_sizes=[8, 4],
        resblock_kernel_sizes=[3, 5],
        resblock_dilation_sizes=[[1, 3], [1, 3]],
        normalize_before=False,
    )
    return transformers.SpeechT5HifiGan(config)


def fold_weight_norms(state):
    state.join(WEIGHT_NORM, "weight", lambda ws: ws[0] * ws[1] / ws[1].norm(dim=(1, 2), keepdim=True))
    return state.rename({"^ups": "upsampler"})


def keras_to_gru(state):
    state.change("bidirectional", reordered(1, 0, 2, dim=-1)).change("kernel", torch.t)
    return state.split("layer.bias", ["layer.bias_ih", "layer.bias_hh"], torch.unbind).rename(
        {
            "layer.kernel": "layer.weight_ih",
            "recurrent_kernel": "weight_hh",
            r"bidirectional.(\d).forward_layer.(\w+)": r"gru.\2_l\1",
            r"bidirectional.(\d).backward_layer.(\w+)": r"gru.\2_l\1_reverse",
            "frontend": "fc_in",
            "characters": "fc_out",
            "kernel": "weight",
        }
    )


def conformer_to_espnet(state):
    return state.split("in_proj_", ["linear_q.", "linear_k.", "linear_v."]).rename(
        {
            "input_linear": "embed",
            "conformer_layers": "encoders",
            "output_linear": "ctc_lo",
            "out_proj": "linear_out",
            "ffn1.0": "norm_ff_macaron",
            "ffn2.0": "norm_ff",
            r"(ffn\d)\.1": r"\1.w_1",
            r"(ffn\d)\.4": r"\1.w_2",
            "ffn1": "feed_forward_macaron",
            "ffn2": "feed_forward",
            "self_attn_layer_norm": "norm_mha",
            r"(conv|final)_layer_norm": r"norm_\1",
            r"\.conv\.0": ".conv_module.pointwise_conv1",
            r"\.conv\.2": ".conv_module.depthwise_conv",
            r"\.conv\.3": ".conv_module.norm",
            r"\.conv\.5": ".conv_module.pointwise_conv2",
        }
    )


PAIRS = [
    Pair(
        "whisper-fused",
        whisper,
        models.FusedWhisper,
        lambda: (torch.randn(2, 20, 32), *tokens(8)()),
        whisper_to_fused,
        free=r"(self_attention.linear_0|\.attention.linear_1).bias",  # softmax ignores a key's bias
        code_differs=True,
    ),
    Pair(
        "wav2vec2-fairseq",
        wav2vec2,
        models.FairseqWav2Vec,
        normal(400),
        wav2vec2_to_fairseq,
        free="mask_emb|weight_v",
    ),
    Pair(
        "hifigan-speecht5",
        models.HifiGan,
        speecht5_vocoder,
        normal(10, 20),
        fold_weight_norms,
        own="^(mean|scale)$",
    ),
    Pair(
        "keras-gru",
        models.keras_speech_model,
        models.TorchSpeechModel,
        normal(6, 20),
        keras_to_gru,
        free="gru.bias",  # two of the three gates see only the sum of their biases
    ),
    Pair(
        "conformer-espnet",
        models.torchaudio_conformer,
        models.espnet_conformer,
        normal(14, 20),
        conformer_to_espnet,
    ),
]
