"""GGUF, judged by the gguf package."""

import shutil
import struct
import subprocess
import sys

import gguf
import ml_dtypes
import numpy as np
import pytest
from arrays import assert_same_arrays, random_array, restored
from gguf import GGMLQuantizationType as Type
from support import convert, listing, refusal, report

PLAIN = ["float16", "float32", "float64", "int8", "int16", "int32", "int64"]
DECODED = [
    *(Type.Q4_0, Type.Q4_1, Type.Q5_0, Type.Q5_1, Type.Q8_0),
    *(Type.Q2_K, Type.Q3_K, Type.Q4_K, Type.Q5_K, Type.Q6_K),
    *(Type.IQ4_NL, Type.IQ4_XS, Type.MXFP4, Type.NVFP4, Type.TQ1_0, Type.TQ2_0),
    *(Type.IQ1_S, Type.IQ1_M, Type.IQ2_XXS, Type.IQ2_XS, Type.IQ2_S, Type.IQ3_XXS, Type.IQ3_S),
]


def save(path, arrays=None, blocks=None, describe=None, **options):
    writer = gguf.GGUFWriter(path, "llama", **options)
    if describe:
        describe(writer)
    for name, array in (arrays or {}).items():
        writer.add_tensor(name, array.copy())
    for kind, data in (blocks or {}).items():
        writer.add_tensor(kind.name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def random_blocks(kind):
    """Every bit is random, in those blocks whose scales came out finite."""
    data = random_array("uint8", (1800, gguf.GGML_QUANT_SIZES[kind][1]), seed=kind.value)
    if kind in DECODED:
        with np.errstate(all="ignore"):
            data = data[np.isfinite(gguf.dequantize(data, kind)).all(axis=1)]
    return data[:900].reshape(300, -1)


@pytest.mark.parametrize("order", list(gguf.GGUFEndian))
def test_plain_types_and_metadata(tmp_path, order):
    def describe(writer):
        writer.add_custom_alignment(256)
        writer.add_array("vocabulary", [f"token {i}" for i in range(3000)])
        writer.add_array("nested", [[1, 2], [3]])
        writer.add_float32("rate", 0.25)
        writer.add_int64("offset", -(2**40))
        writer.add_bool("flag", True)

    arrays = {name: random_array(name, (2, 3, 5)) for name in PLAIN}
    source = save(tmp_path / "model", arrays, describe=describe, endianess=order)
    assert_same_arrays(restored(source, tmp_path), arrays)
    assert report("inspect", source)["metadata"] == {
        "general.architecture": "llama",
        "general.alignment": "256",
        "vocabulary": "<3000 items>",
        "nested": "[[1, 2], [3]]",
        "rate": "0.25",
        "offset": str(-(2**40)),
        "flag": "true",
    }


def test_quantised_values_have_the_bits_of_the_reference(tmp_path):
    assert {*DECODED, Type.BF16} == set(gguf.quants._type_traits)
    blocks = {kind: random_blocks(kind) for kind in DECODED}
    expected = {kind.name: gguf.dequantize(data, kind) for kind, data in blocks.items()}
    expected["BF16"] = random_array(ml_dtypes.bfloat16)
    source = save(tmp_path / "model", blocks={**blocks, Type.BF16: expected["BF16"].view("uint8")})
    assert_same_arrays(restored(source, tmp_path), expected)


def test_q8_k(tmp_path):
    """The package cannot decode it, so the values follow from ggml's struct."""
    blocks = np.zeros(3, [("scale", "<f4"), ("quants", "i1", 256), ("sums", "<i2", 16)])
    blocks["scale"], blocks["quants"] = random_array("float32", 3), random_array("int8", (3, 256))
    source = save(tmp_path / "model", blocks={Type.Q8_K: blocks.view("uint8").reshape(3, -1)})
    assert_same_arrays(restored(source, tmp_path), {"Q8_K": blocks["scale"][:, None] * blocks["quants"]})


def test_quantised_values_after_the_packages_conversion_to_big_endian(tmp_path):
    blocks = {kind: random_blocks(kind) for kind in (Type.Q4_0, Type.Q8_0, Type.Q4_K, Type.Q6_K)}
    source = save(tmp_path / "model", blocks=blocks)
    command = [sys.executable, "-m", "gguf.scripts.gguf_convert_endian", source, "big"]
    subprocess.run(command, input=b"YES\n", capture_output=True, check=True)
    assert source.read_bytes()[4:8] == b"\0\0\0\3"
    assert_same_arrays(restored(source, tmp_path), {k.name: gguf.dequantize(d, k) for k, d in blocks.items()})


def test_every_type_is_listed(tmp_path):
    kinds = [kind for kind in Type if gguf.GGML_QUANT_SIZES[kind][0] > 1]
    found = listing(save(tmp_path / "model", blocks={kind: random_blocks(kind) for kind in kinds}))
    for kind in kinds:
        assert found[kind.name] == {
            "key": kind.name,
            "dtype": "float32" if kind in [*DECODED, Type.Q8_K] else "opaque",
            "shape": [300, 3 * gguf.GGML_QUANT_SIZES[kind][0]],
            "stored_as": kind.name,
        }


def test_any_part_of_a_split_opens_the_whole(tmp_path):
    arrays = {f"blk.{i}.weight": random_array("float32", seed=i) for i in range(5)}
    save(tmp_path / "m.gguf", arrays, split_max_tensors=2, small_first_shard=True)
    parts = sorted(tmp_path.glob("m-*.gguf"))
    assert len(parts) == 4
    for part in (tmp_path, parts[0], parts[2]):
        assert_same_arrays(restored(part, tmp_path), arrays)
    alone = report("inspect", shutil.copy(parts[1], tmp_path / "renamed"))
    assert len(alone["tensors"]) == 2 and "only part 2 of 4" in str(alone["warnings"])
    parts[3].unlink()
    assert f"'{parts[3].name}', part 4 of 4, is missing" in refusal("inspect", parts[0])


def test_impossible_counts_are_refused(tmp_path):
    (tmp_path / "model").write_bytes(b"GGUF" + struct.pack("<IQQ", 3, 2**63, 0))
    assert f"claims {2**63} tensors" in refusal("inspect", tmp_path / "model")


def test_sample_of_a_split(samples, tmp_path):
    parts = sorted((samples / "docker__model-runner").glob("*.gguf"))
    expected = {tensor.name: np.array(tensor.data) for tensor in gguf.GGUFReader(parts[1]).tensors}
    for part in parts:
        assert_same_arrays(restored(part, tmp_path), expected)


def test_big_endian_sample(samples, tmp_path):
    """The package refuses it for a repeated metadata name."""
    expected = {f"tensor{i + 1}": np.full(32 * (i + 1), 100 + i, "float32") for i in range(3)}
    assert_same_arrays(restored(samples / "zackshen__gguf/test-be-v3.gguf", tmp_path), expected)


def test_sample_of_version_1(samples, tmp_path):
    """The package no longer reads version 1; this file's tensors tile its end, in order."""
    source = samples / "crabml__crabml/tinyllamas-stories-260k-f32.gguf"
    arrays = restored(source, tmp_path)
    assert len(arrays) == 48 and arrays["token_embd.weight"].shape == (512, 64)
    data = b"".join(array.tobytes() for array in arrays.values())
    assert source.read_bytes().endswith(data)


def describe_every_type(writer):
    writer.add_custom_alignment(64)
    for kind in gguf.GGUFValueType:
        if kind.name not in ("ARRAY", "STRING"):
            writer.add_key_value(kind.name.lower(), 1, kind)
    writer.add_uint64("huge", 2**64 - 1)
    writer.add_string("digits", "12")
    writer.add_array("vocabulary", [f"token {i}" for i in range(3000)])
    writer.add_key_value("shorts", [1, -2], gguf.GGUFValueType.ARRAY, gguf.GGUFValueType.INT16)
    writer.add_array("nested", [[1, 2], [3]])


def test_a_copy_has_the_same_bytes(tmp_path):
    arrays = {name: random_array(name, (3, 5)) for name in PLAIN} | {"vector": random_array("float16", (7,))}
    blocks = {kind: random_blocks(kind)[:3] for kind in [*DECODED, Type.Q8_K, Type.Q1_0]}
    source = save(tmp_path / "a.gguf", arrays, blocks, describe_every_type)
    assert convert(source, tmp_path / "b.gguf")["warnings"] == []
    assert (tmp_path / "b.gguf").read_bytes() == source.read_bytes()

    little = save(tmp_path / "little.gguf", arrays, None, describe_every_type)
    big = save(tmp_path / "big.gguf", arrays, None, describe_every_type, endianess=gguf.GGUFEndian.BIG)
    convert(big, tmp_path / "b.gguf")
    assert (tmp_path / "b.gguf").read_bytes() == little.read_bytes()


def test_a_file_of_nothing_but_entries(tmp_path):
    source = save(tmp_path / "a.gguf", describe=describe_every_type)
    convert(source, tmp_path / "b.gguf", "--allow", "empty")
    assert (tmp_path / "b.gguf").read_bytes() == source.read_bytes()


def edited(source, lines, status=0):
    recipe = source.with_name("r.yaml")
    recipe.write_text("tensorgraft: 1\n" + lines)
    return convert(source, source.with_name("out.gguf"), "--recipe", recipe, status=status)


def test_edited_entries_keep_their_types(tmp_path):
    blocks = random_blocks(Type.Q4_K)[:2]
    source = save(tmp_path / "a.gguf", None, {Type.Q4_K: blocks}, describe_every_type)
    edits = (
        "{uint8: 255, int64: -3, float32: 2, float64: 0.1, bool: false, digits: 34, shorts: [5], "
        "nested: null, general.alignment: 128, new.count: 4, new.list: [a, b], llama.rope.freq_base: 100}"
    )
    edited(source, f"rules: [{{from: Q4_K, to: moved}}]\noutput: {{metadata: {edits}}}")
    before, after = (gguf.GGUFReader(path) for path in (source, tmp_path / "out.gguf"))
    changed = {
        name: (field.types[-1].name, field.contents())
        for name, field in after.fields.items()
        if not name.startswith(("GGUF.", "tensorgraft."))
        and (name not in before.fields or before.fields[name].contents() != field.contents())
    }
    assert changed == {
        "uint8": ("UINT8", 255),
        "int64": ("INT64", -3),
        "float32": ("FLOAT32", 2),
        "float64": ("FLOAT64", 0.1),
        "bool": ("BOOL", False),
        "digits": ("STRING", "34"),
        "shorts": ("INT16", [5]),
        "general.alignment": ("UINT32", 128),
        "new.count": ("UINT32", 4),
        "new.list": ("STRING", ["a", "b"]),
        "llama.rope.freq_base": ("FLOAT32", 100),
    }
    assert before.fields.keys() - after.fields.keys() == {"nested"}
    [tensor] = after.tensors
    assert (tensor.name, tensor.tensor_type, tensor.data.tobytes()) == ("moved", Type.Q4_K, blocks.tobytes())


@pytest.mark.parametrize(
    "edit", ["uint8: 256", "uint32: -1", "int32: 1.5", "bool: 1", "float32: high", "general.alignment: 48"]
)
def test_a_value_that_does_not_fit_its_entry(tmp_path, edit):
    source = save(tmp_path / "a.gguf", {"w": random_array("float32", (2,))}, None, describe_every_type)
    [problem] = edited(source, f"output: {{metadata: {{{edit}}}}}", status=1)["problems"]
    assert edit.partition(":")[0] in problem["message"]
    assert not (tmp_path / "out.gguf").exists()


def test_any_tensors_under_an_architecture_of_the_recipes(tmp_path):
    arrays = {"a": random_array("float16", (2, 3)), "b": random_array("int32", (5,))}
    np.savez(tmp_path / "a.npz", **arrays)
    edited(tmp_path / "a.npz", "output: {metadata: {general.architecture: mine}}")
    assert_same_arrays(
        {t.name: np.array(t.data) for t in gguf.GGUFReader(tmp_path / "out.gguf").tensors}, arrays
    )
    np.savez(tmp_path / "a.npz", flags=np.ones(2, bool))
    [problem] = edited(tmp_path / "a.npz", "output: {metadata: {general.architecture: mine}}", 1)["problems"]
    assert "bool" in problem["message"]
