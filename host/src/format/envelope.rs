//! The messages of Debezium and Canal, as changes to rows.

use std::borrow::Cow;

use serde::Serializer;
use serde_json::value::RawValue;

use super::key::Members;
use super::scan::{Field, Found, Scanner};
use super::times::whole_number;
use crate::job::{Input, TimeSource};
use crate::model::{Limits, Timestamp};

const TRUNCATED: &str = "the table was truncated, and the stream does not name the rows that went: the job keeps them";

/// An insert has only `after`, and a delete has none.
#[derive(Clone, Default)]
pub struct Change<'a> {
    pub before: Option<Cow<'a, [u8]>>,
    pub after: Option<&'a [u8]>,
    pub is_update: bool,
    pub snapshot: bool,
    /// When the database made the change.
    pub at: Option<Timestamp>,
    /// The input's timestamp and version fields where the envelope has them, such as `source.lsn`.
    pub outer_time: Option<&'a [u8]>,
    pub outer_version: Option<&'a [u8]>,
}

/// The fields of an envelope that any of its changes may need.
struct Common {
    times: [Field; 2],
    outer_time: Option<Field>,
    outer_version: Option<Field>,
}

impl Common {
    fn new(input: &Input, times: [&[&str]; 2], scanner: &mut Scanner) -> Self {
        Self {
            times: times.map(|path| scanner.want(path)),
            outer_time: if let TimeSource::Field(path) = &input.time { Some(scanner.want(path)) } else { None },
            outer_version: input.version.as_ref().map(|path| scanner.want(path)),
        }
    }

    fn change<'a>(&self, envelope: Found<'a>) -> Change<'a> {
        Change {
            at: self.times.iter().find_map(|field| whole_number(envelope.get(field)?)).map(Timestamp),
            outer_time: self.outer_time.as_ref().and_then(|field| envelope.get(field)),
            outer_version: self.outer_version.as_ref().and_then(|field| envelope.get(field)),
            ..Change::default()
        }
    }
}

pub struct Debezium {
    scanner: Scanner,
    common: Common,
    op: Field,
    before: Field,
    after: Field,
    snapshot: Field,
}

impl Debezium {
    pub fn new(input: &Input, limits: &Limits) -> Self {
        let mut scanner = Scanner::new(limits.json_depth);
        let common = Common::new(input, [&["source", "ts_ms"], &["ts_ms"]], &mut scanner);
        let [op, before, after] = ["op", "before", "after"].map(|name| scanner.want(&[name]));
        Self { snapshot: scanner.want(&["source", "snapshot"]), scanner, common, op, before, after }
    }

    pub fn change<'a>(&'a mut self, json: &'a [u8]) -> Result<Option<Change<'a>>, String> {
        let envelope = self.scanner.scan(json)?;
        let change = Change { before: envelope.get(&self.before).map(Cow::from), ..self.common.change(envelope) };
        match envelope.get(&self.op) {
            Some(op @ (br#""c""# | br#""u""# | br#""r""#)) => {
                let after = envelope.get(&self.after).ok_or("the Debezium change has no `after` row")?;
                let flagged = matches!(envelope.get(&self.snapshot), Some(b"true" | br#""true""# | br#""last""#));
                Ok(Some(Change {
                    after: Some(after),
                    is_update: op == br#""u""#,
                    snapshot: flagged || op == br#""r""#,
                    ..change
                }))
            }
            Some(br#""d""#) => Ok(Some(change)),
            Some(br#""t""#) => Err(TRUNCATED.into()),
            Some(br#""m""#) => Ok(None),
            Some(_) => Err("the Debezium `op` is none of c, u, d and r".into()),
            None if is_notice(json) => Ok(None),
            None => Err("not a Debezium change, as it has no `op`; for bare rows, set `format = \"upsert\"`".into()),
        }
    }
}

/// A heartbeat, a schema change or a transaction's boundary.
fn is_notice(json: &[u8]) -> bool {
    let members = serde_json::from_slice(json).map_or(Vec::new(), |Members(members)| members);
    let has = |wanted: &str| members.iter().any(|(name, _)| name == wanted);
    (has("ts_ms") && members.len() == 1) || has("ddl") || has("tableChanges") || has("data_collections")
}

pub struct Canal {
    scanner: Scanner,
    common: Common,
    kind: Field,
    data: Field,
    old: Field,
    is_ddl: Field,
}

impl Canal {
    pub fn new(input: &Input, limits: &Limits) -> Self {
        let mut scanner = Scanner::new(limits.json_depth);
        let common = Common::new(input, [&["es"], &["ts"]], &mut scanner);
        let [kind, data, old, is_ddl] = ["type", "data", "old", "isDdl"].map(|name| scanner.want(&[name]));
        Self { scanner, common, kind, data, old, is_ddl }
    }

    pub fn changes<'a>(&'a mut self, json: &'a [u8]) -> Result<Vec<Change<'a>>, String> {
        let envelope = self.scanner.scan(json)?;
        let base = self.common.change(envelope);
        let rows = || {
            let rows = envelope.get(&self.data).and_then(|data| serde_json::from_slice::<Vec<&RawValue>>(data).ok());
            rows.map(|rows| rows.into_iter().map(|row| row.get().as_bytes()))
                .ok_or("the Canal change has no list of rows in `data`")
        };
        match envelope.get(&self.kind) {
            Some(kind @ (br#""INSERT""# | br#""INIT""#)) => {
                let snapshot = kind == br#""INIT""#;
                Ok(rows()?.map(|row| Change { after: Some(row), snapshot, ..base.clone() }).collect())
            }
            Some(br#""UPDATE""#) => {
                let old: Vec<Option<Members>> = serde_json::from_slice(envelope.get(&self.old).unwrap_or(b"[]"))
                    .map_err(|_| "the Canal change's `old` is not a list of objects")?;
                let update = |(index, row)| {
                    let before = old.get(index).and_then(|old: &Option<_>| restore(row, old.as_ref()?));
                    Change { before: before.map(Cow::from), after: Some(row), is_update: true, ..base.clone() }
                };
                Ok(rows()?.enumerate().map(update).collect())
            }
            Some(br#""DELETE""#) => {
                Ok(rows()?.map(|row| Change { before: Some(row.into()), ..base.clone() }).collect())
            }
            Some(br#""TRUNCATE""#) => Err(TRUNCATED.into()),
            Some(_) if envelope.get(&self.is_ddl) == Some(b"true") => Ok(Vec::new()),
            Some(br#""QUERY""# | br#""MHEARTBEAT""# | br#""TIDB_WATERMARK""#) => Ok(Vec::new()),
            _ => Err("not a Canal change: its `type` is none of INSERT, UPDATE and DELETE".into()),
        }
    }
}

/// The row as it was. Canal lists only the columns that changed.
fn restore(row: &[u8], Members(old): &Members<'_>) -> Option<Vec<u8>> {
    let Members(columns) = serde_json::from_slice(row).ok()?;
    let old: foldhash::HashMap<_, _> = old.iter().map(|(name, value)| (name, value)).collect();
    let columns = columns.iter().map(|(name, value)| (name, old.get(name).copied().unwrap_or(value)));
    let mut json = Vec::new();
    serde_json::Serializer::new(&mut json).collect_map(columns).ok()?;
    Some(json)
}
