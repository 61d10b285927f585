"""Layouts that `tensorgraft match` knows, judged by the outputs of the libraries that load the result."""

from collections import OrderedDict
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from safetensors.torch import load_file, save_file
from support import convert, report
from torch import nn

pytestmark = pytest.mark.usefixtures("here", "one_thread")

STEPS = torch.randn(2, 3, 5, generator=torch.Generator().manual_seed(0))
PICTURE = torch.randn(1, 3, 4, 4, generator=torch.Generator().manual_seed(0))


def moved(source, target, *options):
    """Matches and converts by the unedited recipe. Returns the output, and the doubtful links by key."""
    found = report("match", source, target, "-o", "r.yaml", "--force", "--allow", "doubt", *options)
    doubtful = {link["to"]: link for link in found["links"] if link["confidence"] != "sure"}
    assert not found["missing"]
    assert bool(found["doubts"]) == bool(doubtful)
    output = "out/" if Path(target).is_dir() else "out" + "".join(Path(target).suffixes)
    convert(source, output, "--recipe", "r.yaml", "--target", target, *["--allow", "doubt"] * bool(doubtful))
    return output, doubtful


def alternatives(link):
    return [other for doubt in link["doubts"] for other in doubt["alternatives"]]


def mended(source, target, doubtful, choose, **params):
    """Converts with the first alternative of each doubtful link that `choose` accepts."""
    recipe = yaml.safe_load(Path("r.yaml").read_text())
    for link in doubtful.values():
        for other in [other for other in alternatives(link) if choose(other)][:1]:
            recipe["rules"][link["rule"]]["ops"] = other["ops"]
    Path("mended.yaml").write_text(yaml.safe_dump(recipe | {"params": params}, sort_keys=False))
    output = "mended/" if Path(target).is_dir() else "mended" + Path(target).suffix
    convert(source, output, "--recipe", "mended.yaml", "--target", target, "--allow", "doubt")
    return output


def saved(module, path):
    if path.endswith(".pt"):
        torch.save(module.state_dict(), path)
    else:
        save_file({key: value.contiguous() for key, value in module.state_dict().items()}, path)
    return path


def loaded(module, path):
    module.load_state_dict(torch.load(path) if path.endswith(".pt") else load_file(path))
    return module


def trained(module):
    with torch.no_grad():
        for parameter in module.parameters():
            parameter.add_(torch.randn_like(parameter) * 0.2)
    return module.eval()


def agree(a, b):
    a, b = (x.detach().numpy() if torch.is_tensor(x) else np.asarray(x) for x in (a, b))
    return a.shape == b.shape and np.allclose(a, b, atol=2e-5)


def both_ways(build, suffix, other, run, doubts=0):
    """`other` is a model of another library, with `save`, `load` and `randomise`."""
    source = trained(build())
    output, doubtful = moved(saved(source, "a" + suffix), other.save("b"))
    other.load(output)
    assert agree(other(), run(source)) and len(doubtful) == doubts, doubtful
    other.randomise()
    output, doubtful = moved(other.save("b"), saved(build(), "a" + suffix))
    assert agree(other(), run(loaded(build(), output))) and bool(doubtful) == bool(doubts), doubtful


class InKeras:
    def __init__(self, example, layers, suffix=".weights.h5"):
        import keras

        self.example, self.suffix = example.numpy(), suffix
        self.model = keras.Sequential([keras.Input(example.shape[1:]), *layers(keras.layers)])

    def __call__(self):
        return self.model.predict_on_batch(self.example)

    def save(self, stem):
        (self.model.save if self.suffix == ".h5" else self.model.save_weights)(stem + self.suffix)
        return stem + self.suffix

    def load(self, path):
        self.model.load_weights(path)

    def randomise(self):
        self.model.set_weights([torch.randn(w.shape).numpy() * 0.4 for w in self.model.get_weights()])


class InFlax:
    """`shapes` is a tree of the parameters, and `apply` runs the model on one like it."""

    def __init__(self, shapes, apply):
        import jax

        self.tree, self.apply = shapes, jax.jit(apply)
        self.randomise()

    def __call__(self):
        return self.apply(self.tree)

    def save(self, stem):
        from flax import serialization

        Path(stem + ".msgpack").write_bytes(serialization.to_bytes(self.tree))
        return stem + ".msgpack"

    def load(self, path):
        from flax import serialization

        self.tree = serialization.from_bytes(self.tree, Path(path).read_bytes())

    def randomise(self):
        import jax

        self.tree = jax.tree.map(lambda leaf: torch.randn(leaf.shape).numpy() * 0.4, self.tree)


def in_linen(example, forward):
    import jax
    from flax import linen

    class Model(linen.Module):
        @linen.compact
        def __call__(self, x):
            return forward(linen, x)

    shapes = jax.eval_shape(Model().init, jax.random.key(0), example.numpy())
    return InFlax(shapes, lambda tree: Model().apply(tree, example.numpy()))


def in_nnx(cell):
    import jax.numpy as jnp
    from flax import nnx

    model = nnx.eval_shape(lambda: getattr(nnx, cell)(5, 4, rngs=nnx.Rngs(0)))
    graph, state = nnx.split(model)

    def apply(tree):
        own = nnx.merge(graph, tree)
        carry = (jnp.zeros((2, 4)),) * 2 if "LSTM" in cell else jnp.zeros((2, 4))
        for step in STEPS.unbind(1):
            carry, output = own(carry, step.numpy())
        return output

    return InFlax(nnx.to_pure_dict(state), apply)


class Tagger(nn.Module):
    def __init__(self, kind, **options):
        super().__init__()
        self.rnn = getattr(nn, kind)(5, 4, batch_first=True, **options)
        self.fc = nn.Linear(8 if options.get("bidirectional") else 4, 3)

    def forward(self, x):
        return self.fc(self.rnn(x)[0])


def on_steps(model):
    return model(STEPS)


def last_state(cell):
    state = None
    for step in STEPS.unbind(1):
        state = cell(step, state)
    return state[0] if isinstance(state, tuple) else state


@pytest.mark.parametrize(
    ("kind", "suffix", "keras_suffix"), [("LSTM", ".safetensors", ".weights.h5"), ("GRU", ".pt", ".h5")]
)
def test_deep_bidirectional_layers_and_keras(kind, suffix, keras_suffix):
    def layers(k):
        return [k.Bidirectional(getattr(k, kind)(4, return_sequences=True)) for _ in range(3)] + [k.Dense(3)]

    other = InKeras(STEPS, layers, keras_suffix)
    both_ways(lambda: Tagger(kind, num_layers=3, bidirectional=True), suffix, other, on_steps)


def test_a_gru_that_resets_first_is_another_function():
    target = InKeras(STEPS, lambda k: [k.GRU(4, reset_after=False), k.Dense(3)]).save("b")
    source = saved(Tagger("GRU"), "a.pt")
    for pair in [(source, target), (target, source)]:
        found = report("match", *pair, "-o", "r.yaml", "--force", "--allow", "doubt", status=1)
        assert "reset_after" in found["mismatches"][0]["cause"] and len(found["links"]) == 2
        convert(pair[0], "o.npz", "--recipe", "r.yaml", "--target", pair[1], "--allow", "doubt", status=1)


@pytest.mark.parametrize(
    ("kind", "cell", "suffix"), [("LSTM", "OptimizedLSTMCell", ".pt"), ("GRU", "GRUCell", ".safetensors")]
)
def test_layers_and_linen(kind, cell, suffix):
    def forward(linen, x):
        for _ in range(3):
            x = linen.RNN(getattr(linen, cell)(4))(x)
        return linen.Dense(3)(x)

    both_ways(lambda: Tagger(kind, num_layers=3), suffix, in_linen(STEPS, forward), on_steps)


def test_cells_that_do_not_name_their_direction_are_in_doubt():
    def forward(linen, x):
        cells = [linen.RNN(linen.LSTMCell(4)) for _ in range(2)]
        return linen.Dense(3)(linen.Bidirectional(*cells)(x))

    other = in_linen(STEPS, forward)
    both_ways(lambda: Tagger("LSTM", bidirectional=True), ".safetensors", other, on_steps, doubts=24)


def test_keras_and_linen_gru():
    source = InKeras(STEPS, lambda k: [k.GRU(4, return_sequences=True)])
    source.randomise()
    target = in_linen(STEPS, lambda linen, x: linen.RNN(linen.GRUCell(4))(x))
    output, doubtful = moved(source.save("a"), target.save("b"))
    target.load(output)
    assert agree(target(), source()) and not doubtful


@pytest.mark.parametrize(
    ("kind", "cell"), [("LSTMCell", "LSTMCell"), ("LSTMCell", "OptimizedLSTMCell"), ("RNNCell", "SimpleCell")]
)
def test_cells_and_nnx(kind, cell):
    both_ways(lambda: getattr(nn, kind)(5, 4), ".pt", in_nnx(cell), last_state)


def test_the_gru_of_nnx_has_no_bias_inside_its_reset_gate():
    other = in_nnx("GRUCell")
    output, doubtful = moved(other.save("b"), saved(nn.GRUCell(5, 4), "a.pt"))
    assert agree(other(), last_state(loaded(nn.GRUCell(5, 4), output))) and not doubtful
    _, doubtful = moved(saved(nn.GRUCell(5, 4), "a.pt"), other.save("b"))
    assert [(key, link["doubts"][0]["kind"]) for key, link in doubtful.items()] == [
        ("dense_i/bias", "dropped")
    ]


def test_a_cell_without_biases_fills_them_with_zeros():
    source = nn.LSTMCell(5, 4, bias=False)
    output, doubtful = moved(saved(source, "a.pt"), saved(nn.LSTMCell(5, 4), "b.pt"))
    assert agree(last_state(loaded(nn.LSTMCell(5, 4), output)), last_state(source)) and not doubtful


class OwnLstm(nn.Module):
    def forward(self, x, state):
        h, c = state or (torch.zeros(2, 4),) * 2
        i, f, g, o = self.gates(x, h)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        return o.sigmoid() * c.tanh(), c


class LayerForEachGate(OwnLstm):
    def __init__(self):
        super().__init__()
        for gate in ["forget", "output", "input", "cell"]:
            self.add_module(f"{gate}_gate_x", nn.Linear(5, 4))
            self.add_module(f"{gate}_gate_h", nn.Linear(4, 4, bias=False))

    def gates(self, x, h):
        names = ["input", "forget", "cell", "output"]
        return [getattr(self, f"{n}_gate_x")(x) + getattr(self, f"{n}_gate_h")(h) for n in names]


class BareParameters(OwnLstm):
    def __init__(self):
        super().__init__()
        for gate in "fioc":
            for letter, shape in [("W", (5, 4)), ("U", (4, 4)), ("b", (4,))]:
                self.register_parameter(f"{letter}_{gate}", nn.Parameter(torch.randn(shape)))

    def gates(self, x, h):
        own = dict(self.named_parameters())
        return [x @ own[f"W_{n}"] + h @ own[f"U_{n}"] + own[f"b_{n}"] for n in "ifco"]


class StateFirst(OwnLstm):
    def __init__(self):
        super().__init__()
        self.Wf, self.Wi, self.Wc, self.Wo = (nn.Linear(9, 4) for _ in range(4))

    def gates(self, x, h):
        return [layer(torch.cat([h, x], 1)) for layer in (self.Wi, self.Wf, self.Wc, self.Wo)]


class OutputBeforeCandidate(OwnLstm):
    def __init__(self):
        super().__init__()
        self.i2h, self.h2h = nn.Linear(5, 16), nn.Linear(4, 16)

    def gates(self, x, h):
        i, f, o, g = (self.i2h(x) + self.h2h(h)).chunk(4, 1)
        return i, f, g, o


class UpdateLetsIn(nn.Module):
    def __init__(self):
        super().__init__()
        self.x_r, self.x_z, self.x_n = (nn.Linear(5, 4) for _ in range(3))
        self.h_r, self.h_z, self.h_n = (nn.Linear(4, 4) for _ in range(3))

    def forward(self, x, h):
        h = torch.zeros(2, 4) if h is None else h
        r, z = (self.x_r(x) + self.h_r(h)).sigmoid(), (self.x_z(x) + self.h_z(h)).sigmoid()
        return (1 - z) * h + z * (self.x_n(x) + r * self.h_n(h)).tanh()


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize(
    ("own", "cell", "mend"),
    [
        (LayerForEachGate, nn.LSTMCell, None),
        (BareParameters, nn.LSTMCell, None),
        (StateFirst, nn.LSTMCell, "swap_blocks"),
        (OutputBeforeCandidate, nn.LSTMCell, "[0, 1, 3, 2]"),
        (UpdateLetsIn, nn.GRUCell, "negate"),
    ],
)
def test_hand_written_cells(own, cell, mend, backwards):
    source, target = (own(), cell(5, 4))[:: -1 if backwards else 1]
    files = saved(source, "a.safetensors"), saved(target, "b.pt")
    output, doubtful = moved(*files)
    assert bool(doubtful) == bool(mend)
    if mend:
        assert not agree(last_state(loaded(target, output)), last_state(source))
        output = mended(*files, doubtful, lambda other: mend in str(other["ops"]))
    assert agree(last_state(loaded(target, output)), last_state(source))


class ResetsFirst(nn.Module):
    def __init__(self):
        super().__init__()
        self.reset_gate, self.update_gate, self.candidate = (nn.Linear(9, 4) for _ in range(3))

    def forward(self, x, h):
        h = torch.zeros(2, 4) if h is None else h
        r, z = (gate(torch.cat([x, h], 1)).sigmoid() for gate in (self.reset_gate, self.update_gate))
        return z * h + (1 - z) * self.candidate(torch.cat([x, r * h], 1)).tanh()


def test_two_grus_that_reset_first():
    other = InKeras(STEPS, lambda k: [k.GRU(4, reset_after=False)])
    both_ways(ResetsFirst, ".safetensors", other, last_state, doubts=3)


def decoder(*channels, name="resize"):
    layers = OrderedDict(conv=nn.Conv2d(3, channels[0], 3, padding=1))
    layers["conv2"] = nn.Conv2d(channels[0], channels[0], 3, padding=1)
    for i, (inputs, outputs) in enumerate(pairwise(channels)):
        layers[f"{name}{i}"] = nn.ConvTranspose2d(inputs, outputs, 2, 2, bias=outputs > 1)
    return nn.Sequential(layers)


def on_picture(model):
    return model(PICTURE).permute(0, 2, 3, 1)


def linen_decoder(*channels, name=None, **options):
    def forward(linen, x):
        for _ in range(2):
            x = linen.Conv(channels[0], (3, 3))(x)
        for outputs in channels[1:]:
            x = linen.ConvTranspose(
                outputs, (2, 2), (2, 2), "VALID", use_bias=outputs > 1, name=name, **options
            )(x)
        return x

    return in_linen(PICTURE.permute(0, 2, 3, 1), forward)


def keras_decoder(*channels):
    def layers(k):
        ordinary = [k.Conv2D(channels[0], 3, padding="same") for _ in range(2)]
        return ordinary + [k.Conv2DTranspose(outputs, 2, 2, use_bias=outputs > 1) for outputs in channels[1:]]

    return InKeras(PICTURE.permute(0, 2, 3, 1), layers)


@pytest.mark.parametrize("options", [{}, {"transpose_kernel": True}])
def test_transposed_convolutions_and_flax(options):
    both_ways(lambda: decoder(6, 4, 1), ".safetensors", linen_decoder(6, 4, 1, **options), on_picture)


def test_transposed_convolutions_and_keras():
    source = keras_decoder(6, 4, 1)
    both_ways(lambda: decoder(6, 4, 1), ".pt", source, on_picture)
    target = linen_decoder(6, 4, 1)
    output, doubtful = moved(source.save("a"), target.save("b"))
    target.load(output)
    assert agree(target(), source()) and not doubtful


def test_equal_channel_counts_leave_a_doubt():
    both_ways(lambda: decoder(4, 4), ".pt", linen_decoder(4, 4), on_picture, doubts=1)

    for name, needs_mending in [("resize", False), ("grow", True)]:
        source, target = trained(decoder(4, 4, name=name)), linen_decoder(4, 4, name=name + "0")
        files = saved(source, "a.pt"), target.save("b")
        output, doubtful = moved(*files)
        assert list(doubtful) == [name + "0/kernel"] and "transposed convolution" in str(doubtful)
        target.load(mended(*files, doubtful, bool) if needs_mending else output)
        assert agree(target(), on_picture(source))


def exported(model, example, **options):
    torch.onnx.export(model, (example,), "a.onnx", dynamo=False, **options)
    return "a.onnx"


class Mixer(nn.Module):
    """Square matrices, with and without a bias, that run in another order than they are declared in."""

    def __init__(self):
        super().__init__()
        names = ["value", "query", "key"]
        self.blocks = nn.ModuleList(
            nn.ModuleDict({name: nn.Linear(5, 5, bias=name == "query") for name in names}) for _ in range(2)
        )
        self.head = nn.Sequential(nn.Linear(5, 5), nn.Tanh(), nn.Linear(5, 5, bias=False))

    def forward(self, x):
        for block in self.blocks:
            x = (block["key"](x) @ block["query"](x).transpose(1, 2) / 3).softmax(-1) @ block["value"](x)
        return self.head(x[:, 0])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("build", "options"),
    [
        (Mixer, {}),
        (Mixer, {"do_constant_folding": False}),
        (lambda: Tagger("LSTM", num_layers=3, bidirectional=True), {}),
        (lambda: Tagger("GRU", num_layers=3), {}),
    ],
)
def test_the_graph_places_and_orients_weights(build, options):
    source = trained(build())
    output, doubtful = moved(exported(source, STEPS, **options), saved(build(), "b.safetensors"))
    assert agree(on_steps(loaded(build(), output)), on_steps(source)) and not doubtful


@pytest.mark.filterwarnings("ignore")
def test_a_graph_without_any_names_goes_by_its_order():
    import onnx

    def build():
        return nn.Sequential(*(nn.Linear(5, 5, bias=i != 1) for i in range(4)))

    source = trained(build())
    model = onnx.load(exported(source, STEPS))
    names = {tensor.name: f"val_{90 - i}" for i, tensor in enumerate(model.graph.initializer)}
    for tensor in model.graph.initializer:
        tensor.name = names[tensor.name]
    for node in model.graph.node:
        node.name, node.input[:] = "", [names.get(name, name) for name in node.input]
    onnx.save(model, "a.onnx")
    output, _ = moved("a.onnx", saved(build(), "b.pt"))
    assert agree(on_steps(loaded(build(), output)), on_steps(source))


@pytest.mark.filterwarnings("ignore")
def test_a_folded_batch_norm_is_not_called_right():
    def build():
        return nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Conv2d(4, 6, 1)).eval()

    found = report(
        "match", exported(trained(build()), PICTURE), saved(build(), "b.pt"), "-o", "r.yaml", status=1
    )
    assert {link["to"] for link in found["links"] if link["confidence"] == "sure"} == {"2.weight", "2.bias"}
    assert "batch norm" in str(found["doubts"])


@pytest.mark.published
def test_a_published_onnx_export(hub):
    source = Path(hub("Xenova/all-MiniLM-L6-v2", ["onnx/model.onnx"])) / "onnx" / "model.onnx"
    folder = Path(hub("sentence-transformers/all-MiniLM-L6-v2", ["config.json", "model.safetensors"]))
    truth = {
        key: value for key, value in load_file(folder / "model.safetensors").items() if "pooler" not in key
    }
    save_file({key: torch.zeros_like(value) for key, value in truth.items()}, "b.safetensors")
    output, doubtful = moved(source, "b.safetensors", "--values", "never")
    assert not doubtful and all(torch.equal(value, truth[key]) for key, value in load_file(output).items())


def test_a_bottleneck_that_doubles_its_width_holds_no_gate():
    for name, parts in [("a", ["conv_pw", "conv_pwl"]), ("b", ["expand", "project"])]:
        shapes = zip(parts, [(48, 8, 1, 1), (16, 48, 1, 1)], strict=True)
        save_file(
            {f"unit.{part}.weight": torch.randn(shape) for part, shape in shapes}, f"{name}.safetensors"
        )
    assert not moved("a.safetensors", "b.safetensors")[1]


def test_tables_of_distances_are_resized_as_timm_does():
    import timm

    fields = dict(embed_dims=[8, 8, 16, 16], depths=[1, 1, 1, 1], num_heads=[1, 1, 2, 2], num_classes=5)
    source = trained(timm.create_model("tiny_vit_5m_224", **fields, window_sizes=[7, 7, 14, 7]))
    target = timm.create_model("tiny_vit_5m_224", **fields, window_sizes=[14, 14, 28, 14])
    output, doubtful = moved(saved(source, "a.safetensors"), saved(target, "b.pt"))
    wanted = timm.models.tiny_vit.checkpoint_filter_fn(source.state_dict(), target)
    assert all(agree(value, wanted[key]) for key, value in torch.load(output).items())
    assert set(doubtful) == {key for key in wanted if key.endswith("attention_biases")}


@pytest.mark.parametrize(
    ("source", "target", "outputs", "order", "is_guessed"),
    [
        ("mlp.fc1", "mlp.weights_in", 24, [1, 0], False),
        ("mlp.gate_up_proj", "mlp.up_gate", 24, [1, 0], True),
        ("attn.qkv", "attn.qvk", 24, [0, 2, 1], True),
        ("adaLN_modulation.1", "norm1.linear", 48, [1, 0, 2, 4, 3, 5], False),
        ("film", "to_scale_shift", 16, [1, 0], False),
        ("mlp.gate_up_proj", "ffn.gate_up", 24, None, True),
        ("mlp.fc1", "mlp.fc1", 24, None, True),
        ("mlp.fc1", "mlp.c_fc", 12, None, True),
        ("attn.qkv", "attn.c_attn", 24, None, True),
    ],
)
def test_blocks_that_are_named_differently_are_in_doubt(source, target, outputs, order, is_guessed):
    def block(root, name):
        shapes = {f"{name}.weight": (outputs, 8), f"{name}.bias": (outputs,), "mlp.fc2.weight": (8, 12)}
        return {f"{root}.0.{key}": torch.randn(shape) for key, shape in shapes.items()}

    weights = block("blocks", source)
    save_file(weights, "a.safetensors")
    save_file(block("layers", target), "b.safetensors")
    output, doubtful = moved("a.safetensors", "b.safetensors")
    assert len(doubtful) == (2 if order else 0)
    if not is_guessed:
        output = mended("a.safetensors", "b.safetensors", doubtful, lambda other: str(order) in str(other))
    for leaf in ["weight", "bias"]:
        parts = weights[f"blocks.0.{source}.{leaf}"].chunk(len(order or [0]))
        assert agree(
            load_file(output)[f"layers.0.{target}.{leaf}"], torch.cat([parts[i] for i in order or [0]])
        )


def test_another_model_type_may_read_equal_names_differently():
    import transformers as t

    fields = dict(vocab_size=20, n_embd=16, n_layer=2, n_head=4, n_positions=8)
    source = trained(t.GPT2LMHeadModel(t.GPT2Config(**fields)))
    source.save_pretrained("a")
    t.GPT2LMHeadModel(t.GPT2Config(**fields)).save_pretrained("same")
    assert not report("match", "a", "same", "-o", "r.yaml")["doubts"]

    config = t.GPTBigCodeConfig(**fields, multi_query=False, activation_function="gelu_new")
    t.GPTBigCodeForCausalLM(config).save_pretrained("b")
    _, doubtful = moved("a", "b")
    assert {key.split(".")[-2] for key in doubtful} == {"c_attn"}
    output = mended("a", "b", doubtful, lambda other: "interleave_qkv" in other["ops"][-1], head_size=4)
    tokens = torch.arange(8)[None]
    assert agree(t.AutoModelForCausalLM.from_pretrained(output)(tokens).logits, source(tokens).logits)


@pytest.mark.parametrize(("kind", "is_doubted"), [("stablelm", False), ("nemotron", True)])
def test_a_norm_with_a_bias_is_offset_only_in_the_types_known_for_it(kind, is_doubted):
    for name, model_type in [("a", "persimmon"), ("b", kind)]:
        Path(name).mkdir()
        Path(name, "config.json").write_text(f'{{"model_type": "{model_type}"}}')
        save_file(
            {f"norm.{leaf}": torch.randn(8) for leaf in ("weight", "bias")}, f"{name}/model.safetensors"
        )
    assert bool(moved("a", "b")[1]) == is_doubted


def test_a_linear_layer_with_a_norm_after_it_holds_no_scales_and_shifts():
    def block(*names):
        layers = {}
        for name, sizes in zip(names[:2], [(8, 16), (16, 8)], strict=True):
            pair = {"linear": nn.Linear(*sizes, bias=False), names[2]: nn.BatchNorm1d(sizes[1])}
            layers[name] = nn.Sequential(OrderedDict(pair))
        return nn.Sequential(OrderedDict(mlp=nn.Sequential(OrderedDict(layers))))

    source, target = trained(block("ln1", "ln2", "bn")), block("linear_up", "linear_down", "batch_norm")
    output, doubtful = moved(saved(source, "a.pt"), saved(target, "b.pt"))
    x = torch.randn(3, 8)
    assert agree(loaded(target, output).eval()(x), source(x)) and not doubtful


@pytest.mark.parametrize(("outputs", "is_doubted"), [(9, False), (7, False), (24, True)])
def test_only_what_could_hold_gates_is_in_doubt_inside_a_recurrent_module(outputs, is_doubted):
    shapes = {"loop": (24, 6), "fc": (outputs, 5)}
    save_file({f"rnn.{name}.weight": torch.randn(shape) for name, shape in shapes.items()}, "a.safetensors")
    save_file(
        {f"rnn/{name}/kernel": torch.randn(shape[::-1]) for name, shape in shapes.items()}, "b.safetensors"
    )
    doubtful = moved("a.safetensors", "b.safetensors")[1]
    assert "rnn/loop/kernel" in doubtful and ("rnn/fc/kernel" in doubtful) == is_doubted


class UNet(nn.Module):
    """Of one width. `names` gives each stage of the way up its two layers' names, in running order."""

    def __init__(self, names):
        super().__init__()
        self.names = names
        self.stem = nn.Conv2d(3, 4, 3, padding=1)
        for up, block in names:
            self.place(up, nn.ConvTranspose2d(4, 4, 2, 2))
            self.place(block, nn.Sequential(nn.Conv2d(4, 4, 3, padding=1), nn.BatchNorm2d(4), nn.Tanh()))

    def place(self, name, layer):
        holder, _, index = name.partition(".")
        if not hasattr(self, holder):
            self.add_module(holder, nn.ModuleList() if index else layer)
        if index:
            getattr(self, holder).append(layer)

    def forward(self, x):
        x = self.stem(x)
        for up, block in self.names:
            x = self.get_submodule(block)(self.get_submodule(up)(x))
        return x


@pytest.mark.parametrize("suffix", [".pt", ".safetensors"])
@pytest.mark.parametrize("numbers", [(3, 2, 1), (1, 2, 3)])
@pytest.mark.parametrize("block", ["dec", "refine"])
def test_equal_stages_follow_the_order_of_declaration_with_a_doubt(block, numbers, suffix):
    models = [
        UNet([(f"upconv{i}", f"{block}{i}") for i in numbers]),
        UNet([(f"upconvs.{i}", f"{'decoder' if block == 'dec' else 'refiners'}.{i}") for i in range(3)]),
    ]
    for source, target in (models, models[::-1]):
        output, doubtful = moved(saved(trained(source), "a" + suffix), saved(target, "b" + suffix))
        assert set(doubtful) == {key for key in target.state_dict() if not key.startswith("stem")}
        if suffix == ".pt":
            assert agree(loaded(target, output).eval()(PICTURE), source(PICTURE))
