//! The host's data for one instance.

use std::sync::Arc;

use wasmtime::ResourceLimiter;

use super::declarations::Handles;
use super::guest_log::{GuestLog, PluginLog};
use super::scope_ref::ScopeRef;
use super::stop::Stop;
use super::wasi::Wasi;
use super::{MemoryQuota, Setup};

pub(super) struct Host {
    pub setup: Arc<Setup>,
    pub handles: Handles,
    /// The call in progress. There is none during `open`.
    pub scope_ref: ScopeRef,
    pub guest_log: GuestLog,
    /// The last error that this call logged, which is how the SDKs report a panic.
    pub last_error: Option<String>,
    pub wasi: Wasi,
    pub memory: MemoryLimit,
}

impl Host {
    pub fn new(setup: Arc<Setup>, log: Arc<PluginLog>, memory_quota: Option<Arc<MemoryQuota>>) -> Self {
        let guest_log = GuestLog::new(log);
        Self {
            memory: MemoryLimit { used: 0, max: setup.limits.guest_memory_bytes, memory_quota },
            setup,
            handles: Handles::default(),
            scope_ref: ScopeRef::default(),
            wasi: Wasi::new(&guest_log),
            guest_log,
            last_error: None,
        }
    }

    /// Logs what the call printed, and gives what it had to say if it failed.
    #[inline]
    pub fn end_call(&mut self, key: Option<&[u8]>) -> Option<String> {
        let stderr = if self.guest_log.has_printed() { self.guest_log.collect(key) } else { None };
        self.last_error.take().or(stderr)
    }
}

/// One budget, in bytes, for all of a component's memories and tables.
pub(super) struct MemoryLimit {
    used: usize,
    max: usize,
    memory_quota: Option<Arc<MemoryQuota>>,
}

impl Drop for MemoryLimit {
    fn drop(&mut self) {
        self.memory_quota.iter().for_each(|memory_quota| memory_quota.give_back(self.used));
    }
}

impl MemoryLimit {
    /// Stops the guest rather than let its allocator fail, which each language reports in its own way.
    fn grow(&mut self, bytes: usize, possible: bool) -> wasmtime::Result<bool> {
        if bytes > self.max - self.used {
            return Err(Stop::OutOfMemory(self.max).into());
        }
        if possible {
            if let Some(memory_quota) = &self.memory_quota {
                memory_quota.take(bytes).map_err(|shortage| Stop::Host(shortage.into()))?;
            }
            self.used += bytes;
        }
        Ok(possible)
    }
}

impl ResourceLimiter for MemoryLimit {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(desired - current, maximum.is_none_or(|maximum| desired <= maximum))
    }

    fn table_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        let bytes = (desired - current).saturating_mul(size_of::<usize>());
        self.grow(bytes, maximum.is_none_or(|maximum| desired <= maximum))
    }

    /// A Python component has one for each native library.
    fn instances(&self) -> usize {
        512
    }

    fn tables(&self) -> usize {
        64
    }

    /// Each reserves over 4 GiB of address space, however small it is.
    fn memories(&self) -> usize {
        4
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memories_and_tables_share_one_budget() {
        let mut limit = MemoryLimit { used: 0, max: 1000, memory_quota: None };
        assert!(limit.memory_growing(0, 400, None).unwrap());
        assert!(!limit.memory_growing(0, 400, Some(100)).unwrap());
        assert!(limit.memory_growing(0, 200, None).unwrap());
        assert!(limit.table_growing(0, 50, None).unwrap());
        assert!(limit.memory_growing(400, 401, None).is_err());
    }
}
