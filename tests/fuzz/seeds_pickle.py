import pickle
import shutil
import tempfile
from pathlib import Path

import joblib
import numpy as np
import torch
import torch.distributed.checkpoint as dcp
from torch_seeds import torch_objects
from torch_tar import write_torch_tar


def write_seeds(folder):
    write_torch_tar(folder / "tar")
    objects = torch_objects()
    for name, thing in objects.items():
        torch.save(thing, folder / f"{name}.legacy", _use_new_zipfile_serialization=False)
    for protocol in (0, 2, 5):
        for name in ("objects", "arrays", "views"):
            (folder / f"{name}.{protocol}").write_bytes(pickle.dumps(objects[name], protocol))
    arrays = [np.ones((2, 3), "float32").T, np.array(["a"]), np.array([np.ones(1), None], object)]
    for compress in (0, "zlib", "gzip", "bz2", "lzma", "xz", "lz4"):
        joblib.dump(arrays, folder / f"joblib-{compress}", compress=compress)
    with tempfile.TemporaryDirectory() as scratch:
        dcp.save({"model": {"w": torch.ones(2, 3)}}, checkpoint_id=scratch, no_dist=True)
        shutil.copy(Path(scratch, ".metadata"), folder / "distributed")
