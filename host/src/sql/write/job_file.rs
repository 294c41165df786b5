//! The job's own options, its inputs and its outputs.
//!
//! One join of two tables is written without stages, as the first release wrote it, so that its state goes on.

use std::collections::BTreeSet;

use toml_edit::{ArrayOfTables, DocumentMut, InlineTable, Item, Table as Toml, value};

use super::access::Access;
use super::clocks::Clocks;
use super::reading::{Reading, columns_read};
use super::sink::{self, Sink};
use super::stage::{key_fields, type_entry};
use super::{Labels, connector, fields, kafka, optional, section};
use crate::expression::{Checked, Expr, Fault};
use crate::job::{FieldPath, JoinKind, MAX_STAGES, Trust, check_output_name};
use crate::model::MAIN;
use crate::sql::plan::{self, ClockSource, Input, Join, Operator, Origin, Scan, Stage, field, metadata};
use crate::sql::read::{Insert, Script, TableDefinition, fault_at};

pub struct Written {
    pub text: String,
    /// The topics and files that the script inserts into.
    pub sinks: Vec<String>,
    pub may_have_one_shard: bool,
}

pub(super) struct JobWriter<'a> {
    pub script: &'a Script,
    pub access: Access<'a>,
    pub clocks: Clocks<'a>,
    pub warnings: &'a mut Vec<Fault>,
    pub has_one_join: bool,
    /// Of inputs, tables and stages.
    pub labels: Labels,
    /// These two are in the order of the clocks' tables.
    pub table_names: Vec<String>,
    pub columns_read: Vec<BTreeSet<usize>>,
    pub held_tables: Vec<(&'a TableDefinition, Toml)>,
    pub stages: ArrayOfTables,
    is_bounded: bool,
}

pub fn job_file<'a>(
    script: &'a Script,
    script_name: &str,
    trust: &'a Trust,
    warnings: &'a mut Vec<Fault>,
) -> Checked<Written> {
    let access = Access(trust);
    let mut roots = roots(script, access, warnings)?;
    let clocks = Clocks::of(roots.iter().map(|(root, _)| root))?;
    let mut tables = Vec::from_iter(clocks.tables.iter().map(|own| own.table));
    let (mut file, mut labels) = (DocumentMut::new(), Labels::default());
    file["name"] = value(kafka::job_name(&tables, script.settings.name.as_deref(), script_name, warnings));
    let mut writer = JobWriter {
        table_names: tables.iter().map(|table| labels.take(&table.name.value, "table")).collect(),
        columns_read: vec![BTreeSet::new(); tables.len()],
        has_one_join: matches!(&roots[..], [(only, _)] if matches!(only.operator, Operator::Join(_)) && matches!(&only.inputs[..], [a, b] if a.scan().and(b.scan()).is_some())),
        held_tables: Vec::new(),
        stages: ArrayOfTables::new(),
        is_bounded: false,
        script,
        access,
        clocks,
        warnings,
        labels,
    };
    roots.iter_mut().try_for_each(|(root, _)| writer.settle(root))?;
    let (mut body, mut names) = (Toml::new(), Vec::new());
    if writer.has_one_join {
        writer.one_join(&roots[0].0, &roots[0].1, &mut body)?;
    } else {
        names = roots
            .iter()
            .map(|(root, sink)| Ok(format!("{}.{MAIN}", writer.stage(root, sink)?)))
            .collect::<Checked<_>>()?;
        names.pop();
        body["input"] = Item::ArrayOfTables(
            (0..tables.len()).map(|position| writer.shared_input(position)).collect::<Checked<_>>()?,
        );
    }
    file["on-end"] = optional(writer.is_bounded.then_some("flush"));
    file["advance-when-idle"] = optional(writer.clocks.follows_clock.then_some(true));
    file["local-time-zone"] = optional(script.settings.time_zone.as_ref().map(|(name, _)| name));
    tables.extend(writer.held_tables.iter().map(|(table, _)| table));
    tables.extend(
        script
            .queries
            .iter()
            .flat_map(|own| &own.insert)
            .map(|insert| script.table(&insert.table))
            .collect::<Checked<Vec<_>>>()?,
    );
    file["kafka"] = section(
        kafka::properties(&tables, access, writer.warnings)?.into_iter().map(|(name, text)| (name, value(text))),
    );
    file["table"] = Item::ArrayOfTables(writer.held_tables.into_iter().map(|(_, entry)| entry).collect());
    file.extend(body);
    file["stage"] = Item::ArrayOfTables(writer.stages);
    let may_have_one_shard = writer.has_one_join && once_had_one_shard(&roots[0].0, &roots[0].1);
    let outputs = roots.into_iter().zip(names.into_iter().chain([MAIN.to_owned()])).filter_map(|((_, sink), name)| {
        Some(Toml::from_iter([("name".into(), value(name))].into_iter().chain(sink.output?)))
    });
    let outputs = ArrayOfTables::from_iter(outputs);
    let sinks = outputs
        .iter()
        .filter_map(|output| output.get("topic").or(output.get("file"))?.as_str())
        .map(str::to_owned)
        .collect();
    file["output"] = Item::ArrayOfTables(outputs);
    Ok(Written { text: file.to_string(), sinks, may_have_one_shard })
}

/// The last stage for each sink. Queries that insert into one table are a union.
fn roots<'a>(script: &'a Script, access: Access<'_>, warnings: &mut Vec<Fault>) -> Checked<Vec<(Stage<'a>, Sink)>> {
    let mut by_sink: Vec<(Option<&Insert>, Vec<Stage<'a>>)> = Vec::new();
    for statement in &script.queries {
        let (mut stage, insert) = (plan::bind(script, &statement.query)?, statement.insert.as_ref());
        stage.columns.0.iter().try_for_each(|column| column.value.clone().map(drop))?;
        if let Some(insert) = insert {
            stage.columns = sink::columns(script.table(&insert.table)?, insert, &stage.columns)?;
        }
        let name = |insert: Option<&'a Insert>| insert.map(|insert| &insert.table.value);
        match by_sink.iter_mut().find(|(other, _)| name(*other) == name(insert)) {
            Some((_, stages)) => stages.push(stage),
            None => by_sink.push((insert, vec![stage])),
        }
        if by_sink.iter().map(|(_, stages)| stages.len()).sum::<usize>() > MAX_STAGES {
            return Err(Fault::new(
                statement.query.line,
                format!("a statement set may have at most {MAX_STAGES} queries; split it"),
            ));
        }
    }
    let root = |(insert, mut stages): (Option<&Insert>, Vec<Stage<'a>>)| {
        let mut stage = if stages.len() == 1 { stages.remove(0) } else { plan::union(stages[0].line, stages)? };
        plan::optimise(&mut stage, script, script.queries.len() == 1, warnings)?;
        stage.prune();
        let sink =
            insert.map(|insert| sink::of(script.table(&insert.table)?, insert, stage.retracts(), access, warnings));
        Ok((stage, sink.transpose()?.unwrap_or_default()))
    };
    by_sink.into_iter().map(root).collect()
}

impl<'a> JobWriter<'a> {
    fn one_join(&mut self, stage: &Stage<'a>, sink: &Sink, body: &mut Toml) -> Checked<()> {
        let tables = Vec::from_iter(stage.inputs.iter().filter_map(Input::scan).map(|scan| scan.table));
        let [first, second] = [0, 1].map(|side| tables[side].name.value.as_str());
        let can_name = first != second && [first, second].iter().all(|name| check_output_name(name).is_ok());
        let names = if can_name { [first, second] } else { ["first", "second"] };
        let mut inputs = Vec::from_iter(stage.inputs.iter().zip(names).map(|(input, name)| Reading {
            input,
            name: name.to_owned(),
            lookups: Vec::new(),
        }));
        let (mut rule, mut entries) = (Toml::new(), ArrayOfTables::new());
        self.rule(stage, &mut inputs, sink, &mut rule)?;
        for (reading, table) in inputs.iter().zip(tables) {
            let (mut entry, typed) = self.input(self.clocks.position(table), reading)?;
            // The first release left these to their defaults, and they are a part of the state.
            let is_temporal = matches!(stage.operator, Operator::Join(Join { kind: JoinKind::Temporal, .. }));
            if key_fields(reading.input).is_some()
                && (is_temporal || entry.get("id").and_then(Item::as_str) == Some("@key"))
            {
                entry.remove("id");
            }
            self.routing(stage, reading, &typed, &mut entry)?;
            entries.push(entry);
        }
        body["input"] = Item::ArrayOfTables(entries);
        body.extend(rule);
        Ok(())
    }

    /// The `[[input]]` of a table that stages read.
    fn shared_input(&mut self, position: usize) -> Checked<Toml> {
        let table = self.clocks.tables[position].table;
        let input = Input::new(Origin::Table(Scan { table, clock: None, lookups: Vec::new() }));
        let reading = Reading { input: &input, name: self.table_names[position].clone(), lookups: Vec::new() };
        let (mut entry, typed) = self.input(position, &reading)?;
        if entry.get("id").and_then(Item::as_str) == Some("@row") {
            let advice = format!(
                "`{}` has no PRIMARY KEY, so rows that are equal in every column count as one; declare one",
                table.name.value
            );
            self.warnings.push(fault_at(&table.name, advice));
        }
        type_entry(&reading, &typed, &mut entry).map(|()| entry)
    }

    /// Where a table's records are, and their id and time. Also gives the columns that the time is computed of.
    fn input(&mut self, position: usize, reading: &Reading<'_, '_>) -> Checked<(Toml, BTreeSet<usize>)> {
        let (own, mut entry) = (&self.clocks.tables[position], Toml::new());
        let (table, source) = (own.table, connector::source(own.table, &self.script.settings, self.access)?);
        self.is_bounded |= source.is_bounded;
        entry["name"] = value(&reading.name);
        entry.extend(source.input);
        entry["id"] = match primary_key(table) {
            _ if !table.is_change_stream() => Item::None,
            id if id.is_empty() => value(if source.has_row_keys { "@key" } else { "@row" }),
            id => fields(&id),
        };
        self.clocks.write(position, &self.script.settings, &mut entry);
        let computed = own.clock.as_ref().filter(|clock| clock.source == ClockSource::Computed);
        let time = computed.map(|clock| clock.definition.clone()).transpose()?;
        entry["timestamp-expression"] = optional(time.as_ref().map(|time| reading.print(time)));
        let typed = columns_read(&time, 0);
        let read = typed.union(&self.columns_read[position]).map(|position| &table.columns[*position]);
        let added =
            read.filter_map(|column| Some(metadata(table, column)?.map(|field| (column.name.value.clone(), field))));
        let added = added.chain(source.key_columns.into_iter().map(Ok)).collect::<Checked<InlineTable>>()?;
        entry["metadata"] = optional((!added.is_empty()).then_some(added));
        Ok((entry, typed))
    }
}

fn primary_key(table: &TableDefinition) -> Vec<FieldPath> {
    table.primary_key.iter().map(|name| vec![name.clone()]).collect()
}

/// Whether a row can move between join keys while its key in the sink stays. The first release then used one shard.
fn once_had_one_shard(stage: &Stage<'_>, sink: &Sink) -> bool {
    let holds_key = |side: usize, fields: &[FieldPath]| {
        key_fields(&stage.inputs[side]).is_none_or(|key| key.iter().all(|path| fields.contains(path)))
    };
    let moves = |side: usize| {
        stage.inputs[side]
            .scan()
            .is_some_and(|scan| scan.table.is_change_stream() && !holds_key(side, &primary_key(scan.table)))
    };
    let sink_key = |side: usize| -> Vec<_> {
        let columns =
            stage.columns.0.iter().filter(|column| sink.key.contains(&column.name)).flat_map(|column| &column.value);
        columns
            .filter(|value: &&Expr| value.reads().all(|(input, _)| input == side))
            .filter_map(|value| field(value, &stage.inputs[side]))
            .collect()
    };
    // A key column of a side that outer rows lack is null in them.
    matches!(stage.operator, Operator::Join(Join { kind: JoinKind::Regular { .. }, .. }))
        && !sink.key.is_empty()
        && (0..2).any(moves)
        && !(0..2).any(|side| stage.always_has(side) && holds_key(side, &sink_key(side)))
}
