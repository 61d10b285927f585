"""`--quantize` to GGUF, judged by the gguf package and by llama-quantize."""

import os
import re
import subprocess
from pathlib import Path

import gguf
import llama_cpp
import numpy as np
import pytest
import torch
from gguf_models import PROMPT, save, tensors_of, values_of
from safetensors.torch import load_file, save_file
from support import BIN, PROJECT, convert, messages, run

pytestmark = pytest.mark.usefixtures("here", "one_thread")

MIXES = ["q8_0", "q4_0", "q4_k_m", "q5_k_m", "q6_k"]
WIDE = {"hidden_size": 256, "intermediate_size": 256}
NARROW = {"hidden_size": 32, "intermediate_size": 32}
# The error of normal weights, as a share of their deviation: a little above llama-quantize's.
MOST_ERROR = {"Q4_K": 0.072, "Q5_K": 0.0365, "Q6_K": 0.018, "F16": 0.001}


def values(tensor):
    return gguf.dequantize(tensor.data, tensor.tensor_type).astype(np.float32)


def types_in(path):
    return {name: tensor.tensor_type.name for name, tensor in tensors_of(path).items()}


def error(tensor, plain):
    return np.linalg.norm(values(tensor) - values(plain)) / np.linalg.norm(values(plain))


def quantised_by_both(mix, source="in"):
    """Takes plain.gguf, and writes ours.gguf and theirs.gguf."""
    assert not convert(source, "ours.gguf", "--quantize", mix)["warnings"]
    llama_cpp.run("llama-quantize", "plain.gguf", "theirs.gguf", mix, 2)
    assert types_in("ours.gguf") == types_in("theirs.gguf")
    for field in ("general.file_type", "general.quantization_version"):
        assert values_of("ours.gguf")[field] == values_of("theirs.gguf")[field]


@pytest.mark.parametrize(
    ("mix", "types"),
    [
        ("q8_0", {"Q8_0"}),
        ("q4_0", {"Q4_0", "Q6_K"}),
        ("Q4_K_M", {"Q4_K", "Q6_K", "Q5_0", "Q8_0"}),
        ("q5_k_m", {"Q5_K", "Q6_K", "Q5_1", "Q8_0"}),
        ("q6_k", {"Q6_K", "Q8_0"}),
    ],
)
def test_the_gguf_package_reads_every_type(mix, types):
    save("llama", "in", torch.bfloat16, hidden_size=256, intermediate_size=288)
    convert("in", "plain.gguf")
    convert("in", "ours.gguf", "--quantize", mix)
    assert set(types_in("ours.gguf").values()) == types | {"F32"}
    assert values_of("ours.gguf")["general.file_type"] == gguf.LlamaFileType[f"MOSTLY_{mix.upper()}"]
    plain = tensors_of("plain.gguf")
    for name, tensor in tensors_of("ours.gguf").items():
        assert (tensor.tensor_type.name == "F32") == name.endswith("_norm.weight")
        if tensor.tensor_type.name in MOST_ERROR:
            assert error(tensor, plain[name]) < MOST_ERROR[tensor.tensor_type.name], name
        else:
            assert (
                tensor.data.tobytes() == gguf.quantize(values(plain[name]), tensor.tensor_type).tobytes()
            ), name


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("llama", {"num_hidden_layers": 17}),
        ("llama-tied", {"hidden_size": 256}),
        ("mixtral", {**WIDE, "num_local_experts": 8, "intermediate_size": 32}),
        (
            "qwen2-moe",
            {"moe_intermediate_size": 256, "shared_expert_intermediate_size": 256, "num_hidden_layers": 9},
        ),
        ("qwen3-moe", {"num_experts": 8}),
        ("gemma3", {}),
        ("phi3", {"num_hidden_layers": 9}),
        ("gpt2", {"n_layer": 9}),
        # With 80 layers these count as the models of 70 billion weights.
        ("llama", {**NARROW, "hidden_size": 256, "head_dim": 8, "num_hidden_layers": 80}),
        (
            "llama",
            {**NARROW, "hidden_size": 256, "head_dim": 8, "num_hidden_layers": 80, "num_key_value_heads": 4},
        ),
        ("qwen2", {**NARROW, "num_hidden_layers": 80}),
    ],
)
def test_each_tensor_has_the_type_that_llama_quantize_gives(name, changes):
    llama_cpp.program("llama-quantize")
    save(name, "in", torch.bfloat16, **changes)
    convert("in", "plain.gguf")
    for mix in ["q4_k_m"] if changes.get("num_hidden_layers") == 80 else MIXES:
        quantised_by_both(mix)


@pytest.mark.parametrize("mix", ["q8_0", "q4_k_m"])
def test_rows_that_fit_no_block_are_float16(mix):
    save("llama", "in", intermediate_size=40)
    convert("in", "ours.gguf", "--quantize", mix)
    halves = {name for name, kind in types_in("ours.gguf").items() if kind == "F16"}
    assert halves == {"blk.0.ffn_down.weight", "blk.1.ffn_down.weight"}
    expected = load_file("in/model.safetensors")["model.layers.1.mlp.down_proj.weight"].half()
    assert np.array_equal(tensors_of("ours.gguf")["blk.1.ffn_down.weight"].data, expected.numpy())


@pytest.mark.parametrize("mix", MIXES)
def test_the_error_is_no_larger_than_llama_quantizes(mix):
    llama_cpp.program("llama-quantize")
    save("llama", "in", **WIDE, num_hidden_layers=4)
    random = np.random.default_rng(0)
    kinds = [
        lambda shape: random.standard_t(3, shape) * 0.02,
        lambda shape: random.uniform(-1, 1, shape),
        lambda shape: random.normal(0, 0.02, shape) * np.where(random.random(shape) < 0.004, 60, 1),
        lambda shape: random.normal(0, 0.02, shape),
    ]
    weights = load_file("in/model.safetensors")
    for key, weight in weights.items():
        if ".layers." in key and weight.ndim == 2:
            weights[key] = torch.from_numpy(kinds[int(key.split(".")[2])](weight.shape)).float()
    save_file(weights, "in/model.safetensors")
    convert("in", "plain.gguf")
    quantised_by_both(mix)
    plain, theirs = tensors_of("plain.gguf"), tensors_of("theirs.gguf")
    for name, tensor in tensors_of("ours.gguf").items():
        if tensor.tensor_type.name.endswith("_K"):
            assert error(tensor, plain[name]) <= error(theirs[name], plain[name]), name
        else:
            assert tensor.data.tobytes() == theirs[name].data.tobytes(), name


@pytest.mark.parametrize("mix", ["q4_k_m", "q5_k_m"])
def test_llama_cpp_computes_with_the_blocks_what_they_decode_to(mix):
    llama_cpp.program("llama-debug")
    save("qwen3", "in", **WIDE)
    convert("in", "ours.gguf", "--quantize", mix)
    llama_cpp.run("llama-quantize", "--allow-requantize", "ours.gguf", "decoded.gguf", "F32", 1)
    ours, decoded = (llama_cpp.last_logits(path, PROMPT)[1] for path in ("ours.gguf", "decoded.gguf"))
    # It rounds the activations to eight bits.
    assert np.linalg.norm(ours - decoded) < 0.08 * np.linalg.norm(decoded)


def test_one_core_gives_the_same_bytes():
    save("llama", "in", torch.bfloat16, **WIDE, vocab_size=9000)
    convert("in", "all.gguf", "--quantize", "q4_k_m")
    one = ["taskset", "-c", str(min(os.sched_getaffinity(0))), BIN / "tensorgraft"]
    subprocess.run([*one, "convert", "in", "-o", "one.gguf", "--quantize", "q4_k_m"], check=True)
    assert Path("one.gguf").read_bytes() == Path("all.gguf").read_bytes()


@pytest.mark.parametrize(
    ("value", "cause"), [(float("nan"), "a NaN"), (float("inf"), "an infinity"), (-1e9, "float16 scales")]
)
def test_a_value_that_no_block_holds_is_a_problem(value, cause):
    save("llama", "in", **WIDE)
    weights = load_file("in/model.safetensors")
    weights["model.layers.1.mlp.up_proj.weight"][200, 5] = value
    save_file(weights, "in/model.safetensors")
    said = messages(convert("in", "out.gguf", "--quantize", "q4_k_m", status=1), "values")
    assert "blk.1.ffn_up.weight" in said
    assert cause in said
    assert not Path("out.gguf").exists()
    run("convert", "in", "-o", "out.gguf", "--quantize", "q4_k_m", "--allow", "values")
    assert np.isfinite(values(tensors_of("out.gguf")["blk.1.ffn_up.weight"])).all()


def perplexity(path, chunks):
    said = llama_cpp.run(
        "llama-perplexity", "-m", path, "-f", PROJECT / "LICENSE", "-c", 512, "-b", 512, "--chunks", chunks
    )
    return float(re.search(rf"\[{chunks}\]([\d.]+)", said)[1])


# The coarser a K-quant, the more text it takes for chance to stay well below 1%. The licence has 14 chunks.
@pytest.mark.published
@pytest.mark.parametrize(
    ("mix", "chunks"), [("q8_0", 1), ("q4_0", 1), ("q4_k_m", 14), ("q5_k_m", 8), ("q6_k", 3)]
)
def test_perplexity_is_within_a_percent_of_llama_quantizes(hub, mix, chunks):
    llama_cpp.program("llama-perplexity")
    source = hub("HuggingFaceTB/SmolLM2-135M-Instruct")
    convert(source, "plain.gguf")
    quantised_by_both(mix, source)
    ours, theirs = perplexity("ours.gguf", chunks), perplexity("theirs.gguf", chunks)
    print(f"{mix}: {ours} against {theirs}")
    assert ours == pytest.approx(theirs, rel=0.01)
