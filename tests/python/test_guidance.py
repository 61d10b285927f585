"""A newcomer's likely slips end in a message that says what to do next."""

import shlex
import shutil

import pytest
import torch
from safetensors.torch import load_file
from support import PROJECT, refusal, report, run

DEMO = PROJECT / "resources" / "demo"
SOURCE, TARGET = DEMO / "source.safetensors", DEMO / "target.safetensors"


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command_in(messages):
    return shlex.split(messages.splitlines()[-1].split(": tensorgraft ")[1])


def test_the_hints_lead_from_a_bare_convert_to_the_output():
    source = shutil.copy(SOURCE, "it's $here")
    torch.save({"dims": 3, "state_dict": load_file(TARGET)}, "target.pt")
    refused = run("convert", source, "--target", "target.pt", "-o", "out.pt", status=1)
    matched = run(*command_in(refused.stderr), "--target-root", "state_dict")
    assert "hint" not in run(*command_in(matched.stderr)[:-1], "out.pt").stderr
    assert torch.load("out.pt")["dims"] == 3
    assert torch.equal(torch.load("out.pt")["state_dict"]["classifier.bias"], load_file(SOURCE)["head.bias"])

    without_target = run("convert", source, "--recipe", "recipe.yaml", "-o", "bare.pt")
    assert "under 'state_dict'; without --target" in without_target.stderr


def test_many_problems_of_a_kind_are_cut_short():
    arguments = ["convert", SOURCE, "--target", TARGET, "-o", "out.pt"]
    problems = [line for line in run(*arguments, status=1).stderr.splitlines() if line.startswith("problem")]
    left = [problem["kind"] for problem in report(*arguments, status=1)["problems"]].count("unfilled") - 11
    assert problems[11] == f"problem: {left} more of the kind 'unfilled'; --json lists them all"
    assert len(problems) == 13 and "would be lost" in problems[12]


def test_a_target_without_its_option():
    assert "a target goes after --target" in run("convert", SOURCE, TARGET, "-o", "out.pt").stderr
    assert "hint" not in run("convert", SOURCE, f"more={TARGET}", "-o", "named.pt").stderr


def test_a_diff_of_two_layouts_points_to_match():
    assert "tensorgraft match" in run("diff", SOURCE, TARGET, status=1).stderr
    assert run("diff", SOURCE, SOURCE).stderr == ""


def test_the_name_of_a_model_on_a_hub(tmp_path):
    assert "is named hf://openai/whisper-tiny" in refusal("inspect", "openai/whisper-tiny")
    (tmp_path / "openai").mkdir()
    assert "No such file" in refusal("inspect", "openai/whisper-tiny")


def test_help_as_a_word():
    assert run("help").stdout == run("--help").stdout
    assert run("help", "convert").stdout == run("convert", "--help").stdout
