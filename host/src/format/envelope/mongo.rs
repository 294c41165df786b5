//! MongoDB's documents, which Debezium writes as strings of extended JSON.

use serde_json::value::RawValue;

use crate::format::key::{self, Members};

/// As deep as MongoDB lets a document go.
const MAX_DEPTH: usize = 100;

/// The document in a JSON string, with its numbers and dates as plain values. An `$oid` stays as it is.
pub fn document(string: &[u8]) -> Result<Vec<u8>, String> {
    let mut out = Vec::new();
    let text = key::text(string).unwrap_or_default();
    let json = serde_json::from_slice::<&RawValue>(&text).ok();
    json.and_then(|json| write(json.get(), MAX_DEPTH, &mut out))
        .ok_or("the change's row is a string, and holds no MongoDB document")?;
    Ok(out)
}

/// What a Kafka key, `{"id": "…"}`, tells of its document.
pub fn key_row(key: &[u8]) -> Option<Vec<u8>> {
    let Members(members) = serde_json::from_slice(key).ok()?;
    let (_, id) = members.iter().find(|(name, _)| name == "id")?;
    Some([b"{\"_id\":", &document(id.get().as_bytes()).ok()?[..], b"}"].concat())
}

fn write(json: &str, depth: usize, out: &mut Vec<u8>) -> Option<()> {
    let depth = depth.checked_sub(1)?;
    let (brackets, parts): (_, Vec<(Option<String>, &RawValue)>) = match json.as_bytes().first()? {
        b'{' => (
            b"{}",
            serde_json::from_str::<Members>(json)
                .ok()?
                .0
                .into_iter()
                .map(|(name, value)| (Some(name), value))
                .collect(),
        ),
        b'[' => (b"[]", serde_json::from_str::<Vec<_>>(json).ok()?.into_iter().map(|item| (None, item)).collect()),
        _ => {
            out.extend_from_slice(json.as_bytes());
            return Some(());
        }
    };
    if let [(Some(name), value)] = &parts[..] {
        let digits = value.get().trim_matches('"');
        match name.as_str() {
            "$date" => return write(value.get(), depth, out),
            "$numberLong" | "$numberInt" | "$numberDouble" | "$numberDecimal" => {
                return write(
                    if digits.parse::<serde_json::Number>().is_ok() { digits } else { value.get() },
                    depth,
                    out,
                );
            }
            _ => {}
        }
    }
    out.push(brackets[0]);
    for (index, (name, value)) in parts.iter().enumerate() {
        out.extend((index > 0).then_some(b','));
        if let Some(name) = name {
            serde_json::to_writer(&mut *out, name).ok()?;
            out.push(b':');
        }
        write(value.get(), depth, out)?;
    }
    out.push(brackets[1]);
    Some(())
}
