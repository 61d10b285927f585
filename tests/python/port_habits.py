"""What libraries and exporters commonly do to a model, as further rewrites."""

import torch
import torch.nn.functional as F
from port_rewrites import IMAGE, SEQUENCE, Layer, attend, encoder, held, holding, linear, lstm, normed
from torch import nn


def scan(step, x, *state):
    outputs = []
    for frame in x.unbind(1):
        state = step(frame, *state)
        outputs.append(state[0])
    return torch.stack(outputs, 1)


def gru():
    return Layer(lambda self, x: self.gru(x)[0], gru=nn.GRU(16, 6, batch_first=True))


def gru_biases(cell):
    """The sums, but for the last gate, whose recurrent bias is multiplied."""
    return cell.bias_ih_l0 + F.pad(cell.bias_hh_l0[:12], (0, 6)), cell.bias_hh_l0[12:]


def gru_of_flax(model):
    def step(self, x, h):
        r = (self.ir(x) + h @ self.hr).sigmoid()
        z = (self.iz(x) + h @ self.hz).sigmoid()
        return ((1 - z) * (self.inn(x) + r * (h @ self.hn + self.hb)).tanh() + z * h,)

    bias, last = gru_biases(model.gru)
    inputs = map(linear, model.gru.weight_ih_l0.chunk(3), bias.chunk(3))
    return Layer(
        lambda self, x: scan(lambda *both: step(self, *both), x, x.new_zeros(2, 6)),
        **dict(zip(["ir", "iz", "inn"], inputs, strict=True)),
        **dict(zip(["hr", "hz", "hn"], model.gru.weight_hh_l0.t().chunk(3, 1), strict=True)),
        hb=last,
    )


def gru_of_mlx(model):
    """There is no state before the first step."""

    def code(self, x):
        states = []
        for frame in (x @ self.Wx.T + self.b).unbind(1):
            rz, n = frame[:, :12], frame[:, 12:]
            past = states[-1] @ self.Wh.T if states else None
            r, z = (rz + past[:, :12] if states else rz).sigmoid().chunk(2, 1)
            n = (n + r * (past[:, 12:] + self.bhn if states else self.bhn)).tanh()
            states.append((1 - z) * n + z * states[-1] if states else (1 - z) * n)
        return torch.stack(states, 1)

    bias, last = gru_biases(model.gru)
    return Layer(code, Wx=model.gru.weight_ih_l0, Wh=model.gru.weight_hh_l0, b=bias, bhn=last)


def gates_interleaved(model):
    def step(self, x, h, c):
        i, f, g, o = (x @ self.wx + h @ self.wh + self.b).unflatten(1, (6, 4)).unbind(2)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        return o.sigmoid() * c.tanh(), c

    def dealt(rows):
        return rows.unflatten(0, (4, 6)).transpose(0, 1).flatten(0, 1).t()

    cell = model.lstm
    return Layer(
        lambda self, x: scan(lambda *three: step(self, *three), x, x.new_zeros(2, 6), x.new_zeros(2, 6)),
        wx=dealt(cell.weight_ih_l0),
        wh=dealt(cell.weight_hh_l0),
        b=dealt(cell.bias_ih_l0 + cell.bias_hh_l0),
    )


def lstm_of_mlx(model):
    def code(self, x):
        states, c = [], None
        for frame in (x @ self.Wx.T + self.b).unbind(1):
            i, f, g, o = (frame + states[-1] @ self.Wh.T if states else frame).chunk(4, 1)
            c = f.sigmoid() * c + i.sigmoid() * g.tanh() if states else i.sigmoid() * g.tanh()
            states.append(o.sigmoid() * c.tanh())
        return torch.stack(states, 1)

    cell = model.lstm
    return Layer(code, Wx=cell.weight_ih_l0, Wh=cell.weight_hh_l0, b=cell.bias_ih_l0 + cell.bias_hh_l0)


def routed(self, x):
    scores, chosen = self.router(x).softmax(-1).topk(2)
    return torch.zeros(*x.shape[:2], 4).scatter(-1, chosen, scores)


def experts():
    def expert():
        sizes = {"gate": (16, 12), "up": (16, 12), "down": (12, 16)}
        layers = {name: nn.Linear(*size, bias=False) for name, size in sizes.items()}
        return Layer(lambda self, x: self.down(F.silu(self.gate(x)) * self.up(x)), **layers)

    def code(self, x):
        shares = routed(self, x)
        return x + self.shared(x) + sum(shares[..., i, None] * one(x) for i, one in enumerate(self.experts))

    def block():
        many = nn.ModuleList(expert() for _ in range(4))
        return Layer(code, router=nn.Linear(16, 4), experts=many, shared=expert())

    return nn.Sequential(block(), block())


def experts_stacked(model, alternate=False):
    def code(self, x):
        both = torch.einsum("btd,edf->btef", x, self.gate_up)
        gate, up = (both[..., ::2], both[..., 1::2]) if alternate else both.chunk(2, -1)
        each = torch.einsum("btef,efd->bted", F.silu(gate) * up, self.down)
        return x + (routed(self, x)[..., None] * each).sum(2) + self.shared(x)

    def stacked(block):
        gate, up, down = (
            torch.stack([getattr(one, name).weight.t() for one in block.experts])
            for name in ("gate", "up", "down")
        )
        both = torch.stack([gate, up], -1 if alternate else -2).flatten(2)
        return Layer(code, router=block.router, gate_up=both, down=down, shared=block.shared)

    return nn.Sequential(*map(stacked, model))


def modulated():
    def code(self, x):
        condition = F.silu(x.mean(1, keepdim=True))
        for modulation, layer in zip(self.modulations, self.layers, strict=True):
            shift, scale, gate = modulation(condition).chunk(3, -1)
            x = x + gate * layer(F.layer_norm(x, [16]) * (1 + scale) + shift).tanh()
        return x

    layers, modulations = (nn.ModuleList(nn.Linear(16, size) for _ in range(4)) for size in (16, 48))
    return Layer(code, layers=layers, modulations=modulations)


def one_modulation(model):
    def code(self, x):
        parts = self.modulation(F.silu(x.mean(1, keepdim=True))).chunk(12, -1)
        for i, layer in enumerate(self.layers):
            shift, scale, gate = parts[3 * i : 3 * i + 3]
            x = x + gate * layer(F.layer_norm(x, [16]) * (1 + scale) + shift).tanh()
        return x

    weight, bias = (
        torch.cat([getattr(one, kind) for one in model.modulations]) for kind in ("weight", "bias")
    )
    return Layer(code, layers=model.layers, modulation=linear(weight, bias))


def focus():
    def code(self, x):
        parts = [x[..., row::2, column::2] for column in (0, 1) for row in (0, 1)]
        return self.head(F.silu(self.conv(torch.cat(parts, 1))))

    return Layer(code, conv=nn.Conv2d(16, 5, 3, padding=1), head=nn.Conv2d(5, 3, 1))


def focus_as_stride(model):
    kernel = model.conv.weight.unflatten(1, (2, 2, 4)).permute(0, 3, 4, 2, 5, 1).reshape(5, 4, 6, 6)
    return nn.Sequential(holding(nn.Conv2d(4, 5, 6, 2, 2), kernel, model.conv.bias), nn.SiLU(), model.head)


MEAN, DEVIATION = torch.tensor([0.48, 0.45, 0.4, 0.3]), torch.tensor([0.22, 0.26, 0.3, 0.2])


def normalising():
    def code(self, x):
        return self.head(self.stem((x - MEAN[:, None, None]) / DEVIATION[:, None, None]).relu())

    return Layer(code, stem=nn.Conv2d(4, 5, 2, 2), head=nn.Conv2d(5, 3, 1))


def means_in_stem(model):
    kernel = model.stem.weight / DEVIATION[:, None, None]
    bias = model.stem.bias - kernel.sum((2, 3)) @ MEAN
    return nn.Sequential(holding(nn.Conv2d(4, 5, 2, 2), kernel, bias), nn.ReLU(), model.head)


def scanning(parts):
    z, x, b, c, dt = parts
    return ((c @ b.mT).tril() @ x * F.softplus(dt).sum(-1, keepdim=True)) * F.silu(z)


def filtered(conv, x):
    return F.silu(conv(F.pad(x.mT, (2, 0)))).mT


def state_space():
    def code(self, x):
        z, rest, dt = self.inner(x).split([20, 32, 3], -1)
        return x + self.out(scanning([z, *filtered(self.conv, rest).split([20, 6, 6], -1), dt]))

    return Layer(code, inner=nn.Linear(16, 55), conv=nn.Conv1d(32, 32, 3, groups=32), out=nn.Linear(20, 16))


def a_layer_for_each_role(model):
    def code(self, x):
        middle = [filtered(getattr(self, f"conv_{name}"), getattr(self, name)(x)) for name in "xbc"]
        return x + self.out(scanning([self.z(x), *middle, self.dt(x)]))

    def parts(layer, sizes):
        return zip(layer.weight.split(sizes), layer.bias.split(sizes), strict=True)

    inner = [linear(*part) for part in parts(model.inner, [20, 20, 6, 6, 3])]
    convs = [
        holding(nn.Conv1d(*[len(b)] * 2, 3, groups=len(b)), w, b) for w, b in parts(model.conv, [20, 6, 6])
    ]
    names = ["z", "x", "b", "c", "dt", "conv_x", "conv_b", "conv_c"]
    return Layer(code, out=model.out, **dict(zip(names, inner + convs, strict=True)))


def unscaled_branches():
    def unit(inputs):
        def code(self, x):
            x = self.conv(x).movedim(1, -1)
            return ((x - self.centre) * (self.spread + 1e-5).rsqrt() + self.beta).relu().movedim(-1, 1)

        layer = Layer(code, conv=nn.Conv2d(inputs, 6, 1, bias=False), beta=torch.zeros(6))
        layer.centre, layer.spread = nn.Buffer(torch.randn(6) / 5), nn.Buffer(torch.rand(6) + 0.5)
        return layer

    return Layer(
        lambda self, x: self.last(torch.cat([self.a(x), self.c(self.b(x)), self.e(self.d(x))], 1)),
        **{name: unit(size) for name, size in dict(a=4, b=4, c=6, d=4, e=6, last=18).items()},
    )


def with_batch_norms(model):
    for name, unit in model.named_children():
        norm = holding(nn.BatchNorm2d(6), torch.ones(6), unit.beta)
        norm.running_mean, norm.running_var = unit.centre, unit.spread
        setattr(model, name, nn.Sequential(unit.conv, norm, nn.ReLU()))
    return model


def positions():
    angles = torch.arange(4.0)[:, None] * 0.3 ** torch.arange(8.0)
    return torch.cat([angles.sin(), angles.cos()], 1)


def computed_positions():
    return Layer(lambda self, x: self.blocks(x + positions()), blocks=encoder())


def frozen_positions(model):
    table = nn.Embedding.from_pretrained(positions())
    return Layer(
        lambda self, x: self.blocks(x + self.table(torch.arange(4))), table=table, blocks=model.blocks
    )


def decoder_from_zeros(blocks):
    """The first block's values are their bias alone, whatever its three kernels are."""

    def code(self, x):
        state = torch.zeros_like(x)
        for block in self.blocks:
            placed = state + self.places
            state = (state + x + attend(block.q(placed), block.k(placed), block.v(state))).tanh()
        return state

    layers = [nn.ModuleDict({name: nn.Linear(16, 16) for name in "qkv"}) for _ in range(blocks)]
    return Layer(code, places=torch.ones(4, 16), blocks=nn.ModuleList(layers))


def gated():
    def code(self, x):
        q, gate = (part.flatten(2) for part in self.q(x).unflatten(-1, (4, 12)).chunk(2, -1))
        return self.out(attend(q, self.k(x), self.v(x)) * gate.sigmoid())

    return Layer(code, q=nn.Linear(16, 48), k=nn.Linear(16, 24), v=nn.Linear(16, 24), out=nn.Linear(24, 16))


def gates_apart(model):
    def code(self, x):
        q, k, v, gate = self.fused(x).chunk(4, -1)
        return self.out(attend(q, k, v) * gate.sigmoid())

    def fused(kind):
        both, k, v = (model.get_parameter(f"{name}.{kind}") for name in "qkv")
        q, gate = (part.flatten(0, 1) for part in both.unflatten(0, (4, 12)).chunk(2, 1))
        return torch.cat([q, k, v, gate])

    return Layer(code, fused=linear(fused("weight"), fused("bias")), out=model.out)


def crossed(self, kept, passed):
    return self.last(torch.cat([kept, passed, passed + self.middle(passed)], 1))


def halved():
    return Layer(
        lambda self, x: crossed(self, *self.first(x).relu().chunk(2, 1)),
        first=normed(4, 12, 1),
        middle=normed(6, 6, 3),
        last=normed(18, 5, 1),
    )


def halves_apart(model):
    halves = {"kept": normed(4, 6, 1), "passed": normed(4, 6, 1)}
    for i, half in enumerate(halves.values()):
        half.load_state_dict({k: v.chunk(2)[i] if v.ndim else v for k, v in model.first.state_dict().items()})
    return Layer(
        lambda self, x: crossed(self, self.kept(x).relu(), self.passed(x).relu()),
        middle=model.middle,
        last=model.last,
        **halves,
    )


def patch_merging():
    def code(self, x):
        x = self.conv(x).movedim(1, -1)
        parts = [x[:, row::2, column::2] for column in (0, 1) for row in (0, 1)]
        return self.out(self.norm(torch.cat(parts, -1)))

    return Layer(code, conv=nn.Conv2d(4, 6, 1), norm=nn.LayerNorm(24), out=nn.Linear(24, 10))


def patches_unshuffled(model):
    def moved(weight):
        return weight.unflatten(-1, (2, 2, 6)).transpose(-1, -3).flatten(-3)

    holding(model.norm, moved(model.norm.weight), moved(model.norm.bias))
    holding(model.out, moved(model.out.weight), model.out.bias)
    model.code = lambda self, x: self.out(self.norm(F.pixel_unshuffle(self.conv(x), 2).movedim(1, -1)))
    return model


def biased_before_norm():
    return nn.Sequential(nn.Conv2d(4, 6, 3), nn.BatchNorm2d(6), nn.ReLU(), nn.Conv2d(6, 5, 1))


def bias_in_mean(model):
    model[1].running_mean -= model[0].bias
    model[0].bias = None
    return model


def widening():
    return nn.Sequential(nn.Conv2d(4, 7, 1), nn.Conv2d(7, 6, 3), nn.ReLU(), nn.Conv2d(6, 5, 1))


def widening_merged(model):
    first, second, *rest = model
    kernel = torch.einsum("omhw,mi->oihw", second.weight, first.weight[..., 0, 0])
    bias = second.bias + second.weight.sum((2, 3)) @ first.bias
    return nn.Sequential(holding(nn.Conv2d(4, 6, 3), kernel, bias), *rest)


def tabled():
    def code(self, x):
        shared = self.shared(x.mean(1, keepdim=True)).unflatten(-1, (3, 16))
        for block in self.blocks:
            parts = dict(zip(self.order, (block.table + shared).unbind(2), strict=True))
            x = x + parts["gate"] * block.layer(x * (1 + parts["scale"]) + parts["shift"]).tanh()
        return x

    blocks = nn.ModuleList(Layer(None, table=torch.ones(3, 16), layer=nn.Linear(16, 16)) for _ in range(2))
    return Layer(code, shared=nn.Linear(16, 48), blocks=blocks, order=["shift", "scale", "gate"])


def tables_reordered(model):
    holding(model.shared, model.shared.weight.roll(-16, 0), model.shared.bias.roll(-16))
    for block in model.blocks:
        block.table = held(block.table.roll(-1, 0))
    model.order = ["scale", "gate", "shift"]
    return model


HABITS = {
    "gru of flax": (gru, gru_of_flax, SEQUENCE, False),
    "gru of mlx": (gru, gru_of_mlx, SEQUENCE, False),
    "lstm of mlx": (lstm, lstm_of_mlx, SEQUENCE, False),
    "gates interleaved": (lstm, gates_interleaved, SEQUENCE, False),
    "a shared expert": (experts, experts_stacked, SEQUENCE, True),
    "experts interleaved": (experts, lambda model: experts_stacked(model, True), SEQUENCE, True),
    "one modulation for all blocks": (modulated, one_modulation, SEQUENCE, True),
    "a focus stem": (focus, focus_as_stride, IMAGE, True),
    "means in the stem": (normalising, means_in_stem, IMAGE, False),
    "parts of parts": (state_space, a_layer_for_each_role, SEQUENCE, True),
    "norms without a scale": (unscaled_branches, with_batch_norms, IMAGE, False),
    "queries and gates head by head": (gated, gates_apart, SEQUENCE, True),
    "a normed convolution in halves": (halved, halves_apart, IMAGE, True),
    "patches merged in another order": (patch_merging, patches_unshuffled, IMAGE, True),
    "a bias in the norm's mean": (biased_before_norm, bias_in_mean, IMAGE, False),
    "a window after a pointwise layer": (widening, widening_merged, IMAGE, False),
    "tables and their shared layer reordered": (tabled, tables_reordered, SEQUENCE, True),
}
