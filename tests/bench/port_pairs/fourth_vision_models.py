"""Vision models of the fourth set, in the layouts of their own code bases."""

import math

import torch
from torch import nn
from torch.nn import functional as F
from torchvision.models.resnet import BasicBlock

from .layers import (
    KernelConv,
    MovingNorm,
    Parts,
    angles,
    by_head,
    chain,
    merged,
    parameter,
    perceptron,
    projection,
    repeated,
    sinusoids,
    through,
)
from .unet_models import conv


class DetrLayer(Parts):
    """Time comes first, and positions are added to the queries and keys alone."""

    def __init__(self, decoder):
        super().__init__(self_attn=nn.MultiheadAttention(32, 4))
        self.multihead_attn = nn.MultiheadAttention(32, 4) if decoder else None
        self.linear1, self.linear2 = nn.Linear(32, 64), nn.Linear(64, 32)
        self.norm1, self.norm2 = nn.LayerNorm(32), nn.LayerNorm(32)
        self.norm3 = nn.LayerNorm(32) if decoder else None

    def forward(self, x, position, memory=None, memory_position=None):
        q = x + position
        x = self.norm1(x + self.self_attn(q, q, x)[0])
        if memory is not None:
            x = self.norm2(x + self.multihead_attn(x + position, memory + memory_position, memory)[0])
        return (self.norm3 or self.norm2)(x + self.linear2(self.linear1(x).relu()))


class Detr(Parts):
    def __init__(self):
        shortcut = nn.Sequential(nn.Conv2d(24, 40, 1, 2, bias=False), nn.BatchNorm2d(40))
        backbone = chain(
            conv1=nn.Conv2d(3, 24, 7, 2, 3, bias=False),
            bn1=nn.BatchNorm2d(24),
            relu=nn.ReLU(),
            maxpool=nn.MaxPool2d(3, 2, 1),
            layer1=BasicBlock(24, 24),
            layer2=BasicBlock(24, 40, 2, shortcut),
        )
        super().__init__(
            encoder=repeated(2, lambda: DetrLayer(False)), decoder=repeated(2, lambda: DetrLayer(True))
        )
        self.norm, self.class_embed = nn.LayerNorm(32), nn.Linear(32, 11)
        self.bbox_embed = nn.ModuleList(nn.Linear(32, size) for size in (32, 32, 4))
        self.query_embed, self.input_proj, self.backbone = nn.Embedding(6, 32), nn.Conv2d(40, 32, 1), backbone

    def forward(self, image):
        x = self.input_proj(self.backbone(image))
        cells = torch.ones(x.shape[2:])
        places = [cells.cumsum(axis) / (cells.shape[axis] + 1e-6) * 2 * math.pi for axis in (0, 1)]
        position = torch.cat([sinusoids(place.view(-1, 1, 1) * angles(2, 16)[1]) for place in places], -1)
        memory = through(self.encoder, x.flatten(2).permute(2, 0, 1), position)
        queries = self.query_embed.weight[:, None].repeat(1, len(image), 1)
        x = self.norm(through(self.decoder, torch.zeros_like(queries), queries, memory, position)).transpose(
            0, 1
        )
        first, second, last = self.bbox_embed
        return self.class_embed(x), last(second(first(x).relu()).relu()).sigmoid()


class VideoBlock(Parts):
    def __init__(self):
        attn = Parts(
            q_bias=parameter(48), v_bias=parameter(48), qkv=projection(48, 144), proj=nn.Linear(48, 48)
        )
        super().__init__(norm1=nn.LayerNorm(48, 1e-6), attn=attn, norm2=nn.LayerNorm(48, 1e-6))
        self.mlp = perceptron(48, 96, 48, nn.GELU())

    def forward(self, x):
        a = self.attn
        qkv = F.linear(
            self.norm1(x), a.qkv.weight, torch.cat([a.q_bias, torch.zeros_like(a.v_bias), a.v_bias])
        )
        q, k, v = (by_head(y, 3) for y in qkv.chunk(3, -1))
        x = x + a.proj(merged((q * 0.25 @ k.mT).softmax(-1) @ v))
        return x + self.mlp(self.norm2(x))


class VideoMae(Parts):
    def __init__(self):
        super().__init__(patch_embed=nn.Conv3d(3, 48, (2, 8, 8), (2, 8, 8)), blocks=repeated(3, VideoBlock))
        self.fc_norm, self.head = nn.LayerNorm(48), nn.Linear(48, 10)

    def forward(self, frames):
        x = self.patch_embed(frames.transpose(1, 2)).flatten(2).mT
        return self.head(self.fc_norm(through(self.blocks, x + sinusoids(angles(x.shape[1], 48))).mean(1)))


# Widths: the input, the 1x1 branch, two reductions with their 3x3 layers, and the pooled branch.
INCEPTIONS = [(32, 16, 24, 32, 8, 16, 16), (80, 24, 24, 40, 12, 24, 16)]


def slim_conv(inputs, outputs, size, stride=1):
    conv = KernelConv(inputs, outputs, (size, size), False, stride=stride, padding=size // 2)
    return chain(conv=conv, BatchNorm=MovingNorm(outputs, scale=False), relu=nn.ReLU())


class SlimMixed(Parts):
    def __init__(self, inputs, direct, narrow1, wide1, narrow2, wide2, pooled):
        super().__init__(Branch_0=slim_conv(inputs, direct, 1))
        self.Branch_1 = nn.Sequential(slim_conv(inputs, narrow1, 1), slim_conv(narrow1, wide1, 3))
        self.Branch_2 = nn.Sequential(slim_conv(inputs, narrow2, 1), slim_conv(narrow2, wide2, 3))
        self.Branch_3 = slim_conv(inputs, pooled, 1)

    def forward(self, x):
        pooled = F.max_pool2d(x.movedim(-1, 1), 3, 1, 1).movedim(1, -1)
        return torch.cat([self.Branch_0(x), self.Branch_1(x), self.Branch_2(x), self.Branch_3(pooled)], -1)


class SlimInception(Parts):
    def __init__(self):
        super().__init__(Conv2d_1a=slim_conv(3, 32, 7, 2))
        self.Mixed = nn.Sequential(*(SlimMixed(*widths) for widths in INCEPTIONS))
        self.Logits = KernelConv(104, 10, (1, 1))

    def forward(self, image):
        return self.Logits(
            self.Mixed(self.Conv2d_1a(image.movedim(1, -1))).mean((1, 2), keepdim=True)
        ).flatten(1)


class DenseBlock(Parts):
    def __init__(self, slope):
        convs = {f"conv{index + 1}": conv(24 + 12 * index, 12 if index < 4 else 24) for index in range(5)}
        super().__init__(**convs, slope=slope)

    def forward(self, x):
        features = [x]
        for layer in (self.conv1, self.conv2, self.conv3, self.conv4):
            features.append(F.leaky_relu(layer(torch.cat(features, 1)), self.slope))
        return self.conv5(torch.cat(features, 1)) * 0.2 + x


class Shortcut(Parts):
    def forward(self, x):
        return x + self.sub(x)


class Rrdb(Parts):
    def __init__(self, name, slope=0.2):
        super().__init__(**{f"{name}{index}": DenseBlock(slope) for index in (1, 2, 3)})

    def forward(self, x):
        return through(self.children(), x) * 0.2 + x


def old_esrgan():
    """The first release: one sequence, numbered straight through."""
    layers = [conv(3, 24), Shortcut(sub=nn.Sequential(Rrdb("RDB"), Rrdb("RDB"), conv(24, 24)))]
    for _ in range(2):
        layers += [nn.Upsample(scale_factor=2), conv(24, 24), nn.LeakyReLU(0.2)]
    return chain(model=nn.Sequential(*layers, conv(24, 24), nn.LeakyReLU(0.2), conv(24, 3)))


class RrdbNet(Parts):
    """BasicSR's layout."""

    def __init__(self, slope=0.2):
        super().__init__(conv_first=conv(3, 24), body=repeated(2, lambda: Rrdb("rdb", slope)))
        self.conv_body, self.conv_up1, self.conv_up2, self.conv_hr = (conv(24, 24) for _ in range(4))
        self.conv_last = conv(24, 3)

    def forward(self, image):
        x = self.conv_first(image)
        x = x + self.conv_body(through(self.body, x))
        for layer in (self.conv_up1, self.conv_up2):
            x = F.leaky_relu(layer(F.interpolate(x, scale_factor=2)), 0.2)
        return self.conv_last(F.leaky_relu(self.conv_hr(x), 0.2))
