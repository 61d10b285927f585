"""The diffusion transformers of the fifth set, in layouts that diffusers does not have."""

import math

import torch
from torch import nn
from torch.nn import functional as F

from .fourth_diffusion_models import grid
from .layers import (
    Parts,
    angles,
    attend,
    by_head,
    chain,
    merged,
    modulate,
    parameter,
    perceptron,
    projection,
    repeated,
    rms,
    rotate_pairs,
    through,
    timestep_embedding,
)

WIDTH, HEADS, HEAD = 32, 2, 16
AXES = (4, 6, 6)


def embedder(inputs, bias=True, outputs=WIDTH):
    return perceptron(inputs, outputs, outputs, nn.SiLU(), bias)


def mlp(inputs=WIDTH, inner=4 * WIDTH):
    return perceptron(inputs, inner, WIDTH, nn.GELU("tanh"))


def modulation(count, bias=True, inputs=WIDTH):
    return chain(act=nn.SiLU(), lin=nn.Linear(inputs, count * WIDTH, bias))


def axial(places, sizes, base):
    return torch.cat([places[:, i, None] * angles(2, size, base)[1] for i, size in enumerate(sizes)], -1)


def joint_attention(streams, angle):
    """Attends over streams of queries, keys and values at once, and returns each one's part."""
    q, k, v = (torch.cat(parts, 2) for parts in zip(*streams, strict=True))
    mixed = merged(F.scaled_dot_product_attention(rotate_pairs(q, angle), rotate_pairs(k, angle), v))
    return mixed.split([stream[0].shape[2] for stream in streams], 1)


class HeadNorms(Parts):
    def __init__(self):
        super().__init__(q_norm=nn.RMSNorm(HEAD, 1e-6), k_norm=nn.RMSNorm(HEAD, 1e-6))

    def forward(self, qkv):
        q, k, v = by_head(qkv, 3 * HEADS).chunk(3, 1)
        return self.q_norm(q), self.k_norm(k), v


class Stream(Parts):
    """The weights that one kind of token has in a block of two streams."""

    def __init__(self, mlp, mod=None, bias=True):
        super().__init__(mod=mod, qkv=nn.Linear(WIDTH, 3 * WIDTH, bias), norm=HeadNorms())
        self.proj, self.mlp = nn.Linear(WIDTH, WIDTH, bias), mlp

    def before(self, x, mod):
        return self.norm(self.qkv(modulate(x, mod[0], mod[1])))

    def after(self, x, mixed, mod):
        x = x + mod[2] * self.proj(mixed)
        return x + mod[5] * self.mlp(modulate(x, mod[3], mod[4]))


def double_block(streams, tokens, mods, angle):
    each = list(zip(streams, tokens, mods, strict=True))
    mixed = joint_attention([stream.before(x, mod) for stream, x, mod in each], angle)
    return [stream.after(x, part, mod) for (stream, x, mod), part in zip(each, mixed, strict=True)]


class SingleBlock(Parts):
    def __init__(self, wide, narrow, activation, mod=None, bias=True):
        super().__init__(linear1=nn.Linear(WIDTH, 3 * WIDTH + wide, bias), norm=HeadNorms(), mod=mod)
        self.activation, self.linear2 = activation, nn.Linear(WIDTH + narrow, WIDTH, bias)

    def forward(self, x, mod, angle):
        shift, scale, gate = mod.chunk(3, -1)
        y = self.linear1(modulate(x, shift, scale))
        (mixed,) = joint_attention([self.norm(y[..., : 3 * WIDTH])], angle)
        return x + gate * self.linear2(torch.cat([mixed, self.activation(y[..., 3 * WIDTH :])], -1))


class FinalLayer(Parts):
    def __init__(self, outputs, bias=True, inputs=WIDTH):
        super().__init__(adaLN_modulation=modulation(2, bias, inputs), linear=nn.Linear(WIDTH, outputs, bias))

    def forward(self, x, vec):
        return self.linear(modulate(x, *self.adaLN_modulation(vec).chunk(2, -1)))


class PackedQwenImage(Parts):
    """Nunchaku's layout: fused projections, and the six modulations of a channel side by side."""

    def __init__(self):
        super().__init__(time_in=embedder(256), txt_norm=nn.RMSNorm(24, 1e-6))
        self.img_in, self.txt_in = nn.Linear(16, WIDTH), nn.Linear(24, WIDTH)
        self.blocks = repeated(
            2, lambda: Parts(img=Stream(mlp(), modulation(6)), txt=Stream(mlp(), modulation(6)))
        )
        self.norm_out, self.proj_out = modulation(2), nn.Linear(WIDTH, 16)

    def forward(self, img, t, txt):
        vec = self.time_in(timestep_embedding(t, 256))[:, None]
        words = torch.arange(2, 2 + txt.shape[1])[:, None].expand(-1, 3)
        angle = axial(torch.cat([words, F.pad(grid(4, 4) - 2, (1, 0))]), AXES, 10000)
        txt, img = self.txt_in(self.txt_norm(txt)), self.img_in(img)
        for block in self.blocks:
            streams = [block.txt, block.img]
            mods = [stream.mod(vec).unflatten(-1, (WIDTH, 6)).unbind(-1) for stream in streams]
            txt, img = double_block(streams, [txt, img], mods, angle)
        scale, shift = self.norm_out(vec).chunk(2, -1)
        return self.proj_out(modulate(img, shift, scale))


class SiluGate(nn.Module):
    def forward(self, x):
        gate, value = x.chunk(2, -1)
        return F.silu(gate) * value


class Flux2(Parts):
    """All blocks of a kind share one modulation."""

    def __init__(self):
        def stream():
            gated = nn.Sequential(projection(WIDTH, 6 * WIDTH), SiluGate(), projection(3 * WIDTH, WIDTH))
            return Stream(gated, bias=False)

        super().__init__(
            img_in=projection(16, WIDTH),
            time_in=embedder(64, False),
            guidance_in=embedder(64, False),
            txt_in=projection(24, WIDTH),
            double_blocks=repeated(2, lambda: Parts(img=stream(), txt=stream())),
            single_blocks=repeated(2, lambda: SingleBlock(6 * WIDTH, 3 * WIDTH, SiluGate(), bias=False)),
            double_stream_modulation_img=modulation(6, False),
            double_stream_modulation_txt=modulation(6, False),
            single_stream_modulation=modulation(3, False),
            final_layer=FinalLayer(16, False),
        )

    def forward(self, img, t, txt, guidance, img_ids, txt_ids):
        vec = self.time_in(timestep_embedding(1000 * t, 64))
        vec = (vec + self.guidance_in(timestep_embedding(1000 * guidance, 64)))[:, None]
        shared = (self.double_stream_modulation_txt, self.double_stream_modulation_img)
        mods, single = [mod(vec).chunk(6, -1) for mod in shared], self.single_stream_modulation(vec)
        angle = axial(torch.cat([txt_ids, img_ids]), [4] * 4, 2000)
        txt, img = self.txt_in(txt), self.img_in(img)
        for block in self.double_blocks:
            txt, img = double_block([block.txt, block.img], [txt, img], mods, angle)
        x = through(self.single_blocks, torch.cat([txt, img], 1), single, angle)
        return self.final_layer(x[:, txt.shape[1] :], vec)


class TokenRefiner(Parts):
    def __init__(self):
        super().__init__(
            input_embedder=nn.Linear(24, WIDTH), t_embedder=embedder(256), c_embedder=embedder(24)
        )
        self.block = Parts(
            norm1=nn.LayerNorm(WIDTH, 1e-6),
            self_attn_qkv=nn.Linear(WIDTH, 3 * WIDTH),
            self_attn_proj=nn.Linear(WIDTH, WIDTH),
            norm2=nn.LayerNorm(WIDTH, 1e-6),
            mlp=perceptron(WIDTH, 4 * WIDTH, WIDTH, nn.SiLU()),
            adaLN_modulation=modulation(2),
        )

    def forward(self, x, time):
        block, c = self.block, self.t_embedder(time) + self.c_embedder(x.mean(1))
        x, gates = self.input_embedder(x), block.adaLN_modulation(c)[:, None].chunk(2, -1)
        x = x + gates[0] * block.self_attn_proj(
            attend(*block.self_attn_qkv(block.norm1(x)).chunk(3, -1), HEADS)
        )
        return x + gates[1] * block.mlp(block.norm2(x))


class HunyuanVideo(Parts):
    def __init__(self):
        super().__init__(
            img_in=nn.Conv3d(4, WIDTH, (1, 2, 2), (1, 2, 2)),
            txt_in=TokenRefiner(),
            time_in=embedder(256),
            vector_in=embedder(20),
            double_block=Parts(img=Stream(mlp(), modulation(6)), txt=Stream(mlp(), modulation(6))),
            single_blocks=repeated(
                2, lambda: SingleBlock(4 * WIDTH, 4 * WIDTH, nn.GELU("tanh"), modulation(3))
            ),
            final_layer=FinalLayer(16),
        )

    def forward(self, video, t, txt, pooled):
        time = timestep_embedding(t, 256)
        vec = (self.time_in(time) + self.vector_in(pooled))[:, None]
        angle = F.pad(axial(grid(2, 3, 3), AXES, 256), (0, 0, 0, txt.shape[1]))
        streams = [self.double_block.img, self.double_block.txt]
        tokens = [self.img_in(video).flatten(2).mT, self.txt_in(txt, time)]
        x = torch.cat(
            double_block(streams, tokens, [each.mod(vec).chunk(6, -1) for each in streams], angle), 1
        )
        for block in self.single_blocks:
            x = block(x, block.mod(vec), angle)
        x = self.final_layer(x[:, :18], vec).view(-1, 2, 3, 3, 4, 2, 2)
        return torch.einsum("nthwcpq->ncthpwq", x).reshape(video.shape)


class LtxAttention(Parts):
    def __init__(self):
        super().__init__(**{f"to_{name}": nn.Linear(WIDTH, WIDTH) for name in ("q", "k", "v", "out")})
        self.q_norm, self.k_norm = rms(WIDTH), rms(WIDTH)

    def forward(self, x, context, angle=None):
        q, k = self.q_norm(self.to_q(x)), self.k_norm(self.to_k(context))
        if angle is not None:
            q, k = rotate_pairs(q, angle), rotate_pairs(k, angle)
        return self.to_out(attend(q, k, self.to_v(context), HEADS))


class LtxBlock(Parts):
    def __init__(self):
        super().__init__(attn1=LtxAttention(), attn2=LtxAttention(), ff=mlp())
        self.scale_shift_table = parameter(6, WIDTH)

    def forward(self, x, context, time, angle):
        mod = (self.scale_shift_table + time.view(-1, 6, WIDTH)).chunk(6, 1)
        y = F.rms_norm(x, [WIDTH], eps=1e-6) * (1 + mod[1]) + mod[0]
        x = x + mod[2] * self.attn1(y, y, angle)
        x = x + self.attn2(x, context)
        return x + mod[5] * self.ff(F.rms_norm(x, [WIDTH], eps=1e-6) * (1 + mod[4]) + mod[3])


class LtxVideo(Parts):
    def __init__(self):
        super().__init__(
            patchify_proj=nn.Linear(12, WIDTH),
            adaln_single=Parts(emb=embedder(256), linear=nn.Linear(WIDTH, 6 * WIDTH)),
            caption_projection=mlp(24, WIDTH),
            transformer_blocks=repeated(2, LtxBlock),
            scale_shift_table=parameter(2, WIDTH),
            proj_out=nn.Linear(WIDTH, 12),
        )

    def forward(self, x, t, context):
        places = grid(2, 3, 3) * torch.tensor([1, 32, 32]) / torch.tensor([20, 2048, 2048])
        rates = 10000.0 ** torch.linspace(0, 1, WIDTH // 6) * math.pi / 2
        angle = F.pad((rates * (places[..., None] * 2 - 1)).mT.flatten(1), (1, 0))
        time = self.adaln_single.emb(timestep_embedding(t, 256))
        mod, context = self.adaln_single.linear(F.silu(time)), self.caption_projection(context)
        x = through(self.transformer_blocks, self.patchify_proj(x), context, mod, angle)
        return self.proj_out(modulate(x, *(self.scale_shift_table + time[:, None]).chunk(2, 1)))


class CogViewLayer(Parts):
    """Text and image share the weights, and differ only in their modulation."""

    def __init__(self):
        super().__init__(
            query_key_value=nn.Linear(WIDTH, 3 * WIDTH), dense=nn.Linear(WIDTH, WIDTH), mlp=mlp()
        )

    def forward(self, txt, img, mod):
        def modulated(at):
            pieces = [(txt, at + 6), (img, at)]
            return torch.cat([F.layer_norm(x, [WIDTH]) * (1 + mod[i + 1]) + mod[i] for x, i in pieces], 1)

        words = txt.shape[1]
        q, k, v = by_head(self.query_key_value(modulated(0)), 3 * HEADS).chunk(3, 1)
        q, k = (F.layer_norm(x, [HEAD], eps=1e-6) for x in (q, k))
        y = self.dense(merged(F.scaled_dot_product_attention(q, k, v)))
        txt, img = txt + mod[8] * y[:, :words], img + mod[2] * y[:, words:]
        y = self.mlp(modulated(3))
        return txt + mod[11] * y[:, :words], img + mod[5] * y[:, words:]


class SatCogView(Parts):
    def __init__(self):
        super().__init__(
            time_embed=embedder(WIDTH, outputs=20),
            label_emb=embedder(48, outputs=20),
            patch_embed=Parts(proj=nn.Linear(16, WIDTH), text_proj=nn.Linear(24, WIDTH)),
            adaln_modules=repeated(3, lambda: modulation(12, inputs=20)),
            layers=repeated(3, CogViewLayer),
            final_layer=FinalLayer(16, inputs=20),
        )

    def forward(self, latent, t, txt, sizes):
        label = timestep_embedding(sizes.flatten(), 8).view(len(t), -1)
        vec = (self.time_embed(timestep_embedding(t, WIDTH)) + self.label_emb(label))[:, None]
        angle = grid(4, 4).flip(1)[..., None] * angles(2, WIDTH // 2)[1]
        img = self.patch_embed.proj(F.pixel_unshuffle(latent, 2).flatten(2).mT)
        txt, img = self.patch_embed.text_proj(txt), img + torch.cat([angle.sin(), angle.cos()], -1).flatten(1)
        for layer, mod in zip(self.layers, self.adaln_modules, strict=True):
            txt, img = layer(txt, img, mod(vec).chunk(12, -1))
        return F.pixel_shuffle(self.final_layer(img, vec).mT.unflatten(2, (4, 4)), 2)
