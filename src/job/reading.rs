//! The table of the settings that say how inputs become documents.

use std::path::PathBuf;

use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};

use super::{FieldNames, InputFormat, OnError, Quoting, TEXT_FIELD, TrainOn};
use crate::base::options::options;

#[cfg(feature = "cli")]
use crate::base::options::{flags::flag_value, values};
use crate::{Error, Result};

options! {
    /// How inputs become documents. Each source of a mix has its own.
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    #[serde(default, rename_all = "kebab-case")]
    #[non_exhaustive]
    pub struct Reading {
        /// Read only these files of folders and archives, such as '*.py'; repeatable
        ///
        /// A glob matches at any depth and in any letter case. A file of unknown kind that it names is
        /// read as plain text.
        pub include: Vec<String> => [Reading, "GLOB"],
        /// Leave out these files or folders of folders and archives; repeatable
        pub exclude: Vec<String> => [Reading, "GLOB"],
        /// How inputs hold their documents [default: by extension; jsonl for a pipe]
        ///
        /// jsonl is a JSON object a line, text is a document a file, and lines is a document a line.
        pub input_format: Option<InputFormat> => [Reading, "FORMAT"],
        /// The field or column that holds the text; repeatable [default: text]
        ///
        /// Several fields are joined by a line break, and empty ones are left out. A list of strings is
        /// joined in the same way. Dots reach into nested records, and through a list of records, each
        /// of which is then a document.
        pub text_field: FieldNames = TEXT_FIELD.into() => [Reading, "FIELD"],
        /// Make the text from a record's fields with Jinja, as in '{{title}}\n\n{{body}}'
        ///
        /// Write \n for a line break, \t for a tab and \\ for a backslash. A field whose name is no
        /// single word is record["Its name"].
        pub text_template: Option<String>
            => [Reading, "JINJA", conflicts_with("text_field"), allow_hyphen_values(true)],
        /// Whether quotes enclose the cells of CSV and TSV, or are part of the text [default: auto]
        ///
        /// auto takes them as csv does with commas and semicolons. With tabs and bars it stops at a row
        /// that could be read either way.
        pub quoting: Quoting => [Reading, "HOW"],
        /// Keep records for which this holds, such as 'score>=3' or 'language in en,de'; repeatable
        ///
        /// It compares a field with a number, a time, true, false or a string by ==, !=, <, <=, > or >=.
        /// With in or not in, it takes several values.
        /// A list equals a value that it holds. A record with no value there is dropped, and counted apart.
        pub r#where: Vec<String> => [Cleaning, "CONDITION"],
        /// Divide plain text into documents at this text
        ///
        /// In a flag, write \n for a line break, \t for a tab and \\ for a backslash.
        pub separator: Option<String>
            => [Reading, "TEXT", value_parser(values::unescaped), allow_hyphen_values(true)],
        /// Keep carriage returns in plain text, where CRLF and CR otherwise read as LF
        pub keep_cr: bool => [Reading],
        /// The encoding, such as windows-1252 [default: UTF-8, or what a byte-order mark says]
        pub encoding: Option<String> => [Reading, "LABEL"],
        /// What a bad record or damaged file does [default: fail]
        ///
        /// skip counts each one in the manifest and lists it in .tokmill/skipped.jsonl.
        pub on_error: OnError => [Reading, "ACTION"],
        /// Keep empty and null texts, which are otherwise dropped and counted
        ///
        /// --keep-empty=false overrides a preset.
        pub keep_empty: bool => [Reading, "BOOL", action(clap::ArgAction::Set), num_args(0..=1),
            value_parser(clap::value_parser!(bool)), require_equals(true),
            default_missing_value("true"), hide_possible_values(true)],
        /// Write a loss mask that leaves out padding and each record's no_loss_ranges
        pub loss_mask: bool => [Rows],
        /// A field whose text is masked, and goes before the text; with --chat, the user's turn; repeatable
        pub prompt_field: Option<FieldNames> => [Reading, "FIELD"],
        /// Make the prompt from a record's fields with Jinja, as in 'Question: {{question}}\n'
        pub prompt_template: Option<String>
            => [Reading, "JINJA", conflicts_with("prompt_field"), allow_hyphen_values(true)],
        /// Read conversations, and train on their replies
        ///
        /// It reads the shapes of OpenAI, ShareGPT, Alpaca and TRL, renders them with the tokenizer's chat
        /// template, and writes a loss mask. A row never cuts a conversation.
        pub chat: bool => [Reading],
        /// Like --chat, with the Jinja template in this file or the tokenizer's template of this name
        pub chat_template: Option<PathBuf> => [Reading, "FILE"],
        /// A variable for the chat template, such as enable_thinking=false; repeatable
        ///
        /// The value is JSON, or else a string. A record's chat_template_kwargs overrides it.
        pub template_arg: Vec<String> => [Reading, "NAME=VALUE"],
        /// Which tokens of conversations and prompts are trained on [default: replies]
        ///
        /// all needs no loss mask, and so suits trainers that read none.
        pub train_on: TrainOn => [Rows, "WHAT"],
        /// Stop at a longer record than this [default: 1G]
        pub max_document_bytes: u64 = 1 << 30 => [Reading, "SIZE", value_parser(values::size)],
    }
}

#[cfg(feature = "cli")]
flag_value!(FieldNames, [String], |arg| arg.action(clap::ArgAction::Append), FieldNames::from);

impl Reading {
    pub(crate) fn is_chat(&self) -> bool {
        self.chat || self.chat_template.is_some()
    }

    pub(crate) fn has_prompt(&self) -> bool {
        self.prompt_field.is_some() || self.prompt_template.is_some()
    }

    /// Whether it gives conversations or prompts of which only a part is trained on.
    pub(crate) fn masks_prompts(&self) -> bool {
        (self.is_chat() || self.has_prompt()) && self.train_on != TrainOn::All
    }

    /// Whether no row may cut its documents: a reply is of no use without its prompt.
    pub(crate) fn keeps_documents_whole(&self) -> bool {
        self.is_chat() || self.masks_prompts()
    }

    /// Whether the user has said where the text is.
    pub(crate) fn names_text(&self) -> bool {
        *self.text_field != [TEXT_FIELD] || self.text_template.is_some()
    }
}

impl Reading {
    pub(crate) fn text_encoding(&self) -> Result<&'static Encoding> {
        let Some(label) = &self.encoding else {
            return Ok(encoding_rs::UTF_8);
        };
        // Python's names for the same encodings.
        let dashed = label.to_ascii_lowercase().replace('_', "-");
        let alias = match dashed.as_str() {
            "utf-8-sig" => "utf-8".into(),
            "cp932" => "shift_jis".into(),
            "cp936" => "gbk".into(),
            "cp949" => "euc-kr".into(),
            "cp950" => "big5".into(),
            "mac-roman" => "macintosh".into(),
            "utf-16-le" | "utf-16-be" => dashed.replace("16-", "16"),
            _ => dashed.replace('-', ""),
        };
        let mut labels = [label, &dashed, &alias].into_iter();
        labels.find_map(|label| Encoding::for_label_no_replacement(label.as_bytes())).ok_or_else(|| {
            Error::usage(
                format!("--encoding {label:?} is not a known label"),
                "use one such as utf-8, utf-16le, latin1, windows-1252, shift_jis, gbk or euc-kr",
            )
        })
    }
}
