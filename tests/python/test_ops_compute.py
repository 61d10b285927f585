"""The ops that compute, against torch, timm, torchvision, transformers and SciPy."""

import os
from types import SimpleNamespace

import pytest
import scipy.ndimage
import scipy.special
import torch
import torch.nn.functional as F
from op_cases import GENERATOR, Batch, Case, names, noise, outputs_by_case
from pretend_gpu import run_with_gpu
from safetensors.torch import load_file
from support import run
from timm.layers import (
    pos_embed_rel,
    resample_abs_pos_embed,
    resample_abs_pos_embed_nhwc,
    resample_patch_embed,
)
from timm.models import adapt_input_conv
from torchvision.models.vision_transformer import interpolate_embeddings
from transformers.integrations.finegrained_fp8 import Fp8Dequantize
from transformers.integrations.mxfp4 import convert_moe_packed_tensors
from transformers.models.vit.modeling_vit import ViTEmbeddings

CLOSE = 1e-5
FLOAT8 = torch.float8_e4m3fn


def resized(old, new, prefix=0, suffix=0, **options):
    def reference(table):
        before, grid, after = table.split([prefix, table.shape[-2] - prefix - suffix, suffix], -2)
        grid = F.interpolate(grid.mT.reshape(1, -1, *old), new, **{"mode": "bicubic", **options})
        return torch.cat([before, grid.reshape(*table.shape[:-2], table.shape[-1], -1).mT, after], -2)

    return reference


def resize_case(old, new, **options):
    stated = "".join(f", {name}: {str(value).lower()}" for name, value in options.items())
    ops = f"resize_pos_embed: {{grid: {new}, from_grid: {old}, prefix_tokens: 2, suffix_tokens: 1{stated}}}"
    return Case(ops, noise(1, torch.Size(old).numel() + 3, 5), resized(old, new, 2, 1, **options), CLOSE)


def by_transformers(table):
    module = SimpleNamespace(position_embeddings=table, patch_size=1)
    return ViTEmbeddings.interpolate_pos_encoding(module, torch.empty(1, 46, table.shape[-1]), 5, 9)


def by_torchvision(table):
    return interpolate_embeddings(10, 1, {"encoder.pos_embedding": table})["encoder.pos_embedding"]


def by_scipy(table):
    return torch.from_numpy(scipy.ndimage.zoom(table.view(7, 7, -1), (10 / 7, 4 / 7, 1), order=1)).view(
        40, -1
    )


def bias_case(ops, shape, window, new_shape, settled=False, **options):
    def reference(table):
        return pos_embed_rel.resize_rel_pos_bias_table(table, window, new_shape, **options)

    return Case(f"resize_rel_pos_bias: {{{ops}}}", noise(*shape), reference, CLOSE, settled)


def rank_pooled(kernel):
    """Equation 3 of Bilen et al., with the harmonic numbers from the digamma function."""
    t = torch.arange(1.0, 6, dtype=torch.float64)
    weights = 2 * (5 - t + 1) - 6 * (scipy.special.digamma(6) - torch.special.digamma(t))
    return (kernel * weights[:, None, None] / 5).float()


def weight_norm_case(shape, dim, ops="fold_weight_norm"):
    v = noise(*shape)
    g = noise(*torch.norm_except_dim(v, 2, dim).shape)
    stored = g if ops == "fold_weight_norm" else g.flatten()
    return Case(ops, [stored, v], lambda _, v: torch._weight_norm(v, g, dim), CLOSE)


def batch_norm_case(into, has_bias=True):
    scale, shift, mean, variance, bias = noise(4), noise(4), noise(4), noise(4).abs(), noise(4)
    weight = noise(4, 3, 2, 2)
    own = bias if has_bias else None
    folded = torch.nn.utils.fuse_conv_bn_weights(weight, own, mean, variance, 1e-3, scale, shift)
    last = [weight] if into == "weight" else [bias] * has_bias
    ops = "fold_batch_norm: {eps: 0.001, into: " + into + "}"
    return Case(ops, [scale, shift, mean, variance, *last], lambda *_: folded[into == "bias"].data, CLOSE)


def lora_convolution(base, a, b):
    """Applied to the unit images, a convolution gives its own kernel."""
    units = torch.eye(base[0].numel()).view(-1, *base.shape[1:])
    return (F.conv2d(units, base) + 0.5 * F.conv2d(F.conv2d(units, a), b)).flatten(1).T.reshape(base.shape)


def by_blocks(weight, scales):
    return Fp8Dequantize(None)._dequantize_one(weight, scales, torch.float32)


def by_ragged_blocks(weight, scales):
    return weight.float() * torch.kron(scales, torch.ones(8, 8))[:20, :13]


def random_bytes(*shape, low=0, high=256):
    return torch.randint(low, high, shape, dtype=torch.uint8, generator=GENERATOR)


def by_mxfp4(blocks, scales):
    return convert_moe_packed_tensors(blocks.view(*scales.shape, 16), scales, dtype=torch.float32)


POSITIONS = [
    *(
        resize_case([6, 9], new, mode=mode, align_corners=corners, antialias=antialias)
        for mode in ("bicubic", "bilinear")
        for corners in (False, True)
        for antialias in (False, True)
        for new in ([11, 13], [4, 3])
    ),
    *(
        resize_case(old, new, mode=mode)
        for mode in ("nearest", "nearest-exact", "area")
        for old, new in (([9], [14]), ([6, 9], [4, 13]), ([2, 3, 4], [5, 2, 7]))
    ),
    *(resize_case([9], [20], mode="linear", align_corners=corners) for corners in (False, True)),
    *(
        resize_case([2, 3, 4], [5, 2, 7], mode="trilinear", align_corners=corners)
        for corners in (False, True)
    ),
    Case("resize_pos_embed: [24, 24]", noise(1, 197, 768), resized([14, 14], [24, 24], 1), CLOSE),
    Case("resize_pos_embed: {grid: 5}", noise(49, 3, dtype=torch.float64), resized([7, 7], [5, 5]), 1e-13),
    # So large that it goes axis by axis.
    Case(
        "resize_pos_embed: {grid: [70, 125], preset: timm}",
        noise(1, 101, 1000),
        lambda x: resample_abs_pos_embed(x, [70, 125]),
        CLOSE,
    ),
    Case("resize_pos_embed: [9]", noise(16, 3), resized([1, 16], [1, 9]), CLOSE),
    Case(
        "resize_pos_embed: {grid: 5, dim: 2}",
        noise(1, 3, 50),
        lambda x: resized([7, 7], [5, 5], 1)(x.mT).mT,
        CLOSE,
    ),
    Case("resize_pos_embed", noise(1, 198, 4), resized([14, 14], [24, 24], 2), CLOSE, settled=True),
    Case("resize_pos_embed", noise(1, 261, 4), resized([16, 16], [7, 7], 5), CLOSE, settled=True),
    Case("resize_pos_embed: {mode: linear}", noise(16, 4), resized([16], [64], mode="linear"), CLOSE, True),
    Case(
        "resize_pos_embed: {grid: [5, 9], preset: timm}",
        noise(1, 50, 4),
        lambda x: resample_abs_pos_embed(x, [5, 9]),
        CLOSE,
    ),
    Case(
        "resize_pos_embed: {grid: 9, preset: timm}",
        noise(1, 50, 4, dtype=torch.bfloat16),
        lambda x: resample_abs_pos_embed(x, [9, 9]),
    ),
    Case("resize_pos_embed: {grid: [5, 9], preset: transformers}", noise(1, 50, 4), by_transformers, CLOSE),
    Case("resize_pos_embed: {grid: 10, preset: torchvision}", noise(1, 50, 4), by_torchvision, CLOSE),
    Case("resize_pos_embed: {grid: [10, 4], preset: scenic}", noise(49, 4), by_scipy, CLOSE),
    Case(
        "resize_pos_embed: {grid: 5, preset: timm, antialias: true}",
        noise(49, 4),
        resized([7, 7], [5, 5], antialias=True),
        CLOSE,
    ),
    Case(
        "resize_pos_embed: {layout: channels_last, preset: timm}",
        noise(1, 6, 8, 3),
        lambda x: resample_abs_pos_embed_nhwc(x, [9, 5]),
        CLOSE,
        settled=True,
    ),
    Case(
        "resize_pos_embed: {layout: channels_first, grid: [9, 5]}",
        noise(1, 3, 6, 8),
        lambda x: F.interpolate(x, [9, 5], mode="bicubic"),
        CLOSE,
    ),
]
ADAPTATIONS = [
    bias_case("window: 24", (732, 3), (24, 24), (2212, 3)),
    bias_case("window: 4", (169, 3), (4, 4), (49, 3)),
    bias_case("window: 30", (25, 2), (30, 30), (3481, 2)),
    bias_case("window: [7, 9], from_window: [7, 4]", (94, 2), (7, 9), (224, 2), old_window_size=(7, 4)),
    bias_case("", (172, 3), (12, 12), (532, 3), settled=True),
    bias_case("", (2, 13, 9), (10, 8), (2, 19, 15), settled=True),
    Case(
        "resize_rel_pos_bias: {window: [9, 5], method: bicubic}",
        noise(172, 3),
        lambda x: pos_embed_rel.resize_rel_pos_bias_table_simple(x, (9, 5), (156, 3)),
        CLOSE,
    ),
    Case(
        "resize_rel_pos_bias: {window: 4, method: antialiased}",
        noise(169, 3),
        lambda x: pos_embed_rel.resize_rel_pos_bias_table_levit(x, (49, 3)),
        CLOSE,
    ),
    Case(
        "resize_rel_pos_bias: {offsets: 16, method: antialiased}",
        noise(196, 3),
        lambda x: pos_embed_rel.resize_rel_pos_bias_table_levit(x, (256, 3)),
        CLOSE,
    ),
    Case("resize_patch_kernel: 8", noise(6, 3, 16, 16), lambda x: resample_patch_embed(x, [8, 8]), 1e-4),
    Case("resize_patch_kernel", noise(6, 3, 4, 6), lambda x: resample_patch_embed(x, [7, 5]), CLOSE, True),
    Case(
        "resize_patch_kernel: {size: 6, dim: 0, mode: bilinear, antialias: false}",
        noise(4, 4, 3, 5),
        lambda x: resample_patch_embed(x.permute(3, 2, 0, 1), [6, 6], "bilinear", False).permute(2, 3, 1, 0),
        CLOSE,
    ),
    *(
        Case(f"adapt_input_channels: {n}", noise(4, 3, 2, 2), lambda x, n=n: adapt_input_conv(n, x), 1e-6)
        for n in (1, 2, 7)
    ),
    Case(
        "adapt_input_channels: {from_channels: 3}",
        noise(4, 12, 2, 2),
        lambda x: adapt_input_conv(1, x),
        1e-6,
        True,
    ),
    Case("inflate: {dim: 1, depth: 3, mode: average}", noise(4, 5), lambda x: torch.stack([x / 3] * 3, 1)),
    Case("inflate: {mode: arp}", noise(4, 3), rank_pooled, 1e-6, settled=True),
    Case("deflate", noise(4, 3, 5), lambda x: x.mean(1), 1e-6, settled=True),
    Case("deflate: {dim: 0, mode: sum}", noise(4, 3, 5), lambda x: x.sum(0), 1e-6),
    Case("pad: {after: 2, with: mean}", noise(9, 3), lambda x: torch.cat([x, x.mean(0).tile(2, 1)]), 1e-6),
]
ARITHMETIC = [
    *(
        Case("scale: 0.3", noise(40, dtype=d), lambda x: x * 0.3)
        for d in (torch.half, torch.bfloat16, torch.float32, torch.double)
    ),
    Case("scale: -2", noise(), lambda x: x * -2),
    Case("add: 1", noise(700, 900, dtype=torch.bfloat16), lambda x: x + 1),
    Case(
        "add: 0.1 | scale: 3", noise(99, dtype=torch.bfloat16), lambda x: ((x.float() + 0.1) * 3).bfloat16()
    ),
    Case("add: 1 | cast: float32", noise(99, dtype=torch.bfloat16), lambda x: x.float() + 1),
    Case("negate", torch.tensor([0.0, -0.0, 2, -torch.inf]), torch.neg),
    Case("exp", noise(99), torch.exp, 1e-6),
    Case("log", noise(99).abs(), torch.log, 1e-6),
    Case("sum: 1", noise(3, 4, 5), lambda x: x.sum(1), 1e-6),
    Case("sum: 1", noise(3, 0), lambda x: x.sum(1)),
    Case("sum: 1", noise(2, 3, 300_000), lambda x: x.sum(1), 1e-6),
    Case("mean: {dim: -1, keepdim: true}", noise(900, 700), lambda x: x.mean(-1, keepdim=True), 1e-6),
    Case("mean: 0", noise(900, 700), lambda x: x.mean(0), 1e-6),
    Case("combine: add", [noise(3, 1, 4), noise(5, 1), noise()], lambda a, b, c: a + b + c),
    Case("power: -1.5", noise(3, 4).abs() + 1, lambda x: x**-1.5, 1e-6),
    Case("power: 2", noise(3, 4), torch.square),
    Case("matmul", [noise(3, 4), noise(4)], torch.matmul, 1e-6),
    Case("matmul", [noise(3, 4), noise(4, 2, 5)], lambda a, b: torch.tensordot(a, b, 1), 1e-6),
    Case("dirac", noise(6, 2, 3, 5), lambda x: torch.nn.init.dirac_(x, groups=3)),
    Case("combine: subtract", [noise(1), noise(3, 4)], torch.sub),
    Case("combine: multiply", [noise(4, dtype=torch.half), noise(4, dtype=torch.bfloat16)], torch.mul),
    Case("combine: divide", [noise(3, 4), noise(4, dtype=torch.double)], torch.div),
    Case("combine: mean", [noise(3, 4) for _ in range(3)], lambda *x: torch.stack(x).mean(0), 1e-6),
    Case(
        "combine: divide | permute: [2, 0, 1]",
        [noise(3, 1, 4).half(), noise(5, 1).half()],
        lambda a, b: (a / b).permute(2, 0, 1),
    ),
    Case(
        "merge_lora: 2 | permute: [1, 0]",
        [noise(5, 6), noise(4, 6), noise(5, 4)],
        lambda w, a, b: (w + b @ a / 2).T,
        CLOSE,
    ),
    *(weight_norm_case((4, 5, 3), dim) for dim in (0, 1, 2, -1)),
    weight_norm_case((4, 4), 1, "fold_weight_norm: {dim: 1}"),
    batch_norm_case("weight"),
    batch_norm_case("bias"),
    batch_norm_case("bias", has_bias=False),
    Case(
        "merge_lora: {alpha: 8}",
        [noise(700, 600), noise(4, 600), noise(700, 4)],
        lambda w, a, b: w + 2 * b @ a,
        CLOSE,
    ),
    Case(
        "merge_lora: {scale: 0.01}",
        [noise(3, 70_000), noise(9, 70_000), noise(3, 9)],
        lambda w, a, b: w + 0.01 * b @ a,
        CLOSE,
    ),
    Case(
        "merge_lora: {alpha: 8, rslora: true, strength: 0.25, fan_in_fan_out: true}",
        [noise(6, 5), noise(4, 6), noise(5, 4)],
        lambda w, a, b: w + (b @ a).T,
        CLOSE,
    ),
    Case(
        "merge_lora",
        [noise(5, 6, dtype=torch.half), noise(4, 6), noise(5, 4), torch.tensor(2)],
        lambda w, a, b, alpha: (w + alpha / 4 * b @ a).half(),
    ),
    Case(
        "merge_lora: {alpha: 1}",
        [noise(5, 4, 3, 3), noise(2, 4, 3, 3), noise(5, 2, 1, 1)],
        lora_convolution,
        CLOSE,
    ),
    Case("dequantize", [noise(6, 6, dtype=FLOAT8), noise(1)], lambda w, s: w.float() * s),
    Case("dequantize", [noise(6, 6, dtype=FLOAT8), noise(6)], lambda w, s: w.float() * s[:, None]),
    Case("dequantize", [random_bytes(6, 4).view(torch.int8), noise(1, 4)], lambda w, s: w * s),
    Case("dequantize: {block: [128, 128]}", [noise(2, 512, 384, dtype=FLOAT8), noise(2, 4, 3)], by_blocks),
    Case(
        "dequantize: [1, 32]", [noise(4, 64, dtype=FLOAT8), random_bytes(4, 2, low=99, high=150)], by_blocks
    ),
    Case(
        "dequantize: [4, 2] | permute: [2, 0, 1]",
        [noise(3, 8, 10, dtype=FLOAT8), noise(3, 2, 5)],
        lambda w, s: by_blocks(w, s).permute(2, 0, 1),
    ),
    Case("dequantize: 8", [noise(20, 13, dtype=torch.float8_e5m2), noise(3, 2)], by_ragged_blocks),
    *(
        Case(
            "dequantize_mxfp4 | permute: [0, 2, 1]",
            [random_bytes(*shape), random_bytes(2, 5, 3, low=2, high=250)],
            by_mxfp4,
        )
        for shape in ((2, 5, 3, 16), (2, 5, 48))
    ),
]
CASES = POSITIONS + ADAPTATIONS + ARITHMETIC
UNSETTLED = [case for case in CASES if not case.settled]


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    return outputs_by_case(tmp_path_factory.mktemp("compute"), CASES)


@pytest.mark.parametrize("case", CASES, ids=names(CASES))
def test_result(outputs, case):
    case.check(outputs[id(case)])


def test_one_core_gives_the_same_bytes(tmp_path):
    batch = Batch(tmp_path, UNSETTLED)
    batch.run()
    core = {min(os.sched_getaffinity(0))}
    alone = tmp_path / "alone.safetensors"
    run(
        "convert",
        batch.source,
        "-o",
        alone,
        "--device",
        "cpu",
        *batch.options,
        preexec_fn=lambda: os.sched_setaffinity(0, core),
    )
    assert alone.read_bytes() == batch.output.read_bytes()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_a_gpu_agrees_with_the_cpu(tmp_path):
    batch = Batch(tmp_path, UNSETTLED)
    batch.run()
    run("convert", batch.source, "-o", tmp_path / "gpu.safetensors", "--device", "cuda", *batch.options)
    on_cpu = load_file(batch.output)
    for key, tensor in load_file(tmp_path / "gpu.safetensors").items():
        torch.testing.assert_close(tensor, on_cpu[key], rtol=2 * torch.finfo(tensor.dtype).eps, atol=1e-4)


@pytest.mark.parametrize(("device", "cause"), [("cuda:99", "cuda:99 cannot be used"), ("tpu", "cuda:N")])
def test_a_device_that_is_not_there_is_refused(tmp_path, device, cause):
    batch = Batch(tmp_path, ARITHMETIC[:1])
    refused = run("convert", batch.source, "-o", batch.output, "--device", device, *batch.options, status=2)
    assert cause in refused.stderr
    assert not batch.output.exists()


def test_the_cpu_steps_in_for_a_full_gpu(tmp_path):
    case = Case("exp", noise(99), torch.exp, 1e-6)
    batch = Batch(tmp_path, [case])
    result = run_with_gpu(tmp_path, "full", "convert", batch.source, "-o", batch.output, *batch.options)
    assert result.stderr.count("the GPU is out of memory") == 1
    case.check(load_file(batch.output).values())


def test_extracted_halves_multiply_to_the_truncated_svd(tmp_path):
    """Only their product is compared, since the signs of singular vectors are free."""
    change, shapes = noise(9, 6), lambda x: [x.new_empty(2, 9), x.new_empty(6, 2)]
    case = Case("extract_lora: {rank: 2, fan_in_fan_out: true}", change, shapes)
    down, up = outputs_by_case(tmp_path, [case])[id(case)]
    u, values, v = torch.linalg.svd(change, full_matrices=False)
    torch.testing.assert_close((up @ down).T, u[:, :2] * values[:2] @ v[:2])
    torch.testing.assert_close(down.norm(dim=1), up.norm(dim=0))
