//! The host's data for one instance.

use std::sync::Arc;

use wasmtime::ResourceLimiter;

use super::declarations::Handles;
use super::loan::Loan;
use super::stop::Stop;
use super::voice::{PluginLog, Voice};
use super::wasi::Wasi;
use super::{Allowance, Setup};

pub(super) struct Host {
    pub setup: Arc<Setup>,
    pub handles: Handles,
    /// The call in progress. There is none during `open`.
    pub loan: Loan,
    pub voice: Voice,
    /// The last error that this call logged, which is how the SDKs report a panic.
    pub last_error: Option<String>,
    pub wasi: Wasi,
    pub memory: MemoryLimit,
}

impl Host {
    pub fn new(setup: Arc<Setup>, log: Arc<PluginLog>, allowance: Option<Arc<Allowance>>) -> Self {
        let voice = Voice::new(log);
        Self {
            memory: MemoryLimit { used: 0, most: setup.limits.guest_memory_bytes, allowance },
            setup,
            handles: Handles::default(),
            loan: Loan::default(),
            wasi: Wasi::new(&voice),
            voice,
            last_error: None,
        }
    }

    /// Logs what the call printed, and gives what it had to say if it failed.
    #[inline]
    pub fn end_call(&mut self, key: Option<&[u8]>) -> Option<String> {
        let stderr = if self.voice.has_printed() { self.voice.collect(key) } else { None };
        self.last_error.take().or(stderr)
    }
}

/// One budget, in bytes, for all of a component's memories and tables.
pub(super) struct MemoryLimit {
    used: usize,
    most: usize,
    allowance: Option<Arc<Allowance>>,
}

impl Drop for MemoryLimit {
    fn drop(&mut self) {
        self.allowance.iter().for_each(|allowance| allowance.give_back(self.used));
    }
}

impl MemoryLimit {
    /// Stops the guest rather than let its allocator fail, which each language reports in its own way.
    fn grow(&mut self, bytes: usize, possible: bool) -> wasmtime::Result<bool> {
        if bytes > self.most - self.used {
            return Err(Stop::OutOfMemory(self.most).into());
        }
        if possible {
            if let Some(allowance) = &self.allowance {
                allowance.take(bytes).map_err(|shortage| Stop::Host(shortage.into()))?;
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
        let mut limit = MemoryLimit { used: 0, most: 1000, allowance: None };
        assert!(limit.memory_growing(0, 400, None).unwrap());
        assert!(!limit.memory_growing(0, 400, Some(100)).unwrap());
        assert!(limit.memory_growing(0, 200, None).unwrap());
        assert!(limit.table_growing(0, 50, None).unwrap());
        assert!(limit.memory_growing(400, 401, None).is_err());
    }
}
