//! The contract, the SDKs and the templates, as `build.rs` put them into the binary.

use std::path::Path;

use anyhow::Result;

use super::project::write_file;

/// Each file's path in the repository, and its content.
const FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/embedded.rs"));

/// The files below a folder of the repository, with their paths relative to it.
pub(super) fn files(folder: &str) -> impl Iterator<Item = (&'static str, &'static [u8])> {
    FILES.iter().filter_map(move |(path, content)| {
        Some((path.strip_prefix(folder)?.strip_prefix('/')?, *content))
    })
}

/// Copies a folder of the repository to `destination`.
pub(super) fn extract(folder: &str, destination: &Path) -> Result<()> {
    files(folder).try_for_each(|(path, content)| write_file(&destination.join(path), content))
}

/// One file of the repository. Empty if there is none.
pub(super) fn file(path: &str) -> &'static [u8] {
    let found = FILES.iter().find(|(name, _)| *name == path);
    found.map_or(&[], |(_, content)| content)
}
