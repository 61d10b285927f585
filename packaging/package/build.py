"""Makes the Debian package, the tarball and the wheel in build/, from what `cmake --install` installs."""

import argparse
import os
import shutil
from pathlib import Path

from deb import make_deb
from libtorch import carry_libtorch
from python_wheel import make_wheel
from tarball import make_tarball
from tools import add_notices, fresh, run

BUILD = Path(__file__).resolve().parents[2] / "build"
# Their code is in headers or archives, and so in our programs.
COMPILED_IN = [
    "libbz2-dev",
    "libcli11-dev",
    "libflatbuffers-dev",
    "libfmt-dev",
    "libhwy-dev",
    "liblz4-dev",
    "liblzma-dev",
    "libmsgpack-cxx-dev",
    "libsimdjson-dev",
    "libsnappy-dev",
    "libutfcpp-dev",
    "nlohmann-json3-dev",
]


def complete(prefix: Path) -> None:
    carry_libtorch(prefix)
    add_notices(prefix, COMPILED_IN)


def announce(package: Path) -> None:
    print(f"{package} ({package.stat().st_size / 1e6:.0f} MB)", flush=True)


def main() -> None:
    every = ["deb", "tarball", "wheel"]
    parser = argparse.ArgumentParser(prog="./dev package", description=__doc__)
    parser.add_argument("kinds", nargs="*", metavar="KIND", help=", ".join(every))
    kinds = parser.parse_args().kinds or every
    if unknown := [kind for kind in kinds if kind not in every]:
        parser.error(f"there is no package '{unknown[0]}'; there are {', '.join(every)}")

    os.umask(0o022)
    scratch = fresh(BUILD / "package")
    version = run(BUILD / "bin/tensorgraft", "--version").split()[-1]
    if makers := [make for kind, make in (("deb", make_deb), ("tarball", make_tarball)) if kind in kinds]:
        installed = scratch / "installed"
        run("cmake", "--install", BUILD, "--prefix", installed, "--strip")
        complete(installed)
        for make in makers:
            announce(make(installed, version, BUILD))
    if "wheel" in kinds:
        installed = fresh(scratch) / "wheel"
        run("cmake", "--install", BUILD, "--prefix", installed, "--strip", "--component", "python")
        complete(installed / "tensorgraft")
        announce(make_wheel(installed, version, BUILD))
    shutil.rmtree(scratch)


if __name__ == "__main__":
    main()
