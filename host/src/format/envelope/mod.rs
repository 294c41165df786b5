//! The messages of Debezium, Canal and Maxwell, as changes to rows.

mod binlog;
mod debezium;
mod mongo;

use std::borrow::Cow;

pub use binlog::{Canal, Maxwell};
pub use debezium::{Debezium, Flattened};
pub use mongo::key_row as mongo_key_row;

use super::key;
use super::scan::{Field, Found, Scanner};
use super::times::whole_number;
use crate::job::{FieldPath, Input, Selector, TimeSource};
use crate::model::Timestamp;

/// An insert has only `after`, and a delete has none.
#[derive(Clone, Default)]
pub struct Change<'a> {
    pub before: Option<Cow<'a, [u8]>>,
    pub after: Option<Cow<'a, [u8]>>,
    pub is_update: bool,
    pub snapshot: bool,
    /// Every row of the table goes.
    pub truncates: bool,
    /// The Kafka key names a MongoDB document.
    pub is_document: bool,
}

/// What a message says of all its changes.
#[derive(Default)]
pub struct Source<'a> {
    /// When the database made them.
    pub at: Option<Timestamp>,
    /// Its database, schema and table.
    pub names: [Option<Cow<'a, [u8]>>; 3],
    /// The input's timestamp, version and id fields where the envelope has them, such as `source.lsn`.
    pub time: Option<&'a [u8]>,
    pub version: Vec<Option<&'a [u8]>>,
    pub id: Vec<Option<&'a [u8]>>,
}

pub type Message<'a> = (Source<'a>, Vec<Change<'a>>);

/// Where an envelope keeps its [`Source`].
struct SourceFields {
    times: Vec<Field>,
    /// Each with the other spellings that it has.
    names: [Vec<Field>; 3],
    time: Option<Field>,
    version: Vec<Field>,
    id: Vec<Option<Field>>,
}

impl SourceFields {
    fn new(input: &Input, times: &[&str], names: [&[&str]; 3], scanner: &mut Scanner) -> Self {
        let mut all =
            |paths: &[&str]| Vec::from_iter(paths.iter().map(|path| scanner.want(&Vec::from_iter(path.split('.')))));
        let (times, names) = (all(times), names.map(all));
        // Canal's envelope has an `id` of its own, which is no row's.
        let is_outer = |path: &&FieldPath| {
            matches!(&path[..], [first, _, ..] if first == "source") || ["database", "table"].contains(&&*path[0])
        };
        let id = if let Some(Selector::Fields(paths)) = &input.id { &paths[..] } else { &[] };
        Self {
            times,
            names,
            time: if let TimeSource::Field(path) = &input.time { Some(scanner.want(path)) } else { None },
            version: input.version.iter().flatten().map(|path| scanner.want(path)).collect(),
            id: id.iter().map(|path| Some(path).filter(is_outer).map(|path| scanner.want(path))).collect(),
        }
    }

    fn read<'a>(&self, envelope: Found<'a>) -> Source<'a> {
        let get = |field: &Field| envelope.get(field);
        let has_id = self.id.iter().any(Option::is_some);
        Source {
            at: self.times.iter().find_map(|field| whole_number(get(field)?)).map(Timestamp),
            names: self.names.each_ref().map(|spellings| spellings.iter().find_map(get).and_then(key::text)),
            time: self.time.as_ref().and_then(get),
            version: self.version.iter().map(get).collect(),
            id: self.id.iter().filter(|_| has_id).map(|field| field.as_ref().and_then(get)).collect(),
        }
    }
}
