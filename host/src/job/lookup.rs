//! `[[lookup]]`.

use std::collections::BTreeMap;

use anyhow::Result;

use super::document::Section;
use super::setting::Setting;
use super::{Format, Input, Lookup, LookupConnection, LookupKey, LookupSource, OnFailure, RedisType};
use super::{connections, expressions, limits, names, select_scope};
use crate::expression::Type;
use crate::model::{InputId, Millis};

const COMMON: &[&str] =
    &["name", "input", "by", "by-expression", "types", "ignore-parse-errors", "returns", "all-rows"];
const SOURCES: &[&str] = &["postgres", "redis", "http", "table", "connection"];
const FETCHING: &[&str] = &["cache-ttl", "cache-size", "timeout", "retries", "concurrency", "on-failure"];
const PARTICULAR: &[&str] = &["query", "prefix", "type", "headers"];
const POLICIES: &[(&str, OnFailure)] =
    &[("wait", OnFailure::Wait), ("dead-letter", OnFailure::DeadLetter), ("continue", OnFailure::Continue)];
const MAX_LOOKUPS: usize = 16;
const DEFAULT_CACHE_BYTES: usize = 32 << 20;

pub(super) fn read_all(root: Section<'_>, inputs: &[Input], tables: &[Input]) -> Result<Vec<Lookup>> {
    let sections = root.list("lookup", MAX_LOOKUPS)?;
    for section in &sections {
        section.allow(&[COMMON, SOURCES, FETCHING, PARTICULAR].concat())?;
    }
    let max_cache_bytes =
        limits::ceilings(root.document).memory_bytes / sections.len().max(1) / stages_with_lookups(root)?;
    let mut lookups: Vec<Lookup> = Vec::new();
    for (section, name) in sections.iter().zip(names::distinct_names(&sections)?) {
        let input = input(*section, inputs)?;
        let lookup = Lookup {
            name: name.to_owned(),
            input,
            id: lookups.len() as u16,
            by: key(*section, &lookups, input)?,
            returns: section.read("returns", |ty| select_scope::sql(ty, Type::parse))?,
            all_rows: section.flag("all-rows")?,
            source: source(*section, tables)?,
            cache_ttl: section.read("cache-ttl", Setting::duration)?.unwrap_or(Millis(60_000)),
            cache_bytes: section
                .read("cache-size", |size| size.size(1 << 10..=max_cache_bytes))?
                .unwrap_or(DEFAULT_CACHE_BYTES.min(max_cache_bytes)),
            timeout: section
                .read("timeout", |timeout| timeout.duration_up_to(Millis(600_000)))?
                .unwrap_or(Millis(5000)),
            retries: section.read("retries", |retries| retries.number(0..=100))?.unwrap_or(3),
            concurrency: section.read("concurrency", |requests| requests.number(1..=4096))?.unwrap_or(256),
            on_failure: section.read("on-failure", |policy| policy.choice(POLICIES))?.unwrap_or_default(),
        };
        match lookup.source {
            LookupSource::Table(index) if !tables[index].format.is_change_stream() && tables[index].id.is_none() => {
                if lookups.iter().any(|other| other.source == lookup.source && other.all_rows != lookup.all_rows) {
                    section.refuse(&["table"], "must have the same `all-rows` in each of its lookups")?;
                }
            }
            LookupSource::Postgres { .. } => {}
            _ => section
                .refuse(&["all-rows"], "applies only to PostgreSQL, and to a table whose rows have no id; remove it")?,
        }
        lookups.push(lookup);
    }
    Ok(lookups)
}

fn key(section: Section<'_>, earlier: &[Lookup], input: InputId) -> Result<LookupKey> {
    if section.get("by-expression").is_none() {
        section.refuse(&["types", "ignore-parse-errors"], "is for `by-expression`; add that, or remove this")?;
        return section.require("by", "\"user_id\"")?.field().map(LookupKey::Field);
    }
    let key = section.one_of(&["by", "by-expression"])?;
    Ok(LookupKey::Computed(expressions::of_record(section, None, Some(key), (earlier, input))?.into()))
}

/// The ceiling for caches holds for the whole job.
fn stages_with_lookups(table: Section<'_>) -> Result<usize> {
    let stages = table.document.root().list("stage", usize::MAX)?;
    Ok(stages.iter().filter(|stage| stage.get("lookup").is_some()).count().max(1))
}

fn input(section: Section<'_>, inputs: &[Input]) -> Result<InputId> {
    let index = match (section.get("input"), inputs) {
        (None, [_]) => 0,
        _ => index_of(section.require("input", &format!("{:?}", inputs[0].name))?, inputs)?,
    };
    if inputs[index].format == Format::Raw {
        section.refuse(
            &["by", "by-expression"],
            format!("names a field, and the raw records of `{}` have none", inputs[index].name),
        )?;
    }
    Ok(InputId(index as u16))
}

fn index_of(setting: Setting<'_>, among: &[Input]) -> Result<usize> {
    setting.choice(&among.iter().map(|input| input.name.as_str()).zip(0..).collect::<Vec<_>>())
}

fn source(section: Section<'_>, tables: &[Input]) -> Result<LookupSource> {
    let setting = section.one_of(SOURCES)?;
    let only = |own: &[&str]| {
        let foreign: Vec<_> = PARTICULAR.iter().copied().filter(|option| !own.contains(option)).collect();
        section.refuse(&foreign, "does not apply to this kind of lookup; remove it")
    };
    if setting.name == "table" {
        only(&[])?;
        section.refuse(FETCHING, "does not apply to a table, which the job holds itself; remove it")?;
        return index_of(setting, tables).map(LookupSource::Table);
    }
    Ok(match connection(section, setting)? {
        LookupConnection::Postgres { url } => {
            only(&["query"])?;
            LookupSource::Postgres { url, query: query(section)? }
        }
        LookupConnection::Redis { url, prefix } => {
            only(&["prefix", "type"])?;
            let kind = section
                .read("type", |kind| kind.choice(&[("string", RedisType::String), ("hash", RedisType::Hash)]))?;
            let prefix = prefix + section.read("prefix", Setting::text)?.unwrap_or_default();
            LookupSource::Redis { url, prefix, kind: kind.unwrap_or_default() }
        }
        LookupConnection::Http { url, headers } => {
            only(&["headers"])?;
            LookupSource::Http { url, headers }
        }
    })
}

pub(super) fn connection(section: Section<'_>, setting: Setting<'_>) -> Result<LookupConnection> {
    if let Some(tenant) = section.document.tenant() {
        let fix = "is the operator's to set; on a shared server pick a `connection` by name";
        section.refuse(&["postgres", "redis", "http", "headers"], fix)?;
        return connections::pick(setting, &tenant.lookups).cloned();
    }
    if section.document.is_offline() && setting.name == "connection" {
        let (url, prefix) = Default::default();
        let has_query = section.get("query").is_some();
        return Ok(if has_query {
            LookupConnection::Postgres { url }
        } else {
            LookupConnection::Redis { url, prefix }
        });
    }
    connections::refuse_connection(section)?;
    Ok(match setting.name {
        "postgres" => LookupConnection::Postgres { url: connections::url(setting, &["postgres", "postgresql"])? },
        "redis" => {
            LookupConnection::Redis { url: connections::url(setting, &["redis", "rediss"])?, prefix: String::new() }
        }
        _ => LookupConnection::Http {
            url: http_url(setting)?,
            headers: section.read("headers", headers)?.unwrap_or_default(),
        },
    })
}

fn query(section: Section<'_>) -> Result<String> {
    let setting = section.require("query", "\"SELECT level FROM users WHERE id = $1\"")?;
    let query = setting.text()?;
    if query.contains("$1") { Ok(query.to_owned()) } else { Err(setting.error("must take the looked-up value as $1")) }
}

/// A record must not be able to choose the host that is asked.
fn http_url(setting: Setting<'_>) -> Result<String> {
    let url = connections::url(setting, &["http", "https"])?;
    let origin =
        |key| url::Url::parse(&url.replace("{key}", key)).map(|url| url[..url::Position::BeforePath].to_owned());
    if !url.contains("{key}") || origin("1") != origin("2") {
        return Err(setting.error("must hold {key} in its path or query, as in \"https://HOST/users/{key}\""));
    }
    setting.blame(origin("1").map_err(Into::into))?;
    Ok(url)
}

fn headers(setting: Setting<'_>) -> Result<BTreeMap<String, String>> {
    setting.section()?.settings().into_iter().map(|header| Ok((header.name.to_owned(), header.expanded()?))).collect()
}
