"""Orbax and T5X folders, judged by Orbax and TensorStore."""

import json
import shutil

import msgpack
import numpy as np
import orbax.checkpoint as ocp
import pytest
import tensorstore as ts
from arrays import FLOAT8_DTYPES, NUMPY_DTYPES, assert_same_arrays, random_array, restored
from flax.serialization import msgpack_serialize
from support import listing, refusal, report

LITTLE = {"name": "bytes", "configuration": {"endian": "little"}}
BIG = {"name": "bytes", "configuration": {"endian": "big"}}


def save(path, tree, save_args=None, **options):
    with ocp.Checkpointer(ocp.PyTreeCheckpointHandler(**options)) as checkpointer:
        checkpointer.save(path, args=ocp.args.PyTreeSave(tree, save_args=save_args))
    return path


def save_zarr(folder, name, array, driver="zarr", kvstore=None, **metadata):
    """Writes an array with TensorStore, and returns its stand-in for the file `checkpoint`."""
    kvstore = kvstore or {"driver": "file", "path": f"{folder}/"}
    spec = {"driver": driver, "kvstore": kvstore, "path": name, "metadata": metadata}
    ts.open(spec, create=True, dtype=array.dtype, shape=array.shape).result().write(array).result()
    return f"PLACEHOLDER://{name}"


def grid(*sizes):
    return {"name": "regular", "configuration": {"chunk_shape": sizes}}


@pytest.mark.parametrize("zarr3", [False, True])
@pytest.mark.parametrize("ocdbt", [False, True])
def test_every_dtype_and_leaf(tmp_path, ocdbt, zarr3):
    import jax

    tree = {
        "params": {name: random_array(name) for name in [*NUMPY_DTYPES, "bfloat16", *FLOAT8_DTYPES[:-1]]},
        "a.dotted key": [random_array("float32", (seed + 1,), seed) for seed in range(12)],
        "chunked": random_array("float32", (24, 10, 18)),
        "jax": {"scalar": jax.numpy.array(2.5), "zeros": jax.numpy.zeros((4, 4))},
        "plain": {"step": 7, "rate": 0.5, "name": "vit", "nothing": None, "map": {}, "list": []},
    }
    save_args = jax.tree.map(lambda _: ocp.SaveArgs(chunk_byte_size=1 << 20), tree)
    save_args["chunked"] = ocp.SaveArgs(chunk_byte_size=1200)
    source = save(tmp_path / "checkpoint_1", tree, save_args, use_ocdbt=ocdbt, use_zarr3=zarr3)
    loaded = restored(source, tmp_path)
    assert_same_arrays(loaded, tree)
    assert loaded["plain"] == tree["plain"] and isinstance(loaded["a.dotted key"], list)
    assert report("inspect", source)["format"] == "orbax"


def test_a_chunk_larger_than_the_cache(tmp_path):
    tree = {"embedding": np.arange(3000 * 3001, dtype="int32").reshape(3000, 3001)}
    assert_same_arrays(restored(save(tmp_path / "big", tree), tmp_path), tree)


def test_zarr_layouts(tmp_path):
    array = random_array("float32", (7, 9, 5))
    array[:4, :4] = 1.5
    zstd, turn = {"name": "zstd"}, {"name": "transpose", "configuration": {"order": [1, 2, 0]}}

    filled = {"data_type": "float32", "fill_value": 1.5}

    def shards(place):
        settings = {"chunk_shape": [2, 4, 3], "codecs": [turn, LITTLE, zstd], "index_location": place}
        codecs = [{"name": "sharding_indexed", "configuration": settings}]
        return {"driver": "zarr3", "chunk_grid": grid(4, 8, 6), "codecs": codecs, **filled}

    version2 = {"chunks": [4, 4, 3], "dtype": "<f4", "fill_value": 1.5}
    version3 = {"driver": "zarr3", "chunk_grid": grid(4, 4, 3)}
    layouts = {
        "raw": {**version2, "compressor": None, "dimension_separator": "/"},
        "fortran": {**version2, "compressor": {"id": "zlib"}, "order": "F", "dtype": ">f4"},
        "gzip": {**version3, "codecs": [turn, turn, BIG, {"name": "gzip"}, {"name": "crc32c"}]},
        "old_names": {**version3, "codecs": [LITTLE], "chunk_key_encoding": {"name": "v2"}},
        "index_first": shards("start"),
        "index_last": shards("end"),
        "blosc": {"compressor": {"id": "blosc"}},
    }
    tree = {name: save_zarr(tmp_path, name, array, **layout) for name, layout in layouts.items()}
    (tmp_path / "checkpoint").write_bytes(msgpack.packb(tree))
    assert listing(tmp_path)["blosc"]["stored_as"] == "float32 in blosc"
    assert "'raw/0/0/0'" in str(report("inspect", tmp_path)["warnings"])
    loaded = restored(tmp_path, tmp_path, "--allow", "absent_data", "--allow", "left_out")
    assert_same_arrays(loaded, {name: array for name in layouts if name != "blosc"})


def test_a_database_with_inner_nodes_and_several_versions(tmp_path):
    config = {"max_decoded_node_bytes": 300, "max_inline_value_bytes": 20, "version_tree_arity_log2": 2}
    kvstore = {"driver": "ocdbt", "base": f"file://{tmp_path}/", "config": config}
    arrays = {f"layer_{i}": random_array("int16", (9, 8), i) for i in range(12)}
    tree = {
        name: save_zarr(tmp_path, name, array, kvstore=kvstore, chunks=[2, 4], compressor=None)
        for name, array in arrays.items()
    }
    (tmp_path / "checkpoint").write_bytes(msgpack.packb(tree))
    manifest = ts.ocdbt.dump(ts.KvStore.open(f"file://{tmp_path}/").result()).result()
    assert manifest["versions"][-1]["root_height"] >= 2
    assert_same_arrays(restored(tmp_path, tmp_path), arrays)


def test_a_managers_folder_and_its_steps(tmp_path):
    state, average = {"w": random_array("float32")}, {"w": random_array("float32", seed=1)}
    items = {"state": ocp.args.StandardSave(state), "config": ocp.args.JsonSave({"depth": 2})}
    with ocp.CheckpointManager(tmp_path / "run") as manager:
        manager.save(5, args=ocp.args.Composite(**items))
        manager.wait_until_finished()
        assert_same_arrays(restored(tmp_path / "run", tmp_path), state)
        manager.save(10, args=ocp.args.Composite(**items, ema=ocp.args.StandardSave(average)))
    assert "several checkpoints, so name one: 5" in refusal("inspect", tmp_path / "run")
    assert_same_arrays(restored(tmp_path / "run/10", tmp_path), {"state": state, "ema": average})
    assert json.loads(report("inspect", tmp_path / "run/5")["metadata"]["config"]) == {"depth": 2}


def test_t5x(tmp_path):
    kernel, scale, inline = random_array("float32", (6, 8)), random_array("bfloat16", 8), np.arange(3)

    def spec(name, array):
        metadata = {"chunks": [4] * array.ndim, "compressor": {"id": "gzip"}, "shape": list(array.shape)}
        save_zarr(tmp_path, name, array, **metadata)
        return {"driver": "zarr", "kvstore": {"driver": "gfile", "path": name}, "metadata": metadata}

    weights = {"kernel": spec("target.kernel", kernel), "scale": spec("target.scale", scale.view("uint16"))}
    state = {
        "version": 3,
        "optimizer": {"target": {**weights, "inline": inline}, "state": {"step": np.int32(1)}},
    }
    (tmp_path / "checkpoint").write_bytes(msgpack_serialize(state))
    for source in (tmp_path, tmp_path / "checkpoint"):
        found = report("inspect", source)
        assert (found["format"], found["root"]) == ("t5x", "optimizer/target")
        loaded = restored(source, tmp_path)["optimizer"]["target"]
        assert_same_arrays(loaded, {"kernel": kernel, "scale": scale, "inline": inline})


def test_a_flax_file_with_its_arrays_beside_it(tmp_path):
    kernel = random_array("float32")
    save_zarr(tmp_path, "checkpoint_3_gda/params/kernel", kernel, compressor={"id": "zstd"})
    (tmp_path / "checkpoint_3").write_bytes(
        msgpack.packb({"params": {"kernel": "//GDAPlaceholder:params/kernel"}})
    )
    assert_same_arrays(restored(tmp_path / "checkpoint_3", tmp_path), {"params": {"kernel": kernel}})


def test_an_incomplete_copy_never_reads_as_zeros(tmp_path):
    tree = {"w": random_array("float32", (64, 64))}
    plain = save(tmp_path / "plain", tree, use_ocdbt=False)
    (plain / "w/0.0").write_bytes((plain / "w/0.0").read_bytes()[:-9])
    assert "cut off" in refusal("convert", plain, "-o", tmp_path / "out.msgpack")
    (plain / "w/0.0").unlink()
    assert "the chunk 'w/0.0' is missing" in refusal("inspect", plain)

    database = save(tmp_path / "database", tree)
    shutil.rmtree(database / "ocdbt.process_0")
    assert "is missing" in refusal("inspect", database)
    (database / "manifest.ocdbt").unlink()
    assert "'manifest.ocdbt' is missing" in refusal("inspect", database)


def test_an_array_cannot_lie_outside_the_folder(tmp_path):
    save_zarr(tmp_path, "outside", random_array("float32"), compressor=None)
    (tmp_path / "model").mkdir()
    (tmp_path / "model/checkpoint").write_bytes(msgpack.packb({"w": "PLACEHOLDER://../outside"}))
    assert "leads out" in refusal("inspect", tmp_path / "model")


@pytest.mark.parametrize(
    ("name", "item", "driver"), [("v0_direct", "", "zarr"), ("v1_composite", "state", "zarr3")]
)
def test_orbax_samples(samples, tmp_path, name, item, driver):
    source = samples / "google__orbax" / name

    def read(path):
        kvstore = {"driver": "ocdbt", "base": f"file://{source / item}/", "path": path}
        return ts.open({"driver": driver, "kvstore": kvstore}).result().read().result()

    assert_same_arrays(restored(source, tmp_path), {"a": read("a"), "b/c": read("b.c")})


def test_t5x_samples(samples, tmp_path):
    source = samples / "google-research__t5x/tiny_t5_checkpoint_1"
    expected = {}
    for name, spec in msgpack.unpackb((source / "checkpoint").read_bytes())["optimizer"]["state"][
        "param_states"
    ].items():
        spec["kvstore"] = {"driver": "file", "path": f"{source}/{spec['kvstore']['path']}"}
        array = ts.open(spec, open=True, assume_metadata=True).result()
        expected[f"optimizer/state/param_states/{name}"] = array.read().result()
    assert_same_arrays(restored(source, tmp_path), expected)
    assert "'.zarray' or 'zarr.json' is missing" in refusal(
        "inspect", samples / "google-research__t5x/tiny_orbax_1"
    )


@pytest.mark.parametrize(
    "tree",
    [
        {"data/name": "a", "data/split": "b", "x~1y": "c", "z~0": "d", "n/0": "e", "w": np.ones(2)},
        {"only": "text"},
        {"only": None},
    ],
)
def test_healthy_strings_and_trees_without_arrays(tmp_path, tree):
    values = {key: value for key, value in tree.items() if key != "w"}
    assert report("inspect", save(tmp_path / "in", tree))["values"] == values


def test_an_array_without_a_name(tmp_path):
    array = random_array("float32")
    assert_same_arrays(restored(save(tmp_path / "bare", array), tmp_path), {"tensor": array})
    assert_same_arrays(restored(save(tmp_path / "empty", {"": array}), tmp_path), {"": array})
