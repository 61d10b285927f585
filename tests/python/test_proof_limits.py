"""What agreeing outputs do not show. Each of these models would come out wrong if they were trusted."""

from pathlib import Path

import pytest
import torch
from support import refusal, report, run
from torch import nn
from twins import ConvNet, Decoder, as_if_trained, build, export

pytestmark = pytest.mark.usefixtures("here", "one_thread")

PORT = ("port", "teacher.pt2", "student.pt2", "-o", "out.pth", "--force", "--time-limit", "10")
X = torch.randn(4, 8, generator=torch.manual_seed(0))


class Model(nn.Module):
    """A number stands for a linear layer with that many outputs, from 8."""

    def __init__(self, code, **parts):
        super().__init__()
        self.code = code
        for name, part in parts.items():
            setattr(self, name, nn.Linear(8, part) if isinstance(part, int) else part)

    def forward(self, *inputs):
        return self.code(self, *inputs)


def save(teacher, student, *example):
    torch.manual_seed(0)
    export(as_if_trained(teacher.eval()), "teacher.pt2", example)
    export(student.eval(), "student.pt2", example)


def assert_ported(teacher, student, *inputs):
    run(*PORT)
    student.load_state_dict(torch.load("out.pth"))
    torch.testing.assert_close(student(*inputs), teacher(*inputs), atol=1e-5, rtol=1e-4)


def unproved():
    said = report(*PORT, status=1)
    assert not Path("out.pth").exists()
    return said["proof"]["unproved"]


def two_heads(outputs, first, second, backwards=False):
    def code(m, x):
        hidden = m.body(x).relu()
        order = slice(None, None, -1 if backwards else 1)
        values = [getattr(m, name)(hidden) for name in (first, second)[order]][order]
        return dict(zip(outputs, values, strict=True)) if outputs else tuple(values)

    return Model(code, body=8, **dict.fromkeys(sorted([first, second]), 5))


@pytest.mark.parametrize("outputs", [("mean", "variance"), None], ids=["names", "places"])
def test_like_heads_go_by_their_outputs(outputs):
    teacher, student = two_heads(outputs, "fc1", "fc2"), two_heads(outputs, "q", "p", backwards=True)
    save(teacher, student, X)
    assert_ported(teacher, student, X)


def test_like_heads_that_nothing_tells_apart_stay_in_doubt():
    save(two_heads(("a", "b"), "fc1", "fc2"), two_heads(("c", "d"), "q", "p"), X)
    assert set(unproved()) == {"p.weight", "p.bias", "q.weight", "q.bias"}


def test_a_further_head_gets_no_copy():
    teacher = Model(lambda m, x: {"label": m.head(m.body(x).relu())}, body=8, head=5)
    save(teacher, two_heads(("label", "extra"), "head", "extra"), X)
    assert unproved() == ["extra.weight", "extra.bias"]


def test_a_longer_table_is_not_filled_up_with_another_matrix():
    teacher, student = build(Decoder, {"positions": 16}), build(Decoder, {"positions": 64}, scrambled=True)
    save(teacher, student, *teacher.example())
    assert len(unproved()) == 1


def test_one_position_proves_no_fused_projection():
    teacher, student = build(Decoder, {"qkv": "fused"}), build(Decoder, {"qkv": "fused", "rotary": "pairs"})
    save(teacher, student, torch.randint(61, (8, 1)))
    assert {key.split(".")[-2] for key in unproved()} == {"qkv"}


def test_a_mask_that_selects_nothing_is_varied():
    def masked():
        code = lambda m, x, mask: m.out(torch.where(mask[..., None], m.token, m.body(x)).tanh())  # noqa: E731
        return Model(code, body=8, out=5, token=nn.Parameter(torch.zeros(8)))

    teacher, student, x = masked(), masked(), X.expand(3, 4, 8).clone()
    save(teacher, student, x, torch.zeros(3, 4, dtype=torch.bool))
    assert_ported(teacher, student, x, torch.ones(3, 4, dtype=torch.bool))
    save(teacher, Model(lambda m, x, _: m.out(m.body(x).tanh()), body=8, out=5), x, torch.zeros(3, 4).bool())
    run(*PORT, status=1)


@pytest.mark.parametrize("decided_by", ["values", "size", "buffer"])
def test_a_branch_that_no_input_takes_is_not_proved(decided_by):
    def branching():
        def code(m, x):
            is_usual = {"values": x.abs().max(), "size": x.shape[0], "buffer": m.mode}[decided_by] < 100
            return m.out(torch.cond(is_usual, lambda x: m.usual(x), lambda x: m.rare(x), (x,)).tanh())

        model = Model(code, usual=8, rare=8, out=5)
        model.register_buffer("mode", torch.tensor(1), persistent=False)
        return model

    for model, path in ((as_if_trained(branching()), "teacher.pt2"), (branching(), "student.pt2")):
        sizes = [({0: torch.export.Dim("batch")},)]
        torch.export.save(torch.export.export(model, (X,), dynamic_shapes=sizes), path)
    assert set(unproved()) == {"rare.weight", "rare.bias"}


@pytest.mark.parametrize("mode", [1, True])
def test_the_side_of_a_where_that_a_buffer_never_takes_is_not_proved(mode):
    def switching():
        def code(m, x):
            is_usual = m.mode if mode is True else (m.mode < 100).view(1)
            return m.out(torch.where(is_usual, m.usual(x), m.rare(x)).tanh())

        model = Model(code, usual=8, rare=8, out=5)
        model.register_buffer("mode", torch.tensor(mode), persistent=False)
        return model

    save(switching(), switching(), X)
    idle = {"rare.weight", "rare.bias"}
    assert set(unproved()) == (idle | {"usual.weight", "usual.bias"} if mode is True else idle)


def test_a_timestep_of_zero_is_varied():
    def timed(interleaved):
        def code(m, x, step):
            angles = step[:, None] * torch.tensor([1, 0.3, 0.1, 0.03])
            waves = [angles.sin(), angles.cos()]
            time = torch.stack(waves, -1).flatten(1) if interleaved else torch.cat(waves, 1)
            return m.out((m.body(x) + m.time(time)).relu())

        return Model(code, body=8, time=8, out=5)

    teacher, student = timed(False), timed(True)
    save(teacher, student, X, torch.zeros(4, dtype=torch.long))
    assert_ported(teacher, student, X, torch.tensor([5, 50, 200, 900]))


def test_labels_are_proved_by_their_scores_and_a_saturated_output_not_at_all():
    teacher, student = as_if_trained(ConvNet().eval()), ConvNet(channels_last=True).eval()
    teacher.head.bias.data[0] += 200

    def export_both(last):
        for net, path in [(teacher, "teacher.pt2"), (student, "student.pt2")]:
            export(Model(lambda m, x: last(m.net(x), -1), net=net), path, teacher.example())

    export_both(torch.softmax)
    assert "net.head.weight" in unproved()
    export_both(torch.argmax)
    run(*PORT)
    student.load_state_dict({key.removeprefix("net."): t for key, t in torch.load("out.pth").items()})
    torch.testing.assert_close(student(*(inputs := teacher.example())), teacher(*inputs))


def test_parameters_that_are_returned_are_weights():
    def bounded(low, high):
        def code(m, x):
            return {"y": m.body(x), "low": getattr(m, low), "high": getattr(m, high).exp()}

        return Model(code, body=5, **{name: nn.Parameter(torch.zeros(7)) for name in sorted([low, high])})

    teacher, student = bounded("u", "v"), bounded("q", "p")
    save(teacher, student, X)
    assert_ported(teacher, student, X)


def test_a_stored_permutation_comes_from_the_source():
    def shuffled():
        return Model(
            lambda m, x: m.out(m.body(x)[:, m.order].relu()),
            body=8,
            out=5,
            order=nn.Buffer(torch.randperm(8)),
        )

    teacher, student = shuffled(), shuffled()
    save(teacher, student, X)
    assert_ported(teacher, student, X)


def test_an_unread_block_is_doubted_when_its_like_needed_other_ops():
    teacher, student = build(Decoder, {}), build(Decoder, {"rotary": "pairs"})
    for model in (teacher, student):
        model.spare = nn.ModuleList([model.blocks.pop(1)])
    save(teacher, student, *teacher.example())
    doubted = {link["to"] for link in report(*PORT, status=1)["links"] if link["doubts"]}
    assert doubted == {f"spare.0.attention.{x}.{p}" for x in "qk" for p in ("weight", "bias")}


def test_a_checkpoint_with_more_than_its_code_is_refused():
    save(build(Decoder, {}), build(Decoder, {}), torch.randint(61, (2, 10)))
    torch.save(build(Decoder, {"depth": 3}).state_dict(), "deeper.pth")
    said = refusal("port", "deeper.pth", "student.pt2", "-o", "out.pth", "--teacher", "teacher.pt2")
    assert "the model has no blocks.2." in said
