//! Finds a tokenizer by the name that the user gave, and loads it.

mod added;
mod characters;
mod chat;
mod files;
mod frame;
mod held;
mod numbers;
mod older;
mod saved;
mod separator;
mod special;

use std::path::PathBuf;
use std::sync::Mutex;

use tokmill_encode::{Encoder, Source};

use crate::base::hash::Checksum;
use crate::base::progress::Progress;
use crate::job::files::TOKENIZER_PATHS;
use crate::job::manifest::{TokenInfo, TokenizerInfo};
use crate::job::{Settings, SpecialText, SpecialToken};
use crate::{Error, Result};
pub(crate) use characters::META_PATH;
use files::{Configuration, DeclaredToken, Files};
pub use held::HeldTokenizer;
pub(crate) use numbers::PREFIX as IDS_PREFIX;
pub(crate) use saved::SavedTokenizer;

/// The cache of each thread that calls [`Tokenizer::encode`].
const CACHE_BYTES: usize = 4 << 20;

/// Has letter case, runs of whitespace and rare characters, but nothing that NFC changes.
pub(crate) const USUAL_TEXT: &str = " Two  Spaces,\n\ta café and a ﬁn: 水 ";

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
    /// Those of `--special-token`, which loading it by its name does not give.
    pub(crate) given_special: Vec<SpecialToken>,
    revision: Option<String>,
    declared: Declared,
    config: Configuration,
    folder: Option<PathBuf>,
    idle_encoders: Mutex<Vec<Encoder>>,
}

struct Declared {
    bos: Option<DeclaredToken>,
    eos: Option<DeclaredToken>,
    pad: Option<DeclaredToken>,
}

/// A tokenizer, with the frame and the pad token that a dataset uses.
#[derive(Clone, Copy)]
pub(crate) struct Vocabulary<'a> {
    pub tokenizer: &'a Tokenizer,
    pub info: &'a TokenizerInfo,
}

impl Tokenizer {
    /// Loads `gpt2`, `cl100k_base`, `o200k_base` or `o200k_harmony`, which are built in; a tokenizer's
    /// file or its folder; or a Hugging Face Hub id, with an optional `@REVISION`.
    pub fn load(name: &str) -> Result<Self> {
        Self::load_with(name, None, SpecialText::Text)
    }

    /// Loads a tiktoken rank file with its split pattern, as [`Settings::pattern`] takes it.
    pub fn load_with_pattern(name: &str, pattern: &str) -> Result<Self> {
        Self::load_with(name, Some(pattern), SpecialText::Text)
    }

    pub(crate) fn load_with(
        name: &str,
        pattern: Option<&str>,
        special_text: SpecialText,
    ) -> Result<Self> {
        let files = Files::find(name, pattern)?;
        if pattern.is_some() && !matches!(files.source, Source::Ranks { .. }) {
            let message = format!("--pattern is for tiktoken's rank files, and {name} is none");
            return Err(Error::usage(message, "leave it out"));
        }
        Self::from_files(name, files, special_text)?.with_declared_tokens()
    }

    /// Loads the tokenizer of this name with all that `settings` say of it.
    pub(crate) fn for_settings(name: &str, settings: &Settings) -> Result<Self> {
        Self::load_with(name, settings.pattern.as_deref(), settings.special_text)?
            .with_special_tokens(&settings.special_token)
    }

    pub(crate) fn is_built_in(name: &str) -> bool {
        tokmill_encode::BUILT_IN.iter().any(|built_in| built_in.eq_ignore_ascii_case(name))
    }

    /// Loads the copy of a tokenizer's file that a dataset keeps.
    pub(crate) fn from_copy(name: &str, file: Vec<u8>, pattern: Option<&str>) -> Result<Self> {
        Self::from_copy_with(name, file, pattern, SpecialText::Text)
    }

    pub(crate) fn from_copy_with(
        name: &str,
        file: Vec<u8>,
        pattern: Option<&str>,
        special_text: SpecialText,
    ) -> Result<Self> {
        let source = files::source_of(file, pattern).ok_or_else(|| {
            Error::tokenizer(
                name,
                "the dataset's copy of it is damaged",
                "restore the dataset from a copy",
            )
        })?;
        Self::from_files(name, Files::of(source), special_text)
    }

    /// Loads the tokenizer's file again, with nothing that is declared beside it.
    pub(crate) fn with(&self, special_text: SpecialText) -> Result<Self> {
        Self::from_files(&self.name, Files::of(self.engine.source().clone()), special_text)
    }

    fn from_files(name: &str, files: Files, special_text: SpecialText) -> Result<Self> {
        tokmill_encode::instruction_set()
            .map_err(|problem| Error::usage(problem, "name one of those, or unset it"))?;
        let special_text = match special_text {
            SpecialText::Text => tokmill_encode::SpecialText::Text,
            SpecialText::Token => tokmill_encode::SpecialText::Token,
        };
        let Files { source, revision, config, folder } = files;
        let engine = tokmill_encode::Tokenizer::load(source, special_text).map_err(|error| match error {
            tokmill_encode::Error::Other(_) => {
                let hint = "give the file as its maker ships it, or the model's tokenizer.json";
                Error::tokenizer(name, format!("cannot be loaded: {error}"), hint)
            }
            _ => Error::usage(
                format!("tokenizer {name}: {error}"),
                "give --pattern the regular expression from its maker's code (pat_str), or one of gpt2, cl100k, \
                 o200k, llama3, qwen, tekken, nanochat",
            ),
        })?;
        let (own, token) = (engine.declared(), |key, own: Option<u32>| {
            config.token(key).or(own.map(DeclaredToken::Id))
        });
        let declared = Declared {
            bos: token("bos_token", own.bos),
            eos: token("eos_token", own.eos),
            pad: token("pad_token", own.pad),
        };
        let (name, idle_encoders) = (name.into(), Mutex::default());
        let given_special = Vec::new();
        Ok(Self { name, engine, given_special, revision, declared, config, folder, idle_encoders })
    }

    /// This tokenizer, running on the reference implementation's code.
    pub(crate) fn oracle(&self) -> Result<tokmill_encode::Tokenizer> {
        self.engine.oracle().map_err(|error| self.failed(error))
    }

    pub(crate) fn failed(&self, error: tokmill_encode::Error) -> Error {
        Error::tokenizer(&self.name, error, "use another tokenizer")
    }

    /// Where a dataset keeps its file, and the content, unless it is built in.
    pub(crate) fn copy(&self) -> Option<(&'static str, &[u8])> {
        let [json, ranks, tekken, model] = TOKENIZER_PATHS;
        Some(match self.engine.source() {
            Source::BuiltIn(_) => return None,
            Source::Json(file) => (json, file.as_bytes()),
            Source::Ranks { file, .. } => (ranks, file.as_bytes()),
            Source::Tekken(file) => (tekken, file.as_bytes()),
            Source::SentencePiece(file) => (model, file),
        })
    }

    fn pattern(&self) -> Option<&str> {
        if let Source::Ranks { pattern, .. } = self.engine.source() {
            pattern.as_deref()
        } else {
            None
        }
    }

    /// The highest id, plus one.
    pub fn vocab_size(&self) -> u64 {
        u64::from(self.engine.max_id()) + 1
    }

    /// The ids of `text`, with no BOS or EOS. A quoted special token is ordinary text.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let mut bytes = Vec::new();
        let encoded = self.with_encoder(|encoder| self.engine.encode(text, encoder, &mut bytes));
        encoded.map_err(|error| self.failed(error))?;
        Ok(self.engine.width().ids(&bytes).collect())
    }

    /// Lends `work` an encoder. This never waits for the lock, which a fork may have left held.
    pub(crate) fn with_encoder<T>(&self, work: impl FnOnce(&mut Encoder) -> T) -> T {
        let idle = self.idle_encoders.try_lock().ok().and_then(|mut idle| idle.pop());
        let mut encoder = idle.unwrap_or_else(|| Encoder::new(CACHE_BYTES));
        let outcome = work(&mut encoder);
        if let Ok(mut idle) = self.idle_encoders.try_lock() {
            idle.push(encoder);
        }
        outcome
    }

    /// The text of `ids`, special tokens included. Part of a character becomes U+FFFD.
    pub fn decode(&self, ids: &[u32]) -> Result<String> {
        let hint = "decode ids with the tokenizer that made them";
        self.engine.decode(ids).map_err(|error| Error::tokenizer(&self.name, error, hint))
    }

    /// Whether the ids of `text` decode to that very text.
    pub(crate) fn gives_back(&self, text: &str) -> bool {
        self.encode(text).and_then(|ids| self.decode(&ids)).is_ok_and(|decoded| decoded == text)
    }

    /// A hash of every token and its id.
    pub(crate) fn fingerprint(&self) -> String {
        let mut tokens = Vec::new();
        self.engine.for_each_token(|id, token| {
            tokens.extend([id, token.len() as u32].map(u32::to_le_bytes).as_flattened());
            tokens.extend(token.as_bytes());
        });
        Checksum::of(&tokens).hex()
    }

    /// Describes the tokenizer for a manifest, with the frame and pad that `settings` ask for.
    pub(crate) fn info(&self, settings: &Settings, progress: &Progress) -> Result<TokenizerInfo> {
        for setting in self.engine.ignored_settings() {
            progress.notice(format!("ignoring the {setting} that is saved in the tokenizer"));
        }
        let [before, after] = self.frame(settings, settings.has_only_chat())?;
        let named = settings.pad.as_ref().map(|text| self.named_id("--pad", text)).transpose()?;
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
            pattern: self.pattern().map(Into::into),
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
