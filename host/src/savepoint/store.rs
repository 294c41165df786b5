//! Where a job's savepoints are kept: a folder, or a prefix in an S3 bucket.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures_util::TryStreamExt;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::local::LocalFileSystem;
use object_store::path::Path as ObjectPath;
use object_store::{ClientConfigKey, GetOptions, GetRange, ObjectStore, ObjectStoreExt, RetryConfig, WriteMultipart};
use serde::{Deserialize, Serialize};

use super::file::{self, Savepoint};
use crate::model::{Log, Timestamp};
use crate::runtime::{Snapshot, lower_own_priority};

const S3: &str = "s3://";
const EXTENSION: &str = ".savepoint";
const TIME_FORMAT: &str = "%Y%m%dT%H%M%S%.3fZ";
pub const KEPT_FOR_DEPLOYS: usize = 3;
/// S3 takes 10,000 parts, so a savepoint may have 160 GB.
const PART_BYTES: usize = 16 * 1024 * 1024;
const TIMEOUT: AmazonS3ConfigKey = AmazonS3ConfigKey::Client(ClientConfigKey::Timeout);
/// A part cannot be resumed, so it may take as long as this many other requests: ten minutes by default.
const TIMEOUTS_PER_PART: u32 = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Reason {
    Manual,
    Deploy,
}

impl Reason {
    fn word(self) -> &'static str {
        match self {
            Self::Manual => "manual",
            Self::Deploy => "deploy",
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
#[schema(as = Listed)]
pub struct SavepointInfo {
    pub name: String,
    /// What `--from-savepoint` takes.
    pub location: String,
    pub taken_at: Timestamp,
    pub reason: Reason,
    pub bytes: u64,
}

/// Several jobs may share a location, since a savepoint's name starts with its job's.
#[derive(Clone)]
pub struct SavepointStore {
    pub location: String,
    pub job: String,
    /// How many to keep of those taken by hand; all, if absent.
    pub keep: Option<usize>,
}

/// A savepoint that is being written.
pub struct PendingSavepoint {
    pub name: String,
    thread: JoinHandle<Result<SavepointInfo>>,
}

impl PendingSavepoint {
    pub fn is_finished(&self) -> bool {
        self.thread.is_finished()
    }

    pub fn finish(self) -> Result<SavepointInfo> {
        self.thread
            .join()
            .unwrap_or_else(|_| Err(anyhow!("taking the savepoint panicked, which is a fault in Mortise")))
    }
}

struct Connection {
    runtime: tokio::runtime::Runtime,
    objects: Box<dyn ObjectStore>,
    /// The same bucket with a longer timeout.
    uploads: Option<Box<dyn ObjectStore>>,
    prefix: ObjectPath,
}

impl Connection {
    fn to(location: &str) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let Some(place) = location.strip_prefix(S3) else {
            fs::create_dir_all(location)?;
            let objects = Box::new(LocalFileSystem::new_with_prefix(location)?.with_fsync(true));
            return Ok(Self { runtime, objects, uploads: None, prefix: ObjectPath::default() });
        };
        let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
        let retry = RetryConfig { max_retries: 4, ..RetryConfig::default() };
        let bucket = AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(retry.clone());
        let timeout = bucket.get_config_value(&TIMEOUT).unwrap_or_default().parse::<jiff::SignedDuration>();
        let timeout = timeout.context("AWS_TIMEOUT must be a duration such as 30s")?.unsigned_abs();
        let part_time = timeout.min(Duration::from_secs(86_400)) * TIMEOUTS_PER_PART;
        let patient = bucket.clone().with_config(TIMEOUT, format!("{}ms", part_time.as_millis()));
        let uploads = Box::new(patient.with_retry(RetryConfig { retry_timeout: part_time, ..retry }).build()?);
        Ok(Self {
            runtime,
            objects: Box::new(bucket.build()?),
            uploads: Some(uploads),
            prefix: ObjectPath::parse(prefix)?,
        })
    }

    fn path(&self, name: &str) -> Result<ObjectPath> {
        Ok(ObjectPath::parse(format!("{}/{name}", self.prefix))?)
    }

    fn upload(&self, name: &str, snapshot: Snapshot) -> Result<()> {
        let (_context, path, mut upload) = (self.runtime.enter(), self.path(name)?, None);
        let written = file::write(snapshot, &mut |bytes| {
            self.runtime.block_on(async {
                let upload = match &mut upload {
                    Some(upload) => upload,
                    None => upload.insert(WriteMultipart::new_with_chunk_size(
                        self.uploads.as_ref().unwrap_or(&self.objects).put_multipart(&path).await?,
                        PART_BYTES,
                    )),
                };
                upload.write(bytes);
                Ok(upload.wait_for_capacity(1).await?)
            })
        });
        match (upload, written) {
            (Some(upload), Ok(())) => Ok(self.runtime.block_on(upload.finish()).map(drop)?),
            (upload, written) => {
                upload.map(|upload| self.runtime.block_on(upload.abort()));
                written
            }
        }
    }

    /// Goes on from where a request broke off or timed out, for as long as each brings something.
    fn download(&self, name: &str) -> Result<File> {
        let (path, mut copy) = (self.path(name)?, tempfile::tempfile()?);
        let (mut options, mut copied) = (GetOptions::default(), 0);
        self.runtime.block_on(async {
            loop {
                let answer = self.objects.get_opts(&path, options.clone()).await?;
                let (object, before, mut parts) = (answer.meta.clone(), copied, answer.into_stream());
                let end = loop {
                    match parts.try_next().await {
                        Ok(Some(part)) => copied += copy.write_all(&part).map(|()| part.len() as u64)?,
                        end => break end,
                    }
                };
                match end {
                    Err(error) if copied == before => return Err(error.into()),
                    Err(_) if copied < object.size => {
                        (options.range, options.if_match) = (Some(GetRange::Offset(copied)), object.e_tag);
                    }
                    _ => return Ok(copy),
                }
            }
        })
    }
}

impl SavepointStore {
    /// Starts to write a savepoint, and returns at once.
    pub fn take(&self, snapshot: Snapshot, reason: Reason) -> Result<PendingSavepoint> {
        self.take_sparing(snapshot, reason, Vec::new(), Log::default())
    }

    /// As [`Self::take`]. The `spared` savepoints stay however old they are, and a failure goes to `log` at once.
    pub fn take_sparing(
        &self,
        snapshot: Snapshot,
        reason: Reason,
        spared: Vec<String>,
        log: Log,
    ) -> Result<PendingSavepoint> {
        let name =
            format!("{}-{}-{}{EXTENSION}", self.job, jiff::Timestamp::now().strftime(TIME_FORMAT), reason.word());
        let (savepoint_store, own_name) = (self.clone(), name.clone());
        let write = move || {
            lower_own_priority();
            let connection = Connection::to(&savepoint_store.location)?;
            connection.upload(&own_name, snapshot)?;
            savepoint_store
                .prune(&connection, reason, &spared)?
                .into_iter()
                .find(|kept| kept.name == own_name)
                .context("newer ones replaced it")
        };
        let cause = format!("cannot write a savepoint to {}", self.location);
        let reported = move || write().context(cause).inspect_err(|error| log.warn(format!("{error:#}")));
        let thread = thread::Builder::new().name("savepoint".to_owned()).spawn(reported)?;
        Ok(PendingSavepoint { name, thread })
    }

    /// Deletes the oldest of those taken for this reason, and gives the rest.
    fn prune(&self, connection: &Connection, reason: Reason, spared: &[String]) -> Result<Vec<SavepointInfo>> {
        let mut alike = self.list_on(connection)?;
        alike.retain(|listed| listed.reason == reason && !spared.contains(&listed.name));
        let keep = if reason == Reason::Deploy { KEPT_FOR_DEPLOYS } else { self.keep.unwrap_or(usize::MAX) };
        for old in alike.drain(..alike.len().saturating_sub(keep)) {
            match connection.runtime.block_on(connection.objects.delete(&connection.path(&old.name)?)) {
                Ok(()) | Err(object_store::Error::NotFound { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(alike)
    }

    /// From the oldest to the newest.
    pub fn list(&self) -> Result<Vec<SavepointInfo>> {
        let listed = Connection::to(&self.location).and_then(|connection| self.list_on(&connection));
        listed.with_context(|| format!("cannot list the savepoints in {}", self.location))
    }

    fn list_on(&self, connection: &Connection) -> Result<Vec<SavepointInfo>> {
        let found = connection.runtime.block_on(connection.objects.list_with_delimiter(Some(&connection.prefix)))?;
        let own = found.objects.iter().filter_map(|object| self.recognise(object.location.filename()?, object.size));
        let mut listed: Vec<_> = own.collect();
        listed.sort_by_key(|listed| listed.taken_at);
        Ok(listed)
    }

    fn recognise(&self, name: &str, bytes: u64) -> Option<SavepointInfo> {
        let (time, word) = name.strip_prefix(&self.job)?.strip_prefix('-')?.strip_suffix(EXTENSION)?.split_once('-')?;
        let time = jiff::civil::DateTime::strptime(TIME_FORMAT, time).ok()?;
        Some(SavepointInfo {
            name: name.to_owned(),
            location: format!("{}/{name}", self.location.trim_end_matches('/')),
            taken_at: Timestamp(jiff::tz::Offset::UTC.to_timestamp(time).ok()?.as_millisecond()),
            reason: [Reason::Manual, Reason::Deploy].into_iter().find(|reason| reason.word() == word)?,
            bytes,
        })
    }
}

impl Savepoint {
    /// Opens and checks the savepoint at a path or an `s3://` URL.
    pub fn open(location: &str) -> Result<Self> {
        let (folder, name) = location.rsplit_once('/').unwrap_or((".", location));
        anyhow::ensure!(
            !Path::new(location).is_dir(),
            "{location} is a folder; name one of the savepoints that `mortise savepoint --list` shows"
        );
        let file = if location.starts_with(S3) {
            Connection::to(folder).and_then(|connection| connection.download(name))
        } else {
            File::open(location).map_err(Into::into)
        };
        Self::check(name.to_owned(), file.with_context(|| format!("cannot read the savepoint {location}"))?)
    }
}
