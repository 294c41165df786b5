//! The columns and functions that a clause can name. It is bound to the columns' positions.

use std::collections::{HashMap, HashSet};

use sqlparser::ast::{self, Ident};

use crate::expression::{self, Checked, Expr, Fault, Op, Part, Scope, Type};
use crate::job::suggest;
use crate::sql::read::{Returns, Script, fault_at};

#[derive(Clone)]
pub struct Named {
    pub table: Option<String>,
    pub name: String,
    /// A column that cannot be computed is refused only if it is used.
    pub value: Checked<Expr>,
    /// `USING` has replaced it, so it is found only with its table's name. With no table, no name finds it.
    pub hidden: bool,
}

impl Named {
    pub fn new(name: &str, value: Checked<Expr>) -> Self {
        Self { table: None, name: name.to_owned(), value, hidden: false }
    }
}

#[derive(Default)]
pub struct Columns(pub Vec<Named>);

impl Columns {
    /// The positions of those of one table or, with none, of those that `*` stands for.
    pub fn of<'a>(&'a self, table: Option<&'a Ident>) -> impl Iterator<Item = usize> {
        let is_of =
            move |column: &Named| table.map_or(!column.hidden, |table| column.table.as_ref() == Some(&table.value));
        (0..self.0.len()).filter(move |position| is_of(&self.0[*position]))
    }

    /// What stands for the column at this position.
    pub fn at(&self, position: usize) -> Checked<Expr> {
        self.0[position]
            .value
            .as_ref()
            .map(|value| Expr::read(0, Part::Column(position), value.ty.clone()))
            .map_err(Fault::clone)
    }

    pub fn find(&self, table: Option<&Ident>, name: &Ident) -> Checked<Expr> {
        let mut found = self.of(table).filter(|position| self.0[*position].name == name.value);
        match (found.next(), found.next()) {
            (Some(position), None) => self.at(position),
            (Some(_), Some(_)) => {
                Err(fault_at(name, format!("several tables have `{0}`; write TABLE.{0}", name.value)))
            }
            (None, _) => {
                let names: Vec<_> = self.of(table).map(|position| self.0[position].name.as_str()).collect();
                Err(fault_at(name, format!("there is no column `{}`; {}", name.value, suggest(&name.value, &names))))
            }
        }
    }

    pub fn check_table(&self, table: &Ident) -> Checked<()> {
        let mut names: Vec<_> = self.0.iter().filter_map(|column| column.table.as_deref()).collect();
        names.dedup();
        if names.contains(&table.value.as_str()) {
            return Ok(());
        }
        Err(fault_at(table, format!("no table is called `{}` here; {}", table.value, suggest(&table.value, &names))))
    }

    /// Adds a column. Like Flink, it numbers a name that is taken: `id`, `id0`, `id1`.
    pub fn add(&mut self, name: &str, value: Checked<Expr>) {
        let taken = HashSet::<&str>::from_iter(self.0.iter().map(|column| column.name.as_str()));
        let mut names = std::iter::once(name.to_owned()).chain((0..).map(|number| format!("{name}{number}")));
        let free = names.find(|name| !taken.contains(name.as_str())).expect("the numbers do not end");
        self.0.push(Named::new(&free, value));
    }

    /// Numbers the names that repeat, as [`Self::add`] would have.
    pub fn make_names_distinct(&mut self) {
        let (mut taken, mut numbers) = (HashSet::new(), HashMap::<String, usize>::new());
        for column in &mut self.0 {
            let (name, number) = (column.name.clone(), numbers.entry(column.name.clone()).or_default());
            while !taken.insert(column.name.clone()) {
                column.name = format!("{name}{number}");
                *number += 1;
            }
        }
    }

    /// Adds a column that only the planner knows of, and gives what stands for it.
    pub fn add_hidden(&mut self, name: &str, value: Expr) -> Expr {
        let read = Expr::read(0, Part::Column(self.0.len()), value.ty.clone());
        self.0.push(Named { hidden: true, ..Named::new(name, Ok(value)) });
        read
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        self.0.iter_mut().filter_map(|column| column.value.as_mut().ok())
    }

    /// Gives those from `first` on that can be named this table's name, and perhaps new names of their own.
    pub fn rename(&mut self, first: usize, table: Option<&Ident>, names: &[Ident]) -> Checked<()> {
        let mut visible = Vec::from_iter(self.0[first..].iter_mut().filter(|column| !column.hidden));
        if let Some(name) = names.first().filter(|_| names.len() != visible.len()) {
            return Err(fault_at(name, format!("there are {} names for {} columns", names.len(), visible.len())));
        }
        visible.iter_mut().for_each(|column| column.table = table.map(|table| table.value.clone()));
        visible.into_iter().zip(names).for_each(|(column, name)| name.value.clone_into(&mut column.name));
        Ok(())
    }

    fn column<'n>(&self, name: &'n [Ident]) -> Checked<(Expr, &'n [Ident])> {
        if let [table, column, members @ ..] = name {
            match self.check_table(table) {
                Ok(()) => return Ok((self.find(Some(table), column)?, members)),
                Err(fault) if self.of(None).all(|row| self.0[row].name != table.value) => return Err(fault),
                Err(_) => {}
            }
        }
        Ok((self.find(None, &name[0])?, &name[1..]))
    }
}

#[derive(Clone, Copy)]
pub struct Names<'s> {
    pub script: &'s Script,
    pub columns: &'s Columns,
    /// Those of the query around a subquery. They are read as input 1.
    pub outer: Option<&'s Columns>,
    pub has_groups: bool,
    /// The position of `window_start`, if `GROUP BY` names a window.
    pub window: Option<usize>,
}

impl<'s> Names<'s> {
    pub fn new(script: &'s Script, columns: &'s Columns) -> Self {
        Self { script, columns, outer: None, has_groups: false, window: None }
    }

    pub fn value(&self, expr: &ast::Expr) -> Checked<Expr> {
        expression::bind(expr, self)
    }

    pub fn condition(&self, expr: &ast::Expr) -> Checked<Expr> {
        expression::bind_condition(expr, self)
    }
}

impl Scope for Names<'_> {
    fn column<'n>(&self, name: &'n [Ident]) -> Checked<(Expr, &'n [Ident])> {
        self.columns.column(name).or_else(|fault| match self.outer.map(|outer| outer.column(name)) {
            Some(Ok((Expr { op: Op::Read(_, part), ty, .. }, members))) => Ok((Expr::read(1, part, ty), members)),
            _ => Err(fault),
        })
    }

    fn function(&self, name: &str, arguments: &[&ast::Expr]) -> Option<Checked<Expr>> {
        match self.script.function(name).map(|function| &function.returns) {
            Some(Returns::Value(signature)) => return Some(signature.bind(arguments, self)),
            Some(Returns::Table(_)) => {
                return Some(Err(Fault::new(0, format!("{name} returns a table, so it belongs in FROM"))));
            }
            None if name == "PROCTIME" => return Some(Ok(Expr::read(0, Part::Proctime, Type::ZONED_MILLIS))),
            None => {}
        }
        let (window, edge) =
            name.split_once('_').filter(|(window, _)| ["TUMBLE", "HOP", "SESSION"].contains(window))?;
        let edge =
            [("START", 0), ("END", 1), ("ROWTIME", 2), ("PROCTIME", 2)].into_iter().find(|(own, _)| *own == edge)?.1;
        let missing = || Fault::new(0, format!("{name} needs GROUP BY {window}(…)"));
        Some(self.window.ok_or_else(missing).and_then(|start| self.columns.at(start + edge)))
    }

    fn has_groups(&self) -> bool {
        self.has_groups
    }
}
