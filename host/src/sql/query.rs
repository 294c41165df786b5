//! The shape of a `SELECT`. It is read clause by clause, so that any other clause is refused by
//! name, and because the parser does not know Flink's window functions.

use sqlparser::ast::{self, Ident};
use sqlparser::keywords::Keyword::{
    self, ALL, AS, CROSS, DISTINCT, FOR, FROM, FULL, INNER, JOIN, LATERAL, LEFT, OF, ON,
};
use sqlparser::keywords::Keyword::{OUTER, RIGHT, SELECT, SYSTEM_TIME, TABLE, USING, WHERE, WITH};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::script::fault_at;
use crate::expression::{self, Checked, Fault, syntax};
use crate::job::JoinType;
use crate::model::Millis;

pub const MAX_DEPTH: usize = 32;

pub struct Query {
    pub line: u64,
    pub with: Vec<View>,
    pub items: Vec<Item>,
    pub from: Source,
    pub join: Option<JoinClause>,
    pub filter: Option<ast::Expr>,
}

pub struct View {
    pub name: Ident,
    pub query: Query,
}

pub enum Item {
    /// `*`, or `table.*`.
    All(Option<Ident>),
    One(Box<ast::Expr>, Option<Ident>),
}

pub struct Source {
    pub rows: Rows,
    /// `FOR SYSTEM_TIME AS OF`.
    pub as_of: Option<ast::Expr>,
    pub alias: Option<Ident>,
}

pub enum Rows {
    Named(Ident),
    Subquery(Box<Query>),
    Windowed { rows: Box<Rows>, time: Ident, windows: Windows },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Windows {
    pub size: Millis,
    pub slide: Millis,
    pub offset: Millis,
}

pub struct JoinClause {
    pub line: u64,
    pub sides: JoinType,
    pub source: Source,
    pub on: Option<ast::Expr>,
    pub using: Vec<Ident>,
}

pub fn read(parser: &mut Parser<'_>, depth: usize) -> Checked<Query> {
    if depth > MAX_DEPTH {
        return Err(too_deep(syntax::line(parser)));
    }
    if parser.consume_token(&Token::LParen) {
        return closed(parser, depth);
    }
    let with =
        if parser.parse_keyword(WITH) { syntax::list(parser, |parser| view(parser, depth))? } else { Vec::new() };
    let line = syntax::line(parser);
    if !parser.parse_keyword(SELECT) {
        return Err(syntax::unexpected(parser, "a statement such as SELECT"));
    }
    if parser.peek_keyword(DISTINCT) {
        return Err(Fault::unsupported(line, "SELECT DISTINCT"));
    }
    let _ = parser.parse_keyword(ALL);
    let items = syntax::list(parser, item)?;
    parser.expect_keyword_is(FROM)?;
    let from = source(parser, depth)?;
    let join = join(parser, depth)?;
    if let Some(third) = self::join(parser, depth)? {
        return Err(three_tables(third.line));
    }
    let filter = parser.parse_keyword(WHERE).then(|| syntax::expression(parser)).transpose()?;
    Ok(Query { line, with, items, from, join, filter })
}

pub fn too_deep(line: u64) -> Fault {
    Fault::new(line, format!("queries and views may nest at most {MAX_DEPTH} deep"))
}

pub fn three_tables(line: u64) -> Fault {
    let ways = "chain two jobs through a topic, or use a `latest` join with a `merge` plugin";
    Fault::new(line, format!("a join of more than two tables is not supported; {ways} (see docs/sql.md)"))
}

/// A query and its closing parenthesis.
fn closed(parser: &mut Parser<'_>, depth: usize) -> Checked<Query> {
    let query = read(parser, depth + 1)?;
    close(parser)?;
    Ok(query)
}

fn close(parser: &mut Parser<'_>) -> Checked<()> {
    syntax::expect_end(parser, &Token::RParen)?;
    parser.advance_token();
    Ok(())
}

fn view(parser: &mut Parser<'_>, depth: usize) -> Checked<View> {
    let name = parser.parse_identifier()?;
    parser.expect_keyword_is(AS)?;
    parser.expect_token(&Token::LParen)?;
    Ok(View { name, query: closed(parser, depth)? })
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

fn alias(parser: &mut Parser<'_>) -> Checked<Option<Ident>> {
    let follows =
        |keyword: &Keyword| sqlparser::keywords::RESERVED_FOR_TABLE_ALIAS.contains(keyword) || *keyword == FROM;
    let is_named = parser.parse_keyword(AS)
        || matches!(&parser.peek_token_ref().token, Token::Word(word) if !follows(&word.keyword));
    Ok(is_named.then(|| parser.parse_identifier()).transpose()?)
}

fn join(parser: &mut Parser<'_>, depth: usize) -> Checked<Option<JoinClause>> {
    let line = syntax::line(parser);
    let outer = [(LEFT, JoinType::Left), (RIGHT, JoinType::Right), (FULL, JoinType::Full)]
        .into_iter()
        .find(|&(side, _)| parser.parse_keywords(&[side, JOIN]) || parser.parse_keywords(&[side, OUTER, JOIN]));
    let is_join = outer.is_some()
        || parser.consume_token(&Token::Comma)
        || [&[JOIN][..], &[INNER, JOIN], &[CROSS, JOIN]].iter().any(|words| parser.parse_keywords(words));
    if !is_join {
        return Ok(None);
    }
    let source = source(parser, depth)?;
    let on = parser.parse_keyword(ON).then(|| syntax::expression(parser)).transpose()?;
    let using = if on.is_none() && parser.parse_keyword(USING) { names(parser)? } else { Vec::new() };
    Ok(Some(JoinClause { line, sides: outer.map_or(JoinType::Inner, |(_, sides)| sides), source, on, using }))
}

fn source(parser: &mut Parser<'_>, depth: usize) -> Checked<Source> {
    if parser.peek_keyword(LATERAL) {
        return Err(syntax::unexpected(parser, "a table"));
    }
    let is_wrapped = parser.parse_keyword_with_tokens(TABLE, &[Token::LParen]);
    let rows = match parser.peek_tokens() {
        [Token::Word(_), Token::LParen] => windowed(parser, depth)?,
        _ => plain(parser, depth)?,
    };
    if is_wrapped {
        close(parser)?;
    }
    let as_of = parser.parse_keywords(&[FOR, SYSTEM_TIME, AS, OF]).then(|| syntax::expression(parser)).transpose()?;
    let alias = alias(parser)?;
    if let Some(alias) = alias.as_ref().filter(|_| parser.parse_keywords(&[FOR, SYSTEM_TIME])) {
        return Err(fault_at(
            alias,
            format!("move the alias `{}` after FOR SYSTEM_TIME AS OF and its column", alias.value),
        ));
    }
    Ok(Source { rows, as_of, alias })
}

fn plain(parser: &mut Parser<'_>, depth: usize) -> Checked<Rows> {
    Ok(if parser.consume_token(&Token::LParen) {
        Rows::Subquery(closed(parser, depth)?.into())
    } else {
        Rows::Named(object_name(parser)?)
    })
}

/// `TUMBLE(TABLE t, DESCRIPTOR(c), size [, offset])` or `HOP(TABLE t, DESCRIPTOR(c), slide, size [, offset])`.
fn windowed(parser: &mut Parser<'_>, depth: usize) -> Checked<Rows> {
    let function = parser.parse_identifier()?;
    let (name, line) = (function.value.to_uppercase(), function.span.start.line);
    let parameters: &[&str] = match name.as_str() {
        "TUMBLE" => &["SIZE", "OFFSET"],
        "HOP" => &["SLIDE", "SIZE", "OFFSET"],
        _ => return Err(Fault::unsupported(line, format!("the table function {name}"))),
    };
    let misused = || {
        fault_at(
            &function,
            format!("write {name}(TABLE name, DESCRIPTOR(column), {})", parameters.join(", ").replace(", OFFSET", "")),
        )
    };
    parser.expect_token(&Token::LParen)?;
    take_parameter(parser, "DATA");
    let _ = parser.parse_keyword(TABLE);
    let rows = plain(parser, depth)?.into();
    parser.expect_token(&Token::Comma)?;
    take_parameter(parser, "TIMECOL");
    let [time] = take_word(parser, "DESCRIPTOR")
        .then(|| names(parser))
        .ok_or_else(misused)??
        .try_into()
        .map_err(|_| misused())?;
    let mut lengths = Vec::new();
    for parameter in parameters {
        if parser.consume_token(&Token::Comma) {
            take_parameter(parser, parameter);
            lengths.push(expression::interval(&syntax::expression(parser)?).map_err(|fault| fault.or_at(line))?);
        }
    }
    close(parser)?;
    let (slide, size, offset) = match (name.as_str(), &lengths[..]) {
        ("TUMBLE", [size, offset @ ..]) => (*size, *size, offset.first()),
        (_, [slide, size, offset @ ..]) => (*slide, *size, offset.first()),
        _ => return Err(misused()),
    };
    if slide.min(size) <= Millis::ZERO {
        return Err(fault_at(&function, "a window's size and slide must be positive"));
    }
    let offset = Millis(offset.map_or(0, |offset| offset.0.rem_euclid(slide.0)));
    Ok(Rows::Windowed { rows, time, windows: Windows { size, slide, offset } })
}

/// Takes `NAME =>`.
fn take_parameter(parser: &mut Parser<'_>, name: &str) {
    if parser.peek_nth_token_ref(1).token == Token::RArrow && take_word(parser, name) {
        parser.advance_token();
    }
}

/// Takes a word of Flink's, which may not be one of the parser's keywords.
pub fn take_word(parser: &mut Parser<'_>, wanted: &str) -> bool {
    let found = matches!(&parser.peek_token_ref().token, Token::Word(word) if word.value.eq_ignore_ascii_case(wanted));
    if found {
        parser.advance_token();
    }
    found
}

/// A table's name without its catalog and database, of which a script has one.
pub fn object_name(parser: &mut Parser<'_>) -> Checked<Ident> {
    loop {
        let name = parser.parse_identifier()?;
        if !parser.consume_token(&Token::Period) {
            return Ok(name);
        }
    }
}

/// `(a, b, …)`.
pub fn names(parser: &mut Parser<'_>) -> Checked<Vec<Ident>> {
    parser.expect_token(&Token::LParen)?;
    let names = syntax::list(parser, |parser| Ok(parser.parse_identifier()?))?;
    parser.expect_token(&Token::RParen)?;
    Ok(names)
}
