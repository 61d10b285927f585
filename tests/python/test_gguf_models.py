"""Models into GGUF and back, judged by transformers and the gguf package."""

import json
import shutil
from pathlib import Path

import gguf
import gguf_models as tiny
import numpy as np
import peft
import pytest
import torch
import transformers
from gguf import GGMLQuantizationType as Type
from gguf_models import AWKWARD, entries_of, tensors_of, values_of
from safetensors.torch import load_file, save_file
from support import convert, files_in, messages, refusal, run

pytestmark = pytest.mark.usefixtures("one_thread")
IDS = list(range(300, 330))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Copies a tiny model, which is made once, to `model`."""
    top = tmp_path_factory.mktemp("models")

    def copy(name):
        if not (top / name).exists():
            tiny.save(name, top / name)
        shutil.copytree(top / name, "model")

    return copy


def recipe(text):
    Path("r.yaml").write_text("tensorgraft: 1\n" + text)
    return "--recipe", "r.yaml"


def stopped(source, output, kind, *arguments):
    said = convert(source, output, *arguments, status=1)
    assert not Path(output).exists()
    assert {problem["kind"] for problem in said["problems"]} == {kind}, said["problems"]
    return messages(said, kind)


def assert_same_function(folder, other):
    torch.testing.assert_close(tiny.logits_of(folder, IDS), tiny.logits_of(other, IDS), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", tiny.MODELS)
def test_each_architecture_comes_back(here, saved, name):
    saved(name)
    assert convert("model", "m.gguf")["warnings"] == []
    assert convert("m.gguf", "back/")["warnings"] == []
    assert_same_function("back", "model")
    before, after = (transformers.AutoTokenizer.from_pretrained(folder) for folder in ("model", "back"))
    text = f" {AWKWARD}e\u0301<|im_start|>x two words<think>"
    ids = before(text).input_ids
    assert (after(text).input_ids, len(after), after.decode(ids)) == (ids, len(before), before.decode(ids))
    assert (after.chat_template, after.eos_token) == (tiny.TEMPLATE, before.eos_token)
    assert type(tiny.load("back")) is type(tiny.load("model"))

    # The gguf package has its own table of names.
    values = values_of("m.gguf")
    [architecture] = [
        a for a, word in gguf.MODEL_ARCH_NAMES.items() if word == values["general.architecture"]
    ]
    names = gguf.get_tensor_name_map(architecture, 7)
    known = {names.get_name(key, (".weight", ".bias")) for key in load_file("model/model.safetensors")}
    assert known - {None} <= set(tensors_of("m.gguf"))


def test_llama_3s_rope_comes_back_by_its_name(here, saved):
    saved("llama-3")
    convert("model", "m.gguf")
    convert("m.gguf", "back/")
    before, after = (transformers.AutoConfig.from_pretrained(folder) for folder in ("model", "back"))
    assert after.rope_parameters == before.rope_parameters


def test_transformers_reads_the_file_itself(here, saved):
    saved("llama")
    convert("model", "m.gguf")
    loaded = transformers.AutoModelForCausalLM.from_pretrained(".", gguf_file="m.gguf", dtype=torch.float32)
    for key, weight in load_file("model/model.safetensors").items():
        assert torch.equal(loaded.state_dict()[key], weight), key


def test_types_of_tensors_and_entries(here, saved):
    saved("qwen2-moe")
    tiny.edit_json("model/generation_config.json", eos_token_id=[602, 600, 5])
    said = convert("model", "m.gguf", "--dtype", "bfloat16")
    tensors, entries = tensors_of("m.gguf"), entries_of("m.gguf")
    for name, tensor in tensors.items():
        is_exact = len(tensor.shape) == 1 or "gate_inp" in name
        assert tensor.tensor_type == (Type.F32 if is_exact else Type.BF16), name
    norm = load_file("model/model.safetensors")["model.norm.weight"]
    assert np.array_equal(tensors["output_norm.weight"].data, norm)
    assert [tensor["key"] for tensor in said["tensors"]] == list(tensors)
    assert said["bytes"] == sum(tensor.n_bytes for tensor in tensors.values())

    kinds = gguf.GGUFValueType
    assert entries["general.file_type"] == ([kinds.UINT32], gguf.LlamaFileType.MOSTLY_BF16)
    assert entries["qwen2moe.rope.freq_base"] == ([kinds.FLOAT32], 500)
    assert entries["general.name"] == ([kinds.STRING], "model")
    assert entries["tokenizer.chat_template"][1] == tiny.TEMPLATE
    assert [entries[f"tokenizer.ggml.{role}_token_id"][1] for role in ("eos", "eot", "eom")] == [602, 5, 600]
    tokens, types = entries["tokenizer.ggml.tokens"][1], entries["tokenizer.ggml.token_type"][1]
    assert (len(tokens), tokens[603], tokens[605]) == (tiny.ROWS, "<think>", "[PAD605]")
    assert [gguf.TokenType(number).name for number in types[599:606:2]] == [
        *("NORMAL", "CONTROL", "USER_DEFINED", "UNUSED")
    ]
    convert("m.gguf", "back/")
    assert transformers.GenerationConfig.from_pretrained("back").eos_token_id == [5, 600, 602]
    assert transformers.AutoConfig.from_pretrained("back").dtype == torch.bfloat16


def test_the_offset_of_a_norm_is_never_rounded(here):
    tiny.save("gemma3", "model", torch.bfloat16)
    convert("model", "m.gguf")
    convert("m.gguf", "back/", "--dtype", "bfloat16")
    before, after = (load_file(f"{folder}/model.safetensors") for folder in ("model", "back"))
    assert np.array_equal(
        tensors_of("m.gguf")["output_norm.weight"].data, before["model.norm.weight"].float() + 1
    )
    assert before.keys() == after.keys()
    for key, weight in before.items():
        torch.testing.assert_close(after[key], weight, atol=1e-7, rtol=0)


@pytest.mark.parametrize(
    "steps", [["adapter"], ["--drop-layers", "0:1"], ["--add-tokens", "new.txt"], ["--recipe", "r.yaml"]]
)
def test_the_file_holds_the_folder_that_the_plan_would_write(here, saved, steps):
    saved("llama")
    lora = peft.LoraConfig(r=2, target_modules=["q_proj", "k_proj"], init_lora_weights=False)
    peft.get_peft_model(tiny.load("model"), lora).save_pretrained("adapter")
    Path("new.txt").write_text("".join(f"<new{n}>\n" for n in range(50)))
    recipe("rules: [{from: lm_head.weight, ops: [scale: 2]}]\noutput: {config: {rms_norm_eps: 0.5}}")
    Path("out").mkdir()
    run("convert", "model", *steps, "-o", "out/model/")
    assert run("convert", "model", *steps, "-o", "direct.gguf").stderr.count("warning") == 0
    convert("out/model", "second.gguf")
    convert("model", "plain.gguf")
    assert (
        Path("direct.gguf").read_bytes()
        == Path("second.gguf").read_bytes()
        != Path("plain.gguf").read_bytes()
    )


def test_so_does_that_of_a_merge(here, saved):
    saved("llama")
    tiny.save("llama", "other", seed=1)
    Path("out").mkdir()
    for output in ("out/model/", "direct.gguf"):
        run("merge", "model", "other", "--method", "linear", "--weights", "1,3", "-o", output)
    convert("out/model", "second.gguf")
    assert Path("direct.gguf").read_bytes() == Path("second.gguf").read_bytes()


def test_a_target_lends_its_config_and_tokenizer(here, saved):
    saved("gpt2")
    weights = load_file("model/model.safetensors")
    save_file({key: 2 * weight for key, weight in weights.items()}, "bare.safetensors")
    assert "config.json" in stopped("bare.safetensors", "m.gguf", "unsupported")
    convert("bare.safetensors", "m.gguf", "--target", "model")
    assert np.array_equal(
        tensors_of("m.gguf")["token_embd.weight"].data, 2 * weights["transformer.wte.weight"]
    )
    assert len(values_of("m.gguf")["tokenizer.ggml.tokens"]) == tiny.ROWS


def test_a_weight_in_parts_is_decoded(here, saved):
    saved("llama")
    weights = load_file("model/model.safetensors")
    key = "model.layers.0.mlp.up_proj.weight"
    stored = (weights[key] * 4).to(torch.float8_e4m3fn)
    save_file(
        weights | {key: stored, key + "_scale_inv": torch.full((1, 1), 0.25)}, "model/model.safetensors"
    )
    scheme = {"quant_method": "fp8", "weight_block_size": [128, 128]}
    tiny.edit_json("model/config.json", quantization_config=scheme)
    convert("model", "m.gguf")
    up = tensors_of("m.gguf")["blk.0.ffn_up.weight"]
    assert np.array_equal(gguf.dequantize(up.data, up.tensor_type), stored.float() / 4)


def test_the_printed_recipe_makes_the_same_file(here, saved):
    saved("llama-3")
    convert("model", "m.gguf")
    Path("own.yaml").write_text(run("recipes", "llama-to-gguf").stdout)
    assert convert("model", "own.gguf", "--recipe", "own.yaml")["warnings"] == []
    assert values_of("own.gguf") == values_of("m.gguf")
    run("diff", "own.gguf", "m.gguf")
    assert "blk.1.attn_k.weight" in run("convert", "model", "-o", "dry.gguf", "--dry-run").stdout
    convert("m.gguf", "undone/", "--recipe", "own.yaml", "--reverse", "--target", "model")
    run("diff", "undone", "model")


def test_a_recipe_edits_the_metadata_of_a_new_file(here, saved):
    saved("llama")
    edits = "{general.name: 7, tokenizer.chat_template: null, '{arch}.context_length': 99}"
    convert("model", "m.gguf", *recipe(f"output: {{metadata: {edits}}}"))
    values = values_of("m.gguf")
    assert (values["general.name"], values["llama.context_length"]) == ("7", 99)
    assert not {"tokenizer.chat_template", "format"} & values.keys()
    renamed = recipe("output: {metadata: {general.name: Like Phi-3}}")
    assert "'Like Phi- 3' would not" in stopped("m.gguf", "renamed.gguf", "config", *renamed)


def test_named_chat_templates(here, saved):
    saved("llama")
    tokenizer = transformers.AutoTokenizer.from_pretrained("model")
    tokenizer.chat_template = {"default": "one", "tool_use": "two"}
    tokenizer.save_pretrained("model")
    convert("model", "m.gguf")
    assert values_of("m.gguf")["tokenizer.chat_templates"] == ["tool_use"]
    convert("m.gguf", "back/")
    assert transformers.AutoTokenizer.from_pretrained("back").chat_template == tokenizer.chat_template


def test_a_copy_of_a_tied_head_is_left_out_and_another_head_is_not(here, saved):
    saved("gemma2")
    weights = load_file("model/model.safetensors")
    table = weights["model.embed_tokens.weight"]
    save_file(weights | {"lm_head.weight": table.clone()}, "model/model.safetensors")
    convert("model", "m.gguf")
    assert "output.weight" not in tensors_of("m.gguf")
    save_file(weights | {"lm_head.weight": table + 1}, "model/model.safetensors")
    assert "tie_word_embeddings" in stopped("model", "other.gguf", "unsupported")


def edit_weights(change):
    save_file(change(load_file("model/model.safetensors")), "model/model.safetensors")


@pytest.mark.parametrize("name", ["llama-tied", "qwen2-moe-tied", "gemma2", "gpt2"])
def test_a_tied_model_may_store_only_its_head(here, saved, name):
    saved(name)
    convert("model", "usual.gguf")
    edit_weights(lambda w: {"lm_head.weight" if "embed_" in k or "wte" in k else k: w[k] for k in w})
    convert("model", "m.gguf")
    convert("m.gguf", "back/")
    assert_same_function("back", "model")
    run("diff", "m.gguf", "usual.gguf")


def test_a_head_may_equal_the_embedding_where_the_config_does_not_say(here, saved):
    saved("llama")
    edit_weights(lambda w: w | {"lm_head.weight": w["model.embed_tokens.weight"].clone()})
    config = json.loads(Path("model/config.json").read_text())
    del config["tie_word_embeddings"]
    Path("model/config.json").write_text(json.dumps(config))
    convert("model", "m.gguf")
    convert("m.gguf", "back/")
    assert_same_function("back", "model")


@pytest.mark.parametrize("expert", [0, 1, 3])
def test_a_missing_expert_stops_the_job(here, saved, expert):
    saved("mixtral")
    edit_weights(lambda w: {key: w[key] for key in w if f".experts.{expert}." not in key})
    assert "experts" in str(convert("model", "m.gguf", status=1)["problems"])


@pytest.mark.parametrize(
    "module", ["self_attn.q_proj", "self_attn.v_proj", "self_attn.o_proj", "mlp.up_proj", "attn.c_proj"]
)
def test_so_does_an_unknown_tensor_in_a_known_module(here, saved, module):
    saved("gpt2" if "c_proj" in module else "llama")
    key = f"{'transformer.h' if 'c_proj' in module else 'model.layers'}.0.{module}.magnitude"
    edit_weights(lambda w: w | {key: torch.ones(64)})
    assert key in str(convert("model", "m.gguf", status=1)["problems"])


@pytest.mark.parametrize("options", [[], ["--dtype", "bfloat16"], ["--quantize", "q8_0"]])
def test_so_does_a_quantisation_that_only_the_config_shows(here, saved, options):
    saved("llama")
    scheme = {"quant_method": "bitnet", "linear_class": "autobitlinear", "quantization_mode": "online"}
    tiny.edit_json("model/config.json", quantization_config=scheme)
    assert "bitnet" in stopped("model", "m.gguf", "unsupported", *options)


def test_rope_scaling_beside_gemma_3s_rope_parameters(here):
    tiny.save("gemma3-scaled", "model")
    tiny.edit_json("model/config.json", rope_scaling=tiny.LINEAR)
    convert("model", "m.gguf")
    convert("m.gguf", "back/")
    assert_same_function("back", "model")


def test_phi_3s_longrope_comes_back_in_the_form_that_transformers_4_demands(here, saved):
    saved("phi3-longrope")
    convert("model", "m.gguf")
    convert("m.gguf", "back/")
    assert (
        json.loads(Path("back/config.json").read_text())["rope_scaling"]
        == {"type": "longrope"} | tiny.FACTORS
    )
    convert("m.gguf", "gain.gguf", *recipe("output: {metadata: {phi3.rope.scaling.attn_factor: 1.5}}"))
    convert("gain.gguf", "other/")
    assert transformers.AutoConfig.from_pretrained("other").rope_parameters["attention_factor"] == 1.5


@pytest.mark.parametrize(
    ("name", "changes", "kind", "named"),
    [
        ("gpt2", {"add_prefix_space": True}, "unsupported", "add_prefix_space"),
        ("mixtral", {"add_prefix_space": False}, "config", "add_prefix_space false"),
        ("llama", {"add_bos_token": False}, "config", "add_bos_token false"),
        ("qwen2", {"add_bos_token": True}, "config", "add_bos_token true"),
        ("llama", {"add_eos_token": True}, "config", "add_eos_token true"),
    ],
)
def test_a_config_that_contradicts_the_tokenizer(here, saved, name, changes, kind, named):
    saved(name)
    tiny.edit_json("model/tokenizer_config.json", tokenizer_class="LlamaTokenizerFast", **changes)
    assert named in stopped("model", "m.gguf", kind)


def test_an_end_token_needs_a_row_and_the_padding_does_not(here):
    tiny.save("llama", "model", vocab_size=602)
    tiny.edit_json("model/tokenizer_config.json", pad_token="<pad>")
    assert "<pad>" in messages(convert("model", "m.gguf"), "config")
    for token in ("<|im_end|>", "<new>"):
        tiny.edit_json("model/tokenizer_config.json", eos_token=token)
        assert f"eos_token '{token}'" in stopped("model", "other.gguf", "config")


def test_normalized_tokens_after_a_prepended_space(here, saved):
    saved("llama")
    added = json.loads(Path("model/tokenizer.json").read_text())["added_tokens"]
    for token in added[:3]:
        token["normalized"] = True  # as in Llama 2's first files
    tiny.edit_json("model/tokenizer.json", added_tokens=added)
    assert convert("model", "m.gguf")["warnings"] == []
    tokenizer = transformers.AutoTokenizer.from_pretrained("model")
    tokenizer.add_tokens(["<tool>"])
    assert "<tool>" not in tokenizer.tokenize("a<tool>b")
    tokenizer.save_pretrained("model")
    assert "'<tool>'" in stopped("model", "other.gguf", "config")


def test_a_piece_that_only_llama_cpp_would_make(here, saved):
    saved("llama")
    model = json.loads(Path("model/tokenizer.json").read_text())["model"]
    tiny.edit_json("model/tokenizer.json", model=model | {"merges": model["merges"][:100]})
    assert "no merge makes" in stopped("model", "m.gguf", "unsupported")


def test_a_vision_tower_is_left_only_when_that_is_allowed(here, saved):
    saved("gemma3")
    text = transformers.AutoConfig.from_pretrained("model")
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.Gemma3Config(text_config=text, vision_config=vision | {"image_size": 32})
    whole = transformers.Gemma3ForConditionalGeneration(config)
    whole.model.language_model.load_state_dict(tiny.load("model").model.state_dict())
    whole.save_pretrained("whole")
    tiny.tokenizer_of("gemma").save_pretrained("whole")
    assert "vision_tower" in stopped("whole", "m.gguf", "left_out")
    convert("whole", "m.gguf", "--allow", "left_out")
    convert("m.gguf", "back/")
    assert_same_function("back", "model")


def test_a_window_that_llama_cpp_ignores_ends_the_context(here, saved):
    saved("mistral")
    tiny.edit_json("model/config.json", sliding_window=300)
    assert "sliding_window" in messages(convert("model", "m.gguf"), "config")
    assert values_of("m.gguf")["llama.context_length"] == 300


@pytest.mark.parametrize(
    ("name", "changes", "named"),
    [
        ("llama", {"model_type": "olmo"}, "'olmo'"),
        ("llama", {"hidden_act": "gelu"}, "hidden_act is gelu"),
        ("llama", {"is_causal": False}, "is_causal"),
        ("llama", {"rope_parameters": {"rope_type": "dynamic", "factor": 2}}, "dynamic"),
        ("llama", {"rope_scaling": tiny.YARN | {"beta_fast": 8}}, "beta_fast"),
        ("llama", {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ("llama", {"num_hidden_layers": 3}, "model.layers.2.input_layernorm.weight is missing"),
        ("llama", {"num_hidden_layers": 1}, "has no place"),
        ("llama", {"num_key_value_heads": 4}, "k_proj.weight has the shape [32, 64], not [64, 64]"),
        ("llama-biases", {"attention_bias": False}, "bias has no place"),
        ("llama-tied", {"tie_word_embeddings": False}, "lm_head.weight is missing"),
        ("mistral", {"sliding_window": 16}, "sliding_window"),
        ("mixtral", {"num_local_experts": 3}, "gate.weight has the shape"),
        ("qwen2", {"rope_scaling": tiny.LLAMA3}, "llama3"),
        ("qwen3-moe", {"use_sliding_window": True, "sliding_window": 8}, "sliding_window"),
        ("qwen2-moe", {"norm_topk_prob": True}, "norm_topk_prob"),
        ("qwen3-moe", {"norm_topk_prob": False}, "norm_topk_prob"),
        ("qwen3-moe", {"mlp_only_layers": [0]}, "mlp_only_layers"),
        ("gemma2", {"final_logit_softcapping": None}, "final_logit_softcapping"),
        ("gemma2", {"layer_types": ["full_attention", "sliding_attention"]}, "layer_types"),
        ("gemma3-all-sliding", {"sliding_window": 8}, "sliding_window"),
        ("gemma3", {"use_bidirectional_attention": True}, "use_bidirectional_attention"),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, "scale_attn_by_inverse_layer_idx"),
        ("gpt2", {"activation_function": "relu"}, "activation_function is relu"),
    ],
)
def test_what_llama_cpp_would_compute_otherwise_is_refused_by_name(here, saved, name, changes, named):
    saved(name)
    tiny.edit_json("model/config.json", **changes)
    assert named in stopped("model", "m.gguf", "unsupported")


@pytest.mark.parametrize(
    ("changes", "kind", "named"),
    [
        ({"pre_tokenizer": {"type": "Whitespace"}}, "unsupported", "Whitespace"),
        ({"normalizer": {"type": "Lowercase"}}, "unsupported", "Lowercase"),
        (
            {"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": True}},
            "unsupported",
            "add_prefix_space",
        ),
        ({"post_processor": {"type": "BertProcessing"}}, "unsupported", "BertProcessing"),
        ({"model": {"type": "Unigram"}}, "unsupported", "Unigram"),
        ({"model": {"vocab": {"a": 2**40}, "merges": []}}, "unsupported", str(2**40)),
        ({"model": {"vocab": {"a": 700}, "merges": []}}, "unsupported", "701 tokens"),
        ({"model": {"vocab": []}}, "unsupported", "damaged"),
        ({"added_tokens": [{"id": 610, "content": "a"}]}, "unsupported", "'a' has two ids"),
        ({"added_tokens": [{"id": 610, "content": "<m>", "lstrip": True}]}, "config", "lstrip of '<m>'"),
    ],
)
def test_a_tokenizer_that_llama_cpp_lacks_is_refused_by_name(here, saved, changes, kind, named):
    saved("gpt2")
    tiny.edit_json("model/tokenizer.json", **changes)
    assert named in stopped("model", "m.gguf", kind)


@pytest.mark.parametrize(
    ("options", "kind", "named"),
    [
        ({"model_type": "unigram", "hard_vocab_limit": False}, "unsupported", "model_type"),
        ({"byte_fallback": False}, "unsupported", "byte_fallback"),
        ({"normalization_rule_name": "nmt_nfkc"}, "config", "nmt_nfkc"),
    ],
)
def test_so_is_such_a_sentencepiece_model(here, saved, options, kind, named):
    saved("llama")
    Path("model/tokenizer.json").unlink()
    assert "no tokenizer.json" in stopped("model", "m.gguf", "config")
    Path("model/tokenizer.model").write_bytes(tiny.sentencepiece_model(**options))
    assert named in stopped("model", "m.gguf", kind)


@pytest.mark.parametrize(
    ("edit", "named"),
    [
        ("general.architecture: mamba", "'mamba'"),
        ("tokenizer.ggml.pre: falcon", "'falcon'"),
        ("tokenizer.ggml.merges: [a nothing]", "a nothing"),
        ("tokenizer.ggml.token_type: [1]", "token_type"),
        ("qwen3.attention.head_count_kv: 4", "attn_k.weight has the shape"),
        ("qwen3.rope.dimension_count: 8", "rope.dimension_count"),
        ("qwen3.block_count: 1", "has no place"),
    ],
)
def test_what_transformers_lacks_is_refused_by_name(here, saved, edit, named):
    saved("qwen3")
    convert("model", "m.gguf")
    convert("m.gguf", "edited.gguf", *recipe(f"output:\n  metadata:\n    {edit}"))
    assert named in stopped("edited.gguf", "back/", "unsupported")


def test_otherwise_tensors_are_read_as_stored(here, saved):
    saved("llama")
    convert("model", "m.gguf")
    convert("m.gguf", "plain.safetensors")
    convert("m.gguf", "ruled/", *recipe("rules: [{drop: output.weight}]"))
    stored = tensors_of("m.gguf")["blk.0.attn_q.weight"].data
    for path in ("plain.safetensors", "ruled/model.safetensors"):
        assert np.array_equal(load_file(path)["blk.0.attn_q.weight"], stored)
    assert files_in("ruled") == ["model.safetensors"]


def test_a_quantised_file_comes_back_without_the_files_beside_it(here, saved):
    saved("llama")
    convert("model", "model/m.gguf", "--quantize", "q4_0")
    assert convert("model/m.gguf", "back/")["warnings"] == []
    assert "chat_template.jinja" not in files_in("back")
    loaded = transformers.AutoModelForCausalLM.from_pretrained(
        "model", gguf_file="m.gguf", dtype=torch.float32
    )
    for key, weight in tiny.load("back").state_dict().items():
        assert torch.equal(loaded.state_dict()[key], weight), key
    assert "input" in refusal("convert", "model/m.gguf", "-o", "model/m.gguf", "--force")


def test_tasks_share_the_way_back(here, saved):
    saved("llama")
    convert("model", "m.gguf")
    for part in ("1/2", "2/2"):
        run("convert", "m.gguf", "-o", "back/", "--max-shard-size", "200kB", "--part", part)
    assert_same_function("back", "model")


def test_a_gguf_file_is_cast_and_quantised_as_its_folder_is(here, saved):
    saved("qwen2")
    convert("model", "m.gguf")
    for options in (["--dtype", "float16"], ["--quantize", "q8_0"]):
        convert("m.gguf", "later.gguf", *options)
        convert("model", "direct.gguf", *options)
        assert values_of("later.gguf") == values_of("direct.gguf")
        later = tensors_of("later.gguf")
        for name, tensor in tensors_of("direct.gguf").items():
            assert tensor.data.tobytes() == later[name].data.tobytes(), name
    assert "second time" in messages(convert("later.gguf", "again.gguf", "--quantize", "q4_0"), "changed")
    convert("later.gguf", "decoded.gguf", "--dtype", "float32")
    assert {tensor.tensor_type for tensor in tensors_of("decoded.gguf").values()} == {Type.F32}
    assert values_of("decoded.gguf")["general.file_type"] == gguf.LlamaFileType.ALL_F32


def test_the_metadata_follows_the_tensors_or_stops_the_job(here, saved):
    saved("llama")
    convert("model", "m.gguf")
    convert("model", "fewer/", "--drop-layers", "0:1")
    convert("m.gguf", "back/", "--drop-layers", "0:1")
    assert_same_function("back", "fewer")
    assert "gap" in stopped("m.gguf", "out.gguf", "config", *recipe("rules: [{drop: blk.0.<k...>}]"))
    cut = recipe("rules: [{from: token_embd.weight, ops: [slice: {dim: 0, stop: 8}]}]")
    assert "token_embd.weight" in stopped("m.gguf", "out.gguf", "config", *cut)
    assert json.loads(Path("back/config.json").read_text())["num_hidden_layers"] == 1
