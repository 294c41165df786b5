use std::time::{Duration, Instant};

/// Paces what a loop does now and then. It is due at first.
pub(super) struct Ticker {
    span: Duration,
    next: Instant,
}

impl Ticker {
    pub fn every(span: Duration) -> Self {
        Self { span, next: Instant::now() }
    }

    pub fn is_due(&mut self) -> bool {
        let now = Instant::now();
        let due = now >= self.next;
        if due {
            self.next = now + self.span;
        }
        due
    }
}
