//! Setting and deleting keys by hand.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{LiveJob, LiveStage};
use crate::format::spellings;
use crate::job::parse_time;
use crate::model::{Limits, ShardId, Subject, TimeDomain, Timer, Timestamp};
use crate::plugin::Declarations;
use crate::runtime::{Command, Edits, StoredDeadLetter};
use crate::shard::{Content, Edit, KeyEdit, NewState, ShardProgress};
use crate::state::{Direction, inspect};

/// They go into one commit.
const MAX_KEYS: usize = 10_000;
/// In 1973. As seconds, it is later than any date that a job will meet.
const LATEST_IN_SECONDS: Timestamp = Timestamp(100_000_000_000);

#[derive(Debug, Default, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct KeyRepair {
    /// The field's text, or a JSON array for several fields.
    #[serde(deserialize_with = "text_or_integer")]
    pub key: String,
    /// Retract the key's rows, and remove its state and timers.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub delete: bool,
    /// By name: a value, or all of a map as `[[key, value], …]`. Null removes it. A value is JSON, or `{"base64": …}`.
    /// A map's key is text, `{"i64": 5}`, `{"u64": 5}` or `{"base64": …}`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(value_type = Object)]
    pub state: BTreeMap<String, Option<Box<RawValue>>>,
    /// They replace all of the key's timers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timers: Option<Vec<NewTimer>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewTimer {
    /// Event time, if absent.
    pub domain: Option<TimeDomain>,
    /// Epoch milliseconds, or a time such as `2024-05-01T12:00:00Z`.
    #[serde(deserialize_with = "text_or_integer")]
    pub at: String,
    pub name: Option<String>,
}

fn text_or_integer<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    match Value::deserialize(from)? {
        Value::String(text) => Ok(text),
        Value::Number(number) if !number.is_f64() => Ok(number.to_string()),
        _ => Err(de::Error::custom("expected text or an integer")),
    }
}

impl NewTimer {
    fn timer(self, limits: &Limits, watermark: Timestamp) -> Result<Timer> {
        let (domain, at) = (self.domain.unwrap_or(TimeDomain::EventTime), parse_time(&self.at)?);
        let now = if domain == TimeDomain::EventTime { watermark } else { Timestamp::now() };
        ensure!(
            at >= LATEST_IN_SECONDS || now < LATEST_IN_SECONDS,
            "the timer's time is {at}; write it in milliseconds, not seconds"
        );
        let is_short = self.name.as_ref().is_none_or(|name| name.len() <= limits.key_bytes);
        ensure!(is_short, "a timer's name is longer than `limits.key-size`");
        Ok(Timer { domain, at, name: self.name })
    }
}

#[derive(Debug, Default, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Repaired {
    pub set: usize,
    pub deleted: usize,
    /// The keys that had no state before. One that was to be set has it now.
    pub unknown: Vec<String>,
    /// The stage cannot retract, so the rows of the deleted keys stay in its outputs.
    pub rows_stand: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Typed {
    I64(i64),
    U64(u64),
    Base64(String),
}

impl Typed {
    fn bytes(self) -> Result<Vec<u8>> {
        Ok(match self {
            Self::I64(number) => (number ^ i64::MIN).to_be_bytes().into(),
            Self::U64(number) => number.to_be_bytes().into(),
            Self::Base64(text) => BASE64_STANDARD.decode(text).context("`base64` must be in Base64")?,
        })
    }
}

fn value_of(json: &RawValue, limits: &Limits) -> Result<Vec<u8>> {
    let bytes = match serde_json::from_str(json.get()) {
        Ok(base64 @ Typed::Base64(_)) => base64.bytes()?,
        _ => json.get().into(),
    };
    ensure!(
        bytes.len() <= limits.value_bytes,
        "a value is over the limit of {} bytes (`limits.value-size`)",
        limits.value_bytes
    );
    Ok(bytes)
}

fn entries_of(json: &RawValue, limits: &Limits) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
    let pairs: Vec<(&RawValue, &RawValue)> =
        serde_json::from_str(json.get()).ok().context("it is a map, so write it as [[key, value], …]")?;
    let entry = |(key, value): (&RawValue, &RawValue)| {
        // The same number has other bytes if it is signed.
        let typed = || {
            serde_json::from_str::<Typed>(key.get())
                .ok()
                .context(r#"a map's key is text, {"i64": 5} or {"u64": 5}"#)?
                .bytes()
        };
        let key = serde_json::from_str::<String>(key.get()).map_or_else(|_| typed(), |text| Ok(text.into()))?;
        ensure!(key.len() <= limits.key_bytes, "a map's key is longer than `limits.key-size`");
        Ok((key, value_of(value, limits)?))
    };
    pairs.into_iter().map(entry).collect()
}

impl KeyRepair {
    fn edit(self, rule: Option<&Declarations>, limits: &Limits, watermark: Timestamp) -> Result<Edit> {
        ensure!(
            !self.key.is_empty() && self.key.len() <= limits.key_bytes,
            "a key has 1 to {} bytes (`limits.key-size`)",
            limits.key_bytes
        );
        let sets = !self.state.is_empty() || self.timers.is_some();
        ensure!(self.delete != sets, "give it either `delete`, or `state` or `timers`");
        if self.delete {
            return Ok(Edit::Delete);
        }
        let rule =
            rule.context("only a plugin's own rule has state that can be set; delete the key, or send it records")?;
        let state = |(name, json): (String, Option<Box<RawValue>>)| {
            let content = if rule.values.contains(&name) {
                json.map(|json| value_of(&json, limits)).transpose().map(Content::Value)
            } else if rule.maps.contains(&name) {
                json.map_or(Ok(Vec::new()), |json| entries_of(&json, limits)).map(Content::Map)
            } else {
                bail!(
                    "the rule declares no state `{name}`, only `{}`",
                    [&rule.values[..], &rule.maps].concat().join("`, `")
                );
            };
            let ttl = rule.ttls.iter().find(|(own, _)| *own == name).map(|(_, ttl)| *ttl);
            Ok(NewState { content: content.with_context(|| format!("state `{name}`"))?, name, ttl })
        };
        let timers =
            self.timers.map(|all| all.into_iter().map(|own| own.timer(limits, watermark)).collect()).transpose()?;
        Ok(Edit::Set { states: self.state.into_iter().map(state).collect::<Result<_>>()?, timers })
    }
}

pub(super) fn check_count(keys: usize) -> Result<()> {
    ensure!((1..=MAX_KEYS).contains(&keys), "name 1 to 10,000 keys at a time");
    Ok(())
}

impl LiveJob {
    /// Applies all the repairs in one commit, or none if any is wrong. In a cluster each shard has a commit of its own.
    pub fn repair(&self, stage: Option<&str>, repairs: Vec<KeyRepair>, by: &str) -> Result<Repaired> {
        check_count(repairs.len())?;
        let (stage, _turn) = (self.stage(self.plan().find_stage(stage)?), self.changing.lock());
        let version = stage.versions.of(&stage.settled_history()?.1, &*stage.store)?;
        let (rule, mut done, mut keys) =
            (version.declarations().filter(|_| stage.plan().runs_own_rule()), Repaired::default(), Vec::new());
        let mut watermark = Timestamp::MIN;
        for shard in ShardId::all(self.plan().shards) {
            watermark = watermark.max(ShardProgress::load(&*stage.store, shard)?.watermark);
        }
        for repair in repairs {
            let name = repair.key.clone();
            let edit =
                repair.edit(rule, &stage.plan().limits, watermark).with_context(|| format!("key {name:.200?}"))?;
            let found = stage.spelling_with_state(&name)?;
            match (&edit, &found) {
                (Edit::Set { .. }, _) => done.set += 1,
                (_, found) => done.deleted += usize::from(found.is_some()),
            }
            keys.push(KeyEdit { key: found.clone().or(spellings(&name).pop()).unwrap_or_default(), edit });
            done.unknown.extend(found.is_none().then_some(name));
        }
        self.edit(Edits { stages: vec![stage.position()], keys, ..Edits::default() })?;
        done.rows_stand = done.deleted > 0 && stage.plan().leaves_deleted_rows();
        stage.versions.log.warn(format!("{by} has set the state of {} keys, and deleted {}", done.set, done.deleted));
        Ok(done)
    }

    /// An edit that passes a limit is undone and leaves a dead letter, as any call does.
    pub(super) fn edit(&self, edits: Edits) -> Result<()> {
        let (keys, began) = (BTreeSet::from_iter(edits.keys.iter().map(|own| own.key.clone())), Timestamp::now());
        self.job.ask(|reply| Command::Edit(edits, reply))?;
        let mut failed = Vec::new();
        StoredDeadLetter::scan(
            self.store(),
            Direction::Descending,
            |StoredDeadLetter { failed_at, letter, .. }| {
                if failed_at >= began && matches!(&letter.subject, Subject::Key(key) if keys.contains(key)) {
                    failed.push(letter);
                }
                true
            },
        )?;
        let Some(first) = failed.first() else { return Ok(()) };
        let key = String::from_utf8_lossy(first.key().unwrap_or_default());
        bail!("{} keys stay as they were, and any others were changed. Key {key:.200?}: {}", failed.len(), first.cause)
    }
}

impl LiveStage<'_> {
    pub(super) fn spelling_with_state(&self, key: &str) -> Result<Option<Vec<u8>>> {
        let has_state = |key: Vec<u8>| Ok(inspect::key(&*self.store, self.plan().shards, &key, 1)?.map(|_| key));
        spellings(key).into_iter().find_map(|key| has_state(key).transpose()).transpose()
    }
}
