//! The options of `train-tokenizer`, and their checks.

use std::collections::{BTreeMap, HashSet};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use tokmill_encode::train::{MAX_VOCAB_SIZE, Tokens, TrainingPattern};

use super::{Cleaning, Config, Format, Reading, Settings, SpecialToken, TrainOn};
use crate::base::options::options;
#[cfg(feature = "cli")]
use crate::base::options::values;
use crate::base::url::scheme;
use crate::base::words::{counted, grouped, quoted};
use crate::io::feed::Feed;
use crate::{Error, Result};

/// nanochat's special tokens after its BOS, in the order of their ids.
const NANOCHAT_TOKENS: [&str; 8] = [
    "<|user_start|>",
    "<|user_end|>",
    "<|assistant_start|>",
    "<|assistant_end|>",
    "<|python_start|>",
    "<|python_end|>",
    "<|output_start|>",
    "<|output_end|>",
];

options! {
    /// A job for [`train_tokenizer`](crate::train_tokenizer).
    #[derive(Clone, Debug)]
    #[non_exhaustive]
    pub struct TrainingConfig {
        /// Files, folders, globs, URLs, @FILE for a list of them, or - for standard input, as for build
        pub inputs: Vec<String> => [None, "INPUT", long(None), required(true)],
        /// The folder to write tokenizer.json and tokenizer_config.json to
        pub output: PathBuf => [None, "FOLDER", short('o'), required(true)],
        /// How many entries the vocabulary has, with the 256 bytes and the special tokens
        pub vocab_size: u64 => [None, "N", required_unless_present("preset")],
        /// How the inputs are read. Nothing that is about masks or chat templates may be set.
        pub reading: Reading => nested,
        /// How texts are changed, and which are kept. Nothing that counts tokens may be set.
        pub cleaning: Cleaning => nested,
        /// Train on only the first so many characters of each document
        pub crop: Option<u64> => [Cleaning, "COUNT"],
        /// Train on only the first so much text, such as 2G
        pub max_bytes: Option<u64> => [Cleaning, "SIZE", value_parser(values::size)],
        /// How text is split before it is merged [default: gpt2]
        ///
        /// One of gpt2, cl100k, o200k, llama3, qwen, tekken and nanochat, or a regular expression as the
        /// tokenizers library reads it.
        pub pattern: String = "gpt2".into() => [Tokenizing, "REGEX"],
        /// A special token, with its id if that is not to be among the last; repeatable
        pub special_token: Vec<SpecialToken> => [Tokenizing, "TEXT[=ID]"],
        /// The special token that goes before each document [default: none]
        pub bos: Option<String> => [Tokenizing, "TOKEN"],
        /// The special token that goes after each document, or none [default: <|endoftext|>]
        pub eos: Option<String> = Some("<|endoftext|>".into()) => [Tokenizing, "TOKEN"],
        /// The special token to pad with [default: none]
        pub pad: Option<String> => [Tokenizing, "TOKEN"],
        /// Learn no token that is longer than this
        pub max_token_bytes: Option<u64> => [Tokenizing, "N"],
        /// Threads to use; the vocabulary is the same for any number [default: all cores]
        pub threads: Option<NonZeroUsize> => [Running, "N", short('j')],
        /// The most memory to use, such as 8G [default: half of the machine's or container's]
        ///
        /// The vocabulary is the same for any that is enough for the distinct pre-tokens.
        pub memory: Option<u64> => [Running, "SIZE", value_parser(values::size)],
        /// Where temporary files are kept [default: in the output folder]
        pub work_dir: Option<PathBuf> => [Running, "FOLDER"],
        /// Replace a tokenizer that is already in the folder
        pub overwrite: bool => [Running],
        pub(crate) feeds: Vec<Arc<Feed>>,
    }
}

impl TrainingConfig {
    /// A job with GPT-2's pattern, and `<|endoftext|>` as the last of `vocab_size` entries.
    pub fn new(
        inputs: impl IntoIterator<Item = impl Into<String>>,
        output: impl Into<PathBuf>,
        vocab_size: u64,
    ) -> Self {
        let inputs = inputs.into_iter().map(Into::into).collect();
        Self { inputs, output: output.into(), vocab_size, ..Self::default() }
    }

    /// Sets the size, pattern, special tokens and amounts of text that nanochat's own trainer uses.
    pub fn set_for_nanochat(&mut self) {
        (self.vocab_size, self.pattern) = (32_768, "nanochat".into());
        (self.bos, self.eos) = (Some("<|bos|>".into()), None);
        self.special_token =
            NANOCHAT_TOKENS.map(|text| SpecialToken { text: text.into(), id: None }).into();
        (self.crop, self.max_bytes) = (Some(10_000), Some(2_000_000_000));
    }

    /// The job that reads the texts, once the options are checked.
    pub(crate) fn for_reading(&self) -> Result<Config> {
        self.check()?;
        let Self { inputs, output, reading, cleaning, threads, memory, work_dir, feeds, .. } =
            self.clone();
        let reading = Reading { train_on: TrainOn::All, ..reading };
        // The log keeps a text of this format as its bytes.
        let format = Format::Jsonl;
        let settings = Settings { inputs, reading, cleaning, format, ..Settings::default() };
        let (overwrite, trains_tokenizer) = (self.overwrite, true);
        let config = Config {
            settings,
            output,
            threads,
            memory,
            work_dir,
            overwrite,
            feeds,
            trains_tokenizer,
        };
        config.check().map(|()| config)
    }

    fn check(&self) -> Result<()> {
        let Self { reading, cleaning, .. } = self;
        let (message, hint) = if cleaning.counts_tokens() {
            (
                "--min-tokens and --max-tokens need a tokenizer, which is yet to be trained",
                "use --min-words or --max-bytes",
            )
        } else if reading.loss_mask
            || reading.train_on != TrainOn::default()
            || reading.chat_template.is_some()
            || !reading.template_arg.is_empty()
        {
            (
                "a vocabulary is trained with no loss mask or chat template",
                "leave those settings out",
            )
        } else if [self.crop, self.max_bytes, cleaning.max_documents].contains(&Some(0)) {
            (
                "a limit of 0 leaves no text to train on",
                "raise --crop, --max-bytes or --max-documents, or leave it out",
            )
        } else if self.max_token_bytes.is_some_and(|most| most < 2) {
            ("--max-token-bytes leaves nothing to merge", "make it at least 2, or leave it out")
        } else if scheme(&self.output.to_string_lossy()).is_some() || self.output.as_os_str() == "-"
        {
            ("a tokenizer is written only to a local folder", "name one, as in -o vocabulary")
        } else {
            return Ok(());
        };
        Err(Error::usage(message, hint))
    }

    pub(crate) fn checked_pattern(&self) -> Result<TrainingPattern> {
        TrainingPattern::new(&self.pattern).map_err(|error| {
            let problem = match error {
                tokmill_encode::Error::BadPattern(problem) => problem,
                other => other.to_string(),
            };
            Error::usage(
                format!("--pattern {} {problem}", quoted(&self.pattern)),
                "give one of gpt2, cl100k, o200k, llama3, qwen, tekken and nanochat, or a regular \
                 expression for the tokenizers library",
            )
        })
    }

    /// The id and text of each special token, in the order of the ids. Those that were given no id
    /// take the highest free ones: first any BOS, EOS and pad token that is not listed, then the list.
    pub(crate) fn numbered_special_tokens(&self) -> Result<Vec<(u32, String)>> {
        let mut all = Vec::<SpecialToken>::new();
        for text in [&self.bos, &self.eos, &self.pad].into_iter().flatten() {
            if !all.iter().chain(&self.special_token).any(|token| token.text == *text) {
                all.push(SpecialToken { text: text.clone(), id: None });
            }
        }
        all.extend_from_slice(&self.special_token);
        self.check_size(all.len() as u64)?;
        let (mut by_id, mut texts) = (BTreeMap::new(), HashSet::new());
        for SpecialToken { text, id } in &all {
            let (problem, hint) = match *id {
                _ if text.is_empty() || Tokens::is_spelling_of_byte(text) => {
                    ("is empty, or is the token of a byte".into(), "use a text such as <|pad|>")
                }
                _ if Tokens::is_misread(text) => (
                    "has only characters that tokenizer.json uses to spell bytes, so it would decode as other text".into(),
                    "spell it in ASCII",
                ),
                _ if !texts.insert(text) => ("is named twice".into(), "name it once"),
                Some(id) if u64::from(id) >= self.vocab_size => {
                    (format!("has id {id}, which is not below --vocab-size"), "give it a lower id")
                }
                Some(id) => match by_id.insert(id, text.clone()) {
                    Some(other) => (format!("has the id of {}", quoted(&other)), "give it another"),
                    None => continue,
                },
                None => continue,
            };
            return Err(Error::usage(
                format!("the special token {} {problem}", quoted(text)),
                hint,
            ));
        }
        let mut ids = (0..self.vocab_size as u32).rev();
        for token in all.into_iter().rev().filter(|token| token.id.is_none()) {
            let id = ids.find(|id| !by_id.contains_key(id)).expect("the size has been checked");
            by_id.insert(id, token.text);
        }
        Ok(by_id.into_iter().collect())
    }

    fn check_size(&self, special_tokens: u64) -> Result<()> {
        let least = 256 + special_tokens;
        if (least..=MAX_VOCAB_SIZE).contains(&self.vocab_size) {
            return Ok(());
        }
        Err(Error::usage(
            format!("--vocab-size must be from {} to {}", grouped(least), grouped(MAX_VOCAB_SIZE)),
            format!(
                "give a size such as 32768, which includes the 256 bytes and {}",
                counted(special_tokens, "special token")
            ),
        ))
    }
}
