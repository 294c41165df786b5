//! The forms of Flink SQL that the parser does not know. Each is read as a plain call.

use std::ops::Range;

use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArgumentList, FunctionArguments, Ident};
use sqlparser::dialect::{Dialect, Precedence};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use super::syntax::take_word;

type Parsed<T = ast::Expr> = Result<T, ParserError>;

/// Their arguments may be separated by words, as in `EXTRACT(HOUR FROM t)`.
const WORDY: [&str; 9] =
    ["CEIL", "CEILING", "EXTRACT", "FLOOR", "JSON_OBJECT", "OVERLAY", "POSITION", "SUBSTR", "SUBSTRING"];
const SEPARATORS: [&str; 6] = ["FROM", "FOR", "IN", "PLACING", "TO", "VALUE"];
/// No script can write this name without quotes.
const SUBQUERY: &str = "(subquery)";
/// Takes a `JSON_VALUE` and its default. Binding repeats the JSON, since only it limits an expression's size.
pub(super) const JSON_DEFAULT: &str = "(DEFAULT)";

#[derive(Debug)]
pub(super) struct Flink;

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

    fn supports_filter_during_aggregation(&self) -> bool {
        true
    }

    fn supports_window_function_null_treatment_arg(&self) -> bool {
        true
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Parsed> {
        if parser.peek_nth_token_ref(2).token == Token::LParen
            && parser.parse_keywords(&[Keyword::NOT, Keyword::EXISTS])
        {
            parser.prev_token();
            return self.parse_prefix(parser).map(|exists| exists.map(negated));
        }
        let [Token::Word(word), opening @ (Token::LParen | Token::LBracket)] = parser.peek_tokens() else {
            return None;
        };
        let name = Ident::with_span(parser.peek_token_ref().span, word.value.to_uppercase());
        let read: fn(&mut Parser<'_>, Ident) -> Parsed = match (name.value.as_str(), opening) {
            _ if word.quote_style.is_some() => return None,
            ("ARRAY" | "MAP", Token::LBracket) => bracketed,
            (_, Token::LBracket) => return None,
            ("CAST" | "TRY_CAST", _) => cast,
            ("EXISTS", _) => |parser, name| subquery(parser, name, None),
            ("JSON_VALUE", _) => json_value,
            ("TRIM", _) => trim,
            (other, _) if WORDY.contains(&other) => wordy,
            _ => return None,
        };
        parser.advance_token();
        parser.advance_token();
        Some(read(parser, name))
    }

    fn parse_infix(&self, parser: &mut Parser, left: &ast::Expr, _precedence: u8) -> Option<Parsed> {
        let is =
            |n, keyword| matches!(&parser.peek_nth_token_ref(n).token, Token::Word(word) if word.keyword == keyword);
        let skipped = usize::from(is(0, Keyword::NOT));
        let is_query = is(skipped + 2, Keyword::SELECT) || is(skipped + 2, Keyword::WITH);
        if !(is(skipped, Keyword::IN) && parser.peek_nth_token_ref(skipped + 1).token == Token::LParen && is_query) {
            return None;
        }
        let name = Ident::with_span(parser.peek_token_ref().span, "IN");
        (0..skipped + 2).for_each(|_| parser.advance_token());
        Some(subquery(parser, name, Some(left.clone())).map(|test| if skipped == 1 { negated(test) } else { test }))
    }
}

fn negated(test: ast::Expr) -> ast::Expr {
    ast::Expr::UnaryOp { op: ast::UnaryOperator::Not, expr: test.into() }
}

fn call(name: Ident, arguments: Vec<ast::Expr>) -> ast::Expr {
    let args = arguments.into_iter().map(|argument| FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))).collect();
    ast::Expr::Function(ast::Function {
        name: vec![name].into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList { duplicate_treatment: None, args, clauses: Vec::new() }),
        within_group: Vec::new(),
        filter: None,
        null_treatment: None,
        over: None,
    })
}

/// The name in capitals and the arguments of a plain call.
pub fn arguments(function: &ast::Function) -> Option<(String, Vec<&ast::Expr>)> {
    let name = function.name.0.last()?.as_ident()?.value.to_uppercase();
    if function.over.is_some() || function.filter.is_some() || !function.within_group.is_empty() {
        return None;
    }
    let list = match &function.args {
        FunctionArguments::None => return Some((name, Vec::new())),
        FunctionArguments::List(list) if list.duplicate_treatment.is_none() && list.clauses.is_empty() => list,
        _ => return None,
    };
    let arguments = list.args.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    Some((name, arguments.collect::<Option<_>>()?))
}

fn text(content: String) -> ast::Expr {
    ast::Expr::value(ast::Value::SingleQuotedString(content))
}

pub(super) fn text_of(expr: &ast::Expr) -> Option<String> {
    if let ast::Expr::Value(value) = expr { value.value.clone().into_string() } else { None }
}

fn closed(parser: &mut Parser<'_>, expr: ast::Expr) -> Parsed {
    parser.expect_token(&Token::RParen).map(|_| expr)
}

/// Moves up to the parenthesis that closes the open one, or to a word that `ends`.
fn skip(parser: &mut Parser<'_>, ends: &[Keyword]) -> Range<usize> {
    let (start, mut depth) = (parser.index(), 0_usize);
    loop {
        match &parser.peek_token_ref().token {
            Token::EOF => break,
            Token::RParen if depth == 0 => break,
            Token::Word(word) if depth == 0 && ends.contains(&word.keyword) => break,
            Token::RParen => depth -= 1,
            Token::LParen => depth += 1,
            _ => {}
        }
        parser.advance_token();
    }
    start..parser.index()
}

/// A type stays text, since the parser has no place for most of Flink's.
fn type_text(parser: &mut Parser<'_>, ends: &[Keyword]) -> ast::Expr {
    let tokens = skip(parser, ends);
    let spell = |index| match &parser.token_at(index).token {
        Token::Word(word) if word.quote_style.is_some() => super::syntax::quote(&word.value),
        other => other.to_string(),
    };
    text(Vec::from_iter(tokens.map(spell)).join(" "))
}

fn bracketed(parser: &mut Parser<'_>, name: Ident) -> Parsed {
    let items = parser.parse_comma_separated(Parser::parse_expr)?;
    parser.expect_token(&Token::RBracket).map(|_| call(name, items))
}

fn cast(parser: &mut Parser<'_>, name: Ident) -> Parsed {
    let value = parser.parse_expr()?;
    parser.expect_keyword_is(Keyword::AS)?;
    let ty = type_text(parser, &[]);
    closed(parser, call(name, vec![value, ty]))
}

fn wordy(parser: &mut Parser<'_>, name: Ident) -> Parsed {
    // The operand of `POSITION` must end before its IN.
    let precedence =
        if name.value == "POSITION" { Flink.prec_value(Precedence::Between) } else { Flink.prec_unknown() };
    let mut arguments = Vec::new();
    while parser.peek_token_ref().token != Token::RParen {
        if name.value == "JSON_OBJECT" && arguments.len() % 2 == 0 {
            take_word(parser, "KEY");
        }
        arguments.push(parser.parse_subexpr(precedence)?);
        if !parser.consume_token(&Token::Comma) && !SEPARATORS.iter().any(|word| take_word(parser, word)) {
            break;
        }
    }
    let _ = parser.parse_keywords(&[Keyword::NULL, Keyword::ON, Keyword::NULL]);
    closed(parser, call(name, arguments))
}

/// `TRIM([BOTH | LEADING | TRAILING] [characters] [FROM] text)`.
fn trim(parser: &mut Parser<'_>, name: Ident) -> Parsed {
    let ends = [("LEADING", "LTRIM"), ("TRAILING", "RTRIM"), ("BOTH", "BTRIM")];
    let function = ends.into_iter().find(|(word, _)| take_word(parser, word)).map_or("BTRIM", |(_, function)| function);
    let _ = parser.parse_keyword(Keyword::FROM);
    let mut arguments = vec![parser.parse_expr()?];
    if parser.parse_keyword(Keyword::FROM) {
        arguments.insert(0, parser.parse_expr()?);
    }
    closed(parser, call(Ident::with_span(name.span, function), arguments))
}

/// `RETURNING` becomes a cast, and `DEFAULT` a call of [`JSON_DEFAULT`].
/// What a path misses is empty if it is lax, and else an error.
fn json_value(parser: &mut Parser<'_>, name: Ident) -> Parsed {
    let (arguments, span) = (parser.parse_comma_separated(Parser::parse_expr)?, name.span);
    let is_lax = arguments.get(1).and_then(text_of).is_some_and(|path| path.trim().to_lowercase().starts_with("lax"));
    let mut value = call(name, arguments);
    if take_word(parser, "RETURNING") {
        let ty = type_text(parser, &[Keyword::DEFAULT, Keyword::NULL, Keyword::ERROR]);
        value = call(Ident::with_span(span, "TRY_CAST"), vec![value, ty]);
    }
    while let Some(behaviour) = parser.parse_one_of_keywords(&[Keyword::DEFAULT, Keyword::NULL]) {
        let default = (behaviour == Keyword::DEFAULT).then(|| parser.parse_expr()).transpose()?;
        parser.expect_keyword_is(Keyword::ON)?;
        let on_empty = parser.expect_one_of_keywords(&[Keyword::EMPTY, Keyword::ERROR])? == Keyword::EMPTY;
        if let Some(default) = default.filter(|_| on_empty == is_lax) {
            value = call(Ident::with_span(span, JSON_DEFAULT), vec![value, default]);
        }
    }
    closed(parser, value)
}

/// `EXISTS (…)` or `value IN (…)`. The query is left for whoever reads queries.
pub struct Subquery<'a> {
    /// The positions of its tokens.
    pub tokens: Range<usize>,
    pub value: Option<&'a ast::Expr>,
}

impl<'a> Subquery<'a> {
    pub fn of(expr: &'a ast::Expr) -> Option<Self> {
        let ast::Expr::Function(function) = expr else { return None };
        let name = function.name.0.last()?.as_ident().filter(|name| name.quote_style.is_none())?;
        let (_, arguments) = arguments(function).filter(|_| name.value == SUBQUERY)?;
        let position = |at: usize| text_of(arguments[at])?.parse().ok();
        Some(Self { tokens: position(0)?..position(1)?, value: arguments.get(2).copied() })
    }
}

fn subquery(parser: &mut Parser<'_>, name: Ident, value: Option<ast::Expr>) -> Parsed {
    let tokens = skip(parser, &[]);
    let arguments = [tokens.start, tokens.end].map(|position| text(position.to_string())).into_iter().chain(value);
    closed(parser, call(Ident::with_span(name.span, SUBQUERY), arguments.collect()))
}
