"""Traces of small models, laid out as trace_fuzzer.cpp reads them."""

import json
import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import save

sys.path.append(str(Path(__file__).resolve().parents[2] / "resources" / "export"))
from tensorgraft_export.program import Graph, value_operand


def write_seed(path, calls, weights):
    """Each call is an op, its arguments, and its results' shapes. A text in `<>` names an earlier value."""
    graph, tensors = Graph(), {}
    ids = {"x": graph.add_value("x", "float32", [2, 4])}
    graph.inputs.append({"name": "x", "value": ids["x"]})
    for key, shape in weights.items():
        ids[key] = graph.add_stored(key, "parameter", graph.add_value(key, "float32", shape))
        tensors[f"weights/{key}"] = np.ones(shape, np.float32)

    def operand(given):
        if isinstance(given, list):
            return [operand(item) for item in given]
        return value_operand(ids[given[1:-1]]) if str(given).startswith("<") else given

    for op, arguments, results in calls:
        operands = {name: operand(given) for name, given in arguments.items()}
        ids |= {name: graph.add_value(name, "float32", shape) for name, shape in results.items()}
        graph.add_node(f"aten.{op}", operands, [ids[name] for name in results], "block.0")
    graph.outputs.append({"name": "", "value": ids["y"]})
    for run in range(2):
        for name in ("x", "y"):
            tensors[f"runs/{run}/{ids[name]}"] = np.ones(graph.values[ids[name]]["shape"], np.float32)
    text = json.dumps(vars(graph), separators=(",", ":"))
    path.write_bytes(save(tensors, {"tensorgraft_trace": "1"}) + b"\n=GRAPH=" + text.encode())


def write_seeds(folder):
    dense = [
        ("linear.default", {"input": "<x>", "weight": "<a.weight>", "bias": "<a.bias>"}, {"h": [2, 6]}),
        ("split.Tensor", {"self": "<h>", "split_size": 3, "dim": -1}, {"p": [2, 3], "q": [2, 3]}),
        ("mul.Tensor", {"self": "<p>", "other": "<q>"}, {"m": [2, 3]}),
        ("layer_norm.default", {"input": "<m>", "weight": "<n.weight>", "eps": 1e-5}, {"n": [2, 3]}),
        ("to.dtype", {"self": "<n>", "dtype": {"dtype": "float32"}, "copy": False}, {"y": [2, 3]}),
    ]
    write_seed(folder / "dense", dense, {"a.weight": [6, 4], "a.bias": [6], "n.weight": [3]})
    experts = [
        ("t.default", {"self": "<e.0.weight>"}, {"t": [4, 3]}),
        ("matmul.default", {"self": "<x>", "other": "<t>"}, {"p": [2, 3]}),
        ("linear.default", {"input": "<x>", "weight": "<e.1.weight>", "bias": None}, {"q": [2, 3]}),
        ("stack.default", {"tensors": ["<p>", "<q>"], "dim": 1}, {"s": [2, 2, 3]}),
        ("conv1d.default", {"input": "<s>", "weight": "<c.weight>", "groups": 1}, {"y": [2, 1, 3]}),
    ]
    write_seed(
        folder / "experts", experts, {"e.0.weight": [3, 4], "e.1.weight": [3, 4], "c.weight": [1, 2, 1]}
    )
