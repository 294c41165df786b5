"""Rows to bytes and back: by Confluent's serializers for Avro and Protobuf, and by `json` for the other direction."""

import json
from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal
from typing import Any, Protocol

from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    header_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from google.protobuf import json_format

from . import protos
from .databases import Row
from .lab import HERE
from .registry import Registry

FILES = HERE / "serializers"


class Codec(Protocol):
    """`context` is Confluent's SerializationContext: the topic, key or value, and the headers."""

    def encode(self, record: str, row: Row, context: Any) -> bytes:
        """`record` is "Key", "Order" or "Customer"."""

    def decode(self, data: bytes, context: Any) -> Row: ...


def as_json(row: Row) -> str:
    return json.dumps(row, default=lambda value: value.isoformat() if isinstance(value, date) else str(value))


def typed(row: Row) -> Row:
    """Reads the columns for which JSON and Protobuf have no type of their own."""
    parsers: dict[str, Callable[[Any], object]] = {
        "total": lambda value: Decimal(str(value)) if isinstance(value, str | float) else value,
        "due": lambda value: date.fromisoformat(value) if isinstance(value, str) else date(**value),
        "placed": datetime.fromisoformat,
    }
    untyped = [name for name in parsers if isinstance(row.get(name), str | float | dict)]
    return row | {name: parsers[name](row[name]) for name in untyped}


def settings(ids_in_headers: bool) -> dict[str, object]:
    return {"schema.id.serializer": header_schema_id_serializer} if ids_in_headers else {}


class Json:
    def encode(self, record: str, row: Row, context: Any) -> bytes:
        return as_json(row).encode()

    def decode(self, data: bytes, context: Any) -> Row:
        return typed(json.loads(data))


class Avro:
    def __init__(self, registry: Registry, ids_in_headers: bool) -> None:
        self._client = SchemaRegistryClient({"url": registry.url})
        self._settings = settings(ids_in_headers)
        self._serializers: dict[tuple[str, str], Any] = {}
        self._deserializer = AvroDeserializer(self._client)

    def encode(self, record: str, row: Row, context: Any) -> bytes:
        if (record, context.topic) not in self._serializers:
            references = []
            if record == "Order":
                self._client.register_schema("places/address", Schema((FILES / "address.avsc").read_text(), "AVRO"))
                references = [SchemaReference("places.Address", "places/address", 1)]
            schema = Schema((FILES / f"{record.lower()}.avsc").read_text(), "AVRO", references)
            self._serializers[record, context.topic] = AvroSerializer(self._client, schema, conf=self._settings)
        return bytes(self._serializers[record, context.topic](row, context))

    def decode(self, data: bytes, context: Any) -> Row:
        return dict(self._deserializer(data, context))


class Protobuf:
    def __init__(self, registry: Registry, ids_in_headers: bool) -> None:
        self._registry = registry
        self._client = SchemaRegistryClient({"url": registry.url})
        self._settings = settings(ids_in_headers)
        sources = {file.name: file.read_text() for file in FILES.glob("*.proto")}
        self._classes = protos.message_classes(protos.compile_files(sources, "shop.proto"))
        self._serializers: dict[tuple[str, str], Any] = {}
        self._deserializers: dict[str, Any] = {}

    def encode(self, record: str, row: Row, context: Any) -> bytes:
        if (record, context.topic) not in self._serializers:
            serializer = ProtobufSerializer(self._classes[record], self._client, self._settings)
            self._serializers[record, context.topic] = serializer
        message = json_format.Parse(as_json(row), self._classes[record]())
        return bytes(self._serializers[record, context.topic](message, context))

    def decode(self, data: bytes, context: Any) -> Row:
        """Reads the first message of the subject's schema, as a consumer with classes generated from it does."""
        subject = f"{context.topic}-{context.field.value}"
        if subject not in self._deserializers:
            first, *_ = protos.message_classes(self._registry.version(subject, "latest").descriptors).values()
            self._deserializers[subject] = ProtobufDeserializer(first, {}, self._client)
        return typed(protos.plain(self._deserializers[subject](data, context)))
