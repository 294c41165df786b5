//! Fetches schemas from a Confluent-compatible registry. Messages leave out its URL, which may hold a password.

use std::collections::BTreeSet;
use std::io::Read;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use reqwest::blocking::Client;
use serde::Deserialize;
use url::Url;

use super::transcode::WriterSchema;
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
    subject: String,
    version: i64,
}

#[derive(Deserialize)]
struct Refusal {
    error_code: u32,
}

/// The schema, or why records with this id cannot be read. Fails if the registry gives no answer.
pub fn fetch(url: &str, id: u32) -> Result<Result<WriterSchema, String>> {
    let client = Client::builder().timeout(TIMEOUT).redirect(reqwest::redirect::Policy::none()).build()?;
    let Some(entry) = get(&client, url, &["schemas", "ids", &id.to_string()])? else {
        return Ok(Err(format!("the schema registry has no schema {id}")));
    };
    if let Some(other) = entry.schema_type.filter(|kind| kind != "AVRO") {
        return Ok(Err(format!("schema {id} is {other}, not Avro")));
    }
    let (mut wanted, mut seen, mut referenced) = (entry.references, BTreeSet::new(), Vec::new());
    while let Some(next) = wanted.pop() {
        if seen.len() < MAX_REFERENCES
            && seen.insert(next.clone())
            && let Some(found) = get(&client, url, &["subjects", &next.subject, "versions", &next.version.to_string()])?
        {
            wanted.extend(found.references);
            referenced.push(found.schema);
        }
    }
    Ok(WriterSchema::parse(&entry.schema, &referenced).map_err(|error| format!("schema {id} is not valid: {error}")))
}

fn get(client: &Client, base: &str, path: &[&str]) -> Result<Option<Entry>> {
    let mut url = Url::parse(base).context("`schema-registry` is not a URL")?;
    url.path_segments_mut().map_err(|()| anyhow!("`schema-registry` has no path"))?.pop_if_empty().extend(path);
    let away = |cause: anyhow::Error| Transient(format!("the schema registry does not answer: {cause:#}"));
    let response = client.get(url).send().map_err(|error| away(error.without_url().into()))?;
    let (status, mut body) = (response.status(), Vec::new());
    response.take(ANSWER_BYTES).read_to_end(&mut body).map_err(|error| away(anyhow!(error.kind())))?;
    match status.as_u16() {
        200 => serde_json::from_slice(&body).context("`schema-registry` answers with something other than a schema"),
        404 if serde_json::from_slice(&body).is_ok_and(|Refusal { error_code }| NOT_FOUND.contains(&error_code)) => {
            Ok(None)
        }
        408 | 429 | 500.. => Err(away(anyhow!(status)).into()),
        _ => {
            bail!("the schema registry answers {status}; check the URL in `schema-registry`, and its user and password")
        }
    }
}
