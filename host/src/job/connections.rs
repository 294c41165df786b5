//! How a job reaches other systems: `[kafka]`, URLs, and secrets from the environment.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use toml::de::DeValue;

use super::TenantAccess;
use super::document::Section;
use super::names::suggest;
use super::setting::Setting;

type Properties = BTreeMap<String, String>;

/// Properties on which the job's guarantees rest, each with what to do instead.
const CONTROLLED: &[(&str, &str)] = &[
    ("transactional.id", "it derives from the job's `name`"),
    ("group.id", "it derives from the job's `name`"),
    ("group.instance.id", "it derives from the job's `name`"),
    ("auto.offset.reset", "use an input's `start`"),
    ("isolation.level", "only committed records are read"),
    ("enable.auto.commit", "positions are committed with the results; see `commit-interval`"),
    ("auto.commit.enable", "positions are committed with the results; see `commit-interval`"),
    ("auto.commit.interval.ms", "use `commit-interval`"),
    ("enable.auto.offset.store", "positions are committed with the results"),
    ("enable.partition.eof", "use an input's `stop-at-end`"),
    ("enable.idempotence", "use `guarantee`"),
    ("acks", "every write waits for all replicas"),
    ("request.required.acks", "every write waits for all replicas"),
    ("delivery.report.only.error", "every write is confirmed"),
    ("group.protocol", "use `cluster`"),
    ("partition.assignment.strategy", "use `cluster`"),
];

/// In a server's connection, lets tenants log in with the credentials of the server's machine.
const LEND: &str = "lend-host-identity";

/// Whether Mortise sets this Kafka property itself.
pub fn is_controlled_property(name: &str) -> bool {
    CONTROLLED.iter().any(|(controlled, _)| *controlled == name)
}

/// The properties of a job that uses a topic.
pub(super) fn kafka(root: Section<'_>) -> Result<Properties> {
    let section = root.read("kafka", Setting::section)?;
    if let Some(tenant) = root.document.tenant() {
        return tenant_kafka(root, section, tenant);
    }
    if root.document.is_offline() { Ok(Properties::new()) } else { properties(root, section) }
}

/// A table of properties that the operator wrote.
pub(super) fn properties(root: Section<'_>, section: Option<Section<'_>>) -> Result<Properties> {
    let mut properties = Properties::new();
    if let Some(section) = section {
        refuse_connection(section)?;
        collect(section, "", &mut properties)?;
    }
    if properties.get("bootstrap.servers").is_none_or(String::is_empty) {
        let fix = "a job with a topic needs a [kafka] table with \"bootstrap.servers\" = \"HOST:9092\"";
        return Err(section.unwrap_or(root).error(fix));
    }
    Ok(properties)
}

pub(super) fn refuse_connection(section: Section<'_>) -> Result<()> {
    section.refuse(&["connection"], "picks one of a server's connections; to run the job yourself, give the address")
}

/// Without quotes, TOML reads `bootstrap.servers` as a table in a table. Both spellings mean one property.
fn collect(section: Section<'_>, prefix: &str, properties: &mut Properties) -> Result<()> {
    for setting in section.settings() {
        let name = format!("{prefix}{}", setting.name);
        let setting = Setting { name: &name, ..setting };
        // librdkafka also takes its topic properties with this prefix.
        let plain = name.strip_prefix("topic.").unwrap_or(&name);
        if let Some((_, instead)) = CONTROLLED.iter().find(|(controlled, _)| *controlled == plain) {
            return Err(setting.error(format!("is set by Mortise, so remove it: {instead}")));
        }
        let value = match setting.value {
            DeValue::Table(_) => {
                collect(setting.section()?, &format!("{name}."), properties)?;
                continue;
            }
            DeValue::Integer(_) => setting.number(i64::MIN..=i64::MAX)?.to_string(),
            DeValue::Float(number) => number.as_str().to_owned(),
            DeValue::Boolean(flag) => flag.to_string(),
            _ => setting.expanded()?,
        };
        if properties.insert(name.clone(), value).is_some() {
            return Err(setting.error("is given twice; keep one"));
        }
    }
    Ok(())
}

fn tenant_kafka(root: Section<'_>, section: Option<Section<'_>>, tenant: &TenantAccess) -> Result<Properties> {
    let settings = section.map(Section::settings).unwrap_or_default();
    if let Some(property) = settings.iter().find(|setting| setting.name != "connection") {
        return Err(property.error("is the operator's to set; on a shared server [kafka] takes only `connection`"));
    }
    if let Some(connection) = settings.first() {
        return connection.blame(for_tenant(pick(*connection, &tenant.kafka)?));
    }
    let mut connections = tenant.kafka.iter();
    match (connections.next(), connections.next()) {
        (Some((_, only)), None) => for_tenant(only).map_err(|error| root.error(error)),
        (Some((name, _)), Some(_)) => {
            Err(root
                .error(format!("you have several Kafka connections; pick one, as in [kafka] connection = {name:?}")))
        }
        (None, _) => Err(root.error("you have no Kafka connection; ask the operator for one")),
    }
}

/// A connection that names no credentials of its own would give a tenant whatever the host may do.
fn for_tenant(connection: &Properties) -> Result<Properties> {
    let mut properties = connection.clone();
    let is_lent = properties.remove(LEND).is_some_and(|flag| flag == "true");
    let get = |name: &str| properties.get(name).map(String::as_str).filter(|value| !value.is_empty());
    let is_sasl = get("security.protocol").is_some_and(|protocol| protocol.to_ascii_lowercase().starts_with("sasl_"));
    let borrowed = match get("sasl.mechanisms").or(get("sasl.mechanism")) {
        Some("AWS_MSK_IAM") if get("sasl.aws.access.key.id").is_none() => Some("AWS credentials"),
        // Even with a keytab, since a process has one ticket cache.
        Some("GSSAPI") | None => Some("Kerberos tickets"),
        _ => None,
    };
    if let Some(borrowed) = borrowed.filter(|_| is_sasl && !is_lent) {
        bail!(
            "the connection would log in with the server's own {borrowed}; ask the operator to give it credentials of \
             its own, or to set `{LEND} = true` in it"
        );
    }
    Ok(properties)
}

/// One of the things that the operator has defined, by name.
pub(super) fn pick<'a, T>(setting: Setting<'_>, defined: &'a BTreeMap<String, T>) -> Result<&'a T> {
    let name = setting.text()?;
    defined.get(name).ok_or_else(|| {
        let names: Vec<_> = defined.keys().map(String::as_str).collect();
        setting.error(format!("must name one that the operator has defined for you; {}", suggest(name, &names)))
    })
}

/// A URL with one of these schemes. Errors leave it out, since it may hold a password.
pub(super) fn url(setting: Setting<'_>, schemes: &[&str]) -> Result<String> {
    let url = setting.expanded()?;
    match url.split_once("://") {
        Some((scheme, rest)) if schemes.contains(&scheme) && !rest.is_empty() => {
            let written =
                setting.text()?.split_once("://").and_then(|(_, written)| written.split('/').next()?.rsplit_once('@'));
            let login =
                written.map(|(login, _)| setting.blame(expand(login, |name| std::env::var(name).ok()))).transpose();
            Ok(format!(
                "{scheme}://{}",
                with_escaped_login(rest, login.ok().flatten().filter(|login| rest.starts_with(login)))
            ))
        }
        _ => Err(setting.error(format!("must be a URL that starts with {}://", schemes.join(":// or ")))),
    }
}

/// A schema registry's URL, which a tenant names by the operator's name for it.
pub(super) fn registry(setting: Setting<'_>) -> Result<String> {
    match setting.document.tenant() {
        Some(tenant) => pick(setting, &tenant.schema_registries).cloned(),
        None if setting.document.is_offline() => Ok(setting.text()?.to_owned()),
        None => url(setting, &["http", "https"]),
    }
}

/// Escapes the user and password in what follows a URL's scheme. Escapes that are there already stay.
fn with_escaped_login(rest: &str, known_login: Option<String>) -> String {
    const IN_LOGIN: &AsciiSet = &NON_ALPHANUMERIC.remove(b':').remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let (login, host) = authority.rsplit_once('@').map_or((None, authority), |(login, host)| (Some(login), host));
    let has_no_port =
        host.rsplit_once(':').is_some_and(|(_, port)| !port.ends_with(']') && port.parse::<u16>().is_err());
    let guessed = if has_no_port { rest.rfind('@') } else { login.map(str::len) };
    let Some(end) = known_login.map(|login| login.len()).or(guessed) else { return rest.to_owned() };
    let escape = |(index, part): (usize, &str)| {
        let is_escape = part.get(..2).is_some_and(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()));
        let percent = match (index, is_escape) {
            (0, _) => "",
            (_, true) => "%",
            (_, false) => "%25",
        };
        format!("{percent}{}", utf8_percent_encode(part, IN_LOGIN))
    };
    rest[..end].split('%').enumerate().map(escape).collect::<String>() + &rest[end..]
}

/// Fills in `${VAR}` and `${VAR:-default}`. `$${` stands for `${`.
pub(super) fn expand(mut text: &str, variable: impl Fn(&str) -> Option<String>) -> Result<String> {
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once("${") {
        expanded += before;
        text = after;
        if before.ends_with('$') {
            expanded.push('{');
            continue;
        }
        let reference;
        (reference, text) = after.split_once('}').context("a `${` has no `}`; write `$${` for those two characters")?;
        expanded += &match reference.split_once(":-") {
            Some((name, default)) => variable(name).filter(|value| !value.is_empty()).unwrap_or_else(|| default.into()),
            None => match variable(reference) {
                Some(value) => value,
                None => bail!("the environment has no {reference}; set it, or write ${{{reference}:-default}}"),
            },
        };
    }
    Ok(expanded + text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_may_hold_what_would_end_a_urls_login() {
        for (rest, login, expected) in [
            ("u:1/b@c#d@host/a@b", Some("u:1/b@c#d"), "u:1%2Fb%40c%23d@host/a@b"),
            ("u:a/b+c@host:1/db", None, "u:a%2Fb%2Bc@host:1/db"),
            ("u:a@b@host/db", None, "u:a%40b@host/db"),
            ("u:a%40b%@host", None, "u:a%40b%25@host"),
            ("host:80/users/@me", None, "host:80/users/@me"),
        ] {
            assert_eq!(with_escaped_login(rest, login.map(str::to_owned)), expected);
        }
    }
}
