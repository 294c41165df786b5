"""Compiling .proto text with protoc, and reading messages as rows."""

import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Mapping
from datetime import UTC
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory


def compile_files(sources: Mapping[str, str], name: str) -> Any:
    """The FileDescriptorSet of the source `name`, which comes after its imports. Raises ValueError if it is invalid."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for source, text in sources.items():
            if not (folder / source).resolve().is_relative_to(folder.resolve()):
                raise ValueError(f"{source} is not a relative path")
            (folder / source).parent.mkdir(parents=True, exist_ok=True)
            (folder / source).write_text(text)
        # A registry knows google/type without a reference. Its files are among the installed packages.
        paths = ["-I.", f"-I{sysconfig.get_path('purelib')}"]
        command = [sys.executable, "-m", "grpc_tools.protoc", *paths, "--include_imports", "-oset", name]
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if result.returncode != 0:
            raise ValueError(result.stderr)
        return descriptor_pb2.FileDescriptorSet.FromString((folder / "set").read_bytes())


def message_classes(files: Any) -> dict[str, Any]:
    """The classes of the last file's top-level messages, by name and in order."""
    pool = descriptor_pool.DescriptorPool()
    for file in files.file:
        pool.Add(file)
    last = files.file[-1]
    types = pool.FindFileByName(last.name).message_types_by_name
    return {message.name: message_factory.GetMessageClass(types[message.name]) for message in last.message_type}


def plain(message: Any) -> Any:
    """A message as Python's own values. A field that can be absent, and is, is None."""
    if message.DESCRIPTOR.full_name == "google.protobuf.Timestamp":
        return message.ToDatetime(UTC)
    row: dict[str, Any] = {}
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if field.is_repeated:
            row[field.name] = [_plain_value(field, item) for item in value]
        else:
            absent = field.has_presence and not message.HasField(field.name)
            row[field.name] = None if absent else _plain_value(field, value)
    return row


def _plain_value(field: Any, value: Any) -> Any:
    if field.enum_type:
        return field.enum_type.values_by_number[value].name
    return plain(value) if field.message_type else value
