//! A server's file of connections, from which the operator grants some to each tenant.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use super::document::{Document, Section};
use super::setting::Setting;
use super::{Context, LookupConnection, TenantAccess, Trust, connections, lookup, read_text};

/// Every connection in the file, with no topic prefix.
pub fn read_connections(file: &Path) -> Result<TenantAccess> {
    let (text, context) = (read_text(file)?, Context { file: file.to_owned(), trust: Trust::Operator });
    let document = Document::parse(&text, &context)?;
    let root = document.root().allow(&["kafka", "lookup", "schema-registry"])?;
    Ok(TenantAccess {
        kafka: named(root, "kafka", |kafka| connections::properties(root, Some(kafka.section()?)))?,
        lookups: named(root, "lookup", lookup_connection)?,
        schema_registries: named(root, "schema-registry", |url| connections::url(url, &["http", "https"]))?,
        ..TenantAccess::default()
    })
}

fn named<T>(root: Section<'_>, kind: &str, read: impl Fn(Setting<'_>) -> Result<T>) -> Result<BTreeMap<String, T>> {
    let settings = root.read(kind, Setting::section)?.map(Section::settings).unwrap_or_default();
    settings.into_iter().map(|setting| Ok((setting.name.to_owned(), read(setting)?))).collect()
}

fn lookup_connection(setting: Setting<'_>) -> Result<LookupConnection> {
    let section = setting.section()?;
    let address = section.one_of(&["postgres", "redis", "http"])?;
    let mut connection = lookup::connection(section, address)?;
    match &mut connection {
        LookupConnection::Postgres { .. } => section.allow(&["postgres"]),
        LookupConnection::Http { .. } => section.allow(&["http", "headers"]),
        LookupConnection::Redis { prefix, .. } => {
            section.read("prefix", Setting::text)?.unwrap_or_default().clone_into(prefix);
            section.allow(&["redis", "prefix"])
        }
    }?;
    Ok(connection)
}
