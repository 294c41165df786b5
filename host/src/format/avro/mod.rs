//! Avro in the Confluent wire format: a zero byte, a schema's id in four bytes, and then the datum.

mod registry;
mod transcode;

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use foldhash::HashMap;

use self::transcode::WriterSchema;
use super::DecodeError;
use crate::job::AvroSchemas;
use crate::model::Limits;

const MAX_SCHEMAS: usize = 1000;
/// How long the registry is spared the question for an id that gave no schema.
const UNKNOWN_FOR: Duration = Duration::from_secs(60);

pub struct Avro {
    registry: Option<String>,
    /// By id, with the time of asking.
    schemas: HashMap<u32, (Result<WriterSchema, String>, Instant)>,
    limits: Limits,
}

impl Avro {
    pub fn new(source: &AvroSchemas, limits: &Limits) -> Result<Self> {
        let mut avro = Self { registry: None, schemas: HashMap::default(), limits: *limits };
        match source {
            AvroSchemas::Registry { url } => avro.registry = Some(url.clone()),
            AvroSchemas::Files(files) => {
                for (id, path) in files {
                    let read = || WriterSchema::parse(&std::fs::read_to_string(path)?, &[]);
                    let schema = read().with_context(|| format!("cannot read the Avro schema {}", path.display()))?;
                    avro.schemas.insert(*id, (Ok(schema), Instant::now()));
                }
            }
        }
        Ok(avro)
    }

    pub fn json_of(&mut self, message: &[u8]) -> Result<Vec<u8>, DecodeError> {
        let Some((&[0, id @ ..], datum)) = message.split_first_chunk::<5>() else {
            return Err("not Avro in the Confluent wire format, which starts with a zero byte".to_owned().into());
        };
        let id = u32::from_be_bytes(id);
        if let Some(url) = &self.registry
            && self.schemas.get(&id).is_none_or(|(schema, asked)| schema.is_err() && asked.elapsed() > UNKNOWN_FOR)
        {
            let schema = registry::fetch(url, id).map_err(DecodeError::Unavailable)?;
            if self.schemas.len() >= MAX_SCHEMAS {
                self.schemas.clear();
            }
            self.schemas.insert(id, (schema, Instant::now()));
        }
        match self.schemas.get(&id) {
            Some((Ok(schema), _)) => {
                Ok(schema.transcode(datum, &self.limits).map_err(|cause| format!("Avro of schema {id}: {cause}"))?)
            }
            Some((Err(cause), _)) => Err(cause.clone().into()),
            None => Err(format!("the record has the Avro schema {id}; add its file to `schemas`").into()),
        }
    }

    /// None for a Kafka key that is not Avro, as many are beside Avro values.
    pub fn json_of_key(&mut self, key: &[u8]) -> Result<Option<Vec<u8>>, DecodeError> {
        match self.json_of(key) {
            Err(DecodeError::Unreadable(_)) => Ok(None),
            json => json.map(Some),
        }
    }
}
