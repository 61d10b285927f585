"""The `tensorgraft` command. It lies outside the package, so that starting it imports nothing."""

import os
import signal
import sys


def main() -> None:
    # Python ignores it, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    program = os.path.join(os.path.dirname(__file__), "tensorgraft", "bin", "tensorgraft")
    os.execv(program, [program, *sys.argv[1:]])
