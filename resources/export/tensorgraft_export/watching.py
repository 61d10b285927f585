"""Notes what an export depends on, so that Tensorgraft can tell whether it still holds."""

import importlib
import importlib.util
import os
import stat
import sys
import sysconfig
from collections.abc import Callable
from contextlib import suppress
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any

from .program import Json

# Python does not see what compiled code reads. These read no model's files, or only in ways that are watched.
KNOWN_COMPILED = """
    _brotli _cffi_backend aiohttp av backports bitsandbytes charset_normalizer cryptography cuda frozenlist
    google grpc hf_xet jaxlib kernels kiwisolver llvmlite markupsafe matplotlib ml_dtypes msgpack multidict
    numba numpy optree pandas PIL propcache psutil pydantic_core regex rpds safetensors scipy sentencepiece
    simplejson sklearn threadpoolctl tiktoken tokenizers torch torchao torchaudio torchvision triton xxhash
    yaml yarl zstandard
"""
# What the code reads that such an event starts cannot be listed.
STARTS_CODE = {
    "os.exec",
    "os.fork",
    "os.posix_spawn",
    "os.system",
    "sqlite3.connect",
    "subprocess.Popen",
}
NO_FILES = ("/dev/", "/proc/", "/sys/")
# They choose what the interpreter imports.
START_VARIABLES = ["HOME", "LD_LIBRARY_PATH", "LD_PRELOAD"] + [
    f"PYTHON{name}" for name in ("PATH", "HOME", "NOUSERSITE", "USERBASE", "SAFEPATH", "OPTIMIZE")
]
# For a script that starts an interpreter of its choice.
LAUNCHER_VARIABLES = ("PATH", "PYENV_VERSION", "ASDF_PYTHON_VERSION", "VIRTUAL_ENV", "CONDA_PREFIX")
LAUNCHER_FILES = (".python-version", ".tool-versions", "mise.toml", ".mise.toml")
STANDARD_LIBRARY = sysconfig.get_path("stdlib")


# Where pip has put libraries.
LIBRARY_FOLDERS = [
    os.path.join(os.path.abspath(folder), "")
    for folder in sys.path
    if folder.endswith("-packages") or any(Path(folder).glob("*.dist-info"))
]


def package_of(path: str) -> str:
    """Empty for what is not part of an installed library."""
    inside = [path.removeprefix(folder) for folder in LIBRARY_FOLDERS if path.startswith(folder)]
    is_loose = "-packages/" not in path and not any("/" in rest for rest in inside)
    return "" if is_loose else min(inside, key=len, default="").split("/")[0].split(".")[0]


def is_installed(path: str) -> bool:
    return bool(package_of(path)) or path.startswith((STANDARD_LIBRARY, "<", os.path.dirname(__file__)))


class Watch:
    def __init__(self, python: str, work: Path) -> None:
        self.python = python
        self.work = str(work)
        self.files: set[str] = set()
        self.opened: set[str] = set()
        self.written: set[str] = set()
        self.renamed: set[str] = set()
        self.listed: set[str] = set()
        self.searched: set[str] = set()
        self.variables = set(START_VARIABLES)
        self.is_complete = True
        # Of each file that is only read, as it was the first time.
        self.stamps: dict[str, tuple[int, ...] | None] = {}
        self.stat = os.stat

        sys.addaudithook(self.heard)
        for name in ("stat", "lstat", "access"):
            own = getattr(os, name)
            watched = self.noting(own)
            for abilities in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
                if own in abilities:
                    abilities.add(watched)
            setattr(os, name, watched)
        # Python 3.10's pathlib has taken its own already.
        if accessor := vars(sys.modules["pathlib"]).get("_NormalAccessor"):
            accessor.stat = staticmethod(os.stat)
        self.watch_environment()

    def note(self, into: set[str], path: Any) -> None:
        if isinstance(path, str | bytes | os.PathLike):
            into.add(os.path.join(os.getcwd(), os.fsdecode(path)))

    def stamp_of(self, path: str) -> tuple[int, ...] | None:
        try:
            found = self.stat(path)
        except (OSError, ValueError):
            return None
        return (found.st_ino, found.st_size, found.st_mtime_ns) if stat.S_ISREG(found.st_mode) else None

    def note_opening(self, name: Any, flags: int) -> None:
        if not isinstance(name, str | bytes | os.PathLike):
            return
        path = os.path.join(os.getcwd(), os.fsdecode(name))
        if flags & os.O_ACCMODE == os.O_WRONLY or flags & (os.O_TRUNC | os.O_EXCL):
            self.written.add(path)
            return
        if path.endswith(".pyc"):
            # Python never opens a module whose bytecode is current, and it may not stay in sys.modules.
            with suppress(ValueError):
                path = importlib.util.source_from_cache(path)
        self.opened.add(path)
        if flags & os.O_ACCMODE == os.O_RDONLY and path not in self.stamps:
            self.stamps[path] = self.stamp_of(path)

    def noting(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """The function, whose first argument is a path."""

        def watched(*args: Any, **kwargs: Any) -> Any:
            self.note(self.files, args[0] if args else kwargs.get("path", kwargs.get("filename")))
            return function(*args, **kwargs)

        watched.__name__ = function.__name__
        return watched

    def heard(self, event: str, args: tuple[Any, ...]) -> None:
        if event == "open":
            self.note_opening(args[0], args[2])
        elif event == "os.rename":
            self.note(self.renamed, args[1])
        elif event in ("os.listdir", "os.scandir"):
            is_import = "importlib" in sys._getframe(1).f_code.co_filename
            self.note(self.searched if is_import else self.listed, "." if args[0] is None else args[0])
        elif event == "socket.connect":
            self.is_complete = False
        elif event == "ctypes.dlopen" and args[0]:
            # Past this hook and ctypes.
            path = sys._getframe(2).f_code.co_filename
            if path.endswith("ctypes/__init__.py"):
                path = sys._getframe(3).f_code.co_filename
            self.is_complete &= package_of(path) in KNOWN_COMPILED.split()
        elif event in STARTS_CODE:
            self.is_complete &= self.is_library_importing()

    @staticmethod
    def is_library_importing() -> bool:
        """Libraries look around the machine as they are imported, which changes no model."""
        frame: Any = sys._getframe(2)
        while frame and is_installed(frame.f_code.co_filename):
            frame = frame.f_back
            if frame and frame.f_code.co_filename.startswith("<frozen importlib"):
                return True
        return False

    def watch_environment(self) -> None:
        kind: Any = type(os.environ)
        own = kind.__getitem__

        def lookup(environment: Any, name: Any) -> Any:
            frame: Any = sys._getframe(1)
            # Libraries copy it all for their children, and most of it differs from one shell to the next.
            is_copy = frame.f_code.co_name in ("__iter__", "copy", "<dictcomp>", "<listcomp>")
            while frame.f_back and frame.f_code.co_filename.startswith(("<", os.__file__)):
                frame = frame.f_back
            if not is_copy:
                self.variables.add(os.fsdecode(name))
            elif not is_installed(frame.f_code.co_filename):
                self.is_complete = False
            return own(environment, name)

        kind.__getitem__ = lookup

    def watch_readers(self, torch: Any) -> None:
        """Those that open a file in compiled code. Before a model's code has imported them."""
        torch.from_file = self.noting(torch.from_file)
        torch.UntypedStorage.from_file = staticmethod(self.noting(torch.UntypedStorage.from_file))
        try:
            safetensors: Any = importlib.import_module("safetensors")
        except ImportError:
            return
        opener = self.noting(safetensors.safe_open)
        # Still a class, for annotations that name it.
        safetensors.safe_open = type(
            "safe_open", (), {"__new__": lambda _, *args, **rest: opener(*args, **rest)}
        )

    def note_interpreter(self) -> None:
        self.files |= {self.python, sys.executable, sys.argv[0], os.path.join(sys.prefix, "pyvenv.cfg")}
        if os.path.realpath(self.python) != os.path.realpath(sys.executable):
            self.variables.update(LAUNCHER_VARIABLES)
            folders = [Path.cwd(), *Path.cwd().parents, Path.home()]
            self.files |= {str(folder / name) for folder in folders for name in LAUNCHER_FILES}
            self.files.add(str(Path(self.python).parent.parent / "version"))
        for folder in map(os.path.abspath, sys.path):
            self.searched.add(folder)
            if folder.endswith("-packages"):
                self.files.update(map(str, Path(folder).glob("*.pth")))

    def dependencies(self, runs_users_code: bool) -> Json:
        self.note_interpreter()
        known = KNOWN_COMPILED.split()
        for module in list(sys.modules.values()):
            # Some modules import more when they are asked for an attribute.
            path = object.__getattribute__(module, "__dict__").get("__file__") if module else None
            if not isinstance(path, str):
                continue
            self.note(self.files, path)
            is_compiled = path.endswith(tuple(EXTENSION_SUFFIXES)) and "lib-dynload" not in path
            package = package_of(path)
            if runs_users_code and is_compiled and package not in known and "__mypyc" not in package:
                self.is_complete = False

        def lasting(paths: set[str]) -> list[str]:
            return sorted(
                path
                for path in paths
                if not path.startswith((*NO_FILES, self.work)) and "/__pycache__/" not in path
            )

        roots = set(map(os.path.abspath, sys.path))
        read = {path for path, stamp in self.stamps.items() if stamp} - self.written - self.renamed
        return {
            "is_complete": self.is_complete or not runs_users_code,
            "changed": [path for path in lasting(read) if self.stamp_of(path) != self.stamps[path]],
            "files": lasting(self.opened | (self.files - self.written)),
            # A library's folder changes only with its version, which the folder around it has.
            "searched": lasting(
                {path for path in self.searched if path in roots or not is_installed(path + "/")}
            ),
            "listed": lasting({path for path in self.listed - roots if not is_installed(path)}),
            "environment": sorted(self.variables),
        }
