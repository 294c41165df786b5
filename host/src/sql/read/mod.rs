//! A script's statements, as they are written.

mod from;
mod function;
mod options;
mod query;
mod script;
mod settings;
mod table;

use sqlparser::ast::Ident;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

pub use from::{From, JoinClause, Rows, RuleCall, Source, Windowing};
pub use function::{FunctionDefinition, Returns};
pub use options::{Entry, Options};
pub use query::{Item, MAX_DEPTH, Query, Select, SubqueryTest, Term, View, too_deep};
pub use script::{Insert, Script, script};
pub use settings::{Settings, duration};
pub use table::{Column, ColumnSource, TableDefinition};

use crate::expression::{Checked, Fault, syntax};

pub fn fault_at(name: &Ident, message: impl std::fmt::Display) -> Fault {
    Fault::new(name.span.start.line, message)
}

/// A table's name without its catalog and database, of which a script has one.
fn object_name(parser: &mut Parser<'_>) -> Checked<Ident> {
    loop {
        let name = parser.parse_identifier()?;
        if !parser.consume_token(&Token::Period) {
            return Ok(name);
        }
    }
}

/// `(a, b, …)`.
fn names(parser: &mut Parser<'_>) -> Checked<Vec<Ident>> {
    parser.expect_token(&Token::LParen)?;
    let names = syntax::list(parser, |parser| Ok(parser.parse_identifier()?))?;
    parser.expect_token(&Token::RParen)?;
    Ok(names)
}

fn opens(parser: &Parser<'_>) -> bool {
    parser.peek_token_ref().token == Token::LParen
}

/// Refuses, by name, whatever comes in place of a closing parenthesis.
fn close(parser: &mut Parser<'_>) -> Checked<()> {
    syntax::expect_end(parser, &Token::RParen)?;
    parser.advance_token();
    Ok(())
}
