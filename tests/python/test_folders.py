"""A model's folder comes out as one that its own library loads, with the same outputs."""

import json
import shutil
from pathlib import Path

import diffusers
import peft
import pytest
import sentence_transformers
import timm
import tokenizers
import torch
import transformers
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from sentence_transformers.sentence_transformer import modules
from support import convert, files_in, listing, messages, refusal, report, run

pytestmark = pytest.mark.usefixtures("here", "one_thread")

TOKENS = torch.tensor([[1, 5, 3]])
LAYERS = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2}


def llama():
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=32, **LAYERS)).eval()


def load_whole(kind, folder, **options):
    model, info = kind.from_pretrained(folder, output_loading_info=True, **options)
    assert not info["missing_keys"] and not info["unexpected_keys"]
    return model


def assert_same_weights(actual, expected, dtype=torch.float32):
    wanted = {key: t.to(dtype).float() for key, t in expected.state_dict().items()}
    found = {key: t.float() for key, t in actual.state_dict().items()}
    torch.testing.assert_close(found, wanted, rtol=0, atol=0)


def quietly(*arguments):
    said = convert(*arguments)
    assert said["warnings"] == []
    return said


def recipe(text):
    Path("recipe.yaml").write_text(f"tensorgraft: 1\n{text}\n")
    return ["--recipe", "recipe.yaml"]


def metadata_of(path):
    with safe_open(path, "pt") as file:
        return file.metadata()


def set_metadata(path, **metadata):
    save_file({key: tensor.clone() for key, tensor in load_file(path).items()}, path, metadata)


def patch_json(path, **fields):
    Path(path).write_text(json.dumps(json.loads(Path(path).read_text()) | fields))


def small_unet():
    blocks = {"down_block_types": ("DownBlock2D",), "up_block_types": ("UpBlock2D",), "layers_per_block": 1}
    return diffusers.UNet2DModel(sample_size=8, block_out_channels=(8,), norm_num_groups=4, **blocks)


@pytest.fixture
def pipeline():
    """Components of diffusers and of transformers, and two members without weights, in `in`."""
    unet = diffusers.UNet2DConditionModel(
        block_out_channels=(8,),
        norm_num_groups=4,
        layers_per_block=1,
        down_block_types=("CrossAttnDownBlock2D",),
        up_block_types=("CrossAttnUpBlock2D",),
        cross_attention_dim=16,
        attention_head_dim=2,
    )
    words = {"<|startoftext|>": 0, "<|endoftext|>": 1, "a</w>": 2}
    made = diffusers.StableDiffusionPipeline(
        diffusers.AutoencoderKL(block_out_channels=(4,), norm_num_groups=2),
        transformers.CLIPTextModel(transformers.CLIPTextConfig(vocab_size=3, **LAYERS)),
        transformers.CLIPTokenizer(vocab=words, merges=[], model_max_length=8),
        unet,
        diffusers.DDIMScheduler(steps_offset=1, clip_sample=False),
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    )
    made.save_pretrained("in")
    return made


def assert_same_pipeline(folder, expected, dtype=torch.float32):
    loaded = diffusers.DiffusionPipeline.from_pretrained(folder)
    for name in ("unet", "vae", "text_encoder"):
        assert_same_weights(getattr(loaded, name), getattr(expected, name), dtype)
    return loaded


def test_a_pipeline_is_written_component_by_component(pipeline):
    set_metadata("in/vae/diffusion_pytorch_model.safetensors", format="pt", author="vae's", seed="1")
    set_metadata("in/text_encoder/model.safetensors", format="pt", seed="2")
    shown = report("inspect", "in")
    assert shown["root"] == "/"
    assert {t["key"].split("/")[0] for t in shown["tensors"]} == {"unet", "vae", "text_encoder"}

    quietly("in", "out/", "--max-shard-size", "40KB")
    assert Path("out/unet/diffusion_pytorch_model.safetensors.index.json").exists()
    for name in ("vae/diffusion_pytorch_model.safetensors", "text_encoder/model.safetensors"):
        assert metadata_of(f"out/{name}") == metadata_of(f"in/{name}")
    settings = {"height": 8, "width": 8, "num_inference_steps": 2, "output_type": "pt"}
    pipeline.text_encoder.eval()
    images = [
        one("a", generator=torch.manual_seed(0), **settings).images
        for one in (assert_same_pipeline("out", pipeline), pipeline)
    ]
    torch.testing.assert_close(*images)
    run("diff", "in", "out")

    quietly("in", "out/")
    assert files_in("out") == files_in("in")


def test_a_pipelines_variants(pipeline):
    with torch.no_grad():
        pipeline.unet.conv_in.weight.zero_()
    pipeline.unet.save_pretrained("in/unet", variant="fp16", max_shard_size="40KB")
    plain = files_in("in", without="fp16")
    quietly("in", "out/")
    assert files_in("out") == plain
    assert load_file("out/unet/diffusion_pytorch_model.safetensors")["conv_in.weight"].any()

    quietly("in", "out/", "--variant", "fp16")
    assert files_in("out") == plain
    assert_same_pipeline("out", pipeline)
    run("diff", "in", "out", "--variant", "fp16")
    run("diff", "in", "out", status=1)
    assert "no variant 'bf16'" in refusal("inspect", "in", "--variant", "bf16")
    assert "also an input" in refusal("convert", "in", "--variant", "fp16", "-o", "in/", "--force")


@pytest.mark.parametrize("shard_size", ["1GB", "4KB"])
def test_a_folder_with_only_variants(shard_size):
    models = {variant: llama() for variant in ("fp16", "ema")}
    models["fp16"].save_pretrained("in", variant="fp16", max_shard_size=shard_size)
    quietly("in", "out/", "--dtype", "float32")
    assert_same_weights(load_whole(transformers.AutoModelForCausalLM, "out"), models["fp16"])

    models["ema"].save_pretrained("other", variant="ema", max_shard_size=shard_size)
    shutil.copytree("other", "in", dirs_exist_ok=True)
    assert "--variant: ema, fp16" in refusal("convert", "in", "-o", "out/")
    quietly("in", "out/", "--variant", "ema")
    assert_same_weights(load_whole(transformers.AutoModelForCausalLM, "out"), models["ema"])
    assert files_in("out") == ["config.json", "generation_config.json", "model.safetensors"]


def test_what_lies_beside_a_pipeline(pipeline):
    whole = {
        f"model.diffusion_model.{i}": t.half() for i, t in enumerate(pipeline.unet.state_dict().values())
    }
    save_file(whole, "in/v1-pruned.safetensors")
    torch.save({"state_dict": whole}, "in/v1.ckpt")
    save_file({"<cat>": torch.ones(16)}, "in/learned_embeds.safetensors")
    quietly("in", "out/")
    assert files_in("out") == files_in("in", without="v1")
    quietly("in/v1-pruned.safetensors", "alone/")
    assert files_in("alone") == ["model.safetensors"]


def test_a_pipeline_in_the_cache(pipeline, here):
    repository = here / "models--me--toy"
    (repository / "blobs").mkdir(parents=True)
    for number, name in enumerate(files_in("in")):
        link = repository / "snapshots" / "abc" / name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to("../" * (name.count("/") + 2) + f"blobs/{number}")
        shutil.copy(f"in/{name}", repository / "blobs" / str(number))
    quietly(repository, "out/")
    assert files_in("out") == files_in("in") and not any(map(Path.is_symlink, Path("out").rglob("*")))


def test_a_component_that_is_dropped_or_unknown_stops(pipeline):
    said = convert("in", "out/", *recipe("rules: [{drop: vae/<k...>}]"), status=1)
    assert "vae/" in messages(said, "left_out")
    said = convert("in", "out/", *recipe("rules: [{from: unet/conv_in.<p>, to: net/conv_in.<p>}]"), status=1)
    assert "net/conv_in.weight" in messages(said, "unsupported") and not Path("out").exists()


@pytest.mark.parametrize("source", [["in/vae"], ["in", "--root", "vae"]])
def test_one_component_alone(pipeline, source):
    quietly(source[0], "out/", *source[1:])
    assert files_in("out") == files_in("in/vae")
    assert_same_weights(load_whole(diffusers.AutoencoderKL, "out"), pipeline.vae)


def test_a_pipeline_as_a_target(pipeline):
    shutil.copytree("in", "target")
    Path("target/README.md").write_text("the target's")
    convert("in", "whole.pt", "--dtype", "float16")
    quietly("whole.pt", "out/", "--target", "target", "--root", "/")
    assert files_in("out") == files_in("target")
    assert_same_pipeline("out", pipeline, torch.float16)


def test_each_component_is_guarded(pipeline):
    convert("in", "out/")
    Path("out/vae/diffusion_pytorch_model.bin").write_text("old")
    assert "vae/diffusion_pytorch_model.bin" in messages(convert("in", "out/", status=1), "other_weights")
    shutil.rmtree("out/vae")
    Path("out/vae").symlink_to("../in/vae")
    assert "a file or a link" in refusal("convert", "in", "-o", "out/", "--force")
    assert "a part of the model" in refusal("convert", "in", "-o", "in/scheduler/", "--force")
    for name in ("scheduler/scheduler_config.json", "model_index.json", "vae/config.json"):
        assert "also an input" in refusal("match", "in", "in", "-o", f"in/{name}", "--force")


def test_a_recipe_is_not_applied_to_a_pipeline_twice(pipeline):
    negating = recipe("rules: [{from: vae/quant_conv.weight, ops: [negate]}]")
    convert("in", "out/", *negating)
    assert messages(convert("out", "again/", *negating, status=1), "applied_twice")


def test_a_component_called_model_is_no_wrapper():
    small_unet().save_pretrained("in/model")
    Path("in/model_index.json").write_text('{"_class_name": "Toy", "model": ["diffusers", "UNet2DModel"]}')
    assert quietly("in", "out/")["root"] == "/" and files_in("out") == files_in("in")


def test_the_library_is_the_targets_then_the_recipes_then_the_sources():
    unet = small_unet()
    unet.save_pretrained("diffusers", safe_serialization=False)
    quietly("diffusers", "out/", "--dtype", "float16")
    assert_same_weights(load_whole(diffusers.UNet2DModel, "out"), unet, torch.float16)

    save_file(unet.state_dict(), "bare.safetensors", {"format": "np"})
    small_unet().save_pretrained("target")
    quietly("bare.safetensors", "targeted/", "--target", "target")
    assert_same_weights(load_whole(diffusers.UNet2DModel, "targeted"), unet)

    Path("meta").mkdir()
    shutil.copy("bare.safetensors", "meta/consolidated.safetensors")
    Path("meta/params.json").write_text('{"n_layers": 1}')
    quietly("meta", "described/", *recipe(f"output: {{files: {{config.json: {unet.to_json_string()}}}}}"))
    assert files_in("described") == files_in("target")
    assert metadata_of("described/diffusion_pytorch_model.safetensors")["format"] == "pt"
    assert_same_weights(load_whole(diffusers.UNet2DModel, "described"), unet)


def embedder(*more):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "test"]
    transformers.BertTokenizer(vocab={word: n for n, word in enumerate(words)}).save_pretrained("bert")
    transformers.BertModel(transformers.BertConfig(vocab_size=7, **LAYERS)).save_pretrained("bert")
    layers = [modules.Transformer("bert"), modules.Pooling(16, "cls"), *more, modules.Normalize()]
    return sentence_transformers.SentenceTransformer(modules=layers, device="cpu")


def assert_same_embeddings(folder, expected, task=None, **options):
    loaded = sentence_transformers.SentenceTransformer(folder, device="cpu", **options)
    torch.testing.assert_close(*(one.encode(["a test"], task=task) for one in (loaded, expected)))


@pytest.mark.parametrize("source", ["in", "in/model.safetensors"])
@pytest.mark.parametrize("dense", [False, True])
def test_sentence_transformers(source, dense):
    model = embedder(*[modules.Dense(16, 8)] * dense)
    model.save("in", create_model_card=False)
    quietly(source, "out/")
    assert sorted(p.relative_to("out") for p in Path("out").rglob("*")) == sorted(
        p.relative_to("in") for p in Path("in").rglob("*")
    )
    assert_same_embeddings("out", model)


def test_modules_with_weights_are_cast_and_never_sharded():
    routes = [[modules.Dense(16, 64)], [modules.Dense(16, 64)]]
    model = embedder(modules.Router.for_query_document(*routes))
    model.save("in", create_model_card=False, safe_serialization=False)
    said = convert("in", "out/", "--dtype", "float16", "--max-shard-size", "2KB")
    assert "query_0_Dense/: model.safetensors is larger" in messages(said, "changed")
    assert listing("out")["2_Router/query_0_Dense/linear.weight"]["dtype"] == "float16"
    assert not list(Path("out").rglob("*.bin"))
    assert_same_embeddings("out", model.half().float(), "query", model_kwargs={"dtype": torch.float32})


PICKLED_MODULE = """
import os
import torch

class Twice(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first = self.second = torch.nn.Linear(16, 16)

    def forward(self, features):
        return features | {"sentence_embedding": self.second(self.first(features["sentence_embedding"]))}

    def save(self, path):
        torch.save(self.state_dict(), os.path.join(path, "pytorch_model.bin"))

    @staticmethod
    def load(path):
        module = Twice()
        module.load_state_dict(torch.load(os.path.join(path, "pytorch_model.bin")))
        return module
"""


def test_a_module_that_loads_only_a_pickle_gets_one(here, monkeypatch):
    Path("pickled_module.py").write_text(PICKLED_MODULE)
    monkeypatch.syspath_prepend(here)
    model = embedder(__import__("pickled_module").Twice())
    model.save("in", create_model_card=False)
    quietly("in", "out/")
    assert_same_embeddings("out", model, trust_remote_code=True)


def test_peft_with_a_second_adapter():
    config = peft.LoraConfig(r=2, target_modules=["q_proj", "v_proj"], init_lora_weights=False)
    llama().save_pretrained("base")
    base = lambda: transformers.AutoModelForCausalLM.from_pretrained("base")  # noqa: E731
    model = peft.get_peft_model(base(), config)
    model.add_adapter("second", config)
    model.save_pretrained("in", safe_serialization=False)
    quietly("in", "out/")
    assert "adapter_model.safetensors" in files_in("out") and "adapter_model.bin" not in files_in("out")
    for name, folder in (("default", "out"), ("second", "out/second")):
        model.set_adapter(name)
        torch.testing.assert_close(
            peft.PeftModel.from_pretrained(base(), folder)(TOKENS).logits, model(TOKENS).logits
        )


def test_timm_gets_one_file():
    model = timm.create_model("test_vit")
    timm.models._hub.save_for_hf(model, "in", safe_serialization=False)
    assert messages(convert("in", "out/", "--max-shard-size", "100KB"), "changed")
    assert files_in("out") == ["config.json", "model.safetensors"]
    assert_same_weights(timm.create_model("local-dir:out", pretrained=True), model)


@pytest.mark.parametrize(
    ("config", "read", "written"),
    [
        (
            'open_clip_config.json {"model_cfg": {}}',
            "open_clip_pytorch_model.bin",
            "open_clip_model.safetensors",
        ),
        ('params.json {"n_layers": 1}', "consolidated.00.pth", "consolidated.00.pth"),
    ],
)
def test_open_clip_and_meta(config, read, written):
    name, text = config.split(" ", 1)
    Path("in").mkdir()
    Path("in", name).write_text(text)
    Path("in/tokenizer.model").write_text("pieces")
    torch.save({"a.weight": torch.ones(2)}, f"in/{read}")
    for source in ("in", f"in/{read}"):
        quietly(source, "out/", "--dtype", "float16")
        assert files_in("out") == sorted([name, "tokenizer.model", written])
    load = torch.load if written.endswith(".pth") else load_file
    torch.testing.assert_close(load(f"out/{written}"), {"a.weight": torch.ones(2).half()})


@pytest.mark.parametrize("name", ["named.safetensors", "weights/named.safetensors"])
def test_a_config_that_names_its_weights(name):
    llama().save_pretrained("in")
    wanted = llama()
    Path("in", name).parent.mkdir(exist_ok=True)
    save_file(wanted.state_dict(), f"in/{name}")
    patch_json("in/config.json", transformers_weights=name)
    Path("in/config.json").chmod(0o640)
    said = quietly("in", "out/")
    assert {"path": "config.json", "action": "rewritten", "reason": "follows_tensors"} in said["folder_files"]
    assert files_in("out") == files_in("in", without="named")
    assert Path("out/config.json").stat().st_mode & 0o777 == 0o640
    assert_same_weights(load_whole(transformers.AutoModelForCausalLM, "out"), wanted)


def test_weights_of_another_framework_stop():
    llama().save_pretrained("in")
    convert("in", "flax_model.msgpack")
    Path("in/model.safetensors").unlink()
    shutil.move("flax_model.msgpack", "in")
    assert "flax_model.msgpack" in messages(convert("in", "out/", status=1), "config")


OWN_CODE = {
    "modeling_toy.py": """
import os
import torch
import transformers
from .toy_layers import scaled

class Toy(transformers.LlamaForCausalLM):
    def forward(self, tokens):
        scale = torch.load(os.path.join(self.name_or_path, "assets", "scale.pt"))  # not "notes.txt"
        return scaled(super().forward(tokens).logits, scale)
""",
    "toy_layers.py": "def scaled(x, scale):\n    return x * scale\n",
}


@pytest.mark.parametrize("source", ["in", "in/model.safetensors"])
def test_own_code_and_what_it_loads(source, here, monkeypatch):
    monkeypatch.setattr(transformers.dynamic_module_utils, "HF_MODULES_CACHE", str(here / "modules"))
    model = llama()
    model.save_pretrained("in")
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0, "?": 1}, "?"))
    )
    tokenizer.chat_template = {"default": "plain", "tool_use": "with tools"}
    tokenizer.save_pretrained("in")
    patch_json(
        "in/config.json", auto_map={"AutoModelForCausalLM": "modeling_toy.Toy"}, train_file="notes.txt"
    )
    Path("in/assets").mkdir()
    torch.save(torch.tensor(3.0), "in/assets/scale.pt")
    for name, text in OWN_CODE.items():
        Path("in", name).write_text(text)
    own = files_in("in")
    for name in ("notes.txt", "train.py", "os.py", "assets/photo.png", "desktop_config.json"):
        Path("in", name).write_text("private")

    quietly(source, "out/")
    assert files_in("out") == (files_in("in") if source == "in" else own)
    loaded = transformers.AutoModelForCausalLM.from_pretrained("out", trust_remote_code=True)
    torch.testing.assert_close(loaded(TOKENS), 3 * model(TOKENS).logits)
    assert transformers.AutoTokenizer.from_pretrained("out").chat_template == tokenizer.chat_template


@pytest.mark.parametrize("source", ["in", "in/model.safetensors"])
def test_language_adapters_are_no_copies(source):
    convolutions = {
        "conv_dim": (8,),
        "conv_stride": (2,),
        "conv_kernel": (3,),
        "num_conv_pos_embedding_groups": 2,
    }
    config = transformers.Wav2Vec2Config(
        adapter_attn_dim=4, do_stable_layer_norm=True, **convolutions, **LAYERS
    )
    model = transformers.Wav2Vec2ForCTC(config)
    model.save_pretrained("in")
    adapter = {key: torch.randn_like(tensor) for key, tensor in model._get_adapters().items()}
    save_file(adapter, "in/adapter.fra.safetensors")
    quietly(source, "out/")
    loaded = transformers.Wav2Vec2ForCTC.from_pretrained("out", target_lang="fra")
    torch.testing.assert_close(loaded.lm_head.weight, adapter["lm_head.weight"])
