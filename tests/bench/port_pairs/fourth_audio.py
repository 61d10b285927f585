"""A fourth set of pairs of audio models."""

import torch
import transformers
from transformers.models.dia.modeling_dia import DiaEncoder
from transformers.models.mimi.modeling_mimi import MimiTransformerModel
from transformers.models.moonshine.modeling_moonshine import MoonshineEncoder
from transformers.models.vits.modeling_vits import VitsTextEncoder

from . import fourth_audio_models as models
from .libraries import TOKENS, sizes
from .pair import VOCABULARY, Pair, call, exposed, first_output, imitate_tensorflow, normal, tokens
from .state import QKV, halved

IN_PROJ = [f"{name}." for name in QKV]


def wavlm():
    config = transformers.WavLMConfig(
        **sizes(48, 96, 4, 2),
        conv_dim=[32, 32],
        conv_stride=[5, 2],
        conv_kernel=[10, 3],
        num_conv_pos_embeddings=8,
        num_conv_pos_embedding_groups=4,
        num_buckets=16,
        max_bucket_distance=20,
    )
    return first_output(transformers.WavLMModel(config))


def wavlm_to_torchaudio(state):
    return (
        state.drop("masked_spec")
        .join(IN_PROJ, "in_proj_")
        .rename(
            {
                r".*conv_layers.(\d).conv": r"extractor.conv\1",
                ".*conv_layers.0.layer_norm": "extractor.norm",
                r"encoder\.": "",
                "_embed.conv": "",
                ".*rel_attn": "rel_attn",
                "attention.gru": "gru",
                "intermediate_dense": "fc1",
                "output_dense": "fc2",
            }
        )
    )


def mimi():
    config = transformers.MimiConfig(
        **sizes(64, 128, 4, 3),
        num_key_value_heads=4,
        head_dim=16,
        sliding_window=8,
        attn_implementation="sdpa",
    )
    return exposed(MimiTransformerModel(config), lambda self, frames: call(self, frames, use_cache=False)[0])


def mimi_to_transformers(state):
    return (
        state.split("in_proj_", IN_PROJ)
        .change("[qk]_proj", halved(16, 0, 16))
        .rename(
            {
                "out_proj": "o_proj",
                "linear": "mlp.fc",
                "norm1": "input_layernorm",
                "norm2": "post_attention_layernorm",
                "layer_scale_1": "self_attn_layer_scale",
                "layer_scale_2": "mlp_layer_scale",
            }
        )
    )


def parakeet():
    config = transformers.ParakeetEncoderConfig(
        **sizes(32, 64, 4, 2),
        conv_kernel_size=5,
        subsampling_factor=4,
        subsampling_conv_channels=16,
        num_mel_bins=20,
    )
    return first_output(transformers.ParakeetEncoder(config))


def parakeet_to_mlx(state):
    return state.change(r"(subsampling.layers.\d|wise_conv\d?).weight", lambda w: w.movedim(1, -1)).rename(
        {
            "subsampling.layers": "pre_encode.conv",
            "subsampling.linear": "pre_encode.out",
            r"linear(\d)": r"fc\1",
            "relative_k_proj": "linear_pos",
            "o_proj": "linear_out",
            "(.)_proj": r"linear_\1",
            "bias_": "pos_bias_",
            "conv.norm": "conv.batch_norm",
        }
    )


def musicgen():
    config = transformers.MusicgenDecoderConfig(
        **TOKENS,
        hidden_size=48,
        ffn_dim=96,
        num_attention_heads=4,
        num_hidden_layers=2,
        max_position_embeddings=16,
    )

    def forward(self, codes, text):
        logits = call(self, codes.flatten(0, 1), encoder_hidden_states=text, use_cache=False).logits
        return logits.unflatten(0, (-1, 4))

    return exposed(transformers.MusicgenForCausalLM(config), forward)


def musicgen_to_transformers(state):
    return state.split("in_proj_", IN_PROJ).rename(
        {
            "^emb": "embed_tokens",
            "cross_attention": "encoder_attn",
            "norm1": "self_attn_layer_norm",
            "norm_cross": "encoder_attn_layer_norm",
            "norm2": "final_layer_norm",
            r"linear(\d)": r"fc\1",
            "out_norm": "layer_norm",
            "^(?!linears)": "model.decoder.",
            "linears": "lm_heads",
        }
    )


def moonshine():
    config = transformers.MoonshineConfig(
        hidden_size=48,
        intermediate_size=96,
        encoder_num_hidden_layers=2,
        encoder_num_attention_heads=3,
        decoder_num_attention_heads=3,
        rope_parameters={"rope_type": "default", "rope_theta": 10000.0, "partial_rotary_factor": 0.75},
    )
    return first_output(MoonshineEncoder(config))


def moonshine_to_keras(state):
    state.change(r"(conv\d|_proj|fc\d).weight", lambda w: w.transpose(0, -1))
    state.change("[qkv]_proj", lambda w: w.unflatten(1, (3, 16))).change(
        "o_proj", lambda w: w.unflatten(0, (3, 16))
    )
    return state.rename(
        {
            "norm.weight": "norm.gamma",
            "norm.bias": "norm.beta",
            "weight": "kernel",
            "groupnorm": "group_norm",
            "self_attn": "attention",
            "q_proj": "query",
            "k_proj": "key",
            "v_proj": "value",
            "o_proj": "output",
            "mlp.fc1": "feed_forward.dense",
            "mlp.fc2": "feed_forward.dense_1",
            "input_layernorm": "attention_norm",
            "post_attention_layernorm": "ffn_norm",
            "layer_norm": "final_norm",
        }
    )


def dia():
    config = transformers.DiaEncoderConfig(
        **sizes(40, 72, 4, 3), num_key_value_heads=4, head_dim=8, vocab_size=VOCABULARY
    )
    return first_output(DiaEncoder(config))


def dia_to_transformers(state):
    state.change("output", lambda w: w.flatten(0, 1)).change("kernel", lambda w: w.flatten(1).T)
    return state.rename(
        {
            "kernel": "weight",
            "attention_norm": "pre_sa_norm",
            "ffn_norm": "post_sa_norm",
            r"attention\.(.)\w+": r"self_attention.\1_proj",
            "feed_forward.wi_fused": "mlp.gate_up_proj",
            "feed_forward.wo": "mlp.down_proj",
        }
    )


def vocos_to_onnx(state):
    return state.rename({r"(pwconv\d|out).weight": r"\1.kernel"}).change("kernel", torch.t)


def vits():
    config = transformers.VitsConfig(
        vocab_size=VOCABULARY,
        hidden_size=48,
        ffn_dim=80,
        num_attention_heads=2,
        num_hidden_layers=2,
        flow_size=32,
    )
    return exposed(VitsTextEncoder(config), lambda self, ids: call(self, ids, torch.ones(*ids.shape, 1))[1:3])


def vits_to_transformers(state):
    roles = {
        "attn_layers": "attention",
        "norm_layers_1": "layer_norm",
        "ffn_layers": "feed_forward",
        "norm_layers_2": "final_layer_norm",
    }
    return state.change("conv_[qkvo].weight", lambda w: w[..., 0]).rename(
        {rf"{old}.(\d)": rf"encoder.layers.\1.{new}" for old, new in roles.items()}
        | {
            "conv_o": "out_proj",
            "conv_([qkv])": r"\1_proj",
            "gamma": "weight",
            "beta": "bias",
            "^emb": "embed_tokens",
            "^proj": "project",
        }
    )


def demucs_to_mlx(state):
    state.change("coder.*weight", lambda w: w.mT).change(r"decoder.\d.2.weight", lambda w: w.transpose(0, 2))
    return state.join(["bias_ih", "bias_hh"], "bias", sum).rename(
        {
            r"(encoder.\d).0": r"\1.conv",
            r"(decoder.\d).2": r"\1.conv_tr",
            r"(\d)\.\d": r"\1.rewrite",
            "lstm.(.*)_l0_reverse": r"backward_lstm.\1",
            "lstm.(.*)_l0": r"forward_lstm.\1",
            "weight_ih": "Wx",
            "weight_hh": "Wh",
        }
    )


def crepe_to_torch(state):
    return (
        state.change("convs.*kernel", lambda w: w.permute(3, 2, 0, 1))
        .change("classifier.kernel", torch.t)
        .rename(
            {
                r"convs.(\d)": lambda m: f"conv{int(m[1]) + 1}",
                r"norms.(\d)": lambda m: f"conv{int(m[1]) + 1}_BN",
                "kernel|gamma": "weight",
                "beta": "bias",
                "moving_": "running_",
                "variance": "var",
            }
        )
    )


PAIRS = [
    # Weight norm ignores the length of its direction.
    Pair("wavlm-torchaudio", wavlm, models.WavLm, normal(170), wavlm_to_torchaudio, free="original1"),
    Pair("mimi-transformers", models.kyutai_mimi, mimi, normal(14, 64), mimi_to_transformers),
    Pair("parakeet-mlx", parakeet, models.MlxParakeet, normal(44, 20), parakeet_to_mlx),
    Pair(
        "musicgen-transformers",
        models.MusicGen,
        musicgen,
        lambda: (torch.randint(3, VOCABULARY, (2, 4, 10)), torch.randn(2, 6, 48)),
        musicgen_to_transformers,
    ),
    Pair("moonshine-keras", moonshine, models.keras_moonshine, normal(4400), moonshine_to_keras),
    Pair(
        "dia-transformers",
        lambda: imitate_tensorflow(models.nari_dia()),
        dia,
        tokens(),
        dia_to_transformers,
        trained=False,
    ),
    Pair("vocos-onnx", models.Vocos, lambda: models.Vocos(exported=True), normal(20, 14), vocos_to_onnx),
    Pair("vits-transformers", models.VitsEncoder, vits, tokens(), vits_to_transformers),
    Pair("demucs-mlx", models.Demucs, models.MlxDemucs, normal(2, 116), demucs_to_mlx),
    Pair(
        "crepe-torch",
        lambda: imitate_tensorflow(models.KerasCrepe()),
        models.TorchCrepe,
        normal(256),
        crepe_to_torch,
        trained=False,
        own="num_batches",
    ),
]
