//! The settings that decide which text a record gives, and so its hash.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Cleaning, InputFormat, LongChats, Reading, Settings};
use crate::Manifest;
use crate::base::hash::Checksum;
use crate::base::url::without_credentials;

/// Stands among the flags for what a chat template's file holds. An older dataset may not have it.
const TEMPLATE_CHECKSUM: &str = "the checksum of the chat template";
/// Stands among them for the tokenizer of bare ids that were retokenized, if it changes some texts.
const NORMALIZER: &str = "the tokenizer that has normalized its texts";

/// How the records of one source were made into texts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Rewriting {
    pub source: Option<String>,
    pub inputs: Vec<String>,
    /// By their flags. Those that leave a text as it is are left out.
    pub settings: BTreeMap<String, Value>,
}

impl Rewriting {
    /// `source` is the place of one in the recipe. `tokenizer` is a fingerprint.
    pub fn of(all: &Settings, source: Option<usize>, tokenizer: Option<&str>) -> Self {
        let own = source.map(|number| &all.sources[number]);
        let (inputs, reading, cleaning) = match own {
            Some(own) => (&own.inputs, &own.reading, &own.cleaning),
            None => (&all.inputs, &all.reading, &all.cleaning),
        };
        let [values, usual] = [(reading, cleaning), (&Reading::default(), &Cleaning::default())]
            .map(|(reading, cleaning)| values(all, reading, cleaning, tokenizer));
        let changed = values.into_iter().zip(usual).filter(|(own, usual)| own != usual);
        Self {
            source: own.map(|own| own.name.clone()),
            inputs: inputs.iter().map(|input| without_credentials(input)).collect(),
            settings: changed.map(|((flag, value), _)| (flag.into(), value)).collect(),
        }
    }

    /// `identity` changes when the chat template does, which it may under the same name.
    pub fn with_template(mut self, identity: Option<&str>) -> Self {
        let checksum = identity.map(|identity| json!(Checksum::of(identity.as_bytes()).hex()));
        self.settings.extend(checksum.map(|checksum| (TEMPLATE_CHECKSUM.into(), checksum)));
        self
    }

    pub fn with_normalizer(mut self, tokenizer: Option<&str>) -> Self {
        self.settings.extend(tokenizer.map(|name| (NORMALIZER.into(), json!(name))));
        self
    }

    /// Whether it has more than follows from a manifest's settings.
    pub fn needs_recording(&self) -> bool {
        self.has_template() || self.settings.contains_key(NORMALIZER)
    }

    fn has_template(&self) -> bool {
        self.settings.contains_key(TEMPLATE_CHECKSUM)
    }

    /// Whether both seem to be of one corpus, by their names or their inputs.
    pub fn is_related_to(&self, other: &Self) -> bool {
        let is_within = |one: &String, another: &String| {
            let folder = another.trim_start_matches("./").split(['*', '?']).next().unwrap_or("");
            !folder.is_empty()
                && std::path::Path::new(one.trim_start_matches("./")).starts_with(folder)
        };
        let shares = |one| {
            other.inputs.iter().any(|another| is_within(one, another) || is_within(another, one))
        };
        self.source == other.source || self.inputs.iter().any(shares)
    }

    /// A flag that has another value in `other`.
    pub fn difference<'a>(&'a self, other: &'a Self) -> Option<&'a str> {
        let knows_both = self.has_template() && other.has_template();
        let flags = self.settings.keys().chain(other.settings.keys());
        let mut flags = flags.filter(|&flag| knows_both || flag != TEMPLATE_CHECKSUM);
        flags.find(|&flag| self.settings.get(flag) != other.settings.get(flag)).map(String::as_str)
    }
}

fn values(
    all: &Settings,
    reading: &Reading,
    cleaning: &Cleaning,
    tokenizer: Option<&str>,
) -> [(&'static str, Value); 13] {
    let (is_chat, template) =
        (reading.is_chat(), reading.chat_template.as_ref().and_then(|path| path.file_name()));
    let trims = is_chat && all.long_chats == Some(LongChats::Trim);
    let text_field = json!(reading.text_field);
    [
        ("--clean", json!(cleaning.clean)),
        (
            "--filter",
            json!(Vec::from_iter(cleaning.filter.iter().filter(|filter| filter.removes_lines()))),
        ),
        ("--keep-cr", json!(reading.keep_cr)),
        ("--separator", json!(reading.separator)),
        (
            "--input-format",
            json!(reading.input_format.filter(|&format| format == InputFormat::Lines)),
        ),
        // One field may have another name in another copy of a corpus.
        ("--text-field", if text_field.is_array() { text_field } else { Value::Null }),
        ("--text-template", json!(reading.text_template)),
        ("--prompt-field", json!(reading.prompt_field)),
        ("--prompt-template", json!(reading.prompt_template)),
        ("--chat-template", json!(template.map(|name| name.to_string_lossy()))),
        ("--template-arg", json!(reading.template_arg)),
        // The tokenizer brings the template, and the row decides which turns are trimmed.
        ("--chat with tokenizer", json!(tokenizer.filter(|_| is_chat && template.is_none()))),
        ("--long-chats trim at", json!(all.context.or(all.seq_len).filter(|_| trims))),
    ]
}

impl Manifest {
    /// How its texts were made, also where that was in a dataset that it was made from.
    pub(crate) fn all_rewritings(&self) -> Vec<Rewriting> {
        if !self.rewritings.is_empty() {
            return self.rewritings.clone();
        }
        let tokenizer = self.tokenizer.as_ref().map(|info| info.fingerprint.as_str());
        let of_source = |source| Rewriting::of(&self.settings, source, tokenizer);
        match self.settings.sources.len() {
            0 => vec![of_source(None)],
            count => (0..count).map(Some).map(of_source).collect(),
        }
    }
}
