//! Uses every part of the Rust SDK, as each record's `do` says. Its siblings answer alike.
//!
//! The state version is a constant in Rust, so order-timeout-v2 is the guest that migrates.

use std::collections::BTreeMap;
use std::hash::Hasher;

use mortise_sdk::metrics::{Counter, Gauge, Histogram};
use mortise_sdk::prelude::*;
use mortise_sdk::serde_json::Value as Json;
use mortise_sdk::{Call, Field};
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
struct Config {
    delay: Duration,
}

#[derive(Default, Serialize, Deserialize)]
struct Mean(i64, i64);

impl Aggregate for Mean {
    type Item = i64;
    type Output = i64;

    fn add(&mut self, n: i64) {
        *self = Self(self.0 + n, self.1 + 1);
    }

    fn result(self) -> i64 {
        self.0 / self.1
    }
}

#[derive(Serialize, Deserialize)]
struct Echo<'a> {
    id: i64,
    unsigned: u64,
    ratio: f64,
    flag: bool,
    text: String,
    #[serde(borrow)]
    any: BTreeMap<String, Field<'a>>,
    #[serde(default)]
    members: usize,
}

struct Features {
    delay: Duration,
    last: Value<i64>,
    recent: Value<i64>,
    highest: Reducing<i64>,
    mean: Aggregating<Mean>,
    history: List<i64>,
    squares: Map<i64, i64>,
    names: Map<String, Json>,
    levels: Lookup,
    main: Output,
    side: Output,
    total: Counter,
    half: Gauge,
    sizes: Histogram,
}

impl Rule for Features {
    type Config = Config;

    const REVISITS: bool = true;

    fn open(config: Config, setup: &Setup) -> Result<Self> {
        Ok(Self {
            delay: config.delay,
            last: setup.value("last"),
            recent: setup.with_ttl(setup.value("recent"), Clock::Event, Duration::from_secs(1)),
            highest: setup.reducing("highest", i64::max),
            mean: setup.aggregating("mean"),
            history: setup.list("history"),
            squares: setup.map("squares"),
            names: setup.map("names"),
            levels: setup.lookup("levels")?,
            main: setup.output("main"),
            side: setup.output("side"),
            total: setup.counter("total"),
            half: setup.gauge("half"),
            sizes: setup.histogram("sizes", &[1.5, 4.0, 10.0]),
        })
    }

    fn process_element(&self, ctx: &Context, record: &Record) -> Result {
        if let Some(operation) = record.operation() {
            let id = record.row_id().map(String::from_utf8).transpose()?;
            return ctx.emit(self.main, &row! { "operation": format!("{operation:?}").to_lowercase(), "row_id": id });
        }
        let (n, text) = (record.get("n").unwrap_or(0), record.get::<String>("text").unwrap_or_default());
        match record.get("do")? {
            "add" => self.add(ctx, n)?,
            "measure" => self.measure(ctx, n),
            "remove" => self.squares.remove(ctx, &n),
            "report" => self.report(ctx)?,
            "clear" => self.clear(ctx),
            "describe" => self.describe(ctx, record)?,
            "echo" => {
                let echo: Echo = record.parse()?;
                ctx.emit(self.main, &Echo { members: echo.any.len(), ..echo })?;
            }
            "timers" => self.set_timers(ctx, record.at()),
            "retime" => {
                record.forward(self.side);
                ctx.set_row_time(Timestamp(n));
                record.forward(self.side);
            }
            "route" => {
                record.forward(self.side);
                let headers = vec![("trace".into(), Some("1".into())), ("null".into(), None)];
                let (key, value) = (Some("own".into()), Some(r#"{"own":true}"#.into()));
                ctx.emit_message(self.side, &Message { key, value, headers });
            }
            "lookup" => ctx.emit(self.main, &row! { "level": level(ctx, self.levels)? })?,
            "log" => ctx.log(Level::Warn, format!("logged {n}")),
            "library" => {
                let mut hasher = fnv::FnvHasher::default();
                hasher.write(text.as_bytes());
                ctx.emit(self.main, &row! { "library": hasher.finish() })?;
            }
            "churn" => {
                self.names.insert_bytes(ctx, &"churned".into(), text.as_bytes());
                assert_eq!(self.names.get_bytes(ctx, &"churned".into()), Some(text.into_bytes()));
            }
            "fail" => {
                self.add(ctx, n)?;
                self.measure(ctx, n);
                fail!("failed on {n}");
            }
            "crash" => {
                self.add(ctx, n)?;
                self.measure(ctx, n);
                panic!("crashed on purpose");
            }
            other => fail!("cannot do {other:?}"),
        }
        Ok(())
    }

    fn on_timer(&self, ctx: &Context, timer: &Timer) -> Result {
        let name = timer.name.as_deref().unwrap_or_default();
        ctx.emit(self.main, &row! { "timer": name, "event_time": timer.clock == Clock::Event, "at": timer.at })
    }

    fn revisit(&self, ctx: &Context) -> Result {
        let n = self.last.get(ctx)?.unwrap_or(0);
        self.last.set(ctx, &(n + 1))?;
        ctx.set_named_timer("revisited", Clock::Event, ctx.watermark() + self.delay);
        ctx.emit(self.main, &row! { "revisited": ctx.key(), "last": n })?;
        if n < 0 {
            fail!("cannot revisit {n}");
        }
        Ok(())
    }
}

impl Features {
    fn add(&self, ctx: &Context, n: i64) -> Result {
        self.last.set(ctx, &n)?;
        self.recent.set(ctx, &n)?;
        self.highest.add(ctx, n)?;
        self.mean.add(ctx, n)?;
        self.history.push(ctx, &n)?;
        self.squares.insert(ctx, &n, &(n * n))?;
        self.names.insert(ctx, &format!("n{n}"), &n.into())
    }

    fn measure(&self, ctx: &Context, n: i64) {
        self.total.add(ctx, n as f64);
        self.half.set(ctx, n as f64 / 2.0);
        self.sizes.observe(ctx, n as f64);
    }

    fn report(&self, ctx: &Context) -> Result {
        let key = |entry: Result<(i64, i64)>| Ok(entry?.0);
        let row = row! {
            "last": self.last.get(ctx)?,
            "recent": self.recent.get(ctx)?,
            "highest": self.highest.get(ctx)?,
            "mean": self.mean.get(ctx)?,
            "history": self.history.iter(ctx).collect::<Result<Vec<_>>>()?,
            "keys": self.squares.iter(ctx).map(key).collect::<Result<Vec<_>>>()?,
            "down": self.squares.range_rev(ctx, -2..30).map(key).collect::<Result<Vec<_>>>()?,
            "square": self.squares.get(ctx, &-3)?,
            "named": self.names.get(ctx, &"n7".into())?,
        };
        ctx.emit(self.main, &row)
    }

    fn clear(&self, ctx: &Context) {
        self.last.clear(ctx);
        self.recent.clear(ctx);
        self.highest.clear(ctx);
        self.mean.clear(ctx);
        self.history.clear(ctx);
        self.squares.clear(ctx);
        self.names.clear(ctx);
    }

    fn describe(&self, ctx: &Context, record: &Record) -> Result {
        let row = row! {
            "key": ctx.key(),
            "input": record.input_name(),
            "at": record.at(),
            "watermark": ctx.watermark(),
            "partition": record.partition(),
            "offset": record.offset(),
            "headers": record.headers().len(),
            "message_key": record.message_key(),
            "before": record.before::<Json>()?,
            "clock_runs": ctx.processing_time() > Timestamp(0),
        };
        ctx.emit(self.main, &row)
    }

    fn set_timers(&self, ctx: &Context, at: Timestamp) {
        let after = |millis| at + Duration::from_millis(millis);
        ctx.set_timer(Clock::Event, at + self.delay);
        ctx.set_timer(Clock::Event, after(20));
        ctx.cancel_timer(Clock::Event, after(20));
        ctx.set_named_timer("moved", Clock::Event, after(5));
        ctx.set_named_timer("moved", Clock::Event, after(30));
        ctx.set_named_timer("cancelled", Clock::Event, after(40));
        ctx.cancel_named_timer("cancelled");
        ctx.set_named_timer("wall", Clock::Processing, Timestamp::MAX + self.delay);
    }
}

fn level(call: &Call, levels: Lookup) -> Result<Json> {
    Ok(call.lookup::<Json>(levels)?.unwrap_or_default()["level"].clone())
}

struct Pairs {
    sides: [Input; 2],
    merged: Counter,
    levels: Lookup,
    main: Output,
}

impl Merge for Pairs {
    type Config = Config;

    fn open(_: Config, setup: &Setup) -> Result<Self> {
        let sides = [setup.input("left")?, setup.input("right")?];
        Ok(Self { sides, merged: setup.counter("merged"), levels: setup.lookup("levels")?, main: setup.output("main") })
    }

    fn merge(&self, matched: &Match) -> Result {
        let rows = self.sides.map(|side| matched.row(side));
        let [left, right] = rows.map(|row| row.and_then(|row| row.get::<i64>("n").ok()));
        if right.is_some_and(i64::is_negative) {
            return Ok(());
        }
        let row = row! {
            "left": left,
            "right": right,
            "at": rows[0].map(|row| row.at()),
            "level": level(matched, self.levels)?,
            "window": matched.window().map(|window| [window.start, window.end]),
            "correction": matched.is_correction(),
            "versioned": matched.version().is_some(),
        };
        self.merged.add(matched, 1);
        matched.emit(self.main, &row)
    }
}

mortise_sdk::export!(rule = Features, merge = Pairs);
