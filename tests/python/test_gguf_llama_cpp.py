"""GGUF files, run by llama.cpp beside transformers."""

import json
import shutil
import sys
from pathlib import Path

import gguf
import gguf_models as tiny
import llama_cpp
import numpy as np
import pytest
import sentencepiece
import torch
import transformers
from gguf_models import AWKWARD, PROMPT
from support import convert, run

pytestmark = pytest.mark.usefixtures("one_thread")
peers = pytest.mark.peers


@pytest.fixture(autouse=True)
def installed():
    llama_cpp.program("llama-debug")


def assert_same_logits(file, folder, tolerance=0.003, text=PROMPT, context=256):
    """The tolerance is a share of the logits' spread. llama.cpp's GELU is a table in float16."""
    ids, logits = llama_cpp.last_logits(file, text, context)
    assert ids == transformers.AutoTokenizer.from_pretrained(folder)(text).input_ids
    expected = tiny.logits_of(folder, ids)[-1].numpy()
    assert np.sqrt(np.mean((logits - expected) ** 2)) < tolerance * expected.std(), "other logits"
    return logits, expected


def assert_same_tokens(file, folder, *texts, loader=transformers.AutoTokenizer):
    tokenizer = loader.from_pretrained(folder)
    for text in texts:
        assert llama_cpp.tokens(file, text) == tokenizer(text).input_ids, text


@peers
@pytest.mark.parametrize("name", tiny.MODELS)
def test_each_architecture_computes_the_same(here, name):
    tiny.save(name, "model")
    assert convert("model", "m.gguf")["warnings"] == []
    assert_same_logits("m.gguf", "model")


@peers
@pytest.mark.parametrize(("name", "depth"), [("gemma2", 46), ("gemma3", 62)])
def test_the_depths_at_which_llama_cpp_scales_queries_otherwise(here, name, depth):
    tiny.save(name, "model", num_hidden_layers=depth)
    convert("model", "m.gguf")
    convert("m.gguf", "back/")
    for judge in ("model", "back"):
        assert_same_logits("m.gguf", judge, 0.02)


@peers
@pytest.mark.parametrize("entry", ["rope.freq_base_swa: 9000", "attention.sliding_window: 9"])
def test_the_comparison_notices_a_small_change(here, entry):
    tiny.save("gemma3", "model")
    Path("r.yaml").write_text(f"tensorgraft: 1\noutput: {{metadata: {{gemma3.{entry}}}}}")
    convert("model", "m.gguf", "--recipe", "r.yaml")
    with pytest.raises(AssertionError, match="logits"):
        assert_same_logits("m.gguf", "model")


@peers
def test_longrope_beyond_its_trained_length(here):
    tiny.save("phi3-longrope", "model")
    convert("model", "m.gguf")
    text = " ".join([PROMPT] * 6)
    assert 256 < len(llama_cpp.tokens("m.gguf", text)) < 512
    assert_same_logits("m.gguf", "model", text=text, context=512)


@peers
@pytest.mark.parametrize("name", ["mixtral", "qwen3-moe"])
def test_fused_experts(here, name):
    tiny.save(name, "model", saving={"save_original_format": False})
    said = convert("model", "m.gguf")
    assert any("experts.gate_up_proj" in tensor["from"][0] for tensor in said["tensors"])
    assert_same_logits("m.gguf", "model")


@peers
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("name", ["qwen2", "gemma3", "gpt2"])
def test_half_precision(here, name, dtype):
    tiny.save(name, "model", getattr(torch, dtype))
    convert("model", "m.gguf")
    assert_same_logits("m.gguf", "model", 0.05)


@peers
@pytest.mark.parametrize("kind", [*tiny.BYTE_LEVEL, "prepend", "metaspace", "gemma"])
def test_each_tokenizer_gives_the_same_ids(here, kind):
    tiny.save("llama", "model", tokenizer=kind)
    convert("model", "m.gguf")
    texts = [AWKWARD]
    if kind != "metaspace":
        texts += ["  leading", "<|im_start|>user\nsay two words<think> a<|im_end|>\n<|endoftext|>"]
    assert_same_tokens("m.gguf", "model", *texts)
    convert("m.gguf", "back/")
    assert_same_tokens("m.gguf", "back", *texts)


@peers
def test_a_sentencepiece_model_alone(here):
    tiny.save("llama", "model")
    Path("model/tokenizer.json").unlink()
    proto = tiny.sentencepiece_model(user_defined_symbols="<tool>,▁▁▁")
    Path("model/tokenizer.model").write_bytes(proto)
    Path("model/tokenizer_config.json").write_text('{"tokenizer_class": "LlamaTokenizer"}')
    Path("model/added_tokens.json").write_text('{"<new>": 600}')
    convert("model", "m.gguf")
    own = sentencepiece.SentencePieceProcessor(model_proto=proto)
    text = AWKWARD.replace("   ", " ")[:-1].replace("   ", " ")
    assert llama_cpp.tokens("m.gguf", text) == [1, *own.encode(text)]
    assert llama_cpp.tokens("m.gguf", "<tool><new>") == [1, own.piece_to_id("<tool>"), 600]


@peers
@pytest.mark.parametrize("legacy", [True, False])
@pytest.mark.parametrize("symbols", ["", "[DOC_1],[DOC_10],a|b"])
def test_what_transformers_builds_from_a_sentencepiece_model(here, legacy, symbols):
    tiny.save("mixtral", "model")
    Path("model/tokenizer.json").unlink()
    Path("model/tokenizer.model").write_bytes(tiny.sentencepiece_model(user_defined_symbols=symbols))
    settings = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": True, "legacy": legacy}
    Path("model/tokenizer_config.json").write_text(json.dumps(settings))
    transformers.AutoTokenizer.from_pretrained("model").save_pretrained("model")
    assert ('"Isolated"' in Path("model/tokenizer.json").read_text()) == bool(symbols)
    convert("model", "m.gguf")
    convert("m.gguf", "back/")
    texts = [AWKWARD, "see[DOC_10]", "or a|b", *(["  leading</s> and</s>after"] if legacy else [])]
    for judge in ("model", "back"):
        assert_same_tokens("m.gguf", judge, *texts)


@peers
@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("prepend", {"tokenizer_class": "LlamaTokenizer", "add_prefix_space": False}),
        ("gemma", {"tokenizer_class": "LlamaTokenizer", "add_prefix_space": True}),
        ("prepend", {"add_prefix_space": False, "add_bos_token": False, "add_eos_token": True}),
        ("qwen2", {"add_bos_token": True}),
        (
            "qwen2",
            {"additional_special_tokens": ["<a>", "he", "<b>"], "pad_token": "<c>", "eos_token": "<d>"},
        ),
        ("qwen2", {"extra_special_tokens": {"image_token": "<a>"}, "boi_token": "<b>", "mask_token": "<c>"}),
    ],
)
def test_what_only_the_tokenizers_config_says(here, kind, changes):
    tiny.save("llama", "model", tokenizer=kind)
    tiny.edit_json("model/tokenizer_config.json", **changes)
    convert("model", "m.gguf")
    convert("m.gguf", "back/")
    for judge in ("model", "back"):
        assert_same_tokens("m.gguf", judge, "The fox<a>then<b><c> <d>")
    end = transformers.AutoTokenizer.from_pretrained("model").eos_token_id
    assert tiny.values_of("m.gguf")["tokenizer.ggml.eos_token_id"] == end


@peers
def test_a_chat_template_settles_whether_a_text_starts_with_bos(here):
    """As in DeepSeek-R1's distilled Qwen models."""
    tiny.save("qwen2", "model")
    tiny.edit_json("model/tokenizer_config.json", tokenizer_class="LlamaTokenizerFast", add_bos_token=True)
    Path("model/chat_template.jinja").write_text("{{ bos_token }}{{ messages[0].content }}")
    assert convert("model", "m.gguf")["warnings"] == []
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained("model")
    chat = tokenizer.apply_chat_template([{"role": "user", "content": PROMPT}], return_dict=True)
    assert llama_cpp.tokens("m.gguf", PROMPT) == chat.input_ids


@peers
@pytest.mark.parametrize("kind", ["gpt-2", "qwen2"])
def test_vocab_and_merges_alone(here, kind):
    tiny.save("gpt2" if kind == "gpt-2" else "qwen3", "model")
    shutil.copytree("model", "older")
    whole = json.loads(Path("model/tokenizer.json").read_text())
    Path("older/tokenizer.json").unlink()
    Path("older/vocab.json").write_text(json.dumps(whole["model"]["vocab"]))
    Path("older/merges.txt").write_text(
        "\r\n".join(["#version: 0.2", *map(" ".join, whole["model"]["merges"])])
    )
    tiny.edit_json(
        "older/tokenizer_config.json",
        tokenizer_class="GPT2Tokenizer" if kind == "gpt-2" else "Qwen2Tokenizer",
        added_tokens_decoder={token["id"]: token for token in whole["added_tokens"]},
    )
    convert("older", "m.gguf")
    assert_same_tokens("m.gguf", "model", AWKWARD + "<|im_end|><think>")


@peers
@pytest.mark.parametrize(("folder", "strips"), [("chat", True), ("my-Phi-3-phi3", False)])
def test_tokens_that_swallow_whitespace_do_not_depend_on_the_folders_name(here, folder, strips):
    tiny.save("phi3", folder)
    added = json.loads(Path(folder, "tokenizer.json").read_text())["added_tokens"]
    for token in added:
        token["rstrip"] = strips and token["content"] not in ("<unk>", "<s>", "<|endoftext|>")
    tiny.edit_json(f"{folder}/tokenizer.json", added_tokens=added)
    convert(folder, "m.gguf")
    convert("m.gguf", "back/")
    for judge in (folder, "back"):
        assert_same_tokens("m.gguf", judge, "<|im_start|>\n  Hi<|im_end|>\n<|endoftext|>\nthere")


@peers
@pytest.mark.parametrize("name", ["llama-3", "qwen2-moe", "gemma3", "phi3-longrope", "gpt2"])
def test_what_llama_quantize_wrote_comes_back(here, name):
    tiny.save(name, "model")
    convert("model", "m.gguf")
    llama_cpp.run("llama-quantize", "m.gguf", "q.gguf", "Q4_0", 1)
    assert convert("q.gguf", "back/")["warnings"] == []
    # llama.cpp rounds the activations too where the weights are quantised, so it judges a decoded copy.
    llama_cpp.run("llama-quantize", "--allow-requantize", "q.gguf", "plain.gguf", "F32", 1)
    assert_same_logits("plain.gguf", "back")

    convert("q.gguf", "copy.gguf")
    assert Path("copy.gguf").read_bytes() == Path("q.gguf").read_bytes()


@peers
def test_a_split_becomes_one_file(here):
    tiny.save("llama", "model")
    convert("model", "m.gguf")
    llama_cpp.run("llama-gguf-split", "--split-max-tensors", 8, "m.gguf", "part")
    convert("part-00002-of-00003.gguf", "whole.gguf")
    assert Path("whole.gguf").read_bytes() == Path("m.gguf").read_bytes()


@peers
def test_layers_are_dropped_before_and_after(here):
    tiny.save("qwen3", "model", num_hidden_layers=4)
    convert("model", "fewer/", "--drop-layers", "1:3")
    convert("model", "direct.gguf", "--drop-layers", "1:3")
    convert("model", "m.gguf")
    convert("m.gguf", "later.gguf", "--drop-layers", "1:3")
    for file in ("direct.gguf", "later.gguf"):
        assert_same_logits(file, "fewer")


@peers
def test_a_ported_model(here, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(here / "cache"))
    tiny.save("llama", "model")
    tiny.save("phi3", "phi", seed=1)
    run("port", "model/", "phi/", "-o", "m.gguf", "--python", sys.executable)
    assert tiny.values_of("m.gguf")["general.architecture"] == "phi3"
    assert_same_logits("m.gguf", "model")


@peers
def test_a_file_of_llama2c_comes_back(here, samples):
    source = samples / "crabml__crabml/tinyllamas-stories-260k-f32.gguf"
    convert(source, "back/")
    convert(source, "version3.gguf")  # llama.cpp no longer reads version 1
    assert_same_logits("version3.gguf", "back", text="Once upon a time, there was a little girl named Lily.")


@pytest.mark.published
@pytest.mark.parametrize("name", ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"])
def test_published_models(here, hub, name):
    source = hub(name, ("*.json", "model.safetensors"))
    assert convert(source, "m.gguf", "--dtype", "float32")["warnings"] == []
    # SmolLM2 names GPT2Tokenizer, which in transformers 5 leaves out the Digits step of its tokenizer.json.
    texts = [AWKWARD, " <|endoftext|>\n<|im_start|>user\n  1000 times"]
    assert_same_tokens("m.gguf", source, *texts, loader=transformers.PreTrainedTokenizerFast)
    logits, expected = assert_same_logits("m.gguf", source)
    assert logits.argmax() == expected.argmax()

    convert("m.gguf", "back/")
    assert_same_tokens("m.gguf", "back", AWKWARD)
    before, after = (tiny.load(folder).state_dict() for folder in (source, "back"))
    assert all(torch.equal(weight, after[key]) for key, weight in before.items())


@pytest.mark.published
def test_a_published_model_chats_and_stops(here, hub):
    source = hub("HuggingFaceTB/SmolLM2-135M-Instruct")
    convert(source, "m.gguf")
    assert tiny.tensors_of("m.gguf")["token_embd.weight"].tensor_type == gguf.GGMLQuantizationType.BF16
    question = "What is the capital of France?"
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    chat = [{"role": "user", "content": question}]
    given = tokenizer.apply_chat_template(
        chat, add_generation_prompt=True, return_tensors="pt", return_dict=True
    )
    ids = tiny.load(source).generate(**given, max_new_tokens=40, do_sample=False)[
        0, given.input_ids.shape[1] :
    ]
    assert ids[-1] == tokenizer.eos_token_id
    greedy = ["--jinja", "--single-turn", "--temp", 0, "-n", 40, "-t", 1, "-c", 256]
    said = llama_cpp.run("llama-completion", "-m", "m.gguf", "-p", question, *greedy)
    assert f"{tokenizer.decode(ids[:-1])} [end of text]" in said
