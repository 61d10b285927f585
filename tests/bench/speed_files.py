"""The benchmark's inputs. Run as a script, so that the measuring process stays small."""

import json
import math
import os
import struct
import sys
from pathlib import Path

ITEM_BYTES = {"F32": 4, "BF16": 2}


def transformer(width, layers):
    """The shapes of a model with a fused qkv, and a gate and an up projection apart."""
    shapes = {}
    for layer in range(layers):
        for name, outputs, inputs in [
            ("attn.qkv", 3 * width, width),
            ("attn.proj", width, width),
            ("mlp.gate", 2 * width, width),
            ("mlp.up", 2 * width, width),
            ("mlp.down", width, 4 * width),
        ]:
            shapes[f"blocks.{layer}.{name}.weight"] = (outputs, inputs)
            shapes[f"blocks.{layer}.{name}.bias"] = (outputs,)
    return shapes


def experts(prefix):
    return {f"{prefix}.layers.{i // 300}.mlp.experts.{i % 300}.weight": (8, 8) for i in range(60_000)}


SHAPES = {
    "1.2GB": lambda: transformer(1024, 24),
    "12GB": lambda: transformer(4096, 15),
    "4GB-tensor": lambda: {"table.weight": (131072, 8192)},
    "table": lambda: {"w": (128256, 4096)},
    "half-table": lambda: {"w": (64128, 4096)},
    "matrix": lambda: {"w": (4096, 4096)},
    "adapted": lambda: {"w": (14336, 4096), "a": (16, 4096), "b": (14336, 16)},
    "positions": lambda: {"w": (1, 4097, 1280)},
    "experts": lambda: experts("model"),
    "renamed-experts": lambda: experts("decoder"),
    "100000": lambda: transformer(2, 10_000),
    "1000000": lambda: transformer(2, 100_000),
}


def write_header(file, shapes, dtype):
    """Returns the size of the data that must follow."""
    entries, end = {}, 0
    for key, shape in shapes.items():
        start, end = end, end + math.prod(shape) * ITEM_BYTES[dtype]
        entries[key] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
    header = json.dumps(entries, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)
    file.write(struct.pack("<Q", len(header)) + header)
    return end


def write_safetensors(path, shapes, noise):
    """Normal weights, with noise as fine-tuning would add. A file is never held in memory."""
    import numpy as np

    random = np.random.default_rng(0)
    # Drawing 12 GB takes minutes. The length is prime, so no two rows of a tensor are alike.
    values = random.standard_normal(16_777_259, np.float32) * 0.02
    values += noise * random.standard_normal(values.size, np.float32)
    with path.open("wb") as file:
        left = write_header(file, shapes, "F32") // 4
        while left > 0:
            left -= file.write(values[:left].data) // 4


def write_sparse_folder(folder):
    """A sharded bfloat16 model of more than a terabyte that takes no room on the disk."""
    folder.mkdir()
    width, layers = 16384, 160
    everything, places = transformer(width, layers), {}
    for layer in range(layers):
        name = f"model-{layer + 1:05}-of-{layers:05}.safetensors"
        shapes = {key: shape for key, shape in everything.items() if key.startswith(f"blocks.{layer}.")}
        places |= dict.fromkeys(shapes, name)
        with (folder / name).open("wb") as file:
            size = write_header(file, shapes, "BF16")
            file.truncate(file.tell() + size)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))


def main(path):
    """The name says what to make: 1.2GB.pth, 12GB-tuned.safetensors."""
    partial = path.with_name("partial")
    if path.name == "1TB":
        write_sparse_folder(partial)
    elif path.suffix == ".pth":
        import torch
        from safetensors.torch import load_file

        torch.save(load_file(path.with_suffix(".safetensors")), partial)
    else:
        noise = 1e-4 if path.stem.endswith("-tuned") else 0
        write_safetensors(partial, SHAPES[path.stem.removesuffix("-tuned")](), noise)
    partial.rename(path)
    os.sync()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
