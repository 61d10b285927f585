"""The package's functions are the commands, and its reports their JSON."""

import inspect
import os
import re
import subprocess
import sys
import typing
from pathlib import Path

import numpy as np
import pytest
import tensorgraft as tg
import torch
from models import mlp, traced
from support import PACKAGE, PROJECT, report, run
from tensorgraft._call import FLAGS

pytestmark = pytest.mark.usefixtures("here", "one_thread")
DEMO = PROJECT / "resources/demo"
SOURCE, TARGET, RECIPE = (
    str(DEMO / name) for name in ("source.safetensors", "target.safetensors", "recipe.yaml")
)
# These only choose what is printed.
FOR_A_TERMINAL = {"help", "json", "all", "markdown"}


def commands(*words):
    listed = run(*words, "--help").stdout.partition("Subcommands:")[2]
    names = re.findall(r"^  (\w+) ", listed, re.MULTILINE)
    return [found for name in names for found in commands(*words, name)] if names else [words]


def test_every_command_is_a_function_whose_keywords_are_its_options():
    every = commands()
    assert len(every) >= 12
    for words in every:
        usage = run(*words, "--help").stdout
        options = re.findall(r"^  (?:-\w,)?--([\w-]+)", usage, re.MULTILINE)
        positional = re.findall(r"^  ([A-Z]+)\b", usage, re.MULTILINE)
        expected = {name.lower().replace("-", "_") for name in options + positional} - FOR_A_TERMINAL
        function = getattr(tg, "_".join(words))
        assert set(inspect.signature(function).parameters) - {"inputs"} == expected, words
        for name, is_flag in ((name, f"--{name}  " in usage) for name in set(options) - FOR_A_TERMINAL):
            assert (name.replace("-", "_") in FLAGS) == is_flag, name


def test_all_that_is_public_has_types_and_a_docstring():
    for name in tg.__all__:
        thing = getattr(tg, name)
        assert thing.__doc__, name
        if inspect.isfunction(thing):
            assert set(typing.get_type_hints(thing)) == {*inspect.signature(thing).parameters, "return"}
    assert run("--version").stdout.split()[-1] == tg.__version__


def assert_is_json_of(result, *arguments, status=0):
    expected = report(*arguments, status=status)
    assert result.json() == expected
    assert bool(result) == (status == 0)
    assert set(expected) <= set(typing.get_type_hints(type(result)))
    assert all(hasattr(result, field) for field in expected)
    assert str(result) and result._repr_html_().startswith("<div>")


@pytest.mark.filterwarnings("ignore::tensorgraft.TensorgraftWarning")
def test_reports_are_the_json():
    assert_is_json_of(tg.inspect(Path(SOURCE), stats=True), "inspect", SOURCE, "--stats")
    converted = tg.convert(SOURCE, "a.pt", recipe=RECIPE, dtype=np.float32, max_shard_size=None)
    assert_is_json_of(
        converted, "convert", SOURCE, "-o", "a.pt", "--recipe", RECIPE, "--dtype", "float32", "--force"
    )
    assert_is_json_of(tg.diff(SOURCE, "a.pt", atol=0), "diff", SOURCE, "a.pt", status=1)
    found = tg.match(SOURCE, TARGET, "r.yaml")
    assert found.recipe == Path("r.yaml").read_text()
    assert_is_json_of(found, "match", SOURCE, TARGET, "-o", "r.yaml", "--force")
    assert_is_json_of(tg.recipes(), "recipes")
    assert_is_json_of(tg.recipes("unwrap"), "recipes", "unwrap")
    assert_is_json_of(tg.ops("concat"), "ops", "concat")
    assert_is_json_of(tg.doctor(device="cpu"), "doctor", "--device", "cpu")


def test_reports_of_models_are_the_json():
    x = torch.randn(20, 6)
    teacher, student = traced(mlp(0), "teacher.pt", x), traced(mlp(1), "student.pt", x)
    torch.save({"input": x}, "x.pt")
    both = ("--teacher", teacher, "--student", student, "--input", "x.pt")
    assert_is_json_of(tg.verify(teacher, student, x), "verify", *both, status=1)
    labelled = tg.label(teacher, input={"input": x}, output="l.pt")
    assert_is_json_of(labelled, "label", *both[:2], *both[4:], "-o", "l.pt", "--force")
    trained = tg.distill(teacher, student, input="x.pt", output="d.pt", steps=20, lr=1e-2)
    assert_is_json_of(trained, "distill", *both, "-o", "d.pt", "--steps", 20, "--lr", 0.01, "--force")


def test_recording_uses_the_running_interpreter(monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    Path("m.py").write_text("import torch\n\ndef build():\n    return torch.nn.Linear(3, 2)\n")
    recorded = tg.record("m.py:build", "trace.safetensors")
    assert set(recorded.json()) <= set(typing.get_type_hints(tg.RecordReport))
    assert "wrote trace.safetensors: 4 runs" in str(recorded)


def test_a_problem_raises_with_its_report_and_writes_nothing():
    with pytest.raises(tg.ProblemError, match=r"classifier\.weight") as raised:
        tg.convert(SOURCE, "a.pt", recipe=RECIPE, target=TARGET)
    assert not raised.value.report and len(raised.value.report.missing) == 2 and not os.listdir()


def test_bad_usage_raises():
    for call, cause in [
        (lambda: tg.open("absent.pt"), "absent.pt"),
        (lambda: tg.open(""), "empty"),
        (lambda: tg.open("a\0b"), "null character"),
        (lambda: tg.convert(SOURCE, "a.pt", dtype="flaot16"), "float16"),
        (lambda: tg.diff(SOURCE, SOURCE, atol=-1), "atol"),
        (lambda: tg.verify("absent.pt2", "absent.pt2"), "absent.pt2"),
        (lambda: tg.load(SOURCE, framework="tensorflow"), "torch, numpy or jax"),
    ]:
        with pytest.raises(tg.Error, match=cause) as raised:
            call()
        assert type(raised.value) is tg.Error
    with pytest.raises(TypeError, match="recipe takes one value"):
        tg.load(SOURCE, recipe=["unwrap", "vit-resize"])
    with pytest.raises(TypeError, match="source cannot be a"):
        tg.load(object())


def test_a_flag_counts_by_its_truth():
    Path("a.pt").write_text("mine")
    for false in (0, np.False_):
        with pytest.raises(tg.Error, match="exists"):
            tg.convert(SOURCE, "a.pt", force=false)
    assert tg.convert(SOURCE, "a.pt", force=1).written


def test_diff_and_match_take_modules_and_state_dicts():
    model, other = mlp(0), mlp(0)
    assert tg.diff(model, other.state_dict())
    assert tg.diff(torch.nn.DataParallel(model), {k: v.numpy() for k, v in other.state_dict().items()})
    other[0].bias.data[1] += 0.5
    differs = tg.diff(model, other)
    assert not differs and [one["key"] for one in differs.tensors if one["status"] != "identical"] == [
        "0.bias"
    ]
    assert "0.bias" in str(differs) and "0.weight" not in str(differs)

    wrapped = torch.nn.ModuleDict({"net": mlp(1)})
    wrapped.load_state_dict(tg.load(model, recipe=tg.match(model, wrapped).recipe, target=wrapped))
    x = torch.randn(2, 6)
    assert torch.equal(wrapped["net"](x), model(x))


def test_live_models_are_merged():
    base, a, b = mlp(0), mlp(1), torch.nn.ModuleDict({"net": mlp(2)})
    unwrap = "tensorgraft: 1\nrules: [{from: net.<k...>, to: <k...>}]\n"
    how = {"method": "task_arithmetic", "base": base, "weights": np.array([0.5, 2]), "map": {b: unwrap}}
    merged = tg.merge([base, a, b], "m.pth", set={"normalize": False}, **how)
    assert set(merged.json()) <= set(typing.get_type_hints(tg.MergeReport)) and "rules:" in merged.recipe
    for key, tensor in torch.load("m.pth").items():
        zero, one, two = (model.state_dict()[key] for model in (base, a, b["net"]))
        torch.testing.assert_close(tensor, zero + 0.5 * (one - zero) + 2 * (two - zero))


def test_tasks_share_a_folder():
    from safetensors.torch import load_file

    first, last = (tg.convert(SOURCE, "out/", max_shard_size="20KB", part=f"{task}/2") for task in (1, 2))
    assert "awaits 1 task" in str(first) and not first.written and last.written
    written = {
        key: one for shard in Path("out").glob("*.safetensors") for key, one in load_file(shard).items()
    }
    torch.testing.assert_close(written, load_file(SOURCE), atol=0, rtol=0)


def test_an_adapter_is_extracted_converted_and_merged_from_live_models():
    from peft import PeftModel
    from safetensors.torch import load_file

    def build():
        torch.manual_seed(0)
        return torch.nn.ModuleDict({"q_proj": torch.nn.Linear(16, 12), "v_proj": torch.nn.Linear(16, 12)})

    base, tuned = build(), build()
    for layer in tuned.values():
        layer.weight.data += torch.randn(12, 2) @ torch.randn(2, 16)
    extracted = tg.lora.extract(base, tuned, "adapter/", rank=2)
    assert set(extracted.json()) <= set(typing.get_type_hints(tg.LoraExtractReport))
    assert extracted.relative_error < 1e-5 and "q_proj" in str(extracted)
    merged = PeftModel.from_pretrained(build(), "adapter").merge_and_unload()
    torch.testing.assert_close(merged.state_dict(), tuned.state_dict())

    tg.lora.convert("adapter", "again/", to="peft")
    tg.lora.merge(base, ["adapter", "again"], "merged.safetensors", strengths=[0.25, 0.75])
    torch.testing.assert_close(load_file("merged.safetensors"), dict(tuned.state_dict()))


def test_text_from_files_stays_text():
    key = '<img src=x onerror="a">\x1b[2J$x$'
    tg.save({key: np.ones(2)}, "<b>.safetensors")
    with pytest.raises(tg.ProblemError) as raised:
        tg.load("<b>.safetensors", target={"w": np.ones(2)})
    opened = tg.open("<b>.safetensors")
    assert list(opened) == [key]
    differs = tg.diff(opened, {key: np.zeros(2)})
    for shown in (opened, tg.inspect("<b>.safetensors"), differs, raised.value.report):
        assert "<img src" in repr(shown) and "\x1b" not in repr(shown)
        assert "&lt;img src" in shown._repr_html_()
        assert not re.search(r"<img|<b>\.|\x1b|\$x\$", shown._repr_html_())


def test_a_path_need_not_be_utf8():
    name = os.fsdecode(b"caf\xe9.safetensors")
    tg.save({"w": np.ones(2)}, name)
    assert os.listdir(b".") == [b"caf\xe9.safetensors"] and np.asarray(tg.open(name)["w"]).sum() == 2


def test_the_module_is_the_command():
    command = [sys.executable, "-m", "tensorgraft", "diff", SOURCE, TARGET]
    result = subprocess.run(command, env={"PYTHONPATH": str(PACKAGE)}, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, run(*command[3:], status=1).stdout)


def test_the_manuals_examples():
    examples = re.findall(r"```python\n(.*?)```", (PROJECT / "docs/python.md").read_text(), re.DOTALL)
    assert len(examples) >= 6
    torch.manual_seed(0)
    exec("\n".join(examples), {})
