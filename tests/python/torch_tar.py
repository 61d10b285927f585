"""The tar files of early torch releases, which torch still loads and can no longer write."""

import collections
import io
import pickle
import struct
import tarfile

import torch


def write_torch_tar(path):
    def pickled(thing):
        return pickle.dumps(thing, 2)

    def tensor(key, storage, *numbers):
        return pickled((key, storage, torch.FloatTensor)) + struct.pack(f"<{len(numbers)}q", *numbers)

    class Pickler(pickle.Pickler):
        def persistent_id(self, thing):
            return str(thing.start) if isinstance(thing, range) else None

    tree = io.BytesIO()
    Pickler(tree, 2).dump(collections.OrderedDict(w=range(10, 11), b=range(11, 12)))
    members = {
        "sys_info": pickled({}),
        "pickle": tree.getvalue(),
        "tensors": pickled(2) + tensor(10, 1, 2, 3, 2, 1, 3, 0) + tensor(11, 1, 1, 2, 1, 3),
        "storages": pickled(1)
        + pickled((1, "cpu", torch.FloatStorage))
        + struct.pack("<q6f", 6, *range(6))
        + pickled([]),
    }
    with tarfile.open(path, "w", format=tarfile.PAX_FORMAT) as archive:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
