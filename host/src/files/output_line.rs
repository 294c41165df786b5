//! How a row is written as one line.

use crate::model::{Payload, Row};
use crate::state::inspect::readable;

/// The one member of a line that withdraws an earlier row.
const RETRACTION: &str = "mortise-retract";

/// Appends the row and a newline.
pub fn push_line(row: &Row<'_>, out: &mut Vec<u8>) {
    match row.payload {
        Payload::Value(value) => push_value(value, out),
        Payload::Retraction(withdrawn) => {
            let key = serde_json::Value::from(row.key.map(String::from_utf8_lossy));
            out.extend_from_slice(format!(r#"{{"{RETRACTION}":{{"key":{key},"value":"#).as_bytes());
            push_value(readable(withdrawn.unwrap_or(b"null")).get().as_bytes(), out);
            out.extend_from_slice(b"}}");
        }
    }
    out.push(b'\n');
}

/// A value stays as it is unless it has control characters, which could end the line or drive a terminal.
fn push_value(value: &[u8], out: &mut Vec<u8>) {
    // No early exit, so that the loop vectorises.
    let has_controls = value.iter().fold(false, |found, byte| found | (*byte < b' ' && *byte != b'\t'));
    if !has_controls {
        return out.extend_from_slice(value);
    }
    // Within JSON they can only be white space.
    out.extend(readable(value).get().bytes().filter(|byte| *byte >= b' '));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(payload: Payload<'_>) -> String {
        let mut out = Vec::new();
        push_line(&Row { output: "main", key: Some(b"7\""), payload, headers: &[] }, &mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn a_row_is_always_one_line() {
        assert_eq!(line(Payload::Value(b"{\r\n\"id\": 100000000000000000001\n}")), "{\"id\": 100000000000000000001}\n");
        assert_eq!(line(Payload::Value(b"two\nlines\x1b[2J")), "\"two\\nlines\\u001b[2J\"\n");
        assert_eq!(line(Payload::Value(b"\0\xff")), "{\"base64\":\"AP8=\"}\n");
    }

    #[test]
    fn a_retraction_is_marked() {
        let marked = |value| format!("{{\"mortise-retract\":{{\"key\":\"7\\\"\",\"value\":{value}}}}}\n");
        assert_eq!(line(Payload::Retraction(Some(b"[1]"))), marked("[1]"));
        assert_eq!(line(Payload::Retraction(None)), marked("null"));
    }
}
