//! Merges a click with its repeats in the following `window`, and emits it once with their count.
//! The job's key says which clicks are the same.

use mortise_sdk::prelude::*;
use mortise_sdk::serde_json::value::RawValue;
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    window: Duration,
}

/// Stored while its window is open, then emitted as it is.
#[derive(Serialize, Deserialize)]
struct Burst {
    /// The earliest click.
    click: Box<RawValue>,
    count: u64,
    first_at: Timestamp,
    last_at: Timestamp,
}

struct ClickDedup {
    window: Duration,
    /// By the time of the click that opened each, which also names its timer. There are several
    /// when records run ahead of the watermark.
    bursts: Map<Timestamp, Burst>,
    main: Output,
    late: Output,
}

impl Rule for ClickDedup {
    type Config = Config;

    fn open(config: Config, setup: &Setup) -> Result<Self> {
        Ok(Self {
            window: config.window.not_negative("window")?,
            bursts: setup.map("bursts"),
            main: setup.output("main"),
            late: setup.output("late"),
        })
    }

    fn process_element(&self, ctx: &Context, record: &Record) -> Result {
        let at = record.at();
        if at <= ctx.watermark() {
            record.forward(self.late);
            return Ok(());
        }
        let mut nearby = self.bursts.range(ctx, at - self.window..=at + self.window);
        let Some((opened, mut burst)) = nearby.next().transpose()? else {
            ctx.set_named_timer(&at.to_string(), Clock::Event, at + self.window);
            let burst = Burst { click: record.parse()?, count: 1, first_at: at, last_at: at };
            return self.bursts.insert(ctx, &at, &burst);
        };
        if at < burst.first_at {
            (burst.click, burst.first_at) = (record.parse()?, at);
        }
        burst.last_at = burst.last_at.max(at);
        burst.count += 1;
        self.bursts.insert(ctx, &opened, &burst)
    }

    fn on_timer(&self, ctx: &Context, timer: &Timer) -> Result {
        let opened = Timestamp(timer.name.as_deref().unwrap_or_default().parse()?);
        let Some(burst) = self.bursts.get(ctx, &opened)? else {
            fail!("no click opened a window at {opened}");
        };
        self.bursts.remove(ctx, &opened);
        ctx.emit(self.main, &burst)
    }
}

mortise_sdk::export!(rule = ClickDedup);

#[cfg(test)]
mod tests;
