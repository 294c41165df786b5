//! The input is a CSV file. Its rows must be those that the csv crate reads, wherever reading starts.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::plan;
use crate::files;
use crate::job::{Origin, Plan};
use crate::model::{InputId, Poll, Position};

const RECORD_BYTES: usize = 200;
const COLUMNS: [&str; 3] = ["id", "ts", "note"];
const BOM: char = '\u{feff}';

static WITH_HEADER: LazyLock<Plan> = LazyLock::new(|| plan_with(""));
static WITH_COLUMNS: LazyLock<Plan> = LazyLock::new(|| plan_with(&format!("columns = {COLUMNS:?}")));

fn plan_with(option: &str) -> Plan {
    let input = "name = 'a'\nfile = 'a.csv'\nkey = 'id'\ntimestamp = 'ts'";
    plan(&format!("limits.record-size = {RECORD_BYTES}\n[[input]]\n{input}\n{option}"))
}

#[derive(Debug, PartialEq)]
struct Row {
    line: u64,
    /// Its bytes and its JSON, unless it is a dead letter.
    read: Option<(Vec<u8>, Value)>,
    end: Position,
}

pub fn run(content: &[u8]) {
    if let Some(rows) = read(&WITH_HEADER, content, None) {
        for done in [1, rows.len() / 2].into_iter().filter(|done| (1..=rows.len()).contains(done)) {
            let rest = read(&WITH_HEADER, content, Some(rows[done - 1].end));
            assert_eq!(rest.as_deref(), Some(&rows[done..]), "other rows follow after a restart");
        }
    }
    for (bytes, row) in read(&WITH_COLUMNS, content, None).into_iter().flatten().filter_map(|row| row.read) {
        // After an empty line, the crate takes nothing for a byte order mark.
        let expected = Vec::from_iter(cells(&[b"\n", &bytes[..]].concat()).iter().map(as_json));
        assert_eq!(expected, [row], "the crate reads other cells");
    }
    reads_what_the_crate_writes(cells(content));
}

fn reads_what_the_crate_writes(mut rows: Vec<[String; 3]>) {
    let fits = |row: &[String; 3]| row.concat().len() * 2 + 10 < RECORD_BYTES;
    rows.retain(|row| fits(row) && !row[0].starts_with(BOM) && !row.concat().trim().is_empty());
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(COLUMNS).unwrap();
    rows.iter().for_each(|row| writer.write_record(row).unwrap());
    let read = read(&WITH_HEADER, &writer.into_inner().unwrap(), None).expect("a written file is refused");
    let read = Vec::from_iter(read.into_iter().map(|row| row.read.map(|(_, json)| json)));
    assert_eq!(read, Vec::from_iter(rows.iter().map(as_json).map(Some)), "other rows than were written");
}

/// The first three of each row.
fn cells(content: &[u8]) -> Vec<[String; 3]> {
    let mut builder = csv::ReaderBuilder::new();
    builder.has_headers(false).flexible(true).terminator(csv::Terminator::Any(b'\n'));
    let first = |row: csv::ByteRecord| [0, 1, 2].map(|at| String::from_utf8_lossy(row.get(at).unwrap_or(b"")).into());
    builder.from_reader(content).into_byte_records().flatten().map(first).collect()
}

fn as_json(cells: &[String; 3]) -> Value {
    COLUMNS.into_iter().zip(cells).map(|(name, cell)| (name, json!((!cell.is_empty()).then_some(cell)))).collect()
}

/// None if the file is refused as a whole.
fn read(plan: &Plan, content: &[u8], from: Option<Position>) -> Option<Vec<Row>> {
    let (file, mut input, mut rows) = (tempfile::NamedTempFile::new().unwrap(), plan.inputs[0].clone(), Vec::new());
    std::io::Write::write_all(&mut file.as_file(), content).unwrap();
    input.origin = Origin::File(file.path().to_owned());
    let mut partition = files::open(InputId(0), &input, &plan.limits, from).ok()?;
    loop {
        let mut delivered = None;
        let poll = partition.poll(&mut |message| {
            let json = || serde_json::from_slice(message.payload.unwrap()).unwrap();
            delivered = Some((message.offset, message.original.map(|bytes| (bytes.to_vec(), json()))));
        });
        let Some((line, read)) = delivered else {
            assert_eq!(poll.unwrap(), Poll::Ended);
            return Some(rows);
        };
        rows.push(Row { line, read, end: partition.position().unwrap() });
    }
}
