"""Pairs that no mapping makes agree. Each one's mapping is the nearest miss."""

import transformers

from .diffusion import dit, dit_to_diffusers, labelled
from .dit_models import Dit
from .language import decoder
from .pair import Pair, classifier, normal, tokens


def resnet(strides_first):
    config = transformers.ResNetConfig(
        embedding_size=32,
        hidden_sizes=[64, 96],
        depths=[1, 2],
        downsample_in_bottleneck=strides_first,
        num_labels=10,
    )
    return classifier(transformers.ResNetForImageClassification(config))


PAIRS = [
    Pair(
        "lost-window",  # only the last position sees a difference
        lambda: decoder("mistral", sliding_window=11),
        lambda: decoder("llama"),
        tokens(12),
        lambda state: state,
        possible=False,
    ),
    Pair(
        "lost-biases",
        lambda: decoder("qwen2"),
        lambda: decoder("llama"),
        tokens(),
        lambda state: state.drop("bias"),
        possible=False,
    ),
    Pair(
        "moved-stride",
        lambda: resnet(strides_first=False),
        lambda: resnet(strides_first=True),
        normal(3, 32, 32),
        lambda state: state,
        possible=False,
    ),
    Pair(
        "shifted-frequencies", lambda: Dit(frequency_shift=0), dit, labelled, dit_to_diffusers, possible=False
    ),
]
