//! The row and the key that a `[select]` makes, as JSON.

use crate::expression::{JsonStyle, Outcome, Rows};
use crate::job::Select;
use crate::model::{MAIN, Payload, Row};
use crate::shard::{Call, CallError, CallResult, Merged};

/// A row of `main`, to be written over.
pub fn blank_row(select: &Select) -> Merged {
    Merged { output: MAIN.to_owned(), key: (!select.key.is_empty()).then(Vec::new), ..Merged::default() }
}

pub fn write_row<'a>(select: &'a Select, rows: &Rows<'a>, max_bytes: usize, row: &mut Merged) -> Outcome<()> {
    let object = |positions: &mut dyn Iterator<Item = usize>, style: JsonStyle, out: &mut Vec<u8>| -> Outcome<()> {
        out.clear();
        out.push(b'{');
        for (name, expr) in positions.map(|position| &select.columns[position]) {
            // A row past the limit is refused, so it need not grow further.
            if out.len() <= max_bytes {
                style.write_member(name, &*rows.value(expr)?, &expr.ty, out);
            }
        }
        out.push(b'}');
        Ok(())
    };
    object(&mut (0..select.columns.len()), select.style, &mut row.value)?;
    row.key.as_mut().map_or(Ok(()), |key| object(&mut select.key.iter().copied(), select.style, key))
}

/// Emits what turns the `old` row of this identity into the `new` one.
pub fn emit_change(call: &mut Call<'_>, identity: Option<&[u8]>, old: Option<&[u8]>, new: Option<&[u8]>) -> CallResult {
    let changes = [old.map(|old| Payload::Retraction(Some(old))), new.map(Payload::Value)];
    let mut changes = changes.into_iter().flatten().filter(|_| old != new);
    changes.try_for_each(|payload| call.emit(Row { output: MAIN, key: identity, payload, headers: &[] }))
}

/// Separates what is the row's fault from what is the host's.
pub fn cause_of<T>(outcome: CallResult<T>) -> CallResult<Outcome<T>> {
    match outcome {
        Err(CallError::Failed(cause)) => Ok(Err(cause)),
        other => other.map(Ok),
    }
}
