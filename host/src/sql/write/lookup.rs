//! A lookup join's `[[lookup]]`: a query to PostgreSQL, or a `[[table]]` that the job holds.

use toml_edit::{Table as Toml, value};

use super::access::{granted, same_place, with_login};
use super::job_file::JobWriter;
use super::reading::{Reading, columns_read};
use super::stage::type_entry;
use super::{connector, fields, one_or_list, optional};
use crate::expression::{Checked, Expr, Fault, Type};
use crate::job::LookupConnection;
use crate::model::Millis;
use crate::sql::plan::{Input, Lookup, Origin, Scan};
use crate::sql::read::{self, Entry, Options, TableDefinition};

const JDBC_OPTIONS: &[&str] = &[
    "connector",
    "url",
    "connection",
    "table-name",
    "username",
    "password",
    "driver",
    "lookup.",
    "connection.",
    "scan.",
    "sink.",
];

impl<'a> JobWriter<'a> {
    /// Its name is the last of the input's lookups.
    pub fn lookup(&mut self, lookup: &Lookup<'a>, reading: &Reading<'_, '_>) -> Checked<Toml> {
        let (mut entry, options) = (Toml::new(), &lookup.table.options);
        (entry["name"], entry["input"]) = (optional(reading.lookups.last()), value(&reading.name));
        entry["by-expression"] = one_or_list(lookup.keys.iter().map(|(by, _)| reading.print(by)).collect());
        entry["returns"] = value(lookup.returns.to_string());
        entry["all-rows"] = optional(matches!(lookup.returns, Type::Array(_)).then_some(true));
        if options.require("connector")?.value == "jdbc" {
            options.allow(JDBC_OPTIONS)?;
            let (option, address) = self.postgres(options)?;
            (entry[option], entry["query"]) = (value(address), value(query(lookup)?));
            entry["cache-ttl"] = value(cache_ttl(options)?.to_string());
            let retries = options
                .get("lookup.max-retries")
                .map(|own| own.value.parse::<i64>().map_err(|_| own.fault("must be a number")));
            entry["retries"] = optional(retries.transpose()?);
        } else {
            entry["table"] = value(self.held_table(lookup)?);
        }
        type_entry(reading, &columns_read(lookup.keys.iter().map(|(by, _)| by), 0), &mut entry).map(|()| entry)
    }

    /// The option that says where the database is, and its value.
    fn postgres(&mut self, options: &Options) -> Checked<(&'static str, String)> {
        if let Some(name) = options.get("connection") {
            return Ok(("connection", name.value.clone()));
        }
        let given = options.require("url")?;
        let rest = given.value.strip_prefix("jdbc:postgresql://").ok_or_else(|| {
            given.fault("must start with jdbc:postgresql://, the only database that a lookup join can ask")
        })?;
        let (place, parameters) = rest.split_once('?').unwrap_or((rest, ""));
        let url = format!("postgres://{place}");
        if let Some(tenant) = self.access.tenant() {
            let is_meant = |own: &LookupConnection| matches!(own, LookupConnection::Postgres { url: own } if same_place(own, &url));
            return Ok(("connection", granted(given, &tenant.lookups, is_meant)?));
        }
        let login = |name| options.get(name).map_or("", |own| &own.value);
        let url =
            if login("username").is_empty() { url } else { with_login(&url, login("username"), login("password")) };
        let kept = parameters.split_terminator('&').filter_map(|parameter| translate(parameter, given, self.warnings));
        Ok(("postgres", [url, Vec::from_iter(kept).join("&")].join("?").trim_end_matches('?').to_owned()))
    }

    /// Adds a `[[table]]`, and gives its name.
    fn held_table(&mut self, lookup: &Lookup<'a>) -> Checked<String> {
        let (table, mut entry) = (lookup.table, Toml::new());
        let (name, source) = (
            self.labels.take(&table.name.value, "table"),
            connector::source(table, &self.script.settings, self.access)?,
        );
        entry["name"] = value(&name);
        entry.extend(
            source
                .input
                .into_iter()
                .filter(|(option, _)| !["start", "stop-at-end", "idle-after"].contains(&option.as_str())),
        );
        if !source.key_columns.is_empty() {
            entry["metadata"] = value(toml_edit::InlineTable::from_iter(source.key_columns));
        }
        if table.is_change_stream() {
            entry["id"] = fields(&Vec::from_iter(table.primary_key.iter().map(|name| vec![name.clone()])));
        }
        let input = Input::new(Origin::Table(Scan { table, clock: None, lookups: Vec::new() }));
        let (reading, key) = (
            Reading { input: &input, name: name.clone(), lookups: Vec::new() },
            lookup.keys.iter().map(|(_, column)| column),
        );
        entry["key-expression"] = one_or_list(key.clone().map(|column| reading.print(column)).collect());
        type_entry(&reading, &columns_read(key, 0), &mut entry)?;
        self.held_tables.push((table, entry));
        Ok(name)
    }
}

/// A parameter of a JDBC URL, as libpq has it.
fn translate(parameter: &str, url: &Entry, warnings: &mut Vec<Fault>) -> Option<String> {
    match parameter.split_once('=').unwrap_or((parameter, "true")) {
        ("sslmode" | "sslrootcert" | "user" | "password", _) => Some(parameter.to_owned()),
        ("ssl", "true") => Some("sslmode=require".to_owned()),
        ("currentSchema", schema) => Some(format!("options=-csearch_path%3D{schema}")),
        (name, _) => {
            warnings
                .push(url.fault(format!("has the parameter `{name}`, which is for Java's driver and has no effect")));
            None
        }
    }
}

/// As in Flink, nothing is cached unless the table asks for it.
fn cache_ttl(options: &Options) -> Checked<Millis> {
    const USUAL: Millis = Millis(60_000);
    let ttl =
        ["lookup.partial-cache.expire-after-write", "lookup.partial-cache.expire-after-access", "lookup.cache.ttl"]
            .into_iter()
            .find_map(|name| options.get(name));
    Ok(match (options.choice("lookup.cache", &[("NONE", false), ("PARTIAL", true)])?, ttl) {
        (Some(false), _) | (None, None) => Millis::ZERO,
        (_, Some(ttl)) => read::duration(&ttl.value, ttl.line)?.unwrap_or_default(),
        (Some(true), None) => USUAL,
    })
}

fn query(lookup: &Lookup<'_>) -> Checked<String> {
    let table = lookup.table;
    let selected = table.fields().map(|(_, name, ty)| match ty {
        Type::Bytes => format!("translate(encode({}, 'base64'), E'\\n', '') AS {}", identifier(name), quoted(name)),
        _ => format!("{} AS {}", identifier(name), quoted(name)),
    });
    let condition = |(position, (_, column)): (usize, &(Expr, Expr))| {
        let (name, ty) = key_column(column, table);
        match lookup.keys.len() {
            1 => format!("{} = $1", identifier(name)),
            _ => format!("{} = ($1::json->>{position})::{}", identifier(name), postgres_type(ty)),
        }
    };
    let name = table.options.require("table-name")?;
    let is_plain = |part: &str| {
        !part.is_empty()
            && part.trim_matches('"').chars().all(|character| character.is_alphanumeric() || "_$- ".contains(character))
    };
    if !name.value.split('.').all(is_plain) {
        return Err(name.fault("must be the name of a table or a view, such as 'public.customers'"));
    }
    let from = name
        .value
        .split('.')
        .map(|part| if part.starts_with('"') { quoted(part.trim_matches('"')) } else { identifier(part) });
    let [selected, conditions] = [
        Vec::from_iter(selected).join(", "),
        Vec::from_iter(lookup.keys.iter().enumerate().map(condition)).join(" AND "),
    ];
    Ok(format!("SELECT {selected} FROM {} WHERE {conditions}", Vec::from_iter(from).join(".")))
}

fn key_column<'t>(key: &Expr, table: &'t TableDefinition) -> (&'t str, &'t Type) {
    let read = columns_read([key], 0);
    table
        .fields()
        .find(|(position, ..)| read.contains(position))
        .map(|(_, name, ty)| (name, ty))
        .expect("a key is a column")
}

/// Flink does not quote names, so PostgreSQL takes them in small letters.
fn identifier(name: &str) -> String {
    quoted(&name.to_ascii_lowercase())
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn postgres_type(ty: &Type) -> &'static str {
    match ty {
        Type::Integer { .. } => "bigint",
        Type::Decimal { .. } => "numeric",
        Type::Float | Type::Double => "float8",
        Type::Boolean => "boolean",
        Type::Date => "date",
        Type::Time => "time",
        Type::Timestamp { .. } => "timestamp",
        _ => "text",
    }
}
