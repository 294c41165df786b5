"""What the engines are asked to do, and what they report."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

COMMIT_INTERVAL_MS = 10_000
"""Of every engine, wherever engines are compared."""
OUTPUTS = ("main", "timeout", "unmatched", "late", "dead-letter")

Digest = dict[str, str]
"""The row count and checksum of each output that has rows."""


@dataclass(frozen=True)
class Workload:
    job: str
    """A file in jobs/, and the peers' name for the same job."""
    shape: str
    """The generator's name for the input."""
    events: int
    on_kafka: bool = False
    upsert_key: str | None = None
    drift_seconds: int = 120
    """How far one of Flink's inputs may lead. Less throttles it, and more grows its state."""
    input_partitions: int | None = None
    """Of each input's topic, in place of `--parallelism`."""

    @property
    def name(self) -> str:
        return f"{self.job}-kafka" if self.on_kafka else self.job


# 900,000 timers are live from event 1,710,000 on.
ORDERS = Workload("order-timeout", "payments", 2_000_000, drift_seconds=300)
# A tenth of the orders a second, so that live state levels off after 171,000 events.
SPARSE_ORDERS = Workload("order-timeout", "sparse-payments", 1_000_000)


@dataclass(frozen=True)
class Dataset:
    folder: Path
    events: int
    expected: Digest = field(default_factory=dict, compare=False)
    """The output, if the generator knows it."""


@dataclass(frozen=True)
class Topics:
    """The topics PREFIX.NAME."""

    servers: str
    prefix: str
    partitions: int


@dataclass(frozen=True)
class Task:
    """One pass over a data set. Output goes to `folder/out`, or to topics if there are any."""

    workload: Workload
    data: Dataset
    folder: Path
    topics: tuple[Topics, Topics] | None = None
    """Those to read, and those to write."""


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    peak_memory_bytes: int
    peak_disk_bytes: int = 0
    state_bytes: int = 0
    jit_seconds: float = 0
    """What a JVM's compiler used, besides `cpu_seconds`."""


Engine = Callable[[Task], Usage]
