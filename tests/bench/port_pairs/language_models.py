"""Language models in the style of code bases that the tests do not install."""

import math

import torch
from torch import nn
from torch.nn import functional as F

from .layers import (
    Dense,
    Parts,
    angles,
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


class TorchBert(Parts):
    def __init__(self):
        layer = nn.TransformerEncoderLayer(48, 4, 96, 0.0, "gelu", 1e-12, batch_first=True)
        super().__init__(
            tok=nn.Embedding(VOCABULARY, 48),
            seg=nn.Embedding(2, 48),
            pos=nn.Embedding(32, 48),
            input_norm=nn.LayerNorm(48, 1e-12),
            body=nn.TransformerEncoder(layer, 3, enable_nested_tensor=False),
            summary=nn.Linear(48, 48),
        )

    def forward(self, ids, mask, segments):
        x = self.tok(ids) + self.pos(torch.arange(ids.shape[1])) + self.seg(segments)
        x = self.body(self.input_norm(x), src_key_padding_mask=mask == 0)
        return {"sequence": x, "sentence": self.summary(x[:, 0]).tanh()}


class SelectiveScan(Parts):
    def __init__(self):
        super().__init__(
            pre_norm=nn.RMSNorm(32, 1e-5),
            expand=projection(32, 128),
            conv=nn.Conv1d(64, 64, 4, padding=3, groups=64),
            select=projection(64, 4 + 2 * 8),
            step=nn.Linear(4, 64),
            log_decay=parameter(64, 8),
            skip=nn.Parameter(torch.ones(64)),
            contract=projection(64, 32),
        )

    def forward(self, x):
        u, gate = self.expand(self.pre_norm(x)).chunk(2, -1)
        u = F.silu(self.conv(u.mT)[..., : x.shape[1]].mT)
        delta, write, read = self.select(u).split([4, 8, 8], -1)
        delta = F.softplus(self.step(delta))
        decay = torch.einsum("btd,dn->btdn", delta, -self.log_decay.exp()).exp()
        update = torch.einsum("btd,btn->btdn", delta * u, write)
        state, states = torch.zeros_like(update[:, 0]), []
        for t in range(x.shape[1]):
            state = decay[:, t] * state + update[:, t]
            states.append(state)
        y = torch.einsum("btdn,btn->btd", torch.stack(states, 1), read) + u * self.skip
        return x + self.contract(y * F.silu(gate))


def minimal_mamba():
    model = chain(
        embedding=nn.Embedding(VOCABULARY, 32),
        stack=nn.Sequential(SelectiveScan(), SelectiveScan()),
        out_norm=nn.RMSNorm(32, 1e-5),
        unembed=projection(32, VOCABULARY),
    )
    model.unembed.weight = model.embedding.weight
    return model


class ScaleNorm(Parts):
    def __init__(self, width, eps):
        super().__init__(scale=nn.Parameter(torch.ones(width)), eps=eps)

    def forward(self, x):
        return x / (x.square().mean(-1, keepdim=True) + self.eps).sqrt() * self.scale


class T5xAttention(Parts):
    def __init__(self):
        inward = {name: Dense([48], [4, 8], bias=False) for name in ("query", "key", "value")}
        super().__init__(**inward, out=Dense([4, 8], [48], bias=False))

    def forward(self, x, bias):
        scores = torch.einsum("bqhd,bkhd->bhqk", self.query(x) / math.sqrt(8), self.key(x)) + bias
        return self.out(torch.einsum("bhqk,bkhd->bqhd", scores.softmax(-1), self.value(x)))


class T5xLayer(Parts):
    def __init__(self):
        super().__init__(
            attention=T5xAttention(),
            wi_0=Dense([48], [80], bias=False),
            wi_1=Dense([48], [80], bias=False),
            wo=Dense([80], [48], bias=False),
            pre_attention_norm=ScaleNorm(48, 1e-6),
            pre_mlp_norm=ScaleNorm(48, 1e-6),
        )

    def forward(self, x, bias):
        x = x + self.attention(self.pre_attention_norm(x), bias)
        y = self.pre_mlp_norm(x)
        return x + self.wo(F.gelu(self.wi_0(y), approximate="tanh") * self.wi_1(y))


class T5xEncoder(Parts):
    def __init__(self):
        super().__init__(
            token_embedder=nn.Embedding(VOCABULARY, 48),
            rel_embedding=parameter(4, 8),
            layers=repeated(2, T5xLayer),
            encoder_norm=ScaleNorm(48, 1e-6),
        )

    def forward(self, ids):
        position = torch.arange(ids.shape[1])
        offset = position[None] - position[:, None]
        distance = offset.abs()
        bucket = distance.clamp(max=2) + (distance >= 7) + 4 * (offset > 0)
        return self.encoder_norm(
            through(self.layers, self.token_embedder(ids), self.rel_embedding[:, bucket])
        )


class ParallelBlock(Parts):
    def __init__(self):
        super().__init__(
            ln_attn=nn.LayerNorm(64),
            ln_mlp=nn.LayerNorm(64),
            **{name: nn.Linear(64, 64) for name in ("wq", "wk", "wv", "wo")},
            ffn=chain(up=nn.Linear(64, 96), act=nn.GELU(), down=nn.Linear(96, 64)),
        )

    def forward(self, x):
        y = self.ln_attn(x)
        q, k, v = (by_head(layer(y), 4) for layer in (self.wq, self.wk, self.wv))
        angle = angles(x.shape[1], 8)
        q, k = (torch.cat([rotate_pairs(t[..., :8], angle), t[..., 8:]], -1) for t in (q, k))
        mask = torch.full((x.shape[1], x.shape[1]), -math.inf).triu(1)
        return x + self.wo(merged((q @ k.mT / 4 + mask).softmax(-1) @ v)) + self.ffn(self.ln_mlp(x))


def parallel_decoder():
    return chain(
        wte=nn.Embedding(VOCABULARY, 64),
        h=nn.Sequential(*repeated(3, ParallelBlock)),
        ln_f=nn.LayerNorm(64),
        logits=projection(64, VOCABULARY),
    )


class ComplexRotaryAttention(Parts):
    def __init__(self):
        super().__init__(
            wq=projection(48, 48), wk=projection(48, 24), wv=projection(48, 24), wo=projection(48, 48)
        )

    def forward(self, x):
        angle = angles(x.shape[1], 12)[:, None]
        turn = torch.polar(torch.ones_like(angle), angle)
        q, k = (torch.view_as_complex(w(x).unflatten(-1, (-1, 6, 2))) for w in (self.wq, self.wk))
        q, k = (torch.view_as_real(t * turn).flatten(3).transpose(1, 2) for t in (q, k))
        k, v = (t.repeat_interleave(2, dim=1) for t in (k, by_head(self.wv(x), 2)))
        return self.wo(merged(F.scaled_dot_product_attention(q, k, v, is_causal=True)))


class Expert(Parts):
    def __init__(self):
        super().__init__(w1=projection(48, 64), w2=projection(64, 48), w3=projection(48, 64))

    def forward(self, x):
        return self.w2(F.silu(self.w1(x)) * self.w3(x))


class Mixture(Parts):
    def __init__(self):
        super().__init__(experts=repeated(4, Expert), gate=projection(48, 4))

    def forward(self, x):
        scores, chosen = self.gate(x).topk(2)
        shares = scores.softmax(-1)
        return sum(
            expert(x) * (shares * (chosen == index)).sum(-1, keepdim=True)
            for index, expert in enumerate(self.experts)
        )


class MixtureBlock(Parts):
    def __init__(self):
        super().__init__(
            attention=ComplexRotaryAttention(),
            attention_norm=nn.RMSNorm(48, 1e-5),
            ffn_norm=nn.RMSNorm(48, 1e-5),
            feed_forward=Mixture(),
        )

    def forward(self, x):
        x = x + self.attention(self.attention_norm(x))
        return x + self.feed_forward(self.ffn_norm(x))


def mixture_decoder():
    return chain(
        tok_embeddings=nn.Embedding(VOCABULARY, 48),
        layers=nn.Sequential(MixtureBlock(), MixtureBlock()),
        norm=nn.RMSNorm(48, 1e-5),
        output=projection(48, VOCABULARY),
    )


class MegatronLayer(Parts):
    """Works on [sequence, batch, width], with six query heads in two groups."""

    def __init__(self):
        super().__init__(
            attention_norm=nn.RMSNorm(72, 1e-5),
            linear_proj=projection(72, 72),
            linear_qkv=nn.Linear(72, 120),
            pre_mlp_layernorm=nn.RMSNorm(72, 1e-5),
            linear_fc1=projection(72, 192),
            linear_fc2=projection(96, 72),
        )

    def forward(self, x):
        q, k, v = self.linear_qkv(self.attention_norm(x)).unflatten(-1, (2, 60)).split([36, 12, 12], -1)
        q, k, v = (t.permute(1, 2, 0, 3) for t in (q.reshape(*x.shape[:2], 6, 12), k, v))
        angle = angles(len(x), 12).repeat(1, 2)
        q, k = (t * angle.cos() + torch.cat([-t[..., 6:], t[..., :6]], -1) * angle.sin() for t in (q, k))
        y = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        x = x + self.linear_proj(y.permute(2, 0, 1, 3).flatten(2))
        value, gate = self.linear_fc1(self.pre_mlp_layernorm(x)).chunk(2, -1)
        return x + self.linear_fc2(value * F.silu(gate))


class Megatron(Parts):
    def __init__(self):
        super().__init__(
            word_embeddings=nn.Embedding(VOCABULARY, 72),
            decoder=repeated(2, MegatronLayer),
            final_layernorm=nn.RMSNorm(72, 1e-5),
            output_layer=projection(72, VOCABULARY),
        )

    def forward(self, ids):
        x = through(self.decoder, self.word_embeddings(ids).transpose(0, 1))
        return self.output_layer(self.final_layernorm(x)).transpose(0, 1)


class WordLstm(Parts):
    def __init__(self):
        super().__init__(
            encoder=nn.Embedding(VOCABULARY, 32),
            rnn=nn.LSTM(32, 48, 2, batch_first=True),
            decoder=nn.Linear(48, VOCABULARY),
        )

    def forward(self, ids):
        return self.decoder(self.rnn(self.encoder(ids))[0])


class SonnetLstm(Parts):
    def __init__(self, inputs):
        super().__init__(w_i=parameter(inputs, 192), w_h=parameter(48, 192), b=parameter(192))

    def forward(self, x):
        hidden = cell = x.new_zeros(len(x), 48)
        outputs = []
        for step in x.unbind(1):
            write, new, keep, show = (step @ self.w_i + hidden @ self.w_h + self.b).chunk(4, -1)
            cell = keep.sigmoid() * cell + write.sigmoid() * new.tanh()
            hidden = show.sigmoid() * cell.tanh()
            outputs.append(hidden)
        return torch.stack(outputs, 1)


def sonnet_language_model():
    return chain(
        embed=nn.Embedding(VOCABULARY, 32),
        core=nn.Sequential(SonnetLstm(32), SonnetLstm(48)),
        softmax=Dense([48], [VOCABULARY]),
    )
