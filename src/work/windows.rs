//! Reads the buckets back as *windows*: stretches of the output, in memory and in order.
//!
//! Writers go forward, so a ring of windows is enough. When they reach its end, all threads load
//! the next windows at once. A bucket that is larger than a window is first divided on disk.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::buckets::Buckets;
use super::{Placement, WorkFolder};
use crate::Result;
use crate::base::parallel;
use crate::io::disk;
use crate::io::memory::Slab;

const DIVIDED_NAME: &str = "divided";

pub(super) struct Windows<'a> {
    work: &'a WorkFolder,
    placement: &'a Placement<'a>,
    buckets: Buckets,
    window_units: u64,
    /// The last window of a bucket may be short.
    windows_per_bucket: u64,
    /// Window n is held in slot n modulo their count.
    slots: Vec<RwLock<Slot>>,
    /// For each bucket that has been divided, a smaller bucket for each of its windows.
    divided: Vec<Mutex<Option<Arc<Buckets>>>>,
    released_buckets: AtomicUsize,
}

struct Slot {
    window: Option<u64>,
    units: Slab<u8>,
}

impl<'a> Windows<'a> {
    pub fn new(work: &'a WorkFolder, placement: &'a Placement, buckets: Buckets) -> Result<Self> {
        disk::remove_folder(&work.path().join(DIVIDED_NAME))?;
        let windows_per_bucket = buckets.units.div_ceil(placement.max_window_units());
        let window_units = buckets.units.div_ceil(windows_per_bucket);
        let most_slots = 2 * rayon::current_num_threads() as u64 + 1;
        let slots = (0..(placement.cache_units() / window_units).min(most_slots)).map(|_| {
            let units = Slab::new(window_units as usize * placement.unit.bytes())?;
            Ok(RwLock::new(Slot { window: None, units }))
        });
        Ok(Self {
            work,
            placement,
            window_units,
            windows_per_bucket,
            slots: slots.collect::<Result<_>>()?,
            divided: (0..buckets.count()).map(|_| Mutex::default()).collect(),
            released_buckets: AtomicUsize::new(0),
            buckets,
        })
    }

    /// Half of the ring, so that each load fills at least the other half.
    pub fn max_span(&self) -> u64 {
        (self.slots.len() as u64 - 1) / 2 * self.window_units
    }

    /// The window that has a place, and the places that it has.
    fn window_at(&self, place: u64) -> (u64, Range<u64>) {
        let (bucket, within) = (place / self.buckets.units, place % self.buckets.units);
        let start = place - within % self.window_units;
        let end = (start + self.window_units).min((bucket + 1) * self.buckets.units);
        (bucket * self.windows_per_bucket + within / self.window_units, start..end)
    }

    fn slot_of(&self, window: u64) -> &RwLock<Slot> {
        &self.slots[(window % self.slots.len() as u64) as usize]
    }

    /// Unless these places are in memory, fills the whole ring from the first of them on.
    pub fn prefetch(&self, places: Range<u64>) -> Result<()> {
        if places.is_empty() {
            return Ok(());
        }
        let [first, last] = [places.start, places.end - 1].map(|place| self.window_at(place).0);
        let is_missing =
            |&window: &u64| self.slot_of(window).read().unwrap().window != Some(window);
        if !(first..=last).any(|window| is_missing(&window)) {
            return Ok(());
        }
        let end =
            (first + self.slots.len() as u64).min(self.window_at(self.placement.units() - 1).0 + 1);
        // An earlier run has removed the buckets of the files that it finished.
        let is_there =
            |window: &u64| self.buckets.path((window / self.windows_per_bucket) as usize).exists();
        let wanted = (first..end).filter(is_missing).filter(is_there);
        parallel::map(wanted, |window| self.hold(window).map(drop)).map(drop)
    }

    pub fn gather(&self, mut places: Range<u64>, mut append: impl FnMut(&[u8])) -> Result<()> {
        while !places.is_empty() {
            let (window, held) = self.window_at(places.start);
            let end = places.end.min(held.end);
            let [from, to] = [places.start, end]
                .map(|place| (place - held.start) as usize * self.placement.unit.bytes());
            append(&self.hold(window)?.units[from..to]);
            places.start = end;
        }
        Ok(())
    }

    /// Loads a window unless it is in its slot, and keeps it there while the guard lives.
    fn hold(&self, window: u64) -> Result<RwLockReadGuard<'_, Slot>> {
        let held = self.slot_of(window).read().unwrap();
        if held.window == Some(window) {
            return Ok(held);
        }
        drop(held);
        let mut slot = self.slot_of(window).write().unwrap();
        if slot.window != Some(window) {
            slot.window = None;
            self.load(window, &mut slot.units)?;
            slot.window = Some(window);
        }
        Ok(RwLockWriteGuard::downgrade(slot))
    }

    fn load(&self, window: u64, units: &mut Slab<u8>) -> Result<()> {
        units.set_len(units.capacity());
        self.placement.pad(units);
        let units = &mut units[..];
        let put = |place: u64, run: &[u8]| {
            units[place as usize * self.placement.unit.bytes()..][..run.len()].copy_from_slice(run);
            self.placement.progress.interrupt.check()
        };
        let (bucket, within) = (window / self.windows_per_bucket, window % self.windows_per_bucket);
        match self.windows_per_bucket {
            1 => self.buckets.read(bucket as usize, self.work, put),
            _ => self.divide(bucket as usize)?.read(within as usize, self.work, put),
        }
    }

    fn divide(&self, bucket: usize) -> Result<Arc<Buckets>> {
        let mut divided = self.divided[bucket].lock().unwrap();
        if let Some(smaller) = &*divided {
            return Ok(smaller.clone());
        }
        let folder = self.work.path().join(DIVIDED_NAME).join(bucket.to_string());
        let lengths = vec![0; self.windows_per_bucket as usize];
        let smaller =
            Buckets::new(folder, self.window_units, self.placement.unit.bytes(), &lengths)?;
        let mut writer = smaller.writer(self.placement.scratch.budget_bytes / 16)?;
        self.buckets.read(bucket, self.work, |place, run| {
            self.placement.progress.interrupt.check().and_then(|()| writer.write(place, run))
        })?;
        writer.finish()?;
        // No window of the ring is in a bucket that lies so far back.
        let ring_buckets = self.slots.len().div_ceil(self.windows_per_bucket as usize) + 1;
        if let Some(earlier) = bucket.checked_sub(ring_buckets)
            && let Some(done) = self.divided[earlier].lock().unwrap().take()
        {
            disk::remove_folder(&done.folder)?;
        }
        Ok(divided.insert(Arc::new(smaller)).clone())
    }

    /// Removes the buckets that lie wholly before this place.
    pub fn release(&self, before: u64) -> Result<()> {
        let end = (before / self.buckets.units) as usize;
        let buckets = self.released_buckets.fetch_max(end, Relaxed)..end;
        disk::remove_all(&Vec::from_iter(buckets.map(|bucket| self.buckets.path(bucket))))
    }
}
