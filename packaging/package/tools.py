"""What the steps of packaging share."""

import re
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

# Relative to a prefix.
PRIVATE_LIBRARIES = Path("lib/tensorgraft")
DOCUMENTS = Path("share/doc/tensorgraft")
LICENSES = DOCUMENTS / "licenses"
# The C and C++ runtimes must be the system's, since its own libraries and drivers may need newer ones.
LEFT_TO_THE_SYSTEM = {"libc6", "libgcc-s1", "libstdc++6"}
# Level 19 would take minutes.
ZSTD_LEVEL = 6


def run(*command: str | Path, cwd: Path | None = None, given: str | None = None) -> str:
    """Its output. What it says besides is shown only when it fails."""
    result = subprocess.run(command, cwd=cwd, input=given, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise SystemExit(f"package: {command[0]} failed:\n{result.stderr}")
    return result.stdout


def fresh(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())


def binaries_in(folder: Path) -> list[Path]:
    def is_binary(path: Path) -> bool:
        with path.open("rb") as file:
            return file.read(4) == b"\x7fELF"

    return [path for path in files_in(folder) if is_binary(path)]


def libraries_of(binary: Path) -> dict[str, Path]:
    """All that the loader would load with it, by name."""
    listing = run("ldd", binary)
    if missing := re.findall(r"(\S+) => not found", listing):
        raise SystemExit(f"package: {binary} needs {', '.join(missing)}, which cannot be found")
    return {name: Path(path) for name, path in re.findall(r"(\S+) => (/.*) \(0x", listing)}


def owner(file: Path) -> str:
    """The system package that a file belongs to."""
    folder = str(file.resolve().parent).removeprefix("/usr")
    # With /lib a link to /usr/lib, dpkg may know the file by either path.
    return run("dpkg-query", "--search", f"*{folder}/{file.resolve().name}").split(":")[0]


def add_notices(prefix: Path, packages: Iterable[str]) -> None:
    with (prefix / LICENSES / "SOURCES").open("a") as sources:
        for package in sorted(packages):
            shutil.copy(f"/usr/share/doc/{package}/copyright", prefix / LICENSES / package)
            shown = "${Package}: the system's source package ${source:Package} ${source:Version}\n"
            sources.write(run("dpkg-query", "--show", f"--showformat={shown}", package))


def qt_plugins() -> dict[str, Path]:
    """Those that the window loads at run time, by their path in a plug-in folder."""
    folder = Path(run("qtpaths6", "--plugin-dir").strip())
    names = [
        "platforms/libqxcb.so",
        "platforminputcontexts/libcomposeplatforminputcontextplugin.so",
        "iconengines/libqsvgicon.so",
        "imageformats/libqsvg.so",
    ]
    return {name: folder / name for name in names}
