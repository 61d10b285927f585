"""Checks that includes point one way between the folders, and that the front ends decide nothing."""

import graphlib
import re

CORE = [
    "base",
    "storage",
    "io",
    "tensor",
    "checkpoint",
    "stats",
    "quantize",
    "compute",
    "formats",
    "ops",
    *(f"model/{name}" for name in ("folders", "parts", "encodings", "adapters", "config")),
    "model",
    "recipe",
    "plan",
    "gguf",
    "engine",
    "diff",
    *(f"match/{name}" for name in ("names", "structure", "evidence", "shapes", "assign", "rules")),
    "match",
    "run",
    "prove/trace",
    "prove/repair",
    "prove",
    "merge",
    "edit",
    "jobs",
]
WIDGETS = [
    "jobs",
    "common",
    "plots",
    "document",
    "inspect",
    "compare",
    "convert",
    "map",
    "recipe",
    "edit",
    "viewer",
    "merge",
    "verify",
    "prove",
    "window",
]
# From the bottom up. A folder may include itself and those before it; its subfolders count as part of it.
LAYERS = [
    *(f"core/{name}/" for name in CORE),
    "app/library/",
    "app/python/",
    "app/allocator/",
    "app/cli/",
    "app/manual/",
    *(f"widgets/{name}/" for name in WIDGETS),
    "app/gui/",
    "tests/",
]
# What only some folders may include, whatever the order allows.
RESERVED = {
    r"ATen/|c10/|torch/|core/compute/torch/": ("core/compute/torch/",),
    r"Q[A-Zt]|qcustomplot": ("widgets/", "app/gui/", "tests/"),
    r"app/library/": ("app/library/", "tests/"),
    r"app/python/|nanobind/": ("app/python/",),
    r"app/(?!library/|python/)": ("app/cli/", "app/manual/", "tests/"),
    # The front ends get these through the requests and results of core/jobs.
    r"core/(compute|formats|model|plan|engine|match|run|prove|merge)/": ("core/", "tests/"),
    r"core/jobs/(policy|writing|loaded_trial)\.h": ("core/jobs/", "tests/"),
}
# The headers of core/jobs bring more along than their types. These open, plan, judge or write.
STEPS_OF_A_JOB = re.compile(
    r"(?<![\w.>:])(?<!Report )"  # The library declares a `match` of its own.
    r"(?:tensorgraft::)?(openCheckpoint|openModel|openSource|makePlan|prepareConversion|runConversion"
    r"|diffTensors|pairByName|pairByPlan|match|proposeLink|Participants|readModelSpec|readSamples"
    r"|compareOutputs|compute::[a-z]\w*)\(|\b(plan\.(?:diagnostics|hasProblems))"
)
# The folders of core/formats, and the others that each may include. "" is the files at its top, which say
# what a format is.
FORMAT_BUILDS_ON = {
    "": set(),
    "containers": {""},
    **{
        name: {"", "containers"}
        for name in ("flax", "gguf", "hdf5", "ndarray", "onnx", "safetensors", "shapes")
    },
    "orbax": {"", "containers", "flax"},
    "pytorch": {"", "containers", "ndarray"},
    # Any pickle may hold torch's tensors, even one in an npy file.
    "distributed": {"", "containers", "orbax", "pytorch", "safetensors"},
    "deepspeed": {"", "distributed", "pytorch"},
    "numpy": {"", "containers", "ndarray", "pytorch"},
    "pickle": {"", "containers", "pytorch"},
    "tensorflow": {"", "containers", "distributed"},
    "tflite": {"", "containers", "pytorch"},
    "pt2": {"", "containers", "pytorch"},
}
FORMAT_BUILDS_ON["open"] = set(FORMAT_BUILDS_ON)


def require_no_cycle(builds_on: dict[str, set[str]]) -> None:
    """Raises graphlib.CycleError, with the folders of the cycle."""
    graphlib.TopologicalSorter(builds_on).prepare()


require_no_cycle(FORMAT_BUILDS_ON)


def format_of(path: str) -> str | None:
    found = re.match(r"core/formats/(?:(\w+)/)?", path)
    return found[1] or "" if found else None


def height(path: str) -> int | None:
    return next((index for index, layer in enumerate(LAYERS) if path.startswith(layer)), None)


def breaches(name: str, includes: list[str]) -> list[str]:
    """`name` is relative to the project, as are the includes of the project's own headers."""
    own = height(name)
    if own is None:
        return [f"{name}: its folder has no place among the layers of packaging/layers.py"]
    found = []
    for header in includes:
        if ".." in header.split("/"):
            found.append(f"{name}: name {header} from the top of the project")
        elif (height(header) or 0) > own:
            found.append(f"{name}: {header} lies above {LAYERS[own]}")
        elif any(re.match(kind, header) and not name.startswith(users) for kind, users in RESERVED.items()):
            found.append(f"{name}: {LAYERS[own]} may not include {header}")
        elif (user := format_of(name)) is not None and format_of(header) not in {
            None,
            user,
            *FORMAT_BUILDS_ON.get(user, ()),
        }:
            found.append(f"{name}: core/formats/{user} may not include {header}")
    return found


def decisions(name: str, text: str) -> list[str]:
    """Where a front end takes a step of a job by itself."""
    if not name.startswith(("app/", "widgets/")) or name.startswith("app/manual/"):
        return []
    code = re.sub(r'"(?:[^"\\\n]|\\.)*"|//.*', "", text)
    return [
        f"{name}: a front end leaves {found[found.lastindex or 0]} to core/jobs or core/edit"
        for found in STEPS_OF_A_JOB.finditer(code)
    ]
