"""Language models of the fourth set, in the layouts of their own code bases or of other runtimes."""

import torch
from torch import nn
from torch.nn import functional as F

from .layers import (
    Dense,
    GammaNorm,
    Parts,
    SwiGlu,
    angles,
    attend,
    attend_grouped,
    band,
    by_head,
    chain,
    merged,
    parameter,
    per_head,
    projection,
    repeated,
    rms,
    rope,
    through,
)
from .pair import VOCABULARY
from .third_language_models import Decoder


class BurnLayer(Parts):
    def __init__(self, first):
        super().__init__(base=160000 if first else 10000, reach=12 if first else 4)
        self.attn_norm = nn.Identity() if first else GammaNorm(48, bias=False)
        self.qkv, self.out = Dense([48], [144], False), Dense([48], [48], False)
        self.mlp_norm = GammaNorm(48, bias=False)
        self.wi, self.wo = Dense([48], [112], False), Dense([56], [48], False)

    def forward(self, x):
        q, k, v = self.qkv(self.attn_norm(x)).chunk(3, -1)
        q, k = (per_head(rope(12, False, self.base), y, 12) for y in (q, k))
        x = x + self.out(attend_grouped(q, k, v, 12, band(x.shape[1], self.reach, self.reach)))
        hidden, gate = self.wi(self.mlp_norm(x)).chunk(2, -1)
        return x + self.wo(F.gelu(hidden) * gate)


def burn_modernbert():
    return chain(
        embedding=nn.Embedding(VOCABULARY, 48),
        norm=GammaNorm(48, bias=False),
        layers=nn.Sequential(*(BurnLayer(index == 0) for index in range(3))),
        final_norm=GammaNorm(48, bias=False),
        head=chain(dense=Dense([48], [48], False), act=nn.GELU(), norm=GammaNorm(48, bias=False)),
        decoder=Dense([48], [VOCABULARY]),
    )


class Albert(Parts):
    """Google's layout: one layer, applied three times."""

    def __init__(self):
        super().__init__(word_embeddings=parameter(VOCABULARY, 24), token_type_embeddings=parameter(2, 24))
        self.position_embeddings, self.LayerNorm = parameter(16, 24), GammaNorm(24, 1e-12)
        self.embedding_hidden_mapping_in = Dense([24], [48])
        self.attention_1 = Parts(**{name: Dense([48], [48]) for name in ("query", "key", "value", "dense")})
        self.ffn_1 = chain(intermediate=Dense([48], [96]), act=nn.GELU("tanh"), output=Dense([96], [48]))
        self.LayerNorm_1, self.LayerNorm_2 = GammaNorm(48, 1e-12), GammaNorm(48, 1e-12)
        self.pooler = Dense([48], [48])

    def forward(self, ids, segments):
        x = self.word_embeddings[ids] + F.one_hot(segments, 2).float() @ self.token_type_embeddings
        x = self.embedding_hidden_mapping_in(self.LayerNorm(x + self.position_embeddings[: ids.shape[1]]))
        a = self.attention_1
        for _ in range(3):
            q, k, v = (
                torch.einsum("bfh,hnd->bnfd", x, part.kernel.view(48, 4, 12)) + part.bias.view(4, 1, 12)
                for part in (a.query, a.key, a.value)
            )
            y = (q @ k.mT / 12**0.5).softmax(-1) @ v
            y = torch.einsum("bnfd,ndh->bfh", y, a.dense.kernel.view(4, 12, 48)) + a.dense.bias
            x = self.LayerNorm_1(x + y)
            x = self.LayerNorm_2(x + self.ffn_1(x))
        return x, self.pooler(x[:, 0]).tanh()


class MarianSublayer(Parts):
    """Marian's matrices are inputs by outputs, and its vectors are rows."""

    def __init__(self, shapes):
        super().__init__(ln_scale=nn.Parameter(torch.ones(1, 32)), ln_bias=parameter(1, 32))
        for name, shape in shapes.items():
            setattr(self, f"W{name}", parameter(*shape))
            setattr(self, f"b{name}", parameter(1, shape[1]))

    def forward(self, x, memory=None, causal=False):
        if memory is None:
            y = F.silu(x @ self.W1 + self.b1) @ self.W2 + self.b2
        else:
            q, k, v = x @ self.Wq + self.bq, memory @ self.Wk + self.bk, memory @ self.Wv + self.bv
            y = attend(q, k, v, 4, causal) @ self.Wo + self.bo
        return F.layer_norm(x + y, (32,)) * self.ln_scale + self.ln_bias


class Marian(Parts):
    def __init__(self):
        def layer(*attentions):
            parts = {name: MarianSublayer(dict.fromkeys("qkvo", (32, 32))) for name in attentions}
            return Parts(**parts, ffn=MarianSublayer({"1": (32, 64), "2": (64, 32)}))

        super().__init__(Wemb=parameter(VOCABULARY, 32), ff_logit_out_b=parameter(1, VOCABULARY))
        self.encoder = repeated(2, lambda: layer("own"))
        self.decoder = repeated(2, lambda: layer("own", "context"))

    def embed(self, ids):
        angle = angles(ids.shape[1], 32)
        return self.Wemb[ids] * 32**0.5 + torch.cat([angle.sin(), angle.cos()], -1)

    def forward(self, source, target):
        x, y = self.embed(source), self.embed(target)
        for layer in self.encoder:
            x = layer.ffn(layer.own(x, x))
        for layer in self.decoder:
            y = layer.ffn(layer.context(layer.own(y, y, causal=True), x))
        return y @ self.Wemb.T + self.ff_logit_out_b


class InternAttention(Parts):
    """Each group's rows are its three queries, its key and its value."""

    def __init__(self):
        super().__init__(wqkv=projection(48, 80), wo=projection(48, 48))

    def forward(self, x):
        q, k, v = (y.flatten(2) for y in self.wqkv(x).unflatten(-1, (2, 5, 8)).split([3, 1, 1], 3))
        q, k = (per_head(rope(8, False), y, 8) for y in (q, k))
        return self.wo(attend_grouped(q, k, v, 8, band(x.shape[1], x.shape[1])))


def internlm2():
    return Decoder(48, 3, rms, InternAttention, lambda: SwiGlu(48, 112))


class OssBlock(Parts):
    def __init__(self, reach, sinks):
        super().__init__(reach=reach)
        self.attn = Parts(norm=rms(40), qkv=nn.Linear(40, 128), out=nn.Linear(64, 40))
        self.attn.sinks = parameter(4) if sinks else None
        self.mlp = Parts(norm=rms(40), gate=nn.Linear(40, 4))
        self.mlp.mlp1_weight, self.mlp.mlp1_bias = parameter(4, 80, 40), parameter(4, 80)
        self.mlp.mlp2_weight, self.mlp.mlp2_bias = parameter(4, 40, 40), parameter(4, 40)

    def attention(self, x):
        q, k, v = (by_head(y, y.shape[-1] // 16) for y in self.attn.qkv(x).split([64, 32, 32], -1))
        q, k = (rope(16, False)(y) for y in (q, k))
        k, v = (y.repeat_interleave(2, 1) for y in (k, v))
        scores = (q @ k.mT / 4).masked_fill(~band(x.shape[1], self.reach), -torch.inf)
        if self.attn.sinks is not None:
            scores = torch.cat([scores, self.attn.sinks.view(4, 1, 1).expand(*scores.shape[:3], 1)], -1)
        return self.attn.out(merged(scores.softmax(-1)[..., : x.shape[1]] @ v))

    def forward(self, x):
        x, m = x + self.attention(self.attn.norm(x)), self.mlp
        y = m.norm(x)
        logits, chosen = m.gate(y).topk(2)
        y = torch.einsum("bteck,btk->btec", m.mlp1_weight[chosen], y) + m.mlp1_bias[chosen]
        gate, linear = y[..., ::2].clamp(max=7), y[..., 1::2].clamp(-7, 7)
        y = gate * torch.sigmoid(1.702 * gate) * (linear + 1)
        y = torch.einsum("bteck,btek->btec", m.mlp2_weight[chosen], y) + m.mlp2_bias[chosen]
        return x + torch.einsum("btec,bte->btc", y, logits.softmax(-1))


def gpt_oss(sinks=True):
    return chain(
        embedding=nn.Embedding(VOCABULARY, 40),
        block=nn.Sequential(OssBlock(5, sinks), OssBlock(64, sinks)),
        norm=rms(40),
        unembedding=projection(40, VOCABULARY),
    )


class SplitMamba2(Parts):
    """The layout for tensor parallelism: a projection and a convolution for each role."""

    def __init__(self):
        sizes = {"z": 64, "x": 64, "B": 12, "C": 12, "dt": 4}
        super().__init__(pre_norm=rms(32), dt_bias=parameter(4), A_log=parameter(4), D=parameter(4))
        self.in_proj = nn.ModuleDict({name: projection(32, size) for name, size in sizes.items()})
        self.conv1d = nn.ModuleDict(
            {name: nn.Conv1d(sizes[name], sizes[name], 4, groups=sizes[name]) for name in "xBC"}
        )
        self.norm, self.out_proj = rms(64), projection(64, 32)

    def forward(self, hidden):
        u = self.pre_norm(hidden)
        x, b, c = (F.silu(self.conv1d[name](F.pad(self.in_proj[name](u).mT, (3, 0)))).mT for name in "xBC")
        dt, x = F.softplus(self.in_proj["dt"](u) + self.dt_bias).mT, by_head(x, 4)
        total = (dt * -self.A_log.exp()[:, None]).cumsum(-1)
        decay = (total[..., None] - total[..., None, :]).masked_fill(
            ~band(u.shape[1], u.shape[1]), -torch.inf
        )
        y = ((c @ b.mT)[:, None] * decay.exp()) @ (x * dt[..., None]) + x * self.D[:, None, None]
        return hidden + self.out_proj(self.norm(merged(y) * F.silu(self.in_proj["z"](u))))


def split_mamba2():
    return chain(
        word_embeddings=nn.Embedding(VOCABULARY, 32),
        layers=nn.Sequential(SplitMamba2(), SplitMamba2()),
        final_norm=rms(32),
        output_layer=projection(32, VOCABULARY),
    )


class ScoutAttention(Parts):
    def __init__(self):
        super().__init__(wqkv=projection(48, 96), wo=projection(48, 48))

    def forward(self, x):
        q, k, v = self.wqkv(x).split([48, 24, 24], -1)
        q, k = (per_head(lambda z: F.rms_norm(rope(12, True)(z), (12,), eps=1e-5), y, 12) for y in (q, k))
        return self.wo(attend_grouped(q, k, v, 12, band(x.shape[1], x.shape[1])))


class ScoutMixture(Parts):
    """Meta's layout: the experts lie along the rows, and the router's score scales an expert's input."""

    def __init__(self):
        super().__init__(router_DE=parameter(48, 4), shared_expert=SwiGlu(48, 40))
        self.experts = Parts(w1=parameter(4 * 48, 40), w2=parameter(4 * 40, 48), w3=parameter(4 * 48, 40))

    def forward(self, x):
        logits = x @ self.router_DE
        best, index = logits.topk(1)
        scores = torch.zeros_like(logits).scatter(-1, index, best.sigmoid())
        y = scores.flatten(0, 1).T[..., None] * x.flatten(0, 1)
        w1, w2, w3 = (w.unflatten(0, (4, -1)) for w in (self.experts.w1, self.experts.w2, self.experts.w3))
        return self.shared_expert(x) + ((F.silu(y @ w1) * (y @ w3)) @ w2).sum(0).view_as(x)


def scout():
    return Decoder(48, 2, rms, ScoutAttention, ScoutMixture)


class GgufGemmaBlock(Parts):
    def __init__(self, local):
        super().__init__(base=10000 if local else 1000000, reach=5 if local else 64)
        for name in ("attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm"):
            setattr(self, name, nn.RMSNorm(40, 1e-6))
        self.attn_q, self.attn_k, self.attn_v = projection(40, 64), projection(40, 16), projection(40, 16)
        self.attn_q_norm, self.attn_k_norm = nn.RMSNorm(16, 1e-6), nn.RMSNorm(16, 1e-6)
        self.attn_output = projection(64, 40)
        self.ffn_gate, self.ffn_up, self.ffn_down = projection(40, 88), projection(40, 88), projection(88, 40)

    def forward(self, x):
        y, rotate = self.attn_norm(x), rope(16, False, self.base)
        q = per_head(lambda z: rotate(self.attn_q_norm(z)), self.attn_q(y), 16)
        k = per_head(lambda z: rotate(self.attn_k_norm(z)), self.attn_k(y), 16)
        y = attend_grouped(q / 4, k, self.attn_v(y), 16, band(x.shape[1], self.reach), scale=1)
        x = x + self.post_attention_norm(self.attn_output(y))
        y = self.ffn_norm(x)
        y = F.gelu(self.ffn_gate(y), approximate="tanh") * self.ffn_up(y)
        return x + self.post_ffw_norm(self.ffn_down(y))


class GgufGemma(Parts):
    def __init__(self):
        super().__init__(token_embd=nn.Embedding(VOCABULARY, 40), output_norm=nn.RMSNorm(40, 1e-6))
        self.blk = nn.ModuleList(GgufGemmaBlock(local) for local in (True, True, False))

    def forward(self, ids):
        x = self.output_norm(through(self.blk, self.token_embd(ids) * 40**0.5))
        return F.linear(x, self.token_embd.weight)


def erf_gelu(x):
    return x * 0.5 * (1 + torch.erf(x / 2**0.5))


class EsmLayer(Parts):
    """Fairseq's style: time comes first, and the heads join the batch."""

    def __init__(self):
        super().__init__(
            self_attn=Parts(**{f"{name}_proj": nn.Linear(40, 40) for name in ("k", "v", "q", "out")})
        )
        self.self_attn_layer_norm, self.final_layer_norm = nn.LayerNorm(40), nn.LayerNorm(40)
        self.fc1, self.fc2 = nn.Linear(40, 160), nn.Linear(160, 40)

    def forward(self, x):
        y, a, rotate = self.self_attn_layer_norm(x), self.self_attn, rope(8, False)
        q, k, v = (part(y).view(len(y), -1, 8).transpose(0, 1) for part in (a.q_proj, a.k_proj, a.v_proj))
        y = torch.bmm(torch.bmm(rotate(q * 8**-0.5), rotate(k).mT).softmax(-1), v)
        x = x + a.out_proj(y.transpose(0, 1).reshape(x.shape))
        return x + self.fc2(erf_gelu(self.fc1(self.final_layer_norm(x))))


class Esm2(Parts):
    def __init__(self):
        super().__init__(embed_tokens=nn.Embedding(VOCABULARY, 40), layers=repeated(3, EsmLayer))
        self.contact_head, self.emb_layer_norm_after = Parts(regression=nn.Linear(15, 1)), nn.LayerNorm(40)
        self.lm_head = Parts(dense=nn.Linear(40, 40), layer_norm=nn.LayerNorm(40), bias=parameter(VOCABULARY))
        self.lm_head.weight = self.embed_tokens.weight

    def forward(self, ids):
        x = self.emb_layer_norm_after(through(self.layers, self.embed_tokens(ids).transpose(0, 1)))
        head = self.lm_head
        return F.linear(head.layer_norm(erf_gelu(head.dense(x.transpose(0, 1)))), head.weight) + head.bias
