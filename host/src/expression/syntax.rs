//! Flink's dialect of SQL, on top of the sqlparser crate.

use sqlparser::ast;
use sqlparser::dialect::Dialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer, Whitespace};

use super::{Checked, Fault, MAX_COLUMNS};

const MAX_DEPTH: usize = 24;
/// A chain of operators makes a tree as deep as it is long, which the parser's limit does not see.
const MAX_OPERATORS: usize = 400;

#[derive(Debug)]
struct Flink;

impl Dialect for Flink {
    fn is_identifier_start(&self, character: char) -> bool {
        character.is_alphabetic() || character == '_'
    }

    fn is_identifier_part(&self, character: char) -> bool {
        character.is_alphanumeric() || matches!(character, '_' | '$')
    }

    fn is_delimited_identifier_start(&self, character: char) -> bool {
        character == '`'
    }
}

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
    let mut parser = Parser::new(&Flink).with_recursion_limit(MAX_DEPTH).with_tokens_with_locations(tokens(text)?);
    let read = reader(&mut parser).and_then(|read| expect_end(&parser, &Token::EOF).map(|()| read));
    read.map_err(|fault| fault.or_at(line(&parser)).or_at(text.trim_end().lines().count().max(1) as u64))
}

fn tokens(text: &str) -> Checked<Vec<TokenWithSpan>> {
    let unreadable = |error: sqlparser::tokenizer::TokenizerError| Fault::new(error.location.line, error.message);
    let mut tokens = Vec::new();
    for token in Tokenizer::new(&Flink, text).tokenize_with_location().map_err(unreadable)? {
        match &token.token {
            Token::Whitespace(Whitespace::MultiLineComment(comment)) if comment.starts_with('+') => {
                return Err(Fault::new(
                    token.span.start.line,
                    "hints are not supported; use a table's options, or SET",
                ));
            }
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

/// Counts operators and keywords up to where the next expression must end.
fn operators_ahead(parser: &Parser<'_>) -> usize {
    let (mut count, mut depth) = (0, 0_usize);
    for index in parser.index().. {
        match &parser.token_at(index).token {
            Token::EOF | Token::SemiColon => break,
            Token::Comma | Token::RParen if depth == 0 => break,
            Token::LParen => depth += 1,
            Token::RParen => depth -= 1,
            Token::Comma | Token::Period | Token::Number(..) | Token::SingleQuotedString(_) => {}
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

/// A name as SQL writes it, in backticks unless it is a plain word.
pub fn quote(name: &str) -> String {
    let plain = name.starts_with(|first| Flink.is_identifier_start(first))
        && name.chars().all(|character| Flink.is_identifier_part(character))
        && matches!(Token::make_word(name, None), Token::Word(word) if word.keyword == Keyword::NoKeyword);
    if plain { name.to_owned() } else { format!("`{}`", name.replace('`', "``")) }
}
