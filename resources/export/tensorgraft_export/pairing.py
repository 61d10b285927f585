"""Finds one example that a teacher and a student both take, and exports them for it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import torch

from .binding import adaptations, required_by, role_of
from .errors import Refusal, doing, some
from .examples import guessed, largest_table, tokens
from .exporting import Exported, Misfit, export, unreached_towers
from .model import Arguments, Model
from .tensors import Tensors, leaves, with_leaves


@dataclass
class Fit:
    model: Model
    example: Arguments
    # None for a model that is a graph already.
    exported: Exported | None

    @property
    def inputs(self) -> Tensors:
        return dict(leaves(self.example))


class Exporter:
    """Exports no model twice for the same shapes."""

    def __init__(self) -> None:
        self.done: dict[str, Exported | Misfit] = {}
        self.first_misfit: dict[str, Misfit] = {}

    def fit(self, model: Model, examples: Iterable[Arguments]) -> Fit | None:
        with doing("export it", model.name):
            for example in examples:
                shapes = [(name, one.dtype, one.shape) for name, one in leaves(example)]
                if not model.module:
                    if shapes == [(name, one.dtype, one.shape) for name, one in leaves(model.examples[0])]:
                        return Fit(model, example, None)
                    continue
                key = f"{id(model)} {shapes}"
                if key not in self.done:
                    try:
                        self.done[key] = export(model, example)
                    except Misfit as misfit:
                        self.done[key] = misfit
                        self.first_misfit.setdefault(model.name, misfit)
                if isinstance(result := self.done[key], Exported):
                    return Fit(model, example, result)
        return None

    def adapt(self, model: Model, inputs: Tensors) -> Fit | None:
        try:
            examples = list(adaptations(model, inputs))
        except Refusal as error:
            self.first_misfit.setdefault(model.name, Misfit(str(error)))
            return None
        return self.fit(model, examples)

    def require(self, model: Model, examples: Iterable[Arguments]) -> Fit:
        if fit := self.fit(model, examples):
            return fit
        raise Refusal(f"{model.name}: {self.first_misfit.get(model.name, unknown_inputs(model))}")


def unknown_inputs(model: Model) -> str:
    return (
        f"nothing says what its {some(required_by(model)) or 'input'} should be; give --input, or return a "
        "tuple of example inputs with the model from a FILE.py:NAME"
    )


def holds_tokens(name: str, tensor: torch.Tensor) -> bool:
    is_whole = tensor.dtype in (torch.int32, torch.int64)
    return is_whole and tensor.dim() == 2 and role_of(name) not in ("mask", "position", "segment")


def varied(model: Model, example: Arguments) -> Arguments:
    """An example of zeros gives shapes, and would prove little."""
    changed = {}
    inputs = dict(leaves(example))
    texts = [name for name, tensor in inputs.items() if holds_tokens(name, tensor)]
    for index, (name, tensor) in enumerate(inputs.items()):
        if tensor.numel() < 2 or not (tensor == tensor.flatten()[0]).all():
            continue
        if tensor.is_floating_point() and (index == 0 or role_of(name) in ("signal", "context")):
            changed[name] = torch.randn(tensor.shape)
        elif texts == [name] and (vocabulary := largest_table(model.module)):
            changed[name] = tokens(vocabulary, tensor.numel()).reshape(tensor.shape).to(tensor.dtype)
    result: Arguments = with_leaves(example, changed)
    return result


def examples_of(model: Model, models: list[Model], prompt: torch.Tensor | None) -> Iterator[Arguments]:
    """The model's own, with tokens that all the models know."""
    required = required_by(model)
    examples = model.examples or (guessed(model.module, required[0]) if len(required) == 1 else [])
    if not examples and prompt is not None and len(required) == 1:
        examples = [{required[0]: prompt}]
    tables = [size for one in models if one.module and (size := largest_table(one.module))]
    for example in examples:
        texts = {name: tensor for name, tensor in leaves(example) if holds_tokens(name, tensor)}
        if prompt is not None:
            if not texts:
                raise Refusal(f"{model.name}: it takes no tokens, so --prompt cannot be used")
            first = next(iter(texts))
            yield with_leaves(example, {first: prompt.to(texts[first].dtype)})
        elif model.is_example_given:
            yield varied(model, example) if model.module else example
        else:
            limits = {name: [n for n in tables if n > one.max() // 2] for name, one in texts.items()}
            yield with_leaves(example, {n: texts[n] % min(sizes) for n, sizes in limits.items() if sizes})


def leaders(teacher: Model, student: Model) -> list[Model]:
    """Whose examples to try, in order. A student built for another size does not set the teacher's."""

    def authority(model: Model) -> int:
        if not model.module:
            return 4
        return 3 if model.is_example_given else 0 if not model.examples else 1 if model.takes_any_size else 2

    if authority(student) > authority(teacher):
        return [student, teacher]
    return [teacher, student] if authority(teacher) != 2 else [teacher]


def image_size_of(inputs: Tensors) -> tuple[int, ...] | None:
    shapes = [one.shape for one in inputs.values() if one.is_floating_point() and one.dim() == 4]
    if len(shapes) != 1:
        return None
    return tuple(shapes[0][1:3] if shapes[0][3] < shapes[0][1] else shapes[0][2:])


def twin_of(student: Model, teacher: Fit) -> Model | None:
    size = image_size_of(teacher.inputs)
    if not size or not student.at_image_size or student.takes_any_size:
        return None
    if student.examples and size == image_size_of(dict(leaves(student.examples[0]))):
        return None
    try:
        return student.at_image_size(size)
    except Exception:  # Not every model can be built for every size.
        return None


def is_likelier(twin: Model, student: Model, teacher: Model) -> bool:
    """For a student that resizes its tables as it runs: whether the teacher's have the twin's sizes."""
    if not teacher.module:
        return False
    theirs = {one.numel() for one in teacher.module.parameters()}
    pairs = zip(twin.module.parameters(), student.module.parameters(), strict=False)
    return any(one.numel() in theirs and own.numel() not in theirs for one, own in pairs)


def tokens_of(prompt: str, models: list[Model]) -> torch.Tensor:
    for model in models:
        if model.tokenise:
            with doing("load its tokenizer", model.name):
                return model.tokenise(prompt)
    raise Refusal(f"--prompt needs a folder with a tokenizer, and {models[0].name} is none; give --input")


def fit_all(models: list[Model], inputs: Tensors, text: str) -> list[Fit]:
    """The teacher; or it, the student and perhaps the student's twin."""
    if text and inputs:
        raise Refusal("--prompt cannot be used with other inputs")
    prompt = tokens_of(text, models) if text else None
    exporter = Exporter()
    examples = {id(model): list(examples_of(model, models, prompt)) for model in models}
    teacher, student = models[0], models[-1]
    if inputs and teacher.module:
        with doing("bind its inputs", teacher.name):
            examples[id(teacher)] = list(adaptations(teacher, inputs, takes_all=True))

    fits = None
    if len(models) == 2 and not inputs:
        for leader in leaders(teacher, student):
            follower = student if leader is teacher else teacher
            for example in examples[id(leader)]:
                # The follower first, since it is likelier to fail.
                if not fits and (second := exporter.adapt(follower, dict(leaves(example)))):
                    first = exporter.fit(leader, [example])
                    fits = first and ([first, second] if leader is teacher else [second, first])
    if not fits:
        fits = [exporter.require(teacher, examples[id(teacher)])]
    if len(models) == 2:
        same = fits[1] if len(fits) == 2 else exporter.adapt(student, fits[0].inputs)
        fits = [fits[0], same or exporter.require(student, examples[id(student)] if student.examples else [])]
        twin = twin_of(student, fits[0])
        if twin and (not same or is_likelier(twin, student, teacher)):
            fits += filter(None, [exporter.adapt(twin, fits[0].inputs)])

    for fit in fits:
        is_our_choice = not inputs and not fit.model.is_example_given
        if is_our_choice and fit.exported and (idle := unreached_towers(fit.model, fit.exported.graph)):
            raise Refusal(
                f"{fit.model.name}: the inputs {some(list(fit.inputs))} do not reach its {some(idle)}; "
                "give inputs for the whole model with --input"
            )
    return fits
