use std::fs;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use tempfile::TempDir;

use super::fingerprint::Fingerprint;
use crate::job::{self, Context, Trust};
use crate::model::{InputId, Partition, Poll, Position};

const RECORD_BYTES: usize = 64;

struct Sample(PathBuf, #[expect(dead_code, reason = "dropping it deletes the file")] TempDir);

impl Sample {
    fn at(name: &str) -> Self {
        let folder = TempDir::new().unwrap();
        Self(folder.path().join(name), folder)
    }

    fn of(name: &str, content: impl AsRef<[u8]>) -> Self {
        let sample = Self::at(name);
        fs::write(&sample.0, content).unwrap();
        sample
    }

    fn open(&self, position: Option<Position>) -> Result<Box<dyn Partition>> {
        let input = format!("name = 'a'\nfile = '{}'\nkey = 'order_id'\ntimestamp = 'ts'", self.0.display());
        let text = format!("limits.record-size = {RECORD_BYTES}\n[[input]]\n{input}");
        let plan = job::parse(&text, &Context { file: "job.toml".into(), trust: Trust::Operator }).unwrap();
        super::open(InputId(0), &plan.inputs[0], &plan.limits, position)
    }

    fn rows(&self, position: Option<Position>) -> Vec<String> {
        let mut partition = self.open(position).unwrap();
        std::iter::from_fn(|| next(&mut *partition)).collect()
    }

    fn refusal(&self, position: Option<Position>) -> String {
        format!("{:#}", self.open(position).err().unwrap())
    }

    fn end(&self) -> Position {
        let mut partition = self.open(None).unwrap();
        while next(&mut *partition).is_some() {}
        partition.position().unwrap()
    }
}

/// The next message's line number with its payload or fault, or none at the end.
fn next(partition: &mut dyn Partition) -> Option<String> {
    let mut seen = None;
    while seen.is_none() {
        let poll = partition.poll(&mut |message| {
            let payload = message.payload.unwrap();
            let fault = message.fault.map(|(cause, _)| format!("! {cause}"));
            assert!(fault.is_none() || payload.len() <= RECORD_BYTES);
            seen = Some(format!("{} {}", message.offset, fault.unwrap_or(String::from_utf8_lossy(payload).into())));
        });
        match poll.unwrap() {
            Poll::Ended => break,
            _ => std::thread::yield_now(),
        }
    }
    seen
}

#[test]
fn lines_are_read_however_they_were_saved() {
    let sample = Sample::of("a.jsonl", format!("\u{feff}{{}}\r\n\r\n \t\n{}\n[1]\n{{\"a\":1}}", "x".repeat(1_000_000)));
    let too_large = "4 ! the record is larger than 64 bytes (`limits.record-size`)";
    assert_eq!(sample.rows(None), ["1 {}", too_large, "5 [1]", "6 {\"a\":1}"]);
    assert_eq!(Sample::of("a.jsonl", "[1,2,3]\n{}").rows(None), ["1 [1,2,3]", "2 {}"]);
    assert!(Sample::of("a.jsonl", "").rows(None).is_empty() && Sample::of("a.csv", "\n").rows(None).is_empty());
}

#[test]
fn csv_is_read_however_it_was_saved() {
    for content in [
        "order_id,ts,item_note\n007,5,a b\n",
        "\u{feff}\"order_id\",\"ts\",\"item_note\"\r\n\"007\",5,\"a b\"",
        "Orders, May\n\nsep=;\nOrder ID;TS;Item Note;\n;;;\n007;5;a b;\n",
        "order_id\tts\titem_note\n007\t5\ta b\t\n",
        "order_id, ts, item_note\n007, 5, a b\n",
        "\"order_id\", \"ts\", \"item_note\"\n\"007\", 5,  \"a b\"\n",
    ] {
        let [row] = Sample::of("a.csv", content).rows(None).try_into().unwrap();
        assert_eq!(row.split_once(' ').unwrap().1, r#"{"order_id":"007","ts":"5","item_note":"a b"}"#, "{content}");
    }
}

#[test]
fn a_bad_csv_row_costs_only_itself() {
    let content = b"order_id,ts\n\"a\n\"\"b\",\n1\n1,2,3\n\xff,1\n5\",1\n\"open,1\n2,2";
    let expected = [
        r#"2 {"order_id":"a\n\"b","ts":null}"#,
        "4 ! the row has 1 cells, and the header has 2",
        "5 ! the row has 3 cells, and the header has 2",
        "6 ! not UTF-8 text; save the file as UTF-8",
        r#"7 {"order_id":"5\"","ts":"1"}"#,
        "8 ! a quoted cell is never closed",
        r#"9 {"order_id":"2","ts":"2"}"#,
    ];
    assert_eq!(Sample::of("a.csv", content).rows(None), expected);
}

#[test]
fn an_open_quote_does_not_reach_to_a_later_rows_quote() {
    let expected =
        ["2 ! a quoted cell is never closed", r#"3 {"order_id":"2","ts":"x"}"#, r#"4 {"order_id":"3","ts":"y, z"}"#];
    for content in ["order_id,ts\n1,\"5 inch\n2,x\n3,\"y, z\"\n", "order_id, ts\n1, \"5 inch\n2, x\n3, \"y, z\"\n"] {
        assert_eq!(Sample::of("a.csv", content).rows(None), expected, "{content}");
    }
}

#[test]
fn a_padded_row_whose_quotes_pair_up_otherwise_leaves_the_next_rows_alone() {
    for (bad, next_line) in [("1, \"x,\"y\nz\",2", 4), ("\u{feff}\u{feff}\"a,\"b", 3)] {
        let rows = Sample::of("a.csv", format!("order_id, ts\n{bad}\n2, 3\n")).rows(None);
        assert_eq!(rows.last().unwrap(), &format!(r#"{next_line} {{"order_id":"2","ts":"3"}}"#));
        assert!(rows.len() == 2 && rows[0].starts_with("2 ! "), "{rows:?}");
    }
}

#[test]
fn a_file_of_the_wrong_kind_gets_one_message() {
    for (name, content, words) in [
        ("a.jsonl", &b"[{\"a\":1},{\"a\":2}]"[..], "jq -c '.[]'"),
        ("a.jsonl", b"[\n{\"a\":1}\n]\n", "jq -c '.[]'"),
        ("a.jsonl", b"{\n  \"a\": 1\n}\n", "jq -c ."),
        ("a.jsonl", b"\xff\xfe{\0}\0", "UTF-16"),
        ("a.csv", b"order_id,ts\r1,2\r", "carriage return"),
        ("a.csv", b"Report\nid;ts\n1;2\n", "no column `order_id`; its header seems to be: id, ts"),
        ("a.csv", b"order_id,ts,ts\n", "two columns named `ts`"),
    ] {
        let refusal = Sample::of(name, content).refusal(None);
        assert!(refusal.contains(name) && refusal.contains(words), "{refusal}");
    }
    let sample = Sample::at("a.jsonl");
    assert!(sample.refusal(None).contains("no such file"));
    fs::create_dir(&sample.0).unwrap();
    assert!(sample.refusal(None).contains("folder"));
}

#[test]
fn reading_goes_on_from_any_position() {
    let rows: String = (0..40_000).map(|n| format!("{n},\"{}\"\r\n", ["", "a\nb", "xyz"][n % 3])).collect();
    for name in ["a.csv", "a.jsonl"] {
        let sample = Sample::of(name, format!("Title\norder_id,ts\n{rows}"));
        let (all, mut partition) = (sample.rows(None), sample.open(None).unwrap());
        for read in 0..=all.len() {
            if read % 9973 == 0 || read == all.len() {
                assert_eq!(sample.rows(Some(partition.position().unwrap())), all[read..]);
            }
            next(&mut *partition);
        }
    }
}

#[test]
fn a_file_may_grow_but_not_change() {
    let sample = Sample::of("a.jsonl", "{\"n\":1}\n{\"n\":2}");
    let end = Some(sample.end());
    fs::write(&sample.0, "{\"n\":1}\n{\"n\":2}\r\n{\"n\":3}\n").unwrap();
    assert_eq!(sample.rows(end), ["3 {\"n\":3}"]);
    for other in ["{\"n\":9}\n{\"n\":2}\n{\"n\":3}\n", "{\"n\":1}\n{\"n\":9}", "{\"n\":1}\n", ""] {
        fs::write(&sample.0, other).unwrap();
        assert!(sample.refusal(end).contains("a.jsonl: it is not the file of which the job has read 2 lines"));
    }
    let sample = Sample::of("a.csv", "order_id,ts");
    let end = Some(sample.end());
    fs::write(&sample.0, "order_id,ts\n1,2").unwrap();
    assert_eq!(sample.rows(end), [r#"2 {"order_id":"1","ts":"2"}"#]);
}

#[test]
fn a_pipe_never_blocks_and_replays_what_is_uncommitted() {
    let sample = Sample::at("a.csv");
    assert!(std::process::Command::new("mkfifo").arg(&sample.0).status().unwrap().success());
    let mut first = sample.open(None).unwrap();
    let mut writer = fs::File::create(&sample.0).unwrap();
    assert_eq!(first.poll(&mut |_| panic!()).unwrap(), Poll::CaughtUp);
    write!(writer, "order_id,ts\n1,1\n2,2\n3,").unwrap();
    next(&mut *first).unwrap();
    let position = first.position().unwrap();
    first.committed(position);
    let second = next(&mut *first).unwrap();
    assert_eq!(first.poll(&mut |_| panic!()).unwrap(), Poll::CaughtUp);
    write!(writer, "3\n{}\n5,5", "x".repeat(1_000_000)).unwrap();
    drop(writer);
    let too_large = "5 ! the record is larger than 64 bytes (`limits.record-size`)";
    let expected = [&second, r#"4 {"order_id":"3","ts":"3"}"#, too_large, r#"6 {"order_id":"5","ts":"5"}"#];
    assert_eq!(sample.rows(Some(position)), expected);
}

#[test]
fn the_fingerprint_is_pinned_and_ignores_how_bytes_arrive() {
    for piece in [1, 3, 8, 100] {
        let mut fingerprint = Fingerprint::default();
        b"Stream joins on Kafka".chunks(piece).for_each(|bytes| fingerprint.add(bytes));
        assert_eq!(fingerprint.value(), 0xae76_fed9_7882_c8df);
    }
}
