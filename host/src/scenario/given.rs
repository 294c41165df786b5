//! The state that a scenario starts from.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::values::{content, each, members, timer};
use crate::format::spellings;
use crate::job::{Section, Setting};
use crate::model::Timer;
use crate::plugin::Declarations;
use crate::savepoint::Savepoint;
use crate::state::{KeyExport, KeyedState};

#[derive(Default)]
pub(super) struct Given {
    /// Of the keys that are written out. Without it, they have the rule's own.
    state_version: Option<u32>,
    /// By key, and then name.
    state: BTreeMap<String, BTreeMap<String, Written>>,
    timers: BTreeMap<String, Vec<Timer>>,
    saved: Vec<(Vec<u8>, KeyExport)>,
}

/// Only the rule's declarations say which of the two readings is meant.
struct Written {
    value: String,
    entries: Result<Vec<(Vec<u8>, String)>, String>,
}

impl Given {
    /// `stage` is the one whose keys a savepoint gives.
    pub fn read(given: Section<'_>, stage: &str) -> Result<Self> {
        let given = given.allow(&["state", "timers", "state-version", "savepoint", "keys"])?;
        let written = |setting: Setting<'_>| {
            Ok(Written { value: content(setting)?, entries: each(setting, entry).map_err(|error| error.to_string()) })
        };
        let mut saved = Vec::new();
        if let Some(location) = given.get("savepoint") {
            let savepoint = location.blame(Savepoint::open(&location.path()?.to_string_lossy()))?;
            for key in given.require("keys", "[\"1001\"]")?.items() {
                let text = content(key)?;
                let found = location.blame(savepoint.key(stage, &spellings(&text)))?;
                saved.push(
                    found.ok_or_else(|| key.error(format!("names {text:?}, which has no state in the savepoint")))?,
                );
            }
        } else {
            given.refuse(&["keys"], "picks keys of a `savepoint`; add that, or remove this")?;
        }
        Ok(Self {
            state_version: given.read("state-version", |version| version.number(1..=u32::MAX))?,
            state: given.read("state", |state| members(state, |key| members(key, written)))?.unwrap_or_default(),
            timers: given.read("timers", |timers| members(timers, |key| each(key, timer)))?.unwrap_or_default(),
            saved,
        })
    }

    /// Gives the keys that it has put into `state`.
    pub fn load_into(&self, state: &mut KeyedState, rule: Option<&Declarations>) -> Result<Vec<Vec<u8>>> {
        let mut keys = Vec::new();
        for (key, export) in &self.saved {
            if !keys.contains(key) {
                state.import(key, export)?;
                keys.push(key.clone());
            }
        }
        for key in std::collections::BTreeSet::from_iter(self.state.keys().chain(self.timers.keys())) {
            let rule = rule.context("only a plugin's own rule can be given `state` or `timers`; send it records")?;
            state.open(key.as_bytes(), self.state_version.unwrap_or(rule.state_version))?;
            for (name, Written { value, entries }) in self.state.get(key).into_iter().flatten() {
                match (rule.values.contains(name), rule.maps.contains(name), entries) {
                    (true, ..) => state.put(name, value.as_bytes(), None)?,
                    (_, true, Ok(entries)) => {
                        entries.iter().try_for_each(|(at, value)| state.map_put(name, at, value.as_bytes(), None))?
                    }
                    (_, true, Err(cause)) => bail!("{cause}"),
                    _ => bail!(
                        "the rule declares no state `{name}`, only `{}`",
                        [&rule.values[..], &rule.maps].concat().join("`, `")
                    ),
                }
            }
            for Timer { domain, at, name } in self.timers.get(key).into_iter().flatten() {
                match name {
                    Some(name) => state.set_named_timer(name, *domain, *at, false)?,
                    None => state.set_timer(*domain, *at, false)?,
                }
            }
            state.close()?;
            keys.push(key.clone().into());
        }
        Ok(keys)
    }
}

fn entry(pair: Setting<'_>) -> Result<(Vec<u8>, String)> {
    let [key, value] = pair.items()[..] else { return Err(pair.error("is a map, so write it as [[key, value], …]")) };
    if let Some(text) = key.value.as_str() {
        return Ok((text.into(), content(value)?));
    }
    // The same number has other bytes if it is signed.
    let kinds = ["i64", "u64", "base64"];
    let table = key.section().map_err(|_| key.error("needs each key's type: text, { i64 = 5 } or { u64 = 5 }"))?;
    let typed = table.allow(&kinds)?.one_of(&kinds)?;
    let bytes = match typed.name {
        "i64" => (typed.number(i64::MIN..=i64::MAX)? ^ i64::MIN).to_be_bytes().to_vec(),
        "u64" => typed.number(0..=i64::MAX)?.to_be_bytes().to_vec(),
        _ => typed.blame(BASE64_STANDARD.decode(typed.text()?).map_err(Into::into))?,
    };
    Ok((bytes, content(value)?))
}
