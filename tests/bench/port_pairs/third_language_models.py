"""Language models in the styles of other code bases."""

import torch
from torch import nn
from torch.nn import functional as F

from .layers import (
    Parts,
    SwiGlu,
    by_head,
    chain,
    masked,
    merged,
    parameter,
    projection,
    repeated,
    rms,
    rope,
    through,
)
from .pair import VOCABULARY


class Attention(Parts):
    def __init__(self, width, heads, groups, rotate, bias=False, fused=True, qk_norm=False):
        super().__init__(head=width // heads, rotate=rotate, fused=fused, qk_norm=qk_norm)
        self.sizes = [width, groups * self.head, groups * self.head]
        if fused:
            self.wqkv = nn.Linear(width, sum(self.sizes), bias)
        else:
            self.wq, self.wk, self.wv = (nn.Linear(width, size, bias) for size in self.sizes)
        if qk_norm:
            self.q_norm, self.k_norm = (nn.RMSNorm(size, 1e-5) for size in self.sizes[:2])
        self.wo = nn.Linear(width, width, bias)

    def forward(self, x):
        q, k, v = self.wqkv(x).split(self.sizes, -1) if self.fused else (self.wq(x), self.wk(x), self.wv(x))
        if self.qk_norm:
            q, k = self.q_norm(q), self.k_norm(k)
        q, k, v = (by_head(y, y.shape[-1] // self.head) for y in (q, k, v))
        q, k = self.rotate(q), self.rotate(k)
        k, v = (y.repeat_interleave(q.shape[1] // y.shape[1], 1) for y in (k, v))
        return self.wo(merged(F.scaled_dot_product_attention(q, k, v, is_causal=True)))


class Alibi(Parts):
    def __init__(self, width, heads):
        super().__init__(wqkv=nn.Linear(width, 3 * width), wo=nn.Linear(width, width), heads=heads)

    def forward(self, x):
        q, k, v = (by_head(y, self.heads) for y in self.wqkv(x).chunk(3, -1))
        slopes = 2 ** (-8 * torch.arange(1, self.heads + 1) / self.heads)
        bias = slopes[:, None, None] * torch.arange(1 - x.shape[1], 1)
        return self.wo(merged(masked(q @ k.mT * q.shape[-1] ** -0.5 + bias) @ v))


def mlp(width, inner, approximate="tanh"):
    return chain(up=nn.Linear(width, inner), act=nn.GELU(approximate), down=nn.Linear(inner, width))


class FusedGlu(Parts):
    """Each shard of `fc1` holds its values, then its gates."""

    def __init__(self, width, inner, shards=1):
        super().__init__(fc1=projection(width, 2 * inner), fc2=projection(inner, width), shards=shards)

    def forward(self, x):
        value, gate = self.fc1(x).unflatten(-1, (self.shards, -1)).chunk(2, -1)
        return self.fc2((value * F.silu(gate)).flatten(-2))


class Megablocks(Parts):
    """All experts' rows in one matrix for each role."""

    def __init__(self, width, inner, count, chosen):
        super().__init__(router=projection(width, count), count=count, chosen=chosen)
        self.w1, self.v1, self.w2 = (parameter(count * inner, width) for _ in range(3))

    def forward(self, x):
        shares = self.router(x).softmax(-1)
        best, index = shares.topk(self.chosen)
        shares = torch.zeros_like(shares).scatter(-1, index, best)
        hidden = (F.silu(x @ self.w1.T) * (x @ self.v1.T)).unflatten(-1, (self.count, -1))
        return (hidden * shares[..., None]).flatten(-2) @ self.w2


class Block(Parts):
    def forward(self, x):
        x = x + self.attention(self.attention_norm(x))
        return x + self.feed_forward(self.ffn_norm(x))


class ParallelBlock(Parts):
    def forward(self, x):
        y = self.attention_norm(x)
        return x + self.attention(y) + self.feed_forward(y)


class Decoder(Parts):
    def __init__(self, width, depth, norm, attention, feed_forward, parallel=False, first_norm=False):
        super().__init__(tok_embeddings=nn.Embedding(VOCABULARY, width))
        self.tok_norm = norm(width) if first_norm else nn.Identity()

        def block():
            parts = {"attention": attention(), "feed_forward": feed_forward(), "attention_norm": norm(width)}
            return ParallelBlock(**parts) if parallel else Block(**parts, ffn_norm=norm(width))

        self.layers, self.norm, self.output = (
            repeated(depth, block),
            norm(width),
            projection(width, VOCABULARY),
        )

    def forward(self, idx):
        return self.output(self.norm(through(self.layers, self.tok_norm(self.tok_embeddings(idx)))))


def gpt_fast(groups=2, rotary=16):
    return Decoder(64, 3, rms, lambda: Attention(64, 4, groups, rope(rotary, True)), lambda: SwiGlu(64, 88))


class LensNorm(Parts):
    def __init__(self, width):
        super().__init__(w=nn.Parameter(torch.ones(width)), b=nn.Parameter(torch.zeros(width)))

    def forward(self, x):
        x = x - x.mean(-1, keepdim=True)
        return x / (x.pow(2).mean(-1, keepdim=True) + 1e-5).sqrt() * self.w + self.b


class LensBlock(Parts):
    def __init__(self, width, heads, inner):
        head = width // heads
        attn = Parts(W_O=parameter(heads, head, width), b_O=parameter(width))
        for name in "QKV":
            setattr(attn, f"W_{name}", parameter(heads, width, head))
            setattr(attn, f"b_{name}", parameter(heads, head))
        super().__init__(ln1=LensNorm(width), ln2=LensNorm(width), attn=attn)
        self.mlp = Parts(
            W_in=parameter(width, inner),
            b_in=parameter(inner),
            W_out=parameter(inner, width),
            b_out=parameter(width),
        )

    def forward(self, x):
        a, m, y = self.attn, self.mlp, self.ln1(x)
        q, k, v = (
            torch.einsum("bpd,hde->bphe", y, w) + b
            for w, b in [(a.W_Q, a.b_Q), (a.W_K, a.b_K), (a.W_V, a.b_V)]
        )
        pattern = masked(torch.einsum("bqhe,bkhe->bhqk", q, k) / q.shape[-1] ** 0.5)
        x = x + torch.einsum("bqhe,hed->bqd", torch.einsum("bhqk,bkhe->bqhe", pattern, v), a.W_O) + a.b_O
        return x + F.gelu(self.ln2(x) @ m.W_in + m.b_in, approximate="tanh") @ m.W_out + m.b_out


class Lens(Parts):
    def __init__(self):
        super().__init__(W_E=parameter(VOCABULARY, 48), W_pos=parameter(12, 48), ln_final=LensNorm(48))
        self.blocks, self.W_U = repeated(2, lambda: LensBlock(48, 4, 96)), parameter(48, VOCABULARY)

    def forward(self, tokens):
        return (
            self.ln_final(through(self.blocks, self.W_E[tokens] + self.W_pos[: tokens.shape[1]])) @ self.W_U
        )


class OffsetNorm(Parts):
    def __init__(self, width):
        super().__init__(scale=nn.Parameter(torch.zeros(width)))

    def forward(self, x):
        return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6) * (1 + self.scale)


class EinsumBlock(Parts):
    def __init__(self):
        super().__init__(
            q_einsum=parameter(4, 40, 16),
            kv_einsum=parameter(2, 2, 40, 16),
            attn_vec_einsum=parameter(4, 16, 40),
        )
        self.gating_einsum, self.linear = parameter(2, 40, 72), parameter(72, 40)
        self.pre_attn, self.post_attn, self.pre_ffw, self.post_ffw = (OffsetNorm(40) for _ in range(4))

    def forward(self, x):
        y, rotate = self.pre_attn(x), rope(16, False)
        q = rotate(torch.einsum("btd,ndh->bnth", y, self.q_einsum)) * 0.25
        k, v = torch.einsum("bsd,ckdh->cbksh", y, self.kv_einsum).repeat_interleave(2, 2).unbind()
        y = masked(torch.tanh(q @ rotate(k).mT / 50) * 50) @ v
        x = x + self.post_attn(torch.einsum("bnth,nhd->btd", y, self.attn_vec_einsum))
        y = self.pre_ffw(x)
        y = F.gelu(y @ self.gating_einsum[0], approximate="tanh") * (y @ self.gating_einsum[1])
        return x + self.post_ffw(y @ self.linear)


class EinsumGemma(Parts):
    def __init__(self):
        super().__init__(
            input_embedding=parameter(VOCABULARY, 40),
            layers=repeated(2, EinsumBlock),
            final_norm=OffsetNorm(40),
        )

    def forward(self, tokens):
        x = self.final_norm(through(self.layers, self.input_embedding[tokens] * 40**0.5))
        return torch.tanh(x @ self.input_embedding.T / 30) * 30


class Translator(Parts):
    def __init__(self):
        super().__init__(
            embedding=nn.Embedding(VOCABULARY, 32), src_pos=nn.Embedding(18, 32), tgt_pos=nn.Embedding(18, 32)
        )
        self.src_norm, self.tgt_norm = nn.LayerNorm(32), nn.LayerNorm(32)
        self.transformer = nn.Transformer(32, 4, 2, 2, 64, activation="gelu", norm_first=True)

    def forward(self, src, tgt):
        x = self.src_norm(self.embedding(src) + self.src_pos(torch.arange(src.shape[1]) + 2))
        y = self.tgt_norm(self.embedding(tgt) + self.tgt_pos(torch.arange(tgt.shape[1]) + 2))
        mask = nn.Transformer.generate_square_subsequent_mask(tgt.shape[1])
        return self.transformer(
            x.transpose(0, 1), y.transpose(0, 1), tgt_mask=mask, tgt_is_causal=True
        ).transpose(0, 1)
