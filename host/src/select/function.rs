//! A plugin's `merge` as a scalar function. It gets one row of the arguments by name, and emits `{"result": …}`.

use std::cell::RefCell;
use std::sync::Arc;

use crate::expression::{JsonStyle, Outcome, Signature, Type, Value};
use crate::format::Members;
use crate::format::typed::read_value;
use crate::model::Timestamp;
use crate::shard::{Call, CallError, Match, MatchRow, Merge};

/// The name of the plugin's one input.
pub const ARGUMENTS: &str = "arguments";
const RESULT: &str = "result";

pub struct ScalarFunction {
    signature: Arc<Signature>,
    plugin: RefCell<Box<dyn Merge>>,
    /// What must stop the job, and cannot pass through an expression.
    pub host_failure: RefCell<Option<anyhow::Error>>,
}

impl ScalarFunction {
    pub fn new(signature: Arc<Signature>, plugin: Box<dyn Merge>) -> Self {
        Self { signature, plugin: plugin.into(), host_failure: RefCell::default() }
    }

    /// Null if the plugin emits nothing.
    pub fn call(&self, call: &Call<'_>, at: Timestamp, arguments: Vec<Value>) -> Outcome {
        let (Signature { name, parameters, returns }, mut value) = (&*self.signature, Vec::new());
        let style = JsonStyle { plain_decimals: true, ..JsonStyle::default() };
        style.write(&Value::List(arguments), &Type::Row(parameters.as_slice().into()), &mut value);
        let (rows, mut plugin) = ([Some(MatchRow { at, value: &value, extras: &[] })], self.plugin.borrow_mut());
        let result = match plugin.merge(call, &Match { rows: &rows, ..Match::default() }) {
            Ok(None) => Ok(Value::Null),
            Ok(Some(row)) => {
                let members = serde_json::from_slice(&row.value).map_or(Vec::new(), |Members(members)| members);
                match members.iter().find(|(member, _)| member == RESULT) {
                    Some((_, json)) => read_value(Some(json.get().as_bytes()), returns, false, RESULT),
                    None => Err(format!("it must emit an object with the field `{RESULT}`")),
                }
            }
            Err(CallError::Failed(cause)) => Err(cause),
            Err(CallError::Host(error)) => Err(self.host_failure.borrow_mut().insert(error).to_string()),
        };
        result.map_err(|cause| format!("{name}: {cause}"))
    }
}
