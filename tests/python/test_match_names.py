"""What `match` reads from numbers, words and ties, judged by the real models."""

import copy
import json
import re

import gguf
import pytest
import torch
import transformers as hf
from safetensors.torch import load_file, save_file
from support import assert_same_bits, convert, report

pytestmark = pytest.mark.usefixtures("here", "one_thread")

IDS = torch.arange(3, 15)[None]
DECODER = dict(
    vocab_size=50, hidden_size=16, intermediate_size=24, num_attention_heads=2, num_key_value_heads=2
)
in_both_formats = pytest.mark.parametrize("suffix", ["pt", "safetensors"])


def trained(model):
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(torch.randn_like(parameter) * 0.1)
    return model.eval()


def saved(state, path):
    if path.endswith(".pt"):
        torch.save(state, path)
    else:
        save_file(
            {key: value.clone(memory_format=torch.contiguous_format) for key, value in state.items()}, path
        )
    return path


def renamed(state, *changes):
    for pattern, replacement in changes:
        state = {re.sub(pattern, replacement, key): value for key, value in state.items()}
    return state


def moved(source, target, suffix, doubtful=()):
    """Matches one state to the shapes of another, checks which links are in doubt, and converts."""
    paths = saved(source, f"source.{suffix}"), saved(blank(target), f"target.{suffix}")
    found = report("match", *paths, "-o", "recipe.yaml", "--force", status=int(bool(doubtful)))
    assert {link["to"] for link in found["links"] if link["confidence"] != "sure"} == set(doubtful)
    waiver = ["--allow", "doubt"] if doubtful else []
    convert(paths[0], "out.safetensors", "--recipe", "recipe.yaml", "--target", paths[1], *waiver)
    return load_file("out.safetensors")


def blank(state):
    return {key: torch.zeros_like(value) for key, value in state.items()}


def check_both_ways(model, foreign, suffix, run, doubtful=("(?!)", "(?!)")):
    """`foreign` is the model's state under other names; `doubtful` has a pattern for the keys of each."""
    state = model.state_dict()
    own, others = (
        [k for k in keys if re.search(p, k)] for keys, p in zip((state, foreign), doubtful, strict=True)
    )
    loaded = copy.deepcopy(model)
    loaded.load_state_dict(moved(foreign, state, suffix, own))
    assert torch.equal(run(loaded), run(model))
    back = moved(state, foreign, suffix, others)
    for key, value in foreign.items():
        assert_same_bits(back[key], value)


@in_both_formats
@pytest.mark.parametrize("layers", [2, 12])
@pytest.mark.parametrize("norms", [("norm1", "norm2"), ("sa_layer_norm", "output_layer_norm")])
def test_a_list_for_each_kind_of_layer(layers, norms, suffix):
    model = trained(hf.XLMModel(hf.XLMConfig(vocab_size=50, emb_dim=16, n_layers=layers, n_heads=2)))
    blocks = renamed(
        model.state_dict(),
        (r"attentions\.(\d+)\.(\w+)_lin", r"layers.\1.self_attn.\2_proj"),
        (r"ffns\.(\d+)\.lin", r"layers.\1.linear"),
        (r"layer_norm(\d)\.(\d+)", lambda found: f"layers.{found[2]}.{norms[int(found[1]) - 1]}"),
    )
    check_both_ways(model, blocks, suffix, lambda xlm: xlm(IDS)[0])


@in_both_formats
@pytest.mark.parametrize("widths", [(4, 8, 12, 12), (4, 4, 4)])
def test_a_decoder_whose_stages_are_numbered_in_reverse(widths, suffix):
    from diffusers import AutoencoderKL

    stages = len(widths)
    model = AutoencoderKL(
        down_block_types=["DownEncoderBlock2D"] * stages,
        up_block_types=["UpDecoderBlock2D"] * stages,
        block_out_channels=widths,
        latent_channels=5,
        norm_num_groups=2,
    )
    original = renamed(
        trained(model).state_dict(),
        (r"up_blocks\.(\d)", lambda found: f"up.{stages - 1 - int(found[1])}"),
        (r"mid_block\.resnets\.(\d)", lambda found: f"mid.block_{int(found[1]) + 1}"),
        (r"mid_block\.attentions\.0", "mid.attn_1"),
        ("down_blocks", "down"),
        ("resnets", "block"),
        (r"samplers\.0", "sample"),
        ("conv_shortcut", "nin_shortcut"),
        ("conv_norm_out", "norm_out"),
        ("group_norm", "norm"),
        (r"to_out\.0", "proj_out"),
        ("to_", ""),
    )
    image = torch.randn(1, 3, 16, 16)
    doubtful = [r"decoder\.up" if len(set(widths)) == 1 else "(?!)"] * 2
    check_both_ways(model, original, suffix, lambda vae: vae(image).sample, doubtful)


@in_both_formats
def test_a_pyramid_whose_levels_are_numbered_in_reverse(suffix):
    from torchvision.ops import FeaturePyramidNetwork

    widths = [4, 8, 16, 32]
    model = trained(FeaturePyramidNetwork(widths, 6))
    top_down = renamed(
        model.state_dict(),
        (r"inner_blocks\.(\d)\.0", lambda found: f"lateral_convs.{3 - int(found[1])}"),
        (r"layer_blocks\.(\d)\.0", lambda found: f"fpn_convs.{3 - int(found[1])}"),
    )
    maps = {str(width): torch.randn(1, width, 64 // width, 64 // width) for width in widths}
    check_both_ways(model, top_down, suffix, lambda fpn: fpn(maps)["4"], ("layer_blocks", "fpn_convs"))


@in_both_formats
@pytest.mark.parametrize(
    "norms",
    [
        "pre_attn_norm post_attn_norm pre_moe_norm post_moe_norm",
        "norm_1 post_attention_norm norm_2 post_mlp_norm",
        "attention_norm1 attention_norm2 ffn_norm1 ffn_norm2",
        "attn_prenorm attn_postnorm ff_prenorm ff_postnorm",
        "input_layernorm post_self_attn_layernorm post_attention_layernorm post_mlp_layernorm",
    ],
)
def test_norms_on_both_sides_of_each_sublayer(norms, suffix):
    model = trained(hf.Gemma2Model(hf.Gemma2Config(num_hidden_layers=2, head_dim=8, **DECODER)))
    own = ["input", "post_attention", "pre_feedforward", "post_feedforward"]
    foreign = renamed(
        model.state_dict(), (r"(\w+)_layernorm", lambda found: norms.split()[own.index(found[1])])
    )
    check_both_ways(model, foreign, suffix, lambda gemma: gemma(IDS)[0])


def llama(kind=hf.LlamaForCausalLM, **options):
    return trained(kind(hf.LlamaConfig(num_hidden_layers=1, **DECODER, **options)))


def kinds_of(result):
    return [problem["kind"] for problem in result["problems"]]


def tied_target(form):
    model = llama(tie_word_embeddings=True)
    if form == "keys":
        return saved(model.state_dict(), "target.pt")
    model.save_pretrained("target")
    if form == "default":
        with open("target/config.json") as file:
            config = json.load(file)
        del config["tie_word_embeddings"]
        with open("target/config.json", "w") as file:
            json.dump(config, file)
    return "target"


@in_both_formats
@pytest.mark.parametrize("form", ["config", "default", "keys"])
def test_a_trained_head_stops_at_a_tied_target(form, suffix, here):
    source, target = saved(llama().state_dict(), f"source.{suffix}"), tied_target(form)
    found = report("match", source, target, "-o", "recipe.yaml", "--allow", "doubt", status=1)
    assert kinds_of(found) == ["untied"] and "lm_head.weight" in found["problems"][0]["message"]
    options = ["--recipe", "recipe.yaml", "--target", target]
    stopped = convert(source, "out.safetensors", *options, "--allow", "doubt", status=1)
    assert kinds_of(stopped) == ["untied"] and not (here / "out.safetensors").exists()
    convert(source, "out.safetensors", *options, "--allow", "untied")


def test_a_trained_head_stops_when_the_values_link_the_rest():
    state = llama(tie_word_embeddings=True).state_dict()
    source = saved(state | {"lm_head.weight": torch.randn(50, 16)}, "source.pt")
    target = saved(state, "target.pt")
    assert kinds_of(report("match", source, target, "-o", "recipe.yaml", status=1)) == ["untied"]
    stopped = convert(source, "out.pt", "--recipe", "recipe.yaml", "--target", target, status=1)
    assert kinds_of(stopped) == ["untied"]


@pytest.mark.parametrize("values", ["auto", "never"])
@pytest.mark.parametrize("head", ["lm_head.weight", "generator/kernel"])
def test_only_a_copy_of_the_table_passes_as_its_head(head, values):
    model = llama(tie_word_embeddings=True)
    state = model.state_dict()
    table = state.pop("lm_head.weight")
    state[head] = table if head.endswith("weight") else table.T
    source, target = saved(state, "source.safetensors"), tied_target("config")
    assert not report("match", source, target, "-o", "recipe.yaml", "--values", values)["warnings"]
    options = ["--recipe", "recipe.yaml", "--target", target]
    assert not convert(source, "out/", *options)["warnings"]
    assert torch.equal(hf.LlamaForCausalLM.from_pretrained("out")(IDS).logits, model(IDS).logits)

    saved(state | {head: state[head] + 1}, source)
    report(
        "match",
        source,
        target,
        "-o",
        "recipe.yaml",
        "--force",
        "--values",
        values,
        status=int(values == "auto"),
    )
    assert kinds_of(convert(source, "other/", *options, status=1)) == ["untied"]


def test_copies_of_a_head_and_of_its_bias_pass():
    config = hf.BertConfig(num_hidden_layers=1, **DECODER)
    model = trained(hf.BertForMaskedLM(config))
    hf.BertForMaskedLM(config).save_pretrained("target")
    source = saved(model.state_dict(), "source.safetensors")
    report("match", source, "target", "-o", "recipe.yaml")
    convert(source, "out/", "--recipe", "recipe.yaml", "--target", "target")
    assert torch.equal(hf.BertForMaskedLM.from_pretrained("out")(IDS).logits, model(IDS).logits)


def test_a_dropped_classifier_is_no_tied_head():
    config = hf.RobertaConfig(num_hidden_layers=1, **DECODER)
    hf.RobertaForMaskedLM(config).save_pretrained("target")
    state = trained(hf.RobertaForMaskedLM(config)).state_dict() | {"classifier.weight": torch.randn(16, 16)}
    found = report("match", saved(state, "source.pt"), "target", "-o", "recipe.yaml", status=1)
    assert kinds_of(found) == ["doubt"] and "classifier.weight" in found["unused"]


def test_a_target_without_a_head_has_no_tie():
    llama(hf.LlamaModel, tie_word_embeddings=True).save_pretrained("target")
    found = report("match", saved(llama().state_dict(), "source.pt"), "target", "-o", "recipe.yaml", status=1)
    assert kinds_of(found) == ["doubt"] and found["unused"] == ["lm_head.weight"]


def rotary_pair(dtype, through):
    """A block as transformers holds it, and as an F16 GGUF does."""
    own, other = {}, {}
    for name, rows, heads in [("q", 512, 8), ("k", 256, 4), ("v", 256, 0)]:
        weight = torch.randn(rows, 512) * 0.02
        own[f"model.layers.0.self_attn.{name}_proj.weight"] = weight.to(dtype)
        weight = weight.to(dtype).to(through).half()
        paired = weight.reshape(heads, 2, -1, 512).transpose(1, 2).reshape(weight.shape) if heads else weight
        other[f"blk.0.attn_{name}.weight"] = paired
    return own, other


def saved_as_gguf(state, path):
    writer = gguf.GGUFWriter(path, "llama")
    for key, value in state.items():
        writer.add_tensor(key, value.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@pytest.mark.parametrize(
    ("dtype", "through"),
    [(torch.float32, torch.float32), (torch.bfloat16, torch.bfloat16), (torch.float32, torch.bfloat16)],
)
def test_a_row_order_is_learned_through_a_cast(dtype, through):
    torch.manual_seed(0)
    own, other = rotary_pair(dtype, through)
    paths = saved(own, "own.safetensors"), saved_as_gguf(other, "other.gguf")
    for recipe, pair in [("forth.yaml", paths), ("back.yaml", paths[::-1])]:
        found = report("match", *pair, "-o", recipe)
        assert [link["evidence"] for link in found["links"]] == ["values"] * 3

    own, other = rotary_pair(dtype, through)
    convert(saved(own, "new.safetensors"), "out.safetensors", "--recipe", "forth.yaml", "--target", paths[1])
    for key, value in other.items():
        assert_same_bits(load_file("out.safetensors")[key], value)
    convert(
        saved_as_gguf(other, "new.gguf"), "out.safetensors", "--recipe", "back.yaml", "--target", paths[0]
    )
    for key, value in own.items():
        assert_same_bits(load_file("out.safetensors")[key], value.to(through).half().to(dtype))
