"""Proving in the window, by mouse and keyboard. torch and transformers judge what it writes."""

import json
import os
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file
from support import PROJECT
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


def test_a_folders_own_code_waits_for_the_users_say(desktop, tmp_path, helium):
    folder, sign = tmp_path / "helium", tmp_path / "it-ran"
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
    with window_on(desktop, tmp_path, "helium", "helium", HF_HOME=str(tmp_path / "hf")) as window:
        window.click("Prove")
        fill(window, "Python", sys.executable)
        window.press("Return")
        window.find("Proof status", "Nothing of that has run")
        assert not sign.exists()
        window.click("Trust and Run Its Code")
        window.find("Proof status", "Proved")
        assert sign.exists()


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
