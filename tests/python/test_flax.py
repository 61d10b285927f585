"""Flax msgpack, judged by flax.serialization; and the JSON of `inspect` as a target."""

import argparse
import json

import msgpack
import numpy as np
import pytest
from arrays import FLOAT8_DTYPES, NUMPY_DTYPES, assert_same_arrays, random_array, restored
from flax import serialization
from support import convert, listing, messages, refusal, report, run


def save(path, tree):
    path.write_bytes(serialization.msgpack_serialize(tree, in_place=True))
    return path


def test_every_dtype_reaches_safetensors(tmp_path):
    from safetensors import deserialize

    names = [name for name in [*NUMPY_DTYPES, "bfloat16", *FLOAT8_DTYPES] if name != "complex128"]
    arrays = {name: random_array(name) for name in names}
    source = save(tmp_path / "model", arrays)
    assert {key: t["dtype"] for key, t in listing(source).items()} == {name: name for name in names}
    convert(source, tmp_path / "out.safetensors")
    written = dict(deserialize((tmp_path / "out.safetensors").read_bytes()))
    assert {k: bytes(t["data"]) for k, t in written.items()} == {k: a.tobytes() for k, a in arrays.items()}


def test_writing_back_gives_the_same_bytes(tmp_path):
    from orbax.checkpoint import msgpack_utils

    tree = {
        "z": {"a/b": random_array("complex128"), "scalar": np.array(2.5), "none": np.zeros((0, 3), "int8")},
        "int4": np.arange(6).astype("int4"),
        "text": np.array(["ab", "c"]),
        "keys": {3: random_array("bfloat16"), -70000: None, b"bytes": 1, 2.5: 2},
        "list": [random_array("float16"), [1, 2.0], {}],
        "tuple": (random_array("uint8"), ("é", True)),
        "plain": {
            "big": 2**64 - 1,
            "real": 1.0,
            "nan": float("nan"),
            "bytes": b"\xff\0",
            "long": "x" * 70000,
        },
        "numpy": {"step": np.int32(7), "rate": np.float32(0.5), "flag": np.True_, "complex": 1 - 2j},
        "empty": {},
    }
    source = tmp_path / "state"
    source.write_bytes(msgpack_utils.msgpack_serialize(tree, in_place=True))
    result = convert(source, tmp_path / "out.msgpack", "--root", "/")
    assert (tmp_path / "out.msgpack").read_bytes() == source.read_bytes()
    assert result["warnings"] == []
    values = report("inspect", source)["values"]
    assert [values[f"numpy/{name}"] for name in tree["numpy"]] == [7, 0.5, True, "(1-2j)"]
    assert listing(source)["int4"] == {"key": "int4", "dtype": "opaque", "shape": [6], "stored_as": "int4"}


def test_chunked_arrays_are_joined_in_numeric_order(tmp_path, monkeypatch):
    monkeypatch.setattr(serialization, "MAX_CHUNK_SIZE", 40)
    arrays = {"embedding": random_array("float32", (13, 11))}
    stored = msgpack.unpackb(serialization.msgpack_serialize(arrays))
    stored["embedding"]["chunks"] = dict(sorted(stored["embedding"]["chunks"].items()))
    (tmp_path / "model").write_bytes(msgpack.packb(stored))
    assert_same_arrays(restored(tmp_path / "model", tmp_path), arrays)


@pytest.mark.large
def test_an_array_past_1_gib_is_written_in_chunks(tmp_path):
    array = np.lib.format.open_memmap(tmp_path / "big.npy", "w+", "uint32", (260, 1 << 20))
    array[:, ::4099] = np.arange(260)[:, None] + 1
    array.flush()
    convert(tmp_path / "big.npy", tmp_path / "big.msgpack")
    assert listing(tmp_path / "big.msgpack")["tensor"]["shape"] == list(array.shape)
    loaded = serialization.msgpack_restore((tmp_path / "big.msgpack").read_bytes())["tensor"]
    assert all(np.array_equal(a, b) for a, b in zip(loaded, array, strict=True))


@pytest.mark.parametrize("root", ["params", "optimizer/target", "optimizer/target/params"])
def test_a_scenic_state_is_a_target_that_keeps_its_structure(tmp_path, root):
    def state(seed):
        tree = {
            "Dense_0": {"kernel": random_array("float32", seed=seed), "bias": np.full(5, seed, "float32")}
        }
        for name in reversed(root.split("/")):
            tree = {name: tree}
        rest = {"opt_state": {"0": {"count": np.array(seed)}, "1": {}}, "model_state": {}, "metadata": None}
        return {"global_step": seed, **tree, **rest, "rng": np.array([0, seed], "uint32")}

    source, target = save(tmp_path / "checkpoint_1", state(1)), save(tmp_path / "checkpoint_2", state(2))
    assert report("inspect", source)["root"] == root
    convert(source, tmp_path / "out.msgpack", "--target", target)
    loaded = serialization.from_bytes(state(0), (tmp_path / "out.msgpack").read_bytes())
    top = root.split("/")[0]
    assert_same_arrays(loaded, {**state(2), top: state(1)[top]})
    assert loaded["global_step"] == 2


def test_what_flax_cannot_hold_is_reported(tmp_path):
    import torch

    weight = torch.arange(6.0)
    state = {"a": weight, "b": weight, "args": argparse.Namespace(lr=0.5), "betas": (0.9, 1.0), "f": len}
    torch.save(state, tmp_path / "in.pt")
    result = convert(tmp_path / "in.pt", tmp_path / "out.msgpack", "--root", "/")
    assert "'b'" in messages(result, "untied")
    assert "'args'" in messages(result, "changed") and "'betas'" in messages(result, "changed")
    assert "'f'" in messages(result, "left_out")
    loaded = serialization.msgpack_restore((tmp_path / "out.msgpack").read_bytes())
    assert_same_arrays(loaded, {"a": weight.numpy(), "b": weight.numpy()})
    assert repr((loaded["args"], loaded["betas"])) == "({'lr': 0.5}, [0.9, 1.0])"

    torch.save({"z": torch.zeros(2, dtype=torch.uint8).view(torch.float4_e2m1fn_x2)}, tmp_path / "in.pt")
    assert "'z'" in messages(convert(tmp_path / "in.pt", tmp_path / "z.msgpack", status=1), "unsupported")


def test_a_cut_off_file_names_the_tensor(tmp_path):
    source = save(tmp_path / "model", {"params": {"kernel": random_array("float32", (64, 64))}})
    source.write_bytes(source.read_bytes()[:-1])
    assert "'params/kernel'" in refusal("inspect", source) and "cut off" in refusal("inspect", source)


def test_sample(samples, tmp_path):
    source = samples / "lanl__scico-data/dncnn6N.mpk"
    assert_same_arrays(restored(source, tmp_path), serialization.msgpack_restore(source.read_bytes()))
    assert report("inspect", source)["root"] == "/"


def test_the_json_of_inspect_is_a_target(tmp_path):
    kernel, bias = random_array("float32"), random_array("float32", (5,))
    source = save(tmp_path / "source", {"dense": {"bias": bias, "kernel": kernel}})
    wanted = {"dense": {"kernel": kernel.astype("bfloat16"), "bias": bias}}
    target = save(tmp_path / "target", {"params": wanted, "step": 3, "model_state": {}})
    (tmp_path / "shapes").write_text(run("inspect", target, "--json").stdout)
    assert listing(tmp_path / "shapes") == listing(target)
    convert(source, tmp_path / "out.msgpack", "--target", tmp_path / "shapes")
    assert (tmp_path / "out.msgpack").read_bytes() == target.read_bytes()
    assert convert(tmp_path / "shapes", tmp_path / "none.msgpack", status=1)["problems"]


def test_shapes_written_by_hand(tmp_path):
    def shapes(*tensors):
        (tmp_path / "shapes.json").write_text(json.dumps({"tensors": tensors}))
        return tmp_path / "shapes.json"

    entry = {"key": "a/b", "dtype": "bf16", "shape": [2, 3]}
    found = report("inspect", shapes(entry))
    assert (found["format"], found["nests"], found["order_has_meaning"]) == ("shapes", True, True)
    assert found["tensors"] == [{**entry, "dtype": "bfloat16"}]
    assert "entry 2 of 'tensors'" in refusal("inspect", shapes(entry, {**entry, "key": "c", "shape": [-1]}))
    assert "'a/b' is listed twice" in refusal("inspect", shapes(entry, entry))


def test_a_file_that_starts_with_json_text(tmp_path):
    tree = {
        "args": '{"model": "vit_base_patch16", "dtype": "float32"}',
        "params": {"w": random_array("float32")},
    }
    (tmp_path / "in").write_bytes(serialization.to_bytes(tree))
    assert_same_arrays(restored(tmp_path / "in", tmp_path), tree)
