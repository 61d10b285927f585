"""`merge`: its methods against their formulas in torch, its recipes, and what stops it."""

import json
import shutil
from pathlib import Path

import gguf
import gguf_models
import pytest
import torch
import transformers
from merge_support import (
    WORDS,
    loaded,
    merge,
    merge_config,
    new_model,
    save,
    save_family,
    save_tokenizer,
    tuned,
    weights,
)
from safetensors.torch import load_file, save_file
from support import convert, files_in, messages, refusal, run

pytestmark = pytest.mark.usefixtures("one_thread")
TABLE = "model.embed_tokens.weight"
SLERP = "merge_method: slerp\nbase_model: a\nmodels:\n  - model: b\nparameters:\n  t: 0.5\n"


@pytest.fixture(scope="module")
def saved_family(tmp_path_factory):
    top = tmp_path_factory.mktemp("family")
    save_family(top, new_model())
    return top


@pytest.fixture
def family(here, saved_family):
    shutil.copytree(saved_family, here, dirs_exist_ok=True)


def merged_tensor(tensors, *options, status=0):
    """The first is the base, for a method that has one."""
    names = [f"{at}.safetensors" for at in range(len(tensors))]
    for name, tensor in zip(names, tensors, strict=True):
        save_file({"w": tensor.contiguous()}, name)
    base = [] if "linear" in options else ["--base", names[0]]
    said = merge(*names, *base, "--method", *options, output="out.safetensors", status=status)
    return load_file("out.safetensors")["w"] if status == 0 else said


def relatives(count, shape=(700, 1000), dtype=torch.float32):
    torch.manual_seed(0)
    base, shared = torch.randn(shape), torch.randn(shape)
    return [base.to(dtype)] + [(base + 0.05 * (shared + torch.randn(shape))).to(dtype) for _ in range(count)]


def test_linear_rounds_once(here):
    models = relatives(2, dtype=torch.bfloat16)
    expected = 0.5 * models[0].float() + 0.25 * models[1].float() + 0.25 * models[2].float()
    assert torch.equal(merged_tensor(models, "linear", "--weights", "2,1,1"), expected.bfloat16())


def test_slerp_stays_on_the_arc(here):
    torch.manual_seed(0)
    a, b = (torch.nn.functional.normalize(torch.randn(700_000, dtype=torch.float64), dim=0) for _ in "ab")
    between = merged_tensor([a.float(), b.float()], "slerp", "--t", "0.25").double()
    assert (between.norm()).item() == pytest.approx(1, abs=1e-6)
    assert ((between @ a).acos()).item() == pytest.approx(0.25 * (a @ b).acos().item(), abs=1e-5)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("shape", [(700, 1000), (37,), ()])
def test_ties_keeps_the_largest_and_of_equal_ones_the_first(here, dtype, shape):
    base, *others = relatives(3, shape, dtype)
    densities, scales = [0.5, 0.13, 0.999], torch.tensor([1, 0.5, 2]).view(-1, 1)
    changes = torch.stack([(other.float() - base.float()).flatten() for other in others])
    for change, density in zip(changes, densities, strict=True):
        change[change.abs().argsort(descending=True, stable=True)[max(1, int(density * len(change))) :]] = 0
    changes *= scales
    agrees = changes.sign() == torch.where(changes.sum(0) >= 0, 1, -1)
    mean = ((changes * agrees).sum(0) / (scales * agrees).sum(0)).nan_to_num()
    options = ["--weights", "1,0.5,2", "--density", "0.5,0.13,0.999", "--dtype", "float32"]
    actual = merged_tensor([base, *others], "ties", *options)
    torch.testing.assert_close(actual, base.float() + mean.view(shape), atol=1e-6, rtol=0)


def test_model_stock(here):
    base, a, b = relatives(2)
    for by_row, view in [("false", (1, -1)), ("true", base.shape)]:
        cosine = torch.cosine_similarity((a - base).view(view).double(), (b - base).view(view).double())[
            :, None
        ]
        expected = torch.lerp(base, (a + b) / 2, (2 * cosine / (1 + cosine)).float())
        actual = merged_tensor([base, a, b], "model_stock", "--set", f"filter_wise={by_row}")
        torch.testing.assert_close(actual, expected, atol=2e-6, rtol=0)


def test_dare_drops_at_random_by_its_seed_and_keeps_the_norm(here):
    base, tuned_one = relatives(1)
    change = merged_tensor([base, tuned_one], "dare_linear", "--density", "0.3") - base
    kept = (change != 0).float()
    assert (kept.mean()).item() == pytest.approx(0.3, abs=0.003)
    assert (change.abs().sum()).item() == pytest.approx((tuned_one - base).abs().sum().item(), rel=1e-4)
    for axis in (0, 1):
        assert ((kept * kept.roll(1, axis)).mean()).item() == pytest.approx(0.09, abs=0.002)
    assert torch.equal(merged_tensor([base, tuned_one], "dare_linear", "--density", "0.3") - base, change)
    other = merged_tensor([base, tuned_one], "dare_linear", "--density", "0.3", "--seed", "1") - base
    assert ((kept * (other != 0)).mean()).item() == pytest.approx(0.09, abs=0.002)
    # Each model has draws of its own.
    twice = merged_tensor([base, tuned_one, tuned_one], "dare_linear", "--density", "0.3") - base
    assert ((twice == 0).float().mean()).item() == pytest.approx(0.49, abs=0.003)


@pytest.mark.parametrize("shape", [(700, 1000), (20, 1000, 35)])
def test_della_keeps_by_the_rank_in_each_row(here, shape):
    base, tuned_one = relatives(1, shape)
    tuned_one = base + (tuned_one - base) * torch.logspace(0, 2, shape[0]).view(-1, *[1] * (len(shape) - 1))
    kept = (
        merged_tensor([base, tuned_one], "della_linear", "--density", "0.5", "--set", "epsilon=0.4") != base
    )
    by_rank = kept.gather(1, (tuned_one - base).abs().argsort(1)).float().movedim(1, 0).reshape(10, -1)
    torch.testing.assert_close(by_rank.mean(1), torch.linspace(0.14, 0.86, 10), atol=0.01, rtol=0)


@pytest.mark.parametrize("method", ["linear", "slerp", "ties --density 0.1", "dare_ties --density 0.01"])
@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_a_value_that_is_not_finite_stops(here, method, value):
    models = relatives(1, (50, 50))
    models[1][3, 4] = value
    assert "infinity or NaN" in messages(merged_tensor(models, *method.split(), status=1), "values")
    assert not Path("out.safetensors").exists()


def test_integers_must_be_equal(here):
    assert merged_tensor([torch.arange(4)] * 2, "linear").tolist() == [0, 1, 2, 3]
    assert messages(merged_tensor([torch.arange(4), torch.arange(1, 5)], "linear", status=1), "untied")


def test_the_saved_recipe_gives_the_same_bytes(family):
    Path("base/README.md").write_text("The base's card")
    options = [
        "--base",
        "base",
        "--method",
        "dare_ties",
        "--density",
        "0.5",
        "--seed",
        "7",
        "--dtype",
        "float16",
    ]
    said = merge("a", "b", *options, "--save-recipe", "merge.yaml")
    assert not said["warnings"]
    assert loaded().dtype == torch.float16
    assert "README.md" not in files_in("out")
    assert len(Path("merge.yaml").read_text().splitlines()) < 40
    assert run("merge", "a", "b", *options, "-o", "x/", "--dry-run").stdout == Path("merge.yaml").read_text()
    run("convert", "m0=base", "m1=a", "m2=b", "--recipe", "merge.yaml", "-o", "again/")
    assert files_in("again") == files_in("out")
    assert all(Path("again", name).read_bytes() == Path("out", name).read_bytes() for name in files_in("out"))


def test_tasks_share_a_random_merge(family):
    options = [
        "a",
        "b",
        "--base",
        "base",
        "--method",
        "della",
        "--density",
        "0.5",
        "--max-shard-size",
        "100KB",
    ]
    merge(*options, output="whole/")
    for task in [2, 3, 1]:
        run("merge", *options, "-o", "out/", "--part", f"{task}/3")
    assert files_in("out") == files_in("whole")
    assert all(Path("out", name).read_bytes() == Path("whole", name).read_bytes() for name in files_in("out"))


def test_a_merge_goes_straight_into_gguf(here):
    gguf_models.save("llama", "a", torch.float32)
    shutil.copytree("a", "b")
    tuned(loaded("a"), 0).save_pretrained("b")
    merge("a", "b", "--method", "slerp")
    convert("out", "two.gguf", "--quantize", "q8_0")
    merge("a", "b", "--method", "slerp", "--quantize", "q8_0", output="one.gguf")
    one, two = (
        {t.name: t.data.tobytes() for t in gguf.GGUFReader(f).tensors} for f in ["one.gguf", "two.gguf"]
    )
    assert one == two
    Path("heads.yaml").write_text("tensorgraft: 1\noutput: {metadata: {llama.attention.head_count: 8}}")
    convert("two.gguf", "other.gguf", "--recipe", "heads.yaml")
    said = merge("one.gguf", "other.gguf", "--method", "linear", output="x.gguf", status=1)
    assert "head_count differs" in messages(said, "config")
    assert "write it as .gguf" in refusal("merge", "one.gguf", "two.gguf", "--method", "linear", "-o", "x/")


def test_gradients_and_filters(family):
    t = [{"filter": "mlp", "value": [0, 1]}, {"filter": "layers.1.", "value": 1}, {"value": 0}]
    config = {"merge_method": "slerp", "base_model": "a", "models": [{"model": "b"}], "parameters": {"t": t}}
    merge_config(config)
    a, b, out = map(weights, ["a", "b", "out"])
    for key, values in out.items():
        if "mlp" in key and ("layers.1." in key or "layers.2." in key):
            assert ((values - a[key]).norm() < (values - b[key]).norm()) == ("layers.1." in key)
        else:
            is_b = "layers.3.mlp" in key or "layers.1." in key
            torch.testing.assert_close(values, (b if is_b else a)[key])


def test_passthrough_takes_each_layers_kind_along(here):
    save_family(here, new_model("gemma2", head_dim=16, tie_word_embeddings=True))
    ranges = [("a", [0, 3]), ("b", [2, 4]), ("a", [1, 2])]
    slices = [{"sources": [{"model": model, "layer_range": layers}]} for model, layers in ranges]
    assert not merge_config({"merge_method": "passthrough", "slices": slices})["warnings"]
    out, a, b = map(loaded, ["out", "a", "b"])
    assert out.config.layer_types == [a.config.layer_types[at] for at in [0, 1, 2, 2, 3, 1]]
    for ours, theirs in zip(
        out.model.layers, [*a.model.layers[:3], *b.model.layers[2:], a.model.layers[1]], strict=True
    ):
        torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=0, rtol=0)


def test_a_last_slice_that_ties_its_head_gives_that_head(family):
    save(tuned(new_model(tie_word_embeddings=True), 0), "b")
    slices = [{"sources": [{"model": model, "layer_range": [0, 2]}]} for model in "ab"]
    merge_config({"merge_method": "passthrough", "slices": slices})
    assert torch.equal(loaded().lm_head.weight, weights("b")[TABLE])
    save(new_model().model, "b")
    assert "lm_head" in messages(
        merge_config({"merge_method": "passthrough", "slices": slices}, status=1), "unused"
    )


def test_gradients_over_many_layers_and_experts(here):
    parts = ["attn", *(f"mlp.experts.{expert}" for expert in range(128))]
    keys = [f"layers.{layer}.{part}.weight" for layer in range(126) for part in parts]
    for value, name in enumerate("ab"):
        save_file({key: torch.full([1], float(value)) for key in keys}, name)
    models = [{"model": "a", "parameters": {"weight": [1, 0.1]}}, {"model": "b"}]
    weight = [{"filter": "mlp", "value": [0, 0.9]}, {"value": 0}]
    Path("merge.yml").write_text(
        json.dumps({"merge_method": "linear", "models": models, "parameters": {"weight": weight}})
    )
    run("merge", "merge.yml", "-o", "out.safetensors")
    out = load_file("out.safetensors")
    assert out["layers.50.mlp.experts.77.weight"].item() == pytest.approx(0.36)
    assert out["layers.50.attn.weight"].item() == 0


def test_a_merge_can_be_merged_again(family):
    merge("a", "b", "--method", "linear", output="half/")
    merge("half", "b", "--method", "linear")
    torch.testing.assert_close(
        weights("out")[TABLE], torch.lerp(weights("a")[TABLE], weights("b")[TABLE], 0.75)
    )


def test_an_adapter_brings_the_tokenizer_that_it_was_trained_with(family):
    import peft

    save(new_model(vocab_size=48), "a", chat_template="{{ 'base' }}")
    peft.get_peft_model(loaded("a"), peft.LoraConfig(r=2, target_modules=["q_proj"])).save_pretrained(
        "adapter"
    )
    save_tokenizer("adapter", added=["<|end|>"], eos_token="<|end|>", chat_template="{{ 'tuned' }}")
    run("lora", "merge", "a", "adapter", "-o", "out/")
    tokenizer = transformers.AutoTokenizer.from_pretrained("out")
    assert tokenizer.chat_template == "{{ 'tuned' }}"
    assert tokenizer.eos_token_id == loaded().generation_config.eos_token_id == 40
    Path("merge.yml").write_text(SLERP.replace("model: b", "model: a+adapter"))
    assert "fold it in first" in refusal("merge", "merge.yml", "-o", "again/")


def test_a_member_with_its_adapter(family):
    import peft

    config = peft.LoraConfig(r=2, target_modules=["q_proj"], init_lora_weights=False)
    adapted = peft.get_peft_model(loaded("a"), config)
    adapted.save_pretrained("adapter")
    merge("a+adapter", "b", "--method", "linear", "--weights", "1,0")
    torch.testing.assert_close(loaded().state_dict(), adapted.merge_and_unload().state_dict())
    for member in ("adapter", "adapter+adapter"):
        said = refusal("merge", member, "b", "--method", "linear", "-o", "no/")
        assert said.startswith("error: adapter: it is or holds an adapter")


def test_a_merge_speaks_of_no_root_where_there_is_no_choice(family):
    said = run("merge", "a", "b", "--method", "linear", "-o", "out/")
    assert "root" not in said.stdout + said.stderr


@pytest.mark.parametrize("options", [[], ["--tokenizer", "union"]])
def test_the_limit_on_a_tokenizer_file(family, options):
    file = Path("b/tokenizer.json")
    file.write_bytes(file.read_bytes().ljust(48 << 20))
    merge("a", "b", "--method", "linear", *options)
    assert transformers.AutoTokenizer.from_pretrained("out").tokenize("w1 w2") == ["w1", "w2"]
    file.write_bytes(file.read_bytes() + b" ")
    said = refusal("merge", "a", "b", "--method", "linear", *options, "-o", "no/")
    assert "b/tokenizer.json: it is over the limit of" in said
    assert not Path("no").exists()


@pytest.mark.parametrize("options", [[], ["--quantize", "fp8"]])
def test_an_adapter_with_a_head_of_its_own_is_no_member(here, options):
    import peft

    save(new_model(tie_word_embeddings=True, hidden_size=128, intermediate_size=128), "plain")
    run("convert", "plain", *options, "-o", "a/")
    config = peft.LoraConfig(r=2, target_modules="all-linear", modules_to_save=["lm_head"])
    adapted = peft.get_peft_model(loaded("plain"), config)
    adapted.lm_head.modules_to_save.default.weight.data += 1
    adapted.save_pretrained("adapter")
    Path("merge.yml").write_text("merge_method: passthrough\nmodels: [model: a+adapter]")
    assert "fold it in first" in refusal("merge", "merge.yml", "-o", "out/")


def test_models_with_and_without_the_base_prefix(here):
    base = new_model("gpt2", tie_word_embeddings=True)
    save(base, "a")
    save(tuned(base, 0).transformer, "b")
    merge("a", "b", "--method", "linear", "--weights", "0,1")
    assert torch.equal(loaded().transformer.h[2].mlp.c_fc.weight, weights("b")["h.2.mlp.c_fc.weight"])


def test_a_model_of_another_layout(family):
    recipe = "tensorgraft: 1\nrules:\n"
    recipe += "  - from: net.<k...>.kernel\n    to: <k>.weight\n    ops:\n      - permute: [1, 0]\n"
    Path("back.yaml").write_text(recipe + "  - from: net.<k...>.gain\n    to: <k>.weight\n")
    other = {f"net.{key[:-6]}{'kernel' if t.ndim == 2 else 'gain'}": t.t() for key, t in weights("b").items()}
    torch.save(other, "other.pt")
    assert "--map" in refusal("merge", "a", "other.pt", "--method", "linear", "-o", "out/")
    options = ["--base", "base", "--method", "ties", "--density", "0.3"]
    merge("a", "b", *options, output="plain/")
    merge("a", "other.pt", *options, "--map", "other.pt=back.yaml", "--save-recipe", "merge.yaml")
    torch.testing.assert_close(loaded().state_dict(), weights("plain"), atol=0, rtol=0)
    sources = ["m0=base", "m1=a", "m2=other.pt", "--map", "m2=back.yaml"]
    run("convert", *sources, "--recipe", "merge.yaml", "-o", "again/")
    torch.testing.assert_close(weights("again"), weights("plain"), atol=0, rtol=0)
    Path("back.yaml").write_text(recipe)
    said = merge("a", "other.pt", *options, "--map", "other.pt=back.yaml", status=1)
    assert "--map" in messages(said, "unfilled")


def test_a_union_of_tokenizers(family):
    ids = save(tuned(new_model(vocab_size=41), 0), "a", words=WORDS[::-1], added=["<|end|>"])
    said = merge("base", "a", "--method", "linear", status=1)
    assert "--tokenizer union" in messages(said, "merge")
    assert not merge("base", "a", "--method", "linear", "--tokenizer", "union")["warnings"]
    tokenizer = transformers.AutoTokenizer.from_pretrained("out")
    assert tokenizer.encode("w3<|end|>", add_special_tokens=False) == [5, 40]
    assert tokenizer.decode([5, 40], skip_special_tokens=True) == "w3"
    table, ours, theirs = loaded().model.embed_tokens.weight, weights("base")[TABLE], weights("a")[TABLE]
    torch.testing.assert_close(table[5], (ours[5] + theirs[ids["w3"]]) / 2)
    torch.testing.assert_close(table[40], theirs[40])


def test_another_models_tokenizer_brings_its_ids(family):
    Path("base/tokenizer.model").write_bytes(b"\xff\x00")
    ids = save(new_model(vocab_size=41, eos_token_id=40), "a", added=["<|end|>"], eos_token="<|end|>")
    with open("a/tokenizer.json", "a") as file:
        file.write(" " * 6_000_000)
    said = merge("base", "a", "--method", "linear", "--tokenizer", "a")
    assert not said["warnings"]
    assert transformers.AutoTokenizer.from_pretrained("out").get_vocab() == ids
    assert loaded().config.eos_token_id == loaded().generation_config.eos_token_id == 40
    assert "tokenizer.model" not in files_in("out")


def test_equal_tables_for_other_tokens_stop(family):
    save(new_model(), "a", words=WORDS[::-1])
    assert '0 is "w0" and "w37"' in messages(merge("base", "a", "--method", "linear", status=1), "config")


def test_a_reserved_token_that_was_given_a_name_only_warns(here):
    save(new_model(vocab_size=41), "a", added=["<reserved>"])
    save(new_model(vocab_size=41), "b", added=["<|end|>"])
    assert "<reserved>" in messages(merge("a", "b", "--method", "linear"), "config")


def test_configs_that_disagree(family):
    config = json.loads(Path("b/config.json").read_text())
    Path("b/config.json").write_text(json.dumps(config | {"hidden_act": "gelu"}))
    assert "hidden_act" in merge_config(SLERP)["warnings"][0]["message"]
    Path("b/config.json").write_text(json.dumps(config | {"rope_parameters": None, "rope_theta": 1e6}))
    assert "rope_theta" in merge_config(SLERP)["warnings"][0]["message"]
    Path("b/config.json").write_text(json.dumps(config | {"num_attention_heads": 8}))
    assert "num_attention_heads is 4 in a and 8 in b" in messages(merge_config(SLERP, status=1), "config")


@pytest.mark.parametrize("lacking, kind", [("a", "unused"), ("b", "incomplete")])
def test_a_tensor_that_one_model_lacks_stops(family, lacking, kind):
    key = "model.layers.2.mlp.up_proj.weight"
    save_file({k: t for k, t in weights(lacking).items() if k != key}, f"{lacking}/model.safetensors")
    assert f"{lacking} lacks 1 tensor ({key})" in messages(merge_config(SLERP, status=1), kind)
    assert not Path("out").exists()


def test_buffers_of_some_models_are_no_loss(family):
    buffer = {"model.layers.0.self_attn.rotary_emb.inv_freq": torch.ones(8)}
    save_file(weights("b") | buffer, "b/model.safetensors")
    assert not merge_config(SLERP)["warnings"]
    assert weights("out").keys() == weights("a").keys()


def test_a_quantised_model_is_decoded(here):
    save_family(here, new_model(hidden_size=128, intermediate_size=128, num_hidden_layers=1))
    convert("b", "small/", "--quantize", "fp8")
    convert("small", "plain/", "--dtype", "float32")
    merge("small", "a", "--method", "linear")
    merge("plain", "a", "--method", "linear", output="expected/")
    torch.testing.assert_close(loaded().state_dict(), weights("expected"))


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("slerp", "sce", "merge.yml:1: there is no method 'sce'"),
        ("  t: 0.5", "  t: 0.5\ntitle: mine", "merge.yml:7: "),
        ("  t: 0.5", "  t: 0.5\nmodules: {a: 1}", "merge.yml:7: the field 'modules' is not supported"),
        ("  t: 0.5", "  t: 0.5\n  gamma: 0.1", "merge.yml:7: there is no parameter 'gamma'"),
        ("  t: 0.5", "  t: 0,5", "merge.yml:6: 't' must be a number"),
        ("  t: 0.5", "  t: [{filter: mlp, value: 1}]", "slerp needs a 't' for "),
        ("  t: 0.5", "  t: 0.5\ndtype: int8", "merge.yml:7: 'dtype' is float32"),
        ("  t: 0.5", "  t: 0.5\nchat_template: vicuna", "merge.yml:7: there is no chat template 'vicuna'"),
        (
            "  t: 0.5",
            "  t: 0.5\ntokenizer_source: unoin",
            "merge.yml:7: the tokenizer is base, union or a folder",
        ),
        ("base_model: a\n", "", "slerp needs a base; name it with base_model"),
        ("model: b", "model: a/b", "merge.yml:4: there is no 'a/b'"),
        ("model: b", "model: b\n  - model: ./b/", "merge.yml:5: b is named twice"),
        ("model: b", "model: b\n  - model: c", "slerp takes 2 models, the base included, and has 3"),
        (
            "models:\n  - model: b",
            "slices: [sources: [{model: a, layer_range: [0, 4]}, {model: b, layer_range: [1, 5]}]]",
            "merge.yml:3: the range ends at 5, and b has 4 layers",
        ),
    ],
)
def test_a_config_is_refused_by_name(family, old, new, message):
    Path("merge.yml").write_text(SLERP.replace(old, new))
    assert message in refusal("merge", "merge.yml", "-o", "out/")


def test_a_parameter_without_effect_warns(family):
    text = SLERP.replace("t: 0.5", "density: 0.5\n  t: [{filter: self_atn, value: 0}, {value: 1}]")
    warnings = messages(merge_config(text), "merge")
    assert "merge.yml:6: 'density' has no effect" in warnings
    assert "merge.yml:7: 't' has no effect, since no key holds its filter, 'self_atn'" in warnings


def test_anchors_and_fields_that_mergekit_passes_over(family):
    merge_config(SLERP, output="clean/")
    text = SLERP.replace("  t: 0.5", "  <<: {t: 0.5}\n  embed_slerp: true\nname: mine")
    assert [warning["message"][:18] for warning in merge_config(text)["warnings"]] == [
        "merge.yml:8: 'name",
        "merge.yml:7: 'embe",
    ]
    torch.testing.assert_close(weights("out"), weights("clean"), atol=0, rtol=0)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_as_windows_saves_it(family, encoding):
    merge_config(SLERP, output="clean/")
    Path("merge.yml").write_text(SLERP.replace("0.5", '"5e-1"'), encoding=encoding, newline="\r\n")
    merge("merge.yml")
    assert Path("out/model.safetensors").read_bytes() == Path("clean/model.safetensors").read_bytes()


def test_a_name_that_is_not_on_disk_is_on_the_hub(family, mock):
    mock.upload("b")
    merge_config(SLERP, output="local/")
    merge_config(SLERP.replace("model: b", "model: me/toy"))
    torch.testing.assert_close(weights("out"), weights("local"), atol=0, rtol=0)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("a b", "or models and a --method"),
        ("a --method linear", "two models or more"),
        ("a b --method ties", "name it with --base"),
        ("a b --method linear --density 0.5", "--density: linear has no 'density'"),
        ("a b --method linear --weights 1,2,3", "--weights lists 3 numbers for 2 models"),
        ("a b --method linear --map c=unwrap", "c is not among the models"),
    ],
)
def test_options_are_refused(family, arguments, message):
    assert message in refusal("merge", *arguments.split(), "-o", "out/")


def test_no_input_is_replaced(family):
    Path("merge.yml").write_text(SLERP)
    for output in [
        ["-o", "b/"],
        ["-o", "c/", "--tokenizer", "c"],
        ["-o", "out/", "--save-recipe", "merge.yml"],
    ]:
        run("merge", "merge.yml", "--force", *output, status=2)
    assert Path("merge.yml").read_text() == SLERP
