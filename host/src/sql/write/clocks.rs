//! Which time each table's records get. A job has one watermark, so this is decided for all its stages at once.

use toml_edit::{Table as Toml, value};

use super::fields;
use crate::expression::{Checked, Fault, Part};
use crate::job::JoinKind;
use crate::model::Millis;
use crate::sql::plan::{Clock, ClockSource, Input, Join, Operator, Origin, Stage};
use crate::sql::read::{Settings, TableDefinition, fault_at};

/// With processing time, how long after a quiet moment time goes on by the clock.
const CLOCK_GRACE: Millis = Millis(1000);
/// An hour more than any zone's clocks are ahead of UTC.
const LOCAL_FUTURE: Millis = Millis(15 * 3_600_000);

/// What is asked of a table's time.
#[derive(Clone, Copy, Default)]
struct Needs {
    /// A stage waits for it as event time, or as processing time.
    event: bool,
    processing: bool,
    /// A join's rows expire by it.
    expiry: bool,
    /// An expression reads it.
    is_read: bool,
}

pub struct TableClock<'a> {
    pub table: &'a TableDefinition,
    /// None for the time of reading.
    pub clock: Option<Clock>,
    needs: Needs,
}

pub struct Clocks<'a> {
    /// In the order of their first use.
    pub tables: Vec<TableClock<'a>>,
    has_event_time: bool,
    /// Results wait for a processing time that no record may come to announce.
    pub follows_clock: bool,
}

impl<'a> Clocks<'a> {
    pub fn of<'s>(roots: impl Iterator<Item = &'s Stage<'a>>) -> Checked<Self>
    where
        'a: 's,
    {
        let mut clocks = Self { tables: Vec::new(), has_event_time: false, follows_clock: false };
        roots.for_each(|root| clocks.visit(root, Needs::default()));
        let any = |wanted: fn(&TableClock<'_>) -> bool| clocks.tables.iter().any(wanted);
        let (has_event_time, follows_clock) =
            (any(|own| own.needs.event && own.has_watermark()), any(|own| own.needs.processing));
        if has_event_time && follows_clock {
            return Err(Fault::new(
                0,
                "a job has one clock, so its windows and interval joins cannot mix PROCTIME() with event time; use two scripts",
            ));
        }
        // Flink's TTL runs on the wall clock, and a job's on its inputs' time.
        let expires_by_events =
            has_event_time || !follows_clock && any(|own| own.needs.expiry && own.needs.is_read && own.clock.is_some());
        for own in &mut clocks.tables {
            if own.needs.expiry && expires_by_events && own.clock.is_none() {
                return Err(fault_at(
                    &own.table.name,
                    "the state's TTL runs on event time here, so this table needs a WATERMARK too",
                ));
            }
            own.clock.take_if(|_| own.needs.processing || own.needs.expiry && !expires_by_events);
        }
        Ok(Self { has_event_time, follows_clock, ..clocks })
    }

    /// `later` is what the stages after this one ask.
    fn visit(&mut self, stage: &Stage<'a>, later: Needs) {
        let (waits, expires) = match &stage.operator {
            Operator::Join(Join { kind: JoinKind::Regular { ttl }, .. }) => (false, ttl.is_some()),
            Operator::Aggregate(own) => {
                (own.window.is_some() || own.keep.as_ref().is_some_and(|keep| keep.is_sorted), false)
            }
            Operator::Select(_) => (false, false),
            Operator::Join(_) | Operator::Rule(_) => (true, false),
        };
        for (position, input) in stage.inputs.iter().enumerate() {
            let is_processing = input.time.as_ref().is_some_and(|(_, time)| time.is_processing);
            let needs = Needs {
                event: later.event || waits && !is_processing,
                processing: later.processing || waits && is_processing,
                expiry: later.expiry || expires,
                is_read: later.is_read
                    || stage.reads(position).any(|part| part == Part::Rowtime || part.is_of_window() && !is_processing),
            };
            match &input.origin {
                Origin::Stage(producer) => self.visit(producer, needs),
                Origin::Table(scan) => {
                    let is_known = self.tables.iter().any(|own| std::ptr::eq(own.table, scan.table));
                    self.tables.extend((!is_known).then(|| TableClock {
                        table: scan.table,
                        clock: scan.clock.clone(),
                        needs,
                    }));
                    for own in self
                        .tables
                        .iter_mut()
                        .filter(|own| std::ptr::eq(own.table, scan.table))
                        .map(|own| &mut own.needs)
                    {
                        (own.event, own.processing) = (own.event || needs.event, own.processing || needs.processing);
                        (own.expiry, own.is_read) = (own.expiry || needs.expiry, own.is_read || needs.is_read);
                    }
                }
            }
        }
    }

    pub fn position(&self, table: &TableDefinition) -> usize {
        self.tables.iter().position(|own| std::ptr::eq(own.table, table)).expect("every stage was visited")
    }

    /// Whether the time of the input's records is that of their reading.
    pub fn is_reading_time(&self, input: &Input<'_>) -> bool {
        match input.scan() {
            Some(scan) => self.tables[self.position(scan.table)].clock.is_none(),
            None => self.follows_clock && !input.changes(),
        }
    }

    /// Sets an `[[input]]`'s options for time, but for a `timestamp-expression`.
    pub fn write(&self, position: usize, settings: &Settings, input: &mut Toml) {
        let own = &self.tables[position];
        match own.clock.as_ref().map(|clock| &clock.source) {
            Some(ClockSource::Field { name, unit }) => {
                input["timestamp"] = fields(&[vec![name.clone()]]);
                input.extend(unit.map(|unit| ("timestamp-unit", unit)));
            }
            None => input["timestamp"] = value("@read"),
            Some(ClockSource::Message | ClockSource::Computed) => {}
        }
        let is_local =
            own.clock.as_ref().is_some_and(|clock| !clock.value.ty.is_zoned()) && settings.time_zone.is_some();
        if is_local && !input.contains_key("file") {
            input["max-future"] = value(LOCAL_FUTURE.to_string());
        }
        let is_awaited = own.needs.expiry || own.needs.processing || own.needs.event && own.has_watermark();
        if !is_awaited && (self.has_event_time || self.follows_clock) {
            input["watermark"] = value(false);
            input.remove("idle-after");
        } else if self.follows_clock {
            input.extend(["out-of-order", "idle-after"].map(|option| (option, CLOCK_GRACE.to_string())));
        } else {
            input.extend(
                own.clock
                    .as_ref()
                    .and_then(|clock| clock.out_of_order)
                    .map(|delay| ("out-of-order", delay.to_string())),
            );
        }
    }
}

impl TableClock<'_> {
    fn has_watermark(&self) -> bool {
        self.clock.as_ref().is_some_and(|clock| clock.out_of_order.is_some())
    }
}
