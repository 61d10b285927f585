"""Other projects' PyTorch, pickle, NumPy and safetensors files."""

import csv
import pickle
import zipfile

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from support import SHARED, assert_same_bits, convert, report
from torch.jit._serialization import load as load_script

pytestmark = pytest.mark.filterwarnings("ignore")


def sample_rows():
    table = SHARED / "samples" / "SOURCES.tsv"
    if not table.is_file():
        return [pytest.param(None, marks=pytest.mark.skip(f"{table} is absent"))]
    families = ("PyTorch", "TorchScript", "plain pickle", "np", "safetensors")
    rows = csv.DictReader(table.read_text().splitlines(), delimiter="\t")
    return [pytest.param(row, id=row["file"]) for row in rows if row["format"].startswith(families)]


class Inert:
    def __init__(self, *arguments):
        pass

    def __setstate__(self, state):
        self.__dict__.update(state)


class StandIns:
    """For torch.load: a pickle module that finds torch's and NumPy's data types, and makes up the rest."""

    __name__ = "stand_ins"

    class Unpickler(pickle.Unpickler):
        def find_class(self, module, name):
            data = {"_codecs.encode", "numpy.dtype", "numpy.ndarray", "__builtin__.set", "__builtin__.bytes"}
            if f"{module}.{name}" in data or module in (
                "collections",
                "torch._utils",
                "numpy.core.multiarray",
            ):
                return super().find_class(module, name)
            return type(name, (Inert,), {})

    @classmethod
    def load(cls, file, **options):
        return cls.Unpickler(file, **options).load()


def load(path, format_name):
    if format_name == "safetensors":
        files = path.glob("*.safetensors") if path.is_dir() else [path]
        return {key: tensor for file in files for key, tensor in load_file(file).items()}
    if format_name == "npz":
        return dict(np.load(path))
    if format_name == "npy":
        return np.load(path)
    if format_name == "pickle":
        with path.open("rb") as file:
            return StandIns.load(file, encoding="latin1")
    if format_name == "torchscript" and "foo/model.json" in zipfile.ZipFile(path).namelist():
        # Torch no longer reads this form.
        return np.frombuffer(zipfile.ZipFile(path).read("foo/tensors/0"), "f4")
    if format_name == "torchscript":
        module = load_script(path)
        return module.state_dict() or {"value": module.value}
    return torch.load(path, "cpu", pickle_module=StandIns(), weights_only=False)


def lookup(tree, key):
    if not hasattr(tree, "shape") and hasattr(tree, "_modules"):
        for name in key.split("."):
            tree = (vars(tree) | tree._parameters | tree._buffers | tree._modules)[name]
        return tree
    for name in [] if hasattr(tree, "shape") else key.split("/"):
        tree = tree[name] if isinstance(tree, dict) and name in tree else tree[int(name)]
    return tree


def as_tensor(array):
    if isinstance(array, torch.Tensor):
        return array
    if array.dtype == "V2":
        return torch.from_numpy(array.view("i2")).view(torch.bfloat16)
    return torch.from_numpy(array.astype(array.dtype.newbyteorder("=")))


@pytest.mark.parametrize("row", sample_rows())
def test_sample(row, tmp_path):
    path = SHARED / "samples" / row["file"]
    shown = report("inspect", path)
    assert len(shown["tensors"]) == int(row["tensors"])
    numeric = [tensor["key"] for tensor in shown["tensors"] if tensor["dtype"] != "opaque"]
    if not numeric:
        return
    # Into the format that is not the source's, so that every value is decoded.
    output = tmp_path / ("out.pt" if shown["format"] == "safetensors" else "out.npz")
    convert(path, output, "--root", "/")
    actual = torch.load(output) if output.suffix == ".pt" else np.load(output)
    tree = load(path, shown["format"])
    for key in numeric:
        assert_same_bits(as_tensor(actual[key]), as_tensor(lookup(tree, key)))
