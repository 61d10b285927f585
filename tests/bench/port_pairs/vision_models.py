"""Vision models in the style of code bases that the tests do not install."""

import torch
from torch import nn
from torch.nn import functional as F

from .layers import Dense, Parts, chain, parameter, repeated, through


class QuickGelu(nn.Module):
    def forward(self, x):
        return x * torch.sigmoid(1.702 * x)


class ClipBlock(Parts):
    def __init__(self):
        super().__init__(
            ln_1=nn.LayerNorm(64),
            attn=nn.MultiheadAttention(64, 4),
            ln_2=nn.LayerNorm(64),
            mlp=chain(c_fc=nn.Linear(64, 96), gelu=QuickGelu(), c_proj=nn.Linear(96, 64)),
        )

    def forward(self, x):
        y = self.ln_1(x)
        x = x + self.attn(y, y, y, need_weights=False)[0]
        return x + self.mlp(self.ln_2(x))


class OpenClipTower(Parts):
    def __init__(self):
        super().__init__(
            class_embedding=parameter(64),
            positional_embedding=parameter(17, 64),
            proj=parameter(64, 64),
            conv1=nn.Conv2d(3, 64, 6, 6, bias=False),
            ln_pre=nn.LayerNorm(64),
            resblocks=repeated(3, ClipBlock),
            ln_post=nn.LayerNorm(64),
        )

    def forward(self, image):
        x = self.conv1(image).flatten(2).mT
        x = torch.cat([self.class_embedding.expand(len(x), 1, -1), x], 1) + self.positional_embedding
        return self.ln_post(through(self.resblocks, self.ln_pre(x).transpose(0, 1))[0]) @ self.proj


class FoldedBottleneck(Parts):
    def __init__(self, inputs, outputs, kernel, stride):
        wide = 2 * inputs
        super().__init__(
            pw=nn.Conv2d(inputs, wide, 1),
            dw=nn.Conv2d(wide, wide, kernel, stride, kernel // 2, groups=wide),
            se_reduce=nn.Conv2d(wide, inputs // 4, 1),
            se_expand=nn.Conv2d(inputs // 4, wide, 1),
            pwl=nn.Conv2d(wide, outputs, 1),
            residual=stride == 1,
        )

    def forward(self, x):
        y = F.silu(self.dw(F.silu(self.pw(x))))
        y = self.pwl(y * self.se_expand(F.silu(self.se_reduce(y.mean((2, 3), keepdim=True)))).sigmoid())
        return x + y if self.residual else y


def folded_efficientnet():
    shapes = [(32, 32, 3, 1), (32, 48, 5, 2), (48, 48, 5, 1)]
    return chain(
        stem=nn.Conv2d(3, 32, 3, 2, 1),
        stem_act=nn.SiLU(),
        body=nn.Sequential(*(FoldedBottleneck(*shape) for shape in shapes)),
        top=nn.Conv2d(48, 96, 1),
        top_act=nn.SiLU(),
        pool=nn.AdaptiveAvgPool2d(1),
        flatten=nn.Flatten(),
        fc=nn.Linear(96, 10),
    )


def small_vgg():
    features = []
    for inputs, outputs in [(3, 32), (32, 32), (32, 48)]:
        features += [nn.Conv2d(inputs, outputs, 3, 1, 1), nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2)]
    head = nn.Sequential(nn.Linear(48 * 9, 64), nn.ReLU(), nn.Dropout(), nn.Linear(64, 10))
    return chain(features=nn.Sequential(*features), flatten=nn.Flatten(), classifier=head)


class ChannelsLastConv(Parts):
    def __init__(self, inputs, outputs, size, **options):
        super().__init__(
            kernel=parameter(size, size, inputs, outputs), bias=parameter(outputs), options=options
        )

    def forward(self, x):
        x = F.conv2d(x.permute(0, 3, 1, 2), self.kernel.permute(3, 2, 0, 1), **self.options)
        return x.permute(0, 2, 3, 1) + self.bias


class KerasBatchNorm(Parts):
    def __init__(self, width):
        super().__init__(
            gamma=nn.Parameter(torch.ones(width)),
            beta=nn.Parameter(torch.zeros(width)),
            moving_mean=nn.Buffer(torch.zeros(width)),
            moving_variance=nn.Buffer(torch.ones(width)),
        )

    def forward(self, x):
        return (x - self.moving_mean) * (torch.rsqrt(self.moving_variance + 1e-5) * self.gamma) + self.beta


class KerasVgg(Parts):
    def __init__(self):
        super().__init__(
            conv2d=nn.ModuleList(ChannelsLastConv(*io, 3, padding=1) for io in [(3, 32), (32, 32), (32, 48)]),
            batch_normalization=nn.ModuleList(KerasBatchNorm(width) for width in (32, 32, 48)),
            dense=Dense([9 * 48], [64]),
            predictions=Dense([64], [10]),
        )

    def forward(self, image):
        x = image.permute(0, 2, 3, 1)
        for conv, norm in zip(self.conv2d, self.batch_normalization, strict=True):
            x = F.max_pool2d(norm(conv(x)).relu().permute(0, 3, 1, 2), 2).permute(0, 2, 3, 1)
        return self.predictions(self.dense(x.flatten(1)).relu())


class FlaxAttention(Parts):
    def __init__(self):
        inward = {name: Dense([48], [3, 16]) for name in ("key", "query", "value")}
        super().__init__(**inward, out=Dense([3, 16], [48]))

    def forward(self, x, memory):
        shares = torch.einsum("bqhd,bkhd->bhqk", self.query(x) / 4, self.key(memory)).softmax(-1)
        return self.out(torch.einsum("bhqk,bkhd->bqhd", shares, self.value(memory)))


def flax_mlp():
    return chain(Dense_0=Dense([48], [96]), gelu=nn.GELU("tanh"), Dense_1=Dense([96], [48]))


class FlaxBlock(Parts):
    def __init__(self):
        super().__init__(
            LayerNorm_0=nn.LayerNorm(48, 1e-6),
            LayerNorm_1=nn.LayerNorm(48, 1e-6),
            MlpBlock_0=flax_mlp(),
            Attention_0=FlaxAttention(),
        )

    def forward(self, x):
        y = self.LayerNorm_0(x)
        x = x + self.Attention_0(y, y)
        return x + self.MlpBlock_0(self.LayerNorm_1(x))


class AttentionPool(Parts):
    def __init__(self):
        super().__init__(
            probe=parameter(1, 1, 48),
            LayerNorm_0=nn.LayerNorm(48, 1e-6),
            MlpBlock_0=flax_mlp(),
            Attention_0=FlaxAttention(),
        )

    def forward(self, x):
        x = self.Attention_0(self.probe.expand(len(x), -1, -1), x)
        return (x + self.MlpBlock_0(self.LayerNorm_0(x)))[:, 0]


class BigVision(Parts):
    def __init__(self):
        super().__init__(
            MAPHead_0=AttentionPool(),
            encoder_norm=nn.LayerNorm(48, 1e-6),
            encoderblock=repeated(2, FlaxBlock),
            embedding=ChannelsLastConv(3, 48, 4, stride=4),
            pos_embedding=parameter(1, 16, 48),
        )

    def forward(self, image):
        x = self.embedding(image.permute(0, 2, 3, 1)).flatten(1, 2) + self.pos_embedding
        return self.MAPHead_0(self.encoder_norm(through(self.encoderblock, x)))
