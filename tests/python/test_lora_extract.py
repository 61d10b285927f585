"""`lora extract`, judged by loading its folder in PEFT, and by torch's SVD."""

import copy
import json
from pathlib import Path

import peft
import pytest
import torch
import transformers
from lora_models import (
    IDS,
    assert_close,
    assert_loads_as,
    edit_config,
    files_of,
    llama,
    lora,
    saved,
    saved_pipeline,
    trained,
    with_adapter,
)
from safetensors.torch import load_file, save_file
from support import PROJECT, messages, refusal, report, run
from torch import nn

pytestmark = [pytest.mark.usefixtures("here", "one_thread"), pytest.mark.filterwarnings("ignore")]

SIZES = dict(hidden_size=16, intermediate_size=24, num_hidden_layers=1, num_attention_heads=2)
TEXT = SIZES | dict(vocab_size=40)
VISION = SIZES | dict(image_size=8, patch_size=4)
PIXELS = torch.linspace(-1, 1, 192).view(1, 3, 8, 8)


@pytest.fixture(autouse=True)
def no_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def extract(rank=64, *options, status=0):
    return lora("extract", "base", "tuned", "--rank", rank, "-o", "out", "--force", *options, status=status)


def tuned_from(base):
    """Writes both, with every parameter changed."""
    base.eval().save_pretrained("base")
    tuned = trained(copy.deepcopy(base))
    tuned.save_pretrained("tuned")
    return tuned


def config_of(folder="out"):
    return json.loads(Path(folder, "adapter_config.json").read_text())


def test_a_merged_adapter_comes_back():
    base = llama()
    model = saved(base)
    run("convert", "base", "adapter", "-o", "tuned/")
    said = extract(4, "--save-recipe", "r.yaml")
    assert_close(with_adapter(base)(IDS).logits, model(IDS).logits)
    assert_close(peft.AutoPeftModelForCausalLM.from_pretrained("out")(IDS).logits, model(IDS).logits)
    assert (
        load_file("out/adapter_model.safetensors").keys()
        == load_file("adapter/adapter_model.safetensors").keys()
    )
    assert len(said["layers"]) == 4 and said["relative_error"] < 1e-5 and not said["whole"]
    run("convert", "tuned", "base=base", "--recipe", "r.yaml", "-o", "again/")
    assert files_of("again") == files_of("out")


def test_the_names_of_the_two_models_are_not_offered_as_roots():
    tuned_from(llama())
    said = run("lora", "extract", "base", "tuned", "--rank", 2, "-o", "out")
    assert "root" not in said.stdout + said.stderr
    assert extract(2)["other_roots"] == []


@pytest.mark.parametrize(
    ("shape", "decay"), [((40, 24), 1), ((300, 500), 0), ((700, 260), 1), ((5000, 900), 0.3)]
)
def test_the_error_is_that_of_the_svd_and_is_reported(shape, decay):
    size = min(shape)
    left, right = (torch.linalg.qr(torch.randn(side, size)).Q for side in shape)
    values = torch.arange(1.0, size + 1) ** -decay if decay else torch.linalg.svdvals(torch.randn(shape))
    base, change = torch.randn(shape) / 100, left * values @ right.T
    save_file({"fc.weight": base}, "base")
    save_file({"fc.weight": base + change}, "tuned")
    (layer,) = extract(8)["layers"]
    down, up = (
        load_file("out/adapter_model.safetensors")[f"base_model.model.fc.lora_{x}.weight"] for x in "AB"
    )
    error = (change - up @ down).double().norm() / change.double().norm()
    assert layer == dict(
        module="fc",
        norm=pytest.approx(values.norm().item(), rel=1e-4),
        error=pytest.approx(error.item(), rel=1e-4),
    )
    assert error < 1.002 * values[8:].norm() / values.norm()
    assert (up @ down).norm() > 0.99 * values[:8].norm()

    first = files_of("out")
    text = run("lora", "extract", "base", "tuned", "--rank", 8, "-o", "out/", "--force").stdout
    assert f"{100 * layer['error']:.2f}%" in text and files_of("out") == first


MODELS = {
    "llama": lambda: llama(attention_bias=True),
    "tied llama": lambda: llama(tie_word_embeddings=True),
    "gpt2": lambda: transformers.GPT2LMHeadModel(transformers.GPT2Config(**TEXT, n_positions=16)),
    "neox": lambda: transformers.GPTNeoXForCausalLM(transformers.GPTNeoXConfig(**TEXT)),
    "bert": lambda: transformers.BertForMaskedLM(transformers.BertConfig(**TEXT)),
    "t5": lambda: transformers.T5ForConditionalGeneration(
        transformers.T5Config(vocab_size=40, d_model=16, d_kv=8, d_ff=24, num_layers=1, num_heads=2)
    ),
    "mamba": lambda: transformers.MambaForCausalLM(transformers.MambaConfig(**TEXT)),
    "vit": lambda: transformers.ViTForImageClassification(transformers.ViTConfig(**VISION)),
    "dinov2": lambda: transformers.Dinov2Model(transformers.Dinov2Config(**VISION)),
    "clip": lambda: transformers.CLIPTextModel(transformers.CLIPTextConfig(**TEXT)),
    "siglip": lambda: transformers.SiglipVisionModel(transformers.SiglipVisionConfig(**VISION)),
    "llava": lambda: transformers.LlavaForConditionalGeneration(
        transformers.LlavaConfig(
            vision_config=transformers.CLIPVisionConfig(**VISION),
            text_config=transformers.LlamaConfig(**TEXT),
        )
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_at_full_rank_nothing_is_lost(name):
    base = MODELS[name]()
    tuned = tuned_from(base)
    said = extract()
    inputs = {base.main_input_name: PIXELS if base.main_input_name == "pixel_values" else IDS}
    inputs |= {"decoder_input_ids": IDS} if name == "t5" else {}
    assert_close(with_adapter(base)(**inputs)[0], tuned(**inputs)[0])
    assert said["layers"] and said["whole"] and said["relative_error"] < 1e-4
    lora("merge", "base", "out", "-o", "merged/")
    assert_close(type(base).from_pretrained("merged")(**inputs)[0], tuned(**inputs)[0])


def test_every_model_that_transformers_renames_is_known():
    from transformers.conversion_mapping import _build_checkpoint_conversion_mapping

    families = json.loads((PROJECT / "resources/loaded_names.json").read_text())["families"]
    # The first family's renames are for all models, and ESM has no others but of its buffers.
    known = {"legacy", "esm"} | {name for family in families for name in family.get("models", [])}
    for name in _build_checkpoint_conversion_mapping().keys() - known:
        assert getattr(transformers, name).config_class.model_type in known


def test_convolutions_of_a_unet():
    base = saved_pipeline().unet
    assert "such as text_encoder/" in refusal("lora", "extract", "base", "base", "--rank", 4, "-o", "out/")
    tuned = trained(copy.deepcopy(base))
    tuned.save_pretrained("tuned")
    said = lora("extract", "base/unet", "tuned", "--rank", 32, "-o", "out/")
    inputs = torch.randn(1, 4, 8, 8), 3, torch.randn(1, 2, 8)
    assert_close(with_adapter(base)(*inputs).sample, tuned(*inputs).sample)
    assert {"conv_in", "mid_block.resnets.0.conv1"} < {layer["module"] for layer in said["layers"]}


def test_layers_that_peft_cannot_adapt_are_kept_whole():
    class Mixed(nn.Module):
        def __init__(self):
            super().__init__()
            self.proj, self.norm = nn.Linear(8, 8), nn.LayerNorm(8)
            self.inner = nn.ModuleDict(dict(proj=nn.Linear(8, 8), norm=nn.LayerNorm(8)))
            self.convs = nn.Sequential(
                nn.Conv2d(3, 8, 3),
                nn.BatchNorm2d(8),
                nn.Conv2d(8, 8, 3, groups=4),
                nn.ConvTranspose2d(8, 4, 2),
                nn.Conv2d(4, 8, 1),
            )
            self.attention, self.query_embed = nn.MultiheadAttention(8, 2), nn.Embedding(8, 8)

        def forward(self, pixels):
            x = self.convs(pixels).flatten(2).mT + self.query_embed(torch.tensor([2]))
            return self.norm(self.proj(self.inner["norm"](self.inner["proj"](self.attention(x, x, x)[0]))))

    base = Mixed().eval()
    tuned = trained(copy.deepcopy(base))
    tuned.inner = base.inner
    tuned.convs[1].running_mean += 1
    torch.save(base.state_dict(), "base")
    torch.save({"state_dict": tuned.state_dict(), "epoch": 3}, "tuned")
    assert [layer["module"] for layer in extract(8)["layers"]] == ["convs.0", "proj"]
    assert_close(with_adapter(base)(PIXELS), tuned(PIXELS))


@pytest.mark.parametrize("is_tied", [False, True])
def test_a_grown_vocabulary_comes_with_its_tokenizer(is_tied):
    base = llama(tie_word_embeddings=is_tied)
    tuned = tuned_from(base)
    tuned.resize_token_embeddings(44, mean_resizing=False)
    tuned.save_pretrained("tuned")
    Path("tuned/tokenizer_config.json").write_text('{"eos_token": "<new>"}')
    assert "to 44 rows" in messages(extract(), "adapter")
    assert Path("out/tokenizer_config.json").exists() and not Path("out/config.json").exists()
    base.resize_token_embeddings(44, mean_resizing=False)
    assert_close(with_adapter(base)(IDS).logits, tuned(IDS).logits)
    lora("merge", "base", "out", "-o", "merged/")
    assert_loads_as(tuned, "merged")


@pytest.mark.parametrize("is_tied", [False, True])
def test_a_head_that_tuning_tied_or_untied(is_tied):
    base, tuned = llama(tie_word_embeddings=is_tied), llama(tie_word_embeddings=not is_tied)
    base.save_pretrained("base")
    tuned.save_pretrained("tuned")
    extract()
    assert_close(with_adapter(base)(IDS).logits, tuned(IDS).logits)


def test_a_new_head_on_a_base_that_is_saved_without_its_prefix():
    transformers.BertModel(transformers.BertConfig(**TEXT)).save_pretrained("base")
    base = transformers.BertForSequenceClassification.from_pretrained("base", num_labels=3)
    tuned = trained(copy.deepcopy(base))
    tuned.save_pretrained("tuned")
    extract()
    assert "classifier" in config_of()["modules_to_save"]
    assert_close(with_adapter(base)(IDS).logits, tuned(IDS).logits)


def test_only_biases_and_norms_changed_and_the_model_was_saved_in_half():
    base = llama(attention_bias=True)
    base.save_pretrained("base")
    tuned = copy.deepcopy(base)
    tuned.model.norm.weight += 0.5
    tuned.model.layers[1].self_attn.v_proj.bias += 0.5
    tuned.half().save_pretrained("tuned")
    assert extract(2)["whole"] == ["model.layers.1.self_attn.v_proj.bias", "model.norm.weight"]
    assert_close(with_adapter(base.half().float())(IDS).logits, tuned.float()(IDS).logits)


def test_what_an_adapter_cannot_hold_stops_it_and_its_recipe():
    tuned_from(llama())
    llama(num_hidden_layers=3).save_pretrained("tuned")
    said = extract(4, "--save-recipe", "r.yaml", status=1)
    assert "the base lacks: model.layers.2." in messages(said, "adapter") and not Path("out").exists()
    assert messages(
        report("convert", "tuned", "base=base", "--recipe", "r.yaml", "-o", "out/", status=1), "doubt"
    )
    llama(num_hidden_layers=1).save_pretrained("tuned")
    assert "only the base has: model.layers.1." in messages(extract(status=1), "adapter")
    llama(intermediate_size=32).save_pretrained("tuned")
    assert "another shape" in messages(extract(status=1), "adapter")

    llama().save_pretrained("tuned")
    edit_config("tuned/config.json", rms_norm_eps=0.1, use_cache=False)
    assert "differ in rms_norm_eps, which" in messages(extract(status=1), "config")
    assert extract(4, "--allow", "config")["written"]
    same = lora("extract", "base", "base", "--rank", 4, "-o", "same/", status=1)
    (problem,) = same["problems"]
    assert problem["kind"] == "empty" and "same weights" in problem["message"]


def test_experts_that_transformers_fuses_stop_it_only_when_they_changed():
    config = transformers.MixtralConfig(**TEXT, num_key_value_heads=2, num_local_experts=2)
    base = transformers.MixtralForCausalLM(config)
    tuned = tuned_from(base)
    assert "renamed or fused" in messages(extract(status=1), "adapter")
    tuned.model.layers[0].mlp = base.model.layers[0].mlp
    tuned.save_pretrained("tuned")
    extract()
    assert_close(with_adapter(base)(IDS).logits, tuned(IDS).logits)


def test_weights_that_are_not_finite_stop_it():
    save_file({"fc.weight": torch.ones(4, 4)}, "base")
    save_file({"fc.weight": torch.ones(4, 4).fill_diagonal_(torch.nan)}, "tuned")
    assert "no SVD" in messages(extract(2, status=1), "values")
    assert "from 1 to 4096" in refusal("lora", "extract", "base", "tuned", "--rank", 5000, "-o", "out/")
    assert "is a folder" in refusal("lora", "extract", "base", "tuned", "--rank", 2, "-o", "out.safetensors")
