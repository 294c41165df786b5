//! Who asked for which change, and what came of it: one line of JSON each, only ever appended.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::stored::StoredAuditEntry;
use crate::model::{Log, Timestamp};

/// The API shows what is within this much of the end.
const RECENT_BYTES: u64 = 4 << 20;

#[derive(Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct AuditEntry {
    pub at: Timestamp,
    /// The token's name.
    pub by: String,
    pub tenant: Option<String>,
    /// The method and the path.
    pub request: String,
    /// The HTTP status of the answer.
    pub status: u16,
    pub detail: Option<String>,
}

pub struct Audit {
    path: PathBuf,
    log: Log,
}

impl Audit {
    pub(super) fn open(path: PathBuf, log: Log) -> Result<Self> {
        let audit = Self { path, log };
        audit.file().with_context(|| format!("cannot open the audit log {}", audit.path.display()))?;
        Ok(audit)
    }

    /// For a job that no server runs. The file is made at the first entry.
    pub fn in_folder(state: &Path, log: Log) -> Self {
        Self { path: state.join("audit.jsonl"), log }
    }

    /// Opened anew each time, so that the operator can move the file aside.
    fn file(&self) -> io::Result<File> {
        File::options().create(true).read(true).append(true).mode(0o600).open(&self.path)
    }

    /// The change is made by now, so an entry that cannot be written goes to the server's log instead.
    pub fn record(&self, entry: AuditEntry) {
        let line = serde_json::to_string(&StoredAuditEntry::from(entry)).expect("plain data always serialises");
        let append = |mut file: File| {
            // A full disk may have cut the last line short.
            let mut last = *b"\n";
            file.read_at(&mut last, file.metadata()?.len().saturating_sub(1))?;
            file.write_all(format!("{}{line}\n", if last == *b"\n" { "" } else { "\n" }).as_bytes())?;
            file.sync_data()
        };
        if let Err(error) = self.file().and_then(append) {
            self.log.error(format!("cannot add to {}: {error}: {line}", self.path.display()));
        }
    }

    /// The `max` latest entries, oldest first.
    pub fn latest(&self, max: usize) -> Result<Vec<AuditEntry>> {
        let (mut file, mut bytes) = (self.file()?, Vec::new());
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(RECENT_BYTES)))?;
        file.read_to_end(&mut bytes)?;
        let whole = bytes
            .rsplit(|byte| *byte == b'\n')
            .filter_map(|line| serde_json::from_slice::<StoredAuditEntry>(line).ok());
        let mut entries: Vec<_> = whole.take(max).map(AuditEntry::from).collect();
        entries.reverse();
        Ok(entries)
    }
}
