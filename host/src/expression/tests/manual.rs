use std::fmt::Write;
use std::path::Path;

use crate::expression::functions::SECTIONS;

/// What follows this line of the page is made from the table.
const MARK: &str = "<!-- Made from the table of functions: MORTISE_WRITE_DOCS=1 make unit ONLY=expression -->\n";

fn list() -> String {
    let mut page = String::new();
    for (heading, functions) in SECTIONS {
        write!(page, "\n## {heading}\n\n| function | result |\n| --- | --- |\n").unwrap();
        for function in functions {
            let aliases = String::from_iter(function.aliases.iter().map(|alias| format!(", `{alias}`")));
            writeln!(page, "| `{}`{aliases} | {} |", function.usage, function.summary.replace('|', "\\|")).unwrap();
        }
    }
    page
}

#[test]
fn the_manual_lists_the_table_of_functions() {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/reference/functions.md");
    let page = std::fs::read_to_string(&file).unwrap();
    let (introduction, listed) = page.split_once(MARK).unwrap();
    if std::env::var_os("MORTISE_WRITE_DOCS").is_some() {
        return std::fs::write(file, [introduction, MARK, &list()].concat()).unwrap();
    }
    assert!(listed == list(), "docs/reference/functions.md is out of date: {MARK}");
}
