"""Wraps an installation as a Debian package, which declares the system libraries that it needs."""

import hashlib
import os
import shutil
from pathlib import Path

from tools import (
    DOCUMENTS,
    PRIVATE_LIBRARIES,
    ZSTD_LEVEL,
    binaries_in,
    files_in,
    fresh,
    owner,
    qt_plugins,
    run,
)

CONTROL = """\
Package: tensorgraft
Version: {version}
Architecture: {architecture}
Maintainer: {maintainer}
Installed-Size: {kibibytes}
Depends: {depends}
Recommends: qt6-wayland
Suggests: python3-pip
Section: science
Priority: optional
Description: inspect, edit and convert neural-network checkpoints
 Tensorgraft moves trained weights into another library's layout, another
 resolution or another architecture, in a window or on the command line.
 .
 This package carries LibTorch for the CPU, and the C++ library with its header.
"""


def dependencies(prefix: Path, scratch: Path) -> str:
    # dpkg-shlibdeps insists on the folder of a source package.
    (fresh(scratch / "debian") / "control").write_text("Source: tensorgraft\n")
    options = ["-O", "--ignore-missing-info", f"-l{prefix / PRIVATE_LIBRARIES}"]
    linked = run("dpkg-shlibdeps", *options, *binaries_in(prefix), cwd=scratch).strip().split("=", 1)[1]
    loaded = {owner(plugin) for plugin in qt_plugins().values()} - set(linked.replace(",", " ").split())
    return ", ".join([linked, *sorted(loaded)])


def follow_debian_layout(prefix: Path) -> None:
    run("gzip", "-9nf", prefix / "share/man/man1/tensorgraft.1")
    (prefix / "share/zsh/site-functions").rename(prefix / "share/zsh/vendor-completions")
    shutil.copy(prefix / DOCUMENTS / "NOTICE", prefix / DOCUMENTS / "copyright")


def make_deb(installed: Path, version: str, folder: Path) -> Path:
    root = fresh(installed.with_name("deb"))
    prefix = root / "usr"
    shutil.copytree(installed, prefix, symlinks=True, copy_function=os.link)
    follow_debian_layout(prefix)

    files = files_in(root)
    architecture = run("dpkg", "--print-architecture").strip()
    control = fresh(root / "DEBIAN")
    (control / "control").write_text(
        CONTROL.format(
            version=version,
            architecture=architecture,
            maintainer=os.environ.get("DEBEMAIL", "The Tensorgraft project"),
            kibibytes=sum(file.stat().st_size for file in files) // 1024,
            depends=dependencies(prefix, installed.parent),
        )
    )
    (control / "triggers").write_text("activate-noawait ldconfig\n")
    (control / "md5sums").write_text(
        "".join(f"{hashlib.md5(file.read_bytes()).hexdigest()}  {file.relative_to(root)}\n" for file in files)
    )
    package = folder / f"tensorgraft_{version}_{architecture}.deb"
    run("dpkg-deb", "--root-owner-group", "-Zzstd", f"-z{ZSTD_LEVEL}", "--build", root, package)
    return package
