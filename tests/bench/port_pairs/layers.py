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


def angles(length, size, base=10000):
    return torch.outer(torch.arange(length).float(), 1 / base ** (torch.arange(0, size, 2).float() / size))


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


def rope(size, pairs, base=10000):
    """Rotates the first `size` channels of each head, as adjacent pairs or as two halves."""

    def rotate(x):
        angle, part = angles(x.shape[-2], size, base), x[..., :size]
        if pairs:
            part = rotate_pairs(part, angle)
        else:
            a, b = part.chunk(2, -1)
            part = torch.cat([a * angle.cos() - b * angle.sin(), b * angle.cos() + a * angle.sin()], -1)
        return part if size == x.shape[-1] else torch.cat([part, x[..., size:]], -1)

    return rotate


def masked(scores):
    return scores.masked_fill(torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1), -1e9).softmax(-1)


def modulate(x, shift, scale):
    return F.layer_norm(x, x.shape[-1:], eps=1e-6) * (1 + scale) + shift


def band(length, before, after=0):
    """The mask that lets a position see `before` earlier ones and `after` later ones."""
    return torch.ones(length, length, dtype=torch.bool).tril(after).triu(-before)


def per_head(function, x, head):
    """Applies a norm or a rotation to each head of `x`."""
    return merged(function(by_head(x, x.shape[-1] // head)))


def attend_grouped(q, k, v, head, mask=None, scale=None):
    q, k, v = (by_head(x, x.shape[-1] // head) for x in (q, k, v))
    if k.shape[1] < q.shape[1]:
        k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    return merged(F.scaled_dot_product_attention(q, k, v, mask, scale=scale))


def perceptron(inputs, inner, outputs, activation, bias=True):
    return chain(fc1=nn.Linear(inputs, inner, bias), act=activation, fc2=nn.Linear(inner, outputs, bias))


class GammaNorm(Parts):
    """A layer norm with TensorFlow's names."""

    def __init__(self, width, eps=1e-5, bias=True):
        super().__init__(gamma=nn.Parameter(torch.ones(width)), eps=eps)
        self.beta = nn.Parameter(torch.zeros(width)) if bias else None

    def forward(self, x):
        return F.layer_norm(x, x.shape[-1:], self.gamma, self.beta, self.eps)


class MovingNorm(Parts):
    """TensorFlow's batch norm of the last axis."""

    def __init__(self, width, scale=True):
        super().__init__(gamma=nn.Parameter(torch.ones(width)) if scale else None)
        self.beta = nn.Parameter(torch.zeros(width))
        self.moving_mean, self.moving_variance = nn.Buffer(torch.zeros(width)), nn.Buffer(torch.ones(width))

    def forward(self, x):
        x = (x - self.moving_mean) * torch.rsqrt(self.moving_variance + 1e-3)
        return (x if self.gamma is None else x * self.gamma) + self.beta


class KernelConv(Parts):
    """TensorFlow's convolution in one or two dimensions, with channels last."""

    def __init__(self, inputs, outputs, size, bias=True, **options):
        super().__init__(kernel=parameter(*size, inputs, outputs), options=options)
        self.bias = nn.Parameter(torch.zeros(outputs)) if bias else None

    def forward(self, x):
        convolve = F.conv1d if x.ndim == 3 else F.conv2d
        weight = self.kernel.movedim((-1, -2), (0, 1))
        return convolve(x.movedim(-1, 1), weight, self.bias, **self.options).movedim(1, -1)


def sinusoids(angle):
    return torch.stack([angle.sin(), angle.cos()], -1).flatten(-2)


class SwiGlu(Parts):
    def __init__(self, width, inner):
        super().__init__(
            w1=projection(width, inner), w2=projection(inner, width), w3=projection(width, inner)
        )

    def forward(self, x):
        return self.w2(F.silu(self.w1(x)) * self.w3(x))


def rms(width):
    return nn.RMSNorm(width, 1e-5)
