//! Holds all of a tenant's jobs together to its quotas.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use indicatif::{HumanBytes, HumanCount};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::Log;
use crate::plugin::MemoryQuota;
use crate::runtime::{Phase, Pool, Quota, SchedulingGroup, Status, Usage, Verdict};
use crate::server::caller::Turns;
use crate::state::Totals;

const MIB: usize = 1 << 20;
const SECOND: Duration = Duration::from_secs(1);
const OVER_QUOTA: &str = "the tenant is over its quota of";

/// Each but `job_memory_bytes` covers all of a tenant's jobs together.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Quotas {
    /// When tenants compete for the workers, each gets time in proportion to this.
    pub cpu_weight: u32,
    pub jobs: usize,
    pub guest_memory_bytes: usize,
    /// The most that one job's `memory` may be.
    pub job_memory_bytes: usize,
    pub state_bytes: u64,
    pub timers: u64,
    pub output_bytes_per_second: u64,
    pub log_lines_per_second: u32,
}

impl Default for Quotas {
    fn default() -> Self {
        Self {
            cpu_weight: 100,
            jobs: 20,
            guest_memory_bytes: 1024 * MIB,
            job_memory_bytes: 128 * MIB,
            state_bytes: 10 << 30,
            timers: 10_000_000,
            output_bytes_per_second: 100 << 20,
            log_lines_per_second: 200,
        }
    }
}

impl Quotas {
    pub(super) fn check(&self) -> Result<()> {
        ensure!((1..=10_000).contains(&self.cpu_weight), "the CPU weight must be from 1 to 10,000");
        ensure!(self.job_memory_bytes >= MIB, "a job's memory must be at least 1MiB");
        ensure!(self.output_bytes_per_second > 0, "the output rate must be above 0; to stop a job, pause it");
        Ok(())
    }
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct TenantUsage {
    pub jobs: usize,
    pub guest_memory_bytes: usize,
    pub state_bytes: u64,
    pub timers: u64,
}

pub(super) struct Account {
    pub group: SchedulingGroup,
    pub guest_memory: Arc<MemoryQuota>,
    pub turns: Turns,
    usage: Mutex<QuotaUsage>,
}

struct QuotaUsage {
    quotas: Quotas,
    /// State bytes and timers, by job.
    held: BTreeMap<String, [u64; 2]>,
    /// Output that the rate has not covered yet, and since when. It may be a second's worth in credit.
    output_debt: (f64, Instant),
    /// The lines offered in the current second, and its start.
    log_lines: (u64, Instant),
}

/// Whether a quota is what holds the job.
pub(super) fn has_paused(status: &Status) -> bool {
    status.phase == Phase::Paused && status.cause.as_ref().is_some_and(|cause| cause.starts_with(OVER_QUOTA))
}

impl Account {
    pub fn new(pool: &Pool, quotas: Quotas) -> Arc<Self> {
        let now = Instant::now();
        let usage =
            Mutex::new(QuotaUsage { quotas, held: BTreeMap::new(), output_debt: (0.0, now), log_lines: (0, now) });
        let account = Self { group: pool.group(1), guest_memory: Arc::default(), turns: Turns::default(), usage };
        account.set_quotas(quotas);
        Arc::new(account)
    }

    pub fn set_quotas(&self, quotas: Quotas) {
        self.group.set_weight(quotas.cpu_weight);
        self.guest_memory.set_max(quotas.guest_memory_bytes);
        self.usage.lock().quotas = quotas;
    }

    pub fn usage(&self, jobs: usize) -> TenantUsage {
        let [state_bytes, timers] = self.usage.lock().sums();
        TenantUsage { jobs, guest_memory_bytes: self.guest_memory.used(), state_bytes, timers }
    }

    /// What the job has `stored` counts from now on, even if it never runs.
    pub fn quota(self: &Arc<Self>, job: &str, stored: &Totals) -> Arc<dyn Quota> {
        self.usage.lock().held.insert(job.to_owned(), [stored.bytes, stored.timers]);
        Arc::new(JobQuota { account: self.clone(), job: job.to_owned() })
    }

    pub fn forget(&self, job: &str) {
        self.usage.lock().held.remove(job);
    }

    /// Passes on the host's lines, and as many of the plugins' as the quota allows.
    pub fn ration(self: &Arc<Self>, log: Log) -> Log {
        let account = self.clone();
        Log::to(move |line| {
            let (offered, max) = if line.version.is_some() { account.usage.lock().count_line() } else { (0, 0) };
            if offered <= max {
                log.write(line);
            } else if offered == max + 1 {
                log.warn(format!("log lines past the tenant's quota of {max} a second are dropped"));
            }
        })
    }
}

struct JobQuota {
    account: Arc<Account>,
    job: String,
}

impl Quota for JobQuota {
    fn judge(&self, usage: &Usage<'_>) -> Verdict {
        let mut all = self.account.usage.lock();
        let throttle = all.pace_output(usage.output_bytes, Instant::now());
        all.hold(&self.job, usage.totals).or(throttle).unwrap_or(Verdict::Go)
    }
}

impl QuotaUsage {
    fn sums(&self) -> [u64; 2] {
        [0, 1].map(|kind| self.held.values().map(|held| held[kind]).sum())
    }

    /// Over a quota, a job may go on while it does not grow, so that its timers can clear its state.
    /// Each resume lets it grow by one commit, so that ends at twice the quota.
    fn hold(&mut self, job: &str, totals: &Totals) -> Option<Verdict> {
        let now = [totals.bytes, totals.timers];
        let before = self.held.insert(job.to_owned(), now).unwrap_or_default();
        let (sums, max) = (self.sums(), [self.quotas.state_bytes, self.quotas.timers]);
        let is_over = |kind: usize| sums[kind] > max[kind].saturating_mul(if now[kind] > before[kind] { 1 } else { 2 });
        let excess = match [0, 1].map(is_over) {
            [true, _] => format!("{} of state, with {}", HumanBytes(max[0]), HumanBytes(sums[0])),
            [_, true] => format!("{} timers, with {}", HumanCount(max[1]), HumanCount(sums[1])),
            _ => return None,
        };
        Some(Verdict::Pause(format!("{OVER_QUOTA} {excess}; delete a job, or ask the operator for more")))
    }

    fn pace_output(&mut self, bytes: usize, now: Instant) -> Option<Verdict> {
        let (rate, (debt, since)) = (self.quotas.output_bytes_per_second, self.output_debt);
        let debt = (debt - (now - since).as_secs_f64() * rate as f64).max(-(rate as f64)) + bytes as f64;
        self.output_debt = (debt, now);
        // The job asks again within a second, so that it soon learns of a raised quota.
        (debt > 0.0).then(|| {
            let cause = format!("throttled to the tenant's output quota of {} a second", HumanBytes(rate));
            Verdict::Throttle(Duration::from_secs_f64((debt / rate as f64).min(1.0)), cause)
        })
    }

    fn count_line(&mut self) -> (u64, u64) {
        if self.log_lines.1.elapsed() >= SECOND {
            self.log_lines = (0, Instant::now());
        }
        self.log_lines.0 += 1;
        (self.log_lines.0, self.quotas.log_lines_per_second.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn usage(quotas: Quotas, now: Instant) -> QuotaUsage {
        QuotaUsage { quotas, held: BTreeMap::new(), output_debt: (0.0, now), log_lines: (0, now) }
    }

    #[test]
    fn jobs_share_the_state_quota_and_only_growth_is_stopped_below_twice_it() {
        let mut usage = usage(Quotas { state_bytes: 100, ..Quotas::default() }, Instant::now());
        let steps = [("a", 60), ("b", 40), ("b", 41), ("a", 60), ("a", 59), ("b", 150), ("b", 149), ("b", 141)];
        let paused = steps.map(|(job, bytes)| usage.hold(job, &Totals { bytes, ..Totals::default() }).is_some());
        assert_eq!(paused, [false, false, true, false, false, true, true, false]);
    }

    #[test]
    fn output_waits_for_its_debt_and_saves_up_one_second_at_most() {
        let start = Instant::now();
        let mut usage = usage(Quotas { output_bytes_per_second: 1000, ..Quotas::default() }, start);
        let waits = [(60, 1000), (60, 500), (60, 3000), (63, 0), (64, 0)].map(|(second, bytes)| {
            match usage.pace_output(bytes, start + second * SECOND) {
                Some(Verdict::Throttle(span, _)) => span.as_millis(),
                _ => 0,
            }
        });
        assert_eq!(waits, [0, 500, 1000, 500, 0]);
    }
}
