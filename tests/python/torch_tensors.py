"""Makes and compares the trees of tensors that torch loads."""

import math
import zipfile

import numpy as np
import torch
from support import assert_same_bits, convert, report

TORCH_DTYPES = [
    getattr(torch, name)
    for names in (
        "bool uint8 int8 uint16 int16 uint32 int32 uint64 int64 float16 bfloat16 float32 float64",
        "float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz float8_e8m0fnu float4_e2m1fn_x2",
        "complex32 complex64 complex128",
    )
    for name in names.split()
]


def random_bits(shape, dtype=torch.float32):
    """Seeded bits, so NaNs and subnormals too."""
    count = math.prod(shape) * dtype.itemsize
    generator = torch.Generator().manual_seed(count)
    bits = torch.randint(2 if dtype == torch.bool else 256, (count,), dtype=torch.uint8, generator=generator)
    return bits.view(dtype).reshape(shape).clone()


def rewritten(source, folder, *arguments, weights_only=True):
    """The whole of a checkpoint, converted to PyTorch and loaded by torch, and the conversion's report."""
    said = convert(source, folder / "out.pt", "--root", "/", *arguments)
    with zipfile.ZipFile(folder / "out.pt") as archive:
        assert archive.testzip() is None
    return torch.load(folder / "out.pt", weights_only=weights_only, mmap=True), said


def assert_reads_as(source, tensors, folder, format_name=None):
    """The file lists these tensors, in this order, and has their values."""
    shown = report("inspect", source)
    assert format_name in (None, shown["format"])
    assert [(t["key"], "torch." + t["dtype"], t["shape"]) for t in shown["tensors"]] == [
        (key, str(tensor.dtype), list(tensor.shape)) for key, tensor in tensors.items()
    ]
    back, _ = rewritten(source, folder)
    for key, tensor in tensors.items():
        assert_same_bits(back[key], tensor)


def assert_same_tree(actual, expected):
    """Types, order and bits."""
    assert type(actual) is type(expected)
    if isinstance(expected, torch.Tensor):
        assert_same_bits(actual, expected)
        assert (actual.requires_grad, vars(actual)) == (expected.requires_grad, vars(expected))
    elif isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(actual, expected, strict=True)
    elif isinstance(expected, list | tuple):
        for pair in zip(actual, expected, strict=True):
            assert_same_tree(*pair)
    elif isinstance(expected, dict):
        assert_same_tree(list(actual.items()), list(expected.items()))
        assert list(getattr(actual, "__dict__", ())) == list(getattr(expected, "__dict__", ()))
    elif type(expected).__module__ == "argparse" or type(expected).__module__.startswith("test_"):
        assert_same_tree(actual.__getstate__(), expected.__getstate__())
    else:
        assert repr(actual) == repr(expected)
