"""The Verify view, worked by mouse and keyboard. Torch and Pillow judge what it writes."""

import os
import re

import numpy as np
import pytest
import torch
from desktop import Desktop, Window, until
from models import mlp, scripted, traced
from PIL import Image
from safetensors.torch import load_file, save_file
from support import BIN, report
from torch import nn

pytestmark = [
    pytest.mark.skipif(not (BIN / "tensorgraft-gui").exists(), reason="the window is not built"),
    pytest.mark.usefixtures("one_thread"),
]


@pytest.fixture(scope="module")
def desktop():
    with Desktop("1440x900") as started:
        yield started


@pytest.fixture
def pair(here):
    for seed, name in enumerate(("teacher", "student")):
        traced(mlp(seed).eval(), f"{name}.pt", torch.zeros(1, 6))


def fill(window, fields):
    for name, text in fields.items():
        window.click(name)
        window.find(name, focused=True)
        window.press("ctrl+a")
        window.type(str(text))
        window.find(None, str(text))


def pick(window, choice, item):
    window.click(choice)
    window.click(f": {item}")
    window.find(choice, item)


def snap(window, name):
    if folder := os.environ.get("TENSORGRAFT_SCREENSHOTS"):
        window.screenshot(f"{folder}/{name}.png")


def test_the_plan_is_proved_and_no_code_runs_before_the_button(desktop, pair, here):
    with Window(desktop, here, "teacher.pt", "student.pt", OMP_NUM_THREADS="1") as window:
        version = torch.__version__.split("+")[0]
        window.find(
            "Device status",
            f"LibTorch {version} · "
            + ("cuda:0" if torch.cuda.is_available() else "CPU · no GPU is in use: "),
        )
        window.click("Verify")
        window.find("Caution", "runs the code in its file")
        window.click("Run Verify")
        window.find("Verify status", "choose a teacher")
        pick(window, "Kind of inputs", "Random numbers")
        fill(window, {"Teacher model": "teacher.pt", "Student model": "student.pt", "Input shape": "50, 6"})
        with open(f"/proc/{window.process.pid}/maps") as maps:
            assert "libtorch" not in maps.read()
        window.find("Source of the student's weights", "What the recipe makes")
        window.click("Run Verify")
        window.find("Verify status", "The outputs agree on 50 samples")
        snap(window, "agree")

        pick(window, "Source of the student's weights", "Its own")
        window.find("Verify status", "Before the last change")
        window.click("Run Verify")
        expected = report(
            "verify", "--teacher", "teacher.pt", "--student", "student.pt", "--input-shape", "50,6", status=1
        )
        window.find("Verify status", f"differ on 50 samples: largest error {expected['max_abs']:.3g}")
        snap(window, "differ")

        save_file({"<b>0.weight": torch.ones(1)}, "wrong.safetensors")
        pick(window, "Source of the student's weights", "From a file")
        fill(window, {"Student weights": "wrong.safetensors"})
        window.click("Run Verify")
        window.find("Verify status", "5 problems")
        window.find("Remarks", "has <b>0.weight")
        snap(window, "problems")


def test_stored_outputs_a_file_of_inputs_and_kl(desktop, pair, here):
    x = torch.randn(40, 6)
    save_file({"x": x, "other": torch.ones(3)}, "inputs.safetensors")
    save_file({"logits": mlp(0)(x).detach()}, "expected.safetensors")
    with Window(desktop, here, OMP_NUM_THREADS="1", HOME=str(here)) as window:
        window.press("ctrl+3")
        pick(window, "Kind of teacher", "Stored outputs")
        pick(window, "Kind of inputs", "A file of tensors")
        pick(window, "Device for models", "cpu")
        files = {"Stored outputs": "~/expected.safetensors", "Input file": "inputs.safetensors"}
        fill(window, files | {"Input keys": "x", "Student model": "teacher.pt", "Tolerance": "tiny"})
        window.click("Run Verify")
        window.find("Verify status", "Tolerance takes a finite number from 0, not 'tiny'")
        fill(window, {"Tolerance": "1e-5"})
        window.click("Run Verify")
        assert window.find("Verify status", "agree on 40 samples").text.endswith("ran on cpu.")

        pick(window, "Loss", "KL divergence")
        fill(window, {"Student model": "student.pt", "Temperature": 2, "Steps": 5, "Held out": 0})
        window.click("Distill")
        status = window.find("Verify status", "Finished after 5 steps").text
    student, teacher = (torch.log_softmax(mlp(seed)(x) / 2, -1) for seed in (1, 0))
    expected = 4 * nn.functional.kl_div(student, teacher, reduction="batchmean", log_target=True)
    assert float(re.search(r"Before: loss ([\d.e-]+),", status)[1]) == pytest.approx(
        expected.item(), rel=1e-3
    )


def test_images_are_resized_normalised_and_labelled(desktop, here):
    (here / "pictures").mkdir()
    rows, columns = np.mgrid[:48, :96]
    for number, shift in ((2, 0), (10, 40)):
        pixels = np.stack([rows * 4 + shift, columns * 2, 200 - rows - columns], -1)
        Image.fromarray(pixels.astype(np.uint8)).save(f"pictures/{number}.png")
    teacher = nn.Sequential(nn.Flatten(), nn.Linear(3 * 12 * 16, 5))
    scripted(teacher, "teacher.pt")
    with Window(desktop, here, OMP_NUM_THREADS="1") as window:
        snap(window, "welcome")
        window.click("Verify")
        pick(window, "Kind of inputs", "Images")
        fill(
            window,
            {
                "Teacher model": "teacher.pt",
                "Images": "pictures",
                "Image size": "12x16",
                "Mean": "0.1, 0.2, 0.3",
                "Deviation": "0.5",
            },
        )
        window.click("Label…")
        window.answer_file_dialog(here / "out.safetensors")
        window.find("Verify status", "Wrote 2 samples")
        snap(window, "images")
    stored = load_file("out.safetensors")
    pictures = [
        Image.open(f"pictures/{n}.png").crop((16, 0, 80, 48)).resize((16, 12), Image.BOX) for n in (2, 10)
    ]
    expected = (torch.tensor(np.stack(pictures)) / 255 - torch.tensor([0.1, 0.2, 0.3])) / 0.5
    torch.testing.assert_close(stored["input"], expected.permute(0, 3, 1, 2), atol=2.1 / 255, rtol=0)
    torch.testing.assert_close(stored["target"], teacher(stored["input"]))


def test_stopping_offers_the_best_weights_and_closing_does_not_lose_them(desktop, pair, here):
    with Window(desktop, here, OMP_NUM_THREADS="1") as window:
        window.press("ctrl+3")
        pick(window, "Kind of inputs", "Random numbers")
        fields = {"Teacher model": "teacher.pt", "Student model": "student.pt", "Input shape": "400,6"}
        fill(window, fields | {"Steps": 200, "Learning rate": 0.01})
        window.click("Distill")
        window.find("Verify status", "Finished after 200 steps")
        snap(window, "distilled")
        fill(window, {"Steps": 10**8})
        window.click("Distill")
        window.find("Plot: Loss")
        until(
            lambda: re.match(r"Step \d{3,} of 100000000, loss", window.find("Verify status").text),
            "100 steps",
        )
        snap(window, "distilling")
        window.click("Stop")
        status = window.find("Verify status", "Stopped after").text
        window.press("ctrl+q")
        window.find("Closing", "not saved")
        snap(window, "stopped")
        window.click("Show Them")
        window.click("Save Weights…")
        window.answer_file_dialog(here / "best.safetensors")
        window.find("Verify status", "Wrote the weights")
        window.press("ctrl+q")
        assert window.process.wait(60) == 0
    before, after = map(float, re.findall(r"loss ([\d.e-]+),", status))
    student, x = mlp(1), torch.randn(1000, 6)
    student.load_state_dict(load_file("best.safetensors"))
    assert after < before and nn.functional.mse_loss(student(x), mlp(0)(x)) < (before + after) / 2
