//! `--dry-run`: takes a sample through the whole job, keeps no file, and scales what comes out.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::build::Build;
use super::convert::Convert;
use super::destination::Destination;
use super::encode::SegmentEncoder;
use super::forecast::Needs;
use super::sample::{Sampler, Totals};
use super::{Job, Work};
use crate::config::{Format, Settings, Shuffle, SplitBy, Val};
use crate::error::IoContext;
use crate::format::Cut;
use crate::memory::{Budget, Process};
use crate::progress::{Phase, Progress};
use crate::segment::{Amount, Unit};
use crate::source::Task;
use crate::store::{TOKENIZER_PATHS, Upload};
use crate::work::{Log, Sources, WorkFolder};
use crate::{Config, Error, Manifest, Result, remote};

/// Where in the inputs text is read. The reference library is too slow for as many.
const PLACES: u64 = 32;
const SLOW_PLACES: u64 = 8;
/// What `convert` reads.
const SAMPLE_TOKENS: u64 = 1 << 24;

pub(crate) struct Estimate {
    pub documents: u64,
    pub tokens: u64,
    pub output_bytes: u64,
    /// The most that temporary files take.
    pub work_bytes: u64,
    pub time: Duration,
    /// The share of the job that the sample is.
    pub sampled: f64,
}

pub(crate) fn estimate(work: Work, config: &Config, progress: &Progress) -> Result<Estimate> {
    config.check()?;
    Destination::check(config)?;
    if let Some(feed) = config.feeds.first() {
        return Err(of_unknown_length(&feed.name));
    }
    let folder = tempfile::tempdir().context("make a folder there", std::env::temp_dir())?;
    let (needs, estimate) = match work {
        Work::Build => of_build(config, folder.path(), progress),
        Work::Convert => of_convert(config, folder.path(), progress),
    }?;
    let is_url = remote::scheme(&config.output.to_string_lossy()).is_some();
    let work_dir =
        config.work_dir.as_deref().unwrap_or(if is_url { Path::new(".") } else { &config.output });
    needs.warn(if is_url { work_dir } else { &config.output }, work_dir, progress);
    Ok(estimate)
}

fn of_unknown_length(input: &str) -> Error {
    let message = format!("--dry-run cannot tell how long {input} is");
    Error::usage(message, "save it as a file, and give that")
}

fn open_log(folder: &Path, inputs: usize, unit: Unit, job: &Job) -> Result<Arc<Log>> {
    let sources = Sources {
        stamps: vec![0; inputs],
        identity: String::new(),
        skips_errors: true,
        may_resume: false,
    };
    Log::open(WorkFolder::open(folder, "", job.progress)?, sources, unit, job.budget, job.progress)
}

/// Settings that give as many bytes for each token, and need no more tokens than a sample has.
fn for_sample(settings: &Settings, vocab_size: Option<u64>) -> Result<Settings> {
    let mut sample = settings.clone();
    (sample.val, sample.val_input, sample.split_by) =
        (Val::Fraction(0.0), Vec::new(), SplitBy::Document);
    sample.shuffle =
        if settings.shuffle.has_documents() { Shuffle::Documents } else { Shuffle::None };
    if settings.format.tokens().is_some_and(|format| format.cut() == Cut::FullChunks) {
        sample.dtype = settings.format.dtype(settings.dtype, vocab_size.unwrap_or(1))?;
        sample.format = Format::Bin;
    }
    Ok(sample)
}

fn of_build(config: &Config, folder: &Path, progress: &Progress) -> Result<(Needs, Estimate)> {
    let mut build = Build::new(config, progress)?;
    let inputs =
        build.list(&config.output, folder, Upload::open(&config.output, true)?.as_ref())?;
    if let Some(input) = inputs.all().find(|input| input.size().is_none()) {
        return Err(of_unknown_length(input.name()));
    }
    let (job, vocabulary) = (build.job(), build.vocabulary());
    let is_slow = vocabulary.is_some_and(|used| used.tokenizer.engine.slow_reason().is_some());
    job.in_pool(|| {
        let (log, started) = (open_log(folder, 2, build.unit(), &job)?, Instant::now());
        progress.begin(Phase::Sampling, None);
        let encoder = SegmentEncoder::new(&job, &build.reader, vocabulary, None);
        let mut parts = build.parts(1, 1);
        let (mut all, mut read, mut is_whole) = (Totals::default(), Totals::default(), true);
        for (part, inputs) in parts.iter().zip([&inputs.train, &inputs.val]) {
            let mut sampler = Sampler::new(&encoder, &log, &part.extent, progress);
            let tasks = inputs.iter().map(Task::from).collect();
            let found = sampler.sample(tasks, if is_slow { SLOW_PLACES } else { PLACES })?;
            sampler.finish()?;
            let shares = [
                part.limit.documents as f64 / found.documents,
                part.limit.tokens as f64 / found.tokens,
            ];
            all = all + found * shares.into_iter().fold(1.0, f64::min);
            (read, is_whole) = (read + sampler.read, is_whole && sampler.is_whole);
        }
        drop(encoder);
        build.reader.report_passed_over();
        let (scale, encoding) = (all.units / read.units.max(1.0), started.elapsed());

        let manifest = if is_whole {
            build.write(&job, &log, parts, None)?.0
        } else {
            // What it would say of its own few files does not hold for the job.
            let (quiet, vocab_size) =
                (Progress::default(), vocabulary.map(|used| used.info.vocab_size));
            let settings = &for_sample(job.settings, vocab_size)?;
            parts[0].limit = Amount::UNLIMITED;
            let job = Job {
                settings,
                has_val: !inputs.val.is_empty() && read.units > 0.0,
                progress: &quiet,
                ..job
            };
            build.write(&job, &log, parts, None)?.0
        };
        let time = encoding.div_f64(job.budget.threads() as f64) + (started.elapsed() - encoding);
        let (needs, estimate) = scaled(&manifest, &log, if is_whole { 1.0 } else { scale }, time);
        let documents = if is_whole { estimate.documents } else { all.documents as u64 };
        Ok((needs, Estimate { documents, ..estimate }))
    })
}

fn of_convert(config: &Config, folder: &Path, progress: &Progress) -> Result<(Needs, Estimate)> {
    let mut process = Process::now();
    let convert = Convert::new(config, progress)?;
    let budget = Budget::new(config, &mut process)?;
    let (job, quiet, is_whole) =
        (convert.job(&budget), Progress::default(), convert.tokens() <= SAMPLE_TOKENS);
    job.in_pool(|| {
        let (log, started) =
            (open_log(folder, convert.parts.len(), convert.unit()?, &job)?, Instant::now());
        if is_whole {
            let (manifest, _) = convert.write(&job, &log, Amount::UNLIMITED, None, None)?;
            return Ok(scaled(&manifest, &log, 1.0, started.elapsed()));
        }
        let settings = &for_sample(job.settings, Some(convert.info.vocab_size))?;
        let job = Job { settings, has_val: false, progress: &quiet, ..job };
        let limit = Amount { tokens: SAMPLE_TOKENS, ..Amount::UNLIMITED };
        let (manifest, _) = convert.write(&job, &log, limit, None, None)?;
        let mut read = 0;
        log.each_done(|_, amount| read += amount.tokens)?;
        let read = Some(manifest.tokens.text + manifest.tokens.frame)
            .filter(|&tokens| tokens > 0)
            .unwrap_or(read);
        Ok(scaled(&manifest, &log, convert.tokens() as f64 / read.max(1) as f64, started.elapsed()))
    })
}

fn scaled(sample: &Manifest, log: &Log, scale: f64, time: Duration) -> (Needs, Estimate) {
    let scaled = |count: u64| (count as f64 * scale).round() as u64;
    let bytes = sample.files().map(|file| {
        if TOKENIZER_PATHS.contains(&&*file.path) { file.bytes } else { scaled(file.bytes) }
    });
    let needs = Needs {
        output: bytes.sum(),
        log: scaled(log.bytes()),
        documents: scaled(sample.documents.written),
    };
    let estimate = Estimate {
        documents: needs.documents,
        tokens: scaled(sample.tokens.written),
        output_bytes: needs.output,
        work_bytes: needs.work(),
        time: time.mul_f64(scale),
        sampled: (1.0 / scale).min(1.0),
    };
    (needs, estimate)
}
