//! An operator's change to one key.

use serde::{Deserialize, Serialize};

use super::{Call, CallResult, Rule, Ttl};
use crate::model::Timer;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeyEdit {
    pub key: Vec<u8>,
    pub edit: Edit,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Edit {
    /// State that is not named stays. So do the timers, unless a list replaces them all.
    Set { states: Vec<NewState>, timers: Option<Vec<Timer>> },
    /// Retracts the key's rows, and removes its state and timers.
    Delete,
    /// Also removes the records that are held for it, and its dead letters.
    Erase,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewState {
    pub name: String,
    pub content: Content,
    pub ttl: Option<Ttl>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Content {
    Value(Option<Vec<u8>>),
    /// All of its entries.
    Map(Vec<(Vec<u8>, Vec<u8>)>),
}

impl Edit {
    pub(super) fn apply(&self, call: &mut Call<'_>, rule: &mut dyn Rule) -> CallResult {
        let Self::Set { states, timers } = self else {
            rule.retract(call)?;
            return Ok(call.whole_key().clear(matches!(self, Self::Erase))?);
        };
        for NewState { name, content, ttl } in states {
            match content {
                Content::Value(Some(value)) => call.put(name, value, *ttl)?,
                Content::Value(None) => call.remove(name)?,
                Content::Map(entries) => {
                    call.map_clear(name)?;
                    entries.iter().try_for_each(|(key, value)| call.map_put(name, key, value, *ttl))?;
                }
            }
        }
        timers.as_ref().map(|_| call.whole_key().clear_timers()).transpose()?;
        for Timer { domain, at, name } in timers.iter().flatten() {
            match name {
                Some(name) => call.set_named_timer(name, *domain, *at)?,
                None => call.set_timer(*domain, *at)?,
            }
        }
        Ok(())
    }
}
