"""Folders, library names and FILE.py:NAME as models, judged by their libraries; the cache; stored traces."""

import json
import os
import py_compile
import runpy
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import diffusers
import pytest
import timm
import torch
import transformers
from safetensors.torch import load_file, save_file
from support import BIN, PROJECT, listing, refusal, report, run
from warm_python import serving

pytestmark = pytest.mark.usefixtures("here", "one_thread", "own_cache")

LAYERS = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 24}
TEXT = {**LAYERS, "vocab_size": 50}
IMAGE = {**LAYERS, "image_size": 16, "patch_size": 8}


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("python")) as launcher:
        yield launcher


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_MODULES_CACHE", str(tmp_path / "modules"))
    return tmp_path / "cache/tensorgraft/graphs"


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("import torch\nfrom torch import nn\n" + textwrap.dedent(text))


def saved(model, folder="m"):
    """With no zeros and ones, which would hide a tensor that is read from the wrong key."""
    torch.manual_seed(0)
    with torch.no_grad():
        for tensor in model.parameters():
            tensor.add_(torch.randn_like(tensor) / 10 * tensor.requires_grad)
    if hasattr(model, "save_pretrained"):
        model.save_pretrained(folder)
    else:
        timm.models._hub.save_for_hf(model, folder, safe_serialization=True)
    return model.eval()


def edit_weights(folder, change):
    (path,) = Path(folder).glob("*.safetensors")
    weights = {key: tensor.clone() for key, tensor in load_file(path).items()}
    save_file(change(weights), path, {"format": "pt"})


def edit_config(folder, **fields):
    path = Path(folder, "config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def labelled(python, model, *options):
    """The inputs that were made for a model, and its outputs. A bare one has the name ''."""
    run("label", "--teacher", model, "--python", python, "-o", "labelled.safetensors", "--force", *options)
    found = {"input": {}, "target": {}}
    for key, tensor in load_file("labelled.safetensors").items():
        part, _, name = key.partition("/")
        found[part][name] = tensor.clone()
    return found["input"], found["target"]


def assert_runs_as(python, name, model, *options):
    inputs, outputs = labelled(python, name, *options)
    expected = model(inputs[""]) if "" in inputs else model(**inputs)
    expected = {"": expected} if isinstance(expected, torch.Tensor) else expected
    first = next(iter(expected))
    torch.testing.assert_close(outputs.get(first, outputs.get("")), expected[first], atol=1e-5, rtol=1e-4)
    return inputs, outputs


def agree(python, teacher, student, *options, status=0):
    return report(
        "verify", "--teacher", teacher, "--student", student, "--python", python, *options, status=status
    )


def refused(python, model, *options):
    return refusal("label", "--teacher", model, "--python", python, "-o", "no.safetensors", *options)


def mixtral():
    config = transformers.MixtralConfig(**TEXT, num_key_value_heads=1, num_local_experts=4)
    return transformers.MixtralForCausalLM(config)


def gpt2():
    return transformers.GPT2LMHeadModel(
        transformers.GPT2Config(n_embd=16, n_layer=1, n_head=2, vocab_size=50)
    )


def vit():
    return transformers.ViTForImageClassification(transformers.ViTConfig(**IMAGE))


def t5():
    config = transformers.T5Config(d_model=16, d_kv=8, d_ff=24, num_layers=1, num_heads=2, vocab_size=50)
    return transformers.T5ForConditionalGeneration(config)


def marian():
    sizes = {f"{side}_{name}": 2 for side in ("encoder", "decoder") for name in ("layers", "attention_heads")}
    ids = {"vocab_size": 50, "pad_token_id": 49, "decoder_start_token_id": 49}
    return transformers.MarianMTModel(transformers.MarianConfig(d_model=16, **sizes, **ids))


def clip():
    config = transformers.CLIPConfig(text_config={**TEXT, "eos_token_id": 49}, vision_config=IMAGE)
    return transformers.CLIPModel(config)


def wav2vec2():
    config = transformers.Wav2Vec2Config(**LAYERS, conv_dim=[4] * 7, num_conv_pos_embedding_groups=2)
    return transformers.Wav2Vec2ForCTC(config)


def unet():
    return diffusers.UNet2DConditionModel(
        block_out_channels=(8,),
        norm_num_groups=4,
        layers_per_block=1,
        cross_attention_dim=12,
        attention_head_dim=2,
        down_block_types=("DownBlock2D",),
        up_block_types=("UpBlock2D",),
    )


def vae():
    return diffusers.AutoencoderKL(block_out_channels=(8,), norm_num_groups=4)


def resnet():
    return timm.create_model("test_resnet")


OLD_NAMES = {
    gpt2: {"transformer.": ""},
    wav2vec2: {
        "parametrizations.weight.original0": "weight_g",
        "parametrizations.weight.original1": "weight_v",
    },
    vae: {"to_q": "query", "to_k": "key", "to_v": "value", "to_out.0": "proj_attn"},
}


@pytest.mark.parametrize("build", [mixtral, gpt2, vit, t5, marian, clip, wav2vec2, unet, vae, resnet])
def test_a_folder_runs_as_its_library_loads_it(python, build):
    model = saved(build())
    for new, old in OLD_NAMES.get(build, {}).items():
        edit_weights("m", lambda weights: {key.replace(new, old): one for key, one in weights.items()})  # noqa: B023
    assert_runs_as(python, "m", model)


def test_a_tied_head_that_the_files_hold_apart_is_not_tied(python):
    saved(gpt2())
    edit_weights("m", lambda weights: weights | {"lm_head.weight": torch.randn(50, 16)})
    assert_runs_as(python, "m", transformers.AutoModelForCausalLM.from_pretrained("m"))


def test_a_quantised_folder_runs_decoded(python):
    model = saved(transformers.LlamaForCausalLM(transformers.LlamaConfig(**TEXT)))
    weight = model.model.layers[0].mlp.up_proj.weight
    packed = (weight.detach() * 64).to(torch.float8_e4m3fn)
    weight.data = packed.float() / 64
    key = "model.layers.0.mlp.up_proj.weight"
    edit_weights("m", lambda weights: weights | {key: packed, f"{key}_scale_inv": torch.full((1, 1), 1 / 64)})
    edit_config("m", quantization_config={"quant_method": "fp8", "weight_block_size": [128, 128]})
    assert_runs_as(python, "m", model)


def test_a_folder_with_only_a_config_is_a_student_with_the_keys_that_it_would_save(python):
    saved(mixtral()).config.save_pretrained("bare")
    agree(python, "m", "bare", "--source", "m")
    assert "no weights" in refused(python, "bare")


def save_tokenizer(folder):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "cat", "sat"]
    transformers.BertTokenizer(vocab={word: i for i, word in enumerate(words)}).save_pretrained(folder)


def test_sentence_transformers_pooling_is_part_of_the_model(python):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules as models

    saved(transformers.BertModel(transformers.BertConfig(**TEXT)), "plain")
    save_tokenizer("plain")
    modules = [models.Transformer("plain"), models.Pooling(16, ("lasttoken", "max", "cls", "mean"))]
    model = SentenceTransformer(modules=[*modules, models.Normalize()], device="cpu")
    model.save("m", create_model_card=False)
    _, outputs = labelled(python, "m", "--prompt", "a cat sat")
    torch.testing.assert_close(
        outputs["sentence_embedding"], model.encode(["a cat sat"], convert_to_tensor=True)
    )

    SentenceTransformer(modules=[*modules, models.Dense(64, 4)]).save("dense", create_model_card=False)
    assert "Transformer, Pooling, Dense" in refused(python, "dense")


def test_a_prompt_goes_through_the_tokenizer(python):
    model = saved(transformers.BertForMaskedLM(transformers.BertConfig(**TEXT)))
    save_tokenizer("m")
    inputs, _ = assert_runs_as(python, "m", model, "--prompt", "a cat sat")
    assert [one.tolist() for one in inputs.values()] == [[[2, 5, 6, 7, 3]]]


def test_a_folder_that_is_not_one_whole_model_is_refused(python):
    saved(vit())
    edit_weights("m", lambda weights: {key: one for key, one in weights.items() if key != "classifier.bias"})
    assert "its files lack classifier.bias" in refused(python, "m")
    edit_config("m", intermediate_size=32)
    assert "and its config makes it [32" in refused(python, "m")
    Path("m/adapter_config.json").write_text('{"peft_type": "LORA"}')
    assert "an adapter is no whole model" in refused(python, "m")

    text, image = transformers.LlamaConfig(**TEXT), transformers.CLIPVisionConfig(**IMAGE)
    config = transformers.LlavaConfig(text_config=text, vision_config=image, image_token_id=49)
    saved(transformers.LlavaForConditionalGeneration(config), "both")
    assert "do not reach its model.vision_tower" in refused(python, "both")


def test_a_folders_own_code_runs_only_when_it_is_trusted(python):
    write(
        "m/own.py",
        """
        import transformers
        open("ran", "w").close()

        class Config(transformers.PretrainedConfig):
            model_type = "own"

        class Own(transformers.PreTrainedModel):
            config_class = Config

            def __init__(self, config):
                super().__init__(config)
                self.table = nn.Embedding(config.vocab_size, 4)
                self.post_init()

            def forward(self, input_ids):
                return self.table(input_ids)
        """,
    )
    classes = {"AutoConfig": "own.Config", "AutoModel": "own.Own"}
    config = {"model_type": "own", "architectures": ["Own"], "auto_map": classes, "vocab_size": 30}
    Path("m/config.json").write_text(json.dumps(config))
    table = torch.randn(30, 4)
    save_file({"table.weight": table}, "m/model.safetensors", {"format": "pt"})
    assert "--trust-remote-code" in refused(python, "m")
    assert not Path("ran").exists()
    assert_runs_as(python, "m", lambda input_ids: table[input_ids], "--trust-remote-code")


def test_timm_and_torchvision_build_students_by_name(python):
    saved(resnet())
    agree(python, "m", "timm:test_resnet", "--source", "m")
    assert "did you mean resnet18?" in refused(python, "timm:resnet_18")
    write("v.py", "import torchvision\ndef build(): return torchvision.models.squeezenet1_1()")
    import torchvision

    torch.save(torchvision.models.squeezenet1_1().state_dict(), "v.pth")
    agree(
        python, "v.py:build", "torchvision:squeezenet1_1", "--teacher-weights", "v.pth", "--source", "v.pth"
    )


@pytest.mark.parametrize("example", ["", ", (torch.arange(5)[None], torch.arange(3, 8)[None])"])
def test_arguments_are_bound_whatever_their_names_and_order(python, example):
    saved(t5())
    write(
        "other.py",
        f"""
        import transformers

        class Other(nn.Module):
            def __init__(self):
                super().__init__()
                self.inner = transformers.T5ForConditionalGeneration.from_pretrained("m")

            def forward(self, tgt, src, unused=None):
                return self.inner(input_ids=src, decoder_input_ids=tgt).logits

        def build():
            return Other(){example}
        """,
    )
    agree(python, "m", "other.py:build")


def test_two_files_may_have_neighbours_of_one_name(python):
    for folder, function in (("a", "Tanh"), ("b", "ReLU")):
        write(f"{folder}/layers.py", f"Act = nn.{function}")
        write(
            f"{folder}/model.py",
            "import layers\ndef build(): return nn.Sequential(nn.Linear(3, 4), layers.Act())",
        )
    agree(python, "a/model.py:build", "a/model.py:build")
    agree(python, "a/model.py:build", "b/model.py:build", status=1)


def test_a_files_model_keeps_its_ties_and_may_return_anything(python):
    write(
        "tied.py",
        """
        class Tied(nn.Module):
            def __init__(self):
                super().__init__()
                self.table, self.head = nn.Embedding(9, 4), nn.Linear(4, 9, bias=False)
                self.head.weight = self.table.weight
                self.memory = nn.LSTM(4, 4, batch_first=True)

            def forward(self, ids):
                print("chatter")
                return {"next": torch.distributions.Normal(self.head(self.memory(self.table(ids))[0]), 2.0)}

        def build():
            return Tied().bfloat16().train(), (torch.zeros(1, 6, dtype=torch.long),)
        """,
    )
    scope = {}
    exec(Path("tied.py").read_text(), scope)
    model = scope["build"]()[0].float()
    torch.save({key: one for key, one in model.state_dict().items() if key != "head.weight"}, "w.pth")
    inputs, outputs = labelled(python, "tied.py:build", "--teacher-weights", "w.pth")
    (ids,) = inputs.values()
    assert len(ids.unique()) > 2
    torch.testing.assert_close(outputs["next/loc"], model(ids)["next"].loc)


def test_a_large_student_is_built_without_memory(python):
    write(
        "large.py",
        """
        def small():
            return nn.Linear(2, 2)

        def large():
            layer = nn.Linear(2, 2)
            layer.ballast = layer.tied = held = nn.Parameter(torch.empty(2**28))
            assert held.is_meta and layer.ballast is layer.tied is held
            return layer
        """,
    )
    state = torch.nn.Linear(2, 2).state_dict()
    torch.save(state, "small.pth")
    torch.save(state | {"ballast": torch.zeros(1).expand(2**28)}, "large.pth")
    weights = ["--teacher-weights", "small.pth", "--student-weights", "large.pth"]
    agree(python, "large.py:small", "large.py:large", *weights)


@pytest.mark.parametrize("student", ["other", "timm:test_vit"], ids=["fixed", "resizing"])
def test_a_student_for_another_image_size_has_a_twin_for_the_teachers(python, student):
    """Asks the exporter itself, since only a proof uses the twin."""
    transformers.ViTConfig(**IMAGE, architectures=["ViTModel"]).save_pretrained("other")
    write("t.py", "import timm\ndef build(): return timm.create_model('test_vit', img_size=32)")
    kinds = {"t.py:build": "file", student: "timm" if ":" in student else "transformers folder"}
    plain = {"needs_weights": False, "trust_remote_code": False}
    models = [{"name": name, "kind": kind, **plain} for name, kind in kinds.items()]
    request = {"task": "export", "models": models, "inputs": [], "prompt": "", "seed": 0, "python": python}
    Path("request.json").write_text(json.dumps(request))
    Path("inputs.bin").touch()
    subprocess.run([python, "-B", PROJECT / "resources/export/run.py", Path.cwd()], check=True)
    sizes = [
        [one["shape"][-2] for one in program["tensors"] if "pos" in one["key"] or "input/" in one["key"]]
        for program in json.loads(Path("answer.json").read_text())["programs"]
    ]
    assert sizes == ([[5, 32], [5, 16], [17, 32]] if student == "other" else [[5, 32], [101, 32], [5, 32]])


SKIPPING = """
    class Experts(nn.Module):
        def __init__(self, skips, shift):
            super().__init__()
            torch.manual_seed(0)
            self.table, self.router = nn.Embedding(30, 8), nn.Linear(8, 3)
            self.experts = nn.ModuleList(nn.Linear(8, 8) for _ in range(3))
            self.skips, self.shift = skips, shift

        def forward(self, ids, start_pos):
            x = self.table(ids)[0, start_pos:]
            chosen, y = self.router(x).argmax(-1), torch.zeros_like(x)
            for i, expert in enumerate(self.experts):
                (rows,) = torch.where(chosen == i)
                if self.skips and {}:
                    continue
                y[rows] += expert(x[rows])
                y = y + self.shift
            return y[None]

    def plain(): return Experts(False, 0)
    def skipping(): return Experts(True, 0)
    def counting(): return Experts(True, 1)
    """


@pytest.mark.parametrize(
    "is_idle",
    ["not (chosen == i).any()", "rows.numel() == 0", "torch.bincount(chosen, minlength=3).tolist()[i] == 0"],
)
def test_a_loop_may_skip_idle_experts(python, is_idle):
    write("experts.py", SKIPPING.format(is_idle))
    agree(python, "experts.py:skipping", "experts.py:plain")


def test_a_loop_whose_idle_experts_would_change_the_result_is_not_exported(python):
    write("experts.py", SKIPPING.format("rows.numel() == 0"))
    assert "depends on the values of a tensor at" in refused(python, "experts.py:counting")


def test_failures_say_what_to_do(python):
    write("bad.py", "def lacking(): import no_such_library\ndef broken(): 1 / 0\ndef number(): return 3")
    assert "has no module 'no_such_library'; install it" in refused(python, "bad.py:lacking")
    assert "ZeroDivisionError: division by zero, at" in refused(python, "bad.py:broken")
    assert "should return a torch.nn.Module" in refused(python, "bad.py:number")
    assert "defines no function 'other'" in refused(python, "bad.py:other")
    assert "--python" in refused("./no-python", "bad.py:number")
    assert "ended with status 1" in refused("false", "bad.py:number")
    Path("old").mkdir()
    Path("old/torch.py").write_text("__version__ = '2.7.1+cpu'")
    words = ["label", "--teacher", "bad.py:number", "--python", sys.executable, "-o", "no.safetensors"]
    assert "2.8 or later" in run(*words, status=2, env={**os.environ, "PYTHONPATH": "old"}).stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_child_ends_with_us(number, own_cache):
    Path("slow").write_text("#!/bin/sh\necho $$ > pid.new && mv pid.new pid\nexec sleep 600\n")
    Path("slow").chmod(0o755)
    words = ["label", "--teacher", "timm:resnet18", "--python", "./slow", "-o", "no.safetensors"]
    with subprocess.Popen([BIN / "tensorgraft", *words]) as parent:
        while not Path("pid").exists():
            assert parent.poll() is None
            time.sleep(0.01)
        parent.send_signal(number)
        parent.wait(30)

    def is_running():
        try:
            return Path(f"/proc/{int(Path('pid').read_text())}/stat").read_text().split()[2] != "Z"
        except OSError:
            return False

    deadline = time.monotonic() + 30
    while is_running():
        assert time.monotonic() < deadline
        time.sleep(0.01)
    assert number == signal.SIGKILL or not list(own_cache.iterdir())


def test_a_cached_graph_serves_until_anything_that_it_read_changes(python, own_cache, monkeypatch):
    write("helper.py", "FACTOR = 1")
    write(
        "model.py",
        """
        import os, helper
        from safetensors import safe_open

        def build():
            layer = nn.Linear(1, 1, bias=False)
            factor = helper.FACTOR * int(open("factor").read()) * int(os.environ.get("FACTOR", 1))
            factor *= 7 if os.path.exists("flag") else 1
            layer.weight.data = safe_open("w.safetensors", "pt").get_tensor("w") * factor
            return layer, (torch.tensor([[1.0], [2.0], [4.0]]),)
        """,
    )
    Path("factor").write_text("1")
    save_file({"w": torch.ones(1, 1)}, "w.safetensors")

    def factor_and_starts():
        before = python.starts()
        return labelled(python, "model.py:build")[1][""][0].item(), python.starts() - before

    assert [factor_and_starts(), factor_and_starts()] == [(1, 1), (1, 0)]
    write("helper.py", "FACTOR = 2")
    assert factor_and_starts() == (2, 1)
    Path("factor").write_text("3")
    assert factor_and_starts() == (6, 1)
    monkeypatch.setenv("FACTOR", "5")
    assert factor_and_starts() == (30, 1)
    Path("flag").touch()
    assert factor_and_starts() == (210, 1)
    save_file({"w": -torch.ones(1, 1)}, "w.safetensors")
    assert [factor_and_starts(), factor_and_starts()] == [(-210, 1), (-210, 0)]
    (entry,) = own_cache.iterdir()
    entry.write_bytes(entry.read_bytes()[:-9])
    assert factor_and_starts() == (-210, 1)
    write("helper.py", "import subprocess\nFACTOR = int(subprocess.check_output(['cat', 'factor']))")
    assert [factor_and_starts(), factor_and_starts()] == [(-315, 1), (-315, 1)]


def test_a_cached_graph_follows_a_module_that_was_read_as_bytecode_and_forgotten(python):
    """The second file's `helper` takes the place of the first one's in sys.modules."""
    for name in "ab":
        Path(name).mkdir()
        write(f"{name}/helper/__init__.py", "FACTOR = 1")
        write(
            f"{name}/model.py",
            """
            import helper

            def build():
                layer = nn.Linear(1, 1, bias=False)
                layer.weight.data.fill_(helper.FACTOR)
                return layer, (torch.tensor([[1.0], [2.0], [4.0]]),)
            """,
        )
    py_compile.compile("a/helper/__init__.py")
    verify = ("verify", "--teacher", "a/model.py:build", "--student", "b/model.py:build", "--python", python)
    run(*verify)
    before = python.starts()
    run(*verify)
    assert python.starts() == before
    write("a/helper/__init__.py", "FACTOR = 20")
    run(*verify, status=1)


def test_a_folders_cached_graph_follows_its_config_and_reads_its_present_weights(python):
    saved(vit())
    labelled(python, "m")
    before = python.starts()
    edit_weights("m", lambda weights: {key: one * 2 for key, one in weights.items()})
    assert_runs_as(python, "m", transformers.AutoModelForImageClassification.from_pretrained("m"))
    assert python.starts() == before
    edit_config("m", hidden_act="relu")
    assert_runs_as(python, "m", transformers.AutoModelForImageClassification.from_pretrained("m"))


def test_the_cache_drops_what_was_used_longest_ago(python, own_cache):
    own_cache.mkdir(parents=True)
    for age, name in enumerate(["recent", "older"]):
        with open(own_cache / name, "wb") as file:
            file.truncate(3 * 10**9)
        os.utime(own_cache / name, (1000 - age, 1000 - age))
    write("net.py", "def build(): return nn.Linear(3, 4)")
    labelled(python, "net.py:build")
    names = [path.name for path in own_cache.iterdir()]
    assert len(names) == 2 and "recent" in names and "older" not in names


def test_cond_in_a_models_code(python):
    write(
        "net.py",
        """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                torch.manual_seed(0)
                self.table, self.dense = nn.Embedding(9, 3), nn.Linear(5, 3)

            def forward(self, x):
                looked_up = lambda x: self.table(x.long()).sum(1)
                return torch.cond(x.min() >= 0, looked_up, lambda x: self.dense(x), (x,))
        """,
    )
    model = runpy.run_path("net.py")["Net"]()
    x = torch.rand(4, 5) * 8 * torch.tensor([[1], [1], [-1], [-1]])
    save_file({"x": x}, "x.safetensors")
    wanted = torch.cat([model.table(x[:2].long()).sum(1), model.dense(x[2:])])
    _, found = labelled(python, "net.py:Net", "--input", "x.safetensors", "--batch-size", 2)
    torch.testing.assert_close(found[""], wanted)


def record(python, model):
    return report("record", model, "-o", "trace.safetensors", "--python", python, "--force")


def graph_of_trace():
    return json.loads(load_file("trace.safetensors")["graph"].numpy().tobytes())


def weights_of_trace():
    return {key[8:]: one for key, one in load_file("trace.safetensors").items() if key.startswith("weights/")}


def test_a_model_that_cannot_be_exported_teaches_as_a_trace(python):
    write(
        "branching.py",
        """
        class Net(nn.Module):
            def __init__(self, branches):
                super().__init__()
                torch.manual_seed(0)
                self.first, self.second, self.branches = nn.Linear(5, 6), nn.Linear(6, 3), branches

            def forward(self, x):
                y = self.first(x)
                y[:, :2].relu_()
                if self.branches and y.abs().sum() < 0:
                    y = -y
                return self.second(y)

        def teacher(): return Net(True)
        def student(): return Net(False)
        """,
    )
    assert "tensorgraft record" in refused(python, "branching.py:teacher")
    assert record(python, "branching.py:teacher")["runs"] >= 3
    linears = [node["module"] for node in graph_of_trace()["nodes"] if node["op"] == "aten.linear.default"]
    assert linears == ["first", "second"]
    agree(python, "trace.safetensors", "branching.py:student")
    weights = weights_of_trace()
    save_file(weights | {"second.bias": weights["second.bias"].flip(0)}, "wrong.safetensors")
    agree(
        python,
        "trace.safetensors",
        "branching.py:student",
        "--student-weights",
        "wrong.safetensors",
        status=1,
    )


def test_a_folder_is_recorded_under_its_keys_on_disk(python):
    saved(mixtral())
    record(python, "m")
    assert weights_of_trace().keys() == listing("m").keys()
    agree(python, "trace.safetensors", "m")


JAX_MODELS = {
    "params/Conv_0/kernel params/Conv_0/bias params/Dense_0/kernel params/Dense_0/bias": """
        import flax.linen, jax

        class Net(flax.linen.Module):
            @flax.linen.compact
            def __call__(self, image):
                return flax.linen.Dense(5)(jax.nn.relu(flax.linen.Conv(4, (3, 3))(image)).mean((1, 2)))

        def build():
            image = jax.numpy.ones((1, 8, 8, 3))
            return Net(), Net().init(jax.random.key(0), image), (image,)
        """,
    "conv/kernel conv/bias dense/kernel dense/bias": """
        import jax
        from flax import nnx

        class Net(nnx.Module):
            def __init__(self, rngs):
                self.conv, self.dense = nnx.Conv(3, 4, (3, 3), rngs=rngs), nnx.Linear(4, 5, rngs=rngs)
                self.drop = nnx.Dropout(0.5, rngs=rngs)

            def __call__(self, image):
                return self.dense(self.drop(jax.nn.relu(self.conv(image))).mean((1, 2)))

        def build():
            return Net(nnx.Rngs(0)), (jax.numpy.ones((1, 8, 8, 3)),)
        """,
    "layers/conv2d/vars/0 layers/conv2d/vars/1 layers/dense/vars/0 layers/dense/vars/1": """
        import keras, numpy
        from keras import layers

        def build():
            conv = layers.Conv2D(4, 3, padding="same", activation="relu", name="stem")
            model = keras.Sequential([conv, layers.Dropout(0.5), layers.GlobalAvgPool2D(), layers.Dense(5)])
            return model, (numpy.ones((1, 8, 8, 3)),)
        """,
}


@pytest.mark.parametrize("keys", JAX_MODELS, ids=["linen", "nnx", "keras"])
def test_jax_and_keras_teach_a_student_with_channels_first(python, keys):
    write("theirs.py", JAX_MODELS[keys])
    record(python, "theirs.py:build")
    ops = [node["op"] for node in graph_of_trace()["nodes"]]
    assert (
        ops.index("aten.convolution.default")
        < ops.index("aten.relu.default")
        < ops.index("aten.matmul.default")
    )
    weights = weights_of_trace()
    conv, conv_bias, dense, dense_bias = (weights[key] for key in keys.split())
    ported = {
        "0.weight": conv.permute(3, 2, 0, 1),
        "0.bias": conv_bias,
        "4.weight": dense.T,
        "4.bias": dense_bias,
    }
    torch.save(ported, "ported.pth")
    layers = (
        "nn.Conv2d(3, 4, 3, padding=1), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 5)"
    )
    write("mine.py", f"def build(): return nn.Sequential({layers})")
    agree(python, "trace.safetensors", "mine.py:build", "--student-weights", "ported.pth")


def test_a_scan_is_recorded_step_by_step(python):
    write(
        "scanned.py",
        """
        import jax, numpy

        def apply(variables, x):
            def step(carry, weight):
                return jax.nn.gelu(carry @ weight), carry.sum(-1)
            return jax.lax.scan(jax.checkpoint(step), x, variables["stack"], reverse=True)

        def build():
            random = numpy.random.default_rng(0)
            return apply, {"stack": random.normal(size=(3, 4, 4)) / 2}, (random.normal(size=(2, 4)),)
        """,
    )
    record(python, "scanned.py:build")
    graph, stored = graph_of_trace(), load_file("trace.safetensors")
    assert [node["op"] for node in graph["nodes"]].count("aten.matmul.default") == 3
    x, last, sums = (stored[f"runs/2/{port['value']}"] for port in graph["inputs"] + graph["outputs"])
    for step in (2, 1, 0):
        torch.testing.assert_close(sums[step], x.sum(-1))
        x = torch.nn.functional.gelu(x @ stored["weights/stack"][step].float(), approximate="tanh")
    torch.testing.assert_close(last, x, atol=1e-4, rtol=1e-4)


def test_a_damaged_trace_is_refused(python):
    write("net.py", "def build(): return nn.Linear(3, 4)")
    record(python, "net.py:build")
    graph = graph_of_trace()
    graph["nodes"][0]["arguments"]["input"]["value"] = 10**6
    tensors = {key: one.clone() for key, one in load_file("trace.safetensors").items()}
    tensors["graph"] = torch.tensor(list(json.dumps(graph).encode()), dtype=torch.uint8)
    save_file(tensors, "damaged.safetensors", {"tensorgraft_trace": "1"})
    assert "damaged.safetensors: 1000000 is not between" in refused(python, "damaged.safetensors")
