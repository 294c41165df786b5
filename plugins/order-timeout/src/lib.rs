//! Reports each order as paid, cancelled or timed out, whichever of its records arrives first.

use mortise_sdk::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    timeout: Duration,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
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
    /// When it was created, and its deadline, which a deploy of another `timeout` must not move.
    Open(Timestamp, Timestamp),
    Settled(Timestamp),
}

struct OrderTimeout {
    timeout: Duration,
    order: Value<Order>,
    main: Output,
    timed_out: Output,
    unmatched: Output,
    late: Output,
}

impl Rule for OrderTimeout {
    type Config = Config;

    fn open(config: Config, setup: &Setup) -> Result<Self> {
        let (timeout, order) = (config.timeout.not_negative("timeout")?, setup.value("order"));
        let [main, timed_out, unmatched, late] = setup.outputs(["main", "timeout", "unmatched", "late"]);
        Ok(Self { timeout, order, main, timed_out, unmatched, late })
    }

    fn process_element(&self, ctx: &Context, record: &Record) -> Result {
        let (kind, at) = (record.get("type")?, record.at());
        let due = at + self.timeout;
        match (self.order.get(ctx)?, kind) {
            (None, Kind::Create) if due <= ctx.watermark() => record.forward(self.late),
            (None, Kind::Create) => self.wait(ctx, Order::Open(at, due), due)?,
            (None, _) => self.wait(ctx, Order::Held(kind, at, due), due)?,
            (Some(Order::Held(held, held_at, held_until)), Kind::Create) => {
                ctx.cancel_timer(Clock::Event, held_until);
                self.wait(ctx, Order::Open(at, due), due)?;
                self.settle(ctx, (at, due), held, held_at)?;
            }
            (Some(_), Kind::Create) => {}
            (Some(Order::Open(created_at, deadline)), _) => self.settle(ctx, (created_at, deadline), kind, at)?,
            (Some(_), _) => self.reject(ctx, kind, at)?,
        }
        Ok(())
    }

    fn on_timer(&self, ctx: &Context, timer: &Timer) -> Result {
        match self.order.take(ctx)? {
            Some(Order::Held(kind, at, _)) => self.reject(ctx, kind, at),
            Some(Order::Open(created_at, _)) => report(ctx, self.timed_out, "TIMEOUT", created_at, timer.at),
            Some(Order::Settled(_)) | None => Ok(()),
        }
    }
}

impl OrderTimeout {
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
