//! A join's stored rows, as a person reads them.

use serde_json::json;
use serde_json::value::RawValue;

use super::layout::{self, BufferKind, EmittedRow, RowIdentity, RowPosition, Session, StoredRow, name};
use crate::job::{JoinKind, Plan};
use crate::model::wire::{Cursor, Damaged};
use crate::state::inspect::readable;
use crate::state::legend::{Legend, shown};

pub struct JoinState {
    inputs: Vec<String>,
    /// By input: its rows have serial numbers in place of ids.
    appends: Vec<bool>,
    /// A row's key starts with its expiry.
    rows_expire: bool,
}

/// Most are of one input.
enum Kind {
    Rows(usize),
    Buffer(BufferKind),
    Expiries(usize),
    Deleted(usize),
}

impl JoinState {
    pub fn of(plan: &Plan) -> Self {
        let ttl = match plan.join.as_ref().map(|join| join.kind) {
            Some(JoinKind::Regular { ttl }) if plan.listed_inputs().len() == 2 => Some(ttl),
            _ => None,
        };
        let appends =
            plan.inputs.iter().map(|input| ttl.is_some() && !input.format.is_change_stream() && input.id.is_none());
        Self { inputs: plan.input_names(), appends: appends.collect(), rows_expire: ttl.flatten().is_some() }
    }

    fn kind(&self, state: &str) -> Option<Kind> {
        let of_input = |input| match state {
            _ if state == name::rows(input) => Some(Kind::Rows(input)),
            _ if state == name::expiries(input) => Some(Kind::Expiries(input)),
            _ => (state == name::deleted(input)).then_some(Kind::Deleted(input)),
        };
        let buffer = BufferKind::FRESH.into_iter().chain(BufferKind::FIRED).find(|kind| kind.name() == state);
        buffer.map(Kind::Buffer).or_else(|| (0..self.inputs.len()).find_map(of_input))
    }

    fn id(&self, input: usize, id: &[u8]) -> Box<RawValue> {
        if self.appends[input] { shown(&layout::serial(id)) } else { readable(id) }
    }

    fn try_key(&self, state: &str, key: &[u8]) -> Result<Box<RawValue>, Damaged> {
        let mut from = Cursor(key);
        Ok(match self.kind(state) {
            Some(Kind::Rows(input)) => {
                self.rows_expire.then(|| from.time()).transpose().map(|_| self.id(input, from.0))?
            }
            Some(Kind::Buffer(_)) => shown(&RowPosition::decode(key)?.at.to_string()),
            None if state == name::SESSIONS => shown(&from.time()?.to_string()),
            None if state == name::EMITTED => {
                let mut ids = Vec::new();
                while !from.is_empty() {
                    let input = ids.len().min(self.inputs.len() - 1);
                    ids.push(from.optional()?.map(|id| self.id(input, id)));
                }
                shown(&ids)
            }
            _ => readable(key),
        })
    }

    fn try_value(&self, state: &str, value: &[u8]) -> Result<Box<RawValue>, Damaged> {
        Ok(match self.kind(state) {
            Some(Kind::Rows(_) | Kind::Buffer(_)) => readable(StoredRow::decode(value)?.value.unwrap_or(b"null")),
            Some(Kind::Expiries(_)) => shown(&Cursor(value).time()?.to_string()),
            Some(Kind::Deleted(_)) => shown(&true),
            None if state == name::SESSIONS => {
                let Session { start, fired, .. } = layout::decode(value)?;
                shown(&json!({ "start": start.to_string(), "fired": fired }))
            }
            None if state == name::EMITTED => match EmittedRow::decode(value)? {
                EmittedRow { mark: Some(RowIdentity::Key(row) | RowIdentity::Value(row)), .. } => readable(row),
                EmittedRow { output, .. } => shown(&json!({ "output": output })),
            },
            None => readable(value),
        })
    }
}

impl Legend for JoinState {
    /// An input's name has no space, so no other can be taken for one.
    fn name(&self, state: &str) -> String {
        match (self.kind(state), state) {
            (Some(Kind::Rows(input)), _) => self.inputs[input].clone(),
            (Some(Kind::Buffer(kind)), _) if BufferKind::FRESH.contains(&kind) => self.inputs[kind.side()].clone(),
            (Some(Kind::Buffer(kind)), _) => format!("{} of fired sessions", self.inputs[kind.side()]),
            (Some(Kind::Expiries(input)), _) => format!("expiry of {}", self.inputs[input]),
            (Some(Kind::Deleted(input)), _) => format!("deleted from {}", self.inputs[input]),
            (None, name::EMITTED) => "emitted rows".to_owned(),
            (None, name::OWNERS) => "owners of output keys".to_owned(),
            (None, name::SESSIONS) => "sessions by last record".to_owned(),
            (None, name::TASK) => "unfinished work".to_owned(),
            (None, name::EXPIRY) => "key expiry".to_owned(),
            (None, other) => other.to_owned(),
        }
    }

    fn key(&self, state: &str, key: &[u8]) -> Box<RawValue> {
        self.try_key(state, key).unwrap_or_else(|_| readable(key))
    }

    fn value(&self, state: &str, value: &[u8]) -> Box<RawValue> {
        self.try_value(state, value).unwrap_or_else(|_| readable(value))
    }
}
