"""Reports each order as paid, cancelled or timed out."""

from typing import TypedDict

from mortise import Context, Plugin, Record, Setup, Timer, ValueState, duration, export

STATUS_AFTER = {"PAY": "PAID", "CANCEL": "CANCELLED"}


class Order(TypedDict, total=False):
    """Has exactly one member. Every language's version of this rule stores the same bytes."""

    open: tuple[int, int]
    """When it was created, and its deadline, which a deploy of another `timeout` must not move."""
    settled: int
    """When it was created."""
    held: tuple[str, int, int]
    """The type and time of a record that came ahead of the order, and its timer's time."""


@export
class OrderTimeout(Plugin):
    def __init__(self, setup: Setup) -> None:
        self.timeout = duration(setup.config["timeout"])
        if self.timeout < 0:
            raise ValueError("`timeout` cannot be negative")
        self.order: ValueState[Order] = setup.value_state("order")
        self.main = setup.output("main")
        self.timed_out = setup.output("timeout")
        self.unmatched = setup.output("unmatched")
        self.late = setup.output("late")

    def process_element(self, record: Record, context: Context) -> None:
        kind, at = record.value["type"], record.timestamp
        if kind not in ("CREATE", "PAY", "CANCEL"):
            raise ValueError(f"unknown type {kind!r}: expected CREATE, PAY or CANCEL")
        order = self.order.get()
        if kind == "CREATE":
            self.create(order, at, context)
        elif order is None:
            self.order.set({"held": (kind, at, at + self.timeout)})
            context.set_timer(at + self.timeout)
        elif "open" in order:
            self.settle(*order["open"], kind, at, context)
        else:
            self.report_unmatched(kind, at, context)

    def on_timer(self, timer: Timer, context: Context) -> None:
        order: Order = self.order.get() or {}
        if "open" in order:
            self.timed_out.emit(outcome("TIMEOUT", order["open"][0], timer.timestamp, context))
        elif "held" in order:
            self.report_unmatched(*order["held"][:2], context)
        self.order.clear()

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
        else:
            self.report_unmatched(kind, at, context)

    def report_unmatched(self, kind: str, at: int, context: Context) -> None:
        self.unmatched.emit({"order_id": context.key, "type": kind, "at": at})


def outcome(status: str, created_at: int, at: int, context: Context) -> dict[str, object]:
    return {"order_id": context.key, "status": status, "created_at": created_at, "at": at}
