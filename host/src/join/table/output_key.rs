//! The key under which a combination's row is emitted and retracted.
//!
//! It is the join key if no input has an id. Otherwise it is a JSON array of the join key's fields and
//! then each id's, as strings, with one null for a missing row.

use std::io::Write;

use super::combination::Combination;
use super::rows::InputTable;
use crate::job::{Origin, Plan, Selector};
use crate::join::layout;

#[derive(Clone, Copy)]
enum Encoding {
    Text,
    /// Already a JSON array of strings.
    Fields,
    Serial,
}

impl Encoding {
    fn of(selector: Option<&Selector>) -> Self {
        match selector {
            Some(Selector::Fields(fields)) if fields.len() > 1 => Self::Fields,
            Some(Selector::Computed(parts)) if parts.len() > 1 => Self::Fields,
            _ => Self::Text,
        }
    }

    fn write(self, name: &[u8], out: &mut Vec<u8>) {
        match (self, name) {
            (Self::Fields, [b'[', fields @ .., b']']) => out.extend_from_slice(fields),
            (Self::Serial, _) => write!(out, "\"{}\"", layout::serial(name)).expect("a vector takes any write"),
            _ => match std::str::from_utf8(name) {
                Ok(text) => serde_json::to_writer(out, text).expect("a vector takes any write"),
                Err(_) => write!(out, r#"{{"hex":"{}"}}"#, hex::encode(name)).expect("a vector takes any write"),
            },
        }
    }
}

pub struct OutputKey {
    join_key: Encoding,
    /// The inputs whose ids are part of the key.
    ids: Vec<(usize, Encoding)>,
    /// How many of them the join began with. A key ends before the missing rows of later ones, and so stays as it was.
    first_ids: usize,
}

impl OutputKey {
    pub fn new(plan: &Plan, tables: &[InputTable]) -> Self {
        let encoding = |input: usize| {
            match &plan.inputs[input].origin {
                _ if tables[input].appends => Encoding::Serial,
                // An earlier join's key is spliced in, so that identities stay flat.
                Origin::Link(link) if link.retracts => Encoding::Fields,
                _ => Encoding::of(plan.inputs[input].id.as_ref()),
            }
        };
        let ids = (0..tables.len()).filter(|input| tables[*input].in_output_key).map(|input| (input, encoding(input)));
        let ids = Vec::from_iter(ids);
        let first_ids = ids.iter().filter(|(input, _)| plan.inputs[*input].added_at.is_none()).count();
        Self { join_key: Encoding::of(Some(&plan.inputs[0].key)), ids, first_ids }
    }

    pub fn ids<'a>(&self, combination: &Combination<'a>) -> impl Iterator<Item = Option<&'a [u8]>> {
        let added = self.ids[self.first_ids..].iter().rposition(|(input, _)| combination[*input].is_some());
        let ids = &self.ids[..self.first_ids + added.map_or(0, |last| last + 1)];
        ids.iter().map(|(input, _)| combination[*input].map(|part| part.id))
    }

    pub fn is_shared(&self, one: &Combination<'_>, other: &Combination<'_>) -> bool {
        self.ids(one).eq(self.ids(other))
    }

    /// Whether the combination has the same key as the outer row of its part from `input`.
    pub fn is_outer_key(&self, combination: &Combination<'_>, input: usize) -> bool {
        self.ids.iter().all(|(other, _)| *other == input || combination[*other].is_none())
    }

    pub fn encode(&self, join_key: &[u8], combination: &Combination<'_>, out: &mut Vec<u8>) {
        out.clear();
        if self.ids(combination).next().is_none() {
            return out.extend_from_slice(join_key);
        }
        out.push(b'[');
        self.join_key.write(join_key, out);
        for ((_, encoding), id) in self.ids.iter().zip(self.ids(combination)) {
            out.push(b',');
            match id {
                Some(id) => encoding.write(id, out),
                None => out.extend_from_slice(b"null"),
            }
        }
        out.push(b']');
    }
}
