//! The lag of a job that stands still. It has no reader then, so its inputs are opened beside it and never read.

use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use crossbeam_channel::{Receiver, bounded};
use parking_lot::Mutex;

use crate::job::{Origin, Plan};
use crate::kafka::SourceOptions;
use crate::model::{Log, Partition, PartitionId, Timestamp};
use crate::runtime::{InputStatus, JobSpec, PartitionStatus, Phase, SourceProgress, Status, open_source};
use crate::time::{Activity, PartitionClock, TimeRules};

const LOOK_EVERY: Duration = Duration::from_millis(200);
const CLOSING_TIME: Duration = Duration::from_secs(2);
const RETRY_AFTER: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Unread(Mutex<Option<Arc<Watch>>>);

/// Its thread ends once it is dropped.
struct Watch {
    from: SourceProgress,
    partitions: Mutex<Vec<(PartitionId, PartitionStatus)>>,
    /// Closes when the thread has ended.
    ended: Receiver<()>,
}

/// A process should not exit under a Kafka client that is still at work.
impl Drop for Unread {
    fn drop(&mut self) {
        let ended = self.0.get_mut().take().map(|watch| watch.ended.clone());
        ended.map(|ended| ended.recv_timeout(CLOSING_TIME));
    }
}

impl Unread {
    /// Replaces the reader's last figures if the job stands still. A lag that is not known yet is absent.
    pub fn correct(&self, JobSpec { plan, store, .. }: &JobSpec, status: &mut Status) -> Result<()> {
        let mut watch = self.0.lock();
        // A paused cluster's routers go on measuring.
        if plan.cluster || !matches!(status.phase, Phase::Paused | Phase::Failed | Phase::Waiting) {
            *watch = None;
            return Ok(());
        }
        status.time.inputs.iter_mut().flat_map(|input| &mut input.partitions).for_each(|stale| stale.lag = None);
        let from = SourceProgress::load(&**store)?;
        status.time.watermark = status.time.watermark.or(known(from.watermark));
        let watch = match &mut *watch {
            Some(watch) if watch.from == from => watch,
            other => other.insert(Watch::begin(plan.clone(), from)?),
        };
        let (partitions, mut before) = (watch.partitions.lock(), std::mem::take(&mut status.time.inputs));
        for id in plan.listed_inputs() {
            let name = plan.inputs[id.index()].name.clone();
            let earlier = before.extract_if(.., |input| input.name == name).next();
            let mut input = earlier.unwrap_or(InputStatus { name, disorder_p99_ms: None, partitions: Vec::new() });
            let own = Vec::from_iter(partitions.iter().filter(|(own, _)| own.input == id).map(|(_, own)| own.clone()));
            if !own.is_empty() {
                input.partitions = own;
            }
            status.time.inputs.push(input);
        }
        Ok(())
    }
}

fn known(at: Timestamp) -> Option<Timestamp> {
    (at != Timestamp::MIN).then_some(at)
}

impl Watch {
    fn begin(plan: Arc<Plan>, from: SourceProgress) -> Result<Arc<Self>> {
        let (running, ended) = bounded(0);
        let watch = Arc::new(Self { from, partitions: Mutex::default(), ended });
        let weak = Arc::downgrade(&watch);
        thread::Builder::new().name("lag".to_owned()).spawn(move || {
            while Self::follow(&weak, &plan).is_err() {
                weak.upgrade().inspect(|watch| watch.partitions.lock().clear());
                // Returns early once the watch is being dropped.
                running.send_timeout((), RETRY_AFTER).ok();
            }
        })?;
        Ok(watch)
    }

    fn follow(this: &Weak<Self>, plan: &Plan) -> Result<()> {
        let Some(positions) = this.upgrade().map(|watch| watch.from.positions().collect()) else { return Ok(()) };
        // Opening a pipe would take records from the job.
        let measurable = plan.reading_only(|id| match &plan.inputs[id.index()].origin {
            Origin::File(path) => path.is_file(),
            origin => matches!(origin, Origin::Topic(_)),
        });
        let mut source = open_source(&measurable, &positions, SourceOptions::fetching_nothing(), &Log::default())?;
        let mut partitions = Vec::new();
        while let Some(watch) = this.upgrade() {
            partitions.extend(source.discover()?);
            partitions.sort_by_key(|partition| partition.id());
            let measured = partitions.iter().map(|partition| watch.measure(&**partition, plan)).collect();
            *watch.partitions.lock() = measured;
            drop(watch);
            thread::sleep(LOOK_EVERY);
        }
        Ok(())
    }

    fn measure(&self, partition: &dyn Partition, plan: &Plan) -> (PartitionId, PartitionStatus) {
        let (id, lag) = (partition.id(), partition.lag());
        let largest = self.from.partitions.iter().find(|own| own.id == id).map_or(Timestamp::MIN, |own| own.largest);
        let clock = PartitionClock::new(id, TimeRules::of(&plan.inputs[id.input.index()]), largest);
        let status = PartitionStatus {
            topic: partition.topic().map(str::to_owned),
            number: PartitionId::within_topic(id.number),
            activity: if lag == Some(0) { Activity::Quiet } else { Activity::Flowing },
            watermark: known(clock.watermark()),
            holds_watermark: false,
            lag,
        };
        (id, status)
    }
}
