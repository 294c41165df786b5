"""Reports each order as paid, cancelled or timed out."""

import json
from typing import TypedDict

from mortise import Context, Operation, Plugin, Record, Setup, Timer, ValueState, duration, export

STATUS_AFTER = {"PAY": "PAID", "CANCEL": "CANCELLED"}


class Order(TypedDict, total=False):
    """Has exactly one member. Every language's version of this rule stores the same bytes."""

    open: tuple[int, int]
    """When it was created, and its deadline, which only a revisit moves to another `timeout`."""
    settled: int
    """When it was created."""
    held: tuple[str, int, int]
    """The type and time of a record that came ahead of the order, and its timer's time."""


class Kinds:
    """Tells what a record means for its order, by the field and the values in the config."""

    def __init__(self, setup: Setup) -> None:
        self.field: str = setup.config.get("type-field", "type")
        self.by_value: dict[str, str] = {}
        for kind in ("CREATE", "PAY", "CANCEL"):
            values = setup.config.get(kind.lower(), kind)
            for value in values if isinstance(values, list) else [values]:
                if not isinstance(value, str):
                    raise TypeError(f"`{kind.lower()}` takes a string or a list of strings")
                if value in self.by_value:
                    raise ValueError(f"the value {value!r} is listed twice")
                self.by_value[value] = kind

    def of(self, record: Record) -> str | None:
        """`None` for a table's row in a status that the config does not list, such as "shipped"."""
        value = record.value[self.field]
        kind = self.named(value)
        if kind is None and record.operation is None:
            raise ValueError(f"`{self.field}` is {value!r}, not one of {list(self.by_value)}")
        return kind

    def is_repeat(self, record: Record, kind: str, *, is_known: bool) -> bool:
        """Whether a change leaves its row the kind that it was.

        Without a before-image, the rule assumes so if it knows the order.
        """
        if record.operation not in (Operation.UPDATE, Operation.SNAPSHOT):
            return False
        before = record.before or {}
        return self.named(before[self.field]) == kind if self.field in before else is_known

    def named(self, value: object) -> str | None:
        return self.by_value.get(value if isinstance(value, str) else json.dumps(value))


@export
class OrderTimeout(Plugin):
    def __init__(self, setup: Setup) -> None:
        self.timeout = duration(setup.config["timeout"])
        if self.timeout < 0:
            raise ValueError("`timeout` cannot be negative")
        self.kinds = Kinds(setup)
        self.first_input = setup.inputs[0]
        self.order: ValueState[Order] = setup.value_state("order")
        self.main = setup.output("main")
        self.timed_out = setup.output("timeout")
        self.unmatched = setup.output("unmatched")
        self.late = setup.output("late")
        self.paid = setup.counter("paid")
        self.seconds_to_pay = setup.histogram("seconds-to-pay", [10, 60, 300, 900, 3600])

    def process_element(self, record: Record, context: Context) -> None:
        if record.raw is None and record.operation is Operation.DELETE:
            self.delete(record, context)
            return
        kind, at = self.kinds.of(record), record.timestamp
        if kind is None:
            return
        order = self.order.get()
        if order is not None and kind == "CREATE":
            self.create(order, at, context)
        elif order is not None and "open" in order:
            self.settle(*order["open"], kind, at, context)
        elif self.kinds.is_repeat(record, kind, is_known=order is not None):
            return
        elif order is not None:
            self.report_unmatched(kind, at, context)
        elif kind == "CREATE":
            self.create(None, at, context)
        else:
            self.order.set({"held": (kind, at, at + self.timeout)})
            name = "snapshot" if record.operation is Operation.SNAPSHOT else None
            context.set_timer(at + self.timeout, name=name)

    def on_timer(self, timer: Timer, context: Context) -> None:
        order: Order = self.order.get() or {}
        if timer.name is not None:
            # A snapshot's row for an order that was closed before the job began is not unmatched.
            if "held" not in order or order["held"][2] != timer.timestamp:
                return
        elif "open" in order:
            self.timed_out.emit(outcome("TIMEOUT", order["open"][0], timer.timestamp, context))
        elif "held" in order:
            self.report_unmatched(*order["held"][:2], context)
        self.order.clear()

    def revisit(self, context: Context) -> None:
        """Gives an open order the deadline of the current `timeout`."""
        order: Order = self.order.get() or {}
        if "open" in order:
            created_at, deadline = order["open"]
            context.cancel_timer(deadline)
            context.set_timer(created_at + self.timeout)
            self.order.set({"open": (created_at, created_at + self.timeout)})

    def delete(self, record: Record, context: Context) -> None:
        """Deleting an open order's own row cancels it. Deleting any other row changes nothing."""
        is_order = record.input == self.first_input and record.row_id in (None, context.key_bytes)
        order: Order = self.order.get() or {}
        if is_order and "open" in order and record.timestamp <= order["open"][1]:
            self.settle(*order["open"], "CANCEL", record.timestamp, context)

    def create(self, order: Order | None, at: int, context: Context) -> None:
        deadline = at + self.timeout
        if order is None and deadline <= context.watermark:
            # It may be a resent order that was paid and forgotten long ago.
            self.late.forward()
        elif order is None:
            self.order.set({"open": (at, deadline)})
            context.set_timer(deadline)
        elif "held" in order:
            held_kind, held_at, held_until = order["held"]
            context.cancel_timer(held_until)
            self.order.set({"open": (at, deadline)})
            context.set_timer(deadline)
            self.settle(at, deadline, held_kind, held_at, context)

    def settle(self, created_at: int, deadline: int, kind: str, at: int, context: Context) -> None:
        if at <= deadline:
            self.main.emit(outcome(STATUS_AFTER[kind], created_at, at, context))
            self.order.set({"settled": created_at})
            if kind == "PAY":
                self.paid.add(1)
                # A payment's clock may be behind its order's.
                self.seconds_to_pay.observe(max(0, at - created_at) / 1000)
        else:
            self.report_unmatched(kind, at, context)

    def report_unmatched(self, kind: str, at: int, context: Context) -> None:
        self.unmatched.emit({"order_id": context.key, "type": kind, "at": at})


def outcome(status: str, created_at: int, at: int, context: Context) -> dict[str, object]:
    return {"order_id": context.key, "status": status, "created_at": created_at, "at": at}
