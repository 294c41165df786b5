//! A query's first row or all its rows, which the server itself turns into JSON.

use std::error::Error;
use std::sync::Arc;

use anyhow::Result;
use bytes::BytesMut;
use postgres_native_tls::MakeTlsConnector;
use tokio::sync::Semaphore;
use tokio_postgres::Config;
use tokio_postgres::types::{Format, IsNull, ToSql, Type, to_sql_checked};

use super::pool::Pool;
use super::postgres_session::Session;
use super::remote::{Failure, Found, describe};
use super::{ANSWER_BYTES, postgres_url};
use crate::job::Lookup;

/// A server allows 100 by default.
const MAX_CONNECTIONS: usize = 16;
const CHECK_LOGIN: &str = "check the user, password and database in `postgres`";
const CHECK_TLS: &str = "check the host, `sslmode` and `sslrootcert` in `postgres`";

pub struct Postgres {
    config: Config,
    tls: MakeTlsConnector,
    query: String,
    pool: Pool<Session>,
    /// One for each connection, which keeps it while it closes.
    places: Arc<Semaphore>,
}

impl Postgres {
    pub fn new(url: &str, query: &str, Lookup { concurrency, all_rows, .. }: &Lookup) -> Result<Self> {
        let (config, tls) = postgres_url::parse(url)?;
        let (query, max) = (query.trim_end().trim_end_matches(';'), ANSWER_BYTES + 1);
        let query = match all_rows {
            // So many rows are past the limit whatever they hold.
            true => format!(
                "SELECT left(coalesce(json_agg(found.*), '[]')::text, {max}) FROM (SELECT * FROM (\n{query}\n) rows LIMIT {max}) found"
            ),
            false => format!("SELECT left(row_to_json(found.*)::text, {max}) FROM (\n{query}\n) found LIMIT 1"),
        };
        let size = MAX_CONNECTIONS.min(*concurrency);
        Ok(Self { config, tls, query, pool: Pool::new(size), places: Arc::new(Semaphore::new(size)) })
    }

    async fn connect(&self) -> Result<Session, Failure> {
        Session::open(&self.config, &self.tls, &self.places).await.map_err(classify_login)
    }

    pub async fn get(&self, key: &str) -> Result<Found, Failure> {
        let lease = self.pool.lease(self.connect()).await?;
        let awaited = lease.connection().awaited();
        // An unnamed statement takes one round trip, and also works through a pooler.
        let rows = lease.connection().client.query_typed(&self.query, &[(&Untyped(key), Type::UNKNOWN)]).await;
        awaited.end();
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

fn classify_login(error: tokio_postgres::Error) -> Failure {
    let Some(refusal) = error.as_db_error() else {
        // The driver tells its kinds of error apart only in their text.
        return match describe(error) {
            cause if cause.starts_with("invalid configuration") || cause.starts_with("authentication error") => {
                Failure::Setup(format!("{cause}; {CHECK_LOGIN}"))
            }
            cause if cause.contains("server does not support TLS") => Failure::Setup(format!("{cause}; {CHECK_TLS}")),
            cause => Failure::of_connection(cause, CHECK_TLS),
        };
    };
    let cause = format!("PostgreSQL says: {}", refusal.message());
    // PgBouncer gives all its errors the code of a protocol violation.
    let by_pooler = ["authentication failed", "no such user", "no such database", "SSL required"];
    match refusal.code().code().get(..2) {
        Some("28" | "3D") => Failure::Setup(format!("{cause}; {CHECK_LOGIN}")),
        Some("08") if by_pooler.iter().any(|sign| cause.contains(sign)) => {
            Failure::Setup(format!("{cause}; {CHECK_LOGIN}"))
        }
        Some("22" | "42" | "0A") => Failure::Setup(format!("{cause}; check the user and the parameters in `postgres`")),
        _ => Failure::Outage(cause),
    }
}

fn classify(error: tokio_postgres::Error) -> Failure {
    let Some(refusal) = error.as_db_error() else { return Failure::Outage(describe(error)) };
    let cause = format!("PostgreSQL says: {}", refusal.message());
    match refusal.code().code().get(..2) {
        // Data, cardinality, and errors that a function raises.
        Some("22" | "21" | "P0") => Failure::Key(cause),
        Some("28" | "3D") => Failure::Setup(format!("{cause}; {CHECK_LOGIN}")),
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
