//! The second version of order-timeout: a VIP order gets longer, and a `RISK` record closes an
//! order early. It stores orders in another form, to which `migrate` converts the first version's.

mod state;

use mortise_sdk::Field;
use mortise_sdk::prelude::*;
use serde::Deserialize;
use state::{Kind, Order, Stage, StageV1};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Config {
    timeout: Duration,
    vip_extra: Option<Duration>,
}

const VIP_EXTRA: Duration = Duration::from_mins(10);

#[derive(Deserialize)]
struct Event<'a> {
    r#type: Kind,
    #[serde(borrow)]
    vip: Option<Field<'a>>,
}

struct OrderTimeout {
    timeout: Duration,
    vip_extra: Duration,
    order: Value<Order>,
    order_v1: Value<StageV1>,
    main: Output,
    timed_out: Output,
    unmatched: Output,
    late: Output,
}

impl Rule for OrderTimeout {
    type Config = Config;
    const STATE_VERSION: u32 = 2;
    const OLDEST_STATE_VERSION: u32 = 1;

    fn open(config: Config, setup: &Setup) -> Result<Self> {
        let timeout = config.timeout.not_negative("timeout")?;
        let [main, timed_out, unmatched, late] = setup.outputs(["main", "timeout", "unmatched", "late"]);
        Ok(Self {
            timeout,
            vip_extra: config.vip_extra.unwrap_or(VIP_EXTRA).not_negative("vip-extra")?,
            // One name, read as either version's type.
            order: setup.value("order"),
            order_v1: setup.value("order"),
            main,
            timed_out,
            unmatched,
            late,
        })
    }

    fn migrate(&self, ctx: &Context, _stored: u32) -> Result {
        // The timer stays where the first version set it.
        match self.order_v1.get(ctx)? {
            Some(old) => self.order.set(ctx, &old.upgrade()),
            None => Ok(()),
        }
    }

    fn process_element(&self, ctx: &Context, record: &Record) -> Result {
        let (event, at) = (record.parse::<Event>()?, record.at());
        let order = self.order.get(ctx)?;
        match (event.r#type, order) {
            (Kind::Create, _) => self.create(ctx, record, &event, order),
            (kind, Some(order)) => self.close(ctx, order, kind, at),
            (kind, None) => self.keep(ctx, Stage::Held(kind), at, at + self.timeout).map(drop),
        }
    }

    fn on_timer(&self, ctx: &Context, timer: &Timer) -> Result {
        let Some(Order { stage, since, .. }) = self.order.take(ctx)? else {
            return Ok(());
        };
        match stage {
            Stage::Held(kind) => self.reject(ctx, kind, since),
            Stage::Open => report(ctx, self.timed_out, "TIMEOUT", since, timer.at),
            Stage::Settled => Ok(()),
        }
    }
}

impl OrderTimeout {
    fn create(&self, ctx: &Context, record: &Record, event: &Event, known: Option<Order>) -> Result {
        let mut deadline = record.at() + self.timeout;
        if event.vip.is_some_and(|vip| vip.text() == "true") {
            deadline = deadline + self.vip_extra;
        }
        match known {
            None if deadline <= ctx.watermark() => record.forward(self.late),
            None => _ = self.keep(ctx, Stage::Open, record.at(), deadline)?,
            Some(Order { stage: Stage::Held(kind), since, until }) => {
                ctx.cancel_timer(Clock::Event, until);
                let order = self.keep(ctx, Stage::Open, record.at(), deadline)?;
                self.close(ctx, order, kind, since)?;
            }
            Some(_) => {}
        }
        Ok(())
    }

    fn keep(&self, ctx: &Context, stage: Stage, since: Timestamp, until: Timestamp) -> Result<Order> {
        let order = Order { stage, since, until };
        ctx.set_timer(Clock::Event, until);
        self.order.set(ctx, &order)?;
        Ok(order)
    }

    fn close(&self, ctx: &Context, order: Order, kind: Kind, at: Timestamp) -> Result {
        let status = match kind {
            _ if order.stage != Stage::Open || at > order.until => {
                return self.reject(ctx, kind, at);
            }
            Kind::Pay => "PAID",
            Kind::Risk => "RISK",
            _ => "CANCELLED",
        };
        self.order.set(ctx, &Order { stage: Stage::Settled, ..order })?;
        report(ctx, self.main, status, order.since, at)
    }

    fn reject(&self, ctx: &Context, kind: Kind, at: Timestamp) -> Result {
        ctx.emit(self.unmatched, &row! { "order_id": ctx.key(), "type": kind, "at": at })
    }
}

fn report(ctx: &Context, to: Output, status: &str, since: Timestamp, at: Timestamp) -> Result {
    let row = row! { "order_id": ctx.key(), "status": status, "created_at": since, "at": at };
    ctx.emit(to, &row)
}

mortise_sdk::export!(rule = OrderTimeout);

#[cfg(test)]
mod tests;
