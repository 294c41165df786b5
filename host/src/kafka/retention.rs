//! How long a job's topics keep what has been written to them.

use anyhow::Result;

use super::client::Isolation;
use super::settings::Settings;
use super::topics::{self, Admin};
use crate::job::{Origin, Plan};
use crate::model::{Millis, Timestamp};

/// The job's inputs, the `outputs` that exist and its internal topics, each with when a record written by `now` goes.
pub fn retentions(plan: &Plan, outputs: &[String], now: Timestamp) -> Result<Vec<(String, String)>> {
    let settings = Settings::of(plan)?;
    let (consumer, admin) = (settings.consumer(1, Isolation::Uncommitted)?, Admin::connect(&settings)?);
    let is_read = |topic: &str| {
        plan.inputs.iter().any(|input| matches!(&input.origin, Origin::Topic(origin) if origin.topics.includes(topic)))
    };
    let is_own = |topic: &str| topic.starts_with(&settings.prefix());
    let mut all = topics::starting_with(&consumer, "")?;
    all.retain(|topic| is_read(topic) || outputs.contains(topic) || is_own(topic));
    all.sort();
    let describe = |topic: String| {
        let described = admin.settings_of(&consumer, &topic)?;
        let setting = |name: &str| described.get(name).and_then(|entry| entry.value.as_deref());
        let span = |name| setting(name)?.parse().ok().filter(|span| (0..i64::MAX).contains(span)).map(Millis);
        // Only a closed segment is deleted or compacted.
        let closed = now + span("segment.ms").unwrap_or_default();
        let until = match (setting("cleanup.policy"), span("retention.ms")) {
            (None, _) => "for a time that this user may not read (DescribeConfigs)".to_owned(),
            (Some("compact"), _) if is_own(&topic) => {
                format!("until it is compacted, which a record written after {closed} makes possible at the latest")
            }
            (Some("compact"), _) => "until a later record or a tombstone of that key has been compacted".to_owned(),
            (_, Some(retention)) => format!("until {} at the latest", closed + retention),
            (_, None) if is_own(&topic) => "for a few seconds after its shard has committed it".to_owned(),
            (_, None) => "for ever (retention.ms = -1)".to_owned(),
        };
        Ok((topic, until))
    };
    all.into_iter().map(describe).collect()
}
