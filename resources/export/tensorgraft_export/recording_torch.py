"""Records torch's ops as a model runs."""

from pathlib import Path
from typing import Any, BinaryIO

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.weak import WeakIdKeyDictionary

from .binding import adaptations
from .building import build, model_from, seed_all, set_up_torch
from .errors import Refusal, doing, some
from .exporting import Holdings, store_state
from .model import Arguments, Model, Request, held_tensors
from .pairing import examples_of, tokens_of, unknown_inputs
from .program import Json, Program
from .recording import Run, inputs_of_runs
from .stored import Origin
from .tensors import Tensors, has_data, leaves, named_outputs, read_tensors, store, with_leaves
from .torch_graph import GraphWriter, Ref

# A tensor after something was written to its memory through another.
WRITTEN = "tensorgraft.written.default"


class Recorder(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, model: Model, program: Program, number: int, first: Run | None) -> None:
        super().__init__()
        self.writer = GraphWriter()
        self.holdings = Holdings(model, self.writer)
        self.names = {id(tensor): name for name, tensor in self.holdings.by_name.items()}
        self.run = Run(program, store, self.writer.graph, number, first)
        # For each tensor its value, and the last write to its memory that the value has.
        self.known = WeakIdKeyDictionary()
        self.last_write = WeakIdKeyDictionary()
        self.modules = [""]

    def write_to(self, tensor: torch.Tensor) -> Ref | None:
        is_dense = tensor.layout == torch.strided
        return self.last_write.get(tensor.untyped_storage()) if is_dense else None

    def operand_for(self, tensor: Any) -> Any:
        if not isinstance(tensor, torch.Tensor):
            return None if isinstance(tensor, torch.Generator) else tensor
        if tensor not in self.known:
            if id(tensor) in self.names:
                made = self.holdings.of(self.names[id(tensor)], tensor)
            else:
                made = self.writer.constant(f"constant_{len(self.writer.constants)}", tensor.clone())
            self.known[tensor] = (made, None)
        value, seen = self.known[tensor]
        if (write := self.write_to(tensor)) is not seen:
            arguments = {"self": value, "written": write}
            (value,) = self.writer.add(WRITTEN, arguments, tensor, "written", self.modules[-1])
            self.run.made([tensor])
            self.known[tensor] = (value, write)
        return value

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if op.namespace == "profiler":
            return op(*args, **kwargs)
        given = dict(zip((argument.name for argument in op._schema.arguments), args, strict=False)) | kwargs
        operands = tree_map(self.operand_for, given)
        result = op(*args, **kwargs)
        tensors = [one for one in tree_leaves(result) if isinstance(one, torch.Tensor)]
        if not tensors:
            return result
        family, name, overload = str(op).split(".")
        name = name if name.endswith("__") else name.removesuffix("_")
        values = self.writer.add(f"{family}.{name}.{overload}", operands, tensors, name, self.modules[-1])
        self.run.made([None if name.startswith(("empty", "new_empty")) else one for one in tensors])
        for tensor, value in zip(tensors, values, strict=True):
            if op._schema.is_mutable and torch.Tag.inplace_view not in op.tags:
                self.last_write[tensor.untyped_storage()] = value
            self.known[tensor] = (value, self.write_to(tensor))
        return result

    def record(self, model: Model, example: Arguments, inputs: Tensors) -> None:
        def leave(*_: Any) -> None:
            self.modules.pop()

        hooks = []
        for name, module in model.module.named_modules():
            if not isinstance(module, torch.jit.ScriptModule):
                hooks.append(module.register_forward_pre_hook(lambda *_, at=name: self.modules.append(at)))
                hooks.append(module.register_forward_hook(leave, always_call=True))
        for name, tensor in inputs.items():
            self.known[tensor] = (value := self.writer.value(name, tensor), None)
            self.run.took(name, value.value, tensor)
        # Without autograd, ops such as `linear` come whole, as export has them.
        with torch.inference_mode():
            with self:
                outputs = named_outputs(model.call(with_leaves(example, inputs)))
            values = {name: self.writer.operand(self.operand_for(one), "") for name, one in outputs.items()}
        for hook in hooks:
            hook.remove()
        self.run.returned({name: (values[name]["value"], one) for name, one in outputs.items()})
        if self.holdings.lacking:
            raise Refusal(f"it has no stored values for {some(list(self.holdings.lacking.values()))}")


def fill(model: Model, files: Tensors) -> None:
    """Gives a folder's model its weights."""

    def value_of(origin: Any) -> Any:
        if not isinstance(origin, Origin):
            return origin
        if not (step := origin.step):
            return files[origin.key]
        made = step.op(*tree_map(value_of, step.args), **tree_map(value_of, step.kwargs))
        return tree_leaves(made)[step.results.index(origin)]

    real: dict[int, torch.Tensor] = {}
    for name, fake in list(held_tensors(model.module)):
        if origin := (model.origins or {}).get(name):
            if id(fake) not in real:
                value = value_of(origin).contiguous()
                is_parameter = isinstance(fake, torch.nn.Parameter)
                real[id(fake)] = torch.nn.Parameter(value, False) if is_parameter else value
            owner, _, leaf = name.rpartition(".")
            setattr(model.module.get_submodule(owner), leaf, real[id(fake)])


def record_torch(request: Json, returned: Any, folder: Path, data: BinaryIO) -> Json:
    set_up_torch()
    asked = Request(**request["models"][0])
    if asked.kind == "file":
        with doing("build it", asked.name):
            model = model_from(asked, returned)
    else:
        model = build(asked, request["seed"], folder / "inputs.bin")
    seed_all(request["seed"])
    given = read_tensors(request["inputs"], folder / "inputs.bin")
    prompt = tokens_of(request["prompt"], [model]) if request["prompt"] else None
    own = list(examples_of(model, [model], prompt))
    program = Program(data)
    with doing("run it", asked.name):
        if asked.keys:
            fill(model, read_tensors(asked.keys, folder / "weights.bin"))
        if lacking := [name for name, one in held_tensors(model.module) if not has_data(one)]:
            raise Refusal(f"it has no values for {some(lacking)}")
        example = next(adaptations(model, given, takes_all=True) if given else iter(own), None)
        if example is None:
            raise Refusal(unknown_inputs(model))
        store_state(program, model.state or {}, set(model.state or {}))
        # A run may write to them, as to a cache.
        buffers = [(one, one.clone()) for one in model.module.buffers()]
        first = None
        arrays = {name: tensor.contiguous().numpy() for name, tensor in leaves(example)}
        for number, inputs in enumerate(inputs_of_runs(arrays, request["seed"])):
            recorder = Recorder(model, program, number, first and first.run)
            recorder.record(model, example, {name: torch.tensor(one) for name, one in inputs.items()})
            first = first or recorder
            for buffer, before in buffers:
                buffer.copy_(before)
        assert first
        for key, tensor in first.writer.constants.items():
            store(program, f"constants/{key}", tensor)
        return program.description(first.writer.graph)
