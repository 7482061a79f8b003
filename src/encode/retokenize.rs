//! `convert --retokenize`: decodes each document, and encodes its text with another tokenizer.
//!
//! A dataset's index has the hash of each text as it was read, which proves that decoding has given
//! it back whole. Ids that came with no text are taken only from a tokenizer that keeps text as it is.

use super::decoded::DecodedHasher;
use super::tokenize::Encoders;
use crate::base::hash;
use crate::base::progress::Progress;
use crate::base::words::quoted;
use crate::io::memory::Claim;
use crate::job::manifest::TokenizerInfo;
use crate::job::{CHAR_NAME, Settings, SpecialText, TrainOn};
use crate::tokenizer::{IDS_PREFIX, USUAL_TEXT};
use crate::work::segment::Record;
use crate::{Dataset, Error, Result, Tokenizer};

const VIA_TEXT: &str = "build from the text itself; or write it as it decodes with tokmill convert -f jsonl, and build from that";
/// So many tokens tell how many the new tokenizer makes of each.
const SAMPLE_TOKENS: u64 = 1 << 20;

/// The tokenizer that the documents get.
pub(super) struct NewTokenizer {
    pub tokenizer: Tokenizer,
    pub info: TokenizerInfo,
    frame: [Vec<u32>; 2],
    /// Whether some ids came with no text, from a tokenizer that may have changed that slightly.
    pub gets_normalized_text: bool,
    old_round_trip: RoundTrip,
}

/// What decoding gives back of a text that a tokenizer has encoded.
#[derive(Clone, Copy, PartialEq)]
enum RoundTrip {
    /// It changes letter case or whitespace.
    Lossy,
    UsualText,
    /// Also what tokenizers are most apt to normalize or to lack.
    AllText,
}

impl RoundTrip {
    fn of(tokenizer: &Tokenizer) -> Self {
        let rare = ('\0'..'\u{800}').chain("▁\u{212b}\u{feff}🦀\u{40000}\u{100000}".chars());
        if !tokenizer.gives_back(USUAL_TEXT) {
            Self::Lossy
        } else if tokenizer.gives_back(&String::from_iter(rare)) {
            Self::AllText
        } else {
            Self::UsualText
        }
    }
}

impl NewTokenizer {
    /// Refuses inputs that have more than their text, or whose `old` tokenizer cannot give that back.
    pub fn load(
        name: &str,
        settings: &Settings,
        inputs: &[Dataset],
        old: &Tokenizer,
        progress: &Progress,
    ) -> Result<Self> {
        if !settings.format.is_tokenized() {
            let message =
                format!("--retokenize makes ids, but format {} holds text", settings.format);
            return Err(Error::usage(message, "leave it out, or give --format a format of tokens"));
        }
        if name.eq_ignore_ascii_case(CHAR_NAME) || name.starts_with(IDS_PREFIX) {
            return Err(Error::usage(format!("--retokenize cannot encode with {name}"), VIA_TEXT));
        }
        let old_round_trip = RoundTrip::of(old);
        inputs.iter().try_for_each(|input| check_input(input, (old, old_round_trip), settings))?;
        let tokenizer = Tokenizer::for_settings(name, settings)?;
        let frame = tokenizer.frame_for(settings, false, progress)?;
        let gets_normalized_text =
            inputs.iter().any(Dataset::has_bare_ids) && old_round_trip != RoundTrip::AllText;
        Ok(Self {
            info: tokenizer.info(settings, progress)?,
            tokenizer,
            frame,
            gets_normalized_text,
            old_round_trip,
        })
    }

    /// About how many tokens it makes for each that `input` has.
    pub fn growth(&self, input: &Dataset, old: &Tokenizer) -> Result<f64> {
        let Some(split) = input.splits().next() else { return Ok(1.0) };
        let ids = input.ids(split, 0..input.split(split)?.tokens.min(SAMPLE_TOKENS))?;
        let special = DecodedHasher::new(old);
        let texts = ids.split(|&id| special.is_special(id)).filter(|ids| !ids.is_empty());
        let (mut before, mut after) = (0, 0);
        let old_info = input.tokenizer_info()?;
        for text in texts {
            before += text.len() + old_info.before.len() + old_info.after.len();
            after += self.tokenizer.encode(&old.decode(text)?)?.len();
            after += self.frame[0].len() + self.frame[1].len();
        }
        Ok(after.max(1) as f64 / before.max(1) as f64)
    }
}

fn refusal(input: &Dataset, reason: impl std::fmt::Display, hint: &str) -> Error {
    Error::usage(format!("{} cannot be retokenized: {reason}", input.name()), hint)
}

fn check_input(
    input: &Dataset,
    (old, round_trip): (&Tokenizer, RoundTrip),
    settings: &Settings,
) -> Result<()> {
    let (manifest, name) = (input.manifest(), &old.name);
    let has_mask = manifest.tokens.masked > manifest.tokens.padding;
    let (reason, hint) = if name.starts_with(IDS_PREFIX) {
        ("its ids have no text".into(), "name their tokenizer with -t")
    } else if !manifest.conversations.is_empty() {
        (
            format!("it has conversations or prompts, whose marks and loss mask belong to {name}"),
            "build from the conversations themselves",
        )
    } else if has_mask && settings.reading.train_on != TrainOn::All {
        (
            "its loss mask would be lost".into(),
            "build from the text itself, or pass --train-on all to train on every token",
        )
    } else if input.has_bare_ids() && round_trip == RoundTrip::Lossy {
        (format!("{name} changes a text, so its ids do not decode to what was written"), VIA_TEXT)
    } else {
        return Ok(());
    };
    Err(refusal(input, reason, hint))
}

/// What all threads share while they retokenize.
pub(super) struct Retokenizer<'a> {
    new: &'a NewTokenizer,
    old: &'a Tokenizer,
    old_special: DecodedHasher,
    /// The old BOS, EOS and pad token, which other programs put around documents as they like.
    old_framing: Vec<u32>,
    special_text: SpecialText,
    pub encoders: Encoders<'a>,
}

/// A document as its dataset has it.
pub(super) struct OldDocument<'a> {
    pub input: &'a Dataset,
    /// Without its frame, in the width of the old tokenizer.
    pub ids: &'a [u8],
    /// Where the name of its file is among the dataset's origins.
    pub origin: u64,
    /// Whether its dataset's frame has an end that it does not.
    pub lacks_eos: bool,
    /// Whether its split ends with it.
    pub is_last: bool,
}

impl<'a> Retokenizer<'a> {
    pub fn new(
        new: &'a NewTokenizer,
        old: &'a Tokenizer,
        special_text: SpecialText,
        encoders: Encoders<'a>,
    ) -> Self {
        let old_special = DecodedHasher::new(old);
        let framing = old.declared_ends().into_iter().chain([old.declared_pad()]).flatten();
        let usual = old.frame(&Settings::default(), false).unwrap_or_default().concat();
        let old_framing = framing.chain(usual).filter(|&id| old_special.is_special(id)).collect();
        Self { new, old, old_special, old_framing, special_text, encoders }
    }

    /// Appends the document's new ids, and makes `record` describe those. `claim` is for this alone.
    pub fn encode(
        &self,
        document: &OldDocument,
        record: &mut Record,
        claim: &mut Claim,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let (text, is_cut) = self.text_of(document, record)?;
        let (engine, [before, after]) = (self.encoders.engine, &self.new.frame);
        let (after, start) = (if is_cut { &[][..] } else { after }, out.len());
        let name = document.input.name();
        engine.width().extend(before, out);
        self.encoders.encode(&text, &name, claim, out).map_err(|fault| fault.error)?;
        engine.width().extend(after, out);

        let dropped =
            engine.dropped_bytes(&text).map_err(|error| self.new.tokenizer.failed(error))?;
        record.tokens = ((out.len() - start) / engine.width().bytes()) as u64;
        record.frame_tokens = (before.len() + after.len()) as u32;
        record.text_bytes = text.len() as u64;
        record.has_special_text = engine.has_special_text(&text);
        record.dropped_bytes = dropped.try_into().unwrap_or(u32::MAX);
        if document.input.has_bare_ids() {
            record.hash = hash::of_text(&text);
        }
        Ok(())
    }

    /// Also returns whether the text lost its end when the dataset was made.
    fn text_of(&self, document: &OldDocument, record: &Record) -> Result<(String, bool)> {
        let OldDocument { input, ids, origin, lacks_eos, is_last } = *document;
        let refuse_with = |problem: &str, hint| {
            let place = format!("{}:{}", input.origin(origin)?, record.line);
            Err(refusal(input, format!("the document from {place} {problem}"), hint))
        };
        let refuse = |problem: &str| refuse_with(problem, VIA_TEXT);
        if record.offset > 0 {
            return refuse_with(
                "is cut into parts that no longer touch",
                "build from the text itself, or retokenize a dataset of it that has no rows",
            );
        }
        let all_ids = Vec::from_iter(self.old.engine.width().ids(ids));
        let is_proven = |text: &str| !input.has_bare_ids() && hash::of_text(text) == record.hash;
        // Bare ids and the sources of a mix have frames of their own, but a text may also quote one.
        let mut ids = self.unframed(&all_ids);
        if ids.len() < all_ids.len() && is_proven(&self.old.decode(&all_ids)?) {
            ids = &all_ids;
        }
        let mut text = self.old.decode(ids)?;
        let mut is_cut = false;
        if input.has_bare_ids() {
            let has_part_of_character =
                text.contains(char::REPLACEMENT_CHARACTER) && self.old.encode(&text)? != ids;
            is_cut = lacks_eos || (has_part_of_character && is_last);
            let whole = if is_cut { without_part_of_character(&text) } else { &text };
            if has_part_of_character && whole.contains(char::REPLACEMENT_CHARACTER) {
                return refuse("has ids that are only a part of a character");
            }
        } else if !is_proven(&text) {
            // With no EOS to miss, only a tokenizer that changes nothing shows that a text was cut.
            is_cut = match input.tokenizer_info()?.after.is_empty() {
                true => self.new.old_round_trip == RoundTrip::AllText,
                false => lacks_eos && self.new.old_round_trip != RoundTrip::Lossy,
            };
            if !is_cut {
                return refuse(&format!(
                    "is not as it was read, since {} has changed its text",
                    self.old.name
                ));
            }
        }
        if let Some(token) = self.lost_special_token(ids, &text) {
            return refuse(&format!(
                "has the special token {}, which would become text",
                quoted(&token)
            ));
        }
        if is_cut {
            text.truncate(without_part_of_character(&text).len());
        }
        Ok((text, is_cut))
    }

    fn unframed<'i>(&self, ids: &'i [u32]) -> &'i [u32] {
        let is_text = |id: &u32| !self.old_framing.contains(id);
        let end = ids.iter().rposition(is_text).map_or(0, |last| last + 1);
        &ids[ids.iter().position(is_text).unwrap_or(0)..end]
    }

    /// A special token among `ids` that their `text` would not get again.
    fn lost_special_token(&self, ids: &[u32], text: &str) -> Option<String> {
        if !self.old.engine.has_special_text(text) {
            return None;
        }
        let special = ids.iter().filter(|&&id| self.old_special.is_special(id));
        let stays = |token: &String| {
            self.special_text == SpecialText::Token
                && self.encoders.engine.special_tokens().contains(token)
        };
        // A special token of one character is also how that character is spelled.
        let mut tokens = special.filter_map(|&id| self.old.decode(&[id]).ok());
        tokens.find(|token| token.chars().count() > 1 && !stays(token))
    }
}

fn without_part_of_character(text: &str) -> &str {
    text.trim_end_matches(char::REPLACEMENT_CHARACTER)
}
