//! Reads SQL's tokens, lists and expressions within limits, on top of the sqlparser crate.

use sqlparser::ast;
use sqlparser::dialect::Dialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer, Whitespace, Word};

use super::dialect::Flink;
use super::{Checked, Fault, MAX_COLUMNS};

const MAX_DEPTH: usize = 40;
/// A chain of operators makes a tree as deep as it is long, which the parser's limit does not see.
const MAX_OPERATORS: usize = 400;
/// Reserved words, at which an expression has ended.
const NEXT_CLAUSES: [Keyword; 4] = [Keyword::JOIN, Keyword::WHERE, Keyword::HAVING, Keyword::UNION];

impl From<ParserError> for Fault {
    fn from(error: ParserError) -> Self {
        let (ParserError::ParserError(text) | ParserError::TokenizerError(text)) = error else {
            return Self::new(0, "the expression is nested too deeply; simplify it");
        };
        // The parser gives its position only within its message.
        let (message, position) = text.rsplit_once(" at Line: ").unwrap_or((&text, ""));
        let line = position.split(',').next().and_then(|line| line.parse().ok());
        Self::new(line.unwrap_or(0), format!("this is not SQL that Mortise can read: {message}"))
    }
}

/// Reads all of `text` with `reader`.
pub fn read_all<T>(text: &str, reader: impl FnOnce(&mut Parser<'_>) -> Checked<T>) -> Checked<T> {
    read_tokens(tokens(text)?, reader).map_err(|fault| fault.or_at(text.trim_end().lines().count().max(1) as u64))
}

pub fn read_tokens<T>(tokens: Vec<TokenWithSpan>, reader: impl FnOnce(&mut Parser<'_>) -> Checked<T>) -> Checked<T> {
    let mut parser = Parser::new(&Flink).with_recursion_limit(MAX_DEPTH).with_tokens_with_locations(tokens);
    let read = reader(&mut parser).and_then(|read| expect_end(&parser, &Token::EOF).map(|()| read));
    read.map_err(|fault| fault.or_at(line(&parser)))
}

/// The line and the text of each `/*+ hint */`, which is otherwise a comment.
pub fn hints(text: &str) -> Vec<(u64, String)> {
    let hint = |token: TokenWithSpan| match token.token {
        Token::Whitespace(Whitespace::MultiLineComment(comment)) => {
            Some((token.span.start.line, comment.strip_prefix('+')?.trim().to_owned()))
        }
        _ => None,
    };
    Tokenizer::new(&Flink, text).tokenize_with_location().into_iter().flatten().filter_map(hint).collect()
}

fn tokens(text: &str) -> Checked<Vec<TokenWithSpan>> {
    let unreadable = |error: sqlparser::tokenizer::TokenizerError| Fault::new(error.location.line, error.message);
    let mut tokens = Vec::new();
    for token in Tokenizer::new(&Flink, text).tokenize_with_location().map_err(unreadable)? {
        match &token.token {
            Token::Whitespace(_) => {}
            Token::DoubleQuotedString(text) => {
                let advice = format!("write `{text}` for a name, and use single quotes for text");
                return Err(Fault::new(token.span.start.line, format!("Flink SQL has no double quotes; {advice}")));
            }
            // It closes two types, as in ARRAY<ARRAY<INT>>.
            Token::ShiftRight => tokens.extend(std::iter::repeat_n(TokenWithSpan::new(Token::Gt, token.span), 2)),
            _ => tokens.push(token),
        }
    }
    Ok(tokens)
}

/// The line of the next token, or 0 at the end.
pub fn line(parser: &Parser<'_>) -> u64 {
    parser.peek_token_ref().span.start.line
}

/// Refuses, by name, whatever comes next in place of `end`.
pub fn expect_end(parser: &Parser<'_>, end: &Token) -> Checked<()> {
    let next = &parser.peek_token_ref().token;
    if next == end || (*next == Token::EOF && *end == Token::SemiColon) {
        return Ok(());
    }
    let starts_statement =
        [Keyword::CREATE, Keyword::DROP, Keyword::INSERT, Keyword::SELECT, Keyword::SET, Keyword::WITH];
    if *end == Token::SemiColon && starts_statement.into_iter().any(|keyword| parser.peek_keyword(keyword)) {
        return Err(Fault::new(line(parser), format!("the statement before this {next} needs a `;` at its end")));
    }
    Err(unexpected(parser, &end.to_string()))
}

/// Refuses what comes next: by name if it starts with a keyword, and else as not being `expected`.
pub fn unexpected(parser: &Parser<'_>, expected: &str) -> Fault {
    let keyword = |n| match &parser.peek_nth_token_ref(n).token {
        Token::Word(word) if word.keyword != Keyword::NoKeyword => Some(word.value.to_uppercase()),
        _ => None,
    };
    match (keyword(0), keyword(1)) {
        (Some(first), Some(second)) if second != "SELECT" => {
            Fault::unsupported(line(parser), format!("{first} {second}"))
        }
        (Some(first), _) => Fault::unsupported(line(parser), first),
        (None, _) => Fault::new(line(parser), format!("expected {expected}, but found {}", parser.peek_token_ref())),
    }
}

/// An expression, perhaps with `ASC` or `DESC`.
pub fn sort_term(parser: &mut Parser<'_>) -> Checked<ast::OrderByExpr> {
    let expr = expression(parser)?;
    let descends = parser.parse_one_of_keywords(&[Keyword::ASC, Keyword::DESC]) == Some(Keyword::DESC);
    let options = ast::OrderByOptions { sort: descends.then_some(ast::OrderBySort::Desc), nulls_first: None };
    Ok(ast::OrderByExpr { expr, options, with_fill: None })
}

pub fn expression(parser: &mut Parser<'_>) -> Checked<ast::Expr> {
    let start = line(parser);
    if operators_ahead(parser) > MAX_OPERATORS {
        return Err(Fault::new(
            start,
            format!("an expression may have at most {MAX_OPERATORS} operators; use IN for a list"),
        ));
    }
    parser.parse_expr().map_err(|error| Fault::from(error).or_at(start))
}

/// Counts operators and keywords up to where the next expression must end. Of an array's items, the longest counts.
fn operators_ahead(parser: &Parser<'_>) -> usize {
    // The parser takes any word for a name where it expects a value.
    let is_clause = |index: usize| match &parser.token_at(index.saturating_sub(1)).token {
        Token::Word(word) => word.keyword == Keyword::NoKeyword,
        before => matches!(before, Token::RParen | Token::Number(..) | Token::SingleQuotedString(_)),
    };
    // What is open. A square bracket has the count at its start, and the highest after any of its items.
    let (mut count, mut open) = (0, Vec::<Option<(usize, usize)>>::new());
    for index in parser.index().. {
        match &parser.token_at(index).token {
            _ if count > MAX_OPERATORS => break,
            Token::EOF | Token::SemiColon => break,
            Token::Comma | Token::RParen | Token::RBracket if open.is_empty() => break,
            Token::Word(word) if open.is_empty() && NEXT_CLAUSES.contains(&word.keyword) && is_clause(index) => break,
            Token::LParen => open.push(None),
            Token::LBracket => {
                count += 1;
                open.push(Some((count, count)));
            }
            Token::RParen | Token::RBracket => count = open.pop().flatten().map_or(count, |(_, most)| most.max(count)),
            Token::Comma => {
                if let Some(Some((start, most))) = open.last_mut() {
                    (*most, count) = (count.max(*most), *start);
                }
            }
            Token::Period | Token::Number(..) | Token::SingleQuotedString(_) => {}
            Token::Word(word) if word.keyword == Keyword::NoKeyword => {}
            _ => count += 1,
        }
    }
    count
}

pub fn list<T>(parser: &mut Parser<'_>, mut item: impl FnMut(&mut Parser<'_>) -> Checked<T>) -> Checked<Vec<T>> {
    let mut items = vec![item(parser)?];
    while parser.consume_token(&Token::Comma) {
        if items.len() == MAX_COLUMNS {
            return Err(Fault::new(line(parser), format!("a list of columns may have at most {MAX_COLUMNS}")));
        }
        items.push(item(parser)?);
    }
    Ok(items)
}

/// Takes a string literal, if one comes next.
pub fn take_text(parser: &mut Parser<'_>) -> Option<String> {
    let Token::SingleQuotedString(text) = parser.peek_token().token else { return None };
    parser.advance_token();
    Some(text)
}

/// Takes a word of Flink's, which may not be one of the parser's keywords.
pub fn take_word(parser: &mut Parser<'_>, wanted: &str) -> bool {
    let is_wanted = |word: &Word| word.quote_style.is_none() && word.value.eq_ignore_ascii_case(wanted);
    let found = matches!(&parser.peek_token_ref().token, Token::Word(word) if is_wanted(word));
    if found {
        parser.advance_token();
    }
    found
}

/// A name as SQL writes it, in backticks unless it is a plain word.
pub fn quote(name: &str) -> String {
    let plain = name.starts_with(|first| Flink.is_identifier_start(first))
        && name.chars().all(|character| Flink.is_identifier_part(character))
        && matches!(Token::make_word(name, None), Token::Word(word) if word.keyword == Keyword::NoKeyword);
    if plain { name.to_owned() } else { format!("`{}`", name.replace('`', "``")) }
}
