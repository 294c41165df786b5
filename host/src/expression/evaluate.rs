//! Expressions over a row of each input, in SQL's logic of true, false and null.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::BTreeMap;

use super::{Context, EPOCH, Expr, Op, Outcome, Part, Type, Value, arithmetic, cast, like};
use crate::model::Timestamp;

/// One input's row.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub columns: &'a [Value],
    pub lookups: &'a [Value],
    pub at: Timestamp,
    pub window: Option<(Timestamp, Timestamp)>,
    /// With its position from 1.
    pub element: Option<(&'a Value, i64)>,
}

impl<'a> Side<'a> {
    pub fn new(columns: &'a [Value], at: Timestamp) -> Self {
        Self { columns, lookups: &[], at, window: None, element: None }
    }

    #[inline]
    fn read(&self, part: Part) -> Option<Cow<'a, Value>> {
        let time = match part {
            Part::Column(index) => return Some(Cow::Borrowed(&self.columns[index])),
            Part::Lookup(index) => return self.lookups.get(index).map(Cow::Borrowed),
            Part::Element => return Some(Cow::Borrowed(self.element?.0)),
            Part::Ordinal => return Some(Cow::Owned(Value::Integer(self.element?.1))),
            Part::Present => return Some(Cow::Owned(Value::Boolean(true))),
            Part::Rowtime => self.at,
            Part::WindowStart => self.window?.0,
            Part::WindowEnd => self.window?.1,
            Part::Proctime | Part::RowNumber => unreachable!("no job file can name it"),
        };
        Some(Cow::Owned(Value::after(EPOCH, time.0)))
    }
}

/// Computes the stage's scalar function of these arguments.
type Plugin<'a> = &'a dyn Fn(Vec<Value>) -> Outcome;

#[derive(Clone, Copy)]
pub struct Rows<'a> {
    /// A slot per input, empty for the missing side of an outer row.
    pub sides: &'a [Option<Side<'a>>],
    pub context: &'a Context,
    pub plugin: Option<Plugin<'a>>,
}

impl<'a> Rows<'a> {
    pub fn new(sides: &'a [Option<Side<'a>>], context: &'a Context) -> Self {
        Self { sides, context, plugin: None }
    }

    /// True if there is no condition.
    #[inline]
    pub fn pass(&self, condition: Option<&'a Expr>) -> Outcome<bool> {
        condition.map_or(Ok(true), |condition| Ok(self.truth(condition)? == Some(true)))
    }

    #[inline]
    pub fn value(&self, expr: &'a Expr) -> Outcome<Cow<'a, Value>> {
        match &expr.op {
            Op::Literal(value) => Ok(Cow::Borrowed(value)),
            Op::Read(input, part) => {
                Ok(self.sides[*input].as_ref().and_then(|side| side.read(*part)).unwrap_or(Cow::Owned(Value::Null)))
            }
            _ => self.select(expr),
        }
    }

    /// The operations that hand on an argument, or a part of one.
    fn select(&self, expr: &'a Expr) -> Outcome<Cow<'a, Value>> {
        let chosen = match &expr.op {
            Op::Member(index) => return self.part(&expr.args[0], &Value::Integer(*index as i64 + 1)),
            Op::Item => return self.part(&expr.args[0], &*self.value(&expr.args[1])?),
            Op::OfInput => self.sides.iter().position(Option::is_some).unwrap_or_default(),
            Op::Case => {
                let mut at = 0;
                while at + 1 < expr.args.len() && self.truth(&expr.args[at])? != Some(true) {
                    at += 2;
                }
                (at + 1).min(expr.args.len() - 1)
            }
            Op::Coalesce => {
                let mut known = expr.args.iter().map(|arg| self.value_as(arg, &expr.ty));
                let first = known.find(|value| !value.as_ref().is_ok_and(|value| value.is_null()));
                return first.unwrap_or(Ok(Cow::Owned(Value::Null)));
            }
            _ => {
                let value = self.compute(expr)?;
                return self.context.hold(&value).map(|()| Cow::Owned(value));
            }
        };
        self.value_as(&expr.args[chosen], &expr.ty)
    }

    fn part(&self, whole: &'a Expr, index: &Value) -> Outcome<Cow<'a, Value>> {
        fn find<'v>(whole: &'v Value, index: &Value) -> &'v Value {
            let found = match (whole, index) {
                (Value::List(items), Value::Integer(position @ 1..)) => items.get(*position as usize - 1),
                (Value::Map(entries), Value::Text(key)) => {
                    entries.binary_search_by(|(name, _)| name.cmp(key)).ok().map(|at| &entries[at].1)
                }
                _ => None,
            };
            found.unwrap_or(&Value::Null)
        }
        Ok(match self.value(whole)? {
            Cow::Borrowed(whole) => Cow::Borrowed(find(whole, index)),
            Cow::Owned(whole) => Cow::Owned(find(&whole, index).clone()),
        })
    }

    fn value_as(&self, expr: &'a Expr, ty: &Type) -> Outcome<Cow<'a, Value>> {
        let value = self.value(expr)?;
        if expr.ty == *ty { Ok(value) } else { cast(&value, &expr.ty, ty, &self.context.zone).map(Cow::Owned) }
    }

    /// A copy that counts against the limits.
    fn owned_as(&self, expr: &'a Expr, ty: &Type) -> Outcome {
        let value = self.value_as(expr, ty)?;
        self.context.hold(&value).map(|()| value.into_owned())
    }

    fn compute(&self, expr: &'a Expr) -> Outcome {
        let (args, zone) = (&expr.args, &self.context.zone);
        let first = || self.value(&args[0]);
        // Beside an instant, a local time is the instant that it stands for.
        let has_instants = args.first().is_some_and(|arg| arg.ty.is_time()) && args.iter().any(|arg| arg.ty.is_zoned());
        let comparand = |arg: &'a Expr| match has_instants {
            true => self.value_as(arg, &Type::Timestamp { precision: 9, zoned: true }),
            false => self.value(arg),
        };
        let all = || args.iter().map(|arg| self.value(arg)).collect::<Outcome<Vec<_>>>();
        Ok(match &expr.op {
            Op::Construct => self.construct(expr)?,
            Op::Shift(by) => match *first()? {
                Value::Moment(time) if expr.ty == Type::Time => Value::Moment(
                    EPOCH.date().to_datetime(time.time().wrapping_add(jiff::SignedDuration::from_millis(by.0))),
                ),
                Value::Moment(moment) => Value::after(moment, by.0),
                _ => Value::Null,
            },
            Op::Arithmetic(operator) => operator.apply(&*first()?, &*self.value(&args[1])?, &expr.ty)?,
            Op::Negate => arithmetic::negated(&*first()?, &expr.ty)?,
            Op::Cast => cast(&*first()?, &args[0].ty, &expr.ty, zone)?,
            Op::TryCast => cast(&*first()?, &args[0].ty, &expr.ty, zone).unwrap_or(Value::Null),
            Op::Compare(comparison) => {
                let order = self.compare(&*comparand(&args[0])?, comparand(&args[1])?)?;
                // NaN is unequal to everything.
                boolean(
                    order.map(|order| {
                        order.map_or(comparison.less && comparison.greater, |order| comparison.holds(order))
                    }),
                )
            }
            Op::Same => {
                let (a, b) = (comparand(&args[0])?, comparand(&args[1])?);
                Value::Boolean(a.compare(&b).map_or(a.is_null() && b.is_null(), |order| order.is_eq()))
            }
            Op::In => {
                let wanted = comparand(&args[0])?;
                let is_wanted = |item| {
                    Ok(self.compare(&wanted, comparand(item)?)?.map(|order| order.is_some_and(|order| order.is_eq())))
                };
                boolean(any(args[1..].iter().map(is_wanted))?)
            }
            Op::Like => like::apply(&all()?, self.context)?,
            Op::IsNull => Value::Boolean(first()?.is_null()),
            Op::Not => boolean(not(self.truth(&args[0])?)),
            Op::And => boolean(not(any(args.iter().map(|arg| self.truth(arg).map(not)))?)),
            Op::Or => boolean(any(args.iter().map(|arg| self.truth(arg)))?),
            Op::Call(function) => function.apply(&all()?, expr, self.context)?,
            Op::Plugin(signature) => {
                let arguments = args.iter().zip(&signature.parameters).map(|(arg, (_, ty))| self.owned_as(arg, ty));
                let arguments = arguments.collect::<Outcome<_>>()?;
                // One call may take long, so the clock is read before each.
                self.context.spend(usize::MAX)?;
                self.plugin.ok_or("the function has no plugin here")?(arguments)?
            }
            other => unreachable!("{other:?} is not computed from its arguments"),
        })
    }

    fn construct(&self, expr: &'a Expr) -> Outcome {
        Ok(match &expr.ty {
            Type::Array(ty) => Value::List(expr.args.iter().map(|arg| self.owned_as(arg, ty)).collect::<Outcome<_>>()?),
            Type::Map(ty) => {
                let entry = |pair: &'a [Expr]| match self.owned_as(&pair[0], &Type::Text)? {
                    Value::Text(name) => Ok((name, self.owned_as(&pair[1], ty)?)),
                    _ => Err("a map's key is null".to_owned()),
                };
                Value::Map(expr.args.chunks(2).map(entry).collect::<Outcome<BTreeMap<_, _>>>()?.into_iter().collect())
            }
            _ => Value::List(expr.args.iter().map(|arg| self.owned_as(arg, &arg.ty)).collect::<Outcome<_>>()?),
        })
    }

    /// None if either is null.
    fn compare(&self, left: &Value, right: Cow<'_, Value>) -> Outcome<Option<Option<Ordering>>> {
        self.context.spend(right.size())?;
        Ok((!left.is_null() && !right.is_null()).then(|| left.compare(&right)))
    }

    fn truth(&self, condition: &'a Expr) -> Outcome<Option<bool>> {
        Ok(if let Value::Boolean(truth) = *self.value(condition)? { Some(truth) } else { None })
    }
}

fn boolean(truth: Option<bool>) -> Value {
    truth.map_or(Value::Null, Value::Boolean)
}

fn not(truth: Option<bool>) -> Option<bool> {
    truth.map(|truth| !truth)
}

/// True if any is, and otherwise null if any is.
fn any(truths: impl Iterator<Item = Outcome<Option<bool>>>) -> Outcome<Option<bool>> {
    let mut outcome = Some(false);
    for truth in truths {
        match truth? {
            Some(true) => return Ok(Some(true)),
            Some(false) => {}
            None => outcome = None,
        }
    }
    Ok(outcome)
}
