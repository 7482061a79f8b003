//! Shows a run's progress and notices: a bar on a terminal, and a line now and then in a log.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use indicatif::{DecimalBytes, HumanDuration, ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::terminal;
use crate::progress::{Phase, Progress};

const POLL: Duration = Duration::from_millis(100);
/// The wait between lines of a log doubles from the first of these to the second.
const LOG_WAITS: (Duration, Duration) = (Duration::from_secs(2), Duration::from_secs(60));

/// Does `work`, and shows `progress` meanwhile.
pub(super) fn watch<T>(progress: &Progress, quiet: bool, work: impl FnOnce() -> T) -> T {
    let (running, ended) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let mut meter = Meter::new(progress, quiet);
            while ended.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
                meter.show_notices();
                meter.show_position();
            }
            meter.bar.finish_and_clear();
            meter.show_notices();
        });
        let _running = running;
        work()
    })
}

struct Meter<'a> {
    progress: &'a Progress,
    quiet: bool,
    /// Hidden in a log, where it still works out the rate and the time left.
    bar: ProgressBar,
    phase: Phase,
    notices_shown: usize,
    last_line: Instant,
    log_wait: Duration,
}

impl<'a> Meter<'a> {
    fn new(progress: &'a Progress, quiet: bool) -> Self {
        let target =
            if quiet { ProgressDrawTarget::hidden() } else { ProgressDrawTarget::stderr() };
        let bar = ProgressBar::with_draw_target(None, target);
        let (phase, last_line) = (Phase::Starting, Instant::now());
        Self { progress, quiet, bar, phase, notices_shown: 0, last_line, log_wait: LOG_WAITS.0 }
    }

    fn show_notices(&mut self) {
        for notice in &self.progress.notices()[self.notices_shown..] {
            self.bar.suspend(|| terminal::tell("note", notice));
            self.notices_shown += 1;
        }
    }

    fn show_position(&mut self) {
        let (phase, done, total) = self.progress.position();
        let label = match phase {
            Phase::Starting => return,
            Phase::Encoding => "encoding",
            Phase::Checking => "checking",
            Phase::Sampling => "sampling",
            Phase::Loading => "loading",
            Phase::Arranging => "arranging",
            Phase::Spreading => "spreading",
            Phase::Uploading => "uploading",
            Phase::Writing => "writing",
        };
        if std::mem::replace(&mut self.phase, phase) != phase {
            self.begin(label, total, phase != Phase::Arranging);
        }
        self.bar.set_position(done);
        self.bar.tick();
        if self.bar.is_hidden() && !self.quiet && self.last_line.elapsed() >= self.log_wait {
            let (rate, left) =
                (DecimalBytes(self.bar.per_sec() as u64), HumanDuration(self.bar.eta()));
            let (share, done) = (100 * done / total.unwrap_or(0).max(1), DecimalBytes(done));
            let line = match total.map(DecimalBytes) {
                Some(total) => format!("{share}%, {done} of {total}, {rate}/s, {left} left"),
                None if phase == Phase::Arranging => {
                    format!("for {}", HumanDuration(self.bar.elapsed()))
                }
                None => format!("{done}, {rate}/s"),
            };
            terminal::tell(label, &line);
            (self.last_line, self.log_wait) = (Instant::now(), LOG_WAITS.1.min(2 * self.log_wait));
        }
    }

    fn begin(&self, label: &'static str, total: Option<u64>, is_counted: bool) {
        let template = match total {
            Some(_) => {
                "{prefix:9} {wide_bar} {percent:>3}% of {decimal_total_bytes}  \
                 {decimal_bytes_per_sec:>11}  {eta:>3} left"
            }
            None if !is_counted => "{prefix:9} {spinner} {elapsed}",
            None => "{prefix:9} {spinner} {decimal_bytes}  {decimal_bytes_per_sec}",
        };
        self.bar.set_style(ProgressStyle::with_template(template).expect("the template is valid"));
        self.bar.set_prefix(label);
        match total {
            Some(total) => self.bar.set_length(total),
            None => self.bar.unset_length(),
        }
        self.bar.reset();
    }
}
