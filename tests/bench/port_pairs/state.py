"""The edits that true mappings are written with."""

import re

import torch

WEIGHT_NORM = [f"parametrizations.weight.original{index}" for index in (0, 1)]
QKV = ["q_proj", "k_proj", "v_proj"]
TO_QKV = ["to_q", "to_k", "to_v"]


class State(dict):
    """A state dict whose edits work in place and return it."""

    def rename(self, rules):
        """Applies each regular expression of `rules` in turn to every key."""
        items = list(self.items())
        self.clear()
        for key, tensor in items:
            for pattern, replacement in rules.items():
                key = re.sub(pattern, replacement, key)
            self[key] = tensor
        return self

    def matching(self, pattern):
        keys = [key for key in self if re.search(pattern, key)]
        if not keys:
            raise KeyError(pattern)
        return keys

    def change(self, pattern, function):
        for key in self.matching(pattern):
            self[key] = function(self[key])
        return self

    def copy_to(self, key, *others):
        self.update(dict.fromkeys(others, self[key]))
        return self

    def drop(self, pattern):
        for key in self.matching(pattern):
            del self[key]
        return self

    def join(self, parts, whole, function=torch.cat):
        """Combines the tensors whose keys differ only in which of `parts` they hold."""
        for key in self.matching(re.escape(parts[0])):
            tensors = [self.pop(key.replace(parts[0], part)) for part in parts]
            self[key.replace(parts[0], whole)] = function(tensors)
        return self

    def split(self, whole, parts, function=None):
        for key in self.matching(re.escape(whole)):
            tensor = self.pop(key)
            pieces = function(tensor) if function else tensor.chunk(len(parts))
            for part, piece in zip(parts, pieces, strict=True):
                self[key.replace(whole, part)] = piece
        return self


def ungrouped(groups):
    """Splits rows stored as three parts for the first group, three for the second, and so on."""
    return lambda tensor: [part.flatten(0, 1) for part in tensor.unflatten(0, (groups, 3, -1)).unbind(1)]


def interleaved(head, rotary):
    """Reorders the first `rotary` rows of each head from two halves to adjacent pairs."""
    order = [*torch.arange(rotary).view(2, -1).T.flatten().tolist(), *range(rotary, head)]
    return lambda tensor: tensor.unflatten(0, (-1, head))[:, order].flatten(0, 1)


def reordered(*order, dim=0):
    """Cuts an axis into equal blocks and puts them in `order`."""
    return lambda tensor: torch.cat([tensor.chunk(len(order), dim)[index] for index in order], dim)


def halved(head, start, size):
    """Reorders `size` rows of each head from adjacent pairs to two halves."""
    end = start + size
    order = [*range(start), *range(start, end, 2), *range(start + 1, end, 2), *range(end, head)]
    return lambda tensor: tensor.unflatten(0, (-1, head))[:, order].flatten(0, 1)


def by_group(groups, sizes):
    return lambda tensor: [part.flatten(0, 1) for part in tensor.unflatten(0, (groups, -1)).split(sizes, 1)]


def head_major(heads):
    return lambda parts: torch.cat([part.unflatten(0, (heads, -1)) for part in parts], 1).flatten(0, 1)


def pop_batch_norm(state, name):
    """Removes a batch norm, and returns its scale and its bias."""
    scale = state.pop(f"{name}.weight") / (state.pop(f"{name}.running_var") + 1e-5).sqrt()
    del state[f"{name}.num_batches_tracked"]
    return scale, state.pop(f"{name}.bias") - scale * state.pop(f"{name}.running_mean")


def fold(state, conv, norm, eps=1e-5):
    """Folds a batch norm into the convolution before it."""
    scale = state.pop(f"{norm}.weight") / (state.pop(f"{norm}.running_var") + eps).sqrt()
    mean = state.pop(f"{norm}.running_mean") - state.get(f"{conv}.bias", 0)
    state[f"{conv}.bias"] = state.pop(f"{norm}.bias") - mean * scale
    state[f"{conv}.weight"] = (state[f"{conv}.weight"].transpose(0, -1) * scale).transpose(0, -1)
    del state[f"{norm}.num_batches_tracked"]


def norms(state):
    return [key.removesuffix(".running_var") for key in state.matching("running_var")]
