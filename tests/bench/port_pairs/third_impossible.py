"""A third set of pairs that no mapping makes agree. Each one's mapping is the nearest miss."""

import torch

from .pair import Pair, noisy, normal, tokens
from .third_audio import KaldiXVector, XVector, xvector_to_kaldi
from .third_diffusion import UVit, shuffle_uvit
from .third_language import olmoe, olmoe_student, olmoe_to_megablocks
from .third_vision import torchvision_vit, vit, vit_to_timm


def reflecting_uvit():
    model = UVit(shuffled=True)
    model.final.padding_mode = "reflect"
    return model


PAIRS = [
    Pair(
        "one-more-expert",
        olmoe,
        lambda: olmoe_student(chosen=3),
        tokens(),
        olmoe_to_megablocks,
        possible=False,
    ),
    Pair(
        "averaged-tokens",
        torchvision_vit,
        lambda: vit(global_pool="avg", fc_norm=False),
        normal(3, 24, 24),
        vit_to_timm,
        possible=False,
    ),
    Pair(
        "pooled-variance",
        XVector,
        lambda: KaldiXVector(pool=torch.var),
        normal(36, 20),
        xvector_to_kaldi,
        possible=False,
    ),
    Pair("reflected-border", UVit, reflecting_uvit, noisy(4, 8, 8), shuffle_uvit, possible=False),
]
