"""A running `mortise run` or `mortise serve`."""

import json
import subprocess
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from .environment import BenchError, failure

POLL_SECONDS = 0.02


@dataclass(frozen=True)
class Api:
    binary: Path
    process: subprocess.Popen[bytes]
    address: str
    token_file: Path
    log: Path

    def command(self, *arguments: str | Path) -> str:
        """Runs a command of the binary against this process."""
        access: list[str | Path] = ["--server", f"http://{self.address}", "--token-file", self.token_file]
        done = subprocess.run([self.binary, *arguments, *access], capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise BenchError(f"mortise {arguments[0]}: {done.stderr}")
        return done.stdout.strip()

    def status(self, job: str) -> Any:
        headers = {"Authorization": f"Bearer {self.token_file.read_text().strip()}"}
        with closing(HTTPConnection(self.address)) as connection:
            connection.request("GET", f"/api/v1/jobs/{job}", headers=headers)
            response = connection.getresponse()
            body = response.read().decode()
        if response.status != HTTPStatus.OK:
            raise BenchError(f"no status for {job}: {body}")
        return json.loads(body)["status"]

    def await_status(self, job: str, is_wanted: Callable[[Any], bool]) -> Any:
        self.wait_until(lambda: "listening on" in self.log.read_text())
        while not is_wanted(status := self.status(job)):
            if status["phase"] in ("failed", "paused"):
                raise BenchError(f"{job} has {status['phase']}: {status['cause']}")
            self._pause()
        return status

    def wait_until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._pause()

    def _pause(self) -> None:
        if self.process.poll() is not None:
            raise failure(f"mortise exited with status {self.process.returncode}", self.log)
        time.sleep(POLL_SECONDS)
