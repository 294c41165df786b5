//! Groups each key's records into sessions: runs whose neighbours are at most `gap` apart.
//!
//! A key has several sessions open while its records are out of order. They are kept by their
//! start, so a record reads only its neighbours however many there are. Each has a timer named
//! after its start, which still finds it if `gap` changes while the job runs.

use std::collections::BTreeSet;

use mortise_sdk::prelude::*;
use mortise_sdk::serde_json::Value as Json;
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    gap: Duration,
    field: Option<String>,
    values: Option<Vec<Json>>,
}

#[derive(Serialize, Deserialize)]
struct Session {
    end: Timestamp,
    count: u64,
}

struct Sessionize {
    gap: Duration,
    /// A field, and the values of it that make a record count.
    filter: Option<(String, BTreeSet<String>)>,
    sessions: Map<Timestamp, Session>,
    main: Output,
    late: Output,
}

impl Rule for Sessionize {
    type Config = Config;

    fn open(config: Config, setup: &Setup) -> Result<Self> {
        let text = |value: &Json| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let filter = match (config.field, config.values) {
            (Some(field), Some(values)) => Some((field, values.iter().map(text).collect())),
            (None, None) => None,
            _ => fail!("plugin.config needs both `field` and `values`, or neither"),
        };
        Ok(Self {
            gap: config.gap.not_negative("gap")?,
            filter,
            sessions: setup.map("sessions"),
            main: setup.output("main"),
            late: setup.output("late"),
        })
    }

    fn process_element(&self, ctx: &Context, record: &Record) -> Result {
        if !self.counts(record)? {
            return Ok(());
        }
        let at = record.at();
        if at <= ctx.watermark() {
            record.forward(self.late);
            return Ok(());
        }
        let mut start = at;
        let mut merged = Session { end: at, count: 1 };
        // From the latest session that starts within reach, back to the last that ends within it.
        let mut absorbed = None;
        for entry in self.sessions.range_rev(ctx, ..=at + self.gap) {
            let (its_start, session) = entry?;
            if session.end + self.gap < at {
                break;
            }
            if let Some(later) = absorbed.replace(its_start) {
                self.forget(ctx, later);
            }
            start = start.min(its_start);
            merged.end = merged.end.max(session.end);
            merged.count += session.count;
        }
        if let Some(moved) = absorbed.filter(|earliest| *earliest != start) {
            self.forget(ctx, moved);
        }
        ctx.set_named_timer(&start.to_string(), Clock::Event, merged.end + self.gap);
        self.sessions.insert(ctx, &start, &merged)
    }

    fn on_timer(&self, ctx: &Context, timer: &Timer) -> Result {
        let start = Timestamp(timer.name.as_deref().unwrap_or_default().parse()?);
        let Some(Session { end, count }) = self.sessions.get(ctx, &start)? else {
            fail!("no session starts at {start}");
        };
        self.sessions.remove(ctx, &start);
        ctx.emit(self.main, &row! { "key": ctx.key(), "start": start, "end": end, "count": count })
    }
}

impl Sessionize {
    fn counts(&self, record: &Record) -> Result<bool> {
        let Some((field, values)) = &self.filter else {
            return Ok(true);
        };
        Ok(record.field(field)?.is_some_and(|value| values.contains(&*value.text())))
    }

    fn forget(&self, ctx: &Context, start: Timestamp) {
        self.sessions.remove(ctx, &start);
        ctx.cancel_named_timer(&start.to_string());
    }
}

mortise_sdk::export!(rule = Sessionize);

#[cfg(test)]
mod tests;
