"""How long `match` takes on large models, beside `inspect` of the same two files, and to stop."""

import itertools
import json
import signal
import string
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


def unnumbered(count):
    """Tensors of one shape, under names without a number or a word in common."""
    words = ("".join(letters) for letters in itertools.product(string.ascii_lowercase, repeat=4))
    return [{f"{next(words)}.weight": (4, 6) for _ in range(count)} for _ in range(2)]


def longest_stop(arguments, duration, moments=12):
    """The longest wait from Ctrl-C to the end of the process, at moments spread over its run."""
    waits = []
    for moment in range(moments):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([BIN / "tensorgraft", *arguments], **quiet) as process:
            time.sleep(duration * (moment + 0.5) / moments)
            start = time.perf_counter()
            process.send_signal(signal.SIGINT)
            process.wait()
            waits.append(time.perf_counter() - start)
    return max(waits)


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
    for name, models, goal in [
        ("63 layers", blocks(63, 1), 0.2),
        ("97 layers of 256 experts", blocks(97, 256), 5),
        ("one shape and no numbers", unnumbered(100_000), 15),
    ]:
        paths = [folder / f"{len(models[0])}-{side}.safetensors" for side in ("source", "target")]
        for path, shapes in zip(paths, models, strict=True):
            if not path.exists():
                save_file(
                    {key: random.standard_normal(shape, np.float32) for key, shape in shapes.items()}, path
                )
        arguments = ["match", *paths, "-o", folder / "recipe.yaml", "--force"]
        taken, found = seconds(*arguments)
        wait = longest_stop(arguments, taken)
        listing = sum(seconds("inspect", path)[0] for path in paths)
        assert not found["missing"] and not found["unused"]
        print(
            f"{name}: {len(found['links']):,} tensors, {taken:.3f} s (goal {goal} s), "
            f"{taken / listing:.1f} times `inspect` of both; Ctrl-C within {wait * 1000:.0f} ms (goal 200 ms)"
        )
        within = within and taken < goal and wait < 0.2
    return within
