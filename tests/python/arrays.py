"""NumPy arrays for the checks of the formats that JAX, Keras, llama.cpp and ONNX use."""

import ml_dtypes  # noqa: F401 (gives NumPy the names of its dtypes)
import numpy as np
from support import convert

NUMPY_DTYPES = [
    "bool",
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *("float16", "float32", "float64", "complex64", "complex128"),
]
FLOAT8_DTYPES = [f"float8_{kind}" for kind in ("e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "e8m0fnu")]


def random_array(dtype, shape=(3, 5), seed=0):
    random = np.random.default_rng([seed, *str(dtype).encode()])
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(random.random(shape) < 0.5)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        native = dtype.newbyteorder("=")
        return np.asarray(random.integers(limits.min, limits.max, shape, native, endpoint=True)).astype(dtype)
    values = random.standard_normal(shape) + (1j * random.standard_normal(shape) if dtype.kind == "c" else 0)
    return np.asarray(values).astype(dtype)


def flatten(tree, prefix=""):
    """The arrays of a tree, by key."""
    if isinstance(tree, dict | list | tuple):
        children = tree.items() if isinstance(tree, dict) else enumerate(tree)
        return {k: v for name, child in children for k, v in flatten(child, f"{prefix}{name}/").items()}
    return {prefix[:-1]: np.asarray(tree)} if hasattr(tree, "shape") and not np.isscalar(tree) else {}


def restored(source, folder, *arguments):
    """All that Tensorgraft reads from `source`, as Flax loads it from the conversion."""
    from flax.serialization import msgpack_restore

    convert(source, folder / "restored.msgpack", "--root", "/", *arguments)
    return msgpack_restore((folder / "restored.msgpack").read_bytes())


def assert_same_arrays(actual, expected):
    """Bit for bit, whatever the byte order."""
    actual, expected = flatten(actual), flatten(expected)
    assert expected
    assert sorted(actual) == sorted(expected)
    for key, array in expected.items():
        native = array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
        assert (actual[key].dtype, actual[key].shape) == (native.dtype, native.shape), key
        assert actual[key].tobytes() == native.tobytes(), key
