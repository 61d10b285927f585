"""mergekit runs the same config files, and judges the merges."""

import importlib.util
from pathlib import Path

import pytest
import torch
import transformers
import yaml
from merge_support import WORDS, loaded, merge_config, new_model, save, save_family, tuned, weights

pytestmark = [
    pytest.mark.peers,
    pytest.mark.usefixtures("one_thread"),
    pytest.mark.skipif(not importlib.util.find_spec("mergekit"), reason="mergekit is not installed"),
]


def both(text):
    """Our weights and mergekit's, and leaves the folders out/ and theirs/."""
    from mergekit.config import MergeConfiguration
    from mergekit.io.tasks import LoaderCache
    from mergekit.merge import MergeOptions, run_merge

    said = merge_config(text)
    assert not said["warnings"]
    LoaderCache().loaders.clear()
    options = MergeOptions(quiet=True, random_seed=0, write_model_card=False, lora_merge_cache="cache")
    run_merge(MergeConfiguration.model_validate(yaml.safe_load(text)), "theirs", options)
    loaded()
    return weights("out"), weights("theirs")


def assert_equal_merges(text, atol=2e-7, rtol=1e-5):
    ours, theirs = both(text)
    torch.testing.assert_close(ours, theirs, atol=atol, rtol=rtol)
    assert loaded().config.num_hidden_layers == loaded("theirs").config.num_hidden_layers


def tasks(method, parameters="{}", own=""):
    return f"""
merge_method: {method}
base_model: base
parameters: {parameters}
models:
  - {{model: a, parameters: {{weight: 0.7, {own}}}}}
  - {{model: b, parameters: {{weight: [0.2, 1, 0.5]}}}}
  - {{model: c, parameters: {{weight: [{{filter: mlp, value: -0.3}}, {{value: 0.4}}]}}}}
"""


CONFIGS = {
    "linear": """
{merge_method: linear, models: [{model: a, parameters: {weight: 1}}, {model: b}], parameters: {weight: 3}}
""",
    "linear, as a sum, with a base": tasks("linear", "{normalize: false, weight: 0.25}"),
    "slerp": """
merge_method: slerp
base_model: b
models: [{model: a}]
parameters:
  t:
    - {filter: self_attn, value: [0, 0.5, 0.3, 0.7, 1]}
    - {filter: layers.2.mlp, value: 1e-1}
    - {filter: lm_head, value: [0.9, 0.1]}
    - value: 0.4
""",
    "task arithmetic": tasks("task_arithmetic"),
    "task arithmetic, normalised": tasks("task_arithmetic", "{normalize: 1.0, lambda: [0.5, 2]}"),
    "ties": tasks("ties", "{density: 0.4, int8_mask: true}", "density: [1, 0.7, 0.1]"),
    "ties, rescaled": tasks("ties", "{density: 0.25, rescale: true, normalize: [false, true]}"),
    "ties, with a density of zero": tasks("ties", "{}", "density: 0"),
    **{f"{method}, dense": tasks(method) for method in ["dare_linear", "dare_ties", "della", "della_linear"]},
    "model stock": """
{merge_method: model_stock, base_model: base, models: [{model: a}, {model: b}, {model: c}]}
""",
    "model stock, by row": """
{merge_method: model_stock, base_model: base, models: [{model: a}, {model: b}],
 parameters: {filter_wise: true}}
""",
    "passthrough": """
merge_method: passthrough
slices:
  - sources: [{model: a, layer_range: [0, 3]}]
  - sources:
      - model: a
        layer_range: [1, 3]
        parameters: {scale: [{filter: o_proj, value: 0}, {filter: down_proj, value: [0.5, 0.25]}]}
  - sources: [{model: b, layer_range: [2, 4]}]
""",
    "slices that are shifted": """
merge_method: slerp
base_model: a
parameters: {t: [0.1, 0.8]}
slices:
  - sources: [{model: b, layer_range: [1, 4]}, {model: a, layer_range: [0, 3]}]
  - sources: [{model: c, layer_range: [3, 4]}, {model: b, layer_range: [0, 1]}]
    base_model: c
    parameters: {t: [0.3, 0.6]}
""",
}


@pytest.mark.parametrize("name", CONFIGS)
def test_a_config_gives_the_same_weights(here, name):
    save_family(here, new_model())
    assert_equal_merges(CONFIGS[name])


@pytest.mark.parametrize(
    "kind, fields",
    [
        ("gpt2", dict(tie_word_embeddings=True)),
        ("qwen2", dict(tie_word_embeddings=True)),
        ("qwen3", dict(head_dim=16)),
        ("gemma2", dict(head_dim=16, tie_word_embeddings=True)),
        ("phi3", dict(pad_token_id=0)),
    ],
)
@pytest.mark.parametrize("name", ["ties", "slices that are shifted"])
def test_other_architectures(here, kind, fields, name):
    save_family(here, new_model(kind, **fields))
    assert_equal_merges(CONFIGS[name])


def test_experts(here):
    save_family(here, new_model("mixtral", num_local_experts=3))
    # mergekit stacks the experts and renames them, and we keep them as they are stored.
    both(CONFIGS["linear"])
    torch.testing.assert_close(loaded().state_dict(), loaded("theirs").state_dict())


def test_a_tied_head_stands_in_for_one_that_is_not(here):
    save(tuned(new_model(tie_word_embeddings=True), 0), "a")
    save(tuned(new_model(), 1), "b")
    assert_equal_merges(CONFIGS["linear"])
    assert torch.equal(loaded().lm_head.weight, weights("out")["lm_head.weight"])


@pytest.mark.parametrize(
    "stored, fields",
    [
        (torch.bfloat16, "dtype: float32"),
        (torch.bfloat16, "dtype: float32\nout_dtype: bfloat16"),
        (torch.float32, "out_dtype: float16"),
    ],
)
def test_dtypes_and_equal_magnitudes(here, stored, fields):
    save_family(here, new_model(), stored)
    ours, theirs = both(tasks("ties", "{density: 0.5}") + fields)
    for key, values in ours.items():
        assert values.dtype == theirs[key].dtype
        apart = ~torch.isclose(values, theirs[key], atol=1e-6, rtol=2 * torch.finfo(values.dtype).eps)
        # Which of the equal magnitudes at a threshold are kept is up to the sort.
        assert apart.float().mean() < (0.5 if values.ndim == 1 else 0.02), key


def test_models_are_rounded_to_the_dtype_first(here):
    save_family(here, new_model())
    assert_equal_merges(CONFIGS["linear"].replace("{", "{dtype: bfloat16, ", 1), rtol=2**-7, atol=1e-9)


@pytest.mark.parametrize("method", ["dare_linear", "dare_ties", "della", "della_linear"])
def test_random_methods_have_the_same_statistics(here, method):
    save_family(here, new_model(intermediate_size=4096, num_hidden_layers=1))
    epsilon = ", epsilon: 0.25" if "della" in method else ""
    text = f"merge_method: {method}\nbase_model: base\nmodels: [model: a, model: b]\n"
    text += f"parameters: {{weight: 0.6, density: 0.3{epsilon}}}"
    key = "model.layers.0.mlp.down_proj.weight"
    base = weights("base")[key]
    order = (weights("a")[key] - base).abs().flatten().argsort()

    def statistics(merged):
        # In each quarter of the first model's changes, from small to large.
        quarters = (merged[key] - base).flatten()[order].view(4, -1)
        return torch.stack([(quarters == 0).float().mean(1), quarters.abs().mean(1), quarters.std(1)])

    ours, theirs = both(text)
    torch.testing.assert_close(statistics(ours), statistics(theirs), rtol=0.03, atol=0)


TOKENIZERS = {
    "union": "tokenizer_source: union",
    "base": "tokenizer_source: base",
    "a model's": "tokenizer_source: b",
    "chosen tokens": """
tokenizer:
  pad_to_multiple_of: 16
  tokens:
    <x>: {source: b}
    w3: {source: a, force: true}
    <new>: {source: {kind: model_token, model: a, token: <y>}}
    <other>: {source: {kind: model_token, model: base, token_id: 7}}
    w5: {source: {kind: zero}, force: true}
""",
}


@pytest.mark.parametrize("method", ["ties", "linear"])
@pytest.mark.parametrize("name", TOKENIZERS)
def test_different_vocabularies(here, name, method):
    save(new_model(vocab_size=48), "base")
    save(tuned(new_model(vocab_size=42), 0), "a", added=["<x>", "<y>"])
    save(tuned(new_model(vocab_size=41), 1), "b", words=[*WORDS[:1:-1], "v0", "w0"], added=["<x>"])
    save(tuned(new_model(), 2), "c")
    ours, theirs = both(tasks(method, "{weight: 0.5}") + TOKENIZERS[name])
    ids, their_ids = (transformers.AutoTokenizer.from_pretrained(f).get_vocab() for f in ["out", "theirs"])
    assert ids.keys() == their_ids.keys()
    order = [their_ids[token] for token in sorted(ids, key=ids.get)]
    for key in ["model.embed_tokens.weight", "lm_head.weight"]:
        theirs[key][: len(order)] = theirs[key][order]
    torch.testing.assert_close(ours, theirs, atol=2e-7, rtol=1e-5)


@pytest.mark.parametrize(
    "template", ["auto", "chatml", "llama3", "'{{ bos_token }}<{{ messages[0].content }}>'"]
)
def test_chat_templates(here, template):
    base = new_model()
    for name, chat in [("base", "{{ 'base' }}"), ("a", "{{ 'tuned' }}"), ("b", "{{ 'tuned' }}"), ("c", None)]:
        save(base, name, chat_template=chat)
    both(tasks("task_arithmetic") + f"chat_template: {template}")
    turns = [{"role": "user", "content": " w1 "}, {"role": "assistant", "content": "w2"}]
    ours, theirs = (
        transformers.AutoTokenizer.from_pretrained(folder).apply_chat_template(
            turns, tokenize=False, add_generation_prompt=True
        )
        for folder in ["out", "theirs"]
    )
    # mergekit's own end each turn of Llama 3 with a line end, which Meta's format does not have.
    assert ours == (theirs.replace("<|eot_id|>\n", "<|eot_id|>") if template == "llama3" else theirs)


def test_a_model_with_an_adapter(here):
    import peft

    save_family(here, new_model())
    config = peft.LoraConfig(r=4, target_modules=["q_proj", "up_proj"], init_lora_weights=False)
    peft.get_peft_model(loaded("b"), config).save_pretrained("adapter")
    Path("adapter/README.md").unlink()
    assert_equal_merges(CONFIGS["linear"].replace("model: b", "model: b+adapter"), atol=1e-6)
