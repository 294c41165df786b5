//! The messages of Canal and Maxwell, which both read MySQL's binary log.

use std::borrow::Cow;

use serde::Serializer;
use serde_json::value::RawValue;

use super::{Change, Message, SourceFields};
use crate::format::key::Members;
use crate::format::scan::{Field, Scanner};
use crate::job::Input;
use crate::model::{Limits, Timestamp};

struct Fields {
    scanner: Scanner,
    source: SourceFields,
    kind: Field,
    data: Field,
    old: Field,
    is_ddl: Field,
}

impl Fields {
    fn new(input: &Input, limits: &Limits, times: &[&str]) -> Self {
        let mut scanner = Scanner::new(limits.json_depth);
        let source = SourceFields::new(input, times, [&["database"], &[], &["table"]], &mut scanner);
        let [kind, data, old, is_ddl] = ["type", "data", "old", "isDdl"].map(|name| scanner.want(&[name]));
        Self { scanner, source, kind, data, old, is_ddl }
    }
}

fn insert(row: &[u8], snapshot: bool) -> Change<'_> {
    Change { after: Some(row.into()), snapshot, ..Change::default() }
}

fn update<'a>(row: &'a [u8], old: Option<&Members<'_>>) -> Change<'a> {
    Change { before: old.and_then(|old| restore(row, old)).map(Cow::from), is_update: true, ..insert(row, false) }
}

fn delete(row: &[u8]) -> Change<'_> {
    Change { before: Some(row.into()), ..Change::default() }
}

/// The row as it was. Only the columns that changed are listed.
fn restore(row: &[u8], Members(old): &Members<'_>) -> Option<Vec<u8>> {
    let Members(columns) = serde_json::from_slice(row).ok()?;
    let old: foldhash::HashMap<_, _> = old.iter().map(|(name, value)| (name, value)).collect();
    let columns = columns.iter().map(|(name, value)| (name, old.get(name).copied().unwrap_or(value)));
    let mut json = Vec::new();
    serde_json::Serializer::new(&mut json).collect_map(columns).ok()?;
    Some(json)
}

pub struct Canal(Fields);

impl Canal {
    pub fn new(input: &Input, limits: &Limits) -> Self {
        Self(Fields::new(input, limits, &["es", "ts"]))
    }

    pub fn read<'a>(&'a mut self, json: &'a [u8]) -> Result<Message<'a>, String> {
        let Fields { scanner, source, kind, data, old, is_ddl } = &mut self.0;
        let envelope = scanner.scan(json)?;
        let rows = || {
            let rows = envelope.get(data).and_then(|data| serde_json::from_slice::<Vec<&RawValue>>(data).ok());
            rows.map(|rows| rows.into_iter().map(|row| row.get().as_bytes()))
                .ok_or("the Canal change has no list of rows in `data`")
        };
        let changes = match envelope.get(kind) {
            Some(kind @ (br#""INSERT""# | br#""INIT""#)) => {
                rows()?.map(|row| insert(row, kind == br#""INIT""#)).collect()
            }
            Some(br#""UPDATE""#) => {
                let old: Vec<Option<Members>> = serde_json::from_slice(envelope.get(old).unwrap_or(b"[]"))
                    .map_err(|_| "the Canal change's `old` is not a list of objects")?;
                rows()?.enumerate().map(|(index, row)| update(row, old.get(index).and_then(Option::as_ref))).collect()
            }
            Some(br#""DELETE""#) => rows()?.map(delete).collect(),
            Some(br#""TRUNCATE""#) => vec![Change { truncates: true, ..Change::default() }],
            Some(_) if envelope.get(is_ddl) == Some(b"true") => return Ok(Message::default()),
            Some(br#""QUERY""# | br#""MHEARTBEAT""# | br#""TIDB_WATERMARK""#) => return Ok(Message::default()),
            _ => return Err("not a Canal change: its `type` is none of INSERT, UPDATE and DELETE".into()),
        };
        Ok((source.read(envelope), changes))
    }
}

pub struct Maxwell(Fields);

impl Maxwell {
    pub fn new(input: &Input, limits: &Limits) -> Self {
        Self(Fields::new(input, limits, &["ts"]))
    }

    pub fn read<'a>(&'a mut self, json: &'a [u8]) -> Result<Message<'a>, String> {
        let Fields { scanner, source, kind, data, old, .. } = &mut self.0;
        let envelope = scanner.scan(json)?;
        let row = envelope.get(data).ok_or("the Maxwell change has no row in `data`");
        let change = match envelope.get(kind).unwrap_or_default() {
            kind @ (br#""insert""# | br#""bootstrap-insert""#) => insert(row?, kind != br#""insert""#),
            br#""update""# => update(row?, envelope.get(old).and_then(|old| serde_json::from_slice(old).ok()).as_ref()),
            br#""delete""# => delete(row?),
            // Such as `bootstrap-start` and `table-alter`.
            kind if kind.contains(&b'-') => return Ok(Message::default()),
            _ => return Err("not a Maxwell change: its `type` is none of insert, update and delete".into()),
        };
        let mut source = source.read(envelope);
        source.at = source.at.map(|seconds| Timestamp(seconds.0.saturating_mul(1000)));
        Ok((source, vec![change]))
    }
}
