//! The second version of order-timeout: a VIP order gets longer, and a `RISK` record closes an
//! order early. It stores orders in another form, to which `migrate` converts the first version's.

mod kinds;
mod state;

use kinds::{Kinds, Values};
use mortise_sdk::Operation;
use mortise_sdk::prelude::*;
use serde::Deserialize;
use state::{Kind, Order, Stage, StageV1};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Config {
    timeout: Duration,
    vip_extra: Option<Duration>,
    vip_field: Option<String>,
    type_field: Option<String>,
    create: Option<Values>,
    pay: Option<Values>,
    cancel: Option<Values>,
    risk: Option<Values>,
}

const VIP_EXTRA: Duration = Duration::from_mins(10);

struct OrderTimeout {
    timeout: Duration,
    vip_extra: Duration,
    vip_field: String,
    kinds: Kinds,
    first_input: Input,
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
        let values = [
            (Kind::Create, config.create, "CREATE"),
            (Kind::Pay, config.pay, "PAY"),
            (Kind::Cancel, config.cancel, "CANCEL"),
            (Kind::Risk, config.risk, "RISK"),
        ];
        Ok(Self {
            timeout,
            vip_extra: config.vip_extra.unwrap_or(VIP_EXTRA).not_negative("vip-extra")?,
            vip_field: config.vip_field.unwrap_or_else(|| "vip".to_owned()),
            kinds: Kinds::new(config.type_field, values)?,
            first_input: setup.input(&setup.inputs()[0])?,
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
        if record.bytes().is_none() && record.operation().is_some() {
            return self.delete(ctx, record);
        }
        let Some(kind) = self.kinds.of(record)? else {
            return Ok(());
        };
        let (at, until) = (record.at(), record.at() + self.timeout);
        match (kind, self.order.get(ctx)?) {
            (Kind::Create, order @ Some(_)) => self.create(ctx, record, order),
            (_, Some(order)) if order.stage == Stage::Open => self.close(ctx, order, kind, at),
            (_, order) if self.kinds.is_repeat(record, kind, order.is_some())? => Ok(()),
            (_, Some(_)) => self.reject(ctx, kind, at),
            (Kind::Create, None) => self.create(ctx, record, None),
            (_, None) if record.operation() == Some(Operation::Snapshot) => {
                ctx.set_named_timer("snapshot", Clock::Event, until);
                self.order.set(ctx, &Order { stage: Stage::Held(kind), since: at, until })
            }
            (_, None) => self.keep(ctx, Stage::Held(kind), at, until).map(drop),
        }
    }

    fn on_timer(&self, ctx: &Context, timer: &Timer) -> Result {
        if timer.name.is_some() {
            // A snapshot's row for an order that was closed before the job began is not unmatched.
            if matches!(self.order.get(ctx)?, Some(Order { stage: Stage::Held(_), until, .. }) if until == timer.at) {
                self.order.clear(ctx);
            }
            return Ok(());
        }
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
    /// Deleting an open order's own row cancels it. Deleting a payment or an event changes nothing.
    fn delete(&self, ctx: &Context, record: &Record) -> Result {
        let is_order = record.input() == self.first_input && record.row_id().is_none_or(|id| id == ctx.key_bytes());
        match self.order.get(ctx)? {
            Some(order) if is_order && order.stage == Stage::Open && record.at() <= order.until => {
                self.close(ctx, order, Kind::Cancel, record.at())
            }
            _ => Ok(()),
        }
    }

    fn create(&self, ctx: &Context, record: &Record, known: Option<Order>) -> Result {
        let mut deadline = record.at() + self.timeout;
        if record.field(&self.vip_field)?.is_some_and(|vip| vip.text() == "true") {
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
            _ if at > order.until => return self.reject(ctx, kind, at),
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
