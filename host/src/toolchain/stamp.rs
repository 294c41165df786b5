//! What a component was built from. Contents are compared, since times lie after a copy or a checkout.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::project::{read_file, write_file};
use super::{Project, Toolchain, embedded};

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Stamp {
    /// A digest of this binary's version, contract and SDK, which pins the tools.
    builder: String,
    sources: BTreeMap<PathBuf, String>,
}

impl Stamp {
    pub fn take(project: &Project, toolchain: &dyn Toolchain) -> Result<Self> {
        let mut sources = BTreeMap::new();
        for file in project.sources(toolchain)? {
            sources.insert(project.relative(&file).to_owned(), digest(&read_file(&file)?));
        }
        Ok(Self { builder: embedded::sdk_digest(toolchain.sdk()), sources })
    }

    pub fn is_saved(&self, project: &Project) -> bool {
        let saved = fs::read(path(project)).unwrap_or_default();
        serde_json::from_slice::<Self>(&saved).is_ok_and(|saved| saved == *self)
    }

    /// All that the snapshot just made depends on, with nothing of this machine in it. None for a language that
    /// is compiled, and if a source was edited during the build.
    pub fn snapshot_inputs(&self, project: &Project, toolchain: &dyn Toolchain) -> Result<Option<Vec<u8>>> {
        let Some(files) = toolchain.snapshot_files(project)? else { return Ok(None) };
        let now = Self::take(project, toolchain)?;
        if self.sources.iter().any(|(file, before)| now.sources.get(file).is_some_and(|after| after != before)) {
            return Ok(None);
        }
        let named = files.iter().map(|file| Ok((project.relative(file), digest(&read_file(file)?))));
        Ok(Some(serde_json::to_vec(&(&self.builder, named.collect::<Result<BTreeMap<_, _>>>()?))?))
    }

    /// Keeps a crash from leaving a new component under the old stamp.
    pub fn forget(project: &Project) -> Result<()> {
        write_file(&path(project), b"")
    }

    /// Saves this stamp, with the sources that the build itself wrote or discovered.
    pub fn save(self, project: &Project, toolchain: &dyn Toolchain) -> Result<()> {
        let mut stamp = Self::take(project, toolchain)?;
        for (file, before) in self.sources {
            let is_gone = !project.folder().join(&file).exists();
            if is_gone || stamp.sources.contains_key(&file) {
                stamp.sources.insert(file, before);
            }
        }
        write_file(&path(project), &serde_json::to_vec(&stamp)?)
    }
}

fn path(project: &Project) -> PathBuf {
    project.work().join("stamp.v1.json")
}

pub(super) fn digest(content: &[u8]) -> String {
    hex::encode(Sha256::digest(content))
}
