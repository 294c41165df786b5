//! Changes an input a token at a time. Changes to single bytes seldom leave JSON or SQL readable.

use std::collections::BTreeMap;

use fastrand::Rng;

/// The most tokens that one change takes out or puts in.
const MAX_RUN: usize = 40;

pub struct Mutator {
    /// The tokens of all seeds, in a row.
    tokens: Vec<Vec<u8>>,
    /// Where each stands among those.
    places: BTreeMap<Vec<u8>, Vec<usize>>,
    /// The seeds' tokens by their kinds, and then the dictionary's.
    words: [BTreeMap<Kind, Vec<Vec<u8>>>; 2],
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Number,
    Keyword,
    Name,
    Quoted(u8),
    Other,
}

impl Kind {
    fn of(token: &[u8]) -> Self {
        match token {
            [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..] => Self::Number,
            [b'A'..=b'Z', ..] => Self::Keyword,
            [b'a'..=b'z' | b'_', ..] => Self::Name,
            [quote @ (b'"' | b'\''), _, ..] => Self::Quoted(*quote),
            _ => Self::Other,
        }
    }
}

/// Each has the spaces that follow it.
fn tokens(mut rest: &[u8]) -> Vec<&[u8]> {
    let mut tokens = Vec::new();
    while let [first, after @ ..] = rest {
        let is_word = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'_';
        let length = 1 + match first {
            b'"' | b'\'' => after.iter().position(|byte| byte == first).map_or(0, |at| at + 1),
            _ if is_word(&first) => after.iter().take_while(is_word).count(),
            _ => 0,
        };
        let token;
        (token, rest) = rest.split_at(length + rest[length..].iter().take_while(|byte| **byte == b' ').count());
        tokens.push(token);
    }
    tokens
}

fn by_kind<'a>(words: impl Iterator<Item = &'a Vec<u8>>) -> BTreeMap<Kind, Vec<Vec<u8>>> {
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    words.for_each(|word| kinds.entry(Kind::of(word)).or_default().push(word.clone()));
    kinds
}

impl Mutator {
    pub(super) fn new(seeds: &[Vec<u8>], dictionary: &[Vec<u8>]) -> Self {
        let tokens = Vec::from_iter(seeds.iter().flat_map(|seed| tokens(seed)).map(Vec::from));
        let mut places = BTreeMap::<_, Vec<_>>::new();
        tokens.iter().enumerate().for_each(|(at, token)| places.entry(token.clone()).or_default().push(at));
        Self { words: [by_kind(places.keys()), by_kind(dictionary.iter())], tokens, places }
    }

    pub fn mutate(&self, input: &[u8], seed: u64) -> Vec<u8> {
        let (mut own, mut rng) = (tokens(input), Rng::with_seed(seed));
        if own.is_empty() {
            return Vec::new();
        }
        let at = rng.usize(..own.len());
        let (token, kind) = (own[at], Kind::of(own[at]));
        let (removed, added) = match rng.u8(..8) {
            0 => (1, Vec::from_iter(rng.choice(Vec::from_iter(own.iter().copied().filter(|t| Kind::of(t) == kind))))),
            choice @ (1 | 2) => {
                let words = self.words[usize::from(choice - 1)].get(&kind);
                (1, vec![words.and_then(|words| rng.choice(words)).map_or(token, Vec::as_slice)])
            }
            // Up to where the same token comes again is often one item of a list.
            choice @ (3 | 4) => {
                let length = 1 + own[at + 1..].iter().take(MAX_RUN).position(|next| *next == token).unwrap_or(0);
                if choice == 3 { (length, Vec::new()) } else { (0, own[at..at + length].to_vec()) }
            }
            _ => self.graft(&own[at..], &mut rng).unwrap_or_default(),
        };
        own.splice(at..at + removed, added);
        own.concat()
    }

    /// How many of these tokens give way to a run from a seed, which starts and ends as they do.
    fn graft<'a>(&'a self, own: &[&[u8]], rng: &mut Rng) -> Option<(usize, Vec<&'a [u8]>)> {
        let start = *rng.choice(self.places.get(own[0])?)?;
        let (ours, theirs) = (run_ends(own), run_ends(&self.tokens[start..]));
        let pairs = ours.iter().flat_map(|our| theirs.iter().map(move |their| (*our, *their)));
        let fitting = Vec::from_iter(pairs.filter(|(our, their)| own[*our] == self.tokens[start + their]));
        let (our, their) = rng.choice(fitting)?;
        Some((our, self.tokens[start..start + their].iter().map(Vec::as_slice).collect()))
    }
}

/// The positions before which all brackets that follow the first token are closed.
fn run_ends(tokens: &[impl AsRef<[u8]>]) -> Vec<usize> {
    let (mut ends, mut depth) = (Vec::new(), 0);
    for (at, token) in tokens.iter().enumerate().take(MAX_RUN).skip(1) {
        ends.extend((depth == 0).then_some(at));
        match token.as_ref()[0] {
            b'(' | b'[' | b'{' => depth += 1,
            b')' | b']' | b'}' if depth == 0 => break,
            b')' | b']' | b'}' => depth -= 1,
            _ => {}
        }
    }
    ends
}
