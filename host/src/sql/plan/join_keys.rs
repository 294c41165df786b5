//! Finds a join's keys among its conditions.

use super::conditions::{self, alike, equated, field, is_early, is_exact, uncast};
use super::join_kind::Joining;
use super::stage::of_input;
use crate::expression::{self, Checked, Expr, Op, Type};
use crate::job::{JoinKind, JoinType};

impl Joining<'_, '_> {
    fn key_pair(&self, condition: &Expr) -> Option<KeyPair> {
        let (left, right) = conditions::sides(condition).filter(|(left, right)| is_early(left) && is_early(right))?;
        if condition.op == Op::Same && left.ty == right.ty && is_exact(&left.ty) {
            let text =
                |value: &Expr| expression::call("COALESCE", vec![value.clone().cast(Type::Text), Expr::text("")]).ok();
            return Some(KeyPair { computed: [text(left)?, text(right)?], fields: None, says_all: false });
        }
        equated(condition)?;
        let fields = [uncast(left), uncast(right)];
        let are_fields = fields.iter().zip(&*self.inputs).all(|(expr, input)| field(expr, input).is_some());
        Some(KeyPair {
            computed: alike(left, right),
            fields: are_fields.then(|| fields.map(Expr::clone)),
            says_all: true,
        })
    }

    /// A script that the first release ran keeps the keys that it had: only fields, and the exact ones if it has any.
    pub fn keys(&mut self, version_key: Option<Vec<Expr>>, as_first_released: bool) -> Checked<()> {
        let mut pairs = Vec::from_iter(
            self.join.on.iter().enumerate().filter_map(|(at, condition)| Some((at, self.key_pair(condition)?))),
        );
        if let Some(version_key) = version_key {
            let take = |part: &Expr| {
                let is_part = |(at, pair): &(usize, KeyPair)| {
                    pair.says_all
                        && equated(&self.join.on[*at]).is_some_and(|(_, right)| uncast(right) == part || right == part)
                };
                let name = field(part, &self.inputs[1])
                    .map_or("each of its parts".to_owned(), |path| format!("`{}`", path.join(".")));
                let found = pairs
                    .iter()
                    .position(|pair| is_part(pair) && pair.1.fields.is_some())
                    .or_else(|| pairs.iter().position(is_part));
                found.map(|at| pairs.remove(at)).ok_or_else(|| {
                    self.fault(format!("a temporal join's ON must equate the whole primary key; add {name}"))
                })
            };
            pairs = version_key.iter().map(take).collect::<Checked<_>>()?;
        } else if as_first_released {
            for is_wanted in [|pair: &KeyPair| pair.fields.is_some(), KeyPair::has_exact_fields] {
                if pairs.iter().any(|(_, pair)| is_wanted(pair)) {
                    pairs.retain(|(_, pair)| is_wanted(pair));
                }
            }
        }
        pairs.truncate(MAX_KEY_PARTS);
        let is_spelled = as_first_released && pairs.iter().all(|(_, pair)| pair.fields.is_some());
        if let Some([inexact, _]) = pairs
            .iter()
            .find(|(_, pair)| is_spelled && !pair.has_exact_fields())
            .and_then(|(_, pair)| pair.fields.as_ref())
        {
            let name = field(inexact, &self.inputs[0]).unwrap_or_default().join(".");
            self.warnings
                .push(self.fault(format!("`{name}` is matched as it is spelled, so both tables must write it alike")));
        }
        if pairs.is_empty() && matches!(self.join.kind, JoinKind::Regular { .. }) {
            let fix = if self.join.sides == JoinType::Anti {
                "use NOT EXISTS with an equality, or declare both columns NOT NULL"
            } else {
                "add one"
            };
            self.warnings.push(self.fault(format!("this join has no equality between its two sides, so one thread compares every row with every other; {fix}")));
        }
        for (side, input) in self.inputs.iter_mut().enumerate() {
            let part = |(_, pair): &(usize, KeyPair)| {
                of_input(
                    &pair.fields.as_ref().filter(|_| is_spelled || pair.has_exact_fields()).unwrap_or(&pair.computed)
                        [side],
                    0,
                )
            };
            (input.key, input.has_spelled_key) = (pairs.iter().map(part).collect(), is_spelled);
        }
        let mut position = 0..;
        self.join
            .on
            .retain(|_| position.next().is_some_and(|own| !pairs.iter().any(|(at, pair)| *at == own && pair.says_all)));
        Ok(())
    }
}

const MAX_KEY_PARTS: usize = 32;

/// Something of each side that must be equal.
struct KeyPair {
    computed: [Expr; 2],
    /// The same, if both are fields of their records.
    fields: Option<[Expr; 2]>,
    /// Equal keys are all that its condition asks for.
    says_all: bool,
}

impl KeyPair {
    fn has_exact_fields(&self) -> bool {
        self.fields.as_ref().is_some_and(|fields| fields.iter().all(|field| is_exact(&field.ty)))
    }
}
