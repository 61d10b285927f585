"""Writes resources/demo: the window's two language models, and two vision transformers for the command line.

All weights are made up. `make_demo.py FOLDER` writes them elsewhere.
"""

import io
import sys
import zipfile
from pathlib import Path
from typing import TypeAlias

import numpy as np
import torch
from demo_models import LENGTH, VOCABULARY, Original, Rewrite
from numpy.typing import NDArray
from safetensors.numpy import save_file

DEMO = Path(__file__).resolve().parent.parent / "resources" / "demo"
WIDTH, LAYERS, PATCH, CLASSES = 32, 3, 4, 10

Array: TypeAlias = NDArray[np.float64]
random = np.random.default_rng(0)


def noise(*shape: int) -> Array:
    return random.normal(0, 0.02, shape)


def position_table(side: int) -> Array:
    """Waves over the grid with a little noise, as training leaves them, after one class token."""
    y, x = np.meshgrid(*[(np.arange(side) + 0.5) / side] * 2, indexing="ij")
    waves = [
        np.sin(np.pi * frequency * axis + phase) / np.sqrt(frequency)
        for frequency in np.linspace(0.6, 3.4, WIDTH // 4)
        for axis in (x, y)
        for phase in (0, np.pi / 2)
    ]
    grid = 0.3 * np.stack(waves, axis=-1).reshape(side * side, WIDTH)
    return np.concatenate([noise(1, WIDTH), grid + noise(side * side, WIDTH) / 2])[None]


def model(table: dict[str, Array], weights: dict[str, tuple[int, ...]]) -> dict[str, NDArray[np.float16]]:
    """Each of `weights` is a layer with a bias, once for every block where its name has a `{}`."""
    tensors = dict(table)
    for pattern, shape in weights.items():
        for name in sorted({pattern.format(layer) for layer in range(LAYERS)}):
            tensors[f"{name}.weight"] = noise(*shape) + (len(shape) == 1)
            tensors[f"{name}.bias"] = noise(shape[0])
    return {key: tensor.astype(np.float16) for key, tensor in tensors.items()}


def write_vision_pair(folder: Path) -> None:
    source = model(
        {"cls_token": noise(1, 1, WIDTH), "pos_embed": position_table(8)},
        {
            "patch_embed.proj": (WIDTH, 3, PATCH, PATCH),
            "blocks.{}.norm1": (WIDTH,),
            "blocks.{}.attn.qkv": (3 * WIDTH, WIDTH),
            "blocks.{}.attn.proj": (WIDTH, WIDTH),
            "blocks.{}.norm2": (WIDTH,),
            "blocks.{}.mlp.fc1": (2 * WIDTH, WIDTH),
            "blocks.{}.mlp.fc2": (WIDTH, 2 * WIDTH),
            "head": (CLASSES, WIDTH),
        },
    )
    target = model(
        {"embeddings.cls_token": noise(1, 1, WIDTH), "embeddings.position": noise(1, 1 + 12 * 12, WIDTH)},
        {
            "embeddings.patches": (WIDTH, 3, PATCH, PATCH),
            "layers.{}.norm1": (WIDTH,),
            **{
                f"layers.{{}}.attention.{part}": (WIDTH, WIDTH)
                for part in ("query", "key", "value", "output")
            },
            "layers.{}.norm2": (WIDTH,),
            "layers.{}.mlp.fc1": (2 * WIDTH, WIDTH),
            "layers.{}.mlp.fc2": (WIDTH, 2 * WIDTH),
            "classifier": (CLASSES, WIDTH),
        },
    )
    save_file(source, folder / "source.safetensors")
    save_file(target, folder / "target.safetensors")


def write_graph(module: torch.nn.Module, path: Path) -> None:
    with torch.no_grad():
        for weight in module.parameters():
            spread = 0.1 if weight.ndim == 1 else weight.shape[-1] ** -0.5
            weight.copy_(torch.from_numpy(random.normal(weight.ndim == 1, spread, weight.shape)))
    tokens = torch.from_numpy(random.integers(VOCABULARY, size=(1, LENGTH)))
    program = torch.export.export(module.eval(), (tokens,))
    # Stack traces name the files of the machine that exports.
    for node in program.graph.nodes:
        for field in ("stack_trace", "from_node"):
            node.meta.pop(field, None)
    saved = io.BytesIO()
    torch.export.save(program, saved)
    # torch gives each file a new serialization id, which nothing needs.
    with zipfile.ZipFile(saved) as made, zipfile.ZipFile(path, "w") as kept:
        for name in made.namelist():
            if not name.endswith("serialization_id"):
                kept.writestr(zipfile.ZipInfo(name), made.read(name))


def main() -> None:
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else DEMO
    write_vision_pair(folder)
    write_graph(Original(), folder / "original.pt2")
    write_graph(Rewrite(), folder / "rewrite.pt2")


if __name__ == "__main__":
    main()
