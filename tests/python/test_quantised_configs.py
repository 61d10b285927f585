"""A quantised folder's config must describe its weights. transformers runs what is written."""

import copy
import json
import shutil
from pathlib import Path

import compressed_tensors
import pytest
import torch
import transformers
from compressed_tensors import quantization
from support import convert, messages
from tiny_models import IDS, edit, read

pytestmark = [pytest.mark.usefixtures("here", "one_thread"), pytest.mark.filterwarnings("ignore")]

LAYER = "model.layers.0.mlp.down_proj"
LISTS = {"nf4": "llm_int8_skip_modules", "int4": "ignore", "fp8": "modules_to_not_convert"}
GRAFT = [
    {"drop": f"{LAYER}.weight"},
    {"from": f"other/{LAYER}.weight", "to": f"{LAYER}.weight"},
    {"drop": "other/<key...>"},
]
NEW_HEAD = [{"drop": "lm_head.weight"}, {"init": "score.weight", "shape": [2, 128], "ops": [{"fill": 1}]}]


def save_packed(model, folder, **weights):
    model = copy.deepcopy(model)
    scheme = quantization.preset_name_to_scheme("W4A16", ["Linear"])
    scheme.weights = quantization.QuantizationArgs(
        num_bits=4, strategy="group", **{"group_size": 32} | weights
    )
    config = quantization.QuantizationConfig(config_groups={"all": scheme}, ignore=["lm_head"])
    quantization.apply_quantization_config(model, config)
    for key, value in model.named_parameters():
        if key.endswith("_scale"):
            value.data.fill_(0.01)
    compressor = compressed_tensors.ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(folder)
    compressor.update_config(folder)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    top = tmp_path_factory.mktemp("quantised")
    torch.manual_seed(0)
    sizes = {"hidden_size": 128, "intermediate_size": 128, "num_attention_heads": 2, "num_hidden_layers": 2}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=64, **sizes))
    model.save_pretrained(top / "plain")
    convert(top / "plain", f"{top}/fp8/", "--quantize", "fp8")
    nf4 = transformers.BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    type(model).from_pretrained(top / "plain", quantization_config=nf4, device_map="cpu").save_pretrained(
        top / "nf4"
    )
    save_packed(model, top / "int4")
    save_packed(model, top / "asymmetric", symmetric=False)
    save_packed(model, top / "wide_groups", group_size=64)
    return top


def converted(source, rules, *options, other=None, status=0, **output):
    Path("r.yaml").write_text(json.dumps({"tensorgraft": 1, "rules": rules, "output": output}))
    further = [f"other={other}"] if other else []
    return messages(
        convert(source, "out/", *further, "--recipe", "r.yaml", *options, status=status), "config"
    )


def loaded(folder="out"):
    kind = getattr(transformers, read(f"{folder}/config.json")["architectures"][0])
    model, report = kind.from_pretrained(folder, device_map="cpu", output_loading_info=True)
    assert not any(report.values()), report
    return model


def exempting(kind, *modules):
    return {"quantization_config": {LISTS[kind]: list(modules)}}


def test_codes_are_not_written_under_a_config_without_quantisation(models):
    plain = read(models / "plain/config.json")
    assert "states no quantisation" in converted(models / "plain", GRAFT, other=models / "fp8", status=1)
    assert "states no quantisation" in converted(models / "fp8", [], files={"config.json": plain}, status=1)
    converted(models / "fp8", [], "--dtype", "float32", files={"config.json": plain})
    torch.testing.assert_close(loaded()(IDS).logits, loaded(models / "fp8")(IDS).logits)


@pytest.mark.parametrize("kind", LISTS)
def test_a_plain_layer_needs_an_exception_that_its_library_reads(models, kind):
    def grafted(config, status):
        return converted(models / kind, GRAFT, other=models / "plain", config=config, status=status)

    for config in (
        {},
        {"quantization_config": {"dequantize": False}},
        exempting(kind, "lm_head", "layers.0"),
    ):
        assert f"is quantised: {LAYER}.weight;" in grafted(config, 1)
    assert "is quantised: lm_head.weight;" in grafted(exempting(kind, LAYER), 1)
    pattern = "re:" * (kind == "int4") + r".*\.0\.mlp\.down"
    for name in (LAYER, pattern + "_proj"):
        shutil.rmtree("out", ignore_errors=True)
        grafted(exempting(kind, "lm_head", name), 0)
        model = loaded()
        assert torch.equal(
            model.get_submodule(LAYER).weight, loaded(models / "plain").get_submodule(LAYER).weight
        )
        assert model(IDS).logits.isfinite().all()


def test_a_config_that_the_recipe_writes_needs_its_exceptions_too(models):
    config = read(models / "fp8/config.json")
    decoding = [
        {"from": [f"{LAYER}.weight", f"{LAYER}.weight_scale_inv"], "ops": [{"dequantize": {"block": 128}}]}
    ]
    said = converted(models / "fp8", decoding, files={"config.json": config}, status=1)
    assert f"is quantised: {LAYER}.weight;" in said
    config["quantization_config"]["modules_to_not_convert"].append(LAYER)
    converted(models / "fp8", decoding, files={"config.json": config})
    torch.testing.assert_close(loaded()(IDS).logits, loaded(models / "fp8")(IDS).logits)


@pytest.mark.parametrize("kind", LISTS)
def test_a_layer_that_is_quantised_is_no_exception(models, kind):
    said = converted(
        models / kind, [], config=exempting(kind, "lm_head", "model.layers.1.mlp.up_proj"), status=1
    )
    assert "exempts model.layers.1.mlp.up_proj.weight," in said


@pytest.mark.parametrize("kind", LISTS)
def test_a_new_head_is_plain_for_its_library_too(models, kind):
    config = {"architectures": ["LlamaForSequenceClassification"]}
    # Only bitsandbytes has no list here, and so spares the last layer, whatever its name.
    if kind != "nf4":
        assert "is quantised: score.weight" in converted(models / kind, NEW_HEAD, config=config, status=1)
        config |= exempting(kind, "score")
    converted(models / kind, NEW_HEAD, config=config)
    assert torch.equal(loaded().score.weight, torch.ones(2, 128))


def test_exceptions_go_by_the_names_in_the_loaded_model(models):
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2, "num_hidden_layers": 2}
    config = transformers.LlavaConfig(
        text_config=read(models / "plain/config.json"), vision_config=vision, image_token_index=63
    )
    transformers.LlavaForConditionalGeneration(config).save_pretrained("plain")
    plain = ["lm_head", "model.vision_tower", "model.multi_modal_projector"]
    nf4 = transformers.BitsAndBytesConfig(load_in_4bit=True, llm_int8_skip_modules=plain)
    transformers.LlavaForConditionalGeneration.from_pretrained(
        "plain", quantization_config=nf4, device_map="cpu"
    ).save_pretrained("in")
    stored, in_memory = f"language_model.{LAYER}", LAYER.replace("model.", "model.language_model.")
    rules = json.loads(json.dumps(GRAFT).replace(LAYER, stored))
    assert in_memory in converted(
        "in", rules, other="plain", config=exempting("nf4", *plain, stored), status=1
    )
    converted("in", rules, other="plain", config=exempting("nf4", *plain, in_memory))
    assert torch.equal(*(loaded(folder).get_submodule(in_memory).weight for folder in ("out", "plain")))


def test_fields_that_say_nothing_of_the_codes_may_be_patched(models):
    patch = {"version": "0.1", "transform_config": None, "config_groups.group_0.weights.observer": "mse"}
    converted(models / "int4", [], config={"quantization_config": patch})
    torch.testing.assert_close(loaded()(IDS).logits, loaded(models / "int4")(IDS).logits)


def test_a_further_source_must_be_quantised_alike(models):
    for other in ("asymmetric", "wide_groups", "fp8"):
        assert "another quantisation" in converted(models / "int4", GRAFT, other=models / other, status=1)
    shutil.copytree(models / "int4", "alike")
    converted(models / "int4", GRAFT, other="alike")
    torch.testing.assert_close(loaded()(IDS).logits, loaded(models / "int4")(IDS).logits)


def test_weights_for_rotated_activations_stay_in_such_models(models):
    rotation = {
        "config_groups": {"v": {"type": "hadamard", "apply": [{"targets": ["Linear"], "location": "input"}]}}
    }
    for name in ("rotated", "alike"):
        shutil.copytree(models / "int4", name)
        scheme = read(f"{name}/config.json")["quantization_config"]
        edit(f"{name}/config.json", quantization_config=scheme | {"transform_config": rotation})
    for source, target in (("rotated", models / "int4"), (models / "int4", "rotated")):
        assert "rotate" in messages(convert(source, "out/", "--target", target, status=1), "encoding")
    convert("rotated", "out/", "--target", "alike")
    assert read()["quantization_config"]["transform_config"] == rotation
