//! Fetches schemas from, and registers them in, a Confluent-compatible registry. Messages leave out its URL, which may hold a password.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};
use std::io::Read;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use reqwest::Method;
use reqwest::blocking::Client;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use url::Url;

use super::Schema;
use super::avro::WriterSchema;
use super::protobuf::ProtoFile;
use crate::model::Transient;

const TIMEOUT: Duration = Duration::from_secs(10);
const ANSWER_BYTES: u64 = 4 * 1024 * 1024;
const MAX_REFERENCES: usize = 100;
/// The registry's codes for an unknown subject, version and schema.
const NOT_FOUND: [u32; 3] = [40401, 40402, 40403];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    schema: String,
    schema_type: Option<String>,
    #[serde(default)]
    references: Vec<Reference>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
struct Reference {
    #[serde(default)]
    name: String,
    subject: String,
    version: i64,
}

#[derive(Deserialize)]
struct Refusal {
    error_code: u32,
    #[serde(default)]
    message: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum SchemaId {
    Number(u32),
    Guid([u8; 16]),
}

impl Display for SchemaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Guid(bytes) => apache_avro::Uuid::from_bytes(*bytes).fmt(f),
        }
    }
}

fn client() -> Result<Client> {
    Ok(Client::builder().timeout(TIMEOUT).redirect(reqwest::redirect::Policy::none()).build()?)
}

/// The schema, or why records with this id cannot be read. Fails if the registry gives no answer.
pub(super) fn fetch(url: &str, id: SchemaId) -> Result<Result<Schema, String>> {
    let (client, kind) = (client()?, if matches!(id, SchemaId::Guid(_)) { "guids" } else { "ids" });
    let Some(entry) = ask::<Entry>(&client, url, &["schemas", kind, &id.to_string()], None)? else {
        return Ok(Err(format!("the schema registry has no schema {id}")));
    };
    let (mut wanted, mut seen, mut referenced) = (entry.references, BTreeSet::new(), Vec::new());
    while let Some(next) = wanted.pop() {
        if seen.len() < MAX_REFERENCES
            && seen.insert(next.clone())
            && let Some(found) =
                ask::<Entry>(&client, url, &["subjects", &next.subject, "versions", &next.version.to_string()], None)?
        {
            wanted.extend(found.references);
            referenced.push((next.name, found.schema));
        }
    }
    let schema = match entry.schema_type.as_deref().unwrap_or("AVRO") {
        "AVRO" => {
            let referenced = Vec::from_iter(referenced.into_iter().rev().map(|(_, schema)| schema));
            WriterSchema::parse(&entry.schema, &referenced).map(|schema| Schema::Avro(schema.into()))
        }
        "PROTOBUF" => ProtoFile::parse(&entry.schema, BTreeMap::from_iter(referenced)).map(Schema::Protobuf),
        "JSON" => Ok(Schema::Json),
        other => return Ok(Err(format!("schema {id} is {other}, not Avro or Protobuf"))),
    };
    Ok(schema.map_err(|error| format!("schema {id} is not valid: {error}")))
}

/// Gives the schema's id. `kind` is `AVRO` or `PROTOBUF`.
pub fn register(url: &str, subject: &str, kind: &str, schema: &str) -> Result<u32> {
    #[derive(Deserialize)]
    struct Registration {
        id: u32,
    }
    let body = json!({ "schema": schema, "schemaType": kind });
    let answer = ask::<Registration>(&client()?, url, &["subjects", subject, "versions"], Some(&body));
    let answer = answer.and_then(|answer| answer.context("the schema registry does not know the subject"));
    answer.map(|registration| registration.id).with_context(|| format!("cannot register the schema of {subject}"))
}

fn ask<T: DeserializeOwned>(client: &Client, base: &str, path: &[&str], body: Option<&Value>) -> Result<Option<T>> {
    let mut url = Url::parse(base).context("`schema-registry` is not a URL")?;
    url.path_segments_mut().map_err(|()| anyhow!("`schema-registry` has no path"))?.pop_if_empty().extend(path);
    // A schema goes on referring to a version that was deleted.
    url.set_query((body.is_none() && path[0] == "subjects").then_some("deleted=true"));
    let request = match body {
        Some(body) => client
            .request(Method::POST, url)
            .header("content-type", "application/vnd.schemaregistry.v1+json")
            .body(body.to_string()),
        None => client.get(url),
    };
    let away = |cause: anyhow::Error| Transient(format!("the schema registry does not answer: {cause:#}"));
    let response = request.send().map_err(|error| away(error.without_url().into()))?;
    let (status, mut body) = (response.status(), Vec::new());
    response.take(ANSWER_BYTES).read_to_end(&mut body).map_err(|error| away(anyhow!(error.kind())))?;
    match status.as_u16() {
        200 => serde_json::from_slice(&body).context("`schema-registry` answers with something other than a schema"),
        404 if serde_json::from_slice(&body)
            .is_ok_and(|Refusal { error_code, .. }| NOT_FOUND.contains(&error_code)) =>
        {
            Ok(None)
        }
        409 | 422 if let Ok(Refusal { message, .. }) = serde_json::from_slice(&body) => {
            bail!(
                "the schema registry refuses it: {message:.300}. Make the columns fit the subject's earlier schema, or write to another topic"
            )
        }
        408 | 429 | 500.. => Err(away(anyhow!(status)).into()),
        _ => {
            bail!("the schema registry answers {status}; check the URL in `schema-registry`, and its user and password")
        }
    }
}
