"""Small Orbax and T5X folders, each joined into one file as orbax_fuzzer.cpp reads it."""

import tempfile
from pathlib import Path

import msgpack
import numpy as np
import orbax.checkpoint as ocp
import tensorstore as ts

ARRAY = np.arange(12, dtype="float32").reshape(3, 4)


def write_orbax(path, **options):
    tree = {"w": [ARRAY], "step": 1, "name": "a", "empty": {}}
    with ocp.Checkpointer(ocp.PyTreeCheckpointHandler(**options)) as checkpointer:
        checkpointer.save(path, args=ocp.args.PyTreeSave(tree))


def write_array(path, stand_in, driver, metadata, database=None):
    kvstore = {"driver": "file", "path": f"{path}/"}
    if database:
        kvstore = {"driver": "ocdbt", "base": kvstore, "config": database}
    spec = {"driver": driver, "kvstore": kvstore, "path": "w", "metadata": metadata}
    with ts.Transaction() as transaction:
        array = ts.open(spec, create=True, dtype=ARRAY.dtype, shape=ARRAY.shape, transaction=transaction)
        array.result().write(ARRAY).result()
    (path / "checkpoint").write_bytes(msgpack.packb({"w": stand_in}))


def write_seeds(folder):
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        write_orbax(root / "database", use_ocdbt=True)
        write_orbax(root / "zarr2", use_ocdbt=False)
        write_orbax(root / "zarr3", use_ocdbt=False, use_zarr3=True)
        gzip = {"chunks": [2, 3], "compressor": {"id": "gzip"}, "shape": [3, 4], "order": "F"}
        write_array(
            root / "t5x", {"driver": "zarr", "kvstore": {"path": "w"}, "metadata": gzip}, "zarr", gzip
        )
        database = {"compression": None, "max_decoded_node_bytes": 120, "max_inline_value_bytes": 16}
        write_array(
            root / "deep", "PLACEHOLDER://w", "zarr", {"chunks": [1, 2], "compressor": None}, database
        )
        turn = {"name": "transpose", "configuration": {"order": [1, 0]}}
        settings = {"chunk_shape": [2, 2], "codecs": [turn, "bytes"], "index_codecs": ["bytes"]}
        shards = {"codecs": [{"name": "sharding_indexed", "configuration": settings}]}
        write_array(root / "shards", "PLACEHOLDER://w", "zarr3", shards)
        for checkpoint in root.iterdir():
            files = [path for path in sorted(checkpoint.rglob("*")) if path.is_file()]
            parts = [
                f"\n=FILE={path.relative_to(checkpoint)}\n".encode() + path.read_bytes() for path in files
            ]
            (folder / checkpoint.name).write_bytes(b"".join(parts))
