//! Reads the buckets back as stretches of the output. Readers go forward, so a few in memory do.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, RwLock, RwLockWriteGuard};

use super::buckets::Buckets;
use super::segment::Unit;
use super::{Placing, WorkFolder};
use crate::Result;
use crate::base::ranges::cut_at_multiples;
use crate::io::disk;
use crate::io::memory::Slab;

const SLOTS: usize = 3;

pub(super) struct Windows<'a> {
    work: &'a WorkFolder,
    placing: &'a Placing<'a>,
    buckets: Buckets,
    unit_bytes: usize,
    window_units: u64,
    slots: Vec<RwLock<Slot>>,
    /// The last buckets that were too large for a window, each divided into smaller ones.
    divided: Mutex<VecDeque<(usize, Arc<Parts>)>>,
    divisions: AtomicUsize,
    released: AtomicUsize,
}

struct Slot {
    /// Its place in the output.
    start: Option<u64>,
    units: Slab<u8>,
}

/// No later run needs them.
struct Parts(Buckets);

impl Drop for Parts {
    fn drop(&mut self) {
        let _ = disk::remove_folder(&self.0.folder);
    }
}

impl<'a> Windows<'a> {
    pub fn new(
        work: &'a WorkFolder,
        placing: &'a Placing,
        buckets: Buckets,
        unit: Unit,
    ) -> Result<Self> {
        disk::remove_folder(&work.path().join("parts"))?;
        let window_units = placing.window_units(unit).min(buckets.units);
        let slot = |_| {
            let units = Slab::new(window_units as usize * unit.bytes())?;
            Ok(RwLock::new(Slot { start: None, units }))
        };
        let (divided, divisions, released) = Default::default();
        let (unit_bytes, slots) = (unit.bytes(), (0..SLOTS).map(slot).collect::<Result<_>>()?);
        Ok(Self {
            work,
            placing,
            buckets,
            unit_bytes,
            window_units,
            slots,
            divided,
            divisions,
            released,
        })
    }

    pub fn gather(&self, places: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        let windows_each = self.buckets.units.div_ceil(self.window_units);
        for in_bucket in cut_at_multiples(places, self.buckets.units) {
            let bucket = in_bucket.start / self.buckets.units;
            let first = bucket * self.buckets.units;
            for part in
                cut_at_multiples(in_bucket.start - first..in_bucket.end - first, self.window_units)
            {
                let window = part.start / self.window_units;
                let start = window * self.window_units;
                let slot = &self.slots[(bucket * windows_each + window) as usize % SLOTS];
                let mut held = slot.read().unwrap();
                if held.start != Some(first + start) {
                    drop(held);
                    let mut slot = slot.write().unwrap();
                    if slot.start != Some(first + start) {
                        slot.start = None;
                        self.load(bucket as usize, window as usize, &mut slot.units)?;
                        slot.start = Some(first + start);
                    }
                    held = RwLockWriteGuard::downgrade(slot);
                }
                let [from, to] =
                    [part.start, part.end].map(|at| (at - start) as usize * self.unit_bytes);
                out.extend_from_slice(&held.units[from..to]);
            }
        }
        Ok(())
    }

    fn load(&self, bucket: usize, window: usize, units: &mut Slab<u8>) -> Result<()> {
        units.set_len(units.capacity());
        self.placing.pad(units);
        let place = |place: u64, run: &[u8]| {
            units[place as usize * self.unit_bytes..][..run.len()].copy_from_slice(run);
            Ok(())
        };
        match self.buckets.units > self.window_units {
            true => self.parts(bucket)?.0.read(window, self.work, place),
            false => self.buckets.read(bucket, self.work, place),
        }
    }

    fn parts(&self, bucket: usize) -> Result<Arc<Parts>> {
        let mut divided = self.divided.lock().unwrap();
        if let Some((_, parts)) = divided.iter().find(|(number, _)| *number == bucket) {
            return Ok(parts.clone());
        }
        // The one before stays, for a reader that lags.
        divided.truncate(1);
        let folder =
            self.work.path().join(format!("parts/{}", self.divisions.fetch_add(1, Relaxed)));
        let lengths = vec![0; self.buckets.units.div_ceil(self.window_units) as usize];
        let parts =
            Arc::new(Parts(Buckets::new(folder, self.window_units, self.unit_bytes, &lengths)?));
        let mut writer = parts.0.writer(self.placing.scratch.room / 8)?;
        self.buckets.read(bucket, self.work, |place, run| {
            self.placing.progress.interrupt.check().and_then(|()| writer.write(place, run))
        })?;
        writer.finish()?;
        divided.push_front((bucket, parts.clone()));
        Ok(parts)
    }

    /// Removes the buckets that lie wholly before this place.
    pub fn release(&self, before: u64) -> Result<()> {
        let end = (before / self.buckets.units) as usize;
        (self.released.fetch_max(end, Relaxed)..end)
            .try_for_each(|bucket| disk::remove_if_present(&self.buckets.path(bucket)))
    }
}
