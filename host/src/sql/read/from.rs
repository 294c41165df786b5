//! A query's `FROM`: its tables, joins and table functions.

use sqlparser::ast::{self, Ident};
use sqlparser::keywords::Keyword::{
    AS, BY, CROSS, FOR, FULL, INNER, JOIN, LATERAL, LEFT, OF, ON, ORDER, ORDINALITY, OUTER, PARTITION, RIGHT, SELECT,
    SYSTEM_TIME, TABLE, USING, VALUES, WITH,
};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::query::{self, MAX_DEPTH, Query, too_deep};
use super::{close, fault_at, names, object_name, opens};
use crate::expression::syntax::{self, take_word};
use crate::expression::{self, Checked, Fault};
use crate::job::{JoinType, Window};
use crate::model::Millis;

pub struct From {
    pub first: Source,
    pub joins: Vec<JoinClause>,
}

pub struct JoinClause {
    pub line: u64,
    pub sides: JoinType,
    pub source: Source,
    pub on: Option<ast::Expr>,
    pub using: Vec<Ident>,
}

pub struct Source {
    pub line: u64,
    pub rows: Rows,
    /// `FOR SYSTEM_TIME AS OF`.
    pub as_of: Option<ast::Expr>,
    pub alias: Option<Ident>,
    /// New names for the columns, if any.
    pub columns: Vec<Ident>,
}

pub enum Rows {
    Named(Ident),
    Subquery(Box<Query>),
    Joined(Box<From>),
    Windowed(Box<Windowing>),
    Unnest { items: Box<ast::Expr>, is_numbered: bool },
    Rule(RuleCall),
}

/// `TABLE name [PARTITION BY …]`.
pub struct TableArgument {
    pub rows: Rows,
    pub partition: Vec<Ident>,
}

pub struct Windowing {
    pub table: TableArgument,
    pub time: Ident,
    pub window: Window,
}

pub struct RuleCall {
    pub function: Ident,
    /// Each with the name that the plugin knows it by.
    pub tables: Vec<(Ident, TableArgument)>,
    /// The time attributes of `on_time` and `ORDER BY`.
    pub times: Vec<Ident>,
    pub config: Vec<(Ident, ast::Expr)>,
}

pub(super) fn read(parser: &mut Parser<'_>, depth: usize) -> Checked<From> {
    if depth > MAX_DEPTH {
        return Err(too_deep(syntax::line(parser)));
    }
    let (mut from, mut has_comma) = (From { first: source(parser, depth)?, joins: Vec::new() }, false);
    loop {
        has_comma |= parser.peek_token_ref().token == Token::Comma;
        let Some(clause) = join(parser, depth)? else { return Ok(from) };
        if has_comma && clause.sides.outer()[1] {
            return Err(Fault::new(
                clause.line,
                "a RIGHT or FULL JOIN after a comma needs parentheses around what it joins",
            ));
        }
        from.joins.push(clause);
    }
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
    let line = syntax::line(parser);
    if parser.peek_keyword(LATERAL) {
        return Err(syntax::unexpected(parser, "a table"));
    }
    let is_wrapped = parser.parse_keyword_with_tokens(TABLE, &[Token::LParen]);
    let rows = match parser.peek_tokens() {
        [Token::Word(_), Token::LParen] => table_function(parser, depth)?,
        _ => plain(parser, depth)?,
    };
    if is_wrapped {
        close(parser)?;
    }
    let as_of = parser.parse_keywords(&[FOR, SYSTEM_TIME, AS, OF]).then(|| syntax::expression(parser)).transpose()?;
    let alias = query::alias(parser)?;
    if let Some(alias) = alias.as_ref().filter(|_| parser.parse_keywords(&[FOR, SYSTEM_TIME])) {
        return Err(fault_at(
            alias,
            format!("move the alias `{}` after FOR SYSTEM_TIME AS OF and its column", alias.value),
        ));
    }
    let columns = if alias.is_some() && opens(parser) { names(parser)? } else { Vec::new() };
    Ok(Source { line, rows, as_of, alias, columns })
}

fn plain(parser: &mut Parser<'_>, depth: usize) -> Checked<Rows> {
    if !parser.consume_token(&Token::LParen) {
        return object_name(parser).map(Rows::Named);
    }
    if opens(parser) || parser.peek_keyword(SELECT) || parser.peek_keyword(WITH) {
        return Ok(Rows::Subquery(query::closed(parser, depth)?.into()));
    }
    if parser.peek_keyword(VALUES) {
        return Err(Fault::new(syntax::line(parser), "VALUES is not supported as a table; put the rows in a file"));
    }
    let joined = read(parser, depth + 1)?;
    close(parser).map(|()| Rows::Joined(joined.into()))
}

fn table_function(parser: &mut Parser<'_>, depth: usize) -> Checked<Rows> {
    let function = parser.parse_identifier()?;
    parser.expect_token(&Token::LParen)?;
    let rows = match function.value.to_uppercase().as_str() {
        "TUMBLE" => windowed(parser, &function, &["SIZE", "OFFSET"], depth)?,
        "HOP" => windowed(parser, &function, &["SLIDE", "SIZE", "OFFSET"], depth)?,
        "SESSION" => windowed(parser, &function, &["GAP"], depth)?,
        "CUMULATE" => return Err(Fault::unsupported(function.span.start.line, "the table function CUMULATE")),
        "UNNEST" => {
            let items = syntax::expression(parser)?.into();
            close(parser)?;
            return Ok(Rows::Unnest { items, is_numbered: parser.parse_keywords(&[WITH, ORDINALITY]) });
        }
        _ => Rows::Rule(rule(parser, function, depth)?),
    };
    close(parser).map(|()| rows)
}

fn table_argument(parser: &mut Parser<'_>, depth: usize) -> Checked<TableArgument> {
    let _ = parser.parse_keyword(TABLE);
    let rows = plain(parser, depth)?;
    let partition = match parser.parse_keywords(&[PARTITION, BY]) {
        true if opens(parser) => names(parser)?,
        true => vec![parser.parse_identifier()?],
        false => Vec::new(),
    };
    Ok(TableArgument { rows, partition })
}

/// The arguments `TABLE t, DESCRIPTOR(c)`, and then the lengths that `parameters` names.
fn windowed(parser: &mut Parser<'_>, function: &Ident, parameters: &[&str], depth: usize) -> Checked<Rows> {
    let name = function.value.to_uppercase();
    let misused = || {
        fault_at(
            function,
            format!("write {name}(TABLE name, DESCRIPTOR(column), {})", parameters.join(", ").replace(", OFFSET", "")),
        )
    };
    take_parameter(parser, "DATA");
    let table = table_argument(parser, depth)?;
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
            lengths.push(syntax::expression(parser)?);
        }
    }
    let window =
        Windowing::window(&name, &Vec::from_iter(&lengths)).map_err(|fault| fault.or_at(function.span.start.line))?;
    Ok(Rows::Windowed(Windowing { table, time, window: window.ok_or_else(misused)? }.into()))
}

impl Windowing {
    /// That of `TUMBLE`, `HOP` or `SESSION` with these lengths, if they are the right ones.
    pub fn window(function: &str, lengths: &[&ast::Expr]) -> Checked<Option<Window>> {
        let lengths = lengths.iter().map(|length| expression::interval(length)).collect::<Checked<Vec<_>>>()?;
        let (slide, size, offset) = match (function, &lengths[..]) {
            ("TUMBLE" | "SESSION", [size, offset @ ..]) => (*size, *size, offset.first()),
            ("HOP", [slide, size, offset @ ..]) => (*slide, *size, offset.first()),
            _ => return Ok(None),
        };
        if slide.min(size) <= Millis::ZERO {
            return Err(Fault::new(0, "a window's size and slide must be positive"));
        }
        let offset = Millis(offset.map_or(0, |offset| offset.0.rem_euclid(slide.0)));
        Ok(Some(if function == "SESSION" {
            Window::Session { gap: size }
        } else {
            Window::Sliding { size, slide, offset }
        }))
    }
}

/// Takes `NAME =>`.
fn take_parameter(parser: &mut Parser<'_>, name: &str) {
    if parser.peek_nth_token_ref(1).token == Token::RArrow && take_word(parser, name) {
        parser.advance_token();
    }
}

fn rule(parser: &mut Parser<'_>, function: Ident, depth: usize) -> Checked<RuleCall> {
    let mut call = RuleCall { function, tables: Vec::new(), times: Vec::new(), config: Vec::new() };
    syntax::list(parser, |parser| {
        let name =
            (parser.peek_nth_token_ref(1).token == Token::RArrow).then(|| parser.parse_identifier()).transpose()?;
        let _ = parser.consume_token(&Token::RArrow);
        let unnamed = || fault_at(&call.function, "name this argument, as in timeout => '15m' or orders => TABLE (…)");
        if parser.peek_keyword(TABLE) {
            let table = table_argument(parser, depth)?;
            let own_name = if let Rows::Named(name) = &table.rows { Some(name.clone()) } else { None };
            let name = name.or(own_name).ok_or_else(unnamed)?;
            call.times.extend(parser.parse_keywords(&[ORDER, BY]).then(|| parser.parse_identifier()).transpose()?);
            call.tables.push((name, table));
        } else if take_word(parser, "DESCRIPTOR") {
            call.times.extend(names(parser)?);
        } else {
            call.config.push((name.ok_or_else(unnamed)?, syntax::expression(parser)?));
        }
        Ok(())
    })?;
    Ok(call)
}
