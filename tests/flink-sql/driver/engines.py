"""Runs queries in Flink and in Mortise, and gives the rows that stand at the end."""

import json
import os
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

Row = dict[str, Any]


@dataclass(frozen=True)
class Setup:
    statements: Sequence[str]
    zone: str = "UTC"


@dataclass
class Outcome:
    rows: list[Row] = field(default_factory=list)
    #: Why the query was refused, or its job failed.
    error: str | None = None
    dead_letters: list[str] = field(default_factory=list)


def read_lines(files: Iterable[Path]) -> Iterator[Row]:
    for file in files:
        for line in file.read_text().split("\n")[:-1]:
            yield json.loads(line, parse_float=Decimal)


def fold(changes: Iterable[tuple[Row | None, Row | None]]) -> Outcome:
    """Each change is the row that goes and the row that comes."""
    rows: list[Row] = []
    for old, new in changes:
        if old is not None and old not in rows:
            return Outcome(error=f"it retracted a row that did not stand: {old}")
        if old is not None:
            rows.remove(old)
        if new is not None:
            rows.append(new)
    return Outcome(rows)


def run_mortise(setup: Setup, query: str, workers: int = 2) -> Outcome:
    with TemporaryDirectory() as name:
        script, out = Path(name, "job.sql"), Path(name, "out")
        script.write_text(";\n".join([f"SET 'table.local-time-zone' = '{setup.zone}'", *setup.statements, query]))
        command = [os.environ["MORTISE"], "sql", str(script), "--out", str(out), "--workers", str(workers)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
        letters = [letter["cause"] for letter in read_lines(out.glob("dead-letter.jsonl"))]
        if done.returncode != 0:
            return Outcome(error=done.stderr.strip().split("\n")[-1], dead_letters=letters)
        lines = read_lines(out.glob("main.jsonl"))
        outcome = fold(
            (line["mortise-retract"]["value"], None) if "mortise-retract" in line else (None, line) for line in lines
        )
        outcome.dead_letters = letters + [f"late: {row}" for row in read_lines(out.glob("late.jsonl"))]
        return outcome


@dataclass(frozen=True)
class Flink:
    process: subprocess.Popen[str]

    def run(self, setup: Setup, queries: Sequence[str]) -> list[Outcome]:
        """All in one job, or in halves if that fails."""
        assert self.process.stdin and self.process.stdout
        with TemporaryDirectory() as out:
            request = {"zone": setup.zone, "setup": setup.statements, "queries": queries, "out": out}
            print(json.dumps(request), file=self.process.stdin, flush=True)
            error = json.loads(self.process.stdout.readline())
            if error is None:
                folders = [sorted(Path(out, str(number)).glob("part-*")) for number in range(len(queries))]
                return [fold((line["before"], line["after"]) for line in read_lines(files)) for files in folders]
        if len(queries) == 1:
            return [Outcome(error=error.split("\n")[0])]
        half = len(queries) // 2
        return self.run(setup, queries[:half]) + self.run(setup, queries[half:])


@contextmanager
def start_flink() -> Iterator[Flink]:
    flags = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dfile.encoding=UTF-8", "-Duser.timezone=UTC"]
    with TemporaryDirectory() as folder:
        command = ["java", *flags, f"-Djava.io.tmpdir={folder}", "-cp", os.environ["FLINK_CLASSPATH"], "oracle.Main"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield Flink(process)
            finally:
                process.kill()
