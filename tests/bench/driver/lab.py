"""What all experiments share: input, the broker, and running a task and checking its output."""

import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from .broker import start_broker
from .environment import CACHE, BenchError, progress
from .jobfile import input_names
from .jvm import Jvm, start_jvm
from .mortise import Mortise
from .nexmark import NEXMARK_SHAPES, generate_nexmark
from .peers import Peer, start_peer
from .results import Results, Series
from .workloads import OUTPUTS, Dataset, Digest, Engine, Task, Topics, Usage, Workload

FEWEST_EVENTS = 1_000


@dataclass(frozen=True)
class Settings:
    mortise: Mortise
    parallelism: int
    runs: int
    scale: float
    flink_options: Mapping[str, str]
    release: Path | None


class Lab:
    """Starts the broker and the tools, and makes input when they are first needed. `cleanup` removes them all."""

    def __init__(self, settings: Settings, results: Results, cleanup: ExitStack) -> None:
        self.settings = settings
        self.results = results
        self.outputs: dict[Dataset, Digest] = {}
        """What the steps so far have agreed on."""
        self._cleanup = cleanup
        self._numbers = itertools.count()
        self._datasets: dict[tuple[str, int], Dataset] = {}
        self._loaded: dict[tuple[Dataset, str, int | None], Topics] = {}
        self._tools: Jvm | None = None

    def _ask_tools(self, **request: object) -> Any:
        tools = self._tools or self._cleanup.enter_context(start_jvm("tools", ["-Xms1g", "-Xmx3g"]))
        # After a request that failed or ran out of time, the next gets a new process.
        self._tools = None
        try:
            answer = tools.ask(**request)
        except BenchError:
            tools.process.kill()
            raise
        self._tools = tools
        return answer

    @cached_property
    def servers(self) -> str:
        folder = self._cleanup.enter_context(self.scratch())
        return self._cleanup.enter_context(start_broker(folder / "broker"))

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        # In the cache, because /tmp may be in memory, where a sync costs nothing.
        with TemporaryDirectory(prefix="run-", dir=CACHE) as folder:
            yield Path(folder)

    def peer(
        self, engine: str, flink_options: Mapping[str, str] | None = None, heap: str | None = None
    ) -> AbstractContextManager[Peer]:
        options = {**(flink_options or {}), **self.settings.flink_options}
        return start_peer(engine, self.settings.parallelism, options, heap)

    def scaled(self, events: int) -> int:
        return max(FEWEST_EVENTS, round(events * self.settings.scale))

    def dataset(self, workload: Workload) -> Dataset:
        wanted = workload.shape, self.scaled(workload.events)
        if wanted not in self._datasets:
            self._datasets[wanted] = self._generate(*wanted)
        return self._datasets[wanted]

    def _generate(self, shape: str, events: int) -> Dataset:
        progress(f"  generating {events:,} events of {shape}")
        folder = self._cleanup.enter_context(self.scratch())
        if shape in NEXMARK_SHAPES:
            return generate_nexmark(shape, folder, events)
        return Dataset(folder, **self._ask_tools(do="generate", shape=shape, folder=folder, events=events))

    def digest(self, folder: Path, upsert_key: str | None = None) -> Digest:
        return dict(self._ask_tools(do="digest-folder", folder=folder, upsert_key=upsert_key))

    def on_topics(self, action: str, topics: Topics, **details: object) -> Any:
        """One of the requests in java/tools/Main.java."""
        return self._ask_tools(do=action, **asdict(topics), **details)

    def new_topics(self, names: Sequence[str], stem: str = "", partitions: int | None = None) -> Topics:
        topics = Topics(self.servers, f"{stem}bench{next(self._numbers):05}", partitions or self.settings.parallelism)
        self.on_topics("create", topics, names=names)
        return topics

    def load(self, workload: Workload, stem: str = "") -> Topics:
        """Topics that hold the workload's input."""
        data, partitions = self.dataset(workload), workload.input_partitions
        if (data, stem, partitions) not in self._loaded:
            topics = self.new_topics([], stem, partitions)
            self.on_topics(
                "load", topics, folder=data.folder, names=input_names(workload.job), marks_end=not partitions
            )
            self._loaded[data, stem, partitions] = topics
        return self._loaded[data, stem, partitions]

    @contextmanager
    def task(self, workload: Workload) -> Iterator[Task]:
        """Its output is removed when the block ends."""
        topics = (self.load(workload), self.new_topics(OUTPUTS)) if workload.on_kafka else None
        with self.scratch() as folder:
            yield Task(workload, self.dataset(workload), folder, topics)
        if topics:
            self.on_topics("delete", topics[1])

    def run(self, engine: Engine, workload: Workload) -> tuple[Usage, Digest]:
        with self.task(workload) as task:
            # Otherwise the engine's own syncs would wait for the input's pages.
            os.sync()
            usage = engine(task)
            if task.topics:
                return usage, self.on_topics("digest-topics", task.topics[1], names=OUTPUTS)
            return usage, self.digest(task.folder / "out", workload.upsert_key)

    def measure(self, engine: Engine, workload: Workload) -> dict[str, Any]:
        """A `Series`."""
        return dict(self.measure_in_turns({workload.name: (engine, workload)})[workload.name])

    def measure_in_turns(self, sides: Mapping[str, tuple[Engine, Workload]], is_known: bool = True) -> dict[str, Any]:
        """A `Series` for each side. Every run must give the generator's rows, or else the first run's.

        `is_known` is false for a job other than the one whose rows the generator foresees.
        """
        runs: dict[str, list[Usage]] = {side: [] for side in sides}
        expected: Digest = {}
        for number in range(1, self.settings.runs + 1):
            for side, (engine, workload) in sides.items():
                progress(f"  run {number}, {side}")
                usage, output = self.run(engine, workload)
                expected = expected or (self.dataset(workload).expected if is_known else {}) or output
                check_output(output, expected)
                runs[side].append(usage)
        return {side: asdict(Series(self.dataset(it).events, expected, runs[side])) for side, (_, it) in sides.items()}


def check_output(found: Digest, expected: Digest) -> None:
    if found != expected:
        raise BenchError(f"the output is {found}, but should be {expected}")
    if "main" not in found:
        raise BenchError("there are no rows to compare: raise --scale")
