//! The graph as `mortise check` prints it.

use std::fmt::{self, Display};

use super::{Graph, Role, Stage};
use crate::job::{Input, Origin};
use crate::model::{MAIN, Millis};

impl Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, stage) in self.stages.iter().enumerate() {
            match &stage.role {
                Role::Directory => {}
                Role::Rule => self.describe_rule(index, stage, f)?,
                Role::Materializer { output, .. } => {
                    let fields = Vec::from_iter(stage.plan.output_keys[output].iter().map(|path| path.join(".")));
                    writeln!(f, "  -> {}, keyed by {}", self.plan.output_name(stage.owner, output), fields.join(", "))?;
                }
            }
        }
        Ok(())
    }
}

impl Graph {
    /// A stage's name for a user.
    pub fn title(&self, stage: &Stage) -> String {
        let whole = self.plan.stages.get(stage.owner).map_or(&self.plan.name, |own| &own.name);
        if self.plan.stored_name(stage.owner).is_empty() {
            format!("{whole}{}", stage.name)
        } else {
            stage.name.clone()
        }
    }

    fn describe_rule(&self, index: usize, stage: &Stage, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rule = match (&stage.plan.join, &stage.plan.plugin) {
            (Some(join), Some(_)) => format!("{} join with merge", join.kind.name()),
            (Some(join), None) => format!("{} join", join.kind.name()),
            (None, _) if stage.plan.aggregate.is_some() => "aggregate".to_owned(),
            (None, _) if stage.plan.select.is_some() => "select".to_owned(),
            (None, _) => "rule".to_owned(),
        };
        let lag = match stage.lag {
            Millis(i64::MAX) => ", whose time stands until the input ends".to_owned(),
            Millis(1000..) => format!(", whose watermark trails the job's by {}", Millis(stage.lag.0 / 1000 * 1000)),
            _ => String::new(),
        };
        writeln!(f, "stage {}: {rule}{lag}", self.title(stage))?;
        for (input, entry) in stage.plan.inputs.iter().zip(&stage.entries).filter(|(input, _)| !input.is_removed()) {
            let filters =
                input.expressions.iter().filter_map(|own| Some(format!(" where {}", own.filter_text.as_ref()?)));
            let moves = if *entry == index { "" } else { ", through the row directory" };
            writeln!(f, "  <- {}{} by {}{moves}", self.origin_of(input), String::from_iter(filters), input.key)?;
        }
        Ok(())
    }

    fn origin_of(&self, input: &Input) -> String {
        match &input.origin {
            Origin::Link(link) if link.output == MAIN => format!("stage {}", link.stage),
            Origin::Link(link) => format!("stage {}.{}", link.stage, link.output),
            Origin::Source(id, _) => format!("input {}", self.plan.inputs[id.index()].name),
            _ => format!("input {}", input.name),
        }
    }
}
