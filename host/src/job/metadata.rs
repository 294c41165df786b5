//! An input's `metadata`: facts about a record that are added to its row as fields.

use anyhow::Result;

use super::setting::Setting;
use super::{FieldPath, Format, Input, Origin, names};

const OF_RECORDS: &[(&str, MetadataField)] = &[
    ("topic", MetadataField::Topic),
    ("partition", MetadataField::Partition),
    ("offset", MetadataField::Offset),
    ("timestamp", MetadataField::Timestamp),
    ("headers", MetadataField::Headers),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MetadataField {
    Topic,
    Partition,
    Offset,
    Timestamp,
    Headers,
    /// The Kafka key, or a field of it.
    Key(FieldPath),
    Envelope(FieldPath),
}

pub(super) fn read(setting: Setting<'_>, input: &Input) -> Result<Vec<(String, MetadataField)>> {
    if input.format == Format::Raw {
        return Err(setting.error("needs fields, and raw records have none; remove it"));
    }
    let field = |own: Setting<'_>| {
        let path = own.blame(names::parse_field(own.text()?))?;
        let field = match (path[0].as_str(), &path[1..]) {
            ("envelope", rest @ [_, ..]) if input.format.has_envelope() => {
                return Ok(MetadataField::Envelope(rest.to_vec()));
            }
            ("envelope", _) => {
                return Err(own.error(
                    "must name a field of a debezium, canal or maxwell envelope, as in \"envelope.source.table\"",
                ));
            }
            ("key", _) if input.format.has_envelope() => {
                return Err(own.error("cannot come from the key, since an envelope holds the whole row; remove it"));
            }
            ("key", rest) => MetadataField::Key(rest.to_vec()),
            _ => {
                let names =
                    Vec::from_iter(OF_RECORDS.iter().map(|(name, _)| *name).chain(["key.FIELD", "envelope.FIELD"]));
                let known = OF_RECORDS.iter().find(|(name, _)| path == [*name]);
                known
                    .ok_or_else(|| own.error(format!("is no metadata; {}", names::suggest(&path[0], &names))))?
                    .1
                    .clone()
            }
        };
        if matches!(input.origin, Origin::Topic(_)) {
            Ok(field)
        } else {
            Err(own.error("applies only to a `topic`; remove it"))
        }
    };
    setting.section()?.settings().into_iter().map(|own| Ok((own.name.to_owned(), field(own)?))).collect()
}
