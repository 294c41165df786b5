"""The processes, folders and ports of one part of the test."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

HERE = Path(__file__).resolve().parent.parent
ROOT = HERE.parent.parent
START_SECONDS = 180
STOP_SECONDS = 30

Command = Sequence[str | Path]


class Failure(Exception):
    """The test has failed, for the reason given."""


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Lab:
    """Owns what a part starts. Logs stay in `logs`; `data` is removed at the end."""

    def __init__(self, logs: Path, data: Path, cleanup: ExitStack) -> None:
        self.logs = logs
        self.data = data
        self.cleanup = cleanup
        self._running: dict[subprocess.Popen[bytes], str] = {}
        self._began = time.monotonic()

    def say(self, text: str) -> None:
        print(f"{time.monotonic() - self._began:6.1f}s  {text}", flush=True)

    def server_folder(self, name: str) -> tuple[Path, str | None]:
        """A folder for a database, and the user to run it as, since databases refuse to run as root."""
        folder = self.data / name
        folder.mkdir()
        if os.geteuid() != 0:
            return folder, None
        user = pwd.getpwnam("nobody")
        os.chown(folder, user.pw_uid, user.pw_gid)
        return folder, user.pw_name

    def start(
        self,
        name: str,
        command: Command,
        *,
        user: str | None = None,
        env: Mapping[str, str] | None = None,
        stop_with: signal.Signals = signal.SIGKILL,
    ) -> subprocess.Popen[bytes]:
        """Starts a process that must keep running until `stop`, `finish` or the end of the part."""
        with (self.logs / f"{name}.log").open("ab") as log:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.data,
                user=user,
                env={**os.environ, **(env or {})},
            )
        self._running[process] = name
        self.cleanup.callback(self.stop, process, stop_with)
        return process

    def stop(self, process: subprocess.Popen[bytes], how: signal.Signals) -> int:
        self._running.pop(process, None)
        process.send_signal(how)
        try:
            return process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            return process.wait()

    def finish(self, process: subprocess.Popen[bytes]) -> None:
        """Waits for a process to end by itself, with success."""
        name = self._running.pop(process)
        self.wait(f"{name} to end", lambda: process.poll() is not None)
        if process.returncode != 0:
            raise self._ended(name, process)

    def check(self) -> None:
        for process, name in self._running.items():
            if process.poll() is not None:
                raise self._ended(name, process)

    def wait(self, what: str, done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not done():
            self.check()
            if time.monotonic() > deadline:
                raise Failure(f"waited {START_SECONDS} s for {what}")
            time.sleep(0.2)

    def _ended(self, name: str, process: subprocess.Popen[bytes]) -> Failure:
        lines = (self.logs / f"{name}.log").read_text(errors="replace").splitlines()
        return Failure("\n".join([f"{name} ended with status {process.returncode}:", *lines[-15:]]))


@contextmanager
def open_lab(logs: Path) -> Iterator[Lab]:
    shutil.rmtree(logs, ignore_errors=True)
    logs.mkdir(parents=True)
    with tempfile.TemporaryDirectory(prefix="mortise-cdc-") as data, ExitStack() as cleanup:
        # The databases may run as another user.
        Path(data).chmod(0o755)
        yield Lab(logs, Path(data), cleanup)
