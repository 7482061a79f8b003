//! Trains a tokenizer: reads the texts as a build does, counts their pre-tokens, merges those, and
//! writes the folder.

mod folder;
mod read;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use tokmill_encode::train::{Merger, TokenizerFile, Tokens, WordCounts};

use self::folder::TokenizerFolder;
use self::read::Counted;
use crate::base::parallel;
use crate::base::progress::{Phase, Progress};
use crate::base::words::{counted, grouped};
use crate::job::manifest::DocumentCounts;
use crate::job::{SpecialToken, TrainingConfig};
use crate::{Error, Result, Tokenizer};

/// What [`train_tokenizer`] did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TrainedTokenizer {
    /// How many entries the vocabulary has, with the bytes and the special tokens.
    pub vocab_size: u64,
    /// The special tokens, in the order of their ids.
    pub special_tokens: Vec<SpecialToken>,
    /// How many documents it was trained on.
    pub documents: u64,
    /// How many of those `crop` or `max_bytes` has shortened.
    pub cropped: u64,
    /// The records that were left out, by reason.
    pub dropped: BTreeMap<String, u64>,
    /// The bytes of text that it was trained on.
    pub text_bytes: u64,
    /// How many distinct pre-tokens that text has.
    pub distinct_pretokens: u64,
    /// The size of the sample of that text on which bytes per token are measured.
    pub sample_bytes: u64,
    /// The bytes of the sample for each token of the new tokenizer.
    pub bytes_per_token: f64,
    /// The same for GPT-2's.
    pub gpt2_bytes_per_token: f64,
    /// Why the tokenizer will not encode on the fast path, if it will not.
    pub slow_engine_reason: Option<String>,
    /// What the user should know, such as files that were passed over.
    pub notices: Vec<String>,
    /// How long it took.
    pub elapsed: Duration,
}

/// Trains a vocabulary of byte-level BPE, and writes it as a tokenizer.json with its configuration.
///
/// The merges are those that the trainer of `tokenizers` 0.23 finds. On an error the output folder
/// keeps whatever tokenizer it had.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let output = folder.path().to_str().unwrap();
/// let config = tokmill::TrainingConfig::new(["samples/stories.jsonl"], output, 512);
/// let trained = tokmill::train_tokenizer(&config)?;
/// assert!(trained.bytes_per_token > 1.5);
///
/// let tokenizer = tokmill::Tokenizer::load(output)?;
/// assert_eq!(tokenizer.decode(&tokenizer.encode("Once upon a time")?)?, "Once upon a time");
/// # Ok::<(), tokmill::Error>(())
/// ```
pub fn train_tokenizer(config: &TrainingConfig) -> Result<TrainedTokenizer> {
    run(config, &Progress::default())
}

pub(crate) fn run(config: &TrainingConfig, progress: &Progress) -> Result<TrainedTokenizer> {
    let (started, reading) = (Instant::now(), config.for_reading()?);
    let (pattern, special) = (config.checked_pattern()?, config.numbered_special_tokens()?);
    let folder = TokenizerFolder::open(&reading)?;
    let Counted { words, sample, documents, skipped_lines, room } =
        read::count(config, &reading, &pattern, &special, &folder, progress)?;
    let distinct_pretokens = words.size().words;

    let special_texts = special.iter().map(|(_, text)| text.as_str());
    let bytes = Tokens::new(special_texts, config.max_token_bytes.unwrap_or(u64::MAX));
    let (tokens, gpt2_bytes_per_token) = parallel::in_pool(room.budget.threads().min(2), || {
        let (tokens, of_gpt2) = rayon::join(
            || merge(words, bytes, room.wanted_tokens as usize, progress),
            || bytes_per_token(&Tokenizer::load("gpt2")?, &sample),
        );
        Ok((tokens?, of_gpt2?))
    })?;
    refuse_too_few(config, &documents, (tokens.count() + special.len()) as u64)?;
    room.check_tokens(&tokens)?;

    let bos = config.bos.as_deref();
    let json = TokenizerFile { tokens: &tokens, pattern: &pattern, special: &special, bos }.json();
    let staged = folder.stage(config, json, &skipped_lines)?;
    let bytes_per_token = bytes_per_token(&staged, &sample)?;
    progress.interrupt.check()?;
    folder.publish()?;
    let numbered = |(id, text)| SpecialToken { text, id: Some(id) };
    Ok(TrainedTokenizer {
        vocab_size: config.vocab_size,
        special_tokens: special.into_iter().map(numbered).collect(),
        documents: documents.written,
        cropped: documents.trimmed,
        dropped: documents.dropped,
        text_bytes: documents.text_bytes,
        distinct_pretokens,
        sample_bytes: bytes_of(&sample),
        bytes_per_token,
        gpt2_bytes_per_token,
        slow_engine_reason: staged.engine.slow_reason().map(Into::into),
        notices: progress.notices(),
        elapsed: started.elapsed(),
    })
}

/// Adds to `bytes` until there are `wanted` tokens, or no pair is left.
fn merge(words: WordCounts, bytes: Tokens, wanted: usize, progress: &Progress) -> Result<Tokens> {
    progress.begin(Phase::Merging, Some((wanted - bytes.count()) as u64));
    let mut merger = Merger::new(words, bytes, wanted);
    while merger.merge_next() {
        progress.interrupt.check()?;
        progress.advance(1);
    }
    Ok(merger.into_tokens())
}

fn refuse_too_few(config: &TrainingConfig, documents: &DocumentCounts, entries: u64) -> Result<()> {
    if entries == config.vocab_size {
        return Ok(());
    }
    let limits = [
        ("--crop", config.crop.is_some() && documents.trimmed > 0),
        ("--max-bytes", config.max_bytes == Some(documents.text_bytes)),
        ("--max-documents", config.cleaning.max_documents == Some(documents.written)),
        ("--max-token-bytes", config.max_token_bytes.is_some()),
    ];
    let met = limits.into_iter().filter(|&(_, is_met)| is_met);
    let raise = String::from_iter(met.map(|(flag, _)| format!("raise {flag}, ")));
    Err(Error::Empty {
        message: format!(
            "there is too little text for {}: in {}, no pair is left to merge after {}",
            counted(config.vocab_size, "token"),
            counted(documents.text_bytes, "byte"),
            grouped(entries)
        ),
        hint: format!("{raise}give more text, or pass --vocab-size {entries} or less"),
    })
}

fn bytes_of(sample: &[String]) -> u64 {
    sample.iter().map(|text| text.len() as u64).sum()
}

fn bytes_per_token(tokenizer: &Tokenizer, sample: &[String]) -> Result<f64> {
    let counts = sample.iter().map(|text| tokenizer.encode(text).map(|ids| ids.len()));
    Ok(bytes_of(sample) as f64 / counts.sum::<Result<usize>>()? as f64)
}
