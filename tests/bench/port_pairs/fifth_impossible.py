"""A fifth set of pairs that no mapping makes agree. Each one's mapping is the nearest miss."""

import timm
import transformers

from . import fifth_audio_models, fifth_language_models
from .fifth_audio import w2v_bert, w2v_bert_to_transformers
from .fifth_diffusion import resampler, resampler_to_diffusers
from .fifth_diffusion_models import Resampler
from .fifth_language import olmo, olmo_to_transformers
from .pair import Pair, classifier, normal, tokens


def timm_swiftformer():
    return timm.models.SwiftFormer([2, 1], [24, 32], num_classes=10, layer_scale_init_value=0.5)


def swiftformer():
    config = transformers.SwiftFormerConfig(depths=[2, 1], embed_dims=[24, 32], num_labels=10)
    return classifier(transformers.SwiftFormerForImageClassification(config))


def swiftformer_to_transformers(state):
    return state.rename(
        {
            "stem": "swiftformer.patch_embed.patch_embedding",
            "stages.0": "swiftformer.encoder.network.0",
            "stages.1.downsample": "swiftformer.encoder.network.1",
            "stages.1": "swiftformer.encoder.network.2",
            "dwconv": "depth_wise_conv",
            "pwconv": "point_wise_conv",
            r"\.gamma": "",
            "head_dist": "dist_head",
        }
    )


PAIRS = [
    # Only the few largest queries, keys and values are clipped.
    Pair(
        "lost-clipping",
        lambda: fifth_language_models.olmo(clip=3.0),
        olmo,
        tokens(),
        olmo_to_transformers,
        possible=False,
    ),
    # timm weighs the tokens by their normalised scores; transformers takes a softmax over one score.
    Pair(
        "unweighted-tokens",
        timm_swiftformer,
        swiftformer,
        normal(3, 32, 32),
        swiftformer_to_transformers,
        possible=False,
    ),
    Pair(
        "centred-convolution",
        lambda: fifth_audio_models.w2v_bert(padding=(2, 2)),
        w2v_bert,
        normal(14, 20),
        w2v_bert_to_transformers,
        possible=False,
    ),
    Pair(
        "unseen-latents",
        lambda: Resampler(sees_latents=False),
        resampler,
        normal(9, 28),
        resampler_to_diffusers,
        possible=False,
    ),
]
