//! What only librdkafka's statistics tell: whether a broker throttles a client, and how much it has fetched.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Deserialize;

/// What librdkafka spends on a fetched record besides its value.
pub const RECORD_OVERHEAD: usize = 400;
/// A client counts as throttled for this long after a broker has let it go on.
const THROTTLING_LINGERS: Duration = Duration::from_secs(8);

#[derive(Default)]
pub struct Statistics {
    throttled_until: Mutex<Option<Instant>>,
    queued_bytes: AtomicUsize,
    /// Of the records that have left librdkafka's queues, and are not yet read.
    pub taken_bytes: AtomicUsize,
}

#[derive(Deserialize)]
struct Report {
    brokers: BTreeMap<String, Broker>,
    topics: BTreeMap<String, Topic>,
}

#[derive(Deserialize)]
struct Broker {
    throttle: Milliseconds,
}

#[derive(Deserialize)]
struct Milliseconds {
    max: u64,
}

#[derive(Deserialize)]
struct Topic {
    partitions: BTreeMap<i32, Partition>,
}

#[derive(Deserialize)]
struct Partition {
    fetchq_cnt: usize,
    fetchq_size: usize,
}

impl Statistics {
    pub fn note(&self, json: &[u8]) {
        let Ok(Report { brokers, topics }) = serde_json::from_slice(json) else { return };
        if let Some(longest @ 1..) = brokers.values().map(|broker| broker.throttle.max).max() {
            let mut until = self.throttled_until.lock();
            *until = until.max(Some(Instant::now() + Duration::from_millis(longest) + THROTTLING_LINGERS));
        }
        let partitions = topics.values().flat_map(|topic| topic.partitions.values());
        self.queued_bytes
            .store(partitions.map(|own| own.fetchq_size + own.fetchq_cnt * RECORD_OVERHEAD).sum(), Relaxed);
    }

    pub fn is_throttled(&self) -> bool {
        self.throttled_until.lock().is_some_and(|until| Instant::now() < until)
    }

    /// After decompression.
    pub fn fetched_bytes(&self) -> usize {
        self.queued_bytes.load(Relaxed) + self.taken_bytes.load(Relaxed)
    }
}
