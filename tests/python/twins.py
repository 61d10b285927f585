"""Small models that come in many layouts, any two of which can hold the same function."""

import zlib

import torch
import torch.nn.functional as F
from torch import nn


class Module(nn.Module):
    """With `scrambled`, its children get names that mean nothing."""

    scrambled = False

    def __init__(self):
        super().__init__()
        self.hides = Module.scrambled

    def spelled(self, name):
        letters = "".join("bcdfghjklm"[int(digit)] for digit in str(zlib.crc32(name.encode())))
        return letters if self.__dict__.get("hides") and name not in ("weight", "bias") else name

    def __setattr__(self, name, value):
        super().__setattr__(
            self.spelled(name) if isinstance(value, nn.Module | nn.Parameter) else name, value
        )

    def __getattr__(self, name):
        known = name in self._modules or name in self._parameters or name in self._buffers
        return super().__getattr__(name if known else self.spelled(name))


class Kernel(Module):
    """A linear layer that stores [in, out]."""

    def __init__(self, inputs, outputs, bias=True):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(inputs, outputs) / inputs**0.5)
        self.bias = nn.Parameter(torch.zeros(outputs)) if bias else None

    def forward(self, x):
        return x @ self.weight if self.bias is None else x @ self.weight + self.bias


class RmsNorm(Module):
    def __init__(self, width, offset, eps):
        super().__init__()
        self.weight = nn.Parameter(torch.full([width], 1.0 - offset))
        self.offset, self.eps = offset, eps

    def forward(self, x):
        x = x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + self.eps)
        return x * (self.weight + 1) if self.offset else x * self.weight


DECODER = {
    "qkv": "apart",
    "heads": 4,
    "kv_heads": 4,
    "rotary": "halves",
    "turned": 12,
    "turns_last": False,
    "base": 10000.0,
    "qk_norm": False,
    "mlp": "apart",
    "experts": None,
    "linear": nn.Linear,
    "bias": True,
    "offset": 0,
    "norm": "own",
    "eps": 1e-5,
    "activation": F.gelu,
    "scale": 12**-0.5,
    "fused_attention": True,
    "layer_scale": False,
    "embedding_scale": 1,
    "tied": False,
    "vocabulary": 61,
    "positions": 0,
    "classes": 0,
    "depth": 2,
}


def norm_of(how, width):
    if how["norm"] == "own":
        return RmsNorm(width, how["offset"], how["eps"])
    return (nn.RMSNorm if how["norm"] == "torch" else nn.LayerNorm)(width, eps=how["eps"])


class Attention(Module):
    def __init__(self, how):
        super().__init__()
        self.how = how
        self.sizes = [12 * how["heads"], 12 * how["kv_heads"], 12 * how["kv_heads"]]
        linear = lambda outputs: how["linear"](48, outputs, bias=how["bias"])  # noqa: E731
        if how["qkv"] in ("apart", "backwards"):
            self.q, self.k, self.v = map(linear, self.sizes)
        elif how["qkv"] == "modules":
            self.q, self.k, self.v = (nn.ModuleList(linear(12) for _ in range(4)) for _ in range(3))
        else:
            self.qkv = linear(sum(self.sizes))
        if how["qk_norm"]:
            self.q_norm, self.k_norm = norm_of(how, 12), norm_of(how, 12)
        self.out = linear(48)
        steps = torch.arange(0, how["turned"], 2) / how["turned"]
        self.register_buffer("rates", how["base"] ** -steps, persistent=False)

    def project(self, x):
        kind = self.how["qkv"]
        if kind == "apart":
            return self.q(x), self.k(x), self.v(x)
        if kind == "backwards":
            return (self.v(x), self.k(x), self.q(x))[::-1]
        if kind == "modules":
            return [torch.cat([head(x) for head in part], -1) for part in (self.q, self.k, self.v)]
        if kind == "vkq":
            return self.qkv(x).split(self.sizes[::-1], -1)[::-1]
        groups = {"fused": 1, "shards": 2, "heads": self.how["kv_heads"]}[kind]
        parts = self.qkv(x).unflatten(-1, (groups, -1)).split([size // groups for size in self.sizes], -1)
        return [part.flatten(-2) for part in parts]

    def turn(self, x):
        angles = torch.arange(x.shape[-2])[:, None] * self.rates
        if self.how["turns_last"]:
            rest, x = x.split([12 - self.how["turned"], self.how["turned"]], -1)
        else:
            x, rest = x[..., : self.how["turned"]], x[..., self.how["turned"] :]
        if self.how["rotary"] == "complex":
            pairs = torch.view_as_complex(x.unflatten(-1, (-1, 2)).contiguous())
            x = torch.view_as_real(pairs * torch.polar(torch.ones_like(angles), angles)).flatten(-2)
        else:
            a, b = x.chunk(2, -1) if self.how["rotary"] == "halves" else (x[..., 0::2], x[..., 1::2])
            parts = [a * angles.cos() - b * angles.sin(), b * angles.cos() + a * angles.sin()]
            x = torch.cat(parts, -1) if self.how["rotary"] == "halves" else torch.stack(parts, -1).flatten(-2)
        return torch.cat([x, rest], -1)

    def forward(self, x):
        q, k, v = (part.unflatten(-1, (-1, 12)).transpose(1, 2) for part in self.project(x))
        if self.how["qk_norm"]:
            q, k = self.q_norm(q), self.k_norm(k)
        if self.how["rotary"]:
            q, k = self.turn(q), self.turn(k)
        k, v = (part.repeat_interleave(self.how["heads"] // self.how["kv_heads"], 1) for part in (k, v))
        if self.how["fused_attention"]:
            mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True, scale=self.how["scale"])
        else:
            mask = torch.full([x.shape[1]] * 2, -1e9).triu(1)
            mixed = (q @ k.transpose(-1, -2) * self.how["scale"] + mask).softmax(-1) @ v
        return self.out(mixed.transpose(1, 2).flatten(2))


class Mlp(Module):
    def __init__(self, how):
        super().__init__()
        self.how = how
        if how["mlp"] in ("apart", "backwards"):
            self.gate, self.up = (how["linear"](48, 80, bias=how["bias"]) for _ in range(2))
        else:
            self.both = how["linear"](48, 160, bias=how["bias"])
        self.down = how["linear"](80, 48, bias=how["bias"])

    def forward(self, x):
        kind = self.how["mlp"]
        if kind in ("apart", "backwards"):
            gate, up = (self.gate(x), self.up(x)) if kind == "apart" else (self.up(x), self.gate(x))[::-1]
        elif kind == "alternating":
            gate, up = self.both(x).unflatten(-1, (-1, 2)).unbind(-1)
        else:
            gate, up = self.both(x).chunk(2, -1)[:: 1 if kind == "fused" else -1]
        return self.down(self.how["activation"](gate) * up)


class Experts(Module):
    def __init__(self, how):
        super().__init__()
        self.how = how
        self.router = nn.Linear(48, 4)
        if how["experts"] == "stacked":
            self.gate_up = nn.Parameter(torch.randn(4, 48, 160))
            self.down = nn.Parameter(torch.randn(4, 80, 48))
        else:
            self.experts = nn.ModuleList(Mlp(how) for _ in range(4))

    def forward(self, x):
        shares, chosen = self.router(x).softmax(-1).topk(2)
        if self.how["experts"] == "stacked":
            gate, up = torch.einsum("btd,btkdh->btkh", x, self.gate_up[chosen]).chunk(2, -1)
            hidden = self.how["activation"](gate) * up
            return torch.einsum("btkh,btkhd,btk->btd", hidden, self.down[chosen], shares)
        return sum(
            expert(x) * (shares * (chosen == e)).sum(-1, keepdim=True)
            for e, expert in enumerate(self.experts)
        )


class Block(Module):
    def __init__(self, how):
        super().__init__()
        self.first, self.attention = norm_of(how, 48), Attention(how)
        self.second, self.mlp = norm_of(how, 48), (Experts if how["experts"] else Mlp)(how)
        self.gain = nn.Parameter(torch.zeros(48)) if how["layer_scale"] else None

    def forward(self, x):
        x = x + self.attention(self.first(x))
        branch = self.mlp(self.second(x))
        return x + (branch if self.gain is None else branch * self.gain)


class Decoder(Module):
    def __init__(self, **changes):
        super().__init__()
        self.how = how = DECODER | changes
        self.table = nn.Embedding(how["vocabulary"], 48)
        self.places = nn.Embedding(how["positions"], 48) if how["positions"] else None
        self.blocks = nn.ModuleList(Block(how) for _ in range(how["depth"]))
        self.last = norm_of(how, 48)
        self.head = nn.Linear(48, how["classes"] or how["vocabulary"], bias=False)
        if how["tied"]:
            self.head.weight = self.table.weight

    def example(self):
        return (torch.randint(61, (2, 10)),)

    def forward(self, ids):
        x = self.table(ids)
        if self.how["embedding_scale"] != 1:
            x = x * self.how["embedding_scale"]
        if self.places is not None:
            x = x + self.places(torch.arange(ids.shape[1]))
        for block in self.blocks:
            x = block(x)
        return self.head(self.last(x))


class Affine(Module):
    def __init__(self, width, _eps):
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))

    def forward(self, x):
        return x * self.weight[:, None, None] + self.bias[:, None, None]


class ConvNet(Module):
    def __init__(self, norm=nn.BatchNorm2d, bias=False, channels_last=False, normed_weights=False, eps=1e-5):
        super().__init__()
        self.channels_last = channels_last
        self.convs = nn.ModuleList(nn.Conv2d(width, 8, 3, padding=1, bias=bias) for width in (3, 8, 8))
        self.norms = nn.ModuleList(norm(8, eps) if norm else nn.Identity() for _ in range(3))
        for conv in self.convs if normed_weights else ():
            nn.utils.parametrizations.weight_norm(conv)
        self.head = nn.Linear(8 * 3 * 3, 5)

    def example(self):
        return (torch.randn(2, 3, 12, 12),)

    def forward(self, x):
        for conv, norm in zip(self.convs, self.norms, strict=True):
            x = norm(conv(x)).relu()
        x = F.max_pool2d(x, 4)
        return self.head((x.permute(0, 2, 3, 1) if self.channels_last else x).flatten(1))


class UNet(Module):
    def __init__(self, mirrored=False, one=1):
        super().__init__()
        self.order, self.one = -1 if mirrored else 1, one
        self.time = nn.Linear(8, 16)
        self.stem = nn.Conv2d(2, 8, 3, padding=1)
        self.modulations = nn.ModuleList(nn.Linear(16, 16) for _ in range(4))
        self.downs = nn.ModuleList(nn.Conv2d(8, 8, 3, 2, 1) for _ in range(2))
        self.ups = nn.ModuleList(nn.ConvTranspose2d(8, 8, 2, 2) for _ in range(2))
        self.norms = nn.ModuleList(nn.GroupNorm(4, 16) for _ in range(2))
        self.merges = nn.ModuleList(nn.Conv2d(16, 8, 3, padding=1) for _ in range(2))

    def example(self):
        return torch.randn(2, 2, 8, 8), torch.rand(2) * 10

    def modulated(self, x, time, number):
        scale, shift = self.modulations[number](time)[..., None, None].chunk(2, 1)[:: self.order]
        return F.silu(x * (scale + self.one if self.one else scale) + shift)

    def forward(self, x, step):
        angles = step[:, None] * torch.tensor([1, 0.3, 0.1, 0.03])
        time = F.silu(self.time(torch.cat([angles.sin(), angles.cos()][:: self.order], 1)))
        x, skips = self.stem(x), []
        for number, down in enumerate(self.downs):
            skips.append(x)
            x = self.modulated(down(x), time, number)
        for number in range(2)[:: self.order]:
            x = self.norms[number](torch.cat([self.ups[number](x), skips.pop()][:: self.order], 1))
            x = self.modulated(self.merges[number](x), time, 2 + number)
        return x


class Cell(Module):
    """An LSTM with one bias and these gates: in two kernels, in one, or with two for each gate."""

    def __init__(self, inputs, gates, kernels):
        super().__init__()
        self.gates, self.kernels = gates, kernels
        if kernels == "each":
            self.inputs = nn.ModuleDict({gate: Kernel(inputs, 6, bias=False) for gate in gates})
            self.states = nn.ModuleDict({gate: Kernel(6, 6) for gate in gates})
        elif kernels == "one":
            self.both = Kernel(inputs + 6, 24)
        else:
            self.inputs, self.states = Kernel(inputs, 24), Kernel(6, 24, bias=False)

    def forward(self, sequence):
        hidden = memory = sequence.new_zeros(len(sequence), 6)
        outputs = []
        for x in sequence.unbind(1):
            if self.kernels == "each":
                parts = [self.inputs[gate](x) + self.states[gate](hidden) for gate in self.gates]
            elif self.kernels == "one":
                parts = self.both(torch.cat([x, hidden], 1)).chunk(4, 1)
            else:
                parts = (self.inputs(x) + self.states(hidden)).chunk(4, 1)
            z = dict(zip(self.gates, parts, strict=True))
            memory = z["f"].sigmoid() * memory + z["i"].sigmoid() * z["g"].tanh()
            hidden = z["o"].sigmoid() * memory.tanh()
            outputs.append(hidden)
        return torch.stack(outputs, 1)


class Recurrent(Module):
    def __init__(self, gates=None, kernels="two", kind=nn.LSTM, both_ways=False):
        super().__init__()
        if gates:
            self.layers = nn.Sequential(Cell(5, gates, kernels), Cell(6, gates, kernels))
        else:
            self.layers = kind(5, 6, 2, batch_first=True, bidirectional=both_ways)
        self.head = nn.Linear(12 if both_ways else 6, 3)

    def example(self):
        return (torch.randn(2, 5, 5),)

    def forward(self, x):
        x = self.layers(x)
        return self.head(x[0] if isinstance(x, tuple) else x)


def build(kind, how, scrambled=False):
    Module.scrambled = scrambled
    try:
        return kind(**how).eval()
    finally:
        Module.scrambled = False


@torch.no_grad()
def as_if_trained(model):
    for key, tensor in model.state_dict().items():
        if tensor.dim() == 1 and tensor.is_floating_point():
            tensor += torch.rand_like(tensor) / 2 - (0 if key.endswith("_var") else 0.25)
        elif tensor.dim() > 1 and not key.endswith("original0"):
            tensor.normal_(std=(max(tensor.shape[-2:]) if tensor.dim() < 4 else tensor[0].numel()) ** -0.5)
    return model


def export(model, path, example=None):
    torch.export.save(torch.export.export(model, example or model.example()), path)
    return path
