//! Counts each key's records per tumbling `window`.

use mortise_sdk::prelude::*;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    window: Duration,
}

struct Count {
    window: i64,
    /// By the window's last millisecond, which is also its timer.
    counts: Map<Timestamp, u64>,
    main: Output,
    late: Output,
}

impl Rule for Count {
    type Config = Config;

    fn open(config: Config, setup: &Setup) -> Result<Self> {
        let window = (Timestamp(0) + config.window).0;
        if window <= 0 {
            fail!("`window` must be longer than zero");
        }
        Ok(Self { window, counts: setup.map("counts"), main: setup.output("main"), late: setup.output("late") })
    }

    fn process_element(&self, ctx: &Context, record: &Record) -> Result {
        let last = Timestamp(record.at().0.div_euclid(self.window) * self.window + self.window - 1);
        if last <= ctx.watermark() {
            record.forward(self.late);
            return Ok(());
        }
        ctx.set_timer(Clock::Event, last);
        self.counts.insert(ctx, &last, &(self.counts.get(ctx, &last)?.unwrap_or(0) + 1))
    }

    fn on_timer(&self, ctx: &Context, timer: &Timer) -> Result {
        let (clicks, start) = (self.counts.get(ctx, &timer.at)?, Timestamp(timer.at.0 + 1 - self.window));
        self.counts.remove(ctx, &timer.at);
        ctx.emit(self.main, &row! { "campaign": ctx.key(), "window_start": start, "clicks": clicks })
    }
}

mortise_sdk::export!(rule = Count);
