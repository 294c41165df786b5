//! Tokens from an OIDC issuer, by the client credentials grant, under librdkafka's property names.

use std::fs;
use std::io::Read;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use reqwest::blocking::Client;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::redirect::Policy;
use reqwest::{Certificate, StatusCode, Url};
use serde_json::Value;

use super::{Credential, Failure, Properties, Token, required, take, take_either};
use crate::model::{Millis, Timestamp, is_tls_refusal};

pub const URL: &str = "sasl.oauthbearer.token.endpoint.url";
const ID: &str = "sasl.oauthbearer.client.id";
const SECRET: &str = "sasl.oauthbearer.client.secret";
const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: u64 = 1 << 20;
/// A token that lasts longer is treated as if it did not.
const MAX_LIFETIME: Millis = Millis(30 * 86_400_000);

#[derive(PartialEq, Eq)]
pub struct Issuer {
    url: Url,
    client_id: String,
    secret: String,
    scope: Option<String>,
    extensions: Vec<String>,
    /// In PEM form. They stand in for the system's.
    authorities: Option<Vec<u8>>,
}

impl Issuer {
    /// Gives nothing if librdkafka is to make unsigned tokens itself.
    pub fn take(properties: &mut Properties) -> Result<Option<Self>> {
        let is_oidc = match take(properties, "sasl.oauthbearer.method") {
            Some(method) => method.eq_ignore_ascii_case("oidc"),
            // Java's client has no such property.
            None => properties.contains_key(URL),
        };
        let is_unsigned = properties.get("enable.sasl.oauthbearer.unsecure.jwt").is_some_and(|flag| flag == "true");
        if !is_oidc {
            ensure!(
                is_unsigned,
                "OAUTHBEARER in [kafka] has nowhere to get a token; set \"sasl.oauthbearer.method\" = \"oidc\" and \
                 \"{URL}\", or for Amazon MSK \"sasl.mechanism\" = \"AWS_MSK_IAM\""
            );
            return Ok(None);
        }
        ensure!(!is_unsigned, "\"enable.sasl.oauthbearer.unsecure.jwt\" of [kafka] excludes OIDC; remove it");
        refuse_other_grants(properties)?;
        // It names the principal only in librdkafka's log.
        properties.remove("sasl.oauthbearer.sub.claim.name");
        let url = Url::parse(&required(take(properties, URL), URL, "OIDC")?).ok();
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
        let client_id = take_either(properties, ID, "sasl.oauthbearer.client.credentials.client.id")?;
        let secret = take_either(properties, SECRET, "sasl.oauthbearer.client.credentials.client.secret")?;
        Ok(Some(Self {
            url: url.with_context(|| format!("\"{URL}\" of [kafka] must be a URL that starts with https://"))?,
            client_id: required(client_id, ID, "OIDC")?,
            secret: required(secret, SECRET, "OIDC")?,
            scope: take(properties, "sasl.oauthbearer.scope"),
            extensions: extensions(&take(properties, "sasl.oauthbearer.extensions").unwrap_or_default())?,
            authorities: authorities(properties)?,
        }))
    }

    pub(super) fn fetch(&self) -> Result<Credential, Failure> {
        let issuer = format!("the token issuer at {}", self.url.origin().ascii_serialization());
        let (status, answer) = self.ask().map_err(|error| match format!("{error:#}") {
            cause if is_tls_refusal(&cause) => {
                Failure::Refusal(format!("{issuer} is not trusted: {cause}; check \"https.ca.location\" of [kafka]"))
            }
            cause => Failure::Outage(format!("cannot reach {issuer}: {cause}; check that it is up, and \"{URL}\"")),
        })?;
        let said = format!("{issuer} answers {status}{}", self.reasons(&answer));
        match status.as_u16() {
            200..=299 => {
                self.read(&answer, Timestamp::now()).map_err(|error| Failure::Refusal(format!("{issuer} {error}")))
            }
            408 | 425 | 429 | 500.. => Err(Failure::Outage(said)),
            400 | 401 | 403 => Err(Failure::Refusal(format!(
                "{said}; check \"{ID}\", \"{SECRET}\" and \"sasl.oauthbearer.scope\" of [kafka]"
            ))),
            _ => Err(Failure::Refusal(format!("{said}; check \"{URL}\" of [kafka]"))),
        }
    }

    /// An answer that is not JSON is null.
    fn ask(&self) -> Result<(StatusCode, Value)> {
        // A redirect, or a proxy of plain HTTP, would take the secret elsewhere.
        let mut client = Client::builder().timeout(TIMEOUT).redirect(Policy::none());
        if self.url.scheme() == "http" {
            client = client.no_proxy();
        }
        if let Some(pem) = &self.authorities {
            client = client.tls_certs_only(Certificate::from_pem_bundle(pem)?);
        }
        let form = url::form_urlencoded::Serializer::new(String::new())
            .append_pair("grant_type", "client_credentials")
            .extend_pairs(self.scope.iter().map(|scope| ("scope", scope)))
            .finish();
        let request = client.build()?.post(self.url.clone()).basic_auth(&self.client_id, Some(&self.secret));
        let request =
            request.header(CONTENT_TYPE, "application/x-www-form-urlencoded").header(ACCEPT, "application/json");
        let response = request.body(form).send().map_err(reqwest::Error::without_url)?;
        let (status, mut body) = (response.status(), Vec::new());
        response.take(MAX_ANSWER_BYTES).read_to_end(&mut body).map_err(|error| anyhow!(error.kind()))?;
        Ok((status, serde_json::from_slice(&body).unwrap_or_default()))
    }

    /// What RFC 6749 has an issuer say about a refusal.
    fn reasons(&self, answer: &Value) -> String {
        let given = ["error", "error_description"].into_iter().filter_map(|field| answer[field].as_str());
        given.map(|reason| format!(", {:?}", format!("{:.300}", reason.replace(&self.secret, "(secret)")))).collect()
    }

    /// The token lasts as long as both the answer and its own `exp` say, and is renewed halfway.
    pub(super) fn read(&self, answer: &Value, now: Timestamp) -> Result<Credential> {
        let value = answer["access_token"].as_str().filter(|token| !token.is_empty() && is_sendable(token));
        let value = value.with_context(|| format!("answers without an access_token; check \"{URL}\" of [kafka]"))?;
        let claims = value.split('.').nth(1).and_then(|claims| BASE64_URL_SAFE_NO_PAD.decode(claims).ok());
        let claims: Value = claims.and_then(|claims| serde_json::from_slice(&claims).ok()).unwrap_or_default();
        let millis =
            |seconds: &Value| Some((seconds.as_f64().or_else(|| seconds.as_str()?.parse().ok())? * 1e3) as i64);
        let lifetimes = [millis(&answer["expires_in"]), millis(&claims["exp"]).map(|end| end.saturating_sub(now.0))];
        let lifetime =
            lifetimes.into_iter().flatten().min().context("gives a token with no expiry, which Kafka needs")?;
        ensure!(lifetime > 0, "gives a token that has expired already; check its clock and this machine's");
        let lifetime = lifetime.min(MAX_LIFETIME.0);
        let token =
            Token { value: value.to_owned(), principal: self.client_id.clone(), extensions: self.extensions.clone() };
        Ok(Credential { token: Some(token), renew_at: now + Millis(lifetime / 2), expires_at: now + Millis(lifetime) })
    }
}

fn refuse_other_grants(properties: &mut Properties) -> Result<()> {
    for (name, usual) in [
        ("sasl.oauthbearer.grant.type", "client_credentials"),
        ("sasl.oauthbearer.metadata.authentication.type", "none"),
    ] {
        if properties.get(name).is_some_and(|value| value == usual) {
            properties.remove(name);
        }
    }
    let others = ["grant.type", "metadata.", "assertion."].map(|rest| format!("sasl.oauthbearer.{rest}"));
    if let Some(name) = properties.keys().find(|name| others.iter().any(|other| name.starts_with(other))) {
        bail!("\"{name}\" of [kafka] is for a grant that Mortise lacks; use \"{ID}\" and \"{SECRET}\"");
    }
    Ok(())
}

/// Whether SASL can carry it as a value.
fn is_sendable(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ')
}

fn extensions(list: &str) -> Result<Vec<String>> {
    let is_name = |name: &str| !matches!(name, "" | "auth") && name.bytes().all(|byte| byte.is_ascii_alphabetic());
    let mut texts = Vec::new();
    for pair in list.split(',').map(str::trim).filter(|pair| !pair.is_empty()) {
        let (name, value) = pair.split_once('=').filter(|(name, value)| is_name(name) && is_sendable(value)).context(
            "\"sasl.oauthbearer.extensions\" of [kafka] must be like \"logicalCluster=lkc-1,identityPoolId=pool-1\", \
             with names of letters only",
        )?;
        texts.extend([name.to_owned(), value.to_owned()]);
    }
    Ok(texts)
}

fn authorities(properties: &mut Properties) -> Result<Option<Vec<u8>>> {
    let file = take(properties, "https.ca.location").filter(|file| file != "probe");
    let (name, pem) = match (file, take(properties, "https.ca.pem")) {
        (None, None) => return Ok(None),
        (Some(file), None) => {
            let pem =
                fs::read(&file).with_context(|| format!("cannot read {file}, \"https.ca.location\" of [kafka]"))?;
            ("https.ca.location", pem)
        }
        (None, Some(pem)) => ("https.ca.pem", pem.into_bytes()),
        (Some(_), Some(_)) => bail!("[kafka] has both \"https.ca.location\" and \"https.ca.pem\"; keep one"),
    };
    let found = Certificate::from_pem_bundle(&pem).unwrap_or_default();
    ensure!(!found.is_empty(), "\"{name}\" of [kafka] holds no certificate in PEM form");
    Ok(Some(pem))
}
