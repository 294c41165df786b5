//! The store on disk: one RocksDB database per job, all under one memory budget.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rocksdb::{
    BlockBasedIndexType, BlockBasedOptions, Cache, DB, DBCompressionType, DEFAULT_COLUMN_FAMILY_NAME,
    IngestExternalFileOptions, LogLevel, Options, ReadOptions, SstFileWriter, WriteBatch, WriteBufferManager,
    WriteOptions,
};

use crate::model::Transient;
use crate::state::layout::STORE_END;
use crate::state::{Changes, Direction, Store, Visit};

const DATABASE_FOLDER: &str = "rocksdb";
const MIB: usize = 1024 * 1024;
/// A write this large becomes a table file at once, and skips the log, the memtable and its flush.
const DIRECT_BYTES: usize = 4 * MIB;
const INCOMING_FILE: &str = "incoming";

/// The block cache and write buffers that every database of the process shares.
#[derive(Clone)]
pub struct Rocks {
    cache: Cache,
    write_buffers: WriteBufferManager,
    write_buffer_bytes: usize,
}

impl Rocks {
    pub fn new(memory_bytes: usize) -> Self {
        let half = (memory_bytes / 2).max(4 * MIB);
        Self {
            cache: Cache::new_lru_cache(half),
            write_buffers: WriteBufferManager::new_write_buffer_manager(half, false),
            write_buffer_bytes: (half / 2).min(128 * MIB),
        }
    }

    /// For a server, where each database must cost little while its job is small or idle.
    pub fn for_many(memory_bytes: usize) -> Self {
        let rocks = Self::new(memory_bytes);
        Self { write_buffer_bytes: rocks.write_buffer_bytes.min(32 * MIB), ..rocks }
    }

    /// Opens or creates the store within a job's state folder.
    pub fn open(&self, state_folder: &Path) -> Result<RocksStore> {
        let folder = database_folder(state_folder);
        fs::create_dir_all(&folder)
            .with_context(|| format!("cannot create the state folder {}", state_folder.display()))?;
        let _lock = Self::lock(state_folder)?;
        let (options, mut settling) = (self.options(), self.options());
        // Young rows are soon rewritten, so only those that settle are worth compressing.
        settling.set_bottommost_compression_type(DBCompressionType::Lz4);
        let database = DB::open_cf_with_opts(&settling, &folder, [(DEFAULT_COLUMN_FAMILY_NAME, settling.clone())])
            .map_err(explain);
        let database = database.with_context(|| format!("cannot open the state folder {}", state_folder.display()))?;
        Ok(RocksStore { database, options, _lock })
    }

    /// Keeps other processes out of an existing store. RocksDB's own lock comes too late: by then
    /// it has moved the running process's log aside.
    pub fn lock(state_folder: &Path) -> Result<File> {
        let (folder, shown) = (File::open(database_folder(state_folder))?, state_folder.display());
        match folder.try_lock() {
            Ok(()) => Ok(folder),
            Err(TryLockError::Error(error)) => Err(error).context(format!("cannot lock the state folder {shown}")),
            Err(TryLockError::WouldBlock) => bail!("another process is using the state folder {shown}; stop it first"),
        }
    }

    fn options(&self) -> Options {
        let mut table = BlockBasedOptions::default();
        table.set_block_cache(&self.cache);
        table.set_bloom_filter(10.0, false);
        // Partitioned, so that indexes and filters stay within the budget however large the state.
        table.set_index_type(BlockBasedIndexType::TwoLevelIndexSearch);
        table.set_partition_filters(true);
        table.set_cache_index_and_filter_blocks(true);
        table.set_pin_l0_filter_and_index_blocks_in_cache(true);
        table.set_pin_top_level_index_and_filter(true);

        let mut options = Options::default();
        options.create_if_missing(true);
        options.set_block_based_table_factory(&table);
        options.set_write_buffer_manager(&self.write_buffers);
        options.set_write_buffer_size(self.write_buffer_bytes);
        options.set_arena_block_size(self.write_buffer_bytes / 128);
        // With one column family this only bounds the disk space that the log reserves ahead.
        options.set_max_total_wal_size(4 * MIB as u64);
        options.set_manifest_preallocation_size(MIB / 16);
        options.set_allow_concurrent_memtable_write(false);
        options.set_compression_type(DBCompressionType::None);
        // Few reads get past the cache of keys, so it pays to let more files gather before merging them.
        options.set_level_zero_file_num_compaction_trigger(8);
        options.set_max_open_files(512);
        options.set_log_level(LogLevel::Warn);
        options.set_keep_log_file_num(2);
        options.set_stats_dump_period_sec(0);
        options.set_stats_persist_period_sec(0);
        options
    }
}

/// The part of a state folder that is the store.
pub fn database_folder(state_folder: &Path) -> PathBuf {
    state_folder.join(DATABASE_FOLDER)
}

pub struct RocksStore {
    database: DB,
    options: Options,
    _lock: File,
}

/// RocksDB takes writes again by itself once there is room.
fn explain(error: rocksdb::Error) -> anyhow::Error {
    if ["No space left", "quota exceeded"].iter().any(|sign| error.as_ref().contains(sign)) {
        return Transient(format!("the disk of the state folder is full ({error})")).into();
    }
    error.into()
}

impl RocksStore {
    fn apply(&self, batch: WriteBatch, sync: bool) -> Result<()> {
        let mut options = WriteOptions::default();
        options.set_sync(sync);
        self.database.write_opt(batch, &options).map_err(explain)
    }

    /// Adding one file is atomic, and always synced.
    fn ingest(&self, changes: &[&Changes], path: &Path) -> Result<(), rocksdb::Error> {
        let mut file = SstFileWriter::create(&self.options);
        file.open(path)?;
        Changes::merge(changes, |key, value| match value {
            Some(value) => file.put(key, value),
            None => file.delete(key),
        })?;
        file.finish()?;
        // A power cut must not keep this write and lose an earlier one.
        self.database.flush_wal(true)?;
        let mut options = IngestExternalFileOptions::default();
        options.set_move_files(true);
        self.database.ingest_external_file_opts(&options, vec![path])
    }
}

impl Store for RocksStore {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.database.get(key).map_err(explain)
    }

    fn get_sorted(&self, keys: &[Vec<u8>]) -> Result<Vec<Option<Vec<u8>>>> {
        let family = self.database.cf_handle(DEFAULT_COLUMN_FAMILY_NAME).expect("it was opened with the database");
        let rows = self.database.batched_multi_get_cf(family, keys, true).into_iter();
        rows.map(|row| Ok(row.map_err(explain)?.map(|row| row.to_vec()))).collect()
    }

    fn scan(&self, lower: &[u8], upper: &[u8], direction: Direction, visit: Visit<'_>) -> Result<()> {
        if lower >= upper {
            return Ok(());
        }
        let mut options = ReadOptions::default();
        options.set_iterate_lower_bound(lower);
        options.set_iterate_upper_bound(upper);
        let mut rows = self.database.raw_iterator_opt(options);
        match direction {
            Direction::Ascending => rows.seek_to_first(),
            Direction::Descending => rows.seek_to_last(),
        }
        while rows.item().is_some_and(|(key, value)| visit(key, value)) {
            match direction {
                Direction::Ascending => rows.next(),
                Direction::Descending => rows.prev(),
            }
        }
        rows.status().map_err(explain)
    }

    fn write(&self, changes: &[&Changes], sync: bool) -> Result<()> {
        let size: usize = changes.iter().map(|changes| changes.size()).sum();
        if size >= DIRECT_BYTES {
            // After a crash this name may still be a link to a live table, which must not be written through.
            let path = self.database.path().join(INCOMING_FILE);
            fs::remove_file(&path).or_else(|error| if path.exists() { Err(error) } else { Ok(()) })?;
            return self.ingest(changes, &path).map_err(explain).inspect_err(|_| drop(fs::remove_file(&path)));
        }
        let mut batch = WriteBatch::with_capacity_bytes(size + size / 4);
        for (key, value) in changes.iter().flat_map(|changes| changes.iter()) {
            match value {
                Some(value) => batch.put(key, value),
                None => batch.delete(key),
            }
        }
        self.apply(batch, sync)
    }

    fn clear(&self) -> Result<()> {
        let mut batch = WriteBatch::default();
        batch.delete_range(&[][..], STORE_END);
        self.apply(batch, true)?;
        self.database.compact_range(None::<&[u8]>, None::<&[u8]>);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_and_small_writes_keep_their_order_across_a_restart() {
        let (folder, rocks) = (tempfile::tempdir().unwrap(), Rocks::new(0));
        let [mut before, mut large, mut after] = [(); 3].map(|()| Changes::default());
        [b"a", b"b", b"c"].iter().for_each(|key| before.put(*key, b"old"));
        large.put(b"d", &vec![0; DIRECT_BYTES]);
        large.put(b"b", b"first");
        large.delete(b"a");
        large.put(b"b", b"last");
        after.put(b"d", b"small");
        let store = rocks.open(folder.path()).unwrap();
        [before, large, after].iter().for_each(|changes| store.write(&[changes], false).unwrap());
        drop(store);

        let store = rocks.open(folder.path()).unwrap();
        let found =
            [b"a", b"b", b"c", b"d"].map(|key| store.get(key).unwrap().map(|value| String::from_utf8(value).unwrap()));
        assert_eq!(found.each_ref().map(Option::as_deref), [None, Some("last"), Some("old"), Some("small")]);
    }
}
