"""Gives one model's inputs to another, whose arguments have other names, order or layout."""

import itertools
import re
from collections.abc import Iterator

import torch

from .errors import Refusal, some
from .model import Arguments, Model
from .tensors import Tensors, leaves, with_leaves

# By the words in an argument's name. The first role that has one of them counts.
ROLES = {
    "mask": "mask masks padding",
    "position": "pos position positions",
    "segment": "type types segment segments",
    "time": "t time timestep timesteps step steps sigma",
    "decoder": "decoder dec tgt trg target targets",
    "label": "y label labels class classes",
    "pooled": "pooled vec vector",
    "context": "context cond condition conditioning encoder caption c",
    "tokens": "ids idx token tokens text txt words src source",
    "signal": "pixel pixels image images img mel audio features values wav waveform waveforms speech sample "
    "latent latents hidden video",
}
AUXILIARY = ("mask", "position", "segment")
WHOLE_NUMBERS = ("tokens", "decoder", "label")
MOST_TO_PERMUTE = 6
MOST_TO_TRY = 3


def role_of(name: str) -> str:
    words = set(re.split(r"[^a-z]+", name.lower()))
    return next((role for role, known in ROLES.items() if not words.isdisjoint(known.split())), "")


def channels_first(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.movedim(-1, 1)


def channels_last(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.movedim(1, -1)


def forms_of(tensor: torch.Tensor, like: torch.Tensor | None) -> list[torch.Tensor]:
    """The likeliest first."""
    forms = [tensor]
    if like is not None and like.numel() == tensor.numel() and like.squeeze().shape == tensor.squeeze().shape:
        return [tensor.reshape(like.shape).to(like.dtype)]
    if tensor.is_floating_point() and tensor.dim() >= 3:
        forms += [channels_first(tensor), channels_last(tensor)][: 1 if tensor.dim() == 3 else 2]
    if like is None:
        return forms if tensor.is_floating_point() or tensor.dtype == torch.bool else [tensor.long()]

    def likeness(form: torch.Tensor) -> tuple[int, bool]:
        channels = min(range(1, like.dim()), key=lambda axis: like.shape[axis], default=0)
        same = sum(a == b for a, b in zip(form.shape[1:], like.shape[1:], strict=False))
        return same, like.dim() == form.dim() > 1 and form.shape[channels] == like.shape[channels]

    return [max(forms, key=likeness).to(like.dtype)]


def fitness(name: str, like: torch.Tensor | None, other: str, tensor: torch.Tensor) -> float | None:
    """How likely the input `other` is what the argument `name` takes. None if it cannot be."""
    role, other_role = role_of(name), role_of(other)
    if role != other_role and (role in AUXILIARY or other_role in AUXILIARY) and role and other_role:
        return None
    score = 10.0 + 3 * (role == other_role != "") - 5 * (role != other_role and other_role in AUXILIARY)
    if like is None:
        wants_floats = {"signal": True, "context": True} | dict.fromkeys(WHOLE_NUMBERS, False)
        return score + {None: 0, tensor.is_floating_point(): 2}.get(wants_floats.get(role), -2)
    is_per_sample = like.dim() <= 1 and tensor.dim() <= 1
    if like.is_floating_point() != tensor.is_floating_point():
        return score - 2 if is_per_sample or role == other_role == "mask" else None
    form = forms_of(tensor, like)[0]
    if form.dim() != like.dim():
        return score if is_per_sample else None
    return score + 2 * bool(form.shape[1:] == like.shape[1:])


def assignments(slots: dict[str, torch.Tensor | None], inputs: Tensors) -> list[dict[str, str]]:
    """For each slot its input, if it gets one; the best first, and of equally good ones that in order."""
    choices: list[str | None] = [*inputs, *[None] * (len(slots) - len(inputs))]
    orders = itertools.permutations(choices, len(slots)) if len(choices) <= MOST_TO_PERMUTE else [choices]
    scored = {}
    for order in orders:
        pairs, total = {}, 0.0
        for (name, like), other in zip(slots.items(), order, strict=False):
            if other is not None and (score := fitness(name, like, other, inputs[other])) is not None:
                pairs[name] = other
                total += score
        if all(name in pairs for name, like in slots.items() if like is None):
            scored[tuple(pairs.items())] = total
    return [dict(pairs) for pairs in sorted(scored, key=lambda pairs: -scored[pairs])]


def required_by(model: Model) -> list[str]:
    return [
        one.name
        for one in model.parameters_of_forward()
        if one.default is one.empty
        and one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)
        and one.name not in model.settings
    ]


def adaptations(model: Model, inputs: Tensors, takes_all: bool = False) -> Iterator[Arguments]:
    """Arguments for the model that hold these inputs, the likeliest first. Its example fills the gaps."""
    own = model.examples[0] if model.examples else {}
    slots: dict[str, torch.Tensor | None] = dict(leaves(own))
    if not own:
        slots = dict.fromkeys(required_by(model) or model.named((None,) * len(inputs)))
    optional = [one.name for one in model.parameters_of_forward() if one.name not in own]
    if all(name.isdigit() for name in inputs):
        inputs = dict(sorted(inputs.items(), key=lambda item: int(item[0])))
    slots |= {name: None for name in inputs if name in optional and name not in slots}

    def is_namesake(name: str) -> bool:
        return name in slots and fitness(name, slots[name], name, inputs[name]) is not None

    by_name = {name: name for name in inputs if is_namesake(name)}
    open_slots = {name: like for name, like in slots.items() if name not in by_name}
    found = assignments(open_slots, {name: one for name, one in inputs.items() if name not in by_name})
    is_sure = all(like is not None for like in open_slots.values())
    found = [by_name | pairs for pairs in found[: 1 if is_sure else MOST_TO_TRY]]
    if not found or not found[0] or (takes_all and len(found[0]) < len(inputs)):
        given = [f"{name or 'a tensor'} {list(tensor.shape)}" for name, tensor in inputs.items()]
        advice = "" if own else "; return a tuple of example inputs with the model"
        raise Refusal(f"it takes {some(list(slots))}, and cannot be given {some(given)}{advice}")

    for pairs in found:
        forms = {name: forms_of(inputs[other], slots[name]) for name, other in pairs.items()}
        batch = max((len(one[0]) for one in forms.values() if one[0].dim()), default=1)
        gaps = {
            name: like.expand(batch, *like.shape[1:])
            for name, like in leaves(own)
            if not model.is_example_given and like.shape[:1] == (1,)
        }
        for choice in itertools.islice(itertools.product(*forms.values()), MOST_TO_TRY):
            bound = dict(zip(forms, choice, strict=True))
            added = {name: bound[name] for name, like in slots.items() if like is None}
            yield with_leaves(own, gaps | bound) | added
