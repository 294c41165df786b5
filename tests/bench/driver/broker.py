"""The Kafka broker that all engines share."""

import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .environment import ROOT, failure, running


@contextmanager
def start_broker(folder: Path) -> Iterator[str]:
    """Yields its address."""
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        port, controller_port = first.getsockname()[1], second.getsockname()[1]
    command = [
        *(str(ROOT / "scripts/kafka"), "run", str(folder), "--full-jit"),
        *("--port", str(port), "--controller-port", str(controller_port)),
        # Kafka Streams' threads then all join at once, and no rebalance falls within a run.
        *("--set", "group.initial.rebalance.delay.ms=1000"),
        *("--set", "log.segment.delete.delay.ms=0"),
    ]
    log = folder.with_suffix(".log")
    with log.open("w") as errors, running(*command, stdout=errors, stderr=errors) as process:
        while "Kafka Server started" not in log.read_text():
            if process.poll() is not None:
                raise failure("the broker did not start", log)
            time.sleep(0.2)
        yield f"127.0.0.1:{port}"
