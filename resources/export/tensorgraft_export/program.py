"""What is handed to Tensorgraft; core/run/export/description.h has the layout. Needs no library."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, BinaryIO

Json = dict[str, Any]


def value_operand(value: int) -> Json:
    return {"value": value}


def values_in(operand: Any) -> Iterator[int]:
    if isinstance(operand, list):
        for item in operand:
            yield from values_in(item)
    elif isinstance(operand, dict) and "value" in operand:
        yield operand["value"]


@dataclass
class Graph:
    values: list[Json] = field(default_factory=list)
    nodes: list[Json] = field(default_factory=list)
    stored: list[Json] = field(default_factory=list)
    inputs: list[Json] = field(default_factory=list)
    outputs: list[Json] = field(default_factory=list)

    def add_value(
        self, name: str, dtype: str | None, shape: Sequence[int] = (), contiguous: bool | None = True
    ) -> int:
        """Without a dtype it is a number."""
        self.values.append({"name": name, "dtype": dtype, "shape": list(shape), "contiguous": contiguous})
        return len(self.values) - 1

    def add_node(
        self, op: str, arguments: Json, results: list[int], module: str = "", no_grad: bool = False
    ) -> None:
        self.nodes.append(
            {"op": op, "arguments": arguments, "results": results, "module": module, "no_grad": no_grad}
        )

    def add_stored(self, key: str, kind: str, value: int) -> int:
        self.stored.append({"key": key, "kind": kind, "value": value})
        return value

    @staticmethod
    def inputs_of(node: Json) -> list[int]:
        return list(values_in([*node["arguments"].values(), node.get("branch")]))

    def drop_dependants(self, values: set[int]) -> None:
        kept = []
        for node in self.nodes:
            if values.isdisjoint(self.inputs_of(node)):
                kept.append(node)
            else:
                values.update(node["results"])
        self.nodes = kept

    def needed_values(self) -> set[int]:
        """Those that an output may depend on. What changes a value in place counts as needed."""
        needed = {port["value"] for port in self.outputs}
        for node in reversed(self.nodes):
            writes = node["op"].split(".")[1].endswith("_") or "out" in node["arguments"]
            if writes or not needed.isdisjoint(node["results"]):
                needed.update(self.inputs_of(node))
        return needed


class Program:
    """A graph with its tensors, whose bytes are appended to `data` as they come."""

    def __init__(self, data: BinaryIO) -> None:
        self.data = data
        self.tensors: dict[str, Json] = {}
        self.ties: dict[str, str] = {}

    def add(self, key: str, dtype: str, shape: Sequence[int], elements: Any) -> None:
        """`elements` is a row-major buffer, or None for a shape without values."""
        offset = None if elements is None else self.data.tell()
        if elements is not None:
            self.data.write(elements)
        self.tensors[key] = {"key": key, "dtype": dtype, "shape": list(shape), "offset": offset}

    def tie(self, key: str, earlier: str) -> None:
        self.tensors[key] = {**self.tensors[earlier], "key": key}
        self.ties[key] = earlier

    def description(self, graph: Graph) -> Json:
        return {"graph": vars(graph), "ties": self.ties, "tensors": [*self.tensors.values()]}
