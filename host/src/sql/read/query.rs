//! The shape of a `SELECT`. It is read clause by clause, so that any other clause is refused by
//! name, and because the parser does not know Flink's table functions.

use sqlparser::ast::{self, BinaryOperator, Ident, UnaryOperator};
use sqlparser::keywords::Keyword::{self, ALL, AS, BY, DISTINCT, FROM, GROUP, HAVING, SELECT, UNION, WHERE, WITH};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::from::{self, From};
use super::{close, names, opens};
use crate::expression::{Checked, Fault, Subquery, syntax};

pub const MAX_DEPTH: usize = 32;

pub struct Query {
    pub line: u64,
    pub with: Vec<View>,
    /// Several are a `UNION ALL`.
    pub terms: Vec<Term>,
    /// They are a `UNION`.
    pub is_distinct: bool,
}

pub enum Term {
    Select(Box<Select>),
    Nested(Query),
}

pub struct Select {
    pub line: u64,
    pub is_distinct: bool,
    pub items: Vec<Item>,
    pub from: From,
    /// The parts that `WHERE` joins with `AND`, but for `tests`.
    pub conditions: Vec<ast::Expr>,
    pub tests: Vec<SubqueryTest>,
    pub group_by: Vec<ast::Expr>,
    pub having: Option<ast::Expr>,
}

/// `[NOT] EXISTS (query)` or `value [NOT] IN (query)`.
pub struct SubqueryTest {
    pub is_negated: bool,
    pub value: Option<ast::Expr>,
    pub query: Query,
}

pub struct View {
    pub name: Ident,
    /// New names for the query's, if any.
    pub columns: Vec<Ident>,
    pub query: Query,
}

pub enum Item {
    /// `*`, or `table.*`.
    All(Option<Ident>),
    One(Box<ast::Expr>, Option<Ident>),
}

pub(super) fn read(parser: &mut Parser<'_>, depth: usize) -> Checked<Query> {
    if depth > MAX_DEPTH {
        return Err(too_deep(syntax::line(parser)));
    }
    let with =
        if parser.parse_keyword(WITH) { syntax::list(parser, |parser| view(parser, depth))? } else { Vec::new() };
    let mut query = Query { line: syntax::line(parser), with, terms: vec![term(parser, depth)?], is_distinct: false };
    while parser.parse_keyword(UNION) {
        let is_distinct = parser.parse_one_of_keywords(&[ALL, DISTINCT]) != Some(ALL);
        if query.is_distinct && !is_distinct {
            return Err(Fault::new(syntax::line(parser), "put a UNION in parentheses before a UNION ALL"));
        }
        query.is_distinct = is_distinct;
        query.terms.push(term(parser, depth)?);
    }
    Ok(query)
}

pub fn too_deep(line: u64) -> Fault {
    Fault::new(line, format!("queries and views may nest at most {MAX_DEPTH} deep"))
}

fn term(parser: &mut Parser<'_>, depth: usize) -> Checked<Term> {
    if parser.consume_token(&Token::LParen) {
        return closed(parser, depth).map(Term::Nested);
    }
    let line = syntax::line(parser);
    if !parser.parse_keyword(SELECT) {
        return Err(syntax::unexpected(parser, "a statement such as SELECT"));
    }
    let is_distinct = parser.parse_one_of_keywords(&[ALL, DISTINCT]) == Some(DISTINCT);
    let items = syntax::list(parser, item)?;
    parser.expect_keyword_is(FROM)?;
    let from = from::read(parser, depth)?;
    let (conditions, tests) = if parser.parse_keyword(WHERE) { filter(parser, depth)? } else { Default::default() };
    let group_by =
        if parser.parse_keywords(&[GROUP, BY]) { syntax::list(parser, syntax::expression)? } else { Vec::new() };
    let having = parser.parse_keyword(HAVING).then(|| syntax::expression(parser)).transpose()?;
    Ok(Term::Select(Select { line, is_distinct, items, from, conditions, tests, group_by, having }.into()))
}

/// A query and its closing parenthesis.
pub(super) fn closed(parser: &mut Parser<'_>, depth: usize) -> Checked<Query> {
    let query = read(parser, depth + 1)?;
    close(parser)?;
    Ok(query)
}

fn filter(parser: &mut Parser<'_>, depth: usize) -> Checked<(Vec<ast::Expr>, Vec<SubqueryTest>)> {
    let (mut conditions, mut tests, mut parts) = (Vec::new(), Vec::new(), vec![syntax::expression(parser)?]);
    while let Some(part) = parts.pop() {
        match (test(&part, parser, depth)?, part) {
            (Some(test), _) => tests.push(test),
            (_, ast::Expr::BinaryOp { left, op: BinaryOperator::And, right }) => parts.extend([*right, *left]),
            (_, ast::Expr::Nested(inner)) => parts.push(*inner),
            (_, condition) => conditions.push(condition),
        }
    }
    Ok((conditions, tests))
}

fn test(mut condition: &ast::Expr, parser: &Parser<'_>, depth: usize) -> Checked<Option<SubqueryTest>> {
    let mut is_negated = false;
    while let ast::Expr::Nested(inner) | ast::Expr::UnaryOp { op: UnaryOperator::Not, expr: inner } = condition {
        is_negated ^= matches!(condition, ast::Expr::UnaryOp { .. });
        condition = inner;
    }
    let Some(Subquery { tokens, value }) = Subquery::of(condition) else { return Ok(None) };
    let query =
        syntax::read_tokens(tokens.map(|at| parser.token_at(at).clone()).collect(), |own| read(own, depth + 1))?;
    Ok(Some(SubqueryTest { is_negated, value: value.cloned(), query }))
}

fn view(parser: &mut Parser<'_>, depth: usize) -> Checked<View> {
    let name = parser.parse_identifier()?;
    let columns = opens(parser).then(|| names(parser)).transpose()?.unwrap_or_default();
    parser.expect_keyword_is(AS)?;
    parser.expect_token(&Token::LParen)?;
    Ok(View { name, columns, query: closed(parser, depth)? })
}

fn item(parser: &mut Parser<'_>) -> Checked<Item> {
    if parser.consume_token(&Token::Mul) {
        return Ok(Item::All(None));
    }
    if let [Token::Word(_), Token::Period, Token::Mul] = parser.peek_tokens() {
        let table = parser.parse_identifier()?;
        let _ = parser.consume_tokens(&[Token::Period, Token::Mul]);
        return Ok(Item::All(Some(table)));
    }
    Ok(Item::One(syntax::expression(parser)?.into(), alias(parser)?))
}

pub(super) fn alias(parser: &mut Parser<'_>) -> Checked<Option<Ident>> {
    // Other dialects reserve these, and Flink does not.
    let is_free = |keyword: &Keyword| [Keyword::TOP, Keyword::SORT, Keyword::CLUSTER].contains(keyword);
    let follows = |keyword: &Keyword| {
        sqlparser::keywords::RESERVED_FOR_TABLE_ALIAS.contains(keyword) && !is_free(keyword) || *keyword == FROM
    };
    let is_named = parser.parse_keyword(AS)
        || matches!(&parser.peek_token_ref().token, Token::Word(word) if !follows(&word.keyword));
    Ok(is_named.then(|| parser.parse_identifier()).transpose()?)
}
