"""Judges weights by running the real models."""

import re

import torch
from torch.utils._pytree import tree_leaves

TRIALS = range(1, 5)
OUTPUT_TOLERANCE = 1e-4
TENSOR_TOLERANCE = 1e-5


def relative_error(found, expected):
    """The largest difference, as a share of the largest expected value."""
    if found.shape != expected.shape or not found.isfinite().all():
        return float("inf")
    difference = (found.double() - expected.double()).abs().max()
    return float(difference / expected.abs().max()) if difference else 0.0


@torch.no_grad()
def output_error(pair, student, reference, shared=None):
    errors = []
    for number in TRIALS:
        inputs = pair.inputs(number)
        expected = tree_leaves(reference(*inputs))[shared or slice(None)]
        errors += [relative_error(*two) for two in zip(tree_leaves(student(*inputs)), expected, strict=True)]
    return max(errors)


def loaded(pair, state):
    student = pair.student()
    student.load_state_dict(state, strict=True)
    return student


def check_truth(pair):
    """Returns the error of the pair's own mapping, and raises if it is not what the pair claims."""
    teacher = pair.teacher()
    error = output_error(pair, loaded(pair, pair.truth(teacher.state_dict())), teacher, pair.shared)
    low, high = (1e-2, 10) if not pair.possible else (2e-5, 8e-4) if pair.code_differs else (0, 1e-5)
    if not low <= error <= high:
        raise ValueError(f"{pair.name}: the mapping's error is {error:.1e}, outside {low:.0e} to {high:.0e}")
    return error


def with_twins(state, student):
    """Fills in each tied key that a file left out."""
    own = student.state_dict(keep_vars=True)
    given = {id(own[key]): tensor for key, tensor in state.items() if key in own}
    return {key: given[id(tensor)] for key, tensor in own.items() if id(tensor) in given} | state


def fault(pair, state):
    """Says what is wrong with `state` as the student's weights, or returns None."""
    if not pair.possible:
        return "no mapping is right"
    student, teacher = pair.student(), pair.teacher()
    state = with_twins(state, student)
    try:
        student.load_state_dict(state, strict=True)
    except RuntimeError as error:
        return " ".join(str(error).split())[:300]
    truth = pair.truth(teacher.state_dict())
    reference = (loaded(pair, truth), None) if pair.code_differs else (teacher, pair.shared)
    if (error := output_error(pair, student, *reference)) > OUTPUT_TOLERANCE:
        return f"outputs differ by {error:.1e}"
    exempt = "|".join(filter(None, ["num_batches_tracked", pair.own, pair.free]))
    for key, tensor in truth.items():
        if not re.search(exempt, key) and (error := relative_error(state[key], tensor)) > TENSOR_TOLERANCE:
            return f"outputs agree, but {key} differs by {error:.1e}"
    return None
