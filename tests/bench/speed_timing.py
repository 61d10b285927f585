"""Runs contenders in turn, and keeps their times and peak memory."""

import contextlib
import os
import shutil
import signal
import statistics
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Contender:
    command: list
    statuses: tuple = (0,)
    output: Path | None = None
    seconds: list = field(default_factory=list)
    user_seconds: list = field(default_factory=list)
    peak_bytes: int = 0
    failure: str = ""

    def remove_output(self):
        if self.output and self.output.is_dir():
            shutil.rmtree(self.output)
        elif self.output:
            self.output.unlink(missing_ok=True)

    def start(self):
        self.remove_output()
        os.sync()
        began = time.perf_counter()
        process = subprocess.Popen(self.command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        # Where memory runs out, the contender should go, and nothing else.
        with contextlib.suppress(OSError):
            Path(f"/proc/{process.pid}/oom_score_adj").write_text("1000")
        return process, began

    def run(self):
        process, began = self.start()
        _, status, usage = os.wait4(process.pid, 0)
        self.seconds.append(time.perf_counter() - began)
        self.user_seconds.append(usage.ru_utime)
        self.peak_bytes = max(self.peak_bytes, usage.ru_maxrss * 1024)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in self.statuses:
            self.failure = "killed" if process.returncode < 0 else f"status {process.returncode}"

    def seconds_to_cancel(self, after):
        """From Ctrl-C to the end of the process, or None when it finished first."""
        process, _ = self.start()
        time.sleep(after)
        process.send_signal(signal.SIGINT)
        began = time.perf_counter()
        return time.perf_counter() - began if process.wait() == -signal.SIGINT else None

    @property
    def median(self):
        return statistics.median(self.seconds)

    def __str__(self):
        return self.failure or f"{self.median:.3g} s, {self.peak_bytes / 1e6:,.0f} MB"


def race(contenders, inputs, runs):
    """Each starts with the inputs in the page cache, as far as they fit, and with nothing left to flush."""
    for _ in range(runs):
        for contender in contenders:
            if not contender.failure:
                if inputs:
                    subprocess.run(["cat", *inputs], stdout=subprocess.DEVNULL, check=True)
                contender.run()
