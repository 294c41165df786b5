//! A savepoint's bytes: a first line that names the format, blocks of rows, and a checksum.
//!
//! A block is its length (4 bytes, big-endian), then keys and values, each with its length in front.
//! An empty block ends them, and the SHA-256 of all that came before follows it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest, Sha256};

use crate::model::wire::{self, Cursor};
use crate::runtime::{Manifest, ProgressRows, Snapshot, SourceProgress, StoredShape};
use crate::state::Changes;

const MAGIC: &str = "mortise-savepoint ";
const FORMAT_VERSION: u32 = 1;
/// A block ends with the row that takes it past 1 MiB, and no row is near this size.
const MAX_BLOCK: usize = 64 * 1024 * 1024;

pub(super) fn write(snapshot: Snapshot, out: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
    let (mut checksum, mut first_line) = (Sha256::new(), format!("{MAGIC}{FORMAT_VERSION}\n"));
    for rows in snapshot.chain([Ok(Changes::default())]) {
        let mut block = Vec::new();
        for (key, value) in rows?.iter() {
            wire::put_bytes(&mut block, key);
            wire::put_bytes(&mut block, value.unwrap_or_default());
        }
        let framed = [std::mem::take(&mut first_line).as_bytes(), &(block.len() as u32).to_be_bytes(), &block].concat();
        checksum.update(&framed);
        out(&framed)?;
    }
    out(&checksum.finalize())
}

/// A savepoint that has been read through once and found whole.
#[derive(Clone)]
pub struct Savepoint {
    pub(super) name: String,
    file: Arc<File>,
    pub manifest: Manifest,
    pub reading: SourceProgress,
    /// The rows that say which shapes the job has had.
    shapes: BTreeMap<Vec<u8>, Vec<u8>>,
}

impl Savepoint {
    pub(super) fn check(name: String, file: File) -> Result<Self> {
        let (file, mut manifest, mut reading) = (Arc::new(file), None, ProgressRows::default());
        let mut shapes = BTreeMap::new();
        let mut read_through = || {
            for rows in Blocks::open(file.clone())? {
                for (key, row) in rows?.iter().filter_map(|(key, row)| Some((key, row?))) {
                    if key == Manifest::key() {
                        manifest = Some(row.to_vec());
                    } else if key.starts_with(&SourceProgress::key()) {
                        reading.take(key, row);
                    } else if key.starts_with(&StoredShape::key()) {
                        shapes.insert(key.to_vec(), row.to_vec());
                    }
                }
            }
            // Only now has the checksum shown that the rows mean what they say.
            anyhow::Ok((
                Manifest::decode(&manifest.take().context("it holds no job")?)?,
                std::mem::take(&mut reading).decode()?,
            ))
        };
        let (manifest, reading) = read_through().with_context(|| format!("cannot use the savepoint {name}"))?;
        Ok(Self { name, file, manifest, reading, shapes })
    }

    /// For a job of this many shards that starts from it.
    pub fn shape(&self, shards: u16) -> Result<StoredShape> {
        let (mut shape, mut manifest) =
            (StoredShape::read(&mut |key| Ok(self.shapes.get(key).cloned()))?, self.manifest.clone());
        manifest.shards = shards;
        shape.manifest = Some(manifest);
        Ok(shape)
    }

    pub(super) fn blocks(&self) -> Result<Blocks> {
        Blocks::open(self.file.clone())
    }
}

/// Reads a file from its start, whoever else reads it.
struct FromStart(Arc<File>, u64);

impl Read for FromStart {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.0.read_at(buffer, self.1).inspect(|count| self.1 += *count as u64)
    }
}

pub(super) struct Blocks {
    from: BufReader<FromStart>,
    /// Gone after the last block.
    checksum: Option<Sha256>,
}

const INCOMPLETE: &str = "it is incomplete or damaged; copy it again, or use another";

impl Blocks {
    fn open(file: Arc<File>) -> Result<Self> {
        let (mut from, mut first_line) = (BufReader::new(FromStart(file, 0)), Vec::new());
        from.by_ref().take(64).read_until(b'\n', &mut first_line)?;
        let Some(version) = first_line.strip_prefix(MAGIC.as_bytes()) else {
            bail!("it is not a savepoint; `mortise savepoint --list` shows a job's savepoints")
        };
        let version = String::from_utf8_lossy(version.trim_ascii());
        ensure!(
            version.parse() == Ok(FORMAT_VERSION),
            "it has format {version}, and this release reads format {FORMAT_VERSION}; use a later release"
        );
        Ok(Self { from, checksum: Some(Sha256::new_with_prefix(&first_line)) })
    }

    fn take_bytes(&mut self, length: usize) -> Result<Vec<u8>> {
        ensure!(length <= MAX_BLOCK, INCOMPLETE);
        let mut bytes = vec![0; length];
        self.from.read_exact(&mut bytes).context(INCOMPLETE)?;
        self.checksum.iter_mut().for_each(|checksum| checksum.update(&bytes));
        Ok(bytes)
    }

    fn next_block(&mut self) -> Result<Option<Changes>> {
        let length = u32::from_be_bytes(Cursor(&self.take_bytes(4)?).array()?);
        let (block, mut rows) = (self.take_bytes(length as usize)?, Changes::default());
        if block.is_empty() {
            let expected = self.checksum.take().unwrap_or_default().finalize();
            ensure!(self.take_bytes(expected.len())? == expected[..], INCOMPLETE);
            return Ok(None);
        }
        let mut from = Cursor(&block);
        while !from.is_empty() {
            let (key, row) = from.bytes().ok().zip(from.bytes().ok()).context(INCOMPLETE)?;
            rows.put(key, row);
        }
        Ok(Some(rows))
    }
}

impl Iterator for Blocks {
    type Item = Result<Changes>;

    fn next(&mut self) -> Option<Result<Changes>> {
        self.checksum.as_ref()?;
        self.next_block().inspect_err(|_| self.checksum = None).transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    use crate::state::{MemoryStore, Store};

    #[test]
    fn format_1_is_pinned() {
        let (store, mut rows, mut written) = (MemoryStore::default(), Changes::default(), Vec::new());
        rows.put(&[0, 2, 1, b'k'], b"v");
        rows.put(&[0, 2, 0x80], b"local");
        store.write(&[&rows], false).unwrap();
        let mut append = |bytes: &[u8]| {
            written.extend_from_slice(bytes);
            Ok(())
        };
        write(Snapshot::begin(Arc::new(store)).unwrap(), &mut append).unwrap();
        let body = [&b"mortise-savepoint 1\n"[..], &wire::unhex("00000007 040002016b 0176 00000000")].concat();
        assert_eq!(written, [&body[..], &Sha256::digest(&body)].concat());
    }

    #[test]
    fn a_change_to_any_byte_is_named_as_damage() {
        let whole = include_bytes!("../../../tests/fixtures/v1/jobs/interval/midway.savepoint");
        let file = tempfile::tempfile().unwrap();
        let check = || Savepoint::check("s".into(), file.try_clone().unwrap()).map(drop);
        file.write_all_at(whole, 0).unwrap();
        for at in MAGIC.len() + 2..whole.len() {
            file.write_all_at(&[whole[at] ^ 4], at as u64).unwrap();
            assert!(format!("{:#}", check().unwrap_err()).contains(INCOMPLETE), "byte {at}");
            file.write_all_at(&whole[at..=at], at as u64).unwrap();
        }
        check().unwrap();
    }
}
