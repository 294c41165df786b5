"""The job under test."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

from .kafka import Kafka
from .lab import ROOT, Failure, Lab


def binary() -> Path:
    return Path(os.environ.get("MORTISE") or ROOT / "target/release/mortise").resolve()


class Job:
    """Runs a job file whose `name` is `name`."""

    def __init__(self, lab: Lab, kafka: Kafka, name: str, file: Path) -> None:
        self._lab = lab
        self._kafka = kafka
        self._name = name
        self._file = file
        self._env = {"KAFKA_BROKERS": kafka.address}
        self._state = lab.data / f"{name}.state"
        self._process = self._start()

    def crash(self, *, lose_state: bool) -> None:
        """Kills the job and starts it again. Without its state folder it restores from its changelog."""
        self._lab.check()
        self._lab.stop(self._process, signal.SIGKILL)
        if lose_state:
            shutil.rmtree(self._state, ignore_errors=True)
        self._lab.say("kill -9, and the state folder is lost" if lose_state else "kill -9")
        self._process = self._start()

    def stop(self) -> None:
        if (status := self._lab.stop(self._process, signal.SIGTERM)) != 0:
            raise Failure(f"{self._name} answered SIGTERM with status {status}")
        self.check()

    def finish(self) -> None:
        self._lab.finish(self._process)
        self.check()

    def check(self) -> None:
        """Fails if the job has a dead letter."""
        letters = [letter.value or b"" for letter in self._kafka.read(f"{self._name}.dead-letter")]
        if letters:
            file = self._lab.logs / f"{self._name}.dead-letters.jsonl"
            file.write_bytes(b"\n".join(letters) + b"\n")
            raise Failure(f"{len(letters)} dead letters, in {file}. The first: {letters[0].decode():.500}")

    def _start(self) -> subprocess.Popen[bytes]:
        return self._lab.start(self._name, [binary(), "run", self._file, "--state", self._state], env=self._env)
