"""The commands that may run models. docs/command-line.md describes the options."""

from collections.abc import Mapping
from typing import Any, Literal

from ._call import Call
from ._errors import judge
from ._holding import is_module
from ._live import fill, hand_over
from ._native import Error
from ._reports import DistillReport, LabelReport, MatchReport, PortReport, RecordReport, VerifyReport
from ._types import DType, Model, Path, Recipe, Sources, Texts, Values, Weights


def hand_over_pair(call: Call) -> None:
    """A bare checkpoint takes its code from the teacher or the student."""
    teacher = "source" if call.arguments["teacher"] is None else "teacher"
    student = "target" if call.arguments["student"] is None else "student"
    hand_over(call, teacher, student, needs_students_weights=False)


def refuse_live(arguments: Mapping[str, Any]) -> None:
    for name in ("teacher", "student", "model"):
        if is_module(arguments.get(name)):
            raise TypeError(f"the {name} is named as on the command line; a live module is not taken here")


def match(
    source: Weights,
    target: Weights,
    output: Path | None = None,
    *,
    prove: bool = False,
    inputs: Any = None,
    teacher: Model | None = None,
    student: Model | None = None,
    root: str | None = None,
    target_root: str | None = None,
    values: Values | None = None,
    variant: str | None = None,
    input: Weights | None = None,
    time_limit: float | None = None,
    prompt: str | None = None,
    seed: int | None = None,
    python: Path | None = None,
    trust_remote_code: bool = False,
    force: bool = False,
    device: str | None = None,
    allow: Texts = (),
) -> MatchReport:
    """Finds the recipe that fills the target from the source, and saves it if there is an `output`.

    With `prove` it runs both as `port` does, and repairs the mapping until they agree. A doubt raises
    `ProblemError`, whose report has the recipe too.
    """
    with Call("match", locals(), "source", "target", by_files=prove) as call:
        if prove:
            hand_over_pair(call)
        elif inputs is not None:
            raise Error("inputs need prove=True")
        return call.run(MatchReport)


def port(
    source: Weights,
    target: Weights,
    inputs: Any = None,
    *,
    output: Path | None = None,
    save_recipe: Path | None = None,
    dtype: DType | None = None,
    format: str | None = None,
    max_shard_size: int | str | None = None,
    teacher: Model | None = None,
    student: Model | None = None,
    root: str | None = None,
    target_root: str | None = None,
    values: Values | None = None,
    variant: str | None = None,
    input: Weights | None = None,
    time_limit: float | None = None,
    prompt: str | None = None,
    seed: int | None = None,
    python: Path | None = None,
    trust_remote_code: bool = False,
    force: bool = False,
    device: str | None = None,
    allow: Texts = (),
) -> PortReport:
    """Moves a model's weights into another implementation, and proves it by running both.

    A `target` that is a live module is filled; any other needs an `output`. `inputs` are what the source is
    called with: a tensor, a tuple, or a dict by name. Without them, they are made from the model. If the
    proof fails, this raises `ProblemError`, and nothing is changed or written.
    """
    with Call("port", locals(), "source", "target", by_files=True) as call:
        if output is None and not is_module(target):
            raise Error("give an output, or a live module as the target")
        if output is None and (format or max_shard_size):
            raise Error("format and max_shard_size need an output")
        hand_over_pair(call)
        path = call.arguments["output"] = output or call.scratch_file("<output>", ".pth")
        report = call.answer(PortReport)
        if output is None:
            report._forget_output()
        judge(report)
        if is_module(target):
            fill(target, path)
        return report


def verify(
    teacher: Model | None = None,
    student: Model | None = None,
    inputs: Any = None,
    *,
    expect: Weights | None = None,
    atol: float | None = None,
    rtol: float | None = None,
    time_limit: float | None = None,
    teacher_weights: Weights | None = None,
    teacher_root: str | None = None,
    teacher_output: str | None = None,
    student_weights: Weights | None = None,
    student_root: str | None = None,
    student_output: str | None = None,
    student_input: Weights | None = None,
    student_input_key: Texts = (),
    source: Sources | None = None,
    recipe: Recipe | None = None,
    set: Mapping[str, Any] | None = None,
    target: Weights | None = None,
    root: str | None = None,
    target_root: str | None = None,
    variant: str | None = None,
    input: Weights | None = None,
    input_key: Texts = (),
    input_shape: Texts = (),
    batch_size: int | None = None,
    prompt: str | None = None,
    seed: int | None = None,
    python: Path | None = None,
    trust_remote_code: bool = False,
    device: str | None = None,
    allow: Texts = (),
) -> VerifyReport:
    """Runs two models on the same inputs, in evaluation mode, and compares their outputs.

    `inputs` are as for `port`. The report is true when they agree, and otherwise says where they diverge.
    Only what keeps them from being compared raises `ProblemError`.
    """
    with Call("verify", locals(), by_files=True) as call:
        if student is None:
            raise TypeError("verify() needs a student")
        hand_over(call, "teacher", "student", needs_students_weights=True)
        return call.run(VerifyReport, answers=True)


def label(
    teacher: Path | None = None,
    *,
    output: Path,
    teacher_weights: Weights | None = None,
    teacher_root: str | None = None,
    teacher_output: str | None = None,
    input: Weights | None = None,
    input_key: Texts = (),
    input_shape: Texts = (),
    batch_size: int | None = None,
    prompt: str | None = None,
    seed: int | None = None,
    python: Path | None = None,
    trust_remote_code: bool = False,
    force: bool = False,
    device: str | None = None,
    allow: Texts = (),
) -> LabelReport:
    """Stores inputs, with a teacher's outputs as their targets. Raises `ProblemError`."""
    refuse_live(locals())
    return Call("label", locals(), by_files=True).run(LabelReport)


def distill(
    teacher: Path | None = None,
    student: Path | None = None,
    *,
    output: Path,
    steps: int | None = None,
    lr: float | None = None,
    weight_decay: float | None = None,
    loss: Literal["mse", "kl"] | None = None,
    temperature: float | None = None,
    held_out: float | None = None,
    freeze: Texts = (),
    teacher_weights: Weights | None = None,
    teacher_root: str | None = None,
    teacher_output: str | None = None,
    student_weights: Weights | None = None,
    student_root: str | None = None,
    student_output: str | None = None,
    student_input: Weights | None = None,
    student_input_key: Texts = (),
    source: Sources | None = None,
    recipe: Recipe | None = None,
    set: Mapping[str, Any] | None = None,
    target: Weights | None = None,
    root: str | None = None,
    target_root: str | None = None,
    variant: str | None = None,
    input: Weights | None = None,
    input_key: Texts = (),
    input_shape: Texts = (),
    batch_size: int | None = None,
    prompt: str | None = None,
    seed: int | None = None,
    python: Path | None = None,
    trust_remote_code: bool = False,
    force: bool = False,
    device: str | None = None,
    allow: Texts = (),
) -> DistillReport:
    """Trains a student on a teacher's outputs, and writes its weights.

    Raises `ProblemError`, also when the training diverges.
    """
    if student is None:
        raise TypeError("distill() needs a student")
    refuse_live(locals())
    return Call("distill", locals(), by_files=True).run(DistillReport)


def record(
    model: Path,
    output: Path,
    *,
    input: Weights | None = None,
    input_key: Texts = (),
    prompt: str | None = None,
    seed: int | None = None,
    python: Path | None = None,
    trust_remote_code: bool = False,
    force: bool = False,
) -> RecordReport:
    """Stores the runs of a model that cannot be exported, or of JAX or Keras, as a teacher."""
    refuse_live(locals())
    return Call("record", locals(), "model", by_files=True).run(RecordReport)
