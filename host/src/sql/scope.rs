//! The columns that a clause can name.

use sqlparser::ast::Ident;

use super::script::fault_at;
use crate::expression::{Checked, Expr, Scope};
use crate::job::suggest;

#[derive(Clone)]
pub struct Named {
    pub table: Option<String>,
    pub name: String,
    /// A column that cannot be computed is refused only if it is used.
    pub value: Checked<Expr>,
    /// `USING` has replaced it, so it is found only with its table's name.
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
    /// Those of one table or, with none, those that `*` stands for.
    pub fn of<'a>(&'a self, table: Option<&'a Ident>) -> impl Iterator<Item = &'a Named> {
        self.0
            .iter()
            .filter(move |column| table.map_or(!column.hidden, |table| column.table.as_ref() == Some(&table.value)))
    }

    pub fn find(&self, table: Option<&Ident>, name: &Ident) -> Checked<Expr> {
        let mut found = self.of(table).filter(|column| column.name == name.value);
        match (found.next(), found.next()) {
            (Some(column), None) => column.value.clone(),
            (Some(_), Some(_)) => Err(fault_at(name, format!("both tables have `{0}`; write TABLE.{0}", name.value))),
            (None, _) => {
                let names: Vec<_> = self.of(table).map(|column| column.name.as_str()).collect();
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
        let mut names = std::iter::once(name.to_owned()).chain((0..).map(|number| format!("{name}{number}")));
        let free = names.find(|name| self.0.iter().all(|column| column.name != *name)).expect("the numbers do not end");
        self.0.push(Named::new(&free, value));
    }
}

impl Scope for Columns {
    fn column<'n>(&self, name: &'n [Ident]) -> Checked<(Expr, &'n [Ident])> {
        if let [table, column, members @ ..] = name {
            match self.check_table(table) {
                Ok(()) => return Ok((self.find(Some(table), column)?, members)),
                Err(fault) if self.of(None).all(|row| row.name != table.value) => return Err(fault),
                Err(_) => {}
            }
        }
        Ok((self.find(None, &name[0])?, &name[1..]))
    }
}
