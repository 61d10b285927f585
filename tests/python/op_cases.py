"""Runs many uses of ops in one conversion, since each process that computes must load LibTorch."""

from dataclasses import dataclass

import torch
from safetensors.torch import load_file, save_file
from support import assert_same_bits, convert

GENERATOR = torch.Generator().manual_seed(0)


def noise(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=GENERATOR).to(dtype)


def listed(tensors):
    return [tensors] if isinstance(tensors, torch.Tensor) else list(tensors)


@dataclass
class Case:
    """`reference` is given the inputs. With `settled`, the op gets a target of the expected shapes."""

    ops: str
    inputs: object
    reference: object
    atol: float | None = None
    settled: bool = False

    def expected(self):
        return listed(self.reference(*(tensor.clone() for tensor in listed(self.inputs))))

    def check(self, outputs):
        for actual, expected in zip(outputs, self.expected(), strict=True):
            if self.atol is None:
                assert_same_bits(actual, expected)
            else:
                torch.testing.assert_close(actual, expected, rtol=0, atol=self.atol)


def names(cases):
    return [case.ops for case in cases]


def save(tensors, path):
    save_file(
        {key: tensor.clone(memory_format=torch.contiguous_format) for key, tensor in tensors.items()}, path
    )
    return path


def write_recipe(path, rules, header=""):
    path.write_text(f"tensorgraft: 1\n{header}rules:\n" + "".join(f"  - {rule}\n" for rule in rules))
    return path


class Batch:
    """The files for converting all the cases at once. They are all `settled`, or none is."""

    def __init__(self, folder, cases):
        self.inputs, self.keys, targets, rules = {}, [], {}, []
        for number, case in enumerate(cases):
            inputs = {f"in{number}.t{i}": tensor for i, tensor in enumerate(listed(case.inputs))}
            outputs = {f"out{number}.t{i}": torch.zeros_like(t) for i, t in enumerate(case.expected())}
            steps = "".join(f"\n      - {step}" for step in case.ops.split(" | "))
            rules.append(f"from: [{', '.join(inputs)}]\n    to: [{', '.join(outputs)}]\n    ops:{steps}")
            self.inputs |= inputs
            self.keys.append(list(outputs))
            targets |= outputs
        folder.mkdir(exist_ok=True)
        self.source = save(self.inputs, folder / "source.safetensors")
        self.output = folder / "output.safetensors"
        self.options = ["--recipe", write_recipe(folder / "recipe.yaml", rules)]
        if cases[0].settled:
            self.options += ["--target", save(targets, folder / "target.safetensors")]

    def run(self):
        convert(self.source, self.output, "--device", "cpu", *self.options)
        tensors = load_file(self.output)
        return [[tensors[key] for key in keys] for keys in self.keys]


def outputs_by_case(folder, cases):
    outputs = {}
    for settled in {case.settled for case in cases}:
        chosen = [case for case in cases if case.settled == settled]
        outputs |= zip(map(id, chosen), Batch(folder / f"settled-{settled}", chosen).run(), strict=True)
    return outputs
