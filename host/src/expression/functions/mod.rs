//! The table of functions. Each entry has a function's usage, its line in docs/reference/functions.md, its type and its code.

mod collections;
mod conditions;
mod json;
mod numbers;
mod patterns;
mod text;
mod time;
mod usage;

use std::borrow::Cow;

use jiff::civil::DateTime;
use sqlparser::ast;

use super::bind::{self, Scope};
use super::{Checked, Context, EPOCH, Expr, Fault, Op, Outcome, Type, Value, collect_bounded};
pub(super) use patterns::Patterns;
use usage::{Kind, Usage};

/// Under their headings in the docs.
pub(super) const SECTIONS: [(&str, &[Function]); 7] = [
    ("Conditions", conditions::FUNCTIONS),
    ("Numbers", numbers::FUNCTIONS),
    ("Text and hashes", text::FUNCTIONS),
    ("Regular expressions", patterns::FUNCTIONS),
    ("JSON", json::FUNCTIONS),
    ("Time", time::FUNCTIONS),
    ("Arrays, maps and rows", collections::FUNCTIONS),
];

type Returns = fn(&[Expr]) -> Checked<Type>;
type Code = fn(&Arguments<'_>) -> Outcome;

pub struct Function {
    /// See [`Usage`].
    pub(super) usage: &'static str,
    /// Other names for it.
    pub(super) aliases: &'static [&'static str],
    #[cfg_attr(not(test), expect(dead_code, reason = "the docs are made of it"))]
    pub(super) summary: &'static str,
    body: Body,
}

#[derive(Clone, Copy)]
enum Body {
    /// Null if any argument is.
    Strict(Returns, Code),
    TakesNulls(Returns, Code),
    /// It may give another value at each call.
    Volatile(Returns, Code),
    /// It stands for another expression.
    Rewritten(fn(Vec<Expr>) -> Checked<Expr>),
}

const fn define(usage: &'static str, summary: &'static str, body: Body) -> Function {
    Function { usage, aliases: &[], summary, body }
}

const fn strict(usage: &'static str, summary: &'static str, returns: Returns, code: Code) -> Function {
    define(usage, summary, Body::Strict(returns, code))
}

const fn takes_nulls(usage: &'static str, summary: &'static str, returns: Returns, code: Code) -> Function {
    define(usage, summary, Body::TakesNulls(returns, code))
}

const fn volatile(usage: &'static str, summary: &'static str, returns: Returns, code: Code) -> Function {
    define(usage, summary, Body::Volatile(returns, code))
}

const fn rewritten(usage: &'static str, summary: &'static str, rewrite: fn(Vec<Expr>) -> Checked<Expr>) -> Function {
    define(usage, summary, Body::Rewritten(rewrite))
}

const BOOLEAN: Returns = |_| Ok(Type::Boolean);
const INT: Returns = |_| Ok(Type::INT);
const BIGINT: Returns = |_| Ok(Type::BIGINT);
const DOUBLE: Returns = |_| Ok(Type::Double);
const TEXT: Returns = |_| Ok(Type::Text);
const AS_FIRST: Returns = |args| Ok(args[0].ty.clone());

impl Function {
    const fn or(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    pub fn name(&self) -> &'static str {
        self.usage.split('(').next().unwrap_or_default()
    }

    pub fn is_volatile(&self) -> bool {
        matches!(self.body, Body::Volatile(..))
    }

    pub fn is_strict(&self) -> bool {
        matches!(self.body, Body::Strict(..))
    }

    pub(super) fn apply(&self, values: &[Cow<'_, Value>], call: &Expr, context: &Context) -> Outcome {
        let code = match self.body {
            Body::Strict(..) if values.iter().any(|value| value.is_null()) => return Ok(Value::Null),
            Body::Strict(_, code) | Body::TakesNulls(_, code) | Body::Volatile(_, code) => code,
            Body::Rewritten(_) => unreachable!("it was rewritten when it was bound"),
        };
        context.take(values.iter().map(|value| value.size()).sum())?;
        let value = code(&Arguments { values, call, context }).map_err(|cause| format!("{}: {cause}", self.name()))?;
        context.allow(if let Value::Text(text) = &value { text.len() } else { 0 }).map(|()| value)
    }

    pub(super) fn print(&self, args: &[Expr], print: &dyn Fn(&Expr) -> String) -> String {
        Usage::of(self.usage).print(args, print)
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.usage == other.usage
    }
}

impl std::fmt::Debug for Function {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.usage)
    }
}

fn all() -> impl Iterator<Item = &'static Function> {
    SECTIONS.into_iter().flat_map(|(_, functions)| functions)
}

fn named(name: &str) -> impl Iterator<Item = &'static Function> {
    all().filter(move |function| function.name() == name || function.aliases.contains(&name))
}

pub(super) fn bind(name: &str, arguments: &[&ast::Expr], scope: &dyn Scope) -> Checked<Expr> {
    if named(name).next().is_none() {
        let likeness = |known: &&str| (strsim::jaro_winkler(known, &format!("{name:.40}")) * 100.0) as u8;
        let near = all().map(Function::name).filter(|known| likeness(known) > 92).max_by_key(likeness);
        let hint = near.map(|near| format!(", unlike {near},")).unwrap_or_default();
        return Err(Fault::unsupported(0, format!("the function {name:.64}{hint}")));
    }
    let is_unit =
        |position| named(name).any(|function| Usage::of(function.usage).kind_at(position) == Some(Kind::Unit));
    let argument = |(position, argument): (usize, &&ast::Expr)| match argument {
        ast::Expr::Identifier(unit) if is_unit(position) => Ok(Expr::text(&unit.value.to_uppercase())),
        _ => bind::bind(argument, scope),
    };
    call(name, collect_bounded(arguments.iter().enumerate().map(argument))?)
}

/// The first function of this name that takes these arguments.
pub fn call(name: &str, args: Vec<Expr>) -> Checked<Expr> {
    let Some(function) = named(name).find(|function| Usage::of(function.usage).takes(&args)) else {
        return Err(misused(name, &Vec::from_iter(named(name).map(|function| function.usage)).join(" or "), &args));
    };
    Usage::of(function.usage).check_constants(&args).map_err(|cause| Fault::new(0, format!("{name}: {cause}")))?;
    match function.body {
        Body::Rewritten(rewrite) => rewrite(args),
        Body::Strict(returns, _) | Body::TakesNulls(returns, _) | Body::Volatile(returns, _) => {
            Ok(Expr { op: Op::Call(function), ty: returns(&args)?, args })
        }
    }
}

pub(super) fn misused(name: &str, usage: &str, args: &[Expr]) -> Fault {
    let types = Vec::from_iter(args.iter().take(8).map(|arg| arg.ty.to_string())).join(", ");
    Fault::new(0, format!("{name} cannot take ({types}); write {usage}, with a CAST where a type differs"))
}

/// Binding has checked each one's type. One that is left out or null reads as empty or zero.
struct Arguments<'a> {
    values: &'a [Cow<'a, Value>],
    call: &'a Expr,
    context: &'a Context,
}

impl Arguments<'_> {
    fn value(&self, position: usize) -> &Value {
        self.values.get(position).map_or(&Value::Null, |value| value)
    }

    fn ty(&self, position: usize) -> &Type {
        &self.call.args[position].ty
    }

    fn text(&self, position: usize) -> &str {
        self.text_or(position, "")
    }

    fn text_or<'s>(&'s self, position: usize, default: &'s str) -> &'s str {
        if let Value::Text(text) = self.value(position) { text } else { default }
    }

    fn integer(&self, position: usize) -> i64 {
        self.integer_or(position, 0)
    }

    fn integer_or(&self, position: usize, default: i64) -> i64 {
        if let Value::Integer(number) = self.value(position) { *number } else { default }
    }

    /// None if it is negative.
    fn count(&self, position: usize) -> Option<usize> {
        usize::try_from(self.integer(position)).ok()
    }

    fn double(&self, position: usize) -> f64 {
        self.value(position).approximate().unwrap_or_default()
    }

    fn items(&self, position: usize) -> &[Value] {
        if let Value::List(items) = self.value(position) { items } else { &[] }
    }

    /// As it is held.
    fn moment(&self, position: usize) -> DateTime {
        if let Value::Moment(moment) = self.value(position) { *moment } else { EPOCH }
    }

    /// As a clock in the job's zone shows it.
    fn local_time(&self, position: usize) -> DateTime {
        if self.ty(position).is_zoned() { self.context.to_local(self.moment(position)) } else { self.moment(position) }
    }
}

fn text(text: impl Into<String>) -> Outcome {
    Ok(Value::Text(text.into()))
}

fn text_or_null(text: Option<impl Into<String>>) -> Outcome {
    Ok(text.map_or(Value::Null, |text| Value::Text(text.into())))
}

fn integer(number: usize) -> Outcome {
    Ok(Value::Integer(number as i64))
}
