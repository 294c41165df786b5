//! Checks a JSON object and finds a few of its fields, in one pass that builds nothing.
//!
//! Every record comes through here, and serde's visitors cost several times as much.

use std::ops::Range;

use serde::de::IgnoredAny;

const ROOT: usize = 0;

/// A handle on one of the fields that a [`Scanner`] looks for.
pub struct Field {
    pub name: String,
    /// Each way down to the field, as indices of members. `a.b` is `b` within `a` or else a member `a.b`.
    routes: Vec<Vec<usize>>,
}

#[derive(Default)]
struct Member {
    name: String,
    children: Vec<usize>,
}

pub struct Scanner {
    members: Vec<Member>,
    /// Where each member's value last appeared; empty if it did not.
    spans: Vec<Range<usize>>,
    depth: usize,
}

impl Scanner {
    pub fn new(depth: usize) -> Self {
        Self { members: vec![Member::default()], spans: vec![Range::default()], depth }
    }

    pub fn want(&mut self, path: &[impl AsRef<str>]) -> Field {
        let path: Vec<&str> = path.iter().map(AsRef::as_ref).collect();
        let routes = (0..path.len()).rev().map(|nested| {
            let last = path[nested..].join(".");
            let names = path[..nested].iter().copied().chain([last.as_str()]);
            let descend = |parent: &mut usize, name| {
                *parent = self.child(*parent, name);
                Some(*parent)
            };
            names.scan(ROOT, descend).collect()
        });
        Field { routes: routes.collect(), name: path.join(".") }
    }

    fn child(&mut self, parent: usize, name: &str) -> usize {
        if let Some(known) = self.members[parent].children.iter().find(|child| self.members[**child].name == name) {
            return *known;
        }
        let index = self.members.len();
        self.members.push(Member { name: name.to_owned(), children: Vec::new() });
        self.spans.push(Range::default());
        self.members[parent].children.push(index);
        index
    }

    /// Fails, with the cause, unless `json` is one object.
    #[inline]
    pub fn scan<'a>(&'a mut self, json: &'a [u8]) -> Result<Found<'a>, String> {
        self.spans.fill(Range::default());
        let mut pass = Pass { json, members: &self.members, spans: &mut self.spans };
        let (first, start) = pass.token(0).unwrap_or_default();
        let end = if first == b'{' { pass.object(start + 1, &self.members[ROOT].children, self.depth) } else { None };
        if end.is_some_and(|end| pass.token(end).is_none()) && (json.is_ascii() || str::from_utf8(json).is_ok()) {
            Ok(Found { json, spans: &self.spans })
        } else {
            Err(explain(json, self.depth))
        }
    }
}

#[cold]
fn explain(json: &[u8], depth: usize) -> String {
    match str::from_utf8(json).map(serde_json::from_str::<IgnoredAny>) {
        Err(_) if json.first() == Some(&0) => "not JSON; if it is Avro, give the input its schemas".into(),
        Err(error) => format!("not UTF-8 text: {error}"),
        // The record's own first line is not the file's.
        Ok(Err(error)) => format!("not JSON: {error}").replace("line 1 column", "column"),
        Ok(Ok(_)) if json.trim_ascii_start().starts_with(b"{") => {
            format!("the JSON is nested more than {depth} deep (`limits.json-depth`)")
        }
        Ok(Ok(_)) => "not a JSON object".into(),
    }
}

/// The fields of one object.
#[derive(Clone, Copy)]
pub struct Found<'a> {
    json: &'a [u8],
    spans: &'a [Range<usize>],
}

impl<'a> Found<'a> {
    pub fn json(&self) -> &'a [u8] {
        self.json
    }

    /// The field's JSON, unless it is absent or null. Of members with one name, the last counts.
    #[inline]
    pub fn get(&self, field: &Field) -> Option<&'a [u8]> {
        self.get_or_null(field).filter(|value| value[0] != b'n')
    }

    #[inline]
    pub fn get_or_null(&self, field: &Field) -> Option<&'a [u8]> {
        field.routes.iter().find_map(|route| {
            let (last, parents) = route.split_last()?;
            let span = self.spans[*last].clone();
            let current = !span.is_empty() && parents.iter().all(|parent| self.spans[*parent].start < span.start);
            current.then(|| &self.json[span])
        })
    }
}

/// Each step takes the index at which to go on, and gives the one after what it read, if that was valid.
struct Pass<'a> {
    json: &'a [u8],
    members: &'a [Member],
    spans: &'a mut [Range<usize>],
}

impl Pass<'_> {
    /// The next byte that is not white space, and its index.
    #[inline(always)]
    fn token(&self, mut at: usize) -> Option<(u8, usize)> {
        loop {
            let byte = *self.json.get(at)?;
            if byte > b' ' || !matches!(byte, b' ' | b'\t' | b'\r' | b'\n') {
                return Some((byte, at));
            }
            at += 1;
        }
    }

    fn object(&mut self, at: usize, wanted: &[usize], depth: usize) -> Option<usize> {
        let depth = depth.checked_sub(1)?;
        let (mut next, mut likeliest) = (self.token(at)?, 0);
        if next.0 == b'}' {
            return Some(next.1 + 1);
        }
        loop {
            let (b'"', quote) = next else { return None };
            let (end, escaped) = self.string(quote + 1)?;
            let member = self.member(wanted, &mut likeliest, quote..end, escaped);
            let (b':', colon) = self.token(end)? else { return None };
            let (first, start) = self.token(colon + 1)?;
            let end = self.value(first, start, member, depth)?;
            if let Some(member) = member {
                self.spans[member] = start..end;
            }
            match self.token(end)? {
                (b',', comma) => next = self.token(comma + 1)?,
                (b'}', brace) => return Some(brace + 1),
                _ => return None,
            }
        }
    }

    /// Members mostly come in the order in which they were asked for, so a search begins after the last find.
    #[inline(always)]
    fn member(&self, wanted: &[usize], likeliest: &mut usize, quoted: Range<usize>, escaped: bool) -> Option<usize> {
        let mut find = |name: &[u8]| {
            let is_named = |place: &usize| self.members[wanted[*place]].name.as_bytes() == name;
            let place = (*likeliest..wanted.len()).find(is_named).or_else(|| (0..*likeliest).find(is_named))?;
            *likeliest = place + 1;
            Some(wanted[place])
        };
        if escaped && !wanted.is_empty() {
            return find(serde_json::from_slice::<String>(&self.json[quoted]).ok()?.as_bytes());
        }
        find(&self.json[quoted.start + 1..quoted.end - 1])
    }

    fn array(&mut self, at: usize, depth: usize) -> Option<usize> {
        let depth = depth.checked_sub(1)?;
        let mut next = self.token(at)?;
        if next.0 == b']' {
            return Some(next.1 + 1);
        }
        loop {
            let end = self.value(next.0, next.1, None, depth)?;
            match self.token(end)? {
                (b',', comma) => next = self.token(comma + 1)?,
                (b']', bracket) => return Some(bracket + 1),
                _ => return None,
            }
        }
    }

    #[inline(always)]
    fn value(&mut self, first: u8, at: usize, member: Option<usize>, depth: usize) -> Option<usize> {
        let members = self.members;
        let word = |word: &[u8]| self.json[at..].starts_with(word).then_some(at + word.len());
        match first {
            b'"' => self.string(at + 1).map(|(end, _)| end),
            b'0'..=b'9' => self.number(at),
            b'-' => self.number(at + 1),
            b't' => word(b"true"),
            b'f' => word(b"false"),
            b'n' => word(b"null"),
            b'{' => self.object(at + 1, member.map_or(&[], |member| &members[member].children), depth),
            b'[' => self.array(at + 1, depth),
            _ => None,
        }
    }

    /// Also says whether the string holds an escape.
    #[inline(always)]
    fn string(&self, mut at: usize) -> Option<(usize, bool)> {
        let mut escaped = false;
        loop {
            at = self.text(at);
            match self.json.get(at)? {
                b'"' => return Some((at + 1, escaped)),
                b'\\' => (at, escaped) = (self.escape(at + 1)?, true),
                _ => return None,
            }
        }
    }

    /// Goes to the next quote, backslash or control character. Most strings are short, and the rest go by in blocks.
    #[inline(always)]
    fn text(&self, mut at: usize) -> usize {
        let stops = |word| below(word ^ each(b'"'), 1) | below(word ^ each(b'\\'), 1) | below(word, b' ');
        for _ in 0..3 {
            let Some(word) = self.json[at..].first_chunk() else { break };
            match stops(u64::from_le_bytes(*word)) {
                0 => at += 8,
                marks => return at + marks.trailing_zeros() as usize / 8,
            }
        }
        self.run(at + plain_blocks(&self.json[at..]), stops)
    }

    fn escape(&self, at: usize) -> Option<usize> {
        match self.json.get(at)? {
            b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't' => Some(at + 1),
            b'u' => self.json.get(at + 1..at + 5)?.iter().all(u8::is_ascii_hexdigit).then_some(at + 5),
            _ => None,
        }
    }

    #[inline(always)]
    fn number(&self, start: usize) -> Option<usize> {
        let mut at = if *self.json.get(start)? == b'0' { start + 1 } else { self.digits(start)? };
        if self.json.get(at) == Some(&b'.') {
            at = self.digits(at + 1)?;
        }
        if matches!(self.json.get(at), Some(b'e' | b'E')) {
            at = self.digits(at + 1 + usize::from(matches!(self.json.get(at + 1), Some(b'+' | b'-'))))?;
        }
        Some(at)
    }

    #[inline(always)]
    fn digits(&self, start: usize) -> Option<usize> {
        let end = self.run(start, |word| {
            let values = word ^ each(b'0');
            (values.wrapping_add(each(0x80 - 10)) | values) & each(0x80)
        });
        (end > start).then_some(end)
    }

    /// Goes eight bytes at a time to the first byte in which `stops` sets a bit. Zeros follow the
    /// input, and must stop it.
    #[inline(always)]
    fn run(&self, mut at: usize, stops: impl Fn(u64) -> u64) -> usize {
        loop {
            let rest = &self.json[at..];
            let word = match rest.first_chunk() {
                Some(word) => u64::from_le_bytes(*word),
                None => rest.iter().rfold(0, |word, byte| word << 8 | u64::from(*byte)),
            };
            match stops(word) {
                0 => at += 8,
                marks => return at + marks.trailing_zeros() as usize / 8,
            }
        }
    }
}

/// The length of the first blocks of `text` that are all ordinary characters.
#[inline(never)]
fn plain_blocks(text: &[u8]) -> usize {
    const BLOCK: usize = 32;
    // No early exit, so that the loop vectorises.
    let is_plain = |block: &&[u8; BLOCK]| {
        block.iter().fold(true, |all, byte| all & (*byte != b'"') & (*byte != b'\\') & (*byte >= b' '))
    };
    text.as_chunks().0.iter().take_while(is_plain).count() * BLOCK
}

const fn each(byte: u8) -> u64 {
    u64::from_le_bytes([byte; 8])
}

/// Marks the first byte that is less than `bound`, and perhaps later ones.
const fn below(word: u64, bound: u8) -> u64 {
    word.wrapping_sub(each(bound)) & !word & each(0x80)
}
