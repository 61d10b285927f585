"""The vision models of the fifth set that no installed library has."""

import timm
import torch
from torch import nn
from torch.nn import functional as F

from .fourth_diffusion_models import grid, grid_angles
from .layers import (
    Dense,
    KernelConv,
    MovingNorm,
    Parts,
    SwiGlu,
    angles,
    attend,
    by_head,
    chain,
    merged,
    parameter,
    perceptron,
    projection,
    repeated,
    rms,
    through,
)


class PackedAttention(Parts):
    def __init__(self, width, heads):
        super().__init__(qkv=nn.Linear(width, 3 * width), proj=nn.Linear(width, width), heads=heads)

    def forward(self, x):
        return self.proj(attend(*self.qkv(x).chunk(3, -1), self.heads))


class DividedBlock(Parts):
    """Attends over the three frames of each patch, and then over the nine patches of each frame."""

    def __init__(self):
        super().__init__(**{name: nn.LayerNorm(32, 1e-6) for name in ("norm1", "temporal_norm1", "norm2")})
        self.attn, self.temporal_attn = PackedAttention(32, 4), PackedAttention(32, 4)
        self.temporal_fc, self.mlp = nn.Linear(32, 32), perceptron(32, 96, 32, nn.GELU())

    def forward(self, x):
        first, x = x[:, :1], x[:, 1:]
        x = x + self.temporal_fc(self.temporal_attn(self.temporal_norm1(x.reshape(-1, 3, 32))).view(x.shape))
        frames = x.view(-1, 9, 3, 32).transpose(1, 2).flatten(0, 1)
        y = self.attn(self.norm1(torch.cat([first.repeat_interleave(3, 0), frames], 1))).view(-1, 3, 10, 32)
        x = torch.cat([first + y[:, :, :1].mean(1), x + y[:, :, 1:].transpose(1, 2).flatten(1, 2)], 1)
        return x + self.mlp(self.norm2(x))


class TimeSformer(Parts):
    def __init__(self):
        super().__init__(cls_token=parameter(1, 1, 32), pos_embed=parameter(1, 10, 32))
        self.time_embed, self.patch_embed = parameter(1, 3, 32), nn.Conv2d(3, 32, 4, 4)
        self.blocks, self.norm, self.head = (
            repeated(2, DividedBlock),
            nn.LayerNorm(32, 1e-6),
            nn.Linear(32, 10),
        )

    def forward(self, video):
        x = self.patch_embed(video.flatten(0, 1)).flatten(2).mT
        x = torch.cat([self.cls_token.expand(len(x), -1, -1), x], 1) + self.pos_embed
        patches = x[:, 1:].unflatten(0, (-1, 3)).transpose(1, 2) + self.time_embed
        x = through(self.blocks, torch.cat([x[: len(video), :1], patches.flatten(1, 2)], 1))
        return self.head(self.norm(x)[:, 0])


class PixtralBlock(Parts):
    def __init__(self):
        super().__init__(attention=Parts(**{f"w{name}": projection(48, 48) for name in "qkvo"}))
        self.feed_forward, self.attention_norm, self.ffn_norm = SwiGlu(48, 112), rms(48), rms(48)

    def forward(self, x, turns):
        def rotated(x):
            return torch.view_as_real(torch.view_as_complex(x.unflatten(-1, (3, 8, 2))) * turns).flatten(2)

        own, y = self.attention, self.attention_norm(x)
        x = x + own.wo(attend(rotated(own.wq(y)), rotated(own.wk(y)), own.wv(y), 3))
        return x + self.feed_forward(self.ffn_norm(x))


class Pixtral(Parts):
    def __init__(self):
        super().__init__(patch_conv=nn.Conv2d(3, 48, 4, 4, bias=False), ln_pre=rms(48))
        self.transformer = Parts(layers=repeated(2, PixtralBlock))

    def forward(self, image):
        places, rates = grid(4, 5), angles(2, 16)[1]
        angle = torch.cat([places[:, :1] * rates[0::2], places[:, 1:] * rates[1::2]], -1)[:, None]
        x = self.ln_pre(self.patch_conv(image).flatten(2).mT)
        return through(self.transformer.layers, x, torch.polar(torch.ones_like(angle), angle)).flatten(0, 1)


def merged_places():
    """The places of 4 x 4 patches, in the order that keeps each square of four together."""
    return grid(4, 4).view(2, 2, 2, 2, 2).transpose(1, 2).reshape(16, 2)


class GgufVisionBlock(Parts):
    def __init__(self):
        super().__init__(**{f"attn_{name}": nn.Linear(32, 32) for name in ("q", "k", "v", "out")})
        self.ffn_gate, self.ffn_up, self.ffn_down = nn.Linear(32, 72), nn.Linear(32, 72), nn.Linear(72, 32)
        self.ln1, self.ln2 = nn.RMSNorm(32, 1e-6), nn.RMSNorm(32, 1e-6)

    def forward(self, x, angle):
        def rotated(x):
            a, b = by_head(x, 2).chunk(2, -1)
            return merged(
                torch.cat([a * angle.cos() - b * angle.sin(), a * angle.sin() + b * angle.cos()], -1)
            )

        y = self.ln1(x)
        x = x + self.attn_out(attend(rotated(self.attn_q(y)), rotated(self.attn_k(y)), self.attn_v(y), 2))
        y = self.ln2(x)
        return x + self.ffn_down(F.silu(self.ffn_gate(y)) * self.ffn_up(y))


class GgufQwenVision(Parts):
    """Has a convolution for each of a patch's two frames, and ggml's GELU."""

    def __init__(self):
        super().__init__(patch_embd=repeated(2, lambda: nn.Conv2d(3, 32, 4, 4, bias=False)))
        self.blk, self.post_ln = repeated(2, GgufVisionBlock), nn.RMSNorm(32, 1e-6)
        self.mm = nn.Sequential(nn.Linear(128, 128), nn.GELU("tanh"), nn.Linear(128, 40))

    def forward(self, patches):
        first, second = patches.view(-1, 3, 2, 4, 4).unbind(2)
        x = (self.patch_embd[0](first) + self.patch_embd[1](second)).view(-1, 16, 32)
        x = through(self.blk, x, grid_angles(merged_places(), 8))
        return self.mm(self.post_ln(x).view(-1, 128))


class Depthwise(Parts):
    def forward(self, x):
        weight = self.depthwise_kernel.permute(2, 3, 0, 1)
        return F.conv2d(x.movedim(-1, 1), weight, None, self.stride, 1, groups=len(weight)).movedim(1, -1)


def normed_conv(inputs, outputs, size, stride=1):
    conv = KernelConv(inputs, outputs, [size, size], False, stride=stride, padding=size // 2)
    return chain(conv=conv, BN=MovingNorm(outputs))


def separable(inputs, outputs, stride=1):
    return chain(
        relu=nn.ReLU(),
        depthwise=Depthwise(depthwise_kernel=parameter(3, 3, inputs, 1), stride=stride),
        depthwise_BN=MovingNorm(inputs),
        pointwise=normed_conv(inputs, outputs, 1),
    )


class XceptionUnit(Parts):
    def __init__(self, inputs, outputs, stride):
        convs = [separable(inputs, outputs), separable(outputs, outputs), separable(outputs, outputs, stride)]
        super().__init__(separable=nn.Sequential(*convs))
        self.shortcut = normed_conv(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x):
        return self.separable(x) + self.shortcut(x)


XCEPTION = [(64, 40, 2), (40, 40, 1), (40, 56, 2)]


class KerasXception(Parts):
    def __init__(self):
        super().__init__(entry=nn.ModuleList([normed_conv(3, 32, 3, 2), normed_conv(32, 64, 3)]))
        self.unit, self.logits = nn.Sequential(*(XceptionUnit(*unit) for unit in XCEPTION)), Dense([56], [10])

    def forward(self, image):
        x = self.entry[1](self.entry[0](image.movedim(1, -1)).relu()).relu()
        return self.logits(self.unit(x).mean((1, 2)))


class OnnxPrelu(Parts):
    def forward(self, x):
        return torch.where(x < 0, x * self.slope, x)


def face_conv(inputs, outputs, size, stride, folded):
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=folded)
    return chain(conv=conv, bn=nn.Identity() if folded else nn.BatchNorm2d(outputs))


def prelu(width, folded):
    return OnnxPrelu(slope=parameter(width, 1, 1)) if folded else nn.PReLU(width)


class FaceBlock(Parts):
    def __init__(self, inputs, outputs, stride, folded):
        super().__init__(bn=nn.BatchNorm2d(inputs), first=face_conv(inputs, outputs, 3, 1, folded))
        self.prelu, self.second = prelu(outputs, folded), face_conv(outputs, outputs, 3, stride, folded)
        self.downsample = face_conv(inputs, outputs, 1, stride, folded) if stride > 1 else nn.Identity()

    def forward(self, x):
        return self.second(self.prelu(self.first(self.bn(x)))) + self.downsample(x)


def arcface(folded=False):
    """InsightFace's IResNet; its ONNX release folds each batch norm that follows a convolution."""
    blocks = [(16, 16, 2), (16, 16, 1), (16, 32, 2)]
    return chain(
        stem=face_conv(3, 16, 3, 1, folded),
        prelu=prelu(16, folded),
        layers=nn.Sequential(*(FaceBlock(*block, folded) for block in blocks)),
        bn=nn.BatchNorm2d(32),
        flatten=nn.Flatten(),
        fc=nn.Linear(512, 24),
        features=nn.BatchNorm1d(24),
    )


def blurred(x, padding):
    taps = torch.tensor([1.0, 3, 3, 1]) / 4
    kernel = torch.outer(taps, taps).expand(x.shape[1], 1, 4, 4)
    return F.conv2d(F.pad(x, padding * 2), kernel, groups=x.shape[1])


def doubled(image):
    return blurred(F.pad(image[:, :, :, None, :, None], (0, 1, 0, 0, 0, 1)).flatten(4).flatten(2, 3), (2, 1))


def unit_normal(*shape):
    return nn.Parameter(torch.randn(shape))


class NvidiaDense(Parts):
    def __init__(self):
        super().__init__(weight=unit_normal(24, 24), bias=unit_normal(24))

    def forward(self, x):
        return F.leaky_relu(x @ (self.weight * 24**-0.5) + self.bias, 0.2) * 2**0.5


class NvidiaConv(Parts):
    """Scales the activations by the style; a size of 1 makes it the layer that gives colours."""

    def __init__(self, inputs, outputs, size, up=False):
        super().__init__(weight=unit_normal(size, size, inputs, outputs), size=size, up=up)
        self.mod_weight, self.mod_bias = unit_normal(24, inputs), nn.Parameter(0.3 * torch.randn(inputs))
        self.bias = nn.Parameter(0.3 * torch.randn(outputs))
        self.noise_strength = nn.Parameter(0.2 + 0.3 * torch.rand(())) if size > 1 else None

    def forward(self, x, w, noise=None):
        weight = self.weight * self.weight[..., 0].numel() ** -0.5
        style = w @ (self.mod_weight * 24**-0.5) + self.mod_bias + 1
        x = x * style[..., None, None]
        if self.up:
            x = blurred(F.conv_transpose2d(x, weight.flip(0, 1).permute(2, 3, 0, 1), stride=2), (1, 1))
        else:
            x = F.conv2d(x, weight.permute(3, 2, 0, 1), padding=self.size // 2)
        if noise is None:
            return x + self.bias[:, None, None]
        gain = ((weight * style[:, None, None, :, None]).square().sum((1, 2, 3)) + 1e-8).rsqrt()
        x = x * gain[..., None, None] + noise * self.noise_strength
        return F.leaky_relu(x + self.bias[:, None, None], 0.2) * 2**0.5


class EqualLinear(Parts):
    def __init__(self, outputs=24, activates=True):
        super().__init__(weight=unit_normal(outputs, 24), bias=parameter(outputs), activates=activates)

    def forward(self, x):
        x = F.linear(x, self.weight * 24**-0.5, self.bias)
        return F.leaky_relu(x, 0.2) * 2**0.5 if self.activates else x


class StyledConv(Parts):
    """Scales the kernel by the style, and convolves each sample as a group of its own."""

    def __init__(self, inputs, outputs, size, up=False):
        super().__init__(weight=unit_normal(1, outputs, inputs, size, size), size=size, up=up)
        self.modulation = EqualLinear(inputs, activates=False)
        self.noise = Parts(weight=parameter(1)) if size > 1 else None
        self.bias = parameter(outputs) if size > 1 else parameter(1, outputs, 1, 1)

    def forward(self, x, w, noise=None):
        weight = self.weight[0, 0].numel() ** -0.5 * self.weight * self.modulation(w)[:, None, :, None, None]
        if noise is not None:
            weight = weight * (weight.square().sum((2, 3, 4), keepdim=True) + 1e-8).rsqrt()
        x, count = x.flatten(0, 1)[None], len(w)
        if self.up:
            x = F.conv_transpose2d(x, weight.transpose(1, 2).flatten(0, 1), stride=2, groups=count)
            x = blurred(x, (1, 1))
        else:
            x = F.conv2d(x, weight.flatten(0, 1), padding=self.size // 2, groups=count)
        x = x.view(count, -1, *x.shape[2:])
        if noise is None:
            return x + self.bias
        return F.leaky_relu(x + self.noise.weight * noise + self.bias[:, None, None], 0.2) * 2**0.5


class StyleGan2(Parts):
    def __init__(self, dense, conv):
        super().__init__(mapping=nn.Sequential(dense(), dense()), const=unit_normal(1, 32, 4, 4))
        self.convs = nn.ModuleList([conv(32, 32, 3), conv(32, 16, 3, up=True), conv(16, 16, 3)])
        self.to_rgbs = nn.ModuleList([conv(32, 3, 1), conv(16, 3, 1)])

    def forward(self, z, coarse, fine):
        w = self.mapping(z * (z.square().mean(1, keepdim=True) + 1e-8).rsqrt())
        x = self.convs[0](self.const.repeat(len(z), 1, 1, 1), w, coarse)
        image = doubled(self.to_rgbs[0](x, w))
        return image + self.to_rgbs[1](through(self.convs[1:], x, w, fine), w)


def resized(x, side):
    return F.interpolate(x, (side, side), mode="bilinear", align_corners=True)


class ResidualUnit(Parts):
    def __init__(self):
        super().__init__(conv1=nn.Conv2d(16, 16, 3, padding=1), conv2=nn.Conv2d(16, 16, 3, padding=1))

    def forward(self, x):
        return self.conv2(self.conv1(x.relu()).relu()) + x


class RefineNet(Parts):
    def __init__(self):
        super().__init__(
            out_conv=nn.Conv2d(16, 16, 1), resConfUnit1=ResidualUnit(), resConfUnit2=ResidualUnit()
        )

    def forward(self, skip, x):
        x = skip if x is None else x + self.resConfUnit1(skip)
        return self.out_conv(resized(self.resConfUnit2(x), 2 * x.shape[-1]))


class DepthAnything(Parts):
    def __init__(self):
        widths = (12, 24, 32)
        backbone = timm.models.VisionTransformer(
            28, 7, num_classes=0, embed_dim=32, depth=3, num_heads=2, init_values=0.7
        )
        resizes = [nn.ConvTranspose2d(12, 12, 2, 2), nn.Identity(), nn.Conv2d(32, 32, 3, 2, 1)]
        super().__init__(
            pretrained=backbone,
            projects=nn.ModuleList(nn.Conv2d(32, width, 1) for width in widths),
            resize_layers=nn.ModuleList(resizes),
            layer_rn=nn.ModuleList(nn.Conv2d(width, 16, 3, padding=1, bias=False) for width in widths),
            refinenet=repeated(3, RefineNet),
            output_conv1=nn.Conv2d(16, 8, 3, padding=1),
            output_conv2=nn.Sequential(nn.Conv2d(8, 12, 3, padding=1), nn.ReLU(), nn.Conv2d(12, 1, 1)),
        )

    def forward(self, image):
        maps = self.pretrained.get_intermediate_layers(image, 3, reshape=True, norm=True)
        skips = [self.layer_rn[i](self.resize_layers[i](self.projects[i](x))) for i, x in enumerate(maps)]
        x = None
        for level in (2, 1, 0):
            x = self.refinenet[level](skips[level], x)
        return 20 * self.output_conv2(resized(self.output_conv1(x), 28)).sigmoid()[:, 0]
