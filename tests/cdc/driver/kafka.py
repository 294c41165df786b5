"""A broker, and whole topics read from it."""

from dataclasses import dataclass

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from .lab import ROOT, Failure, Lab, free_port, listens

REQUEST_SECONDS = 60

Headers = list[tuple[str, bytes]]


@dataclass(frozen=True)
class Message:
    key: bytes | None
    value: bytes | None
    headers: Headers
    timestamp_ms: int


class Kafka:
    def __init__(self, lab: Lab) -> None:
        port = free_port()
        self.address = f"127.0.0.1:{port}"
        ports = ["--port", str(port), "--controller-port", str(free_port())]
        # Debezium leaves it to the broker to create a table's topic.
        settings = ["--set", "auto.create.topics.enable=true"]
        lab.start("kafka", [ROOT / "scripts/kafka", "run", lab.data / "kafka", *ports, *settings])
        lab.wait("Kafka", lambda: listens(port))
        # Quiet, since it outlives the broker.
        self._admin = AdminClient({"bootstrap.servers": self.address, "log_level": 0})

    def topics(self) -> dict[str, list[int]]:
        """Each topic's partitions."""
        return {
            name: list(topic.partitions)
            for name, topic in self._admin.list_topics(timeout=REQUEST_SECONDS).topics.items()
        }

    def create(self, *topics: str, partitions: int = 1) -> None:
        for created in self._admin.create_topics([NewTopic(topic, partitions) for topic in topics]).values():
            created.result(REQUEST_SECONDS)

    def read(self, topic: str) -> list[Message]:
        """The committed messages, in order within each partition. A missing topic has none."""
        unread = set(self.topics().get(topic, []))
        consumer = Consumer(
            {
                "bootstrap.servers": self.address,
                "group.id": "cdc-test",
                "enable.auto.commit": False,
                "enable.partition.eof": True,
                "fetch.wait.max.ms": 20,
                "isolation.level": "read_committed",
            }
        )
        messages = []
        try:
            consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in unread])
            while unread:
                got = consumer.poll(REQUEST_SECONDS)
                if got is None:
                    raise Failure(f"reading {topic} timed out")
                if got.error() is None:
                    messages.append(Message(got.key(), got.value(), got.headers() or [], got.timestamp()[1]))
                elif got.error().code() == KafkaError._PARTITION_EOF:
                    unread.discard(got.partition())
                else:
                    raise Failure(f"reading {topic}: {got.error()}")
        finally:
            consumer.close()
        return messages
