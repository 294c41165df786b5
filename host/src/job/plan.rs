//! A job file after checking: every default filled in, every path resolved.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Decoding, OutputFormat, TopicInput};
use crate::expression::{Expr, Type};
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
    pub commit_interval: Millis,
    pub memory_bytes: usize,
    /// How long a newly deployed version is watched for failures that the old one does not have.
    pub probation: Millis,
    pub limits: Limits,
    pub plugin: Option<PluginSpec>,
    /// librdkafka properties. Present whenever an input or an output is a topic.
    pub kafka: Option<BTreeMap<String, String>>,
    pub inputs: Vec<Input>,
    pub outputs: BTreeMap<String, Destination>,
    pub join: Option<Join>,
    /// Shapes the join's matches, in a job with no plugin.
    pub select: Option<Select>,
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
    pub lookups: Vec<Lookup>,
    pub row_time: Option<InputId>,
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
    pub timezone: jiff::tz::TimeZone,
    pub out_of_order: Millis,
    pub idle_after: Option<Millis>,
    pub required: bool,
    /// Applies to topics only.
    pub max_future: Millis,
    /// A record must pass the `where` of each. At most one gives the key.
    pub expressions: Vec<RowExpressions>,
}

/// An input's `types`, `where` and `key-expression`.
#[derive(Clone, Debug, PartialEq)]
pub struct RowExpressions {
    pub row: SelectInput,
    /// `where` as it was written.
    pub filter_text: Option<String>,
    pub key: Vec<Expr>,
}

impl Input {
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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    Earliest,
    Latest,
    /// The offsets of the job's consumer group, and the earliest where it has none.
    Committed,
    At(Timestamp),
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
}

/// As the manifest stores it.
impl std::fmt::Display for Selector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&match self {
            Self::Fields(fields) => fields.iter().map(|path| path.join(".")).collect::<Vec<_>>().join(", "),
            Self::MessageKey => "@key".to_owned(),
            Self::WholeRow => "@row".to_owned(),
            Self::Computed(expressions) => format!("({})", expressions.join(", ")),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TimeSource {
    Field(FieldPath),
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

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Join {
    pub kind: JoinKind,
    pub sides: JoinType,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JoinType {
    #[default]
    Inner,
    Left,
    Right,
    Full,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JoinKind {
    /// Both bounds are inclusive: an exclusive one has been moved by 1 ms. An absent one is open.
    Interval {
        lower: Option<Millis>,
        upper: Option<Millis>,
    },
    Window {
        window: Window,
        allowed_lateness: Millis,
    },
    Temporal,
    Regular {
        ttl: Option<Millis>,
    },
    Latest {
        ttl: Option<Millis>,
    },
}

impl JoinKind {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Interval { .. } => "interval",
            Self::Window { .. } => "window",
            Self::Temporal => "temporal",
            Self::Regular { .. } => "regular",
            Self::Latest { .. } => "latest",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Window {
    /// A tumbling window is one whose slide equals its size.
    Sliding {
        size: Millis,
        slide: Millis,
        offset: Millis,
    },
    Session {
        gap: Millis,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Select {
    pub columns: Vec<(String, Expr)>,
    /// One per input.
    pub from: Vec<SelectInput>,
    /// A pair that fails it is no match.
    pub on: Option<Expr>,
    /// A row that fails it is dropped, though its records count as matched.
    pub filter: Option<Expr>,
    /// Positions in `columns`. With none, a row keeps the key that the join gives it.
    pub key: Vec<usize>,
    pub iso_timestamps: bool,
    pub plain_decimals: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SelectInput {
    pub columns: Vec<(String, Type)>,
    /// A record that fails it is in no row, not even an outer one.
    pub filter: Option<Expr>,
    /// The size and offset of each record's own window, outside a window join.
    pub tumble: Option<(Millis, Millis)>,
    /// A value that is not of its type is null, instead of making a dead letter.
    pub ignore_parse_errors: bool,
}

/// A dimension fetched for each record of one input.
#[derive(Clone, Debug, PartialEq)]
pub struct Lookup {
    pub name: String,
    pub input: InputId,
    /// The record's field whose text is looked up.
    pub by: FieldPath,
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
