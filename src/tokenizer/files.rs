//! Finds a tokenizer's file, and the settings that lie beside it.

use std::path::{Path, PathBuf};

use serde_json::Value;
use tokmill_encode::{AddedToken, BUILT_IN, Source};

use super::chat::CHAT_FILES;
use super::older::{MERGES_FILE, OlderFiles, VOCAB_JSON, VOCAB_TXT};
use super::{HeldTokenizer, numbers};
use crate::base::url::{scheme, without_credentials};
use crate::io::remote::hub;
use crate::io::stored::read_if_present;
use crate::job::CHAR_NAME;
use crate::{Error, Result, Tokenizer};

/// What a folder's tokenizer may be called, in order of precedence.
const MAIN_FILES: [&str; 8] = [
    "tokenizer.json",
    "tekken.json",
    "tokenizer.model",
    "spiece.model",
    "sentencepiece.bpe.model",
    "qwen.tiktoken",
    VOCAB_JSON,
    VOCAB_TXT,
];
/// The files of a tokenizer's configuration, in order of precedence.
const CONFIG_FILES: [&str; 3] = ["tokenizer_config.json", "special_tokens_map.json", "config.json"];
pub(super) const ADDED_FILE: &str = "added_tokens.json";
const KINDS: &str =
    "a tokenizer.json, a tiktoken rank file, a SentencePiece model or a tekken.json";

pub(super) struct Files {
    pub source: Source,
    pub revision: Option<String>,
    pub config: Configuration,
    /// The folder in which the tokenizer's configuration lies.
    pub folder: Option<PathBuf>,
}

/// The content of each of the `CONFIG_FILES` that exists.
#[derive(Default)]
pub(super) struct Configuration(pub Vec<Value>);

#[derive(Clone, Debug)]
pub(super) enum DeclaredToken {
    Text(String),
    Id(u32),
}

impl Files {
    pub fn of(source: Source) -> Self {
        Self { source, revision: None, config: Configuration::default(), folder: None }
    }

    pub fn find(name: &str, pattern: Option<&str>) -> Result<Self> {
        let path = Path::new(name);
        if scheme(name).is_some() {
            // This comes first, since every later message and the manifest repeat the name.
            let hint = "download the file and give its path, or give a hub id such as EleutherAI/pythia-70m";
            Err(Error::tokenizer(&without_credentials(name), "cannot be read from a URL", hint))
        } else if Tokenizer::is_built_in(name) {
            Ok(Self::of(Source::BuiltIn(name.to_ascii_lowercase())))
        } else if name.eq_ignore_ascii_case(CHAR_NAME) {
            let hint = "give the .tokmill/tokenizer.json of a dataset that was built with it";
            Err(Error::tokenizer(name, "has no characters until a text is read", hint))
        } else if let Some(held) = HeldTokenizer::find(name) {
            let source = source_of(held.file.clone(), pattern);
            source.map(Self::of).ok_or_else(|| Error::tokenizer(name, "is empty", "give it tokens"))
        } else if name.starts_with(numbers::PREFIX) {
            numbers::source(name).map(Self::of)
        } else if path.is_dir() {
            let main = MAIN_FILES.iter().map(|file| path.join(file)).find(|file| file.exists());
            let none = format!("is a folder with none of {}", MAIN_FILES.join(", "));
            let main = main
                .ok_or_else(|| Error::tokenizer(name, none, format!("give the path of {KINDS}")))?;
            Self::read(name, &main, pattern)
        } else if path.exists() {
            Self::read(name, path, pattern)
        } else if let Some(repository) = hub::Model::parse(name, hub::Wanted::Tokenizer) {
            let beside = |main: &str| {
                let merges = if main == VOCAB_JSON { &[MERGES_FILE][..] } else { &[] };
                [&CONFIG_FILES, merges, &[ADDED_FILE], &CHAT_FILES].concat()
            };
            let (main, commit) = repository.fetch(&MAIN_FILES, beside)?;
            Ok(Self { revision: Some(commit), ..Self::read(name, &main, pattern)? })
        } else {
            let hint = format!(
                "give {}, a tokenizer's file or folder, or a hub id such as EleutherAI/pythia-70m",
                BUILT_IN.join(", ")
            );
            Err(Error::tokenizer(name, "is not built in, and no such file exists", hint))
        }
    }

    fn read(name: &str, path: &Path, pattern: Option<&str>) -> Result<Self> {
        let file = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        if file == MERGES_FILE {
            return Self::read(name, &path.with_file_name(VOCAB_JSON), pattern);
        }
        // A file under another name may lie beside the configuration of something else.
        let beside = CONFIG_FILES.iter().filter(|_| MAIN_FILES.contains(&&*file));
        let beside =
            beside.filter_map(|file| read_json(name, &path.with_file_name(file)).transpose());
        let config = Configuration(beside.collect::<Result<_>>()?);
        let text = |path: &Path| Ok::<_, Error>(decoded(&read_required(name, path)?));
        let older = || {
            let added = read_json(name, &path.with_file_name(ADDED_FILE))?;
            Ok::<_, Error>(OlderFiles { name, config: &config, added })
        };
        let source = match &*file {
            VOCAB_JSON => {
                let (merges, vocabulary) = (text(&path.with_file_name(MERGES_FILE))?, text(path)?);
                older()?.byte_level(&vocabulary, &merges)?
            }
            _ if file.ends_with(VOCAB_TXT) => {
                let lines = text(path)?;
                older()?.word_piece(&lines)?
            }
            _ => source_of(read_required(name, path)?, pattern).ok_or_else(|| {
                let hint =
                    format!("give {KINDS}; or a vocab.txt, or a vocab.json with its merges.txt");
                let message = format!("{} is not a tokenizer's file", path.display());
                Error::tokenizer(name, message, hint)
            })?,
        };
        let folder = path.parent().filter(|_| MAIN_FILES.contains(&&*file)).map(Into::into);
        Ok(Self { source, revision: None, config, folder })
    }
}

pub(super) fn source_of(file: Vec<u8>, pattern: Option<&str>) -> Option<Source> {
    if Source::is_sentencepiece(&file) {
        return Some(Source::SentencePiece(file));
    }
    Source::of_text(decoded(&file), pattern)
}

pub(super) fn decoded(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}

fn read_required(name: &str, path: &Path) -> Result<Vec<u8>> {
    let refuse =
        |what, hint| Err(Error::tokenizer(name, format!("{} is {what}", path.display()), hint));
    match read_if_present(path)? {
        None => refuse("missing", "vocab.json and merges.txt must lie side by side"),
        Some(bytes) if bytes.starts_with(b"version https://git-lfs") => {
            refuse("a Git LFS pointer", "fetch the real file with git lfs pull")
        }
        Some(bytes) => Ok(bytes),
    }
}

pub(super) fn read_json(name: &str, path: &Path) -> Result<Option<Value>> {
    let parsed = read_if_present(path)?.map(|bytes| serde_json::from_str(&decoded(&bytes)));
    parsed.transpose().map_err(|error| {
        Error::tokenizer(name, format!("{}: {error}", path.display()), "mend or remove that file")
    })
}

impl Configuration {
    pub fn get(&self, key: &str) -> &Value {
        self.0.iter().map(|file| &file[key]).find(|value| !value.is_null()).unwrap_or(&Value::Null)
    }

    /// The tokens that an added_tokens.json lists, with `None` for each entry that is malformed.
    pub fn listed_tokens(&self, file: &Option<Value>) -> impl Iterator<Item = Option<AddedToken>> {
        file.iter().filter_map(Value::as_object).flatten().map(|(text, id)| {
            let (id, special) = (id.as_u64()?.try_into().ok()?, self.names_special(text));
            let content = text.clone();
            Some(AddedToken { id, content, special, normalized: !special, ..AddedToken::default() })
        })
    }

    /// Whether the configuration names this text as a special token.
    fn names_special(&self, text: &str) -> bool {
        let has_role = ["bos_token", "eos_token", "pad_token"].iter().any(
            |key| matches!(self.token(key), Some(DeclaredToken::Text(declared)) if declared == text),
        );
        // transformers 5 has renamed the list.
        let lists = ["additional_special_tokens", "extra_special_tokens"].map(|key| self.get(key));
        let mut others = lists.into_iter().filter_map(Value::as_array).flatten();
        has_role || others.any(|token| token == text || token["content"] == text)
    }

    /// A token is declared by its text, alone or as `content`, or by its id, alone or first of a list.
    pub fn token(&self, key: &str) -> Option<DeclaredToken> {
        self.0.iter().find_map(|file| {
            let (token, id) = (&file[key], &file[format!("{key}_id")]);
            let text = token.as_str().or(token["content"].as_str()).filter(|text| !text.is_empty());
            let id = id.as_u64().or(id[0].as_u64()).and_then(|id| id.try_into().ok());
            text.map(|text| DeclaredToken::Text(text.into())).or(id.map(DeclaredToken::Id))
        })
    }
}
