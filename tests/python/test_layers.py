"""The check of the layers, which `./dev lint` applies to every file, tells up from down."""

import graphlib
import runpy

import pytest
from support import PROJECT

breaches = runpy.run_path(PROJECT / "packaging" / "layers.py")["breaches"]


@pytest.mark.parametrize(
    ("name", "header", "allowed"),
    [
        ("core/plan/plan.cpp", "core/recipe/recipe.h", True),
        ("core/recipe/recipe.h", "core/plan/plan.h", False),
        ("core/formats/containers/zip/zip_writer.cpp", "core/engine/staging.h", False),
        ("core/formats/numpy/numpy.cpp", "core/formats/containers/zip/zip_writer.h", True),
        ("core/formats/containers/pickle/unpickle.cpp", "core/formats/pytorch/storage.h", False),
        ("core/formats/numpy/numpy.cpp", "core/formats/pytorch/graph.h", True),
        ("core/formats/pytorch/graph.cpp", "core/formats/numpy/numpy.h", False),
        ("core/formats/open/registry.cpp", "core/formats/gguf/gguf.h", True),
        ("core/formats/gguf/gguf.cpp", "core/formats/open/detect.h", False),
        ("core/formats/format.h", "core/formats/gguf/gguf.h", False),
        ("core/recipe/recipe.h", "../plan/plan.h", False),
        ("widgets/window/main_window.cpp", "widgets/map/map_view.h", True),
        ("widgets/map/map_view.cpp", "widgets/window/main_window.h", False),
        ("widgets/map/map_view.cpp", "app/cli/terminal.h", False),
        ("widgets/map/map_view.cpp", "QWidget", True),
        ("app/cli/main.cpp", "QString", False),
        ("core/compute/torch/module.cpp", "ATen/Parallel.h", True),
        ("core/ops/op.cpp", "ATen/Parallel.h", False),
        ("core/unlisted/file.cpp", "vector", False),
    ],
)
def test_include(name, header, allowed):
    assert len(breaches(name, [header])) == (0 if allowed else 1)


def test_formats_cannot_be_allowed_a_cycle(tmp_path):
    text = (PROJECT / "packaging" / "layers.py").read_text()
    (tmp_path / "layers.py").write_text(text.replace('"containers": {""}', '"containers": {"", "pytorch"}'))
    with pytest.raises(graphlib.CycleError):
        runpy.run_path(tmp_path / "layers.py")
