//! Standard input and named pipes, which can be read only once and may go quiet.
//!
//! A thread reads each into memory, where bytes stay until they are committed: a job that recovers
//! reads them again from there.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, OnceLock};

use parking_lot::{Condvar, Mutex};

use super::header::Header;
use crate::model::Poll;

/// With this much uncommitted, the pipe's writer has to wait.
const UNCOMMITTED_BYTES: usize = 64 * 1024 * 1024;
const BLOCK_BYTES: usize = 64 * 1024;

/// Ctrl-C also ends the writer of a pipeline. That must not pass for the end of the input, which
/// would fire every timer.
pub static STOP_SIGNALLED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

#[derive(Default)]
struct Held {
    /// Whole lines.
    bytes: VecDeque<u8>,
    /// How many came before them.
    start: u64,
    end: Option<io::Result<()>>,
}

#[derive(Default)]
pub struct Pipe {
    /// Tells positions in this pipe from those of an earlier process.
    pub token: u64,
    /// A CSV header, which outlives its bytes.
    pub header: OnceLock<Header>,
    held: Mutex<Held>,
    room: Condvar,
}

impl Pipe {
    /// The pipe at `path`, or standard input. Lines are cut to `line_bytes`.
    pub fn open(path: Option<&Path>, line_bytes: usize) -> io::Result<Arc<Self>> {
        static OPEN: Mutex<BTreeMap<Option<PathBuf>, Arc<Pipe>>> = Mutex::new(BTreeMap::new());
        let (mut open, path) = (OPEN.lock(), path.map(Path::to_owned));
        if let Some(pipe) = open.get(&path) {
            return Ok(pipe.clone());
        }
        let pipe = Arc::new(Self { token: fastrand::u64(..), ..Self::default() });
        let (filled, source) = (pipe.clone(), path.clone());
        std::thread::Builder::new().name("pipe".into()).spawn(move || {
            let end = match source {
                // Opening waits for a writer.
                Some(path) => File::open(path).and_then(|file| filled.fill(file, line_bytes)),
                None => filled.fill(io::stdin(), line_bytes),
            };
            filled.held.lock().end = Some(end);
        })?;
        open.insert(path, pipe.clone());
        Ok(pipe)
    }

    fn fill(&self, source: impl Read, line_bytes: usize) -> io::Result<()> {
        let (mut source, mut block) = (BufReader::with_capacity(BLOCK_BYTES, source), Vec::new());
        loop {
            let length = source.by_ref().take(line_bytes as u64).read_until(b'\n', &mut block)?;
            if length == line_bytes && !block.ends_with(b"\n") {
                source.skip_until(b'\n')?;
                block.push(b'\n');
            }
            if memchr::memchr(b'\n', source.buffer()).is_none() {
                let mut held = self.held.lock();
                self.room.wait_while(&mut held, |held| held.bytes.len() >= UNCOMMITTED_BYTES);
                held.bytes.extend(&block);
                block.clear();
            }
            if length == 0 {
                return Ok(());
            }
        }
    }

    /// The first byte that can still be read.
    pub fn start(&self) -> u64 {
        self.held.lock().start
    }

    /// Copies bytes from `at` on, or says why there are none.
    pub fn read(&self, at: u64, into: &mut [u8]) -> io::Result<Result<usize, Poll>> {
        let held = self.held.lock();
        let skip = at.checked_sub(held.start).ok_or_else(|| io::Error::other("another reader took its data"))? as usize;
        let (front, back) = held.bytes.as_slices();
        let mut rest = if skip < front.len() { &front[skip..] } else { &back[skip - front.len()..] };
        Ok(match (rest.read(into)?, &held.end) {
            (0, Some(Err(error))) => return Err(io::Error::new(error.kind(), error.to_string())),
            (0, Some(Ok(()))) if STOP_SIGNALLED.load(Relaxed) => Err(Poll::Blocked),
            (0, Some(Ok(()))) => Err(Poll::Ended),
            (0, None) if held.bytes.len() >= UNCOMMITTED_BYTES => Err(Poll::Blocked),
            (0, None) => Err(Poll::CaughtUp),
            (length, _) => Ok(length),
        })
    }

    pub fn forget_before(&self, at: u64) {
        let mut held = self.held.lock();
        let length = at.saturating_sub(held.start);
        held.bytes.drain(..length as usize);
        held.start += length;
        self.room.notify_one();
    }
}
