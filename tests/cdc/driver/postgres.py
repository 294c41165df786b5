"""From PostgreSQL, through Debezium, a wide table and Debezium's JDBC sink, back to PostgreSQL."""

from random import Random

from . import values
from .compare import await_equal
from .connect import Connect
from .databases import Postgres, Row
from .kafka import Kafka
from .lab import HERE, Failure, Lab
from .mortise import Job
from .scenario import play
from .values import nullable
from .workload import Table, Workload

FILES = HERE / "postgres"
PLACEHOLDER = b"__debezium_unavailable_value"


def shop_tables() -> list[Table]:
    customers = Table(
        "customers", 60, {"name": values.text, "vip": nullable(values.boolean), "born": nullable(values.day)}
    )
    products = Table("products", 60, {"name": values.text, "weight": nullable(values.any_scale)})
    orders = Table(
        "orders",
        200,
        {"placed": values.timestamp(6), "paid": nullable(values.instant), "slot": nullable(values.time_of_day)},
        references={"customer_id": customers},
        large={"terms": nullable(values.large_text)},
    )
    order_lines = Table(
        "order_lines",
        600,
        {"quantity": values.integer(-5, 1000), "price": values.decimal(12, 2)},
        references={"order_id": orders, "product_id": products},
        large={"note": nullable(values.large_text)},
    )
    return [order_lines, orders, customers, products]


def run(lab: Lab, random: Random, changes: int) -> None:
    server = Postgres(lab)
    shop, warehouse = server.create("shop"), server.create("warehouse")
    shop.run_file(FILES / "shop.sql")
    warehouse.run_file(FILES / "warehouse.sql")
    order_lines, orders, customers, products = tables = shop_tables()
    workload = Workload(shop, tables, random)
    for table in tables:
        workload.fill(table)

    kafka = Kafka(lab)
    kafka.create("wide", partitions=3)
    connectors = [FILES / "source.properties", FILES / "sink.properties"]
    connect = Connect(lab, kafka, ["postgres", "jdbc"], connectors, {"DATABASE_PORT": server.port})
    topics = {f"shop.public.{table.name}" for table in tables}
    lab.wait("the tables' topics", lambda: connect.running_tasks() > 0 and topics <= kafka.topics().keys())
    job = Job(lab, kafka, "wide-table", FILES / "job.toml")
    # The job selects `channel` from the start, and reads it as null until the column exists.
    channel = "NULL"

    def add_column() -> None:
        nonlocal channel
        lab.say("adding orders.channel")
        workload.add_column(orders, "channel", "text", nullable(values.text))
        channel = "o.channel"

    def truncate(table: Table) -> None:
        lab.say(f"truncating {table.name}")
        workload.truncate(table)

    def target() -> list[Row]:
        connect.running_tasks()
        job.check()
        return warehouse.query("SELECT * FROM wide")

    def compare() -> None:
        await_equal(lab, "line_id", shop.query((FILES / "join.sql").read_text().replace("o.channel", channel)), target)

    events = [
        lambda: None,
        lambda: truncate(random.choice([order_lines, orders])),
        add_column,
        lambda: truncate(random.choice([customers, products])),
        lambda: None,
    ]
    play(lab, random, workload, job, changes, events, compare)

    def placeholders(topic: str) -> int:
        return sum(PLACEHOLDER in (message.value or b"") for message in kafka.read(topic))

    sent, passed_on = sum(map(placeholders, topics)), placeholders("wide")
    if passed_on or not sent:
        raise Failure(f"Debezium wrote {sent} placeholders, and the job {passed_on}; expected some, and none")
    lab.say(f"none of Debezium's {sent} placeholders reached the output")
