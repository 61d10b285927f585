"""More language models in the style of code bases that the tests do not install."""

import torch
from torch import nn
from torch.nn import functional as F

from .layers import (
    Parts,
    SwiGlu,
    angles,
    attend,
    by_head,
    chain,
    merged,
    parameter,
    projection,
    repeated,
    rotate_pairs,
    through,
)
from .pair import VOCABULARY


def rotate_halves(x, size):
    angle = angles(x.shape[-2], size)
    a, b, rest = x[..., : size // 2], x[..., size // 2 : size], x[..., size:]
    parts = [a * angle.cos() - b * angle.sin(), b * angle.cos() + a * angle.sin()]
    return torch.cat(parts if size == x.shape[-1] else [*parts, rest], -1)


def causal_attention(q, k, v):
    scores = q @ k.mT / q.shape[-1] ** 0.5
    future = torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1)
    return scores.masked_fill(future, float("-inf")).softmax(-1) @ v


class FlashEncoder(Parts):
    def __init__(self):
        def layer():
            return Parts(
                mixer=Parts(Wqkv=nn.Linear(40, 120), out_proj=nn.Linear(40, 40)),
                norm1=nn.LayerNorm(40, 1e-12),
                mlp=chain(fc1=nn.Linear(40, 80), act=nn.GELU(), fc2=nn.Linear(80, 40)),
                norm2=nn.LayerNorm(40, 1e-12),
            )

        super().__init__(
            word_embeddings=nn.Embedding(VOCABULARY, 40),
            position_embeddings=nn.Embedding(24, 40),
            emb_ln=nn.LayerNorm(40, 1e-12),
            layers=repeated(3, layer),
        )

    def forward(self, ids):
        x = self.emb_ln(self.word_embeddings(ids) + self.position_embeddings(torch.arange(ids.shape[1])))
        for layer in self.layers:
            q, k, v = layer.mixer.Wqkv(x).unflatten(-1, (3, 5, 8)).unbind(2)
            weights = torch.einsum("bthd,bshd->bhts", q, k * 8**-0.5).softmax(-1)
            x = layer.norm1(x + layer.mixer.out_proj(torch.einsum("bhts,bshd->bthd", weights, v).flatten(2)))
            x = layer.norm2(x + layer.mlp(x))
        return x


class FoundryBlock(Parts):
    def __init__(self):
        super().__init__(
            norm_1=nn.LayerNorm(64, 1e-6),
            norm_2=nn.LayerNorm(64, 1e-6),
            attn=Parts(Wqkv=projection(64, 96), out_proj=projection(64, 64)),
            ffn=chain(up_proj=projection(64, 96), act=nn.GELU(), down_proj=projection(96, 64)),
        )

    def forward(self, x):
        q, k, v = (
            t.unflatten(-1, (-1, 8)).transpose(1, 2)
            for t in self.attn.Wqkv(self.norm_1(x)).split([64, 16, 16], -1)
        )
        y = F.scaled_dot_product_attention(
            rotate_halves(q, 8), rotate_halves(k, 8), v, is_causal=True, enable_gqa=True
        )
        return x + self.attn.out_proj(merged(y)) + self.ffn(self.norm_2(x))


def decoder_of(block, width, norm, bias=False):
    return chain(
        wte=nn.Embedding(VOCABULARY, width),
        blocks=nn.Sequential(block(), block()),
        norm_f=norm,
        unembed=nn.Linear(width, VOCABULARY, bias),
    )


def foundry():
    return decoder_of(FoundryBlock, 64, nn.LayerNorm(64, 1e-6))


class TitanBlock(Parts):
    def __init__(self):
        super().__init__(
            attention=Parts(
                wq=projection(48, 64),
                wk=projection(48, 32),
                wv=projection(48, 32),
                wo=projection(64, 48),
                q_norm=nn.RMSNorm(16, 1e-6),
                k_norm=nn.RMSNorm(16, 1e-6),
            ),
            router=projection(48, 4),
            experts=Parts(w1=parameter(4, 48, 32), w2=parameter(4, 32, 48), w3=parameter(4, 48, 32)),
            attention_norm=nn.RMSNorm(48, 1e-6),
            ffn_norm=nn.RMSNorm(48, 1e-6),
        )

    def forward(self, x):
        a, h, angle = self.attention, self.attention_norm(x), angles(x.shape[1], 16)
        q = rotate_pairs(a.q_norm(by_head(a.wq(h), 4)), angle)
        k = rotate_pairs(a.k_norm(by_head(a.wk(h), 2)), angle)
        k, v = (t.repeat_interleave(2, 1) for t in (k, by_head(a.wv(h), 2)))
        x = x + a.wo(merged(F.scaled_dot_product_attention(q, k, v, is_causal=True)))
        h = self.ffn_norm(x).flatten(0, 1)
        scores = self.router(h)
        top, chosen = scores.topk(2)
        shares = torch.zeros_like(scores).scatter(1, chosen, top.softmax(-1))
        h = h.expand(4, -1, -1)
        y = torch.bmm(F.silu(torch.bmm(h, self.experts.w1)) * torch.bmm(h, self.experts.w3), self.experts.w2)
        return x + (y * shares.T[..., None]).sum(0).view_as(x)


def titan():
    return decoder_of(TitanBlock, 48, nn.RMSNorm(48, 1e-6))


class LatentBlock(Parts):
    """Latent attention with its key and value expansions apart, and rotary halves."""

    def __init__(self):
        super().__init__(
            attn_norm=nn.RMSNorm(48, 1e-6),
            attn_q_a=projection(48, 32),
            attn_q_a_norm=nn.RMSNorm(32, 1e-6),
            attn_q_b=projection(32, 4 * 20),
            attn_kv_a=projection(48, 24 + 8),
            attn_kv_a_norm=nn.RMSNorm(24, 1e-6),
            attn_k_b=projection(24, 4 * 12),
            attn_v_b=projection(24, 4 * 10),
            attn_output=projection(40, 48),
            ffn_norm=nn.RMSNorm(48, 1e-6),
            ffn=SwiGlu(48, 72),
        )

    def forward(self, x):
        h = self.attn_norm(x)
        q, q_pe = by_head(self.attn_q_b(self.attn_q_a_norm(self.attn_q_a(h))), 4).split([12, 8], -1)
        latent, k_pe = self.attn_kv_a(h).split([24, 8], -1)
        latent = self.attn_kv_a_norm(latent)
        q = torch.cat([q, rotate_halves(q_pe, 8)], -1)
        k_pe = rotate_halves(k_pe[:, None], 8).expand(-1, 4, -1, -1)
        k = torch.cat([by_head(self.attn_k_b(latent), 4), k_pe], -1)
        x = x + self.attn_output(merged(causal_attention(q, k, by_head(self.attn_v_b(latent), 4))))
        return x + self.ffn(self.ffn_norm(x))


def latent_decoder():
    return decoder_of(LatentBlock, 48, nn.RMSNorm(48, 1e-6))


class MixformerBlock(Parts):
    def __init__(self, rotary):
        super().__init__(
            ln=nn.LayerNorm(48),
            mixer=Parts(Wqkv=nn.Linear(48, 144), out_proj=nn.Linear(48, 48)),
            mlp=chain(fc1=nn.Linear(48, 96), act=nn.GELU("tanh"), fc2=nn.Linear(96, 48)),
            rotary=rotary,
        )

    def forward(self, x):
        h = self.ln(x)
        q, k, v = self.mixer.Wqkv(h).unflatten(-1, (3, 3, 16)).permute(2, 0, 3, 1, 4)
        y = causal_attention(rotate_halves(q, self.rotary), rotate_halves(k, self.rotary), v)
        return self.mixer.out_proj(merged(y)) + self.mlp(h) + x


def mixformer(rotary=8):
    return decoder_of(lambda: MixformerBlock(rotary), 48, nn.LayerNorm(48), bias=True)


class ReorderedNormBlock(Parts):
    def __init__(self):
        super().__init__(
            attention=Parts(
                **{f"w_{name}": projection(56, 56) for name in ("q", "k", "v", "out")},
                q_norm=nn.RMSNorm(56, 1e-5),
                k_norm=nn.RMSNorm(56, 1e-5),
            ),
            attention_norm=nn.RMSNorm(56, 1e-5),
            feed_forward=SwiGlu(56, 80),
            feed_forward_norm=nn.RMSNorm(56, 1e-5),
        )

    def forward(self, x):
        a = self.attention
        q, k = (merged(rotate_halves(by_head(t, 4), 14)) for t in (a.q_norm(a.w_q(x)), a.k_norm(a.w_k(x))))
        x = x + self.attention_norm(a.w_out(attend(q, k, a.w_v(x), 4, causal=True)))
        return x + self.feed_forward_norm(self.feed_forward(x))


def olmo_core():
    return decoder_of(ReorderedNormBlock, 56, nn.RMSNorm(56, 1e-5))


def shifted(x, mix):
    return x * mix + F.pad(x, (0, 0, 1, -1)) * (1 - mix)


class RwkvBlock(Parts):
    def __init__(self):
        vectors = ("decay", "first", "mix_k", "mix_v", "mix_r")
        super().__init__(
            ln1=nn.LayerNorm(32),
            ln2=nn.LayerNorm(32),
            att=Parts(
                **{f"time_{name}": parameter(32) for name in vectors},
                **{name: projection(32, 32) for name in ("key", "value", "receptance", "output")},
            ),
            ffn=Parts(
                time_mix_k=parameter(32),
                time_mix_r=parameter(32),
                key=projection(32, 64),
                receptance=projection(32, 32),
                value=projection(64, 32),
            ),
        )

    def forward(self, x):
        a, f, h = self.att, self.ffn, self.ln1(x)
        keys, values = a.key(shifted(h, a.time_mix_k)), a.value(shifted(h, a.time_mix_v))
        decay, total, weight, steps = (-a.time_decay.exp()).exp(), 0, 0, []
        for k, v in zip(keys.unbind(1), values.unbind(1), strict=True):
            now = (a.time_first + k).exp()
            steps.append((total + now * v) / (weight + now))
            total, weight = decay * total + k.exp() * v, decay * weight + k.exp()
        x = x + a.output(a.receptance(shifted(h, a.time_mix_r)).sigmoid() * torch.stack(steps, 1))
        h = self.ln2(x)
        y = f.value(f.key(shifted(h, f.time_mix_k)).relu().square())
        return x + f.receptance(shifted(h, f.time_mix_r)).sigmoid() * y


class Rwkv(Parts):
    def __init__(self):
        super().__init__(
            emb=nn.Embedding(VOCABULARY, 32),
            ln0=nn.LayerNorm(32),
            blocks=repeated(2, RwkvBlock),
            ln_out=nn.LayerNorm(32),
            head=projection(32, VOCABULARY),
        )

    def forward(self, ids):
        return self.head(self.ln_out(through(self.blocks, self.ln0(self.emb(ids)))))
