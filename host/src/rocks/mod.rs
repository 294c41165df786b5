//! The store on disk: one RocksDB database per job, all under one memory budget.

mod chain;
mod store;
#[cfg(test)]
mod tests;

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rocksdb::{
    BlockBasedIndexType, BlockBasedOptions, BlockBasedTablePinningTier, Cache, DBCompressionType, LogLevel,
    LruCacheOptions, Options, SliceTransform, WriteBufferManager,
};

pub use self::store::RocksStore;
use crate::model::{StoreDamaged, Transient};
use crate::state::{Store, layout};

const DATABASE_FOLDER: &str = "rocksdb";
const MIB: usize = 1024 * 1024;
const NEW_FILES: i32 = 16;

/// The block cache and write buffers that every database of the process shares.
#[derive(Clone)]
pub struct Rocks {
    cache: Cache,
    write_buffers: WriteBufferManager,
    write_buffer_bytes: usize,
}

/// The form of a file's index and filter.
#[derive(PartialEq)]
enum Index {
    /// Stays within the budget however large the state.
    Partitioned,
    /// Quicker to ask. It is pinned in memory, so only new files have it.
    Whole,
}

impl Rocks {
    pub fn new(memory_bytes: usize) -> Self {
        let half = (memory_bytes / 2).max(4 * MIB);
        let mut cache = LruCacheOptions::default();
        cache.set_capacity(half);
        // One pinned filter would fill a part of the usual size.
        cache.set_num_shard_bits(3);
        Self {
            cache: Cache::new_lru_cache_opts(&cache),
            write_buffers: WriteBufferManager::new_write_buffer_manager(half, false),
            write_buffer_bytes: (half / 2).min(128 * MIB),
        }
    }

    /// For a server, where each database must cost little while its job is small or idle.
    pub fn for_many(memory_bytes: usize) -> Self {
        let rocks = Self::new(memory_bytes);
        Self { write_buffer_bytes: rocks.write_buffer_bytes.min(32 * MIB), ..rocks }
    }

    /// Opens or creates the store within a job's state folder. If it is damaged, or its disk is full, then its first
    /// use says so, since only the job can rebuild it or wait.
    pub fn open(&self, state_folder: &Path) -> Result<RocksStore> {
        let store = RocksStore::closed(state_folder, self.options(Index::Partitioned), self.options(Index::Whole));
        match store.check() {
            Err(error) if !Transient::explains(&error) && !StoreDamaged::explains(&error) => Err(error),
            _ => Ok(store),
        }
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

    fn options(&self, index: Index) -> Options {
        let mut table = BlockBasedOptions::default();
        table.set_block_cache(&self.cache);
        table.set_bloom_filter(10.0, false);
        if index == Index::Partitioned {
            table.set_index_type(BlockBasedIndexType::TwoLevelIndexSearch);
            table.set_partition_filters(true);
        }
        table.set_cache_index_and_filter_blocks(true);
        table.set_pin_l0_filter_and_index_blocks_in_cache(true);
        table.set_pin_top_level_index_and_filter(true);
        // By default a file much larger than a write buffer is not pinned, and its whole filter is read again and again.
        table.set_unpartitioned_pinning_tier(BlockBasedTablePinningTier::All);

        let mut options = Options::default();
        options.create_if_missing(true);
        options.set_block_based_table_factory(&table);
        // A file's filter also says which maps it has entries of, so a scan of one skips most files. Files record this name.
        options.set_prefix_extractor(SliceTransform::create(
            "mortise.map.1",
            |key| layout::map_of(key).unwrap_or(key),
            Some(|key| layout::map_of(key).is_some()),
        ));
        options.set_write_buffer_manager(&self.write_buffers);
        options.set_write_buffer_size(self.write_buffer_bytes);
        options.set_arena_block_size(self.write_buffer_bytes / 128);
        // With one column family this only bounds the disk space that the log reserves ahead.
        options.set_max_total_wal_size(4 * MIB as u64);
        options.set_manifest_preallocation_size(MIB / 16);
        options.set_allow_concurrent_memtable_write(false);
        options.set_compression_type(DBCompressionType::None);
        // Few reads get past the cache of keys, so it pays to let more files gather: a row that dies meanwhile is never rewritten.
        options.set_level_zero_file_num_compaction_trigger(NEW_FILES);
        options.set_level_zero_slowdown_writes_trigger(2 * NEW_FILES);
        options.set_level_zero_stop_writes_trigger(3 * NEW_FILES);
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
