"""PostgreSQL and MariaDB servers on loopback."""

import os
import shutil
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psycopg
import pymysql

from .lab import Failure, Lab, free_port, listens

Row = dict[str, Any]


class Database:
    """A connection in which each statement commits, unless it follows a BEGIN."""

    def __init__(self, lab: Lab, connection: Any) -> None:
        self._cursor = connection.cursor()
        lab.cleanup.callback(connection.close)

    def run(self, statement: str, values: Sequence[object] = ()) -> None:
        self._cursor.execute(statement, values or None)

    def run_file(self, path: Path) -> None:
        for statement in path.read_text().split(";\n"):
            if statement.strip():
                self.run(statement)

    def query(self, statement: str) -> list[Row]:
        self.run(statement)
        names = [column[0] for column in self._cursor.description]
        return [dict(zip(names, row, strict=True)) for row in self._cursor.fetchall()]


def program(name: str) -> str:
    """Finds a server's program, which Debian keeps off a user's PATH."""
    folders = [os.environ["PATH"], "/usr/sbin", *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)]
    found = shutil.which(name, path=os.pathsep.join(map(str, folders)))
    if found is None:
        raise Failure(f"{name} is missing: run scripts/setup cdc")
    return found


class Postgres:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self.port = free_port()
        folder, user = lab.server_folder("postgres")
        options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"]
        lab.finish(lab.start("postgres", [program("initdb"), *options, folder], user=user))
        settings = [
            "--wal_level=logical",
            f"--port={self.port}",
            "--listen_addresses=127.0.0.1",
            "--unix_socket_directories=",
            "--fsync=off",
            "--timezone=UTC",
        ]
        lab.start("postgres", [program("postgres"), "-D", folder, *settings], user=user, stop_with=signal.SIGQUIT)
        lab.wait("PostgreSQL", self._answers)

    def create(self, name: str) -> Database:
        with self._connect("postgres") as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return Database(self._lab, self._connect(name))

    def _connect(self, name: str) -> Any:
        return psycopg.connect(host="127.0.0.1", port=self.port, user="postgres", dbname=name, autocommit=True)

    def _answers(self) -> bool:
        try:
            self._connect("postgres").close()
        except psycopg.OperationalError:
            return False
        return True


class MariaDb:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self.port = free_port()
        folder, user = lab.server_folder("mariadb")
        common = ["--no-defaults", f"--datadir={folder}"]
        options = ["--auth-root-authentication-method=normal", "--skip-test-db", "--skip-name-resolve"]
        lab.finish(lab.start("mariadb", [program("mariadb-install-db"), *common, *options], user=user))
        settings = [
            "--log-bin=binlog",
            "--binlog-format=ROW",
            "--server-id=1",
            f"--port={self.port}",
            "--bind-address=127.0.0.1",
            f"--socket={folder}/socket",
            "--character-set-server=utf8mb4",
            "--default-time-zone=+00:00",
            "--innodb-flush-log-at-trx-commit=0",
        ]
        lab.start("mariadb", [program("mariadbd"), *common, *settings], user=user)
        lab.wait("MariaDB", lambda: listens(self.port))

    def create(self, name: str) -> Database:
        database = Database(self._lab, pymysql.connect(host="127.0.0.1", port=self.port, user="root", autocommit=True))
        database.run(f"CREATE DATABASE {name}")
        database.run(f"USE {name}")
        return database
