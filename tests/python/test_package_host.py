"""The package is a well-behaved guest. Each check has a fresh interpreter."""

import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest
import torch
from support import BIN, PACKAGE, PROJECT, endless_file

pytestmark = pytest.mark.usefixtures("here")
GOLDEN = PROJECT / "tests/data/golden/vit-resize/source.pth"
RESIZE = f"tg.convert('{GOLDEN}', 'resized.pth', recipe='vit-resize', set={{'image_size': 28}}, force=True)"
SLEEPER = """
import os, pathlib, time
pathlib.Path("pid").write_text(str(os.getpid()))
os.rename("pid", "asleep")
time.sleep(600)
"""


def start(*pieces, before=(), **options):
    code = "\n".join(["import tensorgraft as tg", *map(textwrap.dedent, pieces)])
    environment = {**os.environ, "PYTHONPATH": str(PACKAGE), "OMP_NUM_THREADS": "1"}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
    return subprocess.Popen([*before, sys.executable, "-c", code], env=environment, **options)


def output_of(*pieces, **options):
    process = start(*pieces, **options)
    output, errors = process.communicate(timeout=300)
    assert (process.returncode, errors) == (0, "")
    return output


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_no_library_is_imported_and_neither_libtorch_nor_an_allocator_loaded():
    seen = output_of(
        """
        import sys
        def caught():
            return [line for line in open("/proc/self/status") if line[:6] in ("SigCgt", "SigIgn", "SigBlk")]
        import threading; threading.Thread().start()  # For its first thread, libc takes two signals.
        before = caught()
        """,
        RESIZE,
        """
        assert tg.doctor().libraries["libtorch"]
        assert caught() == before
        print(*sys.modules, open("/proc/self/maps").read())
        """,
    )
    assert "_native" in seen
    assert not re.search(r"\b(torch|numpy|jax)\b|libtorch|libc10|libQt|jemalloc", seen)


def test_the_host_is_never_forked_and_keeps_no_child():
    torch.export.save(torch.export.export(torch.nn.Linear(2, 2), (torch.ones(1, 2),)), "m.pt2")
    output_of(
        RESIZE,
        """
        import os, numpy
        tg.save({"w": numpy.ones(10_000_000, "f4")}, "large.h5")
        tg.convert("large.h5", "copy.h5")
        assert tg.verify("m.pt2", "m.pt2")
        try:
            print(os.waitpid(-1, os.WNOHANG))
            raise SystemExit("a child is left")
        except ChildProcessError:
            pass
        """,
        before=[
            "strace",
            "-fqq",
            "-b",
            "execve",
            "-o",
            "calls",
            "-e",
            "signal=none",
            "-e",
            "fork,vfork,clone,clone3",
        ],
    )
    calls = [line for line in Path("calls").read_text().splitlines() if re.search(r"(fork|clone3?)\(", line)]
    assert any("CLONE_VFORK" in line for line in calls)
    assert all("CLONE_VM" in line for line in calls)


def test_threads_and_forked_children_compute_at_once():
    output_of(
        f"""
        import multiprocessing, concurrent.futures as futures, numpy
        def table(size):
            return tg.load('{GOLDEN}', recipe="vit-resize", set={{"image_size": size}})["pos_embed"]
        sizes = [20, 24, 28, 32] * 2
        threaded = list(futures.ThreadPoolExecutor(4).map(table, sizes))
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert numpy.array_equal(pool.apply(table, [32]), threaded[3])
        assert [one.shape[1] for one in threaded] == [(size // 4) ** 2 + 1 for size in sizes]
        assert all(map(numpy.array_equal, threaded[:4], threaded[4:]))
        """
    )


def test_a_long_call_lets_threads_run_shows_a_bar_and_stops_on_ctrl_c():
    endless_file("endless.safetensors")
    ours, theirs = pty.openpty()
    process = start(
        """
        import threading
        threading.Timer(0.3, lambda: print("meanwhile", flush=True)).start()
        try:
            tg.inspect("endless.safetensors", stats=True)
        except KeyboardInterrupt:
            print("interrupted", len(tg.open("endless.safetensors")))
        """,
        stderr=theirs,
    )
    os.close(theirs)
    assert process.stdout.readline() == "meanwhile\n"
    shown = b""
    while b"s left" not in shown:
        shown += os.read(ours, 1000)
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=30)[0] == "interrupted 1\n"
    assert re.search(rb"reading \[ *\] \d+% of 549\.8 GB", shown)
    os.close(ours)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_what_runs_models_ends_with_the_call_or_the_host(how):
    Path("sleeper.py").write_text(SLEEPER)
    process = start("tg.record('sleeper.py:build', 'trace.safetensors')")
    wait_until(Path("asleep").exists)
    process.send_signal(how)
    errors = process.communicate(timeout=30)[1]
    assert how == signal.SIGKILL or errors.endswith("KeyboardInterrupt\n")
    wait_until(lambda: not Path("/proc", Path("asleep").read_text()).exists())
    assert sorted(os.listdir()) == ["asleep", "sleeper.py"]


def test_the_command_finds_another_installations_window_or_says_where_to_get_it(here):
    for folder in ("wheel/bin", "tarball/bin", "links"):
        Path(folder).mkdir(parents=True)
    shutil.copy(BIN / "tensorgraft", "wheel/bin")

    def opened():
        variables = {"PATH": f"{here}/wheel/bin:{here}/links", "HOME": str(here)}
        return subprocess.run(["tensorgraft", "a.pt"], env=variables, capture_output=True, text=True)

    assert opened().returncode == 2 and ".deb and its tarball" in opened().stderr
    Path("tarball/bin/tensorgraft").touch()
    Path("links/tensorgraft").symlink_to(here / "tarball/bin/tensorgraft")
    Path("tarball/bin/tensorgraft-gui").symlink_to(shutil.which("echo"))
    assert opened().stdout == "a.pt\n"
