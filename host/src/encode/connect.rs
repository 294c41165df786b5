//! JSON in the wrapper of Kafka Connect's converter. Times finer than Connect's own have Debezium's types.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::Columns;
use super::scalar::{self, FINEST};
use crate::expression::Type;
use crate::format::Members;

pub struct Wrapper {
    row: Type,
    /// All that comes before the payload.
    opening: String,
}

impl Wrapper {
    pub fn new(name: &str, columns: &Columns) -> Self {
        let row = Type::Row(columns.into());
        let mut schema = schema(&row);
        (schema["optional"], schema["name"]) = (false.into(), format!("mortise.{name}").into());
        // Sinks make a table's primary key of the key's fields, which must then be required.
        if name == "Key" {
            schema["fields"].as_array_mut().into_iter().flatten().for_each(|field| field["optional"] = false.into());
        }
        Self { row, opening: format!(r#"{{"schema":{schema},"payload":"#) }
    }

    pub fn encode(&self, row: &RawValue) -> Result<Vec<u8>> {
        Ok(format!("{}{}}}", self.opening, payload(row, &self.row)?).into_bytes())
    }
}

fn schema(ty: &Type) -> Value {
    let logical = |base, name: &str| json!({ "type": base, "name": name, "version": 1 });
    let mut schema = match ty {
        Type::Null | Type::Text => json!({ "type": "string" }),
        Type::Bytes => json!({ "type": "bytes" }),
        Type::Boolean => json!({ "type": "boolean" }),
        Type::Integer { bits } => json!({ "type": format!("int{bits}") }),
        Type::Float => json!({ "type": "float" }),
        Type::Double => json!({ "type": "double" }),
        Type::Decimal { precision, scale } => {
            let mut schema = logical("bytes", "org.apache.kafka.connect.data.Decimal");
            schema["parameters"] =
                json!({ "scale": scale.to_string(), "connect.decimal.precision": precision.to_string() });
            schema
        }
        Type::Date => logical("int32", "org.apache.kafka.connect.data.Date"),
        Type::Time => logical("int64", "io.debezium.time.MicroTime"),
        Type::Timestamp { zoned: true, .. } => logical("string", "io.debezium.time.ZonedTimestamp"),
        Type::Timestamp { precision: ..=3, .. } => logical("int64", "org.apache.kafka.connect.data.Timestamp"),
        Type::Timestamp { precision: ..=6, .. } => logical("int64", "io.debezium.time.MicroTimestamp"),
        Type::Timestamp { .. } => logical("int64", "io.debezium.time.NanoTimestamp"),
        Type::Array(item) => json!({ "type": "array", "items": self::schema(item) }),
        Type::Map(item) => {
            json!({ "type": "map", "keys": { "type": "string", "optional": false }, "values": self::schema(item) })
        }
        Type::Row(members) => {
            let field = |(name, ty): &(String, Type)| {
                let mut field = self::schema(ty);
                field["field"] = name.as_str().into();
                field
            };
            json!({ "type": "struct", "fields": Vec::from_iter(members.iter().map(field)) })
        }
    };
    schema["optional"] = true.into();
    schema
}

fn payload(json: &RawValue, ty: &Type) -> Result<Value> {
    Ok(match ty {
        _ if scalar::is_null(json) => Value::Null,
        Type::Null | Type::Text | Type::Bytes => scalar::text(json).into(),
        Type::Boolean => scalar::boolean(json)?.into(),
        Type::Integer { bits: 8 } => scalar::integer::<i8>(json)?.into(),
        Type::Integer { bits: 16 } => scalar::integer::<i16>(json)?.into(),
        Type::Integer { bits: 32 } => scalar::integer::<i32>(json)?.into(),
        Type::Integer { .. } => scalar::integer::<i64>(json)?.into(),
        Type::Float | Type::Double => {
            let finite = Some(scalar::float(json)?).filter(|number| number.is_finite());
            finite.ok_or_else(|| scalar::unfit(json, "finite number"))?.into()
        }
        Type::Decimal { precision, scale } => {
            BASE64_STANDARD.encode(scalar::unscaled(json, *precision, *scale)?).into()
        }
        Type::Date => scalar::days(json)?.into(),
        Type::Time => scalar::ticks(json, ty, 6)?.into(),
        Type::Timestamp { zoned: true, .. } => scalar::instant(json)?.into(),
        Type::Timestamp { precision, .. } => scalar::ticks(json, &FINEST, scalar::unit_digits(*precision))?.into(),
        Type::Array(item) => {
            let items = scalar::parts::<Vec<&RawValue>>(json, "array")?;
            items.into_iter().map(|json| payload(json, item)).collect::<Result<_>>()?
        }
        Type::Map(item) => {
            let Members(entries) = scalar::parts(json, "object")?;
            entries.into_iter().map(|(name, json)| Ok((name, payload(json, item)?))).collect::<Result<_>>()?
        }
        Type::Row(members) => {
            let mut row = Map::new();
            scalar::each_member(json, members.iter().map(|(name, _)| name.as_str()), |index, json| {
                let (name, ty) = &members[index];
                row.insert(name.clone(), payload(json, ty)?);
                Ok(())
            })?;
            row.into()
        }
    })
}
