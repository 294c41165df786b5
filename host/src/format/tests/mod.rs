mod avro;
mod changes;
mod logical;
mod plain;
mod scan;
mod sources;

use super::*;
use crate::job::{self, Context, Trust};
use crate::model::Extras;

const WRITTEN: Timestamp = Timestamp(1_714_564_800_000);
const NOW: Timestamp = Timestamp(1_800_000_000_000);

#[derive(Debug)]
struct Seen {
    /// Absent where the record is not keyed.
    key: Option<String>,
    id: String,
    at: i64,
    value: Option<String>,
    snapshot: bool,
    extras: Extras,
}

/// A decoder for a topic with these options, which may be followed by other tables of a job file.
fn decoder(options: &str) -> Decoder {
    decoder_of(&format!("topic = 't'\n{options}"))
}

fn decoder_of(options: &str) -> Decoder {
    let text = format!("name = 'job'\nkafka.'bootstrap.servers' = 'broker:9092'\n[[input]]\nname = 'a'\n{options}");
    let plan = job::parse(&text, &Context { file: "job.toml".into(), trust: Trust::Operator }).unwrap();
    Decoder::new(InputId(0), &plan.inputs[0], &plan.limits).unwrap()
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8(bytes.to_vec()).unwrap()
}

impl Decoder {
    /// The message's records, or the cause of its dead letter.
    fn feed(&mut self, key: Option<&[u8]>, payload: Option<&[u8]>) -> Result<Vec<Seen>, String> {
        let mut seen = Vec::new();
        let message = Message { key, payload, timestamp: Some(WRITTEN), ..Message::default() };
        let outcome = self.decode(&message, NOW, &mut |Decoded { record, keyed, .. }| {
            seen.push(Seen {
                key: keyed.then(|| text(record.key)),
                id: text(record.id),
                at: record.at.0,
                value: record.value.map(text),
                snapshot: record.snapshot,
                extras: Extras::decode(record.extras).unwrap(),
            });
        });
        match outcome {
            Ok(()) => Ok(seen),
            Err(DecodeError::Unreadable(cause)) if seen.is_empty() => Err(cause),
            Err(error) => panic!("{error:?} after {seen:?}"),
        }
    }

    fn all(&mut self, payload: impl ToString) -> Result<Vec<Seen>, String> {
        self.feed(None, Some(payload.to_string().as_bytes()))
    }

    #[track_caller]
    fn one(&mut self, payload: impl ToString) -> Seen {
        let [only] = self.all(payload).unwrap().try_into().unwrap();
        only
    }

    #[track_caller]
    fn refuses(&mut self, payload: impl ToString, words: &str) {
        let cause = self.all(payload).unwrap_err();
        assert!(cause.contains(words), "{cause}");
    }
}
