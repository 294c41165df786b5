//! The topics of one input: one, a list, or all that match a pattern.

use std::fmt::{self, Display};

use anyhow::Result;
use sha2::{Digest, Sha256};

use super::setting::Setting;
use super::{Pattern, Start, names};
use crate::model::PartitionId;

const MAX_LISTED: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicInput {
    pub topics: Topics,
    pub start: Start,
    pub stop_at_end: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Topics {
    One(String),
    /// Sorted.
    List(Vec<String>),
    /// For a tenant, only among the topics that have one of its prefixes.
    Matching {
        pattern: Pattern,
        prefixes: Option<Vec<String>>,
    },
}

impl Topics {
    /// `setting` is `topic` or `topic-pattern`.
    pub(super) fn read(setting: Setting<'_>) -> Result<Self> {
        if setting.name == "topic-pattern" {
            let prefixes = setting.document.tenant().map(|tenant| tenant.topic_prefixes.clone());
            return Ok(Self::Matching { pattern: Pattern::read(setting)?, prefixes });
        }
        if setting.value.as_array().is_none() {
            return names::topic(setting).map(Self::One);
        }
        let mut listed = setting.items().into_iter().map(names::topic).collect::<Result<Vec<_>>>()?;
        listed.sort();
        if !(1..=MAX_LISTED).contains(&listed.len()) || listed.windows(2).any(|pair| pair[0] == pair[1]) {
            return Err(setting.error(format!("must list 1 to {MAX_LISTED} topics, each once")));
        }
        Ok(Self::List(listed))
    }

    /// Those that are known without asking a broker.
    pub fn named(&self) -> &[String] {
        match self {
            Self::One(topic) => std::slice::from_ref(topic),
            Self::List(topics) => topics,
            Self::Matching { .. } => &[],
        }
    }

    pub fn is_pattern(&self) -> bool {
        matches!(self, Self::Matching { .. })
    }

    pub fn includes(&self, topic: &str) -> bool {
        let Self::Matching { pattern, prefixes } = self else { return self.named().iter().any(|named| named == topic) };
        let is_allowed = prefixes.as_ref().is_none_or(|all| all.iter().any(|prefix| topic.starts_with(prefix)));
        is_allowed && pattern.matches(topic) && !topic.starts_with("__") && !topic.contains(names::INTERNAL)
    }

    /// What is added to the numbers of a topic's partitions. It follows from the name, so no other topic changes it.
    pub fn first_number(&self, topic: &str) -> u32 {
        if matches!(self, Self::One(_)) {
            return 0;
        }
        let digest = Sha256::digest(topic);
        (u32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]]) >> PartitionId::TOPIC_SHIFT)
            << PartitionId::TOPIC_SHIFT
    }
}

/// As the manifest stores it.
impl Display for Topics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::One(topic) => f.write_str(topic),
            Self::List(topics) => write!(f, "[{}]", topics.join(", ")),
            Self::Matching { pattern, .. } => write!(f, "/{}/", pattern.text()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_2_is_pinned() {
        let list = Topics::List(vec!["abc".into(), "d".into()]);
        assert_eq!((list.first_number("abc"), list.to_string()), (0xba78_0000, "[abc, d]".into()));
    }
}
