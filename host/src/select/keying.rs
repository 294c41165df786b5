//! Decides, before the exchange, whether an input's record goes on and under which key.

use super::admit::Admission;
use crate::format::Decoded;
use crate::format::typed::RowEvaluator;
use crate::job::{Input, Plan, Selector};
use crate::model::{InputId, Record};

pub struct Keying {
    expressions: Vec<RowEvaluator>,
    admission: Option<Admission>,
    is_change_stream: bool,
    computes_key: bool,
    is_natural: bool,
    keyless: Option<Vec<u8>>,
    max_key_bytes: usize,
    key: Vec<u8>,
}

impl Keying {
    /// `input` is the plan's input of this `id`, as its records are read.
    pub fn new(plan: &Plan, id: InputId, input: &Input) -> Self {
        Self {
            expressions: input.expressions.iter().map(|own| RowEvaluator::new(own, &plan.limits)).collect(),
            admission: Admission::of(plan, id),
            is_change_stream: input.format.is_change_stream(),
            computes_key: matches!(input.key, Selector::Computed(_)),
            is_natural: input.key == Selector::Natural,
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
        for expressions in &mut self.expressions {
            let Some(value) = decoded.plain.or(decoded.record.value).filter(|_| passes) else { break };
            let key;
            (passes, key) = expressions.key((value, &[]), decoded.record.at)?;
            if let Some(key) = key {
                (self.key, has_key) = (key.into_bytes(), true);
            }
        }
        if !passes && !self.is_change_stream {
            return Ok(None);
        }
        decoded.record.value = decoded.record.value.filter(|_| passes);
        if self.is_natural {
            let Record { id, message_key, partition, .. } = decoded.record;
            let own = Some(id)
                .filter(|_| self.is_change_stream)
                .or(message_key.filter(|key| key.len() <= self.max_key_bytes));
            self.key = own.map_or_else(|| partition.to_string().into_bytes(), Vec::from);
            decoded = Decoded { record: Record { key: &self.key, ..decoded.record }, keyed: true, ..decoded };
            self.admission.as_mut().map(|admission| admission.key_of(&decoded)).transpose()?;
        } else if self.computes_key {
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
