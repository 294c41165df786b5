//! Rows as Protobuf, with a message from a .proto file or made from their columns.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use prost_reflect::{DynamicMessage, FieldDescriptor, Kind, MessageDescriptor};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::{Columns, scalar};
use crate::expression::Type;
use crate::format::Members;
use crate::format::registered::protobuf::ProtoFile;
use crate::model::wire;

const TIMESTAMP: &str = "google.protobuf.Timestamp";
const WELL_KNOWN: &str = "google/protobuf/";

pub struct Message {
    pub text: String,
    descriptor: MessageDescriptor,
    /// Tells a reader which of the file's messages follows.
    indexes: Vec<u8>,
}

impl Message {
    pub fn open(path: &Path, name: Option<&str>) -> Result<Self> {
        let proto = ProtoFile::compile(path, name)?;
        if let Some(import) = proto.file.dependencies().find(|import| !import.name().starts_with(WELL_KNOWN)) {
            bail!(
                "{} imports {}, which is not registered; copy its messages into the file",
                path.display(),
                import.name()
            );
        }
        Ok(Self::new(std::fs::read_to_string(path)?.trim_start_matches('\u{feff}').to_owned(), proto))
    }

    pub fn of(name: &str, columns: &Columns) -> Result<Self> {
        let message = declaration(name, columns)?;
        let import = if message.contains(TIMESTAMP) { "import \"google/protobuf/timestamp.proto\";\n" } else { "" };
        let text = format!("syntax = \"proto3\";\npackage mortise;\n{import}{message}");
        let proto = ProtoFile::parse(&text, BTreeMap::new());
        Ok(Self::new(
            text,
            proto.context("the columns make no Protobuf message; rename them, or give a `schema` file")?,
        ))
    }

    fn new(text: String, ProtoFile { file, message }: ProtoFile) -> Self {
        let mut indexes = Vec::new();
        if let Some(index @ 1..) = file.messages().position(|own| own == message) {
            indexes.push(2);
            wire::put_number(&mut indexes, index as u64 * 2);
        } else {
            indexes.push(0);
        }
        Self { text, descriptor: message, indexes }
    }

    /// The fields that a key can be made of.
    pub fn scalar_columns(&self) -> Vec<(String, Type)> {
        let column = |field: FieldDescriptor| {
            let ty = match field.kind() {
                Kind::Bool => Type::Boolean,
                Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => Type::Integer { bits: 32 },
                Kind::String | Kind::Enum(_) | Kind::Bytes => Type::Text,
                Kind::Message(message) if message.full_name() == TIMESTAMP => scalar::FINEST,
                Kind::Message(_) | Kind::Float | Kind::Double => return None,
                _ => Type::Integer { bits: 64 },
            };
            Some((field.name().to_owned(), ty))
        };
        self.descriptor.fields().filter(|field| !field.is_list()).filter_map(column).collect()
    }

    pub fn encode(&self, row: &RawValue) -> Result<Vec<u8>> {
        let canonical = canonical(row, &Kind::Message(self.descriptor.clone()))?;
        let mut out = self.indexes.clone();
        prost::Message::encode(&DynamicMessage::deserialize(self.descriptor.clone(), canonical)?, &mut out)?;
        Ok(out)
    }
}

/// The value in Protobuf's own JSON mapping, which the library then checks.
fn canonical(json: &RawValue, kind: &Kind) -> Result<Value> {
    ensure!(!scalar::is_null(json), "it is null or missing, which Protobuf allows only for an `optional` field");
    Ok(match kind {
        Kind::Message(message) if message.full_name() == TIMESTAMP => scalar::instant(json)?.into(),
        Kind::Message(message) if message.parent_file().name().starts_with(WELL_KNOWN) => {
            serde_json::from_str(json.get())?
        }
        Kind::Message(message) => {
            let (fields, mut row) = (Vec::from_iter(message.fields()), Map::new());
            scalar::each_member(json, fields.iter().map(FieldDescriptor::name), |index, json| {
                row.extend(member(json, &fields[index])?.map(|value| (fields[index].name().to_owned(), value)));
                Ok(())
            })?;
            row.into()
        }
        Kind::Bool => scalar::boolean(json)?.into(),
        Kind::String | Kind::Bytes => {
            // A decimal comes with an exponent if it ends in zeros.
            let number = crate::model::Decimal::parse(json.get()).filter(|number| number.floor(-20).is_some());
            let has_exponent = json.get().contains("E+");
            number.filter(|_| has_exponent).map_or_else(|| scalar::text(json), |number| number.to_string()).into()
        }
        Kind::Enum(_) => serde_json::from_str(json.get())?,
        Kind::Float | Kind::Double => match scalar::float(json)? {
            number if number.is_finite() => number.into(),
            _ => scalar::text(json).into(),
        },
        Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => scalar::integer::<i32>(json)?.into(),
        Kind::Uint32 | Kind::Fixed32 => scalar::integer::<u32>(json)?.into(),
        Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 => scalar::integer::<i64>(json)?.into(),
        Kind::Uint64 | Kind::Fixed64 => scalar::integer::<u64>(json)?.into(),
    })
}

fn member(json: &RawValue, field: &FieldDescriptor) -> Result<Option<Value>> {
    let may_be_absent = field.supports_presence() && !field.is_required() || field.is_list() || field.is_map();
    Ok(Some(match field.kind() {
        _ if scalar::is_null(json) && may_be_absent => return Ok(None),
        Kind::Message(entry) if field.is_map() => {
            let (Members(entries), kind) = (scalar::parts(json, "object")?, entry.map_entry_value_field().kind());
            entries.into_iter().map(|(name, json)| Ok((name, canonical(json, &kind)?))).collect::<Result<_>>()?
        }
        kind if field.is_list() => {
            let items = scalar::parts::<Vec<&RawValue>>(json, "array")?;
            items.into_iter().map(|json| canonical(json, &kind)).collect::<Result<_>>()?
        }
        kind => canonical(json, &kind)?,
    }))
}

/// Fields are numbered in the order of the columns.
fn declaration(name: &str, columns: &Columns) -> Result<String> {
    let mut text = format!("message {name} {{\n");
    for ((column, ty), number) in columns.iter().zip(1..) {
        let is_name = column.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        ensure!(is_name, "Protobuf has no field names such as `{column}`; use letters, digits and `_`");
        let (item, nested) =
            (if let Type::Array(item) | Type::Map(item) = ty { item } else { ty }, format!("Field{number}"));
        let item = match item {
            Type::Boolean => "bool",
            Type::Integer { bits: ..=32 } => "int32",
            Type::Integer { .. } => "int64",
            Type::Float => "float",
            Type::Double => "double",
            Type::Null | Type::Text | Type::Decimal { .. } | Type::Date | Type::Time => "string",
            Type::Bytes => "bytes",
            Type::Timestamp { .. } => TIMESTAMP,
            Type::Row(members) => {
                text += &declaration(&nested, members)?;
                &nested
            }
            Type::Array(_) | Type::Map(_) => {
                bail!("Protobuf has no list of lists, as `{column}` is; put each in a ROW")
            }
        };
        text += &match ty {
            Type::Array(_) => format!("  repeated {item} {column} = {number};\n"),
            Type::Map(_) => format!("  map<string, {item}> {column} = {number};\n"),
            _ => format!("  optional {item} {column} = {number};\n"),
        };
    }
    Ok(text + "}\n")
}
