"""Proving in the window, by mouse and keyboard. torch and transformers judge what it writes."""

import contextlib
import json
import os
import subprocess
import sys
from unittest import mock

import pytest
import torch
from safetensors.torch import load_file, save_file
from support import PROJECT
from warm_python import serving
from window_driver import DEMO, Window, needs_window, until

pytestmark = needs_window

SIZES = {
    "vocab_size": 64,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "rms_norm_eps": 1e-6,
    "rope_theta": 100.0,
    "initializer_range": 0.2,
    "tie_word_embeddings": True,
}
LLAMA_CODE = f"""
from transformers import LlamaConfig, LlamaForCausalLM

def build():
    return LlamaForCausalLM(LlamaConfig(**{SIZES}))
"""


def window_on(desktop, home, *arguments, **variables):
    return Window(
        desktop, home, *arguments, OMP_NUM_THREADS="1", XDG_CACHE_HOME=str(home / "cache"), **variables
    )


def fill(window, name, text):
    window.click(name)
    window.find(name, focused=True)
    window.press("ctrl+a")
    window.type(str(text))
    window.find(name, str(text))


def snap(window, name):
    if folder := os.environ.get("TENSORGRAFT_SCREENSHOTS"):
        window.screenshot(f"{folder}/{name}.png")


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("python")
    # transformers reads it as it is imported.
    with mock.patch.dict(os.environ, HF_MODULES_CACHE=str(folder / "modules")), serving(folder) as launcher:
        yield launcher


@pytest.fixture
def helium(tmp_path):
    """A Llama in all but the pairs of channels that it rotates."""
    from transformers import HeliumConfig, HeliumForCausalLM

    torch.manual_seed(0)
    model = HeliumForCausalLM(HeliumConfig(**SIZES)).eval()
    model.save_pretrained(tmp_path / "helium")
    return model


def test_the_demo_ends_with_a_proved_conversion_without_python(desktop, tmp_path):
    with window_on(desktop, tmp_path) as window:
        window.click("Open the Demo Pair")
        window.link("head.weight", "classifier.weight")
        window.find("Plan", "Ready")
        window.click("Prove")
        window.find("Proof status", "Refuted: the models differ because of 6 links")
        window.click("First divergence")
        window.find("Layer", "layers.0.attention.query")
        window.click("Repair")
        window.find("Proof status", "Proved")
        window.find("Links: proved", "27")
        window.convert(tmp_path / "out.safetensors")
    assert not (tmp_path / "cache" / "tensorgraft" / "graphs").exists()
    original, rewrite = (torch.export.load(DEMO / name).module() for name in ("original.pt2", "rewrite.pt2"))
    rewrite.load_state_dict(load_file(tmp_path / "out.safetensors"))
    tokens = torch.arange(16)[None] * 3
    torch.testing.assert_close(rewrite(tokens), original(tokens), atol=1e-5, rtol=1e-5)


def test_the_demo_is_reproducible_and_names_no_machine(tmp_path):
    subprocess.run([sys.executable, "-B", PROJECT / "packaging" / "make_demo.py", tmp_path], check=True)
    for name in ("original.pt2", "rewrite.pt2"):
        made = (tmp_path / name).read_bytes()
        assert made == (DEMO / name).read_bytes()
        assert b".py" not in made


def test_a_rotary_fault_is_found_repaired_and_converted(desktop, tmp_path, helium):
    from transformers import LlamaConfig, LlamaForCausalLM

    llama = LlamaForCausalLM(LlamaConfig(**SIZES)).eval()
    torch.save(llama.state_dict(), tmp_path / "llama.pth")
    (tmp_path / "llama.py").write_text(LLAMA_CODE)
    with window_on(desktop, tmp_path, "helium", "llama.pth") as window:
        window.click("Auto-match")
        window.click("Accept All")
        window.click("Prove")
        window.find("Target's code")
        assert not window.peek("Source's code")
        window.click("Template for Target's code")
        window.find("Window: QFileDialog", focused=True)
        window.press("Return")
        window.find("Target's code", "llama_model.py:build")
        assert "model.layers.0.self_attn.q_proj.weight" in (tmp_path / "llama_model.py").read_text()
        fill(window, "Target's code", "llama.py:build")
        fill(window, "Python", "no-such-python")
        snap(window, "setup")
        window.click("Run the Models")
        window.click("Choose Python…")
        fill(window, "Python", sys.executable)
        window.click("Run the Models")
        window.click("Cancel")
        window.find("Proof status", "Stopped")
        window.click("Prove Again")
        window.find("Proof status", "Refuted: the models differ because of 4 links")
        window.click("First divergence")
        for part in ("q_proj", "k_proj"):
            window.find(f"Target keys: model.layers.0.self_attn.{part}.weight", selected=True)
        snap(window, "divergence")
        window.click("Repair")
        window.find("Proof status", "Proved")
        assert not window.peek("Links: guessed")
        window.convert(tmp_path / "out.pth")
        settings = tmp_path / "config" / "tensorgraft" / "tensorgraft.conf"
        until(lambda: sys.executable in settings.read_text(), "the interpreter to be remembered")
    llama.load_state_dict(torch.load(tmp_path / "out.pth"))
    tokens = torch.arange(40)[None]
    torch.testing.assert_close(llama(tokens).logits, helium(tokens).logits, atol=1e-4, rtol=1e-4)


def with_own_code(model, folder):
    """Returns the file that its code makes when it runs."""
    model.save_pretrained(folder)
    sign = folder.with_name(f"{folder.name}-ran")
    config = json.loads((folder / "config.json").read_text())
    classes = {"AutoConfig": "own.OwnConfig", "AutoModelForCausalLM": "own.OwnForCausalLM"}
    config |= {"model_type": "own", "architectures": ["OwnForCausalLM"], "auto_map": classes}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "own.py").write_text(
        f"open({str(sign)!r}, 'w').close()\n"
        "from transformers import HeliumConfig, HeliumForCausalLM\n"
        "class OwnConfig(HeliumConfig):\n    model_type = 'own'\n"
        "class OwnForCausalLM(HeliumForCausalLM):\n    config_class = OwnConfig\n"
    )
    return sign


def prove_with(window, python):
    window.click("Prove")
    fill(window, "Python", python)
    window.press("Return")


def test_each_folders_own_code_waits_for_the_users_say(desktop, tmp_path, helium, python):
    signs = {name: with_own_code(helium, tmp_path / name) for name in ("first", "second")}
    with window_on(desktop, tmp_path, *signs) as window:
        prove_with(window, python)
        for name, sign in signs.items():
            window.find("Proof status", f"{name} is built by Python code")
            assert not sign.exists()
            window.click("Trust and Run Its Code")
        window.find("Proof status", "Proved")
        assert all(sign.exists() for sign in signs.values())


def test_verify_trusts_each_folder_by_itself(desktop, tmp_path, helium, python):
    signs = [with_own_code(helium, tmp_path / name) for name in ("first", "second")]
    with window_on(desktop, tmp_path) as window:
        window.press("ctrl+3")
        fill(window, "Teacher model", "first")
        window.press("Tab", "Tab", "Down")
        fill(window, "Student model", "second")
        fill(window, "Python interpreter", python)
        window.click("Run Verify")
        window.find("Verify status", "second: it is built by Python code")
    assert [sign.exists() for sign in signs] == [True, False]


def test_a_folders_trust_does_not_reach_code_that_a_recipe_names(desktop, tmp_path, helium, python):
    with_own_code(helium, tmp_path / "own")
    (tmp_path / "r.yaml").write_text("tensorgraft: 1\noutput: {config: {auto_map.AutoConfig: other.Config}}")
    with window_on(desktop, tmp_path, "helium", "own", "--recipe", "r.yaml") as window:
        prove_with(window, python)
        window.click("Trust and Run Its Code")
        window.find("Proof status", "only the folder's own is trusted")


@pytest.mark.parametrize(("stated", "patch"), [("silu", "relu"), ("relu", "silu")], ids=["spoils", "mends"])
def test_the_target_runs_with_the_config_that_the_recipe_writes(
    desktop, tmp_path, helium, python, stated, patch
):
    from transformers import HeliumConfig, HeliumForCausalLM

    HeliumForCausalLM(HeliumConfig(**SIZES, hidden_act=stated)).save_pretrained(tmp_path / "target")
    (tmp_path / "r.yaml").write_text(f"tensorgraft: 1\noutput: {{config: {{hidden_act: {patch}}}}}")
    config = tmp_path / "target" / "config.json"
    before = config.read_text()
    with window_on(desktop, tmp_path, "helium", "target", "--recipe", "r.yaml") as window:
        prove_with(window, python)
        window.find("Proof status", "Proved" if patch == "silu" else "the code of the two models differs")
        assert config.read_text() == before
        if patch == "relu":
            return
        window.convert(f"{tmp_path}/out/")
        config.write_text(before.replace("100.0", "200.0"))
        window.find("Proof status", "The proof no longer holds")
    tokens = torch.arange(40)[None]
    written = HeliumForCausalLM.from_pretrained(tmp_path / "out")
    torch.testing.assert_close(written(tokens).logits, helium(tokens).logits)


LINEAR_CODE = """
import os, subprocess, time, torch, sizes

def build():
    {first}
    layers = torch.nn.Linear(4, 4), torch.nn.LeakyReLU(sizes.SLOPE), torch.nn.Linear(4, 2)
    return torch.nn.Sequential(*layers), (torch.randn(3, 4),)
"""


def write_linear_model(home, first):
    (home / "sizes.py").write_text("SLOPE = 0.1")
    (home / "model.py").write_text(LINEAR_CODE.format(first=first))
    layers = torch.nn.Linear(4, 4), torch.nn.ReLU(), torch.nn.Linear(4, 2)
    save_file(torch.nn.Sequential(*layers).state_dict(), home / "w.safetensors")


@contextlib.contextmanager
def proving_it(desktop, home, python):
    with window_on(desktop, home, "w.safetensors", "w.safetensors") as window:
        window.find("Plan", "Ready")
        window.choose("Map", "Code, Python and Inputs…")
        for side in ("Source", "Target"):
            fill(window, f"{side}'s code", "model.py:build")
        fill(window, "Python", python)
        window.press("Return")
        yield window


@pytest.mark.parametrize("first", ["", "subprocess.run('true')"], ids=["cached", "uncacheable"])
def test_an_imported_module_or_another_interpreter_takes_the_proof(desktop, tmp_path, python, first):
    write_linear_model(tmp_path, first)
    with proving_it(desktop, tmp_path, python) as window:
        window.find("Proof status", "Proved")
    starts = python.starts()
    with proving_it(desktop, tmp_path, python) as window:
        window.find("Proof status", "Proved")
        assert python.starts() - starts == bool(first)
        (tmp_path / "sizes.py").write_text("SLOPE = 0.2")
        window.find("Proof status", "sizes.py: it has changed")
        assert not window.peek("Links: proved")
        window.click("Prove Again")
        window.find("Proof status", "Proved")
        window.press("ctrl+3")
        fill(window, "Python interpreter", "another")
        window.press("ctrl+1")
        window.find("Proof status", "another Python interpreter")


def test_a_module_that_changes_while_the_models_are_built_proves_nothing(desktop, tmp_path, python):
    wait = "open('begun', 'w').close()\n    while not os.path.exists('go'): time.sleep(0.05)"
    write_linear_model(tmp_path, wait)
    with proving_it(desktop, tmp_path, python) as window:
        until((tmp_path / "begun").exists, "the model to be built")
        (tmp_path / "sizes.py").write_text("SLOPE = 0.25")
        (tmp_path / "go").touch()
        window.find("Proof status", "sizes.py: it changed while the models were being built")


def test_verify_takes_folders_and_says_where_they_diverge(desktop, tmp_path, helium):
    weight = helium.model.layers[1].self_attn.o_proj.weight
    weight.data = weight.data.T.contiguous()
    helium.save_pretrained(tmp_path / "spoilt")
    with window_on(desktop, tmp_path) as window:
        window.press("ctrl+3")
        window.click("Choose Teacher model…")
        window.click("Item: A Folder…")
        window.answer_file_dialog(tmp_path / "helium")
        fill(window, "Student model", "spoilt")
        fill(window, "Python interpreter", sys.executable)
        window.click("Run Verify")
        window.find("Verify status", "The outputs differ")
        window.find("Remarks", "suspect model.layers.1.self_attn.o_proj.weight")
        snap(window, "verify")
