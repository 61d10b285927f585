"""joblib files, judged by joblib."""

import gzip
import io

import joblib
import ml_dtypes
import numpy as np
import pytest
from arrays import NUMPY_DTYPES, assert_same_arrays, random_array, restored
from support import convert, listing, refusal, report

COMPRESSORS = ["zlib", "gzip", "bz2", "lzma", "xz", "lz4"]


def weights():
    return {
        "kinds": {name: random_array(name) for name in NUMPY_DTYPES},
        "bfloat16": random_array(ml_dtypes.bfloat16),
        "fortran": np.asfortranarray(random_array("float32", (2, 3, 4))),
        "big_endian": random_array(">f8"),
        "layers": [
            random_array("float32", ()),
            random_array("float32", (0, 3)),
            random_array("float32", (300, 200)),
        ],
    }


@pytest.mark.parametrize("compress, protocol", [(0, 0), (0, 2), (0, 5), *((name, 4) for name in COMPRESSORS)])
def test_arrays(tmp_path, compress, protocol):
    joblib.dump(weights() | {"step": 3}, tmp_path / "in", compress=compress, protocol=protocol)
    found = report("inspect", tmp_path / "in")
    assert (found["format"], found["values"], found["warnings"]) == ("joblib", {"step": 3}, [])
    assert_same_arrays(restored(tmp_path / "in", tmp_path), weights())


def test_arrays_that_are_no_numbers_do_not_hide_what_follows(tmp_path):
    shared = {"w": random_array("float32")}
    tree = {
        "before": shared,
        "names": np.array(["a", "three"]),
        "bytes": np.array([b"abc"]),
        "dates": np.array(["2020-01-01"], "M8[D]"),
        "records": np.zeros(3, [("n", "i4"), ("x", "f8", 2)]),
        "ragged": np.array([random_array("int8", 2), random_array("int16", 3)], object),
        "after": [shared, random_array("float64")],
    }
    joblib.dump(tree, tmp_path / "in")
    assert listing(tmp_path / "in")["names"]["stored_as"] == "<U5"
    convert(tmp_path / "in", tmp_path / "out.pt", "--root", "/")
    import torch

    back = torch.load(tmp_path / "out.pt", weights_only=False)
    for key in ("names", "bytes", "dates", "records"):
        assert np.array_equal(back[key], tree[key])
    for got, wanted in [
        *zip(back["ragged"], tree["ragged"], strict=True),
        (back["after"][0]["w"], shared["w"]),
        (back["after"][1], tree["after"][1]),
    ]:
        assert np.array_equal(got, wanted)


def test_a_stream_without_positions_has_no_padding(tmp_path):
    class Pipe(io.BytesIO):
        def tell(self):
            raise io.UnsupportedOperation

    joblib.dump(weights(), pipe := Pipe())
    (tmp_path / "in").write_bytes(pipe.getvalue())
    assert_same_arrays(restored(tmp_path / "in", tmp_path), weights())


def test_more_than_is_kept_in_memory(tmp_path):
    tree = {"large": np.arange(5_000_000, dtype="int32") // 1000, "after": random_array("float32")}
    joblib.dump(tree, tmp_path / "in", compress="lz4")
    assert_same_arrays(restored(tmp_path / "in", tmp_path), tree)


def test_streams_in_a_row(tmp_path):
    joblib.dump(weights(), tmp_path / "plain")
    whole = (tmp_path / "plain").read_bytes()
    (tmp_path / "in").write_bytes(gzip.compress(whole[:100]) + gzip.compress(whole[100:]))
    assert_same_arrays(restored(tmp_path / "in", tmp_path), weights())


@pytest.mark.parametrize("compress", [0, *COMPRESSORS])
def test_a_cut_off_file_is_refused(tmp_path, compress):
    joblib.dump(weights(), tmp_path / "in", compress=compress)
    (tmp_path / "in").write_bytes((tmp_path / "in").read_bytes()[:-3])
    assert "cut off" in refusal("inspect", tmp_path / "in")


def test_arrays_in_side_files_are_not_passed_over(tmp_path):
    joblib.dump([joblib.numpy_pickle_compat.NDArrayWrapper("in_01.npy", np.ndarray)], tmp_path / "in")
    assert "arrays in other files" in refusal("inspect", tmp_path / "in")
