"""An input that is damaged, partial or undecodable stops a conversion, and a healthy one does not."""

import json
import pickle
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import gguf
import h5py
import ml_dtypes
import msgpack
import numpy as np
import onnx
import pytest
import tensorstore as ts
import torch
from flax.serialization import msgpack_serialize
from onnx import helper, numpy_helper
from safetensors.numpy import load_file, save_file
from support import convert, listing, messages, refusal, report, run
from torch import nn

pytestmark = [pytest.mark.usefixtures("here"), pytest.mark.filterwarnings("ignore")]

ONES = np.ones(3, "float32")
MARK = struct.pack("<f", 12345.678)


def stop(kind, source, *arguments, output="out.safetensors"):
    """The message of the only kind of problem, which `--allow` turns into a warning."""
    Path(output).unlink(missing_ok=True)
    said = convert(source, output, *arguments, status=1)
    assert {problem["kind"] for problem in said["problems"]} == {kind}
    assert not Path(output).exists()
    assert messages(convert(source, output, *arguments, "--allow", kind), kind)
    return messages(said, kind)


def passes(source, *arguments):
    """The arrays of a conversion that has nothing to warn of."""
    assert convert(source, "out.safetensors", *arguments)["warnings"] == []
    return load_file("out.safetensors")


def rules(*lines):
    Path("recipe.yaml").write_text("tensorgraft: 1\nrules:\n" + "".join(f"  - {line}\n" for line in lines))
    return "--recipe", "recipe.yaml"


def marked(*shape):
    array = np.zeros(shape, "float32")
    array.flat[array.size // 3] = 12345.678
    return array


def damage(path, part=MARK):
    data = bytearray(Path(path).read_bytes())
    data[data.index(part)] ^= 1
    Path(path).write_bytes(data)


def save_zip(kind, array):
    """Writes the file `in`."""
    with open("in", "wb") as file:
        if kind == "torch":
            torch.save({"w": torch.from_numpy(array)}, file)
        elif kind == "torch with NumPy":
            torch.save({"w": array}, file, pickle_protocol=4)
        elif kind == "npz":
            np.savez(file, w=array)
        elif kind == "deflated":
            np.save("w.npy", array)
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=0) as archive:
                archive.write("w.npy")
        else:
            with h5py.File("weights.h5", "w") as weights:
                weights.create_dataset("w", data=array, chunks=True if kind == "keras in chunks" else None)
            with zipfile.ZipFile(file, "w") as archive:
                archive.write("weights.h5", "model.weights.h5")


@pytest.mark.parametrize("shape", [(2, 3), (1100, 4100)])
@pytest.mark.parametrize("kind", ["torch", "torch with NumPy", "npz", "deflated", "keras", "keras in chunks"])
def test_a_failed_checksum_stops_however_the_member_is_read(kind, shape):
    ways = [(), ("--dtype", "bfloat16"), rules("{from: w, ops: [permute: [1, 0]]}")]
    save_zip(kind, marked(*shape))
    for way in ways:
        convert("in", "healthy.safetensors", *way)
    damage("in")
    for way in ways:
        assert "does not match its checksum" in stop("checksum", "in", *way)
    stop("checksum", "in", output="out.pt")
    assert "does not match its checksum" in run("diff", "in", "in", "--json", status=1).stdout


def test_damage_to_what_is_dropped_does_not_stop():
    torch.save({"w": torch.ones(2), "old": torch.from_numpy(marked(4))}, "in")
    damage("in")
    assert list(passes("in", *rules("{drop: old}"))) == ["w"]


def test_views_that_cover_a_storage_together_test_it():
    torch.save(dict(zip("abc", torch.from_numpy(marked(3, 50)), strict=True)), "in")
    damage("in")
    stop("checksum", "in")


def test_a_damaged_pickle_stops():
    torch.save({"weight": torch.ones(2)}, "in")
    damage("in", b"weight")
    assert "data.pkl" in stop("checksum", "in")


def test_a_file_without_checksums_is_healthy():
    torch.serialization.set_crc32_options(False)
    try:
        save_zip("torch", marked(300, 300))
    finally:
        torch.serialization.set_crc32_options(True)
    assert zipfile.ZipFile("in").testzip() is not None
    assert np.array_equal(passes("in")["w"], marked(300, 300))


def save_shards(shards, name="model.safetensors.index.json"):
    """The index puts a key in the first shard that has it."""
    for shard, keys in shards.items():
        save_file(dict.fromkeys(keys, ONES), shard)
    places = {key: shard for shard, keys in reversed(shards.items()) for key in keys}
    Path(name).write_text(json.dumps({"weight_map": places}))
    return name


def test_one_shard_is_not_the_model():
    for name in ("model-00002-of-00002.safetensors", "model-00000-of-00001.safetensors"):
        save_file({"w": ONES}, name)
        assert "one shard" in stop("partial", name)
    save_file({"w": ONES}, "model-00001-of-00001.safetensors")
    passes("model-00001-of-00001.safetensors")
    index = save_shards({"layers-0.safetensors": "a", "layers-1.safetensors": "b"})
    assert index in stop("partial", "layers-1.safetensors")
    assert sorted(passes(index)) == ["a", "b"]


def test_one_keras_shard_is_not_the_model():
    import keras

    model = keras.Sequential([keras.Input((64,)), keras.layers.Dense(64), keras.layers.Dense(64)])
    model.save_weights("m.weights.json", max_shard_size=20_000 / 1024**3)
    assert "max_shard_size" in stop("partial", "m_00001.weights.h5")
    assert "max_shard_size" in refusal("inspect", "m.weights.json")
    model.save_weights("epoch_00001.weights.h5")
    convert("epoch_00001.weights.h5", "out.safetensors")


def save_gguf(path, tensors, matrices=None, **options):
    writer = gguf.GGUFWriter(path, "llama", **options)
    for name, array in tensors.items():
        kind = matrices if array.ndim == 2 else None
        writer.add_tensor(name, gguf.quants.quantize(array, kind) if kind else array, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def test_one_gguf_part_is_not_the_model():
    save_gguf("m.gguf", {"a": ONES, "b": ONES}, split_max_tensors=1)
    assert sorted(passes("m-00002-of-00002.gguf")) == ["a", "b"]
    Path("m-00002-of-00002.gguf").rename("renamed.gguf")
    assert "part 2 of 2" in stop("partial", "renamed.gguf")


ONE_OF_TWO_RANKS = """
import torch, torch.distributed as dist
from torch.distributed._shard import sharded_tensor, sharding_spec
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, init_device_mesh
from torch.testing._internal.distributed.fake_pg import FakeStore

dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=2)
mesh, local = init_device_mesh("cpu", (2,)), torch.arange(6.0).reshape(2, 3)
for name, way in {"shard": Shard(0), "term": Partial(), "copy": Replicate()}.items():
    torch.save({"w": DTensor.from_local(local, mesh, [way]), "b": torch.ones(1)}, name)
for name, ranks in {"sharded": "01", "elsewhere": "1", "here": "0"}.items():
    chunks = sharding_spec.ChunkShardingSpec(0, [f"rank:{rank}/cpu" for rank in ranks])
    torch.save({"w": sharded_tensor.ones(chunks, 4, 3), "b": torch.ones(1)}, name)
"""


def test_one_ranks_part_is_not_the_tensor():
    from torch.distributed.tensor import DTensor

    subprocess.run([sys.executable, "-c", ONE_OF_TWO_RANKS], check=True)
    for name in ("shard", "term", "sharded", "elsewhere"):
        assert "one rank's part" in stop("partial", name)
    assert list(passes("shard", *rules("{drop: w}"))) == ["b"]
    for name, whole in {"copy": np.arange(6).reshape(2, 3), "here": np.ones((4, 3))}.items():
        convert(name, "out.safetensors")
        assert np.array_equal(load_file("out.safetensors")["w"], whole)
    convert("shard", "out.pt", "--allow", "partial", *rules("{from: w, to: v}"))
    kept = torch.load("out.pt", weights_only=False)["v"]
    assert (type(kept), kept.shape) == (DTensor, (4, 3))
    convert("copy", "out.pt", "--dtype", "float64")
    assert torch.equal(torch.load("out.pt")["w"], torch.arange(6.0).reshape(2, 3).double())


def test_a_state_that_was_not_gathered_stops():
    torch.save({"fc.weight": torch.empty(0), "fc.bias": torch.ones(2)}, "in")
    assert "fc.weight" in stop("partial", "in")
    torch.save(torch.ao.quantization.PerChannelMinMaxObserver().state_dict(), "in")
    assert passes("in")["min_val"].shape == (0,)


@pytest.mark.parametrize(
    "save",
    [
        pickle.dump,
        torch.save,
        lambda state, file: torch.save(state, file, _use_new_zipfile_serialization=False),
        lambda state, file: np.save(file, state),
    ],
    ids=["pickle", "torch", "legacy", "npy"],
)
def test_a_second_object_in_one_file_stops(save):
    for name in "ab":
        with open(name, "wb") as file:
            save({name * 9: ONES}, file)
    Path("in").write_bytes(Path("a").read_bytes() + Path("b").read_bytes())
    assert "further weights" in stop("partial", "in")
    Path("in").write_bytes(Path("a").read_bytes() + bytes(100))
    passes("in")


def test_arrays_in_a_row_are_all_read():
    with open("in", "wb") as file:
        for i in range(3):
            np.save(file, ONES * i)
    found = {key: array[0] for key, array in passes("in").items()}
    assert found == {"tensor": 0, "tensor_1": 1, "tensor_2": 2}


def test_an_npz_member_is_an_array_whatever_its_name():
    with zipfile.ZipFile("in", "w") as archive:
        for name in ("a.npy", "b"):
            with archive.open(name, "w") as member:
                np.save(member, ONES)
    assert sorted(passes("in")) == np.load("in").files


def test_absent_chunks_stop_only_a_job_that_needs_them():
    for name in ("w", "moment"):
        metadata = {"chunks": [2], "compressor": None, "fill_value": 0, "shape": [3], "dtype": "<f4"}
        spec = {"driver": "zarr", "kvstore": f"file://{Path.cwd()}/in/{name}", "metadata": metadata}
        ts.open(spec, create=True).result().write(ONES).result()
    Path("in/checkpoint").write_bytes(msgpack.packb({key: f"PLACEHOLDER://{key}" for key in ("w", "moment")}))
    passes("in")
    Path("in/moment/1").unlink()
    assert "'moment/1'" in stop("absent_data", "in")
    passes("in", *rules("{drop: moment}"))


def save_onnx(path, nodes=(), initialisers=(), functions=()):
    onnx.save(
        helper.make_model(helper.make_graph(nodes, "g", [], [], initialisers), functions=functions), path
    )


@pytest.mark.parametrize("kind", ["safetensors", "flax", "pickle", "gguf", "onnx", "npz"])
def test_a_repeated_key_stops(kind):
    arrays = {"first": ONES, "other": ONES * 2}
    if kind == "safetensors":
        # Any other would leave a gap, for which the file is refused.
        save_file({"first": ONES[:0], "other": ONES}, "in")
    elif kind == "gguf":
        save_gguf("in", arrays)
    elif kind == "onnx":
        save_onnx("in", initialisers=[numpy_helper.from_array(array, name) for name, array in arrays.items()])
    elif kind == "npz":
        with open("in", "wb") as file:
            np.savez(file, **arrays)
    else:
        Path("in").write_bytes((msgpack_serialize if kind == "flax" else pickle.dumps)(arrays))
    Path("in").write_bytes(Path("in").read_bytes().replace(b"other", b"first"))
    assert "first" in stop("duplicate_key", "in")


def test_keys_that_only_print_alike_are_not_repeated():
    torch.save({1: torch.ones(1), "1": torch.ones(1)}, "in")
    convert("in", "out.pt")


def test_what_an_index_does_not_tell():
    index = save_shards({"1.safetensors": "ab", "2.safetensors": "bc"})
    assert "b in 2.safetensors" in stop("duplicate_key", index)
    save_file({"c": ONES, "unlisted": ONES}, "2.safetensors")
    convert(index, "out.safetensors")
    assert sorted(load_file("out.safetensors")) == ["a", "b", "c", "unlisted"]


@pytest.mark.parametrize("text", ["", "{}", '{"weight_map": {"a": "model-0', "\0" * 50])
def test_an_unreadable_index_is_named(text):
    index = save_shards({f"model-0000{i}-of-00002.safetensors": key for i, key in enumerate("ab", 1)})
    Path(index).write_text(text)
    assert f"{index}: " in refusal("inspect", ".")
    torch.save({"stale": torch.ones(1)}, "pytorch_model.bin")
    assert f"{index}: " in refusal("inspect", ".")


def test_what_a_folder_passes_over(monkeypatch):
    Path("in").mkdir()
    Path("in/config.json").write_text("{}")
    save_file({"w": ONES}, "in/model.safetensors")
    for name in ("pytorch_model.bin", "optimizer.pt", "training_args.bin"):
        torch.save({"w": torch.ones(3)}, f"in/{name}")
    passes("in")
    with monkeypatch.context() as inside:
        inside.chdir("in")
        save_shards({"1.safetensors": "a", "2.safetensors": "b"})
    assert "model.safetensors.index.json" in stop("ambiguous", "in")
    for shard in "12":
        Path(f"in/{shard}.safetensors").unlink()
    passes("in")
    save_file({"lora_A": ONES}, "in/adapter_model.safetensors")
    assert "adapter_model.safetensors" in stop("ambiguous", "in")
    passes("in/model.safetensors")


def test_a_guessed_dtype_stops():
    np.savez("in.npz", w=np.ones(2, ml_dtypes.float8_e4m3fnuz))
    assert "float8_e4m3fn" in stop("guessed_dtype", "in.npz")


def save_undecodable(kind):
    """Writes the file `in`, and returns the extension of an output that keeps its `w`, if there is one."""
    if kind == "Q1_0":
        writer = gguf.GGUFWriter("in", "llama")
        writer.add_tensor("b", ONES)
        writer.add_tensor("w", np.ones((2, 18), "uint8"), raw_dtype=gguf.GGMLQuantizationType.Q1_0)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return None
    if kind == "int4":
        Path("in").write_bytes(msgpack_serialize({"b": ONES, "w": np.ones(4, ml_dtypes.int4)}))
        return "msgpack"
    if kind == "ragged":
        with open("in", "wb") as file:
            np.savez(file, b=ONES, w=np.array([ONES, ONES[:2]], object))
        return "npz"
    if kind in ("storage", "attached"):
        weight = torch.ones(2)
        weight.scale = torch.ones(1)
        torch.save({"b": torch.ones(3), "w": weight.storage() if kind == "storage" else weight}, "in")
        return "pt"
    with h5py.File("in", "w") as file:
        file["b"] = ONES
        if kind == "link":
            file["w"] = h5py.ExternalLink("other.h5", "/w")
        elif kind == "virtual":
            file.create_virtual_dataset("w", h5py.VirtualLayout((3,), "f4"))
        else:
            options = (
                {"compression": 300, "allow_unknown_filter": True}
                if kind == "filter"
                else {"external": [("raw", 0, 12)]}
            )
            file.create_dataset("w", data=ONES, **options)
    return "h5" if kind in ("link", "filter") else None


@pytest.mark.parametrize(
    "kind", ["Q1_0", "int4", "ragged", "storage", "attached", "filter", "external", "link", "virtual"]
)
def test_undecodable_weights_stop_every_output_that_lacks_them(kind):
    keeper = save_undecodable(kind)
    for extension in ("safetensors", "pt", "npz", "msgpack", "h5"):
        if extension == keeper:
            assert not messages(convert("in", f"out.{extension}"), "left_out")
        else:
            assert "'w'" in stop("left_out", "in", output=f"out.{extension}")
    convert("in", "out.safetensors", *rules("{drop: w}"))


def test_weights_inside_a_modules_objects_stop():
    model = torch.ao.quantization.quantize_dynamic(nn.Sequential(nn.Linear(2, 2), nn.LayerNorm(2)))
    torch.save(model, "in")
    assert "0._packed_params._packed_params" in stop("left_out", "in")
    convert("in", "out.pt")
    assert torch.equal(torch.load("out.pt", weights_only=False)(torch.eye(2)), model(torch.eye(2)))

    model = nn.Linear(2, 2)
    model.grid = [torch.ones(1)]
    torch.save(model, "in")
    convert("in", "out.safetensors")
    model.unregistered = [nn.Linear(2, 2), model.weight]
    torch.save(model, "in")
    assert "'unregistered'" in stop("left_out", "in")
    convert("in", "out.pt", "--dtype", "float64")
    back = torch.load("out.pt", weights_only=False)
    assert back.unregistered[1] is back.weight


def test_the_constants_of_an_onnx_function_are_read():
    given = helper.make_node("Constant", [], ["given"])
    given.attribute.append(helper.make_attribute_ref("value_float", onnx.AttributeProto.FLOAT))
    given.attribute[0].ref_attr_name = "alpha"
    nodes = [helper.make_node("Constant", [], ["w"], value=numpy_helper.from_array(ONES)), given]
    save_onnx("in", functions=[helper.make_function("local", "Block", [], ["w"], nodes, [])])
    assert list(listing("in")) == ["local.Block/w"]
    assert report("inspect", "in")["warnings"] == []
