"""`verify` and `distill` on graphs. test_verify.py has what they share with TorchScript."""

import numpy as np
import pytest
import torch
from models import mlp, model_file, traced
from pretend_gpu import run_with_gpu
from safetensors.torch import load_file, save_file
from support import messages, peak_bytes_of, refusal, report, run
from test_pt2 import Function, Tied, exported
from torch import nn

pytestmark = pytest.mark.usefixtures("one_thread", "here")
PAIR = ["verify", "--teacher", "teacher.pt2", "--student", "student.pt2"]


@pytest.fixture
def x():
    inputs = torch.randn(23, 6, generator=torch.Generator().manual_seed(5))
    np.save("x.npy", inputs.numpy())
    return inputs


@pytest.fixture
def pair(x):
    """Other weights, and exported for batches of other sizes."""
    teacher, student = mlp(0).eval(), mlp(1).eval()
    exported(teacher, "teacher.pt2", x[:4])
    exported(student, "student.pt2", x[:3])
    save_file(teacher.state_dict(), "teacher.safetensors")
    return teacher, student


def test_graphs_take_samples_in_their_own_batches(pair, x):
    result = report(*PAIR, "--input", "x.npy", status=1)
    assert result["samples"] == 23
    assert result["max_abs"] == pytest.approx((pair[0](x) - pair[1](x)).abs().max().item(), rel=1e-5)
    run(*PAIR, "--input", "x.npy", "--student-weights", "teacher.safetensors")
    assert report(*PAIR, "--source", "teacher.safetensors")["samples"] == 4
    run(*PAIR, status=1)


@pytest.mark.parametrize(
    ("student", "status"),
    [
        (lambda x: {"p": x * 2, "q": x.clamp(max=9)}, 0),
        (lambda x: {"p": x.clone(), "q": x.clamp(max=9), "r": x * 2}, 0),
        (lambda x: {"p": x.clone(), "q": x * 2}, 1),
        (lambda x: {"a": x.clone(), "b": (x * 2).masked_fill(x > 9, torch.nan)}, 1),
    ],
    ids=["other names", "alike at first", "wrong at last", "NaN at last"],
)
def test_batches_give_the_result_of_all_samples_at_once(x, student, status):
    x[20, 1] = 10
    np.save("x.npy", x.numpy())
    sizes = [{0: torch.export.Dim("batch")}]
    exported(Function(lambda x: {"a": x.clamp(max=9), "b": x * 2}), "teacher.pt2", x, dynamic_shapes=sizes)
    exported(Function(student), "student.pt2", x, dynamic_shapes=sizes)
    whole, batched = (report(*PAIR, "--input", "x.npy", "--batch-size", n, status=status) for n in (23, 5))
    assert batched["outputs"] == whole["outputs"]


def test_more_samples_take_no_more_memory_and_no_file(monkeypatch):
    for path in ("teacher.pt2", "student.pt2"):
        exported(Function(lambda x: x.repeat(1, 1 << 16)), path, torch.ones(8, 4))
    monkeypatch.setenv("TMPDIR", "/nowhere")

    few, many = (peak_bytes_of(*PAIR, "--input-shape", f"{samples},4") for samples in (24, 400))
    assert many < few + 40e6, "each sample gives 1 MiB"


def test_a_graph_beside_torchscript_and_in_a_model_file(pair, x, here):
    traced(pair[0], "teacher.pt", x)
    run("verify", "--teacher", "teacher.pt", "--student", "teacher.pt2")
    run("verify", "--teacher", "student.pt2", "--student", "teacher.pt", status=1)
    student = model_file(here / "student.yaml", script="student.pt2", weights="teacher.safetensors")
    run("verify", "--teacher", "teacher.pt2", "--student", student)


def test_weights_load_strictly():
    ids = torch.arange(6).view(2, 3)
    exported(teacher := Tied(), "teacher.pt2", ids)
    student = Tied()
    student.shift, student.constant = teacher.shift, teacher.constant
    exported(student, "student.pt2", ids)

    def problems(state):
        torch.save(state, "state.pt")
        result = report(*PAIR, "--student-weights", "state.pt", status=1)
        return {(problem["kind"], problem["key"]) for problem in result["problems"]}

    state = teacher.state_dict()
    assert problems(state | {"head.weight": torch.ones(9, 4)}) == {("tied", "head.weight")}
    for name in ("head.weight", "table.weight"):
        torch.save({key: value for key, value in state.items() if key != name}, "state.pt")
        run(*PAIR, "--student-weights", "state.pt")
    del state["scale"]
    assert problems(state | {"head.bias": torch.ones(2), "more": torch.ones(1)}) == {
        ("unfilled", "scale"),
        ("shape", "head.bias"),
        ("not_in_model", "more"),
    }


def test_weights_in_parts_are_decoded_for_a_plain_student(pair, x):
    teacher = pair[0]
    nn.utils.parametrizations.weight_norm(teacher[0])
    teacher[0].parametrizations.weight.original0.data *= 2
    exported(teacher, "teacher.pt2", x[:3])
    run(*PAIR, "--student-weights", "teacher.pt2")
    run(*PAIR, "--source", "teacher.pt2")


class Attending(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.query = nn.Embedding(20, 4), nn.Linear(4, 4)

    def forward(self, ids):
        x = self.table(ids)
        return (self.query(x) @ x.mT).softmax(-1) @ x


def test_constant_examples_do_not_hide_a_difference():
    for model, example, weight in [
        (Attending(), torch.ones(2, 5, dtype=torch.long), "query.weight"),
        (mlp(0), torch.zeros(2, 6), "0.weight"),
    ]:
        exported(model, "teacher.pt2", example)
        model.get_parameter(weight).data.neg_()
        exported(model, "student.pt2", example)
        run(*PAIR, status=1)
    exported(Function(lambda x: x * 2.0), "teacher.pt2", torch.ones(2, 5, dtype=torch.long))
    assert "hardly vary" in refusal("label", "--teacher", "teacher.pt2", "-o", "o.npz")


@pytest.mark.parametrize(
    ("student", "statuses"),
    [
        (lambda x: (x.cos(), x.sin()), ["agree", "agree", "only_teacher"]),
        (lambda x: x.cos(), ["only_teacher", "agree", "only_teacher"]),
        (
            lambda x: {"out": x.sin(), "all": x.sum(0)[:2]},
            ["agree", "only_teacher", "only_teacher", "only_student"],
        ),
        (lambda x: {"logits": x.cos(), "hidden": x.sin()}, ["differ", "differ", "only_teacher"]),
        (lambda x: (x.cos(), x.tan()), ["differ", "agree", "only_teacher"]),
        (lambda x: (x.cos(), x.tan()[:, None]), ["shape", "agree", "only_teacher"]),
        (lambda x: (x.tan()[:, :2], x.cos()), ["shape", "agree", "only_teacher"]),
        (lambda x: (x[:, 0] > 0, x.tan()[:, :2]), ["shape", "only_teacher", "agree"]),
        (lambda x: x.tan()[:, :2], ["shape", "only_teacher", "only_teacher"]),
    ],
)
def test_outputs_are_paired_by_their_values(x, student, statuses):
    exported(
        Function(lambda x: {"logits": x.sin(), "hidden": x.cos(), "sign": x[:, 0] > 0}), "teacher.pt2", x
    )
    exported(Function(student), "student.pt2", x)
    result = report(*PAIR, status=1 if {"differ", "shape"} & set(statuses) else 0)
    assert [output["status"] for output in result["outputs"]] == statuses
    assert "only the teacher has them" in messages(result, "outputs")


def test_outputs_beyond_the_memory_for_them_are_still_compared():
    x = torch.zeros(36, 1)
    x[-1] = 1
    np.save("x.npy", x.numpy() + 1)
    exported(Function(lambda x: x.expand(4, 1 << 20) * 1), "teacher.pt2", x[:4])
    exported(Function(lambda x: x.expand(4, 1 << 20) ** 2), "student.pt2", x[:4])
    assert report(*PAIR, "--input", "x.npy", status=1)["max_abs"] == 2


class Student(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(3)
        self.body, self.idle = mlp(1), nn.Linear(2, 2)
        self.gate, self.fixed = nn.Parameter(torch.rand(1)), nn.Parameter(torch.rand(6))

    def forward(self, x):
        with torch.no_grad():
            shift = self.fixed * 2
        y = self.body(x + shift).clone()
        y[:, :2].mul_(self.gate)
        return y


DISTILL = ["distill", "--teacher", "teacher.pt2", "--student", "student.pt2", "-o", "out.safetensors"]


def test_training_takes_torchs_steps(pair, x):
    student = Student()
    exported(student, "student.pt2", x[:5])
    options = ["--input", "x.npy", "--steps", 4, "--held-out", 0, "--lr", 1e-2, "--freeze", "body.0.bias"]
    result = report(*DISTILL, *options)
    assert "no gradient reaches 3 parameters" in messages(result, "training")

    student.body[0].bias.requires_grad_(False)
    optimiser = torch.optim.AdamW(student.parameters(), lr=1e-2, weight_decay=0.01)
    for point in result["curve"][1:]:
        loss = nn.functional.mse_loss(student(x), pair[0](x).detach())
        assert point["loss"] == pytest.approx(loss.item(), rel=1e-5)
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    torch.testing.assert_close(load_file("out.safetensors"), dict(student.state_dict()))


def test_training_without_inputs_makes_them(pair):
    result = report(*DISTILL, "--steps", 20, "--lr", 1e-2)
    assert result["samples"] == 512 and result["after"]["loss"] < result["before"]["loss"] / 2


def test_a_full_gpu_leaves_a_graph_to_the_cpu(pair, here):
    for gpu in ("full", "full-when-running"):
        said = run_with_gpu(here, gpu, *PAIR, "--student-weights", "teacher.safetensors").stderr
        assert "the student runs on the CPU" in said
    said = run_with_gpu(here, "full-when-training", *DISTILL, "--steps", 5).stderr
    assert "the student runs on the CPU" in said
