//! In a large run, compares a small sample of its own documents with the reference's code.
//!
//! Samples wait until the run has proved to be large. The thread that takes the next one then loads
//! the oracle while the others go on, and from there each thread checks its own.
//!
//! While the log is in memory alone, no wrong id could outlast the run. So some hundreds of samples
//! wait on, and a run that ends that soon checks them while it writes, when threads wait for the disk.
//!
//! The tasks of a cluster have about equal shares, so each starts at its share of a large run. In a
//! large job at least one of them gets that far, however the input is divided.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use tokmill_encode::Encoder;

use crate::base::parallel;
use crate::base::progress::Progress;
use crate::base::words::quoted;
use crate::io::memory::Budget;
use crate::work::Log;
use crate::{Error, Result, Tokenizer};

/// The oracles are up to a hundred times slower than we are, so this takes about 1% of the time.
pub(crate) const SAMPLE_BYTES: usize = 4 << 10;
const BYTES_PER_SAMPLE: u64 = 16_000_000;
const LARGE_RUN_BYTES: u64 = 1_000_000_000;
/// So many samples are checked within a fraction of a second, which a signal may have to wait for.
const MAX_PUT_OFF_SAMPLES: usize = 256;
/// A thread tells the check of its text in steps of at most this size.
const REPORT_BYTES: u64 = 1 << 20;

#[derive(Clone)]
pub(crate) struct Sample {
    pub origin: String,
    pub text: String,
    pub ids: Vec<u8>,
}

/// How many samples have passed, and those that are still to be checked before anything is kept.
#[derive(Default)]
pub(crate) struct Checked {
    pub count: u64,
    pub put_off: Vec<Sample>,
}

pub(crate) struct SelfCheck<'a> {
    pub tokenizer: &'a Tokenizer,
    budget: &'a Arc<Budget>,
    pub progress: &'a Progress,
    /// Where the ids go, if samples may be put off for as long as that is in memory alone.
    log: Option<&'a Log>,
    /// So much text proves that the whole job is large.
    start_bytes: u64,
    text_bytes: AtomicU64,
    /// `None` once the oracle is loaded.
    waiting: Mutex<Option<Vec<Sample>>>,
    has_begun_loading: AtomicBool,
    oracle: OnceLock<tokmill_encode::Tokenizer>,
    checked: AtomicU64,
    has_failed: AtomicBool,
    failure: Mutex<Option<Error>>,
}

impl<'a> SelfCheck<'a> {
    /// `tasks` is how many processes share the job.
    pub fn new(
        tokenizer: &'a Tokenizer,
        tasks: usize,
        budget: &'a Arc<Budget>,
        progress: &'a Progress,
        log: Option<&'a Log>,
    ) -> Self {
        let (text_bytes, has_begun_loading, oracle, checked, has_failed, failure) =
            Default::default();
        let waiting = Mutex::new((!tokenizer.engine.uses_library()).then(Vec::new));
        Self {
            tokenizer,
            budget,
            progress,
            log,
            start_bytes: LARGE_RUN_BYTES.div_ceil(tasks as u64),
            text_bytes,
            waiting,
            has_begun_loading,
            oracle,
            checked,
            has_failed,
            failure,
        }
    }

    /// How much text a thread may encode before it calls [`Self::wants_sample`]. What all threads
    /// hold back stays a small part of a task's share.
    pub fn report_bytes(&self) -> u64 {
        REPORT_BYTES.min(self.start_bytes / 1000)
    }

    /// Counts so much more text as encoded. True if the document at its end is to be a sample.
    pub fn wants_sample(&self, bytes: u64) -> bool {
        let before = self.text_bytes.fetch_add(bytes, Relaxed);
        before / BYTES_PER_SAMPLE != (before + bytes) / BYTES_PER_SAMPLE
            || before < self.start_bytes && before + bytes >= self.start_bytes
    }

    /// False once the check has failed.
    pub fn add(&self, sample: Sample) -> bool {
        if let Err(error) = self.check_or_keep(sample) {
            self.failure.lock().unwrap().get_or_insert(error);
            self.has_failed.store(true, Relaxed);
        }
        !self.has_failed.load(Relaxed)
    }

    pub fn finish(mut self) -> Result<Checked> {
        if let Some(failure) = self.failure.lock().unwrap().take() {
            return Err(failure);
        }
        if self.has_samples_of_large_run() && !self.may_wait() {
            self.load_and_check()?;
        }
        let put_off =
            if self.has_samples_of_large_run() { self.take_waiting() } else { Vec::new() };
        if let Some(oracle) = self.oracle.take() {
            free_unawaited(oracle);
        }
        Ok(Checked { count: self.checked.load(Relaxed), put_off })
    }

    fn waiting_count(&self) -> usize {
        self.waiting.lock().unwrap().as_ref().map_or(0, Vec::len)
    }

    fn take_waiting(&self) -> Vec<Sample> {
        self.waiting.lock().unwrap().take().unwrap_or_default()
    }

    fn has_samples_of_large_run(&self) -> bool {
        self.text_bytes.load(Relaxed) >= self.start_bytes && self.waiting_count() > 0
    }

    fn may_wait(&self) -> bool {
        self.tokenizer.engine.oracle_bytes() <= self.budget.spare_bytes()
            && self.waiting_count() < MAX_PUT_OFF_SAMPLES
            && self.log.is_some_and(Log::is_in_memory_alone)
    }

    fn check_or_keep(&self, sample: Sample) -> Result<()> {
        let mut waiting = self.waiting.lock().unwrap();
        let Some(samples) = &mut *waiting else {
            drop(waiting);
            return self.oracle.get().map_or(Ok(()), |oracle| self.check(oracle, &sample));
        };
        samples.push(sample);
        drop(waiting);
        let is_due = self.has_samples_of_large_run() && !self.may_wait();
        match is_due && !self.has_begun_loading.swap(true, Relaxed) {
            true => self.load_and_check(),
            false => Ok(()),
        }
    }

    /// Checks the samples that wait, with those that other threads take while the oracle loads.
    fn load_and_check(&self) -> Result<()> {
        // An oracle that fits in the slack stays. A larger one must not hold up other claims for long.
        let bytes = self.tokenizer.engine.oracle_bytes();
        let (stays, name) = (bytes <= self.budget.spare_bytes(), self.tokenizer.name.as_str());
        let mut claim = self.budget.claim(&name.into(), "the reference tokenizer");
        match claim.set(if stays { 0 } else { bytes }) {
            Err(Error::Memory { message, hint }) => {
                self.progress
                    .notice(format!("no sample of the ids is checked, since {message}; {hint}"));
                self.take_waiting();
                return Ok(());
            }
            claimed => claimed?,
        }
        let loaded = self.tokenizer.oracle()?;
        let oracle = if stays { self.oracle.get_or_init(|| loaded) } else { &loaded };
        self.take_waiting().iter().try_for_each(|sample| self.check(oracle, sample))
    }

    fn check(&self, oracle: &tokmill_encode::Tokenizer, sample: &Sample) -> Result<()> {
        compare(self.tokenizer, oracle, sample)?;
        self.checked.fetch_add(1, Relaxed);
        Ok(())
    }
}

/// Checks samples that were put off, on an eighth as many threads as the job has.
pub(crate) fn check_put_off(
    tokenizer: &Tokenizer,
    samples: &[Sample],
    threads: usize,
) -> Result<()> {
    if samples.is_empty() {
        return Ok(());
    }
    let oracle = tokenizer.oracle()?;
    let check = |sample| compare(tokenizer, &oracle, sample);
    parallel::in_pool(threads.div_ceil(8), || parallel::map(samples, check))?;
    free_unawaited(oracle);
    Ok(())
}

/// Freeing an oracle takes as long as some of the steps that follow.
fn free_unawaited(oracle: tokmill_encode::Tokenizer) {
    let _ = std::thread::Builder::new().spawn(|| drop(oracle));
}

fn compare(
    tokenizer: &Tokenizer,
    oracle: &tokmill_encode::Tokenizer,
    Sample { origin, text, ids }: &Sample,
) -> Result<()> {
    let mut expected = Vec::new();
    if oracle.encode(text, &mut Encoder::new(0), &mut expected).is_ok() && expected == *ids {
        return Ok(());
    }
    Err(Error::tokenizer(
        &tokenizer.name,
        format!(
            "gave other ids than the reference does for {} in {origin}, so no work is kept",
            quoted(text)
        ),
        "this is a fault of tokmill or of this machine; please report it, and try TOKMILL_SIMD=plain",
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(is_wrong: bool) -> Sample {
        let ids = [15496_u16, if is_wrong { 996 } else { 995 }].map(u16::to_le_bytes);
        Sample { origin: "in.jsonl".into(), text: "Hello world".into(), ids: ids.concat() }
    }

    /// Samples so many megabytes as one of `tasks`, with a wrong id in the sample of this number.
    fn run(megabytes: u64, tasks: usize, wrong: Option<u64>) -> Result<u64> {
        let (tokenizer, budget, progress) =
            (Tokenizer::load("gpt2")?, Budget::unlimited(), Progress::default());
        let check = SelfCheck::new(&tokenizer, tasks, &budget, &progress, None);
        for (_, number) in (0..megabytes).filter(|_| check.wants_sample(1_000_000)).zip(0..) {
            check.add(sample(wrong == Some(number)));
        }
        check.finish().map(|checked| checked.count)
    }

    #[test]
    fn samples_that_were_put_off_are_all_compared() {
        let tokenizer = Tokenizer::load("gpt2").unwrap();
        assert!(check_put_off(&tokenizer, &vec![sample(false); 9], 16).is_ok());
        for wrong in 0..9 {
            let samples = Vec::from_iter((0..9).map(|number| sample(number == wrong)));
            assert!(check_put_off(&tokenizer, &samples, 16).is_err());
        }
    }

    #[test]
    fn a_task_checks_samples_if_the_whole_job_is_large() {
        assert_eq!(run(9, 100, None).unwrap(), 0);
        assert_eq!(run(10, 100, None).unwrap(), 1);
        assert!(run(40, 100, Some(2)).is_err());
    }

    #[test]
    fn a_large_run_checks_samples_from_its_start_to_its_end() {
        assert_eq!(run(999, 1, None).unwrap(), 0);
        assert_eq!(run(1600, 1, None).unwrap(), 101);
        for wrong in [0, 100] {
            let error = run(1600, 1, Some(wrong)).unwrap_err().to_string();
            assert!(error.contains("\"Hello world\" in in.jsonl"), "{error}");
        }
    }
}
