"""What recording does for any library: the runs, their inputs, and which values are kept."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy

from .errors import Refusal
from .program import Graph, Program

RUNS = 4
# Their results say which experts a run has reached.
ROUTING = ("aten.topk.", "aten.argmax.", "aten.max.dim")

Store = Callable[[Program, str, Any], None]


def fresh_like(name: str, example: Any, generator: Any) -> Any:
    """Other values of the same kind. Masks, constants and positions stay as they are."""
    if example.size < 2 or example.dtype.kind not in "iuf" or "mask" in name.lower():
        return example
    low, high = example.min(), example.max()
    if low == high or numpy.isin(example, (0, 1)).all() or not numpy.isfinite([low, high]).all():
        return example
    if example.dtype.kind != "f":
        counts_up = example.shape[-1] > 1 and numpy.isin(numpy.diff(example), (0, 1)).all()
        drawn = example if counts_up else generator.integers(low, high, example.shape, endpoint=True)
    elif low >= 0:
        drawn = generator.uniform(low, high, example.shape)
    else:
        drawn = generator.normal(example.mean(), example.std(), example.shape)
    return drawn.astype(example.dtype)


def inputs_of_runs(first: dict[str, Any], seed: int) -> list[dict[str, Any]]:
    """Of NumPy arrays."""
    generator = numpy.random.default_rng(seed)
    runs = [first] + [
        {name: fresh_like(name, one, generator) for name, one in first.items()} for _ in range(RUNS - 1)
    ]
    if all(numpy.array_equal(runs[1][name], one) for name, one in first.items()):
        raise Refusal("its example inputs hardly vary, so they would prove little; give others with --input")
    return runs


class Run:
    """Keeps the values of one run. The first gives the graph; a later one may take another path."""

    def __init__(
        self, program: Program, store: Store, graph: Graph, number: int, first: "Run | None"
    ) -> None:
        self.program = program
        self.store = store
        self.graph = graph
        self.number = number
        self.first = first
        # Those that depend on the inputs. The others follow from the weights.
        self.active: set[int] = set()
        self.met: Counter[tuple[str, str]] = Counter()
        self.routing: dict[tuple[str, str, int], list[int]] = {}

    def keep(self, value: int, tensor: Any) -> None:
        """`value` is of the first run's graph."""
        key = f"runs/{self.number}/{value}"
        if key not in self.program.tensors:
            self.store(self.program, key, tensor)
            known, kept = (self.first or self).graph.values[value], self.program.tensors[key]
            if (known["dtype"], len(known["shape"])) != (kept["dtype"], len(kept["shape"])):
                raise Refusal(f"{known['name']} has another dtype or rank for other inputs")
            known["shape"] = [a if a == b else -1 for a, b in zip(known["shape"], kept["shape"], strict=True)]

    def took(self, name: str, value: int, tensor: Any) -> None:
        self.active.add(value)
        self.graph.inputs.append({"name": name, "value": value})
        self.keep((self.first or self).graph.inputs[len(self.graph.inputs) - 1]["value"], tensor)

    def made(self, tensors: list[Any]) -> None:
        """The results of the graph's last node."""
        node = self.graph.nodes[-1]
        if self.active.isdisjoint(self.graph.inputs_of(node)):
            return
        self.active.update(node["results"])
        results = [] if self.first else node["results"]
        if node["op"].startswith(ROUTING):
            self.met[node["module"], node["op"]] += 1
            place = (node["module"], node["op"], self.met[node["module"], node["op"]])
            self.routing[place] = node["results"]
            results = (self.first or self).routing.get(place, [])
        for value, tensor in zip(results, tensors, strict=False):
            if tensor is not None:
                self.keep(value, tensor)

    def returned(self, outputs: dict[str, tuple[int, Any]]) -> None:
        if not outputs:
            raise Refusal("it returns no tensor")
        self.graph.outputs = [{"name": name, "value": value} for name, (value, _) in outputs.items()]
        ports = (self.first or self).graph.outputs
        if [port["name"] for port in ports] != list(outputs):
            raise Refusal("it returns other outputs for other inputs")
        for port in ports:
            self.keep(port["value"], outputs[port["name"]][1])
