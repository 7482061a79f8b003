//! Shows a run's progress and notices: a bar on a terminal, and a line now and then in a log.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use indicatif::{DecimalBytes, HumanDuration, ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::base::progress::{Phase, Progress};
use crate::base::terminal;

pub(crate) const POLL: Duration = Duration::from_millis(100);
/// The wait between lines of a log doubles from the first of these to the second.
const LOG_WAITS: (Duration, Duration) = (Duration::from_secs(2), Duration::from_secs(60));

/// Does `work`, and shows `progress` meanwhile.
pub(super) fn watch<T>(progress: &Progress, quiet: bool, work: impl FnOnce() -> T) -> T {
    let (running, ended) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let (mut meter, note) =
                (Meter::new(!quiet), |notice: &_| terminal::tell("note", notice));
            while ended.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
                meter.show_notices(progress, note);
                if let Some(status) =
                    meter.update(progress).filter(|status| status.is_due && !quiet)
                {
                    terminal::tell(status.phase, &status.line);
                }
            }
            meter.show_notices(progress, note);
        });
        let _running = running;
        work()
    })
}

/// Where a run is, for a place that has no bar of ours.
pub struct Status {
    /// The name of the phase, such as `encoding`.
    pub phase: &'static str,
    /// How much of it is done, if that is known.
    pub share: Option<f64>,
    /// The amounts, rate and time left.
    pub line: String,
    /// Whether it is time for a log to get another line.
    pub is_due: bool,
}

/// Follows a run's progress. Its bar is cleared when it is dropped.
pub(crate) struct Meter {
    /// The bar is hidden in a log, where it still works out the rate and the time left.
    bar: ProgressBar,
    phase: Phase,
    notices_shown: usize,
    last_line: Instant,
    log_wait: Duration,
}

impl Meter {
    /// With `may_draw`, it draws a bar if standard error is a terminal.
    pub fn new(may_draw: bool) -> Self {
        let target =
            if may_draw { ProgressDrawTarget::stderr() } else { ProgressDrawTarget::hidden() };
        let bar = ProgressBar::with_draw_target(None, target);
        let (phase, last_line) = (Phase::Starting, Instant::now());
        Self { bar, phase, notices_shown: 0, last_line, log_wait: LOG_WAITS.0 }
    }

    /// Calls `show` with each notice that is new.
    pub fn show_notices(&mut self, progress: &Progress, mut show: impl FnMut(&str)) {
        for notice in progress.notices().iter().skip(self.notices_shown) {
            self.bar.suspend(|| show(notice));
            self.notices_shown += 1;
        }
    }

    /// Moves the bar; or if none is drawn, returns what it would show.
    pub fn update(&mut self, progress: &Progress) -> Option<Status> {
        let (phase, done, total) = progress.position();
        let label = match phase {
            Phase::Starting => return None,
            Phase::Encoding => "encoding",
            Phase::Checking => "checking",
            Phase::Sampling => "sampling",
            Phase::Reading => "reading",
            Phase::Counting => "counting",
            Phase::Merging => "merging",
            Phase::Loading => "loading",
            Phase::Arranging => "arranging",
            Phase::Spreading => "spreading",
            Phase::Uploading => "uploading",
            Phase::Writing => "writing",
            Phase::Running => "running",
        };
        if std::mem::replace(&mut self.phase, phase) != phase {
            self.begin(label, total);
        }
        self.bar.set_position(done);
        self.bar.tick();
        if !self.bar.is_hidden() {
            return None;
        }
        let (rate, left) = (DecimalBytes(self.bar.per_sec() as u64), HumanDuration(self.bar.eta()));
        let (percent, amount) = (100 * done / total.unwrap_or(0).max(1), DecimalBytes(done));
        let line = match total.map(DecimalBytes) {
            Some(DecimalBytes(tasks)) if phase == Phase::Running => {
                format!("{done} of {tasks} tasks are done")
            }
            Some(DecimalBytes(merges)) if phase == Phase::Merging => {
                format!("{done} of {merges} merges are done")
            }
            Some(total) => format!("{percent}%, {amount} of {total}, {rate}/s, {left} left"),
            None if phase == Phase::Arranging => {
                format!("for {}", HumanDuration(self.bar.elapsed()))
            }
            None => format!("{amount}, {rate}/s"),
        };
        let is_due = self.last_line.elapsed() >= self.log_wait;
        if is_due {
            (self.last_line, self.log_wait) = (Instant::now(), LOG_WAITS.1.min(2 * self.log_wait));
        }
        let share = total.map(|total| done as f64 / total.max(1) as f64);
        Some(Status { phase: label, share, line, is_due })
    }

    fn begin(&self, label: &'static str, total: Option<u64>) {
        let template = match total {
            _ if self.phase == Phase::Running => {
                "{prefix:9} {wide_bar} {pos} of {len} tasks  {elapsed}"
            }
            _ if self.phase == Phase::Merging => {
                "{prefix:9} {wide_bar} {pos} of {len} merges  {elapsed}"
            }
            Some(_) => {
                "{prefix:9} {wide_bar} {percent:>3}% of {decimal_total_bytes}  \
                 {decimal_bytes_per_sec:>11}  {eta:>3} left"
            }
            None if self.phase == Phase::Arranging => "{prefix:9} {spinner} {elapsed}",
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
