"""The benchmark's Java programs, each of which answers a line of JSON with another."""

import json
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from .environment import CACHE, ROOT, failure, output_of, running


@dataclass(frozen=True)
class Jvm:
    program: str
    process: subprocess.Popen[str]
    log: Path

    def ask(self, **request: object) -> Any:
        assert self.process.stdin and self.process.stdout
        if self.process.poll() is None:
            print(json.dumps(request, default=str), file=self.process.stdin, flush=True)
            if answer := self.process.stdout.readline():
                return json.loads(answer)
        raise failure(f"{self.program} failed on {request}", self.log)


def classpath(program: str) -> str:
    return output_of(ROOT / "scripts/bench-classpath", program)


@contextmanager
def start_jvm(program: str, flags: Sequence[str], arguments: Sequence[str] = ()) -> Iterator[Jvm]:
    """Runs the program in a folder of its own, which is also its temporary folder."""
    with TemporaryDirectory(prefix=f"{program}-", dir=CACHE) as folder:
        log, pipe = Path(folder, "log"), subprocess.PIPE
        command = [
            *("java", "-cp", classpath(program), "-XX:+UseParallelGC", *flags),
            # The compiler's threads then stay, so that their time can be read.
            "-XX:-UseDynamicNumberOfCompilerThreads",
            *(f"-Djava.io.tmpdir={folder}", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"),
            *(f"{program}.Main", *arguments),
        ]
        with (
            log.open("w") as errors,
            running(*command, stdin=pipe, stdout=pipe, stderr=errors, text=True, cwd=folder) as process,
        ):
            yield Jvm(program, process, log)
