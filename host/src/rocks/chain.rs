//! Tells a whole store from one that has lost writes. RocksDB opens a log or a manifest that was cut short
//! without complaint, since a crash leaves the same.
//!
//! Each write adds a numbered link and deletes the one before, and the first also adds link 0, which stays. So a store
//! that lacks some earlier writes has other links than those two. A file beside the store names the last write that is
//! known to be on disk, which shows whether the latest ones are gone.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rocksdb::{DB, Direction, IteratorMode};

use crate::state::Changes;
use crate::state::layout::STORE_END;

pub const WITNESS_FILE: &str = "LAST-WRITE";

pub struct WriteChain {
    last: u64,
    witness: File,
}

/// Above every row, so that no scan meets a link.
fn link_key(number: u64) -> Vec<u8> {
    [STORE_END, &number.to_be_bytes()].concat()
}

/// A file that is missing or damaged shows nothing.
fn witnessed(folder: &Path) -> Option<u64> {
    let bytes = fs::read(folder.join(WITNESS_FILE)).ok()?;
    let ([number, inverse], []) = bytes.as_chunks() else { return None };
    Some(u64::from_be_bytes(*number)).filter(|number| *number == !u64::from_be_bytes(*inverse))
}

/// The number of the store's last write, or what it has lost. A store from before there were links has none.
pub fn last_write(database: &DB, folder: &Path) -> Result<Result<u64, &'static str>, rocksdb::Error> {
    let links = database.iterator(IteratorMode::From(STORE_END, Direction::Forward)).take(3);
    let number = |key: &[u8]| key.last_chunk().map_or(0, |number| u64::from_be_bytes(*number));
    let last = match links.map(|link| link.map(|(key, _)| number(&key))).collect::<Result<Vec<_>, _>>()?[..] {
        [] => 0,
        [0, last] => last,
        _ => return Ok(Err("some of its earlier writes are gone")),
    };
    Ok(if witnessed(folder) > Some(last) { Err("its latest writes are gone") } else { Ok(last) })
}

impl WriteChain {
    pub fn after(last: u64, folder: &Path) -> io::Result<Self> {
        let witness = File::options().write(true).create(true).truncate(false).open(folder.join(WITNESS_FILE))?;
        Ok(Self { last, witness })
    }

    /// What the next write must hold.
    pub fn next_links(&self) -> Changes {
        let mut links = Changes::default();
        links.set(&[&link_key(self.last)], (self.last == 0).then_some(&[]));
        links.put(&link_key(self.last + 1), &[]);
        links
    }

    pub fn written(&mut self) {
        self.last += 1;
    }

    /// Only once every write so far is on disk. A witness that lags is still true, so a failure is no error.
    pub fn witness(&self) {
        self.witness.write_all_at([self.last, !self.last].map(u64::to_be_bytes).as_flattened(), 0).ok();
    }
}
