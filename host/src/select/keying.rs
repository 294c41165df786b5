//! Decides, before the exchange, whether an input's record goes on and under which key.

use super::admit::Admission;
use super::evaluate::{Rows, Side};
use super::read::RowReader;
use crate::expression::{Type, Value};
use crate::format::Decoded;
use crate::job::{Input, Plan, RowExpressions, Selector};
use crate::model::{InputId, Record};

pub struct Keying {
    expressions: Vec<(RowExpressions, RowReader)>,
    admission: Option<Admission>,
    is_change_stream: bool,
    computes_key: bool,
    keyless: Option<Vec<u8>>,
    max_key_bytes: usize,
    key: Vec<u8>,
}

impl Keying {
    /// `input` is the plan's input of this `id`, as its records are read.
    pub fn new(plan: &Plan, id: InputId, input: &Input) -> Self {
        let with_reader = |own: &RowExpressions| (own.clone(), RowReader::new(&own.row, &plan.limits));
        Self {
            expressions: input.expressions.iter().map(with_reader).collect(),
            admission: Admission::of(plan, id),
            is_change_stream: input.format.is_change_stream(),
            computes_key: matches!(input.key, Selector::Computed(_)),
            keyless: input.keyless_key(),
            max_key_bytes: plan.limits.key_bytes,
            key: Vec::new(),
        }
    }

    /// Whether every record goes on as it is.
    #[inline]
    pub fn changes_nothing(&self) -> bool {
        self.expressions.is_empty() && self.admission.is_none()
    }

    /// The record under its final key, nothing if `where` drops it, or the cause for a dead letter.
    /// A row of a change stream that fails `where` becomes a delete, since it may have passed before.
    pub fn apply<'a>(&'a mut self, mut decoded: Decoded<'a>) -> Result<Option<Decoded<'a>>, String> {
        let (mut passes, mut has_key) = (true, false);
        for (expressions, reader) in &mut self.expressions {
            let Some(value) = decoded.plain.or(decoded.record.value).filter(|_| passes) else { break };
            let side = [Some(Side::new(reader.read(value)?, decoded.record.at, None, &expressions.row))];
            let row = Rows(&side);
            passes = expressions.row.filter.as_ref().is_none_or(|filter| row.holds(filter));
            if !expressions.key.is_empty() {
                let parts = expressions.key.iter().map(|part| key_text(&row.value(part), &part.ty));
                has_key = parts.collect::<Option<Vec<_>>>().map(|parts| self.key = encode(parts)).is_some();
            }
        }
        if !passes && !self.is_change_stream {
            return Ok(None);
        }
        decoded.record.value = decoded.record.value.filter(|_| passes);
        if self.computes_key {
            if has_key && self.key.len() > self.max_key_bytes {
                return Err(format!("the key is longer than {} bytes (`limits.key-size`)", self.max_key_bytes));
            }
            let key = if has_key { Some(&self.key) } else { self.keyless.as_ref() }
                .filter(|_| decoded.record.value.is_some());
            if key.is_none() && !self.is_change_stream {
                let cause = decoded.record.value.map_or("the record is a tombstone", |_| "`key-expression` is null");
                return Err(format!("no key: {cause}"));
            }
            decoded = Decoded {
                record: Record { key: key.map_or(&[], |key| key), ..decoded.record },
                keyed: key.is_some(),
                ..decoded
            };
            self.admission.as_mut().map(|admission| admission.key_of(&decoded)).transpose()?;
        } else if let Some(admission) = &mut self.admission
            && let std::borrow::Cow::Owned(key) = admission.key_of(&decoded)?
        {
            self.key = key;
            decoded.record.key = &self.key;
        }
        Ok(Some(decoded))
    }
}

/// As the same value would read in a field of JSON.
fn key_text(value: &Value, ty: &Type) -> Option<String> {
    Some(match (value, ty) {
        (Value::Text(text), _) => text.clone(),
        (Value::Boolean(truth), _) => truth.to_string(),
        (Value::Integer(number), _) => number.to_string(),
        (Value::Exact(number), _) => number.trimmed().to_string(),
        (Value::Approximate(number), _) => number.to_string(),
        (Value::Moment(moment), Type::Date) => moment.date().to_string(),
        (Value::Moment(moment), Type::Time) => moment.time().to_string(),
        (Value::Moment(moment), _) => format!("{} {}", moment.date(), moment.time()),
        (Value::Null | Value::List(_) | Value::Map(_), _) => return None,
    })
}

fn encode(mut parts: Vec<String>) -> Vec<u8> {
    if parts.len() == 1 { parts.remove(0) } else { serde_json::Value::from(parts).to_string() }.into_bytes()
}
