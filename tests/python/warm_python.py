"""An interpreter for --python that has imported the libraries already, which saves ten seconds a run.

Run as a script, this is the server: it forks for each start of the launcher that serving() writes.
"""

import contextlib
import json
import os
import runpy
import socket
import subprocess
import sys

LAUNCHER = """#!{python} -S
import json, os, socket, sys
with open({log!r}, "a") as log:
    log.write("started\\n")
with socket.socket(socket.AF_UNIX) as server:
    here = os.getcwd()
    os.chdir({folder!r})  # A socket's path may not be long.
    server.connect("socket")
    server.sendall(json.dumps([sys.argv[2:], here, dict(os.environ)]).encode() + b"\\n")
    sys.exit(server.recv(1)[0])
"""


class Launcher(str):
    def starts(self):
        with open(f"{self}.log") as log:
            return len(log.readlines())


@contextlib.contextmanager
def serving(folder):
    launcher = folder / "python"
    launcher.write_text(LAUNCHER.format(python=sys.executable, log=f"{launcher}.log", folder=str(folder)))
    launcher.chmod(0o755)
    (folder / "python.log").touch()
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    with subprocess.Popen([sys.executable, "-B", __file__], cwd=folder, env=environment, stdout=-1) as server:
        assert server.stdout.readline() == b"ready\n"
        try:
            yield Launcher(launcher)
        finally:
            server.kill()


def serve():
    import diffusers.models.modeling_utils  # noqa: F401
    import timm  # noqa: F401
    import torch
    import transformers.modeling_utils  # noqa: F401

    torch.export.export(torch.nn.Linear(1, 1), (torch.ones(1),))
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("socket")
        server.listen()
        print("ready", flush=True)
        while True:
            with server.accept()[0] as client:
                arguments, folder, environment = json.loads(client.makefile().readline())
                if (child := os.fork()) == 0:
                    os.dup2(2, 1)
                    os.chdir(folder)
                    os.environ.clear()
                    os.environ.update(environment)
                    sys.argv, sys.path[0] = arguments, os.path.dirname(arguments[0])
                    runpy.run_path(arguments[0], run_name="__main__")
                client.sendall(bytes([os.waitpid(child, 0)[1] != 0]))


if __name__ == "__main__":
    serve()
