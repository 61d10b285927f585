"""Pieces that the models written here share."""

import math
from collections import OrderedDict

import torch
from torch import nn
from torch.nn import functional as F


class Parts(nn.Module):
    """A module made from its named children and parameters."""

    def __init__(self, **members):
        super().__init__()
        for name, member in members.items():
            setattr(self, name, member)


def chain(**modules):
    return nn.Sequential(OrderedDict(modules))


def repeated(count, build):
    return nn.ModuleList(build() for _ in range(count))


def through(layers, x, *others):
    for layer in layers:
        x = layer(x, *others)
    return x


def parameter(*shape):
    return nn.Parameter(0.05 * torch.randn(shape))


def projection(inputs, outputs):
    return nn.Linear(inputs, outputs, bias=False)


def by_head(x, heads):
    return x.unflatten(-1, (heads, -1)).transpose(1, 2)


def merged(x):
    return x.transpose(1, 2).flatten(2)


def attend(q, k, v, heads, causal=False):
    q, k, v = (by_head(x, heads) for x in (q, k, v))
    return merged(F.scaled_dot_product_attention(q, k, v, is_causal=causal))


def angles(length, size):
    return torch.outer(torch.arange(length).float(), 1 / 10000 ** (torch.arange(0, size, 2).float() / size))


def rotate_pairs(x, angle):
    even, odd = x[..., 0::2], x[..., 1::2]
    cos, sin = angle.cos(), angle.sin()
    return torch.stack([even * cos - odd * sin, even * sin + odd * cos], -1).flatten(-2)


def timestep_embedding(t, size, shift=0):
    half = size // 2
    angle = t[:, None].float() * torch.exp(-math.log(10000) * torch.arange(half).float() / (half - shift))
    return torch.cat([angle.cos(), angle.sin()], -1)


class Dense(Parts):
    """Flax's layer: the kernel's input axes come first."""

    def __init__(self, inputs, outputs, bias=True):
        super().__init__(kernel=parameter(*inputs, *outputs), axes=len(inputs))
        self.bias = nn.Parameter(torch.zeros(outputs)) if bias else None

    def forward(self, x):
        x = torch.tensordot(x, self.kernel, self.axes)
        return x if self.bias is None else x + self.bias
