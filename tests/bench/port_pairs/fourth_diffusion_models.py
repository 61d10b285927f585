"""Diffusion models of the fourth set, in the layouts of their own code bases."""

import math

import torch
from torch import nn
from torch.nn import functional as F

from .layers import (
    GammaNorm,
    Parts,
    SwiGlu,
    angles,
    attend,
    attend_grouped,
    by_head,
    chain,
    merged,
    modulate,
    parameter,
    per_head,
    perceptron,
    projection,
    repeated,
    rms,
    rope,
    rotate_pairs,
    through,
    timestep_embedding,
)
from .unet_models import VaeAttention, VaeBlock, conv


def embedder(inputs, width, bias=True):
    return perceptron(inputs, width, width, nn.SiLU(), bias)


def unpatchify(x, side):
    return (
        x.unflatten(-1, (2, 2, -1))
        .unflatten(1, (side, side))
        .permute(0, 5, 1, 3, 2, 4)
        .flatten(4)
        .flatten(2, 3)
    )


def grid(*sides):
    return torch.cartesian_prod(*(torch.arange(side) for side in sides))


def grid_angles(places, size):
    """The rotary angles of places, with `size` channels for each axis."""
    return (places[..., None] * angles(2, size)[1]).flatten(-2)


def text_and_image_places(words):
    """Lumina counts words along its first axis, and puts the whole image after them."""
    return torch.cat([F.pad(torch.arange(words)[:, None], (0, 2)), F.pad(grid(4, 4), (1, 0), value=words)])


class LuminaBlock(Parts):
    def __init__(self, modulated=True):
        attention = Parts(qkv=projection(48, 96), out=projection(48, 48), q_norm=rms(12), k_norm=rms(12))
        super().__init__(attention=attention, feed_forward=SwiGlu(48, 96))
        self.attention_norm1, self.ffn_norm1, self.attention_norm2, self.ffn_norm2 = (
            rms(48) for _ in range(4)
        )
        self.adaLN_modulation = nn.Linear(48, 192) if modulated else None

    def attend(self, x, angle):
        a = self.attention
        q, k, v = a.qkv(x).split([48, 24, 24], -1)
        q, k = (
            merged(rotate_pairs(norm(by_head(y, heads)), angle))
            for norm, y, heads in [(a.q_norm, q, 4), (a.k_norm, k, 2)]
        )
        return self.attention_norm2(a.out(attend_grouped(q, k, v, 12)))

    def forward(self, x, angle, c=None):
        if c is None:
            x = x + self.attend(self.attention_norm1(x), angle)
            return x + self.ffn_norm2(self.feed_forward(self.ffn_norm1(x)))
        scale, gate, mlp_scale, mlp_gate = self.adaLN_modulation(F.silu(c)).chunk(4, -1)
        x = x + gate.tanh() * self.attend(self.attention_norm1(x) * (1 + scale), angle)
        return x + mlp_gate.tanh() * self.ffn_norm2(self.feed_forward(self.ffn_norm1(x) * (1 + mlp_scale)))


class NextDit(Parts):
    def __init__(self):
        super().__init__(
            x_embedder=nn.Linear(16, 48), noise_refiner=LuminaBlock(), context_refiner=LuminaBlock(False)
        )
        self.t_embedder, self.cap_embedder = embedder(256, 48), nn.Sequential(rms(24), nn.Linear(24, 48))
        self.layers = repeated(2, LuminaBlock)
        self.final_layer = Parts(linear=nn.Linear(48, 16), adaLN_modulation=nn.Linear(48, 48))

    def forward(self, latent, t, context):
        c, words = self.t_embedder(timestep_embedding(t, 256))[:, None], context.shape[1]
        angle = grid_angles(text_and_image_places(words), 4)
        x = self.x_embedder(latent.view(-1, 4, 4, 2, 4, 2).permute(0, 2, 4, 3, 5, 1).reshape(-1, 16, 16))
        text = self.context_refiner(self.cap_embedder(context), angle[:words])
        x = through(self.layers, torch.cat([text, self.noise_refiner(x, angle[words:], c)], 1), angle, c)
        x = F.layer_norm(x, (48,), eps=1e-6) * (1 + self.final_layer.adaLN_modulation(F.silu(c)))
        return unpatchify(self.final_layer.linear(x)[:, words:], 4)


def linear_attention(q, k, v):
    """Heads by channels by positions; a row of ones gives the denominator."""
    y = F.pad(v, (0, 0, 0, 1), value=1) @ k.relu().mT @ q.relu()
    return (y[:, :, :-1] / (y[:, :, -1:] + 1e-15)).flatten(1, 2)


class GluMbConv(Parts):
    def __init__(self, width, inner):
        super().__init__(inverted_conv=nn.Conv2d(width, 2 * inner, 1))
        self.depth_conv = nn.Conv2d(2 * inner, 2 * inner, 3, padding=1, groups=2 * inner)
        self.point_conv = nn.Conv2d(inner, width, 1, bias=False)

    def forward(self, x):
        x, gate = self.depth_conv(F.silu(self.inverted_conv(x))).chunk(2, 1)
        return self.point_conv(x * F.silu(gate))


class SanaBlock(Parts):
    def __init__(self):
        super().__init__(
            scale_shift_table=parameter(6, 64), attn=Parts(qkv=projection(64, 192), proj=nn.Linear(64, 64))
        )
        self.cross_attn = Parts(
            q_linear=nn.Linear(64, 64), kv_linear=nn.Linear(64, 128), proj=nn.Linear(64, 64)
        )
        self.mlp = GluMbConv(64, 96)

    def forward(self, x, text, c):
        shift, scale, gate, mlp_shift, mlp_scale, mlp_gate = (self.scale_shift_table + c).chunk(6, 1)
        qkv, a = self.attn.qkv(modulate(x, shift, scale)).mT.unflatten(1, (3, 2, 32)), self.cross_attn
        x = x + gate * self.attn.proj(linear_attention(*qkv.unbind(1)).mT)
        x = x + a.proj(attend(a.q_linear(x), *a.kv_linear(text).chunk(2, -1), 4))
        return (
            x + mlp_gate * self.mlp(modulate(x, mlp_shift, mlp_scale).mT.unflatten(2, (4, 4))).flatten(2).mT
        )


class Sana(Parts):
    def __init__(self):
        super().__init__(
            x_embedder=nn.Conv2d(8, 64, 1), t_embedder=embedder(256, 64), t_block=nn.Linear(64, 384)
        )
        self.y_embedder, self.attention_y_norm = perceptron(24, 64, 64, nn.GELU("tanh")), rms(64)
        self.blocks = repeated(2, SanaBlock)
        self.final_layer = Parts(scale_shift_table=parameter(2, 64), linear=nn.Linear(64, 8))

    def forward(self, latent, t, context):
        c, text = self.t_embedder(timestep_embedding(t, 256)), self.attention_y_norm(self.y_embedder(context))
        x = through(
            self.blocks, self.x_embedder(latent).flatten(2).mT, text, self.t_block(F.silu(c)).view(-1, 6, 64)
        )
        x = modulate(x, *(self.final_layer.scale_shift_table + c[:, None]).chunk(2, 1))
        return self.final_layer.linear(x).mT.reshape(latent.shape)


class MochiStream(Parts):
    def __init__(self, width, updated=True):
        super().__init__(mod=nn.Linear(48, 4 * width if updated else width), qkv=projection(width, 144))
        self.q_norm, self.k_norm = rms(12), rms(12)
        self.proj, self.mlp = (
            (nn.Linear(48, width), Swish(width, 8 * width // 3)) if updated else (None, None)
        )

    def before(self, x, c):
        scale, *rest = self.mod(c).split(x.shape[-1], -1)
        q, k, v = (by_head(y, 4) for y in self.qkv(unit(x) * (1 + scale)).chunk(3, -1))
        return self.q_norm(q), self.k_norm(k), v, rest

    def after(self, x, y, gate, mlp_scale, mlp_gate):
        x = x + unit(self.proj(y)) * gate.tanh()
        return x + unit(self.mlp(unit(x) * (1 + mlp_scale))) * mlp_gate.tanh()


def unit(x):
    return F.rms_norm(x, x.shape[-1:], eps=1e-6)


class Swish(Parts):
    """A fused gated layer whose gates come first."""

    def __init__(self, width, inner):
        super().__init__(w1=projection(width, 2 * inner), w2=projection(inner, width))

    def forward(self, x):
        gate, value = self.w1(x).chunk(2, -1)
        return self.w2(F.silu(gate) * value)


class Mochi(Parts):
    def __init__(self):
        super().__init__(
            pos_frequencies=parameter(3, 4, 6), x_embedder=nn.Conv2d(4, 48, 2, 2), t_embedder=embedder(32, 48)
        )
        self.t5_y_embedder = Parts(to_kv=nn.Linear(32, 64), to_q=nn.Linear(32, 32), to_out=nn.Linear(32, 48))
        self.t5_yproj = nn.Linear(32, 24)
        self.blocks = nn.ModuleList(
            Parts(x=MochiStream(48), y=MochiStream(24, updated)) for updated in (True, False)
        )
        self.final_layer = Parts(mod=nn.Linear(48, 96), linear=nn.Linear(48, 16))

    def forward(self, latent, t, context):
        pool, words = self.t5_y_embedder, torch.cat([context.mean(1, keepdim=True), context], 1)
        pooled = pool.to_out(attend(pool.to_q(words[:, :1]), *pool.to_kv(words).chunk(2, -1), 8))
        c = F.silu(self.t_embedder(timestep_embedding(t, 32))[:, None] + pooled)
        x = self.x_embedder(latent.transpose(1, 2).flatten(0, 1)).flatten(2).mT.reshape(-1, 18, 48)
        places = grid(2, 3, 3) * torch.tensor([1.0, 64, 64]) - torch.tensor([0, 64, 64])
        y, angle = self.t5_yproj(context), torch.einsum("nd,dhf->hnf", places, self.pos_frequencies)
        for block in self.blocks:
            (q, k, v, rest), (*text, text_rest) = block.x.before(x, c), block.y.before(y, c)
            video = rotate_pairs(q, angle), rotate_pairs(k, angle), v
            z = merged(
                F.scaled_dot_product_attention(*(torch.cat(two, 2) for two in zip(video, text, strict=True)))
            )
            x = block.x.after(x, z[:, :18], *rest)
            y = block.y.after(y, z[:, 18:], *text_rest) if text_rest else y
        x = self.final_layer.linear(modulate(x, *self.final_layer.mod(c).chunk(2, -1)))
        return unpatchify(x.view(-1, 9, 16), 3).unflatten(0, (-1, 2)).transpose(1, 2)


class FourierFeatures(Parts):
    def __init__(self, count):
        super().__init__(weight=nn.Parameter(torch.randn(count, 1), requires_grad=False))

    def forward(self, t):
        phase = 2 * math.pi * t[:, None] @ self.weight.T
        return torch.cat([phase.cos(), phase.sin()], -1)


class ContinuousBlock(Parts):
    def __init__(self):
        super().__init__(
            pre_norm=GammaNorm(48), self_attn=Parts(to_qkv=projection(48, 144), to_out=projection(48, 48))
        )
        self.cross_attend_norm = GammaNorm(48)
        self.cross_attn = Parts(to_q=projection(48, 48), to_kv=projection(24, 48), to_out=projection(48, 48))
        self.ff_norm, self.ff = GammaNorm(48), Parts(glu=nn.Linear(48, 384), out=nn.Linear(192, 48))

    def forward(self, x, context):
        (q, k, v), a = self.self_attn.to_qkv(self.pre_norm(x)).chunk(3, -1), self.cross_attn
        x = x + self.self_attn.to_out(attend(*(per_head(rope(6, False), y, 12) for y in (q, k)), v, 4))
        x = x + a.to_out(
            attend_grouped(a.to_q(self.cross_attend_norm(x)), *a.to_kv(context).chunk(2, -1), 12)
        )
        value, gate = self.ff.glu(self.ff_norm(x)).chunk(2, -1)
        return x + self.ff.out(value * F.silu(gate))


class StableAudio(Parts):
    def __init__(self):
        super().__init__(timestep_features=FourierFeatures(16), to_timestep_embed=embedder(32, 48))
        self.to_cond_embed, self.to_global_embed = embedder(24, 24, False), embedder(20, 48, False)
        self.layers, self.project_in, self.project_out = (
            repeated(2, ContinuousBlock),
            projection(8, 48),
            projection(48, 8),
        )
        self.preprocess_conv, self.postprocess_conv = (nn.Conv1d(8, 8, 1, bias=False) for _ in range(2))

    def forward(self, latent, t, context, seconds):
        first = self.to_global_embed(seconds) + self.to_timestep_embed(self.timestep_features(t))
        x = torch.cat([first[:, None], self.project_in((self.preprocess_conv(latent) + latent).mT)], 1)
        x = self.project_out(through(self.layers, x, self.to_cond_embed(context))).mT[..., 1:]
        return self.postprocess_conv(x) + x


class HunyuanBlock(Parts):
    def __init__(self, skip, rotate_cross):
        def attention(**inward):
            return Parts(
                **inward,
                q_norm=nn.LayerNorm(16, 1e-6),
                k_norm=nn.LayerNorm(16, 1e-6),
                out_proj=nn.Linear(32, 32),
            )

        super().__init__(rotate_cross=rotate_cross, attn1=attention(Wqkv=nn.Linear(32, 96)))
        self.norm1, self.norm2, self.norm3 = (nn.LayerNorm(32, 1e-6) for _ in range(3))
        self.mlp, self.default_modulation = perceptron(32, 64, 32, nn.GELU("tanh")), nn.Linear(32, 32)
        self.attn2 = attention(q_proj=nn.Linear(32, 32), kv_proj=nn.Linear(24, 64))
        if skip:
            self.skip_norm, self.skip_linear = nn.LayerNorm(64, 1e-6), nn.Linear(64, 32)

    def forward(self, x, c, text, angle, skip=None):
        if skip is not None:
            x = self.skip_linear(self.skip_norm(torch.cat([x, skip], -1)))
        a, b = self.attn1, self.attn2
        q, k, v = (by_head(y, 2) for y in a.Wqkv(self.norm1(x) + self.default_modulation(c)).chunk(3, -1))
        q, k = rotate_pairs(a.q_norm(q), angle), rotate_pairs(a.k_norm(k), angle)
        x = x + a.out_proj(merged(F.scaled_dot_product_attention(q, k, v)))
        q, (k, v) = b.q_norm(by_head(b.q_proj(self.norm3(x)), 2)), by_head(b.kv_proj(text), 4).chunk(2, 1)
        q = rotate_pairs(q, angle) if self.rotate_cross else q
        x = x + b.out_proj(merged(F.scaled_dot_product_attention(q, b.k_norm(k), v)))
        return x + self.mlp(self.norm2(x))


class HunyuanDit(Parts):
    def __init__(self, rotate_cross=True):
        super().__init__(text_embedding_padding=parameter(11, 24), mlp_t5=perceptron(16, 64, 24, nn.SiLU()))
        self.pooler = Parts(
            positional_embedding=parameter(7, 16),
            **{f"{name}_proj": nn.Linear(16, 16) for name in "kqv"},
            c_proj=nn.Linear(16, 20),
        )
        self.x_embedder, self.t_embedder = nn.Conv2d(4, 32, 2, 2), embedder(256, 32)
        self.extra_embedder = perceptron(20, 128, 32, nn.SiLU())
        self.blocks = nn.ModuleList(HunyuanBlock(index == 3, rotate_cross) for index in range(4))
        self.final_layer = Parts(linear=nn.Linear(32, 32), adaLN_modulation=nn.Linear(32, 64))

    def forward(self, latent, t, clip, t5, mask):
        text = torch.where(
            mask[..., None].bool(), torch.cat([clip, self.mlp_t5(t5)], 1), self.text_embedding_padding
        )
        pool = self.pooler
        words = torch.cat([t5.mean(1, keepdim=True), t5], 1) + pool.positional_embedding
        pooled = pool.c_proj(attend(pool.q_proj(words[:, :1]), pool.k_proj(words), pool.v_proj(words), 8))
        c = F.silu(self.t_embedder(timestep_embedding(t, 256))[:, None] + self.extra_embedder(pooled))
        others = c, text, grid_angles(grid(4, 4), 8)
        skip = self.blocks[0](self.x_embedder(latent).flatten(2).mT, *others)
        x = self.blocks[3](self.blocks[2](self.blocks[1](skip, *others), *others), *others, skip)
        return unpatchify(
            self.final_layer.linear(modulate(x, *self.final_layer.adaLN_modulation(c).chunk(2, -1))), 4
        )


def channel_norm(x):
    return F.layer_norm(x.movedim(1, -1), x.shape[1:2], eps=1e-6).movedim(-1, 1)


class CascadeBlock(Parts):
    """A residual block, a modulation by the time, and attention to the image and the text together."""

    def __init__(self, width, skip=0):
        super().__init__(depthwise=nn.Conv2d(width, width, 3, padding=1, groups=width))
        self.widen, self.narrow = nn.Linear(width + skip, 4 * width), nn.Linear(4 * width, width)
        self.gamma, self.beta = parameter(1, 1, 1, 4 * width), parameter(1, 1, 1, 4 * width)
        self.mapper, self.mapper_sca = nn.Linear(16, 2 * width), nn.Linear(16, 2 * width)
        self.attn, self.kv_mapper = nn.MultiheadAttention(width, 4, batch_first=True), nn.Linear(24, width)

    def forward(self, x, time, sca, clip, skip=None):
        y = channel_norm(self.depthwise(x))
        y = F.gelu(self.widen((y if skip is None else torch.cat([y, skip], 1)).movedim(1, -1)))
        size = y.norm(dim=(1, 2), keepdim=True)
        y = self.gamma * (y * (size / (size.mean(-1, keepdim=True) + 1e-6))) + self.beta + y
        scale, shift = (self.mapper(time) + self.mapper_sca(sca))[..., None, None].chunk(2, 1)
        x = (x + self.narrow(y).movedim(-1, 1)) * (1 + scale) + shift
        y = channel_norm(x).flatten(2).mT
        memory = torch.cat([y, self.kv_mapper(F.silu(clip))], 1)
        return x + self.attn(y, memory, memory, need_weights=False)[0].mT.reshape(x.shape)


class Cascade(Parts):
    def __init__(self):
        super().__init__(clip_mapper=nn.Linear(20, 96), embedding=nn.Conv2d(16, 32, 1))
        self.down_blocks, self.downscaler = (
            nn.ModuleList([CascadeBlock(32), CascadeBlock(48)]),
            nn.Conv2d(32, 48, 2, 2),
        )
        self.up_blocks = nn.ModuleList([CascadeBlock(48), CascadeBlock(32, 32)])
        self.upscaler, self.clf = nn.ConvTranspose2d(48, 32, 2, 2), nn.Conv2d(32, 16, 1)

    def forward(self, latent, t, clip):
        time, sca = (timestep_embedding(r * 10000, 16, 1).roll(8, 1) for r in (t / 1000, torch.zeros_like(t)))
        others = time, sca, F.layer_norm(self.clip_mapper(clip).view(-1, 4, 24), (24,), eps=1e-6)
        skip = self.down_blocks[0](channel_norm(self.embedding(F.pixel_unshuffle(latent, 2))), *others)
        x = self.up_blocks[0](self.down_blocks[1](self.downscaler(channel_norm(skip)), *others), *others)
        x = self.up_blocks[1](self.upscaler(channel_norm(x)), *others, skip)
        return F.pixel_shuffle(self.clf(channel_norm(x)), 2)


class RmsNorm2d(Parts):
    def __init__(self, width):
        super().__init__(weight=nn.Parameter(torch.ones(width)), bias=nn.Parameter(torch.zeros(width)))

    def forward(self, x):
        x = x / (x.square().mean(1, keepdim=True) + 1e-5).sqrt()
        return x * self.weight.view(-1, 1, 1) + self.bias.view(-1, 1, 1)


class EfficientVitBlock(Parts):
    def __init__(self):
        super().__init__(qkv=nn.Conv2d(64, 192, 1, bias=False))
        self.aggreg = nn.Sequential(
            nn.Conv2d(192, 192, 5, padding=2, groups=192, bias=False),
            nn.Conv2d(192, 192, 1, groups=6, bias=False),
        )
        self.proj = chain(conv=nn.Conv2d(128, 64, 1, bias=False), norm=RmsNorm2d(64))
        self.local_module = chain(main=GluMbConv(64, 256), norm=RmsNorm2d(64))

    def forward(self, x):
        qkv = self.qkv(x)
        qkv = torch.cat([qkv, self.aggreg(qkv)], 1).flatten(2).unflatten(1, (4, 96))
        x = x + self.proj(linear_attention(*qkv.chunk(3, 2)).unflatten(2, x.shape[2:]))
        return x + self.local_module(x)


class DcDecoder(Parts):
    def __init__(self):
        def residual():
            return chain(
                conv1=conv(32, 32),
                act=nn.SiLU(),
                conv2=nn.Conv2d(32, 32, 3, padding=1, bias=False),
                norm=RmsNorm2d(32),
            )

        super().__init__(project_in=conv(8, 64), upsample=conv(64, 128))
        self.fine, self.coarse = repeated(2, residual), repeated(2, EfficientVitBlock)
        self.project_out = nn.Sequential(RmsNorm2d(32), nn.ReLU(), conv(32, 3))

    def forward(self, z):
        x = through(self.coarse, self.project_in(z) + z.repeat_interleave(8, 1))
        x = F.pixel_shuffle(self.upsample(x), 2) + F.pixel_shuffle(x.repeat_interleave(2, 1), 2)
        for block in self.fine:
            x = x + block(x)
        return self.project_out(x)


class ResConv(Parts):
    def __init__(self, inputs, middle, outputs, last=False):
        layers = [nn.Conv1d(inputs, middle, 5, padding=2), nn.GroupNorm(1, middle), nn.GELU()]
        layers += [
            nn.Conv1d(middle, outputs, 5, padding=2),
            *([] if last else [nn.GroupNorm(1, outputs), nn.GELU()]),
        ]
        super().__init__(main=nn.Sequential(*layers))
        self.skip = nn.Identity() if inputs == outputs else nn.Conv1d(inputs, outputs, 1, bias=False)

    def forward(self, x):
        return self.main(x) + self.skip(x)


class Attention1d(Parts):
    def __init__(self, width):
        super().__init__(
            norm=nn.GroupNorm(1, width),
            qkv_proj=nn.Conv1d(width, 3 * width, 1),
            out_proj=nn.Conv1d(width, width, 1),
        )

    def forward(self, x):
        q, k, v = self.qkv_proj(self.norm(x)).unflatten(1, (-1, 32)).mT.chunk(3, 1)
        return x + self.out_proj((((q * 32**-0.25) @ (k.mT * 32**-0.25)).softmax(3) @ v).mT.reshape(x.shape))


class CubicResample(Parts):
    def __init__(self, up):
        taps = torch.tensor([-3, -9, 29, 111, 111, 29, -9, -3]) / 256
        super().__init__(up=up, kernel=nn.Buffer(2 * taps if up else taps))

    def forward(self, x):
        weight = torch.eye(x.shape[1])[..., None] * self.kernel
        if self.up:
            return F.conv_transpose1d(F.pad(x, (2, 2), "reflect"), weight, stride=2, padding=7)
        return F.conv1d(F.pad(x, (3, 3), "reflect"), weight, stride=2)


class SkipBlock(Parts):
    """One level of the U-Net, with the deeper ones nested in its middle."""

    def __init__(self, outer, width, inner=None):
        def stage(*shapes):
            return [part for a, b in shapes for part in (ResConv(a, b, b), Attention1d(b))]

        down = stage((outer, width), (width, width), (width, width))
        up = (
            stage((2 * width, outer), (outer, outer), (outer, outer))
            if inner
            else stage(*[(width, width)] * 3)
        )
        super().__init__(
            main=nn.Sequential(CubicResample(False), *down, inner or nn.Identity(), *up, CubicResample(True))
        )

    def forward(self, x):
        return torch.cat([self.main(x), x], 1)


class DanceUnet(Parts):
    def __init__(self):
        down = [ResConv(inputs, 32, 32) for inputs in (18, 32, 32)]
        up = [ResConv(64, 32, 32), ResConv(32, 32, 32), ResConv(32, 32, 2, last=True)]
        super().__init__(
            timestep_embed=FourierFeatures(8),
            net=nn.Sequential(*down, SkipBlock(32, 64, SkipBlock(64, 64)), *up),
        )

    def forward(self, wave, t):
        return self.net(torch.cat([wave, self.timestep_embed(t)[..., None].expand(-1, -1, wave.shape[2])], 1))


class AdapterBlock(Parts):
    def __init__(self, inputs, outputs, down):
        super().__init__(
            down=down, in_conv=nn.Conv2d(inputs, outputs, 1) if inputs != outputs else nn.Identity()
        )
        self.block1, self.block2 = conv(outputs, outputs), nn.Conv2d(outputs, outputs, 1)

    def forward(self, x):
        x = self.in_conv(F.avg_pool2d(x, 2) if self.down else x)
        return self.block2(self.block1(x).relu()) + x


class Adapter(Parts):
    """T2I-Adapter's own layout: one flat list of blocks."""

    def __init__(self):
        shapes = [(32, 32), (32, 32), (32, 48), (48, 48), (48, 48), (48, 48)]
        super().__init__(
            body=nn.ModuleList(AdapterBlock(*shape, index in (2, 4)) for index, shape in enumerate(shapes))
        )
        self.conv_in = conv(48, 32)

    def forward(self, hint):
        features = [self.conv_in(F.pixel_unshuffle(hint, 4))]
        for block in self.body:
            features.append(block(features[-1]))
        return features[2::2]


def clips(x):
    """Moves the three frames of each clip from the batch to an axis after the channels."""
    return x.unflatten(0, (-1, 3)).transpose(1, 2)


def time_conv(width):
    return nn.Conv3d(width, width, (3, 1, 1), padding=(1, 0, 0))


class VideoBlock(VaeBlock):
    def __init__(self):
        super().__init__(64, 64, groups=32)
        in_layers, out_layers = (
            nn.Sequential(nn.GroupNorm(32, 64), nn.SiLU(), time_conv(64)) for _ in range(2)
        )
        self.time_stack, self.mix_factor = chain(in_layers=in_layers, out_layers=out_layers), parameter(1)

    def forward(self, x):
        x, alpha = clips(super().forward(x)), self.mix_factor.sigmoid()
        return (alpha * (x + self.time_stack(x)) + (1 - alpha) * x).transpose(1, 2).flatten(0, 1)


class VideoDecoder(Parts):
    """Stable Video Diffusion's decoder, as generative-models has it."""

    def __init__(self):
        super().__init__(
            conv_in=conv(4, 64),
            mid=chain(block_1=VideoBlock(), attn_1=VaeAttention(groups=32), block_2=VideoBlock()),
        )
        self.block = nn.Sequential(*repeated(3, VideoBlock))
        self.norm_out, self.conv_out, self.time_mix_conv = (
            nn.GroupNorm(32, 64, 1e-6),
            conv(64, 3),
            time_conv(3),
        )

    def forward(self, z):
        x = self.block(self.mid(self.conv_in(z.flatten(0, 1))))
        return (
            self.time_mix_conv(clips(self.conv_out(F.silu(self.norm_out(x))))).transpose(1, 2).flatten(0, 1)
        )
