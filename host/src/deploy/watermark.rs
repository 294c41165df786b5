//! Setting a live job's watermark back.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::LiveJob;
use crate::model::Timestamp;
use crate::runtime::Command;

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct WatermarkSet {
    /// Time is now no later than this.
    pub at: Timestamp,
    /// How far the watermark or any partition had come, if that was further.
    pub before: Option<Timestamp>,
}

impl LiveJob {
    pub fn set_watermark_back(&self, at: Timestamp, by: &str) -> Result<WatermarkSet> {
        let before = Some(self.job.ask(|reply| Command::SetWatermark(at, reply))?).filter(|before| *before > at);
        before.inspect(|before| self.job.spec.log.warn(format!("{by} has set time back from {before} to {at}")));
        Ok(WatermarkSet { at, before })
    }
}
