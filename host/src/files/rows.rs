//! Cuts a file's bytes into rows, and knows how far it has come.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use super::fingerprint::Fingerprint;
use super::pipe::Pipe;
use crate::model::{Poll, Position};

const READ_BYTES: usize = 256 * 1024;
const BOM: &[u8] = "\u{feff}".as_bytes();
/// What a line may hold besides its record: a byte order mark, CR and LF.
pub const FRAMING_BYTES: usize = BOM.len() + 2;

pub const OPEN_QUOTE: &str = "a quoted cell is never closed";

pub enum ByteSource {
    File(File),
    Pipe(Arc<Pipe>),
}

#[derive(Clone, Copy)]
pub enum Fault {
    /// With the line's full size.
    TooLarge(u64),
    OpenQuote,
}

pub struct Row<'a> {
    /// Without the line ending.
    pub bytes: &'a [u8],
    /// The number of its first line.
    pub line: u64,
    pub fault: Option<Fault>,
}

pub struct Rows {
    pub feed: ByteSource,
    buffer: Vec<u8>,
    unread: Range<usize>,
    /// How many bytes came before the buffer's first.
    base: u64,
    /// Covers all bytes before the buffer's, and its first `summed`.
    fingerprint: Fingerprint,
    summed: usize,
    newlines: u64,
    /// The last line read had no newline.
    mid_line: bool,
    /// The start of a line that was too large.
    excerpt: Vec<u8>,
    record_bytes: usize,
}

impl Rows {
    /// `from` is where the feed stands.
    pub fn new(feed: ByteSource, from: Position, record_bytes: usize) -> Self {
        Self {
            feed,
            buffer: vec![0; READ_BYTES],
            unread: 0..0,
            base: from.bytes,
            fingerprint: Fingerprint::default(),
            summed: 0,
            newlines: from.offset,
            mid_line: false,
            excerpt: Vec::new(),
            record_bytes,
        }
    }

    pub fn bytes_read(&self) -> u64 {
        self.base + self.unread.start as u64
    }

    pub fn position(&mut self) -> Position {
        self.sum();
        let fingerprint = match &self.feed {
            ByteSource::File(_) => self.fingerprint.value(),
            ByteSource::Pipe(pipe) => pipe.token,
        };
        Position { offset: self.newlines + u64::from(self.mid_line), bytes: self.bytes_read(), fingerprint }
    }

    fn sum(&mut self) {
        self.fingerprint.add(&self.buffer[self.summed..self.unread.start]);
        self.summed = self.unread.start;
    }

    /// Reads more, or says why there is none.
    fn refill(&mut self) -> io::Result<Option<Poll>> {
        self.sum();
        self.buffer.copy_within(self.unread.clone(), 0);
        (self.base, self.unread, self.summed) = (self.bytes_read(), 0..self.unread.len(), 0);
        let end = self.unread.end;
        self.buffer.resize(self.buffer.len().max(end + READ_BYTES), 0);
        let length = match &mut self.feed {
            ByteSource::File(file) => {
                Some(file.read(&mut self.buffer[end..])?).filter(|length| *length > 0).ok_or(Poll::Ended)
            }
            ByteSource::Pipe(pipe) => pipe.read(self.base + end as u64, &mut self.buffer[end..])?,
        };
        self.unread.end += length.unwrap_or(0);
        Ok(length.err())
    }

    /// The next bytes, which stay unread, or why there are none.
    pub fn peek(&mut self) -> io::Result<Result<&[u8], Poll>> {
        if self.unread.is_empty()
            && let Some(quiet) = self.refill()?
        {
            return Ok(Err(quiet));
        }
        let bytes = &self.buffer[self.unread.clone()];
        Ok(Ok(bytes.strip_prefix(BOM).unwrap_or(bytes)))
    }

    /// Reads on to byte `target`, or to the end.
    pub fn skip_to(&mut self, target: u64) -> io::Result<()> {
        while self.bytes_read() < target && (!self.unread.is_empty() || self.refill()?.is_none()) {
            let length = (target - self.bytes_read()).min(self.unread.len() as u64) as usize;
            let newlines = memchr::memchr_iter(b'\n', &self.buffer[self.unread.start..][..length]).count();
            self.advance(length, newlines);
        }
        Ok(())
    }

    #[inline]
    fn advance(&mut self, length: usize, newlines: usize) {
        self.unread.start += length;
        self.newlines += newlines as u64;
        self.mid_line = self.buffer[self.unread.start - 1] != b'\n';
    }

    /// The next row, or why there is none. With `separators`, it is CSV and a quoted cell may span lines.
    #[inline]
    pub fn next(&mut self, separators: &[u8]) -> io::Result<Result<Row<'_>, Poll>> {
        let (max, mut ended) = (self.record_bytes + FRAMING_BYTES, false);
        let (length, newlines, fault) = loop {
            let bytes = &self.buffer[self.unread.start..self.unread.end.min(self.unread.start + max)];
            let line = memchr::memchr(b'\n', bytes).map(|newline| newline + 1);
            let row = match line {
                Some(line) if separators.is_empty() => break (line, 1, None),
                _ if separators.is_empty() => ended.then_some(bytes.len()),
                _ => match csv_row_length(bytes, if bytes.starts_with(BOM) { BOM.len() } else { 0 }, separators, ended)
                {
                    Err(first_line) => break (first_line, 1, Some(Fault::OpenQuote)),
                    Ok(row) => row,
                },
            };
            match (row, line) {
                _ if ended && bytes.is_empty() => return Ok(Err(Poll::Ended)),
                (Some(row), _) => break (row, memchr::memchr_iter(b'\n', &bytes[..row]).count(), None),
                (None, None) if bytes.len() == max => return self.discard_line().map(Ok),
                // Only this line is at fault: the rows that the quote would swallow are read as rows.
                (None, _) if ended || bytes.len() == max => {
                    break (line.unwrap_or(bytes.len()), line.iter().len(), Some(Fault::OpenQuote));
                }
                (None, _) => match self.refill()? {
                    Some(Poll::Ended) => ended = true,
                    Some(quiet) => return Ok(Err(quiet)),
                    None => {}
                },
            }
        };
        let (start, line) = (self.unread.start, self.newlines + 1);
        self.advance(length, newlines);
        let bytes = &self.buffer[start..start + length];
        let bytes = bytes.strip_suffix(b"\n").unwrap_or(bytes);
        let bytes = bytes.strip_suffix(b"\r").unwrap_or(bytes);
        Ok(Ok(Row { bytes: bytes.strip_prefix(BOM).unwrap_or(bytes), line, fault }))
    }

    #[cold]
    fn discard_line(&mut self) -> io::Result<Row<'_>> {
        self.buffer[self.unread.start..][..self.record_bytes].clone_into(&mut self.excerpt);
        let (start, line) = (self.bytes_read(), self.newlines + 1);
        while self.newlines < line && (!self.unread.is_empty() || self.refill()?.is_none()) {
            match memchr::memchr(b'\n', &self.buffer[self.unread.clone()]) {
                Some(newline) => self.advance(newline + 1, 1),
                None => self.advance(self.unread.len(), 0),
            }
        }
        Ok(Row { bytes: &self.excerpt, line, fault: Some(Fault::TooLarge(self.bytes_read() - start)) })
    }
}

/// Whether it closes its quotes, and has no newline outside them.
pub fn is_one_row(row: &[u8], separator: u8) -> bool {
    csv_row_length(row, 0, &[separator], true) == Ok(Some(row.len())) && !row.ends_with(b"\n")
}

/// Up to the first newline outside quotes. As in the csv crate, only a cell's first byte opens a quote.
/// The first cell starts at `first`. Fails with the first line's length if a cell runs on to a later line's opening quote.
fn csv_row_length(bytes: &[u8], first: usize, separators: &[u8], ended: bool) -> Result<Option<usize>, usize> {
    let (mut quoted, mut reopens_at) = (false, first);
    let mut first_line = None;
    let may_follow = |byte: &u8| b"\" \r\n".contains(byte) || separators.contains(byte);
    for at in memchr::memchr2_iter(b'"', b'\n', bytes) {
        match (bytes[at], quoted) {
            (b'\n', false) => return Ok(Some(at + 1)),
            (b'\n', true) => first_line = first_line.or(Some(at + 1)),
            (_, true)
                if !bytes.get(at + 1).is_none_or(may_follow)
                    && let Some(length) = first_line =>
            {
                return Err(length);
            }
            (_, true) => (quoted, reopens_at) = (false, at + 1),
            (_, false) => quoted = at == reopens_at || separators.contains(&bytes[at - 1]),
        }
    }
    Ok((ended && !quoted).then_some(bytes.len()))
}
