//! Random graphs of interval joins and windowed counts, against the same query on the whole input. No record
//! of the input is late, so no row between stages may be.

use std::collections::BTreeMap;
use std::fmt::Write;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{Lines, Workload};
use crate::model::{DEAD_LETTER, InputId, LATE, MAIN, PartitionId, Record, Row, TimeDomain, Timer, Timestamp};
use crate::shard::{Call, CallResult, Rule};

const KEYS: u64 = 5;
const DISORDER: i64 = 6;
const WINDOW: i64 = 16;

#[derive(Clone)]
struct Stream {
    name: String,
    /// Each with its event time.
    rows: Vec<(i64, Value)>,
    columns: Vec<String>,
}

fn plain(name: String, rows: Vec<(i64, Value)>) -> Stream {
    Stream { name, rows, columns: ["k", "j"].map(String::from).into() }
}

fn source(name: String, random: &mut Rng) -> Stream {
    let mut time = 100;
    let row = |_| {
        time += random.i64(0..8);
        let at = time - random.i64(0..=DISORDER);
        (at, json!({ "at": at, "k": random.u64(..KEYS), "j": random.u64(..KEYS) }))
    };
    plain(name, (0..30).map(row).collect())
}

/// Adds an input to the stage in `text`. Gives its rows, each with its key and time.
fn read(from: &Stream, name: &str, random: &mut Rng, text: &mut String) -> Vec<(Option<u64>, i64, Value)> {
    let key = random.choice(&from.columns).unwrap();
    writeln!(text, "[[stage.input]]\nname = '{name}'\nfrom = '{}'\nkey = '{key}'", from.name).unwrap();
    from.rows
        .iter()
        .map(|(at, row)| (key.split('.').fold(row, |value, name| &value[name]).as_u64(), *at, row.clone()))
        .collect()
}

fn join(name: String, [left, right]: [&Stream; 2], random: &mut Rng, text: &mut String) -> Stream {
    let (lower, sides) = (random.i64(-15..5), random.choice(["inner", "left", "right", "full"]).unwrap());
    let (upper, has_left_time) = (lower + random.i64(0..15), random.u8(..4) == 0);
    writeln!(text, "join = {{ kind = 'interval', type = '{sides}', lower = '{lower}ms', upper = '{upper}ms' }}")
        .unwrap();
    text.push_str(if has_left_time { "row-time = 'l'\n" } else { "" });
    let (lefts, rights) = (read(left, "l", random, text), read(right, "r", random, text));
    let matches = |l: &(Option<u64>, i64, Value), r: &(Option<u64>, i64, Value)| {
        l.0.is_some() && l.0 == r.0 && (lower..=upper).contains(&(r.1 - l.1))
    };
    let mut rows = Vec::new();
    for l in &lefts {
        let partners = Vec::from_iter(rights.iter().filter(|r| matches(l, r)));
        rows.extend(
            partners.iter().map(|r| (if has_left_time { l.1 } else { l.1.max(r.1) }, json!({ "l": l.2, "r": r.2 }))),
        );
        rows.extend(
            (partners.is_empty() && ["left", "full"].contains(&sides)).then(|| (l.1, json!({ "l": l.2, "r": null }))),
        );
    }
    let lonely = rights.iter().filter(|r| ["right", "full"].contains(&sides) && !lefts.iter().any(|l| matches(l, r)));
    rows.extend(lonely.map(|r| (r.1, json!({ "l": null, "r": r.2 }))));
    let within =
        |side: &'static str, of: &Stream| Vec::from_iter(of.columns.iter().map(|path| format!("{side}.{path}")));
    Stream { name, rows, columns: [within("l", left), within("r", right)].concat() }
}

fn last_of_window(at: i64) -> i64 {
    at / WINDOW * WINDOW + WINDOW - 1
}

fn counted(key: u64, last: i64, count: u64) -> Value {
    json!({ "k": key, "j": count % KEYS, "last": last, "count": count })
}

fn count(name: String, from: &Stream, random: &mut Rng, text: &mut String) -> Stream {
    text.push_str("plugin = {}\n");
    let mut counts = BTreeMap::new();
    for (key, at, _) in read(from, "rows", random, text) {
        key.inspect(|key| *counts.entry((*key, last_of_window(at))).or_default() += 1);
    }
    plain(name, counts.into_iter().map(|((key, last), count)| (last, counted(key, last, count))).collect())
}

/// A record behind the watermark would make a second row for its window.
struct CountPerWindow;

impl CountPerWindow {
    fn so_far(call: &mut Call<'_>, last: Timestamp) -> CallResult<u64> {
        Ok(call
            .map_get("counts", &last.0.to_be_bytes())?
            .map_or(0, |count| u64::from_be_bytes(count.try_into().unwrap())))
    }
}

impl Rule for CountPerWindow {
    fn on_record(&mut self, call: &mut Call<'_>, record: &Record<'_>) -> CallResult {
        let last = Timestamp(last_of_window(record.at.0));
        let count = Self::so_far(call, last)? + 1;
        call.map_put("counts", &last.0.to_be_bytes(), &count.to_be_bytes(), None)?;
        Ok(call.set_timer(TimeDomain::EventTime, last)?)
    }

    fn on_timer(&mut self, call: &mut Call<'_>, timer: &Timer) -> CallResult {
        let key = str::from_utf8(call.key()).unwrap().parse().unwrap();
        let row = counted(key, timer.at.0, Self::so_far(call, timer.at)?).to_string();
        call.map_remove("counts", &timer.at.0.to_be_bytes())?;
        call.emit(Row { key: None, ..Row::new(MAIN, &[], row.as_bytes()) })
    }
}

fn generate(seed: u64) -> (Workload, Stream) {
    let (random, mut stages) = (&mut Rng::with_seed(seed), String::new());
    let mut streams = Vec::from_iter((0..2).map(|number| source(format!("t{number}"), random)));
    for number in 0..random.usize(2..=4) {
        let (name, delivery) = (format!("s{number}"), random.choice(["arrival", "event-time"]).unwrap());
        writeln!(stages, "[[stage]]\nname = '{name}'\ndelivery = '{delivery}'").unwrap();
        let mut from = [streams.last().unwrap(), random.choice(&streams).unwrap()];
        from.rotate_left(random.usize(..2));
        streams.push(match random.u8(..3) {
            0 => count(name, streams.last().unwrap(), random, &mut stages),
            _ => join(name, from, random, &mut stages),
        });
    }
    let (mut job_file, mut partitions) = (String::new(), Vec::new());
    for Stream { name, rows, .. } in streams[..2].iter().filter(|source| stages.contains(&format!("'{}'", source.name)))
    {
        writeln!(
            job_file,
            "[[input]]\nname = '{name}'\nfile = '{name}.jsonl'\ntimestamp = 'at'\nout-of-order = '{DISORDER}ms'"
        )
        .unwrap();
        let id = PartitionId { input: InputId(partitions.len() as u16), number: 0 };
        partitions.push((id, rows.iter().map(|(_, row)| row.to_string()).collect()));
    }
    let (job_file, shards) = (job_file + &stages, &[1, 3, 16]);
    (
        Workload { seed, job_file, shards, partitions, may_overtake: true, plugin: || Box::new(CountPerWindow) },
        streams.pop().unwrap(),
    )
}

pub fn check(seed: u64, run: &mut dyn FnMut(&Workload) -> Lines) {
    let (workload, expected) = generate(seed);
    let (mut lines, about) = (run(&workload), format!("seed {seed}\n{}", workload.job_file));
    assert!(
        lines[LATE].is_empty() && lines[DEAD_LETTER].iter().all(|line| line.contains("no key")),
        "{lines:?}: {about}"
    );
    let (mut found, mut expected) =
        (lines.remove(MAIN).unwrap(), Vec::from_iter(expected.rows.iter().map(|(_, row)| row.to_string())));
    found.sort();
    expected.sort();
    assert_eq!(found, expected, "{about}");
}
