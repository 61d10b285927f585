import zipfile

import numpy as np
import torch
from torch.jit._script import script
from torch_seeds import torch_objects


def write_seeds(folder):
    objects = torch_objects()
    for name in ("views", "quantised"):
        torch.save(objects[name], folder / f"{name}.pt")
    script(objects["module"]).save(str(folder / "script.pt"))
    np.savez(folder / "stored.npz", a=np.ones(3), b=np.array(["x"]))
    np.savez_compressed(folder / "deflated.npz", a=np.zeros(2000))
    with zipfile.ZipFile(folder / "model_json.pt", "w") as archive:
        archive.comment = b"comment"
        archive.writestr("m/version", "1")
        archive.writestr("m/t", bytes(8))
        archive.writestr(
            "m/model.json",
            '{"mainModule":{"submodules":[{"name":"a","parameters":[{"name":"w","tensorId":"0"}]}]},'
            '"tensors":[{"dims":["2"],"strides":["1"],"dataType":"FLOAT","data":{"key":"t"}}]}',
        )
