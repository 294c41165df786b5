//! The job's own options, and what its tables ask of each other.

use anyhow::Result;

use super::document::Section;
use super::setting::Setting;
use super::{
    Arrangement, Claim, Definition, Delivery, Destination, Format, Guarantee, Input, JoinKind, OnEnd, OnError, Origin,
    Plan, Savepoints, Selector, TimeSource, Window,
};
use super::{
    advice, connections, decoding, expressions, input, join, limits, lookup, names, output, plugin, select, stage,
};
use crate::model::{DEAD_LETTER, LATE, MAIN, Millis};

pub(super) const OPTIONS: &[&str] = &[
    "name",
    "delivery",
    "on-error",
    "on-end",
    "guarantee",
    "advance-when-idle",
    "emit-from",
    "shards",
    "cluster",
    "standby",
    "commit-interval",
    "memory",
    "probation",
    "local-time-zone",
];
const TABLES: &[&str] = &[
    "input",
    "output",
    "plugin",
    "join",
    "select",
    "aggregate",
    "kafka",
    "lookup",
    "table",
    "limits",
    "savepoints",
    "stage",
];
pub(super) const DELIVERIES: &[(&str, Delivery)] =
    &[("arrival", Delivery::Arrival), ("event-time", Delivery::EventTime)];
const ON_ERRORS: &[(&str, OnError)] = &[("dead-letter", OnError::DeadLetter), ("pause", OnError::Pause)];
const ON_ENDS: &[(&str, OnEnd)] = &[("flush", OnEnd::Flush), ("suspend", OnEnd::Suspend)];
const GUARANTEES: &[(&str, Guarantee)] =
    &[("exactly-once", Guarantee::ExactlyOnce), ("at-least-once", Guarantee::AtLeastOnce)];
pub(super) const MAX_INPUTS: usize = 64;

pub(super) fn read(root: Section<'_>) -> Result<Plan> {
    root.allow(&[OPTIONS, TABLES].concat())?;
    let input_sections = root.list("input", MAX_INPUTS)?;
    let table_sections = root.list("table", MAX_INPUTS)?;
    let mut inputs = inputs(
        &input_sections,
        &[input::TABLE_OPTIONS, input::STREAM_OPTIONS, decoding::OPTIONS, expressions::OPTIONS].concat(),
        input::stream,
    )?;
    let tables = self::inputs(
        &table_sections,
        &[input::TABLE_OPTIONS, decoding::OPTIONS, expressions::OPTIONS].concat(),
        input::table,
    )?;
    if inputs.is_empty() {
        return Err(
            root.error("the job has no input; add an [[input]] table with a `name`, a `topic` or `file`, and a `key`")
        );
    }
    let read: Vec<_> = inputs.iter().chain(&tables).collect();
    let plugin = root.read("plugin", plugin::read)?;
    let stage_sections = root.list("stage", stage::MAX_STAGES)?;
    if !stage_sections.is_empty() {
        root.refuse(
            &["plugin", "join", "select", "aggregate", "lookup"],
            "belongs to one stage in a job with stages; move it there",
        )?;
    }
    let plugin_path = plugin.as_ref().and_then(|plugin| plugin.path.as_deref());
    let (outputs, output_keys) = output::read_all(root, &read, plugin_path, &names::distinct_names(&stage_sections)?)?;

    let is_topic = |input: &Input| matches!(input.origin, Origin::Topic(_));
    let uses_kafka =
        read.iter().any(|input| is_topic(input)) || outputs.values().any(|to| matches!(to, Destination::Topic(_)));
    let is_live = uses_kafka || inputs.iter().any(|input| input.origin == Origin::Stdin);
    let default_on_end = if inputs.iter().any(is_topic) { OnEnd::Suspend } else { OnEnd::Flush };
    let join = root.read("join", |join| join::read(join, &inputs, &input_sections))?;
    let lookups = lookup::read_all(root, &inputs, &tables)?;
    let (select, aggregate) = select::read(root, (&mut inputs, &input_sections), join.as_ref(), &lookups)?;
    let max = limits::ceilings(root.document);
    let mut plan = Plan {
        name: name(root, uses_kafka)?,
        delivery: root.read("delivery", |delivery| delivery.choice(DELIVERIES))?.unwrap_or_default(),
        on_error: root.read("on-error", |policy| policy.choice(ON_ERRORS))?.unwrap_or_default(),
        on_end: root.read("on-end", |policy| policy.choice(ON_ENDS))?.unwrap_or(default_on_end),
        guarantee: root.read("guarantee", |guarantee| guarantee.choice(GUARANTEES))?.unwrap_or_default(),
        advance_when_idle: root.flag("advance-when-idle")?,
        emit_from: root.read("emit-from", Setting::time)?,
        shards: root.read("shards", |shards| shards.number(1..=max.shards))?.unwrap_or(max.shards.min(16)),
        cluster: root.flag("cluster")?,
        standby: root.read("standby", Setting::flag)?.unwrap_or(true),
        is_tenants: root.document.tenant().is_some(),
        commit_interval: root
            .read("commit-interval", |interval| interval.duration_up_to(Millis(600_000)))?
            .unwrap_or(Millis(if is_live { 100 } else { 1000 })),
        memory_bytes: root
            .read("memory", |memory| memory.size(1 << 20..=max.memory_bytes))?
            .unwrap_or(max.memory_bytes.min(512 << 20)),
        probation: root.read("probation", Setting::duration)?.unwrap_or(Millis(300_000)),
        limits: limits::read(root)?,
        kafka: uses_kafka.then(|| connections::kafka(root)).transpose()?,
        time_zone: input::local_time_zone(root)?,
        script: None,
        select,
        aggregate,
        join,
        lookups,
        savepoints: root.read("savepoints", savepoints)?.unwrap_or(Savepoints { location: None, keep: None }),
        plugin,
        outputs,
        inputs,
        tables,
        stages: Vec::new(),
        output_keys,
        row_time: None,
        linked_outputs: Vec::new(),
        output_formats: Default::default(),
        warnings: Vec::new(),
        earlier_digest: None,
        definition: Definition::of(root)?.into(),
        claim: Claim::default(),
        arrangement: Arrangement::default(),
        retired_stages: Vec::new(),
        inheritances: Vec::new(),
        written: None,
    };
    check_stdin(&plan, &input_sections, &table_sections)?;
    check_combinations(root, &plan)?;
    if stage_sections.is_empty() {
        check_rule(root, &plan, &input_sections)?;
        identify_rows(&mut plan.inputs, plan.join.as_ref().map(|join| join.kind));
        super::keep::check(root, &plan.inputs, plan.select.as_ref())?;
        decoding::fit_to_stage(&mut plan.inputs, plan.select.as_ref(), plan.join.is_some());
        let sections = Vec::from_iter(input_sections.iter().map(|section| [*section; 2]));
        plan.warnings = advice::of_join(plan.join.as_ref(), &plan.inputs, &sections);
    } else {
        stage::read_all(&stage_sections, &mut plan, &input_sections)?;
    }
    plan.output_formats = output::read_formats(root, &plan)?;
    Ok(plan)
}

/// A regular join keeps every row of a key, and a change stream's Kafka key is what tells them apart.
pub(super) fn identify_rows(inputs: &mut [Input], kind: Option<JoinKind>) {
    let is_regular = matches!(kind, Some(JoinKind::Regular { .. }));
    for input in inputs.iter_mut().filter(|input| is_regular && matches!(input.origin.source(), Origin::Topic(_))) {
        if matches!(input.format, Format::Upsert | Format::Debezium) && input.key != Selector::MessageKey {
            input.id.get_or_insert(Selector::MessageKey);
        }
    }
}

fn inputs(
    sections: &[Section<'_>],
    options: &[&str],
    reader: fn(Section<'_>, &str) -> Result<Input>,
) -> Result<Vec<Input>> {
    for section in sections {
        section.allow(options)?;
    }
    sections.iter().zip(names::distinct_names(sections)?).map(|(section, name)| reader(*section, name)).collect()
}

fn name(root: Section<'_>, uses_kafka: bool) -> Result<String> {
    if !uses_kafka && root.get("name").is_none() {
        return Ok(super::outline::UNNAMED.to_owned());
    }
    let setting = root.require("name", "\"orders\"; its topics, group and transactions are named after it")?;
    setting.blame(names::check_job_name(setting.text()?))?;
    names::within_prefixes(setting)?;
    Ok(setting.text()?.to_owned())
}

fn savepoints(setting: Setting<'_>) -> Result<Savepoints> {
    let section = setting.section()?.allow(&["location", "keep"])?;
    let location = |setting: Setting<'_>| {
        let location = setting.for_operators("a place to write to")?.expanded()?;
        match location.split_once("://") {
            Some(("s3", bucket)) if !bucket.is_empty() => Ok(location),
            None if !location.is_empty() => Ok(setting.resolve(&location)?.to_string_lossy().into_owned()),
            _ => Err(setting.error("must be a folder, or a URL such as \"s3://BUCKET/savepoints\"")),
        }
    };
    Ok(Savepoints {
        location: section.read("location", location)?,
        keep: section.read("keep", |keep| keep.number(1..=100_000))?,
    })
}

fn check_stdin(plan: &Plan, input_sections: &[Section<'_>], table_sections: &[Section<'_>]) -> Result<()> {
    let on_stdin = |(input, _): &(&Input, &Section<'_>)| input.origin == Origin::Stdin;
    let second = plan.inputs.iter().zip(input_sections).filter(on_stdin).nth(1);
    match second.or_else(|| plan.tables.iter().zip(table_sections).find(on_stdin)) {
        Some((_, section)) => {
            section.refuse(&["file"], "can be \"-\" for one input only, and for no table; name a file")
        }
        None => Ok(()),
    }
}

fn check_combinations(root: Section<'_>, plan: &Plan) -> Result<()> {
    let all_topics = plan.inputs.iter().chain(&plan.tables).all(|input| matches!(input.origin, Origin::Topic(_)))
        && plan.outputs.values().all(|to| matches!(to, Destination::Topic(_)));
    if !plan.cluster {
        root.refuse(&["standby"], "is for the nodes of a cluster; remove it, or set `cluster = true`")?;
    }
    if plan.cluster && !all_topics {
        root.refuse(&["cluster"], "needs every input, table and output to be a topic; replace each `file`")?;
    }
    for input in &plan.inputs {
        let Origin::Topic(origin) = &input.origin else { continue };
        if plan.cluster && origin.topics.is_pattern() {
            root.refuse(&["cluster"], format!("needs the topics of `{}` by name; list them in `topic`", input.name))?;
        }
        let usual = [MAIN, LATE, DEAD_LETTER].into_iter().filter(|output| !plan.outputs.contains_key(*output));
        let mut usual = usual.map(|output| format!("{}.{output}", plan.name));
        if let Some(own) = usual.find(|topic| origin.topics.is_pattern() && origin.topics.includes(topic)) {
            return Err(root.error(format!(
                "the `topic-pattern` of `{}` matches {own}, which the job writes; narrow it",
                input.name
            )));
        }
    }
    if plan.inputs.iter().all(|input| !input.has_watermark) {
        root.refuse(
            &["input"],
            "needs one with a watermark, or time would never pass; remove one `watermark = false`",
        )?;
    }
    if plan.advance_when_idle && plan.inputs.iter().all(|input| input.idle_after.is_none()) {
        root.refuse(&["advance-when-idle"], "has no effect until the inputs can go idle; give each an `idle-after`")?;
    }
    Ok(())
}

/// `root` is the table of the job, or of a stage.
pub(super) fn check_rule(root: Section<'_>, plan: &Plan, input_sections: &[Section<'_>]) -> Result<()> {
    match (&plan.plugin, plan.select.as_ref().and_then(|select| select.function.as_ref())) {
        (Some(_), None) => root.refuse(&["select"], "does the work of the plugin's `merge`; keep one of the two")?,
        (None, Some(function)) => {
            root.refuse(&["select"], format!("needs a [plugin] for its function `{}`", function.name))?
        }
        _ => {}
    }
    if matches!(plan.aggregate.as_ref().and_then(|own| own.window), Some(Window::Session { .. }))
        && plan.delivery == Delivery::Arrival
    {
        root.refuse(&["aggregate"], "needs its records in order for sessions; set delivery = \"event-time\"")?;
    }
    for section in input_sections.iter().filter(|_| plan.join.is_none()) {
        section.refuse(&["keep-keyless"], "applies only to the inputs of a [join]; remove it")?;
    }
    let is_timed =
        plan.join.as_ref().is_some_and(|join| matches!(join.kind, JoinKind::Interval { .. } | JoinKind::Window { .. }));
    for (input, section) in plan.inputs.iter().zip(input_sections) {
        if !is_timed || !input.format.is_change_stream() {
            section.refuse(&["changes"], "applies only to a change stream in an interval or window join; remove it")?;
        }
        if input.changes_rows
            && !(matches!(input.time, TimeSource::Field(_) | TimeSource::Computed(_))
                && plan.delivery == Delivery::Arrival)
        {
            let needs =
                "needs a `timestamp` field that updates leave alone, such as created_at, and delivery = \"arrival\"";
            return Err(section.error(format!("`changes = \"rows\"` {needs}")));
        }
    }
    let raw = plan.inputs.iter().zip(input_sections).find(|(input, _)| input.format == Format::Raw);
    if let Some((_, section)) = raw.filter(|_| plan.join.is_some() && plan.plugin.is_none()) {
        section.refuse(&["format"], "= \"raw\" needs a [plugin] whose `merge` decodes the records")?;
        section.refuse(&["from"], "names raw records, which need a plugin whose `merge` decodes them")?;
    }
    Ok(())
}
