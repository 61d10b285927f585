"""HDF5 and Keras files, judged by h5py and Keras."""

import io
import subprocess
import zipfile

import h5py
import numpy as np
import pytest
from arrays import NUMPY_DTYPES, assert_same_arrays, random_array, restored
from flax.serialization import msgpack_serialize
from support import BIN, convert, listing, messages, refusal, report


def numbers_in(source):
    found = {}

    def visit(key, item):
        if isinstance(item, h5py.Dataset) and item.shape is not None and item.dtype.kind in "biufc":
            found[key] = item[...]

    with h5py.File(source) as file:
        file.visititems(visit)
    return found


def everything_in(item):
    """Types, values and attributes, in h5py's order, in a form that can be compared."""
    attributes = [(name, item.attrs.get_id(name).dtype, repr(item.attrs[name])) for name in item.attrs]
    if isinstance(item, h5py.Group):
        links = {name: item.get(name, getlink=True) for name in item}
        return attributes, [
            (name, everything_in(item[name]) if isinstance(link, h5py.HardLink) else repr(link))
            for name, link in links.items()
        ]
    return (
        attributes,
        item.dtype,
        item.dtype.metadata,
        repr(item[()]) if isinstance(item, h5py.Dataset) else None,
    )


def keras_model(seed, dtype="float32"):
    import keras

    keras.utils.set_random_seed(seed)
    layers = [
        keras.layers.Conv1D(4, 2, name="z_first", bias_initializer="normal", dtype=dtype),
        keras.layers.BatchNormalization(moving_mean_initializer="normal", dtype=dtype),
        keras.layers.Dense(3, name="a_last", dtype=dtype),
    ]
    layers[1].name = "norm"
    return keras.Sequential([keras.Input((5, 2)), *layers], name="model")


@pytest.mark.parametrize("options", [{}, {"libver": ("v110", "v110")}, {"userblock_size": 1024}])
def test_every_dtype_and_layout(tmp_path, options):
    source, array = tmp_path / "model", random_array("float32", (37, 11, 23))
    with h5py.File(source, "w", **options) as file:
        for name in NUMPY_DTYPES:
            file[f"little/{name}"] = random_array(name)
            file[f"big/{name}"] = random_array(np.dtype(name).newbyteorder(">"))
        file["scalar"], file["empty"] = np.float32(2.5), np.zeros((0, 3))
        file.create_dataset("chunked", data=array, chunks=(5, 4, 7), maxshape=(None, 11, 23))
        file.create_dataset(
            "gzip", data=array.astype(">f8"), compression="gzip", shuffle=True, fletcher32=True
        )
        file.create_dataset("tiles", data=np.arange(900 * 1001).reshape(900, -1), chunks=(400, 300))
        file.create_dataset("unwritten", (4, 3), "int16", fillvalue=7)
        file.create_dataset("partly", (9, 9), "int16", fillvalue=7, chunks=(2, 2))[3:5, 4] = 1
        compact = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        compact.set_layout(h5py.h5d.COMPACT)
        file.create_dataset("compact", data=array[0], dcpl=compact)
    assert_same_arrays(restored(source, tmp_path), numbers_in(source))
    assert report("inspect", source)["format"] == "hdf5"
    result = convert(source, tmp_path / "out.h5", "--root", "/")
    assert "uncompressed" in messages(result, "changed")
    assert ("user block" in messages(result, "left_out")) == ("userblock_size" in options)
    assert_same_arrays(numbers_in(tmp_path / "out.h5"), numbers_in(source))


@pytest.mark.parametrize("track_order", [False, True])
def test_writing_back_loses_nothing(tmp_path, track_order):
    source = tmp_path / "in.h5"
    with h5py.File(source, "w", track_order=track_order, libver=("v108", "v110")) as file:
        file["z/weight"] = random_array("float32")
        file["z/weight"].attrs.update(unit="mètre", range=np.array([0, 1], ">i2"), none=h5py.Empty("f"))
        file["tied"] = file["z/weight"]
        file["words"] = np.array(["a", "bé"], h5py.string_dtype())
        file["words"].attrs["language"] = "fr"
        file["records"] = np.array([(1, b"ab")], [("n", "i4"), ("s", "S2")])
        file["colours"] = np.array([0, 2], h5py.enum_dtype({"red": 0, "blue": 2}, "u1"))
        file.create_dataset("lzf", data=np.array(["a", "bé"] * 99, h5py.string_dtype()), compression="lzf")
        file["nothing"], file["type"] = h5py.Empty("i2"), np.dtype("f2")
        file["dangling"], file["elsewhere"] = h5py.SoftLink("/absent"), h5py.ExternalLink("other.h5", "/w")
        file.create_group("empty é").attrs["names"] = ["x", "yz"]
        file.attrs.update(zeta=np.bytes_("fixed"), alpha=np.arange(20000.0), middle=[])
    result = convert(source, tmp_path / "out.h5", "--root", "/")
    assert messages(result, "changed") + messages(result, "left_out") == ""
    with h5py.File(source) as before, h5py.File(tmp_path / "out.h5") as after:
        assert everything_in(after) == everything_in(before)
        assert after["tied"] == after["z/weight"]
        assert h5py.h5g.get_objinfo(after["z"].id).mtime == h5py.h5g.get_objinfo(after["tied"].id).mtime == 0
    convert(source, tmp_path / "again.h5", "--root", "/")
    assert (tmp_path / "again.h5").read_bytes() == (tmp_path / "out.h5").read_bytes()
    stored_as = {key: tensor.get("stored_as") for key, tensor in listing(source).items()}
    assert (stored_as["words"], stored_as["colours"], stored_as["lzf"]) == ("string", "enum", "string")


def test_lzf(tmp_path):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        steps = np.arange(90_000).reshape(300, 300) // 100
        file.create_dataset("steps", data=steps, compression="lzf")
        file.create_dataset("all", data=steps.astype(">f4"), compression="lzf", shuffle=True, fletcher32=True)
        file.create_dataset("scaled", data=steps, compression="lzf", scaleoffset=0)
        file.create_dataset("noise", data=random_array("uint8", (50, 50)), compression="lzf")
        assert file["steps"].id.get_storage_size() < steps.nbytes / 4
    assert_same_arrays(restored(tmp_path / "in.h5", tmp_path), numbers_in(tmp_path / "in.h5"))


@pytest.mark.parametrize(
    "size, text", [(4096, b""), (4096, b"created by me\n"), (1 << 20, b"<?xml version='1.0'?><a/>")]
)
def test_a_long_user_block(tmp_path, size, text):
    with h5py.File(tmp_path / "in.h5", "w", userblock_size=size) as file:
        file["plain"] = random_array("float32")
        file.create_dataset("packed", data=random_array("int16"), compression="gzip")
    with open(tmp_path / "in.h5", "r+b") as file:
        file.write(text)
    assert_same_arrays(restored(tmp_path / "in.h5", tmp_path), numbers_in(tmp_path / "in.h5"))


def test_a_newer_file_is_called_newer(tmp_path):
    with h5py.File(tmp_path / "in.h5", "w", libver="latest") as file:
        file.create_dataset("packed", data=random_array("float32"), compression="gzip")
    linked = report("doctor")["libraries"]["hdf5"]
    if linked.startswith("1."):
        assert f"newer HDF5 format than the linked libhdf5 {linked}" in refusal("inspect", tmp_path / "in.h5")
    else:
        assert_same_arrays(restored(tmp_path / "in.h5", tmp_path), numbers_in(tmp_path / "in.h5"))


def test_a_tree_from_another_format(tmp_path):
    arrays = {name: random_array(name) for name in NUMPY_DTYPES}
    narrow = {name: random_array(name) for name in ("bfloat16", "float8_e5m2")}
    plain = {"step": 3, "name": "vé", "betas": [0.9, 1.0], "none": None, "mixed": [1, "a"], "bytes": b"x"}
    tree = {"z": arrays, "a/slash": narrow, "list": [arrays["int8"]], "plain": plain}
    (tmp_path / "in").write_bytes(msgpack_serialize(tree, in_place=True))
    result = convert(tmp_path / "in", tmp_path / "out.hdf5", "--root", "/")
    assert "'plain/bytes'" in messages(result, "left_out") and "'plain/step'" in messages(result, "changed")
    with h5py.File(tmp_path / "out.hdf5") as file:
        assert list(file) == ["z", "a", "list", "plain"]
        assert_same_arrays({name: dataset[...] for name, dataset in file["z"].items()}, arrays)
        assert_same_arrays({n: d[...].view(d.attrs["dtype"]) for n, d in file["a/slash"].items()}, narrow)
        assert (file["plain/step"][()], file["plain/name"].asstr()[()]) == (3, "vé")
        assert (list(file["plain/betas"]), file["plain/none"].shape) == ([0.9, 1.0], None)
        assert file["plain/mixed/1"][()] == b"a"
    assert_same_arrays(restored(tmp_path / "out.hdf5", tmp_path)["a"]["slash"], narrow)

    (tmp_path / "in").write_bytes(msgpack_serialize({"a": arrays["int8"], "a/b": arrays["int8"], ".": 1}))
    problems = messages(
        convert(tmp_path / "in", tmp_path / "out.hdf5", "--root", "/", status=1), "unsupported"
    )
    assert "'a/b'" in problems and "'.'" in problems


def test_links_never_lead_to_other_files_or_round_in_circles(tmp_path):
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["secret"] = np.arange(4.0)
    (tmp_path / "raw").write_bytes(bytes(32))
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file["group/w"] = np.ones(2)
        file["alias"], file["group/loop"] = h5py.SoftLink("/group/w"), file["group"]
        file["up"], file["self"] = h5py.SoftLink("/"), h5py.SoftLink("/self")
        file["external"] = h5py.ExternalLink(str(tmp_path / "other.h5"), "/")
        file["through"] = h5py.SoftLink("/external/secret")
        file.create_dataset("stored", (4,), "f8", external=[(str(tmp_path / "raw"), 0, 32)])
        layout = h5py.VirtualLayout((4,), "f8")
        layout[:] = h5py.VirtualSource(str(tmp_path / "other.h5"), "secret", (4,))
        file.create_virtual_dataset("virtual", layout)
    loaded = restored(tmp_path / "in.h5", tmp_path, "--allow", "left_out")
    assert_same_arrays(loaded, {"alias": np.ones(2), "group/w": np.ones(2)})
    warnings = str(report("inspect", tmp_path / "in.h5")["warnings"])
    assert all(f"'{name}'" in warnings for name in ("external", "stored", "virtual"))


def test_damage_gives_one_line_and_no_crash(tmp_path):
    source = tmp_path / "in.h5"
    with h5py.File(source, "w") as file:
        file.attrs["layer_names"] = ["dense"]
        file.create_dataset("dense/kernel", data=np.ones((4, 4)), compression="gzip").attrs["unit"] = "m"
    whole = source.read_bytes()
    source.write_bytes(whole[:-1])
    assert "cut off" in refusal("inspect", source)
    command = [BIN / "tensorgraft", "convert", source, "-o", tmp_path / "out.h5", "--root", "/", "--force"]
    heap = whole.index(b"GCOL")  # libhdf5 crashes on most wrong lengths of the strings there
    anywhere = np.random.default_rng(0).choice(np.flatnonzero(np.frombuffer(whole, "u1")), 60, replace=False)
    for at in [heap + 27, heap + 31, heap + 51, heap + 55, *anywhere]:
        source.write_bytes(whole[:at] + b"\xff" + whole[at + 1 :])
        result = subprocess.run([*command, "--json"], capture_output=True, timeout=120)
        lines = [line for line in result.stderr.splitlines() if b"warning" not in line]
        assert result.returncode in (0, 1) or (result.returncode, len(lines)) == (2, 1), (at, result)


@pytest.mark.parametrize(
    ("source", "target", "dtype"),
    [
        ("in.weights.h5", "target.weights.h5", "float32"),
        ("in.keras", "target.weights.h5", "bfloat16"),
        ("in.weights.h5", "target.keras", "float32"),
        ("in.h5", "target.h5", "float32"),
    ],
)
def test_keras_loads_what_is_written_for_its_target(tmp_path, source, target, dtype):
    trained, fresh = keras_model(1), keras_model(2, dtype)
    for model, name in ((trained, source), (fresh, target)):
        (model.save_weights if ".weights" in name else model.save)(tmp_path / name)
        assert report("inspect", tmp_path / name)["format"] == "keras"
    output = tmp_path / ("out.h5" if target == "target.h5" else "out.weights.h5")
    convert(tmp_path / source, output, "--target", tmp_path / target)
    fresh.load_weights(output)
    expected = [a.astype(b.dtype) for a, b in zip(trained.get_weights(), fresh.get_weights(), strict=True)]
    assert_same_arrays(fresh.get_weights(), expected)
    if dtype == "bfloat16":
        assert listing(tmp_path / target)["layers/dense/vars/0"]["dtype"] == "bfloat16"


def test_keras_2_lists_give_the_order_and_follow_a_recipe(tmp_path):
    import keras

    model = keras_model(1)
    model.save(tmp_path / "in.h5")
    with h5py.File(tmp_path / "in.h5", "r+") as file:
        attributes = file["model_weights"].attrs
        names = attributes.pop("layer_names")
        attributes["layer_names0"], attributes["layer_names1"] = names[:1], names[1:]
    found = report("inspect", tmp_path / "in.h5")
    assert found["order_has_meaning"] and found["root"] == "model_weights"
    assert [t["key"].split("/", 2)[2] for t in found["tensors"]] == [w.path for w in model.weights]

    rules = "[{drop: a_last/<rest...>}, {from: z_first/<path...>/kernel, to: z_first/<path>/filter}]"
    (tmp_path / "recipe.yaml").write_text(f"tensorgraft: 1\nrules: {rules}\n")
    result = convert(tmp_path / "in.h5", tmp_path / "out.h5", "--recipe", tmp_path / "recipe.yaml")
    assert "'layer_names'" in messages(result, "changed") and "'weight_names'" in messages(result, "changed")
    shorter = keras.Sequential([keras.Input((5, 2)), *keras_model(2).layers[:2]])
    shorter.load_weights(tmp_path / "out.h5")
    assert_same_arrays(shorter.get_weights(), model.get_weights()[:6])


def test_a_keras_archive_that_was_zipped_again(tmp_path):
    keras_model(1).save(tmp_path / "in.keras")
    with zipfile.ZipFile(tmp_path / "in.keras") as archive:
        weights = archive.read("model.weights.h5")
    with zipfile.ZipFile(tmp_path / "again.keras", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model.weights.h5", weights)
    assert_same_arrays(restored(tmp_path / "again.keras", tmp_path), numbers_in(io.BytesIO(weights)))


@pytest.mark.parametrize(
    ("name", "kind", "count"),
    [
        ("interpretml__DiCE/adult.h5", "keras", 13),
        ("pplonski__keras2cpp/my_nn_weights.h5", "keras", 8),
        ("IDAES__idaes-pse/T_data_1_10_10_2_relu.h5", "keras", 6),
        ("h5py__h5py/compound-dtype-complex.h5", "hdf5", 6),
        ("h5py__h5py/vlen_string_s390x.h5", "hdf5", 5),
        ("keras-team__keras/pre_pr22362_nested_container.keras", "keras", 5),
    ],
)
def test_samples(samples, tmp_path, name, kind, count):
    source = plain = samples / name
    if zipfile.is_zipfile(source):
        plain = io.BytesIO(zipfile.ZipFile(source).read("model.weights.h5"))
    found = report("inspect", source)
    assert (found["format"], len(found["tensors"])) == (kind, count)
    expected = {key: array for key, array in numbers_in(plain).items() if array.dtype.name in NUMPY_DTYPES}
    assert_same_arrays(restored(source, tmp_path), expected)
    convert(source, tmp_path / "out.h5", "--root", "/")
    if kind == "keras":
        with h5py.File(plain) as before, h5py.File(tmp_path / "out.h5") as after:
            assert everything_in(after) == everything_in(before)


def test_a_nested_keras_model_keeps_its_order_through_a_rename(here):
    import keras

    def nested(name):
        norms = [keras.layers.BatchNormalization(name=each) for each in (name, "last")]
        return keras.Sequential(
            [keras.Input((2,)), keras.Sequential([keras.Input((2,)), *norms], name="inner")]
        )

    saved, renamed = nested("old"), nested("new")
    saved.set_weights([np.full(2, number, "float32") for number in range(8)])
    saved.save("in.h5")
    (here / "r.yaml").write_text("tensorgraft: 1\nrules:\n  - {from: <a...>/old/<p>, to: <a>/new/<p>}\n")
    convert("in.h5", "out.h5", "--recipe", "r.yaml", "--keep-rest")
    renamed.load_weights("out.h5")
    assert [weight[0] for weight in renamed.get_weights()] == list(range(8))
