"""Checks that includes point one way between the folders."""

import re

CORE = [
    "base",
    "io",
    "tensor",
    "checkpoint",
    "stats",
    "compute",
    "formats",
    "ops",
    "recipe",
    "plan",
    "engine",
    "diff",
    "match",
    "run",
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
    "verify",
    "window",
]
# From the bottom up. A folder may include itself and those before it; its subfolders count as part of it.
LAYERS = [
    *(f"core/{name}/" for name in CORE),
    "api/",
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
    r"api/": ("api/", "tests/"),
    r"app/": ("app/cli/", "app/manual/", "tests/"),
}
# The folders of core/formats that each may include. Pickles, PyTorch and NumPy files hold one another, so
# those three are one knot; nothing else may join it.
FORMAT_BUILDS_ON = {
    "pickle": {"pytorch", "numpy"},
    "pytorch": {"pickle", "zip"},
    "numpy": {"pickle", "zip"},
    "distributed": {"pickle", "pytorch"},
    "gguf": {"chunks"},
    "hdf5": {"chunks", "zip"},
    "onnx": {"chunks"},
    "orbax": {"chunks", "flax"},
}


def format_of(path: str) -> str | None:
    found = re.match(r"core/formats/(\w+)/", path)
    return found[1] if found else None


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
        elif (user := format_of(name)) and format_of(header) not in {
            None,
            user,
            *FORMAT_BUILDS_ON.get(user, ()),
        }:
            found.append(f"{name}: the format {user} may not include {header}")
    return found
