//! Cuts a record down to the members that its input keeps.

use super::scan::{Field, Scanner};
use crate::model::Limits;

pub struct Keeper {
    scanner: Scanner,
    /// Each with its name as JSON, and a colon.
    members: Vec<(Field, Vec<u8>)>,
    kept: Vec<u8>,
}

impl Keeper {
    pub fn new(names: &[String], limits: &Limits) -> Self {
        let mut scanner = Scanner::new(limits.json_depth);
        let member = |name: &String| (scanner.want(&[name]), format!("{}:", serde_json::json!(name)).into_bytes());
        Self { members: names.iter().map(member).collect(), scanner, kept: Vec::new() }
    }

    /// The members that the object has, in the order of their names. Anything else stays as it is.
    pub fn cut<'a>(&'a mut self, json: &'a [u8]) -> &'a [u8] {
        let Ok(found) = self.scanner.scan(json) else { return json };
        self.kept.clear();
        self.kept.push(b'{');
        for (name, value) in self.members.iter().filter_map(|(field, name)| Some((name, found.get_or_null(field)?))) {
            self.kept.extend((self.kept.len() > 1).then_some(b','));
            self.kept.extend_from_slice(name);
            self.kept.extend_from_slice(value);
        }
        self.kept.push(b'}');
        &self.kept
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_keep_their_spelling_and_a_null_stays_apart_from_an_absent_member() {
        let mut keeper = Keeper::new(&["b", "a", "c", "\""].map(str::to_owned), &Limits::default());
        let mut cut = |json: &str| String::from_utf8(keeper.cut(json.as_bytes()).to_vec()).unwrap();
        assert_eq!(
            cut(r#"{"a":0, "x":{"c":1}, "\u0061":1.50, "b":null, "\"":[ 1 ]}"#),
            r#"{"b":null,"a":1.50,"\"":[ 1 ]}"#
        );
        assert_eq!(cut(r#"{"x":1}"#), "{}");
    }
}
