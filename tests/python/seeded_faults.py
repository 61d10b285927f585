"""Mistakes that conversions make, put into a state dict. Each returns the keys that it changed."""

import re


def others_like(state, key):
    return [other for other, tensor in state.items() if other != key and tensor.shape == state[key].shape]


def transpose(state, key, _):
    if state[key].dim() < 2 or state[key].shape[0] != state[key].shape[1]:
        return []
    state[key] = state[key].transpose(0, 1).contiguous()
    return [key]


def swap(state, key, random):
    if not others_like(state, key):
        return []
    other = random.choice(others_like(state, key))
    state[key], state[other] = state[other], state[key]
    return [key, other]


def swap_with_neighbour(state, key, random):
    block = re.match(r".*?\d+\.", key)
    near = {other: state[other] for other in state if block and other.startswith(block[0])}
    changed = swap(near, key, random) if near else []
    state.update(near)
    return changed


def swap_halves(state, key, _):
    if len(state[key]) % 2:
        return []
    state[key] = state[key].roll(len(state[key]) // 2, 0)
    return [key]


def interleave(state, key, _):
    if len(state[key]) % 12:
        return []
    state[key] = state[key].unflatten(0, (-1, 2, 6)).transpose(1, 2).flatten(0, 2)
    return [key]


def add_one(state, key, _):
    if state[key].dim() != 1:
        return []
    state[key] = state[key] + 1
    return [key]


def scale(state, key, random):
    state[key] = state[key] * random.choice([0.5, 0.9, 1.1, 8**0.5])
    return [key]


def leave_untrained(state, key, _):
    state[key] = state[key].clone().uniform_(0.01, 0.1)
    return [key]


FAULTS = [transpose, swap, swap_with_neighbour, swap_halves, interleave, add_one, scale, leave_untrained]


def seed_fault(state, fault, random):
    """A copy with that fault in a tensor that can have it, and the changed keys; none if none can."""
    keys = [key for key, tensor in state.items() if tensor.is_floating_point() and tensor.dim() > 0]
    for key in random.sample(keys, len(keys)):
        faulty = dict(state)
        if changed := fault(faulty, key, random):
            return faulty, changed
    return state, []
