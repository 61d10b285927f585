"""Small objects that between them use every kind of thing that torch and NumPy pickle."""

import argparse
import collections
import warnings

import numpy as np
import torch
from omegaconf import OmegaConf


def torch_objects():
    warnings.simplefilter("ignore")
    base = torch.arange(12.0).reshape(3, 4)
    cycle = [1]
    cycle.append({"back": cycle})
    channels = torch.tensor([0.1, 0.2, 0.3]), torch.tensor([0, 1, 2])
    return {
        "state_dict": torch.nn.BatchNorm1d(2).state_dict(),
        "views": {"base": base, "t": base.T, "row": base[1], "wide": base[0].expand(2, 4)},
        "dtypes": [
            base.to(torch.float8_e5m2),
            base.to(torch.complex64).conj(),
            torch.empty(2, device="meta"),
        ],
        "quantised": [
            torch.quantize_per_tensor(base, 0.1, 3, torch.quint8),
            torch.quantize_per_channel(base, *channels, 0, torch.qint8),
        ],
        "sparse": [base.to_sparse(), base.to_sparse_csc(), base.to_sparse_bsr((1, 2))],
        "module": torch.nn.Sequential(torch.nn.Linear(1, 1)),
        "objects": {
            (1, 2): argparse.Namespace(a=cycle),
            3: collections.defaultdict(list),
            "b": b"\xff",
            "s": {2**70},
        },
        "config": OmegaConf.create({"a": [1]}),
        "arrays": [
            np.ones((2, 3), ">f4", order="F"),
            np.float16(1),
            np.str_("é"),
            np.array([np.ones(1), None], object),
        ],
    }
