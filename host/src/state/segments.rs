//! A large key's entries in memory: sorted runs of a few dozen, each packed into one buffer. A join's rows are
//! appended to the last run and leave from the first, so a row costs no allocation of its own.

use std::collections::VecDeque;

use super::entry_key::EntryKey;
use super::inline::compare;
use super::{Direction, Epoch, Visit};

const SEGMENT_ENTRIES: usize = 64;
const SEGMENT_BYTES: usize = 32 * 1024;
/// What the allocator spends on a segment's two buffers.
const ALLOCATION_BYTES: usize = 32;

#[derive(Clone, Copy, Default)]
pub(super) struct History {
    pub changed: Epoch,
    /// When it was last read or written.
    pub used: Epoch,
    /// Whether the epochs before `changed` leave a row in the store.
    pub was_stored: bool,
}

struct Slot {
    start: u32,
    key_length: u32,
    length: u32,
    history: History,
}

impl Slot {
    #[inline]
    fn entry<'a>(&self, bytes: &'a [u8]) -> (&'a [u8], &'a [u8]) {
        bytes[self.start as usize..][..self.length as usize].split_at(self.key_length as usize)
    }
}

struct Segment {
    /// No key of this segment is below it, and all of earlier ones are. The first segment's is ignored.
    floor: EntryKey,
    /// In the order of their keys.
    slots: Vec<Slot>,
    /// Keys and values as they came. Those of replaced entries stay until it is packed again.
    bytes: Vec<u8>,
    live_bytes: usize,
    /// No entry has changed since.
    changed: Epoch,
}

impl Segment {
    fn new(floor: &[u8], changed: Epoch) -> Self {
        Self { floor: EntryKey::new(floor), slots: Vec::new(), bytes: Vec::new(), live_bytes: 0, changed }
    }

    fn memory(&self) -> usize {
        size_of::<Self>() + ALLOCATION_BYTES + self.bytes.capacity() + self.slots.capacity() * size_of::<Slot>()
    }

    #[inline]
    fn search(&self, key: &[u8]) -> Result<usize, usize> {
        self.slots.binary_search_by(|slot| compare(slot.entry(&self.bytes).0, key))
    }

    fn insert(&mut self, index: usize, (key, value): (&[u8], &[u8]), history: History) {
        let length = key.len() + value.len();
        if self.bytes.len() + length > self.bytes.capacity() {
            self.bytes = pack(&mut self.slots, &self.bytes, self.live_bytes + self.live_bytes / 2 + length);
        }
        let (start, key_length) = (self.bytes.len() as u32, key.len() as u32);
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(value);
        self.slots.insert(index, Slot { start, key_length, length: length as u32, history });
        (self.live_bytes, self.changed) = (self.live_bytes + length, self.changed.max(history.changed));
    }

    fn remove(&mut self, index: usize) {
        self.live_bytes -= self.slots.remove(index).length as usize;
    }

    /// Gives the entries from `index` on a segment of their own.
    fn split_off(&mut self, index: usize) -> Self {
        let mut upper = Self::new(self.slots[index].entry(&self.bytes).0, self.changed);
        upper.slots = self.slots.split_off(index);
        upper.live_bytes = upper.slots.iter().map(|slot| slot.length as usize).sum();
        upper.bytes = pack(&mut upper.slots, &self.bytes, upper.live_bytes);
        self.live_bytes -= upper.live_bytes;
        upper
    }

    fn shrink(&mut self) {
        if self.bytes.capacity() > self.live_bytes + self.live_bytes / 8 {
            self.bytes = pack(&mut self.slots, &self.bytes, self.live_bytes);
            self.slots.shrink_to_fit();
        }
    }
}

/// Copies the slots' entries to a new buffer, and points them there.
fn pack(slots: &mut [Slot], bytes: &[u8], capacity: usize) -> Vec<u8> {
    let mut packed = Vec::with_capacity(capacity);
    for slot in slots {
        let old_start = std::mem::replace(&mut slot.start, packed.len() as u32);
        packed.extend_from_slice(&bytes[old_start as usize..][..slot.length as usize]);
    }
    packed
}

/// Where an entry is or would be, until the next change.
#[derive(Clone, Copy)]
pub(super) struct Place {
    segment: usize,
    slot: Result<usize, usize>,
}

impl Place {
    pub fn is_taken(self) -> bool {
        self.slot.is_ok()
    }
}

#[derive(Default)]
pub(super) struct Segments {
    /// None is empty.
    list: VecDeque<Segment>,
    memory: usize,
}

impl Segments {
    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    pub fn memory(&self) -> usize {
        self.memory
    }

    #[inline]
    pub fn find(&self, key: &[u8]) -> Place {
        let mut segment = 0;
        if self.list.len() > 1 {
            let key = EntryKey::new(key);
            segment = self.list.partition_point(|own| own.floor <= key).saturating_sub(1);
        }
        Place { segment, slot: self.list.get(segment).map_or(Err(0), |own| own.search(key)) }
    }

    /// Counts as a use.
    #[inline]
    pub fn get(&mut self, place: Place, now: Epoch) -> Option<(&[u8], History)> {
        let (index, segment) = (place.slot.ok()?, &mut self.list[place.segment]);
        let slot = &mut segment.slots[index];
        slot.history.used = now;
        Some((slot.entry(&segment.bytes).1, slot.history))
    }

    pub fn put(&mut self, Place { segment: mut at, slot }: Place, entry: (&[u8], &[u8]), history: History) {
        let (Ok(mut index) | Err(mut index)) = slot;
        let is_full = |own: &Segment| own.slots.len() >= SEGMENT_ENTRIES || own.live_bytes >= SEGMENT_BYTES;
        let empty = |floor| Segment::new(floor, history.changed);
        match self.list.get(at).map(|own| (own.slots.len(), is_full(own))) {
            None => self.add(0, empty(&[])),
            Some((_, false)) => {}
            Some((1, true)) if slot.is_ok() => {}
            Some((length, true)) if index == length => {
                (at, index) = (at + 1, 0);
                self.add(at, empty(entry.0));
            }
            // Cutting at the entry lets a run of appends fill the lower part.
            Some((length, true)) => {
                let cut = if slot.is_ok() { length / 2 } else { index };
                let upper = self.change(at, |own| own.split_off(cut));
                self.add(at + 1, upper);
                if slot.is_ok() && index >= cut {
                    (at, index) = (at + 1, index - cut);
                }
            }
        }
        self.change(at, |own| {
            if slot.is_ok() {
                own.remove(index);
            }
            own.insert(index, entry, history);
        });
    }

    pub fn remove(&mut self, Place { segment, slot }: Place) {
        let Ok(index) = slot else { return };
        self.list[segment].remove(index);
        if self.list[segment].slots.is_empty() {
            self.memory -= self.list.remove(segment).map_or(0, |gone| gone.memory());
        }
    }

    fn add(&mut self, at: usize, segment: Segment) {
        // The first segment takes keys below its floor too.
        if let Some(first) = self.list.front_mut() {
            first.floor = EntryKey::new(&[]);
        }
        self.list.reserve_exact(usize::from(self.list.is_empty()));
        self.memory += segment.memory();
        self.list.insert(at, segment);
    }

    #[inline]
    fn change<R>(&mut self, at: usize, change: impl FnOnce(&mut Segment) -> R) -> R {
        let segment = &mut self.list[at];
        self.memory -= segment.memory();
        let outcome = change(segment);
        self.memory += segment.memory();
        outcome
    }

    /// Visits the entries with `lower` <= key < `upper`, and says whether `visit` always went on.
    pub fn scan(&mut self, (lower, upper): (&[u8], &[u8]), direction: Direction, now: Epoch, visit: Visit<'_>) -> bool {
        let is_ascending = direction == Direction::Ascending;
        let Place { segment: first, slot: Ok(index) | Err(index) } =
            self.find(if is_ascending { lower } else { upper });
        let (mut goes_on, mut start) = (true, Some(index));
        let mut offer = |slot: &mut Slot, bytes: &[u8]| {
            let (key, value) = slot.entry(bytes);
            if if is_ascending { compare(key, upper).is_ge() } else { compare(key, lower).is_lt() } {
                return false;
            }
            (slot.history.used, goes_on) = (now, visit(key, value));
            goes_on
        };
        if is_ascending {
            self.list.range_mut(first..).all(|Segment { slots, bytes, .. }| {
                slots[start.take().unwrap_or(0)..].iter_mut().all(|slot| offer(slot, bytes))
            });
        } else {
            self.list.iter_mut().take(first + 1).rev().all(|Segment { slots, bytes, .. }| {
                let end = start.take().unwrap_or(slots.len());
                slots[..end].iter_mut().rev().all(|slot| offer(slot, bytes))
            });
        }
        goes_on
    }

    /// The entries that changed in `epoch`, in order.
    pub fn changed_in(&self, epoch: Epoch) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.list.iter().filter(move |own| own.changed == epoch).flat_map(move |Segment { slots, bytes, .. }| {
            slots.iter().filter(move |slot| slot.history.changed == epoch).map(|slot| slot.entry(bytes))
        })
    }

    /// Asks `keep` of every entry in order, and gives back the memory of the others.
    pub fn retain(&mut self, mut keep: impl FnMut(&[u8], History) -> bool) {
        self.list.retain_mut(|segment| {
            let Segment { slots, bytes, live_bytes, .. } = segment;
            let gone = slots.extract_if(.., |slot| !keep(slot.entry(bytes).0, slot.history));
            *live_bytes -= gone.map(|slot| slot.length as usize).sum::<usize>();
            segment.shrink();
            !segment.slots.is_empty()
        });
        self.list.shrink_to_fit();
        self.memory = self.list.iter().map(Segment::memory).sum();
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn segments_behave_as_a_sorted_map_and_count_their_memory() {
        for seed in 0..20 {
            let (mut random, mut segments, mut model) =
                (fastrand::Rng::with_seed(seed), Segments::default(), BTreeMap::<Vec<u8>, Vec<u8>>::new());
            for turn in 0..3000_u16 {
                let number = [turn, !turn, random.u16(..300), random.u16(..300)][(seed % 4) as usize];
                let [key, other] =
                    [number, random.u16(..3000)].map(|number| number.to_be_bytes().repeat(seed as usize + 1));
                match random.u8(..100) {
                    0..60 => {
                        let value =
                            vec![random.u8(..); if random.u8(..50) == 0 { SEGMENT_BYTES } else { random.usize(..40) }];
                        segments.put(segments.find(&key), (&key, &value), History::default());
                        model.insert(key, value);
                    }
                    60..90 => {
                        let doomed = model.range(other..).chain(&model).next().map_or(key, |(key, _)| key.clone());
                        segments.remove(segments.find(&doomed));
                        model.remove(&doomed);
                    }
                    90 => {
                        segments.retain(|own, _| *own >= *other || own[1] % 2 == 0);
                        model.retain(|own, _| *own >= other || own[1] % 2 == 0);
                    }
                    pick => {
                        let (lower, upper) = (key.clone().min(other.clone()), key.max(other));
                        let mut expected = Vec::from_iter(model.range(lower.clone()..upper.clone()));
                        let direction = if pick % 2 == 0 { Direction::Ascending } else { Direction::Descending };
                        if direction == Direction::Ascending {
                            expected.reverse();
                        }
                        assert!(segments.scan((&lower, &upper), direction, Epoch::default(), &mut |key, value| {
                            expected.pop() == Some((&key.to_vec(), &value.to_vec()))
                        }));
                        assert_eq!(expected.len(), 0, "seed {seed}");
                    }
                }
            }
            assert!(segments.changed_in(Epoch::default()).eq(model.iter().map(|(key, value)| (&key[..], &value[..]))));
            assert!(model.keys().all(|key| segments.find(key).is_taken()));
            assert_eq!(segments.memory(), segments.list.iter().map(Segment::memory).sum::<usize>());
        }
    }
}
