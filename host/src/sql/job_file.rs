//! Writes a script's join as a job file.

use std::collections::BTreeSet;

use toml_edit::{Array, ArrayOfTables, DocumentMut, Item, Table as Toml, value};

use super::clock::{Clock, ClockSource};
use super::expr_writer::ExprWriter;
use super::job::{Job, primary_key};
use super::kafka;
use super::script::Script;
use crate::expression::{Checked, Fault, Part};
use crate::job::{FieldPath, JoinKind, Window};
use crate::model::Millis;

/// With processing time, how long after a quiet moment time goes on by the clock.
const CLOCK_GRACE: Millis = Millis(1000);

/// Also says whether the first release ran the script on one shard.
pub fn write(script: &Script, script_name: &str, warnings: &mut Vec<Fault>) -> Checked<(String, bool)> {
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
    let had_one_shard = job.once_had_one_shard();
    tables.extend(script.insert.as_ref().map(|insert| script.table(&insert.table)).transpose()?);
    file["kafka"] = section(kafka::properties(&tables, warnings)?.into_iter().map(|(name, text)| (name, value(text))));
    file["input"] = Item::ArrayOfTables((0..2).map(|side| job.input(side, clocks[side])).collect());
    file["join"] = job.join();
    file["select"] = job.select();
    file["output"] = Item::ArrayOfTables(ArrayOfTables::from_iter(job.sink.output));
    Ok((file.to_string(), had_one_shard))
}

impl Job<'_> {
    fn input(&self, side: usize, clock: Option<&Clock>) -> Toml {
        let (source, table) = (&self.sources[side], self.joined.scans[side].table);
        let mut input = Toml::new();
        input["name"] = value(&self.names[side]);
        input.extend(source.input.clone());
        input["key"] = fields(&self.keys[side]);
        let id = primary_key(table);
        if source.is_change_stream && self.kind != JoinKind::Temporal {
            if !id.is_empty() {
                input["id"] = fields(&id);
            } else if !source.has_row_keys {
                input["id"] = value("@row");
            }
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
        let (writer, sink) = (ExprWriter { inputs: &self.names, scans: &self.joined.scans }, &self.sink);
        let key = (!sink.key.is_empty()).then(|| Array::from_iter(&sink.key));
        section([
            ("on", optional(writer.all(&self.joined.on))),
            ("where", optional(writer.all(&self.joined.filters))),
            ("key", optional(key)),
            ("timestamp-format", optional(sink.iso_timestamps.then_some("iso-8601"))),
            ("plain-decimals", optional(sink.plain_decimals.then_some(true))),
            ("columns", section(sink.columns.iter().map(|(name, expr)| (name.as_str(), value(writer.encode(expr)))))),
            ("from", section((0..2).map(|side| (self.names[side].as_str(), self.select_from(side, &writer))))),
        ])
    }

    fn select_from(&self, side: usize, writer: &ExprWriter<'_>) -> Item {
        let scan = &self.joined.scans[side];
        let read: BTreeSet<_> =
            self.reads(side).filter_map(|part| if let Part::Column(at) = part { Some(at) } else { None }).collect();
        let is_key = |name: &str| self.keys[side].iter().any(|path| path[0] == name);
        let types = scan.table.fields().filter(|(position, name, _)| read.contains(position) || is_key(name));
        let own_windows = scan.windows.filter(|_| !matches!(self.kind, JoinKind::Window { .. }));
        section([
            ("where", optional(writer.all(&scan.filters))),
            ("tumble", optional(own_windows.map(|windows| windows.size.to_string()))),
            ("tumble-offset", optional(own_windows.map(|windows| windows.offset.to_string()))),
            ("ignore-parse-errors", optional(self.sources[side].ignores_parse_errors.then_some(true))),
            ("types", section(types.map(|(_, name, ty)| (name, value(ty.to_string()))))),
        ])
    }
}

fn fields(paths: &[FieldPath]) -> Item {
    let escape = |name: &String| name.replace('\\', "\\\\").replace('.', "\\.").replace('@', "\\@");
    let encode = |path: &FieldPath| path.iter().map(escape).collect::<Vec<_>>().join(".");
    if let [only] = paths { value(encode(only)) } else { value(Array::from_iter(paths.iter().map(encode))) }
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
