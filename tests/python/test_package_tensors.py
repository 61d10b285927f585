"""tg.open, tg.load and tg.save, judged by the libraries that own the formats and the arrays."""

import itertools
import os
import pickle
import random
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import tensorgraft as tg
import torch
from arrays import FLOAT8_DTYPES, NUMPY_DTYPES, assert_same_arrays, random_array
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from support import PROJECT, assert_same_bits, convert

pytestmark = [
    pytest.mark.usefixtures("here"),
    pytest.mark.filterwarnings("error::tensorgraft.TensorgraftWarning"),
]
GOLDEN = PROJECT / "tests/data/golden/vit-resize"
DTYPES = [*NUMPY_DTYPES, "bfloat16", *FLOAT8_DTYPES]


def as_torch(array):
    flat = torch.frombuffer(bytearray(array.tobytes()), dtype=getattr(torch, array.dtype.name))
    return flat.reshape(array.shape)


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


def kinds_of(raised):
    return {problem["kind"] for problem in raised.value.report.problems}


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_reaches_every_library_and_comes_back(dtype):
    import jax

    array = random_array(dtype)
    torch.save({"w": as_torch(array)}, "in.pth")
    lazy = tg.open("in.pth")["w"]
    assert (lazy.dtype, lazy.shape, lazy.nbytes) == (dtype, (3, 5), array.nbytes)
    with jax.enable_x64():
        in_jax = [
            jax.numpy.asarray(lazy),
            jax.dlpack.from_dlpack(lazy),
            tg.load("in.pth", framework="jax")["w"],
        ]
    assert all(isinstance(one, jax.Array) for one in in_jax)
    for made in (np.asarray(lazy), tg.load("in.pth", framework="numpy")["w"], *in_jax):
        assert_same_arrays({"w": made}, {"w": array})
    for made in (torch.from_dlpack(lazy), lazy.torch(), tg.load("in.pth")["w"]):
        assert_same_bits(made, as_torch(array))

    tg.save({"numpy": array, "torch": as_torch(array), "jax": in_jax[0], "lazy": lazy}, "out.pth")
    for saved in torch.load("out.pth").values():
        assert_same_bits(saved, as_torch(array))


def test_indexing_follows_numpy():
    array = random_array("float32", (4, 5, 6))
    np.save("a.npy", array)
    (lazy,) = tg.open("a.npy").values()
    chance = random.Random(0)
    ends = [None, *range(-7, 8)]
    for _ in range(300):
        index = [
            chance.choice(
                [chance.randrange(-4, 4), slice(*chance.choices(ends, k=2), chance.choice([None, 2, -1, -3]))]
            )
            for _ in range(chance.randrange(4))
        ]
        for extra in chance.sample([None, ...], chance.randrange(3)):
            index.insert(chance.randrange(len(index) + 1), extra)
        np.testing.assert_array_equal(
            np.asarray(lazy[tuple(index)]), array[tuple(index)], str(index), strict=True
        )
    np.testing.assert_array_equal(lazy[1:][::-1][0], array[3])
    assert len(list(lazy)) == 4
    for index, error in [(4, IndexError), ((0, 0, 0, 0), IndexError), ([0], TypeError), (True, TypeError)]:
        with pytest.raises(error):
            lazy[index]


@pytest.mark.parametrize("name", ["big.safetensors", "big.pth"])
def test_a_slice_reads_only_its_part(name):
    table = torch.randn(4096, 1024)
    (save_file if "safe" in name else torch.save)({"table": table}, name)
    np.asarray(tg.open(name)["table"][0])
    before = bytes_read()
    rows = np.asarray(tg.open(name)["table"][1000:1010])
    assert bytes_read() - before < table.nbytes / 50
    np.testing.assert_array_equal(rows, table[1000:1010])


def test_saved_files_load_in_their_libraries_and_open_again():
    import h5py
    from flax.serialization import msgpack_restore
    from safetensors.numpy import load_file as load_numpy

    arrays = {
        "w": random_array("float32"),
        "steps": random_array("int64", ()),
        "none": np.zeros((0, 2), "f2"),
    }
    readers = {
        "a.safetensors": load_numpy,
        "a.pth": lambda name: {key: one.numpy() for key, one in torch.load(name).items()},
        "a.npz": lambda name: dict(np.load(name)),
        "a.msgpack": lambda name: msgpack_restore(Path(name).read_bytes()),
        "a.h5": lambda name: {key: np.array(one) for key, one in h5py.File(name).items()},
        Path("folder"): lambda name: load_numpy(name / "model.safetensors"),
    }
    for name, read in readers.items():
        assert tg.save(arrays, name).written
        assert_same_arrays(read(name), arrays)
        assert_same_arrays({key: np.asarray(one) for key, one in tg.open(name).items()}, arrays)
    for format in ("orbax", "pytorch-distributed"):
        tg.save({"w": arrays["w"]}, format, format=format)
        np.testing.assert_array_equal(tg.open(format)["w"], arrays["w"])


def test_quantised_gguf_opens_as_its_library_decodes_it():
    import gguf

    packed = gguf.quantize(random_array("float32", (4, 64)), gguf.GGMLQuantizationType.Q8_0)
    writer = gguf.GGUFWriter("a.gguf", "toy")
    writer.add_tensor("w", packed, raw_dtype=gguf.GGMLQuantizationType.Q8_0)
    writer.write_header_to_file(), writer.write_kv_data_to_file(), writer.write_tensors_to_file()
    writer.close()
    lazy = tg.open("a.gguf")["w"]
    assert lazy.stored_as == "Q8_0"
    np.testing.assert_array_equal(lazy[1:3], gguf.dequantize(packed, gguf.GGMLQuantizationType.Q8_0)[1:3])

    entries = {"toy.block_count": 2, "general.architecture": "toy", "general.name": "<s> 1"}
    with pytest.warns(tg.TensorgraftWarning, match="as ordinary float32"):
        tg.save({"w": lazy, "v": np.arange(3, dtype="f4")}, "b.gguf", metadata=entries)
    assert {name: gguf.GGUFReader("b.gguf").fields[name].contents() for name in entries} == entries
    w, v = (gguf.dequantize(one.data, one.tensor_type) for one in gguf.GGUFReader("b.gguf").tensors)
    assert np.array_equal(w, lazy) and v.tolist() == [0, 1, 2]


def test_views_ties_nesting_and_plain_values_are_saved_as_they_are():
    base, z = torch.randn(4, 6), torch.randn(3, dtype=torch.complex64)
    tensors = {
        "w": torch.nn.Parameter(base),
        "tied": base.view(4, 6),
        "t": base.T,
        "row": base[1],
        "wide": base[0].expand(2, 6),
        "z": z,
        "conjugate": z.conj(),
        "sparse": base.to_sparse(),
    }
    arrays = {"big-endian": np.arange(3, dtype=">i4"), "backwards": np.arange(5.0)[::-1]}
    tg.save({"model": tensors | arrays, "epoch": 3, "state": {0: [0.5, "a", None, True]}}, "a.pth")
    saved = torch.load("a.pth")
    assert (saved["epoch"], saved["state"]) == (3, {0: [0.5, "a", None, True]})
    for key, tensor in tensors.items():
        assert torch.equal(saved["model"][key], tensor.to_dense()), key
    for key, array in arrays.items():
        assert saved["model"][key].tolist() == array.tolist()
    assert saved["model"]["w"].data_ptr() == saved["model"]["tied"].data_ptr()

    opened = tg.open("a.pth")
    assert (opened.root, opened.plain_values["epoch"], opened["model/t"].shape) == ("model", 3, (6, 4))
    with pytest.raises(KeyError, match="root='model'"):
        opened["w"]
    assert list(tg.open("a.pth", root="model")) == [*tensors, *arrays]
    loaded = tg.load("a.pth")
    assert loaded["w"] is loaded["tied"]


def test_what_cannot_be_saved_is_named():
    looped = {}
    looped["a"] = looped
    quantised = torch.quantize_per_tensor(torch.ones(2), 0.1, 0, torch.qint8)
    for content, cause in [
        ({"a": {"b": object()}}, "a/b is a object"),
        ({"a": np.array(["text"])}, "a has the dtype"),
        ({"a": np.zeros(4, ml_dtypes.float4_e2m1fn)}, "checkpoints pack them"),
        ({"a": quantised}, "a is a quantised"),
        ({(1, 2): np.ones(1)}, "neither a text nor an integer"),
        ({"a": 2**70}, "more than 64 bits"),
        (looped, "holds itself"),
    ]:
        with pytest.raises(tg.Error, match=cause):
            tg.save(content, "a.pth")
    with pytest.raises(tg.ProblemError) as raised:
        tg.save({"a": torch.ones(2, device="meta")}, "a.pth")
    assert kinds_of(raised) == {"no_data"} and not os.listdir()


def test_an_open_file_can_be_saved_over_but_only_with_force():
    save_file({"a": torch.ones(3), "b": torch.ones(2)}, "a.safetensors")
    opened = tg.open("a.safetensors")
    changed = {**opened, "b": np.asarray(opened["b"]) * 2}
    with pytest.raises(tg.Error, match="exists"):
        tg.save(changed, "a.safetensors")
    tg.save(changed, "a.safetensors", force=True, metadata={"note": "é"})
    assert {key: one.tolist() for key, one in load_file("a.safetensors").items()} == {
        "a": [1, 1, 1],
        "b": [2, 2],
    }
    assert safe_open("a.safetensors", "pt").metadata()["note"] == "é"


def test_a_file_that_changes_is_not_read_but_the_working_directory_may(monkeypatch, here):
    for name, save in [("a.safetensors", save_file), ("a.pth", torch.save)]:
        monkeypatch.chdir(here)
        save({"w": torch.ones(4)}, name)
        lazy = tg.open(name)["w"]
        monkeypatch.chdir("/")
        assert np.asarray(lazy).sum() == 4
        os.utime(here / name, (1, 1))
        for use in (np.asarray, lambda one: tg.save({"w": one}, here / "out.npz")):
            with pytest.raises(tg.Error, match="changed"):
                use(lazy)
    assert not (here / "out.npz").exists()


def test_damage_stops_whoever_reads_it():
    marked = torch.full((64,), 1234.5)
    torch.save({"bad": marked, "good": torch.ones(2)}, "a.pth")
    Path("a.pth").write_bytes(Path("a.pth").read_bytes().replace(marked.numpy().tobytes()[:8], bytes(8), 1))
    assert np.asarray(tg.open("a.pth")["good"]).sum() == 2
    for use in [
        lambda: np.asarray(tg.open("a.pth")["bad"]),
        lambda: torch.from_dlpack(tg.open("a.pth")["bad"]),
        lambda: tg.load("a.pth"),
        lambda: tg.save(tg.open("a.pth"), "out.safetensors"),
    ]:
        with pytest.raises(tg.ProblemError) as raised:
            use()
        assert kinds_of(raised) == {"checksum"}
    assert pickle.loads(pickle.dumps(raised.value)).report.problems == raised.value.report.problems
    with pytest.warns(tg.TensorgraftWarning, match="checksum") as warned:
        assert tg.load("a.pth", allow="checksum")["bad"][-1] == 1234.5
    assert warned[0].filename == __file__


def test_a_damaged_hdf5_file_does_not_take_the_process_down():
    import h5py

    with h5py.File("in.h5", "w") as file:
        file.attrs["layer_names"] = ["dense"]
        file.create_dataset("dense/kernel", data=np.ones((4, 4))).attrs["unit"] = "m"
    whole = Path("in.h5").read_bytes()
    causes = []
    for at in (whole.index(b"GCOL") + offset for offset in (27, 31, 51, 55)):
        Path("in.h5").write_bytes(whole[:at] + b"\xff" + whole[at + 1 :])
        try:
            tg.convert("in.h5", "out.h5", root="/", force=True)
        except (tg.Error, tg.TensorgraftWarning) as error:
            causes.append(str(error))
    assert any("libhdf5 crashes" in cause for cause in causes)


def test_load_gives_what_convert_writes():
    options = ("--recipe", "vit-resize", "--set", "image_size=[28,28]")
    convert(GOLDEN / "source.pth", "out.safetensors", *options)
    written, expected = load_file("out.safetensors"), load_file(GOLDEN / "expected.safetensors")
    in_memory = torch.load(GOLDEN / "source.pth")
    shapes = {key: one.to("meta") for key, one in expected.items()}
    ways = [{"set": {"image_size": (np.int64(28), 28)}}, {"target": shapes}]
    for source, way in itertools.product([GOLDEN / "source.pth", in_memory], ways):
        loaded = tg.load(source, recipe="vit-resize", **way)
        torch.testing.assert_close(loaded, written, atol=0, rtol=0)
        torch.testing.assert_close(loaded, expected, atol=1e-5, rtol=0)


def test_load_takes_yaml_several_sources_and_the_targets_kind_of_array():
    recipe = "tensorgraft: 1\nparams: {name: }\nrules:\n  - {from: a, to: <name>, ops: [permute: [1, 0]]}\n"
    a, b = torch.randn(2, 3), torch.randn(2)
    target = {"1e3": np.zeros((3, 2), np.float16), "b": np.zeros(2)}
    loaded = tg.load([{"a": a}, {"b": b}], recipe=recipe, set={"name": "1e3"}, target=target)
    assert_same_arrays(loaded, {"1e3": a.T.half().numpy(), "b": b.double().numpy()})
    assert not target["b"].any()
    with pytest.raises(tg.Error, match=r"^<recipe>:"):
        tg.load({"a": a}, recipe="tensorgraft: 1\nrules: [{form: a}]\n")


def test_a_weight_in_parts_is_recognised_in_memory_too():
    normed = torch.nn.utils.parametrizations.weight_norm(torch.nn.Linear(3, 4))
    torch.testing.assert_close(tg.load(normed, target=torch.nn.Linear(3, 4))["weight"], normed.weight)


def test_an_overflow_stops_loading():
    with pytest.raises(tg.ProblemError, match="w: ") as raised:
        tg.load({"w": torch.tensor([1e9])}, dtype=torch.float16)
    assert kinds_of(raised) == {"values"}


def test_the_hub_is_read_lazily(mock):
    from mock_hub import NAME
    from safetensors.numpy import save

    table = random_array("float32", (4096, 1024))
    mock.commit({"model.safetensors": save({"table": table})})
    np.testing.assert_array_equal(tg.open(f"hf://{NAME}")["table"][-2:], table[-2:])
    assert mock.sent() < table.nbytes / 2
