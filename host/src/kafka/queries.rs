//! Questions about topics. The safe client offers neither a topic's id nor offsets at a chosen
//! isolation level, so these call librdkafka directly.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::time::{Duration, Instant};
use std::{ptr, slice, thread};

use anyhow::Result;
use rdkafka::TopicPartitionList;
use rdkafka::bindings as native;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::topic_partition_list::TopicPartitionListElem;

use super::client::{Connection, Consumer, Isolation, PATIENCE, code_of, fix_for};

/// After this long, the broker that was asked may no longer be the right one.
const ATTEMPT: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Description {
    /// Differs from that of any earlier topic of the same name.
    pub id: u64,
    pub partitions: u32,
}

impl Description {
    /// Whether this may be the topic that had this id. A broker that gives topics no ids says 0, until it is upgraded.
    pub fn may_have_been(&self, id: u64) -> bool {
        id == self.id || id == 0 || self.id == 0
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Bound {
    Earliest,
    /// Under [`Isolation::Committed`], the start of the oldest open transaction, if there is one.
    End(Isolation),
    /// The first committed record stamped at or after this time, or `u64::MAX` if there is none.
    At(i64),
}

/// Gives nothing for a topic that does not exist.
pub fn describe(connection: &dyn Connection, topic: &str) -> Result<Option<Description>> {
    Ok(describe_all(connection, &[topic])?[0])
}

/// In one request. No topic may come twice.
pub fn describe_all(connection: &dyn Connection, topics: &[&str]) -> Result<Vec<Option<Description>>> {
    let names = topics.iter().map(|topic| CString::new(*topic)).collect::<Result<Vec<_>, _>>()?;
    persist(connection, &format!("look up the topic {}", topics.join(", ")), topics, || {
        let mut pointers = Vec::from_iter(names.iter().map(|name| name.as_ptr()));
        // SAFETY: the collection copies the names, and the request copies the collection.
        let answer = ask(connection, |client, options, queue| unsafe {
            let names = Owned(
                native::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len()),
                native::rd_kafka_TopicCollection_destroy,
            );
            native::rd_kafka_DescribeTopics(client, names.0, options, queue);
        })?;
        // SAFETY: the event answers DescribeTopics without an error, and owns all that is read here.
        unsafe {
            let result = native::rd_kafka_event_DescribeTopics_result(answer.0);
            let all = elements(|count| native::rd_kafka_DescribeTopics_result_topics(result, count));
            let description = |name: &CString| {
                let found =
                    all.iter().find(|own| CStr::from_ptr(native::rd_kafka_TopicDescription_name(**own)) == &**name);
                let found = *found.ok_or(Code::Partial)?;
                match native::rd_kafka_error_code(native::rd_kafka_TopicDescription_error(found)).into() {
                    Code::NoError => {}
                    Code::UnknownTopicOrPartition => return Ok(None),
                    other => return Err(other),
                }
                let id =
                    native::rd_kafka_Uuid_least_significant_bits(native::rd_kafka_TopicDescription_topic_id(found));
                let partitions = elements(|count| native::rd_kafka_TopicDescription_partitions(found, count));
                Ok(Some(Description { id: id as u64, partitions: partitions.len() as u32 }))
            };
            names.iter().map(description).collect()
        }
    })
}

/// A partition's end as of the consumer's last fetch, counting the records of open transactions. Asks no broker.
pub fn fetched_end(consumer: &Consumer, topic: &CStr, number: u32) -> u64 {
    let (client, mut start, mut end) = (Connection::client(consumer).native_ptr(), 0, 0);
    // SAFETY: all pointers are valid for the call, which only reads what the client remembers.
    unsafe { native::rd_kafka_get_watermark_offsets(client, topic.as_ptr(), number as i32, &mut start, &mut end) };
    end.max(0) as u64
}

/// One offset for each of the partitions, in their order, from their leaders.
pub fn offsets(connection: &dyn Connection, partitions: &[(&str, u32)], bound: Bound) -> Result<Vec<u64>> {
    use native::rd_kafka_IsolationLevel_t::*;
    let (spec, isolation) = match bound {
        Bound::Earliest => (rdkafka::Offset::Beginning, RD_KAFKA_ISOLATION_LEVEL_READ_UNCOMMITTED),
        Bound::End(Isolation::Uncommitted) => (rdkafka::Offset::End, RD_KAFKA_ISOLATION_LEVEL_READ_UNCOMMITTED),
        Bound::End(Isolation::Committed) => (rdkafka::Offset::End, RD_KAFKA_ISOLATION_LEVEL_READ_COMMITTED),
        Bound::At(time) => (rdkafka::Offset::Offset(time.max(0)), RD_KAFKA_ISOLATION_LEVEL_READ_COMMITTED),
    };
    let mut asked = TopicPartitionList::with_capacity(partitions.len());
    for (topic, number) in partitions {
        asked.add_partition(topic, *number as i32).set_offset(spec)?;
    }
    let mut topics: Vec<_> = partitions.iter().map(|(topic, _)| *topic).collect();
    topics.dedup();
    persist(connection, &format!("find the offsets of {}", topics.join(", ")), &topics, || {
        // SAFETY: the request copies the list. Setting a valid isolation level returns no error to free.
        let answer = ask(connection, |client, options, queue| unsafe {
            native::rd_kafka_AdminOptions_set_isolation_level(options, isolation);
            native::rd_kafka_ListOffsets(client, asked.ptr(), options, queue);
        })?;
        let mut found = BTreeMap::new();
        // SAFETY: the event answers ListOffsets without an error, and outlives `found`.
        unsafe {
            let result = native::rd_kafka_event_ListOffsets_result(answer.0);
            for info in elements(|count| native::rd_kafka_ListOffsets_result_infos(result, count)) {
                let entry = &*native::rd_kafka_ListOffsetsResultInfo_topic_partition(*info);
                let offset = match (entry.err.into(), bound) {
                    (Code::NoError, Bound::At(_)) if entry.offset == -1 => u64::MAX,
                    // The partitions of a leader that did not answer have neither an error nor an offset.
                    (Code::NoError, _) => entry.offset.try_into().map_err(|_| Code::OperationTimedOut)?,
                    (code, _) => return Err(code),
                };
                found.insert((CStr::from_ptr(entry.topic).to_bytes(), entry.partition as u32), offset);
            }
        }
        let offset = |(topic, number): &(&str, u32)| found.get(&(topic.as_bytes(), *number)).copied();
        partitions.iter().map(|partition| offset(partition).ok_or(Code::Partial)).collect()
    })
}

/// The offsets of the consumer's group for these partitions, in their order.
pub fn group_offsets(consumer: &Consumer, partitions: &TopicPartitionList) -> Result<Vec<Option<u64>>> {
    persist(consumer, "read the group's offsets", &[], || {
        let found = consumer.committed_offsets(partitions.clone(), ATTEMPT).map_err(|error| code_of(&error))?;
        let offset = |asked: &TopicPartitionListElem<'_>| {
            let found = found.find_partition(asked.topic(), asked.partition()).ok_or(Code::Partial)?;
            found.error().map_err(|error| code_of(&error))?;
            Ok(found.offset().to_raw().and_then(|offset| offset.try_into().ok()))
        };
        partitions.elements().iter().map(offset).collect()
    })
}

/// Has the client learn who leads a topic's partitions, which it would otherwise do within a second.
pub fn locate(connection: &dyn Connection, topic: &str) {
    // A failure only costs that second.
    connection.client().fetch_metadata(Some(topic), Duration::from_secs(1)).ok();
}

/// Repeats an attempt while its failure may pass, for as long as [`PATIENCE`].
pub fn persist<T>(
    connection: &dyn Connection,
    task: &str,
    topics: &[&str],
    mut attempt: impl FnMut() -> Result<T, Code>,
) -> Result<T> {
    let began = Instant::now();
    loop {
        let code = match attempt() {
            Ok(answer) => return Ok(answer),
            Err(code) => code,
        };
        connection.serve();
        connection.context().check_welcome()?;
        if fix_for(code).is_some() || began.elapsed() + ATTEMPT > PATIENCE {
            return Err(connection.context().explain(task, code));
        }
        thread::sleep(PAUSE);
        topics.iter().take_while(|_| began.elapsed() < PATIENCE).for_each(|topic| locate(connection, topic));
    }
}

/// A native object, and the function that frees it.
pub struct Owned<T>(pub *mut T, pub unsafe extern "C" fn(*mut T));

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the pointer is not null, and nothing else frees it.
        unsafe { self.1(self.0) }
    }
}

/// Sends an administrative request, and waits for the event that answers it.
fn ask(
    connection: &dyn Connection,
    send: impl FnOnce(*mut native::rd_kafka_t, *mut native::rd_kafka_AdminOptions_t, *mut native::rd_kafka_queue_t),
) -> Result<Owned<native::rd_kafka_event_t>, Code> {
    let client = connection.client().native_ptr();
    // SAFETY: the client outlives the queue and the options, and the message buffer has the size given.
    unsafe {
        let queue = Owned(native::rd_kafka_queue_new(client), native::rd_kafka_queue_destroy);
        let options = native::rd_kafka_AdminOptions_new(client, native::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_ANY);
        let options = Owned(options, native::rd_kafka_AdminOptions_destroy);
        native::rd_kafka_AdminOptions_set_request_timeout(options.0, ATTEMPT.as_millis() as i32, ptr::null_mut(), 0);
        send(client, options.0, queue.0);
        // librdkafka answers by the request's timeout. The limit here is for a client that has stalled.
        let began = Instant::now();
        while began.elapsed() < PATIENCE {
            let event = native::rd_kafka_queue_poll(queue.0, PAUSE.as_millis() as i32);
            if !event.is_null() {
                let event = Owned(event, native::rd_kafka_event_destroy);
                return match native::rd_kafka_event_error(event.0).into() {
                    Code::NoError => Ok(event),
                    code => Err(code),
                };
            }
        }
    }
    Err(Code::OperationTimedOut)
}

/// # Safety
/// `list` must return an array that lives for `'a`, and store its length.
unsafe fn elements<'a, T>(list: impl FnOnce(*mut usize) -> *mut T) -> &'a [T] {
    let mut count = 0;
    let first = list(&raw mut count);
    // SAFETY: promised by the caller.
    if count == 0 { &[] } else { unsafe { slice::from_raw_parts(first, count) } }
}
