"""The folders of small training jobs, each joined into one file as training_fuzzer.cpp reads it."""

import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
OF_TORCH = [
    "by_rank",
    "even",
    "fsdp_tp",
    "grids",
    "list",
    "pieces",
    "safetensors",
    "sharded",
    "stages",
    "zstd",
]


def write_seeds(folder):
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        subprocess.run([sys.executable, TESTS / "python" / "training_ranks.py", root], check=True)
        with tarfile.open(TESTS / "data" / "deepspeed" / "zero.tar.xz") as archive:
            archive.extractall(root)
        sources = {name: root / name for name in OF_TORCH}
        sources |= {name: root / name / "global_step2" for name in ("zero1", "zero2", "zero3")}
        for name, source in sources.items():
            parts = [
                f"\n=FILE={path.name}\n".encode() + path.read_bytes() for path in sorted(source.iterdir())
            ]
            (folder / name).write_bytes(b"".join(parts))
