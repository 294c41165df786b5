"""Child processes, none of which outlives the checker."""

import os
import signal
import socket
import subprocess
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from time import monotonic

from .pages import ROOT

BUILD_SECONDS = 900
"""The longest that one command may take. It may have to install a toolchain, on a busy machine."""
POLL_SECONDS = 0.1

stopping = threading.Event()
"""Ends every wait, so that each thread unwinds and kills its children."""


class StoppedError(Exception):
    pass


def wait(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = monotonic() + seconds
    while not condition():
        if stopping.wait(POLL_SECONDS):
            raise StoppedError
        if monotonic() > deadline:
            return False
    return True


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def environment() -> dict[str, str]:
    """With the binary under test on the path, and without the server or brokers that the developer may have set."""
    binary = Path(os.environ.get("MORTISE", ROOT / "target/release/mortise")).resolve()
    own = ("MORTISE_SERVER", "MORTISE_TOKEN", "MORTISE_CA_FILE", "KAFKA_BROKERS")
    kept = {name: value for name, value in os.environ.items() if name not in own}
    return kept | {"PATH": f"{binary.parent}{os.pathsep}{os.environ['PATH']}", "LC_ALL": "C.UTF-8"}


class Process:
    """Leads a process group, which is killed when the `with` block ends."""

    def __init__(self, arguments: Sequence[str | Path], folder: Path, variables: Mapping[str, str]) -> None:
        self.logs = tempfile.TemporaryDirectory(prefix="mortise-docs-")
        with Path(self.logs.name, "out").open("wb") as out, Path(self.logs.name, "err").open("wb") as err:
            self.child = subprocess.Popen(
                arguments,
                cwd=folder,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.child.pid, signal.SIGKILL)
        self.child.wait()
        self.logs.cleanup()

    def status(self) -> int | None:
        return self.child.poll()

    def finish(self) -> int | None:
        """Gives the exit status, or `None` if the process takes too long."""
        wait(lambda: self.status() is not None, BUILD_SECONDS)
        return self.status()

    def stdout(self) -> str:
        return Path(self.logs.name, "out").read_text(encoding="utf-8", errors="replace")

    def stderr(self) -> str:
        return Path(self.logs.name, "err").read_text(encoding="utf-8", errors="replace")

    def report(self) -> str:
        status = "is still running" if self.status() is None else f"ended with status {self.status()}"
        return f"It {status}.\n--- standard output\n{self.stdout()[-4000:]}--- standard error\n{self.stderr()[-4000:]}"


class Broker:
    """What `make kafka` starts, on free ports. The first page that needs it starts it, and the others share it."""

    def __init__(self, cleanup: ExitStack) -> None:
        self.cleanup = cleanup
        self.lock = threading.Lock()
        self.started: str | None = None

    def address(self) -> str:
        with self.lock:
            self.started = self.started or self.start()
            return self.started

    def start(self) -> str:
        folder = Path(self.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="mortise-docs-")))
        port, controller_port = free_ports(2)
        address = f"127.0.0.1:{port}"
        options = f"--port {port} --controller-port {controller_port} --set auto.create.topics.enable=true"
        command: list[str | Path] = [ROOT / "scripts/kafka", "run", folder, *options.split()]
        broker = self.cleanup.enter_context(Process(command, folder, environment()))

        def answers() -> bool:
            with Process(["kcat", "-L", "-b", address, "-m", "2"], folder, environment()) as client:
                return client.finish() == 0 and f" at {address}" in client.stdout()

        if not wait(lambda: broker.status() is not None or answers(), BUILD_SECONDS) or broker.status() is not None:
            raise RuntimeError(f"Kafka did not start. {broker.report()}")
        return address
