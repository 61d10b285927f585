"""Adapters, judged by the forward pass of PEFT and by the loader of diffusers."""

import copy
from pathlib import Path

import peft
import pytest
import torch
import transformers
from lora_models import (
    IDS,
    adapted,
    assert_close,
    assert_loads_as,
    edit_config,
    llama,
    load_lm,
    lora_config,
    saved,
    saved_pipeline,
    trained,
)
from safetensors.torch import load_file, save_file
from support import assert_same_bits, convert, messages, report, run
from torch import nn

pytestmark = [pytest.mark.usefixtures("here", "one_thread"), pytest.mark.filterwarnings("ignore")]

HALVES = "lora/base_model.model.<m...>.lora_A.weight, lora/base_model.model.<m...>.lora_B.weight"
MAGNITUDE = "lora/base_model.model.<m...>.lora_magnitude_vector"


@pytest.fixture(autouse=True)
def no_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def merge(*adapters, base="base", output="out/", options=(), status=0):
    said = report("convert", base, *adapters, "-o", output, "--force", *options, status=status)
    assert status or not said["warnings"]
    return said


def refusal_of(*adapters, **options):
    return messages(merge(*adapters, status=1, **options), "adapter")


def with_rules(*rules):
    Path("recipe.yaml").write_text("tensorgraft: 1\nrules:\n" + "".join(f"  - {rule}\n" for rule in rules))
    return ["--recipe", "recipe.yaml"]


def merging(arguments, further=""):
    return with_rules(f"{{from: [<m...>.weight, {HALVES}{further}], ops: [merge_lora: {{{arguments}}}]}}")


def filled(model, path="out.safetensors"):
    model = copy.deepcopy(model)
    model.load_state_dict(load_file(path) if path.endswith("safetensors") else torch.load(path))
    return model


PATTERNS = dict(
    rank_pattern={"layers.1.self_attn.q_proj": 2, "proj": 7, r"0\.\w+\.v_proj": 6},
    alpha_pattern={
        "^v_proj": 1,
        "^model.layers.0.self_attn.v_proj": 3,
        "layers.[01].*q_proj": 5,
        "q_proj": 9,
    },
)
CONFIGS = {
    "plain": {},
    "rslora and patterns": dict(use_rslora=True, **PATTERNS),
    "dora and embeddings": dict(
        use_dora=True, target_modules=["q_proj", "up_proj", "embed_tokens", "lm_head"]
    ),
    "biases": dict(lora_bias=True, bias="all"),
    "saved modules": dict(modules_to_save=["embed_tokens", "lm_head", "norm"]),
    "tokens": dict(trainable_token_indices=[9, 4, 30]),
}


@pytest.mark.parametrize("name", CONFIGS)
def test_an_adapter_folder_is_merged(name):
    model = saved(llama(attention_bias=True), **CONFIGS[name])
    merge("adapter")
    assert_loads_as(model)


@pytest.mark.parametrize("name", CONFIGS)
def test_a_whole_state_dict_fills_a_plain_target(name):
    base = llama(attention_bias=True)
    model = saved(base, **CONFIGS[name])
    torch.save({"state_dict": model.state_dict()}, "adapter/whole.pt")
    rename = with_rules("{from: base_model.model.<k...>, to: <k>}")
    convert("adapter/whole.pt", "out.safetensors", "--target", "base", *rename)
    assert_close(filled(base)(IDS).logits, model(IDS).logits)


@pytest.mark.parametrize("name", CONFIGS)
def test_a_plain_model_fills_a_whole_state_dict(name):
    model = saved(llama(attention_bias=True), **CONFIGS[name])
    torch.save(model.state_dict(), "adapter/whole.pt")
    other = llama(attention_bias=True)
    save_file(other.state_dict(), "other.safetensors")
    rename = with_rules("{from: <k...>, to: base_model.model.<k>}")
    convert("other.safetensors", "out.pt", "--target", "adapter/whole.pt", *rename)
    assert_close(filled(model, "out.pt")(IDS).logits, other(IDS).logits)


def test_a_whole_state_dict_without_its_scale_is_copied_but_not_merged():
    model = saved(llama(), modules_to_save=["lm_head"])
    torch.save(model.state_dict(), "whole.pt")
    convert("whole.pt", "copy.safetensors")
    assert load_file("copy.safetensors").keys() == model.state_dict().keys()
    assert "adapter_config.json beside" in run("match", "whole.pt", "base", "-o", "r.yaml", status=1).stderr

    model.add_adapter("second", lora_config())
    torch.save(model.state_dict(), "adapter/whole.pt")
    said = run("match", "adapter/whole.pt", "base", "-o", "r.yaml", "--force", status=1)
    assert "several adapters (default, second)" in said.stderr


def test_a_state_dict_from_before_base_layer():
    base = llama()
    model = saved(base)
    old = {key.replace(".base_layer", ""): value for key, value in model.state_dict().items()}
    torch.save(old, "adapter/whole.pt")
    llama().save_pretrained("fresh")
    run("match", "adapter/whole.pt", "fresh", "-o", "r.yaml")
    convert("adapter/whole.pt", "out.safetensors", "--target", "fresh", "--recipe", "r.yaml")
    assert_close(filled(base)(IDS).logits, model(IDS).logits)


@pytest.mark.parametrize(
    ("changes", "stays_tied"),
    [
        (dict(target_modules=["lm_head"]), False),
        (dict(target_modules=["embed_tokens"]), False),
        (dict(modules_to_save=["embed_tokens"]), False),
        (dict(modules_to_save=["embed_tokens", "lm_head"]), False),
        (dict(modules_to_save=["embed_tokens"], ensure_weight_tying=True), True),
        (dict(target_modules=["embed_tokens"], ensure_weight_tying=True), True),
        (dict(trainable_token_indices=[5, 6]), True),
    ],
)
def test_a_tied_head_is_untied_only_where_the_adapter_does_so(changes, stays_tied):
    base = llama(tie_word_embeddings=True)
    model = saved(base, **changes)
    merge("adapter")
    assert ("lm_head.weight" not in load_file("out/model.safetensors")) == stays_tied
    assert_loads_as(model)


def test_a_grown_vocabulary_replaces_the_bases():
    base = llama(tie_word_embeddings=True)
    base.save_pretrained("base")
    base.resize_token_embeddings(44, mean_resizing=False)
    model = adapted(base)
    model.save_pretrained("adapter", save_embedding_layers=True)
    Path("base/tokenizer_config.json").write_text("{}")
    Path("adapter/tokenizer_config.json").write_text('{"eos_token": "<new>"}')
    merge("adapter")
    assert Path("out/tokenizer_config.json").read_text() == '{"eos_token": "<new>"}'
    assert base.load_state_dict(load_file("out/model.safetensors"), strict=False) == (["lm_head.weight"], [])
    assert_close(base(IDS).logits, model(IDS).logits)


def test_several_adapters_add_up():
    model = saved(llama())
    model.add_adapter("second", lora_config(r=2, use_dora=True, target_modules=["q_proj", "up_proj"]))
    model.base_model.set_adapter("second")
    trained(model).save_pretrained("both")
    model.base_model.set_adapter(["default", "second"])
    merge("adapter", "both/second")
    assert_loads_as(model)

    # Without a base they are only put side by side.
    merge("b=both/second", base="a=adapter", output="two.safetensors")
    assert {key[0] for key in load_file("two.safetensors")} == {"a", "b"}
    assert "first source" in refusal_of("base", base="adapter", output="two.safetensors")


def test_the_merged_weight_has_the_bases_dtype_and_is_rounded_once():
    model = saved(llama().bfloat16(), modules_to_save=["lm_head"])
    said = run("convert", "base", "adapter", "-o", "out.safetensors")
    assert "hint" not in said.stdout + said.stderr
    expected = model.float().merge_and_unload().bfloat16().state_dict()
    torch.testing.assert_close(load_file("out.safetensors"), dict(expected), atol=0, rtol=0)


@pytest.mark.parametrize("targets", [["attn.c_proj"], ["attn.c_proj", "c_fc", "lm_head"]])
def test_transposed_layers_of_a_base_that_is_saved_without_its_prefix(targets):
    config = transformers.GPT2Config(vocab_size=40, n_embd=16, n_layer=2, n_head=2, n_positions=16)
    model = saved(trained(transformers.GPT2LMHeadModel(config)), target_modules=targets, use_dora=True)
    weights = {key.removeprefix("transformer."): x for key, x in load_file("base/model.safetensors").items()}
    save_file(weights, "base/model.safetensors", {"format": "pt"})
    merge("adapter")
    assert_loads_as(model)


def test_a_base_with_one_more_or_one_less_module_around_it():
    config = transformers.BertConfig(
        vocab_size=40, hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=24
    )
    whole = trained(transformers.BertForSequenceClassification(config))
    whole.bert.save_pretrained("body")
    model = saved(whole, target_modules=["query"], task_type="SEQ_CLS")
    said = refusal_of("adapter", base="body")
    assert "classifier.weight" in said and "query" not in said
    run("convert", "body", "adapter", "-o", "out.safetensors", "--allow", "adapter")
    assert_close(filled(whole.bert)(IDS)[0], model.base_model.model.bert(IDS)[0])

    body = adapted(whole.bert, target_modules=["query"])
    body.save_pretrained("of_body")
    merge("of_body", output="out.safetensors")
    assert_close(filled(whole).bert(IDS)[0], body(IDS)[0])


def test_a_quantised_base_is_decoded_first():
    import bitsandbytes

    layer = bitsandbytes.nn.Linear4bit(64, 64, quant_type="nf4").to("cpu")
    stored = {key: x.data for key, x in layer.state_dict().items()}
    base = nn.ModuleDict({"q_proj": nn.Linear(64, 64)})
    decoded = bitsandbytes.functional.dequantize_4bit(layer.weight.data, layer.weight.quant_state)
    base.q_proj.load_state_dict({"weight": decoded, "bias": layer.bias})
    model = adapted(base)
    model.save_pretrained("adapter")
    whole = model.state_dict() | {f"base_model.model.q_proj.base_layer.{key}": x for key, x in stored.items()}
    torch.save(whole, "adapter/whole.pt")
    save_file({f"q_proj.{key}": x for key, x in stored.items()}, "nf4.safetensors")
    expected = dict(model.merge_and_unload().state_dict())

    merge("adapter/adapter_model.safetensors", base="nf4.safetensors", output="out.safetensors")
    assert_close(load_file("out.safetensors"), expected)
    rename = with_rules("{from: base_model.model.<k...>, to: <k>}")
    convert("adapter/whole.pt", "again.safetensors", "--target", "out.safetensors", *rename)
    assert_close(load_file("again.safetensors"), expected)


def test_a_quantised_folder_becomes_plain_as_a_whole():
    base = llama(hidden_size=64, intermediate_size=64, num_hidden_layers=1)
    saved(base)
    config = transformers.BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    load_lm("base", quantization_config=config, device_map="cpu").save_pretrained("nf4")
    assert "down_proj" in messages(merge("adapter", base="nf4", output="out.safetensors"), "decoded")
    decoded = load_lm("nf4", device_map="cpu").dequantize()
    assert_close(filled(base)(IDS).logits, peft.PeftModel.from_pretrained(decoded, "adapter")(IDS).logits)


class Layers(nn.Module):
    def __init__(self):
        super().__init__()
        self.plane = nn.Conv2d(4, 4, 3, padding=1)
        self.line = nn.Conv1d(4, 6, 2)
        self.attention = nn.MultiheadAttention(8, 2)

    def forward(self, x):
        x = self.line(self.plane(x).flatten(2))
        return self.attention(x, x, x)[0]


class Experts(nn.Module):
    def __init__(self, is_transposed):
        super().__init__()
        self.is_transposed = is_transposed
        self.up = nn.Parameter(torch.randn(3, 5, 8))
        self.down = nn.Parameter(torch.randn(3, 5, 5))


@pytest.mark.parametrize(
    ("changes", "version"),
    [
        (dict(target_modules=["plane", "line"], use_dora=True), "0.22.0"),
        (dict(target_modules=["attention"]), "0.22.0"),
        (dict(target_modules=["attention"]), "0.17.1"),
    ],
)
def test_convolutions_and_attention(changes, version):
    base = trained(Layers())
    save_file(base.state_dict(), "base.safetensors")
    adapted(base, **changes).save_pretrained("adapter")
    edit_config(peft_version=version)
    merge("adapter", base="base.safetensors", output="out.safetensors")
    x = torch.randn(2, 4, 3, 3)
    assert_close(filled(base)(x), peft.PeftModel.from_pretrained(base, "adapter")(x))


@pytest.mark.parametrize("is_transposed", [False, True])
def test_parameters_of_experts(is_transposed):
    base = nn.ModuleDict({"experts": Experts(is_transposed)})
    save_file(base.state_dict(), "base.safetensors")
    targets = dict(target_modules=[], target_parameters=["experts.up", "experts.down"])
    model = adapted(base, alpha_pattern={"down": 3}, **targets)
    model.save_pretrained("adapter")
    merge("adapter", base="base.safetensors", output="out.safetensors")
    assert_close(load_file("out.safetensors"), dict(model.merge_and_unload().state_dict()))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (dict(init_lora_weights="pissa_niter_4"), "init_lora_weights"),
        (dict(alora_invocation_tokens=[1]), "alora_invocation_tokens"),
        (dict(layer_replication=[[0, 2], [1, 2]]), "layer_replication"),
        (dict(use_novelty=True), "use_novelty"),
        (dict(r=2), "rank_pattern"),
        (dict(lora_alpha="12"), "lora_alpha"),
        (dict(use_dora=True), "use_dora"),
        (dict(target_modules=["q_proj"]), "target_modules"),
        (dict(alpha_pattern={"(?<=0).*": 1}), "alpha_pattern"),
    ],
)
def test_what_a_config_asks_for_is_never_ignored(changes, cause):
    saved(llama())
    edit_config(**changes)
    assert cause in refusal_of("adapter")
    convert("adapter", "copy.safetensors")
    for key, tensor in load_file("adapter/adapter_model.safetensors").items():
        assert_same_bits(load_file("copy.safetensors")[key], tensor)


@pytest.mark.parametrize(
    "config",
    [
        peft.IA3Config(target_modules=["v_proj"], feedforward_modules=[]),
        peft.LoHaConfig(target_modules=["v_proj"]),
        peft.AdaLoraConfig(target_modules=["v_proj"], total_step=9),
        peft.FourierFTConfig(target_modules=["v_proj"], n_frequency=5),
        peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2),
    ],
    ids=lambda config: config.peft_type.value,
)
def test_other_methods_are_copied_and_never_merged(config):
    base = llama()
    base.save_pretrained("base")
    model = peft.get_peft_model(base, config)
    model.save_pretrained("adapter")
    assert config.peft_type.value in refusal_of("adapter")
    convert("adapter", "copy.safetensors", "--dtype", "float16")
    assert load_file("copy.safetensors").keys() == load_file("adapter/adapter_model.safetensors").keys()
    if not config.is_prompt_learning:
        torch.save(model.state_dict(), "whole.pt")
        assert "not computed" in run("match", "whole.pt", "base", "-o", "r.yaml", status=1).stderr


def test_an_adapter_for_another_base_stops_whatever_the_recipe():
    saved(llama())
    llama(num_hidden_layers=1).save_pretrained("shallow")
    llama(hidden_size=8).save_pretrained("narrow")
    assert "layers.1" in refusal_of("adapter", base="shallow")
    assert "layers.1" in refusal_of(
        "adapter", base="shallow", options=with_rules("{from: <k...>, to: x.<k>}")
    )
    assert "[16, 16]" in refusal_of("adapter", base="narrow")


@pytest.mark.parametrize(
    ("changes", "wrong", "cause", "right"),
    [
        ({}, ["alpha: 8"], "lora_alpha", ["scale: 3"]),
        ({}, ["alpha: 12, rslora: true"], "use_rslora", ["alpha: 12"]),
        (dict(use_rslora=True), ["alpha: 12"], "use_rslora", ["alpha: 12, rslora: true"]),
        (dict(alpha_pattern={"v_proj": 2}), ["alpha: 12"], "alpha_pattern", None),
        (dict(target_modules=["q_proj"]), ["alpha: 12, fan_in_fan_out: true"], "fan_in_fan_out", None),
        (dict(use_dora=True), ["alpha: 12"], "use_dora", ["alpha: 12, dora: outputs", f", {MAGNITUDE}"]),
    ],
)
def test_a_rule_must_agree_with_the_config(changes, wrong, cause, right):
    model = saved(llama(), **changes)
    assert cause in refusal_of("lora=adapter", options=merging(*wrong))
    if right:
        merge("lora=adapter", options=merging(*right))
        assert_loads_as(model)


def test_strength_is_meant_and_swapped_halves_are_not():
    model = saved(llama(), target_modules=["q_proj"], r=16)
    merge("lora=adapter", options=merging("alpha: 12, strength: 0.5"))
    with peft.helpers.rescale_adapter_scale(model, 0.5):
        assert_loads_as(model)
    swapped = ", ".join(reversed(HALVES.split(", ")))
    rule = with_rules(f"{{from: [<m...>.weight, {swapped}], ops: [merge_lora: 12]}}")
    assert "swapped" in refusal_of("lora=adapter", options=rule)


def as_kohya(model, alpha):
    tensors = {}
    for key, value in peft.get_peft_model_state_dict(model).items():
        module, role = key.removeprefix("base_model.model.").split(".lora_")
        name = "lora_te_" + module.replace(".", "_")
        if role == "magnitude_vector":
            tensors[f"{name}.dora_scale"] = value[:, None].clone()
        else:
            tensors[f"{name}.lora_{'down' if role[0] == 'A' else 'up'}.weight"] = value
        tensors[f"{name}.alpha"] = torch.tensor(alpha)
    return tensors


@pytest.mark.parametrize(("rank", "is_dora"), [(4, False), (6, True)])
def test_one_dialect_fills_another(rank, is_dora):
    base = llama()
    source = adapted(base, lora_alpha=3, use_dora=is_dora)
    save_file(as_kohya(source, 3.0), "kohya.safetensors")
    target = saved(base, r=rank, use_rslora=True, use_dora=is_dora)
    layer, module = "model_layers_<i>_self_attn_<x>_proj", "model.layers.<i>.self_attn.<x>_proj"
    rule = f"{{from: lora_te_{layer}.weight, to: base_model.model.{module}.weight}}"
    convert("kohya.safetensors", "out.safetensors", "--target", "adapter", *with_rules(rule))
    peft.set_peft_model_state_dict(target, load_file("out.safetensors"))
    assert_close(target(IDS).logits, source(IDS).logits)

    # And back, where the scale becomes an alpha.
    target = saved(base, lora_alpha=5, use_dora=is_dora)
    rule = f"{{from: base_model.model.{module}.weight, to: lora_te_{layer}.weight}}"
    convert("adapter", "back.safetensors", "--target", "kohya.safetensors", *with_rules(rule))
    torch.testing.assert_close(load_file("back.safetensors"), as_kohya(target, 5.0), atol=0, rtol=0)

    saved(base, r=8, use_dora=is_dora)
    said = convert(
        "adapter", "back.safetensors", "--target", "kohya.safetensors", *with_rules(rule), status=1
    )
    assert "rank 8" in messages(said, "encoding")


def test_a_middle_factor_and_magnitudes_for_the_inputs():
    """No library here has these, so the layers themselves are run."""
    base, down, mid, up = (
        nn.Conv2d(*sizes, bias=False) for sizes in [(4, 4, 3), (4, 2, 1), (2, 2, 3), (2, 4, 1)]
    )
    save_file({"conv.weight": base.weight}, "base.safetensors")
    layers = {"lora_down": down, "lora_mid": mid, "lora_up": up}
    tensors = {f"lora_unet_conv.{name}.weight": layer.weight for name, layer in layers.items()}
    save_file(tensors, "lora.safetensors")
    assert "scale is not stated" in refusal_of("lora.safetensors", base="base.safetensors")

    tensors["lora_unet_conv.alpha"] = torch.tensor(3)
    save_file(tensors, "lora.safetensors")
    merge("lora.safetensors", base="base.safetensors", output="out.safetensors")
    x = torch.randn(1, 4, 5, 5)
    merged = load_file("out.safetensors")["conv.weight"]
    assert_close(torch.conv2d(x, merged), base(x) + 1.5 * up(mid(down(x))))

    magnitudes = torch.rand(1, 4, 1, 1)
    save_file(tensors | {"lora_unet_conv.dora_scale": magnitudes}, "lora.safetensors")
    merge("lora.safetensors", base="base.safetensors", output="out.safetensors")
    expected = merged * magnitudes / torch.linalg.vector_norm(merged, dim=(0, 2, 3), keepdim=True)
    assert_close(load_file("out.safetensors")["conv.weight"], expected)


@pytest.fixture
def pipeline():
    return saved_pipeline()


def assert_fused_alike(pipeline, adapter):
    merge(adapter)
    pipeline.load_lora_weights(".", weight_name=adapter, unet_config=pipeline.unet.config)
    pipeline.fuse_lora()
    pipeline.unload_lora_weights()
    for name in ("unet", "text_encoder"):
        fused = getattr(pipeline, name)
        before, after = (type(fused).from_pretrained(f"{top}/{name}").state_dict() for top in ("base", "out"))
        assert_close(after, fused.state_dict())
        assert any(not torch.equal(after[key], before[key]) for key in after)


@pytest.mark.parametrize(
    "blocks",
    [
        ("down_blocks_1_attentions_1", "up_blocks_0_resnets_2_conv1", "up_blocks_0_upsamplers_0_conv"),
        ("input_blocks_5_1", "output_blocks_2_0_in_layers_2", "output_blocks_2_2_conv"),
    ],
)
def test_kohyas_names_in_a_pipeline(pipeline, blocks):
    shapes = {
        f"lora_unet_{blocks[0]}_transformer_blocks_0_attn1_to_out_0": (8, 8),
        f"lora_unet_{blocks[0]}_proj_in": (8, 8, 1, 1),
        f"lora_unet_{blocks[1]}": (8, 16, 3, 3),
        f"lora_unet_{blocks[2]}": (8, 8, 3, 3),
        "lora_te_text_model_encoder_layers_0_mlp_fc1": (12, 8),
    }
    tensors = {}
    for name, (outputs, inputs, *kernel) in shapes.items():
        tensors[f"{name}.lora_down.weight"] = torch.randn(2, inputs, *kernel)
        tensors[f"{name}.lora_up.weight"] = torch.randn(outputs, 2, *[1] * len(kernel))
        # One for each network, since diffusers loses an attention layer's own alpha.
        tensors[f"{name}.alpha"] = torch.tensor(0.5 if "unet" in name else 3.0)
    save_file(tensors, "lora.safetensors")
    assert_fused_alike(pipeline, "lora.safetensors")


def test_the_names_and_metadata_of_diffusers(pipeline):
    configs = {
        "unet": lora_config(target_modules=["to_q", "conv1"], alpha_pattern={"^mid_block.*to_q": 1}),
        "text_encoder": lora_config(r=2, use_rslora=True),
    }
    arguments = {}
    for name, config in configs.items():
        model = trained(peft.inject_adapter_in_model(config, copy.deepcopy(getattr(pipeline, name))))
        arguments[f"{name}_lora_layers"] = peft.get_peft_model_state_dict(model)
        arguments[f"{name}_lora_adapter_metadata"] = config.to_dict()
    pipeline.save_lora_weights(".", weight_name="lora.safetensors", **arguments)
    save_file(load_file("lora.safetensors"), "bare.safetensors")
    assert "scale is not stated" in refusal_of("bare.safetensors")
    assert_fused_alike(pipeline, "lora.safetensors")


def test_a_config_as_an_editor_saves_it():
    model = saved(llama())
    path = Path("adapter/adapter_config.json")
    path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    merge("adapter")
    assert_loads_as(model)


def test_a_rule_for_every_weight_takes_the_merged_ones():
    model = saved(llama())
    merge("adapter", output="out.safetensors", options=with_rules("{from: <m...>.weight, to: <m>.kernel}"))
    expected = {
        key.replace(".weight", ".kernel"): x for key, x in model.merge_and_unload().state_dict().items()
    }
    assert_close(load_file("out.safetensors"), expected)
