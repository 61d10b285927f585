"""The other built-in recipes, proved by equal model outputs."""

import json

import numpy as np
import pytest
import timm
import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from support import assert_same_bits, convert, report, run
from transformers import LlamaForCausalLM, ViTForImageClassification

pytestmark = pytest.mark.usefixtures("inference")
SMALL_VIT = {"img_size": 32, "patch_size": 8, "embed_dim": 24, "depth": 11, "num_heads": 3, "num_classes": 7}


@pytest.fixture
def inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def randomised(model):
    """Fresh biases are zero and fresh norms one, which would hide a swap."""
    for parameter in model.parameters():
        parameter.normal_(std=0.3)
    return model.eval()


def small_vit(**changes):
    return randomised(timm.models.VisionTransformer(**(SMALL_VIT | changes)))


def from_pretrained(model_class, folder):
    model, loading = model_class.from_pretrained(folder, output_loading_info=True)
    assert not any(loading.values()), loading
    return model.eval()


@pytest.mark.parametrize("name", ["vit.safetensors", "vit.pth"])
def test_real_vit_gives_the_same_logits_in_timm(name, hub, tmp_path):
    folder = hub("google/vit-base-patch16-224")
    result = convert(folder, tmp_path / name, "--recipe", "transformers-vit-to-timm")
    assert not result["warnings"]
    original = ViTForImageClassification.from_pretrained(folder).eval()
    model = timm.create_model("vit_base_patch16_224").eval()
    path = tmp_path / name
    model.load_state_dict(
        torch.load(path, weights_only=True, mmap=True) if name.endswith(".pth") else load_file(path),
        strict=True,
    )
    for module in model.modules():
        if isinstance(module, torch.nn.LayerNorm):
            module.eps = original.config.layer_norm_eps
    image = torch.randn(1, 3, 224, 224)
    torch.testing.assert_close(model(image), original(image).logits, atol=1e-4, rtol=0)
    path.unlink()


def test_real_vit_goes_to_384_pixels(hub, tmp_path):
    folder = hub("google/vit-base-patch16-224")
    model = timm.create_model("vit_base_patch16_384")
    torch.save(model.state_dict(), tmp_path / "target.pth")
    convert(
        folder,
        tmp_path / "out.pth",
        "--recipe",
        "transformers-vit-to-timm",
        "--target",
        tmp_path / "target.pth",
    )
    state = torch.load(tmp_path / "out.pth", weights_only=True, mmap=True)
    assert list(state) == list(model.state_dict())
    model.load_state_dict(state, strict=True)
    table = load_file(f"{folder}/model.safetensors")["vit.embeddings.position_embeddings"]
    grid = F.interpolate(
        table[:, 1:].unflatten(1, (14, 14)).permute(0, 3, 1, 2), (24, 24), mode="bicubic", align_corners=False
    )
    torch.testing.assert_close(
        state["pos_embed"], torch.cat([table[:, :1], grid.flatten(2).mT], 1), atol=1e-5, rtol=0
    )
    for path in tmp_path.iterdir():
        path.unlink()


def test_timm_vit_goes_to_transformers_and_back(tmp_path):
    model = small_vit()
    save_file(model.state_dict(), tmp_path / "timm.safetensors")
    forward = ["--recipe", "timm-vit-to-transformers"]
    refused = convert(tmp_path / "timm.safetensors", f"{tmp_path}/hf/", *forward, status=1)
    assert "--set num_heads=" in refused["problems"][0]["message"]
    convert(tmp_path / "timm.safetensors", f"{tmp_path}/hf/", *forward, "--set", "num_heads=3")
    image = torch.randn(2, 3, 32, 32)
    logits = from_pretrained(ViTForImageClassification, tmp_path / "hf")(image).logits
    torch.testing.assert_close(logits, model(image), atol=1e-5, rtol=0)

    for way_back in (
        ["--recipe", "transformers-vit-to-timm"],
        [*forward, "--reverse", "--target", tmp_path / "timm.safetensors"],
    ):
        convert(tmp_path / "hf", tmp_path / "back.safetensors", *way_back)
        back = load_file(tmp_path / "back.safetensors")
        assert set(back) == set(model.state_dict())
        for key, tensor in model.state_dict().items():
            assert_same_bits(back[key], tensor)


def test_a_vit_that_transformers_cannot_hold_is_refused(tmp_path):
    save_file(small_vit(init_values=0.1).state_dict(), tmp_path / "timm.safetensors")
    result = convert(
        tmp_path / "timm.safetensors", tmp_path / "out.pt", "--recipe", "timm-vit-to-transformers", status=1
    )
    assert "ls1.gamma" in result["problems"][0]["message"]


@pytest.mark.parametrize(
    ("prefix", "numbers"), [("", (1, 2, 3)), ("opt/target/", (1, 2, 3)), ("params/img/", (0, 1, 0))]
)
def test_flax_vit_gives_the_same_logits_in_timm(prefix, numbers, tmp_path):
    import flax.linen as nn
    import jax
    from flax import traverse_util

    class Mlp(nn.Module):
        @nn.compact
        def __call__(self, x):
            hidden = nn.gelu(nn.Dense(96)(x), approximate=False)
            return nn.Dense(24)(hidden)

    class Block(nn.Module):
        @nn.compact
        def __call__(self, x):
            x += nn.MultiHeadDotProductAttention(3, name=f"MultiHeadDotProductAttention_{numbers[0]}")(
                nn.LayerNorm()(x)
            )
            return x + Mlp(name=f"MlpBlock_{numbers[2]}")(nn.LayerNorm(name=f"LayerNorm_{numbers[1]}")(x))

    class Vit(nn.Module):
        @nn.compact
        def __call__(self, image):
            x = nn.Conv(24, (8, 8), 8, name="embedding")(image).reshape(1, 16, 24)
            x = jax.numpy.concatenate([self.param("cls", nn.initializers.zeros, (1, 1, 24)), x], 1)
            x += self.param("Transformer/posembed_input/pos_embedding", nn.initializers.zeros, (1, 17, 24))
            for i in range(2):
                x = Block(name=f"Transformer/encoderblock_{i}")(x)
            return nn.Dense(7, name="head")(nn.LayerNorm(name="Transformer/encoder_norm")(x)[:, 0])

    random = np.random.default_rng(0)
    image = random.normal(size=(1, 32, 32, 3)).astype(np.float32)
    shapes = jax.eval_shape(Vit().init, jax.random.key(0), image)
    variables = jax.tree.map(lambda leaf: random.normal(0, 0.3, leaf.shape).astype(np.float32), shapes)
    flat = traverse_util.flatten_dict(variables["params"], sep="/")
    np.savez(tmp_path / "vit.npz", **{prefix + key: value for key, value in flat.items()})

    convert(tmp_path / "vit.npz", tmp_path / "out.safetensors", "--recipe", "flax-vit-to-timm")
    model = small_vit(depth=2)
    model.load_state_dict(load_file(tmp_path / "out.safetensors"), strict=True)
    logits = model(torch.tensor(image).permute(0, 3, 1, 2))
    np.testing.assert_allclose(logits, jax.jit(Vit().apply)(variables, image), atol=1e-4)


def llama_logits(weights, tokens, heads, kv_heads, theta):
    """A decoder in Meta's layout, whose rotary embedding turns neighbouring channels as complex numbers."""
    size = weights["norm.weight"].numel() // heads
    angles = torch.outer(torch.arange(len(tokens)).float(), theta ** (-torch.arange(0, size, 2) / size))

    def layer(name, x):
        weight = weights[f"{name}.weight"]
        return F.linear(x, weight) if weight.dim() == 2 else F.rms_norm(x, weight.shape, weight, 1e-5)

    def turned(x):
        return torch.view_as_real(
            torch.view_as_complex(x.unflatten(-1, (-1, 2))) * torch.exp(1j * angles)
        ).flatten(-2)

    x = weights["tok_embeddings.weight"][tokens]
    for i in range(2):
        normed = layer(f"layers.{i}.attention_norm", x)
        q, k, v = (
            layer(f"layers.{i}.attention.w{n}", normed).unflatten(-1, (-1, size)).transpose(0, 1)
            for n in "qkv"
        )
        k, v = (t.repeat_interleave(heads // kv_heads, 0) for t in (turned(k), v))
        attended = F.scaled_dot_product_attention(turned(q), k, v, is_causal=True)
        x = x + layer(f"layers.{i}.attention.wo", attended.transpose(0, 1).flatten(1))
        normed = layer(f"layers.{i}.ffn_norm", x)
        gated = F.silu(layer(f"layers.{i}.feed_forward.w1", normed)) * layer(
            f"layers.{i}.feed_forward.w3", normed
        )
        x = x + layer(f"layers.{i}.feed_forward.w2", gated)
    return layer("output", layer("norm", x))


def test_llama_gives_the_same_logits_in_transformers(tmp_path):
    block = {
        "attention.wq": [32, 32],
        "attention.wk": [16, 32],
        "attention.wv": [16, 32],
        "attention.wo": [32, 32],
    }
    block |= {"feed_forward.w1": [48, 32], "feed_forward.w2": [32, 48], "feed_forward.w3": [48, 32]}
    block |= {"attention_norm": [32], "ffn_norm": [32]}
    shapes = {"tok_embeddings": [50, 32], "norm": [32], "output": [50, 32]}
    shapes |= {f"layers.{i}.{name}": shape for i in range(2) for name, shape in block.items()}
    weights = {
        f"{name}.weight": 0.4 * torch.randn(shape) + (len(shape) == 1) for name, shape in shapes.items()
    }
    source = tmp_path / "consolidated.00.pth"
    torch.save(weights | {"rope.freqs": torch.ones(4)}, source)
    (tmp_path / "params.json").write_text(json.dumps({"n_heads": 4, "n_kv_heads": 2, "rope_theta": 500.0}))

    recipe = ["--recipe", "llama-to-transformers"]
    settings = ["--set", "context_length=64", "--set", "eos_token_id=2"]
    convert(source, f"{tmp_path}/hf/", *recipe, *settings, "--max-shard-size", "20kB")
    tokens = torch.randint(50, (12,))
    logits = from_pretrained(LlamaForCausalLM, tmp_path / "hf")(tokens[None]).logits[0]
    torch.testing.assert_close(logits, llama_logits(weights, tokens, 4, 2, 500.0), atol=1e-3, rtol=0)

    convert(tmp_path / "hf", tmp_path / "back.pth", *recipe, "--reverse", "--target", source)
    back = torch.load(tmp_path / "back.pth", weights_only=True)
    for key, tensor in weights.items():
        assert_same_bits(back[key], tensor)


def test_unwrap_removes_wrappers_at_any_depth(tmp_path):
    def build():
        return torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4), torch.nn.Linear(4, 2))

    original = randomised(build())
    wrapped = torch.nn.Sequential(torch.compile(original[0]), torch.nn.DataParallel(original[1]), original[2])
    state = torch.compile(torch.nn.DataParallel(wrapped)).state_dict()
    assert "_orig_mod.module.0._orig_mod.weight" in state
    torch.save({"state_dict": state, "epoch": 3}, tmp_path / "wrapped.pt")
    convert(tmp_path / "wrapped.pt", tmp_path / "plain.pt", "--recipe", "unwrap")
    plain = torch.load(tmp_path / "plain.pt", weights_only=True)
    assert plain._metadata["1"] == original.state_dict()._metadata["1"]
    model = build().eval()
    model.load_state_dict(plain, strict=True)
    x = torch.randn(5, 3)
    assert torch.equal(model(x), original(x))


def test_recipes_lists_and_prints_each_built_in():
    listed = report("recipes")["recipes"]
    assert {"pvt-to-transformers", "beit-to-data2vec", "vit-resize", "vit-to-mbt"} <= {
        r["name"] for r in listed
    }
    for recipe in listed:
        assert f"\nname: {recipe['name']}\n" in run("recipes", recipe["name"]).stdout
