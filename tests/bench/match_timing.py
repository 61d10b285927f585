"""How long `match` takes on large models, beside `inspect` of the same two files."""

import json
import subprocess
import time

import numpy as np
from safetensors.numpy import save_file
from support import BIN


def linear(name, outputs, inputs):
    return {f"{name}.weight": (outputs, inputs), f"{name}.bias": (outputs,)}


def norm(name):
    return {f"{name}.weight": (8,), f"{name}.bias": (8,)}


def blocks(layers, experts):
    """The shapes of one decoder in two namings: with a fused qkv, and with three projections."""
    source, target = {"wte.weight": (50, 8)}, {"model.embed_tokens.weight": (50, 8)}
    for layer in range(layers):
        a, b = f"h.{layer}", f"model.layers.{layer}"
        source |= (
            norm(f"{a}.ln_1")
            | linear(f"{a}.attn.qkv", 24, 8)
            | linear(f"{a}.attn.proj", 8, 8)
            | norm(f"{a}.ln_2")
        )
        target |= norm(f"{b}.input_layernorm") | norm(f"{b}.post_attention_layernorm")
        for part in "qkvo":
            target |= linear(f"{b}.self_attn.{part}_proj", 8, 8)
        for expert in range(experts):
            source |= linear(f"{a}.moe.{expert}.fc1", 12, 8) | linear(f"{a}.moe.{expert}.fc2", 8, 12)
            target |= linear(f"{b}.mlp.experts.{expert}.up_proj", 12, 8) | linear(
                f"{b}.mlp.experts.{expert}.down_proj", 8, 12
            )
    return source, target


def seconds(*arguments):
    """The best of three runs, from the start of the process to its end."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        result = subprocess.run([BIN / "tensorgraft", *arguments, "--json"], capture_output=True)
        times.append(time.perf_counter() - start)
        assert result.returncode in (0, 1), result.stderr
    return min(times), json.loads(result.stdout)


def measure(folder):
    """Prints a line for each size, and returns whether all are within their goals."""
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    within = True
    for name, layers, experts, goal in [("63 layers", 63, 1, 0.2), ("97 layers of 256 experts", 97, 256, 5)]:
        paths = [folder / f"{layers}-{side}.safetensors" for side in ("source", "target")]
        for path, shapes in zip(paths, blocks(layers, experts), strict=True):
            if not path.exists():
                save_file(
                    {key: random.standard_normal(shape, np.float32) for key, shape in shapes.items()}, path
                )
        taken, found = seconds("match", *paths, "-o", folder / "recipe.yaml", "--force")
        listing = sum(seconds("inspect", path)[0] for path in paths)
        assert not found["missing"] and not found["unused"]
        print(
            f"{name}: {len(found['links']):,} tensors, {taken:.3f} s (goal {goal} s), "
            f"{taken / listing:.1f} times `inspect` of both"
        )
        within = within and taken < goal
    return within
