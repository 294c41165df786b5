//! Compiled code on disk. Whoever can write to the folder can run code in this process.

use std::fs::{self, DirBuilder, File, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use wasmtime::component::Component;

const SUFFIX: &str = ".cwasm";
const MAX_BYTES: u64 = 2 << 30;

pub(super) struct Cache {
    folder: PathBuf,
    /// Tells apart code from other releases, settings and processors.
    compatibility: u64,
}

impl Cache {
    pub fn open(folder: PathBuf, engine: &wasmtime::Engine) -> Result<Self> {
        let shown = folder.display();
        let unusable = || format!("cannot keep compiled plugins in {shown}; make it a writable folder");
        DirBuilder::new().recursive(true).mode(0o700).create(&folder).with_context(unusable)?;
        ensure!(
            fs::metadata(&folder).with_context(unusable)?.uid() == rustix::process::geteuid().as_raw(),
            "{shown} belongs to another user, so the compiled code in it cannot be trusted; remove it or take it over"
        );
        fs::set_permissions(&folder, Permissions::from_mode(0o700)).with_context(unusable)?;
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        Ok(Self { folder, compatibility: hasher.finish() })
    }

    fn path(&self, digest: &str) -> PathBuf {
        self.folder.join(format!("{digest}-{:016x}{SUFFIX}", self.compatibility))
    }

    /// A file that is missing or will not load is a miss.
    pub fn load(&self, engine: &wasmtime::Engine, digest: &str) -> Option<Component> {
        let path = self.path(digest);
        // The time only orders eviction, so failing to set it does no harm.
        File::open(&path).ok()?.set_modified(SystemTime::now()).ok();
        // SAFETY: the folder is private to this user, and `store` puts only whole files of this
        // engine's making there. They are replaced or unlinked, but never changed while mapped.
        unsafe { Component::deserialize_file(engine, path) }.ok()
    }

    pub fn store(&self, digest: &str, code: &[u8]) -> io::Result<()> {
        self.shrink_to(MAX_BYTES.saturating_sub(code.len() as u64))?;
        // With the suffix, what a crash leaves half written is evicted like any other file.
        let mut file = tempfile::Builder::new().suffix(SUFFIX).tempfile_in(&self.folder)?;
        file.write_all(code)?;
        file.as_file().sync_all()?;
        file.persist(self.path(digest))?;
        Ok(())
    }

    /// Removes the files that have gone unused for longest. Another process may be doing the same.
    fn shrink_to(&self, max_bytes: u64) -> io::Result<()> {
        let mut files: Vec<_> = fs::read_dir(&self.folder)?
            .flatten()
            .filter(|entry| entry.file_name().to_string_lossy().ends_with(SUFFIX))
            .filter_map(|entry| entry.metadata().ok().map(|about| (about.modified().ok(), about.len(), entry.path())))
            .collect();
        files.sort();
        let mut kept = 0;
        for (_, bytes, path) in files.iter().rev() {
            kept += bytes;
            if kept > max_bytes {
                fs::remove_file(path).ok();
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_longest_unused_files_go_first_and_strangers_stay() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache { folder: folder.path().into(), compatibility: 7 };
        fs::write(folder.path().join("notes.txt"), [0; 100]).unwrap();
        for (digest, second) in [("b", 2), ("c", 3), ("a", 1)] {
            cache.store(digest, &[0; 10]).unwrap();
            let used = SystemTime::UNIX_EPOCH + Duration::from_secs(second);
            File::open(cache.path(digest)).unwrap().set_modified(used).unwrap();
        }
        cache.shrink_to(25).unwrap();
        assert_eq!(["a", "b", "c"].map(|digest| cache.path(digest).is_file()), [false, true, true]);
        assert!(folder.path().join("notes.txt").exists());
        assert_eq!(fs::metadata(cache.path("b")).unwrap().mode() & 0o777, 0o600);
    }
}
