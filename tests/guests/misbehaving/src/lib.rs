//! A rule and a merge that do what each record's `do` field says, for the host's tests.
//!
//! Without that field, or for a record that is no JSON object, config `do` decides, and without
//! that, `echo`. A merge obeys the first row that it has. The other fields below fall back to
//! config in the same way. All rows go to `main`.
//!
//! | `do` | what happens | in a merge |
//! | --- | --- | --- |
//! | `echo` | counts the key's echoes in the value `count`; emits `{key, at, watermark, input, count, tag}` | emits `{key, watermark, rows, tag}`, with each input's timestamp or null in `rows` |
//! | `loop` | never returns | yes |
//! | `panic` | panics with "asked to panic" | yes |
//! | `error` | fails with "asked to fail" | yes |
//! | `exhaust-memory` | allocates without end | yes |
//! | `flood-output` | emits rows of 1 KiB without end | yes |
//! | `huge-output` | emits one JSON string of `bytes` bytes (default 16 MiB) | yes |
//! | `flood-log` | logs `count` lines (default 100,000), and succeeds | yes |
//! | `global-counter` | emits `{key, global}`, a count of such calls kept in a static | yes |
//! | `bad-handle` | emits to an output that was never declared | yes |
//! | `spin` | burns `iterations` (default 1,000,000); emits `{key, spun}` | yes |
//! | `flood-state` | adds entries of 1 KiB to the map `entries` without end | no |
//! | `flood-timers` | sets timers without end | no |
//! | `rearm-forever` | sets a timer that is already due, and sets it again whenever it fires | no |
//! | `write-then-fail` | does `echo`, adds to `entries`, sets the timer `uncommitted`, then fails | no |
//! | `timer-fails` | sets the timer `fails`, which does `write-then-fail` when it fires | no |
//! | `remember` | emits `{key, at, found}`, then writes the value `memory`, which has config `ttl` in event time | no |
//! | `many-timers` | sets `count` (default 1) timers named `t0`, `t1`, ... | no |
//! | `map-fill` | appends `count` (default 1) entries of `bytes` bytes (default 8) to `entries` | no |
//! | `map-clear` | clears `entries` | no |
//! | `map-count` | emits `{key, entries}`, their number | no |
//!
//! Timers follow event time, and are set for the field `at` or else the record's timestamp. One
//! that does nothing else emits `{key, at, timer}`, with its name.
//!
//! Config `tag` is copied into `echo` rows, which otherwise have null there. Config
//! `fail-open = true` fails `open` with "asked to fail in open".

mod orders;

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering};

use mortise_sdk::Call;
use mortise_sdk::prelude::*;
use mortise_sdk::serde_json::Value as Json;
use orders::{Action, Orders};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Config {
    #[serde(default)]
    fail_open: bool,
    #[serde(default)]
    tag: Json,
    ttl: Option<Duration>,
    #[serde(flatten)]
    defaults: Orders,
}

/// The merge, and the part of the rule that needs no state.
struct Stateless {
    config: Config,
    main: Output,
}

impl Merge for Stateless {
    type Config = Config;

    fn open(config: Config, setup: &Setup) -> Result<Self> {
        if config.fail_open {
            fail!("asked to fail in open");
        }
        Ok(Self { config, main: setup.output("main") })
    }

    fn merge(&self, matched: &Match) -> Result {
        let first = matched.rows().find_map(|(_, row)| row);
        let orders = Orders::read(first.map(|row| row.bytes()), &self.config.defaults)?;
        if orders.action() != Action::Echo {
            return self.obey(matched, &orders);
        }
        let rows: Vec<_> = matched.rows().map(|(_, row)| row.map(|row| row.at())).collect();
        let (key, watermark, tag) = (matched.key(), matched.watermark(), &self.config.tag);
        matched.emit(self.main, &row! { "key": key, "watermark": watermark, "rows": rows, "tag": tag })
    }
}

impl Stateless {
    fn obey(&self, call: &Call, orders: &Orders) -> Result {
        static GLOBAL: AtomicU64 = AtomicU64::new(0);
        match orders.action() {
            Action::Loop => loop {
                black_box(());
            },
            Action::Panic => panic!("asked to panic"),
            Action::Error => fail!("asked to fail"),
            Action::ExhaustMemory => loop {
                black_box(Vec::<u8>::with_capacity(1 << 20).leak());
            },
            Action::FloodOutput => {
                let row = json_string(1024);
                loop {
                    call.emit_bytes(self.main, &row);
                }
            }
            Action::HugeOutput => call.emit_bytes(self.main, &json_string(orders.bytes.unwrap_or(16 << 20))),
            Action::FloodLog => {
                for line in 0..orders.count.unwrap_or(100_000) {
                    call.log(Level::Info, format!("line {line}"));
                }
            }
            Action::GlobalCounter => {
                let global = GLOBAL.fetch_add(1, Ordering::Relaxed) + 1;
                call.emit(self.main, &row! { "key": call.key(), "global": global })?;
            }
            Action::BadHandle => {
                // SAFETY: an `Output` is a transparent `u32`.
                let forged = unsafe { std::mem::transmute::<u32, Output>(9999) };
                call.emit_bytes(forged, b"{}");
            }
            Action::Spin => {
                let spun = (0..orders.iterations.unwrap_or(1_000_000)).fold(0_u64, |n, _| black_box(n + 1));
                call.emit(self.main, &row! { "key": call.key(), "spun": spun })?;
            }
            other => fail!("a merge has no state or timers for {other:?}"),
        }
        Ok(())
    }
}

fn json_string(bytes: usize) -> Vec<u8> {
    let mut json = vec![b'x'; bytes.max(2) - 1];
    json[0] = b'"';
    json.reserve_exact(1);
    json.push(b'"');
    json
}

struct Misbehaving {
    stateless: Stateless,
    count: Reducing<u64>,
    memory: Value<Timestamp>,
    entries: List<String>,
    main: Output,
}

impl Rule for Misbehaving {
    type Config = Config;

    fn open(config: Config, setup: &Setup) -> Result<Self> {
        let memory = match config.ttl {
            Some(ttl) => setup.with_ttl(setup.value("memory"), Clock::Event, ttl),
            None => setup.value("memory"),
        };
        Ok(Self {
            stateless: Stateless::open(config, setup)?,
            count: setup.reducing("count", u64::saturating_add),
            memory,
            entries: setup.list("entries"),
            main: setup.output("main"),
        })
    }

    fn process_element(&self, ctx: &Context, record: &Record) -> Result {
        let orders = Orders::read(record.bytes(), &self.stateless.config.defaults)?;
        let due = orders.at.unwrap_or(record.at());
        match orders.action() {
            Action::Echo => self.echo(ctx, record.at(), Some(record.input_name()))?,
            Action::FloodState => self.fill(ctx, u64::MAX, 1024)?,
            Action::FloodTimers => {
                (due.0..i64::MAX).for_each(|at| ctx.set_timer(Clock::Event, Timestamp(at)));
            }
            Action::RearmForever => ctx.set_named_timer("rearm", Clock::Event, ctx.watermark()),
            Action::WriteThenFail => self.write_then_fail(ctx, due)?,
            Action::TimerFails => ctx.set_named_timer("fails", Clock::Event, due),
            Action::Remember => {
                let found = self.memory.get(ctx)?.is_some();
                ctx.emit(self.main, &row! { "key": ctx.key(), "at": record.at(), "found": found })?;
                self.memory.set(ctx, &record.at())?;
            }
            Action::ManyTimers => {
                for number in 0..orders.count.unwrap_or(1) {
                    ctx.set_named_timer(&format!("t{number}"), Clock::Event, due);
                }
            }
            Action::MapFill => self.fill(ctx, orders.count.unwrap_or(1), orders.bytes.unwrap_or(8))?,
            Action::MapClear => self.entries.clear(ctx),
            Action::MapCount => {
                let entries = self.entries.iter(ctx).count();
                ctx.emit(self.main, &row! { "key": ctx.key(), "entries": entries })?;
            }
            _ => self.stateless.obey(ctx, &orders)?,
        }
        Ok(())
    }

    fn on_timer(&self, ctx: &Context, timer: &Timer) -> Result {
        match timer.name.as_deref() {
            Some("rearm") => ctx.set_named_timer("rearm", timer.clock, timer.at),
            Some("fails") => self.write_then_fail(ctx, timer.at)?,
            name => ctx.emit(self.main, &row! { "key": ctx.key(), "at": timer.at, "timer": name })?,
        }
        Ok(())
    }
}

impl Misbehaving {
    fn echo(&self, ctx: &Context, at: Timestamp, input: Option<&str>) -> Result {
        ctx.emit(
            self.main,
            &row! {
                "key": ctx.key(),
                "at": at,
                "watermark": ctx.watermark(),
                "input": input,
                "count": self.count.add(ctx, 1)?,
                "tag": self.stateless.config.tag,
            },
        )
    }

    fn fill(&self, ctx: &Context, count: u64, bytes: usize) -> Result {
        let entry = "x".repeat(bytes.saturating_sub(2));
        (0..count).try_for_each(|_| self.entries.push(ctx, &entry))
    }

    fn write_then_fail(&self, ctx: &Context, at: Timestamp) -> Result {
        self.echo(ctx, at, None)?;
        self.fill(ctx, 1, 8)?;
        ctx.set_named_timer("uncommitted", Clock::Event, at);
        fail!("asked to fail after writing")
    }
}

mortise_sdk::export!(rule = Misbehaving, merge = Stateless);

#[cfg(test)]
mod tests;
