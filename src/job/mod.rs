//! What to build, and how: the options, their checks and presets, and the manifest that records them.

mod check;
mod choices;
mod derived;
mod field_names;
pub(crate) mod files;
mod format;
pub mod manifest;
mod outline;
mod preset;
mod reading;
mod rewriting;
mod settings;
mod source;
mod special_token;
mod trainer;
mod training;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

pub use choices::{
    Dedup, Dtype, InputFormat, LongChats, OnError, Pack, Quoting, Shuffle, SpecialText, SplitBy,
    Tail, TrainOn,
};
pub use field_names::FieldNames;
pub use format::Format;
pub(crate) use outline::{Amount, Earlier, IndexFile, InputGroup, Job, Outline, RecordedText};
pub use preset::Preset;
pub use reading::Reading;
pub(crate) use rewriting::Rewriting;
pub use settings::{FrameToken, Settings, Val};
pub use source::Source;
pub use special_token::SpecialToken;
pub use trainer::Trainer;
pub use training::TrainingConfig;

pub use crate::filter::clean::Clean;
pub use crate::filter::{Cleaning, QualityFilter};

use crate::base::options::options;
#[cfg(feature = "cli")]
use crate::base::options::values;
use crate::io::feed::Feed;
use crate::io::memory::{Budget, Process};

/// The field that holds a record's text, unless another is named.
pub(crate) const TEXT_FIELD: &str = "text";

/// The name of the tokenizer that has a token for each character of the input.
pub(crate) const CHAR_NAME: &str = "char";

options! {
    /// A whole job. Only `settings` decides the bytes that are written.
    #[derive(Clone, Debug)]
    #[non_exhaustive]
    pub struct Config {
        /// What the dataset holds.
        pub settings: Settings => nested,
        /// The folder to write to, or a URL that begins with s3://, gs://, az:// or abfss://
        pub output: PathBuf => [None, "FOLDER", short('o'), required(true)],
        /// Threads to use; the output is the same for any number [default: all cores]
        pub threads: Option<NonZeroUsize> => [Running, "N", short('j')],
        /// The most memory to use, such as 8G [default: half of the machine's or container's]
        ///
        /// The output is the same for any size. What a calling program holds already does not count.
        pub memory: Option<u64> => [Running, "SIZE", value_parser(values::size)],
        /// Where unfinished work is kept [default: in the output folder; for a URL, the current one]
        pub work_dir: Option<PathBuf> => [Running, "FOLDER"],
        /// Replace a dataset that is already in the folder
        pub overwrite: bool => [Running],
        pub(crate) feeds: Vec<Arc<Feed>>,
        /// Whether the texts are read to train a tokenizer, and for no dataset.
        pub(crate) trains_tokenizer: bool,
    }
}

impl Config {
    /// A job with the default settings.
    pub fn new(
        inputs: impl IntoIterator<Item = impl Into<String>>,
        output: impl Into<PathBuf>,
    ) -> Self {
        let inputs = inputs.into_iter().map(Into::into).collect();
        Self {
            settings: Settings { inputs, ..Settings::default() },
            output: output.into(),
            ..Self::default()
        }
    }

    /// Divides the memory that is left, once `process` has taken what it has.
    pub(crate) fn budget(&self, process: &mut Process) -> crate::Result<Arc<Budget>> {
        match self.trains_tokenizer {
            true => Budget::for_training(self.memory, self.threads, process),
            false => Budget::new(self.memory, self.threads, process),
        }
    }

    /// A job for [`convert`](crate::convert) that keeps the inputs' order, splits and rows. The
    /// tokenizer is empty, and needs a name only for inputs with no manifest.
    pub fn for_convert(
        inputs: impl IntoIterator<Item = impl Into<String>>,
        output: impl Into<PathBuf>,
    ) -> Self {
        let mut config = Self::new(inputs, output);
        (config.settings.tokenizer, config.settings.shuffle) = (String::new(), Shuffle::None);
        config
    }
}
