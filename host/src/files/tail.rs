//! Reads the end of an output file.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::Path;

use anyhow::{Result, ensure};

/// Up to `max` whole lines and about `max_bytes`, from this position or else the last ones, and the position after them.
pub fn tail(path: &Path, from: Option<u64>, (max, max_bytes): (usize, usize)) -> Result<(Vec<Vec<u8>>, u64)> {
    let Ok(found) = path.metadata() else { return Ok((Vec::new(), 0)) };
    ensure!(found.is_file(), "it is a pipe or a device, which keeps no rows");
    // A recovery cuts off what was not committed.
    let start = from.unwrap_or(found.len().saturating_sub(max_bytes as u64)).min(found.len());
    let mut file = BufReader::new(File::open(path)?);
    let mut next = file.seek(SeekFrom::Start(start.saturating_sub(1)))?;
    if start > 0 {
        next += file.skip_until(b'\n')? as u64;
    }
    let mut lines = Vec::new();
    while next < found.len() && from.is_none_or(|_| lines.len() < max && next - start < max_bytes as u64) {
        let mut line = Vec::new();
        file.read_until(b'\n', &mut line)?;
        if !line.ends_with(b"\n") {
            break;
        }
        next += line.len() as u64;
        lines.push(line);
    }
    Ok((lines.split_off(lines.len().saturating_sub(max)), next))
}
