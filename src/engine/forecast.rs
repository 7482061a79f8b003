//! Looks ahead once a run has shown what it makes of its input, and warns of what may go wrong.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use crate::Result;
use crate::base::failpoint::or_tiny;
use crate::base::progress::Progress;
use crate::base::words::sized;
use crate::encode::SegmentSource;
use crate::encode::identity::Identity;
use crate::io::disk::free_bytes;
use crate::io::memory::Evict;
use crate::io::paths::shown;
use crate::job::{Amount, Dedup, Format};
use crate::output::format::Target;
use crate::work::Log;
use crate::work::index::ENTRY_BYTES;

/// A forecast is made once the log has so many bytes, or the run has taken so long.
const SAMPLE_BYTES: u64 = 8 << 20;
const SAMPLE_TIME: Duration = Duration::from_secs(3);
/// The disk that sorting takes for each document, while it lasts.
const SORT_BYTES: u64 = 272;
/// The same with `--dedup near`, whose keys are sorted in up to two passes.
const NEAR_SORT_BYTES: u64 = 920;

pub(crate) struct Forecast<'a> {
    progress: &'a Progress,
    identity: &'a Identity<'a>,
    target: Option<Target<'a>>,
    log: &'a Log,
    output: &'a Path,
    dedup: Dedup,
    is_made: AtomicBool,
}

/// Bytes on disk.
pub(crate) struct Needs {
    pub output: u64,
    pub log: u64,
    pub documents: u64,
    pub dedup: Dedup,
}

impl Needs {
    /// The most that the work folder holds.
    pub fn work(&self) -> u64 {
        let sort_bytes = if self.dedup == Dedup::Near { NEAR_SORT_BYTES } else { SORT_BYTES };
        self.log + (self.log / 16).max(self.documents * sort_bytes)
    }

    pub fn warn(&self, output: &Path, work: &Path, progress: &Progress) {
        let needs = [
            (output, self.output, "write to another"),
            (work, self.work(), "give --work-dir on another"),
        ];
        for (folder, needed, remedy) in needs {
            if let Some(free) = free_bytes(folder).filter(|&free| free < needed) {
                return progress.notice(format!(
                    "the disk of {} looks too small: the job needs about {}, and {} is free; make room, or {remedy}",
                    shown(folder),
                    sized(needed),
                    sized(free)
                ));
            }
        }
    }
}

impl<'a> Forecast<'a> {
    pub fn new(
        source: &'a dyn SegmentSource,
        identity: &'a Identity,
        log: &'a Log,
        output: &'a Path,
    ) -> Result<Self> {
        let (progress, target, dedup) =
            (source.job().progress, source.target()?, source.job().settings.dedup);
        Ok(Self { progress, identity, target, log, output, dedup, is_made: AtomicBool::new(false) })
    }

    /// The log has `so_far`, and the job reads no more than `limit`.
    pub fn check(&self, so_far: Amount, limit: Amount) {
        let log = self.log;
        let is_slow = log.started.elapsed() > SAMPLE_TIME;
        let has_sample = is_slow || log.bytes() > or_tiny(SAMPLE_BYTES, 1000);
        if !has_sample || self.is_made.swap(true, Relaxed) {
            return;
        }
        self.identity.tell_unversioned(self.progress);
        let (_, done @ 1.., Some(total)) = self.progress.position() else { return };
        // An earlier run's share of the disk would count twice.
        if log.is_resumed() {
            return;
        }
        let ratios =
            [(total, done), (limit.tokens, so_far.tokens), (limit.documents, so_far.documents)];
        let scale =
            ratios.map(|(all, part)| all as f64 / part as f64).into_iter().fold(f64::MAX, f64::min);
        let scaled = |count: u64| (count as f64 * scale) as u64;
        let ids = match self.target {
            // These compress ids to about the size that they have in the log.
            Some(target)
                if !matches!(
                    target.settings.format,
                    Format::Parquet | Format::TfRecord | Format::ArrayRecord
                ) =>
            {
                so_far.tokens * (target.dtype.width().bytes() as u64 + u64::from(log.unit.has_mask))
            }
            _ => log.bytes(),
        };
        let output = scaled(ids + so_far.documents * ENTRY_BYTES as u64);
        let needs = Needs {
            output,
            log: scaled(log.bytes()),
            documents: scaled(so_far.documents),
            dedup: self.dedup,
        };
        needs.warn(self.output, log.folder.path(), self.progress);
        // A log that is on disk alone shrinks as the files grow. A copy of one in memory does not.
        let is_disk_short =
            free_bytes(log.folder.path()).is_some_and(|free| free < needs.work() + needs.output);
        // A log that is sure to outgrow its memory need not fill that first.
        if is_disk_short || needs.log / 4 * 3 > log.memory_bytes() {
            let _the_next_segment_fails_too = log.evict();
        }
    }
}
