"""What a careful person writes in Python: mapped inputs, no needless copies, and a durable output."""

import os
import sys


def load(path):
    import torch
    from safetensors.torch import load_file

    return torch.load(path, mmap=True, weights_only=True) if path.endswith(".pth") else load_file(path)


def save(tensors, path):
    from safetensors.torch import save_file

    save_file(tensors, path)
    with open(path) as file:
        os.fsync(file.fileno())


def rearrange(source, output):
    import torch

    tensors, result = load(source), {}
    for key, tensor in tensors.items():
        name = key.replace("blocks.", "layers.")
        if ".qkv." in key:
            result |= {name.replace("qkv", part): t for part, t in zip("qkv", tensor.chunk(3), strict=True)}
        elif ".gate." in key:
            result[name.replace("gate", "gate_up")] = torch.cat([tensor, tensors[key.replace("gate", "up")]])
        elif ".up." not in key:
            result[name] = tensor
    save(result, output)


def cast(source, output, dtype):
    import torch

    save({key: tensor.to(getattr(torch, dtype)) for key, tensor in load(source).items()}, output)


def transpose(source, output):
    save({key: t.T.contiguous() if t.ndim == 2 else t for key, t in load(source).items()}, output)


def diff(first, second):
    others = load(second)
    for key, tensor in load(first).items():
        a, b = tensor.flatten(), others[key].flatten()
        error = a - b
        print(key, error.norm() / b.norm(), error.abs_().max(), a.dot(b) / a.norm() / b.norm())


def stats(source):
    for key, tensor in load(source).items():
        print(key, *tensor.aminmax(), tensor.mean(), tensor.std(), tensor.count_nonzero())


def listing(source):
    from safetensors import safe_open

    # With "pt" this would import torch, and take ten times as long.
    with safe_open(source, "numpy") as file:
        for key in file.keys():  # noqa: SIM118
            entry = file.get_slice(key)
            print(key, entry.get_dtype(), entry.get_shape())


def compare(ours, theirs):
    """Not timed: a fast conversion counts only when it is right."""
    import torch

    a, b = load(ours), load(theirs)
    assert a.keys() == b.keys()
    for key, tensor in a.items():
        assert tensor.dtype == b[key].dtype and torch.equal(tensor, b[key]), key


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
