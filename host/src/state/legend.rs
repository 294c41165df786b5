//! How stored bytes are shown to a person.

use serde_json::value::{RawValue, to_raw_value};

use super::inspect::readable;

/// Knows what one kind of rule stores. Each function takes the name under which the state is stored.
pub trait Legend: Send + Sync {
    fn name(&self, state: &str) -> String {
        state.to_owned()
    }

    /// Of an entry in a map.
    fn key(&self, _state: &str, key: &[u8]) -> Box<RawValue> {
        readable(key)
    }

    fn value(&self, _state: &str, value: &[u8]) -> Box<RawValue> {
        readable(value)
    }
}

/// Shows only what reads as JSON or text.
pub struct AsStored;

impl Legend for AsStored {}

/// Also shows the SDKs' integer keys: eight bytes, big-endian, with the top bit flipped if they are signed.
pub struct PluginState;

impl Legend for PluginState {
    fn key(&self, _: &str, key: &[u8]) -> Box<RawValue> {
        // No text starts with these bytes.
        match key.try_into().map(i64::from_be_bytes) {
            Ok(unsigned) if key[0] == 0 => shown(&unsigned),
            Ok(flipped) if matches!(key[0], 0x7f | 0x80) => shown(&(flipped ^ i64::MIN)),
            _ => readable(key),
        }
    }
}

pub fn shown(value: &impl serde::Serialize) -> Box<RawValue> {
    to_raw_value(value).expect("plain data always serialises")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_show_as_numbers_and_eight_letters_as_text() {
        let signed = |number: i64| (number ^ i64::MIN).to_be_bytes();
        let keys = [7_u64.to_be_bytes(), signed(-2), signed(1_740_819_600_000), *b"customer"];
        assert_eq!(keys.map(|key| PluginState.key("", &key).to_string()), ["7", "-2", "1740819600000", "\"customer\""]);
    }
}
