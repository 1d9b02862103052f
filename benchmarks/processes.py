"""Running `mgir-specat` as a user does, and watching what it costs. Linux only."""

import re
import shlex
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    peak_mib: float
    # Without mapped files, which the system shares and may drop.
    private_mib: float


def start(command: str) -> subprocess.Popen[bytes]:
    arguments = [sys.executable, "-m", "mgir_specat", *shlex.split(command)]
    return subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def run(command: str, status: int = 0) -> Cost:
    began, process = time.perf_counter(), start(command)
    peaks = {"VmHWM": 0, "RssAnon": 0}
    while process.poll() is None:
        for name, kib in re.findall(r"(VmHWM|RssAnon):\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
            peaks[name] = max(peaks[name], int(kib))
        time.sleep(0.01)
    if process.returncode != status:
        raise SystemExit(f"`mgir-specat {command}` ended with status {process.returncode}.")
    return Cost(time.perf_counter() - began, peaks["VmHWM"] / 1024, peaks["RssAnon"] / 1024)
