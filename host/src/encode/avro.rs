//! Rows as Avro, with a schema from a file or made from their columns.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use apache_avro::Schema;
use apache_avro::schema::{DecimalSchema, InnerDecimalSchema, UuidSchema};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Columns;
use super::scalar::{self, FINEST};
use crate::expression::Type;
use crate::format::Members;
use crate::format::registered::avro::WriterSchema;
use crate::model::wire;

pub struct Record {
    pub text: String,
    schema: WriterSchema,
}

impl Record {
    pub fn open(path: &Path) -> Result<Self> {
        let read = || Self::parse(std::fs::read_to_string(path)?.trim_start_matches('\u{feff}').to_owned());
        read().with_context(|| format!("cannot read the Avro schema {}", path.display()))
    }

    pub fn of(name: &str, columns: &Columns) -> Result<Self> {
        Self::parse(record(&format!("mortise.{name}"), columns).to_string())
    }

    fn parse(text: String) -> Result<Self> {
        let schema = WriterSchema::parse(&text, &[])?;
        ensure!(matches!(schema.root, Schema::Record(_)), "its type must be `record`");
        Ok(Self { text, schema })
    }

    /// The fields that a key can be made of.
    pub fn scalar_columns(&self) -> Vec<(String, Type)> {
        let Schema::Record(record) = &self.schema.root else { return Vec::new() };
        record.fields.iter().filter_map(|field| Some((field.name.clone(), scalar_type(&field.schema)?))).collect()
    }

    pub fn encode(&self, row: &RawValue) -> Result<Vec<u8>> {
        let mut out = Vec::new();
        self.write(row, &self.schema.root, &mut out)?;
        Ok(out)
    }

    fn write(&self, json: &RawValue, schema: &Schema, out: &mut Vec<u8>) -> Result<()> {
        let bytes = || BASE64_STANDARD.decode(scalar::text(json)).map_err(|_| scalar::unfit(json, "Base64"));
        match schema {
            Schema::Ref { name } => self.write(json, self.schema.named.get(name).context("unknown type")?, out)?,
            Schema::Union(union) => self.write_branch(json, union.variants(), out)?,
            Schema::Null => ensure!(scalar::is_null(json), scalar::unfit(json, "null")),
            _ if scalar::is_null(json) => bail!("it is null or missing, which the schema does not allow"),
            Schema::Boolean => out.push(scalar::boolean(json)?.into()),
            Schema::Int => put_long(out, scalar::integer::<i32>(json)?.into()),
            Schema::Long => put_long(out, scalar::integer(json)?),
            Schema::Float => out.extend((scalar::float(json)? as f32).to_le_bytes()),
            Schema::Double => out.extend(scalar::float(json)?.to_le_bytes()),
            Schema::String | Schema::Uuid(UuidSchema::String) => put_bytes(out, scalar::text(json).as_bytes()),
            Schema::Bytes => put_bytes(out, &bytes()?),
            Schema::Fixed(fixed) => {
                let bytes = bytes()?;
                ensure!(bytes.len() == fixed.size, scalar::unfit(json, format_args!("{} bytes", fixed.size)));
                out.extend(bytes);
            }
            Schema::Enum(known) => {
                let index = known.symbols.iter().position(|symbol| *symbol == scalar::text(json));
                put_long(out, index.ok_or_else(|| scalar::unfit(json, "symbol of its enum"))? as i64);
            }
            Schema::Decimal(decimal) => put_decimal(json, decimal, out)?,
            Schema::Date => put_long(out, scalar::days(json)?),
            Schema::TimeMillis => put_long(out, scalar::ticks(json, &Type::Time, 3)?),
            Schema::TimeMicros => put_long(out, scalar::ticks(json, &Type::Time, 6)?),
            Schema::TimestampMillis | Schema::LocalTimestampMillis => put_long(out, scalar::ticks(json, &FINEST, 3)?),
            Schema::TimestampMicros | Schema::LocalTimestampMicros => put_long(out, scalar::ticks(json, &FINEST, 6)?),
            Schema::TimestampNanos | Schema::LocalTimestampNanos => put_long(out, scalar::ticks(json, &FINEST, 9)?),
            Schema::Array(array) => {
                let items = scalar::parts::<Vec<&RawValue>>(json, "array")?;
                put_block(items, out, |item, out| self.write(item, &array.items, out))?;
            }
            Schema::Map(map) => {
                put_block(scalar::parts::<Members<'_>>(json, "object")?.0, out, |(name, item), out| {
                    put_bytes(out, name.as_bytes());
                    self.write(item, &map.types, out)
                })?
            }
            Schema::Record(record) => {
                let names = record.fields.iter().map(|field| field.name.as_str());
                scalar::each_member(json, names, |index, json| self.write(json, &record.fields[index].schema, out))?;
            }
            _ => bail!("its logical type cannot be written; make it a string in the schema"),
        }
        Ok(())
    }

    /// The first branch that takes the value. Text is tried first for a string and last for anything else.
    fn write_branch(&self, json: &RawValue, branches: &[Schema], out: &mut Vec<u8>) -> Result<()> {
        let mut branches = Vec::from_iter(branches.iter().zip(0..));
        branches.sort_by_key(|(schema, _)| {
            (matches!(schema, Schema::Null), matches!(schema, Schema::String) != json.get().starts_with('"'))
        });
        let (start, mut first_refusal) = (out.len(), None);
        for (schema, index) in branches {
            put_long(out, index);
            match self.write(json, schema, out) {
                Ok(()) => return Ok(()),
                Err(refusal) => first_refusal = first_refusal.or(Some(refusal)),
            }
            out.truncate(start);
        }
        Err(first_refusal.context("its union is empty")?)
    }
}

fn put_long(out: &mut Vec<u8>, number: i64) {
    wire::put_number(out, (number << 1 ^ number >> 63) as u64);
}

fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_long(out, bytes.len() as i64);
    out.extend_from_slice(bytes);
}

fn put_block<T>(items: Vec<T>, out: &mut Vec<u8>, write: impl Fn(T, &mut Vec<u8>) -> Result<()>) -> Result<()> {
    if !items.is_empty() {
        put_long(out, items.len() as i64);
        items.into_iter().try_for_each(|item| write(item, out))?;
    }
    put_long(out, 0);
    Ok(())
}

fn put_decimal(json: &RawValue, decimal: &DecimalSchema, out: &mut Vec<u8>) -> Result<()> {
    let bytes = scalar::unscaled(json, decimal.precision.get().min(u8::MAX.into()) as u8, decimal.scale.try_into()?)?;
    match &decimal.inner {
        InnerDecimalSchema::Bytes => put_bytes(out, &bytes),
        InnerDecimalSchema::Fixed(fixed) => {
            let padding =
                fixed.size.checked_sub(bytes.len()).ok_or_else(|| scalar::unfit(json, "decimal of its size"))?;
            out.extend(std::iter::repeat_n((bytes[0] as i8 >> 7) as u8, padding).chain(bytes));
        }
    }
    Ok(())
}

fn record(name: &str, columns: &Columns) -> Value {
    let field = |(index, (own, ty)): (usize, &(String, Type))| json!({ "name": own, "type": nullable(&format!("{name}_{index}"), ty), "default": null });
    json!({ "type": "record", "name": name, "fields": Vec::from_iter(columns.iter().enumerate().map(field)) })
}

fn nullable(name: &str, ty: &Type) -> Value {
    let logical = |base, name: &str| json!({ "type": base, "logicalType": name });
    let schema = match ty {
        Type::Null | Type::Text => json!("string"),
        Type::Bytes => json!("bytes"),
        Type::Boolean => json!("boolean"),
        Type::Integer { bits } => json!(if *bits <= 32 { "int" } else { "long" }),
        Type::Float => json!("float"),
        Type::Double => json!("double"),
        Type::Decimal { precision, scale } => {
            json!({ "type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale })
        }
        Type::Date => logical("int", "date"),
        Type::Time => logical("long", "time-micros"),
        Type::Timestamp { precision: ..=3, .. } => logical("long", "timestamp-millis"),
        Type::Timestamp { precision: ..=6, .. } => logical("long", "timestamp-micros"),
        Type::Timestamp { .. } => logical("long", "timestamp-nanos"),
        Type::Array(item) => json!({ "type": "array", "items": nullable(name, item) }),
        Type::Map(item) => json!({ "type": "map", "values": nullable(name, item) }),
        Type::Row(members) => record(name, members),
    };
    json!(["null", schema])
}

fn scalar_type(schema: &Schema) -> Option<Type> {
    let timestamp = |precision| Type::Timestamp { precision, zoned: false };
    Some(match schema {
        Schema::Union(union) => return union.variants().iter().find_map(scalar_type),
        Schema::Boolean => Type::Boolean,
        Schema::Int => Type::Integer { bits: 32 },
        Schema::Long => Type::Integer { bits: 64 },
        Schema::String | Schema::Enum(_) | Schema::Uuid(_) => Type::Text,
        Schema::Decimal(own) => {
            Type::Decimal { precision: own.precision.get().try_into().ok()?, scale: own.scale.try_into().ok()? }
        }
        Schema::Date => Type::Date,
        Schema::TimestampMillis | Schema::LocalTimestampMillis => timestamp(3),
        Schema::TimestampMicros | Schema::LocalTimestampMicros => timestamp(6),
        _ => return None,
    })
}
