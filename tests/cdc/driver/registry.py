"""A mock of the part of Confluent's Schema Registry that serializers use."""

import base64
import json
import threading
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from google.protobuf import descriptor_pb2

from . import protos
from .lab import Lab

Json = dict[str, Any]


class Refusal(Exception):
    """An answer with one of the registry's error codes, whose first three digits are the HTTP status."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


@dataclass
class Schema:
    kind: str
    text: str
    references: list[Json]
    guid: str = field(default_factory=lambda: str(uuid.uuid4()), compare=False)
    descriptors: Any = field(default=None, compare=False)


class Registry:
    """As the real one does, it takes Protobuf as text or as a Base64 descriptor, and answers with text unless asked.

    It finds a descriptor's text by its file name, in `sources`.
    """

    # Ids that take more than one byte.
    FIRST_ID = 1000

    def __init__(self, lab: Lab, sources: Path) -> None:
        self._sources = sources
        self._schemas: list[Schema] = []
        self._subjects: dict[str, list[Schema]] = {}
        self._deleted: set[str] = set()
        server = HTTPServer(("127.0.0.1", 0), _handler(self, lab.logs / "registry.log"))
        self.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        lab.cleanup.callback(server.server_close)
        lab.cleanup.callback(server.shutdown)

    def soft_delete_all(self) -> None:
        self._deleted = set(self._subjects)

    def version(self, subject: str, version: str | int, *, deleted: bool = False) -> Schema:
        if subject not in self._subjects or (subject in self._deleted and not deleted):
            raise Refusal(40401, f"Subject '{subject}' not found.")
        versions = self._subjects[subject]
        if str(version) in ("latest", "-1"):
            return versions[-1]
        if not 1 <= int(version) <= len(versions):
            raise Refusal(40402, f"Version {version} not found.")
        return versions[int(version) - 1]

    def answer(self, method: str, path: list[str], query: dict[str, str], body: Json) -> Json:
        match method, path:
            case "GET", ["schemas", "ids" | "guids", name]:
                for number, schema in enumerate(self._schemas, self.FIRST_ID):
                    if name in (str(number), schema.guid):
                        return self._describe(schema, query)
                raise Refusal(40403, f"Schema {name} not found")
            case "GET", ["subjects", subject, "versions", version]:
                schema = self.version(subject, version, deleted=query.get("deleted", "").lower() == "true")
            case "POST", ["subjects", subject, "versions"]:
                schema = self._register(subject, self._parse(body))
            case "POST", ["subjects", subject]:
                if (wanted := self._parse(body)) not in self._subjects.get(subject, []):
                    raise Refusal(40403, "Schema not found")
                schema = self._schemas[self._schemas.index(wanted)]
            case _:
                raise Refusal(404, "HTTP 404 Not Found")
        number = self._subjects[subject].index(schema) + 1
        found = {"subject": subject, "version": number, "id": self.FIRST_ID + self._schemas.index(schema)}
        return found | self._describe(schema, query)

    def _parse(self, body: Json) -> Schema:
        schema = Schema(body.get("schemaType") or "AVRO", body["schema"], body.get("references") or [])
        if schema.kind == "AVRO":
            json.loads(schema.text)
        elif ";" not in schema.text:
            name = descriptor_pb2.FileDescriptorProto.FromString(base64.b64decode(schema.text)).name
            schema.text = (self._sources / Path(name).name).read_text()
        return schema

    def _register(self, subject: str, schema: Schema) -> Schema:
        if schema not in self._schemas:
            imports = self._imports(schema)
            if schema.kind == "PROTOBUF":
                schema.descriptors = protos.compile_files(imports | {"default": schema.text}, "default")
            self._schemas.append(schema)
        schema = self._schemas[self._schemas.index(schema)]
        if schema not in self._subjects.setdefault(subject, []):
            self._subjects[subject].append(schema)
        return schema

    def _imports(self, schema: Schema) -> dict[str, str]:
        texts: dict[str, str] = {}
        for reference in schema.references:
            other = self.version(reference["subject"], reference["version"])
            texts |= self._imports(other) | {reference["name"]: other.text}
        return texts

    def _describe(self, schema: Schema, query: dict[str, str]) -> Json:
        answer: Json = {"guid": schema.guid, "schema": schema.text}
        if schema.kind != "AVRO":
            answer["schemaType"] = schema.kind
        if schema.references:
            answer["references"] = schema.references
        if schema.kind == "PROTOBUF" and query.get("format") == "serialized":
            answer["schema"] = base64.b64encode(schema.descriptors.file[-1].SerializeToString()).decode()
        return answer


def _handler(registry: Registry, log: Path) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            url = urlsplit(self.path)
            path = [unquote(part) for part in url.path.strip("/").split("/")]
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            status = 200
            try:
                answer = registry.answer(self.command, path, dict(parse_qsl(url.query)), json.loads(body or "{}"))
            except (Refusal, KeyError, ValueError) as error:
                code = error.code if isinstance(error, Refusal) else 42201
                status, answer = int(str(code)[:3]), {"error_code": code, "message": str(error)}
            text = json.dumps(answer)
            with log.open("a") as file:
                file.write(f"{self.command} {self.path} {body}\n  {status} {text}\n")
            self.send_response(status)
            self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
            self.send_header("Content-Length", str(len(text)))
            self.end_headers()
            self.wfile.write(text.encode())

        do_POST = do_GET

        def log_message(self, format: str, *args: Any) -> None:
            """`do_GET` keeps a fuller log."""

    return Handler
