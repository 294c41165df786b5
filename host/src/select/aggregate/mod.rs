//! `[aggregate]`. A key is one group, or one for each of its open windows.
//!
//! A group without windows replaces its row at every change, and a window emits one row when it ends. What a
//! change stream's row has contributed is kept under its id, so that just that is taken out again.

mod accumulate;
mod layout;

use accumulate::Aggregator;
use layout::{Accumulator, CLOSED, Contribution, END, ENDLESS, ENTRIES, GROUPS, Group, ROWS};

use super::write::{blank_row, cause_of, emit_change, write_row};
use crate::expression::{Context, JsonStyle, Outcome, Rows, Side, Type, Value};
use crate::format::typed::RowReader;
use crate::job::{Aggregate, Plan, Select, Window};
use crate::model::wire::{self, Cursor, Damaged};
use crate::model::{LATE, MAIN, Millis, Record, Row, Subject, TimeDomain, Timer, Timestamp};
use crate::shard::{Call, CallError, CallResult, Merged, Rule};
use crate::state::Direction;

const DELETED_AT_ONCE: usize = 1024;

/// A record's group, and what it adds to that.
type Member = (Vec<Value>, Contribution);

pub struct AggregateRule {
    select: Select,
    aggregate: Aggregate,
    aggregators: Vec<Aggregator>,
    reader: RowReader,
    context: Context,
    takes_changes: bool,
    retracts: bool,
    row_bytes: usize,
    state_version: u32,
}

impl AggregateRule {
    pub fn new(plan: &Plan, select: Select, aggregate: Aggregate) -> Self {
        let (takes_changes, row_bytes) = (plan.inputs[0].format.is_change_stream(), plan.limits.row_bytes);
        let calls = aggregate.grouping.calls.iter().enumerate();
        Self {
            aggregators: calls
                .map(|(position, call)| Aggregator::new(call, position, takes_changes, row_bytes))
                .collect(),
            reader: RowReader::new(&select.from[0], &plan.limits),
            context: Context::new(&plan.time_zone, &plan.limits),
            retracts: plan.retracts(),
            state_version: plan.native_state_version(),
            select,
            aggregate,
            takes_changes,
            row_bytes,
        }
    }

    /// None if the record is a delete, or fails `where`.
    fn member(
        &mut self,
        call: &mut Call<'_>,
        record: &Record<'_>,
        window: Option<(Timestamp, Timestamp)>,
    ) -> Outcome<Option<Member>> {
        let Some(value) = record.value else { return Ok(None) };
        let (side, arrival) =
            (self.reader.side((value, record.extras), record.at, &self.context)?, call.next_sequence());
        let sides = [Some(Side { window: window.or(side.window), ..side })];
        let rows = Rows::new(&sides, &self.context);
        if !rows.pass(self.select.from[0].filter.as_ref())? {
            return Ok(None);
        }
        let by =
            self.aggregate.grouping.by.iter().map(|term| Ok(rows.value(term)?.into_owned())).collect::<Outcome<_>>()?;
        Ok(Some((by, self.aggregators.iter().map(|own| own.contribution(&rows, arrival)).collect::<Outcome<_>>()?)))
    }

    fn load(&self, call: &mut Call<'_>, end: Timestamp) -> CallResult<Group> {
        let stored = call.map_get(GROUPS, &wire::time_bytes(end))?.map(Group::decode).transpose()?;
        Ok(stored.unwrap_or_else(|| {
            let accumulators =
                vec![Accumulator { count: 0, value: Value::Null, place: Vec::new() }; self.aggregators.len()];
            Group { rows: 0, window: (end, end), by: Vec::new(), accumulators, emitted: None }
        }))
    }

    fn apply(
        &self,
        call: &mut Call<'_>,
        end: Timestamp,
        group: &mut Group,
        contribution: &Contribution,
        sign: i64,
    ) -> CallResult {
        group.rows += sign;
        for ((aggregator, own), part) in self.aggregators.iter().zip(&mut group.accumulators).zip(contribution) {
            part.as_ref().map_or(Ok(()), |part| aggregator.apply(call, end, own, part, sign))?;
        }
        Ok(())
    }

    /// The group's row. One that cannot be made is a dead letter, and the group goes on counting.
    fn row(&self, call: &mut Call<'_>, end: Timestamp, group: &Group) -> CallResult<Option<Merged>> {
        let cause = match cause_of(self.make_row(call, end, group))? {
            Ok(row) => return Ok(row),
            Err(cause) => cause,
        };
        let types =
            self.aggregate.grouping.by.iter().enumerate().map(|(at, term)| (format!("by{}", at + 1), term.ty.clone()));
        let by = JsonStyle::default().text(&Value::List(group.by.clone()), &Type::Row(types.collect()));
        call.fail_part(&cause, Subject::Match { key: call.key().to_vec(), rows: vec![Some(by.into_bytes())] })?;
        Ok(None)
    }

    fn make_row(&self, call: &mut Call<'_>, end: Timestamp, group: &Group) -> CallResult<Option<Merged>> {
        let (mut values, mut row) = (group.by.clone(), blank_row(&self.select));
        for (aggregator, own) in self.aggregators.iter().zip(&group.accumulators) {
            values.push(aggregator.result(call, end, own)?);
        }
        let sides = [Some(Side { window: Some(group.window), ..Side::new(&values, call.event_time()) })];
        let rows = Rows::new(&sides, &self.context);
        if !rows.pass(self.aggregate.having.as_ref()).map_err(CallError::Failed)? {
            return Ok(None);
        }
        write_row(&self.select, &rows, self.row_bytes, &mut row).map_err(CallError::Failed)?;
        call.check_row(&Row::new(MAIN, row.key.as_deref().unwrap_or(call.key()), &row.value))?;
        Ok(Some(row))
    }

    fn change_group(&mut self, call: &mut Call<'_>, record: &Record<'_>) -> CallResult {
        let mut group = self.load(call, ENDLESS)?;
        if group.rows > 0 && !self.retracts {
            return self.renew(call);
        }
        // The row's earlier version is gone, whatever is wrong with the new one.
        let member = self
            .member(call, record, None)
            .or_else(|cause| call.fail_part(&cause, Subject::record(record)).map(|()| None))?;
        if self.takes_changes {
            if let Some(old) = call.map_get(ROWS, record.id)?.map(layout::decode_contribution).transpose()? {
                self.apply(call, ENDLESS, &mut group, &old, -1)?;
            }
            match &member {
                Some((_, new)) => call.map_put(ROWS, record.id, &layout::encode_contribution(new), None)?,
                None => call.map_remove(ROWS, record.id)?,
            }
        }
        if let Some((by, new)) = member {
            self.apply(call, ENDLESS, &mut group, &new, 1)?;
            group.by = by;
        }
        let row = if group.rows > 0 { self.row(call, ENDLESS, &group)? } else { None };
        call.set_row_time(Some(record.at));
        let (key, value) = row.map_or((None, None), |row| (row.key, Some(row.value)));
        emit_change(call, key.as_deref(), group.emitted.as_deref(), value.as_deref())?;
        if group.rows == 0 {
            call.map_remove(GROUPS, &wire::time_bytes(ENDLESS))?;
            return Ok(self.aggregate.ttl.map_or(Ok(()), |_| call.cancel_named_timer(END))?);
        }
        let kept = if self.retracts {
            Group { emitted: value, ..group }
        } else {
            Group { by: Vec::new(), accumulators: Vec::new(), ..group }
        };
        call.map_put(GROUPS, &wire::time_bytes(ENDLESS), &kept.encode(), None)?;
        self.renew(call)
    }

    fn renew(&self, call: &mut Call<'_>) -> CallResult {
        Ok(self
            .aggregate
            .ttl
            .map_or(Ok(()), |ttl| call.set_named_timer(END, TimeDomain::ProcessingTime, call.now() + ttl))?)
    }

    /// The last instant of the window that ends there.
    fn due(&self, end: Timestamp) -> Timestamp {
        if self.select.from[0].local_windows {
            self.context.last_instant_of(end - Millis::ONE)
        } else {
            end - Millis::ONE
        }
    }

    fn local(&self, at: Timestamp) -> Timestamp {
        if self.select.from[0].local_windows { self.context.local_millis(at) } else { at }
    }

    /// A record is late only if all its windows have ended.
    fn add_to_windows(
        &mut self,
        call: &mut Call<'_>,
        record: &Record<'_>,
        (size, slide, offset): (Millis, Millis, Millis),
    ) -> CallResult {
        let at = self.local(record.at);
        let mut start = at - Millis((at - offset).0.rem_euclid(slide.0));
        if start + size > at && self.due(start + size) <= call.watermark() {
            return call.forward(LATE, record);
        }
        while start + size > at && self.due(start + size) > call.watermark() {
            let end = start + size;
            self.context.spend(1024).map_err(CallError::Failed)?;
            if let Some((by, contribution)) =
                self.member(call, record, Some((start, end))).map_err(CallError::Failed)?
            {
                let mut group = Group { by, window: (start, end), ..self.load(call, end)? };
                if group.rows == 0 {
                    call.set_timer(TimeDomain::EventTime, self.due(end))?;
                }
                self.apply(call, end, &mut group, &contribution, 1)?;
                call.map_put(GROUPS, &wire::time_bytes(end), &group.encode(), None)?;
            }
            start = start - slide;
        }
        Ok(())
    }

    /// Records come in the order of their times, so sessions never merge. One exactly `gap` after the last still joins it.
    fn add_to_session(&mut self, call: &mut Call<'_>, record: &Record<'_>, gap: Millis) -> CallResult {
        let Some((by, contribution)) = self.member(call, record, None).map_err(CallError::Failed)? else {
            return Ok(());
        };
        let mut group = Group { by, ..self.load(call, ENDLESS)? };
        group.window =
            (if group.rows == 0 { self.local(record.at) } else { group.window.0 }, self.local(record.at + gap));
        self.apply(call, ENDLESS, &mut group, &contribution, 1)?;
        call.map_put(GROUPS, &wire::time_bytes(ENDLESS), &group.encode(), None)?;
        Ok(call.set_named_timer(END, TimeDomain::EventTime, record.at + gap)?)
    }

    fn close(&self, call: &mut Call<'_>, end: Timestamp, at: Timestamp) -> CallResult {
        self.context.begin();
        let group = self.load(call, end)?;
        if let Some(row) = self.row(call, end, &group)? {
            call.set_row_time(Some(at));
            emit_change(call, row.key.as_deref(), None, Some(&row.value))?;
        }
        Ok(call.map_remove(GROUPS, &wire::time_bytes(end))?)
    }

    fn close_windows(&self, call: &mut Call<'_>, at: Timestamp) -> CallResult {
        let mut ends = Vec::new();
        call.map_scan(GROUPS, (&[], None), Direction::Ascending, &mut |end, _| {
            let due = Cursor(end).time().ok().filter(|end| self.due(*end) <= at);
            ends.extend(due);
            due.is_some()
        })?;
        ends.iter().try_for_each(|end| self.close(call, *end, self.due(*end)))?;
        match ends.last().filter(|_| self.aggregators.iter().any(Aggregator::has_entries)) {
            Some(last) => delete_entries(call, *last),
            None => Ok(()),
        }
    }
}

/// Those of the windows up to this one, a page in each call.
fn delete_entries(call: &mut Call<'_>, end: Timestamp) -> CallResult {
    let mut doomed = Vec::new();
    call.map_scan(ENTRIES, (&[], Some(&wire::time_bytes(end + Millis::ONE))), Direction::Ascending, &mut |key, _| {
        doomed.push(key.to_vec());
        doomed.len() < DELETED_AT_ONCE
    })?;
    doomed.iter().try_for_each(|key| call.map_remove(ENTRIES, key))?;
    if doomed.len() == DELETED_AT_ONCE {
        call.put(CLOSED, &wire::time_bytes(end), None)?;
        call.continue_later()?;
    }
    Ok(())
}

impl Rule for AggregateRule {
    fn on_record(&mut self, call: &mut Call<'_>, record: &Record<'_>) -> CallResult {
        self.context.begin();
        match self.aggregate.window {
            None => self.change_group(call, record),
            Some(Window::Sliding { size, slide, offset }) => self.add_to_windows(call, record, (size, slide, offset)),
            Some(Window::Session { gap }) => self.add_to_session(call, record, gap),
        }
    }

    fn on_timer(&mut self, call: &mut Call<'_>, timer: &Timer) -> CallResult {
        match self.aggregate.window {
            Some(Window::Sliding { .. }) => return self.close_windows(call, timer.at),
            Some(Window::Session { .. }) => self.close(call, ENDLESS, timer.at - Millis::ONE)?,
            None => {}
        }
        Ok([GROUPS, ENTRIES, ROWS].into_iter().try_for_each(|map| call.map_clear(map))?)
    }

    fn on_continue(&mut self, call: &mut Call<'_>) -> CallResult {
        let end = Cursor(call.get(CLOSED)?.ok_or(Damaged)?).time()?;
        call.remove(CLOSED)?;
        delete_entries(call, end)
    }

    fn state_version(&self) -> u32 {
        self.state_version
    }

    /// The `ttl` has changed, and counts from now.
    fn migrate(&mut self, call: &mut Call<'_>, _: u32) -> CallResult {
        if self.aggregate.window.is_none() {
            call.cancel_named_timer(END)?;
        }
        self.renew(call)
    }

    fn revisit(&mut self, call: &mut Call<'_>) -> CallResult {
        let group = self.load(call, ENDLESS)?;
        if !self.retracts || self.aggregate.window.is_some() || group.rows == 0 {
            return Ok(());
        }
        self.context.begin();
        let emitted = self.row(call, ENDLESS, &group)?.map(|row| row.value);
        // It is sent even if it is the same, since a later stage may be new.
        emit_change(call, None, group.emitted.as_deref(), None)?;
        emit_change(call, None, None, emitted.as_deref())?;
        Ok(call.map_put(GROUPS, &wire::time_bytes(ENDLESS), &Group { emitted, ..group }.encode(), None)?)
    }

    fn retract(&mut self, call: &mut Call<'_>) -> CallResult {
        let emitted = self.load(call, ENDLESS)?.emitted;
        emit_change(call, None, emitted.as_deref(), None)
    }
}
