//! A `[join]` after checking, as the manifest also stores it.

use serde::{Deserialize, Serialize};

use crate::model::Millis;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Join {
    pub kind: JoinKind,
    pub sides: JoinType,
}

/// In the job file's words.
impl std::fmt::Display for Join {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "(kind {}, type ", self.kind.name())?;
        self.sides.serialize(&mut *f)?;
        let lengths = match self.kind {
            JoinKind::Interval { lower, upper } => vec![("lower", lower), ("upper", upper)],
            JoinKind::Window { window, allowed_lateness } => {
                write!(f, ", {window}")?;
                vec![("allowed-lateness", Some(allowed_lateness))]
            }
            JoinKind::Temporal => Vec::new(),
            JoinKind::Regular { ttl } | JoinKind::Latest { ttl } => vec![("ttl", ttl)],
        };
        lengths.into_iter().try_for_each(|(name, length)| match length {
            Some(length) => write!(f, ", {name} {length}"),
            None => write!(f, ", no {name}"),
        })?;
        f.write_str(")")
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JoinType {
    #[default]
    Inner,
    Left,
    Right,
    Full,
    /// The left rows that have a match.
    Semi,
    /// Those that have none.
    Anti,
}

impl JoinType {
    /// For each side, whether a row of it can stand alone.
    pub fn outer(self) -> [bool; 2] {
        [!matches!(self, Self::Inner | Self::Right), matches!(self, Self::Right | Self::Full)]
    }

    pub fn gives_pairs(self) -> bool {
        !matches!(self, Self::Semi | Self::Anti)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JoinKind {
    /// Both bounds are inclusive: an exclusive one has been moved by 1 ms. An absent one is open.
    Interval {
        lower: Option<Millis>,
        upper: Option<Millis>,
    },
    Window {
        window: Window,
        allowed_lateness: Millis,
    },
    Temporal,
    Regular {
        ttl: Option<Millis>,
    },
    Latest {
        ttl: Option<Millis>,
    },
}

impl JoinKind {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Interval { .. } => "interval",
            Self::Window { .. } => "window",
            Self::Temporal => "temporal",
            Self::Regular { .. } => "regular",
            Self::Latest { .. } => "latest",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Window {
    /// A tumbling window is one whose slide equals its size.
    Sliding {
        size: Millis,
        slide: Millis,
        offset: Millis,
    },
    Session {
        gap: Millis,
    },
}

/// As the manifest stores it.
impl std::fmt::Display for Window {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match *self {
            Self::Session { gap } => write!(f, "session with a gap of {gap}"),
            Self::Sliding { size, slide, offset } => {
                write!(f, "window of {size}")?;
                if slide != size {
                    write!(f, " every {slide}")?;
                }
                if offset == Millis::ZERO { Ok(()) } else { write!(f, " offset by {offset}") }
            }
        }
    }
}
