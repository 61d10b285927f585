"""--drop-layers and --add-tokens give models that their libraries load whole."""

import json
from pathlib import Path

import pytest
import timm
import tokenizers
import torch
import transformers
from safetensors.torch import load_file, save_file
from support import convert, messages, refusal
from tiny_models import changed, converted, cut, edit, loaded, outputs, read, saved, skip_layer
from torch.testing import assert_close

pytestmark = pytest.mark.usefixtures("here", "one_thread")

TOKENS = ["<|im_start|>", "<x>", "<<y>>", "007", "null", "é“日本\u00a0", " lead", '"q"', "a: b #c", "\n\n"]
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *(f"w{n}" for n in range(45))]


def write_tokens(tokens=TOKENS):
    lines = [token if token.startswith("<") else json.dumps(token) for token in tokens]
    Path("tokens.txt").write_text("\n".join(lines))


def save_tokenizer(size=50):
    transformers.BertTokenizer(vocab={word: n for n, word in enumerate(WORDS[:size])}).save_pretrained("in")


def ids_of(tokenizer, texts):
    return [tokenizer.encode(text, add_special_tokens=False) for text in texts]


def refused(*options):
    return refusal("convert", "in", "-o", "out/", *options)


@pytest.mark.parametrize(
    ("name", "option", "skipped"),
    [
        ("llama", "1:3", {"model.layers": [1, 2]}),
        ("llama", "0, -2", {"model.layers": [0, 2]}),
        ("llama", "2:", {"model.layers": [2, 3]}),
        ("qwen", "0", {"model.layers": [0]}),
        ("gemma", "1", {"model.layers": [1]}),
        ("moe", ":1", {"model.layers": [0]}),
        ("gpt2", "1", {"transformer.h": [1]}),
        ("mpt", "1", {"transformer.blocks": [1]}),
        ("bert", "1", {"bert.encoder.layer": [1]}),
        ("t5", "encoder=0,2,decoder=0", {"encoder.block": [0, 2], "decoder.block": [0]}),
        ("bart", "decoder=1:3", {"model.decoder.layers": [1, 2]}),
        ("vit", "1", {"vit.layers": [1]}),
        ("clip", "vision_model=1", {"vision_model.encoder.layers": [1]}),
        ("swin", "layers.0=1:3", {"swin.encoder.layers.0.blocks": [1, 2]}),
    ],
)
def test_dropped_layers_are_as_if_skipped(name, option, skipped):
    model = saved(name)
    converted("--drop-layers", option)
    for layers, numbers in skipped.items():
        for number in numbers:
            skip_layer(model.get_submodule(layers)[number])
    assert_close(outputs(loaded(type(model))), outputs(model))


@pytest.mark.parametrize(
    ("name", "older", "option", "layer"),
    [
        ("gemma", {"layer_types": None, "sliding_window_pattern": 2}, "1", "model.layers.1"),
        ("qwen", {"layer_types": None}, "1", "model.layers.1"),
        ("t5", {"num_decoder_layers": None}, "encoder=1", "encoder.block.1"),
    ],
)
def test_what_an_older_config_only_implies(name, older, option, layer):
    model = saved(name)
    edit(**older)
    converted("--drop-layers", option)
    skip_layer(model.get_submodule(layer))
    assert_close(outputs(loaded(type(model))), outputs(model))


def test_a_backbone_takes_the_same_outputs():
    model = saved("dinov2")
    converted("--drop-layers", "1:3")
    assert loaded(type(model)).config.out_features == ["stage1", "stage2"]


@pytest.mark.parametrize(
    ("name", "fields", "option", "named"),
    [
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, "1", "scale_attn_by_inverse_layer_idx"),
        ("moe", {"mlp_only_layers": [], "decoder_sparse_step": 2}, "1", "decoder_sparse_step"),
        ("esm", {}, "1", "contact_head.regression.weight has a share for each layer"),
        ("swin", {}, "layers.0=1", "every second window"),
        ("dinov2", {}, "1:", "out_indices"),
        ("llama", {"num_hidden_layers": 6, "gains": [1, 2, 3, 4, 5, 6]}, "1", "gains may have an entry"),
    ],
)
def test_layers_that_cannot_move(name, fields, option, named):
    saved(name, **fields)
    assert named in converted("--drop-layers", option, status=1)


def test_a_diffusers_transformer():
    import diffusers

    sizes = {"attention_head_dim": 4, "num_attention_heads": 2, "axes_dims_rope": [2, 2]}
    model = diffusers.FluxTransformer2DModel(
        in_channels=4,
        num_layers=3,
        num_single_layers=3,
        joint_attention_dim=4,
        pooled_projection_dim=4,
        **sizes,
    )
    model.save_pretrained("in")
    converted("--drop-layers", "single_transformer_blocks=1")
    del model.single_transformer_blocks[1]
    inputs = [torch.randn(1, 2, 4), torch.randn(1, 3, 4), torch.randn(1, 4), torch.ones(1)]
    inputs += [torch.zeros(2, 2), torch.zeros(3, 2)]
    assert_close(loaded(type(model))(*inputs).sample, model(*inputs).sample)


def test_a_stage_of_a_timm_model():
    model = timm.create_model("resnet18", channels=(4, 4, 8, 8)).eval()
    timm.models._hub.save_for_hf(model, "in", model_args={"channels": [4, 4, 8, 8]}, safe_serialization=True)
    converted("--drop-layers", "layer3=1")
    del model.layer3[1]
    pixels = torch.randn(1, 3, 32, 32)
    assert_close(timm.create_model("local-dir:out", pretrained=True).eval()(pixels), model(pixels))
    assert "layer3.0.conv1.weight" in converted("--drop-layers", "layer3=0", status=1)


def test_layers_are_never_guessed():
    saved("bart")
    for option, cause in {
        "1": "several lists of layers: model.decoder.layers (4 layers), model.encoder.layers",
        "vision=1": "no list of layers is named 'vision'",
        "encoder=2:5": "whose layers are 0 to 3",
        "encoder=4": "whose layers are 0 to 3",
        "encoder=2:2": "holds no layer",
        "encoder=1-2": "neither a layer's number nor a range",
        "encoder=1,": "neither a layer's number nor a range",
        "encoder=:": "every layer",
    }.items():
        assert cause in refused("--drop-layers", option)
    assert "two steps" in refused("--drop-layers", "encoder=1", "--recipe", "unwrap")


def test_one_file_loses_its_layers_once():
    save_file({f"net.{n}.w": torch.full((2,), n) for n in range(12)}, "in.safetensors")
    convert("in.safetensors", "out.safetensors", "--drop-layers", "1:10")
    assert {key: int(t[0]) for key, t in load_file("out.safetensors").items()} == {
        "net.0.w": 0,
        "net.1.w": 10,
        "net.2.w": 11,
    }
    convert("in.safetensors", "out.safetensors", "--drop-layers", "1")
    assert messages(
        convert("out.safetensors", "b.safetensors", "--drop-layers", "1", status=1), "applied_twice"
    )


@pytest.mark.parametrize(
    ("name", "used"), [("llama", 50), ("llama", 45), ("llama", 35), ("gpt2", 50), ("bert", 50), ("bart", 35)]
)
def test_added_tokens_start_at_the_mean(name, used):
    model = saved(name)
    save_tokenizer(used)
    write_tokens()
    converted("--add-tokens", "tokens.txt")
    new = list(range(used, used + len(TOKENS)))
    assert ids_of(transformers.AutoTokenizer.from_pretrained("out"), TOKENS) == [[n] for n in new]
    raw = tokenizers.Tokenizer.from_file("out/tokenizer.json")
    assert [raw.token_to_id(token) for token in TOKENS] == new

    result = loaded(type(model))
    before, after = outputs(model), outputs(result)
    assert after.shape[-1] == max(50, new[-1] + 1)
    others = [n for n in range(50) if n not in new]
    assert_close(after[..., others], before[..., others])
    assert_close(after[..., new[0]], before[..., :used].mean(-1))
    assert_close(
        result.get_input_embeddings().weight[new[-1]], model.get_input_embeddings().weight[:used].mean(0)
    )


def test_both_at_once_with_a_head_that_is_stored_twice():
    model = saved("gemma")
    Path("in/model.safetensors").unlink()
    torch.save(model.state_dict(), "in/pytorch_model.bin")
    save_tokenizer()
    write_tokens(["<a>"])
    converted("--add-tokens", "tokens.txt", "--drop-layers", "0")
    skip_layer(model.model.layers[0])
    assert read()["tie_word_embeddings"]
    assert_close(outputs(loaded(type(model)))[..., :50], outputs(model))


@pytest.mark.parametrize("listed", [True, False])
def test_a_tokenizer_without_tokenizer_json(listed):
    saved("bert")
    Path("in/vocab.txt").write_text("\n".join(WORDS) + "\n")
    settings = {"added_tokens_decoder": {"0": {"content": "[PAD]", "special": True}}} if listed else {}
    Path("in/tokenizer_config.json").write_text(json.dumps(settings | {"do_lower_case": False}))
    write_tokens(["<X>", "w3", "new"])
    assert "has 1 token already: w3" in converted("--add-tokens", "tokens.txt")
    for tokenizer_class in (transformers.BertTokenizer, transformers.BertTokenizerLegacy):
        assert ids_of(tokenizer_class.from_pretrained("out"), ["w3 <X> new"]) == [[8, 50, 51]]


def test_the_list_as_people_save_it():
    saved("llama")
    save_tokenizer()
    for encoding in ("utf-8-sig", "utf-16"):
        Path("tokens.txt").write_bytes("<é>  \r\n\r\n#b\r\n<é>\r\n".encode(encoding))
        converted("--add-tokens", "tokens.txt")
        assert [token["content"] for token in read("out/tokenizer.json")["added_tokens"][5:]] == ["<é>", "#b"]
    for content, cause in {
        b"a\n b": "tokens.txt:2: the line starts with a space",
        b"a\t3": "tokens.txt:1: the line holds a tab",
        b'"a"b"': "JSON string",
        b"caf\xe9": "UTF-8",
        b'["a", "b"]': "one token a line",
        b"\n": "no token",
    }.items():
        Path("tokens.txt").write_bytes(content)
        assert cause in refused("--add-tokens", "tokens.txt")


def test_tokens_are_added_whole_or_not_at_all():
    saved("llama")
    write_tokens()
    assert "no tokenizer" in refused("--add-tokens", "tokens.txt")
    assert "no tokenizer" in changed(tokens=["<x>"], status=1)
    save_tokenizer()
    assert "they need 51 rows" in changed(tokens=["<x>"], status=1)
    assert "ids up to 49" in changed(cut("<k:model.embed_tokens|lm_head>.weight", 40), status=1)
    said = convert("in", "one.safetensors", "--add-tokens", "tokens.txt", status=1)
    assert "one file cannot hold the tokenizer" in messages(said, "config")
    edit("in/tokenizer_config.json", pad_token="<pad>")
    assert "no id to its special token" in refused("--add-tokens", "tokens.txt")


@pytest.mark.published
def test_a_published_model(hub):
    Path("in").symlink_to(
        hub("HuggingFaceTB/SmolLM2-135M-Instruct", ("*.json", "*.txt", "model.safetensors"))
    )
    model = loaded(transformers.LlamaForCausalLM, "in").float()
    tokenizer = transformers.AutoTokenizer.from_pretrained("in")
    text = "<|im_start|>user\nWhat is the capital of France?<|im_end|>\n<|im_start|>assistant\n"
    ids = torch.tensor(ids_of(tokenizer, [text]))

    write_tokens(["<|im_start|>", "<think>", "</think>", "Tensorgraft"])
    converted("--add-tokens", "tokens.txt")
    grown = transformers.AutoTokenizer.from_pretrained("out")
    assert ids_of(grown, [text]) == ids.tolist()
    assert ids_of(grown, ["<think>", "</think>", "Tensorgraft"]) == [[49152], [49153], [49154]]
    assert_close(outputs(loaded(type(model)).float(), ids=ids)[..., :49152], outputs(model, ids=ids))

    converted("--drop-layers", "22:26")
    shorter = loaded(type(model)).float()
    for layer in model.model.layers[22:26]:
        skip_layer(layer)
    assert_close(outputs(shorter, ids=ids), outputs(model, ids=ids))
    assert shorter.generate(ids, min_new_tokens=8, max_new_tokens=8).shape[1] == ids.shape[1] + 8


def test_a_saved_recipe_makes_the_same_folder():
    saved("llama")
    convert("in", "out/", "--drop-layers", "1", "--save-recipe", "r.yaml")
    convert("in", "again/", "--recipe", "r.yaml")
    for name in ("config.json", "model.safetensors"):
        assert Path("again", name).read_bytes() == Path("out", name).read_bytes()
    elsewhere = ("convert", "in", "-o", "other/", "--drop-layers", "1", "--save-recipe")
    assert "exists" in refusal(*elsewhere, "r.yaml")
    assert "inside" in refusal(
        "convert", "in", "-o", "out/", "--force", "--drop-layers", "1", "--save-recipe", "out/config.json"
    )
    assert "neither is given" in refusal("convert", "in", "-o", "other/", "--save-recipe", "s.yaml")
    assert not Path("other").exists()
