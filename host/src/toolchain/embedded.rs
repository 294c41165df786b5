//! The contract, the SDKs and the templates, as `build.rs` put them into the binary.

use std::path::Path;

use anyhow::Result;
use sha2::{Digest, Sha256};

use super::project::write_file;

/// Each file's path in the repository, and its content.
const FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/embedded.rs"));

/// The files below a folder of the repository, with their paths relative to it.
pub(super) fn files(folder: &str) -> impl Iterator<Item = (&'static str, &'static [u8])> {
    FILES.iter().filter_map(move |(path, content)| Some((path.strip_prefix(folder)?.strip_prefix('/')?, *content)))
}

/// Changes with anything in this binary that goes into a component built with this SDK.
pub(super) fn sdk_digest(sdk: &str) -> String {
    let mut digest = Sha256::new_with_prefix(env!("CARGO_PKG_VERSION"));
    for (path, content) in files("wit").chain(files(&format!("guest-sdk/{sdk}"))) {
        digest.update(path);
        digest.update(content);
    }
    hex::encode(digest.finalize())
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

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::process::Command;

    use super::FILES;
    use crate::toolchain::tool;

    #[test]
    fn the_packaged_crate_embeds_the_same_files() {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["package", "--list", "--allow-dirty", "--offline"]);
        let listing = tool::run(cargo.current_dir(env!("CARGO_MANIFEST_DIR"))).unwrap();
        let packaged: BTreeSet<String> = listing
            .lines()
            .filter_map(|line| line.strip_prefix("embedded/"))
            .filter(|path| path.contains('/'))
            .map(|path| path.replace("Cargo.toml.in", "Cargo.toml"))
            .collect();
        let embedded = FILES.iter().map(|(path, _)| path.to_string()).collect();

        assert!(packaged.contains("guest-sdk/rust/Cargo.toml"));
        let differing: Vec<_> = packaged.symmetric_difference(&embedded).collect();
        assert!(differing.is_empty(), "run host/embedded/relink: {differing:?}");
    }
}
