//! `CREATE FUNCTION`, which names a plugin.

use std::sync::Arc;

use sqlparser::ast::Ident;
use sqlparser::keywords::Keyword::{AS, LANGUAGE, RETURNS, TABLE, WITH};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::options::Options;
use super::{fault_at, opens};
use crate::expression::{Checked, Signature, Type, syntax};

pub struct FunctionDefinition {
    pub name: Ident,
    pub returns: Returns,
    /// Of a component or a project.
    pub path: String,
    pub config: Options,
}

pub enum Returns {
    Value(Arc<Signature>),
    /// The plugin is a keyed rule, whose rows have these fields.
    Table(Vec<(String, Type)>),
}

/// Reads what follows the function's name.
pub(super) fn read(parser: &mut Parser<'_>, name: Ident) -> Checked<FunctionDefinition> {
    let usage = || {
        let form = format!("CREATE FUNCTION {}(amount DOUBLE) RETURNS DOUBLE AS 'PATH'", name.value);
        fault_at(
            &name,
            format!(
                "a function is a plugin, and not a Java class or Python module; write {form}, or RETURNS TABLE (…) for a keyed rule (see docs/reference/sql-plugins.md)"
            ),
        )
    };
    let parameters = if opens(parser) { typed_names(parser)? } else { Vec::new() };
    if !parser.parse_keyword(RETURNS) {
        return Err(usage());
    }
    let returns = match parser.parse_keyword(TABLE) {
        true if parameters.is_empty() => Returns::Table(typed_names(parser)?),
        true => {
            return Err(fault_at(
                &name,
                "a keyed rule takes its tables and its config by name when it is called; remove the parameters",
            ));
        }
        false => {
            Returns::Value(Signature { name: name.value.clone(), parameters, returns: Type::parse(parser)? }.into())
        }
    };
    let path = parser.parse_keyword(AS).then(|| syntax::take_text(parser)).flatten().ok_or_else(usage)?;
    if parser.parse_keyword(LANGUAGE) {
        parser.parse_identifier()?;
    }
    let mut config = Options::none(name.span.start.line);
    if parser.parse_keyword(WITH) {
        config.read(parser)?;
    }
    Ok(FunctionDefinition { name, returns, path, config })
}

/// `(a INT, b STRING)`, or `()`.
fn typed_names(parser: &mut Parser<'_>) -> Checked<Vec<(String, Type)>> {
    parser.expect_token(&Token::LParen)?;
    if parser.consume_token(&Token::RParen) {
        return Ok(Vec::new());
    }
    let list = syntax::list(parser, |parser| Ok((parser.parse_identifier()?, Type::parse(parser)?)))?;
    parser.expect_token(&Token::RParen)?;
    if let Some((_, (twice, _))) =
        list.iter().enumerate().find(|(at, (name, _))| list[..*at].iter().any(|(other, _)| other.value == name.value))
    {
        return Err(fault_at(twice, format!("`{}` is declared twice", twice.value)));
    }
    Ok(list.into_iter().map(|(name, ty)| (name.value, ty)).collect())
}
