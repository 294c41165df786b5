//! A query's first row or all its rows, which the server itself turns into JSON.

use std::error::Error;

use anyhow::{Result, anyhow};
use bytes::BytesMut;
use postgres_native_tls::MakeTlsConnector;
use tokio_postgres::config::SslMode;
use tokio_postgres::types::{Format, IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{Client, Config};

use super::ANSWER_BYTES;
use super::pool::Pool;
use super::remote::{Failure, Found, Task, describe};
use crate::job::Lookup;

/// A server allows 100 by default.
const MAX_CONNECTIONS: usize = 16;

pub struct Postgres {
    config: Config,
    tls: MakeTlsConnector,
    query: String,
    pool: Pool<(Client, Task)>,
}

impl Postgres {
    pub fn new(url: &str, query: &str, Lookup { concurrency, all_rows, .. }: &Lookup) -> Result<Self> {
        let config: Config = url.replace("sslmode=verify-full", "sslmode=require").parse().map_err(|_| {
            anyhow!("`postgres` is not a valid URL; write postgres://USER:PASSWORD@HOST:5432/DATABASE?sslmode=require")
        })?;
        // Whoever accepts no TLS at all has no use for a certificate, and many servers sign their own.
        let optional = config.get_ssl_mode() == SslMode::Prefer;
        let tls = native_tls::TlsConnector::builder().danger_accept_invalid_certs(optional).build()?;
        let (query, max) = (query.trim_end().trim_end_matches(';'), ANSWER_BYTES + 1);
        let query = match all_rows {
            // So many rows are past the limit whatever they hold.
            true => format!(
                "SELECT left(coalesce(json_agg(found.*), '[]')::text, {max}) FROM (SELECT * FROM (\n{query}\n) rows LIMIT {max}) found"
            ),
            false => format!("SELECT left(row_to_json(found.*)::text, {max}) FROM (\n{query}\n) found LIMIT 1"),
        };
        Ok(Self { config, tls: MakeTlsConnector::new(tls), query, pool: Pool::new(MAX_CONNECTIONS.min(*concurrency)) })
    }

    async fn connect(&self) -> Result<(Client, Task), Failure> {
        let (client, connection) = self.config.connect(self.tls.clone()).await.map_err(classify)?;
        Ok((client, Task(tokio::spawn(connection).abort_handle())))
    }

    pub async fn get(&self, key: &str) -> Result<Found, Failure> {
        let lease = self.pool.lease(self.connect()).await?;
        // An unnamed statement takes one round trip, and also works through a pooler.
        let rows = lease.connection().0.query_typed(&self.query, &[(&Untyped(key), Type::UNKNOWN)]).await;
        lease.settle(match rows {
            Ok(rows) => rows.first().map(|row| row.try_get(0).map(String::into_bytes)).transpose().map_err(classify),
            Err(error) if is_of_another_type(&error) => Ok(None),
            Err(error) => Err(classify(error)),
        })
    }
}

/// The key is no value of its column's type, as `abc` is no integer, so no row has it.
fn is_of_another_type(error: &tokio_postgres::Error) -> bool {
    let about_key = |place: &str| place.contains("$1");
    error
        .as_db_error()
        .is_some_and(|error| error.code().code().starts_with("22") && error.where_().is_some_and(about_key))
}

fn classify(error: tokio_postgres::Error) -> Failure {
    let Some(refusal) = error.as_db_error() else { return Failure::Outage(describe(error)) };
    let cause = format!("PostgreSQL says: {}", refusal.message());
    match refusal.code().code().get(..2) {
        // Data, cardinality, and errors that a function raises.
        Some("22" | "21" | "P0") => Failure::Key(cause),
        Some("28" | "3D") => Failure::Setup(format!("{cause}; check the user, password and database in `postgres`")),
        Some("42" | "0A" | "3F") => Failure::Setup(format!("{cause}; check `query`")),
        _ => Failure::Outage(cause),
    }
}

/// A parameter sent as text, which the server reads as whatever type the query needs.
#[derive(Debug)]
struct Untyped<'a>(&'a str);

impl ToSql for Untyped<'_> {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn Error + Sync + Send>> {
        out.extend_from_slice(self.0.as_bytes());
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        Format::Text
    }

    to_sql_checked!();
}
