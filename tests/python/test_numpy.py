"""npy, npz and plain pickles of arrays, judged by NumPy."""

import pickle

import ml_dtypes
import numpy as np
import pytest
import torch
from support import convert, kinds, report
from torch_tensors import rewritten


def numeric_arrays():
    random = np.random.default_rng(0)
    codes = ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8", "c8", "c16"]
    cube = random.uniform(0, 100, (2, 3, 4))
    arrays = {
        f"{order}{code}": (cube + (1j if "c" in code else 0)).astype(order + code)
        for code in codes
        for order in "<>"
    }
    return arrays | {
        "fortran": np.asfortranarray(cube.astype(">f4")),
        "permuted": cube.transpose(1, 0, 2),
        "scalar": np.array(2.5),
        "empty": np.ones((0, 2)),
        "large": random.standard_normal((300, 700)).T,
        "nested/ké y": np.arange(3),
    }


def assert_same_arrays(actual, expected):
    assert list(actual) == list(expected)
    for key, array in expected.items():
        np.testing.assert_array_equal(actual[key], array.astype(array.dtype.newbyteorder("=")), strict=True)


def through_npz(source, folder):
    convert(source, folder / "out.npz", "--root", "/")
    return np.load(folder / "out.npz")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(tmp_path, save):
    save(tmp_path / "source.npz", **numeric_arrays())
    assert report("inspect", tmp_path / "source.npz")["format"] == "npz"
    assert_same_arrays(through_npz(tmp_path / "source.npz", tmp_path), numeric_arrays())


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy(tmp_path, version):
    array = numeric_arrays()["fortran"]
    with open(tmp_path / "source", "wb") as file:
        np.lib.format.write_array(file, array, version)
    assert report("inspect", tmp_path / "source")["format"] == "npy"
    assert_same_arrays(through_npz(tmp_path / "source", tmp_path), {"tensor": array})


@pytest.mark.parametrize("protocol", range(6))
def test_pickled_arrays(tmp_path, protocol):
    (tmp_path / "source").write_bytes(pickle.dumps(numeric_arrays(), protocol))
    assert report("inspect", tmp_path / "source")["format"] == "pickle"
    assert_same_arrays(through_npz(tmp_path / "source", tmp_path), numeric_arrays())


def test_a_detectron2_pickle_becomes_torch_tensors(tmp_path):
    weights = {"conv.weight": np.ones((2, 2), "f4"), "half": np.full(2, 1.5, ml_dtypes.bfloat16)}
    (tmp_path / "source").write_bytes(
        pickle.dumps({"model": weights, "__author__": "x", "step": np.int64(3)})
    )
    back, _ = rewritten(tmp_path / "source", tmp_path)
    assert (back["__author__"], back["step"]) == ("x", 3)
    assert (back["model"]["half"].dtype, back["model"]["half"].tolist()) == (torch.bfloat16, [1.5, 1.5])


def test_pickled_jax_arrays(tmp_path):
    import jax.numpy as jnp

    (tmp_path / "source").write_bytes(pickle.dumps({"w": jnp.arange(3.0)}))
    assert_same_arrays(through_npz(tmp_path / "source", tmp_path), {"w": np.arange(3, dtype="f4")})


def test_a_dict_saved_as_npy(tmp_path):
    np.save(tmp_path / "source.npy", {"conv": [np.ones((2, 2)), np.arange(2)]})
    expected = {"conv/0": np.ones((2, 2)), "conv/1": np.arange(2)}
    assert_same_arrays(through_npz(tmp_path / "source.npy", tmp_path), expected)


def test_the_types_of_ml_dtypes(tmp_path):
    names = ["bfloat16", "float8_e4m3fn", "float8_e5m2"]
    np.savez(
        tmp_path / "source.npz", **{name: np.array([1.5, -3], getattr(ml_dtypes, name)) for name in names}
    )
    assert "taken for float8_e4m3fn" in str(report("inspect", tmp_path / "source.npz")["warnings"])
    back, _ = rewritten(tmp_path / "source.npz", tmp_path, "--allow", "guessed_dtype")
    for name in names:
        assert (back[name].dtype, back[name].float().tolist()) == (getattr(torch, name), [1.5, -3])

    assert "float8_e5m2" in str(convert(tmp_path / "out.pt", tmp_path / "no.npz", status=1)["problems"])
    assert "changed" in kinds(convert(tmp_path / "out.pt", tmp_path / "out.npz", "--dtype", "bfloat16"))
    assert np.load(tmp_path / "out.npz")["bfloat16"].view(ml_dtypes.bfloat16).tolist() == [1.5, -3]


def test_arrays_without_numbers_stay_in_npz_only(tmp_path):
    arrays = {
        "w": np.ones(2),
        "text": np.array(["a", "é"]),
        "record": np.ones(2, [("a", "i2", (2,)), ("b'", "f8")]),
        "dates": np.array(["2020-01-02"], "M8[D]"),
        "objects": np.array([None, "x"]),
    }
    np.savez_compressed(tmp_path / "source.npz", **arrays)
    assert not kinds(convert(tmp_path / "source.npz", tmp_path / "out.npz"))
    assert_same_arrays(np.load(tmp_path / "out.npz", allow_pickle=True), arrays)
    back, said = rewritten(tmp_path / "source.npz", tmp_path, "--allow", "left_out")
    assert (list(back), kinds(said)) == (["w"], {"left_out"})


def test_more_members_than_plain_zip_counts(tmp_path):
    (tmp_path / "source").write_bytes(pickle.dumps({f"k{i}": np.array(i) for i in range(66_000)}))
    back = through_npz(tmp_path / "source", tmp_path)
    assert (len(back), back["k65999"]) == (66_000, 65_999)
