//! The two traits that a plugin can implement, and the macro that exports them.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::{Context, Error, Match, Record, Result, Setup, Timer, fail};

/// A plugin that handles records and timers itself.
///
/// Hooks take `&self` because one instance serves many keys and may be replaced between any two
/// calls: what must last belongs in state. If a hook fails or panics, all that it did is undone.
pub trait Rule: Sized + 'static {
    /// The job's `[plugin.config]`.
    type Config: DeserializeOwned;

    /// The version of the state that this rule writes. Raise it when that changes shape.
    const STATE_VERSION: u32 = 1;

    /// The oldest version that [`migrate`](Self::migrate) can convert.
    const OLDEST_STATE_VERSION: u32 = Self::STATE_VERSION;

    /// Whether the rule has a [`revisit`](Self::revisit). Without this the host refuses to call it.
    const REVISITS: bool = false;

    /// Checks the config, and declares state and outputs. An error refuses the plugin.
    fn open(config: Self::Config, setup: &Setup) -> Result<Self>;

    /// Handles one record.
    fn process_element(&self, ctx: &Context, record: &Record) -> Result;

    /// Handles one timer, which is no longer set.
    fn on_timer(&self, _ctx: &Context, _timer: &Timer) -> Result {
        Err(Error::in_job("a timer fired, but the rule has no `on_timer`".to_owned()))
    }

    /// Converts the current key's state and timers from version `stored`. It cannot emit.
    fn migrate(&self, _ctx: &Context, stored: u32) -> Result {
        Err(Error::in_job(format!("state is at version {stored}, but the rule has no `migrate`")))
    }

    /// Brings the current key up to date, when an operator asks for it with `mortise revisit`. It may
    /// do all that [`on_timer`](Self::on_timer) may. Set [`REVISITS`](Self::REVISITS) with it.
    fn revisit(&self, _ctx: &Context) -> Result {
        Err(Error::in_job("the rule sets `REVISITS`, but has no `revisit`".to_owned()))
    }
}

/// A plugin that shapes the matches of a `[join]`.
pub trait Merge: Sized + 'static {
    /// The job's `[plugin.config]`.
    type Config: DeserializeOwned;

    /// Checks the config and declares outputs. An error refuses the plugin.
    fn open(config: Self::Config, setup: &Setup) -> Result<Self>;

    /// Emits one row, to any output, to accept the match, or none to reject it.
    fn merge(&self, matched: &Match) -> Result;
}

/// The config of a plugin that takes none.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoConfig {}

/// Makes the crate a plugin: `export!(rule = MyRule)`, `export!(merge = MyMerge)`, or
/// `export!(rule = MyRule, merge = MyMerge)` for one that serves both kinds of job.
#[macro_export]
macro_rules! export {
    (rule = $rule:ty $(,)?) => {
        $crate::export!(@ Some($crate::__private::open_rule::<$rule>), None);
    };
    (merge = $merge:ty $(,)?) => {
        $crate::export!(@ None, Some($crate::__private::open_merge::<$merge>));
    };
    (rule = $rule:ty, merge = $merge:ty $(,)?) => {
        $crate::export!(@
            Some($crate::__private::open_rule::<$rule>),
            Some($crate::__private::open_merge::<$merge>)
        );
    };
    (@ $rule:expr, $merge:expr) => {
        // The linker prints this name if the macro is missing.
        #[unsafe(no_mangle)]
        fn a_plugin_must_call_mortise_sdk_export() -> $crate::__private::Exports {
            $crate::__private::Exports { rule: $rule, merge: $merge }
        }
    };
}

/// A [`Rule`] without its type, which the SDK's exports cannot name.
pub trait AnyRule {
    fn process_element(&self, ctx: &Context, record: &Record) -> Result;
    fn on_timer(&self, ctx: &Context, timer: &Timer) -> Result;
    fn migrate(&self, ctx: &Context, stored: u32) -> Result;
    fn revisit(&self, ctx: &Context) -> Result;
}

impl<R: Rule> AnyRule for R {
    fn process_element(&self, ctx: &Context, record: &Record) -> Result {
        Rule::process_element(self, ctx, record)
    }

    fn on_timer(&self, ctx: &Context, timer: &Timer) -> Result {
        Rule::on_timer(self, ctx, timer)
    }

    fn migrate(&self, ctx: &Context, stored: u32) -> Result {
        Rule::migrate(self, ctx, stored)
    }

    fn revisit(&self, ctx: &Context) -> Result {
        Rule::revisit(self, ctx)
    }
}

type AnyMerge = dyn Fn(&Match) -> Result;

/// An opened plugin.
pub enum Plugin {
    Rule(Box<dyn AnyRule>),
    Merge(Box<AnyMerge>),
}

impl Plugin {
    pub(crate) fn rule(&self) -> Result<&dyn AnyRule> {
        match self {
            Self::Rule(rule) => Ok(rule.as_ref()),
            Self::Merge(_) => fail!("the plugin was opened as a merge, and called as a rule"),
        }
    }

    pub(crate) fn merge(&self, matched: &Match) -> Result {
        match self {
            Self::Merge(merge) => merge(matched),
            Self::Rule(_) => fail!("the plugin was opened as a rule, and called as a merge"),
        }
    }
}

type Open = fn(&str, &Setup) -> Result<Plugin>;

/// What [`export!`] was given.
pub struct Exports {
    /// For a job without a join.
    pub rule: Option<Open>,
    /// For a job with one.
    pub merge: Option<Open>,
}

impl Exports {
    /// Opens whichever of the two the job needs.
    pub(crate) fn open(&self, config: &str, setup: &Setup) -> Result<Plugin> {
        let (open, lacking) = match setup.join_kind() {
            Some(_) => (self.merge, "is a rule, but a job with a [join] needs a merge: remove the [join]"),
            None => (self.rule, "is a merge, but the job has no [join]: add one"),
        };
        let refusal = || Error::in_job(format!("this plugin {lacking}, or use another plugin"));
        open.ok_or_else(refusal)?(config, setup)
    }
}

/// Opens `R` and forgets its type.
pub fn open_rule<R: Rule>(config: &str, setup: &Setup) -> Result<Plugin> {
    setup.host.declare_state_version(R::STATE_VERSION, R::OLDEST_STATE_VERSION);
    if R::REVISITS {
        setup.host.declare_revisit();
    }
    Ok(Plugin::Rule(Box::new(R::open(read_config(config)?, setup)?)))
}

/// Opens `M` and forgets its type.
pub fn open_merge<M: Merge>(config: &str, setup: &Setup) -> Result<Plugin> {
    let merge = M::open(read_config(config)?, setup)?;
    Ok(Plugin::Merge(Box::new(move |matched| merge.merge(matched))))
}

fn read_config<C: DeserializeOwned>(json: &str) -> Result<C> {
    // Going through a tree keeps lines and columns out of errors: the user wrote TOML.
    let tree: serde_json::Value = serde_json::from_str(json)?;
    serde_path_to_error::deserialize(tree).map_err(|error| {
        Error::in_job(match error.path().iter().next() {
            Some(_) => format!("plugin.config.{}: {}", error.path(), error.inner()),
            None => format!("plugin.config: {}", error.inner()),
        })
    })
}
