"""Gives an installation a LibTorch of its own, for the CPU only.

The wheel's CPU library is the one that the tests ran with, and a user who adds the whole wheel gets the same
release. That library links two of NVIDIA's for its profiler alone. They are not ours to ship, so their few
functions are replaced by ones that report failure, as the real ones do without a GPU.
"""

import re
import shutil
from pathlib import Path

from tools import LICENSES, PRIVATE_LIBRARIES, libraries_of, run

# By the start of a library's name: cudaErrorNoDevice and CUPTI_ERROR_NOT_INITIALIZED.
FAILURES = {"libcudart.so": 100, "libcupti.so": 15}
TEXT_FUNCTIONS = {"cudaGetErrorString": "no CUDA"}


def replace_nvidia_library(user: Path, name: str, failure: int) -> None:
    imported = re.findall(rf"(\w+)@{re.escape(name)}", run("nm", "--dynamic", "--undefined-only", user))
    source = "".join(
        f'const char *{function}(void) {{ return "{TEXT_FUNCTIONS[function]}"; }}\n'
        if function in TEXT_FUNCTIONS
        else f"int {function}(void) {{ return {failure}; }}\n"
        for function in imported
    )
    # Under a name of its own, so that a program that also uses CUDA never gets it.
    absent = user.with_name(name.replace("lib", "libwithout-", 1))
    versions = absent.with_suffix(".map")
    versions.write_text(f"{name} {{ global: *; }};")
    flags = ["-shared", "-fPIC", "-s", f"-Wl,-soname,{absent.name},--version-script,{versions.name}"]
    run("gcc", *flags, "-o", absent.name, "-x", "c", "-", cwd=user.parent, given=source)
    versions.unlink()
    run("patchelf", "--replace-needed", name, absent.name, user)


def carry_libtorch(prefix: Path) -> None:
    folder = prefix / PRIVATE_LIBRARIES
    module = folder / "libtensorgraft-compute.so"
    needed = libraries_of(module)
    torch = needed["libtorch_cpu.so"].resolve().parent.parent
    for name, path in needed.items():
        # The system's OpenMP serves as well as the wheel's copy, and its source is known.
        if path.resolve().is_relative_to(torch) and name != "libgomp.so.1":
            run("strip", "--strip-unneeded", "-o", folder / name, path)
    for name in needed:
        if failure := FAILURES.get(name.rpartition(".")[0]):
            replace_nvidia_library(folder / "libtorch_cpu.so", name, failure)
    run("patchelf", "--set-rpath", "$ORIGIN", module)
    if strangers := [name for name in libraries_of(module) if re.match(r"lib(cu|nv|nccl)", name)]:
        raise SystemExit(f"package: {torch} needs {', '.join(strangers)}; set TORCH_ROOT to a CPU wheel")

    wheel = next(torch.parent.glob("torch-*.dist-info"), None)
    if wheel is None:
        raise SystemExit(f"package: {torch} is not from a wheel, so its licences cannot be found")
    shutil.copytree(wheel / "licenses", prefix / LICENSES / "libtorch")
    (prefix / LICENSES / "SOURCES").write_text(f"libtorch: the Python wheel {wheel.stem}\n")
