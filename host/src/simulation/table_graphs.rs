//! Random graphs of joins and counts over changing tables, against the same query on the tables' last rows.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{Lines, Workload};
use crate::model::{DEAD_LETTER, InputId, LATE, MAIN, PartitionId, Payload, Record, Row, Timer};
use crate::shard::{Call, CallResult, Rule};
use crate::state::Direction;

const TABLES: usize = 3;
const IDS: u8 = 6;

/// A table or a stage, with its rows once every change has been made.
#[derive(Clone)]
struct Relation {
    name: String,
    rows: Vec<Value>,
    /// The paths of the numbers that it can be keyed by.
    columns: Vec<String>,
    /// Those that tell its rows apart.
    unique: Vec<String>,
    /// If it has exactly one row for each row of a table: the ids that the table ever lost.
    ever_deleted: Option<BTreeSet<u8>>,
    /// What `from` needs beside the name.
    options: &'static str,
}

fn field<'a>(row: &'a Value, path: &str) -> &'a Value {
    path.split('.').fold(row, |value, name| &value[name])
}

/// Gives the table's changes too. Their times are in no order, which must not matter.
fn table(name: String, random: &mut Rng) -> (Relation, Vec<String>) {
    let (mut rows, mut lines, mut ever_deleted) = (BTreeMap::new(), Vec::new(), BTreeSet::new());
    for step in 0..random.i64(0..40) {
        let (id, source) = (random.u8(..IDS), json!({ "ts_ms": step * 3 + random.i64(0..20) }));
        let mut reference = || Some(random.u8(..IDS + 1)).filter(|id| *id < IDS);
        let row = json!({ "id": id, "k": reference(), "j": reference(), "v": random.u8(..3) });
        lines.push(if random.u8(..5) == 0 {
            rows.remove(&id);
            ever_deleted.insert(id);
            json!({ "op": "d", "before": { "id": id }, "source": source })
        } else {
            let op = if rows.insert(id, row.clone()).is_some() { "u" } else { "c" };
            json!({ "op": op, "after": row, "source": source })
        });
    }
    let (columns, unique) = (["id", "k", "j"].map(String::from).into(), vec!["id".to_owned()]);
    let relation = Relation {
        name,
        rows: rows.into_values().collect(),
        columns,
        unique,
        ever_deleted: Some(ever_deleted),
        options: "",
    };
    (relation, lines.iter().map(Value::to_string).collect())
}

/// Adds an input to the stage in `text`. Gives its rows, each with its key, and whether those are unique.
fn read(from: &mut Relation, name: &str, random: &mut Rng, text: &mut String) -> (Vec<(Value, Value)>, bool) {
    let key = if random.bool() { from.unique[0].clone() } else { random.choice(&from.columns).unwrap().clone() };
    write!(text, "[[stage.input]]\nname = '{name}'\nfrom = '{}'\nkey = '{key}'\n{}\n", from.name, from.options)
        .unwrap();
    if from.columns.contains(&"id".to_owned()) && random.u8(..4) == 0 {
        text.push_str("types = { v = 'INT' }\nwhere = 'v <> 1'\n");
        from.rows.retain(|row| row["v"] != 1);
        from.ever_deleted = None;
    }
    (from.rows.iter().map(|row| (field(row, &key).clone(), row.clone())).collect(), from.unique == [key])
}

fn join(name: String, [mut left, mut right]: [Relation; 2], random: &mut Rng, text: &mut String) -> Relation {
    let (kind, sides) = random
        .choice([
            ("regular", "inner"),
            ("regular", "left"),
            ("regular", "right"),
            ("regular", "full"),
            ("latest", "inner"),
            ("latest", "left"),
        ])
        .unwrap();
    writeln!(text, "join = {{ kind = '{kind}', type = '{sides}' }}").unwrap();
    let [(lefts, _), (rights, right_is_unique)] = [(&mut left, "l"), (&mut right, "r")].map(|(from, name)| {
        let read = read(from, name, random, text);
        text.push_str("keep-keyless = true\n");
        read
    });
    let matches = |a: &Value, b: &Value| a == b && !a.is_null();
    let mut rows = Vec::new();
    for (key, row) in &lefts {
        let partners = Vec::from_iter(rights.iter().filter(|(other, _)| matches(key, other)));
        rows.extend(partners.iter().map(|(_, partner)| json!({ "l": row, "r": partner })));
        rows.extend((partners.is_empty() && ["left", "full"].contains(&sides)).then(|| json!({ "l": row, "r": null })));
    }
    let lonely = rights.iter().filter(|(key, _)| !lefts.iter().any(|(other, _)| matches(key, other)));
    rows.extend(lonely.filter(|_| ["right", "full"].contains(&sides)).map(|(_, row)| json!({ "l": null, "r": row })));

    let within = |side: &str, paths: &[String]| Vec::from_iter(paths.iter().map(|path| format!("{side}.{path}")));
    let follows_left = right_is_unique && ["inner", "left"].contains(&sides);
    Relation {
        name,
        rows,
        columns: [within("l", &left.columns), within("r", &right.columns)].concat(),
        unique: [within("l", &left.unique), if follows_left { Vec::new() } else { within("r", &right.unique) }]
            .concat(),
        ever_deleted: left.ever_deleted.filter(|_| follows_left && sides == "left"),
        options: "",
    }
}

fn counted(key: u64, count: u64) -> Value {
    json!({ "id": key, "k": count % u64::from(IDS), "j": key / 2, "v": count })
}

fn count(name: String, mut from: Relation, random: &mut Rng, text: &mut String) -> Relation {
    text.push_str("plugin = {}\n");
    let mut counts = BTreeMap::new();
    for key in read(&mut from, "rows", random, text).0.iter().filter_map(|(key, _)| key.as_u64()) {
        *counts.entry(key).or_default() += 1;
    }
    let rows = counts.into_iter().map(|(key, count)| counted(key, count)).collect();
    let (columns, unique) = (["id", "k", "j"].map(String::from).into(), vec!["id".to_owned()]);
    Relation { name, rows, columns, unique, ever_deleted: None, options: "format = 'upsert'" }
}

/// Emits the number of each key's rows, and a tombstone for none.
struct CountRows;

impl Rule for CountRows {
    fn on_record(&mut self, call: &mut Call<'_>, record: &Record<'_>) -> CallResult {
        match record.value {
            Some(_) => call.map_put("rows", record.id, &[], None)?,
            None => call.map_remove("rows", record.id)?,
        }
        let mut count = 0;
        call.map_scan("rows", (&[], None), Direction::Ascending, &mut |_, _| {
            count += 1;
            true
        })?;
        let row = counted(str::from_utf8(record.key).unwrap().parse().unwrap(), count).to_string();
        let payload = if count > 0 { Payload::Value(row.as_bytes()) } else { Payload::Retraction(None) };
        call.emit(Row { output: MAIN, key: None, payload, headers: &[] })
    }

    fn on_timer(&mut self, _: &mut Call<'_>, _: &Timer) -> CallResult {
        unreachable!("it sets none")
    }
}

/// The last stage is a join, and its output is keyed by the columns that tell its rows apart.
fn generate(seed: u64) -> (Workload, Relation) {
    let (random, mut stages) = (&mut Rng::with_seed(seed), String::new());
    let (mut relations, changes): (Vec<_>, Vec<_>) =
        (0..TABLES).map(|number| table(format!("t{number}"), random)).unzip();
    let last = random.usize(..4);
    for number in 0..=last {
        let name = format!("s{number}");
        writeln!(stages, "[[stage]]\nname = '{name}'").unwrap();
        let mut from = [relations.last().unwrap().clone(), random.choice(&relations).unwrap().clone()];
        from.rotate_left(usize::from(random.u8(..4) == 0));
        relations.push(match number < last && random.u8(..4) == 0 {
            true => count(name, from[0].clone(), random, &mut stages),
            false => join(name, from, random, &mut stages),
        });
    }
    let (mut job_file, mut partitions, result) = (String::new(), Vec::new(), relations.pop().unwrap());
    for (number, lines) in
        changes.into_iter().enumerate().filter(|(number, _)| stages.contains(&format!("'t{number}'")))
    {
        writeln!(job_file, "[[input]]\nname = 't{number}'\nfile = 't{number}.jsonl'\nformat = 'debezium'\nid = 'id'")
            .unwrap();
        partitions.push((PartitionId { input: InputId(partitions.len() as u16), number: 0 }, lines));
    }
    write!(job_file, "{stages}[[output]]\nname = 'main'\nkey = {:?}", result.unique).unwrap();
    (
        Workload {
            seed,
            job_file,
            shards: &[1, 3, 16],
            partitions,
            may_overtake: true,
            plugin: || Box::new(CountRows),
        },
        result,
    )
}

pub fn check(seed: u64, run: &mut dyn FnMut(&Workload) -> Lines) {
    let (workload, expected) = generate(seed);
    let (lines, about) = (run(&workload), format!("seed {seed}\n{}", workload.job_file));
    let key_of = |row: &Value| Value::from_iter(expected.unique.iter().map(|path| (path, field(row, path).clone())));
    let mut table = BTreeMap::new();
    for line in &lines[MAIN] {
        let row: Value = serde_json::from_str(line).unwrap();
        let Some(key) = row["mortise-retract"]["key"].as_str() else {
            assert_ne!(table.insert(key_of(&row).to_string(), row.clone()), Some(row), "written again: {about}");
            continue;
        };
        let gone = table.remove(key).unwrap_or_else(|| panic!("a tombstone for {key}, which has no row: {about}"));
        let id = field(&gone, &expected.unique[0]).as_u64().unwrap_or_default() as u8;
        assert!(
            expected.ever_deleted.as_ref().is_none_or(|ids| ids.contains(&id)),
            "a tombstone for {key}, which never went: {about}"
        );
    }
    assert_eq!(table, expected.rows.iter().map(|row| (key_of(row).to_string(), row.clone())).collect(), "{about}");
    assert!(
        lines[LATE].is_empty() && lines[DEAD_LETTER].iter().all(|line| line.contains("no key")),
        "{lines:?}: {about}"
    );
}
