//! Which edits of a job file a running job can take.

use anyhow::{Result, bail};

use super::{Input, Lookup, Origin, Plan, StageSpec};

/// The first of the listed options in which two values differ.
macro_rules! differing {
    ($new:expr, $old:expr, $type:ident { $($field:ident: $option:literal),* ; $($free:ident),* }) => {{
        // Naming every field makes the compiler ask about each new one.
        let $type { $($field,)* $($free: _,)* } = $new;
        [$((*$field != $old.$field, $option)),*].into_iter().find(|(differs, _)| *differs).map(|(_, option)| option)
    }};
}

impl Plan {
    /// Refuses any difference but in the plugin, its config, `probation` and `[savepoints]`.
    pub fn live_change_from(&self, running: &Plan) -> Result<()> {
        if let Some(clash) =
            self.script.as_ref().zip(running.script.as_ref()).and_then(|(new, old)| new.clash(old, &self.name))
        {
            bail!(clash);
        }
        match self.first_difference(running) {
            None => Ok(()),
            Some(option) => bail!(
                "{option} differs from the running job's; only the plugin, its config, `probation` and [savepoints] \
                 can change while a job runs, so undo that edit or stop the job first"
            ),
        }
    }

    fn first_difference(&self, old: &Plan) -> Option<String> {
        let members = member("input", &self.inputs, &old.inputs, |input| &input.name, input)
            .or_else(|| member("table", &self.tables, &old.tables, |table| &table.name, input))
            .or_else(|| member("lookup", &self.lookups, &old.lookups, |lookup| &lookup.name, lookup));
        let rerouted = |name: &&String| self.outputs.get(*name) != old.outputs.get(*name);
        let output =
            self.outputs.keys().chain(old.outputs.keys()).find(rerouted).map(|name| format!("output `{name}`"));
        let own = differing!(self, old, Plan {
            name: "`name`", delivery: "`delivery`", on_error: "`on-error`", on_end: "`on-end`",
            guarantee: "`guarantee`", advance_when_idle: "`advance-when-idle`", emit_from: "`emit-from`",
            shards: "`shards`", cluster: "`cluster`", commit_interval: "`commit-interval`", memory_bytes: "`memory`",
            limits: "[limits]", kafka: "[kafka]", join: "[join]", select: "[select]", aggregate: "[aggregate]",
            time_zone: "`local-time-zone`", output_keys: "an output's `key`", row_time: "`row-time`", output_formats: "an output's format";
            plugin, probation, savepoints, inputs, tables, lookups, outputs, stages, linked_outputs, warnings, script
        });
        let stage = |(position, stage): (usize, &StageSpec)| {
            Some(format!(
                "stage `{}`: {}",
                stage.name,
                self.stage_alone(position).first_difference(&old.stage_alone(position))?
            ))
        };
        members.or(output).or(own.map(str::to_owned)).or_else(|| match self.stage_names() == old.stage_names() {
            true => self.stages.iter().enumerate().find_map(stage),
            false => Some("the list of [[stage]] names".to_owned()),
        })
    }
}

fn member<T>(
    kind: &str,
    new: &[T],
    old: &[T],
    name: fn(&T) -> &String,
    difference: fn(&T, &T) -> Option<&'static str>,
) -> Option<String> {
    if !new.iter().map(name).eq(old.iter().map(name)) {
        return Some(format!("the list of [[{kind}]] names"));
    }
    new.iter().zip(old).find_map(|(new, old)| Some(format!("{kind} `{}`: {}", name(new), difference(new, old)?)))
}

fn input(new: &Input, old: &Input) -> Option<&'static str> {
    let origin = match (&new.origin, &old.origin) {
        (new, old) if new == old => None,
        (Origin::Topic(new), Origin::Topic(old)) if new.topics == old.topics => {
            Some(if new.start == old.start { "`stop-at-end`" } else { "`start`" })
        }
        (Origin::Topic(_), _) => Some("`topic`"),
        (Origin::Source(..) | Origin::Link(_), _) => Some("`from`"),
        _ => Some("`file`"),
    };
    origin.or(differing!(new, old, Input {
        format: "`format` or `separator`", schemas: "`schema-registry`, `schemas` or `proto`", key: "`key`",
        columns: "`columns`",
        keep_keyless: "`keep-keyless`", id: "`id`",
        version: "`version`", time: "`timestamp`", timestamp_unit: "`timestamp-unit`", timezone: "`timezone`",
        out_of_order: "`out-of-order`", idle_after: "`idle-after`", required: "`required`", max_future: "`max-future`",
        has_watermark: "`watermark`", metadata: "`metadata`",
        changes_rows: "`changes`", decoding: "how records are decoded or which columns [select] reads",
        expressions: "`types`, `where` or `key-expression`";
        name, origin
    }))
}

fn lookup(new: &Lookup, old: &Lookup) -> Option<&'static str> {
    differing!(new, old, Lookup {
        input: "`input`", by: "`by`", source: "the source", cache_ttl: "`cache-ttl`", cache_bytes: "`cache-size`",
        timeout: "`timeout`", retries: "`retries`", concurrency: "`concurrency`", on_failure: "`on-failure`",
        returns: "`returns`", all_rows: "`all-rows`";
        name
    })
}
