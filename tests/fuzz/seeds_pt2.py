"""Small archives of torch.export, and their graphs by themselves."""

import json
import zipfile

import torch


class Wrapped(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(3, 2).t())
        self.register_buffer("shift", torch.ones(3), persistent=False)

    def forward(self, x, *, scale):
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            y = x @ self.weight + self.shift
        return {"y": (y.clamp(max=float("inf")) * scale, None)}


class Sized(torch.nn.Module):
    def forward(self, x):
        (rows,) = torch.where(x[:, 0] > 0)
        return x[rows].to(torch.float16).split(1, 1), x.new_ones(x.shape[0] * 2), x.sum().item()


class Branching(torch.nn.Module):
    def forward(self, x):
        with torch.autocast("cpu"):
            y = x @ x.t()
        return torch.cond(y.sum() > 0, torch.sin, torch.cos, (x,))


def without_traces(fields):
    return {name: value for name, value in fields.items() if name not in ("stack_trace", "from_node")}


def write_seeds(folder):
    x = torch.ones(4, 2)
    programs = {
        "wrapped": torch.export.export(Wrapped(), (x,), {"scale": 2.0}),
        "branching": torch.export.export(Branching(), (x,)),
        "sized": torch.export.export(Sized(), (x,), dynamic_shapes=[{0: torch.export.Dim("batch", max=9)}]),
    }
    for name, program in programs.items():
        torch.export.save(program, folder / f"{name}.pt2")
        with zipfile.ZipFile(folder / f"{name}.pt2") as archive:
            graph = json.loads(archive.read(f"{name}/models/model.json"), object_hook=without_traces)
        (folder / f"{name}.json").write_text(json.dumps(graph, separators=(",", ":")))
