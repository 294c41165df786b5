//! An input's options for what its bytes mean.

use anyhow::Result;
use regex::{Regex, RegexBuilder};

use super::document::Section;
use super::setting::Setting;
use super::{FieldPath, Format, Input, Origin, Select, TimeUnit, names};
use crate::expression::Type;

pub(super) const OPTIONS: &[&str] = &["decode", "encodings", "database", "table", "key-format"];
const MAX_PATTERN_BYTES: usize = 1 << 20;
const ENCODINGS: &[(&str, Encoding)] = &[
    ("decimal", Encoding::VariableDecimal),
    ("boolean", Encoding::Boolean),
    ("date", Encoding::Date),
    ("time-ms", Encoding::Time(TimeUnit::Ms)),
    ("time-us", Encoding::Time(TimeUnit::Us)),
    ("time-ns", Encoding::Time(TimeUnit::Ns)),
    ("timestamp-s", Encoding::Timestamp(TimeUnit::S)),
    ("timestamp-ms", Encoding::Timestamp(TimeUnit::Ms)),
    ("timestamp-us", Encoding::Timestamp(TimeUnit::Us)),
    ("timestamp-ns", Encoding::Timestamp(TimeUnit::Ns)),
];
const KEY_FORMATS: &[(&str, KeyFormat)] = &[
    ("json", KeyFormat::Json),
    ("text", KeyFormat::Text),
    ("integer", KeyFormat::Integer),
    ("avro", KeyFormat::WithSchema),
    ("protobuf", KeyFormat::WithSchema),
];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Decoding {
    /// Whether a plugin or a plain join gets logical types as their values, if the job says.
    pub decode: Option<bool>,
    /// For messages that carry no schema.
    pub encodings: Vec<(FieldPath, Encoding)>,
    pub timestamp_format: Option<String>,
    pub database: Option<Pattern>,
    pub table: Option<Pattern>,
    pub key_format: Option<KeyFormat>,
    /// The columns that `[select]` reads, if the stage has one.
    pub selected: Option<Vec<(String, Type)>>,
    /// The records go to a rule, and not to a join or a `[select]`.
    pub for_rule: bool,
    /// Keys and ids are made of the bytes as they came, as those in the job's state were.
    pub raw_keys: bool,
}

/// How Kafka Connect or Debezium writes a value that JSON has no type for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// The digits in Base64, with this scale.
    Decimal(i32),
    /// An object of those digits and their scale.
    VariableDecimal,
    /// 0 or 1.
    Boolean,
    Date,
    Time(TimeUnit),
    /// A local time, counted as if it were UTC.
    Timestamp(TimeUnit),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyFormat {
    Json,
    Text,
    /// Big-endian and signed.
    Integer,
    WithSchema,
}

/// A regular expression that must match a whole name.
#[derive(Clone, Debug)]
pub struct Pattern(String, Regex);

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Eq for Pattern {}

impl Pattern {
    pub(super) fn read(setting: Setting<'_>) -> Result<Self> {
        let text = setting.text()?;
        let build = |text: &str| RegexBuilder::new(text).size_limit(MAX_PATTERN_BYTES).build();
        let regex = build(text).and_then(|_| build(&format!("^(?:{text})$"))).map_err(|error| {
            setting.error(format!(
                "must be a name or a regular expression; {}",
                error.to_string().lines().last().unwrap_or_default()
            ))
        })?;
        Ok(Self(text.to_owned(), regex))
    }

    pub fn text(&self) -> &str {
        &self.0
    }

    pub fn matches(&self, name: &str) -> bool {
        self.1.is_match(name)
    }

    /// Whether it is a name, with dots perhaps.
    pub fn is_one_name(&self) -> bool {
        self.0.split(['.', '-']).all(|part| regex::escape(part.trim_end_matches('\\')) == part.trim_end_matches('\\'))
    }
}

pub(super) fn read(section: Section<'_>, origin: &Origin, format: Format) -> Result<Decoding> {
    if !format.has_envelope() {
        section.refuse(&["database", "table"], "applies only to the formats debezium, canal and maxwell; remove it")?;
    }
    if format == Format::Raw {
        section.refuse(&["decode", "encodings"], "needs fields, and raw records have none; remove it")?;
    }
    if !matches!(origin, Origin::Topic(_)) {
        section.refuse(&["key-format"], "applies only to a `topic`; remove it")?;
    }
    let key_format = section.read("key-format", |format| format.choice(KEY_FORMATS))?;
    if key_format == Some(KeyFormat::WithSchema)
        && ["schema-registry", "schemas", "proto"].iter().all(|name| section.get(name).is_none())
    {
        section.refuse(&["key-format"], "needs the keys' schemas; add `schema-registry`")?;
    }
    let encodings = section.read("encodings", |all| all.section()?.settings().into_iter().map(encoding).collect())?;
    Ok(Decoding {
        decode: section.read("decode", Setting::flag)?,
        encodings: encodings.unwrap_or_default(),
        database: section.read("database", Pattern::read)?,
        table: section.read("table", Pattern::read)?,
        key_format,
        ..Decoding::default()
    })
}

fn encoding(setting: Setting<'_>) -> Result<(FieldPath, Encoding)> {
    let encoding = match setting.text()?.strip_prefix("decimal(").and_then(|rest| rest.strip_suffix(')')) {
        Some(scale) => {
            let scale = scale
                .trim()
                .parse::<i16>()
                .map_err(|_| setting.error("takes the column's scale alone, as in \"decimal(2)\""))?;
            Encoding::Decimal(scale.into())
        }
        None => setting.choice(ENCODINGS)?,
    };
    Ok((setting.blame(names::parse_field(setting.name))?, encoding))
}

pub(super) fn timestamp_format(setting: Setting<'_>) -> Result<String> {
    let (pattern, sample) = (setting.text()?, jiff::Timestamp::UNIX_EPOCH.to_zoned_datetime(jiff::tz::TimeZone::UTC));
    let read_back =
        jiff::fmt::strtime::format(pattern, &sample).and_then(|text| jiff::fmt::strtime::parse(pattern, text));
    if read_back.and_then(|parts| parts.to_date()).is_err() {
        return Err(setting.error("must be a strftime pattern with a whole date, such as \"%Y/%m/%d %H:%M:%S\""));
    }
    Ok(pattern.to_owned())
}

/// Tells each input what its stage will do with the records.
pub(super) fn fit_to_stage(inputs: &mut [Input], select: Option<&Select>, joins: bool) {
    for (index, Input { decoding, .. }) in inputs.iter_mut().enumerate() {
        (decoding.selected, decoding.for_rule) =
            (select.map(|select| select.from[index].columns.clone()), !joins && select.is_none());
    }
}
