//! One partition's records, from a queue of its own. The safe client takes one record a call, with
//! an allocation for each, so this calls librdkafka directly.

use std::ffi::{CStr, CString, c_void};
use std::sync::atomic::Ordering;
use std::{ptr, slice};

use anyhow::{Context as _, Error, Result, anyhow, bail};
use rdkafka::bindings as native;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::{Offset, TopicPartitionList};

use super::client::{Connection, Consumer};
use super::queries::{self, Owned};
use super::statistics::RECORD_OVERHEAD;
use crate::model::{Header, Timestamp};

const BATCH: usize = 256;

/// The offset at which reading goes on is no longer in its partition.
#[derive(Debug, thiserror::Error)]
#[error("offset {offset} is no longer in partition {partition} of the topic {topic}")]
pub struct OutOfRange {
    topic: String,
    partition: u32,
    offset: u64,
}

impl OutOfRange {
    /// Adds the cause and the fix if the error is this one.
    pub fn explain(error: Error, fix: &str) -> Error {
        match error.downcast::<Self>() {
            Ok(gone) => anyhow!("{gone}: it has expired unread, or the topic has lost records. {fix}"),
            Err(other) => other,
        }
    }
}

pub struct PartitionQueue {
    /// Taken from the queue and not yet handed out, last first.
    batch: Vec<*mut native::rd_kafka_message_t>,
    batch_bytes: usize,
    queue: Owned<native::rd_kafka_queue_t>,
    /// Names this partition to librdkafka.
    listed: TopicPartitionList,
    topic: CString,
    number: u32,
    next: u64,
    /// Where the broker last had nothing more to give.
    ran_dry_at: Option<u64>,
    /// Last, since it must outlive all the above.
    consumer: Consumer,
}

// SAFETY: librdkafka's queues and messages may be used from any thread, and this value shares neither.
unsafe impl Send for PartitionQueue {}

impl PartitionQueue {
    /// Begins to fetch these partitions of a topic, each from its offset.
    pub fn start(consumer: &Consumer, topic: &str, starts: &[(u32, u64)]) -> Result<Vec<Self>> {
        let queues = starts.iter().map(|(number, next)| Self::split(consumer, topic, *number, *next));
        let queues = queues.collect::<Result<Vec<_>>>()?;
        let mut assignment = TopicPartitionList::new();
        for (number, next) in starts {
            assignment.add_partition_offset(topic, *number as i32, Offset::Offset(*next as i64))?;
        }
        queries::locate(consumer, topic);
        consumer.incremental_assign(&assignment).with_context(|| format!("cannot read the topic {topic}"))?;
        Ok(queues)
    }

    /// For a queue that is only split, or rests.
    pub fn fetch(&mut self) -> Result<()> {
        let mut assignment = TopicPartitionList::new();
        let (topic, next) = (self.topic.to_string_lossy(), Offset::Offset(self.next as i64));
        assignment.add_partition_offset(&topic, self.number as i32, next)?;
        self.consumer.incremental_assign(&assignment).with_context(|| format!("cannot read the topic {topic}"))
    }

    /// Stops fetching, and lets go of what is unread.
    pub fn rest(&mut self) -> Result<()> {
        self.consumer.incremental_unassign(&self.listed)?;
        while let Some(message) = self.batch.pop().or_else(|| self.refill()) {
            drop(Owned(message, native::rd_kafka_message_destroy));
        }
        Ok(())
    }

    /// Must come before the partition is assigned, or its first records would go to the common queue.
    pub fn split(consumer: &Consumer, topic: &str, number: u32, next: u64) -> Result<Self> {
        let name = CString::new(topic)?;
        // SAFETY: this value keeps the client alive for as long as the native queue.
        let queue = unsafe {
            let client = Connection::client(consumer).native_ptr();
            let queue = native::rd_kafka_queue_get_partition(client, name.as_ptr(), number as i32);
            if queue.is_null() {
                bail!("cannot read partition {number} of the topic {topic}");
            }
            native::rd_kafka_queue_forward(queue, ptr::null_mut());
            Owned(queue, native::rd_kafka_queue_destroy)
        };
        let mut listed = TopicPartitionList::new();
        listed.add_partition(topic, number as i32);
        Ok(Self {
            batch: Vec::new(),
            batch_bytes: 0,
            queue,
            listed,
            topic: name,
            number,
            next,
            ran_dry_at: None,
            consumer: consumer.clone(),
        })
    }

    pub fn number(&self) -> u32 {
        self.number
    }

    /// Just past the last record taken, and past the transaction markers known to follow it.
    pub fn position(&self) -> u64 {
        self.next
    }

    /// The partition has more records, which an open transaction keeps from being read.
    pub fn is_held_up(&self) -> bool {
        self.ran_dry_at == Some(self.next) && self.next < self.fetched_end()
    }

    /// The next record, if it has arrived. Never waits.
    #[inline]
    pub fn take(&mut self) -> Result<Option<Fetched<'_>>> {
        self.take_before(u64::MAX)
    }

    /// Leaves a record at or past `end` where it is.
    #[inline]
    pub fn take_before(&mut self, end: u64) -> Result<Option<Fetched<'_>>> {
        while let Some(message) = self.batch.pop().or_else(|| self.refill()) {
            // SAFETY: the message came from the queue, and has not been freed.
            let (error, offset) = unsafe { ((*message).err, (*message).offset as u64) };
            let is_record = error == native::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR;
            if is_record && offset >= end {
                self.batch.push(message);
                self.next = offset;
                return Ok(None);
            }
            let message = Owned(message, native::rd_kafka_message_destroy);
            if is_record {
                self.next = offset + 1;
                return Ok(Some(Fetched { message, _queue: self }));
            }
            self.note(error.into(), offset)?;
        }
        self.pass_markers();
        Ok(None)
    }

    /// After [`Self::take_before`] has given nothing: whether it has left a record.
    pub fn withholds_record(&self) -> bool {
        !self.batch.is_empty()
    }

    /// Whether [`Self::take`] would find nothing, not even a marker. This is far cheaper to ask.
    #[inline]
    pub fn is_empty(&self) -> bool {
        // SAFETY: this value owns the queue.
        self.batch.is_empty() && unsafe { native::rd_kafka_queue_length(self.queue.0) } == 0
    }

    fn refill(&mut self) -> Option<*mut native::rd_kafka_message_t> {
        self.batch.reserve(BATCH);
        // SAFETY: there is room for `BATCH` pointers, and the call says how many it wrote.
        unsafe {
            let count = native::rd_kafka_consume_batch_queue(self.queue.0, 0, self.batch.as_mut_ptr(), BATCH);
            self.batch.set_len(count.max(0) as usize);
        }
        self.batch.reverse();
        // SAFETY: each message came from the queue just now.
        let bytes = self.batch.iter().map(|message| unsafe { (**message).key_len + (**message).len } + RECORD_OVERHEAD);
        self.count_batch(bytes.sum());
        self.batch.pop()
    }

    fn count_batch(&mut self, bytes: usize) {
        let change = bytes.wrapping_sub(std::mem::replace(&mut self.batch_bytes, bytes));
        self.consumer.context().statistics.taken_bytes.fetch_add(change, Ordering::Relaxed);
    }

    #[cold]
    fn note(&mut self, code: Code, offset: u64) -> Result<()> {
        let (topic, partition) = (self.topic.to_string_lossy(), self.number);
        match code {
            Code::PartitionEOF => (self.next, self.ran_dry_at) = (self.next.max(offset), Some(offset)),
            Code::AutoOffsetReset | Code::LogTruncation | Code::OffsetOutOfRange => {
                bail!(OutOfRange { topic: topic.into(), partition, offset: self.next })
            }
            _ => return Err(self.consumer.context().explain(&format!("read the topic {topic}"), code)),
        }
        Ok(())
    }

    /// Right only while the batch is empty, as the client counts all of a batch as read.
    fn pass_markers(&mut self) {
        if self.next < self.fetched_end() {
            // SAFETY: the list has exactly one element.
            let offset = unsafe {
                native::rd_kafka_position(Connection::client(&self.consumer).native_ptr(), self.listed.ptr());
                (*(*self.listed.ptr()).elems).offset
            };
            self.next = self.next.max(offset.max(0) as u64);
        }
    }

    /// The partition's end as of the last fetch, counting the records of open transactions.
    pub fn fetched_end(&self) -> u64 {
        queries::fetched_end(&self.consumer, &self.topic, self.number)
    }
}

impl Drop for PartitionQueue {
    fn drop(&mut self) {
        self.count_batch(0);
        self.batch.drain(..).for_each(|message| drop(Owned(message, native::rd_kafka_message_destroy)));
    }
}

pub struct Fetched<'a> {
    message: Owned<native::rd_kafka_message_t>,
    _queue: &'a PartitionQueue,
}

impl Fetched<'_> {
    fn fields(&self) -> &native::rd_kafka_message_t {
        // SAFETY: `self` owns the message.
        unsafe { &*self.message.0 }
    }

    /// Only for bytes that belong to the message.
    fn bytes(&self, start: *const c_void, length: usize) -> Option<&[u8]> {
        // SAFETY: they live as long as the message does.
        (!start.is_null()).then(|| unsafe { slice::from_raw_parts(start.cast(), length) })
    }

    pub fn offset(&self) -> u64 {
        self.fields().offset as u64
    }

    pub fn key(&self) -> Option<&[u8]> {
        self.bytes(self.fields().key, self.fields().key_len)
    }

    pub fn value(&self) -> Option<&[u8]> {
        self.bytes(self.fields().payload, self.fields().len)
    }

    pub fn timestamp(&self) -> Option<Timestamp> {
        // SAFETY: `self` owns the message, and the timestamp's type need not be asked for.
        let time = unsafe { native::rd_kafka_message_timestamp(self.message.0, ptr::null_mut()) };
        (time != -1).then_some(Timestamp(time))
    }

    /// Copies the headers into `buffers`, whose memory is used again from record to record.
    pub fn headers<'b>(&self, buffers: &'b mut Vec<Header>) -> &'b [Header] {
        use native::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR as FOUND;
        let (mut headers, mut name, mut value, mut length) = (ptr::null_mut(), ptr::null(), ptr::null(), 0);
        let mut count = 0;
        // SAFETY: the message owns its headers, and each name ends with a zero byte.
        unsafe {
            if native::rd_kafka_message_headers(self.message.0, &mut headers) != FOUND {
                return &[];
            }
            while native::rd_kafka_header_get_all(headers, count, &mut name, &mut value, &mut length) == FOUND {
                if buffers.len() == count {
                    buffers.push(Header::default());
                }
                let (kept_name, kept_value) = &mut buffers[count];
                CStr::from_ptr(name).to_string_lossy().as_ref().clone_into(kept_name);
                match self.bytes(value, length) {
                    Some(bytes) => bytes.clone_into(kept_value.get_or_insert_default()),
                    None => *kept_value = None,
                }
                count += 1;
            }
        }
        &buffers[..count]
    }
}
