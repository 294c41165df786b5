"""The workloads on which Mortise is compared with its peers, and how much each engine reads."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from .mortise import MORTISE
from .peers import FLINK_HEAP, FLINK_ROCKSDB, KAFKA_STREAMS
from .workloads import ORDERS, Workload


@dataclass(frozen=True)
class Contest:
    workload: Workload
    """Sized so that Mortise, the fastest engine, takes at least 15 s."""
    minutes: float
    """Of one run of every engine, with the generation and the warm-ups."""
    rank: int
    shorter: Mapping[str, int] = field(default_factory=dict)
    """The events for a peer that would take over a minute. One peer always reads all, to check Mortise's rows."""
    heap: str | None = None
    """For Flink with heap state, where the usual heap would not hold it."""
    memory_bytes: int | None = None
    """For the state of Mortise and of Flink with RocksDB, in place of their usual."""
    flink_options: Mapping[str, str] = field(default_factory=dict)
    title: str | None = None

    @property
    def name(self) -> str:
        return self.title or self.workload.name

    @property
    def engines(self) -> list[str]:
        on_heap = [] if self.memory_bytes else [FLINK_HEAP]
        return [MORTISE, *on_heap, FLINK_ROCKSDB, *([KAFKA_STREAMS] if self.workload.on_kafka else [])]

    def workload_of(self, engine: str) -> Workload:
        return replace(self.workload, events=self.shorter.get(engine, self.workload.events))


SQL_OPTIONS = {
    "table.exec.mini-batch.enabled": "true",
    "table.exec.mini-batch.allow-latency": "5s",
    "table.exec.mini-batch.size": "20000",
    # Of several rows with one key the newest then stands, as in Mortise.
    "table.exec.sink.require-on-conflict": "false",
}

SMALL_MEMORY_BYTES = 48 * 2**20
# As the generator makes them: a row is 256 bytes, and is written four times.
BULKY_UPDATES = Workload("latest", "bulky-updates", 5 * SMALL_MEMORY_BYTES // 256 * 4, upsert_key="customer")
SHIPMENTS = Workload("interval-join", "shipments", 18_000_000)

ORDER_TIMEOUT = Contest(replace(ORDERS, events=16_000_000), 2.75, 10, {FLINK_ROCKSDB: 4_000_000})
CONTESTS = (
    ORDER_TIMEOUT,
    Contest(Workload("sessionize", "clicks", 18_000_000), 2.75, 60, {FLINK_ROCKSDB: 3_000_000}),
    Contest(SHIPMENTS, 3, 40, {FLINK_ROCKSDB: 1_000_000}),
    Contest(Workload("latest", "updates", 22_000_000, upsert_key="customer"), 2.75, 41, {FLINK_ROCKSDB: 7_000_000}),
    Contest(Workload("nexmark-q8", "sellers", 14_000_000), 2.75, 61),
    Contest(Workload("nexmark-q11", "bids", 22_000_000), 2.5, 62, {FLINK_ROCKSDB: 5_000_000}),
    Contest(Workload("nexmark-q20", "auction-bids", 14_000_000), 3.25, 63, heap="10g"),
    Contest(
        Workload("wide-table", "changes", 2_000_000, upsert_key="line_id"),
        5,
        42,
        heap="8g",
        flink_options=SQL_OPTIONS,
    ),
    Contest(BULKY_UPDATES, 15, 43, memory_bytes=SMALL_MEMORY_BYTES, title="large-state"),
    Contest(
        replace(ORDERS, events=5_000_000, on_kafka=True), 5.5, 80, {FLINK_ROCKSDB: 2_500_000, KAFKA_STREAMS: 2_500_000}
    ),
    Contest(
        replace(SHIPMENTS, events=6_500_000, on_kafka=True),
        4.5,
        56,
        {FLINK_ROCKSDB: 750_000, KAFKA_STREAMS: 2_200_000},
    ),
)
