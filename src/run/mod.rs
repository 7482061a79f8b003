//! Wires the phases together: encode, arrange, write.

mod encode;
mod ledger;
mod prefix;
mod rerun;
mod schedule;
mod write;

use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use crate::arrange::arrange;
use crate::config::{Cleaning, Config, Settings};
use crate::format::Layout;
use crate::manifest::{FORMAT_VERSION, TokenizerInfo};
use crate::progress::{Phase, Progress};
use crate::segment::Segment;
use crate::source::{Input, Listing, Reader};
use crate::store::{Folder, SKIPPED_PATH, TOKENIZER_PATH};
use crate::tokenizer::Frame;
use crate::{Error, Manifest, Result, Split, Tokenizer, index};
use encode::SegmentEncoder;
use ledger::Ledger;
use prefix::Amount;
use write::Writer;

/// What [`build`] did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// The dataset's manifest.
    pub manifest: Manifest,
    /// Whether the folder held this very dataset already, so that nothing was written.
    pub already_built: bool,
    /// Why the tokenizer ran on the slower reference engine, if it did.
    pub slow_engine_reason: Option<String>,
    /// What the user should know, such as files that were passed over.
    pub notices: Vec<String>,
    /// How long it took.
    pub elapsed: Duration,
}

/// Reads the inputs, tokenizes, splits and shuffles them, and writes the dataset.
///
/// On an error the output folder keeps whatever dataset it had.
pub fn build(config: &Config) -> Result<Summary> {
    build_with_progress(config, &Progress::default())
}

pub(crate) fn build_with_progress(config: &Config, progress: &Progress) -> Result<Summary> {
    config.check()?;
    thread_pool(config)?.install(|| build_in_pool(config, progress))
}

fn build_in_pool(config: &Config, progress: &Progress) -> Result<Summary> {
    let started = Instant::now();
    let job = Job::prepare(config, progress)?;
    let mut folder = Folder::lock(&config.output, config.overwrite)?;
    let inputs = job.reader.list(&config.settings, &config.output)?;
    folder.protect(inputs.all().filter_map(Input::path))?;
    let stamp = job.stamp(&inputs);

    let finished = job.finished_dataset(&folder, &inputs, &stamp)?;
    let already_built = finished.is_some();
    let manifest = match finished {
        Some(manifest) => manifest,
        None => {
            let manifest = job.run(&inputs, &folder)?;
            folder.publish(&manifest, &stamp)?;
            manifest
        }
    };
    let slow_engine_reason =
        job.tokenizer.engine.reference_reason().filter(|_| job.settings.needs_tokens());
    Ok(Summary {
        manifest,
        already_built,
        slow_engine_reason: slow_engine_reason.map(Into::into),
        notices: progress.notices(),
        elapsed: started.elapsed(),
    })
}

fn thread_pool(config: &Config) -> Result<rayon::ThreadPool> {
    let threads = config.threads.or(std::thread::available_parallelism().ok());
    let threads = threads.map_or(1, NonZeroUsize::get);
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().map_err(|error| {
        Error::usage(format!("cannot start {threads} threads: {error}"), "ask for fewer with -j")
    })
}

/// A configuration with all that it names loaded and checked.
struct Job<'a> {
    config: &'a Config,
    settings: &'a Settings,
    reader: Reader<'a>,
    tokenizer: Tokenizer,
    /// `None` if nothing needs tokens.
    tokenizer_info: Option<TokenizerInfo>,
    frame: Frame,
    layout: Layout,
    progress: &'a Progress,
}

impl<'a> Job<'a> {
    fn prepare(config: &'a Config, progress: &'a Progress) -> Result<Self> {
        let settings = &config.settings;
        let reader = Reader::new(&settings.reading, progress)?;
        let tokenizer = Tokenizer::load_with(&settings.tokenizer, settings.special_text)?;
        for setting in tokenizer.engine.ignored_settings() {
            progress.notice(format!("ignoring the {setting} that is saved in the tokenizer"));
        }
        let frame = tokenizer.frame(&settings.bos, &settings.eos, progress)?;
        let layout = settings.format.layout(settings.dtype, tokenizer.engine.max_id())?;
        let tokenizer_info = settings.needs_tokens().then(|| tokenizer.info(&frame));
        Ok(Self { config, settings, reader, tokenizer, tokenizer_info, frame, layout, progress })
    }

    fn run(&self, inputs: &Listing, folder: &Folder) -> Result<Manifest> {
        let Self { settings, progress, layout, .. } = *self;
        let width = self.tokenizer.engine.width();
        let writer = Writer { settings, width, layout, folder, progress };
        writer.check_names()?;

        let mut ledger = Ledger::new(settings, self.frame.tokens());
        let encoded = self.encode(inputs, &mut ledger);
        self.reader.report_passed_over();
        let [segments, val_segments] = encoded?;
        self.reader.report_idle_settings();
        let arrangement = arrange(&segments, &val_segments, settings, width.bytes());
        ledger.close(&arrangement, progress)?;

        let mut splits = vec![(Split::Train, &arrangement.train[..])];
        splits.extend(settings.has_val().then_some((Split::Val, &arrangement.val[..])));
        let (splits, mut side_files) = writer.write(&splits)?;
        side_files.push(folder.write(index::ORIGINS_PATH, &ledger.origins.bytes)?);
        if let Some(json) = self.tokenizer.json.as_ref().filter(|_| settings.format.is_tokenized())
        {
            side_files.push(folder.write(TOKENIZER_PATH, json.as_bytes())?);
        }
        if !ledger.skipped.is_empty() {
            side_files.push(folder.write(SKIPPED_PATH, &ledger.skipped)?);
        }
        Ok(Manifest {
            format_version: FORMAT_VERSION,
            format: settings.format,
            dtype: layout.dtype(),
            tokenizer: self.tokenizer_info.clone(),
            documents: ledger.documents,
            tokens: ledger.tokens,
            splits,
            side_files,
            settings: settings.without_credentials(),
            revisions: inputs.revisions.clone(),
        })
    }

    /// The segments of the training inputs up to any limit, and all of `--val-input`.
    fn encode(&self, inputs: &Listing, ledger: &mut Ledger) -> Result<[Vec<Segment>; 2]> {
        let input_bytes = inputs.all().map(Input::size).sum();
        self.progress.begin(Phase::Encoding, input_bytes);
        let encoder = SegmentEncoder::new(self, input_bytes);
        let mut encode = |inputs, limit| {
            ledger.resolve(schedule::encode(&self.reader, inputs, &encoder, limit), limit)
        };
        let Cleaning { max_documents, max_tokens, .. } = self.settings.cleaning;
        let [documents, tokens] =
            [max_documents, max_tokens].map(|limit| limit.unwrap_or(u64::MAX));
        Ok([
            encode(&inputs.train, Amount { documents, tokens })?,
            encode(&inputs.val, Amount::UNLIMITED)?,
        ])
    }
}
