//! A script's statements: tables, views, settings and one query.

use sqlparser::ast::Ident;
use sqlparser::keywords::Keyword::{
    self, AS, CREATE, DROP, EXISTS, IF, INSERT, INTO, NOT, SET, TABLE, TEMPORARY, VIEW,
};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::query::{self, Query, View};
use super::settings::Settings;
use super::table::{self, TableDefinition};
use crate::expression::{Checked, Fault, syntax};
use crate::job::suggest;

/// Each starts a statement about Flink's session or catalog.
const SESSION_VERBS: [&str; 9] = ["ADD", "BEGIN", "DESC", "DESCRIBE", "EXECUTE", "LOAD", "RESET", "SHOW", "USE"];

pub struct Script {
    pub tables: Vec<TableDefinition>,
    pub views: Vec<View>,
    pub settings: Settings,
    pub query: Query,
    pub insert: Option<Insert>,
}

pub struct Insert {
    pub table: Ident,
    pub columns: Option<Vec<Ident>>,
}

impl Script {
    pub fn table(&self, name: &Ident) -> Checked<&TableDefinition> {
        self.tables.iter().find(|table| table.name.value == name.value).ok_or_else(|| {
            let names: Vec<_> = self.tables.iter().map(|table| table.name.value.as_str()).collect();
            fault_at(name, format!("there is no table `{}`; {}", name.value, suggest(&name.value, &names)))
        })
    }
}

pub fn fault_at(name: &Ident, message: impl std::fmt::Display) -> Fault {
    Fault::new(name.span.start.line, message)
}

#[derive(Default)]
struct Definitions {
    tables: Vec<TableDefinition>,
    views: Vec<View>,
    settings: Settings,
}

pub fn read(parser: &mut Parser<'_>, warnings: &mut Vec<Fault>) -> Checked<Script> {
    let mut defined = Definitions::default();
    let (insert, query) = loop {
        skip_semicolons(parser);
        let line = syntax::line(parser);
        if parser.parse_keyword(SET) {
            defined.settings.read(parser, warnings)?;
        } else if let Some(kind) = take_verb(parser, CREATE) {
            defined.create(parser, kind)?;
        } else if take_verb(parser, DROP).is_some() {
            let _ = parser.parse_keywords(&[IF, EXISTS]);
            let name = query::object_name(parser)?;
            defined.tables.retain(|table| table.name.value != name.value);
            defined.views.retain(|view| view.name.value != name.value);
        } else if let Some(verb) = SESSION_VERBS.into_iter().find(|verb| query::take_word(parser, verb)) {
            let problem = format!("{verb} is not supported: a script only defines tables and runs one query");
            return Err(Fault::new(line, format!("{problem}; remove it")));
        } else if parser.peek_token_ref().token == Token::EOF {
            return Err(Fault::new(0, "the script has no query; end it with a SELECT or an INSERT INTO"));
        } else {
            break (insert(parser)?, query::read(parser, 0)?);
        }
        syntax::expect_end(parser, &Token::SemiColon)?;
    };
    syntax::expect_end(parser, &Token::SemiColon)?;
    skip_semicolons(parser);
    if parser.peek_token_ref().token != Token::EOF {
        return Err(Fault::new(
            0,
            "a script is one job and ends with its query; move this statement before it, or to another script",
        ));
    }
    Ok(Script { tables: defined.tables, views: defined.views, settings: defined.settings, query, insert })
}

impl Definitions {
    fn create(&mut self, parser: &mut Parser<'_>, kind: Keyword) -> Checked<()> {
        let may_exist = parser.parse_keywords(&[IF, NOT, EXISTS]);
        let name = query::object_name(parser)?;
        let mut names = self.tables.iter().map(|table| &table.name).chain(self.views.iter().map(|view| &view.name));
        let exists = names.any(|known| known.value == name.value);
        if exists && !may_exist {
            return Err(fault_at(&name, format!("`{}` is already defined; choose another name", name.value)));
        }
        if kind == TABLE {
            self.tables.extend(Some(table::read(parser, name)?).filter(|_| !exists));
        } else {
            parser.expect_keyword_is(AS)?;
            self.views.extend(Some(View { name, query: query::read(parser, 0)? }).filter(|_| !exists));
        }
        Ok(())
    }
}

fn skip_semicolons(parser: &mut Parser<'_>) {
    while parser.consume_token(&Token::SemiColon) {}
}

/// Takes `VERB [TEMPORARY] TABLE` or `… VIEW`, and says which.
fn take_verb(parser: &mut Parser<'_>, verb: Keyword) -> Option<Keyword> {
    [TABLE, VIEW]
        .into_iter()
        .find(|&kind| parser.parse_keywords(&[verb, kind]) || parser.parse_keywords(&[verb, TEMPORARY, kind]))
}

fn insert(parser: &mut Parser<'_>) -> Checked<Option<Insert>> {
    if !parser.parse_keywords(&[INSERT, INTO]) {
        return Ok(None);
    }
    let table = query::object_name(parser)?;
    let lists_columns = parser.peek_token_ref().token == Token::LParen
        && matches!(parser.peek_nth_token_ref(2).token, Token::Comma | Token::RParen);
    Ok(Some(Insert { table, columns: lists_columns.then(|| query::names(parser)).transpose()? }))
}
