//! Writes a script's join as a job file.

use std::collections::BTreeSet;

use toml_edit::{Array, ArrayOfTables, DocumentMut, Item, Table as Toml, value};

use super::clock::{Clock, ClockSource};
use super::connector::{self, Source};
use super::relation::{self, Body, Joined, Relation, Scan};
use super::script::{Script, fault_at};
use super::sink::{self, Sink};
use super::spell::Speller;
use super::table::Table;
use super::{conditions, join, kafka};
use crate::expression::{Checked, Expr, Fault, Part, Type};
use crate::job::{self, FieldPath, JoinKind, JoinType, Window};
use crate::model::Millis;

/// With processing time, how long after a quiet moment time goes on by the clock.
const CLOCK_GRACE: Millis = Millis(1000);

struct Job<'a> {
    joined: Joined<'a>,
    kind: JoinKind,
    keys: [Vec<FieldPath>; 2],
    names: [String; 2],
    sources: [Source; 2],
    sink: Sink,
}

pub fn write(script: &Script, script_name: &str, warnings: &mut Vec<Fault>) -> Checked<String> {
    let job = Job::new(script, warnings)?;
    let clocks = job.clocks(script.settings.time_zone_line)?;
    let mut tables: Vec<_> = job.joined.scans.iter().map(|scan| scan.table).collect();
    let mut file = DocumentMut::new();
    file["name"] = value(kafka::job_name(&tables, script.settings.name.as_deref(), script_name, warnings));
    if job.sources.iter().any(|source| source.is_bounded) {
        file["on-end"] = value("flush");
    }
    if (0..2).any(|side| job.follows_clock(clocks[side])) {
        file["advance-when-idle"] = value(true);
    }
    if job.races_across_shards() {
        let problem = "a row can move between join keys while its key in the sink stays, so the job runs on one core";
        warnings.push(Fault::new(
            job.joined.line,
            format!("{problem}; to use more, add the join key to the sink's PRIMARY KEY"),
        ));
        file["shards"] = value(1);
    }
    tables.extend(script.insert.as_ref().map(|insert| script.table(&insert.table)).transpose()?);
    file["kafka"] = section(kafka::properties(&tables, warnings)?.into_iter().map(|(name, text)| (name, value(text))));
    file["input"] = Item::ArrayOfTables((0..2).map(|side| job.input(side, clocks[side])).collect());
    file["join"] = job.join();
    file["select"] = job.select();
    file["output"] = Item::ArrayOfTables(ArrayOfTables::from_iter(job.sink.output));
    Ok(file.to_string())
}

impl<'a> Job<'a> {
    fn new(script: &'a Script, warnings: &mut Vec<Fault>) -> Checked<Self> {
        let Relation { columns, body: Body::Join(mut joined) } = relation::of(script)? else {
            return Err(Fault::unsupported(0, "a query without a join"));
        };
        let [left, right] = joined.scans.each_ref().map(|scan| connector::source(scan.table, &script.settings));
        let sources = [left?, right?];
        let (kind, keys) = join::plan(&mut joined, script.settings.state_ttl, warnings)?;
        let is_regular = matches!(kind, JoinKind::Regular { .. });
        let takes_changes = |side| is_regular || (kind == JoinKind::Temporal && side == 1);
        if let Some(side) = (0..2).find(|&side| sources[side].is_change_stream && !takes_changes(side)) {
            let name = &joined.scans[side].table.name.value;
            return Err(Fault::new(
                joined.line,
                format!(
                    "`{name}` has updates and deletes, which this {} join cannot take; use a regular join",
                    kind.name()
                ),
            ));
        }
        let retracts =
            is_regular && (joined.sides != JoinType::Inner || sources.iter().any(|source| source.is_change_stream));
        let columns =
            columns.0.into_iter().map(|column| Ok((column.name, column.value?))).collect::<Checked<Vec<_>>>()?;
        let sink = match &script.insert {
            Some(insert) => sink::of(
                script.table(&insert.table)?,
                insert,
                columns.into_iter().map(|(_, value)| value).collect(),
                retracts,
            )?,
            None => Sink { columns, ..Sink::default() },
        };
        Ok(Self { names: input_names(&joined.scans), joined: *joined, kind, keys, sources, sink })
    }

    /// Whether one shard could retract a sink's key after another has written that key's new row.
    fn races_across_shards(&self) -> bool {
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
    fn reads(&self, side: usize) -> impl Iterator<Item = Part> {
        let Joined { scans, on, filters, .. } = &self.joined;
        let all = self.sink.columns.iter().map(|(_, value)| value).chain(on).chain(filters).chain(&scans[side].filters);
        all.flat_map(Expr::reads).filter(move |(input, _)| *input == side).map(|(_, part)| part)
    }

    /// Each input's clock, or none for the time of reading.
    fn clocks(&self, time_zone_line: Option<u64>) -> Checked<[Option<&Clock>; 2]> {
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
    fn follows_clock(&self, clock: Option<&Clock>) -> bool {
        !matches!(self.kind, JoinKind::Regular { .. })
            && clock.is_some_and(|clock| clock.source == ClockSource::Reading)
    }

    fn input(&self, side: usize, clock: Option<&Clock>) -> Toml {
        let (source, table) = (&self.sources[side], self.joined.scans[side].table);
        let mut input = Toml::new();
        input["name"] = value(&self.names[side]);
        input.extend(source.input.clone());
        input["key"] = fields(&self.keys[side]);
        let id = primary_key(table);
        if source.is_change_stream && !id.is_empty() && self.kind != JoinKind::Temporal {
            input["id"] = fields(&id);
        }
        // In SQL a null key is no fault: it just matches nothing.
        input["keep-keyless"] = value(true);
        match clock.map_or(&ClockSource::Reading, |clock| &clock.source) {
            ClockSource::Field { name, unit } => {
                input["timestamp"] = fields(&[vec![name.clone()]]);
                input.extend(unit.map(|unit| ("timestamp-unit", unit)));
            }
            ClockSource::Reading => input["timestamp"] = value("@read"),
            ClockSource::Message => {}
        }
        input.extend(clock.and_then(|clock| clock.out_of_order).map(|delay| ("out-of-order", delay.to_string())));
        if self.follows_clock(clock) {
            input.extend(["out-of-order", "idle-after"].map(|option| (option, CLOCK_GRACE.to_string())));
        }
        input
    }

    fn join(&self) -> Item {
        let sides = format!("{:?}", self.joined.sides).to_lowercase();
        let mut options = vec![("kind", self.kind.name().to_owned()), ("type", sides)];
        let lengths = match self.kind {
            JoinKind::Interval { lower, upper } => vec![("lower", lower), ("upper", upper)],
            JoinKind::Window { window: Window::Sliding { size, slide, offset }, .. } => {
                options.push(("window", if slide == size { "tumbling" } else { "sliding" }.to_owned()));
                vec![
                    ("size", Some(size)),
                    ("slide", (slide != size).then_some(slide)),
                    ("offset", (offset != Millis::ZERO).then_some(offset)),
                ]
            }
            JoinKind::Regular { ttl } => vec![("ttl", ttl)],
            _ => Vec::new(),
        };
        options.extend(lengths.into_iter().filter_map(|(name, length)| Some((name, length?.to_string()))));
        section(options.into_iter().map(|(name, text)| (name, value(text))))
    }

    fn select(&self) -> Item {
        let (speller, sink) = (Speller { inputs: &self.names, scans: &self.joined.scans }, &self.sink);
        let key = (!sink.key.is_empty()).then(|| Array::from_iter(&sink.key));
        section([
            ("on", optional(speller.all(&self.joined.on))),
            ("where", optional(speller.all(&self.joined.filters))),
            ("key", optional(key)),
            ("timestamp-format", optional(sink.iso_timestamps.then_some("iso-8601"))),
            ("plain-decimals", optional(sink.plain_decimals.then_some(true))),
            ("columns", section(sink.columns.iter().map(|(name, expr)| (name.as_str(), value(speller.spell(expr)))))),
            ("from", section((0..2).map(|side| (self.names[side].as_str(), self.select_from(side, &speller))))),
        ])
    }

    fn select_from(&self, side: usize, speller: &Speller<'_>) -> Item {
        let scan = &self.joined.scans[side];
        let read: BTreeSet<_> =
            self.reads(side).filter_map(|part| if let Part::Column(at) = part { Some(at) } else { None }).collect();
        let types = scan.table.fields().filter(|(position, ..)| read.contains(position));
        let own_windows = scan.windows.filter(|_| !matches!(self.kind, JoinKind::Window { .. }));
        section([
            ("where", optional(speller.all(&scan.filters))),
            ("tumble", optional(own_windows.map(|windows| windows.size.to_string()))),
            ("tumble-offset", optional(own_windows.map(|windows| windows.offset.to_string()))),
            ("ignore-parse-errors", optional(self.sources[side].ignores_parse_errors.then_some(true))),
            ("types", section(types.map(|(_, name, ty)| (name, value(ty.to_string()))))),
        ])
    }
}

fn primary_key(table: &Table) -> Vec<FieldPath> {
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
    if names[0] != names[1] && names.iter().all(|name| job::check_output_name(name).is_ok()) {
        return names;
    }
    ["first", "second"].map(str::to_owned)
}

fn fields(paths: &[FieldPath]) -> Item {
    let escape = |name: &String| name.replace('\\', "\\\\").replace('.', "\\.").replace('@', "\\@");
    let spell = |path: &FieldPath| path.iter().map(escape).collect::<Vec<_>>().join(".");
    if let [only] = paths { value(spell(only)) } else { value(Array::from_iter(paths.iter().map(spell))) }
}

fn optional(given: Option<impl Into<toml_edit::Value>>) -> Item {
    given.map_or(Item::None, value)
}

/// A table whose header is left out if it has no options of its own.
fn section(options: impl IntoIterator<Item = (impl AsRef<str>, Item)>) -> Item {
    let mut table = Toml::new();
    table.set_implicit(true);
    for (name, item) in options {
        table.insert(name.as_ref(), item);
    }
    Item::Table(table)
}
