//! The input is a savepoint without its checksum. With a right one it may be refused or restored, and with any
//! damage after that it must be refused.

use std::collections::BTreeSet;
use std::io::Write;

use anyhow::Result;
use sha2::{Digest, Sha256};

use super::{entries, in_tests};
use crate::model::Timestamp;
use crate::savepoint::Savepoint;
use crate::state::Changes;
use crate::state::layout::RowKey;

const MAX_SEED_BYTES: usize = 8192;

pub fn seeds() -> Vec<Vec<u8>> {
    let jobs = entries(in_tests("fixtures")).into_iter().flat_map(|format| entries(format.join("jobs")));
    let files = jobs.filter_map(|job| std::fs::read(job.join("midway.savepoint")).ok());
    let unsealed = |file: Vec<u8>| file[..file.len() - Sha256::output_size()].to_vec();
    files.filter(|file| file.len() < MAX_SEED_BYTES).map(unsealed).collect()
}

pub fn run(body: &[u8]) {
    let mut sealed = framed(body);
    let checksum = Sha256::digest(&sealed);
    sealed.extend_from_slice(&checksum);
    let Ok(savepoint) = open(&sealed) else { return };

    let keys = [b"1".to_vec(), b"a".to_vec()];
    savepoint.shape(2).ok();
    savepoint.holds_any(&BTreeSet::from(keys.clone())).ok();
    savepoint.key("", &keys).ok();
    if let [Ok(one), Ok(three)] = [1, 3].map(|shards| keyed_rows(&savepoint, shards)) {
        assert_eq!(one, three, "the keys' rows depend on the number of shards");
    }

    let mut rng = fastrand::Rng::with_seed(u64::from_le_bytes(checksum[..8].try_into().unwrap()));
    let at = rng.usize(..sealed.len());
    match rng.u8(..4) {
        0 => sealed.truncate(at),
        1 => _ = sealed.remove(at),
        _ => sealed[at] ^= 1 << rng.u8(..8),
    }
    let cause = format!("{:#}", open(&sealed).err().expect("a damaged savepoint is accepted"));
    let is_in_first_line = !sealed[..at].contains(&b'\n');
    assert!(is_in_first_line || cause.contains("incomplete or damaged"), "damage is not named: {cause}");
}

/// Sets the length of the first block to all that follows, so that a mutant of another size gets past it.
fn framed(body: &[u8]) -> Vec<u8> {
    let (mut framed, start) = (body.to_vec(), memchr::memchr(b'\n', body).map_or(body.len(), |at| at + 1));
    if let Some(length) = body.len().checked_sub(start + 8).filter(|_| body.ends_with(&[0; 4])) {
        framed[start..start + 4].copy_from_slice(&(length as u32).to_be_bytes());
    }
    framed
}

fn open(content: &[u8]) -> Result<Savepoint> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(content).unwrap();
    Savepoint::open(file.path().to_str().unwrap())
}

/// The restored rows that belong to a key, each with that key.
fn keyed_rows(savepoint: &Savepoint, shards: u16) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
    let (replacement, mut rows) =
        (savepoint.clone().replacement(shards, None, Changes::default(), Timestamp(0)), vec![]);
    for block in (replacement.rows)()? {
        for (stored, row) in block?.iter() {
            let own = crate::state::StageRows::split(stored)?.map_or(stored.to_vec(), |(_, own)| own);
            rows.extend(RowKey::parse(&own)?.owner()?.zip(row).map(|(key, row)| (key.to_vec(), row.to_vec())));
        }
    }
    Ok(rows)
}
