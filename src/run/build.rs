//! From text to a dataset.

use super::encode::SegmentEncoder;
use super::ledger::Ledger;
use super::output::Content;
use super::prefix::Amount;
use super::rerun::Identity;
use super::{Job, Summary, Vocabulary, characters, schedule};
use crate::config::{Cleaning, Config};
use crate::progress::{Phase, Progress};
use crate::segment::Segment;
use crate::source::{Input, Listing, Reader};
use crate::store::Folder;
use crate::{Result, Tokenizer};

pub(super) fn build(config: &Config, progress: &Progress) -> Result<Summary> {
    let settings = &config.settings;
    settings.check()?;
    let job = Job { config, settings, has_val: settings.has_val(), keeps_rows: false, progress };
    let reader = Reader::new(&settings.reading, progress)?;
    // The characters of `-t char` are known only once all is read.
    let tokenizer = (!settings.has_char_tokenizer())
        .then(|| Tokenizer::load_with(&settings.tokenizer, settings.special_text))
        .transpose()?;
    let info =
        tokenizer.as_ref().map(|tokenizer| tokenizer.info(settings, progress)).transpose()?;
    let vocabulary = tokenizer
        .as_ref()
        .zip(info.as_ref())
        .map(|(tokenizer, info)| Vocabulary { tokenizer, info });
    let target = info.as_ref().map(|info| job.target(info)).transpose()?.flatten();

    let mut folder = Folder::lock(&config.output, config.overwrite)?;
    let inputs = reader.list(settings, &config.output)?;
    folder.protect(inputs.all().filter_map(Input::path))?;
    let identity = Identity {
        vocabulary: vocabulary.filter(|_| settings.needs_tokens()),
        files: inputs
            .all()
            .map(|input| (input.name().into(), input.size(), input.version.clone()))
            .collect(),
        revisions: inputs.revisions.clone(),
    };
    let summary = job.publish(folder, &identity, |folder| {
        job.check_names(target, folder)?;
        let encoder =
            SegmentEncoder::new(settings, &reader, vocabulary, inputs.all().map(Input::size).sum());
        let (mut ledger, width) = (Ledger::new(settings), encoder.width);
        let encoded = job.encode(&reader, &inputs, encoder, &mut ledger);
        reader.report_passed_over();
        let mut segments = encoded?;
        reader.report_idle_settings();
        if let Some(vocabulary) = vocabulary {
            return job.write(Content { segments, ledger, vocabulary, width }, folder);
        }
        ledger.refuse_no_documents()?;
        let tokenizer = characters::renumber(&mut segments, settings)?;
        let vocabulary =
            Vocabulary { tokenizer: &tokenizer, info: &tokenizer.info(settings, progress)? };
        job.write(Content { segments, ledger, vocabulary, width }, folder)
    })?;
    let slow_engine_reason =
        identity.vocabulary.and_then(|used| used.tokenizer.engine.reference_reason());
    Ok(Summary { slow_engine_reason: slow_engine_reason.map(Into::into), ..summary })
}

impl Job<'_> {
    /// The segments of the training inputs up to any limit, and all of `--val-input`.
    fn encode(
        &self,
        reader: &Reader,
        inputs: &Listing,
        encoder: SegmentEncoder,
        ledger: &mut Ledger,
    ) -> Result<[Vec<Segment>; 2]> {
        self.progress.begin(Phase::Encoding, inputs.all().map(Input::size).sum());
        let mut encode = |inputs, limit| {
            ledger.resolve(schedule::encode(reader, inputs, &encoder, limit), limit)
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
