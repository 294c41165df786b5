//! Tells a SQL script from another that comes to the same job name.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScriptIdentity {
    /// Absolute.
    pub path: std::path::PathBuf,
    /// Of the job file that it compiles to.
    pub digest: String,
    /// The topics and files that it names as sinks.
    pub sinks: Vec<String>,
}

impl ScriptIdentity {
    /// Why this script may not take over the job of an `earlier` one. It may be edited, or moved, or both if it
    /// keeps its file's name and its sinks.
    pub fn clash(&self, earlier: &Self, job: &str) -> Option<String> {
        let is_namesake =
            self.path.file_name() == earlier.path.file_name() && !self.sinks.is_empty() && self.sinks == earlier.sinks;
        (self.path != earlier.path && self.digest != earlier.digest && !is_namesake).then(|| {
            format!(
                "the job `{job}` belongs to another script, {}, which has the same 'properties.group.id' or file name. \
                 Give this one a job of its own with SET 'pipeline.name' = 'NAME'; or, if it is that job's new version, \
                 with SET 'pipeline.name' = '{job}'",
                earlier.path.display()
            )
        })
    }
}
