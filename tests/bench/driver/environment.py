"""Where things are, and how the driver runs processes and fails."""

import os
import re
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

BENCH = Path(__file__).resolve().parent.parent
ROOT = BENCH.parent.parent
_USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CACHE = Path(os.environ.get("MORTISE_CACHE") or _USER_CACHE / "mortise") / "bench"

MIB = 2**20
LOG_LINES_SHOWN = 25


class BenchError(Exception):
    """A run failed or gave the wrong rows, so its figures must not be shown."""


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def failure(message: str, log: Path) -> BenchError:
    tail = log.read_text(errors="replace").splitlines()[-LOG_LINES_SHOWN:]
    return BenchError("\n  ".join([message, *tail]))


def output_of(*command: str | Path) -> str:
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        raise BenchError(f"`{' '.join(map(str, command))}` exited with status {done.returncode}")
    return done.stdout.strip()


@contextmanager
def running(*command: str | Path, **options: Any) -> Iterator[subprocess.Popen[Any]]:
    """The process is killed when the block ends."""
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def peak_memory_bytes(pid: int) -> int:
    """0 for a process that has just ended."""
    return sum(map(int, re.findall(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text()))) * 1024


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])
