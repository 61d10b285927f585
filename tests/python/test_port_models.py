"""`port` between real libraries, which then load and run what it wrote."""

import sys
from pathlib import Path

import pytest
import timm
import torch
import transformers
from support import report, run
from twins import as_if_trained
from warm_python import serving

pytestmark = pytest.mark.usefixtures("here")


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("python")) as launcher:
        yield launcher


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(Path(transformers.utils.hub.constants.HF_HOME)))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def assert_close(found, wanted):
    torch.testing.assert_close(found, wanted, atol=2e-4 * wanted.std().item(), rtol=1e-4)


@torch.no_grad()
def test_a_folder_fills_a_config_and_transformers_loads_it(python, one_thread):
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
    sizes |= {
        "num_key_value_heads": 2,
        "vocab_size": 50,
        "pad_token_id": 0,
        "eos_token_id": 2,
        "rms_norm_eps": 1e-5,
    }
    teacher = as_if_trained(transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes)).eval())
    teacher.save_pretrained("llama")
    transformers.Phi3Config(**sizes, architectures=["Phi3ForCausalLM"]).save_pretrained("phi")
    run("port", "llama/", "phi/", "-o", "out/", "--python", python)
    student, loading = transformers.AutoModelForCausalLM.from_pretrained("out", output_loading_info=True)
    assert type(student).__name__ == "Phi3ForCausalLM" and not any(loading.values())
    ids = torch.randint(50, (2, 40))
    assert_close(student(ids).logits, teacher(ids).logits)


@torch.no_grad()
def test_all_but_a_resized_table_is_proved_on_a_twin(python, one_thread):
    sizes = {"embed_dim": 16, "depth": 1, "num_heads": 2, "patch_size": 8, "num_classes": 3}
    models = {}
    for size in (32, 48):
        models[size] = as_if_trained(timm.create_model("vit_tiny_patch16_224", img_size=size, **sizes).eval())
        models[size].pretrained_cfg["input_size"] = (3, size, size)
        timm.models._hub.save_for_hf(
            models[size], str(size), model_args=sizes | {"img_size": size}, safe_serialization=True
        )
    command = ("port", "32/", "48/", "-o", "out.pth", "--python", python)
    assert report(*command, status=1)["proof"]["unproved"] == ["pos_embed"]
    run(*command, "--allow", "doubt")
    models[48].load_state_dict(torch.load("out.pth"))
    assert torch.equal(models[48].blocks[0].attn.qkv.weight, models[32].blocks[0].attn.qkv.weight)
    assert torch.equal(models[48].pos_embed[0, 0], models[32].pos_embed[0, 0])


def ported(source, target, student):
    said = report("port", source, target, "-o", "out.pth", "--python", sys.executable)
    assert said["proved"]
    student.load_state_dict(torch.load("out.pth"))
    return student.eval()


@pytest.mark.published
@torch.no_grad()
def test_published_vit_goes_to_timm(hub):
    folder = hub("google/vit-base-patch16-224")
    student = ported(folder, "timm:vit_base_patch16_224", timm.create_model("vit_base_patch16_224"))
    images = torch.randn(2, 3, 224, 224)
    assert_close(
        student(images), transformers.ViTForImageClassification.from_pretrained(folder)(images).logits
    )


def built_by(code):
    Path("student.py").write_text(code)
    exec(code, names := {})
    return "student.py:build", names["build"]()


@pytest.mark.peers
@torch.no_grad()
def test_published_smollm_goes_to_litgpt(hub):
    folder = hub("HuggingFaceTB/SmolLM2-135M-Instruct")
    student = ported(
        folder, *built_by("import litgpt\nbuild = lambda: litgpt.GPT.from_name('SmolLM2-135M-Instruct')")
    )
    ids = transformers.AutoTokenizer.from_pretrained(folder)(
        "The capital of France is", return_tensors="pt"
    ).input_ids
    teacher = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    assert_close(student(ids), teacher(ids).logits)


@pytest.mark.peers
@torch.no_grad()
def test_published_whisper_goes_to_openai_whisper(hub):
    folder = hub("openai/whisper-tiny")
    sizes = "80, 1500, 384, 6, 4, 51865, 448, 384, 6, 4"
    student = ported(
        folder, *built_by(f"from whisper.model import *\nbuild = lambda: Whisper(ModelDimensions({sizes}))")
    )
    mel, tokens = torch.randn(1, 80, 3000) / 2, torch.tensor([[50258, 50259, 50359, 50363, 400, 370]])
    teacher = transformers.WhisperForConditionalGeneration.from_pretrained(folder)
    assert_close(student(mel, tokens), teacher(mel, decoder_input_ids=tokens).logits)
