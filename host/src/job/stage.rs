//! `[[stage]]`, with its inputs.

use anyhow::Result;

use super::document::Section;
use super::setting::Setting;
use super::{
    Arrangement, Delivery, Format, Input, JoinKind, LinkInput, Origin, Plan, Selector, StageSpec, TimeSource, advice,
    decoding, expressions, input, join, lookup, names, plugin, root, select,
};
use crate::model::{DEAD_LETTER, InputId, LATE, MAIN};

const OPTIONS: &[&str] = &["name", "delivery", "input", "plugin", "join", "select", "aggregate", "lookup", "row-time"];
const INPUT_OPTIONS: &[&str] = &["name", "from", "key", "id", "keep", "keep-keyless", "changes"];
const LINK_OPTIONS: &[&str] = &["format", "out-of-order"];
const LINK_FORMATS: &[(&str, Format)] = &[("json", Format::Json), ("upsert", Format::Upsert), ("raw", Format::Raw)];
pub const MAX_STAGES: usize = 32;

/// Adds the stages to a plan that has its inputs.
pub(super) fn read_all<'a>(sections: &[Section<'a>], plan: &mut Plan, input_sections: &[Section<'a>]) -> Result<()> {
    sections.iter().try_for_each(|section| section.allow(OPTIONS).map(drop))?;
    let names = names::distinct_names(sections)?;
    for (section, name) in sections.iter().zip(&names) {
        if plan.inputs.iter().any(|input| input.name == *name) {
            section.refuse(&["name"], format!("{name:?} is taken by an input; choose another"))?;
        }
        let stage = read(*section, name, &names, plan)?;
        let with_source = |(input, own): (&Input, Section<'a>)| match input.origin {
            Origin::Source(id, _) => [own, input_sections[id.index()]],
            _ => [own; 2],
        };
        let sections =
            Vec::from_iter(stage.inputs.iter().zip(section.list("input", root::MAX_INPUTS)?).map(with_source));
        plan.warnings.extend(advice::of_join(stage.join.as_ref(), &stage.inputs, &sections));
        plan.stages.push(stage);
    }
    for ((id, input), section) in (0..).map(InputId).zip(&mut plan.inputs).zip(input_sections) {
        let mut readers = plan.stages.iter().flat_map(|stage| &stage.inputs);
        let Some(first) = readers.find(|own| matches!(own.origin, Origin::Source(of, _) if of == id)) else {
            return Err(section.error(format!("no stage reads `{}`; name it in a `from`, or remove it", input.name)));
        };
        // A CSV file's header is checked against the key.
        if input.key == Selector::Computed(Vec::new()) && first.key != Selector::Natural {
            input.key = first.key.clone();
        }
    }
    Ok(())
}

fn read(section: Section<'_>, name: &str, all: &[&str], plan: &Plan) -> Result<StageSpec> {
    let sections = section.list("input", root::MAX_INPUTS)?;
    if sections.is_empty() {
        return Err(section.error(format!("stage `{name}` has no input; add a [[stage.input]] with `from` and `key`")));
    }
    let mut inputs: Vec<Input> = Vec::new();
    for own in &sections {
        let input = stage_input(*own, name, all, plan, section)?;
        if inputs.iter().any(|other| other.name == input.name) {
            return Err(own.error(format!("stage `{name}` has two inputs named `{}`; give one a `name`", input.name)));
        }
        inputs.push(input);
    }
    let join = section.read("join", |join| join::read(join, &inputs, &sections))?;
    let lookups = lookup::read_all(section, &inputs, &plan.tables)?;
    let (select, aggregate) = select::read(section, (&mut inputs, &sections), join.as_ref(), &lookups)?;
    let mut stage = StageSpec {
        name: name.to_owned(),
        delivery: section.read("delivery", |delivery| delivery.choice(root::DELIVERIES))?.unwrap_or(plan.delivery),
        plugin: section.read("plugin", plugin::read)?,
        select,
        aggregate,
        lookups,
        row_time: section.read("row-time", |time| time.choice(&by_name(&inputs)))?,
        join,
        inputs,
        arrangement: Arrangement::default(),
    };
    let kind = stage.join.as_ref().map(|join| join.kind);
    if !matches!(kind, Some(JoinKind::Interval { .. })) {
        section.refuse(&["row-time"], "applies only to an interval join; remove it")?;
    }
    if stage.plugin.is_none() && kind.is_none() && stage.select.is_none() {
        return Err(section.error(format!("stage `{name}` has no rule; give it a `plugin`, a `join` or a `select`")));
    }
    for (input, own) in stage.inputs.iter_mut().zip(&sections) {
        fit_to_rule(input, *own, kind, stage.delivery)?;
    }
    if let Some(lookup) = stage.lookups.iter().find(|lookup| is_link(&stage.inputs[lookup.input.index()])) {
        let fix = "look it up in the stage that reads the job's input, or join a stage with it";
        return Err(section.error(format!("lookup `{}` is on the rows of another stage; {fix}", lookup.name)));
    }
    root::identify_rows(&mut stage.inputs, kind);
    super::keep::check(section, &stage.inputs, stage.select.as_ref())?;
    decoding::fit_to_stage(&mut stage.inputs, stage.select.as_ref(), kind.is_some());
    root::check_rule(section, &plan.of_stage(&stage), &sections)?;
    Ok(stage)
}

fn by_name(inputs: &[Input]) -> Vec<(&str, InputId)> {
    inputs.iter().map(|input| input.name.as_str()).zip((0..).map(InputId)).collect()
}

fn is_link(input: &Input) -> bool {
    matches!(input.origin, Origin::Link(_))
}

fn stage_input(section: Section<'_>, stage: &str, all: &[&str], plan: &Plan, rule: Section<'_>) -> Result<Input> {
    let joins = rule.get("join").is_some();
    section.allow(&[INPUT_OPTIONS, LINK_OPTIONS, expressions::OPTIONS].concat())?;
    let from = section.require("from", "\"orders\", an input or an earlier stage")?;
    let text = from.text()?;
    let mut input = match plan.inputs_by_id().find(|(_, input)| input.name == text) {
        Some((id, source)) => {
            section.refuse(LINK_OPTIONS, "belongs to the job's [[input]]; move it there")?;
            Input { origin: Origin::Source(id, source.origin.clone().into()), ..source.clone() }
        }
        None => Input { keep_keyless: joins, ..link(section, from, stage, all, plan)? },
    };
    if let Some(name) = section.get("name") {
        name.blame(names::check_label(name.text()?))?;
        name.text()?.clone_into(&mut input.name);
    }
    if section.get("key").or(section.get("key-expression")).is_some() {
        input.expressions.iter_mut().for_each(|expressions| expressions.key.clear());
    } else if input.key == Selector::Computed(Vec::new()) && (joins || rule.get("select").is_none()) {
        section.require("key", "\"order_id\"")?;
    }
    let selector = |setting| input::selector(setting, input.origin.source(), input.format);
    let (key, id) = (section.read("key", selector)?, section.read("id", selector)?);
    (input.key, input.id) = (key.unwrap_or(input.key), id.or(input.id));
    input.keep_keyless = section.read("keep-keyless", Setting::flag)?.unwrap_or(input.keep_keyless);
    input.changes_rows = section.read("changes", input::changes_rows)?.unwrap_or(input.changes_rows);
    expressions::read(section, &mut input)?;
    super::keep::read(section, &mut input)?;
    Ok(input)
}

fn link(section: Section<'_>, from: Setting<'_>, reader: &str, all: &[&str], plan: &Plan) -> Result<Input> {
    let (name, output) = from.text()?.split_once('.').unwrap_or((from.text()?, MAIN));
    let Some(stage) = plan.stages.iter().find(|stage| stage.name == name) else {
        return Err(from.error(if name == reader {
            "names this very stage, and a job may have no cycle; read an input or an earlier stage".to_owned()
        } else if all.contains(&name) {
            format!("names `{name}`, which comes later; move that stage up, since a job may have no cycle")
        } else {
            let known = plan.inputs.iter().map(|input| input.name.as_str()).chain(all.iter().copied());
            format!("names no input or stage; {}", names::suggest(name, &Vec::from_iter(known)))
        }));
    };
    from.blame(names::check_output_name(output))?;
    if [LATE, DEAD_LETTER].contains(&output) {
        return Err(from.error(format!("cannot read `{output}`, which is the whole job's; read another output")));
    }
    if (stage.plugin.is_none() || stage.select.is_some()) && output != MAIN {
        return Err(from.error(format!("names an output of `{name}`, and a join with no plugin has only `main`")));
    }
    let retracts = plan.of_stage(stage).retracts();
    if retracts {
        section
            .refuse(&["format", "id"], format!("is fixed, since `{name}` withdraws rows by its own keys; remove it"))?;
    }
    let format = section.read("format", |format| format.choice(LINK_FORMATS))?;
    let format = if retracts { Format::Upsert } else { format.unwrap_or(Format::Json) };
    let origin = Origin::Link(LinkInput { stage: name.to_owned(), output: output.to_owned(), retracts });
    Ok(Input {
        id: (format == Format::Upsert).then_some(Selector::MessageKey),
        time: TimeSource::Message,
        out_of_order: section.read("out-of-order", Setting::duration)?.unwrap_or_default(),
        ..input::bare(if output == MAIN { name } else { output }, origin, format)
    })
}

/// Refuses a stream that the rule cannot take, and drops what a source offers and the rule does not use.
fn fit_to_rule(input: &mut Input, section: Section<'_>, kind: Option<JoinKind>, delivery: Delivery) -> Result<()> {
    let keeps_tables = matches!(kind, Some(JoinKind::Regular { .. } | JoinKind::Latest { .. }));
    if let Origin::Link(link) = &input.origin
        && input.format.is_change_stream()
    {
        let changes = format!("names `{}`, which withdraws and replaces its rows", link.stage);
        if let Some(kind) = kind.filter(|_| !keeps_tables) {
            let fix = "use a `regular` or `latest` join here, or put this stage first";
            section.refuse(&["from"], format!("{changes}, and kind = {:?} cannot take that; {fix}", kind.name()))?;
        }
        if delivery == Delivery::EventTime {
            let fix = "set delivery = \"arrival\" on this stage";
            section.refuse(&["from"], format!("{changes}, and sorting by time would reorder those changes; {fix}"))?;
        }
    }
    if kind.is_some() && !keeps_tables {
        input.version = None;
    }
    if kind.is_some() && !input.format.is_change_stream() && !matches!(kind, Some(JoinKind::Latest { .. })) {
        input.id = None;
    }
    input.keep_keyless &= kind.is_some();
    input.changes_rows &= matches!(kind, Some(JoinKind::Interval { .. } | JoinKind::Window { .. }));
    Ok(())
}
