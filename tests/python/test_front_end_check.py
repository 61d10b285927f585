"""`./dev lint` finds a front end that takes a step of a job by itself."""

import runpy

import pytest
from support import PROJECT

layers = runpy.run_path(PROJECT / "packaging" / "layers.py")


@pytest.mark.parametrize(
    ("name", "header", "allowed"),
    [
        ("app/cli/convert_command.cpp", "core/jobs/convert.h", True),
        ("app/cli/convert_command.cpp", "core/engine/conversion.h", False),
        ("app/library/tensorgraft.cpp", "core/formats/format.h", False),
        ("widgets/compare/comparison.cpp", "core/jobs/policy.h", False),
        ("widgets/map/linker.cpp", "core/edit/link_edits.h", True),
        ("core/engine/conversion.cpp", "core/jobs/policy.h", False),
    ],
)
def test_include(name, header, allowed):
    assert len(layers["breaches"](name, [header])) == (0 if allowed else 1)


@pytest.mark.parametrize(
    ("name", "code", "allowed"),
    [
        ("widgets/edit/key_editor.cpp", "const Plan plan = makePlan(request);", False),
        ("app/cli/match_command.cpp", "result = tensorgraft::match(source, target);", False),
        ("widgets/window/plan_summary.cpp", "show(mapping->plan.diagnostics);", False),
        ("widgets/map/key_filter.cpp", 'pattern.match(key); tr("match(es)"); // makePlan()', True),
        ("core/edit/link_edits.cpp", "const Plan plan = makePlan(request);", True),
    ],
)
def test_call(name, code, allowed):
    assert len(layers["decisions"](name, code)) == (0 if allowed else 1)
