//! `[limits]`, and the ceilings over what a job may ask for.

use std::time::Duration;

use anyhow::Result;

use super::Ceilings;
use super::document::{Document, Section};
use crate::model::{Limits, Millis};

const OPTIONS: &[&str] = &[
    "record-size",
    "json-depth",
    "key-size",
    "row-size",
    "value-size",
    "guest-memory",
    "call-time",
    "call-output",
    "call-state",
    "timer-chain",
    "log-rate",
    "failed-percent",
    "metrics",
];

/// What the host can honour.
const HIGHEST: Ceilings = Ceilings {
    limits: Limits {
        record_bytes: Limits::MAX_BYTES,
        json_depth: 1000,
        key_bytes: 256 << 10,
        row_bytes: Limits::MAX_BYTES,
        value_bytes: Limits::MAX_BYTES,
        guest_memory_bytes: 4 << 30,
        call_time: Duration::from_secs(60),
        call_output_bytes: 1 << 30,
        call_state_bytes: 1 << 30,
        timer_chain: 1_000_000_000,
        log_lines_per_second: 1_000_000,
        failed_percent: 100,
        metrics: 256,
    },
    memory_bytes: 1 << 40,
    shards: 1024,
};

pub(super) fn ceilings(document: &Document<'_>) -> Ceilings {
    let Some(tenant) = document.tenant() else { return HIGHEST };
    Ceilings {
        limits: lower_of(tenant.ceilings.limits, HIGHEST.limits),
        memory_bytes: tenant.ceilings.memory_bytes.min(HIGHEST.memory_bytes),
        shards: tenant.ceilings.shards.clamp(1, HIGHEST.shards),
    }
}

pub(super) fn read(root: Section<'_>) -> Result<Limits> {
    let max = ceilings(root.document).limits;
    let mut limits = lower_of(Limits::default(), max);
    let Some(section) = root.read("limits", |limits| limits.section()?.allow(OPTIONS))? else { return Ok(limits) };
    for setting in section.settings() {
        match setting.name {
            "record-size" => limits.record_bytes = setting.size(1..=max.record_bytes)?,
            "json-depth" => limits.json_depth = setting.number(1..=max.json_depth)?,
            "key-size" => limits.key_bytes = setting.size(1..=max.key_bytes)?,
            "row-size" => limits.row_bytes = setting.size(1..=max.row_bytes)?,
            "value-size" => limits.value_bytes = setting.size(1..=max.value_bytes)?,
            "guest-memory" => limits.guest_memory_bytes = setting.size(1 << 20..=max.guest_memory_bytes)?,
            "call-time" => {
                limits.call_time = setting.duration_up_to(Millis(max.call_time.as_millis() as i64))?.to_duration()
            }
            "call-output" => limits.call_output_bytes = setting.size(1..=max.call_output_bytes)?,
            "call-state" => limits.call_state_bytes = setting.size(1..=max.call_state_bytes)?,
            "timer-chain" => limits.timer_chain = setting.number(1..=max.timer_chain)?,
            "failed-percent" => limits.failed_percent = setting.number(0..=100)?,
            "metrics" => limits.metrics = setting.number(0..=max.metrics)?,
            _ => limits.log_lines_per_second = setting.number(0..=max.log_lines_per_second)?,
        }
    }
    Ok(limits)
}

fn lower_of(a: Limits, b: Limits) -> Limits {
    Limits {
        record_bytes: a.record_bytes.min(b.record_bytes),
        failed_percent: a.failed_percent,
        json_depth: a.json_depth.min(b.json_depth),
        key_bytes: a.key_bytes.min(b.key_bytes),
        row_bytes: a.row_bytes.min(b.row_bytes),
        value_bytes: a.value_bytes.min(b.value_bytes),
        guest_memory_bytes: a.guest_memory_bytes.min(b.guest_memory_bytes),
        call_time: a.call_time.min(b.call_time),
        call_output_bytes: a.call_output_bytes.min(b.call_output_bytes),
        call_state_bytes: a.call_state_bytes.min(b.call_state_bytes),
        metrics: a.metrics.min(b.metrics),
        timer_chain: a.timer_chain.min(b.timer_chain),
        log_lines_per_second: a.log_lines_per_second.min(b.log_lines_per_second),
    }
}
