//! Finds a tokenizer by the name that the user gave, and loads it.

mod characters;
mod files;
mod frame;

use std::sync::Mutex;

use tokmill_encode::Encoder;

use crate::config::{Settings, SpecialText};
use crate::hash::Checksum;
use crate::manifest::{TokenInfo, TokenizerInfo};
use crate::progress::Progress;
use crate::{Error, Result};
pub(crate) use characters::{CHAR_NAME, META_PATH};
use files::{Declared, Files};

/// The cache of each thread that calls [`Tokenizer::encode`].
const CACHE_BYTES: usize = 4 << 20;

/// Turns text into ids and back, with exactly the ids of the reference tokenizer.
///
/// ```
/// let tokenizer = tokmill::Tokenizer::load("gpt2")?;
/// assert_eq!(tokenizer.encode("Hello world")?, [15496, 995]);
/// assert_eq!(tokenizer.decode(&[15496, 995])?, "Hello world");
/// # Ok::<(), tokmill::Error>(())
/// ```
pub struct Tokenizer {
    pub(crate) name: String,
    pub(crate) engine: tokmill_encode::Tokenizer,
    /// The content of its tokenizer.json, unless it is built in.
    pub(crate) json: Option<String>,
    revision: Option<String>,
    declared: Declared,
    idle_encoders: Mutex<Vec<Encoder>>,
}

impl Tokenizer {
    /// Loads `gpt2`, `cl100k_base` or `o200k_base`, which are built in; a tokenizer.json or its
    /// folder; or a Hugging Face Hub id, with an optional `@REVISION`.
    pub fn load(name: &str) -> Result<Self> {
        Self::load_with(name, SpecialText::Text)
    }

    pub(crate) fn load_with(name: &str, special_text: SpecialText) -> Result<Self> {
        Self::from_files(name, Files::find(name)?, special_text)
    }

    pub(crate) fn is_built_in(name: &str) -> bool {
        tokmill_encode::BUILT_IN.iter().any(|built_in| built_in.eq_ignore_ascii_case(name))
    }

    /// Loads the copy of a tokenizer.json that a dataset keeps.
    pub(crate) fn from_json(name: &str, json: String) -> Result<Self> {
        Self::from_files(name, Files { json: Some(json), ..Files::default() }, SpecialText::Text)
    }

    fn from_files(name: &str, files: Files, special_text: SpecialText) -> Result<Self> {
        let special_text = match special_text {
            SpecialText::Text => tokmill_encode::SpecialText::Text,
            SpecialText::Token => tokmill_encode::SpecialText::Token,
        };
        let Files { json, revision, declared } = files;
        let engine = match &json {
            Some(json) => tokmill_encode::Tokenizer::from_json(json, special_text),
            None => tokmill_encode::Tokenizer::built_in(&name.to_ascii_lowercase(), special_text),
        };
        let engine = engine.map_err(|error| {
            let hint = "give a tokenizer.json as the tokenizers library saves it";
            Error::tokenizer(name, format!("cannot be loaded: {error}"), hint)
        })?;
        let idle_encoders = Mutex::default();
        Ok(Self { name: name.into(), engine, json, revision, declared, idle_encoders })
    }

    /// The highest id, plus one.
    pub fn vocab_size(&self) -> u64 {
        u64::from(self.engine.max_id()) + 1
    }

    /// The ids of `text`, with no BOS or EOS. A quoted special token is ordinary text.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let idle = self.idle_encoders.lock().unwrap().pop();
        let mut encoder = idle.unwrap_or_else(|| Encoder::new(CACHE_BYTES));
        let mut bytes = Vec::new();
        let encoded = self.engine.encode(text, &mut encoder, &mut bytes);
        self.idle_encoders.lock().unwrap().push(encoder);
        encoded.map_err(|error| Error::tokenizer(&self.name, error, "use another tokenizer"))?;
        Ok(self.engine.width().ids(&bytes).collect())
    }

    /// The text of `ids`, special tokens included. Part of a character becomes U+FFFD.
    pub fn decode(&self, ids: &[u32]) -> Result<String> {
        let hint = "decode ids with the tokenizer that made them";
        self.engine.decode(ids).map_err(|error| Error::tokenizer(&self.name, error, hint))
    }

    /// A hash of every token and its id.
    pub(crate) fn fingerprint(&self) -> String {
        let mut tokens = Vec::new();
        self.engine.for_each_token(|id, token| {
            tokens.extend([id, token.len() as u32].map(u32::to_le_bytes).as_flattened());
            tokens.extend(token.as_bytes());
        });
        let mut fingerprint = Checksum::default();
        fingerprint.add(&tokens);
        fingerprint.hex()
    }

    /// With the frame and pad token that `settings` ask for.
    pub(crate) fn info(&self, settings: &Settings, progress: &Progress) -> Result<TokenizerInfo> {
        for setting in self.engine.ignored_settings() {
            progress.notice(format!("ignoring the {setting} that is saved in the tokenizer"));
        }
        let [before, after] = self.frame(&settings.bos, &settings.eos, progress)?;
        let named =
            settings.pad.as_ref().map(|text| self.named_id("--pad", text, progress)).transpose()?;
        Ok(self.info_with_frame(
            &before,
            &after,
            named.or(self.declared_pad()).or(after.last().copied()),
        ))
    }

    pub(crate) fn info_with_frame(
        &self,
        before: &[u32],
        after: &[u32],
        pad: Option<u32>,
    ) -> TokenizerInfo {
        let token = |&id| TokenInfo { id, text: self.text_of(id).unwrap_or_default() };
        TokenizerInfo {
            name: self.name.clone(),
            revision: self.revision.clone(),
            fingerprint: self.fingerprint(),
            pad,
            vocab_size: self.vocab_size(),
            bos: before.first().copied(),
            eos: after.last().copied(),
            before: before.iter().map(token).collect(),
            after: after.iter().map(token).collect(),
        }
    }
}

impl std::fmt::Debug for Tokenizer {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_struct("Tokenizer").field("name", &self.name).finish_non_exhaustive()
    }
}
