//! A Redis string or hash.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, ErrorKind, RedisError, RedisResult};
use serde::de::IgnoredAny;

use super::pool::Pool;
use super::remote::{Failure, Found};
use super::{ANSWER_BYTES, too_large};
use crate::job::RedisType;

pub struct Redis {
    client: Client,
    prefix: String,
    kind: RedisType,
    pool: Pool<MultiplexedConnection>,
}

impl Redis {
    pub fn new(url: &str, prefix: &str, kind: RedisType) -> Result<Self> {
        let client = Client::open(url)
            .map_err(|_| anyhow!("`redis` is not a valid URL; write redis://USER:PASSWORD@HOST:6379/0"))?;
        Ok(Self { client, prefix: prefix.to_owned(), kind, pool: Pool::new(1) })
    }

    async fn connect(&self) -> Result<MultiplexedConnection, Failure> {
        // The lookup's own `timeout` is the only one.
        let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        self.client.get_multiplexed_async_connection_with_config(&config).await.map_err(classify)
    }

    pub async fn get(&self, key: &str) -> Result<Found, Failure> {
        let lease = self.pool.lease(self.connect()).await?;
        let (mut connection, name) = (lease.connection().clone(), format!("{}{key}", self.prefix));
        lease.settle(match self.kind {
            RedisType::String => string(&mut connection, &name).await.map_err(classify).and_then(as_json),
            RedisType::Hash => {
                let fields = redis::cmd("HGETALL").arg(&name).query_async(&mut connection).await;
                fields.map_err(classify).and_then(as_object)
            }
        })
    }
}

/// Fetches no more of it than shows that it is too large.
async fn string(connection: &mut MultiplexedConnection, name: &str) -> RedisResult<Found> {
    let value: Vec<u8> = redis::cmd("GETRANGE").arg(name).arg(0).arg(ANSWER_BYTES).query_async(connection).await?;
    Ok(Some(value).filter(|value| !value.is_empty()))
}

/// JSON stays as it is, and other text becomes a JSON string.
fn as_json(value: Found) -> Result<Found, Failure> {
    let Some(value) = value else { return Ok(None) };
    if value.len() > ANSWER_BYTES {
        return Err(Failure::Key(too_large()));
    }
    let text = text(value)?;
    let is_json = serde_json::from_str::<IgnoredAny>(&text).is_ok();
    Ok(Some(if is_json { text } else { serde_json::Value::from(text).to_string() }.into_bytes()))
}

fn as_object(fields: BTreeMap<Vec<u8>, Vec<u8>>) -> Result<Found, Failure> {
    let members = fields.into_iter().map(|(name, value)| Ok((text(name)?, text(value)?.into())));
    let object: serde_json::Map<_, _> = members.collect::<Result<_, _>>()?;
    Ok((!object.is_empty()).then(|| serde_json::Value::from(object).to_string().into_bytes()))
}

fn text(bytes: Vec<u8>) -> Result<String, Failure> {
    String::from_utf8(bytes).map_err(|_| Failure::Key("the value is not UTF-8 text".into()))
}

fn classify(error: RedisError) -> Failure {
    let cause = format!("Redis: {error}");
    match error.code() {
        Some("WRONGTYPE") => Failure::Key(format!("{cause}; check the lookup's `type`")),
        Some("MOVED" | "ASK") => {
            Failure::Setup("Redis Cluster is not supported; name a single server or a proxy".into())
        }
        code if matches!(code, Some("NOAUTH" | "WRONGPASS" | "NOPERM"))
            || error.kind() == ErrorKind::AuthenticationFailed =>
        {
            Failure::Setup(format!("{cause}; check the user and password in `redis`"))
        }
        Some("DENIED") => Failure::Setup(cause),
        _ if cause.contains("DB index is out of range") || cause.contains("SELECT is not allowed") => {
            Failure::Setup(format!("{cause}; check the database's number in `redis`"))
        }
        _ if cause.contains("unknown command") => {
            Failure::Setup(format!("{cause}; `redis` must name a server that holds data, and not a Sentinel"))
        }
        _ => Failure::of_connection(
            cause,
            "check the scheme and host in `redis`, and name a private authority in SSL_CERT_FILE",
        ),
    }
}
