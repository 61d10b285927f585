"""TensorFlow checkpoints and TFLite models, judged by what TensorFlow reads from the files that it wrote."""

import importlib.util
import itertools
import os
import shutil
import struct
import subprocess
import sys

import numpy as np
import pytest
from arrays import assert_same_arrays, flatten, restored
from flax.serialization import msgpack_restore
from mock_hub import NAME
from safetensors.numpy import load_file
from support import PROJECT, convert, listing, messages, peak_bytes_of, refusal, report

DATA = PROJECT / "tests" / "data" / "tensorflow"
SLOTS = {f"encoder/dense/kernel/{x}": f"optimizer/slots/{x}/encoder/dense/kernel" for x in ("Adam", "Adam_1")}


@pytest.fixture(scope="module", params=["stored", pytest.param("fresh", marks=pytest.mark.peers)])
def made(request, tmp_path_factory):
    if request.param == "stored":
        return DATA
    if not importlib.util.find_spec("tensorflow"):
        pytest.skip("TensorFlow is not installed")
    folder = tmp_path_factory.mktemp("tensorflow")
    subprocess.run(
        [sys.executable, DATA / "make.py", folder],
        check=True,
        env=os.environ | {"KERAS_BACKEND": "tensorflow"},
    )
    return folder


def expected(folder, name, renames=None):
    arrays = msgpack_restore((folder / "expected" / f"{name}.msgpack").read_bytes())
    return {(renames or {}).get(key, key): array for key, array in arrays.items()}


@pytest.mark.parametrize("name", ["", "model.ckpt", "model.ckpt.index", "model.ckpt.data-00000-of-00001"])
def test_variables_by_name_and_in_slices(made, tmp_path, name):
    assert_same_arrays(restored(made / "named" / name, tmp_path), expected(made, "named", SLOTS))


def test_an_index_compressed_with_snappy(made, tmp_path):
    assert_same_arrays(restored(made / "snappy", tmp_path), expected(made, "snappy", SLOTS))


def test_objects_of_every_dtype(made, tmp_path):
    assert_same_arrays(restored(made / "objects", tmp_path), expected(made, "objects"))
    found = report("inspect", made / "objects")
    assert (found["format"], found["values"]) == ("tensorflow", {"kinds/text": "imagenet"})


def test_the_model_is_found_beside_its_optimizer(made, tmp_path):
    convert(made / "training", tmp_path / "out.safetensors")
    arrays = expected(made, "training")
    assert_same_arrays(
        load_file(tmp_path / "out.safetensors"), {x: arrays[f"model/{x}"] for x in ("kernel", "bias")}
    )
    slot = flatten(restored(made / "training", tmp_path))["optimizer/slots/m/model/kernel"]
    assert np.array_equal(slot, arrays["model/kernel/.OPTIMIZER_SLOT/optimizer/m"])


def test_weights_that_were_saved_by_way_of_the_optimizer_are_the_models(made, tmp_path):
    convert(made / "keras", tmp_path / "out.safetensors")
    written = load_file(tmp_path / "out.safetensors")
    assert all(key.startswith("_functional/_operations/") for key in written)
    assert_same_arrays(
        {key.split("/")[-1].lstrip("_"): x for key, x in written.items()}, expected(made, "keras")
    )


def test_a_variable_across_data_files(made, tmp_path):
    assert len(list((made / "sharded").glob("*.data-*"))) > 1
    assert_same_arrays(restored(made / "sharded", tmp_path), expected(made, "sharded"))


@pytest.mark.parametrize("name", ["", "saved_model.pb", "variables"])
def test_saved_model(made, tmp_path, name):
    names = {"variables/0": "dense/kernel", "variables/1": "dense/bias", "a..b.Sc": "a.b/c"}
    assert_same_arrays(restored(made / "saved_model" / name, tmp_path), expected(made, "saved_model", names))


def test_the_checksum_of_a_tensor_that_is_read_in_pieces(made, tmp_path):
    """Its data file is too large to keep, and is made again here."""
    shutil.copy(made / "long" / "ckpt.index", tmp_path)
    values, data = np.arange(3_000_001, dtype="int32"), tmp_path / "ckpt.data-00000-of-00001"
    values.tofile(data)
    assert_same_arrays(restored(tmp_path / "ckpt", tmp_path), {"steps": values})
    flip(data, 5_000_000)
    assert "'steps'" in messages(convert(tmp_path / "ckpt", tmp_path / "out.npz", status=1), "checksum")


def test_a_graph_alone_is_not_called_damaged(tmp_path):
    shutil.copy(DATA / "saved_model" / "saved_model.pb", tmp_path)
    assert "graph of a SavedModel, with no variables/variables.index" in refusal("inspect", tmp_path)


def flip(path, offset):
    content = bytearray(path.read_bytes())
    content[offset] ^= 1
    path.write_bytes(content)


def test_accidents(tmp_path):
    folder = shutil.copytree(DATA / "sharded", tmp_path / "in")
    data = max(folder.glob("*.data-*"), key=lambda path: path.stat().st_size)
    flip(data, 100)
    assert "'model/kernel" in messages(convert(folder, tmp_path / "out.npz", status=1), "checksum")
    assert not (tmp_path / "out.npz").exists()
    data.write_bytes(data.read_bytes()[:100])
    assert data.name in refusal("inspect", folder)
    data.unlink()
    assert f"'{data.name}' is missing" in refusal("inspect", folder)
    index = folder / "ckpt.index"
    flip(index, 20)
    assert "does not match its checksum" in refusal("inspect", folder)
    index.write_bytes(index.read_bytes()[:-1])
    assert "cut off" in refusal("inspect", folder)
    index.unlink()
    assert "'ckpt.index', is missing" in refusal("inspect", next(folder.glob("*.data-*")))


@pytest.mark.parametrize("name", ["float", "half", "int8", "built"])
def test_tflite(made, tmp_path, name):
    convert(made / f"{name}.tflite", tmp_path / "out.npz")
    assert_same_arrays(dict(np.load(tmp_path / "out.npz")), expected(made, f"{name}.tflite"))


def test_tflite_that_the_converter_made_sparse(made, tmp_path):
    (key,) = (
        key for key, tensor in listing(made / "pruned.tflite").items() if tensor.get("stored_as") == "sparse"
    )
    convert(made / "pruned.tflite", tmp_path / "out.npz")
    assert np.array_equal(np.load(tmp_path / "out.npz")[key], expected(made, "pruned.tflite")["kernel"])


def test_tflite_never_gives_quantised_integers_as_weights(made, tmp_path):
    found = listing(made / "int8.tflite").values()
    assert {(x["dtype"], x.get("stored_as")) for x in found if len(x["shape"]) > 1} == {
        ("float32", "quantised int8")
    }
    assert {x["dtype"] for x in listing(made / "undecodable.tflite").values()} == {"opaque"}
    said = messages(convert(made / "undecodable.tflite", tmp_path / "out.npz", status=1), "left_out")
    assert all(f"'{name}'" in said for name in ("blocks", "range", "shuffled", "compiled"))


def test_tflite_with_buffers_after_the_model(made, tmp_path):
    convert(made / "outside.tflite", tmp_path / "out.npz")
    assert_same_arrays(dict(np.load(tmp_path / "out.npz")), expected(made, "outside.tflite"))


def test_a_cut_off_tflite_model_is_refused(tmp_path):
    (tmp_path / "in").write_bytes((DATA / "float.tflite").read_bytes()[:600])
    assert "cut off" in refusal("inspect", tmp_path / "in")


def tflite_of(count, size):
    """A model with that many uint8 tensors, each of which has its own table before its zeros."""

    def table(fields):
        """All of 4 bytes, behind their vtable."""
        vtable = struct.pack("<8H", 16, 28, *(4 + 4 * i if i in fields else 0 for i in range(6)))
        return vtable + struct.pack("<7i", 16, *(fields.get(i, 0) for i in range(6)))

    def vector(items):
        """Of tables, each with what it points to."""
        starts = itertools.accumulate(map(len, items[:-1]), initial=4 * len(items) + 16)
        return struct.pack(
            f"<{len(items) + 1}I", len(items), *(at - 4 * i for i, at in enumerate(starts))
        ) + b"".join(items)

    # A pointer in field i counts from itself, so 24 - 4 i leads behind its table.
    tensors = [table({0: 24, 1: 3, 2: i}) + struct.pack("<2i", 1, size) for i in range(count)]
    subgraphs = vector([table({0: 24}) + vector(tensors)])
    buffers = vector([table({0: 24}) + struct.pack("<I", size) + bytes(size)] * count)
    return (
        struct.pack("<I4s", 24, b"TFL3") + table({0: 3, 2: 16, 4: 8 + len(subgraphs)}) + subgraphs + buffers
    )


def test_listing_a_tflite_model_fetches_no_weights(mock):
    mock.commit({"m.tflite": tflite_of(20, 2_000_000)})
    assert [tensor["shape"] for tensor in listing(f"hf://{NAME}/m.tflite").values()] == [[2_000_000]] * 20
    assert mock.sent() < 300_000


def test_tflite_tables_all_over_a_file_are_not_held_together(tmp_path):
    for name, size in (("dense", 4), ("spread", 4096)):
        (tmp_path / name).write_bytes(tflite_of(30_000, size))
    assert len(listing(tmp_path / "spread")) == 30_000
    assert peak_bytes_of("inspect", tmp_path / "spread") < peak_bytes_of("inspect", tmp_path / "dense") + 50e6
