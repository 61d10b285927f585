"""Records a model of JAX, Flax or Keras, by evaluating its jaxpr."""

import inspect
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import jax
import numpy

from .errors import Refusal, doing, library
from .program import Graph, Json, Program, value_operand
from .recording import Run, inputs_of_runs

# A primitive's aten equivalent, with the names of its operands.
EQUIVALENTS = {
    "dot_general": "matmul.default self other",
    "conv_general_dilated": "convolution.default input weight",
    "reshape": "reshape.default self",
    "transpose": "permute.default self",
    "squeeze": "squeeze.dims self",
    "broadcast_in_dim": "expand.default self",
    "convert_element_type": "to.dtype self",
    "copy": "clone.default self",
    "stop_gradient": "detach.default self",
    "slice": "slice.Tensor self",
    "dynamic_slice": "slice.Tensor self",
    "split": "split_with_sizes.default self",
    "gather": "index.Tensor self indices",
    "concatenate": "cat.default",
    "rev": "flip.default self",
    "pad": "constant_pad_nd.default self value",
    "select_n": "where.self condition other self",
    "logistic": "sigmoid.default self",
    "integer_pow": "pow.Tensor_Scalar self",
    "pow": "pow.Tensor_Tensor self exponent",
    "max": "maximum.default self other",
    "min": "minimum.default self other",
    "reduce_sum": "sum.dim_IntList self",
    "reduce_max": "amax.default self",
    "reduce_min": "amin.default self",
    "top_k": "topk.default self",
    **{name: f"{name}.Tensor self other" for name in ("add", "sub", "mul", "div")},
    **{
        name: f"{name}.default self" for name in ("abs", "argmax", "cumsum", "neg", "rsqrt", "sqrt", "square")
    },
    **{name: f"{name}.default self" for name in ("cos", "erf", "erfc", "exp", "log", "log1p", "sin", "tanh")},
}
CALLS = (
    "jit",
    "pjit",
    "closed_call",
    "core_call",
    "checkpoint",
    "remat2",
    "custom_jvp_call",
    "custom_vjp_call",
)
CONVENTION = (
    "it should return (function, variables, inputs), where the function takes the variables and the inputs, "
    "or a Linen module in the function's place; or (model, inputs) for NNX and Keras"
)


@dataclass
class Function:
    """A model as a function of its arrays and its inputs."""

    call: Callable[[list[Any], Any], Any]
    arrays: list[Any]
    # As the library's checkpoint has them. Empty for an array that none holds.
    keys: list[str]
    # By the names of the arguments.
    inputs: dict[str, Any]


def path_name(path: Any) -> str:
    return "/".join(
        str(next(getattr(step, name) for name in ("key", "name", "idx") if hasattr(step, name)))
        for step in path
    )


def named_leaves(tree: Any) -> list[tuple[str, Any]]:
    return [(path_name(path), leaf) for path, leaf in jax.tree_util.tree_flatten_with_path(tree)[0]]


def is_array(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array | numpy.ndarray) and not jax.dtypes.issubdtype(
        leaf.dtype, jax.dtypes.extended
    )


def with_arrays(tree: Any, arrays: list[Any]) -> Any:
    given = iter(arrays)
    return jax.tree_util.tree_map(lambda leaf: next(given) if is_array(leaf) else leaf, tree)


def of_tree(apply: Any, variables: Any, inputs: Any, names: list[str]) -> Function:
    found = [(key, leaf) for key, leaf in named_leaves(variables) if is_array(leaf)]
    if isinstance(inputs, dict):
        named, order = inputs, []
    else:
        positional = inputs if isinstance(inputs, tuple | list) else (inputs,)
        order = [names[i] if i < len(names) else str(i) for i in range(len(positional))]
        named = dict(zip(order, positional, strict=True))

    def call(arrays: list[Any], given: Any) -> Any:
        keywords = {name: one for name, one in given.items() if name not in order}
        return apply(with_arrays(variables, arrays), *(given[name] for name in order), **keywords)

    return Function(call, [leaf for _, leaf in found], [key for key, _ in found], named)


def argument_names(function: Any) -> list[str]:
    taken = inspect.signature(function).parameters.values()
    return [one.name for one in taken if one.kind <= one.POSITIONAL_OR_KEYWORD]


def keras_keys(model: Any, variables: list[Any]) -> list[str]:
    """Keras names them only as it saves them, so it saves marks by which they are known."""
    generator = numpy.random.default_rng(0)
    own = [variable.value for variable in variables]
    for variable in variables:
        if jax.numpy.issubdtype(variable.value.dtype, jax.numpy.floating):
            variable.assign(generator.normal(size=variable.shape))
    saved: dict[bytes, list[str]] = {}

    def note(key: str, item: Any) -> None:
        if hasattr(item, "shape") and not key.startswith("optimizer/"):
            saved.setdefault(item[()].tobytes()[:64], []).append(key)

    with tempfile.TemporaryDirectory() as folder:
        model.save_weights(f"{folder}/marks.weights.h5")
        with library("h5py").File(f"{folder}/marks.weights.h5") as file:
            file.visititems(note)
    found = [saved.get(numpy.asarray(variable.value).tobytes()[:64], []) for variable in variables]
    for variable, value, keys in zip(variables, own, found, strict=True):
        if len(keys) != 1 and any(variable is weight for weight in model.weights):
            raise Refusal(f"{variable.path} is not found, or not once, in the weights that Keras saves")
        variable.assign(value)
    return [keys[0] if len(keys) == 1 else "" for keys in found]


def of_keras(model: Any, inputs: Any) -> Function:
    if sys.modules["keras"].backend.backend() != "jax":
        raise Refusal("Keras is recorded through JAX; set KERAS_BACKEND=jax")

    def packed(positional: Any, named: Any) -> Any:
        return named or (positional[0] if len(positional) == 1 else list(positional))

    def apply(arrays: list[Any], *positional: Any, **named: Any) -> Any:
        count = len(model.trainable_variables)
        return model.stateless_call(
            arrays[:count], arrays[count:], packed(positional, named), training=False
        )[0]

    if not model.built:
        model(inputs if isinstance(inputs, dict) or is_array(inputs) else packed(inputs, {}))
    variables = [*model.trainable_variables, *model.non_trainable_variables]
    keys = keras_keys(model, variables)
    function = of_tree(apply, [variable.value for variable in variables], inputs, [])
    function.keys = keys
    return function


def of_nnx(model: Any, inputs: Any) -> Function:
    nnx = sys.modules["flax.nnx"]
    model.eval()
    structure, state = nnx.split(model)

    def apply(pure: Any, *positional: Any, **named: Any) -> Any:
        filled = jax.tree_util.tree_map(lambda leaf: leaf, state)
        nnx.replace_by_pure_dict(filled, pure)
        return nnx.merge(structure, filled)(*positional, **named)

    return of_tree(apply, nnx.to_pure_dict(state), inputs, argument_names(model))


def function_from(returned: Any) -> Function:
    parts = returned if isinstance(returned, tuple) else ()
    if len(parts) == 2:
        if "keras" in sys.modules and isinstance(parts[0], sys.modules["keras"].Layer):
            return of_keras(*parts)
        if "flax.nnx" in sys.modules and isinstance(parts[0], sys.modules["flax.nnx"].Module):
            return of_nnx(*parts)
    if len(parts) == 3:
        model, variables, inputs = parts
        if hasattr(model, "apply"):
            return of_tree(model.apply, variables, inputs, argument_names(model) if callable(model) else [])
        if callable(model):
            return of_tree(model, variables, inputs, argument_names(model)[1:])
    raise Refusal(CONVENTION)


def as_float32(array: Any) -> Any:
    is_floating = jax.numpy.issubdtype(array.dtype, jax.numpy.floating)
    return numpy.asarray(array, numpy.float32 if is_floating else None)


def store(program: Program, key: str, array: Any) -> None:
    plain = numpy.asarray(array)
    program.add(key, plain.dtype.name, plain.shape, plain.tobytes())


def plain_parameter(parameter: Any) -> Any:
    """None for what a graph cannot hold."""
    if isinstance(parameter, tuple | list):
        items = [plain_parameter(item) for item in parameter]
        return None if None in items else items
    return parameter if type(parameter) in (bool, int, float) else None


@dataclass
class Known:
    array: Any
    # None for a literal, and for what is no array of numbers.
    value: int | None


class Evaluator:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.graph = run.graph

    def value(self, name: str, array: Any) -> int:
        if is_array(array):
            return self.graph.add_value(name, array.dtype.name, array.shape)
        return self.graph.add_value(name, None)

    def constant(self, array: Any) -> Known:
        if numpy.ndim(array) == 0 or not is_array(array := jax.numpy.asarray(array)):
            return Known(array, None)
        key = f"constant_{len(self.graph.values)}"
        if not self.run.first:
            store(self.run.program, f"constants/{key}", array)
        return Known(array, self.graph.add_stored(key, "constant", self.value(key, array)))

    def add(
        self, primitive: str, given: list[Known], more: Json, arrays: list[Any], module: str
    ) -> list[Known]:
        def operand(one: Known) -> Any:
            if one.value is not None:
                return value_operand(one.value)
            is_number = not jax.dtypes.issubdtype(jax.numpy.result_type(one.array), jax.dtypes.extended)
            return plain_parameter(numpy.asarray(one.array).tolist()) if is_number else None

        if not arrays:
            return []
        operands = [operand(one) for one in given]
        if primitive == "broadcast_in_dim" and numpy.size(given[0].array) == arrays[0].size:
            primitive = "reshape"
        op, *names = (
            f"aten.{EQUIVALENTS[primitive]}".split() if primitive in EQUIVALENTS else [f"jax.{primitive}"]
        )
        if primitive == "max" and operands[1] == 0:
            op, names, operands = "aten.relu.default", ["self"], operands[:1]
        arguments = dict(zip(names, operands, strict=False))
        if len(operands) > len(names):
            arguments["tensors"] = operands[len(names) :]
        results = [Known(array, self.value(primitive, array)) for array in arrays]
        self.graph.add_node(op, more | arguments, [one.value or 0 for one in results], module)
        self.run.made([array if is_array(array) else None for array in arrays])
        return results

    def scan(self, settings: Json, given: list[Known], module: str) -> list[Known]:
        """Step by step, since layers are often stacked and scanned."""
        fixed, carried = settings["num_consts"], settings["num_carry"]
        constants, carry, stacks = given[:fixed], given[fixed : fixed + carried], given[fixed + carried :]
        steps = list(range(settings["length"]))
        rows = {}
        for step in reversed(steps) if settings["reverse"] else steps:
            items = [
                self.add("slice", [one], {"index": step}, [one.array[step]], module)[0] for one in stacks
            ]
            results = self.evaluate(settings["jaxpr"], constants + carry + items, module)
            carry, rows[step] = results[:carried], results[carried:]
        columns = map(list, zip(*(rows[step] for step in steps), strict=True))
        return carry + [
            self.add("concatenate", column, {}, [jax.numpy.stack([one.array for one in column])], module)[0]
            for column in columns
        ]

    def evaluate(self, closed: Any, given: list[Known], outer: str) -> list[Known]:
        jaxpr = getattr(closed, "jaxpr", closed)
        known = dict(zip(jaxpr.constvars, map(self.constant, getattr(closed, "consts", ())), strict=True))
        known.update(zip(jaxpr.invars, given, strict=True))

        def read(variable: Any) -> Known:
            return self.constant(variable.val) if hasattr(variable, "val") else known[variable]

        for step in jaxpr.eqns:
            name, settings, operands = step.primitive.name, step.params, [read(one) for one in step.invars]
            module = "/".join(filter(None, (outer, str(step.source_info.name_stack))))
            if name in CALLS:
                results = self.evaluate(settings.get("jaxpr") or settings["call_jaxpr"], operands, module)
            elif name == "scan" and settings["length"]:
                results = self.scan(settings, operands, module)
            elif name == "cond":
                results = self.evaluate(settings["branches"][int(operands[0].array)], operands[1:], module)
            else:
                made = step.primitive.bind(*(one.array for one in operands), **settings)
                plain = {key: found for key, one in settings.items() if (found := plain_parameter(one))}
                arrays = list(made) if step.primitive.multiple_results else [made]
                results = self.add(name, operands, plain, arrays, module)
            known.update(zip(step.outvars, results, strict=True))
        return [read(variable) for variable in jaxpr.outvars]


def given_inputs(table: list[Json], path: Path, own: dict[str, Any]) -> dict[str, Any]:
    """By name, or else in order."""
    arrays = {}
    for entry in table:
        dtype = jax.numpy.dtype(entry["dtype"])
        flat = numpy.fromfile(path, dtype, int(numpy.prod(entry["shape"])), offset=entry["offset"])
        arrays[entry["key"]] = as_float32(flat.reshape(entry["shape"]))
    if set(arrays) <= set(own):
        return own | arrays
    if len(arrays) != len(own) or (len(own) > 1 and not all(name.isdigit() for name in arrays)):
        raise Refusal(f"it takes {', '.join(own)}, and is given {', '.join(arrays)}")
    return dict(zip(own, (arrays[name] for name in sorted(arrays, key=lambda n: (len(n), n))), strict=True))


def varied(inputs: dict[str, Any], seed: int) -> dict[str, Any]:
    """Flax models are usually initialised with ones or zeros."""
    name, first = next(iter(inputs.items()))
    if first.dtype.kind != "f" or first.min() != first.max():
        return inputs
    return inputs | {name: numpy.random.default_rng(seed + 1).standard_normal(first.shape, numpy.float32)}


def record_jax(request: Json, returned: Any, folder: Path, data: BinaryIO) -> Json:
    with doing("run it", request["models"][0]["name"]), jax.default_matmul_precision("highest"):
        if request["prompt"]:
            raise Refusal("it has no tokenizer for --prompt; give --input")
        function = function_from(returned)
        own = {name: as_float32(leaf) for name, leaf in named_leaves(function.inputs) if is_array(leaf)}
        if not own:
            raise Refusal("its example inputs hold no array")
        given = request["inputs"]
        inputs = given_inputs(given, folder / "inputs.bin", own) if given else varied(own, request["seed"])
        arrays = [jax.numpy.asarray(as_float32(array)) for array in function.arrays]
        closed, shapes = jax.make_jaxpr(
            lambda held, taken: function.call(held, with_arrays(function.inputs, taken)), return_shape=True
        )(arrays, list(inputs.values()))
        # In the order of the arguments, which JAX's trees lose.
        order = sorted(inputs, key=lambda name: list(function.inputs).index(name.split("/")[0]))

        program = Program(data)
        for key, array in zip(function.keys, function.arrays, strict=True):
            if key:
                store(program, f"weights/{key}", array)
        first = None
        for number, taken in enumerate(inputs_of_runs(inputs, request["seed"])):
            run = Run(program, store, Graph(), number, first)
            evaluator = Evaluator(run)
            held = [
                Known(array, run.graph.add_stored(key, "parameter", evaluator.value(key, array)))
                if key
                else evaluator.constant(array)
                for key, array in zip(function.keys, arrays, strict=True)
            ]
            ports = {}
            for name in order:
                array = jax.numpy.asarray(taken[name])
                run.took(name, value := evaluator.value(name, array), array)
                ports[name] = Known(array, value)
            results = evaluator.evaluate(closed, held + [ports[name] for name in inputs], "")
            named = zip(named_leaves(shapes), results, strict=True)
            run.returned({name: (one.value, one.array) for (name, _), one in named if one.value is not None})
            first = first or run
        assert first
        return program.description(first.graph)
