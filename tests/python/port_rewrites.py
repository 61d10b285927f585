"""Models, and rewrites that keep their function. A rewrite holds the weights that `port` must find."""

import torch
import torch.nn.functional as F
from torch import nn


class Layer(nn.Module):
    """A module made from a function and its members. Tensors become parameters."""

    def __init__(self, code, **members):
        super().__init__()
        self.code = code
        for name, member in members.items():
            setattr(self, name, held(member) if isinstance(member, torch.Tensor) else member)

    def forward(self, *inputs):
        return self.code(self, *inputs)


def held(tensor):
    return nn.Parameter(tensor.detach().clone(memory_format=torch.contiguous_format))


def holding(layer, weight, bias):
    layer.weight, layer.bias = held(weight), held(bias)
    return layer


def linear(weight, bias):
    return holding(nn.Linear(*weight.shape[::-1]), weight, bias)


def attend(q, k, v):
    q, k, v = (x.unflatten(-1, (4, -1)).transpose(1, 2) for x in (q, k, v))
    return F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)


def block_code(self, x):
    y = self.norm(x)
    return x + self.out(attend(self.q(y), self.k(y), self.v(y)))


def encoder():
    def block():
        layers = {name: nn.Linear(16, 16) for name in ("q", "k", "v", "out")}
        return Layer(block_code, norm=nn.LayerNorm(16), **layers)

    return nn.Sequential(block(), block(), block())


def norms_folded_and_fused(model):
    def code(self, x):
        return x + self.out(attend(*self.qkv(F.layer_norm(x, [16])).chunk(3, -1)))

    def fused(block):
        weight, bias = (
            torch.cat([block.get_parameter(f"{x}.{kind}") for x in "qkv"]) for kind in ("weight", "bias")
        )
        return Layer(
            code, qkv=linear(weight * block.norm.weight, bias + weight @ block.norm.bias), out=block.out
        )

    return nn.Sequential(*map(fused, model))


def layers_stacked(model):
    def code(self, x):
        for i in range(3):
            y = F.layer_norm(x, [16]) * self.norm_weight[i] + self.norm_bias[i]
            q, k, v = (y @ getattr(self, f"{n}_weight")[i] + getattr(self, f"{n}_bias")[i] for n in "qkv")
            x = x + attend(q, k, v) @ self.out_weight[i] + self.out_bias[i]
        return x

    stacks = {
        key.replace(".", "_"): torch.stack([block.get_parameter(key).t() for block in model])
        for key in model[0].state_dict()
    }
    return Layer(code, **stacks)


def normed(inputs, outputs, size, groups=1):
    conv = nn.Conv2d(inputs, outputs, size, padding=size // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


def branched():
    def block(groups):
        return Layer(
            lambda self, x: (self.wide(x) + self.narrow(x) + self.skip(x)).relu(),
            wide=normed(4, 4, 3, groups),
            narrow=normed(4, 4, 1, groups),
            skip=nn.BatchNorm2d(4),
        )

    return nn.Sequential(block(4), block(1))


def with_norm(weight, norm):
    statistics = norm.running_mean, norm.running_var, norm.eps
    return nn.utils.fuse_conv_bn_weights(weight, None, *statistics, norm.weight, norm.bias)


def branches_merged(model):
    def merged(block):
        wide, groups = block.wide[0].weight, block.wide[0].groups
        weights, biases = zip(
            with_norm(wide, block.wide[1]),
            with_norm(F.pad(block.narrow[0].weight, [1] * 4), block.narrow[1]),
            with_norm(nn.init.dirac_(wide.clone(), groups), block.skip),
            strict=True,
        )
        return nn.Sequential(
            holding(nn.Conv2d(4, 4, 3, 1, 1, groups=groups), sum(weights), sum(biases)), nn.ReLU()
        )

    return nn.Sequential(*map(merged, model))


def perceptron():
    return nn.Sequential(nn.Linear(16, 6), nn.Linear(6, 12), nn.Tanh(), nn.Linear(12, 5))


def products_merged(model):
    first, second, *rest = model
    return nn.Sequential(linear(second.weight @ first.weight, second(first.bias)), *rest)


def equalised(model):
    def scaled(layer):
        return Layer(
            lambda self, x: F.linear(x, self.w * 0.3, self.b * 0.1), w=layer.weight / 0.3, b=layer.bias * 10
        )

    return nn.Sequential(*(scaled(layer) if isinstance(layer, nn.Linear) else layer for layer in model))


def standard(weight):
    return (weight - weight.mean(1, keepdim=True)) / (weight.var(1, keepdim=True) + 1e-6).sqrt()


def standardised():
    return Layer(lambda self, x: F.linear(x, standard(self.w), self.b), w=torch.ones(5, 16), b=torch.ones(5))


def dense():
    def code(self, x):
        parts = [x]
        for conv in self.convs:
            parts.append(conv(torch.cat(parts[:: self.order], 1)).relu())
        return parts[-1]

    return Layer(code, order=1, convs=nn.ModuleList(nn.Conv2d(4 + 3 * i, 3, 1) for i in range(5)))


def newest_first(model):
    for i, conv in enumerate(model.convs):
        conv.weight = held(torch.cat(conv.weight.split([4] + [3] * i, 1)[::-1], 1))
    model.order = -1
    return model


def two_way_gru():
    return Layer(lambda self, x: self.gru(x)[0], gru=nn.GRU(16, 6, batch_first=True, bidirectional=True))


def directions_stacked(model):
    """As ONNX has them: the update gate first, and both biases in one row."""

    def code(self, x):
        sides = []
        for side in (0, 1):
            states = [x.new_zeros(2, 6)]
            for step in (x.flip(1) if side else x).unbind(1):
                xz, xr, xn = F.linear(step, self.W[side], self.B[side, :18]).chunk(3, 1)
                hz, hr, hn = F.linear(states[-1], self.R[side], self.B[side, 18:]).chunk(3, 1)
                z = (xz + hz).sigmoid()
                states.append((1 - z) * (xn + (xr + hr).sigmoid() * hn).tanh() + z * states[-1])
            sides.append(torch.stack(states[:0:-1] if side else states[1:], 1))
        return torch.cat(sides, -1)

    def both(name):
        sides = torch.stack([getattr(model.gru, f"{name}_l0{side}") for side in ("", "_reverse")])
        return sides.unflatten(1, (3, 6))[:, [1, 0, 2]].flatten(1, 2)

    return Layer(
        code, W=both("weight_ih"), R=both("weight_hh"), B=torch.cat([both("bias_ih"), both("bias_hh")], 1)
    )


def lstm():
    return Layer(lambda self, x: self.lstm(x)[0], lstm=nn.LSTM(16, 6, batch_first=True))


def a_kernel_for_each_gate(model):
    def code(self, x):
        states, memory = [x.new_zeros(2, 6)], 0
        for step in x.unbind(1):
            both = torch.cat([states[-1], step], 1)
            memory = self.f(both).sigmoid() * memory + self.i(both).sigmoid() * self.g(both).tanh()
            states.append(self.o(both).sigmoid() * memory.tanh())
        return torch.stack(states[1:], 1)

    cell = model.lstm
    kernels = torch.cat([cell.weight_hh_l0, cell.weight_ih_l0], 1).chunk(4)
    gates = map(linear, kernels, (cell.bias_ih_l0 + cell.bias_hh_l0).chunk(4))
    return Layer(code, **dict(zip("ifgo", gates, strict=True)))


SEQUENCE, IMAGE = (2, 4, 16), (2, 4, 6, 6)
# A model, its rewrite, its input's shape, and whether the rewrite can be undone too.
REWRITES = {
    "norms folded into a fused layer": (encoder, norms_folded_and_fused, SEQUENCE, False),
    "all layers in one stack": (encoder, layers_stacked, SEQUENCE, True),
    "branches merged": (branched, branches_merged, IMAGE, False),
    "two layers as one": (perceptron, products_merged, SEQUENCE, False),
    "weights that the code scales": (perceptron, equalised, SEQUENCE, True),
    "weights standardised": (standardised, lambda model: linear(standard(model.w), model.b), SEQUENCE, False),
    "many inputs joined the other way": (dense, newest_first, IMAGE, False),
    "both directions in one tensor": (two_way_gru, directions_stacked, SEQUENCE, True),
    "a kernel for each gate": (lstm, a_kernel_for_each_gate, SEQUENCE, False),
}
