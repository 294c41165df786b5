"""A standalone Kafka Connect worker."""

import json
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from string import Template
from urllib.request import ProxyHandler, build_opener

from .kafka import Kafka
from .lab import HERE, ROOT, Failure, Lab, free_port

JVM = [
    "-Xmx512m",
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    "-Djava.net.preferIPv4Stack=true",
    "-Duser.timezone=UTC",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.io.debezium=info",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
]


def jars(name: str) -> Path:
    command = [str(ROOT / "scripts/jars"), f"cdc-{name}", str(HERE / "jars" / name / "pom.xml")]
    return Path(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip())


class Connect:
    def __init__(
        self, lab: Lab, kafka: Kafka, plugins: Sequence[str], connectors: Sequence[Path], values: Mapping[str, object]
    ) -> None:
        """Starts the connectors, whose files have a `${NAME}` for each of `values`."""
        self._port = free_port()
        folder = lab.data / "plugins"
        folder.mkdir()
        for plugin in plugins:
            (folder / plugin).symlink_to(jars(plugin))
        values = {**values, "KAFKA_BROKERS": kafka.address, "CONNECT_PORT": self._port, "CONNECT_DATA": lab.data}
        files = []
        for template in [HERE / "worker.properties", *connectors]:
            files.append(lab.logs / template.name)
            files[-1].write_text(Template(template.read_text()).substitute(values))
        main = "org.apache.kafka.connect.cli.ConnectStandalone"
        lab.start("connect", ["java", *JVM, "-cp", jars("connect") / "*", main, *files])
        lab.wait("the connectors", lambda: self.running_tasks() == len(connectors))

    def running_tasks(self) -> int:
        """Fails if a connector or a task has."""
        url = f"http://127.0.0.1:{self._port}/connectors?expand=status"
        try:
            with build_opener(ProxyHandler({})).open(url, timeout=30) as response:
                statuses = [connector["status"] for connector in json.load(response).values()]
        except OSError:
            return 0
        for status in statuses:
            for part in [status["connector"], *status["tasks"]]:
                if part["state"] == "FAILED":
                    causes = [line for line in part["trace"].splitlines() if not line.startswith("\t")]
                    raise Failure("\n".join([f"connector {status['name']} failed:", *causes]))
        return sum(task["state"] == "RUNNING" for status in statuses for task in status["tasks"])
