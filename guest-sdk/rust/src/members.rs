//! Finds an object's member without parsing the others, which is several times quicker than serde.

use std::borrow::Cow;

/// The text has not the shape of a JSON object.
pub(crate) struct Malformed;

/// The JSON at `path`, by the host's rule: the deepest nesting that exists, and of equal names the last.
pub(crate) fn at_path<'a>(object: &'a [u8], path: &str) -> Result<Option<&'a [u8]>, Malformed> {
    if let Some(dot) = path.bytes().position(|byte| byte == b'.')
        && let Some(inner) = member(object, &path[..dot])?.filter(|inner| inner.starts_with(b"{"))
        && let Some(found) = at_path(inner, &path[dot + 1..])?
    {
        return Ok(Some(found));
    }
    member(object, path)
}

fn member<'a>(json: &'a [u8], name: &str) -> Result<Option<&'a [u8]>, Malformed> {
    let (b'{', brace) = token(json, 0)? else { return Err(Malformed) };
    let (mut next, mut found) = (token(json, brace + 1)?, None);
    if next.0 == b'}' {
        return Ok(None);
    }
    loop {
        let (b'"', quote) = next else { return Err(Malformed) };
        let (name_end, has_escapes) = string_end(json, quote + 1)?;
        let (b':', colon) = token(json, name_end)? else { return Err(Malformed) };
        let (_, start) = token(json, colon + 1)?;
        let end = value_end(json, start)?;
        let is_wanted = if has_escapes {
            serde_json::from_slice::<Cow<'_, str>>(&json[quote..name_end]).is_ok_and(|text| text == name)
        } else {
            json[quote + 1..name_end - 1] == *name.as_bytes()
        };
        if is_wanted {
            found = Some(&json[start..end]);
            if !may_name(&json[end..], name) {
                return Ok(found);
            }
        }
        match token(json, end)? {
            (b',', comma) => next = token(json, comma + 1)?,
            (b'}', _) => return Ok(found),
            _ => return Err(Malformed),
        }
    }
}

/// Whether the name may be in the text. It has no early exit, so that it vectorises.
fn may_name(json: &[u8], name: &str) -> bool {
    let (Some(first), Some(closing)) = (name.bytes().next(), json.get(name.len()..)) else { return true };
    let is_spelled = json.iter().zip(closing).fold(false, |any, (start, end)| any | (*start == first) & (*end == b'"'));
    is_spelled || json.iter().fold(false, |any, byte| any | (*byte == b'\\'))
}

/// The next byte that is not white space, and its index.
#[inline(always)]
fn token(json: &[u8], mut at: usize) -> Result<(u8, usize), Malformed> {
    loop {
        match *json.get(at).ok_or(Malformed)? {
            ..=b' ' => at += 1,
            byte => return Ok((byte, at)),
        }
    }
}

#[inline(always)]
fn value_end(json: &[u8], start: usize) -> Result<usize, Malformed> {
    match json[start] {
        b'"' => Ok(string_end(json, start + 1)?.0),
        b'{' | b'[' => nested_end(json, start),
        _ => {
            let end = first_of(json, start, [b',', b'}'])?;
            Ok(start + json[start..end].trim_ascii_end().len())
        }
    }
}

fn nested_end(json: &[u8], mut at: usize) -> Result<usize, Malformed> {
    let mut depth = 0_usize;
    loop {
        at += 1;
        match json.get(at - 1).ok_or(Malformed)? {
            b'"' => at = string_end(json, at)?.0,
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth == 1 => return Ok(at),
            b'}' | b']' => depth -= 1,
            _ => {}
        }
    }
}

/// Just past the closing quote, and whether there was an escape.
#[inline(always)]
fn string_end(json: &[u8], mut at: usize) -> Result<(usize, bool), Malformed> {
    let mut has_escapes = false;
    loop {
        at = first_of(json, at, [b'"', b'\\'])?;
        if json[at] == b'"' {
            return Ok((at + 1, has_escapes));
        }
        (at, has_escapes) = (at + 2, true);
    }
}

/// Looks at eight bytes at a time.
#[inline(always)]
fn first_of(json: &[u8], mut at: usize, wanted: [u8; 2]) -> Result<usize, Malformed> {
    const ONES: u64 = u64::MAX / 0xff;
    loop {
        let rest = json.get(at..).ok_or(Malformed)?;
        let Some(word) = rest.first_chunk() else {
            return rest.iter().position(|byte| wanted.contains(byte)).map(|index| at + index).ok_or(Malformed);
        };
        let [first, second] = wanted.map(|byte| {
            let difference = u64::from_le_bytes(*word) ^ (ONES * u64::from(byte));
            difference.wrapping_sub(ONES) & !difference & (ONES << 7)
        });
        match first | second {
            0 => at += 8,
            marks => return Ok(at + marks.trailing_zeros() as usize / 8),
        }
    }
}
