"""`verify` says where two models part ways."""

import random
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from seeded_faults import FAULTS, seed_fault
from support import report, run
from twins import Decoder, as_if_trained, build, export

pytestmark = pytest.mark.usefixtures("here", "one_thread")

MODELS = ("verify", "--teacher", "teacher.pt2", "--student", "student.pt2")
VERIFY = (*MODELS, "--student-weights", "weights.pth")


def state_for(**student):
    torch.manual_seed(0)
    teacher = as_if_trained(build(Decoder, {}))
    export(teacher, "teacher.pt2")
    export(build(Decoder, student), "student.pt2")
    return teacher.state_dict()


def divergences(state):
    torch.save(state, "weights.pth")
    said = report(*VERIFY, status=1)
    assert said["divergence"] == said["divergences"][0]
    return said["divergences"]


def test_the_tensor_of_a_seeded_fault_is_a_suspect():
    state = state_for(fused_attention=False, norm="torch")
    torch.save(state, "weights.pth")
    assert report(*VERIFY)["divergence"] is None
    for number, fault in enumerate(FAULTS):
        faulty, keys = seed_fault(state, fault, random.Random(number))
        found = divergences(faulty)
        assert {one["cause"] for one in found} == {"weights"}
        assert {key for one in found for key in one["suspects"]} == set(keys), fault.__name__


def test_one_run_shows_all_faults_in_order():
    state = state_for(eps=1e-3, activation=F.relu)
    state["blocks.1.attention.out.weight"] = state["blocks.1.attention.out.weight"].T
    found = divergences(state)
    assert [(one["cause"], one["student"]["module"], one["count"], one["suspects"]) for one in found] == [
        ("code", "blocks.0.first", 5, []),
        ("code", "blocks.0.mlp", 2, []),
        ("weights", "blocks.1.attention.out", 1, ["blocks.1.attention.out.weight"]),
    ]
    assert (found[1]["teacher"]["op"], found[1]["student"]["op"]) == (
        "aten.gelu.default",
        "aten.relu.default",
    )


def test_a_missing_rotary_order_names_queries_and_keys_with_their_rule():
    state_for(rotary="pairs")
    Path("recipe.yaml").write_text("tensorgraft: 1\nrules:\n  - from: blocks.<i>.attention.<rest...>\n")
    arguments = (*MODELS, "--source", "teacher.pt2", "--recipe", "recipe.yaml")
    first = report(*arguments, status=1)["divergence"]
    assert set(first["suspects"]) == {f"blocks.0.attention.{x}.{p}" for x in "qk" for p in ("weight", "bias")}
    assert (
        all(rule.startswith("recipe.yaml:3: ") for rule in first["rules"]) and "rotary" in first["evidence"]
    )
    assert "suspect: blocks.0.attention.q.weight <- recipe.yaml:3" in run(*arguments, status=1).stdout


def test_the_code_is_blamed_only_on_evidence():
    first = divergences(state_for(scale=0.1))[0]
    assert (first["cause"], first["suspects"]) == ("code", []) and "`scale`" in first["evidence"]
    torch.save(state_for(rotary=None), "weights.pth")
    assert report(*VERIFY, "--time-limit", "2", status=1)["divergence"]["cause"] == "unknown"


def test_rounding_is_no_fault():
    (only,) = divergences({key: tensor.bfloat16() for key, tensor in state_for().items()})
    assert only["suspects"] == [] and "rounded to bfloat16" in only["evidence"]
