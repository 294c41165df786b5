//! Remembers which join key each row of a change stream is under, so that a change that does not
//! name its row's old key still reaches it.

use anyhow::Result;

use super::layout::{self, Lease, Listing, name};
use super::recency::Recency;
use crate::job::{Format, Input, JoinKind, Plan, Selector};
use crate::model::{Millis, Record, TimeDomain, Timestamp};
use crate::state::{Clocks, KeyedState};

const STATE_VERSION: u32 = 1;
/// How many leases one round reviews: several for each record that it can bring.
const REVIEWS: usize = 32 * 1024;

/// The stage between reading and routing. Its state is keyed by input and row id.
pub struct RowDirectory;

impl RowDirectory {
    /// Whether this input's records must pass through [`Self::route`].
    pub fn is_needed(plan: &Plan, input: &Input) -> bool {
        // Any input can keep a whole key alive, and its rows must stay listed for as long.
        lists_rows(plan, input) || renews_keys(plan) && plan.inputs.iter().any(|other| lists_rows(plan, other))
    }

    /// Emits what the record means for each join key: nothing if it is stale, a delete under the row's
    /// old key if it has left that, and the row under its new one. If not `keyed`, it has no new key.
    pub fn route(
        state: &mut KeyedState,
        plan: &Plan,
        record: &Record<'_>,
        keyed: bool,
        emit: &mut dyn FnMut(&Record<'_>),
    ) -> Result<()> {
        let mut stored = Vec::new();
        let mut old_key = None;
        let mut passes = keyed;
        let input = &plan.inputs[record.input.index()];
        if lists_rows(plan, input) {
            let id = if input.id.is_some() { record.id } else { record.key };
            let known = open(state, &layout::listing_key(Some(record.input), id), &mut stored)?;
            let key = Some(record.key).filter(|_| keyed && record.value.is_some());
            if !relist(state, plan, record, known, key)? {
                return state.close();
            }
            state.close()?;
            old_key = known.key.filter(|old| key != Some(old));
            // A delete's own key may be a placeholder for a column that the source left out.
            passes = key.is_some() || keyed && old_key.is_none();
        }
        let left = old_key.map(|key| Record { key, value: None, ..*record });
        for routed in left.iter().chain(passes.then_some(record)) {
            if let Some(ttl) = ttl(plan).filter(|_| renews_keys(plan)) {
                renew_key(state, routed, ttl)?;
            }
            emit(routed);
        }
        Ok(())
    }

    /// Forgets some of the rows that the join has forgotten, and says whether more are due.
    pub fn tend(state: &mut KeyedState, watermark: Timestamp, now: Timestamp) -> Result<bool> {
        for _ in 0..REVIEWS {
            if state.first_wakeup(TimeDomain::EventTime, watermark)?.is_none() {
                return Ok(false);
            }
            state.open_woken(TimeDomain::EventTime, STATE_VERSION)?;
            let due = state.take_due(TimeDomain::EventTime, watermark)?.map(|_| state.key().to_vec());
            state.close()?;
            if let Some(key) = due {
                review(state, &key, watermark, now)?;
            }
        }
        Ok(true)
    }
}

fn lists_rows(plan: &Plan, input: &Input) -> bool {
    let id_holds_key = match (&input.id, &input.key) {
        (None | Some(Selector::WholeRow), _) => true,
        // A tombstone names its whole id, and none of that id's fields.
        (Some(id), key) if input.format == Format::Upsert => id == key,
        (Some(Selector::Fields(id)), Selector::Fields(key)) => key.iter().all(|field| id.contains(field)),
        (Some(id), key) => id == key,
    };
    let heeds_deletes = match plan.join.as_ref().map(|join| join.kind) {
        Some(JoinKind::Interval { .. } | JoinKind::Window { .. }) => false,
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

/// Opens a key and gives its listing, which borrows from `stored`.
fn open<'a>(state: &mut KeyedState, key: &[u8], stored: &'a mut Vec<u8>) -> Result<Listing<'a>> {
    state.open(key, STATE_VERSION)?;
    let Some(found) = state.get(name::LISTING, Clocks::TIMELESS)? else { return Ok(Listing::default()) };
    found.clone_into(stored);
    Ok(layout::decode(stored)?)
}

fn save(state: &mut KeyedState, listing: &Listing<'_>) -> Result<()> {
    let mut encoded = Vec::new();
    layout::encode(listing, &mut encoded);
    state.put(name::LISTING, &encoded, None)
}

/// Lists the open row under `key`, unless the record is stale.
fn relist(
    state: &mut KeyedState,
    plan: &Plan,
    record: &Record<'_>,
    known: Listing<'_>,
    key: Option<&[u8]>,
) -> Result<bool> {
    let mut rank = Vec::new();
    if plan.inputs[record.input.index()].version.is_some() {
        Recency::Version.rank(record, &mut rank)?;
        if !Recency::Version.supersedes(&mut rank, known.rank, record.value.is_none() && known.key.is_some()) {
            return Ok(false);
        }
    }
    if key.is_none() && rank.is_empty() && known.lease.is_none() {
        state.remove(name::LISTING)?;
    } else {
        let lease = ttl(plan).map(|ttl| renew(state, known.lease, record, ttl)).transpose()?;
        save(state, &Listing { key, rank: &rank, lease })?;
    }
    Ok(true)
}

fn renew_key(state: &mut KeyedState, record: &Record<'_>, ttl: Millis) -> Result<()> {
    let known = open(state, &layout::listing_key(None, record.key), &mut Vec::new())?.lease;
    let lease = Some(renew(state, known, record, ttl)?);
    save(state, &Listing { lease, ..Listing::default() })?;
    state.close()
}

fn renew(state: &mut KeyedState, lease: Option<Lease>, record: &Record<'_>, ttl: Millis) -> Result<Lease> {
    if lease.is_none() {
        state.set_timer(TimeDomain::EventTime, record.at + ttl, false)?;
    }
    let renewed = lease.and_then(|lease| lease.renewed).max(Some(record.at));
    Ok(Lease { ttl, renewed, snapshot: record.snapshot || lease.is_some_and(|lease| lease.snapshot) })
}

/// A lease that was renewed gets a whole new term, counted from no earlier than the join counts
/// it. So a listing outlives its row, by a few terms at most.
fn review(state: &mut KeyedState, key: &[u8], watermark: Timestamp, now: Timestamp) -> Result<()> {
    let mut stored = Vec::new();
    let listing = open(state, key, &mut stored)?;
    let mut key_lives = false;
    if let Some(join_key) = listing.key {
        state.close()?;
        key_lives = open(state, &layout::listing_key(None, join_key), &mut Vec::new())?.lease.is_some();
        state.close()?;
        state.open(key, STATE_VERSION)?;
    }
    match listing.lease.filter(|lease| (lease.renewed.is_some() || key_lives) && watermark < Timestamp::MAX) {
        Some(Lease { ttl, renewed, snapshot }) => {
            let start = renewed.max(snapshot.then_some(now)).map_or(watermark, |start| start.max(watermark));
            state.set_timer(TimeDomain::EventTime, start + ttl.max(Millis::ONE), false)?;
            save(state, &Listing { lease: Some(Lease { ttl, renewed: None, snapshot: false }), ..listing })?;
        }
        None => state.remove(name::LISTING)?,
    }
    state.close()
}
