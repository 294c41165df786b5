//! Avro and Protobuf in the Confluent wire format: a zero byte, a schema's id in four bytes, and then the datum.
//! The id may stand in a header instead, as may the schema's GUID.

pub mod avro;
pub mod protobuf;
pub mod registry;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use foldhash::HashMap;

use self::avro::WriterSchema;
use self::protobuf::ProtoFile;
use self::registry::SchemaId;
use super::DecodeError;
use super::logical::Shape;
use crate::job::Schemas;
use crate::model::{Header, Limits};

const MAX_SCHEMAS: usize = 1000;
/// How long the registry is spared the question for an id that gave no schema.
const UNKNOWN_FOR: Duration = Duration::from_secs(60);
pub const KEY_HEADER: &str = "__key_schema_id";
pub const VALUE_HEADER: &str = "__value_schema_id";

pub enum Schema {
    Avro(Box<WriterSchema>),
    Protobuf(ProtoFile),
    Json,
}

pub struct Registered {
    registry: Option<String>,
    /// Each with the time of asking.
    schemas: HashMap<SchemaId, (Result<Schema, String>, Instant)>,
    /// For every id, and for records that have none.
    proto: Option<ProtoFile>,
    limits: Limits,
}

/// A record as JSON, with the logical types that its schema gives it.
pub type Transcoded = (Vec<u8>, Option<Arc<Shape>>);

impl Registered {
    pub fn new(source: &Schemas, limits: &Limits) -> Result<Self> {
        let mut known = Self { registry: None, schemas: HashMap::default(), proto: None, limits: *limits };
        match source {
            Schemas::Registry { url } => known.registry = Some(url.clone()),
            Schemas::Proto { file, message } => known.proto = Some(ProtoFile::compile(file, message.as_deref())?),
            Schemas::Files(files) => {
                for (id, path) in files {
                    let read = || WriterSchema::parse(&std::fs::read_to_string(path)?, &[]);
                    let schema = match path.extension().is_some_and(|extension| extension == "proto") {
                        true => Schema::Protobuf(ProtoFile::compile(path, None)?),
                        false => Schema::Avro(
                            read().with_context(|| format!("cannot read the Avro schema {}", path.display()))?.into(),
                        ),
                    };
                    known.schemas.insert(SchemaId::Number(*id), (Ok(schema), Instant::now()));
                }
            }
        }
        Ok(known)
    }

    /// `header` is the name of the one that may hold the id.
    pub fn json_of(&mut self, message: &[u8], headers: &[Header], header: &str) -> Result<Transcoded, DecodeError> {
        let in_header = headers.iter().rfind(|(name, _)| name == header).and_then(|(_, value)| value.as_deref());
        let (id, after_id) = match (in_header, in_header.unwrap_or(message).split_first()) {
            (_, Some((0, rest))) if let Some((id, rest)) = rest.split_first_chunk() => {
                (SchemaId::Number(u32::from_be_bytes(*id)), rest)
            }
            (Some(_), Some((1, rest))) if let Some((id, rest)) = rest.split_first_chunk() => {
                (SchemaId::Guid(*id), rest)
            }
            // No Protobuf message starts with a zero byte.
            _ if let Some(proto) = &self.proto => {
                return Ok((
                    proto.unframed(message, &self.limits).map_err(|cause| format!("Protobuf: {cause}"))?,
                    None,
                ));
            }
            _ => {
                return Err("not Avro or Protobuf in the Confluent wire format, which starts with a zero byte"
                    .to_owned()
                    .into());
            }
        };
        let detached = in_header.map(|_| message);
        if let Some(url) = &self.registry
            && self.schemas.get(&id).is_none_or(|(schema, asked)| schema.is_err() && asked.elapsed() > UNKNOWN_FOR)
        {
            let schema = registry::fetch(url, id).map_err(DecodeError::Unavailable)?;
            if self.schemas.len() >= MAX_SCHEMAS {
                self.schemas.clear();
            }
            self.schemas.insert(id, (schema, Instant::now()));
        }
        match (self.schemas.get(&id), &self.proto) {
            (Some((Ok(Schema::Avro(schema)), _)), _) => {
                let json = schema.transcode(detached.unwrap_or(after_id), &self.limits);
                Ok((json.map_err(|cause| format!("Avro of schema {id}: {cause}"))?, Some(schema.shape.clone())))
            }
            (Some((Ok(Schema::Protobuf(file)), _)), _) | (None, Some(file)) => Ok((
                file.framed(after_id, detached, &self.limits)
                    .map_err(|cause| format!("Protobuf of schema {id}: {cause}"))?,
                None,
            )),
            (Some((Ok(Schema::Json), _)), _) => Ok((detached.unwrap_or(after_id).to_vec(), None)),
            (Some((Err(cause), _)), _) => Err(cause.clone().into()),
            (None, None) => Err(format!("the record has the Avro schema {id}; add its file to `schemas`").into()),
        }
    }
}
