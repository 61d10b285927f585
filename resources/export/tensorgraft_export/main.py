"""Reads `request.json` and `inputs.bin`. Writes `answer.json` and `data.bin`, or else `error.txt`."""

import gc
import json
import os
import sys
import traceback
from pathlib import Path
from typing import BinaryIO

from .errors import Refusal, cause_of, doing, require_torch
from .program import Json


def export(request: Json, inputs_file: Path, data: BinaryIO) -> list[Json | None]:
    require_torch()
    from .building import build, seed_all, set_up_torch
    from .exporting import describe
    from .model import Request
    from .pairing import fit_all
    from .tensors import read_tensors

    set_up_torch()
    models = [build(Request(**one), request["seed"], inputs_file) for one in request["models"]]
    seed_all(request["seed"])
    programs = []
    for fit in fit_all(models, read_tensors(request["inputs"], inputs_file), request["prompt"]):
        with doing("store it", fit.model.name):
            programs.append(fit.exported and describe(fit.model, fit.exported, fit.example, data))
    return programs


def answer(folder: Path) -> Json:
    request = json.loads((folder / "request.json").read_text(encoding="utf-8"))
    with (folder / "data.bin").open("wb") as data:
        programs = export(request, folder / "inputs.bin", data)
    return {"programs": programs, "depends_on": None}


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
