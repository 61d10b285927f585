"""`.pt2` files as checkpoints, and their graphs as the interpreter runs them. Eager torch judges."""

import io
import json
import zipfile
from pathlib import Path
from typing import NamedTuple

import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from support import assert_same_bits, convert, listing, refusal, report, run
from torch import Tensor, nn

pytestmark = pytest.mark.usefixtures("one_thread", "here")


def exported(model, path, *args, kwargs=None, **options):
    copies = torch.utils._pytree.tree_map_only(Tensor, torch.clone, (args, kwargs or {}))
    torch.export.save(torch.export.export(model, *copies, **options), path)
    return path


def outputs_of(path, *options):
    run("label", "--teacher", path, "-o", "out.safetensors", "--force", *options)
    stored = load_file("out.safetensors")
    return {key[len("target/") :]: value for key, value in stored.items() if key.startswith("target")}


def assert_same_outputs(found, wanted):
    assert found.keys() == wanted.keys()
    for name, value in wanted.items():
        assert found[name].shape == value.shape and torch.equal(found[name], value), name


def rewritten(path, member, change):
    """Changes the one member whose name ends so; None leaves it out."""
    with zipfile.ZipFile(path) as old:
        members = {name: old.read(name) for name in old.namelist()}
    (name,) = (name for name in members if name.endswith(member))
    members[name] = change(members[name])
    with zipfile.ZipFile("changed.pt2", "w") as new:
        for name, content in members.items():
            if content is not None:
                new.writestr(name, content)
    return "changed.pt2"


def with_json(path, member, edit):
    def change(text):
        document = json.loads(text)
        edit(document)
        return json.dumps(document)

    return rewritten(path, member, change)


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(9, 4)
        self.head = nn.Linear(4, 9)
        self.head.weight = self.table.weight
        self.turned = nn.Parameter(torch.randn(5, 4)[1:].t())
        self.register_buffer("scale", torch.rand(4, dtype=torch.bfloat16))
        self.register_buffer("shift", torch.rand(4), persistent=False)
        self.constant = torch.rand(4)

    def forward(self, ids):
        return self.head((self.table(ids) * self.scale + self.shift + self.constant) @ self.turned)


@pytest.fixture
def tied():
    torch.manual_seed(0)
    model, ids = Tied(), torch.arange(6).view(2, 3)
    exported(model, "tied.pt2", ids)
    return model, ids


def assert_holds(path, model, ids):
    convert(path, "state.pt")
    state = torch.load("state.pt")
    assert state.keys() == model.state_dict().keys()
    for key, tensor in model.state_dict().items():
        assert_same_bits(state[key], tensor)
    assert state["head.weight"].data_ptr() == state["table.weight"].data_ptr()
    torch.testing.assert_close(outputs_of(path), {"": model(ids)})


def test_an_archive_is_its_state_dict(tied):
    assert report("inspect", "tied.pt2")["format"] == "pt2"
    assert_holds("tied.pt2", *tied)


def test_so_is_one_in_the_layout_that_pickles_its_weights(tied):
    model, ids = tied
    with zipfile.ZipFile("tied.pt2") as new, zipfile.ZipFile("old.pt2", "w") as old:
        for name in new.namelist():
            if "/weights/" not in name and "/constants/" not in name:
                old.writestr(name, new.read(name))
        constants = {"shift": model.shift, "constant": model.constant}
        for kind, tensors in {"weights": model.state_dict(keep_vars=True), "constants": constants}.items():
            torch.save(tensors, pickled := io.BytesIO())
            old.writestr(f"tied/data/{kind}/model.pt", pickled.getvalue())
    assert_holds("old.pt2", model, ids)


def architectures():
    import timm
    import transformers as tf

    ids = torch.randint(3, 50, (2, 7))
    image = torch.randn(2, 3, 32, 32)
    size = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2}
    decoder = size | {"vocab_size": 50, "num_key_value_heads": 1, "use_cache": False}
    experts = {"num_local_experts": 3, "experts_implementation": "batched_mm"}
    t5 = tf.T5Config(vocab_size=50, d_model=16, d_kv=8, d_ff=24, num_layers=1, num_heads=2, use_cache=False)
    gpt2 = tf.GPT2Config(vocab_size=50, n_embd=16, n_layer=1, n_head=2, use_cache=False)
    return {
        "llama": lambda: (tf.LlamaForCausalLM(tf.LlamaConfig(**decoder)).bfloat16(), {"input_ids": ids}),
        "mixtral": lambda: (
            tf.MixtralForCausalLM(tf.MixtralConfig(**decoder, **experts)),
            {"input_ids": ids},
        ),
        "gpt2": lambda: (tf.GPT2LMHeadModel(gpt2), {"input_ids": ids}),
        "t5": lambda: (tf.T5Model(t5), {"input_ids": ids, "decoder_input_ids": ids[:, :4].clone()}),
        "resnet": lambda: (timm.create_model("test_resnet", num_classes=5), {"x": image}),
        "swin": lambda: (
            timm.models.SwinTransformer(32, embed_dim=8, depths=(2,), num_heads=(2,), window_size=4),
            {"x": image},
        ),
    }


@pytest.mark.parametrize("name", ["llama", "mixtral", "gpt2", "t5", "resnet", "swin"])
def test_real_architectures_give_eager_torchs_very_bits(name):
    torch.manual_seed(0)
    model, inputs = architectures()[name]()
    exported(model.eval().requires_grad_(False), "model.pt2", kwargs=inputs)
    wanted = model(**inputs)
    assert_same_outputs(outputs_of("model.pt2"), {"": wanted} if isinstance(wanted, Tensor) else dict(wanted))


def assigns_to_a_column(x):
    y = x * 2
    earlier, copy = y[1:], y + 0
    y[:, 0] = x[:, 1]
    return earlier, copy, y


def writes_through_a_chain(x):
    y = x.clone()
    other = y.t()
    y.view(2, 2, 6).transpose(0, 2)[1:4].unsqueeze(0).mul_(3).add_(1)
    y.diagonal().zero_()
    return y, other, x


def writes_to_one_of_several_views(x):
    y = x + 1
    a, b, c = y.split([1, 2, 3], dim=1)
    b.neg_()
    y.unbind(0)[2].fill_(7)
    return a, b, c, y


def writes_to_a_reshape(x):
    shared, copied = x + 1, x + 2
    shared.reshape(-1).relu_()
    flat = copied.t().reshape(-1).relu_()
    tight = copied.t().contiguous().mul_(5)
    copied[0] = 0
    return shared, copied, flat, tight


def writes_to_what_may_be_the_input(x):
    y = x + 1
    F.dropout(y, 0.5, training=False).add_(1)
    y.to(torch.float32).mul_(2)
    wide = y.to(torch.float64).mul_(3)
    y.detach().sub_(5)
    return y, wide


def keeps_the_dtype_of_its_target(x):
    return x.half().add_(x), x.clone().gt_(0), (x * 9).int().mul_(2), x.abs().pow_(2)


def writes_to_its_input(x):
    row, wide = x[0], x[:1].expand(3, 6)
    x.add_(1)
    x[x > 1] = 0
    return row * 1, wide * 1, x.clone().unsqueeze_(0).transpose_(1, 2).add_(1)


def writes_to_the_parts_of_complex_numbers(x):
    y = torch.complex(x, x + 1) * 2j
    torch.view_as_real(y)[..., 1] *= 3
    return (y.real * 1, y.imag * 1)


def routes_to_experts(x):
    out = torch.zeros_like(x)
    choice = x.argmax(1) % 2
    for expert in range(3):
        (rows,) = torch.where(choice == expert)
        out.index_add_(0, rows, x[rows] * (expert + 2) + rows.shape[0] // 2)
    return out, x.new_ones(2) * (x > 0).sum().item()


def leaves_gradients_and_autocast(x):
    with torch.no_grad():
        y = x.sin()
        y[0] = float("-inf")
    with torch.autocast("cpu", enabled=False):
        z = y.exp() @ x.t()
    return y, z


def autocasts(x):
    with torch.autocast("cpu", torch.bfloat16):
        low = F.layer_norm(x @ x.t(), [4], x[0, :4])
        with torch.autocast("cpu", enabled=False):
            full = x @ x.t()
        full.addmm_(x, x.t())
        with torch.autocast("cpu", torch.float16):
            half = torch.einsum("ij,kj->ik", x, x)
    return low, full, half, x @ x.t()


@pytest.mark.parametrize(
    "function",
    [
        assigns_to_a_column,
        writes_through_a_chain,
        writes_to_one_of_several_views,
        writes_to_a_reshape,
        writes_to_what_may_be_the_input,
        keeps_the_dtype_of_its_target,
        writes_to_its_input,
        writes_to_the_parts_of_complex_numbers,
        routes_to_experts,
        leaves_gradients_and_autocast,
        autocasts,
    ],
)
def test_small_programs_give_eager_torchs_very_bits(function):
    x = torch.randn(4, 6, generator=torch.Generator().manual_seed(1))
    exported(Function(function), "model.pt2", x)
    assert_same_outputs(outputs_of("model.pt2"), {str(i): y for i, y in enumerate(function(x.clone()))})


class Branching(nn.Module):
    """One branch fails on the other's inputs, and they give different shapes."""

    def __init__(self):
        super().__init__()
        self.near, self.far = nn.Linear(6, 3), nn.Embedding(9, 3)
        self.register_buffer("mode", torch.tensor(1.0))

    def forward(self, x):
        def small(x):
            return torch.cond(x.sum() > 0, lambda x: self.far(x.abs().long()).sum(1), self.near, (x,))

        y = torch.cond(x.abs().max() < 9, small, lambda x: self.near(x).relu_(), (x,))
        z = torch.cond(x.shape[0] > 3, lambda y: y[:2] + 1, torch.sin, (y,))
        return y, z, torch.cond(self.mode > 0, torch.exp, torch.neg, (self.near.bias,))


@pytest.mark.parametrize("decomposed", [False, True])
def test_cond_runs_the_branch_that_each_input_takes(decomposed):
    model, x = Branching(), torch.rand(5, 6) * 5
    program = torch.export.export(model, (x,), dynamic_shapes=[{0: torch.export.Dim("batch")}])
    torch.export.save(program.run_decompositions() if decomposed else program, "model.pt2")
    for inputs in (x, -x, x[:3] * 100):
        save_file({"x": inputs}, "x.safetensors")
        found = outputs_of("model.pt2", "--input", "x.safetensors")
        torch.testing.assert_close(found, {str(i): y for i, y in enumerate(program.module()(inputs))})


def test_a_branch_must_not_change_what_is_outside_it():
    exported(
        Function(lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))), "model.pt2", torch.ones(2)
    )

    def make_it_write(program):
        cond = next(node for node in nodes_of(program) if node["target"].endswith("cond"))
        cond["inputs"][2]["arg"]["as_graph"]["graph"]["nodes"][0]["target"] = "torch.ops.aten.cos_.default"

    assert "changes a tensor from outside it" in refusal_of(
        with_json("model.pt2", "model.json", make_it_write)
    )


class Caching(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(6)
        self.register_buffer("cache", torch.ones(2, 5, 6))

    def forward(self, x):
        self.cache[:, 2].add_(F.dropout(self.norm(x), 0.5, self.training))
        return self.cache.sum(1)


@pytest.mark.parametrize("decomposed", [False, True])
def test_a_model_evaluates_and_its_buffers_last_one_batch(decomposed):
    model, x = Caching(), torch.randn(5, 6)
    program = torch.export.export(model.train(not decomposed), (x[:2],))
    torch.export.save(program.run_decompositions() if decomposed else program, "model.pt2")
    save_file({"x": x}, "x.safetensors")
    found = outputs_of("model.pt2", "--input", "x.safetensors")[""]
    torch.testing.assert_close(found, 5 + model.eval().norm(x))


class Answer(NamedTuple):
    total: Tensor
    parts: dict


class Structured(nn.Module):
    def forward(self, x, pair, scale, *, named):
        flat = x.reshape(x.shape[0], x.shape[1] // 2, -1).sum(1)
        return Answer(flat * scale, {"sum": [pair[0] + pair[1], None], "shifted": named["shift"] + 1})


def test_nested_inputs_and_outputs_and_sizes_that_vary():
    torch.utils._pytree._register_namedtuple(Answer, serialized_type_name="Answer")

    def inputs(batch, width):
        x, a, b, shift = torch.randn(batch, width), *(torch.randn(batch) for _ in range(3))
        save_file({"x": x, "pair/0": a, "pair/1": b, "named/shift": shift}, "in.safetensors")
        return (x, (a, b), 3), {"named": {"shift": shift}}

    batch, half = torch.export.Dim("batch", max=4), torch.export.Dim("half", max=8)
    sizes = [{0: batch, 1: 2 * half}, ({0: batch}, {0: batch}), None, {"shift": {0: batch}}]
    args, kwargs = inputs(3, 4)
    exported(Structured(), "model.pt2", *args, kwargs=kwargs, dynamic_shapes=sizes)
    args, kwargs = inputs(9, 10)
    total, parts = Structured()(*args, **kwargs)
    wanted = {"total": total, "parts/sum/0": parts["sum"][0], "parts/shifted": parts["shifted"]}
    assert_same_outputs(outputs_of("model.pt2", "--input", "in.safetensors"), wanted)


def test_a_size_that_the_graph_was_not_exported_for_is_refused():
    long = torch.export.Dim("long", min=4, max=8)
    exported(Function(torch.sin), "model.pt2", torch.randn(2, 5, 3), dynamic_shapes=[{1: long}])
    for shape, cause in {
        "2,9,3": "a size of at most 8 on axis 1 of 'x'",
        "2,3,3": "a size of at least 4",
        "2,5,4": "exported for float32 [2, any, 3] as 'x', and is given float32 [2, 5, 4]",
    }.items():
        assert cause in refusal("label", "--teacher", "model.pt2", "--input-shape", shape, "-o", "o.npz")


class Large(nn.Module):
    """Each matrix is just large enough to be read in parts."""

    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(4200, 1024)
        self.bias = nn.Parameter(torch.randn(4200))
        self.small = nn.ParameterList(torch.randn(3, 4) for _ in range(2))

    def forward(self, ids):
        weight = self.table.weight
        x = self.table(ids)
        y = F.linear(x, weight, self.bias) / 32
        experts = weight.view(2, 2100, 1024)[ids[0] % 2]
        joined = torch.cat([torch.stack(list(self.small), 1), self.small[0].view(3, 1, 4)], 1)
        return {
            "linear": y,
            "behind a transpose": x @ weight.t() / 32,
            "summed over rows": torch.addmm(x[0, 0], y[0], weight) / 32,
            "rows": weight[ids - 9] + weight[-4:-1][1] + weight.index_select(0, ids[0]),
            "experts": torch.bmm(experts, x[0].unsqueeze(-1)) / 32,
            "experts on the right": torch.bmm(y[0, :, None, :2100], experts) / 32,
            "joined": joined[1:] * 1,
        }


def test_large_weights_are_read_in_parts():
    model, ids = Large().requires_grad_(False), torch.tensor([[4199, 0, 7], [7, 2048, 5]])
    torch.testing.assert_close(
        outputs_of(exported(model, "model.pt2", ids)), model(ids), atol=1e-4, rtol=1e-5
    )
    save_file({"ids": ids + 1}, "ids.safetensors")
    cause = refusal("label", "--teacher", "model.pt2", "--input", "ids.safetensors", "-o", "o.npz")
    assert "aten.embedding.default in table: the index 4200 is outside a table of 4200 rows" in cause


def refusal_of(path):
    return refusal("label", "--teacher", path, "-o", "o.npz")


def loops(x):
    return torch.while_loop(lambda x: x.sum() < 50, lambda x: (x.abs() + 1,), (x,))


def writes_to_overlapping_windows(x):
    y = x + 1
    y.unfold(1, 2, 1)[:, 0].zero_()
    return y


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (loops, "higher-order op `while_loop`"),
        (writes_to_overlapping_windows, "writes in place through aten.unfold.default"),
    ],
)
def test_what_would_not_run_as_in_torch_is_refused(function, cause):
    assert cause in refusal_of(exported(Function(function), "model.pt2", torch.randn(3, 3)))


def nodes_of(program):
    return program["graph_module"]["graph"]["nodes"]


def test_only_ops_on_tensors_run(tied):
    Path("numbers").write_bytes(bytes(64))
    reads_file = [
        {"name": "filename", "arg": {"as_string": "numbers"}},
        {"name": "size", "arg": {"as_int": 4}},
    ]
    for target, cause in {
        "torch.ops.aten.from_file.default": "aten.from_file.default is refused",
        "torch.ops.aten._print.default": "is refused",
        "torch.ops.aten.set_.source_Storage": "is refused",
        "torch.ops.aten.nothing.default": "is unknown",
        "torch.ops.mine.kernel.default": "not one of torch's own",
        "os.path.exists": "not one of torch's own",
        "torch.ops.higher_order.cond": "cond does not have two graphs",
    }.items():
        node = {"target": target, "inputs": reads_file}
        path = with_json(
            "tied.pt2", "model.json", lambda program, node=node: nodes_of(program)[0].update(node)
        )
        assert cause in refusal_of(path)
        assert "head.bias" in listing(path)


def test_damage_is_named(tied):
    whole = Path("tied.pt2").read_bytes()
    Path("cut.pt2").write_bytes(whole[: len(whole) // 2])
    assert "cut.pt2: " in refusal("inspect", "cut.pt2")
    Path("flipped.pt2").write_bytes(whole.replace(b"aten.add.Tensor", b"aten.sub.Tensor"))
    assert "model.json does not match its checksum" in refusal_of("flipped.pt2")
    bias = tied[0].head.bias.detach().numpy().tobytes()
    Path("flipped.pt2").write_bytes(whole.replace(bias, bias[::-1]))
    assert (
        report("label", "--teacher", "flipped.pt2", "-o", "o.npz", status=1)["problems"][0]["kind"]
        == "checksum"
    )

    def bias_of(weights):
        return weights["config"]["head.bias"]

    for member, edit, cause in [
        ("model.json", lambda p: nodes_of(p).reverse(), "is used before it is made"),
        ("model.json", lambda p: nodes_of(p).append(nodes_of(p)[0]), "is made twice"),
        ("model.json", lambda p: p["schema_version"].update(major=9), "schema 9"),
        ("model.json", lambda p: nodes_of(p)[0]["inputs"].pop(), "`indices` is missing"),
        ("model.json", lambda p: nodes_of(p)[-1]["inputs"][2].update(name="new"), "does not know"),
        ("model.json", lambda p: nodes_of(p)[-1]["inputs"][2].update(arg={"as_string": ""}), "`bias` is no"),
        ("weights_config.json", lambda w: w["config"].pop("head.bias"), "reads head.bias"),
        ("weights_config.json", lambda w: bias_of(w).update(path_name="absent"), "absent"),
        (
            "weights_config.json",
            lambda w: bias_of(w)["tensor_meta"].update(sizes=[{"as_int": 99}]),
            "head.bias",
        ),
    ]:
        assert cause in refusal_of(with_json("tied.pt2", member, edit))
    assert "invalid JSON" in refusal_of(rewritten("tied.pt2", "model.json", lambda text: text[:-9]))
    assert "no exported graph" in refusal_of(rewritten("tied.pt2", "model.json", lambda text: None))


def test_without_example_inputs_they_are_made_from_the_shapes(tied):
    found = outputs_of(rewritten("tied.pt2", "sample_inputs/model.pt", lambda content: b""))
    ids = load_file("out.safetensors")["input"]
    assert ids.shape == (2, 3) and ids.max() > 1
    torch.testing.assert_close(found, {"": tied[0](ids)})
