"""Exports one model for one example."""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, BinaryIO

import torch
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.fx.node import map_arg

from .errors import Refusal, cause_of, some
from .idle_experts import busy_experts
from .model import Arguments, Model, held_tensors
from .program import Graph, Json, Program
from .stored import Origin, apply
from .tensors import Tensors, has_data, leaves, named_outputs, store, with_leaves
from .torch_graph import GraphWriter, Ref, part_of_stack

# A student up to this size comes with its initial values, which a recipe may keep.
SMALL_MODEL_BYTES = 256_000_000
RECORD_ADVICE = "a model that cannot be exported can still be a teacher, through `tensorgraft record`"
PREFIX = "model."


class Misfit(Refusal):
    """The model failed for this example, and may take another."""


class Flat(torch.nn.Module):  # type: ignore[misc]
    """Takes and returns nothing but tensors."""

    def __init__(self, model: Model, example: Arguments, runs_idle_experts: bool = False) -> None:
        super().__init__()
        self.model = model.module
        names = [name for name, _ in leaves(example)]
        noted: list[str] = []

        def run(tensors: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...]:
            arguments = with_leaves(example, dict(zip(names, tensors, strict=True)))
            with busy_experts() if runs_idle_experts else nullcontext():
                outputs = named_outputs(model.call(arguments))
            noted[:] = outputs
            return tuple(outputs.values())

        # Export restores the lists and dicts among a module's attributes.
        self.run = run
        self.names_returned: Callable[[], list[str]] = lambda: noted

    def forward(self, *tensors: torch.Tensor) -> Any:
        return self.run(tensors)


class Holdings:
    """Gives the graph's value for each tensor that a model holds, under the key that its files have."""

    def __init__(self, model: Model, writer: GraphWriter) -> None:
        self.writer = writer
        self.operands: dict[int, Ref | Origin] = {}
        self.computed = model.computed
        self.by_name = dict(held_tensors(model.module))
        # What no file gives a value, by the graph's value for it.
        self.lacking: dict[int, str] = {}
        self.persistent = model.module.state_dict(keep_vars=True)
        if model.origins is None:
            for key, tensor in self.persistent.items():
                if isinstance(tensor, torch.Tensor) and id(tensor) not in self.operands:
                    self.operands[id(tensor)] = writer.stored(key, kind_of(tensor), tensor)
            return
        for name, origin in model.origins.items():
            tensor = self.by_name[name]
            for source in origin.sources():
                writer.kinds[source.key] = kind_of(tensor)
                writer.loaded(source, "")
            whole = (
                origin
                if origin.like.is_contiguous()
                else apply(torch.ops.aten.clone.default, origin, memory_format=torch.contiguous_format)
            )
            self.operands.setdefault(id(tensor), whole)

    def of(self, name: str, tensor: torch.Tensor) -> Ref | Origin:
        if name not in self.by_name and has_data(tensor):
            # A plain list of weights holds them a second time.
            same = (one for one in self.by_name.values() if has_data(one) and is_same(one, tensor))
            tensor = next(same, tensor)
        if id(tensor) not in self.operands:
            is_learned = isinstance(tensor, torch.nn.Parameter) and name not in self.computed
            if (is_learned and name in self.by_name) or not has_data(tensor):
                made = self.writer.value(name, tensor)
                self.lacking[made.value] = name
            else:
                kind = "buffer" if name in self.persistent else "constant"
                made = self.writer.constant(name, tensor, kind)
            self.operands[id(tensor)] = made
        return self.operands[id(tensor)]


def is_same(a: torch.Tensor, b: torch.Tensor) -> bool:
    return bool(a.layout == b.layout == torch.strided and a.dtype == b.dtype and a.is_set_to(b))


def kind_of(tensor: torch.Tensor) -> str:
    return "parameter" if isinstance(tensor, torch.nn.Parameter) else "buffer"


def module_of(node: Any, outer: str) -> str:
    stack = node.meta.get("nn_module_stack")
    if not stack:
        return outer
    path: str = next(reversed(stack.values()))[0]
    return path.removeprefix(PREFIX) if path.startswith(PREFIX) else ""


def write_nodes(writer: GraphWriter, code: Any, operands: list[Any], outer: str, no_grad: bool) -> Any:
    """Returns the outputs of an fx graph. Those that it wraps are written in their place."""
    known: dict[Any, Any] = {}
    given = iter(operands)
    for node in code.graph.nodes:
        args, kwargs = map_arg((node.args, node.kwargs), known.__getitem__)
        op, module = node.target, module_of(node, outer)
        # By its name, since not every release of torch has each.
        wrapper = op.name() if isinstance(op, torch._ops.HigherOrderOperator) else ""
        if node.op == "output":
            return args[0]
        if node.op == "placeholder":
            known[node] = next(given)
        elif node.op == "get_attr":
            known[node] = operator.attrgetter(op)(code)
        elif op is operator.getitem:
            known[node] = args[0][args[1]]
        elif wrapper == "wrap_with_set_grad_enabled":
            known[node] = write_nodes(writer, args[1], args[2:], module, not args[0])
        elif wrapper == "wrap_with_autocast":
            known[node] = write_nodes(writer, args[4], args[5:], module, no_grad)
        elif op is torch.ops.higher_order.cond:
            known[node] = write_cond(writer, node, args, module, no_grad)
        elif part := part_of_stack(op, args):
            known[node] = part
        elif not is_bookkeeping(op):
            if not is_plain(op):
                where = f" in {module}" if module else ""
                raise Refusal(f"it calls {op}{where}, which is none of torch's `aten` ops; {RECORD_ADVICE}")
            likes = node.meta.get("val")
            returns = not isinstance(op, torch._ops.OpOverload) or op._schema.returns
            results = writer.call(op, args, kwargs, likes if returns else [], node.name, module, no_grad)
            known[node] = results if isinstance(likes, list | tuple) or not results else results[0]
        else:
            known[node] = None
    raise AssertionError("an fx graph ends with its outputs")


def write_cond(writer: GraphWriter, node: Any, args: Any, module: str, no_grad: bool) -> list[Ref]:
    """Both branches, and for each result the op that chooses; core/compute/op_traits.h has that."""
    predicate, if_true, if_false, operands = args
    like = map_arg(node.args[0], lambda one: one.meta["val"])
    is_tensor = isinstance(like, torch.Tensor)
    flag = torch.empty([1] * like.dim() if is_tensor else [], dtype=torch.bool)
    if is_tensor:
        (condition,) = writer.add(
            "aten.ne.Scalar", {"self": predicate, "other": 0}, flag, "condition", module
        )
    else:
        given = {"s": predicate, "dtype": torch.bool}
        (condition,) = writer.add("aten.scalar_tensor.default", given, flag, "condition", module)
    sides = []
    for is_true, code in ((True, if_true), (False, if_false)):
        with writer.inside({"value": condition.value, "is_true": is_true}):
            sides.append(write_nodes(writer, code, list(operands), module, no_grad))
    results = []
    for first, second, result in zip(*sides, node.meta["val"], strict=True):
        given = {"condition": condition, "self": first, "other": second}
        results += writer.add("tensorgraft.where.default", given, [result], node.name, module, no_grad)
    return results


def is_bookkeeping(op: Any) -> bool:
    return str(op).startswith(("profiler.", "aten._assert_tensor_metadata"))


def is_plain(op: Any) -> bool:
    if isinstance(op, torch._ops.OpOverload):
        return bool(op.namespace == "aten")
    home = getattr(op, "__module__", "")
    return home in ("_operator", "math") or (home == "torch" and op.__name__.startswith(("sym_", "_sym_")))


@dataclass
class Exported:
    graph: Graph
    constants: Tensors


def depends_on_values(error: Exception) -> bool:
    return isinstance(error, GuardOnDataDependentSymNode) or "data-dependent" in str(error)


def copies_of(example: Any) -> tuple[torch.Tensor, ...]:
    """One tensor that is given twice would become one input."""
    return tuple(tensor.clone(memory_format=torch.contiguous_format) for _, tensor in leaves(example))


@contextmanager
def attributes_restored(module: Any) -> Iterator[None]:
    """A model that caches a tensor while it is exported would keep a fake one."""
    before = [(one, vars(one).copy()) for one in module.modules()]
    try:
        yield
    finally:
        for one, attributes in before:
            vars(one).clear()
            vars(one).update(attributes)


def export_with_torch(flat: Flat, example: Arguments) -> Any:
    with attributes_restored(flat):
        return torch.export.export(flat, copies_of(example), strict=False)


def trace_with_busy_experts(model: Model, example: Arguments) -> tuple[Any, list[str]] | None:
    """None unless that is all that the model asks, and running an idle expert is seen to change nothing."""
    if not all(has_data(tensor) for _, tensor in held_tensors(model.module)):
        return None
    flat, tensors = Flat(model, example, runs_idle_experts=True), copies_of(example)
    # Equal tokens go to the same experts, and leave the others idle.
    uniform = tuple(torch.full_like(one, one.flatten()[0].item()) for one in tensors)
    try:
        program = export_with_torch(flat, example)
        for inputs in (tensors, uniform):
            found = program.module()(*copies_of(inputs))
            with attributes_restored(flat):
                torch.testing.assert_close(found, Flat(model, example)(*copies_of(inputs)), equal_nan=True)
    except Exception:
        return None
    return program, flat.names_returned()


def trace(model: Model, example: Arguments) -> tuple[Any, list[str]]:
    flat = Flat(model, example)
    try:
        return export_with_torch(flat, example), flat.names_returned()
    except Refusal:
        raise
    except Exception as error:
        if depends_on_values(error):
            if traced := trace_with_busy_experts(model, example):
                return traced
            place = cause_of(error).partition(", at /")[2]
            raise Refusal(
                f"what its code does depends on the values of a tensor{' at /' + place if place else ''}, "
                f"so torch cannot export it; {RECORD_ADVICE}"
            ) from error
        shown = ", ".join(f"{name} {list(tensor.shape)}" for name, tensor in leaves(example))
        raise Misfit(
            f"torch cannot export it for {shown}: {cause_of(error)}. If it takes other inputs, give them "
            f"with --input, or return them with the model from a FILE.py:NAME; {RECORD_ADVICE}"
        ) from error


def export(model: Model, example: Arguments) -> Exported:
    program, output_names = trace(model, example)
    if not output_names:
        raise Refusal("it returns no tensor")
    writer = GraphWriter()
    holdings = Holdings(model, writer)
    inputs = iter(leaves(example))
    operands: list[Any] = []
    for spec in program.graph_signature.input_specs:
        if spec.kind == InputKind.USER_INPUT:
            name, tensor = next(inputs)
            made = writer.value(name, tensor.contiguous())
            writer.graph.inputs.append({"name": name, "value": made.value})
            operands.append(made)
        elif spec.kind in (InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR):
            name = spec.target.removeprefix(PREFIX)
            held = holdings.by_name[name] if name in holdings.by_name else program.constants[spec.target]
            operands.append(holdings.of(name, held))
        else:
            raise Refusal(f"it holds an object or has an effect that a graph cannot express; {RECORD_ADVICE}")

    results = write_nodes(writer, program.graph_module, operands, "", False)
    specs = program.graph_signature.output_specs
    returned = [one for one, spec in zip(results, specs, strict=True) if spec.kind == OutputKind.USER_OUTPUT]
    for name, result in zip(output_names, returned, strict=True):
        writer.graph.outputs.append({"name": name, **writer.operand(result, "")})

    needed = writer.graph.needed_values()
    if lacking := [name for value, name in holdings.lacking.items() if value in needed]:
        where = "its files lack" if model.origins is not None else "it has no stored values for"
        raise Refusal(f"{where} {some(lacking)}, which {type(model.module).__name__} needs")
    # Nodes that no output needs may still name them.
    writer.graph.drop_dependants(set(holdings.lacking))
    return Exported(writer.graph, writer.constants)


def unreached_towers(model: Model, graph: Graph) -> list[str]:
    modules = {node["module"] for node in graph.nodes}
    return [one for one in model.towers if not any(f"{path}.".startswith(f"{one}.") for path in modules)]


def keys_worth_storing(state: Tensors, graph: Graph) -> set[str]:
    """Of a large student: what no teacher will fill. The last layer may be a new head."""
    needed = graph.needed_values()
    read = {one["value"]: one["key"] for one in graph.stored if one["kind"] == "parameter"}
    read = {value: key for value, key in read.items() if value in needed}
    last = next(
        (
            keys
            for node in reversed(graph.nodes)
            if (keys := [read[v] for v in graph.inputs_of(node) if v in read])
        ),
        [],
    )
    heads = tuple(key.rpartition(".")[0] + "." for key in last)
    filled = set(read.values())
    return {
        key
        for key, tensor in state.items()
        if key not in filled or (key.startswith(heads) and tensor.nbytes < SMALL_MODEL_BYTES // 8)
    }


def store_state(program: Program, state: Tensors, stored_keys: set[str]) -> None:
    first: dict[int, str] = {}
    for key, tensor in state.items():
        if first.setdefault(id(tensor), key) == key:
            store(program, f"weights/{key}", tensor, key in stored_keys)
        else:
            program.tie(f"weights/{key}", f"weights/{first[id(tensor)]}")


def describe(model: Model, exported: Exported, example: Arguments, data: BinaryIO) -> Json:
    program = Program(data)
    if (state := model.state) is not None:
        size = sum({id(tensor): tensor.nbytes for tensor in state.values()}.values())
        is_whole = model.needs_weights or size < SMALL_MODEL_BYTES
        store_state(program, state, set(state) if is_whole else keys_worth_storing(state, exported.graph))
    for key, tensor in exported.constants.items():
        store(program, f"constants/{key}", tensor)
    for name, tensor in leaves(example):
        store(program, f"input/{name}", tensor)
    return program.description(exported.graph)
