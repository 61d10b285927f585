"""`verify` and `label`, on models that torch traced or scripted. Torch judges the figures."""

import json
import os
import re
import sys
import zipfile
from typing import NamedTuple

import h5py
import numpy as np
import pytest
import torch
from models import mlp, model_file, scripted, traced
from safetensors.torch import load_file, save_file
from support import PROJECT, assert_same_bits, convert, refusal, report, run
from torch import Tensor, nn

pytestmark = pytest.mark.usefixtures("one_thread", "here")
MANUAL = (PROJECT / "docs" / "verifying.md").read_text()
PAIR = ["verify", "--teacher", "teacher.pt", "--student", "student.pt"]
RANDOM = ["--input-shape", "3,6"]


@pytest.fixture
def x():
    torch.manual_seed(5)
    inputs = torch.randn(40, 6)
    np.save("x.npy", inputs.numpy())
    return inputs


@pytest.fixture
def pair(x):
    """One architecture with other weights."""
    teacher, student = mlp(0).eval(), mlp(1).eval()
    traced(teacher, "teacher.pt", x)
    traced(student, "student.pt", x)
    save_file(teacher.state_dict(), "teacher.safetensors")
    return teacher, student


def label(teacher, *arguments, source="x.npy"):
    run("label", "--teacher", teacher, "--input", source, "-o", "labelled.safetensors", "--force", *arguments)
    return load_file("labelled.safetensors")


def problems(result):
    return {(problem["kind"], problem["key"]) for problem in result["problems"]}


def test_figures_are_torchs(pair, x):
    wanted, found = (model(x).detach() for model in pair)
    result = report(*PAIR, "--input", "x.npy", "--batch-size", 7, status=1)
    largest = (wanted - found).abs().max().item()
    assert (result["agree"], result["samples"], result["atol"]) == (False, 40, 1e-4)
    assert result["max_abs"] == pytest.approx(largest, abs=1e-6)
    assert result["cosine"] == pytest.approx(
        torch.cosine_similarity(wanted.flatten(), found.flatten(), 0).item(), abs=1e-6
    )
    assert result["top1"] == (wanted.argmax(1) == found.argmax(1)).sum().item() / 40
    assert (
        "the outputs agree on 40 samples" in run(*PAIR, "--input", "x.npy", "--atol", largest * 1.001).stdout
    )
    assert "the outputs differ" in run(*PAIR, "--input", "x.npy", "--atol", largest * 0.999, status=1).stdout


def test_the_real_vit_verifies_and_a_transposed_matrix_does_not(hub, here, monkeypatch):
    """By the manual's own lines."""
    monkeypatch.delenv("OMP_NUM_THREADS")
    os.symlink(hub("google/vit-base-patch16-224"), "vit-base-patch16-224")
    monkeypatch.setenv("XDG_CACHE_HOME", str(here / "cache"))
    commands = re.search(r"```sh\n(tensorgraft verify.*?)```", MANUAL, re.DOTALL)[1].replace("\\\n", "")
    arguments = [*commands.split()[1:], "--python", sys.executable]
    result = report(*arguments)
    print("\nreal ViT:", {name: result[name] for name in ("max_abs", "cosine", "top1")})
    assert result["max_abs"] < 1e-3 and result["top1"] == 1 and not result["warnings"]

    convert("vit-base-patch16-224", "good.safetensors", "--recipe", "transformers-vit-to-timm")
    (here / "transpose.yaml").write_text(
        "tensorgraft: 1\nrules:\n  - from: blocks.5.attn.proj.weight\n    ops:\n      - permute: [1, 0]\n"
    )
    arguments[arguments.index("--source") + 1] = "good.safetensors"
    arguments[arguments.index("--recipe") + 1] = "transpose.yaml"
    result = report(*arguments, status=1)
    print("transposed:", {name: result[name] for name in ("max_abs", "cosine", "top1")})
    assert not result["problems"] and result["max_abs"] > 0.01
    (here / "good.safetensors").unlink()


def test_a_model_file_names_a_script_its_weights_and_a_device(pair, x, here):
    (here / "models").mkdir()
    with h5py.File("models/weights.h5", "w") as file:
        for root, model in zip(("model_ema", "model"), pair, strict=True):
            for key, tensor in model.state_dict().items():
                file[f"{root}/{key.replace('.', '/')}"] = tensor.double().numpy()
    model_file(
        here / "models/m.yaml", script="../student.pt", weights="weights.h5", root="model_ema", device="cpu"
    )
    torch.testing.assert_close(label("models/m.yaml")["target"], pair[0](x))
    torch.testing.assert_close(label("models/m.yaml", "--teacher-root", "model")["target"], pair[1](x))
    torch.testing.assert_close(
        label("models/m.yaml", "--teacher-weights", "teacher.pt")["target"], pair[0](x)
    )


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("tensorgraft_model: 1\nscript: teacher.pt\nwieghts: w.pt\n", 3, "the nearest is 'weights'"),
        ("tensorgraft_model: 2\nscript: teacher.pt\nnew: 1\n", 1, "version 1, not 2"),
        ("script: teacher.pt\n", 1, "starts with `tensorgraft_model: 1`"),
        ("", 1, "starts with"),
        ("tensorgraft: 1\n", 1, "looks like a recipe"),
        ("tensorgraft_model: 1\n", 1, "`script`"),
        ("tensorgraft_model: 1\nscript: absent.pt\n", 2, "there is no file"),
        ("tensorgraft_model: 1\nscript: [a, b]\n", 2, "must be text"),
        ("tensorgraft_model: 1\nscript: teacher.pt\nweights: ''\n", 3, "is empty"),
        ("tensorgraft_model: 1\nscript: teacher.pt\nscript: student.pt\n", 3, "script"),
        ("tensorgraft_model: 1\nscript: teacher.pt\nroot: model\n", 3, "there are none"),
        ("tensorgraft_model: 1\nscript: teacher.pt\n\ndevice: gpu\n", 4, "unknown device 'gpu'"),
        ("tensorgraft_model: 1\nscript: teacher.pt\nkeep: a.<i+1>\n", 3, "only captures"),
        ("tensorgraft_model: 1\nscript: teacher.pt\ndevice: cuda:99\n", 3, "cuda:99 cannot be used"),
    ],
)
def test_a_fault_in_a_model_file_has_its_line(pair, here, text, line, cause):
    (here / "m.yaml").write_text(text)
    message = refusal("label", "--teacher", "m.yaml", *RANDOM, "-o", "out.npz")
    assert f"m.yaml:{line}: " in message and cause in message


def test_the_manuals_model_file_is_valid(here):
    model = nn.Sequential()
    model.add_module("embeddings", nn.Identity())
    model.embeddings.register_buffer("position_ids", torch.arange(3))
    model.add_module("head", nn.Linear(6, 2))
    traced(model, "student.pt", torch.randn(1, 6))
    torch.save(
        {"model_ema": {"head.weight": torch.zeros(2, 6), "head.bias": torch.ones(2)}}, "checkpoint.pth"
    )
    (here / "m.yaml").write_text(re.search(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[1])
    run("label", "--teacher", "m.yaml", *RANDOM, "-o", "out.npz", "--device", "cpu")
    assert np.load("out.npz")["target"].tolist() == [[1, 1]] * 3


class AddsRange(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.rand(6))

    def forward(self, x):
        return x + self.weight + torch.arange(6, device=x.device)


def test_a_model_saved_on_cuda_runs_on_a_cpu(x, here):
    model = AddsRange()
    traced(model, "cpu.pt", x)
    edits = []
    with zipfile.ZipFile("cpu.pt") as source, zipfile.ZipFile("cuda.pt", "w") as target:
        for name in source.namelist():
            data = edited = source.read(name)
            if name.endswith(("data.pkl", ".py")):
                edited = data.replace(b"X\x03\0\0\0cpu", b"X\x06\0\0\0cuda:7").replace(b'"cpu"', b'"cuda:7"')
            edits.append(edited != data)
            target.writestr(name, edited)
    assert sum(edits) == 2, "both the tensors and the code name the device"
    model_file(here / "m.yaml", script="cuda.pt", device="cuda:99")
    torch.testing.assert_close(label("m.yaml", "--device", "cpu")["target"], model(x))


class MovesItself(nn.Module):
    def forward(self, x):
        return x.cuda() + x.to("cuda:7") + torch.ones(6, device=torch.device("cuda"))


def test_so_does_one_whose_code_moves_to_cuda(x):
    torch.testing.assert_close(label(scripted(MovesItself(), "m.pt"), "--device", "cpu")["target"], 2 * x + 1)


def test_every_mismatch_of_the_weights_is_listed(x):
    model = mlp(0, nn.BatchNorm1d(8)).eval()
    traced(model, "teacher.pt", x)
    traced(model, "student.pt", x)
    state = model.state_dict()
    del state["0.bias"], state["1.running_var"]
    state |= {"0.weight": state["0.weight"].T, "3.bias": state["3.bias"].int(), "extra": torch.ones(1)}
    torch.save(state, "w.pth")
    result = report(*PAIR, *RANDOM, "--student-weights", "w.pth", status=1)
    assert not result["agree"] and result["outputs"] == []
    assert problems(result) == {
        ("unfilled", "0.bias"),
        ("unfilled", "1.running_var"),
        ("shape", "0.weight"),
        ("dtype", "3.bias"),
        ("not_in_model", "extra"),
    }
    run("label", "--teacher", "teacher.pt", "--teacher-weights", "w.pth", *RANDOM, "-o", "out.npz", status=1)
    assert not os.path.exists("out.npz")


def test_tied_weights_load_from_either_name_and_must_be_equal(x):
    model = nn.Sequential(nn.Linear(6, 6, bias=False), nn.Linear(6, 6, bias=False))
    model[1].weight = model[0].weight
    scripted(model, "teacher.pt")
    weight = torch.randn(6, 6)
    save_file({"1.weight": weight}, "one.safetensors")
    torch.testing.assert_close(
        label("teacher.pt", "--teacher-weights", "one.safetensors")["target"], x @ weight.T @ weight.T
    )
    save_file({"0.weight": weight, "1.weight": -weight}, "two.safetensors")
    result = report(
        "label",
        "--teacher",
        "teacher.pt",
        "--teacher-weights",
        "two.safetensors",
        *RANDOM,
        "-o",
        "o.npz",
        status=1,
    )
    assert problems(result) == {("tied", "1.weight")}


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(6, 3, batch_first=True)

    def forward(self, x):
        return self.lstm(x.unsqueeze(1))[0]


def test_weights_reach_a_scripted_recurrent_layer(x):
    scripted(Recurrent(), "teacher.pt")
    other = Recurrent()
    torch.save(other.state_dict(), "w.pth")
    torch.testing.assert_close(label("teacher.pt", "--teacher-weights", "w.pth")["target"], other(x))


def test_the_students_weights_come_from_the_plan(pair, here):
    save_file(
        {f"old.{key}": t.t().contiguous() for key, t in pair[0].state_dict().items()}, "source.safetensors"
    )
    rules = "  - {from: old.<i>.weight, to: <i>.weight, ops: [permute: [1, 0]]}\n"
    (here / "half.yaml").write_text("tensorgraft: 1\nrules:\n" + rules)
    (here / "whole.yaml").write_text(
        "tensorgraft: 1\nrules:\n" + rules + "  - {from: old.<i>.bias, to: <i>.bias}\n"
    )
    options = [*PAIR, *RANDOM, "--source", "source.safetensors", "--recipe"]
    assert report(*options, "whole.yaml")["max_abs"] == 0
    assert problems(report(*options, "half.yaml", status=1)) == {
        ("unfilled", "0.bias"),
        ("unfilled", "2.bias"),
    }


def test_stored_outputs_stand_in_for_the_teacher(pair, x):
    logits = pair[0](x).detach().numpy()
    np.savez("both.npz", input=x.numpy(), logits=logits)
    np.save("logits.npy", logits)
    np.save("short.npy", logits[:1])
    options = ["verify", "--student", "student.pt", "--student-weights", "teacher.safetensors", "--expect"]
    assert report(*options, "both.npz")["top1"] == 1
    assert report(*options, "logits.npy", "--input", "x.npy")["agree"]
    assert report(*options, "short.npy", "--input", "x.npy", status=1)["outputs"][0]["status"] == "shape"
    run("verify", "--student", "student.pt", "--expect", "both.npz", status=1)


class Awkward(nn.Module):
    def forward(self, x) -> dict[str, Tensor]:
        return {
            "fine": x,
            "nan": x.log(),
            "infinite": x / 0,
            "empty": x[:, :0],
            "masked": x.masked_fill(x < 0, float("-inf")),
            "zero": x * 0,
        }


class Silent(nn.Module):
    def forward(self, x) -> list[Tensor]:
        return []


def test_a_model_does_not_agree_even_with_itself_on_nan_or_nothing():
    scripted(Awkward(), "awkward.pt")
    result = report(
        "verify", "--teacher", "awkward.pt", "--student", "awkward.pt", *RANDOM, "--atol", 1e30, status=1
    )
    assert {output["name"]: output["status"] for output in result["outputs"]} == {
        "fine": "agree",
        "nan": "not_finite",
        "infinite": "not_finite",
        "empty": "empty",
        "masked": "agree",
        "zero": "agree",
    }
    assert result["max_abs"] is None
    assert "'zero' is itself within the tolerance of zero" in json.dumps(result["warnings"])
    scripted(Silent(), "silent.pt")
    assert (
        "no outputs"
        in run("verify", "--teacher", "silent.pt", "--student", "silent.pt", *RANDOM, status=1).stdout
    )


class Both(NamedTuple):
    sum: Tensor
    product: Tensor


class Masked(nn.Module):
    def forward(self, ids, mask, scale: float = 2.0, bias: Tensor | None = None):
        assert bias is None
        return Both(ids + mask, ids * mask * scale)


class Nested(nn.Module):
    def forward(self, a, b):
        return {"both": (a + b, a * b * 2), "swapped": (a * b * 2, a + b)}


def test_several_inputs_and_nested_outputs():
    ids, mask = torch.randint(9, (5, 3)), torch.rand(5, 3)
    torch.save({"mask": mask, "weight": torch.ones(5), "ids": ids, "split": "train"}, "batch.pt")
    scripted(Masked(), "teacher.pt")
    traced(Nested(), "student.pt", ids, mask)
    stderr = run(
        "label", "--teacher", "teacher.pt", "--input", "batch.pt", "-o", "out.pt", "--batch-size", 2
    ).stderr
    assert "no argument for 'weight'" in stderr
    stored = torch.load("out.pt")
    assert stored.pop("split") == "train"
    torch.testing.assert_close(
        stored,
        {
            "input": {"ids": ids, "mask": mask},
            "target": {"sum": ids + mask, "product": ids * mask * 2},
            "weight": torch.ones(5),
        },
    )
    assert "the student takes (a: Tensor, b: Tensor)" in refusal(*PAIR, "--input", "out.pt")
    options = [*PAIR, "--input", "batch.pt", "--input-key", "1=mask", "--input-key", "0=ids"]
    assert [o["status"] for o in report(*options)["outputs"]] == ["agree"] * 2 + ["only_student"] * 2
    swapped = report(*options, "--student-output", "swapped")["outputs"]
    assert [(o["teacher"]["name"], o["student"]["name"]) for o in swapped] == [("sum", "1"), ("product", "0")]
    run(*options, "--teacher-output", "sum", "--student-output", "swapped/0", status=1)
    assert "it has 'both/0', 'both/1'" in refusal(*options, "--student-output", "logits")


def test_the_student_may_take_another_resolution():
    small = torch.randn(4, 2, 3, 3)
    large = small.repeat_interleave(2, 2).repeat_interleave(2, 3)
    for name, array in {"small": small, "large": large, "few": large[:3]}.items():
        np.save(name, array.numpy())
    traced(nn.Flatten(), "teacher.pt", small)
    traced(nn.Sequential(nn.AvgPool2d(2), nn.Flatten()), "student.pt", large)
    run(*PAIR, "--input", "small.npy", "--student-input", "large.npy")
    assert "3 samples for the student" in refusal(*PAIR, "--input", "small.npy", "--student-input", "few.npy")


def test_random_inputs_are_seeded():
    def drawn(*options):
        run(
            "label",
            "--input-shape",
            "x=500,20",
            "--input-shape",
            "ids=500,20:7",
            "-o",
            "r.safetensors",
            "--force",
            *options,
        )
        return load_file("r.safetensors")

    first = drawn()
    torch.testing.assert_close(drawn("--seed", 0), first, atol=0, rtol=0)
    assert not torch.equal(drawn("--seed", 1)["input/x"], first["input/x"])
    assert abs(first["input/x"].mean()) < 0.05 and abs(first["input/x"].std() - 1) < 0.05
    torch.testing.assert_close(
        first["input/ids"].flatten().bincount() / 10000, torch.full([7], 1 / 7), atol=0.02, rtol=0
    )


class HalvesEach(nn.Module):
    def forward(self, batch: list[Tensor]):
        return [sample / 2 for sample in batch]


class HalvesDicts(nn.Module):
    def forward(self, batch: list[dict[str, Tensor]]):
        return torch.stack([sample["input"] / 2 for sample in batch])


@pytest.mark.parametrize("teacher", [HalvesEach(), HalvesDicts()], ids=["list", "dicts"])
def test_label_replaces_the_targets_of_a_list_of_samples(teacher, x):
    torch.save([{"input": row.clone(), "target": torch.randn(1)} for row in x], "samples.pt")
    stored = label(scripted(teacher, "teacher.pt"), "--batch-size", 6, source="samples.pt")
    torch.testing.assert_close(stored, {"input": x, "target": x / 2}, atol=0, rtol=0)


def test_label_without_a_teacher_changes_nothing(x):
    batch = {"image": x.double(), "target": torch.arange(40)}
    torch.save(batch | {"epoch": 3}, "batch.pt")
    run("label", "--input", "batch.pt", "-o", "out.pt")
    stored = torch.load("out.pt")
    assert list(stored) == ["image", "target", "epoch"] and stored["epoch"] == 3
    for key, tensor in batch.items():
        assert_same_bits(stored[key], tensor)


class Restless(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = mlp(0, nn.BatchNorm1d(8), nn.Dropout(0.5), nn.BatchNorm1d(8, track_running_stats=False))
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        self.calls.add_(1)
        return self.body(x.mul_(2)) + self.calls


@pytest.mark.parametrize("way", ["traced", "scripted"])
def test_a_teacher_saved_in_training_mode_evaluates_and_never_changes(way, x):
    model = Restless().train()
    path = traced(model, "teacher.pt", x.clone()) if way == "traced" else scripted(model, "teacher.pt")
    stored = label(path, "--batch-size", 20)
    assert_same_bits(stored["input"], x)
    for rows, target in zip(x.split(20), stored["target"].split(20), strict=True):
        torch.testing.assert_close(target, model.eval()(rows.clone()))
        model.calls -= 1


class Noisy(nn.Module):
    def forward(self, x):
        return x + torch.rand_like(x), x.sum()


def test_noise_and_outputs_without_a_batch_axis_are_reported(x):
    options = ["label", "--teacher", traced(Noisy(), "noisy.pt", x), "--input", "x.npy", "-o", "out.npz"]
    assert "batch size of 40" in run(*options, status=2).stderr
    assert "draws random numbers" in run(*options, "--batch-size", 40).stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([*PAIR, "--input-shape", "3,5"], "the teacher fails on float32 [3, 5]: addmm: mat1 and mat2 shapes"),
        ([*PAIR, "--input-shape", "3,,6"], "not a shape"),
        ([*PAIR, "--input-shape", "0,6"], "not a shape"),
        (PAIR, "give the inputs"),
        ([*PAIR, *RANDOM, "--input", "x.npy"], "not both"),
        ([*PAIR, *RANDOM, "--expect", "x.npy"], "not both"),
        ([*PAIR, *RANDOM, "--recipe", "unwrap"], "--recipe needs --source"),
        ([*PAIR, *RANDOM, "--student-weights", ""], "--student-weights is empty"),
        ([*PAIR, *RANDOM, "--atol", "inf"], "finite"),
        ([*PAIR, *RANDOM, "--batch-size", "0"], "whole number from 1"),
        ([*PAIR, *RANDOM, "--device", "cuda:99"], "cuda:99 cannot be used"),
        ([*PAIR, "--input", "teacher.safetensors"], "the first axis counts the samples"),
        (["verify", "--student", "student.pt", *RANDOM], "give a --teacher"),
        (["verify", "--student", "student.pt", "--expect", "x.npy"], "give a teacher"),
        (["label", "--teacher", "teacher.safetensors", *RANDOM, "-o", "o.npz"], "no code to run"),
        (["label", "--teacher", "teacher.pt", *RANDOM, "-o", "teacher.pt", "--force"], "also an input"),
        (
            ["label", "--input", "teacher.pt", "--input-key", "0.bias", "-o", "teacher.pt", "--force"],
            "also an input",
        ),
        (["label", "--input", "x.npy", "-o", "student.pt"], "use --force"),
    ],
)
def test_refusals(pair, arguments, cause):
    assert cause in refusal(*arguments)


def test_outputs_within_the_tolerance_of_zero_prove_nothing(x):
    for name in ("teacher.pt", "student.pt"):
        faint = nn.Linear(6, 2, bias=False)
        nn.init.normal_(faint.weight, std=1e-7)
        traced(faint, name, x)
    result = report(*PAIR, "--input", "x.npy", status=1)
    assert not result["agree"] and "proves nothing" in result["problems"][0]["message"]
