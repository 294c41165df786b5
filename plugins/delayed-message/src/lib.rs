//! Passes each message on unchanged, a delay after it was read, by the wall clock.

use mortise_sdk::Header;
use mortise_sdk::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    delay: Duration,
    /// A field in which a message may give a delay of its own.
    field: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Envelope {
    key: Option<Vec<u8>>,
    headers: Vec<Header>,
}

/// Waiting messages are numbered in order of arrival, and each has a timer named after its number.
struct DelayedMessage {
    config: Config,
    envelopes: Map<u64, Envelope>,
    /// Raw bytes, since a message need not be JSON. A tombstone has no entry.
    bodies: Map<u64, ()>,
    main: Output,
}

impl Rule for DelayedMessage {
    type Config = Config;

    fn open(config: Config, setup: &Setup) -> Result<Self> {
        config.delay.not_negative("delay")?;
        Ok(Self { config, envelopes: setup.map("envelopes"), bodies: setup.map("bodies"), main: setup.output("main") })
    }

    fn process_element(&self, ctx: &Context, record: &Record) -> Result {
        let due = ctx.processing_time() + self.delay(record)?;
        let newest = self.envelopes.range_rev(ctx, ..).next().transpose()?;
        let number = newest.map_or(0, |(number, _)| number + 1);
        // Timers that tie fire in the order of their names, so pad the number.
        ctx.set_named_timer(&format!("{number:020}"), Clock::Processing, due);
        if let Some(body) = record.bytes() {
            self.bodies.insert_bytes(ctx, &number, body);
        }
        let mut headers = record.headers();
        // Another job may have added these, and only the host may write them.
        headers.retain(|(name, _)| !name.starts_with("mortise-"));
        self.envelopes.insert(ctx, &number, &Envelope { key: record.message_key(), headers })
    }

    fn on_timer(&self, ctx: &Context, timer: &Timer) -> Result {
        let number = timer.name.as_deref().unwrap_or_default().parse()?;
        let Some(Envelope { key, headers }) = self.envelopes.get(ctx, &number)? else {
            fail!("message {number} is not waiting");
        };
        let value = self.bodies.get_bytes(ctx, &number);
        ctx.emit_message(self.main, &Message { key, value, headers });
        self.envelopes.remove(ctx, &number);
        self.bodies.remove(ctx, &number);
        Ok(())
    }
}

impl DelayedMessage {
    fn delay(&self, record: &Record) -> Result<Duration> {
        let own = match &self.config.field {
            Some(field) => record.field(field)?,
            None => None,
        };
        own.map_or(Ok(self.config.delay), |delay| delay.text().parse())
    }
}

mortise_sdk::export!(rule = DelayedMessage);

#[cfg(test)]
mod tests;
