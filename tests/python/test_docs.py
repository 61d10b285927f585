"""The manual's examples do what they say, and its links lead somewhere."""

import json
import re
import sys

import pytest
import torch
import walkthrough
from safetensors.torch import load_file
from support import PROJECT, convert, run

PAGES = [*PROJECT.glob("*.md"), *sorted((PROJECT / "docs").glob("*.md"))]
EXAMPLES = re.findall(r"```yaml\n(.*?)```", (PROJECT / "docs" / "recipes.md").read_text(), re.DOTALL)


@pytest.mark.parametrize("recipe", EXAMPLES, ids=range(len(EXAMPLES)))
def test_recipe_example(recipe, tmp_path):
    stated = {
        side: {key: json.loads(shape) for key, shape in re.findall(r"(\S+) (\[.*?\])", tensors)}
        for side, tensors in re.findall(r"^# (\w+): (.*)", recipe, re.MULTILINE)
    }
    for side, shapes in stated.items():
        # Tensors of one shape are equal, as the copies of several ranks must be.
        seeded = {k: torch.randn(shape, generator=torch.manual_seed(0)) for k, shape in shapes.items()}
        torch.save(seeded, tmp_path / side)
    (tmp_path / "recipe.yaml").write_text(recipe)
    target = ["--target", tmp_path / "target"] if "target" in stated else []
    result = convert(
        tmp_path / "source", tmp_path / "out.safetensors", "--recipe", tmp_path / "recipe.yaml", *target
    )
    assert {key: list(t.shape) for key, t in load_file(tmp_path / "out.safetensors").items()} == stated[
        "output"
    ]
    assert {warning["kind"] for warning in result["warnings"]} <= {"left_out"}


def test_walkthrough(hub, tmp_path, monkeypatch):
    hub("google/vit-base-patch16-224")
    monkeypatch.chdir(tmp_path)
    exec(walkthrough.GET_MODELS, {})
    (port,) = walkthrough.COMMANDS
    assert "eps" in run(*port, "--python", sys.executable).stderr
    exec(walkthrough.CHECK_RESULT, {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / path if path else page
        assert linked.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], anchor


def test_the_manual_lists_the_kinds_that_can_be_allowed():
    manual = (PROJECT / "docs" / "command-line.md").read_text()
    table = manual[manual.index("into warnings:") : manual.index("can never be allowed")]
    listed = {
        kind
        for cell in re.findall(r"^\| (`.*?) \|", table, re.MULTILINE)
        for kind in re.findall(r"\w+", cell)
    }
    source = (PROJECT / "core" / "base" / "problem_kinds.cpp").read_text()
    assert listed == set(re.findall(r'"(\w+)",', source))
