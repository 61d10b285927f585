"""The edits that true mappings are written with."""

import re

import torch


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
