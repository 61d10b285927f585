"""Small Flax files, and lists of shapes."""

import json
from unittest import mock

import numpy as np
from flax import serialization
from orbax.checkpoint import msgpack_utils


def write_seeds(folder):
    arrays = {name: np.ones((2, 3), name) for name in ("float32", "bfloat16", "complex64", "int4")}
    plain = {"step": np.int32(3), "z": 1j, "big": 2**64 - 1, "bytes": b"ab", 7: None, 0.5: [1.5, "é", True]}
    trees = {"arrays": {"params": arrays}, "plain": plain, "tuple": {"a/b": (np.zeros(()), [{}]), "a": {}}}
    for name, tree in trees.items():
        (folder / name).write_bytes(msgpack_utils.msgpack_serialize(tree, in_place=True))
    with mock.patch.object(serialization, "MAX_CHUNK_SIZE", 4):
        (folder / "chunked").write_bytes(serialization.msgpack_serialize(arrays))
    tensors = [
        {"key": key, "dtype": "float32", "shape": [2], "stored_as": "Q8_0"} for key in ("a/b", r"\#1/c\/d")
    ]
    listing = {"nests": True, "tensors": tensors, "values": {"a/c": [1, {}]}, "metadata": {"format": "pt"}}
    (folder / "shapes").write_text(json.dumps(listing))
