"""More pairs that no mapping makes agree. Each one's mapping is the nearest miss."""

import timm
import transformers
from torch import nn

from .pair import Pair, classifier, normal, tokens
from .second_audio import conditioned, fuse_wavenet
from .second_audio_models import FusedWaveNet, WaveNet
from .second_diffusion import wan, wan_inputs, wan_to_original
from .second_diffusion_models import Wan
from .second_language import phi, phi_to_mixformer
from .second_language_models import mixformer


def poolformer():
    config = transformers.PoolFormerConfig(
        num_encoder_blocks=2,
        depths=[1, 2],
        hidden_sizes=[32, 48],
        patch_sizes=[7, 3],
        strides=[4, 2],
        padding=[2, 1],
        layer_scale_init_value=0.5,
        num_labels=10,
    )
    return classifier(transformers.PoolFormerForImageClassification(config))


def metaformer():
    return timm.models.MetaFormer(
        depths=[1, 2],
        dims=[32, 48],
        downsample_norm=None,
        mlp_act=nn.GELU,
        mlp_bias=True,
        norm_layers=timm.layers.GroupNorm1,
        layer_scale_init_values=0.5,
        res_scale_init_values=None,
        use_mlp_head=False,
        num_classes=10,
    )


def poolformer_to_metaformer(state):
    return state.rename(
        {
            ".*patch_embeddings.0.projection": "stem.conv",
            ".*patch_embeddings.1.projection": "stages.1.downsample.conv",
            r"poolformer.encoder.block.(\d)": r"stages.\1.blocks",
            "before_norm": "norm1",
            "after_norm": "norm2",
            "output.conv": "mlp.fc",
            r"layer_scale_(\d)": r"layer_scale\1.scale",
            "^norm": "head.norm",
            "classifier": "head.fc",
        }
    )


PAIRS = [
    Pair("shorter-rotary", phi, lambda: mixformer(rotary=4), tokens(), phi_to_mixformer, possible=False),
    Pair(
        "pooled-before-norm",
        poolformer,
        metaformer,
        normal(3, 32, 32),
        poolformer_to_metaformer,
        possible=False,
    ),
    Pair(
        "other-dilation", WaveNet, lambda: FusedWaveNet((1, 2, 3)), conditioned, fuse_wavenet, possible=False
    ),
    Pair("norm-per-head", wan, lambda: Wan(norm_groups=4), wan_inputs, wan_to_original, possible=False),
]
