"""Made-up inputs."""

from typing import Any

import torch

from .model import Arguments

# Lengths that no model has as a width, so that an axis is known by its size.
TOKENS = 19
DECODER_TOKENS = 17
# After five halvings it is 4 wide, where every element of a kernel of 7 still meets a pixel.
SMALL_IMAGE = 128
USUAL_IMAGE = 224


def tokens(vocabulary: int, length: int = TOKENS) -> torch.Tensor:
    """One from each stretch of the vocabulary, in no order, and with its last."""
    edges = torch.linspace(0, vocabulary, length + 1, dtype=torch.float64)
    drawn = (edges[:-1] + torch.rand(length) * vocabulary / length).long().clamp(max=vocabulary - 1)
    drawn[-1] = vocabulary - 1
    return drawn[torch.randperm(length)][None]


def sizes(size: Any, rank: int = 2) -> tuple[int, ...]:
    return (size,) * rank if isinstance(size, int) else tuple(size)


def largest_table(module: Any) -> int | None:
    tables = [one.num_embeddings for one in module.modules() if isinstance(one, torch.nn.Embedding)]
    return max(tables, default=None)


def first_convolution(module: Any) -> Any:
    kinds = torch.nn.Conv1d | torch.nn.Conv2d | torch.nn.Conv3d
    return next((one for one in module.modules() if isinstance(one, kinds)), None)


def guessed(module: Any, name: str) -> list[Arguments]:
    """For the one argument of a model that has no config."""
    convolution, vocabulary = first_convolution(module), largest_table(module)
    if isinstance(convolution, torch.nn.Conv2d):
        return [{name: torch.randn(1, convolution.in_channels, USUAL_IMAGE, USUAL_IMAGE)}]
    if vocabulary:
        return [{name: tokens(vocabulary, length)} for length in (TOKENS, 7)]
    first = next((one for one in module.modules() if list(one.parameters(recurse=False))), None)
    return [{name: torch.randn(TOKENS, first.in_features)}] if isinstance(first, torch.nn.Linear) else []
