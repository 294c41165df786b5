//! Remembers which join key each row of a change stream is under, so that a change that does not
//! name its row's old key still reaches it.

use anyhow::Result;

mod stage;

pub use stage::DirectoryRule;

use super::layout::{self, DirectoryEntry, Retention, name};
use super::recency::Recency;
use crate::job::{Format, Input, JoinKind, Plan, Selector};
use crate::model::{Marks, Millis, Record, TimeDomain, Timestamp};
use crate::shard::{Completed, Settings, complete_large_columns};
use crate::state::{Clocks, KeyedState};

const STATE_VERSION: u32 = 1;
/// How many retentions one round reviews: several for each record that it can bring.
const REVIEWS: usize = 32 * 1024;

/// Nothing for a stale record.
#[derive(Default)]
pub struct Routed {
    /// The join key that the row has left.
    old_key: Option<Vec<u8>>,
    passes: bool,
    completed: Option<Completed>,
    pub is_stale: bool,
    /// It is a delete, and no row was known for it.
    pub is_unmatched: bool,
}

impl Routed {
    /// A delete under the row's old key if it has left that, and then the record itself.
    pub fn records<'a>(&'a self, record: &Record<'a>) -> impl Iterator<Item = Record<'a>> {
        let record = self.completed.as_ref().map_or(*record, |completed| completed.applied_to(record));
        let delete = self.old_key.as_deref().map(|key| Record { key, value: None, ..record });
        delete.into_iter().chain(self.passes.then_some(record))
    }
}

/// The step between reading and routing. Its state is keyed by input and row id.
pub struct RowDirectory;

impl RowDirectory {
    /// Whether this input's records must pass through [`Self::route`].
    pub fn is_needed(plan: &Plan, input: &Input) -> bool {
        // Any input can keep a whole key alive, and its rows must stay listed for as long.
        lists_rows(plan, input) || renews_keys(plan) && plan.inputs.iter().any(|other| lists_rows(plan, other))
    }

    /// Whether a stage that is the directory needs this input's records. It keeps no key alive.
    pub fn lists(plan: &Plan, input: &Input) -> bool {
        lists_rows(plan, input)
    }

    /// What the record means for each join key. If it is not `keyed`, it has no new key.
    pub fn route(state: &mut KeyedState, plan: &Plan, record: &Record<'_>, keyed: bool) -> Result<Routed> {
        let mut stored = Vec::new();
        let mut old_key = None;
        let (mut passes, mut completed) = (keyed, None);
        let input = &plan.inputs[record.input.index()];
        if lists_rows(plan, input) {
            let id = if input.id.is_some() { record.id } else { record.key };
            let known = open(state, &layout::directory_key(Some(record.input), id), &mut stored)?;
            let key = Some(record.key).filter(|_| keyed && record.value.is_some());
            if !relist(state, plan, record, known, key)? {
                return state.close().map(|()| Routed { is_stale: true, ..Routed::default() });
            }
            if Marks::of(record.extras).has(Marks::LARGE) {
                completed =
                    Some(complete_large_columns(state, &[], record, Settings::of(plan).row_ttl, Timestamp::now())?);
            }
            state.close()?;
            old_key = known.key.filter(|old| key != Some(old));
            // A delete's own key may be a placeholder for a column that the source left out.
            passes = key.is_some() || keyed && old_key.is_none();
        }
        let is_unmatched = !passes && old_key.is_none() && Marks::of(record.extras).has(Marks::TOMBSTONE);
        let routed = Routed { old_key: old_key.map(Vec::from), passes, completed, is_stale: false, is_unmatched };
        if let Some(ttl) = ttl(plan).filter(|_| renews_keys(plan)) {
            routed.records(record).try_for_each(|record| renew_key(state, &record, ttl))?;
        }
        Ok(routed)
    }

    /// Forgets some of the rows that the join has forgotten, and says whether more are due.
    pub fn maintain(state: &mut KeyedState, plan: &Plan, watermark: Timestamp, now: Timestamp) -> Result<bool> {
        for _ in 0..REVIEWS {
            if state.first_indexed(TimeDomain::EventTime, watermark)?.is_none() {
                return Ok(false);
            }
            state.open_first_indexed(TimeDomain::EventTime, STATE_VERSION)?;
            let due = state.take_due(TimeDomain::EventTime, watermark)?.map(|_| state.key().to_vec());
            state.close()?;
            if let Some(key) = due {
                review(state, &key, ttl(plan), watermark, now)?;
            }
        }
        Ok(true)
    }
}

fn lists_rows(plan: &Plan, input: &Input) -> bool {
    let id_holds_key = match (&input.id, &input.key) {
        (_, Selector::Computed(_)) => false,
        (_, Selector::Natural) => true,
        (None | Some(Selector::WholeRow), _) => true,
        // A tombstone names its whole id, and none of that id's fields.
        (Some(id), key) if input.format == Format::Upsert => id == key,
        (Some(Selector::Fields(id)), Selector::Fields(key)) => key.iter().all(|field| id.contains(field)),
        (Some(id), key) => id == key,
    };
    let heeds_deletes = match plan.join.as_ref().map(|join| join.kind) {
        Some(JoinKind::Interval { .. } | JoinKind::Window { .. }) => input.changes_rows,
        Some(JoinKind::Temporal) => input.name != plan.inputs[0].name,
        Some(JoinKind::Regular { .. } | JoinKind::Latest { .. }) | None => true,
    };
    // A join drops stale versions itself.
    let drops_stale = plan.join.is_none() && input.version.is_some();
    input.format.is_change_stream() && heeds_deletes && (!id_holds_key || drops_stale)
}

fn ttl(plan: &Plan) -> Option<Millis> {
    match plan.join.as_ref()?.kind {
        JoinKind::Regular { ttl } | JoinKind::Latest { ttl } => ttl,
        _ => None,
    }
}

fn renews_keys(plan: &Plan) -> bool {
    plan.join.as_ref().is_some_and(|join| matches!(join.kind, JoinKind::Latest { ttl: Some(_) }))
}

/// Opens a key and gives its entry, which borrows from `stored`.
fn open<'a>(state: &mut KeyedState, key: &[u8], stored: &'a mut Vec<u8>) -> Result<DirectoryEntry<'a>> {
    state.open(key, STATE_VERSION)?;
    let Some(found) = state.get(name::DIRECTORY_ENTRY, Clocks::TIMELESS)? else { return Ok(DirectoryEntry::default()) };
    found.clone_into(stored);
    Ok(layout::decode(stored)?)
}

fn save(state: &mut KeyedState, entry: &DirectoryEntry<'_>) -> Result<()> {
    let mut encoded = Vec::new();
    layout::encode(entry, &mut encoded);
    state.put(name::DIRECTORY_ENTRY, &encoded, None)
}

/// Lists the open row under `key`, unless the record is stale.
fn relist(
    state: &mut KeyedState,
    plan: &Plan,
    record: &Record<'_>,
    known: DirectoryEntry<'_>,
    key: Option<&[u8]>,
) -> Result<bool> {
    let mut rank = Vec::new();
    if plan.inputs[record.input.index()].version.is_some() {
        Recency::Version.rank(record, &mut rank)?;
        if !Recency::Version.supersedes(&mut rank, known.rank, record.value.is_none() && known.key.is_some()) {
            return Ok(false);
        }
    }
    if key.is_none() && rank.is_empty() && known.retention.is_none() {
        state.remove(name::DIRECTORY_ENTRY)?;
    } else {
        let retention = ttl(plan).map(|ttl| renew(state, known.retention, record, ttl)).transpose()?;
        save(state, &DirectoryEntry { key, rank: &rank, retention })?;
    }
    Ok(true)
}

fn renew_key(state: &mut KeyedState, record: &Record<'_>, ttl: Millis) -> Result<()> {
    let known = open(state, &layout::directory_key(None, record.key), &mut Vec::new())?.retention;
    let retention = Some(renew(state, known, record, ttl)?);
    save(state, &DirectoryEntry { retention, ..DirectoryEntry::default() })?;
    state.close()
}

fn renew(state: &mut KeyedState, retention: Option<Retention>, record: &Record<'_>, ttl: Millis) -> Result<Retention> {
    if retention.is_none() {
        state.set_timer(TimeDomain::EventTime, record.at + ttl, false)?;
    }
    let renewed = retention.and_then(|retention| retention.renewed).max(Some(record.at));
    Ok(Retention { ttl, renewed, snapshot: record.snapshot || retention.is_some_and(|retention| retention.snapshot) })
}

/// A retention that was renewed gets a whole new term, counted from no earlier than the join counts
/// it. So an entry outlives its row, by a few terms at most. One from before the `ttl` grew gets a new term too.
fn review(state: &mut KeyedState, key: &[u8], ttl: Option<Millis>, watermark: Timestamp, now: Timestamp) -> Result<()> {
    let mut stored = Vec::new();
    let entry = open(state, key, &mut stored)?;
    let mut key_lives = false;
    if let Some(join_key) = entry.key {
        state.close()?;
        key_lives = open(state, &layout::directory_key(None, join_key), &mut Vec::new())?.retention.is_some();
        state.close()?;
        state.open(key, STATE_VERSION)?;
    }
    let goes_on =
        |own: &Retention| (own.renewed.is_some() || key_lives || Some(own.ttl) < ttl) && watermark < Timestamp::MAX;
    match (entry.retention.filter(goes_on), ttl) {
        (_, None) if entry.key.is_some() || !entry.rank.is_empty() => {
            save(state, &DirectoryEntry { retention: None, ..entry })?
        }
        (Some(Retention { renewed, snapshot, .. }), Some(ttl)) => {
            let start = renewed.max(snapshot.then_some(now)).map_or(watermark, |start| start.max(watermark));
            state.set_timer(TimeDomain::EventTime, start + ttl.max(Millis::ONE), false)?;
            save(
                state,
                &DirectoryEntry { retention: Some(Retention { ttl, renewed: None, snapshot: false }), ..entry },
            )?;
        }
        _ => state.remove(name::DIRECTORY_ENTRY)?,
    }
    state.close()
}
