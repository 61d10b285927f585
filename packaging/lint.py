"""Runs every linter on the whole project, or on the files named."""

import argparse
import functools
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import layers

PROJECT = Path(__file__).resolve().parent.parent
BUILD = PROJECT / "build"
TOOLS = Path(sys.executable).parent
PASSED = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tensorgraft" / "tidy-passed"
# Version 22 does not search system headers, which makes it more than twice as fast.
CLANG_TIDY = shutil.which("clang-tidy-22") or "clang-tidy-19"
# The flags are GCC's, and libstdc++ 12 calls its own deprecated functions; GCC still checks ours.
CLANG_FLAGS = ["-Wno-unknown-warning-option", "-Wno-deprecated-declarations"]


def run(*command: str | Path) -> bool:
    return subprocess.run(command, cwd=PROJECT, check=False).returncode == 0


def project_files() -> list[str]:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(command, cwd=PROJECT, text=True).split("\0")
    return [name for name in names if (PROJECT / name).is_file()]


@functools.cache
def includes(name: str) -> list[str]:
    return re.findall(r'^#include [<"](.+)[>"]', (PROJECT / name).read_text(), re.MULTILINE)


def with_project_headers(name: str) -> list[str]:
    found = [name]
    for file in found:
        found.extend(i for i in includes(file) if i not in found and (PROJECT / i).is_file())
    return found


def layers_hold(names: list[str]) -> bool:
    breaches = [breach for name in names for breach in layers.breaches(name, includes(name))]
    breaches += [breach for name in names for breach in layers.decisions(name, (PROJECT / name).read_text())]
    for breach in breaches:
        print(breach)
    return not breaches


def types_are_unique(names: list[str]) -> bool:
    """Two types of one name link without a word, and then share each other's inline functions."""
    places: dict[str, list[str]] = {}
    for name in names:
        namespaces: list[str] = []
        for line in (PROJECT / name).read_text().splitlines():
            if opened := re.match(r"namespace ?([\w:]*) \{$", line):
                namespaces.append(opened[1])
            elif line.startswith("} // namespace"):
                namespaces.pop()
            elif (defined := re.match(r"(?:struct|class) (\w+) [^;]*\{", line)) and all(namespaces):
                places.setdefault("::".join([*namespaces, defined[1]]), []).append(name)
    clashes = [
        f"{kind} is defined in {' and '.join(files)}" for kind, files in places.items() if len(files) > 1
    ]
    for clash in clashes:
        print(clash)
    return not clashes


def tidy(name: str, compile_command: str, tool_version: str) -> bool:
    """A file that passed is not checked again until it, its headers, its flags or the checks change."""
    digest = hashlib.sha256((tool_version + compile_command.replace(str(PROJECT), "")).encode())
    for file in [".clang-tidy", *with_project_headers(name)]:
        digest.update((PROJECT / file).read_bytes())
    stamp = PASSED / digest.hexdigest()
    if stamp.exists():
        return True
    command = [
        CLANG_TIDY,
        "--quiet",
        f"-p={BUILD}",
        *(f"--extra-arg={flag}" for flag in CLANG_FLAGS),
        name,
    ]
    result = subprocess.run(command, cwd=PROJECT, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    stamp.touch()
    return True


def tidy_all(names: list[str]) -> bool:
    PASSED.mkdir(parents=True, exist_ok=True)
    version = subprocess.check_output([CLANG_TIDY, "--version"], text=True)
    commands = {e["file"]: e["command"] for e in json.loads((BUILD / "compile_commands.json").read_text())}
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda n: tidy(n, commands.get(str(PROJECT / n), ""), version), names))
    return all(results)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--format", action="store_true", help="rewrite files instead of checking them")
    parser.add_argument("files", nargs="*", type=Path, help="files or folders")
    arguments = parser.parse_args()
    chosen = [path.resolve() for path in arguments.files] or [PROJECT]
    names = [n for n in project_files() if any((PROJECT / n).is_relative_to(path) for path in chosen)]
    cpp = [n for n in names if n.endswith((".cpp", ".h"))]
    python = [n for n in names if n.endswith((".py", ".pyi"))]
    typed = [n for n in python if not n.startswith("tests/")]
    shell = [n for n in names if n.endswith(".sh") or n in ("dev", ".ci/run")]

    if arguments.format:
        results = {
            "clang-format": not cpp or run("clang-format-19", "-i", *cpp),
            "ruff imports": not python or run(TOOLS / "ruff", "check", "-q", "--select=I", "--fix", *python),
            "ruff format": not python or run(TOOLS / "ruff", "format", "-q", *python),
        }
    else:
        results = {
            "clang-format": not cpp or run("clang-format-19", "--dry-run", "--Werror", *cpp),
            "layers": layers_hold(cpp),
            "type names": types_are_unique(cpp),
            "ruff": not python or run(TOOLS / "ruff", "check", "-q", *python),
            "ruff format": not python or run(TOOLS / "ruff", "format", "-q", "--check", *python),
            "mypy": not typed or run(TOOLS / "mypy", "--no-error-summary", *typed),
            "shellcheck": not shell or run("shellcheck", "--external-sources", *shell),
            "clang-tidy": tidy_all([n for n in cpp if n.endswith(".cpp")]),
        }
    failed = [name for name, passed in results.items() if not passed]
    print(
        f"lint: failed: {', '.join(failed)}"
        if failed
        else f"lint: {len(cpp + python + shell)} files are clean"
    )
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
