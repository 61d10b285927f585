"""`tensorgraft ops` and `tensorgraft doctor`."""

import re

import torch
from support import PROJECT, refusal, report, run


def test_the_reference_page_is_current():
    page = (PROJECT / "docs" / "ops.md").read_text()
    assert run("ops", "--markdown").stdout == page, "run: build/bin/tensorgraft ops --markdown > docs/ops.md"


def test_every_op_is_listed_and_has_an_independent_check():
    names = [op["name"] for op in report("ops")["ops"]]
    assert [line.split()[0] for line in run("ops").stdout.splitlines()] == names
    checks = "".join(path.read_text() for path in (PROJECT / "tests" / "python").glob("test_ops_*.py"))
    assert [name for name in names if not re.search(rf'"{name}\b', checks)] == []


def test_one_op_is_described():
    (op,) = report("ops", "inflate")["ops"]
    mode = next(argument for argument in op["arguments"] if argument["name"] == "mode")
    assert (mode["default"], mode["choices"]) == ("central", ["central", "last", "average", "arp"])
    assert "mode (central, last, average, arp; default central)" in run("ops", "inflate").stdout
    assert "the nearest is 'inflate'" in refusal("ops", "inflat")


def test_doctor_agrees_with_torch():
    found = report("doctor")
    assert torch.__version__.startswith(found["libraries"]["libtorch"])
    assert found["device"] == ("cuda:0" if torch.cuda.is_available() else "cpu")
    assert bool(found["why_no_gpu"]) != torch.cuda.is_available()
    assert "safetensors" in found["formats"]
    assert "cuda:99 cannot be used" in run("doctor", "--device", "cuda:99", status=1).stderr
