//! Setting and deleting keys by hand.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{LiveJob, LiveStage};
use crate::format::spellings;
use crate::model::Limits;
use crate::plugin::Declarations;
use crate::runtime::{Command, Edits};
use crate::shard::{Content, Edit, KeyEdit, NewState};
use crate::state::inspect::{self, TimerView};

/// They go into one commit.
const MAX_KEYS: usize = 10_000;

#[derive(Debug, Default, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct KeyRepair {
    /// The field's text, or a JSON array for several fields.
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
    pub timers: Option<Vec<TimerView>>,
}

#[derive(Debug, Default, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Repaired {
    pub set: usize,
    pub deleted: usize,
    /// The keys that had no state before. One that was to be set has it now.
    pub unknown: Vec<String>,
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
    fn edit(self, rule: Option<&Declarations>, limits: &Limits) -> Result<Edit> {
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
        let are_short = self
            .timers
            .iter()
            .flatten()
            .all(|timer| timer.name.as_ref().is_none_or(|name| name.len() <= limits.key_bytes));
        ensure!(are_short, "a timer's name is longer than `limits.key-size`");
        let timers = self.timers.map(|timers| timers.into_iter().map(Into::into).collect());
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
        for repair in repairs {
            let name = repair.key.clone();
            let edit = repair.edit(rule, &stage.plan().limits).with_context(|| format!("key {name:.200?}"))?;
            let found = stage.spelling_with_state(&name)?;
            match (&edit, &found) {
                (Edit::Set { .. }, _) => done.set += 1,
                (_, found) => done.deleted += usize::from(found.is_some()),
            }
            keys.push(KeyEdit { key: found.clone().or(spellings(&name).pop()).unwrap_or_default(), edit });
            done.unknown.extend(found.is_none().then_some(name));
        }
        self.job.ask(|reply| Command::Edit(Edits { stages: vec![stage.position()], keys }, reply))?;
        stage.versions.log.warn(format!("{by} has set the state of {} keys, and deleted {}", done.set, done.deleted));
        Ok(done)
    }
}

impl LiveStage<'_> {
    pub(super) fn spelling_with_state(&self, key: &str) -> Result<Option<Vec<u8>>> {
        let has_state = |key: Vec<u8>| Ok(inspect::key(&*self.store, self.plan().shards, &key, 1)?.map(|_| key));
        spellings(key).into_iter().find_map(|key| has_state(key).transpose()).transpose()
    }
}
