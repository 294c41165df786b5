//! Logins whose credentials must be fetched and renewed: OIDC, AWS MSK IAM and Kerberos.
//!
//! `prepare` takes the properties that Mortise acts on out of `[kafka]`, and librdkafka gets the rest. One
//! [`Login`] then serves all clients that have those properties.

mod check;
mod iam;
mod kerberos;
mod oidc;
mod renewal;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};

pub use self::check::check;
pub use self::kerberos::is_kdc_away;
pub use self::renewal::{Attachment, Login};
use crate::model::Timestamp;

type Properties = BTreeMap<String, String>;

const MECHANISM: &str = "sasl.mechanisms";
const MECHANISMS: &str = "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER, AWS_MSK_IAM or GSSAPI";

#[derive(PartialEq, Eq)]
pub enum Provider {
    Oidc(oidc::Issuer),
    Iam(iam::Signer),
    Kerberos(kerberos::Keytab),
}

struct Credential {
    /// Absent for a Kerberos ticket, which clients find in the ticket cache.
    token: Option<Token>,
    renew_at: Timestamp,
    expires_at: Timestamp,
}

struct Token {
    value: String,
    /// Only librdkafka's log shows it. The broker reads the principal from the token.
    principal: String,
    /// Each name is followed by its value.
    extensions: Vec<String>,
}

/// Why there is no credential. Causes never hold a secret.
#[derive(Clone, Debug)]
pub enum Failure {
    /// Asking again may help.
    Outage(String),
    Refusal(String),
}

impl Provider {
    fn fetch(&self) -> Result<Credential, Failure> {
        match self {
            Self::Oidc(issuer) => issuer.fetch(),
            Self::Iam(signer) => signer.fetch(),
            Self::Kerberos(keytab) => keytab.fetch(),
        }
    }
}

/// Leaves the properties that are for librdkafka. It refuses a login that cannot work, and contacts nobody.
pub fn prepare(properties: &mut Properties) -> Result<Option<Provider>> {
    let mechanism = take_either(properties, MECHANISM, "sasl.mechanism")?;
    let is_sasl = properties.get("security.protocol").is_some_and(|own| own.to_ascii_lowercase().starts_with("sasl_"));
    if !is_sasl {
        // librdkafka passes over the other SASL settings, so that one file can serve with and without a login.
        ensure!(
            !matches!(mechanism.as_deref(), Some("AWS_MSK_IAM")) && !properties.contains_key(oidc::URL),
            "the login of [kafka] would never be used; set \"security.protocol\" = \"SASL_SSL\""
        );
        return Ok(None);
    }
    let mechanism = match mechanism {
        Some(named) => named,
        None if properties.keys().any(|name| name.starts_with("sasl.kerberos.")) => "GSSAPI".to_owned(),
        None if cfg!(feature = "kerberos") && !properties.contains_key("sasl.username") => "GSSAPI".to_owned(),
        None => bail!("[kafka] needs \"sasl.mechanism\" for its \"security.protocol\"; set it to {MECHANISMS}"),
    };
    let (spoken, provider) = match mechanism.as_str() {
        "PLAIN" | "SCRAM-SHA-256" | "SCRAM-SHA-512" => (&*mechanism, None),
        "OAUTHBEARER" => ("OAUTHBEARER", oidc::Issuer::take(properties)?.map(Provider::Oidc)),
        "AWS_MSK_IAM" => ("OAUTHBEARER", Some(Provider::Iam(iam::Signer::take(properties)?))),
        "GSSAPI" => ("GSSAPI", kerberos::Keytab::take(properties)?.map(Provider::Kerberos)),
        _ => bail!("\"sasl.mechanism\" of [kafka] is {mechanism:?}, which Kafka does not have; use {MECHANISMS}"),
    };
    if let Some(name) = properties.keys().find(|name| name.starts_with("sasl.aws.") || *name == oidc::URL) {
        bail!("\"{name}\" of [kafka] is no setting of {mechanism}; see docs/reference/kafka-login.md");
    }
    properties.insert(MECHANISM.to_owned(), spoken.to_owned());
    Ok(provider)
}

/// An empty value counts as none, as `${VAR:-}` gives one.
fn take(properties: &mut Properties, name: &str) -> Option<String> {
    properties.remove(name).filter(|value| !value.is_empty())
}

/// For a property that has two names.
fn take_either(properties: &mut Properties, name: &str, alias: &str) -> Result<Option<String>> {
    match (take(properties, name), take(properties, alias)) {
        (Some(one), Some(other)) if one != other => {
            bail!("\"{name}\" and \"{alias}\" of [kafka] are one setting, and differ; keep one")
        }
        (one, other) => Ok(one.or(other)),
    }
}

fn required(value: Option<String>, name: &str, login: &str) -> Result<String> {
    value.with_context(|| format!("[kafka] needs \"{name}\" for {login}; see docs/reference/kafka-login.md"))
}
