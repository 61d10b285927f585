"""tg.port, tg.verify and tg.match on modules that live in this process."""

import copy
import os
import threading
import typing
from pathlib import Path

import pytest
import tensorgraft as tg
import torch
from safetensors.torch import load_file
from torch import nn

pytestmark = pytest.mark.filterwarnings("error::tensorgraft.TensorgraftWarning")


@pytest.fixture(autouse=True)
def leaves_no_scratch(here, one_thread, monkeypatch):
    (here / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(here / "scratch"))
    torch.manual_seed(0)
    yield
    assert not list((here / "scratch").glob("tensorgraft*"))


class Theirs(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate, self.up, self.norm = nn.Linear(6, 10), nn.Linear(6, 10), nn.BatchNorm1d(10)
        self.down, self.dropout = nn.Linear(10, 10), nn.Dropout(0.5)
        for tensor in (self.norm.weight, self.norm.bias, self.norm.running_mean, self.norm.running_var):
            tensor.data.uniform_(0.5, 1.5)
        self.lock = threading.Lock()

    def forward(self, x, scale=1.0):
        return self.down(self.dropout(self.norm(self.gate(x).tanh() * self.up(x)))) * scale


class Mine(nn.Module):
    """With the halves fused, in the other order, and a square kernel transposed."""

    def __init__(self, activation=torch.tanh):
        super().__init__()
        self.fused, self.bn, self.activation = nn.Linear(6, 20), nn.BatchNorm1d(10), activation
        self.kernel, self.shift = nn.Parameter(torch.randn(10, 10)), nn.Parameter(torch.randn(10))

    def forward(self, features):
        up, gate = self.fused(features).chunk(2, -1)
        return self.bn(self.activation(gate) * up) @ self.kernel + self.shift


X = torch.linspace(-2, 2, 30).reshape(5, 6).sin()


def assert_ported(theirs, mine, **tolerance):
    x = torch.randn(7, 6)
    torch.testing.assert_close(copy.deepcopy(mine).float().eval()(x), theirs.eval()(x), **tolerance)


def test_port_fills_the_target_and_changes_nothing_else():
    theirs, mine = Theirs(), Mine().double()
    before, kernel, random_state = copy.deepcopy(theirs.state_dict()), mine.kernel, torch.get_rng_state()
    report = tg.port(theirs, mine, {"x": X, "scale": 1.0}, save_recipe="r.yaml")

    assert report.proved and (report.output, report.written, report.files) == (None, False, [])
    assert (report.recipe_path, sorted(os.listdir())) == ("r.yaml", ["r.yaml", "scratch"])
    assert "From Theirs to Mine" in report.recipe and str(report).startswith("proved")
    assert set(report.json()) <= set(typing.get_type_hints(tg.PortReport))
    assert theirs.training and mine.training and mine.kernel is kernel and kernel.dtype == torch.float64
    assert torch.equal(torch.get_rng_state(), random_state) and torch.backends.mha.get_fastpath_enabled()
    torch.testing.assert_close(theirs.state_dict(), before, atol=0, rtol=0)
    assert_ported(theirs, mine)
    for recipe in (report.recipe, "r.yaml"):
        torch.testing.assert_close(
            tg.load(theirs, recipe=recipe, target=Mine().double()), dict(mine.state_dict())
        )


def test_a_failed_proof_leaves_the_target_untouched():
    mine = Mine(lambda gate: gate.cumsum(-1).cos())
    before = copy.deepcopy(mine.state_dict())
    with pytest.raises(tg.ProblemError) as raised:
        tg.port(Theirs(), mine, X, time_limit=20)
    assert raised.value.report.recipe and "scratch" not in str(raised.value.report.json())
    torch.testing.assert_close(mine.state_dict(), before, atol=0, rtol=0)


def test_verify_answers_and_names_the_suspect():
    theirs, mine = Theirs(), Mine()
    with torch.inference_mode():
        found = tg.match(theirs, mine, prove=True, inputs=(X.numpy(),))
    state = tg.load(theirs, recipe=found.recipe, target=mine)
    assert found.proved and tg.verify(theirs, mine, X, student_weights=state)
    mine.load_state_dict(state | {"kernel": state["kernel"].T})
    report = tg.verify(theirs, mine, X)
    assert not report and report.divergence["suspects"] == ["kernel"] and "kernel" in str(report)


def test_either_side_may_be_a_file_or_a_state_dict():
    theirs = Theirs()
    torch.export.save(torch.export.export(theirs.eval(), (X,)), "theirs.pt2")
    with torch.device("meta"):
        empty = Mine()
    tg.port("theirs.pt2", empty, X)
    assert_ported(theirs, empty)

    mine = Mine()
    tg.port(theirs.state_dict(), torch.compile(mine), teacher=Theirs())
    assert_ported(theirs, mine)

    torch.export.save(torch.export.export(Mine().eval(), (X,)), "mine.pt2")
    assert tg.port(theirs, "mine.pt2", X, output=Path("out.safetensors")).written
    (fresh := Mine()).load_state_dict(load_file("out.safetensors"))
    assert_ported(theirs, fresh)
    assert tg.verify("theirs.pt2", fresh, X)


def test_what_cannot_be_done_is_refused():
    class Branching(Mine):
        def forward(self, features):
            return super().forward(features) if features.sum() > 0 else features

    for call, cause in [
        (lambda: tg.port(Theirs(), Branching(), X), "Branching: what its code does depends on the values"),
        (lambda: tg.port(Theirs(), Mine(), torch.ones(2, 3)), "Theirs: torch cannot export it"),
        (lambda: tg.port(Theirs(), "mine.pt2", X), "give an output"),
        (lambda: tg.port(Theirs().state_dict(), Mine(), X), "<source>: it has no code to run"),
        (lambda: tg.verify(Theirs(), Mine(), input="x.pt"), "give those, not input"),
    ]:
        with pytest.raises(tg.Error, match=cause):
            call()


def test_a_tied_language_model_keeps_its_config():
    from transformers import GPT2Config, GPT2LMHeadModel

    config = GPT2Config(
        vocab_size=50, n_positions=32, n_embd=16, n_layer=1, n_head=2, eos_token_id=1, bos_token_id=1
    )
    theirs, mine = GPT2LMHeadModel(config).eval(), GPT2LMHeadModel(config).eval()
    assert tg.port(theirs, mine).proved
    assert config.use_cache and mine.lm_head.weight is mine.transformer.wte.weight
    ids = torch.randint(50, (2, 9))
    torch.testing.assert_close(mine(ids).logits, theirs(ids).logits)
