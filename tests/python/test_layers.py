"""The check of the layers, which `./dev lint` applies to every file, tells up from down."""

import runpy

import pytest
from support import PROJECT

breaches = runpy.run_path(PROJECT / "packaging" / "layers.py")["breaches"]


@pytest.mark.parametrize(
    ("name", "header", "allowed"),
    [
        ("core/plan/plan.cpp", "core/recipe/recipe.h", True),
        ("core/recipe/recipe.h", "core/plan/plan.h", False),
        ("core/formats/zip/zip_writer.cpp", "core/engine/staging.h", False),
        ("core/formats/numpy/numpy.cpp", "core/formats/zip/zip_writer.h", True),
        ("core/formats/zip/zip_writer.cpp", "core/formats/numpy/numpy.h", False),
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
