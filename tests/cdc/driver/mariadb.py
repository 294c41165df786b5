"""From MariaDB, through Debezium and a join, to a topic of JSON rows."""

import json
from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from random import Random

from . import values
from .compare import await_equal
from .connect import Connect
from .databases import MariaDb, Row
from .kafka import Kafka
from .lab import HERE, Lab
from .mortise import Job
from .scenario import play
from .values import nullable
from .workload import Table, Workload

FILES = HERE / "mariadb"


def since_midnight(text: str) -> object:
    return datetime.combine(date.min, time.fromisoformat(text)) - datetime.min


# From the job's JSON text to what the MariaDB client gives.
PARSERS: dict[str, Callable[[str], object]] = {
    "placed": datetime.fromisoformat,
    "shipped": datetime.fromisoformat,
    "paid": lambda text: datetime.fromisoformat(text.removesuffix("Z")),
    "slot": since_midnight,
    "born": date.fromisoformat,
}


def parse(value: bytes) -> Row:
    row: Row = json.loads(value, parse_float=Decimal)
    return row | {name: parser(row[name]) for name, parser in PARSERS.items() if isinstance(row.get(name), str)}


def shop_tables() -> list[Table]:
    customers = Table(
        "customers", 80, {"name": values.text, "vip": nullable(values.boolean), "born": nullable(values.day)}
    )
    columns = {
        "total": values.decimal(12, 2),
        "rate": nullable(values.decimal(30, 10)),
        "gift": values.boolean,
        "placed": values.timestamp(0),
        "shipped": nullable(values.timestamp(6)),
        "paid": nullable(values.unix_time),
        "slot": nullable(values.time_of_day),
    }
    return [Table("orders", 400, columns, references={"customer_id": customers}), customers]


def run(lab: Lab, random: Random, changes: int) -> None:
    server = MariaDb(lab)
    shop = server.create("shop")
    shop.run_file(FILES / "shop.sql")
    orders, _ = tables = shop_tables()
    workload = Workload(shop, tables, random)
    for table in tables:
        workload.fill(table)

    kafka = Kafka(lab)
    kafka.create("wide", partitions=3)
    connect = Connect(lab, kafka, ["mariadb"], [FILES / "source.properties"], {"DATABASE_PORT": server.port})
    topics = {f"shop.shop.{table.name}" for table in tables}
    lab.wait("the tables' topics", lambda: connect.running_tasks() > 0 and topics <= kafka.topics().keys())
    job = Job(lab, kafka, "wide-orders", FILES / "job.toml")

    def add_column() -> None:
        lab.say("adding orders.channel")
        workload.add_column(orders, "channel", "text AFTER id", nullable(values.text))

    def rotate() -> None:
        lab.say("starting a new binary log, whose positions start again")
        shop.run("FLUSH BINARY LOGS")

    def last_rows() -> list[Row]:
        connect.running_tasks()
        job.check()
        last = {message.key: message.value for message in kafka.read("wide")}
        return [parse(value) for value in last.values() if value is not None]

    def compare() -> None:
        await_equal(lab, "order_id", shop.query((FILES / "join.sql").read_text()), last_rows)

    play(lab, random, workload, job, changes, [rotate, add_column, rotate], compare)
