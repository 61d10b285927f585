"""Makes the Debian package and the tarball in build/, from what `cmake --install` installs."""

import os
import shutil
from pathlib import Path

from deb import make_deb
from libtorch import carry_libtorch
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


def main() -> None:
    os.umask(0o022)
    scratch = fresh(BUILD / "package")
    installed = scratch / "installed"
    run("cmake", "--install", BUILD, "--prefix", installed, "--strip")
    carry_libtorch(installed)
    add_notices(installed, COMPILED_IN)
    version = run(installed / "bin/tensorgraft", "--version").split()[-1]
    for make in (make_deb, make_tarball):
        package = make(installed, version, BUILD)
        print(f"{package} ({package.stat().st_size / 1e6:.0f} MB)", flush=True)
    shutil.rmtree(scratch)


if __name__ == "__main__":
    main()
