//! What a plugin declares while it opens, and what its handles stand for.

use std::sync::Arc;

use super::stop::refuse;
use crate::job::check_output_name;
use crate::model::{DEAD_LETTER, Metric};
use crate::shard::{CallResult, Ttl};

const MAX_NAME: usize = 64;
const MAX_NAMES: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Declarations {
    pub state_version: u32,
    /// The oldest version that `migrate` converts.
    pub oldest_state_version: u32,
    pub outputs: Vec<String>,
    pub values: Vec<String>,
    pub maps: Vec<String>,
    /// Of the values and maps that have one.
    pub ttls: Vec<(String, Ttl)>,
    pub revisits: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Value,
    Map,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Value => "value",
            Self::Map => "map",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct State {
    pub name: String,
    pub kind: Kind,
    pub ttl: Option<Ttl>,
}

/// A handle is an index into one of these lists.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Handles {
    states: Vec<State>,
    outputs: Vec<String>,
    metrics: Vec<Arc<Metric>>,
    pub revisits: bool,
    /// The current and the oldest.
    state_versions: Option<(u32, u32)>,
}

impl Handles {
    pub fn declare_state(&mut self, name: String, kind: Kind) -> CallResult<u32> {
        match self.states.iter().position(|state| state.name == name) {
            Some(id) if self.states[id].kind == kind => Ok(id as u32),
            Some(_) => refuse!("`{name}` is declared both as a value and as a map; rename one"),
            None => {
                let id = next_handle(&name, self.states.len(), "states")?;
                self.states.push(State { name, kind, ttl: None });
                Ok(id)
            }
        }
    }

    pub fn declare_ttl(&mut self, id: u32, ttl: Ttl) -> CallResult {
        self.state(id)?;
        self.states[id as usize].ttl = Some(ttl);
        Ok(())
    }

    pub fn declare_state_version(&mut self, current: u32, oldest: u32) -> CallResult {
        if oldest > current {
            refuse!("the oldest state version, {oldest}, is above the current one, {current}");
        }
        self.state_versions = Some((current, oldest));
        Ok(())
    }

    pub fn declare_output(&mut self, name: String) -> CallResult<u32> {
        if let Err(cause) = check_output_name(&name) {
            refuse!("{cause}");
        }
        if name == DEAD_LETTER {
            refuse!("the output `{DEAD_LETTER}` cannot be declared; fail the call to send a record there");
        }
        if let Some(id) = self.outputs.iter().position(|output| *output == name) {
            return Ok(id as u32);
        }
        let id = next_handle(&name, self.outputs.len(), "outputs")?;
        self.outputs.push(name);
        Ok(id)
    }

    pub fn declare_metric(&mut self, metric: Metric, max: usize) -> CallResult<u32> {
        match self.metrics.iter().position(|known| known.name == metric.name) {
            Some(id) if *self.metrics[id] == metric => Ok(id as u32),
            Some(_) => refuse!("the metric `{}` is declared in two ways; rename one", metric.name),
            None if self.metrics.len() >= max => {
                refuse!("a plugin may declare at most {max} metrics (`limits.metrics`)")
            }
            None => {
                let id = next_handle(&metric.name, self.metrics.len(), "metrics")?;
                self.metrics.push(metric.into());
                Ok(id)
            }
        }
    }

    #[inline]
    pub fn metric(&self, id: u32) -> CallResult<&Arc<Metric>> {
        let Some(metric) = self.metrics.get(id as usize) else {
            refuse!("the plugin used the metric handle {id}, which `open` never declared");
        };
        Ok(metric)
    }

    #[inline]
    pub fn state(&self, id: u32) -> CallResult<&State> {
        let Some(state) = self.states.get(id as usize) else {
            refuse!("the plugin used the state handle {id}, which `open` never declared");
        };
        Ok(state)
    }

    #[inline]
    pub fn state_of_kind(&self, id: u32, kind: Kind) -> CallResult<&State> {
        let state = self.state(id)?;
        if state.kind != kind {
            refuse!("the plugin used the {} `{}` as a {}", state.kind.name(), state.name, kind.name());
        }
        Ok(state)
    }

    #[inline]
    pub fn has_state(&self, kind: Kind) -> bool {
        self.states.iter().any(|state| state.kind == kind)
    }

    #[inline]
    pub fn state_named(&self, name: &[u8], kind: Kind) -> Option<u32> {
        self.states.iter().position(|state| state.kind == kind && state.name.as_bytes() == name).map(|id| id as u32)
    }

    #[inline]
    pub fn output(&self, id: u32) -> CallResult<&str> {
        let Some(output) = self.outputs.get(id as usize) else {
            refuse!("the plugin used the output handle {id}, which `open` never declared");
        };
        Ok(output)
    }

    pub fn declarations(&self) -> Declarations {
        let names =
            |kind| self.states.iter().filter(|state| state.kind == kind).map(|state| state.name.clone()).collect();
        let (state_version, oldest_state_version) = self.state_versions.unwrap_or((1, 1));
        Declarations {
            state_version,
            oldest_state_version,
            outputs: self.outputs.clone(),
            values: names(Kind::Value),
            maps: names(Kind::Map),
            ttls: self.states.iter().filter_map(|state| Some((state.name.clone(), state.ttl?))).collect(),
            revisits: self.revisits,
        }
    }
}

fn next_handle(name: &str, declared: usize, what: &str) -> CallResult<u32> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    if !(1..=MAX_NAME).contains(&name.len()) || !name.bytes().all(allowed) {
        let shown = &name[..name.floor_char_boundary(2 * MAX_NAME)];
        refuse!("{shown:?} cannot be declared: a name is 1 to {MAX_NAME} ASCII letters, digits, `-` or `_`");
    }
    if declared == MAX_NAMES {
        refuse!("a plugin may declare at most {MAX_NAMES} {what}");
    }
    Ok(declared as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_keeps_its_handle_and_its_kind() {
        let mut handles = Handles::default();
        let ids = ["a", "b", "a"].map(|name| handles.declare_state(name.into(), Kind::Map).unwrap());
        assert_eq!(ids, [0, 1, 0]);
        assert!(handles.declare_state("a".into(), Kind::Value).is_err());
        assert!(handles.state_of_kind(1, Kind::Value).is_err());
        assert!(handles.state(2).is_err());
    }

    #[test]
    fn an_output_name_is_safe_as_a_file_or_topic_name() {
        let mut handles = Handles::default();
        for name in ["", "../up", "a.b", "é", DEAD_LETTER, "mortise-control", &"x".repeat(65)] {
            assert!(handles.declare_output(name.into()).is_err(), "{name}");
        }
        let accepted = (0..1000).filter(|number| handles.declare_output(format!("out-{number}")).is_ok());
        assert_eq!(accepted.count(), MAX_NAMES);
    }
}
