//! Where a build's documents come from, and how each kind is read.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::chat::Chat;
use super::compatible::{Framing, check_framings, common_tokenizer};
use super::decoded::DecodedHasher;
use crate::base::progress::Progress;
use crate::filter::{Filters, Model};
use crate::input::Reader;
use crate::io::paths::is_pattern;
use crate::job::files::SIDE_FOLDER;
use crate::job::{Amount, Cleaning, Reading, Settings, Source, TrainOn};
use crate::{Dataset, Error, Result, Split, Tokenizer};

/// The models of `--classifier`, by their names. Sources that name the same one share it.
pub(crate) type Classifiers = BTreeMap<String, Arc<Model>>;

/// A source; or the inputs of a job that has none, and those of `--val-input`.
pub(crate) struct PreparedSource<'a> {
    pub reading: &'a Reading,
    pub cleaning: &'a Cleaning,
    pub filters: Filters,
    pub reader: Reader<'a>,
    pub chat: Option<Chat>,
    /// The ids before each document, and those after.
    pub frame: [Vec<u32>; 2],
    /// Its inputs, if they are tokenized.
    pub datasets: Vec<Dataset>,
    /// It has one if its texts are compared with documents that came as ids.
    pub hasher: Option<DecodedHasher>,
}

impl<'a> PreparedSource<'a> {
    pub fn new(
        reading: &'a Reading,
        cleaning: &'a Cleaning,
        classifiers: &Classifiers,
        progress: &'a Progress,
    ) -> Result<Self> {
        let (reader, (chat, frame, datasets, hasher)) =
            (Reader::new(reading, progress)?, Default::default());
        Ok(Self {
            reading,
            cleaning,
            filters: cleaning
                .filters(cleaning.classifier.as_ref().map(|name| classifiers[name].clone()))?,
            reader,
            chat,
            frame,
            datasets,
            hasher,
        })
    }

    /// Opens its inputs, if they are datasets.
    pub fn of_source(
        source: &'a Source,
        classifiers: &Classifiers,
        progress: &'a Progress,
    ) -> Result<Self> {
        let mut prepared = Self::new(&source.reading, &source.cleaning, classifiers, progress)?;
        let tokenized = source.inputs.iter().filter(|input| is_tokenized(input));
        prepared.datasets = tokenized
            .map(|input| Dataset::open(input).map(Dataset::watched))
            .collect::<Result<_>>()?;
        let Cleaning { max_documents, max_tokens, .. } = source.cleaning;
        let (message, hint) = match prepared.datasets.len() {
            0 => return Ok(prepared),
            count if count < source.inputs.len() => {
                ("has both tokenized datasets and text", "make them two sources")
            }
            _ if source.cleaning
                != Cleaning { max_documents, max_tokens, ..Cleaning::default() }
                || !source.reading.r#where.is_empty() =>
            {
                (
                    "is tokenized, and cannot be cleaned or filtered",
                    "give those keys to the sources of text alone",
                )
            }
            _ => return Ok(prepared),
        };
        Err(Error::usage(message, hint))
    }

    /// Gives `source` the masks that its datasets have.
    pub fn describe(&self, source: &mut Source) {
        let all = || self.datasets.iter().map(|dataset| &dataset.manifest().settings);
        if !self.datasets.is_empty() {
            let Reading { loss_mask, train_on, .. } = source.reading;
            let loss_mask =
                loss_mask || (train_on != TrainOn::All && all().any(Settings::has_mask));
            source.reading = Reading { loss_mask, train_on, ..Reading::default() };
        }
    }

    pub fn has_conversations(&self) -> bool {
        self.datasets.iter().any(|dataset| !dataset.manifest().conversations.is_empty())
    }

    /// Loads what depends on the tokenizer.
    pub fn prepare(
        &mut self,
        tokenizer: Option<&Tokenizer>,
        settings: &Settings,
        progress: &Progress,
    ) -> Result<()> {
        let Some(tokenizer) = tokenizer else {
            let hint = "give -t the .tokmill/tokenizer.json of the dataset";
            let error = Error::usage("-t char cannot be mixed with tokenized datasets", hint);
            return if self.datasets.is_empty() { Ok(()) } else { Err(error) };
        };
        let has_parts = |dataset: &&Dataset| dataset.manifest().documents.divided > 0;
        for name in self.datasets.iter().filter(has_parts).map(Dataset::name) {
            progress.notice(format!(
                "{name} has documents that were cut; parts that lie apart stay so"
            ));
        }
        if !self.datasets.is_empty() {
            return common_tokenizer(&Vec::from_iter(&self.datasets), Some(tokenizer), progress)
                .map(drop);
        }
        let is_chat = self.reading.is_chat();
        self.chat = is_chat
            .then(|| Chat::load(self.reading, tokenizer, settings.special_text))
            .transpose()?;
        self.frame = tokenizer.frame_for(settings, is_chat, progress)?;
        match self
            .chat
            .as_ref()
            .zip(settings.trainer)
            .filter(|_| settings.separates_conversations())
        {
            Some((chat, trainer)) => {
                chat.check_separator(&tokenizer.decode(&self.frame[1])?, trainer)
            }
            None => Ok(()),
        }
    }

    /// Those of its datasets that have this split, each with the offset of its origins among theirs.
    pub fn datasets_with(&self, split: Split) -> impl Iterator<Item = (&Dataset, u64)> {
        with_first_origins(&self.datasets).filter(move |(dataset, _)| dataset.split(split).is_ok())
    }

    pub fn limit(&self) -> Amount {
        let Cleaning { max_documents, max_tokens, .. } = *self.cleaning;
        let [documents, tokens] = [max_documents, max_tokens].map(|most| most.unwrap_or(u64::MAX));
        Amount { documents, tokens }
    }
}

/// Each dataset, with where its origins begin once those of all are copied one after the other.
pub(super) fn with_first_origins(datasets: &[Dataset]) -> impl Iterator<Item = (&Dataset, u64)> {
    datasets.iter().scan(0, |end, dataset| {
        Some((dataset, std::mem::replace(end, *end + dataset.origins_bytes())))
    })
}

/// Makes sure that the documents of all sources can be compared, and can stand side by side.
pub(crate) fn agree(
    sources: &mut [PreparedSource],
    tokenizer: &Tokenizer,
    settings: &Settings,
) -> Result<()> {
    let datasets = || sources.iter().flat_map(|source| &source.datasets);
    let of_texts = sources.iter().map(|PreparedSource { frame: [before, after], .. }| Framing {
        name: "the text".into(),
        has_before: !before.is_empty(),
        has_after: !after.is_empty(),
    });
    check_framings(datasets().map(Framing::of).chain(of_texts), settings)?;
    if datasets().any(Dataset::has_bare_ids) {
        for prepared in sources {
            prepared.hasher = Some(DecodedHasher::new(tokenizer));
        }
    }
    Ok(())
}

/// A dataset of text is read as any folder is. One that is damaged is named when it is opened.
fn is_tokenized(input: &str) -> bool {
    let (path, in_bucket) = (Path::new(input), crate::base::url::is_in_bucket(input));
    match (in_bucket && !is_pattern(input) || path.join(SIDE_FOLDER).is_dir())
        .then(|| crate::job::files::read_manifest(path))
    {
        Some(Ok(Some(manifest))) => manifest.format.is_tokenized(),
        Some(Err(_)) => !in_bucket,
        _ => false,
    }
}
