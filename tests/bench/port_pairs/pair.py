"""What a pair is, and how its teacher gets weights."""

import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from types import MethodType

import torch
from torch import nn

from .state import State

VOCABULARY = 101


@dataclass(frozen=True)
class Pair:
    name: str
    build_teacher: Callable[[], nn.Module]
    build_student: Callable[[], nn.Module]
    draw_inputs: Callable[[], tuple]
    mapping: Callable[[State], State]  # for an impossible pair, the nearest miss
    trained: bool = True  # otherwise the teacher keeps its library's initialisation
    own: str = ""  # keys that have no source and keep the student's values
    free: str = ""  # keys with more than one right value
    shared: slice | None = None  # the teacher's outputs that the student has too
    code_differs: bool = False
    possible: bool = True

    def seed(self, purpose):
        torch.manual_seed(zlib.crc32(f"{self.name} {purpose}".encode()))

    def teacher(self):
        self.seed("teacher")
        model = self.build_teacher().eval()
        return imitate_training(model) if self.trained else model

    def student(self):
        self.seed("student")
        return self.build_student().eval()

    def inputs(self, number=0):
        """The arguments of both models; number 0 is the example that they are exported with."""
        self.seed(f"inputs {number}")
        return self.draw_inputs()

    def truth(self, teacher_state):
        state = self.mapping(State(teacher_state))
        if self.own:
            fresh = self.student().state_dict()
            state.update({key: tensor for key, tensor in fresh.items() if re.search(self.own, key)})
        return {key: tensor.contiguous().clone() for key, tensor in state.items()}


@torch.no_grad()
def imitate_training(model):
    for key, weight in model.named_parameters():
        if not weight.requires_grad:
            continue
        noise = torch.randn_like(weight)
        owner = model.get_submodule(key.rpartition(".")[0])
        if weight.squeeze().ndim <= 1 or re.search("A_log|bias$", key):
            weight += (0.1 if "bias" in key else 0.2) * noise
        elif isinstance(owner, nn.Embedding) or re.search("(_table|pos_embed|position_embeddings)$", key):
            weight.copy_(0.3 * noise)
        else:
            fan_in = weight.shape[-1] if "experts" in key else weight[0].numel()
            gains = torch.exp(0.25 * torch.randn(len(weight), *[1] * (weight.ndim - 1)))
            weight.copy_(noise * gains * fan_in**-0.5 * (0.15 if "lora_B" in key else 1))
    for key, buffer in model.named_buffers():
        if key.endswith("running_mean"):
            buffer.normal_(std=0.2)
        elif key.endswith("running_var"):
            buffer.uniform_(0.5, 1.5)
        elif key.endswith("num_batches_tracked"):
            buffer.fill_(5005)
    return model


@torch.no_grad()
def imitate_tensorflow(model):
    """Trains a model whose kernels have their input axes first; its pair sets `trained=False`."""
    for key, tensor in imitate_training(model).state_dict().items():
        if key.endswith("kernel"):
            axes = getattr(model.get_submodule(key.rpartition(".")[0]), "axes", -1)
            tensor *= tensor.shape[:axes].numel() ** -0.5 / tensor.std()
        elif key.endswith("moving_mean"):
            tensor.normal_(std=0.2)
        elif key.endswith("moving_variance"):
            tensor.uniform_(0.5, 1.5)
    return model


def exposed(model, forward):
    """Gives a library's model positional inputs and plain outputs, and leaves its keys alone."""
    model.forward = MethodType(forward, model)
    return model


def call(model, *arguments, **keywords):
    """The library's own forward of an exposed model."""
    return type(model).forward(model, *arguments, **keywords)


def causal(model):
    return exposed(model, lambda self, input_ids: call(self, input_ids=input_ids, use_cache=False).logits)


def classifier(model):
    return exposed(model, lambda self, pixel_values: call(self, pixel_values).logits)


def tokens(length=12):
    return lambda: (torch.randint(3, VOCABULARY, (2, length)),)


def normal(*shape):
    return lambda: (torch.randn(2, *shape),)


def noisy(*shape, context=None):
    return lambda: (
        torch.randn(2, *shape),
        torch.randint(1, 50, (2,)).float(),
        *([torch.randn(2, *context)] if context else []),
    )


def first_output(model):
    return exposed(model, lambda self, inputs: call(self, inputs)[0])
