"""The language models of the fifth set that no installed library has."""

import torch
from torch import nn
from torch.nn import functional as F

from .layers import (
    GammaNorm,
    Parts,
    SwiGlu,
    attend,
    attend_grouped,
    band,
    chain,
    parameter,
    per_head,
    projection,
    repeated,
    rms,
    rope,
    through,
)
from .pair import VOCABULARY


def rotary_attention(q, k, v, head, mask=None, size=None, pairs=False, base=10000):
    q, k = (per_head(rope(size or head, pairs, base), x, head) for x in (q, k))
    return attend_grouped(q, k, v, head, mask)


def past(x):
    return band(x.shape[1], x.shape[1])


def routed(scores, chosen):
    """Each expert's share of each token, which is zero for those not chosen."""
    shares, experts = scores.softmax(-1).topk(chosen)
    return torch.zeros_like(scores).scatter(-1, experts, shares)


def causal_taps(x, taps):
    """A causal depthwise convolution with channels last; `taps` has one row for each delay."""
    padded = F.pad(x, (0, 0, len(taps) - 1, 0))
    return sum(padded[:, start : start + x.shape[1]] * tap for start, tap in enumerate(taps.unbind()))


class DbrxExpert(Parts):
    def __init__(self):
        super().__init__(v1=projection(48, 56), w1=projection(48, 56), w2=projection(56, 48))

    def forward(self, x):
        return self.w2(F.silu(self.w1(x)) * self.v1(x))


class MlxDbrxBlock(Parts):
    def __init__(self):
        super().__init__(norm_1=nn.LayerNorm(48, bias=False), norm_2=nn.LayerNorm(48, bias=False))
        self.attn = Parts(Wqkv=projection(48, 96), out_proj=projection(48, 48))
        self.ffn = Parts(router=chain(layer=projection(48, 4)), experts=repeated(4, DbrxExpert))

    def forward(self, x):
        q, k, v = self.attn.Wqkv(self.norm_1(x)).clamp(-8, 8).split([48, 24, 24], -1)
        x = x + self.attn.out_proj(rotary_attention(q, k, v, 12, past(x)))
        y = self.norm_2(x)
        shares = F.normalize(routed(self.ffn.router(y), 2), p=1, dim=-1)
        return x + (torch.stack([expert(y) for expert in self.ffn.experts], -1) * shares[:, :, None]).sum(-1)


def mlx_dbrx():
    transformer = chain(
        wte=nn.Embedding(VOCABULARY, 48),
        blocks=nn.Sequential(*repeated(2, MlxDbrxBlock)),
        norm_f=nn.LayerNorm(48, bias=False),
    )
    return chain(transformer=transformer, lm_head=projection(48, VOCABULARY))


class GriffinNorm(Parts):
    def __init__(self):
        super().__init__(scale=parameter(64))

    def forward(self, x):
        return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6) * (self.scale + 1)


class BlockDiagonal(Parts):
    def __init__(self):
        super().__init__(w=parameter(4, 12, 12), b=parameter(4, 12))

    def forward(self, x):
        return (torch.einsum("...hi,hij->...hj", x.unflatten(-1, (4, 12)), self.w) + self.b).flatten(-2)


class GriffinRecurrence(Parts):
    def __init__(self):
        super().__init__(linear_y=nn.Linear(64, 48), linear_x=nn.Linear(64, 48), linear_out=nn.Linear(48, 64))
        self.conv_1d = Parts(w=parameter(4, 48), b=parameter(48))
        self.rg_lru = Parts(
            a_param=nn.Parameter(torch.empty(48).uniform_(-4, -1)),
            input_gate=BlockDiagonal(),
            a_gate=BlockDiagonal(),
        )

    def forward(self, x):
        y = F.gelu(self.linear_y(x), approximate="tanh")
        x = causal_taps(self.linear_x(x), self.conv_1d.w) + self.conv_1d.b
        log_a = -8 * self.rg_lru.a_gate(x).sigmoid() * F.softplus(self.rg_lru.a_param)
        x = x * self.rg_lru.input_gate(x).sigmoid()
        a, scaled, steps = log_a.exp(), x * (1 - (2 * log_a).exp()).sqrt(), [x[:, 0]]
        for t in range(1, x.shape[1]):
            steps.append(a[:, t] * steps[-1] + scaled[:, t])
        return self.linear_out(torch.stack(steps, 1) * y)


class GriffinAttention(Parts):
    def __init__(self):
        super().__init__(proj_q=projection(64, 64), proj_k=projection(64, 16), proj_v=projection(64, 16))
        self.proj_final = nn.Linear(64, 64)

    def forward(self, x):
        q, k, v = self.proj_q(x), self.proj_k(x), self.proj_v(x)
        return self.proj_final(rotary_attention(q, k, v, 16, band(x.shape[1], 5), size=8))


class GriffinBlock(Parts):
    def __init__(self, mixer):
        super().__init__(temporal_pre_norm=GriffinNorm(), mixer=mixer, channel_pre_norm=GriffinNorm())
        up = Parts(w=parameter(2, 64, 96), b=parameter(2, 1, 1, 96))
        self.mlp_block = Parts(ffw_up=up, ffw_down=nn.Linear(96, 64))

    def forward(self, x):
        x, up = x + self.mixer(self.temporal_pre_norm(x)), self.mlp_block.ffw_up
        both = torch.einsum("...td,cdD->c...tD", self.channel_pre_norm(x), up.w) + up.b
        return x + self.mlp_block.ffw_down(F.gelu(both[0], approximate="tanh") * both[1])


class Griffin(Parts):
    def __init__(self):
        mixers = [GriffinRecurrence(), GriffinRecurrence(), GriffinAttention()]
        super().__init__(
            embedder=Parts(input_embedding=parameter(VOCABULARY, 64)),
            blocks=nn.Sequential(*map(GriffinBlock, mixers)),
            final_norm=GriffinNorm(),
        )

    def forward(self, ids):
        table = self.embedder.input_embedding
        return 30 * torch.tanh(self.final_norm(self.blocks(table[ids] * 8)) @ table.T / 30)


class NomicBlock(Parts):
    def __init__(self):
        super().__init__(
            attn=Parts(Wqkv=projection(48, 144), out_proj=projection(48, 48)),
            mlp=Parts(fc11=projection(48, 96), fc12=projection(48, 96), fc2=projection(96, 48)),
            norm1=nn.LayerNorm(48, 1e-12),
            norm2=nn.LayerNorm(48, 1e-12),
        )

    def forward(self, x):
        mixed = rotary_attention(*self.attn.Wqkv(x).chunk(3, -1), 12, base=1000)
        x = self.norm1(self.attn.out_proj(mixed) + x)
        return self.norm2(self.mlp.fc2(self.mlp.fc11(x) * F.silu(self.mlp.fc12(x))) + x)


class NomicBert(Parts):
    def __init__(self):
        tables = Parts(
            word_embeddings=nn.Embedding(VOCABULARY, 48), token_type_embeddings=nn.Embedding(2, 48)
        )
        super().__init__(embeddings=tables, emb_ln=nn.LayerNorm(48, 1e-12), layers=repeated(3, NomicBlock))

    def forward(self, ids, segments):
        x = self.embeddings.word_embeddings(ids) + self.embeddings.token_type_embeddings(segments)
        return through(self.layers, self.emb_ln(x))


class BaichuanLayer(Parts):
    def __init__(self):
        super().__init__(self_attn=Parts(W_pack=projection(40, 120), o_proj=projection(40, 40)))
        self.mlp, self.input_layernorm, self.post_attention_layernorm = SwiGlu(40, 104), rms(40), rms(40)

    def forward(self, x):
        q, k, v = self.self_attn.W_pack(self.input_layernorm(x)).unflatten(-1, (3, 40)).unbind(-2)
        x = x + self.self_attn.o_proj(rotary_attention(q, k, v, 10, past(x)))
        return x + self.mlp(self.post_attention_layernorm(x))


class NormHead(Parts):
    def forward(self, x):
        return F.linear(x, F.normalize(self.weight))


def baichuan2():
    layers = nn.Sequential(*repeated(2, BaichuanLayer))
    model = chain(embed_tokens=nn.Embedding(VOCABULARY, 40), layers=layers, norm=rms(40))
    return chain(model=model, lm_head=NormHead(weight=parameter(VOCABULARY, 40)))


class MlxShortConv(Parts):
    def __init__(self):
        super().__init__(conv=Parts(weight=parameter(48, 3, 1)))
        self.in_proj, self.out_proj = projection(48, 144), projection(48, 48)

    def forward(self, x):
        b, c, x = self.in_proj(x).chunk(3, -1)
        padded = F.pad(b * x, (0, 0, 2, 0))
        return self.out_proj(c * F.conv1d(padded.mT, self.conv.weight.mT, groups=48).mT)


class MlxLfmAttention(Parts):
    def __init__(self):
        super().__init__(q_layernorm=rms(12), k_layernorm=rms(12), out_proj=projection(48, 48))
        self.q_proj, self.k_proj, self.v_proj = (projection(48, size) for size in (48, 24, 24))

    def forward(self, x):
        q, k = per_head(self.q_layernorm, self.q_proj(x), 12), per_head(self.k_layernorm, self.k_proj(x), 12)
        return self.out_proj(rotary_attention(q, k, self.v_proj(x), 12, past(x)))


class MlxLfmLayer(Parts):
    def __init__(self, mixer):
        super().__init__(mixer=mixer, feed_forward=SwiGlu(48, 80), operator_norm=rms(48), ffn_norm=rms(48))

    def forward(self, x):
        x = x + self.mixer(self.operator_norm(x))
        return x + self.feed_forward(self.ffn_norm(x))


class MlxLfm(Parts):
    def __init__(self):
        layers = nn.Sequential(*map(MlxLfmLayer, [MlxShortConv(), MlxLfmAttention(), MlxShortConv()]))
        tokens = nn.Embedding(VOCABULARY, 48)
        super().__init__(model=chain(embed_tokens=tokens, layers=layers, embedding_norm=rms(48)))

    def forward(self, ids):
        return self.model(ids) @ self.model.embed_tokens.weight.T


class OlmoBlock(Parts):
    def __init__(self, clip):
        super().__init__(attn_out=projection(48, 48), ff_out=projection(72, 48), clip=clip)
        self.att_proj, self.ff_proj = projection(48, 144), projection(48, 144)

    def forward(self, x):
        qkv = self.att_proj(F.layer_norm(x, [48]))
        qkv = qkv.clamp(-self.clip, self.clip) if self.clip else qkv
        x = x + self.attn_out(rotary_attention(*qkv.split(48, -1), 16, past(x)))
        value, gate = self.ff_proj(F.layer_norm(x, [48])).chunk(2, -1)
        return x + self.ff_out(F.silu(gate) * value)


def olmo(clip=None):
    transformer = chain(
        wte=nn.Embedding(VOCABULARY, 48),
        blocks=nn.Sequential(*repeated(3, lambda: OlmoBlock(clip))),
        ln_f=nn.LayerNorm(48, elementwise_affine=False),
        ff_out=projection(48, VOCABULARY),
    )
    return chain(transformer=transformer)


FILTERS = [(1, 8), (2, 8), (3, 16)]


def kernel_and_bias(*shape):
    return Parts(kernel=parameter(*shape), bias=parameter(shape[-1]))


def affine(layer, x):
    return x @ layer.kernel + layer.bias


def both_ways(cells, x):
    return torch.cat([cells[0](x), cells[1](x.flip(1)).flip(1)], -1)


class BilmCell(Parts):
    def __init__(self):
        super().__init__(gates=kernel_and_bias(48, 160), projection=Parts(kernel=parameter(40, 24)))

    def forward(self, x):
        c, steps = x.new_zeros(len(x), 40), [x.new_zeros(len(x), 24)]
        for word in x.unbind(1):
            i, j, f, o = affine(self.gates, torch.cat([word, steps[-1]], -1)).chunk(4, -1)
            c = ((f + 1).sigmoid() * c + i.sigmoid() * j.tanh()).clamp(-3, 3)
            steps.append(((o.sigmoid() * c.tanh()) @ self.projection.kernel).clamp(-3, 3))
        return torch.stack(steps[1:], 1)


class Bilm(Parts):
    """ELMo as TensorFlow has it."""

    def __init__(self):
        super().__init__(
            char_embed=nn.Embedding(VOCABULARY, 12),
            CNN=nn.ModuleList(kernel_and_bias(1, size, 12, count) for size, count in FILTERS),
            CNN_high=Parts(carry=kernel_and_bias(32, 32), transform=kernel_and_bias(32, 32)),
            CNN_proj=kernel_and_bias(32, 24),
            RNN=repeated(2, BilmCell),
        )

    def forward(self, characters):
        x = self.char_embed(characters).movedim(-1, 1)
        found = [F.conv2d(x, conv.kernel.permute(3, 2, 0, 1), conv.bias).amax(-1).relu() for conv in self.CNN]
        x = torch.cat(found, 1).mT
        carry = affine(self.CNN_high.carry, x).sigmoid()
        x = carry * affine(self.CNN_high.transform, x).relu() + (1 - carry) * x
        return both_ways(self.RNN, affine(self.CNN_proj, x))


class AllenCell(Parts):
    def __init__(self):
        super().__init__(input_linearity=projection(24, 160), state_linearity=nn.Linear(24, 160))
        self.state_projection = projection(40, 24)

    def forward(self, x):
        c, steps = x.new_zeros(len(x), 40), [x.new_zeros(len(x), 24)]
        for word in x.unbind(1):
            i, f, g, o = (self.input_linearity(word) + self.state_linearity(steps[-1])).chunk(4, -1)
            c = (i.sigmoid() * g.tanh() + f.sigmoid() * c).clamp(-3, 3)
            steps.append(self.state_projection(o.sigmoid() * c.tanh()).clamp(-3, 3))
        return torch.stack(steps[1:], 1)


class AllenElmo(Parts):
    """Its highway's gate keeps the input, where TensorFlow's gate replaces it."""

    def __init__(self):
        super().__init__(
            char_embedding=nn.Embedding(VOCABULARY, 12),
            char_conv=nn.ModuleList(nn.Conv1d(12, count, size) for size, count in FILTERS),
            highway=nn.Linear(32, 64),
            projection=nn.Linear(32, 24),
            lstm=repeated(2, AllenCell),
        )

    def forward(self, characters):
        x = self.char_embedding(characters.flatten(0, 1)).mT
        x = torch.cat([conv(x).max(-1)[0].relu() for conv in self.char_conv], -1)
        value, gate = self.highway(x).chunk(2, -1)
        x = gate.sigmoid() * x + (1 - gate.sigmoid()) * value.relu()
        return both_ways(self.lstm, self.projection(x).view(*characters.shape[:2], -1))


def sublayer(*sizes):
    return Parts(layer_norm=GammaNorm(32), linear=nn.ModuleList(nn.Linear(*size) for size in sizes))


class CTranslateLayer(Parts):
    def __init__(self, decodes):
        super().__init__(self_attention=sublayer((32, 96), (32, 32)), ffn=sublayer((32, 72), (72, 32)))
        self.attention = sublayer((32, 32), (32, 64), (32, 32)) if decodes else None

    def forward(self, x, memory):
        qkv, out = self.self_attention.linear
        x = x + out(attend(*qkv(self.self_attention.layer_norm(x)).chunk(3, -1), 4, memory is not None))
        if memory is not None:
            q, kv, out = self.attention.linear
            x = x + out(attend(q(self.attention.layer_norm(x)), *kv(memory).chunk(2, -1), 4))
        return x + self.ffn.linear[1](self.ffn.linear[0](self.ffn.layer_norm(x)).relu())


class CTranslateStack(Parts):
    def __init__(self, decodes):
        super().__init__(embeddings=nn.Embedding(VOCABULARY, 32), layer_norm=GammaNorm(32))
        self.layer = repeated(2, lambda: CTranslateLayer(decodes))

    def forward(self, ids, memory=None):
        angle = torch.arange(1, ids.shape[1] + 1)[:, None] * 1e4 ** (torch.arange(16) / -15)
        x = self.embeddings(ids) * 32**0.5 + torch.cat([angle.sin(), angle.cos()], -1)
        return self.layer_norm(through(self.layer, x, memory))


class CTranslateNllb(Parts):
    def __init__(self):
        super().__init__(encoder=CTranslateStack(False), decoder=CTranslateStack(True))
        self.projection = projection(32, VOCABULARY)

    def forward(self, source, target):
        return self.projection(self.decoder(target, self.encoder(source)))


class GgufJambaBlock(Parts):
    """A Mamba layer with a dense feed-forward layer, or an attention layer with experts."""

    def __init__(self, attends):
        super().__init__(attn_norm=nn.RMSNorm(32, 1e-6), ffn_norm=nn.RMSNorm(32, 1e-6), attends=attends)
        if attends:
            sizes = {"attn_q": 32, "attn_k": 16, "attn_v": 16, "attn_output": 32, "ffn_gate_inp": 4}
            for name, size in sizes.items():
                self.add_module(name, projection(32, size))
            self.ffn_gate_exps, self.ffn_up_exps = parameter(4, 56, 32), parameter(4, 56, 32)
            self.ffn_down_exps = parameter(4, 32, 56)
        else:
            self.ssm_in, self.ssm_x, self.ssm_out = (
                projection(32, 128),
                projection(64, 22),
                projection(64, 32),
            )
            self.ssm_conv1d = Parts(weight=parameter(64, 4), bias=parameter(64))
            self.ssm_dt, self.ssm_a, self.ssm_d = nn.Linear(6, 64), parameter(64, 8), parameter(64)
            self.ssm_dt_norm, self.ssm_b_norm, self.ssm_c_norm = (nn.RMSNorm(n, 1e-6) for n in (6, 8, 8))
            self.ffn_gate, self.ffn_up, self.ffn_down = (
                projection(32, 56),
                projection(32, 56),
                projection(56, 32),
            )

    def scan(self, x):
        x, z = self.ssm_in(x).chunk(2, -1)
        x = F.silu(causal_taps(x, self.ssm_conv1d.weight.T) + self.ssm_conv1d.bias)
        dt, b, c = self.ssm_x(x).split([6, 8, 8], -1)
        dt, b, c = F.softplus(self.ssm_dt(self.ssm_dt_norm(dt))), self.ssm_b_norm(b), self.ssm_c_norm(c)
        h, steps = x.new_zeros(len(x), 64, 8), []
        for t in range(x.shape[1]):
            h = h * (dt[:, t, :, None] * self.ssm_a).exp() + (dt[:, t] * x[:, t])[..., None] * b[:, t, None]
            steps.append((h * c[:, t, None]).sum(-1))
        return self.ssm_out((torch.stack(steps, 1) + x * self.ssm_d) * F.silu(z))

    def mixture(self, x):
        gate, up = (torch.einsum("btd,efd->btef", x, w) for w in (self.ffn_gate_exps, self.ffn_up_exps))
        each = torch.einsum("btef,edf->bted", F.silu(gate) * up, self.ffn_down_exps)
        return (each * routed(self.ffn_gate_inp(x), 2)[..., None]).sum(2)

    def forward(self, x):
        y = self.attn_norm(x)
        if self.attends:
            x = x + self.attn_output(
                attend_grouped(self.attn_q(y), self.attn_k(y), self.attn_v(y), 8, past(x))
            )
            return x + self.mixture(self.ffn_norm(x))
        x = x + self.scan(y)
        y = self.ffn_norm(x)
        return x + self.ffn_down(F.silu(self.ffn_gate(y)) * self.ffn_up(y))


def gguf_jamba():
    return chain(
        token_embd=nn.Embedding(VOCABULARY, 32),
        blk=nn.Sequential(*map(GgufJambaBlock, [False, True, False])),
        output_norm=nn.RMSNorm(32, 1e-6),
        output=projection(32, VOCABULARY),
    )
