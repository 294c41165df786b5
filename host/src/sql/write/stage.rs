//! A stage's inputs, its plugin and its lookups.

use std::collections::BTreeSet;

use sqlparser::ast;
use toml_edit::{ArrayOfTables, InlineTable, Item, Table as Toml, value};

use super::job_file::JobWriter;
use super::reading::{Reading, columns_read, with_real_times};
use super::select::SelectWriter;
use super::sink::Sink;
use super::{Labels, connector, fields, one_or_list, optional, section};
use crate::expression::{Checked, Expr};
use crate::job::{FieldPath, MAX_STAGES, Window};
use crate::sql::plan::{Input, Operator, Origin, Stage, field, functions, is_early, is_exact, too_many_stages};
use crate::sql::read::{FunctionDefinition, RuleCall, fault_at};

/// The argument of a keyed rule that names its stage.
const UID: &str = "uid";

impl<'a> JobWriter<'a> {
    /// Writes the stage after all that it reads, and gives its name.
    pub fn stage(&mut self, stage: &Stage<'a>, sink: &Sink) -> Checked<String> {
        let (mut labels, mut origins, mut inputs) = (Labels::default(), Vec::new(), Vec::new());
        for (position, input) in stage.inputs.iter().enumerate() {
            let origin = match &input.origin {
                Origin::Table(scan) => self.table_names[self.clocks.position(scan.table)].clone(),
                Origin::Stage(producer) => self.stage(producer, &Sink::default())?,
            };
            let wanted =
                if let Operator::Rule(rule) = &stage.operator { &rule.call.tables[position].0.value } else { &origin };
            inputs.push(Reading { input, name: labels.take(wanted, &origin), lookups: Vec::new() });
            origins.push(origin);
        }
        let name = self.stage_name(stage);
        let mut table = Toml::new();
        table["name"] = value(&name);
        let is_sorted = match &stage.operator {
            Operator::Aggregate(own) => {
                matches!(own.window, Some(Window::Session { .. }))
                    || own.keep.as_ref().is_some_and(|keep| keep.is_sorted)
            }
            Operator::Rule(rule) => !rule.times.is_empty(),
            _ => false,
        };
        table["delivery"] = optional(is_sorted.then_some("event-time"));
        if let Operator::Join(join) = &stage.operator {
            table["row-time"] = optional(join.row_time.map(|input| &inputs[input].name));
        }
        let mut entries = ArrayOfTables::new();
        for (reading, origin) in inputs.iter().zip(origins) {
            let mut entry = Toml::new();
            (entry["name"], entry["from"]) =
                (optional((reading.name != origin).then_some(&reading.name)), value(&origin));
            self.routing(stage, reading, &BTreeSet::new(), &mut entry)?;
            entries.push(entry);
        }
        table["input"] = Item::ArrayOfTables(entries);
        self.rule(stage, &mut inputs, sink, &mut table)?;
        self.stages.push(table);
        if self.stages.len() > MAX_STAGES {
            return Err(too_many_stages(stage.line));
        }
        Ok(name)
    }

    /// A plugin's stage has its function's name, or its call's `uid`. Any other is numbered.
    fn stage_name(&mut self, stage: &Stage<'_>) -> String {
        let numbered = |kind| format!("{kind}_{}", self.stages.len() + 1);
        let wanted = match &stage.operator {
            Operator::Select(_) => functions(stage.expressions()).pop().unwrap_or_else(|| numbered("select")),
            Operator::Join(_) => numbered("join"),
            Operator::Aggregate(_) => numbered("aggregate"),
            Operator::Rule(rule) => {
                let uid = rule.call.config.iter().find(|(name, _)| name.value.eq_ignore_ascii_case(UID));
                uid.map_or(rule.function.name.value.clone(), |(_, uid)| uid.to_string().replace('\'', ""))
            }
        };
        self.labels.take(&wanted, &numbered("plugin"))
    }

    /// An input's key and `where`. `typed` are further columns that its table needs the types of.
    pub fn routing(
        &self,
        stage: &Stage<'_>,
        reading: &Reading<'_, '_>,
        typed: &BTreeSet<usize>,
        entry: &mut Toml,
    ) -> Checked<()> {
        let input = reading.input;
        let filter = Expr::all(input.filters.iter().filter(|filter| is_early(filter)).cloned().collect());
        let mut read = columns_read(&filter, 0);
        match (&stage.operator, key_fields(input)) {
            (Operator::Select(_) | Operator::Aggregate(_), _) => {}
            (_, Some(paths)) => entry["key"] = fields(&paths),
            _ if input.key.is_empty() => entry["key-expression"] = value("'all'"),
            _ => {
                entry["key-expression"] = one_or_list(input.key.iter().map(|part| reading.print(part)).collect());
                read.extend(columns_read(&input.key, 0));
            }
        }
        if let (Operator::Join(_), Some(scan)) = (&stage.operator, input.scan()) {
            entry["keep"] =
                fields(&Vec::from_iter(scan.table.columns.iter().map(|column| vec![column.name.value.clone()])));
            // In SQL a null key is no fault: it just matches nothing.
            entry["keep-keyless"] = value(true);
        }
        entry["where"] = optional(filter.map(|filter| reading.print(&filter)));
        read.extend(typed);
        type_entry(reading, &read, entry)
    }

    /// All but the inputs.
    pub fn rule(
        &mut self,
        stage: &Stage<'a>,
        inputs: &mut [Reading<'_, 'a>],
        sink: &Sink,
        table: &mut Toml,
    ) -> Checked<()> {
        let (mut lookups, mut labels) = (ArrayOfTables::new(), Labels::default());
        for (position, reading) in inputs.iter_mut().enumerate() {
            let Some(scan) = reading.input.scan() else { continue };
            // A rule's columns are what it returns, and read no table.
            let own = stage.expressions().filter(|_| !matches!(stage.operator, Operator::Rule(_)));
            let read = columns_read(own, position).into_iter().chain(columns_read(reading.input.expressions(), 0));
            self.columns_read[self.clocks.position(scan.table)].extend(read);
            for lookup in &scan.lookups {
                reading.lookups.push(labels.take(&lookup.table.name.value, "lookup"));
                lookups.push(self.lookup(lookup, reading)?);
            }
        }
        table["lookup"] = Item::ArrayOfTables(lookups);
        if let Operator::Rule(rule) = &stage.operator {
            table["plugin"] = plugin(rule.function, Some(rule.call))?;
            return Ok(());
        }
        for function in functions(stage.expressions()).iter().filter_map(|name| self.script.function(name)) {
            table["plugin"] = plugin(function, None)?;
        }
        SelectWriter { stage, inputs, sink, settings: &self.script.settings, repeats_filters: self.has_one_join }
            .write(table)
    }

    /// Readies a tree for writing: its times are the real ones, and the columns between its stages have distinct names.
    pub fn settle(&self, stage: &mut Stage<'_>) -> Checked<()> {
        let has_record = !matches!(&stage.operator, Operator::Aggregate(own) if own.keep.is_none());
        let (exprs, inputs) = stage.expressions_mut();
        for expr in exprs {
            *expr = with_real_times(expr, inputs, &self.clocks, has_record)?;
        }
        for input in &mut stage.inputs {
            let real = input
                .expressions()
                .map(|expr| with_real_times(expr, std::slice::from_ref(&*input), &self.clocks, true));
            let real = real.collect::<Checked<Vec<_>>>()?;
            input.expressions_mut().zip(real).for_each(|(expr, real)| *expr = real);
            let Origin::Stage(producer) = &mut input.origin else { continue };
            // Unused ones count too, so that a name keeps its meaning when the query's columns change.
            producer.columns.make_names_distinct();
            self.settle(producer)?;
        }
        Ok(())
    }
}

/// The fields that the input's key is, unless it must be computed.
pub fn key_fields(input: &Input<'_>) -> Option<Vec<FieldPath>> {
    let path = |part: &Expr| field(part, input).filter(|_| input.has_spelled_key || is_exact(&part.ty));
    input.key.iter().map(path).collect::<Option<Vec<_>>>().filter(|paths| !paths.is_empty())
}

/// Gives the entry the `types` of these columns.
pub fn type_entry(reading: &Reading<'_, '_>, columns: &BTreeSet<usize>, entry: &mut Toml) -> Checked<()> {
    let is_lenient =
        reading.input.scan().map(|scan| connector::ignores_parse_errors(scan.table)).transpose()? == Some(true);
    entry["ignore-parse-errors"] = optional((is_lenient && !columns.is_empty()).then_some(true));
    entry["types"] = reading.types(columns);
    Ok(())
}

/// Its config is the function's options, and then the call's arguments. An option that reads as a number or as `true` is one.
fn plugin(function: &FunctionDefinition, call: Option<&RuleCall>) -> Checked<Item> {
    let typed = |text: &str| text.parse::<toml_edit::Value>().ok().filter(|own| !own.is_datetime());
    let mut config = InlineTable::from_iter(
        function
            .config
            .entries
            .iter()
            .map(|entry| (&entry.key, typed(&entry.value).unwrap_or_else(|| (&entry.value).into()))),
    );
    for (name, argument) in
        call.iter().flat_map(|call| &call.config).filter(|(name, _)| !name.value.eq_ignore_ascii_case(UID))
    {
        let text = if let ast::Expr::Value(constant) = argument { constant.value.clone().into_string() } else { None };
        let constant = text.map(Into::into).or_else(|| typed(&argument.to_string().to_lowercase()));
        config.insert(
            &name.value,
            constant.ok_or_else(|| {
                fault_at(name, format!("`{}` must be a constant: text, a number, TRUE or FALSE", name.value))
            })?,
        );
    }
    Ok(section([("path", value(&function.path)), ("config", optional((!config.is_empty()).then_some(config)))]))
}
