//! Debezium's messages: whole, or flattened by its `ExtractNewRecordState`.

use std::borrow::Cow;

use super::{Change, Message, Source, SourceFields, mongo};
use crate::format::key::Members;
use crate::format::scan::{Field, Scanner};
use crate::job::Input;
use crate::model::Limits;

pub struct Debezium {
    scanner: Scanner,
    source: SourceFields,
    flattened: Flattened,
    op: Field,
    before: Field,
    after: Field,
    snapshot: Field,
    connector: Field,
}

impl Debezium {
    pub fn new(input: &Input, limits: &Limits) -> Self {
        let mut scanner = Scanner::new(limits.json_depth);
        let names: [&[&str]; 3] = [&["source.db"], &["source.schema"], &["source.table", "source.collection"]];
        let source = SourceFields::new(input, &["source.ts_ms", "ts_ms"], names, &mut scanner);
        let [op, before, after] = ["op", "before", "after"].map(|name| scanner.want(&[name]));
        let [snapshot, connector] = ["snapshot", "connector"].map(|name| scanner.want(&["source", name]));
        Self { scanner, source, flattened: Flattened::new(input, limits), op, before, after, snapshot, connector }
    }

    pub fn read<'a>(&'a mut self, json: &'a [u8]) -> Result<Message<'a>, String> {
        let envelope = self.scanner.scan(json)?;
        let row = |field| {
            envelope
                .get(field)
                .map(|row| if row.starts_with(b"\"") { mongo::document(row).map(Cow::from) } else { Ok(row.into()) })
                .transpose()
        };
        let is_document = envelope.get(&self.connector) == Some(br#""mongodb""#);
        let change = Change { before: row(&self.before)?, is_document, ..Change::default() };
        let change = match envelope.get(&self.op) {
            Some(op @ (br#""c""# | br#""u""# | br#""r""#)) => {
                let lacking = match is_document {
                    true => {
                        "the change has no document; set the connector's `capture.mode` to change_streams_update_full"
                    }
                    false => "the Debezium change has no `after` row",
                };
                let flagged = matches!(envelope.get(&self.snapshot), Some(b"true" | br#""true""# | br#""last""#));
                let after = Some(row(&self.after)?.ok_or(lacking)?);
                Some(Change { after, is_update: op == br#""u""#, snapshot: flagged || op == br#""r""#, ..change })
            }
            Some(br#""d""#) => Some(change),
            Some(br#""t""#) => Some(Change { truncates: true, ..Change::default() }),
            Some(br#""m""#) => None,
            Some(_) => return Err("the Debezium `op` is none of c, u, d and r".into()),
            None if is_notice(json) => return Ok(Message::default()),
            None => {
                let cause = "not a Debezium change, as it has no `op`; for bare rows, set `format = \"upsert\"`";
                return self.flattened.read(json)?.ok_or_else(|| cause.into());
            }
        };
        Ok((self.source.read(envelope), Vec::from_iter(change)))
    }
}

/// A heartbeat, a schema change or a transaction's boundary.
fn is_notice(json: &[u8]) -> bool {
    let members = serde_json::from_slice(json).map_or(Vec::new(), |Members(members)| members);
    let has = |wanted: &str| members.iter().any(|(name, _)| name == wanted);
    (has("ts_ms") && members.len() == 1) || has("ddl") || has("tableChanges") || has("data_collections")
}

pub struct Flattened {
    scanner: Scanner,
    source: SourceFields,
    deleted: Field,
    op: Field,
}

impl Flattened {
    pub fn new(input: &Input, limits: &Limits) -> Self {
        let mut scanner = Scanner::new(limits.json_depth);
        let source = SourceFields::new(
            input,
            &["__source_ts_ms", "__ts_ms"],
            [&["__db"], &["__schema"], &["__table"]],
            &mut scanner,
        );
        let [deleted, op] = ["__deleted", "__op"].map(|name| scanner.want(&[name]));
        Self { scanner, source, deleted, op }
    }

    /// Nothing for a row that has no `__deleted`.
    pub fn read<'a>(&'a mut self, json: &'a [u8]) -> Result<Option<Message<'a>>, String> {
        if memchr::memmem::find(json, b"\"__deleted\"").is_none() {
            return Ok(None);
        }
        let row = self.scanner.scan(json)?;
        let change = match (row.get(&self.deleted), row.get(&self.op)) {
            (None, _) => return Ok(None),
            (Some(b"true" | br#""true""#), _) => Change { before: Some(json.into()), ..Change::default() },
            (_, op) => {
                let (is_update, snapshot) = (matches!(op, None | Some(br#""u""#)), op == Some(br#""r""#));
                Change { after: Some(json.into()), is_update, snapshot, ..Change::default() }
            }
        };
        let Source { at, names, .. } = self.source.read(row);
        Ok(Some((Source { at, names, ..Source::default() }, vec![change])))
    }
}
