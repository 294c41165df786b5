//! `CREATE TABLE`, which has more in Flink than the parser knows of.

use sqlparser::ast::{self, Ident};
use sqlparser::keywords::Keyword::{AS, COMMENT, CONSTRAINT, ENFORCED, FROM, KEY, LIKE, NOT, PRIMARY, WITH};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::options::Options;
use super::{Script, fault_at, names, object_name, opens};
use crate::expression::syntax::{self, take_word};
use crate::expression::{Checked, MAX_COLUMNS, Type};
use crate::job::MAX_FILE_BYTES;

pub struct TableDefinition {
    pub name: Ident,
    pub columns: Vec<Column>,
    pub watermark: Option<(Ident, ast::Expr)>,
    pub primary_key: Vec<String>,
    pub options: Options,
    /// The length of its text, with that which `LIKE` has copied.
    size: usize,
}

#[derive(Clone)]
pub struct Column {
    pub name: Ident,
    pub source: ColumnSource,
    pub is_not_null: bool,
}

#[derive(Clone)]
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

    pub fn is_change_stream(&self) -> bool {
        let has = |option, starts: &[&str]| {
            self.options
                .get(option)
                .is_some_and(|entry| starts.iter().any(|start| entry.value.to_lowercase().starts_with(start)))
        };
        has("connector", &["upsert-"]) || has("format", &["debezium-", "canal-", "maxwell-"])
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
pub(super) fn read(parser: &mut Parser<'_>, name: Ident, script: &Script) -> Checked<TableDefinition> {
    let options = Options::none(name.span.start.line);
    let mut table =
        TableDefinition { name, columns: Vec::new(), watermark: None, primary_key: Vec::new(), options, size: 0 };
    let start = parser.index();
    if opens(parser) {
        parser.advance_token();
        syntax::list(parser, |parser| element(parser, &mut table))?;
        parser.expect_token(&Token::RParen)?;
    }
    skip_comment(parser);
    if parser.parse_keyword(WITH) {
        table.options.read(parser)?;
    }
    table.size = (start..parser.index()).map(|at| parser.token_at(at).to_string().len()).sum();
    if parser.parse_keyword(LIKE) {
        inherit(parser, &mut table, script)?;
    }
    if table.columns.is_empty() {
        return Err(fault_at(
            &table.name,
            "a table needs a list of columns; in place of CREATE TABLE AS, add one and use INSERT INTO",
        ));
    }
    if let Some(unknown) = table.primary_key.iter().find(|key| table.fields().all(|(_, name, _)| name != *key)) {
        return Err(fault_at(
            &table.name,
            format!("the primary key `{unknown}` must be one of the table's physical columns"),
        ));
    }
    Ok(table)
}

/// `LIKE other [(EXCLUDING OPTIONS …)]`. The table's own options take the place of the other's.
fn inherit(parser: &mut Parser<'_>, table: &mut TableDefinition, script: &Script) -> Checked<()> {
    let (other, mut rules) = (script.table(&object_name(parser)?)?, Vec::new());
    table.size += other.size;
    if script.tables.iter().map(|own| own.size).sum::<usize>() + table.size > 2 * MAX_FILE_BYTES {
        return Err(fault_at(
            &table.name,
            "with what LIKE copies, the script is too large; remove the tables that it does not use",
        ));
    }
    if parser.consume_token(&Token::LParen) {
        while !parser.consume_token(&Token::RParen) {
            let excludes = parser.parse_identifier()?.value.eq_ignore_ascii_case("EXCLUDING");
            rules.push((parser.parse_identifier()?.value.to_uppercase(), excludes));
        }
    }
    let takes =
        |part: &str| !rules.iter().rfind(|(own, _)| own == part || own == "ALL").is_some_and(|(_, excludes)| *excludes);
    let is_taken = |column: &&Column| match column.source {
        _ if table.column(&column.name.value).is_some() => false,
        ColumnSource::Physical(_) => true,
        ColumnSource::Metadata { .. } => takes("METADATA"),
        ColumnSource::Computed(_) => takes("GENERATED"),
    };
    let inherited = Vec::from_iter(other.columns.iter().filter(is_taken).cloned());
    table.columns.splice(..0, inherited);
    if table.columns.len() > MAX_COLUMNS {
        return Err(fault_at(&table.name, format!("a table may have at most {MAX_COLUMNS} columns")));
    }
    table.watermark = table.watermark.take().or_else(|| other.watermark.clone().filter(|_| takes("WATERMARKS")));
    if table.primary_key.is_empty() && takes("CONSTRAINTS") {
        table.primary_key.clone_from(&other.primary_key);
    }
    let kept = Vec::from_iter(
        other
            .options
            .entries
            .iter()
            .filter(|entry| takes("OPTIONS") && table.options.get(&entry.key).is_none())
            .cloned(),
    );
    table.options.entries.extend(kept);
    Ok(())
}

fn element(parser: &mut Parser<'_>, table: &mut TableDefinition) -> Checked<()> {
    if take_constraint(parser)? {
        table.primary_key = names(parser)?.into_iter().map(|name| name.value).collect();
        let _ = parser.parse_keywords(&[NOT, ENFORCED]);
        return Ok(());
    }
    let name = parser.parse_identifier()?;
    if name.quote_style.is_none() && name.value.eq_ignore_ascii_case("WATERMARK") && take_word(parser, "FOR") {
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
    let is_not_null = parser.get_previous_token().token.to_string().eq_ignore_ascii_case("NOT");
    if take_constraint(parser)? {
        table.primary_key = vec![name.value.clone()];
        let _ = parser.parse_keywords(&[NOT, ENFORCED]);
    }
    skip_comment(parser);
    table.columns.push(Column { name, source, is_not_null });
    Ok(())
}

fn column_source(parser: &mut Parser<'_>, name: &Ident) -> Checked<ColumnSource> {
    if parser.parse_keyword(AS) {
        return Ok(ColumnSource::Computed(syntax::expression(parser)?.into()));
    }
    let ty = Type::parse(parser)?;
    if !take_word(parser, "METADATA") {
        return Ok(ColumnSource::Physical(ty));
    }
    let key = if parser.parse_keyword(FROM) { parser.parse_literal_string()? } else { name.value.clone() };
    Ok(ColumnSource::Metadata { ty, key, is_virtual: take_word(parser, "VIRTUAL") })
}

/// Takes `[CONSTRAINT name] PRIMARY KEY`.
fn take_constraint(parser: &mut Parser<'_>) -> Checked<bool> {
    if parser.parse_keyword(CONSTRAINT) {
        parser.parse_identifier()?;
    }
    Ok(parser.parse_keywords(&[PRIMARY, KEY]))
}

pub(super) fn skip_comment(parser: &mut Parser<'_>) {
    if parser.parse_keyword(COMMENT) {
        syntax::take_text(parser);
    }
}
