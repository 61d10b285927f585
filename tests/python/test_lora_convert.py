"""`lora convert`, with each dialect judged by the library that loads it."""

import copy
from pathlib import Path

import diffusers
import pytest
import torch
import transformers
from lora_models import IDS, adapted, assert_close, llama, lora, saved, saved_pipeline, trained, with_adapter
from safetensors.torch import load_file, save_file
from support import messages, refusal, run

pytestmark = [pytest.mark.usefixtures("here", "one_thread"), pytest.mark.filterwarnings("ignore")]

LATENTS = torch.linspace(-1, 1, 256).view(1, 4, 8, 8), 3, torch.linspace(-1, 1, 16).view(1, 2, 8)
UNET = dict(
    target_modules=["to_q", "to_out.0", "proj_in", "conv1", "ff.net.0.proj", "time_emb_proj"],
    rank_pattern={"to_q": 2},
    alpha_pattern={r"mid_block\..*to_out.0": 1},
)


@pytest.fixture(autouse=True)
def no_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def to(dialect, source, *options, status=0):
    """Returns the output, or after a problem its message."""
    output = "peft/" if dialect == "peft" else f"{dialect}.safetensors"
    said = lora("convert", source, "--to", dialect, "-o", output, "--force", *options, status=status)
    return messages(said, "adapter") if status else output


def loading(pipeline, file):
    loaded = copy.deepcopy(pipeline)
    loaded.load_lora_weights(".", weight_name=file, unet_config=pipeline.unet.config)
    return loaded


def kohya_file(shapes, dtype=torch.float32):
    tensors = {}
    for name, (outputs, inputs, *kernel) in shapes.items():
        tensors[f"{name}.lora_down.weight"] = torch.randn(2, inputs, *kernel) / 4
        tensors[f"{name}.lora_up.weight"] = torch.randn(outputs, 2, *[1] * len(kernel)) / 4
        tensors[f"{name}.alpha"] = torch.tensor(0.5 if "unet" in name else 3.0)
    save_file({key: tensor.to(dtype) for key, tensor in tensors.items()}, "in.safetensors")
    return "in.safetensors"


@pytest.mark.parametrize("is_stabilised", [False, True])
@pytest.mark.parametrize(("first", "second"), [("kohya", "diffusers"), ("diffusers", "kohya")])
def test_from_peft_through_both_files_and_back(first, second, is_stabilised):
    pipeline = saved_pipeline()
    model = adapted(pipeline.unet, use_rslora=is_stabilised, **UNET)
    model.save_pretrained("adapter")
    expected = model(*LATENTS).sample
    assert (expected - pipeline.unet(*LATENTS).sample).abs().max() > 0.01
    file = "adapter"
    for dialect in (first, second):
        file = to(dialect, file)
        assert_close(loading(pipeline, file).unet(*LATENTS).sample, expected)
    assert_close(with_adapter(pipeline.unet, to("peft", file))(*LATENTS).sample, expected)


def test_the_saved_recipe_gives_the_same_bytes():
    saved(llama())
    file = to("kohya", "adapter", "--save-recipe", "r.yaml")
    run("convert", "adapter", "--recipe", "r.yaml", "-o", "again.safetensors")
    assert Path("again.safetensors").read_bytes() == Path(file).read_bytes()
    to("peft", file)
    original, back = (load_file(f"{folder}/adapter_model.safetensors") for folder in ("adapter", "peft"))
    torch.testing.assert_close(back, original, atol=0, rtol=0)


def test_dora():
    pipeline = saved_pipeline()
    model = adapted(pipeline.unet, use_dora=True, **UNET)
    model.save_pretrained("adapter")
    expected = model(*LATENTS).sample
    # diffusers leaves out the magnitudes of kohya's files, so those are judged after a further step.
    file = to("kohya", "adapter")
    assert load_file(file)["lora_unet_mid_block_resnets_0_conv1.dora_scale"].shape == (8, 1, 1, 1)
    assert_close(with_adapter(pipeline.unet, to("peft", file))(*LATENTS).sample, expected)
    assert_close(loading(pipeline, to("diffusers", file)).unet(*LATENTS).sample, expected)


@pytest.mark.parametrize("options", [[], ["--base", "base"]])
def test_kohyas_original_names_and_a_text_encoder(options):
    pipeline = saved_pipeline()
    shapes = {
        "lora_unet_input_blocks_5_1_transformer_blocks_0_attn1_to_out_0": (8, 8),
        "lora_unet_output_blocks_2_0_in_layers_2": (8, 16, 3, 3),
        "lora_te_text_model_encoder_layers_0_mlp_fc1": (12, 8),
        "lora_te_text_model_encoder_layers_0_self_attn_out_proj": (8, 8),
    }
    file = kohya_file(shapes, torch.float16)
    expected = loading(pipeline, file)
    for dialect in ("diffusers", "kohya"):
        loaded = loading(pipeline, to(dialect, file, *options))
        assert_close(loaded.unet(*LATENTS).sample, expected.unet(*LATENTS).sample)
        assert_close(loaded.text_encoder(IDS)[0], expected.text_encoder(IDS)[0])

    assert "--network" in refusal("lora", "convert", file, "--to", "peft", "-o", "peft/")
    unet = with_adapter(pipeline.unet, to("peft", file, "--network", "unet", *options))
    assert_close(unet(*LATENTS).sample, expected.unet(*LATENTS).sample)
    said = to("peft", file, "--network", "text_encoder", *options, status=0 if options else 1)
    if options:
        assert_close(with_adapter(pipeline.text_encoder, said)(IDS)[0], expected.text_encoder(IDS)[0])
    else:
        assert "give --base" in said


def test_a_text_encoder_of_peft_needs_its_network_named():
    pipeline = saved_pipeline()
    model = adapted(
        pipeline.text_encoder, target_modules=["v_proj", "out_proj", "fc1"], rank_pattern={"v_proj": 2}
    )
    model.save_pretrained("adapter")
    assert "give --network" in to("kohya", "adapter", status=1)
    for dialect, options in [("kohya", ["--network", "text_encoder"]), ("diffusers", ["--base", "base"])]:
        loaded = loading(pipeline, to(dialect, "adapter", *options))
        assert_close(loaded.text_encoder(IDS)[0], model(IDS)[0])


def test_unknown_words_take_the_base():
    base = torch.nn.ModuleDict({"my_block": torch.nn.ModuleDict({"first_fc": torch.nn.Linear(4, 6)})})
    save_file(base.state_dict(), "base.safetensors")
    file = kohya_file({"lora_unet_my_block_first_fc": (6, 4)})
    assert "give --base" in to("peft", file, status=1)
    merged = with_adapter(base, to("peft", file, "--base", "base.safetensors")).merge_and_unload()
    _, down, up = (value for _, value in sorted(load_file(file).items()))
    assert_close(merged.my_block.first_fc.weight, base.my_block.first_fc.weight + up @ down / 4)
    file = kohya_file({"lora_unet_my_block_first_fc": (7, 4)})
    assert "do not fit" in to("peft", file, "--base", "base.safetensors", status=1)


def test_a_language_models_transformer_is_no_network_of_a_pipeline():
    base = trained(
        transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=40, n_embd=8, n_layer=1, n_head=2))
    )
    model = saved(base, target_modules=["attn.c_proj"])
    tensors = load_file("adapter/adapter_model.safetensors")
    save_file({key.removeprefix("base_model.model."): x for key, x in tensors.items()}, "bare.safetensors")
    assert "give --base" in refusal(
        "lora", "convert", "bare.safetensors", "--to", "peft", "--scale", 3, "-o", "peft/"
    )
    folder = to("peft", "bare.safetensors", "--scale", 3, "--base", "base")
    assert_close(with_adapter(base, folder)(IDS).logits, model(IDS).logits)


def test_a_file_of_diffusers_without_its_scale():
    pipeline = saved_pipeline()
    layer = "unet.mid_block.attentions.0.transformer_blocks.0.attn1.processor.to_out_lora"
    save_file(
        {f"{layer}.down.weight": torch.randn(2, 8), f"{layer}.up.weight": torch.randn(8, 2)},
        "old.safetensors",
    )
    assert "give --scale" in to("peft", "old.safetensors", status=1)
    unet = with_adapter(pipeline.unet, to("peft", "old.safetensors", "--scale", "1"))
    assert_close(unet(*LATENTS).sample, loading(pipeline, "old.safetensors").unet(*LATENTS).sample)
    assert "states its scale" in refusal(
        "lora", "convert", "peft", "--to", "kohya", "--scale", 1, "-o", "k.safetensors"
    )


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (dict(modules_to_save=["lm_head"]), "whole tensors"),
        (dict(target_modules=["q_proj", "embed_tokens"]), "only PEFT"),
        (dict(lora_bias=True), "no lora_bias"),
    ],
)
def test_what_a_dialect_lacks_stops_it(changes, cause):
    base = llama(attention_bias=True)
    model = saved(base, **changes)
    assert cause in to("kohya", "adapter", status=1) and not Path("kohya.safetensors").exists()
    assert_close(with_adapter(base, to("peft", "adapter"))(IDS).logits, model(IDS).logits)


def test_kohyas_fused_layers_of_flux():
    sizes = dict(attention_head_dim=4, num_attention_heads=2, joint_attention_dim=8, pooled_projection_dim=8)
    base = diffusers.FluxTransformer2DModel(
        in_channels=4, num_layers=1, num_single_layers=1, axes_dims_rope=(0, 2, 2), **sizes
    )
    base.save_pretrained("base")
    shapes = {
        "img_attn_qkv": (24, 8),
        "txt_attn_qkv": (24, 8),
        "img_attn_proj": (8, 8),
        "txt_attn_proj": (8, 8),
    }
    shapes |= {"img_mlp_0": (32, 8), "txt_mlp_2": (8, 32), "img_mod_lin": (48, 8), "txt_mod_lin": (48, 8)}
    shapes = {f"lora_unet_double_blocks_0_{name}": shape for name, shape in shapes.items()}
    shapes |= {
        "lora_unet_single_blocks_0_linear2": (8, 40),
        "lora_unet_single_blocks_0_modulation_lin": (24, 8),
    }
    shapes |= {"lora_unet_time_in_in_layer": (8, 256), "lora_unet_vector_in_out_layer": (8, 8)}
    file = kohya_file(shapes)

    def fused(tensors):
        model = copy.deepcopy(base)
        prefixed = {"transformer." + key.removeprefix("transformer."): x for key, x in tensors.items()}
        model.load_lora_adapter(prefixed)
        model.fuse_lora()
        model.unload_lora()
        return model.state_dict()

    expected = fused(diffusers.FluxPipeline.lora_state_dict(load_file(file)))
    assert_close(fused(load_file(to("diffusers", file))), expected)
    assert_close(
        with_adapter(base, to("peft", file, "--base", "base")).merge_and_unload().state_dict(), expected
    )
    lora("merge", "base", file, "-o", "out/")
    assert_close(type(base).from_pretrained("out").state_dict(), expected)

    Path("r.yaml").write_text("tensorgraft: 1\nrules:\n  - drop: <m...>img_attn_qkv.<p...>\n")
    assert (
        "fused with them" in run("convert", "base", file, "--recipe", "r.yaml", "-o", "x/", status=1).stderr
    )


def test_a_single_block_of_flux_at_the_width_that_diffusers_expects():
    file = kohya_file({"lora_unet_single_blocks_3_linear1": (7 * 3072, 3072)})
    expected, found = (
        diffusers.FluxPipeline.lora_state_dict(load_file(file)),
        load_file(to("diffusers", file)),
    )
    assert found.keys() == expected.keys()
    for down in (key for key in found if "lora_A" in key):
        up = down.replace("lora_A", "lora_B")
        assert_close(found[up] @ found[down][:, :9], expected[up] @ expected[down][:, :9])
