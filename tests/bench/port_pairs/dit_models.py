"""Diffusion transformers in the style of their first code bases."""

import torch
from diffusers.models.embeddings import get_2d_sincos_pos_embed
from torch import nn
from torch.nn import functional as F

from .layers import (
    Parts,
    attend,
    by_head,
    chain,
    merged,
    modulate,
    parameter,
    repeated,
    rotate_pairs,
    through,
    timestep_embedding,
)

WIDTH = 48


def mlp(inputs=WIDTH, hidden=4 * WIDTH):
    return chain(fc1=nn.Linear(inputs, hidden), act=nn.GELU("tanh"), fc2=nn.Linear(hidden, WIDTH))


def embedder(inputs):
    return chain(in_layer=nn.Linear(inputs, WIDTH), silu=nn.SiLU(), out_layer=nn.Linear(WIDTH, WIDTH))


def modulation(count):
    return nn.Sequential(nn.SiLU(), nn.Linear(WIDTH, count * WIDTH))


def grid_positions():
    return get_2d_sincos_pos_embed(WIDTH, 4, base_size=4, output_type="pt").float()[None]


def unpatchified(x):
    return torch.einsum("nhwpqc->nchpwq", x.view(len(x), 4, 4, 2, 2, -1)).reshape(len(x), -1, 8, 8)


class Attention(Parts):
    def __init__(self):
        super().__init__(qkv=nn.Linear(WIDTH, 3 * WIDTH), proj=nn.Linear(WIDTH, WIDTH))

    def forward(self, x):
        return self.proj(attend(*self.qkv(x).chunk(3, -1), 3))


class FinalLayer(Parts):
    def __init__(self, outputs):
        super().__init__(linear=nn.Linear(WIDTH, outputs), adaLN_modulation=modulation(2))

    def forward(self, x, condition):
        return self.linear(modulate(x, *self.adaLN_modulation(condition).chunk(2, -1)))


class DitBlock(Parts):
    def __init__(self):
        super().__init__(attn=Attention(), mlp=mlp(), adaLN_modulation=modulation(6))

    def forward(self, x, condition):
        m = self.adaLN_modulation(condition).chunk(6, -1)
        x = x + m[2] * self.attn(modulate(x, m[0], m[1]))
        return x + m[5] * self.mlp(modulate(x, m[3], m[4]))


class Dit(Parts):
    def __init__(self, frequency_shift):
        super().__init__(
            pos_embed=nn.Parameter(grid_positions(), requires_grad=False),
            x_embedder=nn.Conv2d(4, WIDTH, 2, 2),
            t_embedder=embedder(256),
            y_embedder=nn.Embedding(11, WIDTH),
            blocks=repeated(2, DitBlock),
            final_layer=FinalLayer(32),
            frequency_shift=frequency_shift,
        )

    def forward(self, x, t, y):
        time = self.t_embedder(timestep_embedding(t, 256, self.frequency_shift))
        condition = (time + self.y_embedder(y))[:, None]
        x = through(self.blocks, self.x_embedder(x).flatten(2).mT + self.pos_embed, condition)
        return unpatchified(self.final_layer(x, condition))


class PixArtBlock(Parts):
    def __init__(self):
        super().__init__(
            scale_shift_table=parameter(6, WIDTH),
            attn=Attention(),
            q_linear=nn.Linear(WIDTH, WIDTH),
            kv_linear=nn.Linear(WIDTH, 2 * WIDTH),
            cross_proj=nn.Linear(WIDTH, WIDTH),
            mlp=mlp(),
        )

    def forward(self, x, text, time):
        m = (self.scale_shift_table + time.view(len(x), 6, -1)).chunk(6, 1)
        x = x + m[2] * self.attn(modulate(x, m[0], m[1]))
        x = x + self.cross_proj(attend(self.q_linear(x), *self.kv_linear(text).chunk(2, -1), 3))
        return x + m[5] * self.mlp(modulate(x, m[3], m[4]))


class PixArt(Parts):
    def __init__(self):
        super().__init__(
            pos_embed=nn.Buffer(grid_positions(), persistent=False),
            x_embedder=nn.Conv2d(4, WIDTH, 2, 2),
            t_embedder=embedder(256),
            t_block=modulation(6),
            y_embedder=mlp(24, WIDTH),
            blocks=repeated(2, PixArtBlock),
            final_layer=Parts(scale_shift_table=parameter(2, WIDTH), linear=nn.Linear(WIDTH, 32)),
        )

    def forward(self, x, t, y):
        time = self.t_embedder(timestep_embedding(t, 256))
        x = self.x_embedder(x).flatten(2).mT + self.pos_embed
        x = through(self.blocks, x, self.y_embedder(y), self.t_block(time))
        shift, scale = (self.final_layer.scale_shift_table + time[:, None]).chunk(2, 1)
        return unpatchified(self.final_layer.linear(modulate(x, shift, scale)))


class HeadNorm(Parts):
    def __init__(self):
        super().__init__(query_norm=nn.RMSNorm(16, 1e-6), key_norm=nn.RMSNorm(16, 1e-6))

    def forward(self, qkv):
        q, k, v = by_head(qkv, 9).chunk(3, 1)
        return self.query_norm(q), self.key_norm(k), v


def rotary_attention(q, k, v, angle):
    return merged(F.scaled_dot_product_attention(rotate_pairs(q, angle), rotate_pairs(k, angle), v))


class DoubleBlock(Parts):
    def __init__(self):
        super().__init__()
        for stream in ("img", "txt"):
            attention = Parts(qkv=nn.Linear(WIDTH, 3 * WIDTH), norm=HeadNorm(), proj=nn.Linear(WIDTH, WIDTH))
            for name, module in {"mod": modulation(6), "attn": attention, "mlp": mlp()}.items():
                self.add_module(f"{stream}_{name}", module)

    def forward(self, img, txt, vec, angle):
        i, t = self.img_mod(vec).chunk(6, -1), self.txt_mod(vec).chunk(6, -1)
        of_img = self.img_attn.norm(self.img_attn.qkv(modulate(img, i[0], i[1])))
        of_txt = self.txt_attn.norm(self.txt_attn.qkv(modulate(txt, t[0], t[1])))
        both = rotary_attention(*(torch.cat(two, 2) for two in zip(of_txt, of_img, strict=True)), angle)
        img = img + i[2] * self.img_attn.proj(both[:, txt.shape[1] :])
        img = img + i[5] * self.img_mlp(modulate(img, i[3], i[4]))
        txt = txt + t[2] * self.txt_attn.proj(both[:, : txt.shape[1]])
        return img, txt + t[5] * self.txt_mlp(modulate(txt, t[3], t[4]))


class SingleBlock(Parts):
    def __init__(self):
        super().__init__(
            linear1=nn.Linear(WIDTH, 7 * WIDTH),
            linear2=nn.Linear(5 * WIDTH, WIDTH),
            norm=HeadNorm(),
            modulation=modulation(3),
        )

    def forward(self, x, vec, angle):
        shift, scale, gate = self.modulation(vec).chunk(3, -1)
        qkv, wide = self.linear1(modulate(x, shift, scale)).split([3 * WIDTH, 4 * WIDTH], -1)
        both = [rotary_attention(*self.norm(qkv), angle), F.gelu(wide, approximate="tanh")]
        return x + gate * self.linear2(torch.cat(both, -1))


class Flux(Parts):
    def __init__(self):
        super().__init__(
            img_in=nn.Linear(16, WIDTH),
            time_in=embedder(256),
            vector_in=embedder(24),
            txt_in=nn.Linear(32, WIDTH),
            double_blocks=repeated(1, DoubleBlock),
            single_blocks=repeated(2, SingleBlock),
            final_layer=FinalLayer(16),
        )

    def forward(self, img, txt, y, timesteps, img_ids, txt_ids):
        vec = (self.time_in(timestep_embedding(1000 * timesteps, 256)) + self.vector_in(y))[:, None]
        ids = torch.cat([txt_ids, img_ids])
        axes = [ids[:, axis, None] / 10000 ** (torch.arange(0, n, 2) / n) for axis, n in enumerate((4, 6, 6))]
        img, txt, angle = self.img_in(img), self.txt_in(txt), torch.cat(axes, -1)
        for block in self.double_blocks:
            img, txt = block(img, txt, vec, angle)
        x = through(self.single_blocks, torch.cat([txt, img], 1), vec, angle)
        return self.final_layer(x[:, txt.shape[1] :], vec)
