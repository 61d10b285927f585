"""ONNX, judged by the onnx package."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from arrays import FLOAT8_DTYPES, NUMPY_DTYPES, assert_same_arrays, random_array, restored
from onnx import helper, numpy_helper
from support import listing, refusal

NARROW = {"int4": "int8", "uint4": "uint8", "int2": "int8", "uint2": "uint8", "float4_e2m1fn": "float32"}


def graph_of(initialisers=(), nodes=(), **fields):
    return helper.make_graph(nodes, "graph", [], [], initialisers, **fields)


def save(path, graph, **options):
    onnx.save(helper.make_model(graph), path, **options)
    return path


def typed_tensor(array, name):
    return helper.make_tensor(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape, array.ravel())


def tensors_of(path):
    graph = onnx.load(path).graph
    constants = {n.output[0]: n.attribute[0].t for n in graph.node if n.op_type == "Constant"}
    named = {tensor.name: tensor for tensor in graph.initializer} | constants
    return {name: numpy_helper.to_array(tensor) for name, tensor in named.items()}


@pytest.mark.parametrize("make", [numpy_helper.from_array, typed_tensor])
def test_every_dtype(tmp_path, make):
    arrays = {name: random_array(name) for name in [*NUMPY_DTYPES, "bfloat16", *FLOAT8_DTYPES[:-1]]}
    arrays |= {name: np.arange(-8, 7).reshape(3, 5).astype(name) for name in NARROW}
    arrays |= {
        "scalar": np.array(-3),
        "empty": np.zeros((0, 2), "int32"),
        "long": random_array("int16", 40000),
    }
    arrays["float8_e8m0fnu"] = np.array([0.25, 1, 64]).astype("float8_e8m0fnu")
    source = save(tmp_path / "model.onnx", graph_of([make(array, name) for name, array in arrays.items()]))
    expected = {
        name: array.astype(NARROW.get(name, array.dtype)) for name, array in tensors_of(source).items()
    }
    assert_same_arrays(restored(source, tmp_path), expected)
    assert [listing(source)[name]["stored_as"] for name in NARROW] == list(NARROW)


def test_constants_subgraphs_and_sparse_tensors(tmp_path):
    def constant(name, **value):
        return helper.make_node("Constant", [], [name], **value)

    def sparse(name, indices):
        values = numpy_helper.from_array(np.array([5, 6], "float32"), name)
        return helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), [2, 3])

    a, b, c = (random_array("float32", seed=seed) for seed in range(3))
    branches = {
        "then_branch": graph_of([numpy_helper.from_array(a, "w")]),
        "else_branch": graph_of(nodes=[constant("w", value=numpy_helper.from_array(b))]),
    }
    nodes = [
        constant("/layer/Constant_output_0", value=numpy_helper.from_array(c, "ignored")),
        constant("ints", value_ints=[1, -2]),
        constant("floats", value_floats=[0.5, 2.0]),
        constant("zero", value_int=0),
        constant("half", value_float=0.5),
        constant("flat", sparse_value=sparse("", [1, 5])),
        helper.make_node("If", ["flag"], ["out"], "choice", **branches),
    ]
    words = numpy_helper.from_array(np.array(["a", "b"], object), "words")
    graph = graph_of([words], nodes, sparse_initializer=[sparse("coordinates", [[0, 1], [1, 2]])])
    source = save(tmp_path / "model.onnx", graph)
    dense = np.array([[0, 5, 0], [0, 0, 6]], "float32")
    expected = {"choice/then_branch/w": a, "choice/else_branch/w": b, "/layer/Constant_output_0": c}
    expected |= {"ints": np.array([1, -2]), "floats": np.array([0.5, 2], "float32"), "zero": np.array(0)}
    expected |= {"half": np.array(0.5, "float32"), "flat": dense, "coordinates": dense}
    assert_same_arrays(restored(source, tmp_path), expected)
    assert listing(source)["words"] == {
        "key": "words",
        "dtype": "opaque",
        "shape": [2],
        "stored_as": "string",
    }


@pytest.mark.parametrize("one_file", [True, False])
def test_external_data(tmp_path, one_file):
    arrays = {name: random_array(name, (40, 30)) for name in ("float32", "int64")}
    graph = graph_of([numpy_helper.from_array(array, name) for name, array in arrays.items()])
    options = {"save_as_external_data": True, "all_tensors_to_one_file": one_file, "location": "int64"}
    source = save(tmp_path / "model.onnx", graph, **options)
    assert_same_arrays(restored(source, tmp_path), arrays)
    data = tmp_path / "int64"
    data.write_bytes(data.read_bytes()[:-1])
    assert "tensor 'int64'" in refusal("inspect", source) and "cut off" in refusal("inspect", source)
    data.unlink()
    assert "the file 'int64'" in refusal("inspect", source) and "missing" in refusal("inspect", source)


@pytest.mark.parametrize("location", ["../outside", "{tmp_path}/outside", "link"])
def test_external_data_cannot_leave_the_folder(tmp_path, location):
    (tmp_path / "outside").write_bytes(bytes(4))
    (tmp_path / "model").mkdir()
    (tmp_path / "model/link").symlink_to(tmp_path / "outside")
    tensor = onnx.TensorProto(name="w", dims=[1], data_type=1, data_location=onnx.TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value=location.format(tmp_path=tmp_path))
    (tmp_path / "model/m.onnx").write_bytes(helper.make_model(graph_of([tensor])).SerializeToString())
    assert "leads out" in refusal("inspect", tmp_path / "model/m.onnx")


@pytest.mark.parametrize(
    "name",
    [
        "cog-imperial__OMLT/keras_linear_131.onnx",
        "onnx__onnx/light_squeezenet.onnx",
        "onnx__onnx/BatchNorm2d_eval.onnx",
        "robertknight__rten/mnist-external/mnist.onnx",
    ],
)
def test_samples(samples, tmp_path, name):
    assert_same_arrays(restored(samples / name, tmp_path), tensors_of(samples / name))


def test_published_model(hub, tmp_path):
    source = Path(hub("Xenova/all-MiniLM-L6-v2", ["onnx/model.onnx"])) / "onnx/model.onnx"
    assert_same_arrays(restored(source, tmp_path), tensors_of(source))
