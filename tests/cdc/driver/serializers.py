"""Avro and Protobuf, both ways, against Confluent's Python serializers.

Each case has JSON at its other end, so that a fault in reading cannot cancel one in writing.
"""

import shutil
from dataclasses import dataclass
from datetime import UTC
from random import Random
from string import Template

from confluent_kafka import Producer
from confluent_kafka.serialization import MessageField, SerializationContext

from . import values
from .codecs import FILES, Avro, Codec, Json, Protobuf
from .compare import differences, require_none
from .databases import Row
from .kafka import REQUEST_SECONDS, Headers, Kafka
from .lab import Failure, Lab
from .mortise import Job
from .registry import Registry

CUSTOMERS = 20
ORDERS = 100
CHANGES = 400
EVENT_TIME_MS = 1_714_564_800_000


@dataclass(frozen=True)
class Case:
    name: str
    format: str
    writes: bool = False
    ids_in_headers: bool = False
    soft_deleted: bool = False
    schema_file: str | None = None


CASES = [
    case
    for format, file in [("avro", "row.avsc"), ("protobuf", "row.proto")]
    for case in [
        Case(f"read-{format}", format),
        Case(f"read-{format}-ids-in-headers", format, ids_in_headers=True),
        Case(f"read-{format}-soft-deleted", format, soft_deleted=True),
        Case(f"write-{format}", format, writes=True),
        Case(f"write-{format}-schema-file", format, writes=True, schema_file=file),
    ]
]


def order(random: Random) -> Row:
    """Zeros and empty texts are frequent, since Protobuf leaves them off the wire."""
    return {
        "customer_id": values.nullable(values.integer(0, CUSTOMERS + 2))(random),
        "quantity": random.choice([0, -1, 7, -(2**31), 2**31 - 1]),
        "note": values.nullable(values.text)(random),
        "gift": values.boolean(random),
        "weight": random.choice([0.0, random.uniform(-1000, 1000)]),
        "status": random.choice(["OPEN", "PAID"]),
        "tags": [values.text(random) for _ in range(random.randint(0, 3))],
        "address": {"city": values.text(random), "floor": random.randint(-2, 2)},
        "total": values.decimal(12, 2)(random),
        "due": values.day(random),
        "placed": values.instant(random).astimezone(UTC),
    }


def produce(kafka: Kafka, name: str, codec: Codec, random: Random) -> list[Row]:
    """Fills the input topics, and returns the rows of their join."""
    # A new topic can refuse its first batch, and the retry must not fall behind the second.
    producer = Producer({"bootstrap.servers": kafka.address, "enable.idempotence": True, "max.in.flight": 1})

    def send(table: str, record: str, row_id: int, row: Row | None) -> None:
        topic = f"{name}-{table}"
        headers: Headers = []
        key = codec.encode("Key", {"id": row_id}, SerializationContext(topic, MessageField.KEY, headers))
        context = SerializationContext(topic, MessageField.VALUE, headers)
        value = None if row is None else codec.encode(record, {"id": row_id, **row}, context)
        producer.produce(topic, value, key, headers=headers, timestamp=EVENT_TIME_MS)

    customers = {row_id: values.text(random) for row_id in range(CUSTOMERS)}
    for row_id, customer in customers.items():
        send("customers", "Customer", row_id, {"name": customer})
    orders: dict[int, Row] = {}
    for row_id in random.choices([*range(ORDERS), -1, 2**53 + 1, 2**63 - 1], k=CHANGES):
        if row_id in orders and random.random() < 0.3:
            del orders[row_id]
        else:
            orders[row_id] = order(random)
        send("orders", "Order", row_id, orders.get(row_id))
    if producer.flush(REQUEST_SECONDS):
        raise Failure("Kafka did not take the input")
    joined = []
    for row_id, row in orders.items():
        customer_id = row.pop("customer_id")
        joined.append({"order_id": row_id, "customer": customers.get(customer_id), **row})
    return joined


def consume(kafka: Kafka, case: Case, codec: Codec) -> list[Row]:
    """The last row of each key."""
    topic = f"{case.name}-rows"
    rows: dict[int, Row] = {}
    for message in kafka.read(topic):
        key = codec.decode(message.key or b"", SerializationContext(topic, MessageField.KEY, message.headers))
        if message.value is None:
            rows.pop(key["order_id"], None)
            continue
        row = codec.decode(message.value, SerializationContext(topic, MessageField.VALUE, message.headers))
        if key != {"order_id": row["order_id"]}:
            raise Failure(f"order {row['order_id']} has the key {key}")
        if case.writes and message.timestamp_ms != EVENT_TIME_MS:
            raise Failure(f"order {row['order_id']} has the timestamp {message.timestamp_ms}, not its event time")
        rows[key["order_id"]] = row
    return list(rows.values())


def job_file(case: Case, registry: Registry) -> str:
    registered = {"schema-registry": registry.url, "format": case.format}
    if case.writes:
        schema = {"schema": case.schema_file} if case.schema_file else {}
        output = registered | schema | {"timestamp": "event-time"}
        parts = {"ORDERS": {"format": "upsert"}, "CUSTOMERS": {"format": "json"}, "OUTPUT": output}
    else:
        orders = registered | {"format": "upsert", "key-format": case.format}
        parts = {"ORDERS": orders, "CUSTOMERS": registered, "OUTPUT": {"format": "json"}}
    lines = {part: "\n".join(f'{name} = "{value}"' for name, value in its.items()) for part, its in parts.items()}
    return Template((FILES / "job.toml").read_text()).substitute(lines, NAME=case.name)


def run_case(lab: Lab, kafka: Kafka, case: Case, random: Random) -> None:
    registry = Registry(lab, FILES)
    confluent: Codec = (Avro if case.format == "avro" else Protobuf)(registry, case.ids_in_headers)
    kafka.create(*(f"{case.name}-{topic}" for topic in ("orders", "customers", "rows")))
    expected = produce(kafka, case.name, Json() if case.writes else confluent, random)
    if case.soft_deleted:
        registry.soft_delete_all()
    if case.schema_file:
        shutil.copy(FILES / case.schema_file, lab.logs)
    file = lab.logs / f"{case.name}.toml"
    file.write_text(job_file(case, registry))
    Job(lab, kafka, case.name, file).finish()
    actual = consume(kafka, case, confluent if case.writes else Json())
    require_none(lab, differences("order_id", expected, actual), case.name)
    lab.say(f"{case.name}: all {len(expected)} rows are equal")


def run(lab: Lab, random: Random) -> None:
    kafka = Kafka(lab)
    failed = []
    for case in CASES:
        try:
            run_case(lab, kafka, case, Random(random.random()))
        except Exception as error:  # The serializers raise many kinds, and the other cases still have a verdict.
            lab.say(f"{case.name}: {error if isinstance(error, Failure) else repr(error)}")
            failed.append(case.name)
    if failed:
        raise Failure(", ".join(failed))
