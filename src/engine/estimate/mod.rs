//! `--dry-run`: takes a sample through the whole job, keeps no file, and scales what comes out.

mod build;
mod convert;
mod padding;
mod sample;
mod totals;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use super::Work;
use super::destination::Destination;
use super::forecast::Needs;
use super::local::{Encoded, arrange_and_write};
use crate::base::error::IoContext;
use crate::base::progress::Progress;
use crate::base::url::is_url;
use crate::encode::SegmentSource;
use crate::encode::collector::Collector;
use crate::job::files::TOKENIZER_PATHS;
use crate::job::{Amount, Dedup, Format, Job, Outline, Settings, Shuffle, SplitBy, Tail, Val};
use crate::work::Log;
use crate::{Config, Error, Manifest, Result};
use padding::Packing;
use totals::Totals;

/// What is read of tokenized inputs.
const SAMPLE_TOKENS: u64 = 1 << 24;

pub(crate) struct Estimate {
    pub documents: u64,
    pub tokens: u64,
    /// The records that are left out, by reason.
    pub dropped: BTreeMap<String, u64>,
    pub output_bytes: u64,
    /// The most that temporary files take.
    pub work_bytes: u64,
    pub time: Duration,
    /// The share of the job that the sample is.
    pub sampled: f64,
    /// Whether the counts are those that the job will have.
    pub is_exact: bool,
}

pub(crate) fn estimate(work: Work, config: &Config, progress: &Progress) -> Result<Estimate> {
    config.check()?;
    Destination::check(config)?;
    if let Some(feed) = config.feeds.first() {
        return Err(of_unknown_length(&feed.name));
    }
    let folder = tempfile::tempdir().context("make a folder there", std::env::temp_dir())?;
    let (needs, estimate) = match work {
        Work::Build => build::of_build(config, folder.path(), progress),
        Work::Convert => convert::of_convert(config, folder.path(), progress),
    }?;
    let settings = &config.settings;
    for (flag, is_given) in
        [("--dedup", settings.dedup != Dedup::None), ("--after", !settings.after.is_empty())]
    {
        if is_given && !estimate.is_exact {
            progress.notice(format!("a sample cannot tell how much {flag} leaves out, so the estimate includes those documents"));
        }
    }
    let is_url = is_url(&config.output);
    let work_dir =
        config.work_dir.as_deref().unwrap_or(if is_url { Path::new(".") } else { &config.output });
    needs.warn(if is_url { work_dir } else { &config.output }, work_dir, progress);
    Ok(estimate)
}

fn of_unknown_length(input: &str) -> Error {
    let message = format!("--dry-run cannot tell how long {input} is");
    Error::usage(message, "save it as a file, and give that")
}

/// Settings that give as many bytes for each token, and need no more tokens than a sample has.
fn for_sample(settings: &Settings, vocab_size: Option<u64>) -> Result<Settings> {
    let mut sample = settings.clone();
    (sample.val, sample.val_input, sample.split_by) =
        (Val::Fraction(0.0), Vec::new(), SplitBy::Document);
    sample.reading.loss_mask = settings.has_mask();
    (sample.sources, sample.total_tokens, sample.after) = Default::default();
    (sample.dedup, sample.similarity, sample.val_per_source) = Default::default();
    sample.shuffle =
        if settings.shuffle.has_documents() { Shuffle::Documents } else { Shuffle::None };
    if settings.format.has_full_chunks() {
        sample.dtype = settings.format.dtype(settings.dtype, vocab_size.unwrap_or(1))?;
        sample.format = Format::Bin;
    }
    Ok(sample)
}

/// Measures the files of a sample. Its notices would not hold for the job, so it gives none.
fn write_sample(source: &dyn SegmentSource, outline: &Outline, log: &Log) -> Result<Manifest> {
    let settings =
        &for_sample(source.job().settings, source.vocabulary().map(|used| used.info.vocab_size))?;
    let job = Job { settings, outline, progress: &Progress::default(), ..source.job() };
    Ok(arrange_and_write(source, &job, log, Encoded::default(), None)?.manifest)
}

/// Has `load` put tokenized inputs in the log, up to the limits of `outline`.
fn load_sample(
    job: Job,
    outline: &Outline,
    log: &Log,
    load: impl FnOnce(&Collector) -> Result<()>,
) -> Result<()> {
    let job = Job { outline, ..job };
    let collector = Collector::new(log, &job, &|_, _| ())?;
    load(&collector)?;
    collector.finish()?.into_iter().flatten().next().map_or(Ok(()), Err)
}

/// The tokens in the files, once each split ends with a whole row and a whole chunk.
fn written_tokens(settings: &Settings, all: Totals, given_val_tokens: f64) -> u64 {
    if !settings.format.is_tokenized() {
        return 0;
    }
    let val_tokens = match settings.val {
        Val::Fraction(share) => share * all.units,
        Val::Tokens(count) => count as f64,
    };
    let tokens = (all.units + all.padding).round() as u64;
    let val_share = ((val_tokens + given_val_tokens) / all.units.max(1.0)).min(1.0);
    let val = (tokens as f64 * val_share) as u64;
    let chunk = settings.chunk_tokens();
    let whole = |tokens: u64, size: Option<u64>, is_padded: bool| match size {
        Some(size) if is_padded => tokens.next_multiple_of(size),
        Some(size) => tokens / size * size,
        None => tokens,
    };
    let pads_tail = settings.tail == Tail::Pad;
    let pads_rows = pads_tail || Packing::of(settings).is_some();
    let ended = |tokens| whole(whole(tokens, settings.seq_len, pads_rows), chunk, pads_tail);
    ended(tokens - val) + ended(val)
}

fn all_of(manifest: &Manifest) -> Amount {
    Amount { documents: manifest.documents.written, tokens: manifest.tokens.written }
}

/// Scales the sample's figures to the job. `read` and `kept` are the job's input and output as
/// multiples of the sample, and `written` is what it will write.
fn scaled(
    job: &Job,
    sample: &Manifest,
    log: &Log,
    [read, kept]: [f64; 2],
    written: Amount,
    time: Duration,
) -> (Needs, Estimate) {
    // The job may have longer documents than the sample, or more padding.
    let (Amount { documents, tokens }, in_sample) = (written, all_of(sample));
    let side_scale = documents as f64 / in_sample.documents.max(1) as f64;
    let data_scale = if tokens > 0 { tokens as f64 / in_sample.tokens.max(1) as f64 } else { kept };
    let side_bytes = sample.side_files.iter().map(|file| {
        let is_tokenizer = TOKENIZER_PATHS.contains(&&*file.path);
        file.bytes as f64 * if is_tokenizer { 1.0 } else { side_scale }
    });
    let data_files = sample.splits.values().flat_map(|split| &split.files);
    let data_bytes = data_files.map(|file| file.bytes as f64 * data_scale);
    let needs = Needs {
        output: side_bytes.chain(data_bytes).sum::<f64>().round() as u64,
        log: (log.bytes() as f64 * read) as u64,
        documents,
        dedup: job.settings.dedup,
    };
    let estimate = Estimate {
        documents,
        tokens,
        dropped: if read == 1.0 { sample.documents.dropped.clone() } else { BTreeMap::new() },
        output_bytes: needs.output,
        work_bytes: needs.work(),
        time: time.mul_f64(read.max((read + kept) / 2.0)),
        sampled: (1.0 / read).min(1.0),
        is_exact: read == 1.0,
    };
    (needs, estimate)
}
