//! Reports each order as paid, cancelled or timed out, whichever of its records arrives first.

mod kinds;

use kinds::{Kinds, Values};
use mortise_sdk::Operation;
use mortise_sdk::metrics::{Counter, Histogram};
use mortise_sdk::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Config {
    timeout: Duration,
    type_field: Option<String>,
    create: Option<Values>,
    pay: Option<Values>,
    cancel: Option<Values>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Kind {
    Create,
    Pay,
    Cancel,
}

/// The versions of this rule in other languages store the same JSON, so a job can swap among them.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Order {
    /// A payment or cancellation that came before its order: its type, its time and its timer's.
    Held(Kind, Timestamp, Timestamp),
    /// When it was created, and its deadline, which only a revisit moves to another `timeout`.
    Open(Timestamp, Timestamp),
    Settled(Timestamp),
}

struct OrderTimeout {
    timeout: Duration,
    kinds: Kinds,
    first_input: Input,
    order: Value<Order>,
    main: Output,
    timed_out: Output,
    unmatched: Output,
    late: Output,
    paid: Counter,
    seconds_to_pay: Histogram,
}

impl Rule for OrderTimeout {
    type Config = Config;

    const REVISITS: bool = true;

    fn open(config: Config, setup: &Setup) -> Result<Self> {
        let (timeout, order) = (config.timeout.not_negative("timeout")?, setup.value("order"));
        let [main, timed_out, unmatched, late] = setup.outputs(["main", "timeout", "unmatched", "late"]);
        let Config { type_field, create, pay, cancel, .. } = config;
        let values = [(Kind::Create, create, "CREATE"), (Kind::Pay, pay, "PAY"), (Kind::Cancel, cancel, "CANCEL")];
        let (kinds, first_input) = (Kinds::new(type_field, values)?, setup.input(&setup.inputs()[0])?);
        let paid = setup.counter("paid");
        let seconds_to_pay = setup.histogram("seconds-to-pay", &[10.0, 60.0, 300.0, 900.0, 3600.0]);
        Ok(Self { timeout, kinds, first_input, order, main, timed_out, unmatched, late, paid, seconds_to_pay })
    }

    fn process_element(&self, ctx: &Context, record: &Record) -> Result {
        if record.bytes().is_none() && record.operation().is_some() {
            return self.delete(ctx, record);
        }
        let Some(kind) = self.kinds.of(record)? else {
            return Ok(());
        };
        let (at, due) = (record.at(), record.at() + self.timeout);
        match (self.order.get(ctx)?, kind) {
            (Some(Order::Held(held, held_at, held_until)), Kind::Create) => {
                ctx.cancel_timer(Clock::Event, held_until);
                self.wait(ctx, Order::Open(at, due), due)?;
                self.settle(ctx, (at, due), held, held_at)?;
            }
            (Some(_), Kind::Create) => {}
            (Some(Order::Open(created_at, deadline)), _) => self.settle(ctx, (created_at, deadline), kind, at)?,
            (order, _) if self.kinds.is_repeat(record, kind, order.is_some())? => {}
            (Some(_), _) => self.reject(ctx, kind, at)?,
            (None, Kind::Create) if due <= ctx.watermark() => record.forward(self.late),
            (None, Kind::Create) => self.wait(ctx, Order::Open(at, due), due)?,
            (None, _) if record.operation() == Some(Operation::Snapshot) => {
                ctx.set_named_timer("snapshot", Clock::Event, due);
                self.order.set(ctx, &Order::Held(kind, at, due))?;
            }
            (None, _) => self.wait(ctx, Order::Held(kind, at, due), due)?,
        }
        Ok(())
    }

    fn on_timer(&self, ctx: &Context, timer: &Timer) -> Result {
        if timer.name.is_some() {
            // A snapshot's row for an order that was closed before the job began is not unmatched.
            if matches!(self.order.get(ctx)?, Some(Order::Held(_, _, until)) if until == timer.at) {
                self.order.clear(ctx);
            }
            return Ok(());
        }
        match self.order.take(ctx)? {
            Some(Order::Held(kind, at, _)) => self.reject(ctx, kind, at),
            Some(Order::Open(created_at, _)) => report(ctx, self.timed_out, "TIMEOUT", created_at, timer.at),
            Some(Order::Settled(_)) | None => Ok(()),
        }
    }

    /// Gives an open order the deadline of the current `timeout`.
    fn revisit(&self, ctx: &Context) -> Result {
        let Some(Order::Open(created_at, deadline)) = self.order.get(ctx)? else {
            return Ok(());
        };
        let due = created_at + self.timeout;
        ctx.cancel_timer(Clock::Event, deadline);
        self.wait(ctx, Order::Open(created_at, due), due)
    }
}

impl OrderTimeout {
    /// Deleting an open order's own row cancels it. Deleting a payment or an event changes nothing.
    fn delete(&self, ctx: &Context, record: &Record) -> Result {
        let is_order = record.input() == self.first_input && record.row_id().is_none_or(|id| id == ctx.key_bytes());
        match self.order.get(ctx)? {
            Some(Order::Open(created_at, deadline)) if is_order && record.at() <= deadline => {
                self.settle(ctx, (created_at, deadline), Kind::Cancel, record.at())
            }
            _ => Ok(()),
        }
    }

    fn wait(&self, ctx: &Context, order: Order, until: Timestamp) -> Result {
        ctx.set_timer(Clock::Event, until);
        self.order.set(ctx, &order)
    }

    fn settle(
        &self,
        ctx: &Context,
        (created_at, deadline): (Timestamp, Timestamp),
        kind: Kind,
        at: Timestamp,
    ) -> Result {
        if at > deadline {
            return self.reject(ctx, kind, at);
        }
        self.order.set(ctx, &Order::Settled(created_at))?;
        if kind == Kind::Pay {
            self.paid.add(ctx, 1);
            // A payment's clock may be behind its order's.
            self.seconds_to_pay.observe(ctx, (at - created_at).as_millis().max(0) as f64 / 1000.0);
        }
        report(ctx, self.main, if let Kind::Pay = kind { "PAID" } else { "CANCELLED" }, created_at, at)
    }

    fn reject(&self, ctx: &Context, kind: Kind, at: Timestamp) -> Result {
        ctx.emit(self.unmatched, &row! { "order_id": ctx.key(), "type": kind, "at": at })
    }
}

fn report(ctx: &Context, to: Output, status: &str, created_at: Timestamp, at: Timestamp) -> Result {
    ctx.emit(to, &row! { "order_id": ctx.key(), "status": status, "created_at": created_at, "at": at })
}

mortise_sdk::export!(rule = OrderTimeout);

#[cfg(test)]
mod tests;
