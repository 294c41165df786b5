use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use sha2::Digest;

use super::{Arguments, BOOLEAN, Function, INT, TEXT, integer, strict, takes_nulls, text, text_or_null, volatile};
use crate::expression::{Outcome, Type, Value};

const IN_FORMS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'*').remove(b'_').remove(b' ');

pub(super) const FUNCTIONS: &[Function] = &[
    strict("CONCAT(text...)", "All in a row, as with `||`.", TEXT, |a| join(a, 0, "")),
    takes_nulls(
        "CONCAT_WS(separator, text...)",
        "Those that are not null, with the separator between them.",
        TEXT,
        |a| {
            if a.value(0).is_null() { Ok(Value::Null) } else { join(a, 1, a.text(0)) }
        },
    ),
    strict("CHAR_LENGTH(text)", "The number of characters.", INT, |a| integer(a.text(0).chars().count()))
        .or(&["CHARACTER_LENGTH"]),
    strict("UPPER(text)", "In capitals.", TEXT, |a| text(a.text(0).to_uppercase())),
    strict("LOWER(text)", "In small letters.", TEXT, |a| text(a.text(0).to_lowercase())),
    strict("INITCAP(text)", "With a capital at the start of each run of ASCII letters and digits.", TEXT, initcap),
    strict(
        "BTRIM(text, characters?)",
        "Without spaces, or these characters, at its ends. Also `TRIM(BOTH characters FROM text)`.",
        TEXT,
        |a| trim(a, [true, true]),
    ),
    strict("LTRIM(text, characters?)", "Without them at its start. Also `TRIM(LEADING …)`.", TEXT, |a| {
        trim(a, [true, false])
    }),
    strict("RTRIM(text, characters?)", "Without them at its end. Also `TRIM(TRAILING …)`.", TEXT, |a| {
        trim(a, [false, true])
    }),
    strict(
        "SUBSTRING(text FROM start FOR length?)",
        "A part. Positions count from 1, or from the end if negative.",
        TEXT,
        substring,
    )
    .or(&["SUBSTR"]),
    strict("LEFT(text, length)", "Its start.", TEXT, |a| text(split_at(a.text(0), a.count(1).unwrap_or(0)).0)),
    strict("RIGHT(text, length)", "Its end.", TEXT, |a| {
        text(split_at(a.text(0), a.text(0).chars().count().saturating_sub(a.count(1).unwrap_or(0))).1)
    }),
    strict("LPAD(text, length, padding)", "Cut to the length, or padded to it at its start.", TEXT, |a| pad(a, true)),
    strict("RPAD(text, length, padding)", "Cut to the length, or padded to it at its end.", TEXT, |a| pad(a, false)),
    strict("REPEAT(text, count)", "So many times over.", TEXT, |a| {
        let count = a.count(1).unwrap_or(0);
        a.context.allow(a.text(0).len().saturating_mul(count)).and_then(|()| text(a.text(0).repeat(count)))
    }),
    strict("REVERSE(text)", "Backwards.", TEXT, |a| text(String::from_iter(a.text(0).chars().rev()))),
    strict("REPLACE(text, part, replacement)", "With each `part` replaced.", TEXT, |a| {
        a.context.allow(a.text(0).matches(a.text(1)).count().saturating_mul(a.text(2).len()))?;
        text(a.text(0).replace(a.text(1), a.text(2)))
    }),
    strict("OVERLAY(text PLACING part FROM start FOR length?)", "With `part` written over it.", TEXT, overlay),
    strict("POSITION(part IN text)", "Where `part` first starts, or 0.", INT, |a| position(a.text(0), a.text(1), 1)),
    strict("LOCATE(part, text, start?)", "The same, from `start` on.", INT, |a| {
        position(a.text(0), a.text(1), a.integer(2))
    }),
    strict("INSTR(text, part)", "The same, with the text first.", INT, |a| position(a.text(1), a.text(0), 1)),
    strict("STARTSWITH(text, part)", "Whether it starts so.", BOOLEAN, |a| {
        Ok(Value::Boolean(a.text(0).starts_with(a.text(1))))
    }),
    strict("ENDSWITH(text, part)", "Whether it ends so.", BOOLEAN, |a| {
        Ok(Value::Boolean(a.text(0).ends_with(a.text(1))))
    }),
    strict("SPLIT_INDEX(text, separator, index)", "One of its pieces, counted from 0.", TEXT, |a| {
        let Some(index) = a.count(2).filter(|_| !a.text(0).is_empty()) else { return Ok(Value::Null) };
        text_or_null(if a.text(1).is_empty() {
            a.text(0).split(char::is_whitespace).nth(index)
        } else {
            a.text(0).split(a.text(1)).nth(index)
        })
    }),
    strict(
        "SPLIT(text, separator)",
        "An array of its pieces.",
        |_| Ok(Type::Array(Type::Text.into())),
        |a| {
            let keeps_empty = !a.text(0).is_empty() && !a.text(1).is_empty();
            let pieces = a.text(0).split(a.text(1)).filter(|piece| keeps_empty || !piece.is_empty());
            Ok(Value::List(pieces.map(|piece| Value::Text(piece.into())).collect()))
        },
    ),
    strict(
        "STR_TO_MAP(text)",
        "A map of `name=value,name=value`.",
        |_| Ok(Type::Map(Type::Text.into())),
        |a| {
            let entry = |pair: &str| {
                pair.split_once('=')
                    .map_or((pair.into(), Value::Null), |(name, value)| (name.into(), Value::Text(value.into())))
            };
            Ok(Value::Map(BTreeMap::from_iter(a.text(0).split_terminator(',').map(entry)).into_iter().collect()))
        },
    ),
    strict("ASCII(text)", "Its first byte in UTF-8, as a signed number.", INT, |a| {
        Ok(Value::Integer(a.text(0).bytes().next().unwrap_or(0).cast_signed().into()))
    }),
    strict("CHR(n)", "The character of the number's lowest byte.", TEXT, |a| {
        text(String::from_iter(a.count(0).map(|code| char::from(code as u8))))
    }),
    strict("HEX(n)", "In hexadecimal digits.", TEXT, |a| text(format!("{:X}", a.integer(0)))),
    strict("HEX(text)", "Its bytes in hexadecimal digits.", TEXT, |a| text(hex::encode_upper(a.text(0)))),
    strict("BIN(n)", "In binary digits.", TEXT, |a| text(format!("{:b}", a.integer(0)))),
    strict("TO_BASE64(text)", "In Base64.", TEXT, |a| text(BASE64_STANDARD.encode(a.text(0)))),
    strict("FROM_BASE64(text)", "Base64 as text.", TEXT, |a| {
        text(String::from_utf8_lossy(&BASE64_STANDARD.decode(a.text(0)).map_err(|_| "the text is not Base64")?))
    }),
    strict("URL_ENCODE(text)", "As in a form's field.", TEXT, |a| {
        text(utf8_percent_encode(a.text(0), IN_FORMS).to_string().replace(' ', "+"))
    }),
    strict("URL_DECODE(text)", "A form's field as text.", TEXT, |a| {
        text(percent_decode_str(&a.text(0).replace('+', " ")).decode_utf8_lossy())
    }),
    volatile("UUID()", "A random UUID.", TEXT, uuid),
    strict("MD5(text)", "The hash, in hexadecimal digits.", TEXT, hash::<md5::Md5>),
    strict("SHA1(text)", "The same with SHA-1.", TEXT, hash::<sha1::Sha1>),
    strict("SHA224(text)", "The same with SHA-224.", TEXT, hash::<sha2::Sha224>),
    strict("SHA256(text)", "The same with SHA-256.", TEXT, hash::<sha2::Sha256>),
    strict("SHA384(text)", "The same with SHA-384.", TEXT, hash::<sha2::Sha384>),
    strict("SHA512(text)", "The same with SHA-512.", TEXT, hash::<sha2::Sha512>),
    strict("SHA2(text, length)", "One of those four, by its length.", TEXT, |a| match a.integer(1) {
        224 => hash::<sha2::Sha224>(a),
        256 => hash::<sha2::Sha256>(a),
        384 => hash::<sha2::Sha384>(a),
        512 => hash::<sha2::Sha512>(a),
        _ => Err("the length must be 224, 256, 384 or 512".into()),
    }),
    strict("HASH_CODE(text)", "Java's hash code, without its sign.", INT, |a| {
        let code = a.text(0).encode_utf16().fold(0_i32, |code, unit| code.wrapping_mul(31).wrapping_add(unit.into()));
        Ok(Value::Integer(code.wrapping_abs().into()))
    }),
];

fn join(a: &Arguments<'_>, first: usize, separator: &str) -> Outcome {
    let parts = Vec::from_iter((first..a.values.len()).filter(|at| !a.value(*at).is_null()).map(|at| a.text(at)));
    a.context
        .allow(parts.iter().map(|part| part.len() + separator.len()).sum::<usize>().saturating_sub(separator.len()))?;
    text(parts.join(separator))
}

/// After so many characters.
fn split_at(text: &str, characters: usize) -> (&str, &str) {
    text.split_at(text.char_indices().nth(characters).map_or(text.len(), |(at, _)| at))
}

fn initcap(a: &Arguments<'_>) -> Outcome {
    let mut is_inside = false;
    text(String::from_iter(a.text(0).chars().map(|character| {
        let follows = std::mem::replace(&mut is_inside, character.is_ascii_alphanumeric());
        if follows { character.to_ascii_lowercase() } else { character.to_ascii_uppercase() }
    })))
}

fn trim(a: &Arguments<'_>, [start, end]: [bool; 2]) -> Outcome {
    let mut unwanted = Vec::from_iter(a.text_or(1, " ").chars());
    unwanted.sort_unstable();
    let is_unwanted = |character: char| unwanted.binary_search(&character).is_ok();
    let rest = if start { a.text(0).trim_start_matches(is_unwanted) } else { a.text(0) };
    text(if end { rest.trim_end_matches(is_unwanted) } else { rest })
}

fn substring(a: &Arguments<'_>) -> Outcome {
    let Ok(length) = usize::try_from(a.integer_or(2, i64::MAX)) else { return Ok(Value::Null) };
    let skipped = match a.integer(1) {
        start @ 0.. => Some((start as usize).saturating_sub(1)),
        from_end => a.text(0).chars().count().checked_sub(from_end.unsigned_abs() as usize),
    };
    text(skipped.map_or("", |skipped| split_at(split_at(a.text(0), skipped).1, length).0))
}

fn pad(a: &Arguments<'_>, at_start: bool) -> Outcome {
    let Some(length) = a.count(1).filter(|_| !a.text(2).is_empty()) else { return Ok(Value::Null) };
    a.context.allow(length)?;
    let kept = split_at(a.text(0), length).0;
    let padding = String::from_iter(a.text(2).chars().cycle().take(length - kept.chars().count()));
    text(if at_start { padding + kept } else { format!("{kept}{padding}") })
}

fn overlay(a: &Arguments<'_>) -> Outcome {
    let Some(start) = a.count(2).filter(|start| (1..=a.text(0).chars().count()).contains(start)) else {
        return text(a.text(0));
    };
    let ((before, rest), length) = (split_at(a.text(0), start - 1), a.integer_or(3, a.text(1).chars().count() as i64));
    text([before, a.text(1), if length > 0 { split_at(rest, length as usize).1 } else { "" }].concat())
}

fn position(part: &str, text: &str, start: i64) -> Outcome {
    let skipped = if part.is_empty() { 0 } else { start.max(1) as usize - 1 };
    let rest = split_at(text, skipped).1;
    integer(rest.find(part).map_or(0, |at| skipped + rest[..at].chars().count() + 1))
}

fn hash<D: Digest>(a: &Arguments<'_>) -> Outcome {
    text(hex::encode(D::digest(a.text(0))))
}

fn uuid(_: &Arguments<'_>) -> Outcome {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| error.to_string())?;
    (bytes[6], bytes[8]) = (bytes[6] & 0x0f | 0x40, bytes[8] & 0x3f | 0x80);
    text([0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&bytes[part])).join("-"))
}
