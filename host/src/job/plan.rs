//! A job file after checking: every default filled in, every path resolved.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::{
    Aggregate, Arrangement, Claim, Decoding, Definition, Join, JoinKind, MetadataField, OutputFormat, RowExpressions,
    ScriptIdentity, Select, TopicInput,
};
use crate::expression::Type;
use crate::model::{InputId, Limits, Millis, PartitionId, Timestamp};

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// Required with Kafka; otherwise "job" unless given.
    pub name: String,
    pub delivery: Delivery,
    pub on_error: OnError,
    pub on_end: OnEnd,
    pub guarantee: Guarantee,
    pub advance_when_idle: bool,
    pub emit_from: Option<Timestamp>,
    pub shards: u16,
    /// Several processes share the job. Every input and output is then a topic.
    pub cluster: bool,
    /// A node of a cluster keeps a copy of the shards that it does not run.
    pub standby: bool,
    pub commit_interval: Millis,
    pub memory_bytes: usize,
    /// It shares a server, so it is stopped before its inputs take more than its `memory`.
    pub is_tenants: bool,
    /// How long a newly deployed version is watched for failures that the old one does not have.
    pub probation: Millis,
    pub limits: Limits,
    pub plugin: Option<PluginSpec>,
    /// librdkafka properties. Present whenever an input or an output is a topic.
    pub kafka: Option<BTreeMap<String, String>>,
    pub inputs: Vec<Input>,
    pub outputs: BTreeMap<String, Destination>,
    pub join: Option<Join>,
    /// Shapes the join's matches, or the groups of `aggregate`, or else each record.
    pub select: Option<Select>,
    pub aggregate: Option<Aggregate>,
    /// In which expressions take local times.
    pub time_zone: TimeZone,
    /// Set if the job has its name by default, and so may share it by mistake.
    pub script: Option<ScriptIdentity>,
    /// For a script, the digest of the shape that an earlier release made of it.
    pub earlier_digest: Option<String>,
    pub lookups: Vec<Lookup>,
    /// Loaded before the job starts and then followed. A table's `key` is what its rows are found by.
    pub tables: Vec<Input>,
    pub savepoints: Savepoints,
    /// Empty for a job of one stage, whose rule is `plugin`, `join` and `select` above.
    pub stages: Vec<StageSpec>,
    /// The fields by which an output's rows are keyed.
    pub output_keys: BTreeMap<String, Vec<FieldPath>>,
    /// The input whose time an interval join's rows have. Without one, they have the later of their two.
    pub row_time: Option<InputId>,
    /// In the plan of a stage, the outputs that later stages read.
    pub linked_outputs: Vec<String>,
    /// Of the outputs that are not plain JSON.
    pub output_formats: BTreeMap<String, OutputFormat>,
    /// What is allowed, and probably not meant. Each names its line.
    pub warnings: Vec<String>,
    pub definition: Arc<Definition>,
    pub claim: Claim,
    pub arrangement: Arrangement,
    /// What stages that the job once had were stored under.
    pub retired_stages: Vec<String>,
    pub inheritances: Vec<super::Inheritance>,
    /// Set once the plan has been arranged.
    pub written: Option<Arc<Self>>,
}

/// One `[[stage]]`.
#[derive(Clone, Debug, PartialEq)]
pub struct StageSpec {
    pub name: String,
    pub delivery: Delivery,
    pub inputs: Vec<Input>,
    pub plugin: Option<PluginSpec>,
    pub join: Option<Join>,
    pub select: Option<Select>,
    pub aggregate: Option<Aggregate>,
    pub lookups: Vec<Lookup>,
    pub row_time: Option<InputId>,
    pub arrangement: Arrangement,
}

impl Plan {
    pub fn input_names(&self) -> Vec<String> {
        self.inputs.iter().map(|input| input.name.clone()).collect()
    }

    pub fn inputs_by_id(&self) -> impl Iterator<Item = (InputId, &Input)> {
        (0..).map(InputId).zip(&self.inputs)
    }

    /// Each with the id of its first partition. A topic that two inputs read comes twice.
    pub fn named_topics(&self) -> impl Iterator<Item = (PartitionId, &String)> {
        let origins = self.inputs_by_id().filter_map(|(id, input)| {
            if let Origin::Topic(origin) = &input.origin { Some((id, &origin.topics)) } else { None }
        });
        origins.flat_map(|(input, topics)| {
            topics.named().iter().map(move |name| (PartitionId { input, number: topics.first_number(name) }, name))
        })
    }

    /// Whether the plugin is the rule, and not a part of a join or of `[select]`.
    pub fn runs_own_rule(&self) -> bool {
        self.join.is_none() && self.select.is_none()
    }

    /// How long what is not written again is kept.
    pub fn ttl(&self) -> Option<Millis> {
        match self.join.as_ref().map(|join| join.kind) {
            Some(JoinKind::Regular { ttl } | JoinKind::Latest { ttl }) => ttl,
            _ => self.aggregate.as_ref()?.ttl,
        }
    }

    /// The same job in one process, with no output routed or encoded.
    pub fn without_outputs(self) -> Self {
        Self { outputs: BTreeMap::new(), output_formats: BTreeMap::new(), cluster: false, ..self }
    }

    pub fn reads_topics(&self) -> bool {
        self.inputs.iter().any(|input| matches!(input.origin, Origin::Topic(_)))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Delivery {
    #[default]
    Arrival,
    EventTime,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OnError {
    #[default]
    DeadLetter,
    Pause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OnEnd {
    Flush,
    Suspend,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Guarantee {
    #[default]
    ExactlyOnce,
    AtLeastOnce,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PluginSpec {
    /// A component, or a project folder to build. Absent where the component is given another way.
    pub path: Option<PathBuf>,
    /// `plugin.config` as a JSON object.
    pub config: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Input {
    pub name: String,
    pub origin: Origin,
    pub format: Format,
    /// The columns of a CSV file that has no header; otherwise empty.
    pub columns: Vec<String>,
    /// Set if payloads are Avro or Protobuf. They become JSON before `format` applies.
    pub schemas: Option<Schemas>,
    pub key: Selector,
    /// A record with no key takes part in the join and matches nothing, instead of being a dead letter.
    pub keep_keyless: bool,
    pub id: Option<Selector>,
    pub version: Option<Vec<FieldPath>>,
    pub decoding: Decoding,
    /// In an interval or window join, updates and deletes change the row that waits, instead of being events.
    pub changes_rows: bool,
    pub time: TimeSource,
    pub timestamp_unit: Option<TimeUnit>,
    pub timezone: TimeZone,
    pub out_of_order: Millis,
    pub idle_after: Option<Millis>,
    pub required: bool,
    /// Otherwise the job's watermark takes no notice of this input.
    pub has_watermark: bool,
    /// What is added to each row, under which name.
    pub metadata: Vec<(String, MetadataField)>,
    /// Applies to topics only.
    pub max_future: Millis,
    /// A record must pass the `where` of each. At most one gives the key.
    pub expressions: Vec<RowExpressions>,
    /// The only members of a record that its rule sees.
    pub keep: Option<Vec<String>>,
    /// Set if the job had state by then.
    pub added_at: Option<Timestamp>,
    /// The `where` of this link has changed, so a row that it fails may have passed before.
    pub is_refiltered: bool,
}

impl Input {
    /// The columns that expressions read before the record reaches its stage.
    pub fn computed_from(&self) -> impl Iterator<Item = &(String, Type)> {
        let time = if let TimeSource::Computed(time) = &self.time { Some(&**time) } else { None };
        self.expressions.iter().chain(time).flat_map(RowExpressions::read_columns)
    }

    /// With `keep-keyless`, the key of records that have none. No other input's records share it.
    pub fn keyless_key(&self) -> Option<Vec<u8>> {
        self.keep_keyless.then(|| format!("\0no key in {}", self.name).into_bytes())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    Topic(TopicInput),
    File(PathBuf),
    Stdin,
    /// In a stage: one of the job's inputs, with where that is read from.
    Source(InputId, Box<Origin>),
    Link(LinkInput),
    /// Only in an arranged plan. In a stage it names the job's input that it read, if it read one.
    Removed(Option<InputId>),
}

impl Origin {
    /// The topic, file or link behind an input of a stage.
    pub fn source(&self) -> &Self {
        if let Self::Source(_, origin) = self { origin } else { self }
    }
}

/// An output of an earlier stage.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LinkInput {
    pub stage: String,
    pub output: String,
    /// It is a join's, and withdraws each row that changes before it sends the new one.
    pub retracts: bool,
}

/// Where a job with no stored position begins.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Start {
    Earliest,
    Latest,
    /// The offsets of the job's consumer group, and the earliest where it has none.
    Committed,
    At(Timestamp),
    /// By partition. One that is not listed starts as for `Committed`.
    Offsets(BTreeMap<u32, u64>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Json,
    /// With no separator given, the header decides.
    Csv {
        separator: Option<u8>,
    },
    /// Bytes that the plugin decodes.
    Raw,
    /// JSON rows by Kafka key, where a tombstone deletes.
    Upsert,
    Debezium,
    Canal,
    Maxwell,
}

impl Format {
    pub fn is_change_stream(self) -> bool {
        matches!(self, Self::Upsert | Self::Debezium | Self::Canal | Self::Maxwell)
    }

    /// Each message says when and in which table its change was made.
    pub fn has_envelope(self) -> bool {
        self.is_change_stream() && self != Self::Upsert
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Schemas {
    Registry {
        url: String,
    },
    /// Schema files by schema id.
    Files(BTreeMap<u32, PathBuf>),
    /// A .proto file, and the message of records that do not name theirs.
    Proto {
        file: PathBuf,
        message: Option<String>,
    },
}

/// A field's name, or a dotted path to it, split at the dots.
pub type FieldPath = Vec<String>;

/// Where a key or an id comes from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Selector {
    Fields(Vec<FieldPath>),
    MessageKey,
    /// Only for an id: all of the row's columns.
    WholeRow,
    /// Only for a key: these expressions, as they were written.
    Computed(Vec<String>),
    /// Only for the key of a `[select]` without a join: the row's id, or else its Kafka key, or else its partition.
    Natural,
}

/// As the manifest stores it.
impl std::fmt::Display for Selector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&match self {
            Self::Fields(fields) => fields.iter().map(|path| path.join(".")).collect::<Vec<_>>().join(", "),
            Self::MessageKey => "@key".to_owned(),
            Self::WholeRow => "@row".to_owned(),
            Self::Natural => "its own key".to_owned(),
            Self::Computed(expressions) => format!("({})", expressions.join(", ")),
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum TimeSource {
    Field(FieldPath),
    /// The time is the one `key` of these.
    Computed(Box<RowExpressions>),
    /// The Kafka timestamp or, for a change envelope, its source's time.
    Message,
    /// The time of reading.
    Reading,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TimeUnit {
    S,
    Ms,
    Us,
    Ns,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Destination {
    Topic(String),
    File(PathBuf),
    Terminal,
}

impl std::fmt::Display for Destination {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Topic(topic) => write!(f, "topic {topic}"),
            Self::File(path) => write!(f, "file {}", path.display()),
            Self::Terminal => f.write_str("the terminal"),
        }
    }
}

/// A dimension fetched for each record of one input.
#[derive(Clone, Debug, PartialEq)]
pub struct Lookup {
    pub name: String,
    /// What its results are stored under.
    pub id: u16,
    pub input: InputId,
    pub by: LookupKey,
    /// As what expressions read the result.
    pub returns: Option<Type>,
    /// The result is an array of every row that has the key.
    pub all_rows: bool,
    pub source: LookupSource,
    /// How long an answer is reused. Zero turns the cache off.
    pub cache_ttl: Millis,
    pub cache_bytes: usize,
    /// For one attempt.
    pub timeout: Millis,
    /// Attempts after the first, before `on_failure` applies.
    pub retries: u32,
    /// Requests in flight at once.
    pub concurrency: usize,
    pub on_failure: OnFailure,
}

#[derive(Clone, Debug, PartialEq)]
pub enum LookupKey {
    /// The record's field whose text is looked up.
    Field(FieldPath),
    /// These may read the results of earlier lookups.
    Computed(Box<RowExpressions>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LookupSource {
    /// The query takes the looked-up text as `$1`.
    Postgres { url: String, query: String },
    /// The Redis key is the prefix and then the looked-up text.
    Redis { url: String, prefix: String, kind: RedisType },
    /// The URL holds `{key}`, in its path or query.
    Http { url: String, headers: BTreeMap<String, String> },
    /// An index into [`Plan::tables`].
    Table(usize),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RedisType {
    #[default]
    String,
    Hash,
}

/// What becomes of a record whose lookup has used up its retries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OnFailure {
    /// Keep trying, and hold the input back.
    #[default]
    Wait,
    DeadLetter,
    /// Hand the rule the failure in place of a value.
    Continue,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Savepoints {
    /// A folder or an `s3://` URL. Defaults to a folder within the job's state folder.
    pub location: Option<String>,
    /// How many to keep of those taken by hand; all, if absent.
    pub keep: Option<usize>,
}
