"""`port` between a model and a rewrite of it, judged by the rewrite's own tensors."""

from copy import deepcopy

import pytest
import torch
from port_habits import HABITS, computed_positions, decoder_from_zeros, frozen_positions
from port_rewrites import IMAGE, REWRITES, SEQUENCE, Layer
from safetensors.torch import load_file, save_file
from support import convert, report
from torch import nn
from twins import as_if_trained, export

pytestmark = [
    pytest.mark.usefixtures("here", "one_thread"),
    pytest.mark.filterwarnings("ignore:The tensor attributes"),
]

ALL = REWRITES | HABITS
CASES = [(name, False) for name in ALL] + [(name, True) for name in ALL if ALL[name][-1]]


@torch.no_grad()
def assert_ported(teacher, student, shape):
    blank = deepcopy(student)
    for weight in blank.parameters():
        if weight.requires_grad:
            weight.normal_()
    export(teacher, "teacher.pt2", (torch.randn(shape),))
    export(blank, "student.pt2", (torch.randn(shape),))
    said = report("port", "teacher.pt2", "student.pt2", "-o", "out.safetensors")
    assert said["proved"] and not said["warnings"]
    torch.testing.assert_close(load_file("out.safetensors"), dict(student.state_dict()))
    return said


@pytest.mark.parametrize(("name", "backwards"), CASES)
@torch.no_grad()
def test_the_true_tensors_are_found(name, backwards):
    build, rewrite, shape, _ = ALL[name]
    torch.manual_seed(0)
    model = as_if_trained(build().eval())
    rewritten, x = rewrite(deepcopy(model)).eval(), torch.randn(shape)
    torch.testing.assert_close(rewritten(x), model(x), atol=1e-4, rtol=1e-4)
    assert_ported(*[model, rewritten][:: -1 if backwards else 1], shape)


def test_a_frozen_table_that_the_teacher_computes_stays_the_students_own():
    teacher = as_if_trained(computed_positions().eval())
    assert_ported(teacher, frozen_positions(teacher), SEQUENCE)


def test_idle_weights_are_linked_like_those_of_later_blocks_and_else_unproved():
    model = as_if_trained(decoder_from_zeros(2).eval())
    idle = [f"blocks.0.{key}" for key in ("q.weight", "q.bias", "k.weight", "k.bias", "v.weight")]
    assert assert_ported(model, model, SEQUENCE)["proof"]["unread_in_target"] == idle
    for path in ("teacher.pt2", "student.pt2"):
        export(as_if_trained(decoder_from_zeros(1).eval()), path, (torch.randn(SEQUENCE),))
    said = report("port", "teacher.pt2", "student.pt2", "-o", "alone.safetensors", status=1)
    assert set(said["proof"]["unproved"]) == {"places", *idle}


def test_an_image_with_equal_sizes_goes_in_as_the_code_takes_it():
    teacher = nn.Sequential(nn.Conv2d(IMAGE[1], 5, 3), nn.Flatten())
    student = Layer(lambda self, x: self.net(x.permute(0, 3, 1, 2)), net=teacher)
    assert_ported(teacher, student, (2, *[IMAGE[1]] * 3))


def test_a_join_or_split_takes_the_tensors_that_its_condition_picks(here):
    a, b, c = (torch.randn(4) for _ in range(3))
    save_file({"a": a, "b": b, "c": c}, "in.safetensors")
    rule = "tensorgraft: 1\nrules:\n  - from: [a, b, c]\n    to: x\n    ops:\n{}      - concat\n"
    steps = "      - stack:\n        when: part != 1\n      - reshape: [-1]\n"
    steps += "      - split: {parts: 2}\n        when: part == 1\n      - negate:\n        when: part == 2\n"
    (here / "r.yaml").write_text(rule.format(steps))
    convert("in.safetensors", "out.safetensors", "--recipe", "r.yaml")
    assert load_file("out.safetensors")["x"].tolist() == torch.cat([a, c, b[:2], -b[2:]]).tolist()
    (here / "r.yaml").write_text(rule.format("      - stack:\n        when: part == 7\n"))
    assert "picks 0" in str(convert("in.safetensors", "out.safetensors", "--recipe", "r.yaml", status=1))
