"""Quantised weights are decoded as their libraries do, or where those need a GPU as their formats say."""

import json
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file, save_file
from support import assert_same_bits, convert, messages, report, run
from torch import nn

pytestmark = pytest.mark.usefixtures("here", "one_thread")

FLOAT8 = torch.float8_e4m3fn
E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
IDS = torch.tensor([[1, 5, 9, 2]])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def named(layer, tensors):
    return {f"{layer}.{key}": value.detach().clone().contiguous() for key, value in tensors.items()}


def saved(tensors, quantization=None, metadata=None, **config):
    """A lone file, or with a quantization_config a model's folder."""
    if quantization is None and not config:
        save_file(tensors, "in.safetensors", metadata)
        return "in.safetensors"
    Path("in").mkdir()
    save_file(tensors, "in/model.safetensors", metadata)
    config = {"model_type": "custom", **config}
    if quantization is not None:
        config["quantization_config"] = quantization
    Path("in/config.json").write_text(json.dumps(config))
    return "in"


def assert_decodes(source, expected):
    """To exactly these keys and values."""
    convert(source, "out.safetensors", "--dtype", "float32")
    actual = load_file("out.safetensors")
    assert sorted(actual) == sorted(expected)
    for key, value in expected.items():
        assert actual[key].shape == value.shape, key
        assert torch.equal(actual[key], value.float()), key


def llama():
    from transformers import AutoModelForCausalLM, LlamaConfig

    sizes = dict(hidden_size=64, intermediate_size=128, num_attention_heads=2, num_hidden_layers=1)
    return AutoModelForCausalLM.from_config(LlamaConfig(vocab_size=16, **sizes), dtype=torch.bfloat16).eval()


def assert_loads_as(folder, model):
    """The converted folder is a plain model with the outputs of `model`."""
    convert(folder, "plain/", "--dtype", str(model.dtype).removeprefix("torch."))
    plain, info = type(model).from_pretrained("plain", dtype=model.dtype, output_loading_info=True)
    assert not any(info.values())
    torch.testing.assert_close(plain.state_dict(), model.state_dict(), rtol=0, atol=0)
    torch.testing.assert_close(plain(IDS).logits, model(IDS).logits)


def test_bitsandbytes_four_bits():
    from bitsandbytes import functional

    tensors, expected = {}, {}
    for index, (shape, dtype, options) in enumerate(
        [
            ((64, 64), torch.float32, dict(quant_type="nf4")),
            ((64, 64), torch.float16, dict(quant_type="fp4")),
            ((700, 600), torch.bfloat16, dict(quant_type="nf4", compress_statistics=True)),
            ((33, 7), torch.float32, dict(quant_type="fp4", compress_statistics=True, blocksize=32)),
            ((16, 256), torch.float16, dict(quant_type="nf4", blocksize=512, quant_storage=torch.bfloat16)),
            ((5, 3, 3), torch.float32, dict(quant_type="nf4", quant_storage=torch.float32)),
        ]
    ):
        packed, state = functional.quantize_4bit(torch.randn(shape).to(dtype), **options)
        tensors |= {f"{index}.weight": packed} | named(f"{index}.weight", state.as_dict(packed=True))
        expected[f"{index}.weight"] = functional.dequantize_4bit(packed, state)
    assert_decodes(saved(tensors), expected)

    convert("in.safetensors", "copy.safetensors")
    for key, value in load_file("copy.safetensors").items():
        assert_same_bits(value, tensors.pop(key))
    assert not tensors


def test_bitsandbytes_int8():
    import bitsandbytes as bnb

    layer = bnb.nn.Linear8bitLt(24, 10, bias=False, has_fp16_weights=False).to("cpu")
    expected = bnb.functional.int8_vectorwise_dequant(layer.weight.data, layer.weight.SCB)
    assert_decodes(saved(named("l", layer.state_dict())), {"l.weight": expected})


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_bitsandbytes_folder(family):
    from bitsandbytes.functional import dequantize_4bit
    from transformers import BitsAndBytesConfig, GPT2Config, GPT2LMHeadModel

    gpt2 = GPT2Config(vocab_size=16, n_embd=64, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0)
    model = llama() if family == "llama" else GPT2LMHeadModel(gpt2).eval()
    model.save_pretrained("original")
    options = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True)
    quantised = type(model).from_pretrained("original", quantization_config=options, device_map="cpu")
    quantised.save_pretrained("in")
    for key, weight in quantised.named_parameters():
        if hasattr(weight, "quant_state"):
            values = dequantize_4bit(weight.data, weight.quant_state)
            model.get_parameter(key).data = (values if family == "llama" else values.T).contiguous()
    assert_loads_as("in", model)


def test_fine_grained_float8():
    from transformers.integrations.finegrained_fp8 import Fp8Dequantize

    def library(weight, scales):
        return Fp8Dequantize(None)._dequantize_one(weight, scales, torch.float32)

    exponents = torch.randint(120, 130, (2, 3), dtype=torch.uint8)
    layers = {
        "a.weight": ("a.weight_scale_inv", torch.randn(16, 24).to(FLOAT8), torch.rand(2, 3)),
        "b.weight": ("b.weight_scale_inv", torch.randn(16, 24).to(FLOAT8), exponents),
        "c.weight": ("c.scale", torch.randn(16, 24).to(FLOAT8), exponents.clone().view(torch.float8_e8m0fnu)),
        "d.weight": ("d.weight_scale_inv", torch.randn(16, 24).to(FLOAT8), torch.tensor(0.3).bfloat16()),
        "e.down_proj": ("e.down_proj_scale_inv", torch.randn(3, 16, 24).to(FLOAT8), torch.rand(3, 2, 3)),
        "f.weight": (
            "f.scale",
            torch.randint(-128, 128, (4, 32), dtype=torch.int8),
            torch.randint(120, 130, (4, 2), dtype=torch.uint8).view(torch.float8_e8m0fnu),
        ),
    }
    tensors = {"a.activation_scale": torch.tensor(2.0), "e.down_proj_activation_scale": torch.rand(3)}
    expected = {}
    for key, (name, weight, scales) in layers.items():
        tensors |= {key: weight, name: scales}
        expected[key] = library(weight, scales)
    # Twelve rows would divide evenly too, and must not be taken so.
    ragged, scales = torch.randn(12, 21).to(FLOAT8), torch.rand(2, 3)
    tensors |= {"g.weight": ragged, "g.weight_scale_inv": scales}
    expected["g.weight"] = ragged.float() * torch.kron(scales, torch.ones(8, 8))[:12, :21]
    quantization = {"quant_method": "fp8", "weight_block_size": [8, 8]}
    assert_decodes(saved(tensors, text_config={"quantization_config": quantization}), expected)


def test_fine_grained_float8_folder():
    from transformers import FineGrainedFP8Config

    model = llama()
    model.config.quantization_config = {"quant_method": "fp8", "weight_block_size": [32, 32]}
    model.config.save_pretrained("in")
    tensors = model.state_dict()
    for key in [key for key in tensors if key.endswith("proj.weight")]:
        tensors[key] = (tensors[key] * 500).to(FLOAT8)
        tensors[key + "_scale_inv"] = torch.rand([size // 32 for size in tensors[key].shape]) / 100
    save_file(tensors, "in/model.safetensors", {"format": "pt"})
    options = FineGrainedFP8Config(weight_block_size=(32, 32), dequantize=True)
    assert_loads_as(
        "in", type(model).from_pretrained("in", quantization_config=options, dtype=torch.bfloat16)
    )


def test_fbgemm_float8():
    shapes = {"l.weight": (6, 1), "e.gate_up_proj": (2, 1, 6), "e.down_proj": (2, 6, 1)}
    tensors, expected = {}, {}
    for key, shape in shapes.items():
        tensors[key] = torch.randn(*shape[:-2], 6, 6).to(FLOAT8)
        tensors[key + "_scale"] = torch.rand(shape)
        expected[key] = tensors[key].float() * tensors[key + "_scale"]
    assert_decodes(saved(tensors, {"quant_method": "fbgemm_fp8"}), expected)


GROUPS = dict(strategy="group", group_size=32)
COMPRESSED = {
    "float8 tensor": ("FP8", None),
    "float8 channel": ("FP8_DYNAMIC", None),
    "float8 block": (None, dict(num_bits=8, type="float", strategy="block", block_structure=[48, 32])),
    "int8 channel": ("W8A8", None),
    "int8 asymmetric": ("W8A8", dict(num_bits=8, strategy="channel", symmetric=False)),
    "packed 4": (None, dict(num_bits=4, **GROUPS)),
    "packed 4 asymmetric": (None, dict(num_bits=4, symmetric=False, **GROUPS)),
    "packed 3 asymmetric": (None, dict(num_bits=3, symmetric=False, **GROUPS)),
    "packed 8 channel": (None, dict(num_bits=8, strategy="channel")),
    "nvfp4": ("NVFP4", None),
    "mxfp4": ("MXFP4A16", None),
    "mxfp8": ("MXFP8A16", None),
}


@pytest.mark.parametrize("name", COMPRESSED)
def test_compressed_tensors_folder(name):
    from compressed_tensors import ModelCompressor, quantization

    preset, weights = COMPRESSED[name]
    scheme = quantization.preset_name_to_scheme(preset or "W4A16", ["Linear"])
    if weights:
        scheme.weights = quantization.QuantizationArgs(**weights)
    model = llama()
    config = quantization.QuantizationConfig(config_groups={"all": scheme}, ignore=["lm_head"])
    quantization.apply_quantization_config(model, config)
    for key, value in model.named_parameters():
        if key.endswith("global_scale"):
            value.data.uniform_(200, 400)
        elif key.endswith("_scale"):
            value.data.uniform_(*((1, 4) if name == "nvfp4" else (0.004, 0.02)))
        elif key.endswith("weight_zero_point") and not scheme.weights.symmetric:
            value.data.random_(-2, 3)
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained("in")
    compressor.update_config("in")
    compressor.decompress_model(model)
    plain = llama()
    plain.load_state_dict({key: model.state_dict()[key] for key in plain.state_dict()})
    assert_loads_as("in", plain)


def test_compressed_tensors_with_reordered_columns():
    from compressed_tensors.compressors.pack_quantized.helpers import pack_to_int32

    codes = torch.randint(-16, 16, (6, 20), dtype=torch.int8)
    scales, order = torch.rand(6, 5).half(), (torch.randperm(20) // 4).int()
    parts = dict(
        weight_packed=pack_to_int32(codes, 5), weight_scale=scales, weight_shape=torch.tensor([6, 20])
    )
    tensors = named("a", parts | dict(weight_g_idx=order))
    tensors |= named("b", parts | dict(weight_g_idx=torch.full((20,), -1, dtype=torch.int32)))
    groups = {"all": {"weights": {"num_bits": 5, "group_size": 4}}}
    assert_decodes(
        saved(tensors, {"quant_method": "compressed-tensors", "config_groups": groups}),
        {"a.weight": codes * scales[:, order], "b.weight": codes * scales.repeat_interleave(4, 1)},
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_quanto(dtype, monkeypatch):
    from optimum import quanto
    from optimum.quanto.library.extensions.cpp import ext

    # Its CPU kernel is compiled on first use, which takes minutes. Its portable one does the same.
    portable = partial(torch.ops.quanto.unpack.default._op_dk, torch.DispatchKey.CompositeExplicitAutograd)
    monkeypatch.setattr(ext, "_lib", SimpleNamespace(unpack=portable))
    tensors, expected = {}, {}
    for weights in ("qint8", "qfloat8", "qfloat8_e5m2", "qint4", "qint2"):
        layers = [nn.Linear(64, 11), nn.Linear(20, 8, bias=False), nn.Conv2d(3, 6, 3), nn.LayerNorm(4)]
        model = nn.Sequential(*layers).to(dtype)
        quanto.quantize(model, weights=weights, activations="qint8" if weights == "qint8" else None)
        quanto.freeze(model)
        tensors |= named(weights, model.state_dict())
        expected |= named(weights, {key: value.dequantize() for key, value in model.named_parameters()})
    assert_decodes(saved(tensors), expected)


@pytest.mark.parametrize("form", ["safetensors", "pickle"])
def test_torchao(form):
    from torchao.prototype.mx_formats.mx_tensor import MXTensor
    from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor
    from torchao.prototype.safetensors.safetensors_support import flatten_tensor_state_dict
    from torchao.quantization import (
        Float8Tensor,
        Int8Tensor,
        IntxUnpackedToInt8Tensor,
        MappingType,
        PerRow,
        PerTensor,
    )

    weight = torch.randn(144, 96).bfloat16()
    asymmetric = dict(mapping_type=MappingType.ASYMMETRIC)
    quantised = [
        Float8Tensor.from_hp(weight, granularity=PerRow()),
        Float8Tensor.from_hp(weight.float(), granularity=PerTensor()),
        Int8Tensor.from_hp(weight, PerRow()),
        Int8Tensor.from_hp(weight, PerTensor(), **asymmetric),
        IntxUnpackedToInt8Tensor.from_hp(weight, (1, 32), torch.int4, **asymmetric),
        MXTensor.to_mx(weight, FLOAT8),
        MXTensor.to_mx(weight, torch.float4_e2m1fn_x2, is_swizzled_scales=True),
        NVFP4Tensor.to_nvfp4(weight),
        NVFP4Tensor.to_nvfp4(weight, per_tensor_scale=torch.tensor(0.01), is_swizzled_scales=True),
    ]
    state = {f"{index}.weight": tensor for index, tensor in enumerate(quantised)}
    expected = {key: tensor.dequantize() for key, tensor in state.items()}
    state["0.bias"] = expected["0.bias"] = torch.randn(144)
    if form == "safetensors":
        tensors, metadata = flatten_tensor_state_dict(state)
        assert_decodes(saved(tensors, metadata=metadata), expected)
        assert not {"tensor_names", "0.weight", "0.bias"} & set(
            report("inspect", "out.safetensors")["metadata"]
        )
        assert "lose the metadata" in messages(convert("in.safetensors", "copy.pt", status=1), "part")
        return
    torch.save({"state_dict": state, "epoch": 1}, "in.pt")
    assert_decodes("in.pt", expected)
    assert "lose the pickled class" in messages(convert("in.pt", "copy.safetensors", status=1), "part")
    Path("r.yaml").write_text("tensorgraft: 1\nrules: [{from: <i>.weight, to: m.<i>.weight}]\n")
    convert("in.pt", "moved.pt", "--recipe", "r.yaml")
    assert torch.equal(torch.load("moved.pt")["m.2.weight"], expected["2.weight"])
    convert("in.pt", "copy.pt", "--recipe", "unwrap")
    for key, tensor in torch.load("copy.pt", weights_only=False).items():
        assert type(tensor) is type(state[key]) and torch.equal(tensor.dequantize(), expected[key])


def packed_rows(codes, bits):
    """Each row as one little-endian number, cut into int32."""
    numbers = [sum(code << bits * place for place, code in enumerate(row)) for row in codes.tolist()]
    data = b"".join(number.to_bytes(codes.shape[1] * bits // 8, "little") for number in numbers)
    return torch.frombuffer(bytearray(data), dtype=torch.int32).view(len(numbers), -1)


def gptq_layer(bits, offset, zeros=None, reordered=True):
    codes, scales = torch.randint(2**bits, (96, 64)), torch.rand(3, 64).half()
    zeros = torch.randint(2**bits, (3, 64)) if zeros is None else torch.full((3, 64), zeros)
    order = (torch.randperm(96) if reordered else torch.arange(96)) // 32
    parts = dict(
        qweight=packed_rows(codes.T, bits).T,
        qzeros=packed_rows((zeros - offset) % 2**bits, bits),
        scales=scales,
    )
    return parts | (dict(g_idx=order.int()) if reordered else {}), (scales[order] * (codes - zeros[order])).T


@pytest.mark.parametrize(("form", "offset"), [("gptq", 1), ("gptq_v2", 0), ("side file", 0)])
def test_gptq(form, offset):
    tensors, expected = {}, {}
    for bits in (2, 3, 4, 8):
        parts, expected[f"{bits}.weight"] = gptq_layer(bits, offset, reordered=bits != 2)
        tensors |= named(bits, parts)
    if form == "side file":
        saved(tensors, model_type="custom")
        Path("in/quantize_config.json").write_text('\ufeff{"checkpoint_format": "gptq_v2"}\r\n')
    else:
        saved(tensors, {"quant_method": "gptq", "group_size": 32, "checkpoint_format": form})
    assert_decodes("in", expected)


def test_named_parts_do_not_pass_into_the_other_version_of_gptq():
    parts, _ = gptq_layer(4, 1)
    for name, form in (("same", "gptq"), ("other", "gptq_v2"), ("in", "gptq")):
        settings = {"quant_method": "gptq", "group_size": 32, "checkpoint_format": form}
        Path(saved(named("l", parts), settings)).rename(name)
    Path("r.yaml").write_text("tensorgraft: 1\nrules: [{from: l.qzeros, to: l.qzeros}]")
    said = convert("in", "out/", "--target", "other", "--recipe", "r.yaml", status=1)
    assert "other values than the source's" in messages(said, "part")
    convert("in", "out/", "--target", "same", "--recipe", "r.yaml")
    assert torch.equal(load_file("out/model.safetensors")["l.qzeros"], parts["qzeros"])


@pytest.mark.parametrize("offset", [0, 1])
def test_symmetric_gptq_needs_no_config(offset):
    parts, expected = gptq_layer(4, offset, zeros=8)
    assert_decodes(saved(named("l", parts)), {"l.weight": expected})


def test_awq():
    from compressed_tensors.entrypoints.convert.converters.autoawq import AutoAWQConverter

    tensors, expected = {}, {}
    for layer, (inputs, outputs) in {"mlp.up": (32, 64), "mlp.down": (64, 32)}.items():
        words, zeros = (
            torch.randint(-(2**31), 2**31, (n, outputs // 8)).int() for n in (inputs, inputs // 16)
        )
        scales = torch.rand(inputs // 16, outputs).half()
        tensors |= named(layer, dict(qweight=words, qzeros=zeros, scales=scales))
        codes, scales, zeros = AutoAWQConverter()._convert_gemm_module(words, scales, zeros)
        expected[f"{layer}.weight"] = (codes - zeros.repeat_interleave(16, 1)) * scales.repeat_interleave(
            16, 1
        )
    tensors["mlp.act.scales"] = (torch.rand(64) + 0.5).half()
    expected["mlp.down.weight"] /= tensors["mlp.act.scales"]
    assert_decodes(saved(tensors, {"quant_method": "awq", "version": "GEMM", "group_size": 16}), expected)


def test_mxfp4_experts():
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    blocks = torch.randint(256, (2, 64, 2, 16), dtype=torch.uint8)
    scales = torch.randint(110, 140, (2, 64, 2), dtype=torch.uint8)
    tensors = named("experts", dict(down_proj_blocks=blocks, down_proj_scales=scales))
    tensors |= named("mlp2_weight", dict(blocks=blocks, scales=scales))
    plain = convert_moe_packed_tensors(blocks, scales)
    assert_decodes(saved(tensors), {"experts.down_proj": plain, "mlp2_weight": plain.transpose(1, 2)})


def nvfp4_layer(rows, columns):
    codes, scales = torch.randint(16, (rows, columns)), (torch.rand(rows, columns // 16) * 400).to(FLOAT8)
    whole = torch.tensor(0.003)
    return codes.byte(), scales, whole, E2M1[codes] * (scales.float() * whole).repeat_interleave(16, 1)


def test_modelopt():
    codes, scales, whole, plain = nvfp4_layer(6, 32)
    smoothing, int8, rows = (
        torch.rand(32),
        torch.randint(-128, 128, (32, 32), dtype=torch.int8),
        torch.rand(32),
    )
    packed = codes[:, 0::2] | codes[:, 1::2] << 4
    tensors = named("k_proj", dict(weight=packed, weight_scale=scales, weight_scale_2=whole, k_scale=whole))
    tensors |= named("b", dict(weight=int8, weight_scale=rows, pre_quant_scale=smoothing, input_scale=whole))
    saved(tensors, model_type="custom")
    Path("in/hf_quant_config.json").write_text('{"quantization": {"quant_algo": "NVFP4"}}')
    assert_decodes("in", {"k_proj.weight": plain, "b.weight": int8 * rows[:, None] * smoothing})


@pytest.mark.parametrize("form", ["marker", "tensors", "metadata"])
def test_comfyui(form):
    from torchao.prototype.mx_formats.utils import to_blocked

    weight, scale = torch.randn(8, 16).to(FLOAT8), torch.tensor(0.02)
    expected = {"model.a.weight": weight.float() * scale}
    if form == "marker":
        tensors = named("model.a", dict(weight=weight, scale_weight=scale, scale_input=scale))
        tensors |= named("model.b", dict(weight=weight.half(), scale_weight=torch.ones(1)))
        tensors["model.scaled_fp8"] = torch.zeros(0, dtype=FLOAT8)
        assert_decodes(saved(tensors), expected | {"model.b.weight": weight})
        return
    codes, scales, whole, expected["model.b.weight"] = nvfp4_layer(144, 96)
    packed = codes[:, 0::2] << 4 | codes[:, 1::2]
    tensors = named("model.a", dict(weight=weight, weight_scale=scale, input_scale=scale))
    swizzled = to_blocked(scales).view(256, 8)
    tensors |= named("model.b", dict(weight=packed, weight_scale=swizzled, weight_scale_2=whole))
    weight, exponents = torch.randn(32, 64).to(FLOAT8), torch.randint(120, 130, (32, 2), dtype=torch.uint8)
    tensors |= named("model.c", dict(weight=weight, weight_scale=to_blocked(exponents).view(128, 4)))
    expected["model.c.weight"] = weight.float() * (exponents - 127.0).exp2().repeat_interleave(32, 1)
    weight, rows = torch.randint(-128, 128, (8, 16), dtype=torch.int8), torch.rand(8, 1)
    tensors |= named("model.d", dict(weight=weight, weight_scale=rows))
    expected["model.d.weight"] = weight * rows
    formats = dict(a="float8_e4m3fn", b="nvfp4", c="mxfp8", d="int8_tensorwise")
    layers = {layer: {"format": name} for layer, name in formats.items()}
    metadata = {"_quantization_metadata": json.dumps({"layers": layers})} if form == "metadata" else None
    for layer, description in layers.items() if form == "tensors" else ():
        tensors[f"model.{layer}.comfy_quant"] = torch.tensor(list(json.dumps(description).encode())).byte()
    assert_decodes(saved(tensors, metadata=metadata), expected)
    assert "_quantization_metadata" not in report("inspect", "out.safetensors")["metadata"]


def test_what_cannot_be_decoded_is_never_cast():
    tensors = named("l", dict(W_q=torch.zeros(4, 8).byte(), scale=torch.rand(8, 1), zero=torch.rand(8, 1)))
    said = convert(saved(tensors), "out.safetensors", "--dtype", "float16", status=1)
    assert "HQQ" in json.dumps(said["problems"])
    run("convert", "in.safetensors", "-o", "copy.safetensors")
    assert load_file("copy.safetensors").keys() == tensors.keys()
