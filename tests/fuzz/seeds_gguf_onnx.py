"""Small GGUF files and ONNX models."""

import gguf
import numpy as np
import onnx
from onnx import helper, numpy_helper


def write_gguf(path, kind, order):
    writer = gguf.GGUFWriter(path, "llama", endianess=order)
    writer.add_custom_alignment(8)
    writer.add_array("nested", [["a"], [1.5]])
    writer.add_uint16("split.count", 1 + (kind == gguf.GGMLQuantizationType.F16))
    writer.add_tensor("w", np.ones((2, gguf.GGML_QUANT_SIZES[kind][1]), "uint8"), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def onnx_graphs():
    def graph(initialisers=(), nodes=()):
        return helper.make_graph(nodes, "g", [], [], initialisers)

    weight = numpy_helper.from_array(np.ones(2, "float32"), "w")
    for kind in (1, 3, 7, 10, 11, 13, 14, 22, 23, 26):
        yield graph([helper.make_tensor("typed", kind, [3], [1, 0, 1]), weight])
    sparse = helper.make_sparse_tensor(weight, numpy_helper.from_array(np.array([[0, 1], [1, 2]])), [2, 3])
    for value in ({"value": weight}, {"value_ints": [1, 2]}, {"value_float": 1.0}, {"sparse_value": sparse}):
        inner = graph(nodes=[helper.make_node("Constant", [], ["c"], **value)])
        yield graph(nodes=[helper.make_node("If", [], [], then_branch=inner, others=[graph([weight])])])
    external = onnx.TensorProto(name="e", dims=[2], data_type=1, data_location=onnx.TensorProto.EXTERNAL)
    for key, value in {"location": "data", "offset": "8", "length": "8"}.items():
        external.external_data.add(key=key, value=value)
    yield graph([external])


def write_seeds(folder):
    for kind in gguf.GGMLQuantizationType:
        write_gguf(folder / kind.name, kind, gguf.GGUFEndian(kind.value % 2))
    for number, graph in enumerate(onnx_graphs()):
        (folder / f"{number}.onnx").write_bytes(helper.make_model(graph).SerializeToString())
