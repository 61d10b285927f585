"""Writes the demo pair in resources/demo: two small vision transformers with made-up weights."""

from pathlib import Path
from typing import TypeAlias

import numpy as np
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


def main() -> None:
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
    save_file(source, DEMO / "source.safetensors")
    save_file(target, DEMO / "target.safetensors")


if __name__ == "__main__":
    main()
