//! What is stored for an order, in this version and the one before.

use mortise_sdk::{Duration, Timestamp};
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
    Held(Kind, Timestamp),
    Open(Timestamp),
    Settled(Timestamp),
}

impl StageV1 {
    pub fn upgrade(self, timeout: Duration) -> Order {
        let (stage, since) = match self {
            Self::Held(kind, at) => (Stage::Held(kind), at),
            Self::Open(created_at) => (Stage::Open, created_at),
            Self::Settled(created_at) => (Stage::Settled, created_at),
        };
        Order { stage, since, until: since + timeout }
    }
}
