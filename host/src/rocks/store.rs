//! One job's database, and what becomes of its failures.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Error, Result, ensure};
use parking_lot::Mutex;
use rocksdb::{
    DB, DBCompressionType, DEFAULT_COLUMN_FAMILY_NAME, ErrorKind, IngestExternalFileOptions, Options, ReadOptions,
    SstFileWriter, WriteBatch, WriteOptions,
};

use super::chain::{self, WITNESS_FILE, WriteChain};
use super::{MIB, Rocks, database_folder};
use crate::model::{StoreDamaged, Transient};
use crate::state::layout::{self, STORE_END};
use crate::state::{Changes, Direction, Store, Visit};

/// A write this large becomes a table file at once, and skips the log, the memtable and its flush.
pub(super) const DIRECT_BYTES: usize = 4 * MIB;
const INCOMING_FILE: &str = "incoming";

pub struct RocksStore {
    state_folder: PathBuf,
    options: Options,
    /// Of the files that large writes become.
    new_file_options: Options,
    condition: Mutex<Condition>,
}

#[derive(Default)]
struct Condition {
    /// Absent while the disk is too full to open it.
    open: Option<Arc<Database>>,
    /// Once there is any, only [`Store::clear`] works.
    damage: Option<StoreDamaged>,
    /// Last, so that the database closes first.
    lock: Option<File>,
}

struct Database {
    rows: DB,
    /// Held throughout a write, so that links are written in their order.
    chain: Mutex<WriteChain>,
}

impl Drop for Database {
    fn drop(&mut self) {
        if self.rows.flush_wal(true).is_ok() {
            self.chain.lock().witness();
        }
    }
}

fn disk_is_full(error: impl std::fmt::Display) -> Error {
    Transient(format!("the disk of the state folder is full ({error})")).into()
}

fn explain_io(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => disk_is_full(error),
        _ => error.into(),
    }
}

fn files_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    Ok(paths.into_iter().filter(|path| !path.is_dir()).collect())
}

impl RocksStore {
    pub(super) fn closed(state_folder: &Path, options: Options, new_file_options: Options) -> Self {
        Self { state_folder: state_folder.to_owned(), options, new_file_options, condition: Mutex::default() }
    }

    fn database(&self) -> Result<Arc<Database>> {
        let condition = &mut *self.condition.lock();
        match (&condition.damage, &condition.open) {
            (Some(damage), _) => Err(damage.clone().into()),
            (None, Some(open)) => Ok(open.clone()),
            (None, None) => {
                let opened = self.open(&mut condition.lock);
                condition.damage = opened.as_ref().err().and_then(Error::downcast_ref).cloned();
                Ok(condition.open.insert(opened?.into()).clone())
            }
        }
    }

    fn open(&self, lock: &mut Option<File>) -> Result<Database> {
        let (folder, shown) = (database_folder(&self.state_folder), self.state_folder.display());
        if lock.is_none() {
            let created = fs::create_dir_all(&folder).map_err(explain_io);
            created.with_context(|| format!("cannot create the state folder {shown}"))?;
            *lock = Some(Rocks::lock(&self.state_folder)?);
        }
        let (last_write, mut options) = (self.inspect(&folder)?, self.options.clone());
        // Young rows are soon rewritten, so only those that settle are worth compressing.
        options.set_bottommost_compression_type(DBCompressionType::Lz4);
        let rows = DB::open_cf_with_opts(&options, &folder, [(DEFAULT_COLUMN_FAMILY_NAME, options.clone())]);
        let rows = rows.map_err(|error| self.explain(error))?;
        Ok(Database { rows, chain: WriteChain::after(last_write, &folder).map_err(explain_io)?.into() })
    }

    /// Gives the number of the last write. This only reads, since opening a damaged store deletes the files that it
    /// no longer knows of.
    fn inspect(&self, folder: &Path) -> Result<u64> {
        if folder.join("CURRENT").exists() {
            let last = DB::open_for_read_only(&self.options, folder, false)
                .and_then(|database| chain::last_write(&database, folder));
            return last.map_err(|error| self.explain(error))?.map_err(|lost| self.damaged(lost));
        }
        let holds_rows = |file: &PathBuf| {
            file.ends_with(WITNESS_FILE) || file.extension().is_some_and(|kind| kind == "sst" || kind == "log")
        };
        if files_in(folder)?.iter().any(holds_rows) { Err(self.damaged("the file CURRENT is gone")) } else { Ok(0) }
    }

    fn damaged(&self, cause: impl ToString) -> Error {
        StoreDamaged { folder: self.state_folder.display().to_string(), cause: cause.to_string() }.into()
    }

    /// RocksDB takes writes again by itself once there is room.
    fn explain(&self, error: rocksdb::Error) -> Error {
        use ErrorKind::{Corruption, InvalidArgument, NotFound, NotSupported};
        let says = |sign| error.as_ref().contains(sign);
        if says("No space left") || says("quota exceeded") {
            disk_is_full(error)
        } else if matches!(error.kind(), Corruption | NotFound | NotSupported | InvalidArgument) || says("No such file")
        {
            self.damaged(error)
        } else {
            Error::new(error).context(format!("cannot use the state folder {}", self.state_folder.display()))
        }
    }

    fn with<T>(&self, work: impl FnOnce(&Database) -> Result<T, rocksdb::Error>) -> Result<T> {
        work(&*self.database()?).map_err(|error| self.explain(error)).inspect_err(|error| {
            if let Some(damage) = error.downcast_ref::<StoreDamaged>() {
                self.condition.lock().damage.get_or_insert_with(|| damage.clone());
            }
        })
    }

    /// Has `write` make one write, which holds the links that it is given and says whether it is on disk.
    fn append(&self, write: impl FnOnce(&DB, &Changes) -> Result<bool, rocksdb::Error>) -> Result<()> {
        self.with(|Database { rows, chain }| {
            let mut chain = chain.lock();
            let is_synced = write(rows, &chain.next_links())?;
            chain.written();
            if is_synced {
                chain.witness();
            }
            Ok(())
        })
    }

    /// Adding one file is atomic, and always synced.
    fn ingest(&self, rows: &DB, changes: &[&Changes], path: &Path) -> Result<(), rocksdb::Error> {
        let mut file = SstFileWriter::create(&self.new_file_options);
        file.open(path)?;
        Changes::merge(changes, |key, value| match value {
            Some(value) => file.put(key, value),
            None => file.delete(key),
        })?;
        file.finish()?;
        // A power cut must not keep this write and lose an earlier one.
        rows.flush_wal(true)?;
        let mut options = IngestExternalFileOptions::default();
        options.set_move_files(true);
        rows.ingest_external_file_opts(&options, vec![path])
    }

    fn delete_damaged_files(&self) -> Result<()> {
        let mut condition = self.condition.lock();
        if condition.damage.is_some() {
            let is_read = condition.open.as_ref().is_some_and(|open| Arc::strong_count(open) > 1);
            ensure!(!is_read, Transient("the damaged state folder is still being read".into()));
            condition.open = None;
            let deleted = files_in(&database_folder(&self.state_folder))?.iter().try_for_each(fs::remove_file);
            deleted.with_context(|| format!("cannot empty the state folder {}", self.state_folder.display()))?;
            condition.damage = None;
        }
        Ok(())
    }
}

fn apply(rows: &DB, mut batch: WriteBatch, changes: &[&Changes], sync: bool) -> Result<bool, rocksdb::Error> {
    for (key, value) in changes.iter().flat_map(|changes| changes.iter()) {
        match value {
            Some(value) => batch.put(key, value),
            None => batch.delete(key),
        }
    }
    let mut options = WriteOptions::default();
    options.set_sync(sync);
    rows.write_opt(batch, &options).map(|()| sync)
}

impl Store for RocksStore {
    fn check(&self) -> Result<()> {
        self.database().map(drop)
    }

    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.with(|database| database.rows.get(key))
    }

    fn get_sorted(&self, keys: &[Vec<u8>]) -> Result<Vec<Option<Vec<u8>>>> {
        self.with(|Database { rows, .. }| {
            let family = rows.cf_handle(DEFAULT_COLUMN_FAMILY_NAME).expect("it was opened with the database");
            let found = rows.batched_multi_get_cf(family, keys, true).into_iter();
            found.map(|row| Ok(row?.map(|row| row.to_vec()))).collect()
        })
    }

    fn scan(&self, lower: &[u8], upper: &[u8], direction: Direction, visit: Visit<'_>) -> Result<()> {
        if lower >= upper {
            return Ok(());
        }
        let mut options = ReadOptions::default();
        options.set_iterate_lower_bound(lower);
        options.set_iterate_upper_bound(upper.min(STORE_END));
        let is_in_one_map = layout::map_of(lower).is_some_and(|map| upper.starts_with(map));
        options.set_total_order_seek(!is_in_one_map || direction == Direction::Descending);
        self.with(|database| {
            let mut rows = database.rows.raw_iterator_opt(options);
            match direction {
                Direction::Ascending => rows.seek(lower),
                Direction::Descending => rows.seek_to_last(),
            }
            while rows.item().is_some_and(|(key, value)| visit(key, value)) {
                match direction {
                    Direction::Ascending => rows.next(),
                    Direction::Descending => rows.prev(),
                }
            }
            rows.status()
        })
    }

    fn write(&self, changes: &[&Changes], sync: bool) -> Result<()> {
        let size: usize = changes.iter().map(|changes| changes.size()).sum();
        self.append(|rows, links| {
            let changes = [changes, &[links]].concat();
            if size < DIRECT_BYTES {
                return apply(rows, WriteBatch::with_capacity_bytes(size + size / 4), &changes, sync);
            }
            // After a crash this name may still be a link to a live table, which must not be written through.
            let path = rows.path().join(INCOMING_FILE);
            if fs::remove_file(&path).is_err() && path.exists() {
                return apply(rows, WriteBatch::default(), &changes, sync);
            }
            self.ingest(rows, &changes, &path).map(|()| true).inspect_err(|_| drop(fs::remove_file(&path)))
        })
    }

    fn clear(&self) -> Result<()> {
        self.delete_damaged_files()?;
        let mut batch = WriteBatch::default();
        batch.delete_range(&[][..], STORE_END);
        self.append(|rows, links| apply(rows, batch, &[links], true))?;
        self.database()?.rows.compact_range(None::<&[u8]>, None::<&[u8]>);
        Ok(())
    }
}
