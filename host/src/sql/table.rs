//! `CREATE TABLE`, which has more in Flink than the parser knows of.

use sqlparser::ast::{self, Ident};
use sqlparser::keywords::Keyword::{AS, COMMENT, CONSTRAINT, ENFORCED, FROM, KEY, NOT, PRIMARY, WITH};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::options::Options;
use super::query;
use super::script::fault_at;
use crate::expression::{Checked, Type, syntax};

pub struct TableDefinition {
    pub name: Ident,
    pub columns: Vec<Column>,
    pub watermark: Option<(Ident, ast::Expr)>,
    pub primary_key: Vec<String>,
    pub options: Options,
}

pub struct Column {
    pub name: Ident,
    pub source: ColumnSource,
}

pub enum ColumnSource {
    /// A field of the record.
    Physical(Type),
    Metadata {
        ty: Type,
        key: String,
        is_virtual: bool,
    },
    Computed(Box<ast::Expr>),
}

impl TableDefinition {
    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name.value == name)
    }

    /// The physical columns, each with its position among all.
    pub fn fields(&self) -> impl Iterator<Item = (usize, &str, &Type)> {
        self.columns.iter().enumerate().filter_map(|(position, column)| match &column.source {
            ColumnSource::Physical(ty) => Some((position, column.name.value.as_str(), ty)),
            _ => None,
        })
    }
}

/// Reads what follows the table's name.
pub fn read(parser: &mut Parser<'_>, name: Ident) -> Checked<TableDefinition> {
    let options = Options::none(name.span.start.line);
    let mut table = TableDefinition { name, columns: Vec::new(), watermark: None, primary_key: Vec::new(), options };
    if !parser.consume_token(&Token::LParen) {
        return Err(fault_at(
            &table.name,
            "a table needs its own list of columns; CREATE TABLE with AS or LIKE is not supported",
        ));
    }
    syntax::list(parser, |parser| element(parser, &mut table))?;
    parser.expect_token(&Token::RParen)?;
    skip_comment(parser);
    if parser.parse_keyword(WITH) {
        table.options.read(parser)?;
    }
    if let Some(unknown) = table.primary_key.iter().find(|key| table.fields().all(|(_, name, _)| name != *key)) {
        return Err(fault_at(
            &table.name,
            format!("the primary key `{unknown}` must be one of the table's physical columns"),
        ));
    }
    Ok(table)
}

fn element(parser: &mut Parser<'_>, table: &mut TableDefinition) -> Checked<()> {
    if take_constraint(parser)? {
        table.primary_key = query::names(parser)?.into_iter().map(|name| name.value).collect();
        let _ = parser.parse_keywords(&[NOT, ENFORCED]);
        return Ok(());
    }
    let name = parser.parse_identifier()?;
    if name.quote_style.is_none() && name.value.eq_ignore_ascii_case("WATERMARK") && query::take_word(parser, "FOR") {
        let column = parser.parse_identifier()?;
        parser.expect_keyword_is(AS)?;
        return match table.watermark.replace((column, syntax::expression(parser)?)) {
            None => Ok(()),
            Some(_) => Err(fault_at(&name, "a table has one WATERMARK; remove the other")),
        };
    }
    if table.column(&name.value).is_some() {
        return Err(fault_at(&name, format!("the column `{}` is declared twice", name.value)));
    }
    let source = column_source(parser, &name)?;
    if take_constraint(parser)? {
        table.primary_key = vec![name.value.clone()];
        let _ = parser.parse_keywords(&[NOT, ENFORCED]);
    }
    skip_comment(parser);
    table.columns.push(Column { name, source });
    Ok(())
}

fn column_source(parser: &mut Parser<'_>, name: &Ident) -> Checked<ColumnSource> {
    if parser.parse_keyword(AS) {
        return Ok(ColumnSource::Computed(syntax::expression(parser)?.into()));
    }
    let ty = Type::parse(parser)?;
    if !query::take_word(parser, "METADATA") {
        return Ok(ColumnSource::Physical(ty));
    }
    let key = if parser.parse_keyword(FROM) { parser.parse_literal_string()? } else { name.value.clone() };
    Ok(ColumnSource::Metadata { ty, key, is_virtual: query::take_word(parser, "VIRTUAL") })
}

/// Takes `[CONSTRAINT name] PRIMARY KEY`.
fn take_constraint(parser: &mut Parser<'_>) -> Checked<bool> {
    if parser.parse_keyword(CONSTRAINT) {
        parser.parse_identifier()?;
    }
    Ok(parser.parse_keywords(&[PRIMARY, KEY]))
}

fn skip_comment(parser: &mut Parser<'_>) {
    if parser.parse_keyword(COMMENT) {
        syntax::take_text(parser);
    }
}
