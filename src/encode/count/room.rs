//! Whether training fits in `--memory`, and what it would need.
//!
//! All distinct pre-tokens must be in memory to be merged, so nothing would be gained by spilling
//! their counts. A run is refused as soon as those that it has met are too many.

use std::sync::Arc;

use tokmill_encode::train::{Size, Tokens};

use crate::base::words::{counted, sized};
use crate::io::memory::Budget;
use crate::{Error, Result};

/// The memory for writing the vocabulary and loading it again: for each token, and for each of their
/// bytes. The rest is for GPT-2, the sample and the caches that encode it.
const WRITING_BYTES_PER_TOKEN: u64 = 400;
const WRITING_BYTES_PER_BYTE: u64 = 32;
const COMPARING_BYTES: u64 = 24 << 20;
/// The rest of an input may have a few more new words than its beginning.
const MARGIN: f64 = 1.1;
/// No language has pre-tokens that are so long on average.
const LONG_WORD_BYTES: u64 = 1000;

#[derive(Clone)]
pub(crate) struct Room {
    pub budget: Arc<Budget>,
    /// The bytes and the merges that are asked for.
    pub wanted_tokens: u64,
}

impl Room {
    fn needs(&self, size: Size) -> [u64; 2] {
        let merging = size.merging_bytes(self.wanted_tokens);
        let writing = WRITING_BYTES_PER_TOKEN * self.wanted_tokens;
        [size.counting_bytes(), merging.max(writing) + COMPARING_BYTES]
    }

    pub(super) fn holds_words(&self, size: Size) -> bool {
        size.can_be_merged() && self.budget.has_room_to_train(self.needs(size))
    }

    /// Refuses a vocabulary that no text would leave room for. Each merge takes a byte of some word.
    pub fn check_vocab_size(&self) -> Result<()> {
        let least = Size { words: 1, bytes: self.wanted_tokens - 255 };
        match self.holds_words(least) {
            true => Ok(()),
            false => {
                Err(self.budget.training_shortage("a vocabulary of this size", self.needs(least)))
            }
        }
    }

    /// The error for words of this size, which were met in a `share` of the input, if that is known.
    /// The threads may hold back so many more.
    pub(super) fn refuse_words(&self, size: Size, held_back: u64, share: Option<f64>) -> Error {
        let read = match share {
            Some(1.0..) => "the input".into(),
            Some(share) => format!("about {:.0}% of the input", (100.0 * share).ceil()),
            None => "the input so far".into(),
        };
        let what = format!(
            "{read} has {} or more ({}), and merging those",
            counted(size.words, "distinct pre-token"),
            sized(size.bytes)
        );
        let less_text = match size.bytes / size.words.max(1) > LONG_WORD_BYTES {
            true => {
                "train on less text with --max-bytes, or give a --pattern that makes shorter pre-tokens"
            }
            false => "train on less text with --max-bytes",
        };
        if !size.can_be_merged() {
            let message = format!("{what} is beyond tokmill's limit of 4G");
            return Error::Memory { message, hint: less_text.into() };
        }
        let times = MARGIN / share.map_or(1.0, |share| share.min(1.0));
        let projected = |now: u64| (now as f64 * times).min(1e15) as u64;
        // The words that threads hold back are mostly those of 15 bytes or fewer.
        let (words, bytes) = (size.words + held_back, size.bytes + 15 * held_back);
        let needs = self.needs(Size { words: projected(words), bytes: projected(bytes) });
        let mut error = self.budget.training_shortage(&what, needs);
        if let Error::Memory { hint, .. } = &mut error {
            let reach = match share {
                Some(1.0..) => "",
                Some(_) => ", which is enough even if new ones keep coming at this rate",
                None => " for the text so far, and more for the rest",
            };
            *hint = format!("{hint}{reach}; or {less_text}");
        }
        error
    }

    /// Refuses tokens that are too long to be written, as those of an endless run of one letter are.
    pub fn check_tokens(&self, tokens: &Tokens) -> Result<()> {
        let bytes = WRITING_BYTES_PER_TOKEN * self.wanted_tokens
            + WRITING_BYTES_PER_BYTE * tokens.total_bytes();
        let needs = [0, bytes + COMPARING_BYTES];
        if self.budget.has_room_to_train(needs) {
            return Ok(());
        }
        let longest = counted(tokens.longest_bytes(), "byte");
        let what = format!("a vocabulary with tokens of up to {longest}");
        let mut error = self.budget.training_shortage(&what, needs);
        if let Error::Memory { hint, .. } = &mut error {
            *hint = format!("pass --max-token-bytes 128 to learn no such tokens, or {hint}");
        }
        Err(error)
    }
}
