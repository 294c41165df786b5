//! A GET request that answers with JSON.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{ACCEPT, HeaderMap, HeaderName, HeaderValue};
use reqwest::redirect::Policy;
use reqwest::{Client, Response};
use serde_json::value::RawValue;

use super::remote::{Failure, Found, describe};
use super::{ANSWER_BYTES, too_large};

const PLACE: &str = "{key}";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const MAX_REDIRECTS: usize = 5;

pub struct Http {
    client: Client,
    url: String,
    key_is_in_path: bool,
}

impl Http {
    pub fn new(url: &str, headers: &BTreeMap<String, String>) -> Result<Self> {
        let mut sent = HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static("application/json"))]);
        for (name, value) in headers {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
            let (name, value) =
                header.with_context(|| format!("the header `{name}` has a character that HTTP forbids"))?;
            sent.insert(name, value);
        }
        let same_server = Policy::custom(|next| {
            let stays = next.previous().iter().all(|previous| previous.origin() == next.url().origin());
            if stays && next.previous().len() <= MAX_REDIRECTS { next.follow() } else { next.stop() }
        });
        let client = Client::builder().default_headers(sent).redirect(same_server).referer(false).build()?;
        let key_is_in_path = url.split('?').next().is_some_and(|path| path.contains(PLACE));
        Ok(Self { client, url: url.to_owned(), key_is_in_path })
    }

    pub async fn get(&self, key: &str) -> Result<Found, Failure> {
        // Escaped or not, these would name another resource.
        if self.key_is_in_path && matches!(key, "" | "." | "..") {
            return Ok(None);
        }
        let url = self.url.replace(PLACE, &utf8_percent_encode(key, ESCAPED).to_string());
        let response = self.client.get(url).send().await.map_err(classify)?;
        let status = response.status();
        // Read also after an error, or the connection could not be used again.
        let body = body(response).await;
        let cause = format!("the server answers {status}");
        match status.as_u16() {
            204 | 404 | 410 => Ok(None),
            200..=299 => match serde_json::from_slice::<&RawValue>(&body?).map(RawValue::get) {
                Ok("null") => Ok(None),
                Ok(json) => Ok(Some(json.into())),
                Err(error) => Err(Failure::Key(format!("the answer is not JSON: {error}"))),
            },
            300..=399 => {
                Err(Failure::Key(format!("{cause}, and only {MAX_REDIRECTS} redirects within it are followed")))
            }
            401 | 403 | 405 | 407 => Err(Failure::Setup(format!("{cause}; check `http` and `headers`"))),
            408 | 425 | 429 | 500.. => Err(Failure::Outage(cause)),
            _ => Err(Failure::Key(cause)),
        }
    }
}

async fn body(mut response: Response) -> Result<Vec<u8>, Failure> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(classify)? {
        body.extend_from_slice(&chunk);
        if body.len() > ANSWER_BYTES {
            return Err(Failure::Key(too_large()));
        }
    }
    Ok(body)
}

fn classify(error: reqwest::Error) -> Failure {
    let (is_key, cause) = (error.is_builder(), describe(error.without_url()));
    let fix = "check the scheme and host in `http`, and name a private authority in SSL_CERT_FILE";
    if is_key { Failure::Key(cause) } else { Failure::of_connection(cause, fix) }
}
