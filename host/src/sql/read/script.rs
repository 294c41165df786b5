//! A script's statements: tables, views, functions, settings and the queries of one job.

use sqlparser::ast::Ident;
use sqlparser::keywords::Keyword::{
    self, AS, BEGIN, CREATE, DROP, END, EXECUTE, EXISTS, FUNCTION, IF, INSERT, INTO, NOT, SET, STATEMENT, SYSTEM,
    TABLE, TEMPORARY, VIEW,
};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::function::{self, FunctionDefinition};
use super::query::{self, Query, View};
use super::settings::Settings;
use super::table::{self, TableDefinition};
use super::{fault_at, names, object_name, opens};
use crate::expression::syntax::{self, take_word};
use crate::expression::{Checked, Fault};
use crate::job::suggest;

/// Each starts a statement about Flink's session or catalog.
const SESSION_VERBS: [&str; 9] = ["ADD", "BEGIN", "DESC", "DESCRIBE", "EXECUTE", "LOAD", "RESET", "SHOW", "USE"];

#[derive(Default)]
pub struct Script {
    pub tables: Vec<TableDefinition>,
    pub views: Vec<View>,
    pub functions: Vec<FunctionDefinition>,
    pub settings: Settings,
    /// One, or those of a statement set.
    pub queries: Vec<Statement>,
}

pub struct Statement {
    pub query: Query,
    pub insert: Option<Insert>,
}

pub struct Insert {
    pub table: Ident,
    pub columns: Option<Vec<Ident>>,
}

pub fn script(parser: &mut Parser<'_>, warnings: &mut Vec<Fault>) -> Checked<Script> {
    let mut tokens = (0..).map(|at| parser.token_at(at)).take_while(|own| own.token != Token::EOF);
    if let Some(empty) = tokens.find(|own| matches!(&own.token, Token::Word(word) if word.value.is_empty())) {
        return Err(Fault::new(empty.span.start.line, "a name cannot be empty; write one between the backticks"));
    }
    let mut script = Script::default();
    while script.queries.is_empty() {
        skip_semicolons(parser);
        let line = syntax::line(parser);
        if parser.parse_keyword(SET) {
            script.settings.read(parser, warnings)?;
        } else if let Some(kind) = take_verb(parser, CREATE) {
            script.create(parser, kind)?;
        } else if take_verb(parser, DROP).is_some() {
            let _ = parser.parse_keywords(&[IF, EXISTS]);
            let name = object_name(parser)?;
            script.tables.retain(|table| table.name.value != name.value);
            script.views.retain(|view| view.name.value != name.value);
            script.functions.retain(|function| function.name.value != name.value);
        } else if parser.parse_keywords(&[EXECUTE, STATEMENT, SET, BEGIN])
            || parser.parse_keywords(&[BEGIN, STATEMENT, SET])
        {
            script.queries = statement_set(parser)?;
        } else if let Some(verb) = SESSION_VERBS.into_iter().find(|verb| take_word(parser, verb)) {
            let problem = format!("{verb} is not supported: a script only defines tables and runs one job");
            return Err(Fault::new(line, format!("{problem}; remove it")));
        } else if parser.peek_token_ref().token == Token::EOF {
            return Err(Fault::new(0, "the script has no query; end it with a SELECT or an INSERT INTO"));
        } else {
            script.queries.push(Statement { insert: insert(parser)?, query: query::read(parser, 0)? });
        }
        syntax::expect_end(parser, &Token::SemiColon)?;
    }
    skip_semicolons(parser);
    if parser.peek_token_ref().token != Token::EOF {
        let ways = "move this statement before it, or put several INSERTs between EXECUTE STATEMENT SET BEGIN and END";
        return Err(Fault::new(0, format!("a script is one job and ends with its query; {ways}")));
    }
    Ok(script)
}

fn statement_set(parser: &mut Parser<'_>) -> Checked<Vec<Statement>> {
    let mut statements = Vec::new();
    loop {
        skip_semicolons(parser);
        if !statements.is_empty() && parser.parse_keyword(END) {
            return Ok(statements);
        }
        let Some(insert) = insert(parser)? else {
            return Err(Fault::new(
                syntax::line(parser),
                "a statement set is one or more INSERT INTO statements, and then END",
            ));
        };
        statements.push(Statement { insert: Some(insert), query: query::read(parser, 0)? });
        syntax::expect_end(parser, &Token::SemiColon)?;
    }
}

impl Script {
    pub fn table(&self, name: &Ident) -> Checked<&TableDefinition> {
        self.tables.iter().find(|table| table.name.value == name.value).ok_or_else(|| {
            let names: Vec<_> = self.tables.iter().map(|table| table.name.value.as_str()).collect();
            fault_at(name, format!("there is no table `{}`; {}", name.value, suggest(&name.value, &names)))
        })
    }

    pub fn function(&self, name: &str) -> Option<&FunctionDefinition> {
        self.functions.iter().find(|function| function.name.value.eq_ignore_ascii_case(name))
    }

    fn create(&mut self, parser: &mut Parser<'_>, kind: Keyword) -> Checked<()> {
        let may_exist = parser.parse_keywords(&[IF, NOT, EXISTS]);
        let name = object_name(parser)?;
        let mut known = self.tables.iter().map(|table| &table.name).chain(self.views.iter().map(|view| &view.name));
        let exists = if kind == FUNCTION {
            self.function(&name.value).is_some()
        } else {
            known.any(|known| known.value == name.value)
        };
        if exists && !may_exist {
            return Err(fault_at(&name, format!("`{}` is already defined; choose another name", name.value)));
        }
        match kind {
            TABLE => {
                let table = table::read(parser, name, self)?;
                self.tables.extend((!exists).then_some(table));
            }
            FUNCTION => self.functions.extend(Some(function::read(parser, name)?).filter(|_| !exists)),
            _ => {
                let columns = opens(parser).then(|| names(parser)).transpose()?.unwrap_or_default();
                table::skip_comment(parser);
                parser.expect_keyword_is(AS)?;
                self.views.extend(Some(View { name, columns, query: query::read(parser, 0)? }).filter(|_| !exists));
            }
        }
        Ok(())
    }
}

fn skip_semicolons(parser: &mut Parser<'_>) {
    while parser.consume_token(&Token::SemiColon) {}
}

/// Takes `VERB [TEMPORARY [SYSTEM]] TABLE`, `… VIEW` or `… FUNCTION`, and says which.
fn take_verb(parser: &mut Parser<'_>, verb: Keyword) -> Option<Keyword> {
    [TABLE, VIEW, FUNCTION].into_iter().find(|&kind| {
        [&[verb, kind][..], &[verb, TEMPORARY, kind], &[verb, TEMPORARY, SYSTEM, kind]]
            .iter()
            .any(|words| parser.parse_keywords(words))
    })
}

fn insert(parser: &mut Parser<'_>) -> Checked<Option<Insert>> {
    if !parser.parse_keywords(&[INSERT, INTO]) {
        return Ok(None);
    }
    let table = object_name(parser)?;
    let lists_columns = opens(parser) && matches!(parser.peek_nth_token_ref(2).token, Token::Comma | Token::RParen);
    Ok(Some(Insert { table, columns: lists_columns.then(|| names(parser)).transpose()? }))
}
