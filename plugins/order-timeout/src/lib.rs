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
    /// A payment or cancellation came before its order.
    Held(Kind, Timestamp),
    Open(Timestamp),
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
        match (self.order.get(ctx)?, kind) {
            (None, Kind::Create) if at + self.timeout <= ctx.watermark() => record.forward(self.late),
            (None, Kind::Create) => self.wait(ctx, Order::Open(at), at)?,
            (None, _) => self.wait(ctx, Order::Held(kind, at), at)?,
            (Some(Order::Held(held, held_at)), Kind::Create) => {
                ctx.cancel_timer(Clock::Event, held_at + self.timeout);
                self.wait(ctx, Order::Open(at), at)?;
                self.settle(ctx, at, held, held_at)?;
            }
            (Some(_), Kind::Create) => {}
            (Some(Order::Open(created_at)), _) => self.settle(ctx, created_at, kind, at)?,
            (Some(_), _) => self.reject(ctx, kind, at)?,
        }
        Ok(())
    }

    fn on_timer(&self, ctx: &Context, timer: &Timer) -> Result {
        match self.order.take(ctx)? {
            Some(Order::Held(kind, at)) => self.reject(ctx, kind, at),
            Some(Order::Open(created_at)) => report(ctx, self.timed_out, "TIMEOUT", created_at, timer.at),
            Some(Order::Settled(_)) | None => Ok(()),
        }
    }
}

impl OrderTimeout {
    fn wait(&self, ctx: &Context, order: Order, since: Timestamp) -> Result {
        ctx.set_timer(Clock::Event, since + self.timeout);
        self.order.set(ctx, &order)
    }

    fn settle(&self, ctx: &Context, created_at: Timestamp, kind: Kind, at: Timestamp) -> Result {
        if at > created_at + self.timeout {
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
