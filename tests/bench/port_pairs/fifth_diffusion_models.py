"""The U-Nets, autoencoders and adapters of the fifth set, in layouts that diffusers does not have."""

import torch
from torch import nn
from torch.nn import functional as F

from .layers import (
    Dense,
    KernelConv,
    Parts,
    angles,
    attend,
    by_head,
    chain,
    merged,
    parameter,
    projection,
    repeated,
    sinusoids,
    through,
    timestep_embedding,
)
from .unet_models import CrossAttention, Geglu, ResBlock, SpatialTransformer, Stage, conv


class ControlNet(Parts):
    def __init__(self):
        hint = [conv(3, 8), conv(8, 8), nn.Conv2d(8, 16, 3, 2, 1), conv(16, 32)]
        down = [
            [conv(4, 32)],
            [ResBlock(32, 32, False), SpatialTransformer(32)],
            [chain(op=nn.Conv2d(32, 32, 3, 2, 1))],
            [ResBlock(32, 64, False)],
        ]
        super().__init__(
            time_embed=nn.Sequential(nn.Linear(32, 128), nn.SiLU(), nn.Linear(128, 128)),
            input_blocks=nn.ModuleList(Stage(*layers) for layers in down),
            zero_convs=nn.ModuleList(nn.Conv2d(width, width, 1) for width in (32, 32, 32, 64)),
            input_hint_block=nn.Sequential(*[part for layer in hint for part in (layer, nn.SiLU())][:-1]),
            middle_block=Stage(ResBlock(64, 64, False), SpatialTransformer(64), ResBlock(64, 64, False)),
            middle_block_out=nn.Conv2d(64, 64, 1),
        )

    def forward(self, x, t, context, hint):
        time, hint, outputs = self.time_embed(timestep_embedding(t, 32)), self.input_hint_block(hint), []
        for stage, zero_conv in zip(self.input_blocks, self.zero_convs, strict=True):
            x = stage(x, time, context) if outputs else stage(x, time, context) + hint
            outputs.append(zero_conv(x))
        return *outputs, self.middle_block_out(self.middle_block(x, time, context))


class LastAxisGroupNorm(Parts):
    def __init__(self, width):
        super().__init__(gamma=nn.Parameter(torch.ones(width)), beta=nn.Parameter(torch.zeros(width)))

    def forward(self, x):
        groups = x.unflatten(-1, (8, -1))
        variance, mean = torch.var_mean(groups, (1, 2, 4), correction=0, keepdim=True)
        return ((groups - mean) * (variance + 1e-6).rsqrt()).flatten(-2) * self.gamma + self.beta


def kernel_conv(inputs, outputs):
    return KernelConv(inputs, outputs, [3, 3], padding=1)


class DdpmAttention(Parts):
    def __init__(self):
        layers = {name: Dense([32], [32]) for name in ("q", "k", "v", "proj_out")}
        super().__init__(norm=LastAxisGroupNorm(32), **layers)

    def forward(self, x):
        y = self.norm(x)
        scores = torch.einsum("bhwc,bHWc->bhwHW", self.q(y), self.k(y)) * 32**-0.5
        shares = scores.flatten(3).softmax(-1).view(scores.shape)
        return x + self.proj_out(torch.einsum("bhwHW,bHWc->bhwc", shares, self.v(y)))


class DdpmBlock(Parts):
    def __init__(self, inputs, outputs, attends=False):
        super().__init__(
            norm1=LastAxisGroupNorm(inputs),
            conv1=kernel_conv(inputs, outputs),
            temb_proj=Dense([64], [outputs]),
            norm2=LastAxisGroupNorm(outputs),
            conv2=kernel_conv(outputs, outputs),
            nin_shortcut=nn.Identity() if inputs == outputs else Dense([inputs], [outputs]),
            attn=DdpmAttention() if attends else nn.Identity(),
        )

    def forward(self, x, time):
        y = self.conv1(F.silu(self.norm1(x))) + self.temb_proj(F.silu(time))[:, None, None]
        return self.attn(self.nin_shortcut(x) + self.conv2(F.silu(self.norm2(y))))


class Ddpm(Parts):
    """The U-Net of the first DDPM release, in TensorFlow."""

    def __init__(self):
        up = [DdpmBlock(64, 32, True), DdpmBlock(48, 32, True), DdpmBlock(48, 16), DdpmBlock(32, 16)]
        super().__init__(
            temb=chain(dense0=Dense([16], [64]), act=nn.SiLU(), dense1=Dense([64], [64])),
            conv_in=kernel_conv(3, 16),
            down=nn.ModuleList([DdpmBlock(16, 16), DdpmBlock(16, 32, True)]),
            downsample=KernelConv(16, 16, [3, 3], stride=2),
            mid=nn.ModuleList([DdpmBlock(32, 32, True), DdpmBlock(32, 32)]),
            up=nn.ModuleList(up),
            upsample=kernel_conv(32, 32),
            norm_out=LastAxisGroupNorm(16),
            conv_out=kernel_conv(16, 3),
        )

    def forward(self, image, t):
        time = self.temb(timestep_embedding(t, 16, shift=1).roll(8, -1))
        skips = [self.conv_in(image.movedim(1, -1))]
        skips.append(self.down[0](skips[-1], time))
        skips.append(self.downsample(F.pad(skips[-1], (0, 0, 0, 1, 0, 1))))
        skips.append(self.down[1](skips[-1], time))
        x = through(self.mid, skips[-1], time)
        for index, block in enumerate(self.up):
            if index == 2:
                x = self.upsample(x.repeat_interleave(2, 1).repeat_interleave(2, 2))
            x = block(torch.cat([x, skips.pop()], -1), time)
        return self.conv_out(F.silu(self.norm_out(x))).movedim(-1, 1)


class MlxCausalConv(Parts):
    def __init__(self, inputs, outputs, size=3):
        super().__init__(weight=parameter(outputs, size, size, size, inputs), bias=parameter(outputs))

    def forward(self, x):
        reach = self.weight.shape[1] // 2
        x = F.pad(x, (0, 0, *[reach] * 4, 2 * reach, 0))
        return F.conv3d(x.movedim(-1, 1), self.weight.movedim(-1, 1), self.bias).movedim(1, -1)


class MlxVideoNorm(Parts):
    def __init__(self, width):
        super().__init__(weight=parameter(width))

    def forward(self, x):
        return F.normalize(x, dim=-1) * x.shape[-1] ** 0.5 * self.weight


class MlxVideoBlock(Parts):
    def __init__(self, inputs, outputs):
        super().__init__(norm1=MlxVideoNorm(inputs), conv1=MlxCausalConv(inputs, outputs))
        self.norm2, self.conv2 = MlxVideoNorm(outputs), MlxCausalConv(outputs, outputs)
        self.conv_shortcut = nn.Identity() if inputs == outputs else MlxCausalConv(inputs, outputs, 1)

    def forward(self, x):
        return self.conv2(F.silu(self.norm2(self.conv1(F.silu(self.norm1(x)))))) + self.conv_shortcut(x)


class MlxFrameAttention(Parts):
    def __init__(self):
        super().__init__(norm=MlxVideoNorm(24), to_qkv=nn.Linear(24, 72), proj=nn.Linear(24, 24))

    def forward(self, x):
        q, k, v = self.to_qkv(self.norm(x)).flatten(0, 1).flatten(1, 2).chunk(3, -1)
        return x + self.proj(attend(q, k, v, 1)).view(x.shape)


class MlxFrameDownsample(Parts):
    def __init__(self):
        super().__init__(weight=parameter(12, 3, 3, 12), bias=parameter(12))

    def forward(self, x):
        frames = F.pad(x.flatten(0, 1), (0, 0, 0, 1, 0, 1)).movedim(-1, 1)
        frames = F.conv2d(frames, self.weight.movedim(-1, 1), self.bias, 2)
        return frames.movedim(1, -1).unflatten(0, x.shape[:2])


class MlxWanEncoder(Parts):
    def __init__(self):
        super().__init__(
            conv_in=MlxCausalConv(3, 12),
            down_blocks=nn.Sequential(MlxVideoBlock(12, 12), MlxFrameDownsample(), MlxVideoBlock(12, 24)),
            middle=nn.Sequential(MlxVideoBlock(24, 24), MlxFrameAttention(), MlxVideoBlock(24, 24)),
            norm_out=MlxVideoNorm(24),
            conv_out=MlxCausalConv(24, 8),
        )

    def forward(self, video):
        x = self.middle(self.down_blocks(self.conv_in(video.movedim(1, -1))))
        return self.conv_out(F.silu(self.norm_out(x))).movedim(-1, 1)


class MotionBlock(Parts):
    def __init__(self):
        net = nn.Sequential(Geglu(proj=nn.Linear(32, 256)), nn.Dropout(), nn.Linear(128, 32))
        super().__init__(
            attention_blocks=repeated(2, lambda: CrossAttention(32, 32)),
            norms=repeated(2, lambda: nn.LayerNorm(32)),
            ff=chain(net=net),
            ff_norm=nn.LayerNorm(32),
            pe=nn.Buffer(sinusoids(angles(8, 32))[None]),
        )

    def forward(self, x):
        for attention, norm in zip(self.attention_blocks, self.norms, strict=True):
            y = norm(x).unflatten(0, (2, -1)).transpose(1, 2)
            frames = y.flatten(0, 1) + self.pe[:, : y.shape[2]]
            x = x + attention(frames, frames).view(y.shape).transpose(1, 2).flatten(0, 1)
        return x + self.ff(self.ff_norm(x))


class MotionModule(Parts):
    """AnimateDiff's attention over frames, for two videos, with the norm that spans their frames."""

    def __init__(self):
        super().__init__(norm=nn.GroupNorm(8, 32, 1e-6), proj_in=nn.Linear(32, 32))
        self.transformer_blocks, self.proj_out = repeated(2, MotionBlock), nn.Linear(32, 32)

    def forward(self, x):
        y = self.norm(x.unflatten(0, (2, -1)).transpose(1, 2)).transpose(1, 2).flatten(0, 1)
        y = through(self.transformer_blocks, self.proj_in(y.flatten(2).mT))
        return x + self.proj_out(y).mT.reshape(x.shape)


class PerceiverAttention(Parts):
    def __init__(self, sees_latents):
        super().__init__(norm1=nn.LayerNorm(40), norm2=nn.LayerNorm(40), sees_latents=sees_latents)
        self.to_q, self.to_kv, self.to_out = projection(40, 48), projection(40, 96), projection(48, 40)

    def forward(self, x, latents):
        x, latents = self.norm1(x), self.norm2(latents)
        k, v = by_head(self.to_kv(torch.cat([x, latents], 1) if self.sees_latents else x), 6).chunk(2, 1)
        shares = ((by_head(self.to_q(latents), 3) * 0.5) @ (k * 0.5).mT).softmax(-1)
        return self.to_out(merged(shares @ v))


class Resampler(Parts):
    def __init__(self, sees_latents=True):
        def layer():
            mlp = nn.Sequential(nn.LayerNorm(40), projection(40, 160), nn.GELU(), projection(160, 40))
            return nn.ModuleList([PerceiverAttention(sees_latents), mlp])

        super().__init__(latents=parameter(1, 4, 40), proj_in=nn.Linear(28, 40), proj_out=nn.Linear(40, 24))
        self.norm_out, self.layers = nn.LayerNorm(24), repeated(3, layer)

    def forward(self, x):
        x, latents = self.proj_in(x), self.latents.repeat(len(x), 1, 1)
        for attention, mlp in self.layers:
            latents = attention(x, latents) + latents
            latents = mlp(latents) + latents
        return self.norm_out(self.proj_out(latents))
