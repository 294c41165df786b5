//! A job file's options as they were written, so that they can be compared, and kept with the job's state.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::sync::LazyLock;

use anyhow::{Context as _, Result};
use regex::Regex;
use sha2::{Digest, Sha256};
use toml::de::DeValue;

use super::document::{Document, Section};
use super::setting::Setting;
use super::{Context, Plan, root};

/// These belong to a process, and each start takes them from its own job file.
const OF_THE_PROCESS: [&str; 6] = ["name", "shards", "cluster", "standby", "memory", "kafka"];
/// These are read anew at each start or deploy, and have no bearing on any row.
const OF_A_DEPLOY: [&str; 2] = ["probation", "savepoints"];
/// The order of their options means nothing.
const SECTIONS: [&str; 9] = ["input", "output", "table", "lookup", "stage", "join", "select", "aggregate", "limits"];
const SECRET: &str = "\"(secret)\"";
const SHOWN_CHARS: usize = 200;

pub type Secrets = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq)]
enum Node {
    /// As TOML.
    Value(String),
    List(Vec<Node>),
    Table(Vec<(String, Node)>),
}

/// A job's *shape* is all of this but its plugins, its secrets and what belongs to a process or a deploy.
#[derive(Debug)]
pub struct Definition {
    options: Node,
    context: Context,
    /// Of the shape.
    pub digest: String,
}

impl PartialEq for Definition {
    fn eq(&self, other: &Self) -> bool {
        self.options == other.options
    }
}

impl Definition {
    pub(super) fn of(root: Section<'_>) -> Result<Self> {
        let options = Node::of_section(root, true)?;
        Ok(Self { digest: options.digest(), options, context: root.document.context.clone() })
    }

    /// What [`Self::digest`] would be if no input had `keep`.
    pub fn digest_without_keep(&self) -> String {
        self.options.without_keep().digest()
    }

    /// The shape as TOML.
    pub fn text(&self) -> String {
        self.options.shape().document()
    }

    /// By option, the values that [`Self::text`] leaves out.
    pub fn secrets(&self) -> Secrets {
        let mut secrets = Secrets::new();
        self.options.clone().each_value("", &mut |label, value| {
            secrets.extend(is_secret(label, value).then(|| (label.to_owned(), value.clone())));
        });
        secrets
    }

    /// Whether a deploy from one to the other only changes plugins.
    pub fn differs_only_in_plugins(&self, other: &Self) -> bool {
        let [own, other] = [self, other].map(|one| one.options.without(&OF_A_DEPLOY).without_plugins());
        own.without(&OF_THE_PROCESS) == other.without(&OF_THE_PROCESS)
    }

    /// What differs from the shape that had this `text`, in the job file's words.
    pub fn changes_from(&self, text: &str) -> Result<Vec<String>> {
        let [old, new] = [self.parse(text)?, self.options.shape()].map(|shape| shape.without_plugins());
        let mut lines = Vec::new();
        compare("", Some(&old), Some(&new), &mut lines);
        Ok(lines)
    }

    pub fn input_has(&self, input: &str, option: &str) -> bool {
        let inputs = self.options.get("input").map(Node::items).unwrap_or_default();
        inputs.iter().any(|own| own.name().as_deref() == Some(input) && own.get(option).is_some())
    }

    /// A stage's `[select]` as it is written: all of it, and each column.
    pub fn select_of(&self, position: usize) -> (String, BTreeMap<String, String>) {
        let stage = self.options.get("stage").and_then(|all| all.items().get(position)).unwrap_or(&self.options);
        let Some(select) = stage.get("select") else { return Default::default() };
        let columns = select.get("columns").map(Node::members).unwrap_or_default();
        (select.to_string(), columns.iter().map(|(name, text)| (name.clone(), text.to_string())).collect())
    }

    /// The job of the shape that had this `text`, with this file's other options.
    pub(super) fn plan_with_shape(&self, text: &str, secrets: &Secrets) -> Result<Plan> {
        let (mut shape, mut missing) = (self.parse(text)?, None);
        shape.each_value("", &mut |label, value| match secrets.get(label) {
            _ if value != SECRET || !may_be_secret(label) => {}
            Some(secret) => value.clone_from(secret),
            None => missing = Some(label.to_owned()),
        });
        if let Some(label) = missing {
            anyhow::bail!(
                "{label} holds a secret, which is not kept with the state, and the job file lacks it; put it there, \
                 or write the secret as ${{NAME}}"
            );
        }
        let is_own = |(name, _): &&(String, Node)| OF_THE_PROCESS.contains(&&**name) || OF_A_DEPLOY.contains(&&**name);
        let all = shape.members().iter().chain(self.options.members().iter().filter(is_own));
        let text = Node::Table(all.cloned().collect()).document();
        root::read(Document::parse(&text, &self.context)?.root()).context("the job's stored shape cannot run here")
    }

    fn parse(&self, text: &str) -> Result<Node> {
        let document = Document::parse(text, &self.context)?;
        Node::of_section(document.root(), true)
    }
}

fn may_be_secret(label: &str) -> bool {
    let option = label.rsplit(": ").next().unwrap_or_default();
    ["postgres", "redis", "http", "schema-registry"].contains(&option) || option.starts_with("headers.")
}

/// Whether the job file itself, and not only the environment, may give a secret in this quoted `value`.
fn is_secret(label: &str, value: &str) -> bool {
    static VARIABLE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$\{\w+\}").expect("the pattern is valid"));
    let value = value.trim_matches(['"', '\'']);
    let written = VARIABLE.replace_all(value, "");
    if !may_be_secret(label) {
        return false;
    } else if label.contains(": headers.") {
        // All that may stand beside a variable is a scheme, as in `Bearer ${TOKEN}`.
        return written == value || !(written.is_empty() || written.find(' ') == Some(written.len() - 1));
    } else if written == value {
        return value.contains(['@', '?']);
    }
    let (place, query) = written.split_once('?').unwrap_or((&written, ""));
    let has_password = place.rsplit_once('@').is_some_and(|(login, _)| !login.ends_with([':', '/']));
    let is_public =
        |own: &str| ["sslmode=", "sslrootcert=", "sslnegotiation="].iter().any(|name| own.starts_with(name));
    has_password
        || query
            .split('&')
            .any(|own| !(own.is_empty() || is_public(own) || own.ends_with('=') || own.ends_with("={key}")))
}

fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

fn within(label: &str, name: &str) -> String {
    if label.is_empty() || label.ends_with(' ') { format!("{label}{name}") } else { format!("{label}.{name}") }
}

impl Node {
    fn of(setting: Setting<'_>, is_option: bool) -> Result<Self> {
        Ok(match setting.value {
            DeValue::String(text) => Self::Value(quoted(text)),
            DeValue::Integer(_) => Self::Value(setting.number(i64::MIN..=i64::MAX)?.to_string()),
            DeValue::Float(number) => Self::Value(number.as_str().to_owned()),
            DeValue::Boolean(flag) => Self::Value(flag.to_string()),
            DeValue::Datetime(time) => Self::Value(time.to_string()),
            DeValue::Array(_) => {
                Self::List(setting.items().into_iter().map(|item| Self::of(item, is_option)).collect::<Result<_>>()?)
            }
            DeValue::Table(_) if is_option && setting.name == "plugin" => Self::Table(Vec::new()),
            DeValue::Table(_) => Self::of_section(setting.section()?, is_option && SECTIONS.contains(&setting.name))?,
        })
    }

    fn of_section(section: Section<'_>, has_options: bool) -> Result<Self> {
        let member = |setting: Setting<'_>| Ok((setting.name.to_owned(), Self::of(setting, has_options)?));
        let mut members = section.settings().into_iter().map(member).collect::<Result<Vec<_>>>()?;
        if has_options {
            members.sort_by(|a, b| a.0.cmp(&b.0));
        }
        Ok(Self::Table(members))
    }

    fn members(&self) -> &[(String, Self)] {
        if let Self::Table(members) = self { members } else { &[] }
    }

    fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    fn get(&self, name: &str) -> Option<&Self> {
        self.members().iter().find(|(own, _)| own == name).map(|(_, node)| node)
    }

    /// Of a `[[table]]`. An input of a stage is named after its `from`, unless it says otherwise.
    fn name(&self) -> Option<String> {
        Some(self.get("name").or(self.get("from"))?.to_string().trim_matches('"').to_owned())
    }

    fn without(&self, names: &[&str]) -> Self {
        Self::Table(self.members().iter().filter(|(name, _)| !names.contains(&&**name)).cloned().collect())
    }

    fn without_plugins(&self) -> Self {
        let member = |(name, node): &(String, Self)| match name.as_str() {
            "stage" => (name.clone(), Self::List(node.items().iter().map(Self::without_plugins).collect())),
            _ => (name.clone(), node.clone()),
        };
        Self::Table(self.without(&["plugin"]).members().iter().map(member).collect())
    }

    fn without_keep(&self) -> Self {
        let member = |(name, node): &(String, Self)| match name.as_str() {
            "stage" | "input" => (name.clone(), Self::List(node.items().iter().map(Self::without_keep).collect())),
            _ => (name.clone(), node.clone()),
        };
        Self::Table(self.without(&["keep"]).members().iter().map(member).collect())
    }

    fn digest(&self) -> String {
        hex::encode(&Sha256::digest(self.shape().without_plugins().document())[..8])
    }

    fn shape(&self) -> Self {
        let mut shape = self.without(&OF_THE_PROCESS).without(&OF_A_DEPLOY);
        shape.each_value("", &mut |label, value| {
            if is_secret(label, value) {
                SECRET.clone_into(value);
            }
        });
        shape
    }

    fn each_value(&mut self, label: &str, visit: &mut dyn FnMut(&str, &mut String)) {
        match self {
            Self::Value(value) => visit(label, value),
            Self::Table(members) => {
                members.iter_mut().for_each(|(name, node)| node.each_value(&within(label, name), visit))
            }
            Self::List(items) => {
                for item in items {
                    item.each_value(&format!("{label} `{}`: ", item.name().unwrap_or_default()), visit);
                }
            }
        }
    }

    fn document(&self) -> String {
        self.members().iter().fold(String::new(), |text, (name, node)| format!("{text}{} = {node}\n", Key(name)))
    }
}

struct Key<'a>(&'a str);

impl Display for Key<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        toml_edit::Key::new(self.0).fmt(f)
    }
}

impl Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Value(value) => f.write_str(value),
            Self::List(items) => write!(f, "[{}]", Vec::from_iter(items.iter().map(Self::to_string)).join(", ")),
            Self::Table(members) => {
                let members = members.iter().map(|(name, node)| format!("{} = {node}", Key(name)));
                write!(f, "{{ {} }}", Vec::from_iter(members).join(", "))
            }
        }
    }
}

fn compare(label: &str, old: Option<&Node>, new: Option<&Node>, lines: &mut Vec<String>) {
    let (both, before) = (|| old.into_iter().chain(new), lines.len());
    let union = |of: &dyn Fn(&Node) -> Vec<String>| {
        let (new, old) = (new.map(of).unwrap_or_default(), old.map(of).unwrap_or_default());
        [new.clone(), old.into_iter().filter(|name| !new.contains(name)).collect()].concat()
    };
    if old == new {
        return;
    } else if both().all(|node| matches!(node, Node::Table(_))) {
        for name in union(&|table| table.members().iter().map(|(name, _)| name.clone()).collect()) {
            let [old, new] = [old, new].map(|table| table?.get(&name));
            compare(&within(label, &name), old, new, lines);
        }
    } else if both().all(|list| !list.items().is_empty() && list.items().iter().all(|item| item.name().is_some())) {
        for name in union(&|list| list.items().iter().filter_map(Node::name).collect()) {
            match [old, new].map(|list| list?.items().iter().find(|item| item.name().as_ref() == Some(&name))) {
                [None, _] => lines.push(format!("{label} `{name}` is added")),
                [_, None] => lines.push(format!("{label} `{name}` is removed")),
                [old, new] => compare(&format!("{label} `{name}`: "), old, new, lines),
            }
        }
    } else {
        let shown = |node: &Node| format!("{:.SHOWN_CHARS$}", node.to_string());
        let [old, new] = [old, new].map(|node| node.map_or("(not set)".to_owned(), shown));
        return lines.push(format!("{label}: {old} -> {new}"));
    }
    if lines.len() == before && old.is_some() && new.is_some() {
        lines.push(format!("{label}: another order"));
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_variable_hides_no_secret_that_is_written_beside_it() {
        let cases = [
            ("postgres", "postgres://app:${PASSWORD}@${HOST:-db}/shop?sslmode=require", false),
            ("postgres", "postgres://app:${PASSWORD}@db/shop?sslmode=require&sslpassword=hunter2", true),
            ("postgres", "postgres://app:written@${HOST}/shop", true),
            ("redis", "redis://:${PASSWORD:-written}@cache", true),
            ("http", "https://written@${HOST}/{key}", true),
            ("http", "https://${HOST}/users?id={key}&token=${TOKEN}", false),
            ("http", "https://${HOST}/{key}?token=written", true),
            ("headers.authorization", "Bearer ${TOKEN}", false),
            ("headers.authorization", "${SCHEME} written", true),
        ];
        for (option, value, secret) in cases {
            assert_eq!(super::is_secret(&format!("lookup `a`: {option}"), &super::quoted(value)), secret, "{value}");
        }
    }
}
