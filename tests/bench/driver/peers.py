"""Flink and Kafka Streams, and every setting that they are given."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from .environment import CACHE, peak_memory_bytes
from .jvm import Jvm, start_jvm
from .workloads import COMMIT_INTERVAL_MS, Task, Usage

FLINK_ROCKSDB = "flink-rocksdb"
FLINK_HEAP = "flink-heap"
KAFKA_STREAMS = "kafka-streams"

# With state in RocksDB, a larger heap would only add to the memory that is reported.
HEAPS = {FLINK_ROCKSDB: "1g", FLINK_HEAP: "3g", KAFKA_STREAMS: "1g"}


def flink_settings(engine: str, parallelism: int, folder: Path) -> dict[str, object]:
    on_rocksdb = engine == FLINK_ROCKSDB
    return {
        "parallelism.default": parallelism,
        "rest.address": "127.0.0.1",
        "rest.bind-port": 0,
        "restart-strategy.type": "none",
        "pipeline.object-reuse": "true",
        # A type that would fall back to Kryo is an error.
        "pipeline.generic-types": "false",
        "pipeline.auto-watermark-interval": "50ms",
        # The file source cannot pause a split, and has only one.
        "pipeline.watermark-alignment.allow-unaligned-source-splits": "true",
        "taskmanager.memory.managed.size": "1g",
        "state.backend.type": "rocksdb" if on_rocksdb else "hashmap",
        "state.backend.rocksdb.use-bloom-filter": "true",
        # Cheaper than timers in RocksDB, and those of every workload fit.
        "state.backend.rocksdb.timer-service.factory": "HEAP",
        "execution.checkpointing.mode": "EXACTLY_ONCE",
        "execution.checkpointing.interval": f"{COMMIT_INTERVAL_MS}ms",
        "execution.checkpointing.incremental": str(on_rocksdb).lower(),
        "execution.checkpointing.dir": folder.as_uri(),
    }


def flink_memory(size_bytes: int) -> dict[str, str]:
    return {
        "taskmanager.memory.managed.size": f"{size_bytes}b",
        # The default suits a large budget: one write buffer would be more than all of a small one.
        "state.backend.rocksdb.writebuffer.size": f"{size_bytes // 8}b",
    }


def streams_settings(parallelism: int, folder: Path) -> dict[str, object]:
    return {
        "num.stream.threads": parallelism,
        "state.dir": folder,
        "processing.guarantee": "exactly_once_v2",
        "commit.interval.ms": COMMIT_INTERVAL_MS,
        "statestore.cache.max.bytes": 256 * 2**20,
        "buffered.records.per.partition": 10_000,
        "consumer.max.poll.records": 5_000,
        "consumer.fetch.max.wait.ms": 50,
        "consumer.receive.buffer.bytes": -1,
        "producer.transaction.timeout.ms": 120_000,
        "producer.linger.ms": 100,
        "producer.batch.size": 262_144,
    }


@dataclass(frozen=True)
class Peer:
    jvm: Jvm

    def __call__(self, task: Task) -> Usage:
        ends: dict[str, object] = {"data": task.data.folder, "out": task.folder / "out"}
        if task.topics:
            source, sink = task.topics
            ends = {"data": source.prefix, "out": sink.prefix}
            ends |= {"servers": source.servers, "partitions": source.partitions}
        answer = self.jvm.ask(job=task.workload.job, drift_seconds=task.workload.drift_seconds, **ends)
        return Usage(**answer, peak_memory_bytes=peak_memory_bytes(self.jvm.process.pid))

    def redeploy(self, keys: int, times: int, folder: Path) -> list[float]:
        """Flink only: the seconds that each stop with a savepoint, and restore from it, took."""
        return list(self.jvm.ask(keys=keys, times=times, savepoints=folder.as_uri()))


@contextmanager
def start_peer(engine: str, parallelism: int, flink_options: Mapping[str, str], heap: str | None) -> Iterator[Peer]:
    with TemporaryDirectory(prefix="state-", dir=CACHE) as state:
        if engine == KAFKA_STREAMS:
            program, settings = "streams", streams_settings(parallelism, Path(state))
        else:
            program, settings = "flink", {**flink_settings(engine, parallelism, Path(state)), **flink_options}
        flags = [f"{flag}{heap or HEAPS[engine]}" for flag in ("-Xms", "-Xmx")]
        with start_jvm(program, flags, [f"{name}={value}" for name, value in settings.items()]) as jvm:
            yield Peer(jvm)
