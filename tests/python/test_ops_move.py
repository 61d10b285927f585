"""The ops that move elements or put in constants, against torch, einops and transformers."""

import subprocess

import einops
import pytest
import torch
import torch.nn.functional as F
from op_cases import GENERATOR, Batch, Case, names, noise, outputs_by_case
from pretend_gpu import installed_with
from safetensors.torch import load_file
from support import assert_same_bits, convert
from transformers.models.llama.modeling_llama import apply_rotary_pos_emb


def bits(*shape, dtype=torch.float32):
    """Any bit patterns, signalling NaNs among them."""
    size = (*shape[:-1], shape[-1] * dtype.itemsize)
    return torch.randint(256, size, dtype=torch.uint8, generator=GENERATOR).view(dtype)


def rearranged(pattern, shape, **sizes):
    stated = "".join(f", {name}: {size}" for name, size in sizes.items())
    return Case(
        f"rearrange: {{pattern: '{pattern}'{stated}}}",
        bits(*shape),
        lambda x: einops.rearrange(x, pattern, **sizes),
    )


def to_halves(x, heads):
    return einops.rearrange(x, "(h d two) ... -> (h two d) ...", h=heads, two=2)


def partly_to_halves(x):
    heads = x.view(3, 10, 5)
    return torch.cat([heads[:, 0:4:2], heads[:, 1:4:2], heads[:, 4:]], 1).view(30, 5)


def grouped_to_fused(x):
    groups = x.view(2, 5, 4, 7)
    return torch.cat([part.reshape(-1, 7) for part in (groups[:, :3], groups[:, 3], groups[:, 4])])


def with_elements(changes):
    def reference(x):
        for place, value in changes.items():
            x[place] = value
        return x

    return reference


REVERSIBLE = [
    *(
        Case("permute: [2, 0, -2]", bits(5, 6, 7, dtype=dtype), lambda x: x.permute(2, 0, 1))
        for dtype in (torch.float8_e5m2, torch.bfloat16, torch.float32, torch.int64, torch.complex64)
    ),
    Case("tie", [bits(5, 3)] * 3, lambda first, *_: first),
    Case("flip: [0, -1]", bits(3, 4, 5), lambda x: x.flip(0, -1)),
    Case("permute: [1, 0]", bits(1100, 1030), lambda x: x.T),
    Case("reshape: [-1, 3, 2]", bits(4, 9), lambda x: x.reshape(-1, 3, 2)),
    Case("split: {dim: 1}", bits(4, 9, 2), lambda x: x.chunk(3, 1)),
    Case("split: {sizes: [5, 1, 2]}", bits(8, 3), lambda x: x.split([5, 1, 2])),
    Case("concat: {dim: -1}", [bits(4, 3), bits(4, 5)], lambda *x: torch.cat(x, -1)),
    Case("stack: {dim: 1}", [bits(4, 3), bits(4, 3)], lambda *x: torch.stack(x, 1)),
    Case("unstack: {dim: -1}", bits(4, 3), lambda x: x.unbind(-1)),
    Case("squeeze: -2", bits(4, 1, 3), lambda x: x.squeeze(-2)),
    Case("unsqueeze: -1", bits(4, 3), lambda x: x.unsqueeze(-1)),
    Case("repeat: {dim: 1, times: 3}", bits(4, 2, 3), lambda x: x.repeat(1, 3, 1)),
    Case("repeat: {dim: 1, times: 3, each: true}", bits(4, 2, 3), lambda x: x.repeat_interleave(3, 1)),
    Case("select: {dim: 1, indices: [2, 0, 1]}", bits(4, 3), lambda x: x[:, [2, 0, 1]]),
    rearranged("(h d two) c -> (h two d) c", (24, 5), h=3, two=2),
    rearranged("b (h w) ... -> ... w (b h)", (2, 12, 3, 5), w=4),
    rearranged("a ... b -> b (a ...)", (2, 3, 4, 5)),
    rearranged("a ... -> ... a", (7,)),
    rearranged("1 a () b -> b 1 (a 1) ()", (1, 3, 1, 4)),
    Case("rotary: {heads: 3, to: halves}", bits(24, 5), lambda x: to_halves(x, 3)),
    Case("rotary: {heads: 3, to: halves, dim: 1}", bits(5, 24), lambda x: to_halves(x.T, 3).T),
    Case(
        "rotary: {heads: 2, to: interleaved}", bits(16), lambda x: x.view(2, 2, 4).transpose(1, 2).flatten()
    ),
    Case("rotary: {heads: 3, to: halves, rotary_dim: 4}", bits(30, 5), partly_to_halves),
    Case(
        "rotary: {heads: 2, to: halves, start: 2}",
        bits(12, 5),
        lambda w: w[[0, 1, 2, 4, 3, 5, 6, 7, 8, 10, 9, 11]],
    ),
    Case(
        "rotary: {heads: [4, 2], sizes: [32, 16, 16], to: halves}",
        bits(64, 3),
        lambda x: torch.cat([to_halves(x[:32], 4), to_halves(x[32:48], 2), x[48:]]),
    ),
    Case(
        "deinterleave_qkv: {heads: 4}",
        bits(60, 7),
        lambda x: einops.rearrange(x, "(h p d) c -> (p h d) c", h=4, p=3),
    ),
    Case("deinterleave_qkv: {heads: 6, kv_heads: 2}", bits(40, 7), grouped_to_fused),
    Case(
        "interleave_qkv: {heads: 4, dim: 1}",
        bits(7, 60),
        lambda x: einops.rearrange(x, "c (p h d) -> c (h p d)", h=4, p=3),
    ),
    Case("swap_blocks", bits(8, 3), lambda x: x.roll(4, 0)),
    Case("swap_blocks: {order: [2, 0, 1], dim: 1, sizes: [1, 4, 2]}", bits(3, 7), lambda x: x.roll(2, 1)),
    Case(
        "pad: {dim: 1, before: 2, after: 1, with: -1.5}",
        noise(3, 4, 2),
        lambda x: F.pad(x, (0, 0, 2, 1), value=-1.5),
    ),
    Case("pad: {size: 7}", torch.arange(4), lambda x: F.pad(x, (0, 3))),
    Case("pad: {size: 7, after: 1}", torch.arange(4), lambda x: F.pad(x, (2, 1))),
]
ONE_WAY = [
    Case("slice: {dim: 1, start: 2, stop: -1, step: 3}", bits(3, 12, 2), lambda x: x[:, 2:-1:3]),
    Case("slice: {start: -4}", bits(9, 2), lambda x: x[-4:]),
    Case("slice: {start: 9, stop: 9}", bits(9, 2), lambda x: x[9:9]),
    Case("select: [3, -1, 3]", bits(9, 2), lambda x: x[[3, -1, 3]]),
    Case("fill: 0.1", noise(3, 2, dtype=torch.bfloat16), lambda x: torch.full_like(x, 0.1)),
    Case("fill: 9007199254740993", torch.arange(3), lambda x: torch.full_like(x, 9007199254740993)),
    Case("fill: true", torch.zeros(3, dtype=torch.bool), torch.ones_like),
    Case("set: {at: [1, -1], value: 2.5}", bits(3, 4), with_elements({(1, -1): 2.5})),
    Case(
        "set: {at: [[0, 1], [2]], value: [7, -3]}",
        bits(3, 4, dtype=torch.int16),
        with_elements({(0, 1): 7, 2: -3}),
    ),
    Case(
        "tile: {size: 13, prefix_tokens: 1}",
        bits(1, 5, 3),
        lambda x: torch.cat([x[:, :1], x[:, 1:].tile(1, 3, 1)], 1),
    ),
    Case("inflate: {dim: 2, depth: 4}", noise(2, 3, 5), lambda x: F.pad(x[:, :, None], (0, 0, 2, 1))),
    Case(
        "inflate: {dim: 0, depth: 3, mode: last}", noise(2, 3), lambda x: F.pad(x[None], (0, 0, 0, 0, 2, 0))
    ),
    Case("deflate: {dim: 1, mode: central}", bits(2, 4, 3), lambda x: x[:, 2]),
    Case("cast: bfloat16", noise(5, 3), lambda x: x.bfloat16()),
]
SETTLED = [
    Case("reshape", bits(4, 9), lambda x: x.reshape(2, 18), settled=True),
    Case("split", bits(8, 3), lambda x: x.split([5, 1, 2]), settled=True),
    Case("repeat: {dim: 1}", bits(4, 2), lambda x: x.repeat(1, 3), settled=True),
    Case("pad | pad: {dim: 1}", noise(4, 2), lambda x: F.pad(x, (0, 3, 0, 1)), settled=True),
    Case("tile | unsqueeze: 0", bits(4, 3), lambda x: x.tile(1, 2, 1), settled=True),
    Case("inflate", noise(2, 5), lambda x: F.pad(x[:, None], (0, 0, 1, 1)), settled=True),
]
CASES = REVERSIBLE + ONE_WAY + SETTLED


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    return outputs_by_case(tmp_path_factory.mktemp("move"), CASES)


@pytest.mark.parametrize("case", CASES, ids=names(CASES))
def test_result(outputs, case):
    case.check(outputs[id(case)])


def test_reverse_restores_every_bit(tmp_path):
    batch = Batch(tmp_path, REVERSIBLE)
    batch.run()
    convert(
        batch.output, tmp_path / "back.safetensors", *batch.options, "--reverse", "--target", batch.source
    )
    restored = load_file(tmp_path / "back.safetensors")
    assert restored.keys() == batch.inputs.keys()
    for key, original in batch.inputs.items():
        assert_same_bits(restored[key], original)


def test_rotary_order_keeps_attention_scores(tmp_path):
    """Complex rotation of neighbours before, and transformers' own rotation of halves after."""
    weights, tokens = [noise(32, 6), noise(16, 6)], noise(5, 6)
    cases = [Case(f"rotary: {{heads: {len(w) // 8}, to: halves}}", w, torch.clone) for w in weights]
    moved = [outputs[0] for outputs in Batch(tmp_path, cases).run()]
    angles = torch.arange(5.0)[:, None] * torch.tensor([1, 0.5, 0.2, 0.1])

    def heads(weight):
        return einops.rearrange(tokens @ weight.T, "t (h d) -> 1 h t d", d=8)

    def scores(q, k):
        return q @ k.repeat_interleave(2, 1).mT

    def rotated(x):
        pairs = torch.view_as_complex(x.unflatten(-1, (4, 2)).contiguous())
        return torch.view_as_real(pairs * torch.polar(torch.ones(()), angles)).flatten(-2)

    both = angles.tile(1, 1, 2)
    after = scores(*apply_rotary_pos_emb(*map(heads, moved), both.cos(), both.sin()))
    torch.testing.assert_close(after, scores(*(rotated(heads(w)) for w in weights)), rtol=0, atol=1e-4)


def test_moves_and_exact_arithmetic_need_no_libtorch(tmp_path):
    """A copy of the program, without the module beside it."""
    program = installed_with(tmp_path, None)

    def alone(cases):
        batch = Batch(tmp_path / str(len(cases)), cases)
        command = [program, "convert", batch.source, "-o", batch.output, *batch.options]
        return subprocess.run(command, capture_output=True, text=True), batch.output

    moved, _ = alone([*REVERSIBLE, *ONE_WAY, Case("normal | scale: 2 | add: 1", noise(3), torch.clone)])
    assert moved.returncode == 0, moved.stderr
    raised, output = alone([Case("exp", noise(3), torch.clone)])
    assert raised.returncode == 2
    assert "LibTorch is needed" in raised.stderr and "libtensorgraft-compute.so" in raised.stderr
    assert not output.exists()
    doctor = subprocess.run([program, "doctor"], capture_output=True, text=True)
    assert doctor.returncode == 1 and "libtensorgraft-compute.so" in doctor.stderr
