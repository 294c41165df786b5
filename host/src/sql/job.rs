//! A script's join, checked against its sources and its sink.

use super::clock::{Clock, ClockSource};
use super::connector::{self, Source};
use super::relation::{self, Body, Joined, Relation, Scan};
use super::script::{Script, fault_at};
use super::sink::{self, Sink};
use super::table::TableDefinition;
use super::{conditions, join};
use crate::expression::{Checked, Expr, Fault, Part, Type};
use crate::job::{FieldPath, JoinKind, JoinType, check_output_name};

pub struct Job<'a> {
    pub joined: Joined<'a>,
    pub kind: JoinKind,
    pub keys: [Vec<FieldPath>; 2],
    pub names: [String; 2],
    pub sources: [Source; 2],
    pub sink: Sink,
}

impl<'a> Job<'a> {
    pub fn new(script: &'a Script, warnings: &mut Vec<Fault>) -> Checked<Self> {
        let Relation { columns, body: Body::Join(mut joined) } = relation::of(script)? else {
            return Err(Fault::unsupported(0, "a query without a join"));
        };
        let [left, right] = joined.scans.each_ref().map(|scan| connector::source(scan.table, &script.settings));
        let sources = [left?, right?];
        let (kind, keys) = join::plan(&mut joined, script.settings.state_ttl, warnings)?;
        let retracts = retracts(&joined, kind, &sources)?;
        let columns = columns.0.into_iter().map(|column| Ok((column.name, column.value?))).collect::<Checked<_>>()?;
        let sink = match &script.insert {
            Some(insert) => sink::of(script.table(&insert.table)?, insert, columns, retracts)?,
            None => Sink { columns, ..Sink::default() },
        };
        Ok(Self { names: input_names(&joined.scans), joined: *joined, kind, keys, sources, sink })
    }

    /// Whether a row can move between join keys while its key in the sink stays. The first release then used one shard.
    pub fn once_had_one_shard(&self) -> bool {
        let scans = &self.joined.scans;
        let holds_key = |side: usize, fields: &[FieldPath]| self.keys[side].iter().all(|key| fields.contains(key));
        let moves =
            |side: usize| self.sources[side].is_change_stream && !holds_key(side, &primary_key(scans[side].table));
        let sink_key = |side: usize| -> Vec<_> {
            let columns = self.sink.columns.iter().filter(|(name, _)| self.sink.key.contains(name));
            let own = columns.filter(|(_, value)| value.reads().all(|(input, _)| input == side));
            own.filter_map(|(_, value)| conditions::field(value, &scans[side])).collect()
        };
        // A key column of a side that outer rows lack is null in them.
        let is_always_there =
            |side: usize| [JoinType::Inner, [JoinType::Left, JoinType::Right][side]].contains(&self.joined.sides);
        matches!(self.kind, JoinKind::Regular { .. })
            && !self.sink.key.is_empty()
            && (0..2).any(moves)
            && !(0..2).any(|side| is_always_there(side) && holds_key(side, &sink_key(side)))
    }

    /// What `[select]` reads of one input.
    pub fn reads(&self, side: usize) -> impl Iterator<Item = Part> {
        let Joined { scans, on, filters, .. } = &self.joined;
        let all = self.sink.columns.iter().map(|(_, value)| value).chain(on).chain(filters).chain(&scans[side].filters);
        all.flat_map(Expr::reads).filter(move |(input, _)| *input == side).map(|(_, part)| part)
    }

    /// Each input's clock, or none for the time of reading.
    pub fn clocks(&self, time_zone_line: Option<u64>) -> Checked<[Option<&Clock>; 2]> {
        let scans = &self.joined.scans;
        if let Some(line) = time_zone_line.filter(|_| scans.iter().any(depends_on_zone)) {
            return Err(Fault::new(
                line,
                "TIMESTAMP_LTZ and computed times are always in UTC; remove this setting, or set it to 'UTC'",
            ));
        }
        let declared = scans.each_ref().map(|scan| scan.clock.as_ref());
        if !matches!(self.kind, JoinKind::Regular { ttl: Some(_) }) {
            return Ok(declared);
        }
        // Flink's TTL runs on the wall clock, and a job's on its inputs' time.
        let is_event_time = |side: usize| declared[side].is_some_and(|clock| clock.source != ClockSource::Reading);
        let needed =
            (0..2).find(|&side| is_event_time(side) && self.reads(side).any(|part| !matches!(part, Part::Column(_))));
        match needed {
            None => Ok([None; 2]),
            Some(side) if is_event_time(1 - side) => Ok(declared),
            Some(side) => Err(fault_at(
                &scans[1 - side].table.name,
                "the state's TTL runs on event time here, so this table needs a WATERMARK too",
            )),
        }
    }

    /// Whether results wait for a processing time that no record may come to announce.
    pub fn follows_clock(&self, clock: Option<&Clock>) -> bool {
        !matches!(self.kind, JoinKind::Regular { .. })
            && clock.is_some_and(|clock| clock.source == ClockSource::Reading)
    }
}

/// Whether the join may withdraw rows. Refuses a change stream where it cannot.
fn retracts(joined: &Joined<'_>, kind: JoinKind, sources: &[Source; 2]) -> Checked<bool> {
    let changing = sources.iter().position(|source| source.is_change_stream);
    match (kind, changing) {
        (JoinKind::Regular { .. }, _) => Ok(joined.sides != JoinType::Inner || changing.is_some()),
        (_, None) | (JoinKind::Temporal, Some(1)) => Ok(false),
        (_, Some(side)) => {
            let (name, kind) = (&joined.scans[side].table.name.value, kind.name());
            let problem = format!("`{name}` has updates and deletes, which this {kind} join cannot take");
            Err(Fault::new(joined.line, format!("{problem}; use a regular join")))
        }
    }
}

pub fn primary_key(table: &TableDefinition) -> Vec<FieldPath> {
    table.primary_key.iter().map(|name| vec![name.clone()]).collect()
}

fn depends_on_zone(scan: &Scan<'_>) -> bool {
    let is_converted = |clock: &Clock| !matches!(clock.source, ClockSource::Field { unit: None, .. });
    scan.clock.as_ref().is_some_and(is_converted)
        || scan.table.fields().any(|(.., ty)| matches!(ty, Type::Timestamp { zoned: true, .. }))
}

/// The tables' names, unless they cannot both name an input.
fn input_names(scans: &[Scan<'_>; 2]) -> [String; 2] {
    let names = scans.each_ref().map(|scan| scan.table.name.value.clone());
    if names[0] != names[1] && names.iter().all(|name| check_output_name(name).is_ok()) {
        return names;
    }
    ["first", "second"].map(str::to_owned)
}
