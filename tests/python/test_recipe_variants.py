"""The kinds of model that `vit-resize`, `llama-to-transformers` and `unwrap` must tell apart."""

import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from support import assert_same_bits, convert, messages
from timm.models.deit import VisionTransformerDistilled
from timm.models.vision_transformer import VisionTransformer, checkpoint_filter_fn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper
from torch.distributed.fsdp._common_utils import FSDP_WRAPPED_MODULE
from transformers import GenerationConfig, LlamaConfig, LlamaForCausalLM

pytestmark = pytest.mark.usefixtures("here", "one_thread")
LLAMA = ["--recipe", "llama-to-transformers"]


def settings(**params):
    return [word for name, value in params.items() for word in ("--set", f"{name}={json.dumps(value)}")]


def assert_same_state(actual, expected):
    assert actual.keys() == expected.keys()
    for key, tensor in expected.items():
        assert_same_bits(actual[key], tensor)


def vit(size, model_class=VisionTransformer, **kind):
    return model_class(img_size=size, patch_size=2, embed_dim=8, depth=1, num_heads=2, num_classes=3, **kind)


def resize(*arguments, status=0, **params):
    return convert(
        "vit.pt", "out.pt", "--recipe", "vit-resize", *arguments, *settings(**params), status=status
    )


@pytest.mark.parametrize(
    "kind",
    [
        {},
        {"no_embed_class": True},
        {"reg_tokens": 4},
        {"reg_tokens": 4, "no_embed_class": True},
        {"class_token": False, "global_pool": "avg"},
        {"class_token": False, "global_pool": "avg", "reg_tokens": 1},
        {"model_class": VisionTransformerDistilled},
    ],
    ids=lambda kind: "-".join(kind),
)
def test_vit_resize_does_what_timm_does(kind):
    source = vit(12, **kind).state_dict()
    torch.save(source, "vit.pt")
    for size in [18, [8, 14]]:
        model = vit(size, **kind)
        torch.save(model.state_dict(), "target.pt")
        expected = checkpoint_filter_fn(source, model)
        job = (
            resize("--target", "target.pt", preset="timm")
            if size == 18
            else resize(image_size=size, preset="timm")
        )
        assert not job["warnings"]
        model.load_state_dict(torch.load("out.pt", weights_only=True))
        torch.testing.assert_close(model.state_dict(), expected, atol=1e-6, rtol=0)


def test_vit_resize_does_not_guess_between_two_splits():
    source = vit(4, reg_tokens=4).state_dict()
    torch.save(source, "vit.pt")
    assert "0 or 5 positions" in messages(resize(image_size=8, status=1), "op")
    torch.save(vit(8, reg_tokens=4).state_dict(), "target.pt")
    for mend in [settings(from_image_size=4), settings(prefix_tokens=5), ["--target", "target.pt"]]:
        resize(*mend, image_size=8)
        table = torch.load("out.pt", weights_only=True)["pos_embed"]
        assert table.shape[1] == 21
        assert_same_bits(table[:, :5], source["pos_embed"][:, :5])


def test_vit_resize_asks_for_a_grid_that_is_not_square():
    torch.save(vit((8, 14)).state_dict(), "vit.pt")
    assert "from_image_size" in messages(resize(image_size=8, status=1), "op")
    torch.save(vit((12, 16)).state_dict(), "vit.pt")
    torch.save(vit(8).state_dict(), "target.pt")
    assert "from_image_size" in messages(resize("--target", "target.pt", status=1), "op")
    resize("--target", "target.pt", from_image_size=[12, 16])


def llama(**changes):
    fields = {"vocab_size": 20, "hidden_size": 16, "intermediate_size": 8, "num_hidden_layers": 2}
    fields |= {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.5}
    return LlamaForCausalLM(LlamaConfig(**fields | changes)).eval()


def meta_layout(model):
    modules = {"tok_embeddings": model.model.embed_tokens, "norm": model.model.norm, "output": model.lm_head}
    for i, layer in enumerate(model.model.layers):
        parts = {f"attention.w{x}": getattr(layer.self_attn, f"{x}_proj") for x in "qkvo"}
        for number, name in enumerate(["gate", "down", "up"], 1):
            parts[f"feed_forward.w{number}"] = getattr(layer.mlp, f"{name}_proj")
        parts |= {"attention_norm": layer.input_layernorm, "ffn_norm": layer.post_attention_layernorm}
        modules |= {f"layers.{i}.{name}": module for name, module in parts.items()}
    state = {}
    for name, module in modules.items():
        weight = module.weight.detach().clone()
        if name.endswith(("wq", "wk")):
            weight = weight.unflatten(0, (-1, 2, model.config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
        state[f"{name}.weight"] = weight
    return state


def save_as_meta(model, **params):
    Path("meta").mkdir()
    torch.save(meta_layout(model), "meta/consolidated.00.pth")
    Path("meta/params.json").write_text(
        json.dumps({"n_heads": 4, "n_layers": model.config.num_hidden_layers} | params)
    )


@pytest.mark.parametrize(
    ("vocabulary", "params", "given", "bos", "eos"),
    [
        (32000, {}, {}, 1, 2),
        (32016, {}, {}, 1, 2),
        (128256, {}, {}, 128000, [128001, 128009]),
        (128256, {"use_scaled_rope": True}, {"rope_factor": 8}, 128000, [128001, 128008, 128009]),
        (128256, {}, {"eos_token_id": 128001}, 128000, 128001),
        (20, {}, {"eos_token_id": [0, 7]}, None, [0, 7]),
    ],
)
def test_llama_gets_its_token_ids(vocabulary, params, given, bos, eos):
    save_as_meta(llama(vocab_size=vocabulary, hidden_size=8), **params)
    assert not convert("meta", "hf/", *LLAMA, *settings(context_length=16384, **given))["warnings"]
    for config in [LlamaConfig.from_pretrained("hf"), GenerationConfig.from_pretrained("hf")]:
        assert (config.bos_token_id, config.eos_token_id) == (bos, eos)


def test_llama_with_an_unknown_vocabulary_needs_its_end_token_only_for_a_config():
    model = llama()
    save_as_meta(model)
    for given in [{}, {"eos_token_id": 20}, {"eos_token_id": [2, 2.5]}]:
        result = convert("meta", "hf/", *LLAMA, *settings(context_length=64, **given), status=1)
        assert "eos_token_id" in messages(result, "file")
    result = convert("meta", "hf/", *LLAMA, *settings(eos_token_id=2), status=1)
    assert [problem["kind"] for problem in result["problems"]] == ["file"]
    assert not convert("meta", "out.safetensors", *LLAMA)["warnings"]
    model.save_pretrained("target")
    Path("target/generation_config.json").unlink()
    assert not convert("meta", "hf/", *LLAMA, "--target", "target")["warnings"]


@pytest.mark.parametrize(
    "kind",
    [{}, {"tie_word_embeddings": True}, {"num_key_value_heads": 4}, {"num_key_value_heads": 1}],
    ids=str,
)
def test_llama_goes_back_from_its_config(kind):
    model = llama(**kind)
    model.save_pretrained("hf")
    assert not convert("hf", "consolidated.00.pth", *LLAMA, "--reverse")["warnings"]
    assert_same_state(torch.load("consolidated.00.pth", weights_only=True), meta_layout(model))


@pytest.mark.parametrize("has_head", [True, False])
def test_llama_goes_back_to_what_it_was_made_from(has_head):
    save_as_meta(llama())
    state = torch.load("meta/consolidated.00.pth", weights_only=True)
    if not has_head:
        del state["output.weight"]
        torch.save(state, "meta/consolidated.00.pth")
    convert("meta", "hf/", *LLAMA, *settings(context_length=64, eos_token_id=2))
    assert not convert("hf", "back.safetensors", *LLAMA, "--reverse")["warnings"]
    assert_same_state(load_file("back.safetensors"), state)

    tied = {
        key: tensor for key, tensor in load_file("hf/model.safetensors").items() if key != "lm_head.weight"
    }
    save_file(tied, "unstamped.safetensors")
    convert("unstamped.safetensors", "back.pth", *LLAMA, "--reverse", "--target", "meta")
    head = {"output.weight": state["tok_embeddings.weight"]} if has_head else {}
    assert_same_state(torch.load("back.pth", weights_only=True), state | head)


@pytest.mark.parametrize("change", [{"model_type": "gemma"}, {"num_key_value_heads": 1}], ids=str)
def test_llama_does_not_go_back_by_the_config_of_another_model(change):
    llama().save_pretrained("hf")
    config = Path("hf/config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    result = convert("hf", "back.pth", *LLAMA, "--reverse", status=1)
    assert next(iter(change)) in messages(result, "requirement")


def test_llama_reads_a_config_that_stands_for_its_params():
    rope = {"rope_type": "linear", "factor": 4.0, "rope_theta": 50.0}
    model = llama(rope_parameters=rope, rms_norm_eps=0.1, eos_token_id=5)
    save_as_meta(model)
    model.config.save_pretrained("meta")
    convert("meta/consolidated.00.pth", "hf/", *LLAMA)
    again, tokens = LlamaForCausalLM.from_pretrained("hf"), torch.arange(12)[None]
    assert torch.equal(again(tokens).logits, model(tokens).logits)
    assert again.generation_config.eos_token_id == 5


def test_unwrap_removes_the_wrappers_of_training_libraries():
    def wrapped(name, module):
        return torch.nn.ModuleDict({name: module})

    model = torch.nn.Sequential(*(torch.nn.Linear(2, 2) for _ in range(3)))
    layers = [
        checkpoint_wrapper(model[0]),
        wrapped("_fpw_module", model[1]),
        wrapped("_original_module", model[2]),
    ]
    shards = (wrapped(FSDP_WRAPPED_MODULE, layer) for layer in layers)
    state = dict(wrapped("_forward_module", torch.nn.Sequential(*shards)).named_parameters())
    assert "_forward_module.0._fsdp_wrapped_module._checkpoint_wrapped_module.bias" in state
    save_file(state, "wrapped.safetensors")
    convert("wrapped.safetensors", "plain.safetensors", "--recipe", "unwrap")
    assert_same_state(load_file("plain.safetensors"), model.state_dict())


@pytest.mark.parametrize("key", ["_flat_param", "_fsdp_wrapped_module.flat_param", "layers.0.flat_param_0"])
def test_unwrap_stops_at_flat_parameters(key):
    save_file({key: torch.ones(6)}, "flat.safetensors")
    result = convert("flat.safetensors", "out.safetensors", "--recipe", "unwrap", status=1)
    assert "flat parameters" in messages(result, "requirement")
