"""Reads `request.json` and `inputs.bin`. Writes `answer.json` and `data.bin`, or else `error.txt`."""

import gc
import importlib.util
import json
import os
import sys
import traceback
from pathlib import Path
from typing import BinaryIO

from . import from_file
from .errors import Refusal, cause_of, doing, library, require_torch
from .program import Json
from .watching import Watch


def export(request: Json, folder: Path, data: BinaryIO) -> Json:
    watch = Watch(request["python"], folder)
    watch.watch_readers(require_torch())
    from .building import build, seed_all, set_up_torch
    from .exporting import describe
    from .model import Request
    from .pairing import fit_all
    from .tensors import read_tensors

    set_up_torch()
    requests = [Request(**one) for one in request["models"]]
    models = [build(one, request["seed"], folder / "inputs.bin") for one in requests]
    seed_all(request["seed"])
    programs = []
    for fit in fit_all(models, read_tensors(request["inputs"], folder / "inputs.bin"), request["prompt"]):
        with doing("store it", fit.model.name):
            programs.append(fit.exported and describe(fit.model, fit.exported, fit.example, data))
    runs_users_code = any(one.kind == "file" or one.trust_remote_code for one in requests)
    return {"programs": programs, "depends_on": watch.dependencies(runs_users_code)}


def record(request: Json, folder: Path, data: BinaryIO) -> Json:
    (model,) = request["models"]
    library("numpy")
    returned = None
    if model["kind"] == "file":
        if importlib.util.find_spec("jax"):
            os.environ.setdefault("KERAS_BACKEND", "jax")
            os.environ.setdefault("JAX_PLATFORMS", "cpu")
        with doing("build it", model["name"]):
            returned = from_file.build(model["name"])
    first = returned[0] if isinstance(returned, tuple) and returned else returned
    is_torch = "torch" in sys.modules and isinstance(first, sys.modules["torch"].nn.Module)
    if model["kind"] == "file" and not is_torch and "jax" in sys.modules:
        from .recording_jax import record_jax

        program = record_jax(request, returned, folder, data)
    else:
        require_torch()
        from .recording_torch import record_torch

        program = record_torch(request, returned, folder, data)
    return {"programs": [program], "depends_on": None}


def answer(folder: Path) -> Json:
    request = json.loads((folder / "request.json").read_text(encoding="utf-8"))
    with (folder / "data.bin").open("wb") as data:
        return (record if request["task"] == "record" else export)(request, folder, data)


def main(path: str) -> None:
    folder = Path(path)
    # Hub kernels are code from elsewhere, and no graph holds them.
    os.environ["USE_HUB_KERNELS"] = "0"
    # Importing makes millions of objects that all stay.
    gc.set_threshold(200_000, 20, 100)
    status = 0
    try:
        (folder / "answer.json").write_text(json.dumps(answer(folder)), encoding="utf-8")
    except Exception as error:
        traceback.print_exc()
        message = str(error) if isinstance(error, Refusal) else cause_of(error)
        (folder / "error.txt").write_text(message, encoding="utf-8", errors="replace")
        status = 1
    sys.stderr.flush()
    # Without waiting for what a model's code has started, or freeing its objects one by one.
    os._exit(status)
