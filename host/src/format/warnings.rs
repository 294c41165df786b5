//! Advice about an input, of which each kind is given once.

#[derive(Clone, Copy)]
pub enum Kind {
    TimestampUnit,
    FirstRecord,
    TombstoneKey,
    KeylessRow,
    Undecoded,
    Encoding,
    SecondTable,
    Truncation,
    BinaryKey,
}

pub struct Warnings {
    input: String,
    settled: u16,
    pending: Vec<String>,
}

impl Warnings {
    pub fn new(input: &str) -> Self {
        Self { input: input.to_owned(), settled: 0, pending: Vec::new() }
    }

    #[inline]
    pub fn is_open(&self, kind: Kind) -> bool {
        self.settled & (1 << kind as u8) == 0
    }

    /// Nothing more will be said of this kind.
    #[inline]
    pub fn settle(&mut self, kind: Kind) {
        self.settled |= 1 << kind as u8;
    }

    pub fn give(&mut self, kind: Kind, advice: std::fmt::Arguments<'_>) {
        if self.is_open(kind) {
            self.settle(kind);
            self.pending.push(format!("input `{}`: {advice}", self.input));
        }
    }

    pub fn take(&mut self) -> Option<String> {
        self.pending.pop()
    }
}
