//! The files of a server's data folder: private, versioned, and replaced whole or not at all.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

/// Makes the data folder, and keeps other servers out of it until the result is dropped.
pub fn claim(data: &Path) -> Result<File> {
    let shown = data.display();
    let folder = make_folder(&data.join("jobs")).and_then(|()| Ok(File::open(data)?))?;
    match folder.try_lock() {
        Ok(()) => Ok(folder),
        Err(TryLockError::WouldBlock) => bail!("another server is using {shown}; stop it, or choose another --data"),
        Err(TryLockError::Error(error)) => Err(error).context(format!("cannot lock {shown}")),
    }
}

pub fn make_folder(folder: &Path) -> Result<()> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(folder).and_then(|()| sync_entry(folder));
    made.with_context(|| format!("cannot make the folder {}", folder.display()))
}

fn sync_entry(path: &Path) -> std::io::Result<()> {
    File::open(path.with_file_name("."))?.sync_all()
}

pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let replace = || {
        let mut draft = NamedTempFile::new_in(path.with_file_name("."))?;
        draft.write_all(bytes)?;
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        sync_entry(path)
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}

pub fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.and_then(|()| sync_entry(path)).with_context(|| format!("cannot delete {}", path.display())),
    }
}

pub fn save(path: &Path, content: &impl Serialize) -> Result<()> {
    save_as(FORMAT, path, content)
}

pub fn save_as(format: u32, path: &Path, content: &impl Serialize) -> Result<()> {
    write(path, (serde_json::to_string_pretty(&Versioned { format, content })? + "\n").as_bytes())
}

pub fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    load_up_to(FORMAT, path)
}

/// For a file whose later formats only add to the first.
pub fn load_up_to<T: DeserializeOwned>(latest: u32, path: &Path) -> Result<Option<T>> {
    let shown = path.display();
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        read => read.with_context(|| format!("cannot read {shown}"))?,
    };
    let damaged = || format!("{shown} is damaged; restore it from a backup");
    let Versioned::<serde_json::Value> { format, content } = serde_json::from_slice(&bytes).with_context(damaged)?;
    ensure!(
        (FORMAT..=latest).contains(&format),
        "{shown} has format {format}, and this release reads format {latest}; use a later release"
    );
    serde_json::from_value(content).with_context(damaged).map(Some)
}
