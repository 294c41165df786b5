//! Writes the outputs that go to files or the terminal, and takes back what was not committed.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::output_line::push_line;
use crate::commit::Routes;
use crate::job::Destination;
use crate::model::wire::{Cursor, Damaged};
use crate::model::{Log, Outputs, Row, ShardId, Transient};
use crate::state::layout::{self, Table};
use crate::state::{Changes, Direction, Store};

/// Rows are written in pieces of about this size, which stay in the processor's cache.
const PIECE_BYTES: usize = 256 * 1024;

pub struct FileOutputs {
    routes: Routes,
    /// The outputs to open before the first row, so that a bad path fails at once.
    expected: Vec<String>,
    store: Arc<dyn Store>,
    durable: bool,
    log: Log,
    targets: Vec<(String, Target)>,
    /// The job has never committed, so what is in its files comes from another.
    overwrite: bool,
}

enum Target {
    File(OutputFile),
    Terminal,
    Elsewhere,
}

struct OutputFile {
    path: PathBuf,
    file: File,
    /// Absent for a pipe or a device, from which nothing can be taken back.
    length: Option<u64>,
    unwritten: Vec<u8>,
    /// It has rows of the commit in progress.
    touched: bool,
}

impl FileOutputs {
    /// Only `durable` outputs are synced.
    pub fn new(routes: Routes, expected: Vec<String>, store: Arc<dyn Store>, durable: bool, log: Log) -> Self {
        Self { routes, expected, store, durable, log, targets: Vec::new(), overwrite: false }
    }

    /// Cuts each file back to the length that the store has for it.
    pub fn recover(&mut self) -> Result<()> {
        let known = self.targets.drain(..).map(|(name, _)| name);
        self.expected.extend(known.filter(|name| !self.expected.contains(name)).collect::<Vec<_>>());
        self.overwrite = self.store.get(&layout::table_prefix(ShardId::CONTROL, Table::Manifest))?.is_none();
        self.expected.clone().iter().try_for_each(|name| self.target(name).map(drop))
    }

    /// Writes the rows, and gives the store's rows for the files' new lengths.
    pub fn write(&mut self, outputs: &[Outputs]) -> Result<Changes> {
        let (mut shown, aligned) = (Vec::new(), io::stdout().is_terminal());
        for row in outputs.iter().flat_map(Outputs::iter) {
            match self.target(row.output)? {
                Target::File(file) => file.push(&row).map_err(|error| explain(error, &file.path))?,
                Target::Terminal => {
                    if aligned { write!(shown, "{:<11} ", row.output) } else { write!(shown, "{}\t", row.output) }?;
                    push_line(&row, &mut shown);
                }
                Target::Elsewhere => {}
            }
        }
        io::stdout().write_all(&shown).map_err(|error| explain(error, Path::new("standard output")))?;
        let mut lengths = Changes::default();
        for (_, target) in &mut self.targets {
            if let Target::File(file) = target
                && std::mem::take(&mut file.touched)
            {
                file.flush(self.durable).map_err(|error| explain(error, &file.path))?;
                file.record_length(&mut lengths);
            }
        }
        Ok(lengths)
    }

    fn target(&mut self, name: &str) -> Result<&mut Target> {
        let index = self.targets.iter().position(|(known, _)| known == name).unwrap_or(self.targets.len());
        if index == self.targets.len() {
            let target = match self.routes.of(name) {
                Destination::File(path) => Target::File(self.open(&path)?),
                Destination::Terminal => Target::Terminal,
                Destination::Topic(_) => Target::Elsewhere,
            };
            self.targets.push((name.to_owned(), target));
        }
        Ok(&mut self.targets[index].1)
    }

    fn open(&self, path: &Path) -> Result<OutputFile> {
        let mut output = OutputFile::open(path, self.durable).map_err(|error| explain(error, path))?;
        let Some(found) = output.length else { return Ok(output) };
        let stored = self.store.get(&output.length_key())?;
        let committed = stored.map(|row| Ok::<_, Damaged>(u64::from_be_bytes(Cursor(&row).array()?))).transpose()?;
        if committed.is_some_and(|committed| committed > found) {
            self.log.warn(format!("{} is shorter than this job left it; new rows go to its end", path.display()));
        }
        let length = if self.overwrite { 0 } else { committed.map_or(found, |committed| committed.min(found)) };
        output.length = Some(length);
        // Recorded before the file changes, so that a crash can be undone even in its first commit.
        let mut recorded = Changes::default();
        output.record_length(&mut recorded);
        self.store.write(&[&recorded], self.durable)?;
        output.file.set_len(length).map_err(|error| explain(error, path))?;
        Ok(output)
    }
}

impl OutputFile {
    fn open(path: &Path, durable: bool) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        let folder = path.parent().unwrap_or(&path);
        fs::create_dir_all(folder)?;
        let file = File::options().create(true).append(true).open(&path)?;
        let length = Some(file.metadata()?).filter(fs::Metadata::is_file).map(|metadata| metadata.len());
        if length.is_none() {
            return Ok(Self { path, file, length, unwritten: Vec::new(), touched: false });
        }
        if durable {
            File::open(folder)?.sync_all()?;
        }
        Ok(Self { path: path.canonicalize()?, file, length, unwritten: Vec::new(), touched: false })
    }

    #[inline]
    fn push(&mut self, row: &Row<'_>) -> io::Result<()> {
        self.touched = true;
        push_line(row, &mut self.unwritten);
        if self.unwritten.len() >= PIECE_BYTES { self.flush(false) } else { Ok(()) }
    }

    fn flush(&mut self, durable: bool) -> io::Result<()> {
        self.file.write_all(&self.unwritten)?;
        self.length = self.length.map(|length| length + self.unwritten.len() as u64);
        self.unwritten.clear();
        if durable && self.length.is_some() { self.file.sync_data() } else { Ok(()) }
    }

    fn length_key(&self) -> Vec<u8> {
        layout::row_key(ShardId::CONTROL, Table::OutputLength, self.path.as_os_str().as_encoded_bytes())
    }

    fn record_length(&self, changes: &mut Changes) {
        self.length.inspect(|length| changes.put(&self.length_key(), &length.to_be_bytes()));
    }
}

/// The files that the job has written rows to on this machine.
pub fn written_files(store: &dyn Store) -> Result<Vec<PathBuf>> {
    let ((lower, upper), mut files) = (layout::table_range(ShardId::CONTROL, Table::OutputLength), Vec::new());
    let prefix = layout::table_prefix(ShardId::CONTROL, Table::OutputLength).len();
    store.scan(&lower, &upper, Direction::Ascending, &mut |key, _| {
        files.push(OsStr::from_bytes(&key[prefix..]).into());
        true
    })?;
    Ok(files)
}

fn explain(error: io::Error, path: &Path) -> anyhow::Error {
    let message = format!("cannot write to {}", path.display());
    match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Transient(format!("{message}: {error}")).into(),
        _ => anyhow::Error::new(error).context(message),
    }
}
