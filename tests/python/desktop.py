"""Runs the window under Xvfb, and works it with real mouse and keyboard events."""

import json
import os
import select
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

from support import BIN

PATIENCE = 90


def until(condition, what):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {what() if callable(what) else what}"
        time.sleep(0.03)
    return value


class Desktop:
    """An X server on a free display, with a window manager."""

    def __init__(self, size="1600x1000"):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        reader, writer = os.pipe()
        command = [
            "Xvfb",
            "-displayfd",
            str(writer),
            "-screen",
            "0",
            f"{size}x24",
            "-noreset",
            "-nolisten",
            "tcp",
        ]
        self.processes = [subprocess.Popen(command, pass_fds=[writer], **quiet)]
        os.close(writer)
        with open(reader) as number:
            self.environment = {**os.environ, "DISPLAY": ":" + number.readline().strip()}
        manager = ["openbox", "--config-file", Path(__file__).with_name("openbox.xml")]
        self.processes.append(subprocess.Popen(manager, env=self.environment, **quiet))
        ask = ["xdotool", "get_num_desktops"]
        until(lambda: subprocess.run(ask, env=self.environment, **quiet).returncode == 0, "openbox")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in reversed(self.processes):
            process.terminate()
            process.wait()


class Window:
    """`tensorgraft ARGUMENTS`, with its settings in `home`. Parts are found by their accessible names, and
    rows by their view's name and their key: "Source keys: head.weight"."""

    def __init__(self, desktop, home, *arguments, **variables):
        folders = {f"XDG_{kind}_HOME": home / kind.lower() for kind in ("CONFIG", "DATA", "STATE")}
        # One that appeared later would move the rows of a file dialog.
        for folder in folders.values():
            folder.mkdir(exist_ok=True)
        self.environment = {
            **desktop.environment,
            **{name: str(folder) for name, folder in folders.items()},
            "XDG_RUNTIME_DIR": str(home),
            "LC_ALL": "C.UTF-8",
            "QT_QPA_PLATFORM": "xcb",
            "QT_QPA_PLATFORMTHEME": "generic",
            "QT_PLUGIN_PATH": str(BIN.parent / "test-plugins"),
            "QT_QPA_GENERIC_PLUGINS": "probe",
            **variables,
        }
        command = [BIN / "tensorgraft", *map(str, arguments)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(command, env=self.environment, cwd=home, **pipes)
        self.drops = 0

    def __enter__(self):
        self.find("Window: QMainWindow", focused=True)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def look(self):
        self.process.stdin.write(b"\n")
        self.process.stdin.flush()
        assert select.select([self.process.stdout], [], [], PATIENCE)[0], "the window does not answer"
        line = self.process.stdout.readline()
        assert line, f"the window ended with status {self.process.wait()}"
        return [SimpleNamespace(**element) for element in json.loads(line)]

    def peek(self, name, text="", **wanted):
        fits = (
            e
            for e in self.look()
            if name in (None, e.name)
            and text in e.text
            and all(getattr(e, key, None) == value for key, value in wanted.items())
        )
        return next(fits, None)

    def find(self, name, text="", **wanted):
        """Waits for a part that holds `text`. Any part will do when `name` is None."""

        def what():
            seen = "\n".join(f"{e.name} | {e.text[:200]}" for e in self.look() if e.name or e.text)
            return f"{name!r} with {text!r} {wanted}; there is:\n{seen}"

        return until(lambda: self.peek(name, text, **wanted), what)

    def gone(self, name):
        until(lambda: not self.peek(name), f"{name!r} to go")

    def has_focus(self):
        return any(e.name.startswith("Window: ") and e.focused for e in self.look())

    def closed(self, name):
        """Waits until a dialog has passed the keys on: to the main window, or to a question that follows."""
        self.gone(name)
        until(self.has_focus, "the focus")

    def xdotool(self, *arguments):
        subprocess.run(["xdotool", *map(str, arguments)], env=self.environment, check=True)

    def point_at(self, name):
        """Once the part has stopped moving."""
        part = until(
            lambda: (e := self.find(name, enabled=True)) == self.peek(name, enabled=True) and e, name
        )
        position = (part.x + min(part.width // 2, 60), part.y + part.height // 2)
        self.xdotool("mousemove", *position)
        return position

    def click(self, name, button=1, holding=None):
        # Before that, the frame of a closed dialog may take the click. And a dialog that is closed before it
        # got the focus may leave it with no window.
        self.find(name, active=True)
        self.point_at(name)
        self.xdotool(
            *(["keydown", holding, "click", button, "keyup", holding] if holding else ["click", button])
        )

    def press(self, *keys):
        until(self.has_focus, "the focus")
        self.xdotool("key", *keys)

    def type(self, text):
        self.xdotool("type", "--delay", 2, "--", text)

    def choose(self, menu, *items):
        self.click(f"Menu: {menu}")
        for item in items:
            self.click(f"Item: {item}")

    def row(self, side, key):
        """Scrolls a tree with the wheel until the row is in sight, and returns its name."""
        name = f"{side} keys: {key}"
        for wheel in [4] * 8 + [5] * 40:
            if self.peek(name):
                break
            tree = self.find(f"{side} keys")
            self.xdotool(
                "mousemove",
                tree.x + 5,
                tree.y + tree.height // 2,
                "click",
                "--repeat",
                3,
                "--delay",
                5,
                wheel,
            )
        return name

    def select(self, side, *keys):
        for position, key in enumerate(keys):
            name = self.row(side, key)
            self.click(name, holding="ctrl" if position else None)
            self.find(name, selected=True)

    def hold_over(self, source, target):
        """Starts a drag, and returns what the window says that a drop would do."""
        x, y = self.point_at(source)
        self.xdotool("mousedown", 1)
        self.find(source, selected=True)
        self.xdotool("mousemove", x + 8, y, "mousemove", x + 25, y, "mousemove", x + 40, y)

        def hint():
            self.xdotool("mousemove_relative", 1, 0)
            self.point_at(target)
            return self.peek("Drop hint")

        return until(hint, f"a hint over {target!r}").text

    def link(self, sources, targets):
        """Several keys on a side are first selected in their order."""
        sides = {"Source": sources.split(), "Target": targets.split()}
        for side, keys in sides.items():
            if len(keys) > 1:
                self.select(side, *keys)
        source, target = (self.row(side, keys[0]) for side, keys in sides.items())
        hint = self.hold_over(source, target)
        self.xdotool("mouseup", 1)
        self.drops += 1
        self.find("Link status", "Linked")
        return hint

    def drop_files(self, onto, *paths):
        """Drags them from another program, and returns whether that takes them to be copied or moved."""
        frame = self.find("Window: QMainWindow")
        x, y = frame.x + frame.width - 200, frame.y
        command = [BIN / "drag_source", *map(str, (x, y, *paths))]
        environment = {**self.environment, "QT_QPA_GENERIC_PLUGINS": ""}
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, bufsize=0) as other:

            def said():
                assert select.select([other.stdout], [], [], PATIENCE)[0], "the drag's source says nothing"
                return other.stdout.readline().decode().strip()

            try:
                assert said() == "ready"
                self.xdotool("mousemove", x + 10, y + 10, "mousedown", 1, "mousemove", x + 25, y + 25)
                assert said() == "dragging"
                # The window answers each move, and the drop goes by its last answer.
                for _ in range(4):
                    self.point_at(onto)
                    self.xdotool("mousemove_relative", 2, 0, "sleep", 0.05)
                self.look()
                self.xdotool("mouseup", 1)
                return said()
            finally:
                other.terminate()

    def answer_file_dialog(self, path):
        self.find("Window: QFileDialog", focused=True)
        self.press("ctrl+a")
        self.type(str(path))
        self.find(None, str(path), focused=True)
        self.press("Return")
        self.closed("Window: QFileDialog")

    def export_recipe(self, path):
        self.press("ctrl+e")
        self.answer_file_dialog(path)
        self.find("Window: QMainWindow", path.name)

    def convert(self, path):
        self.press("ctrl+shift+s")
        self.find("Output path", focused=True)
        self.type(str(path))
        self.press("Return")
        self.find("Conversion status", "Wrote")

    def screenshot(self, path, height=None):
        part = self.find("Window: QMainWindow")
        crop = f"{part.width}x{height or part.height}+{part.x}+{part.y}"
        command = ["import", "-silent", "-window", "root", "-crop", crop, "+repage", "-strip", str(path)]
        subprocess.run(command, env=self.environment, check=True)
