//! What every kind of server shares: the cache, the limit on requests, timeouts and retries.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use crossbeam_channel::{Receiver, RecvTimeoutError};
use futures_util::stream::{self, StreamExt, TryStreamExt};
use moka::sync::Cache;
use parking_lot::Mutex;
use tokio::runtime::Runtime;
use tokio::task::AbortHandle;

use super::http::Http;
use super::postgres::Postgres;
use super::redis::Redis;
use super::{ANSWER_BYTES, Answers, too_large};
use crate::job::{Lookup, LookupSource, OnFailure};
use crate::model::{Log, LookupResult, Millis, is_tls_refusal};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const MAX_PAUSE: Duration = Duration::from_secs(2);
const WARNING_INTERVAL: Duration = Duration::from_secs(60);
/// What the cache spends on an entry, besides its key and value.
const ENTRY_BYTES: usize = 256;
/// The cache refuses a time to live of more than 1,000 years.
const MAX_TTL: Millis = Millis(100 * 365 * 86_400_000);

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(2).thread_name("lookup").enable_all().build().expect("the process can start threads")
});

/// JSON, if anything was found.
pub type Found = Option<Vec<u8>>;

/// Causes never hold a URL, which may hold a password.
pub enum Failure {
    /// Asking again may help.
    Outage(String),
    /// This key will never have a result.
    Key(String),
    /// No key will, until the job or the server is set up differently.
    Setup(String),
}

impl Failure {
    /// A connection failed. `fix` is for the case that TLS can never succeed.
    pub fn of_connection(cause: String, fix: &str) -> Self {
        if is_tls_refusal(&cause) { Self::Setup(format!("{cause}; {fix}")) } else { Self::Outage(cause) }
    }
}

/// An error with its causes.
pub fn describe(error: impl std::error::Error + Send + Sync + 'static) -> String {
    format!("{:#}", anyhow!(error))
}

enum Server {
    Postgres(Box<Postgres>),
    Redis(Box<Redis>),
    Http(Http),
}

pub struct Remote {
    lookup: Lookup,
    server: Server,
    cache: Option<Cache<String, Found>>,
    log: Log,
    warned: Mutex<Option<Instant>>,
}

/// A round's requests, which stop when this is dropped.
pub struct Fetch {
    answers: Receiver<Result<Answers>>,
    outage: Arc<Mutex<Option<String>>>,
    _task: Task,
}

/// Ends a task when it is dropped.
pub struct Task(pub AbortHandle);

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Fetch {
    pub fn wait_until(&self, deadline: Instant) -> Result<Option<Answers>> {
        match self.answers.recv_deadline(deadline) {
            Ok(answers) => answers.map(Some),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => bail!("a lookup panicked, which is a fault in Mortise"),
        }
    }

    /// Set once a request has used up its retries.
    pub fn outage(&self) -> Option<String> {
        self.outage.lock().clone()
    }
}

impl Remote {
    pub fn new(lookup: &Lookup, log: &Log) -> Result<Arc<Self>> {
        let server = match &lookup.source {
            LookupSource::Postgres { url, query } => Server::Postgres(Postgres::new(url, query, lookup)?.into()),
            LookupSource::Redis { url, prefix, kind } => Server::Redis(Redis::new(url, prefix, *kind)?.into()),
            LookupSource::Http { url, headers } => Server::Http(Http::new(url, headers)?),
            LookupSource::Table(_) => bail!("a table has no server"),
        };
        let weight =
            |key: &String, found: &Found| (ENTRY_BYTES + key.len() + found.as_ref().map_or(0, Vec::len)) as u32;
        let cache = (lookup.cache_ttl > Millis::ZERO).then(|| {
            let bounded = Cache::builder().max_capacity(lookup.cache_bytes as u64).weigher(weight);
            bounded.time_to_live(lookup.cache_ttl.min(MAX_TTL).to_duration()).build()
        });
        Ok(Arc::new(Self { lookup: lookup.clone(), server, cache, log: log.clone(), warned: Mutex::default() }))
    }

    pub fn cached(&self, key: &str) -> Option<Found> {
        self.cache.as_ref()?.get(key)
    }

    pub fn fetch(self: Arc<Self>, keys: Vec<String>) -> Fetch {
        let ((done, answers), outage) = (crossbeam_channel::bounded(1), Arc::new(Mutex::default()));
        let noted = outage.clone();
        let task = RUNTIME.spawn(async move {
            let requests =
                stream::iter(keys).map(|key| async { self.answer(&key, &noted).await.map(|got| (key, got)) });
            done.send(requests.buffer_unordered(self.lookup.concurrency).try_collect().await).ok();
        });
        Fetch { answers, outage, _task: Task(task.abort_handle()) }
    }

    async fn answer(&self, key: &str, outage: &Mutex<Option<String>>) -> Result<LookupResult> {
        let (mut retries, mut pause) = (self.lookup.retries, FIRST_PAUSE);
        let named = |cause| format!("lookup `{}` failed: {cause}", self.lookup.name);
        loop {
            match self.attempt(key).await {
                Ok(found) => {
                    self.cache.as_ref().inspect(|cache| cache.insert(key.to_owned(), found.clone()));
                    return Ok(Ok(found));
                }
                Err(Failure::Setup(cause)) => bail!(named(cause)),
                Err(Failure::Key(cause)) => return Ok(Err(named(cause))),
                Err(Failure::Outage(_)) if retries > 0 => retries -= 1,
                Err(Failure::Outage(cause)) => {
                    let cause = named(cause);
                    self.warn(&cause);
                    *outage.lock() = Some(cause.clone());
                    if self.lookup.on_failure != OnFailure::Wait {
                        return Ok(Err(cause));
                    }
                }
            }
            // Spread out, so that a server that comes back is not asked everything at once.
            tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64())).await;
            pause = (pause * 2).min(MAX_PAUSE);
        }
    }

    async fn attempt(&self, key: &str) -> Result<Found, Failure> {
        let request = async {
            match &self.server {
                Server::Postgres(postgres) => postgres.get(key).await,
                Server::Redis(redis) => redis.get(key).await,
                Server::Http(http) => http.get(key).await,
            }
        };
        match tokio::time::timeout(self.lookup.timeout.to_duration(), request).await {
            Ok(Ok(Some(json))) if json.len() > ANSWER_BYTES => Err(Failure::Key(too_large())),
            Ok(outcome) => outcome,
            Err(_) => Err(Failure::Outage(format!("no answer within its `timeout` of {}", self.lookup.timeout))),
        }
    }

    fn warn(&self, cause: &str) {
        let mut warned = self.warned.lock();
        if warned.is_none_or(|at| at.elapsed() > WARNING_INTERVAL) {
            *warned = Some(Instant::now());
            let consequence = match self.lookup.on_failure {
                OnFailure::Wait => "the job waits and keeps trying",
                OnFailure::DeadLetter => "such records go to dead-letter",
                OnFailure::Continue => "such records go on without a result",
            };
            self.log.warn(format!("{cause}; {consequence}"));
        }
    }
}
