//! Reports when a device has been silent for `timeout`, and when it is heard from again.

use mortise_sdk::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Config {
    timeout: Duration,
    forget_after: Option<Duration>,
}

const FORGET_AFTER: Duration = Duration::from_mins(7 * 24 * 60);
/// The device's one timer: its deadline while it is online, and afterwards when to forget it.
const TIMER: &str = "silence";

#[derive(Serialize, Deserialize)]
struct Device {
    last_seen: Timestamp,
    /// When it goes offline; none once it has.
    deadline: Option<Timestamp>,
}

struct Heartbeat {
    timeout: Duration,
    forget_after: Duration,
    device: Value<Device>,
    main: Output,
    late: Output,
}

impl Rule for Heartbeat {
    type Config = Config;

    fn open(config: Config, setup: &Setup) -> Result<Self> {
        let forget_after = config.forget_after.unwrap_or(FORGET_AFTER);
        Ok(Self {
            timeout: config.timeout.not_negative("timeout")?,
            forget_after: forget_after.not_negative("forget-after")?,
            device: setup.value("device"),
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
        match self.device.get(ctx)? {
            None => self.report(ctx, "ONLINE", at, None)?,
            Some(Device { last_seen, .. }) if at <= last_seen => return Ok(()),
            Some(Device { deadline: Some(deadline), .. }) if at <= deadline => {}
            Some(Device { last_seen, deadline }) => {
                // Under arrival delivery this record can overtake the timer that it comes after.
                if let Some(deadline) = deadline {
                    self.report(ctx, "OFFLINE", deadline, Some(last_seen))?;
                }
                self.report(ctx, "ONLINE", at, Some(last_seen))?;
            }
        }
        let deadline = at + self.timeout;
        ctx.set_named_timer(TIMER, Clock::Event, deadline);
        self.device.set(ctx, &Device { last_seen: at, deadline: Some(deadline) })
    }

    fn on_timer(&self, ctx: &Context, timer: &Timer) -> Result {
        let Some(Device { last_seen, deadline: Some(_) }) = self.device.take(ctx)? else {
            return Ok(());
        };
        ctx.set_named_timer(TIMER, Clock::Event, timer.at + self.forget_after);
        self.device.set(ctx, &Device { last_seen, deadline: None })?;
        self.report(ctx, "OFFLINE", timer.at, Some(last_seen))
    }
}

impl Heartbeat {
    fn report(&self, ctx: &Context, status: &str, at: Timestamp, last_seen: Option<Timestamp>) -> Result {
        let device = ctx.key();
        let row = row! { "device": device, "status": status, "at": at, "last_seen": last_seen };
        ctx.emit(self.main, &row)
    }
}

mortise_sdk::export!(rule = Heartbeat);

#[cfg(test)]
mod tests;
