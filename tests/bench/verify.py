"""Times `verify` of a large language model against loading and running both models in Python.

The model is a Llama with random weights, and the student is a second folder with the same files. Each
contender runs in turn, on the same 16 tokens. Memory is the largest sum, over a contender and its children,
that is seen in samples 20 ms apart; pages of mapped files count, as in `top`.
"""

import argparse
import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PROGRAM = (
    Path(os.environ.get("TENSORGRAFT_BIN", Path(__file__).resolve().parents[2] / "build/bin")) / "tensorgraft"
)
VOCABULARY = 32000

# One model at a time, and in the dtype of its files, which is the quickest way and the smallest.
IN_PYTHON = """
import sys, numpy, torch, transformers
ids = torch.from_numpy(numpy.load(sys.argv[1]))
load = transformers.AutoModelForCausalLM.from_pretrained
with torch.inference_mode():
    a, b = (load(path, dtype="auto")(ids).logits for path in sys.argv[2:])
sys.exit(0 if torch.allclose(a, b, atol=1e-4) else 1)
"""


def write_model(folder, gigabytes, dtype_name):
    """A layer to each shard, so that it is never in memory whole."""
    import torch
    from safetensors.torch import save_file

    dtype = getattr(torch, dtype_name)
    count = gigabytes * 1e9 / dtype.itemsize
    width = max(256, round((count / 400) ** 0.5 / 256) * 256)
    inner = width * 11 // 4
    layers = max(1, round((count - 2 * VOCABULARY * width) / (4 * width * width + 3 * width * inner)))
    layer = {
        **{f"self_attn.{name}_proj": (width, width) for name in "qkvo"},
        **{"mlp.gate_proj": (inner, width), "mlp.up_proj": (inner, width), "mlp.down_proj": (width, inner)},
        **{"input_layernorm": (width,), "post_attention_layernorm": (width,)},
    }
    shards = [
        {"model.embed_tokens": (VOCABULARY, width)},
        {"model.norm": (width,), "lm_head": (VOCABULARY, width)},
    ]
    shards += [{f"model.layers.{i}.{name}": shape for name, shape in layer.items()} for i in range(layers)]

    folder.mkdir()
    noise = torch.randn(1 << 20) * width**-0.5
    places, total = {}, 0
    for number, shard in enumerate(shards, 1):
        name = f"model-{number:05}-of-{len(shards):05}.safetensors"
        tensors = {}
        for key, shape in shard.items():
            size = torch.Size(shape).numel()
            values = noise.roll(len(places) * 4099)[:-3].to(dtype).repeat(size // (len(noise) - 3) + 1)[:size]
            tensors[f"{key}.weight"] = values.view(shape) + (len(shape) == 1)
            places[f"{key}.weight"] = name
            total += size * dtype.itemsize
        save_file(tensors, folder / name, {"format": "pt"})
    index = {"metadata": {"total_size": total}, "weight_map": places}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "dtype": dtype_name,
        "vocab_size": VOCABULARY,
        "hidden_size": width,
        "intermediate_size": inner,
        "num_hidden_layers": layers,
        "num_attention_heads": width // 64,
        "tie_word_embeddings": False,
    }
    (folder / "config.json").write_text(json.dumps(config))
    print(f"{total / 1e9:.2f} GB of {dtype_name}: {layers} layers of width {width}")


def resident_bytes(process):
    """With its children."""
    total = 0
    with contextlib.suppress(OSError):
        total += int(Path(f"/proc/{process}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        for thread in Path(f"/proc/{process}/task").iterdir():
            total += sum(map(resident_bytes, (thread / "children").read_text().split()))
    return total


def measure(title, command, environment, baseline=None):
    began = time.perf_counter()
    process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
    with contextlib.suppress(OSError):
        Path(f"/proc/{process.pid}/oom_score_adj").write_text("1000")
    peak = 0
    while process.poll() is None:
        peak = max(peak, resident_bytes(process.pid))
        time.sleep(0.02)
    seconds = time.perf_counter() - began
    ratio = f"{seconds / baseline:5.2f} times Python's" if baseline else ""
    failure = f"FAILED with status {process.returncode}" if process.returncode else ""
    print(f"{title:24} {seconds:7.1f} s {peak / 1e9:6.2f} GB  {failure or ratio}", flush=True)
    return None if failure else seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=12)
    parser.add_argument("--dtype", default="bfloat16", choices=["bfloat16", "float32"])
    parser.add_argument("--folder", default="/var/tmp", help="on a disk with room for the model")
    parser.add_argument("--copy", action="store_true", help="copy the student's files, and do not link them")
    options = parser.parse_args()
    import numpy

    with tempfile.TemporaryDirectory(dir=options.folder) as scratch:
        teacher, student, ids = (Path(scratch, name) for name in ("teacher", "student", "ids.npy"))
        write_model(teacher, options.gigabytes, options.dtype)
        shutil.copytree(teacher, student, copy_function=shutil.copy if options.copy else os.link)
        numpy.save(ids, numpy.random.default_rng(0).integers(VOCABULARY, size=(1, 16)))
        os.sync()
        environment = os.environ | {
            "XDG_CACHE_HOME": str(Path(scratch, "cache")),
            "HF_HUB_DISABLE_PROGRESS_BARS": "1",
        }
        verify = [
            PROGRAM,
            "verify",
            "--teacher",
            teacher,
            "--student",
            student,
            "--input",
            ids,
            "--python",
            sys.executable,
        ]
        python = measure("Python", [sys.executable, "-c", IN_PYTHON, ids, teacher, student], environment)
        runs = [measure(title, verify, environment, python) for title in ("verify", "verify, graphs cached")]
    return 0 if all(runs) else 1


if __name__ == "__main__":
    sys.exit(main())
