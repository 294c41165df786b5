//! What nodes tell each other. No result depends on it: it serves status, lookups and alignment.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, Result};
use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::member::Member;
use super::report::{Report, Roster};
use super::ticker::Ticker;
use super::view::{Page, Question};
use crate::model::{PartitionId, Timestamp};

const FORMAT: u8 = 1;
const LISTEN_EVERY: Duration = Duration::from_millis(10);
const REPORT_EVERY: Duration = Duration::from_millis(500);
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(1);
const MOST_ASKINGS: usize = 15;
const MOST_UNSAID: usize = 256;

/// The watermark of each partition that has unread records.
type Fronts = BTreeMap<PartitionId, Option<Timestamp>>;

#[derive(Serialize, Deserialize)]
enum Note {
    /// A [`Report`] as JSON, to which later releases may add.
    Report(String),
    Fronts(Fronts),
    Question(u64, Question),
    Answer(u64, Page),
}

pub(super) struct Gossip {
    pub roster: Mutex<Roster>,
    /// A dead router's fronts stand until its partitions have another, so the rest do not run away.
    fronts: Mutex<Fronts>,
    own_fronts: Mutex<(Fronts, Ticker)>,
    asked: Mutex<BTreeMap<u64, Sender<Page>>>,
    unsaid: (Sender<Note>, Receiver<Note>),
}

impl Default for Gossip {
    fn default() -> Self {
        let (roster, fronts, asked) = Default::default();
        let own_fronts = Mutex::new((Fronts::new(), Ticker::every(REPORT_EVERY)));
        Self { roster, fronts, own_fronts, asked, unsaid: crossbeam_channel::bounded(MOST_UNSAID) }
    }
}

impl Gossip {
    fn say(&self, note: Note) {
        self.unsaid.0.try_send(note).ok();
    }

    pub fn share_fronts(&self, fronts: impl Iterator<Item = (PartitionId, Option<Timestamp>)>) {
        let (fronts, (last, repeat)) = (fronts.collect::<Fronts>(), &mut *self.own_fronts.lock());
        if repeat.is_due() || fronts != *last {
            last.clone_from(&fronts);
            self.say(Note::Fronts(fronts));
        }
    }

    pub fn lowest_front_but(&self, own: &BTreeSet<PartitionId>) -> Timestamp {
        let fronts = self.fronts.lock();
        fronts.iter().filter(|(id, _)| !own.contains(id)).filter_map(|(_, at)| *at).min().unwrap_or(Timestamp::MAX)
    }

    pub fn ask(&self, question: &Question) -> Result<Page> {
        let (id, (reply, answer)) = (fastrand::u64(..), crossbeam_channel::bounded(1));
        self.asked.lock().insert(id, reply);
        let page = (0..MOST_ASKINGS).find_map(|_| {
            self.say(Note::Question(id, question.clone()));
            answer.recv_timeout(ASK_AGAIN_AFTER).ok()
        });
        self.asked.lock().remove(&id);
        page.with_context(|| format!("no node answers for shard {}, which may be moving; try again", question.shard.0))
    }

    fn hear(&self, note: Note, member: &Member) -> Result<()> {
        match note {
            Note::Report(json) => serde_json::from_str(&json).into_iter().for_each(|one| self.roster.lock().add(one)),
            Note::Fronts(fronts) => self.fronts.lock().extend(fronts),
            Note::Question(id, asked) => {
                asked.answer(member)?.into_iter().for_each(|page| self.say(Note::Answer(id, page)))
            }
            Note::Answer(id, page) => drop(self.asked.lock().remove(&id).map(|reply| reply.send(page))),
        }
        Ok(())
    }
}

/// Speaks and listens until the node stops.
pub(super) fn converse(member: &Member) -> Result<()> {
    let (gossip, channel) = (&member.gossip, [&[FORMAT][..], &member.term.to_be_bytes()].concat());
    let (mut bulletin, mut report) = (member.node.brokers.bulletin()?, Ticker::every(REPORT_EVERY));
    while member.goes_on() {
        if report.is_due() {
            bulletin.tend();
            gossip.say(Note::Report(serde_json::to_string(&Report::of(member)?)?));
        }
        for note in gossip.unsaid.1.recv_timeout(LISTEN_EVERY).into_iter().chain(gossip.unsaid.1.try_iter()) {
            bulletin.say(&channel, &postcard::to_stdvec(&note)?)?;
        }
        // A node that falls behind the topic's retention listens on from its end.
        let Ok(heard) = bulletin.hear(&channel) else { break };
        for note in heard.iter().filter_map(|bytes| postcard::from_bytes(bytes).ok()) {
            gossip.hear(note, member)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    use crate::model::wire::unhex;

    /// Nodes of two releases talk to each other during a rolling upgrade.
    #[test]
    fn format_1_is_pinned() {
        let kind = |note: &Note| match note {
            Note::Report(json) => format!("report {json}"),
            Note::Fronts(fronts) => format!("watermarks {:?}", Vec::from_iter(fronts.values().flatten())),
            Note::Question(id, question) => format!("question {id} for shard {}", question.shard.0),
            Note::Answer(id, _) => format!("answer {id}"),
        };
        for (bytes, expected) in [
            ("00 027b7d", "report {}"),
            ("01 01 0102 010a", "watermarks [Timestamp(5)]"),
            ("02 07 03 0161 0162 01", "question 7 for shard 3"),
            ("03 07 01 01610162 01", "answer 7"),
        ] {
            let note = postcard::from_bytes(&unhex(bytes)).unwrap();
            assert_eq!((kind(&note), postcard::to_stdvec(&note).unwrap()), (expected.to_owned(), unhex(bytes)));
        }
    }
}
