//! What is stored for an order, in this version and the one before.

use mortise_sdk::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Kind {
    Create,
    Pay,
    Cancel,
    Risk,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    /// This record came before its order.
    Held(Kind),
    Open,
    Settled,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Order {
    pub stage: Stage,
    /// The time of the `CREATE`, or of the held record.
    pub since: Timestamp,
    /// The time of the timer.
    pub until: Timestamp,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StageV1 {
    Held(Kind, Timestamp, Timestamp),
    Open(Timestamp, Timestamp),
    Settled(Timestamp),
}

impl StageV1 {
    pub fn upgrade(self) -> Order {
        let (stage, since, until) = match self {
            Self::Held(kind, at, until) => (Stage::Held(kind), at, until),
            Self::Open(created_at, deadline) => (Stage::Open, created_at, deadline),
            // Nothing is compared with the deadline of a settled order.
            Self::Settled(created_at) => (Stage::Settled, created_at, created_at),
        };
        Order { stage, since, until }
    }
}
