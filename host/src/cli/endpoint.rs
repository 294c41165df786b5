//! How commands find a `mortise run` on this machine: a private file, locked for as long as it runs.

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::{plugin, toolchain};

/// The format's version is in the file's name, so that other releases pass it by.
const SUFFIX: &str = ".v1.json";

#[derive(Serialize, Deserialize)]
pub struct Endpoint {
    pub pid: u32,
    pub url: String,
    pub token: String,
    pub name: String,
    /// All three paths are canonical.
    pub job_file: PathBuf,
    pub state: Option<PathBuf>,
    /// The run's `--plugin`, which stands in for the job file's.
    pub plugin: Option<PathBuf>,
    /// The one that `plugin` is for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stage: Option<String>,
}

fn folder() -> PathBuf {
    toolchain::cache_folder().join("running")
}

impl Endpoint {
    /// The file goes when the result is dropped. After a crash it stays, but its lock does not.
    pub fn publish(&self) -> Result<NamedTempFile> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder())?;
        let key = plugin::digest(self.job_file.as_os_str().as_encoded_bytes());
        let path = folder().join(format!("{}-{}-{:08x}{SUFFIX}", &key[..16], self.pid, fastrand::u32(..)));
        // It gets its name only once it is whole and locked.
        let draft = NamedTempFile::new_in(folder())?;
        draft.as_file().lock()?;
        fs::write(&draft, serde_json::to_vec(self)?)?;
        let file = draft.persist(&path)?;
        Self::running();
        Ok(NamedTempFile::from_parts(file, tempfile::TempPath::try_from_path(path)?))
    }

    /// This user's runs. The files of those that have died are removed.
    pub fn running() -> Vec<Self> {
        let read = |path: PathBuf| {
            let file = File::open(&path).ok()?;
            if file.try_lock_shared().is_ok() {
                fs::remove_file(path).ok();
                return None;
            }
            let is_own = file.metadata().ok()?.uid() == rustix::process::geteuid().as_raw();
            serde_json::from_slice(&fs::read(path).ok().filter(|_| is_own)?).ok()
        };
        let paths = fs::read_dir(folder()).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut all: Vec<Self> =
            paths.filter(|path| path.to_string_lossy().ends_with(SUFFIX)).filter_map(read).collect();
        all.sort_by_key(|endpoint| endpoint.pid);
        all
    }
}
