//! Writes an Avro datum as JSON while reading it.
//!
//! The crate's own reader builds a tree first, and ten bytes can ask it for millions of values.
//! Here every value adds to the JSON, whose size is limited.

use std::fmt::Display;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use apache_avro::schema::{InnerDecimalSchema, Name, UuidSchema};
use apache_avro::{AvroResult, Schema, validator};
use base64::prelude::{BASE64_STANDARD, Engine};
use foldhash::HashMap;
use jiff::SignedDuration;
use serde::Serialize;
use serde_json::Value;

use crate::expression::EPOCH;
use crate::format::logical::{Shape, decimal, time_of_day};
use crate::format::too_large;
use crate::model::Limits;
use crate::model::wire::Cursor;

const CUT_SHORT: &str = "the data ends early, or does not fit the schema";

pub struct WriterSchema {
    pub root: Schema,
    pub named: HashMap<Name, Schema>,
    /// Connect's logical types, which Avro itself does not know.
    pub shape: Arc<Shape>,
}

/// Java's library, as Confluent's reader sets it up, takes any name.
struct AnyName;

impl validator::SchemaNameValidator for AnyName {
    fn validate(&self, name: &str) -> AvroResult<usize> {
        Ok(name.rfind('.').map_or(0, |dot| dot + 1))
    }
}

impl validator::SchemaNamespaceValidator for AnyName {
    fn validate(&self, _: &str) -> AvroResult<()> {
        Ok(())
    }
}

impl validator::RecordFieldNameValidator for AnyName {
    fn validate(&self, _: &str) -> AvroResult<()> {
        Ok(())
    }
}

impl validator::EnumSymbolNameValidator for AnyName {
    fn validate(&self, _: &str) -> AvroResult<()> {
        Ok(())
    }
}

/// Must come before the first schema is parsed.
pub fn accept_any_name() {
    validator::set_schema_name_validator(Box::new(AnyName)).ok();
    validator::set_schema_namespace_validator(Box::new(AnyName)).ok();
    validator::set_record_field_name_validator(Box::new(AnyName)).ok();
    validator::set_enum_symbol_name_validator(Box::new(AnyName)).ok();
}

/// Reading with the writer's own schema needs no default, and Java's library does not check them.
fn drop_defaults(schema: &mut Value) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(drop_defaults),
        Value::Object(members) => {
            members.shift_remove("default");
            members.values_mut().for_each(drop_defaults);
        }
        _ => {}
    }
}

impl WriterSchema {
    pub fn parse(schema: &str, referenced: &[String]) -> Result<Self> {
        accept_any_name();
        let all = referenced.iter().map(String::as_str).chain([schema]);
        let mut all = all
            .map(|text| serde_json::from_str(text.trim_start_matches('\u{feff}')))
            .collect::<Result<Vec<Value>, _>>()?;
        all.iter_mut().for_each(drop_defaults);
        let (shape, mut texts) = (Shape::of_avro(&all), Vec::from_iter(all.iter().map(Value::to_string)));
        let (root, referenced) = Schema::parse_str_with_list(&texts.pop().unwrap_or_default(), &texts)?;
        let (mut named, mut unvisited) = (HashMap::default(), Vec::from_iter(referenced.iter().chain([&root])));
        while let Some(schema) = unvisited.pop() {
            match schema {
                Schema::Ref { .. } => continue,
                Schema::Record(record) => unvisited.extend(record.fields.iter().map(|field| &field.schema)),
                Schema::Union(union) => unvisited.extend(union.variants()),
                Schema::Array(array) => unvisited.push(&array.items),
                Schema::Map(map) => unvisited.push(&map.types),
                _ => {}
            }
            named.extend(schema.name().map(|name| (name.clone(), schema.clone())));
        }
        Ok(Self { root, named, shape })
    }

    pub fn transcode(&self, datum: &[u8], limits: &Limits) -> Result<Vec<u8>> {
        let json = Vec::with_capacity(datum.len() * 4);
        let mut pass = Pass { named: &self.named, rest: Cursor(datum), json, limits };
        pass.value(&self.root, 0)?;
        ensure!(pass.rest.is_empty(), "bytes are left over, so the data does not fit the schema");
        Ok(pass.json)
    }
}

struct Pass<'a> {
    named: &'a HashMap<Name, Schema>,
    rest: Cursor<'a>,
    json: Vec<u8>,
    limits: &'a Limits,
}

impl<'a> Pass<'a> {
    fn long(&mut self) -> Result<i64> {
        let before = self.rest.0;
        let zigzag = self.rest.number().ok().context(CUT_SHORT)?;
        // A tenth byte has room for one bit.
        ensure!(
            before.len() - self.rest.0.len() < 10 || before[9] <= 1,
            "a number is out of range, so the data does not fit the schema"
        );
        Ok((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
    }

    fn int(&mut self) -> Result<i64> {
        i32::try_from(self.long()?).map(i64::from).ok().context(CUT_SHORT)
    }

    fn size(&mut self) -> Result<usize> {
        self.long()?.try_into().ok().context(CUT_SHORT)
    }

    fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.rest.take(length).ok().context(CUT_SHORT)
    }

    fn bytes(&mut self) -> Result<&'a [u8]> {
        self.size().and_then(|length| self.take(length))
    }

    fn write(&mut self, value: impl Serialize) -> Result<()> {
        Ok(serde_json::to_writer(&mut self.json, &value)?)
    }

    fn value(&mut self, schema: &'a Schema, depth: usize) -> Result<()> {
        ensure!(depth <= self.limits.json_depth, "it is nested too deep (`limits.json-depth`)");
        self.check_size()?;
        match schema {
            Schema::Ref { name } => self.value(self.named.get(name).context("a named type is not defined")?, depth)?,
            Schema::Union(union) => {
                let variant = union.variants().get(self.size()?).context(CUT_SHORT)?;
                self.value(variant, depth)?;
            }
            Schema::Record(record) => {
                self.json.push(b'{');
                for field in &record.fields {
                    self.write(&field.name)?;
                    self.json.push(b':');
                    self.value(&field.schema, depth + 1)?;
                    self.json.push(b',');
                }
                self.close(b'}');
            }
            Schema::Array(array) => self.blocks(*b"[]", |pass| pass.value(&array.items, depth + 1))?,
            Schema::Map(map) => self.blocks(*b"{}", |pass| {
                pass.scalar(&Schema::String)?;
                pass.json.push(b':');
                pass.value(&map.types, depth + 1)
            })?,
            scalar => self.scalar(scalar)?,
        }
        self.check_size()
    }

    fn check_size(&self) -> Result<()> {
        ensure!(self.json.len() <= self.limits.record_bytes, "as JSON, {}", too_large(self.limits.record_bytes));
        Ok(())
    }

    fn blocks(&mut self, [open, close]: [u8; 2], mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.json.push(open);
        while let count @ (..=-1 | 1..) = self.long()? {
            // After a negative count comes the block's size in bytes.
            if count < 0 {
                self.long()?;
            }
            for _ in 0..count.unsigned_abs() {
                item(self)?;
                self.json.push(b',');
            }
        }
        self.close(close);
        Ok(())
    }

    fn close(&mut self, bracket: u8) {
        self.json.pop_if(|last| *last == b',');
        self.json.push(bracket);
    }

    fn scalar(&mut self, schema: &Schema) -> Result<()> {
        let json = match schema {
            Schema::Null => return self.write(()),
            Schema::Boolean => match self.take(1)? {
                [byte @ (0 | 1)] => return self.write(*byte == 1),
                _ => bail!(CUT_SHORT),
            },
            Schema::Int => return self.int().and_then(|n| self.write(n)),
            Schema::Long | Schema::TimestampMillis => return self.long().and_then(|n| self.write(n)),
            Schema::String | Schema::Uuid(UuidSchema::String) => {
                let text = str::from_utf8(self.bytes()?).context("a string is not UTF-8")?;
                return self.write(text);
            }
            Schema::Enum(options) => {
                let symbol = options.symbols.get(self.size()?).context(CUT_SHORT)?;
                return self.write(symbol);
            }
            Schema::Float => float(f32::from_le_bytes(self.take(4)?.try_into()?))?,
            Schema::Double => float(f64::from_le_bytes(self.take(8)?.try_into()?))?,
            Schema::Bytes => quoted(BASE64_STANDARD.encode(self.bytes()?)),
            Schema::Fixed(fixed) | Schema::Duration(fixed) => quoted(BASE64_STANDARD.encode(self.take(fixed.size)?)),
            Schema::Uuid(UuidSchema::Bytes) => quoted(apache_avro::Uuid::from_slice(self.bytes()?)?),
            Schema::Uuid(UuidSchema::Fixed(_)) => quoted(apache_avro::Uuid::from_slice(self.take(16)?)?),
            Schema::Decimal(kind) => match &kind.inner {
                InnerDecimalSchema::Bytes => decimal(digits(self.bytes()?)?, kind.scale.try_into()?)?,
                InnerDecimalSchema::Fixed(fixed) => decimal(digits(self.take(fixed.size)?)?, kind.scale.try_into()?)?,
            },
            Schema::BigDecimal => {
                let mut parts = Pass { rest: Cursor(self.bytes()?), json: Vec::new(), ..*self };
                decimal(parts.bytes()?, parts.long()?)?
            }
            Schema::TimeMillis => time_of_day(SignedDuration::from_millis(self.int()?)),
            Schema::TimeMicros => time_of_day(SignedDuration::from_micros(self.long()?)),
            time => date_or_time(time, self.long()?)?,
        };
        self.json.extend(json.as_bytes());
        Ok(())
    }
}

/// Even zero has a byte.
fn digits(unscaled: &[u8]) -> Result<&[u8]> {
    Some(unscaled).filter(|bytes| !bytes.is_empty()).context(CUT_SHORT)
}

fn quoted(text: impl Display) -> String {
    format!("\"{text}\"")
}

/// JSON has no number for NaN or an infinity.
fn float<F: Copy + Into<f64> + Serialize + Display>(number: F) -> Result<String> {
    Ok(if number.into().is_finite() { serde_json::to_string(&number)? } else { quoted(number) })
}

fn date_or_time(schema: &Schema, count: i64) -> Result<String> {
    let since_epoch = match schema {
        Schema::Date => SignedDuration::from_secs(count.saturating_mul(86_400)),
        Schema::LocalTimestampMillis => SignedDuration::from_millis(count),
        Schema::TimestampMicros | Schema::LocalTimestampMicros => SignedDuration::from_micros(count),
        Schema::TimestampNanos | Schema::LocalTimestampNanos => SignedDuration::from_nanos(count),
        _ => bail!("a type is not supported"),
    };
    let time = EPOCH.checked_add(since_epoch).ok().context("a date is out of range")?;
    Ok(match schema {
        Schema::Date => quoted(time.date()),
        Schema::TimestampMicros | Schema::TimestampNanos => quoted(format_args!("{time}Z")),
        _ => quoted(format_args!("{} {}", time.date(), time.time())),
    })
}
