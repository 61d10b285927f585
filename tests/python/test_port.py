"""`port` and `match --prove`, judged by loading the output into the student and running it."""

import json
import signal
import subprocess
from functools import partial
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
import yaml
from port_layouts import LAYOUTS
from safetensors.torch import load_file, save_file
from support import BIN, convert, messages, refusal, report, run
from torch import nn
from twins import ConvNet, Decoder, Module, UNet, as_if_trained, build, export

pytestmark = [
    pytest.mark.usefixtures("here", "one_thread"),
    pytest.mark.filterwarnings("ignore:The tensor attributes"),
]

PORT = ("port", "teacher.pt2", "student.pt2", "-o", "out.pth", "--save-recipe", "recipe.yaml", "--force")


def pair(kind=Decoder, teacher=None, student=None, trained=True, scrambled=True):
    torch.manual_seed(0)
    original = build(kind, teacher or {})
    converted = build(kind, student or {}, scrambled)
    export(as_if_trained(original) if trained else original, "teacher.pt2")
    export(converted, "student.pt2")
    return original, converted


def loaded(student):
    student.load_state_dict(torch.load("out.pth"))
    return student


@torch.no_grad()
def assert_same_function(teacher, student):
    inputs = teacher.example()
    torch.testing.assert_close(student(*inputs), teacher(*inputs), atol=1e-4, rtol=1e-4)


def problems(said):
    return {problem["kind"] for problem in said["problems"]}


def ops_in_recipe():
    return [
        op for rule in yaml.safe_load(Path("recipe.yaml").read_text())["rules"] for op in rule.get("ops", [])
    ]


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_layout_is_found_without_names(name):
    teacher, student = pair(*LAYOUTS[name])
    said = report(*PORT)
    assert said["proved"] and said["written"] and not said["warnings"]
    assert {link["evidence"] for link in said["links"] if "num_batches" not in link["to"]} == {"run"}
    assert_same_function(teacher, loaded(student))


def test_the_recipe_is_general_and_converts_another_checkpoint():
    both = {"depth": 3, "kv_heads": 2}
    teacher, student = pair(Decoder, both | {"rotary": "pairs"}, both | {"qkv": "fused"}, scrambled=False)
    assert report("match", "teacher.pt2", "student.pt2", "-o", "recipe.yaml", "--prove")["proved"]
    assert ops_in_recipe() == [
        {"concat": {"dim": 0, "sizes": [48, 24, 24]}},
        {"rotary": {"heads": [4, 2, 0], "to": "halves", "sizes": [48, 24, 24]}},
    ]
    torch.save(as_if_trained(teacher).state_dict(), "other.pth")
    convert("other.pth", "out.pth", "--recipe", "recipe.yaml", "--target", "student.pt2")
    assert_same_function(teacher, loaded(student))


@pytest.mark.parametrize("qkv", ["heads", "apart"])
def test_a_partial_rotary_order_moves_only_what_is_turned(qkv):
    pair(Decoder, {"turned": 6, "qkv": qkv}, {"turned": 6, "rotary": "pairs"}, scrambled=False)
    run(*PORT)
    assert {op["rotary"]["rotary_dim"] for op in ops_in_recipe() if "rotary" in op} == {6}


def test_a_part_of_a_bias_changes_under_its_own_name():
    teacher, student = pair(UNet, {}, {"one": 0}, scrambled=False)
    run(*PORT)
    assert_same_function(teacher, loaded(student))


def test_fresh_weights_are_told_apart():
    """Norms of ones, and a gain of zeros that hides its branch, would let any mapping pass."""
    both = {"layer_scale": True}
    teacher, student = pair(Decoder, both, both | {"mlp": "swapped", "qkv": "backwards"}, trained=False)
    assert report(*PORT)["proved"]
    torch.save(as_if_trained(teacher).state_dict(), "other.pth")
    convert("other.pth", "out.pth", "--recipe", "recipe.yaml", "--target", "student.pt2")
    assert_same_function(teacher, loaded(student))


def test_an_example_of_one_token_hides_no_rotary_order():
    teacher, student = as_if_trained(build(Decoder, {})), build(Decoder, {"rotary": "pairs"})
    for model, path in [(teacher, "teacher.pt2"), (student, "student.pt2")]:
        export(model, path, (torch.zeros(2, 10, dtype=torch.long),))
    run(*PORT)
    assert_same_function(teacher, loaded(student))


def test_one_position_proves_no_queries_or_keys():
    for model, path in [
        (as_if_trained(build(Decoder, {})), "teacher.pt2"),
        (build(Decoder, {}), "student.pt2"),
    ]:
        export(model, path, (torch.randint(61, (8, 1)),))
    said = report(*PORT, status=1)
    assert {key.split(".")[-2] for key in said["proof"]["unproved"]} == {"q", "k"}


@pytest.mark.parametrize(
    ("student", "evidence"),
    [
        ({"eps": 1e-6}, "the epsilon is 1e-06, and the teacher's 1e-05"),
        (
            {"activation": partial(F.gelu, approximate="tanh")},
            "gelu (approximate tanh), and the teacher's gelu",
        ),
    ],
)
def test_a_slight_difference_of_code_warns(student, evidence):
    teacher, _ = pair(student=student, scrambled=False)
    said = report(*PORT)
    assert said["proved"] and evidence in messages(said, "code")
    assert said["proof"]["error"] < 2e-6 < said["proof"]["error_of_own_code"] <= 1e-3
    torch.testing.assert_close(torch.load("out.pth"), teacher.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("student", [{"activation": F.relu}, {"eps": 0.01}, {"base": 500.0}])
def test_a_large_difference_of_code_stops_and_changes_no_weight(student):
    teacher, _ = pair(student=student, scrambled=False)
    assert problems(report(*PORT, status=1)) == {"code"} and not Path("out.pth").exists()
    run(*PORT, "--allow", "code")
    torch.testing.assert_close(torch.load("out.pth"), teacher.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("student", [{"tied": True}, {"bias": False}, {"rotary": None}, {"depth": 1}])
def test_a_student_that_cannot_be_the_teacher_is_never_written(student):
    pair(student=student, scrambled=False)
    said = report(*PORT, "--allow", "doubt", "--allow", "code", "--time-limit", "2", status=1)
    assert problems(said) == {"unproved"} and not said["proved"] and not Path("out.pth").exists()
    assert said["proof"]["divergences"][-1]["suspects"]
    again = convert("teacher.pt2", "out.pth", "--recipe", "recipe.yaml", "--target", "student.pt2", status=1)
    assert "doubt" in problems(again)


@pytest.mark.parametrize(
    ("both", "student", "unproved"),
    [
        ({}, {"classes": 7}, ["head.weight"]),
        ({"positions": 16}, {"positions": 32}, ["places.weight"]),
        ({"positions": 16}, {"positions": 12}, ["places.weight"]),
        ({"tied": True}, {"vocabulary": 64}, ["table.weight"]),
    ],
)
def test_a_deliberate_change_is_listed_and_needs_allowing(both, student, unproved):
    teacher, converted = pair(Decoder, both, both | student | {"rotary": "pairs"}, scrambled=False)
    said = report(*PORT, status=1)
    assert problems(said) == {"doubt"} and said["proof"]["unproved"] == unproved and not said["proved"]
    run(*PORT, "--allow", "doubt")
    loaded(converted).head = teacher.head
    assert_same_function(teacher, converted)


@pytest.mark.parametrize("experts", ["apart", "stacked"])
def test_an_expert_that_no_input_reaches_is_not_proved(experts):
    how = {"experts": experts, "bias": False, "depth": 1}
    teacher = as_if_trained(build(Decoder, how))
    teacher.blocks[0].mlp.router.bias.data[2] = -100
    export(teacher, "teacher.pt2")
    export(build(Decoder, how), "student.pt2")
    unproved = report(*PORT, status=1)["proof"]["unproved"]
    assert unproved == [
        key for key in teacher.state_dict() if ".experts.2." in key or key.endswith(("_up", "p.down"))
    ]


class WithExtras(Module):
    def __init__(self, token=False, pooler=False):
        super().__init__()
        self.body = ConvNet()
        self.token = nn.Parameter(torch.randn(1, 1, 8)) if token else None
        self.pooler = nn.Linear(5, 4) if pooler else None

    def example(self):
        return self.body.example()

    def forward(self, x):
        logits = self.body(x)
        return {"pooled": self.pooler(logits), "logits": logits} if self.pooler else logits


def test_what_only_one_side_has_is_listed():
    teacher, student = pair(WithExtras, {"pooler": True}, {"token": True}, scrambled=False)
    said = report(*PORT)
    assert said["proved"] and said["proof"]["unread_in_target"] == ["token"]
    assert said["proof"]["outputs"] == [
        {"teacher": "logits", "student": "output"},
        {"teacher": "pooled", "student": None},
    ]
    assert "pooler.weight" in messages(said, "dropped")
    assert_same_function(teacher.body, loaded(student).body)


def test_bare_checkpoints_take_their_code_from_options():
    teacher, student = pair(ConvNet, {}, {"channels_last": True})
    torch.save({"model": as_if_trained(teacher).state_dict(), "epoch": 3}, "trained.pth")
    save_file(student.state_dict(), "fresh.safetensors")
    files = ("port", "trained.pth", "fresh.safetensors", "-o", "out.safetensors")
    assert "name its model with --teacher" in refusal(*files)
    run(*files, "--teacher", "teacher.pt2", "--student", "student.pt2", "--dtype", "float64")
    student.load_state_dict(state := load_file("out.safetensors"))
    assert_same_function(teacher, student)
    assert {tensor.dtype for tensor in state.values()} == {torch.float64, torch.int64}

    torch.save(
        {key: t for key, t in teacher.state_dict().items() if key != "norms.1.running_var"}, "trained.pth"
    )
    said = refusal(*files, "--force", "--teacher", "teacher.pt2", "--student", "student.pt2")
    assert "norms.1.running_var is missing" in said


def test_model_files_name_the_code_and_the_weights():
    teacher, student = pair(ConvNet, {}, {"channels_last": True})
    stale = {key: tensor.clone() for key, tensor in teacher.state_dict().items()}
    torch.save({"model": stale, "ema": as_if_trained(teacher).state_dict()}, "trained.pth")
    Path("models").mkdir()
    old, new = Path("models/old.yaml"), Path("models/new.yaml")
    old.write_text("tensorgraft_model: 1\nscript: ../teacher.pt2\nweights: ../trained.pth\nroot: ema\n")
    new.write_text("tensorgraft_model: 1\nscript: ../student.pt2\n")
    run("port", old, new, "-o", "out.pth")
    assert_same_function(teacher, loaded(student))
    assert "input" in refusal("match", old, new, "--prove", "-o", old, "--force")

    torch.save(stale, "other.pth")
    run("port", "other.pth", new, "--teacher", old, "-o", "out.pth", "--force")
    teacher.load_state_dict(stale)
    assert_same_function(teacher, loaded(student))

    new.write_text("tensorgraft_model: 1\nscript: ../student.pt2\nkeep: [head.bias]\n")
    assert "leave out `keep`" in refusal("port", old, new, "-o", "kept.pth")
    new.write_text("tensorgraft_model: 1\nscript: ../other.pth\n")
    assert "new.yaml: a proof needs a graph" in refusal("port", old, new, "-o", "kept.pth")


def test_a_model_file_chooses_the_device_unless_the_command_does():
    teacher, student = pair(ConvNet)
    Path("old.yaml").write_text("tensorgraft_model: 1\nscript: teacher.pt2\ndevice: cpu\n")
    Path("new.yaml").write_text("tensorgraft_model: 1\nscript: student.pt2\ndevice: cuda:99\n")
    for source in ("teacher.pt2", "old.yaml"):
        assert "new.yaml:3: " in refusal("port", source, "new.yaml", "-o", "out.pth")
    assert "cuda:99" in refusal("match", "new.yaml", "student.pt2", "--prove", "-o", "recipe.yaml")
    assert report("port", "old.yaml", "student.pt2", "-o", "first.pth")["proof"]["device"] == "cpu"
    run("port", "old.yaml", "new.yaml", "-o", "out.pth", "--device", "auto")
    assert_same_function(teacher, loaded(student))


def test_outputs_are_guarded_before_anything_runs():
    Path("out.pth").write_text("mine")
    assert "--force" in refusal("port", "a.pt2", "b.pt2", "-o", "out.pth")
    assert "--prove" in refusal("match", "a.pt2", "b.pt2", "-o", "recipe.yaml", "--student", "b.pt2")
    pair(ConvNet)
    assert "input" in refusal(*PORT[:5], "--force", "--save-recipe", "teacher.pt2")
    assert Path("out.pth").read_text() == "mine"


def test_the_search_stops_at_its_limit_and_on_ctrl_c():
    pair(student={"rotary": None, "qkv": "heads"})
    said = report(*PORT, "--time-limit", "0.001", status=1)
    assert "the time is up" in messages(said, "unproved") and Path("recipe.yaml").exists()
    Path("recipe.yaml").unlink()
    with subprocess.Popen([BIN / "tensorgraft", *PORT, "--json"], stdout=-1, stderr=-1) as process:
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.7)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == -signal.SIGINT
        assert "proved" not in json.loads(process.stdout.read() or "{}")
    assert not Path("recipe.yaml").exists()
