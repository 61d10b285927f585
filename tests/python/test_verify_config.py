"""The student of a recipe that writes a config. transformers judges the converted folder."""

import json
import shutil
from pathlib import Path

import pytest
import torch
import transformers
from models import scripted
from safetensors.torch import load_file, save_file
from support import convert, refusal, report, run
from test_models import TEXT, agree, edit_config, own_cache, python, saved, write  # noqa: F401

pytestmark = pytest.mark.usefixtures("here", "one_thread", "own_cache")

IDS = torch.arange(12)[None] * 3
SIZES = {**TEXT, "rope_theta": 100.0, "initializer_range": 0.3, "rms_norm_eps": 1e-5}


def llama(folder="m", **sizes):
    return saved(transformers.LlamaForCausalLM(transformers.LlamaConfig(**SIZES | sizes)), folder)


def recipe(**output):
    Path("r.yaml").write_text(json.dumps({"tensorgraft": 1, "output": output}))
    return ["--recipe", "r.yaml"]


def config_of(folder):
    return json.loads(Path(folder, "config.json").read_text())


def notes_of(result, kind):
    return " ".join(note["message"] for note in result["notes"] if note["kind"] == kind)


def logits_of(folder, inputs):
    kind = getattr(transformers, config_of(folder)["architectures"][0])
    return kind.from_pretrained(folder)(inputs).logits


@pytest.fixture
def judge(python):  # noqa: F811
    def check(student, source, *options, is_right, converting=(), inputs=IDS):
        """`verify` must find the error that the converted folder has against the teacher, m."""
        shutil.rmtree("out", ignore_errors=True)
        convert(source, "out/", *options, *converting)
        error = (logits_of("out", inputs) - logits_of("m", inputs)).abs().max().item()
        assert (error < 1e-5) if is_right else (error > 1e-3)
        save_file({"input": inputs}, "inputs.safetensors")
        given = ["--source", source, "--input", "inputs.safetensors", "--time-limit", 1, *options]
        result = agree(python, "m", student, *given, status=0 if is_right else 1)
        assert result["max_abs"] == pytest.approx(error, rel=1e-2, abs=1e-5)
        assert not result["warnings"]
        return result

    return check


@pytest.mark.parametrize("target", [[], ["--target", "m"], ["--target", "copy"]], ids=str)
def test_a_folder_is_built_with_the_config_that_would_be_written(judge, target):
    llama()
    shutil.copytree("m", "copy")
    result = judge("m", "m", *recipe(config={"rope_theta": 5.0}), *target, is_right=False)
    assert "config.json" in notes_of(result, "config")
    whole = config_of("m") | {"hidden_act": "relu"}
    judge("m", "m", *recipe(files={"config.json": whole}), *target, is_right=False)
    assert config_of("m") == config_of("copy")


def test_a_recipe_may_mend_the_students_config(judge):
    llama()
    shutil.copytree("m", "student")
    edit_config("student", hidden_act="relu")
    judge("student", "m", *recipe(config={"hidden_act": "silu"}), "--target", "student", is_right=True)


@pytest.mark.parametrize("other", [{"hidden_act": "relu"}, {"hidden_size": 32}], ids=str)
def test_a_patch_does_not_hide_that_the_student_is_another_model(python, other):  # noqa: F811
    llama()
    llama("student", **other)
    options = ["--source", "m", *recipe(config={"eos_token_id": 3}), "--time-limit", 1]
    (problem,) = agree(python, "m", "student", *options, status=1)["problems"]
    assert all(word in problem["message"] for word in (*other, "--target student"))


def test_a_field_that_follows_the_tensors_hides_no_other_student(python):  # noqa: F811
    llama(num_hidden_layers=2)
    convert("m", "short/", "--drop-layers", "1")
    llama("deep", num_hidden_layers=3)
    rules = {"rules": [{"drop": "model.layers.1.<key...>"}], "output": {"config": {"eos_token_id": 3}}}
    Path("r.yaml").write_text(json.dumps({"tensorgraft": 1} | rules))
    options = ["--source", "m", "--recipe", "r.yaml", "--time-limit", 1]
    agree(python, "short", "m", *options)
    (problem,) = agree(python, "short", "deep", *options, status=1)["problems"]
    assert "num_hidden_layers" in problem["message"]


def test_defaults_that_only_the_student_states_do_not_stop(judge):
    llama()
    shutil.copytree("m", "older")
    fields = {name: value for name, value in config_of("m").items() if name not in ("mlp_bias", "head_dim")}
    Path("older/config.json").write_text(json.dumps(fields))
    result = judge("m", "older", *recipe(config={"eos_token_id": 3}), is_right=True)
    assert "only one states head_dim" in notes_of(result, "config")


def test_weights_keep_the_dtype_that_would_be_written(judge):
    llama().bfloat16().save_pretrained("student")
    judge("student", "m", *recipe(config={"hidden_act": "silu"}), is_right=True)


def test_a_patch_that_changes_nothing_leaves_the_sources_config(judge):
    llama()
    shutil.copytree("m", "source")
    edit_config("source", hidden_act="relu")
    judge("m", "source", *recipe(config={"hidden_act": "relu"}), is_right=False)


def test_the_student_is_the_target_where_the_source_has_no_config_to_patch(judge):
    save_file(llama().state_dict(), "bare.safetensors")
    Path("shell").mkdir()
    shutil.copy("m/config.json", "shell")
    for student in ("m", "shell"):
        patch = recipe(config={"hidden_act": "relu"})
        judge(student, "bare.safetensors", *patch, converting=["--target", "m"], is_right=False)


@pytest.mark.parametrize("is_tied", [False, True])
def test_metas_llama_gets_the_config_of_its_params(judge, is_tied):
    llama(tie_word_embeddings=is_tied)
    Path("meta").mkdir()
    source, built_in = "meta/consolidated.00.pth", ["--recipe", "llama-to-transformers"]
    convert("m", source, *built_in, "--reverse")
    Path("meta/params.json").write_text(json.dumps({"n_heads": 2, "rope_theta": 100.0}))
    whole = [*built_in, "--set", "context_length=64", "--set", "eos_token_id=2"]
    judge("m", source, *whole, is_right=True)
    judge("m", source, *whole, "--set", "rope_theta=5.0", is_right=False)
    judge("m", source, *whole, "--set", "rope_theta=5.0", "--target", "m", is_right=True)

    # Without these settings, only a conversion with a target writes a folder.
    result = judge("m", source, *built_in, converting=["--target", "m"], is_right=True)
    assert "--target m" in notes_of(result, "config")


def test_a_pvt_with_the_wrong_number_of_heads_differs(judge):
    torch.manual_seed(0)
    layers = {"norm": [8], "head": [5, 8], "patch_embed1.proj": [8, 3, 4, 4], "patch_embed1.norm": [8]}
    block = {"norm1": [8], "norm2": [8], "attn.q": [8, 8], "attn.kv": [16, 8], "attn.proj": [8, 8]}
    block |= {"mlp.fc1": [16, 8], "mlp.fc2": [8, 16]}
    layers |= {f"block1.0.{name}": shape for name, shape in block.items()}
    state = {"cls_token": torch.randn(1, 1, 8), "pos_embed1": torch.randn(1, 17, 8)}
    for name, shape in layers.items():
        state |= {f"{name}.weight": torch.randn(shape) / 2, f"{name}.bias": torch.randn(shape[0])}
    torch.save(state, "pvt.pth")
    built_in, images = ["--recipe", "pvt-to-transformers", "--set"], torch.randn(2, 3, 16, 16)
    convert("pvt.pth", "m/", *built_in, "num_heads=[2]")
    judge("m", "pvt.pth", *built_in, "num_heads=[2]", inputs=images, is_right=True)
    judge("m", "pvt.pth", *built_in, "num_heads=[4]", inputs=images, is_right=False)


def test_a_student_that_reads_no_config_says_so(python):  # noqa: F811
    write("m.py", "def net():\n    torch.manual_seed(0)\n    return nn.Linear(3, 2), (torch.randn(1, 3),)")
    torch.manual_seed(0)
    net = torch.nn.Linear(3, 2)
    scripted(net, "script.pt")
    torch.export.save(torch.export.export(net, (torch.randn(2, 3),)), "graph.pt2")
    save_file(net.state_dict(), "w.safetensors")
    options = ["--source", "w.safetensors", "--input-shape", "2,3"]
    options += recipe(config={"a": 1}, files={"params.json": {"b": 2}, "README.md": "text"})
    for student in ("m.py:net", "script.pt", "graph.pt2"):
        result = agree(python, "script.pt", student, *options)
        assert "output.config, params.json" in notes_of(result, "unread") and not result["warnings"]


def test_code_that_a_recipe_brings_never_runs(python):  # noqa: F811
    llama()
    code = "open('ran', 'w').close()\nfrom transformers import LlamaForCausalLM\n"
    named = {"auto_map": {"AutoModelForCausalLM": "own.LlamaForCausalLM"}}
    options = ["--source", "m", *recipe(config=named, files={"own.py": code})]
    (problem,) = agree(python, "m", "m", *options, status=1)["problems"]
    assert problem["kind"] == "config" and "own.py" in problem["message"]
    agree(python, "m", "m", *options, "--allow", "config")

    Path("m/own.py").write_text(code)
    options = ["--source", "m", *recipe(config=named), "--python", python, "--trust-remote-code"]
    assert "names other code" in run("verify", "--teacher", "m", "--student", "m", *options, status=2).stderr
    assert not Path("ran").exists()


def test_a_student_trains_under_the_config_that_would_be_written(python):  # noqa: F811
    teacher = llama()
    ids = torch.randint(50, (10, 5))
    save_file({"input": ids}, "ids.safetensors")
    patch = recipe(config={"hidden_act": "relu"})
    models = ["--teacher", "m", "--student", "m", "--source", "m", *patch, "--python", python]
    result = report("distill", *models, "--input", "ids.safetensors", "--steps", 5, "-o", "new.safetensors")
    over_input = ["--input", "ids.safetensors", "--steps", 1, "-o", "own/model.safetensors", "--force"]
    shutil.copytree("m", "own")
    assert "input" in refusal("distill", *models[:3], "own", *models[4:], *over_input)
    convert("m", "out/", *patch)
    save_file(load_file("new.safetensors"), "out/model.safetensors", {"format": "pt"})
    held = ids[result["held_out"]]
    loss = torch.nn.functional.mse_loss(logits_of("out", held), teacher(held).logits).item()
    assert loss == pytest.approx(result["after"]["loss"], rel=1e-3)
