"""What the tests of the window share. The fixture `desktop` is in conftest.py."""

import subprocess

import pytest
from desktop import Window, until
from support import BIN, PROJECT, assert_same_bits, convert

__all__ = ["DEMO", "Window", "assert_same_tensors", "needs_window", "until", "write_and_replay"]

needs_window = pytest.mark.skipif(not (BIN / "tensorgraft-gui").exists(), reason="the window is not built")

DEMO = PROJECT / "resources" / "demo"


def write_and_replay(window, folder, source, *options, name="out.safetensors"):
    """Converts in the window; its exported recipe must give the same bytes on the command line."""
    window.find("Plan", "Ready")
    window.export_recipe(folder / "exported.yaml")
    window.convert(folder / name)
    convert(source, folder / f"replayed-{name}", "--recipe", folder / "exported.yaml", *options)
    assert subprocess.run(["cmp", folder / name, folder / f"replayed-{name}"]).returncode == 0
    return folder / name


def assert_same_tensors(actual, expected):
    assert actual.keys() == expected.keys()
    for key, tensor in expected.items():
        assert_same_bits(actual[key], tensor)
