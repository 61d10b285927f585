"""Casts between every pair of real dtypes give torch's bits."""

import pytest
import torch
from op_cases import GENERATOR, save, write_recipe
from safetensors.torch import load_file
from support import convert

INTEGERS = [f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u")]
FLOAT8 = [f"float8_{kind}" for kind in ("e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "e8m0fnu")]
NAMES = ["bool", *INTEGERS, *FLOAT8, "float16", "bfloat16", "float32", "float64"]
BITS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def with_neighbours(values):
    patterns = values.view(BITS[values.element_size()])
    return torch.cat([patterns - 1, patterns, patterns + 1]).view(values.dtype)


def hard_floats():
    """Every value of every narrower float, and every tie between two of them, the overflows included."""
    high = torch.arange(-(2**15), 2**15, dtype=torch.int32) << 16
    halves = torch.arange(0x7C00, dtype=torch.int16).view(torch.float16).float()
    ties = (halves + torch.cat([halves[1:], torch.tensor([65536.0])])) / 2
    return torch.cat([high.view(torch.float32), (high | 0x8000).view(torch.float32), halves, ties, -ties])


def patterns_of(dtype):
    if dtype == torch.bool:
        return torch.tensor([False, True])
    bits = 8 * dtype.itemsize
    if bits <= 16:
        return torch.arange(2**bits).to(BITS[dtype.itemsize]).view(dtype)
    random = torch.randint(256, (20_000 * dtype.itemsize,), dtype=torch.uint8, generator=GENERATOR).view(
        BITS[dtype.itemsize]
    )
    if dtype.is_floating_point:
        return torch.cat([with_neighbours(hard_floats().to(dtype)), random.view(dtype)])
    powers = torch.ones(bits, dtype=random.dtype) << torch.arange(bits, dtype=random.dtype)
    ties = torch.cat([powers + (powers >> shift) for shift in (3, 4, 8, 11, 24, 31)])
    edges = with_neighbours(torch.cat([powers, -powers, ties]))
    return torch.cat([edges, random, random >> (torch.arange(len(random), dtype=random.dtype) % bits)]).view(
        dtype
    )


@pytest.mark.parametrize("source", NAMES)
def test_every_cast_from(tmp_path, source):
    values = patterns_of(getattr(torch, source))
    rules = [f"{{from: x, to: {name}, also: true, ops: [cast: {name}]}}" for name in NAMES]
    recipe = write_recipe(tmp_path / "cast.yaml", rules, "unmatched: drop\nallow: [values]\n")
    convert(save({"x": values}, tmp_path / "x.safetensors"), tmp_path / "out.safetensors", "--recipe", recipe)
    results = load_file(tmp_path / "out.safetensors")

    for name in NAMES:
        actual, expected = results[name], values.to(getattr(torch, name))
        assert actual.dtype == expected.dtype
        wrong = actual.view(BITS[actual.element_size()]) != expected.view(BITS[actual.element_size()])
        if expected.is_floating_point():
            wrong &= ~(actual.double().isnan() & expected.double().isnan())
        elif name != "bool" and values.is_floating_point():
            # Outside the integer's range, torch's result depends on the processor.
            limits, whole = torch.iinfo(expected.dtype), values.double().trunc()
            wrong &= (whole >= float(limits.min)) & (whole < float(limits.max + 1))
        assert not wrong.any(), (name, *(t.double()[wrong][:5].tolist() for t in (values, actual, expected)))
