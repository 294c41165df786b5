//! An order timeout whose length depends on the user's level, which the lookup `user` supplies
//! with each `CREATE`. Its records and rows are those of order-timeout.

use std::collections::BTreeMap;

use mortise_sdk::prelude::*;
use mortise_sdk::serde_json::Value as Json;
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    /// For a user who is unknown, or whose level is not in `levels`.
    timeout: Duration,
    #[serde(default)]
    levels: BTreeMap<String, Duration>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "UPPERCASE")]
enum Event {
    Create,
    Pay,
    Cancel,
}

/// A payment or a cancellation.
#[derive(Serialize, Deserialize)]
struct Closing {
    is_payment: bool,
    at: Timestamp,
}

#[derive(Serialize, Deserialize)]
struct Order {
    created_at: Timestamp,
    deadline: Timestamp,
    is_open: bool,
}

/// The key's one timer, for the order or else for the record that came before it.
const TIMER: &str = "deadline";

struct TieredTimeout {
    config: Config,
    user: Lookup,
    order: Value<Order>,
    early: Value<Closing>,
    main: Output,
    timed_out: Output,
    unmatched: Output,
    late: Output,
}

impl Rule for TieredTimeout {
    type Config = Config;

    fn open(config: Config, setup: &Setup) -> Result<Self> {
        config.timeout.not_negative("timeout")?;
        for (level, timeout) in &config.levels {
            timeout.not_negative(&format!("levels.{level}"))?;
        }
        let [main, timed_out, unmatched, late] = setup.outputs(["main", "timeout", "unmatched", "late"]);
        Ok(Self {
            config,
            user: setup.lookup("user")?,
            order: setup.value("order"),
            early: setup.value("early"),
            main,
            timed_out,
            unmatched,
            late,
        })
    }

    fn process_element(&self, ctx: &Context, record: &Record) -> Result {
        let at = record.at();
        match record.parse()? {
            Event::Create => self.create(ctx, record),
            Event::Pay => self.close(ctx, Closing { is_payment: true, at }),
            Event::Cancel => self.close(ctx, Closing { is_payment: false, at }),
        }
    }

    fn on_timer(&self, ctx: &Context, _: &Timer) -> Result {
        match self.order.take(ctx)? {
            Some(order) if order.is_open => order.report(ctx, self.timed_out, "TIMEOUT", order.deadline),
            Some(_) => Ok(()),
            None => self.early.take(ctx)?.map_or(Ok(()), |early| self.reject(ctx, &early)),
        }
    }
}

impl TieredTimeout {
    fn timeout(&self, ctx: &Context) -> Duration {
        // The rule sees a failure only if the job has chosen to carry on without the row.
        let user = ctx.lookup::<Json>(self.user).unwrap_or_else(|error| {
            ctx.log(Level::Warn, format!("using the default timeout: {error}"));
            None
        });
        let timeout = user.and_then(|user| match user.get("level")? {
            Json::String(level) => self.config.levels.get(level),
            number => self.config.levels.get(&number.to_string()),
        });
        *timeout.unwrap_or(&self.config.timeout)
    }

    fn create(&self, ctx: &Context, record: &Record) -> Result {
        if self.order.get(ctx)?.is_some() {
            return Ok(());
        }
        let deadline = record.at() + self.timeout(ctx);
        let early = self.early.take(ctx)?;
        if early.is_none() && deadline <= ctx.watermark() {
            record.forward(self.late);
            return Ok(());
        }
        ctx.set_named_timer(TIMER, Clock::Event, deadline);
        self.order.set(ctx, &Order { created_at: record.at(), deadline, is_open: true })?;
        early.map_or(Ok(()), |closing| self.close(ctx, closing))
    }

    fn close(&self, ctx: &Context, closing: Closing) -> Result {
        match self.order.get(ctx)? {
            Some(order) if order.is_open && closing.at <= order.deadline => {
                let status = if closing.is_payment { "PAID" } else { "CANCELLED" };
                order.report(ctx, self.main, status, closing.at)?;
                self.order.set(ctx, &Order { is_open: false, ..order })
            }
            None if self.early.get(ctx)?.is_none() => {
                ctx.set_named_timer(TIMER, Clock::Event, closing.at + self.config.timeout);
                self.early.set(ctx, &closing)
            }
            _ => self.reject(ctx, &closing),
        }
    }

    fn reject(&self, ctx: &Context, closing: &Closing) -> Result {
        let kind = if closing.is_payment { "PAY" } else { "CANCEL" };
        ctx.emit(self.unmatched, &row! { "order_id": ctx.key(), "type": kind, "at": closing.at })
    }
}

impl Order {
    fn report(&self, ctx: &Context, to: Output, status: &str, at: Timestamp) -> Result {
        let (id, created_at) = (ctx.key(), self.created_at);
        ctx.emit(to, &row! { "order_id": id, "status": status, "created_at": created_at, "at": at })
    }
}

mortise_sdk::export!(rule = TieredTimeout);

#[cfg(test)]
mod tests;
