"""What all experiments share: input, the broker, and running a task and checking its output."""

import hashlib
import itertools
import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from .broker import start_broker
from .environment import BENCH, CACHE, BenchError, progress
from .jobfile import input_names
from .jvm import Jvm, start_jvm
from .mortise import Mortise
from .peers import Peer, start_peer
from .results import Results, Series
from .workloads import OUTPUTS, Dataset, Digest, Engine, Task, Topics, Usage, Workload

FEWEST_EVENTS = 1_000
GENERATORS = ("ArrivalFile", "Digest", "NexmarkData", "ShopData")


def data_folder() -> Path:
    """Changes with the generators' sources, so that what they made earlier is not reused."""
    sources = b"".join((BENCH / f"java/tools/{name}.java").read_bytes() for name in GENERATORS)
    current = CACHE / "data" / hashlib.sha256(sources).hexdigest()[:12]
    for outdated in set(current.parent.glob("*")) - {current}:
        shutil.rmtree(outdated)
    return current


@dataclass(frozen=True)
class Settings:
    mortise: Mortise
    parallelism: int
    runs: int
    scale: float
    flink_options: Mapping[str, str]


class Lab:
    """Starts the broker and the tools when they are first needed, and leaves stopping them to `cleanup`."""

    def __init__(self, settings: Settings, results: Results, cleanup: ExitStack) -> None:
        self.settings = settings
        self.results = results
        self._cleanup = cleanup
        self._numbers = itertools.count()
        self._loaded: dict[tuple[Dataset, str], Topics] = {}

    @cached_property
    def _tools(self) -> Jvm:
        return self._cleanup.enter_context(start_jvm("tools", ["-Xmx2g"]))

    @cached_property
    def servers(self) -> str:
        folder = self._cleanup.enter_context(self.scratch())
        return self._cleanup.enter_context(start_broker(folder / "broker"))

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        # In the cache, because /tmp may be in memory, where a sync costs nothing.
        with TemporaryDirectory(prefix="run-", dir=CACHE) as folder:
            yield Path(folder)

    def peer(self, engine: str) -> AbstractContextManager[Peer]:
        return start_peer(engine, self.settings.parallelism, self.settings.flink_options)

    def scaled(self, events: int) -> int:
        return max(FEWEST_EVENTS, round(events * self.settings.scale))

    def dataset(self, workload: Workload) -> Dataset:
        events = self.scaled(workload.events)
        folder = data_folder() / f"{workload.shape}-{events}"
        about = folder / "about.json"
        if not about.exists():
            progress(f"generating {folder.name}")
            folder.mkdir(parents=True, exist_ok=True)
            made = self._tools.ask(do="generate", shape=workload.shape, folder=folder, events=events)
            about.write_text(json.dumps(made))
        return Dataset(folder, **json.loads(about.read_text()))

    def on_topics(self, action: str, topics: Topics, **details: object) -> Any:
        """One of the requests in java/tools/Main.java."""
        return self._tools.ask(do=action, **asdict(topics), **details)

    def new_topics(self, names: Sequence[str], stem: str = "") -> Topics:
        topics = Topics(self.servers, f"{stem}bench{next(self._numbers):05}", self.settings.parallelism)
        self.on_topics("create", topics, names=names)
        return topics

    def load(self, workload: Workload, stem: str = "") -> Topics:
        """Topics that hold the workload's input."""
        data = self.dataset(workload)
        if (data, stem) not in self._loaded:
            topics = self._loaded[data, stem] = self.new_topics([], stem)
            self.on_topics("load", topics, folder=data.folder, names=input_names(workload.job))
        return self._loaded[data, stem]

    def run(self, engine: Engine, workload: Workload) -> tuple[Usage, Digest]:
        data = self.dataset(workload)
        with self.scratch() as folder:
            if not workload.on_kafka:
                usage = engine(Task(workload, data, folder))
                return usage, self._tools.ask(do="digest-folder", folder=folder / "out", upsert_key=workload.upsert_key)
            inputs, outputs = self.load(workload), self.new_topics(OUTPUTS)
            usage = engine(Task(workload, data, folder, (inputs, outputs)))
            output = self.on_topics("digest-topics", outputs, names=OUTPUTS)
            self.on_topics("delete", outputs)
            return usage, output

    def measure(self, engine: Engine, workload: Workload, expected: Digest | None = None) -> dict[str, Any]:
        """A `Series`. Each run must give the generator's rows, or else `expected`, or else the first's."""
        data, runs = self.dataset(workload), []
        expected = data.expected or expected
        for number in range(1, self.settings.runs + 1):
            progress(f"  run {number}")
            usage, output = self.run(engine, workload)
            expected = expected or output
            check_output(output, expected)
            runs.append(usage)
        return asdict(Series(data.events, output, runs))


def check_output(found: Digest, expected: Digest) -> None:
    if found != expected:
        raise BenchError(f"the output is {found}, but should be {expected}")
    if "main" not in found:
        raise BenchError("there are no rows to compare: raise --scale")
