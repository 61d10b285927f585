"""More diffusion models in the style of their first code bases."""

import torch
from torch import nn
from torch.nn import functional as F

from .layers import (
    Parts,
    angles,
    attend,
    by_head,
    chain,
    merged,
    modulate,
    parameter,
    repeated,
    rotate_pairs,
    timestep_embedding,
)
from .second_vision_models import convolution


def mlp(inputs, inner, outputs, activation):
    return nn.Sequential(nn.Linear(inputs, inner), activation, nn.Linear(inner, outputs))


class Mmdit(Parts):
    def __init__(self):
        def stream(last=False):
            block = Parts(qkv=nn.Linear(48, 144), adaLN_modulation=nn.Linear(48, (2 if last else 6) * 48))
            if not last:
                block.proj, block.mlp = nn.Linear(48, 48), mlp(48, 192, 48, nn.GELU("tanh"))
            return block

        super().__init__(
            x_embedder=nn.Conv2d(4, 48, 2, 2),
            t_embedder=mlp(256, 48, 48, nn.SiLU()),
            y_embedder=mlp(20, 48, 48, nn.SiLU()),
            context_embedder=nn.Linear(32, 48),
            joint_blocks=nn.ModuleList(
                Parts(context_block=stream(last), x_block=stream()) for last in (False, True)
            ),
            final_layer=Parts(linear=nn.Linear(48, 16), adaLN_modulation=nn.Linear(48, 96)),
        )
        self.register_buffer("pos_embed", torch.zeros(1, 36, 48))

    def forward(self, latent, context, pooled, t):
        x = self.x_embedder(latent).flatten(2).mT + self.pos_embed.view(1, 6, 6, 48)[:, 1:5, 1:5].flatten(
            1, 2
        )
        c = F.silu(self.t_embedder(timestep_embedding(t, 256)) + self.y_embedder(pooled))[:, None]
        streams = [self.context_embedder(context), x]
        for joint in self.joint_blocks:
            blocks = [joint.context_block, joint.x_block]
            mods = [block.adaLN_modulation(c).split(48, -1) for block in blocks]
            qkv = torch.cat([blocks[i].qkv(modulate(streams[i], *mods[i][:2])) for i in (0, 1)], 1)
            mixed = attend(*qkv.chunk(3, -1), 4).split([context.shape[1], 16], 1)
            for i, (block, mod) in enumerate(zip(blocks, mods, strict=True)):
                if len(mod) == 6:
                    h = streams[i] + mod[2] * block.proj(mixed[i])
                    streams[i] = h + mod[5] * block.mlp(modulate(h, mod[3], mod[4]))
        x = self.final_layer.linear(modulate(streams[1], *self.final_layer.adaLN_modulation(c).chunk(2, -1)))
        return x.view(-1, 4, 4, 2, 2, 4).permute(0, 5, 1, 3, 2, 4).reshape(-1, 4, 8, 8)


class WanAttention(Parts):
    def __init__(self, norm_groups):
        super().__init__(
            **{name: nn.Linear(48, 48) for name in "qkvo"},
            norm_q=Parts(weight=parameter(48)),
            norm_k=Parts(weight=parameter(48)),
            norm_groups=norm_groups,
        )

    def normed(self, x, norm):
        x = x.unflatten(-1, (self.norm_groups, -1))
        return by_head((x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)).flatten(2) * norm.weight, 4)

    def forward(self, x, context, angle=None):
        q, k = self.normed(self.q(x), self.norm_q), self.normed(self.k(context), self.norm_k)
        if angle is not None:
            q, k = rotate_pairs(q, angle), rotate_pairs(k, angle)
        return self.o(merged(F.scaled_dot_product_attention(q, k, by_head(self.v(context), 4))))


class Wan(Parts):
    def __init__(self, norm_groups=1):
        def block():
            return Parts(
                modulation=parameter(1, 6, 48),
                self_attn=WanAttention(norm_groups),
                norm3=nn.LayerNorm(48, 1e-6),
                cross_attn=WanAttention(norm_groups),
                ffn=mlp(48, 80, 48, nn.GELU("tanh")),
            )

        super().__init__(
            patch_embedding=nn.Conv3d(4, 48, (1, 2, 2), (1, 2, 2)),
            text_embedding=mlp(24, 48, 48, nn.GELU("tanh")),
            time_embedding=mlp(32, 48, 48, nn.SiLU()),
            time_projection=nn.Sequential(nn.SiLU(), nn.Linear(48, 288)),
            blocks=repeated(2, block),
            head=Parts(modulation=parameter(1, 2, 48), head=nn.Linear(48, 16)),
        )

    def forward(self, video, t, text):
        x, text = self.patch_embedding(video).flatten(2).mT, self.text_embedding(text)
        time = self.time_embedding(timestep_embedding(t, 32))
        shared = self.time_projection(time).unflatten(1, (6, 48))
        axes = [angles(2, 4)[:, None, None], angles(3, 4)[:, None], angles(3, 4)]
        angle = torch.cat([axis.expand(2, 3, 3, 2) for axis in axes], -1).flatten(0, 2)
        for block in self.blocks:
            e = (block.modulation + shared).chunk(6, 1)
            h = modulate(x, e[0], e[1])
            x = x + block.self_attn(h, h, angle) * e[2]
            x = x + block.cross_attn(block.norm3(x), text)
            x = x + block.ffn(modulate(x, e[3], e[4])) * e[5]
        x = self.head.head(modulate(x, *(self.head.modulation + time[:, None]).chunk(2, 1)))
        return x.view(-1, 2, 3, 3, 2, 2, 4).permute(0, 6, 1, 2, 4, 3, 5).reshape(-1, 4, 2, 6, 6)


class TinyBlock(Parts):
    def __init__(self):
        super().__init__(
            conv=nn.Sequential(
                convolution(32, 32), nn.ReLU(), convolution(32, 32), nn.ReLU(), convolution(32, 32)
            )
        )

    def forward(self, x):
        return F.relu(self.conv(x) + x)


class Clamp(nn.Module):
    def forward(self, x):
        return torch.tanh(x / 3) * 3


class Taesd(Parts):
    def __init__(self):
        super().__init__(
            taesd_encoder=nn.Sequential(
                convolution(3, 32),
                TinyBlock(),
                convolution(32, 32, 3, 2, bias=False),
                TinyBlock(),
                convolution(32, 4),
            ),
            taesd_decoder=nn.Sequential(
                Clamp(),
                convolution(4, 32),
                nn.ReLU(),
                TinyBlock(),
                nn.Upsample(scale_factor=2),
                convolution(32, 32, bias=False),
                TinyBlock(),
                convolution(32, 3),
            ),
        )

    def forward(self, image):
        latent = self.taesd_encoder((image + 1) / 2)
        return self.taesd_decoder(latent) * 2 - 1, latent


class PointPrior(Parts):
    """Keeps each head's query, key and value together."""

    def __init__(self):
        def block():
            return Parts(
                ln_1=nn.LayerNorm(48),
                c_qkv=nn.Linear(48, 144),
                c_proj=nn.Linear(48, 48),
                ln_2=nn.LayerNorm(48),
                mlp=mlp(48, 192, 48, nn.GELU()),
            )

        super().__init__(
            time_embed=mlp(48, 48, 48, nn.SiLU()),
            clip_embed=nn.Linear(24, 48),
            input_proj=nn.Linear(20, 48),
            pos_emb=parameter(10, 48),
            ln_pre=nn.LayerNorm(48),
            resblocks=repeated(2, block),
            ln_post=nn.LayerNorm(48),
            output_proj=nn.Linear(48, 20),
        )

    def forward(self, points, t, clip):
        extra = torch.stack([self.clip_embed(clip), self.time_embed(timestep_embedding(t, 48))], 1)
        x = self.ln_pre(torch.cat([extra, self.input_proj(points)], 1) + self.pos_emb)
        for block in self.resblocks:
            q, k, v = block.c_qkv(block.ln_1(x)).unflatten(-1, (3, 48)).split(16, -1)
            weights = torch.einsum("bthc,bshc->bhts", q * 0.5, k * 0.5).softmax(-1)
            x = x + block.c_proj(torch.einsum("bhts,bshc->bthc", weights, v).flatten(2))
            x = x + block.mlp(block.ln_2(x))
        return self.output_proj(self.ln_post(x)[:, 2:])


class SatVideo(Parts):
    """One layer modulates both halves of a block, for the video first and then for the text."""

    def __init__(self):
        def layer():
            return Parts(
                adaLN=nn.Linear(32, 12 * 48),
                input_layernorm=nn.LayerNorm(48),
                query_key_value=nn.Linear(48, 144),
                query_layernorm=nn.LayerNorm(16, 1e-6),
                key_layernorm=nn.LayerNorm(16, 1e-6),
                dense=nn.Linear(48, 48),
                post_attention_layernorm=nn.LayerNorm(48),
                mlp=mlp(48, 192, 48, nn.GELU("tanh")),
            )

        super().__init__(
            time_embed=mlp(48, 32, 32, nn.SiLU()),
            proj=nn.Conv2d(4, 48, 2, 2),
            text_proj=nn.Linear(24, 48),
            layers=repeated(2, layer),
            final_layernorm=nn.LayerNorm(48),
            final_layer=Parts(adaLN=nn.Linear(32, 96), norm_final=nn.LayerNorm(48), linear=nn.Linear(48, 16)),
        )
        self.register_buffer("pos_embedding", torch.zeros(1, 23, 48))

    def forward(self, video, text, t):
        time = F.silu(self.time_embed(timestep_embedding(t, 48)))[:, None]
        x = self.proj(video.flatten(0, 1)).flatten(2).mT.reshape(-1, 18, 48)
        text, x = (torch.cat([self.text_proj(text), x], 1) + self.pos_embedding).split([5, 18], 1)
        for layer in self.layers:
            m = layer.adaLN(time).chunk(12, -1)
            norm = layer.input_layernorm
            h = torch.cat([norm(text) * (1 + m[7]) + m[6], norm(x) * (1 + m[1]) + m[0]], 1)
            q, k, v = (by_head(part, 3) for part in layer.query_key_value(h).chunk(3, -1))
            h = layer.dense(
                merged(F.scaled_dot_product_attention(layer.query_layernorm(q), layer.key_layernorm(k), v))
            )
            text, x = text + m[8] * h[:, :5], x + m[2] * h[:, 5:]
            norm = layer.post_attention_layernorm
            h = layer.mlp(torch.cat([norm(text) * (1 + m[10]) + m[9], norm(x) * (1 + m[4]) + m[3]], 1))
            text, x = text + m[11] * h[:, :5], x + m[5] * h[:, 5:]
        shift, scale = self.final_layer.adaLN(time).chunk(2, -1)
        x = self.final_layer.linear(
            self.final_layer.norm_final(self.final_layernorm(x)) * (1 + scale) + shift
        )
        return x.view(-1, 2, 3, 3, 4, 2, 2).permute(0, 1, 4, 2, 5, 3, 6).reshape(-1, 2, 4, 6, 6)


def group_norm(width):
    return nn.GroupNorm(8, width, 1e-6)


class Nin(Parts):
    def __init__(self, inputs, outputs):
        super().__init__(W=parameter(inputs, outputs), b=parameter(outputs))

    def forward(self, x):
        return (x.movedim(1, -1) @ self.W + self.b).movedim(-1, 1)


class ScoreBlock(Parts):
    def __init__(self, inputs, outputs, attends=False):
        super().__init__(
            GroupNorm_0=group_norm(inputs),
            Conv_0=convolution(inputs, outputs),
            Dense_0=nn.Linear(64, outputs),
            GroupNorm_1=group_norm(outputs),
            Conv_1=convolution(outputs, outputs),
            NIN=Nin(inputs, outputs) if inputs != outputs else nn.Identity(),
            attn=Parts(GroupNorm=group_norm(outputs), **{f"NIN_{i}": Nin(outputs, outputs) for i in range(4)})
            if attends
            else None,
        )

    def forward(self, x, time):
        h = self.Conv_0(F.silu(self.GroupNorm_0(x))) + self.Dense_0(F.silu(time))[..., None, None]
        x = (self.NIN(x) + self.Conv_1(F.silu(self.GroupNorm_1(h)))) / 2**0.5
        if (a := self.attn) is None:
            return x
        h = a.GroupNorm(x)
        scores = torch.einsum("bchw,bcij->bhwij", a.NIN_0(h), a.NIN_1(h)) * x.shape[1] ** -0.5
        weights = scores.flatten(3).softmax(-1).view_as(scores)
        return (x + a.NIN_3(torch.einsum("bhwij,bcij->bchw", weights, a.NIN_2(h)))) / 2**0.5


class EdmBlock(Parts):
    """Keeps each channel's query, key and value together."""

    def __init__(self, inputs, outputs, attends=False):
        super().__init__(
            norm0=group_norm(inputs),
            conv0=convolution(inputs, outputs),
            affine=nn.Linear(64, outputs),
            norm1=group_norm(outputs),
            conv1=convolution(outputs, outputs),
            skip=nn.Conv2d(inputs, outputs, 1) if inputs != outputs else nn.Identity(),
            attends=attends,
        )
        if attends:
            self.norm2, self.qkv, self.proj = (
                group_norm(outputs),
                nn.Conv2d(outputs, 3 * outputs, 1),
                nn.Conv2d(outputs, outputs, 1),
            )

    def forward(self, x, time):
        h = self.conv0(F.silu(self.norm0(x))) + self.affine(F.silu(time))[..., None, None]
        x = (self.conv1(F.silu(self.norm1(h))) + self.skip(x)) * 0.5**0.5
        if not self.attends:
            return x
        q, k, v = self.qkv(self.norm2(x)).reshape(len(x), x.shape[1], 3, -1).unbind(2)
        weights = torch.einsum("ncq,nck->nqk", q, k / x.shape[1] ** 0.5).softmax(2)
        return (self.proj(torch.einsum("nqk,nck->ncq", weights, v).reshape(x.shape)) + x) * 0.5**0.5


class SongUnet(Parts):
    def __init__(self, block):
        super().__init__(
            mapping=mlp(32, 64, 64, nn.SiLU()),
            stem=convolution(3, 32),
            enc=nn.ModuleList([block(32, 32), block(32, 48, True)]),
            middle=block(48, 48, True),
            dec=nn.ModuleList([block(96, 48), block(80, 32)]),
            aux=chain(norm=group_norm(32), act=nn.SiLU(), conv=convolution(32, 3)),
        )

    def forward(self, x, t):
        time = self.mapping(timestep_embedding(t, 32, 1))
        fine = self.enc[0](self.stem(x), time)
        coarse = self.enc[1](F.avg_pool2d(fine, 2), time)
        x = self.dec[0](torch.cat([self.middle(coarse, time), coarse], 1), time)
        return self.aux(self.dec[1](torch.cat([F.interpolate(x, scale_factor=2), fine], 1), time))
