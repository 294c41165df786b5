//! Asks every partition's leader where it ends. That has a thread of its own, since one leader that does not answer
//! must not hold up the count of partitions, which the records of all others wait for.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Instant;

use anyhow::Result;

use super::partition::{KnownEnd, Shared};
use super::watched::WatchedTopic;
use crate::kafka::client::{Isolation, Producer};
use crate::kafka::queries::{self, Bound};

/// By topic and partition. Several inputs may read one.
type Readers = BTreeMap<(String, u32), Vec<Arc<Shared>>>;

pub struct Inquiry(JoinHandle<Result<()>>);

impl Inquiry {
    pub fn begin(scout: Arc<Producer>, topics: &[WatchedTopic]) -> Result<Self> {
        let mut readers = Readers::new();
        for watched in topics.iter().filter(|watched| !watched.is_missing()) {
            for (number, shared) in (0..).zip(&watched.partitions) {
                readers.entry((watched.topic.name().to_owned(), number)).or_default().push(shared.clone());
            }
        }
        Ok(Self(thread::Builder::new().name("kafka-inquiry".into()).spawn(move || ask(&scout, &readers))?))
    }

    pub fn has_ended(&self) -> bool {
        self.0.is_finished()
    }

    /// Waits for it.
    pub fn outcome(self) -> Result<()> {
        self.0.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

fn ask(scout: &Producer, readers: &Readers) -> Result<()> {
    let (names, asked_at) = (Vec::from_iter(readers.keys().map(|(topic, number)| (&**topic, *number))), Instant::now());
    let ends = queries::offsets(scout, &names, Bound::End(Isolation::Uncommitted))?;
    let mut stable_ends = Vec::from_iter(readers.values().map(|shared| shared[0].known_end.lock().stable_end));
    if stable_ends != ends {
        stable_ends = queries::offsets(scout, &names, Bound::End(Isolation::Committed))?;
    }
    for ((readers, end), stable_end) in readers.values().zip(ends).zip(stable_ends) {
        readers.iter().for_each(|shared| *shared.known_end.lock() = KnownEnd { asked_at, stable_end, end });
    }
    Ok(())
}
