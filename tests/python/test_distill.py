"""`distill`, judged by torch's own AdamW and by running the student that it writes."""

import copy
import json
import math
import signal
import subprocess
from pathlib import Path

import pytest
import timm
import torch
import torch.nn.functional as F
from models import mlp, scripted, traced
from safetensors.torch import load_file, save_file
from support import BIN, assert_same_bits, convert, refusal, report, run
from torch import nn
from torch.jit._freeze import freeze
from torch.jit._trace import trace

pytestmark = pytest.mark.usefixtures("one_thread", "here")
DISTILL = ["distill", "--student", "student.pt", "--input", "x.safetensors", "-o", "out.safetensors"]
TEACHER = ["--teacher", "teacher.pt"]


@pytest.fixture
def x():
    torch.manual_seed(5)
    inputs = torch.randn(40, 6)
    save_file({"input": inputs}, "x.safetensors")
    return inputs


@pytest.fixture
def teacher(x):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(6, 4), nn.Dropout(0.5), nn.BatchNorm1d(4))
    scripted(model.train(), "teacher.pt")
    return model.eval().requires_grad_(False)


@pytest.fixture
def student(x):
    model = mlp(1).eval()
    traced(copy.deepcopy(model).requires_grad_(False), "student.pt", x)
    return model


def divergence(found, wanted):
    return 9 * F.kl_div((found / 3).log_softmax(-1), (wanted / 3).softmax(-1), reduction="batchmean")


@pytest.mark.parametrize(
    ("options", "loss"),
    [([], F.mse_loss), (["--loss", "kl", "--temperature", 3], divergence)],
    ids=["mse", "kl"],
)
def test_training_is_torchs_adamw_on_the_teachers_labels(teacher, student, x, options, loss):
    """The teacher was saved in training mode, and the student with no parameter that requires a gradient."""
    files = {name: Path(name).read_bytes() for name in ("teacher.pt", "student.pt")}
    result = report(
        *DISTILL, *TEACHER, "--steps", 8, "--lr", 0.01, "--weight-decay", 0.5, "--held-out", 0.25, *options
    )
    held_out = torch.zeros(40, dtype=torch.bool).index_fill(0, torch.tensor(result["held_out"]), True)
    assert held_out.sum() == 10

    def loss_on(rows):
        return loss(student(x[rows]), teacher(x[rows]))

    assert result["before"]["loss"] == pytest.approx(loss_on(held_out).item(), rel=1e-4)
    optimiser = torch.optim.AdamW(student.parameters(), lr=0.01, weight_decay=0.5)
    for point in result["curve"][1:]:
        optimiser.zero_grad()
        (value := loss_on(~held_out)).backward()
        optimiser.step()
        assert point["loss"] == pytest.approx(value.item(), rel=1e-4)
    assert (result["after"]["step"], result["end"], result["warnings"]) == (8, "finished", [])
    assert result["after"]["loss"] == pytest.approx(loss_on(held_out).item(), rel=1e-4)
    torch.testing.assert_close(load_file("out.safetensors"), student.state_dict())
    assert files == {name: Path(name).read_bytes() for name in files}


def test_the_seed_decides_and_stored_labels_equal_a_teacher(teacher, x):
    scripted(mlp(1, nn.Dropout(0.2)), "student.pt")
    run("label", *TEACHER, "--input", "x.safetensors", "-o", "labelled.pt", "--batch-size", 8)

    def trained(*options):
        run(
            *DISTILL[:3],
            "-o",
            "out.safetensors",
            "--force",
            "--steps",
            20,
            "--lr",
            0.01,
            "--batch-size",
            8,
            *options,
        )
        return Path("out.safetensors").read_bytes()

    first = trained(*TEACHER, "--input", "x.safetensors")
    assert trained("--input", "labelled.pt") == first
    assert trained("--input", "labelled.pt", "--seed", 1) != first


def test_the_student_infers_alone_and_its_best_weights_are_written(x):
    """The labels are a constant and noise, so the student first learns and then overfits."""
    target = 3 + torch.randn(40, 4)
    save_file({"input": x, "target": target}, "x.safetensors")
    student = mlp(1, nn.BatchNorm1d(8), nn.Dropout(0.2))
    scripted(student, "student.pt")
    result = report(*DISTILL, "--steps", 400, "--lr", 0.03, "--held-out", 0.7)
    losses = [point["held_out_loss"] for point in result["curve"][::20]]
    assert result["after"]["loss"] == min(losses) < min(losses[0], losses[-1])
    student.load_state_dict(load_file("out.safetensors"), strict=True)
    assert student[1].num_batches_tracked == result["after"]["step"]
    rows = result["held_out"]
    assert F.mse_loss(student.eval()(x[rows]), target[rows]).item() == pytest.approx(min(losses), rel=1e-4)


class WithSpare(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = mlp(1, nn.BatchNorm1d(8))
        self.spare = nn.Parameter(torch.ones(1))

    def forward(self, x):
        return self.body(x)


def test_only_what_is_frozen_or_unused_stays(teacher):
    student = WithSpare()
    scripted(student, "student.pt")
    result = report(
        *DISTILL,
        *TEACHER,
        "--steps",
        20,
        "--lr",
        0.01,
        "--freeze",
        "body.1.<rest...>",
        "--freeze",
        "body.0.bias",
    )
    after = load_file("out.safetensors")
    changed = {key for key, tensor in student.state_dict().items() if not torch.equal(after[key], tensor)}
    assert changed == {"body.0.weight", "body.3.weight", "body.3.bias"}
    assert [warning["message"] for warning in result["warnings"]] == [
        "no gradient reaches 1 parameter: spare"
    ]


def test_steps_too_small_for_bfloat16_add_up(x):
    student = nn.Linear(6, 6, bias=False).bfloat16()
    nn.init.ones_(student.weight)
    scripted(student, "student.pt")
    save_file({"input": x.abs(), "target": torch.zeros(40, 6)}, "x.safetensors")
    run(*DISTILL, "--steps", 100, "--lr", 0.001)
    torch.testing.assert_close(
        load_file("out.safetensors")["weight"], torch.full((6, 6), 0.9).bfloat16(), atol=0.01, rtol=0
    )


def test_a_run_that_cannot_improve_or_diverges_says_so(student):
    result = report(*DISTILL, "--teacher", "student.pt", "--steps", 3, "--lr", 0.1)
    assert "no step lowered the loss" in result["warnings"][0]["message"]
    for key, tensor in load_file("out.safetensors").items():
        assert_same_bits(tensor, student.state_dict()[key])
    Path("out.safetensors").unlink()
    result = report(*DISTILL, "--teacher", "student.pt", "--lr", 1e30, status=1)
    assert (result["end"], result["written"]) == ("diverged", False)
    assert not Path("out.safetensors").exists()


def test_cancelling_keeps_the_best_weights_beside_the_output(teacher, student, x):
    Path("out.safetensors").write_text("an earlier result")
    command = [BIN / "tensorgraft", *DISTILL, *TEACHER, "--force", "--steps", "1000000000", "--json"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    try:
        next(line for line in process.stderr if line.startswith("training:"))
        process.send_signal(signal.SIGTERM)
        result = json.loads(process.communicate(timeout=60)[0])
    finally:
        process.kill()
    assert process.returncode == -signal.SIGTERM
    assert (result["end"], result["output"]) == (
        "cancelled",
        f"out.step-{result['after']['step']}.safetensors",
    )
    assert Path("out.safetensors").read_text() == "an earlier result"
    student.load_state_dict(load_file(result["output"]))
    rows = x[result["held_out"]]
    assert F.mse_loss(student(rows), teacher(rows)).item() == pytest.approx(result["after"]["loss"], rel=1e-3)
    assert result["after"]["loss"] < result["before"]["loss"]


@pytest.mark.parametrize(
    ("options", "target", "cause"),
    [
        ([], None, "give a teacher"),
        ([], torch.zeros(40, 1), "is [4, 4], not [4, 1]"),
        ([], torch.zeros(40, 4).long(), "needs floating numbers"),
        ([], torch.full((40, 4), math.nan), "holds NaN"),
        (["--freeze", "0"], torch.zeros(40, 4), "matches no tensor"),
        (["--freeze", "<all...>"], torch.zeros(40, 4), "all its parameters are frozen"),
        (["--temperature", 2], None, "needs --loss kl"),
        (["--lr", 0], None, "above 0"),
        (["--held-out", 1], None, "below 1"),
    ],
)
def test_refusals(student, x, options, target, cause):
    save_file({"input": x} | ({} if target is None else {"target": target}), "x.safetensors")
    assert cause in refusal(*DISTILL, *options)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_frozen_student_and_a_bad_output_are_refused_before_training(teacher, student, x):
    endless = [*DISTILL[:-2], *TEACHER, "--steps", 10**9, "--force", "-o"]
    assert "also an input" in refusal(*endless, "teacher.pt")
    assert "does not exist" in refusal(*endless, "absent/out.pt")
    student.register_buffer("tiny", torch.zeros(1, dtype=torch.float8_e4m3fn))
    scripted(student, "student.pt")
    assert "float8" in refusal(*endless, "out.npz")
    freeze(trace(student, x)).save("student.pt")
    assert "no parameters to train" in refusal(*endless, "out.pt")


def gratings(count, seed, size):
    """Ten classes: five directions at two frequencies, in a random phase and colour, under a second grating.
    One seed gives the same pictures at every size."""
    random = torch.Generator().manual_seed(seed)
    classes = torch.randint(10, (count,), generator=random)
    line = (torch.arange(size) + 0.5) / size

    def grating(angle, cycles):
        phase, colour = (torch.rand(count, channels, 1, 1, generator=random) for channels in (1, 3))
        across = angle.cos().view(-1, 1, 1, 1) * line + angle.sin().view(-1, 1, 1, 1) * line[:, None]
        return (2 * math.pi * (cycles.view(-1, 1, 1, 1) * across + phase)).sin() * (0.5 + colour)

    other = grating(
        math.pi * torch.rand(count, generator=random), 1 + 5 * torch.rand(count, generator=random)
    )
    return grating(classes % 5 * math.pi / 5, 3 + 1.5 * (classes // 5)) + 0.4 * other, classes


def small_vit(size=32, depth=3):
    return timm.models.VisionTransformer(
        size, 8, embed_dim=32, depth=depth, num_heads=2, mlp_ratio=2, num_classes=10
    )


@pytest.fixture(scope="module")
def trained_vit():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    model = small_vit()
    optimiser = torch.optim.AdamW(model.parameters(), lr=2e-3)
    for step in range(300):
        images, classes = gratings(32, 100 + step, 32)
        optimiser.zero_grad()
        F.cross_entropy(model(images), classes).backward()
        optimiser.step()
    torch.set_num_threads(threads)
    return model.eval().requires_grad_(False)


STRIP = """tensorgraft: 1
rules:
  - drop: blocks.0.<rest...>
  - {from: blocks.<i>.<rest...>, to: blocks.<i-1>.<rest>}
"""


@pytest.mark.parametrize(("size", "depth"), [(48, 3), (32, 2)], ids=["resized", "stripped"])
def test_a_trained_vit_recovers(trained_vit, size, depth):
    """With -s, prints the manual's figures. They come from pictures that `distill` never sees."""
    save_file(trained_vit.state_dict(), "vit.safetensors")
    Path("strip.yaml").write_text(STRIP)
    recipe = (
        ["--recipe", "strip.yaml"]
        if depth == 2
        else ["--recipe", "vit-resize", "--set", f"image_size={size}"]
    )
    student = small_vit(size, depth).eval()
    for name, model, pixels in (("teacher", trained_vit, 32), ("student", student, size)):
        images = gratings(1000, 1, pixels)[0]
        save_file({"input": images}, f"{name}-x.safetensors")
        traced(model, f"{name}.pt", images[:2])
    inputs = ["--input", "teacher-x.safetensors", "--student-input", "student-x.safetensors"]
    run(
        *DISTILL[:3],
        *TEACHER,
        *inputs,
        "--source",
        "vit.safetensors",
        *recipe,
        "--steps",
        300,
        "--lr",
        1e-3,
        "-o",
        "after.safetensors",
    )
    convert("vit.safetensors", "before.safetensors", *recipe)

    images, classes = gratings(1000, 2, 32)
    wanted = trained_vit(images)
    figures = {}
    for when in ("before", "after"):
        student.load_state_dict(load_file(f"{when}.safetensors"), strict=True)
        with torch.no_grad():
            found = student(gratings(1000, 2, size)[0])
        figures[when] = (
            (found.argmax(1) == wanted.argmax(1)).float().mean().item(),
            F.mse_loss(found, wanted).item(),
        )
    accuracy = (wanted.argmax(1) == classes).float().mean().item()
    print(f"\nteacher's accuracy {accuracy:.3f}; top-1 agreement and MSE: {figures}")
    (agreed, error), (agrees, new_error) = figures.values()
    assert accuracy > 0.9 and agreed < 0.9
    assert 1 - agrees < (1 - agreed) / 4 and new_error < error / 4
