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
use crate::job::{CHAR_NAME, Settings, TrainOn};
use crate::tokenizer::IDS_PREFIX;
use crate::work::segment::Record;
use crate::{Dataset, Error, Result, Tokenizer};

const VIA_TEXT: &str = "build from the text itself; or write it as it decodes with tokmill convert -f jsonl, and build from that";
/// Has letter case, runs of whitespace and rare characters, but nothing that NFC changes.
const PROBE: &str = " Two  Spaces,\n\ta café and a ﬁn: 水 ";
/// So many tokens tell how many the new tokenizer makes of each.
const SAMPLE_TOKENS: u64 = 1 << 20;

/// The tokenizer that the documents get.
pub(super) struct NewTokenizer {
    pub tokenizer: Tokenizer,
    pub info: TokenizerInfo,
    frame: [Vec<u32>; 2],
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
        inputs.iter().try_for_each(|input| check_input(input, old, settings))?;
        let tokenizer = Tokenizer::for_settings(name, settings)?;
        let frame = tokenizer.frame_for(settings, false, progress)?;
        Ok(Self { info: tokenizer.info(settings, progress)?, tokenizer, frame })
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

fn check_input(input: &Dataset, old: &Tokenizer, settings: &Settings) -> Result<()> {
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
    } else if input.has_bare_ids() && !old.gives_back(PROBE) {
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
    pub encoders: Encoders<'a>,
}

/// A document as its dataset has it.
pub(super) struct OldDocument<'a> {
    pub input: &'a Dataset,
    /// Without its frame, in the width of the old tokenizer.
    pub ids: &'a [u8],
    /// Where the name of its file is among the dataset's origins.
    pub origin: u64,
    /// Whether its split ends with it.
    pub is_last: bool,
}

impl<'a> Retokenizer<'a> {
    pub fn new(new: &'a NewTokenizer, old: &'a Tokenizer, encoders: Encoders<'a>) -> Self {
        Self { new, old, old_special: DecodedHasher::new(old), encoders }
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
        let OldDocument { input, ids, origin, is_last } = *document;
        let (width, manifest) = (self.old.engine.width(), input.manifest());
        let refuse = |problem: &str| {
            let place = format!("{}:{}", input.origin(origin)?, record.line);
            Err(refusal(input, format!("the document from {place} {problem}"), VIA_TEXT))
        };
        if record.offset > 0 {
            return refuse("is cut into parts that no longer touch");
        }
        let unframed = Vec::from_iter(width.ids(self.old_special.unframed(width, ids)));
        if input.has_bare_ids() {
            if let Some(&id) = unframed.iter().find(|&&id| self.old_special.is_special(id)) {
                let token = quoted(&self.old.decode(&[id])?);
                return refuse(&format!("has the special token {token}, which would become text"));
            }
            let text = self.old.decode(&unframed)?;
            let has_part_of_character =
                text.contains(char::REPLACEMENT_CHARACTER) && self.old.encode(&text)? != unframed;
            return match without_part_of_character(&text) {
                _ if !has_part_of_character => Ok((text, false)),
                whole if is_last && !whole.contains(char::REPLACEMENT_CHARACTER) => {
                    Ok((whole.into(), true))
                }
                _ => refuse("has ids that are only a part of a character"),
            };
        }
        let text = self.old.decode(&Vec::from_iter(width.ids(ids)))?;
        if hash::of_text(&text) == record.hash {
            return Ok((text, false));
        }
        // The sources of a mix may each have a frame of their own.
        let inner = self.old.decode(&unframed)?;
        if hash::of_text(&inner) == record.hash {
            Ok((inner, false))
        } else if is_last && manifest.tokens.cut > 0 && self.old.gives_back(PROBE) {
            Ok((without_part_of_character(&text).into(), true))
        } else if manifest.documents.divided > 0 {
            refuse("is cut into parts that no longer touch")
        } else {
            refuse(&format!("is not as it was read, since {} has changed its text", self.old.name))
        }
    }
}

fn without_part_of_character(text: &str) -> &str {
    text.trim_end_matches(char::REPLACEMENT_CHARACTER)
}
