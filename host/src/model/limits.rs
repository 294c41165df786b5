//! Everything that a record or a rule could make grow.

use std::time::Duration;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// The job file's `[limits]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub record_bytes: usize,
    pub json_depth: usize,
    /// A record's key or id, a map's key, a timer's name.
    pub key_bytes: usize,
    /// One output row. The default leaves room for framing within Kafka's 1,000,000 bytes.
    pub row_bytes: usize,
    /// One state value or map entry.
    pub value_bytes: usize,
    pub guest_memory_bytes: usize,
    pub call_time: Duration,
    pub call_output_bytes: usize,
    /// State and timers written by one call.
    pub call_state_bytes: usize,
    /// Timers that a key may fire in a row, each already due when it was set.
    pub timer_chain: u32,
    pub log_lines_per_second: u32,
    /// The job stops when more of its recent calls than this have failed.
    pub failed_percent: u32,
    /// That one plugin may declare.
    pub metrics: usize,
}

impl Limits {
    /// No job may raise a record, row or value past this: each must fit one changelog record.
    pub const MAX_BYTES: usize = 8 * MIB;
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            record_bytes: MIB,
            json_depth: 128,
            key_bytes: 16 * KIB,
            row_bytes: 999_000,
            value_bytes: MIB,
            guest_memory_bytes: 256 * MIB,
            call_time: Duration::from_secs(1),
            call_output_bytes: 16 * MIB,
            call_state_bytes: 16 * MIB,
            timer_chain: 100_000,
            log_lines_per_second: 100,
            failed_percent: 50,
            metrics: 32,
        }
    }
}
