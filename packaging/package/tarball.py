"""Wraps an installation, with the system libraries that it needs, as an archive that runs from anywhere."""

import os
import platform
import shutil
from pathlib import Path

from tools import (
    LEFT_TO_THE_SYSTEM,
    LICENSES,
    PRIVATE_LIBRARIES,
    ZSTD_LEVEL,
    add_notices,
    binaries_in,
    libraries_of,
    owner,
    qt_plugins,
    run,
)


def search_beside(binary: Path, folder: Path) -> None:
    run("patchelf", "--set-rpath", f"$ORIGIN/{os.path.relpath(folder, binary.parent)}", binary)


def carry_system_libraries(prefix: Path) -> None:
    folder = prefix / PRIVATE_LIBRARIES
    packages = set()
    for name, plugin in qt_plugins().items():
        (folder / "qt" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(plugin, folder / "qt" / name)
        packages.add(owner(plugin))
    (prefix / "bin/qt.conf").write_text(f"[Paths]\nPrefix = ..\nPlugins = {PRIVATE_LIBRARIES}/qt\n")

    # What lies in the folder already is LibTorch and its module, which look there.
    seekers = [binary for binary in binaries_in(prefix) if binary.parent != folder]
    needed = {name: path for binary in binaries_in(prefix) for name, path in libraries_of(binary).items()}
    for name, path in needed.items():
        if not (folder / name).exists() and (package := owner(path)) not in LEFT_TO_THE_SYSTEM:
            seekers.append(Path(shutil.copy(path, folder / name)))
            packages.add(package)
    for binary in seekers:
        search_beside(binary, folder)
    add_notices(prefix, packages)
    shutil.copytree("/usr/share/common-licenses", prefix / LICENSES / "common-licenses")


def make_tarball(installed: Path, version: str, folder: Path) -> Path:
    """Uses up `installed`."""
    prefix = installed.rename(installed.with_name(f"tensorgraft-{version}"))
    carry_system_libraries(prefix)
    archive = folder / f"{prefix.name}-linux-{platform.machine()}.tar.zst"
    options = ["--sort=name", "--owner=0", "--group=0", f"--use-compress-program=zstd -T0 -{ZSTD_LEVEL}"]
    run("tar", *options, "--create", "--file", archive, prefix.name, cwd=prefix.parent)
    return archive
