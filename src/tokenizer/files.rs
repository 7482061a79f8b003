//! Finds a tokenizer.json, and the BOS, EOS and pad token that the files beside it declare.

use std::path::Path;

use serde_json::Value;
use tokmill_encode::BUILT_IN;

use super::CHAR_NAME;
use crate::remote::hub;
use crate::store::read_if_present;
use crate::{Error, Result, Tokenizer};

const TOKENIZER_FILE: &str = "tokenizer.json";
/// In order of precedence.
const DECLARING_FILES: [&str; 3] =
    ["tokenizer_config.json", "special_tokens_map.json", "config.json"];

#[derive(Default)]
pub(super) struct Files {
    /// `None` for a built-in tokenizer.
    pub json: Option<String>,
    pub revision: Option<String>,
    pub declared: Declared,
}

#[derive(Default)]
pub(super) struct Declared {
    pub bos: Option<DeclaredToken>,
    pub eos: Option<DeclaredToken>,
    pub pad: Option<DeclaredToken>,
}

#[derive(Clone, Debug)]
pub(super) enum DeclaredToken {
    Text(String),
    Id(u32),
}

impl Files {
    pub fn find(name: &str) -> Result<Self> {
        let path = Path::new(name);
        if Tokenizer::is_built_in(name) {
            let token = Some(DeclaredToken::Text("<|endoftext|>".into()));
            Ok(Self {
                declared: Declared { bos: token.clone(), eos: token, pad: None },
                ..Self::default()
            })
        } else if name.eq_ignore_ascii_case(CHAR_NAME) {
            let hint = "give the .tokmill/tokenizer.json of a dataset that was built with it";
            Err(Error::tokenizer(name, "has no characters until a text is read", hint))
        } else if path.is_dir() {
            Self::read(name, &path.join(TOKENIZER_FILE))
        } else if path.exists() {
            Self::read(name, path)
        } else if let Some(repository) = hub::Model::parse(name) {
            let (folder, commit) = repository.fetch(TOKENIZER_FILE, &DECLARING_FILES)?;
            Ok(Self { revision: Some(commit), ..Self::read(name, &folder.join(TOKENIZER_FILE))? })
        } else {
            let hint = format!(
                "give {}, a tokenizer.json, its folder, or a hub id such as EleutherAI/pythia-70m",
                BUILT_IN.join(", ")
            );
            Err(Error::tokenizer(name, "is not built in, and no such file exists", hint))
        }
    }

    fn read(name: &str, path: &Path) -> Result<Self> {
        let convert =
            "save one with transformers: AutoTokenizer.from_pretrained(...).save_pretrained(...)";
        let json = read_text(name, path, convert)?
            .ok_or_else(|| Error::tokenizer(name, "has no tokenizer.json", convert))?;
        let mut declared = Declared::default();
        // A file under another name may lie beside the configuration of something else.
        if path.file_name().is_some_and(|file| file == TOKENIZER_FILE) {
            for file in DECLARING_FILES {
                declared.fill_from(name, &path.with_file_name(file))?;
            }
        }
        Ok(Self { json: Some(json), revision: None, declared })
    }
}

fn read_text(name: &str, path: &Path, hint: &str) -> Result<Option<String>> {
    let Some(bytes) = read_if_present(path)? else {
        return Ok(None);
    };
    let refuse = |what: &str, hint: &str| {
        Err(Error::tokenizer(name, format!("{} is {what}", path.display()), hint))
    };
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, ..) if text.starts_with("version https://git-lfs") => {
            refuse("a Git LFS pointer", "fetch the real file with git lfs pull")
        }
        (text, _, false) if text.trim_start().starts_with('{') => Ok(Some(text.into_owned())),
        _ => refuse("not a JSON object", hint),
    }
}

impl Declared {
    /// Takes from the file at `path` whatever is not declared yet.
    fn fill_from(&mut self, name: &str, path: &Path) -> Result<()> {
        if self.bos.is_some() && self.eos.is_some() && self.pad.is_some() {
            return Ok(());
        }
        let hint = "mend or remove that file";
        let Some(json) = read_text(name, path, hint)? else {
            return Ok(());
        };
        let config: Value = serde_json::from_str(&json).map_err(|error| {
            Error::tokenizer(name, format!("{}: {error}", path.display()), hint)
        })?;
        self.bos = self.bos.take().or_else(|| declared_in(&config, "bos_token"));
        self.eos = self.eos.take().or_else(|| declared_in(&config, "eos_token"));
        self.pad = self.pad.take().or_else(|| declared_in(&config, "pad_token"));
        Ok(())
    }
}

/// A token is declared by its text, alone or as `content`, or by its id, alone or first of a list.
fn declared_in(config: &Value, key: &str) -> Option<DeclaredToken> {
    let (token, id) = (&config[key], &config[format!("{key}_id")]);
    let text = token.as_str().or(token["content"].as_str()).filter(|text| !text.is_empty());
    let id = id.as_u64().or(id[0].as_u64()).and_then(|id| id.try_into().ok());
    text.map(|text| DeclaredToken::Text(text.into())).or(id.map(DeclaredToken::Id))
}
