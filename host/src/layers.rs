//! Imports point down the table of modules in ARCHITECTURE.md.

use std::fs;
use std::path::{Path, PathBuf};

/// The row of the edges, which never import each other either.
const EDGE: &str = "kafka";

/// The names in the first column of each row.
fn layers() -> Vec<Vec<String>> {
    let manual = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../ARCHITECTURE.md")).unwrap();
    let cells = manual.lines().filter(|line| line.starts_with("| `")).filter_map(|line| line.split('|').nth(1));
    cells.map(|cell| cell.split_whitespace().map(|name| name.trim_matches('`').to_owned()).collect()).collect()
}

fn source_files(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| source_files(entry.unwrap().path())).collect(),
        Err(_) => vec![path],
    }
}

/// Within a row, a module may import those to its right.
fn may_import(layers: &[Vec<String>], from: &str, to: &str) -> bool {
    let find = |name: &str| {
        let found =
            layers.iter().enumerate().find_map(|(row, names)| Some((row, names.iter().position(|n| n == name)?)));
        found.unwrap_or_else(|| panic!("add `{name}` to the table of modules in ARCHITECTURE.md"))
    };
    let (from, to) = (find(from), find(to));
    from == to || from < to && (from.0 != to.0 || from.0 != find(EDGE).0)
}

#[test]
fn imports_point_down() {
    let (layers, root) = (layers(), Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    let mut upward = Vec::new();
    for file in source_files(root.clone()) {
        let name = file.strip_prefix(&root).unwrap().to_str().unwrap();
        let module = name.split(['/', '.']).next().unwrap();
        if ["lib", "main", "fuzz", "layers", "simulation", "stored_formats"].contains(&module) || name.contains("tests")
        {
            continue;
        }
        let text = fs::read_to_string(&file).unwrap();
        let code = text.lines().take_while(|line| *line != "mod tests {").filter(|line| !line.contains("// "));
        for path in code.filter(|line| !line.starts_with("//")).flat_map(|line| line.split("crate::").skip(1)) {
            let names = match path.strip_prefix('{') {
                Some(list) => list.split('}').next().unwrap(),
                None => path.split([':', ';']).next().unwrap(),
            };
            let wrong = names.split(", ").filter(|imported| !may_import(&layers, module, imported));
            upward.extend(wrong.map(|imported| format!("{name} imports {imported}")));
        }
    }
    assert!(upward.is_empty(), "{upward:#?}");
}

#[test]
fn an_import_upwards_or_between_edges_is_refused() {
    let pairs = [("runtime", "trace"), ("trace", "runtime"), ("files", "rocks"), ("job", "model"), ("model", "job")];
    assert_eq!(pairs.map(|(from, to)| may_import(&layers(), from, to)), [true, false, false, true, false]);
}
