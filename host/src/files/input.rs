//! A file or a pipe as an input's one partition.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::csv_columns::CsvColumns;
use super::header::{Header, Search};
use super::mistakes;
use super::pipe::Pipe;
use super::rows::{ByteSource, FRAMING_BYTES, Fault, OPEN_QUOTE, Row, Rows};
use crate::format::too_large;
use crate::job::{Format, Input, Origin};
use crate::model::{InputId, Limits, Message, Partition, PartitionId, Poll, Position};

/// Opens a file input at `position`, or at its start.
pub fn open(id: InputId, input: &Input, limits: &Limits, position: Option<Position>) -> Result<Box<dyn Partition>> {
    let path = match &input.origin {
        Origin::File(path) => Some(path.as_path()),
        Origin::Stdin => None,
        Origin::Topic(_) | Origin::Source(..) | Origin::Link(_) | Origin::Removed(_) => {
            bail!("input `{}` is not a file", input.name)
        }
    };
    let name = path.map_or("standard input".into(), |path| path.display().to_string());
    let failure = format!("input `{}` cannot read {name}", input.name);
    let rows = rows_of(path, limits, position).context(failure.clone())?;
    let shape = match (input.format, &rows.feed) {
        (Format::Csv { .. }, ByteSource::Pipe(pipe)) if rows.bytes_read() > 0 && pipe.header.get().is_some() => {
            Shape::CsvColumns(CsvColumns::new(pipe.header.wait().clone()).into())
        }
        (Format::Csv { separator }, _) if !input.columns.is_empty() => {
            let header = Header { separator: separator.unwrap_or(b','), names: input.columns.clone(), padded: false };
            Shape::CsvColumns(CsvColumns::new(header).into())
        }
        (Format::Csv { separator }, _) => Shape::Headless(Search::new(input, separator)),
        _ => Shape::Lines,
    };
    let unchecked = (rows.bytes_read() == 0).then_some(input.format);
    let mut file = FileInput { id, rows, shape, unchecked, too_large: too_large(limits.record_bytes), failure };
    if matches!(file.rows.feed, ByteSource::File(_)) {
        file.resume(position.unwrap_or_default()).context(file.failure.clone())?;
    }
    Ok(Box::new(file))
}

fn rows_of(path: Option<&Path>, limits: &Limits, position: Option<Position>) -> Result<Rows> {
    if let Some(path) = path {
        ensure!(path.try_exists()?, "there is no such file; `file` is relative to the job file");
        ensure!(!path.is_dir(), "it is a folder; name one file for each input");
        if path.is_file() {
            return Ok(Rows::new(ByteSource::File(File::open(path)?), Position::default(), limits.record_bytes));
        }
    }
    let pipe = Pipe::open(path, limits.record_bytes + FRAMING_BYTES)?;
    let from = match position.unwrap_or_default() {
        own if own.fingerprint == pipe.token => own,
        // What an earlier process read is gone, so all of this pipe is new. Line numbers go on.
        earlier => Position { bytes: pipe.start(), ..earlier },
    };
    Ok(Rows::new(ByteSource::Pipe(pipe), from, limits.record_bytes))
}

enum Shape {
    Lines,
    /// CSV whose header is still to come.
    Headless(Search),
    CsvColumns(Box<CsvColumns>),
}

struct FileInput {
    id: InputId,
    rows: Rows,
    shape: Shape,
    /// The format, until the first bytes have been held against it.
    unchecked: Option<Format>,
    too_large: String,
    failure: String,
}

impl FileInput {
    fn resume(&mut self, position: Position) -> Result<()> {
        self.read_top()?;
        if position.offset == 0 {
            return Ok(());
        }
        let header_end = self.rows.position();
        self.rows.skip_to(position.bytes)?;
        // A header with no newline may have gained one.
        let only_header_was_read = position.offset == header_end.offset && position.bytes < header_end.bytes;
        ensure!(
            only_header_was_read || self.rows.position() == position,
            "it is not the file of which the job has read {} lines: it was replaced, shortened or edited. \
             Put that file back, or start afresh with `mortise reset`",
            position.offset
        );
        Ok(())
    }

    /// Checks the first bytes and reads a header. Says why, if that must wait.
    fn read_top(&mut self) -> Result<Option<Poll>> {
        if let Some(format) = self.unchecked {
            let start = match self.rows.peek()? {
                Ok(start) => start,
                Err(quiet) => return Ok(Some(quiet)),
            };
            mistakes::check(start, format)?;
            self.unchecked = None;
        }
        while let Shape::Headless(search) = &mut self.shape {
            let header = match self.rows.next(&search.separators)? {
                Ok(row) => search.offer(row.bytes)?,
                Err(Poll::Ended) => return search.give_up().map(|()| Some(Poll::Ended)),
                Err(quiet) => return Ok(Some(quiet)),
            };
            if let Some(header) = header {
                if let ByteSource::Pipe(pipe) = &self.rows.feed {
                    pipe.header.get_or_init(|| header.clone());
                }
                self.shape = Shape::CsvColumns(CsvColumns::new(header).into());
            }
        }
        Ok(None)
    }

    #[inline]
    fn deliver_next(&mut self, deliver: &mut dyn FnMut(Message<'_>)) -> Result<Poll> {
        if (self.unchecked.is_some() || matches!(self.shape, Shape::Headless(_)))
            && let Some(quiet) = self.read_top()?
        {
            return Ok(quiet);
        }
        loop {
            let separator =
                if let Shape::CsvColumns(table) = &self.shape { Some(table.header.separator) } else { None };
            let Row { bytes, line, fault } = match self.rows.next(separator.as_slice())? {
                Ok(row) => row,
                Err(quiet) => return Ok(quiet),
            };
            let message = Message { offset: line, payload: Some(bytes), ..Message::default() };
            let faulty = |cause, size| Message { fault: Some((cause, size)), ..message };
            match (fault, &mut self.shape) {
                (Some(Fault::TooLarge(size)), _) => deliver(faulty(&self.too_large, size)),
                (Some(Fault::OpenQuote), _) => deliver(faulty(OPEN_QUOTE, bytes.len() as u64)),
                _ if bytes.trim_ascii_start().is_empty() => continue,
                (None, Shape::CsvColumns(table)) => match table.json_of(bytes) {
                    Ok(None) => continue,
                    Ok(json) => deliver(Message { payload: json, original: Some(bytes), ..message }),
                    Err(cause) => deliver(faulty(&cause, bytes.len() as u64)),
                },
                (None, _) => deliver(message),
            }
            return Ok(Poll::Delivered);
        }
    }
}

impl Partition for FileInput {
    fn id(&self) -> PartitionId {
        PartitionId { input: self.id, number: 0 }
    }

    fn poll(&mut self, deliver: &mut dyn FnMut(Message<'_>)) -> Result<Poll> {
        self.deliver_next(deliver).with_context(|| self.failure.clone())
    }

    fn position(&mut self) -> Result<Position> {
        let position = self.rows.position();
        // Until the header has come, reading again must begin at the top.
        Ok(if matches!(self.shape, Shape::Headless(_)) { Position::default() } else { position })
    }

    fn committed(&mut self, position: Position) {
        if let ByteSource::Pipe(pipe) = &self.rows.feed
            && position.fingerprint == pipe.token
        {
            pipe.forget_before(position.bytes);
        }
    }

    fn lag(&self) -> Option<u64> {
        let ByteSource::File(file) = &self.rows.feed else { return None };
        Some(file.metadata().ok()?.len().saturating_sub(self.rows.bytes_read()))
    }
}
