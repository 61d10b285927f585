"""Wraps the Python package, with the system libraries that it needs, as a wheel."""

import base64
import contextlib
import csv
import hashlib
import os
import platform
import re
import shutil
import sys
import zipfile
from importlib import metadata
from pathlib import Path

from scikit_build_core.build import prepare_metadata_for_build_wheel
from tools import (
    LEFT_TO_THE_SYSTEM,
    LICENSES,
    PRIVATE_LIBRARIES,
    add_notices,
    binaries_in,
    files_in,
    libraries_of,
    owner,
    run,
)

PROJECT = Path(__file__).resolve().parents[2]


def carry_system_libraries(package: Path) -> None:
    """A process has one library of each name, so those that it gets from us are given names of our own."""
    folder = package / PRIVATE_LIBRARIES
    (extension,) = package.glob("_native.*.so")
    shared_with_host = libraries_of(extension)
    # LibTorch looks beside itself already.
    seekers = [extension, package / "bin/tensorgraft", folder / "libtensorgraft-compute.so"]
    needed = {name: path for binary in binaries_in(package) for name, path in libraries_of(binary).items()}
    names, packages = {}, set()
    for name, path in needed.items():
        if (folder / name).exists() or (system_package := owner(path)) in LEFT_TO_THE_SYSTEM:
            continue
        if name in shared_with_host:
            names[name] = name.replace("lib", "libtensorgraft-", 1)
        copy = Path(shutil.copy(path, folder / names.get(name, name)))
        run("patchelf", "--set-soname", copy.name, copy)
        seekers.append(copy)
        packages.add(system_package)
    for binary in seekers:
        for name in names.keys() & run("patchelf", "--print-needed", binary).split():
            run("patchelf", "--replace-needed", name, names[name], binary)
        # An RPATH comes before LD_LIBRARY_PATH, which may lead to another LibTorch.
        beside = f"$ORIGIN/{os.path.relpath(folder, binary.parent)}"
        run("patchelf", "--force-rpath", "--set-rpath", beside, binary)
    add_notices(package, packages)
    shutil.copytree("/usr/share/common-licenses", package / LICENSES / "common-licenses")


def add_nanobinds_notice(package: Path) -> None:
    nanobind = metadata.distribution("nanobind")
    licence = next(
        file for file in nanobind.files or () if ".dist-info/" in str(file) and file.name == "LICENSE"
    )
    (package / LICENSES / "nanobind").write_text(licence.read_text())
    with (package / LICENSES / "SOURCES").open("a") as sources:
        sources.write(f"nanobind: the Python wheel nanobind-{nanobind.version}\n")


def wheel_tag() -> str:
    python = f"cp{sys.version_info.major}{sys.version_info.minor}"
    glibc = platform.libc_ver()[1].replace(".", "_")
    return f"{python}-{python}-manylinux_{glibc}_{platform.machine()}"


def describe(installed: Path) -> None:
    """With the metadata that `pip install` of the sources gives."""
    with contextlib.chdir(PROJECT):
        folder = installed / prepare_metadata_for_build_wheel(str(installed))
    about = folder / "WHEEL"
    about.write_text(re.sub(r"(?m)^Tag: .*", f"Tag: {wheel_tag()}", about.read_text()))
    rows = []
    for file in files_in(installed):
        with file.open("rb") as content:
            digest = base64.urlsafe_b64encode(hashlib.file_digest(content, "sha256").digest()).rstrip(b"=")
        rows.append((file.relative_to(installed), f"sha256={digest.decode()}", str(file.stat().st_size)))
    with (folder / "RECORD").open("w", newline="") as record:
        csv.writer(record).writerows([*rows, (Path(folder.name, "RECORD"), "", "")])


def make_wheel(installed: Path, version: str, folder: Path) -> Path:
    """`installed` holds what goes into site-packages."""
    carry_system_libraries(installed / "tensorgraft")
    add_nanobinds_notice(installed / "tensorgraft")
    describe(installed)
    wheel = folder / f"tensorgraft-{version}-{wheel_tag()}.whl"
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for file in files_in(installed):
            archive.write(file, file.relative_to(installed))
    return wheel
