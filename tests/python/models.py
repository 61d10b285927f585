"""Small TorchScript models."""

import warnings

import torch
from torch import nn
from torch.jit._script import script
from torch.jit._trace import trace


def traced(model, path, *example):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        trace(model, example, strict=False, check_trace=False).save(path)
    return path


def scripted(model, path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        script(model).save(path)
    return path


def mlp(seed, *middle):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(6, 8), *middle, nn.Tanh(), nn.Linear(8, 4))


def model_file(path, **fields):
    path.write_text(
        "tensorgraft_model: 1\n" + "".join(f"{name}: {value}\n" for name, value in fields.items())
    )
    return path
