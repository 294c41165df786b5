//! What nodes tell each other. No result depends on it: it serves status, logs, lookups, requests and alignment.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::member::Member;
use super::owner_requests::OwnerRequest;
use super::report::{NodeReports, Report};
use super::ticker::Ticker;
use super::view::{Page, ScanRequest};
use crate::model::{LogLine, PartitionId, ShardId, Timestamp};

const FORMAT: u8 = 1;
const LISTEN_EVERY: Duration = Duration::from_millis(10);
const REPORT_EVERY: Duration = Duration::from_millis(500);
/// What has not changed is repeated this often. It must be well within the time that a report lasts.
const REPEAT_EVERY: Duration = Duration::from_millis(1400);
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(1);
const MAX_ASKINGS: usize = 15;
const MAX_UNSAID: usize = 256;

/// The watermark of each partition that has unread records.
type Watermarks = BTreeMap<PartitionId, Option<Timestamp>>;

type WorkOutcome = Result<(), String>;

#[derive(Serialize, Deserialize)]
enum GossipMessage {
    /// A [`Report`] as JSON, to which later releases may add.
    Report(String),
    Watermarks(Watermarks),
    ScanRequest(u64, ScanRequest),
    Answer(u64, Page),
    OwnerRequest(u64, OwnerRequest),
    Worked(u64, WorkOutcome),
    /// Log lines as JSON.
    Logged(String),
}

pub(super) struct Gossip {
    pub reports: Mutex<NodeReports>,
    /// A dead router's watermarks stand until its partitions have another, so the rest do not run away.
    watermarks: Mutex<Watermarks>,
    own_watermarks: Mutex<(Watermarks, Ticker)>,
    asked: Mutex<BTreeMap<u64, Sender<GossipMessage>>>,
    /// The latest requests that this node has begun, with their outcomes. One that is repeated is not carried out again.
    begun: Mutex<VecDeque<(u64, Option<WorkOutcome>)>>,
    unsaid: (Sender<GossipMessage>, Receiver<GossipMessage>),
}

impl Default for Gossip {
    fn default() -> Self {
        let (reports, watermarks, asked, begun) = Default::default();
        let own_watermarks = Mutex::new((Watermarks::new(), Ticker::every(REPEAT_EVERY)));
        Self { reports, watermarks, own_watermarks, asked, begun, unsaid: crossbeam_channel::bounded(MAX_UNSAID) }
    }
}

impl Gossip {
    fn say(&self, message: GossipMessage) {
        self.unsaid.0.try_send(message).ok();
    }

    pub fn share_watermarks(&self, watermarks: impl Iterator<Item = (PartitionId, Option<Timestamp>)>) {
        let (watermarks, (last, repeat)) = (watermarks.collect::<Watermarks>(), &mut *self.own_watermarks.lock());
        if repeat.is_due() || watermarks != *last {
            last.clone_from(&watermarks);
            self.say(GossipMessage::Watermarks(watermarks));
        }
    }

    pub fn lowest_watermark_but(&self, own: &BTreeSet<PartitionId>) -> Timestamp {
        let watermarks = self.watermarks.lock();
        watermarks.iter().filter(|(id, _)| !own.contains(id)).filter_map(|(_, at)| *at).min().unwrap_or(Timestamp::MAX)
    }

    pub fn ask(&self, request: &ScanRequest) -> Result<Page> {
        match self.ask_owner(request.shard, |id| GossipMessage::ScanRequest(id, request.clone()))? {
            GossipMessage::Answer(_, page) => Ok(page),
            _ => bail!("a node has answered another question, which is a fault in Mortise"),
        }
    }

    pub fn ask_to_work(&self, request: OwnerRequest) -> Result<WorkOutcome> {
        match self.ask_owner(request.shard, |id| GossipMessage::OwnerRequest(id, request.clone()))? {
            GossipMessage::Worked(_, outcome) => Ok(outcome),
            _ => bail!("a node has answered another question, which is a fault in Mortise"),
        }
    }

    /// With no outcome, the work may be asked for again.
    pub fn worked(&self, id: u64, outcome: Option<WorkOutcome>) {
        let mut begun = self.begun.lock();
        begun.retain(|(known, _)| *known != id);
        if let Some(outcome) = outcome {
            begun.push_front((id, Some(outcome.clone())));
            self.say(GossipMessage::Worked(id, outcome));
        }
    }

    fn ask_owner(&self, shard: ShardId, question: impl Fn(u64) -> GossipMessage) -> Result<GossipMessage> {
        let (id, (reply, answers)) = (fastrand::u64(..), crossbeam_channel::bounded(1));
        self.asked.lock().insert(id, reply);
        let answer = (0..MAX_ASKINGS).find_map(|_| {
            self.say(question(id));
            answers.recv_timeout(ASK_AGAIN_AFTER).ok()
        });
        self.asked.lock().remove(&id);
        answer.with_context(|| format!("no node answers for shard {}, which may be moving; try again", shard.0))
    }

    fn hear(&self, message: GossipMessage, member: &Member) -> Result<()> {
        match message {
            GossipMessage::Report(json) => {
                serde_json::from_str(&json).into_iter().for_each(|one| self.reports.lock().add(one))
            }
            GossipMessage::Logged(json) => {
                let lines = serde_json::from_str::<Vec<LogLine>>(&json).unwrap_or_default().into_iter();
                let others = lines.filter(|line| line.node.as_ref().is_some_and(|node| *node != member.node.name));
                others.for_each(|line| member.node.spec().log.write(line));
            }
            GossipMessage::Watermarks(watermarks) => self.watermarks.lock().extend(watermarks),
            GossipMessage::ScanRequest(id, asked) => {
                asked.answer(member)?.into_iter().for_each(|page| self.say(GossipMessage::Answer(id, page)))
            }
            GossipMessage::OwnerRequest(id, asked) => {
                let mut begun = self.begun.lock();
                match begun.iter().find(|(known, _)| *known == id) {
                    Some((_, outcome)) => {
                        outcome.iter().for_each(|outcome| self.say(GossipMessage::Worked(id, outcome.clone())))
                    }
                    None if asked.begin(id, member)? => begun.push_front((id, None)),
                    None => {}
                }
                begun.truncate(MAX_UNSAID);
            }
            answer @ (GossipMessage::Answer(id, _) | GossipMessage::Worked(id, _)) => {
                self.asked.lock().remove(&id).map(|reply| reply.send(answer));
            }
        }
        Ok(())
    }
}

/// Speaks and listens until the node stops.
pub(super) fn converse(member: &Member) -> Result<()> {
    let (gossip, channel) =
        (&member.gossip, [&[FORMAT][..], &member.term.to_be_bytes(), member.shape_tag.as_bytes()].concat());
    let (mut status_topic, mut report) = (member.node.brokers.status_topic()?, Ticker::every(REPORT_EVERY));
    let (mut last, mut said_at) = (String::new(), Instant::now());
    while member.goes_on() {
        if report.is_due() {
            status_topic.maintain();
            let own = Report::of(member)?;
            let gist = own.gist()?;
            // A node that has just come ends the quiet, and so hears of the others at once.
            if gist != last || said_at.elapsed() >= REPEAT_EVERY || !gossip.reports.lock().is_quiet() {
                gossip.say(GossipMessage::Report(serde_json::to_string(&own)?));
                (last, said_at) = (gist, Instant::now());
            }
        }
        let signed = |line| LogLine { node: Some(member.node.name.clone()), ..line };
        let lines = Vec::from_iter(member.node.logged.try_iter().map(signed));
        if !lines.is_empty() {
            gossip.say(GossipMessage::Logged(serde_json::to_string(&lines)?));
        }
        for message in gossip.unsaid.1.recv_timeout(LISTEN_EVERY).into_iter().chain(gossip.unsaid.1.try_iter()) {
            status_topic.say(&channel, &postcard::to_stdvec(&message)?)?;
        }
        // A node that falls behind the topic's retention listens on from its end.
        let Ok(heard) = status_topic.hear(&channel) else { break };
        for message in heard.iter().filter_map(|bytes| postcard::from_bytes(bytes).ok()) {
            gossip.hear(message, member)?;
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
        let kind = |message: &GossipMessage| match message {
            GossipMessage::Report(json) => format!("report {json}"),
            GossipMessage::Watermarks(watermarks) => {
                format!("watermarks {:?}", Vec::from_iter(watermarks.values().flatten()))
            }
            GossipMessage::ScanRequest(id, request) => format!("question {id} for shard {}", request.shard.0),
            GossipMessage::Answer(id, _) => format!("answer {id}"),
            GossipMessage::OwnerRequest(..) | GossipMessage::Worked(..) | GossipMessage::Logged(_) => {
                "of a later release".to_owned()
            }
        };
        for (bytes, expected) in [
            ("00 027b7d", "report {}"),
            ("01 01 0102 010a", "watermarks [Timestamp(5)]"),
            ("02 07 03 0161 0162 01", "question 7 for shard 3"),
            ("03 07 01 01610162 01", "answer 7"),
        ] {
            let message = postcard::from_bytes(&unhex(bytes)).unwrap();
            assert_eq!((kind(&message), postcard::to_stdvec(&message).unwrap()), (expected.to_owned(), unhex(bytes)));
        }
    }
}
