//! The flags of `build`.

use std::path::PathBuf;

use super::cluster::args::EngineArgs;
use super::output_args::{OutputArgs, Request};
use super::recipe::Recipe;
use super::values::{Step, choice, count, replace, set, size, step, unescaped};
use crate::job::{InputFormat, OnError, Preset, Quoting, SpecialText, TEXT_FIELD};
use crate::{Config, Result};

#[derive(Clone, clap::Args)]
pub(crate) struct BuildArgs {
    /// Files, folders, globs, URLs, @FILE for a list of them, or - for standard input
    ///
    /// JSON Lines, JSON, Parquet, Arrow, CSV, TSV, WET or plain text; plain, gzip, zstd, xz or bzip2; also
    /// in tar and zip archives. A URL begins with https://, s3://, gs://, az:// or hf://datasets/.
    /// Inputs are read in the given order, and in byte order of their paths within a folder or glob.
    #[arg(required_unless_present = "recipe", value_name = "INPUT")]
    inputs: Vec<String>,
    /// A TOML file with flags as its keys, and any sources to mix
    ///
    /// Flags here override it. Each [[source]] has inputs, its own keys for reading and cleaning, and a weight or epochs.
    /// Paths are relative to the file. See docs/mixes.md.
    #[arg(long, value_name = "FILE")]
    recipe: Option<PathBuf>,
    /// The trainer to write for, or a well-known script whose job to do
    ///
    /// A trainer's preset picks the format, columns and rows that it needs, and the summary shows how
    /// to load the result there; see docs/trainers.md. A script's preset is a set of ordinary flags,
    /// which docs/presets.md lists.
    #[arg(long, value_name = "NAME", value_parser = choice::<Preset>(), ignore_case = true)]
    preset: Option<Preset>,

    /// Read only these files of folders and archives, such as '*.py'; repeatable
    ///
    /// A glob matches at any depth and in any letter case. A file of unknown kind that it names is
    /// read as plain text.
    #[arg(long, value_name = "GLOB", help_heading = "Reading")]
    include: Vec<String>,
    /// Leave out these files or folders of folders and archives; repeatable
    #[arg(long, value_name = "GLOB", help_heading = "Reading")]
    exclude: Vec<String>,
    /// How inputs hold their documents [default: by extension; jsonl for a pipe]
    ///
    /// jsonl is a JSON object a line, text is a document a file, and lines is a document a line.
    #[arg(long, value_name = "FORMAT", value_parser = choice::<InputFormat>(), ignore_case = true, help_heading = "Reading")]
    input_format: Option<InputFormat>,
    /// The field or column that holds the text; repeatable [default: text]
    ///
    /// Several fields are joined by a line break, and empty ones are left out. A list of strings is
    /// joined in the same way. Dots reach into nested records, and through a list of records, each
    /// of which is then a document.
    #[arg(long, value_name = "FIELD", help_heading = "Reading")]
    text_field: Vec<String>,
    /// Make the text from a record's fields with Jinja, as in '{{title}}\n\n{{body}}'
    ///
    /// Write \n for a line break, \t for a tab and \\ for a backslash. A field whose name is no
    /// single word is record["Its name"].
    #[arg(
        long,
        value_name = "JINJA",
        conflicts_with = "text_field",
        allow_hyphen_values = true,
        help_heading = "Reading"
    )]
    text_template: Option<String>,
    /// Whether quotes enclose the cells of CSV and TSV, or are part of the text [default: auto]
    ///
    /// auto takes them as csv does with commas and semicolons. With tabs and bars it stops at a row
    /// that could be read either way.
    #[arg(long, value_name = "HOW", value_parser = choice::<Quoting>(), ignore_case = true, help_heading = "Reading")]
    quoting: Option<Quoting>,
    /// Divide plain text into documents at this text
    ///
    /// Write \n for a line break, \t for a tab and \\ for a backslash.
    #[arg(long, value_name = "TEXT", value_parser = unescaped, allow_hyphen_values = true, help_heading = "Reading")]
    separator: Option<String>,
    /// Keep carriage returns in plain text, where CRLF and CR otherwise read as LF
    #[arg(long, help_heading = "Reading")]
    keep_cr: bool,
    /// The encoding, such as windows-1252 [default: UTF-8, or what a byte-order mark says]
    #[arg(long, value_name = "LABEL", help_heading = "Reading")]
    encoding: Option<String>,
    /// What a bad record or damaged file does [default: fail]
    ///
    /// skip counts each one in the manifest and lists it in .tokmill/skipped.jsonl.
    #[arg(long, value_name = "ACTION", value_parser = choice::<OnError>(), ignore_case = true, help_heading = "Reading")]
    on_error: Option<OnError>,
    /// Keep empty and null texts, which are otherwise dropped and counted
    ///
    /// --keep-empty=false overrides a preset.
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", hide_possible_values = true, help_heading = "Reading")]
    keep_empty: Option<bool>,
    /// Stop at a longer record than this [default: 1G]
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = "Reading")]
    max_document_bytes: Option<u64>,

    /// Read conversations, and train on their replies
    ///
    /// It reads the shapes of OpenAI, ShareGPT, Alpaca and TRL, renders them with the tokenizer's chat
    /// template, and writes a loss mask. A row never cuts a conversation.
    #[arg(long, help_heading = "Reading")]
    chat: bool,
    /// The same with the Jinja template in this file, or with the tokenizer's template of this name
    #[arg(long, value_name = "FILE", help_heading = "Reading")]
    chat_template: Option<PathBuf>,
    /// A variable for the chat template, such as enable_thinking=false; repeatable
    ///
    /// The value is JSON, or else a string. A record's chat_template_kwargs overrides it.
    #[arg(long, value_name = "NAME=VALUE", help_heading = "Reading")]
    template_arg: Vec<String>,
    /// A field whose text is masked, and goes before the text; with --chat, the user's turn; repeatable
    #[arg(long, value_name = "FIELD", help_heading = "Reading")]
    prompt_field: Vec<String>,
    /// Make that prompt from a record's fields with Jinja, as in 'Question: {{question}}\n'
    #[arg(
        long,
        value_name = "JINJA",
        conflicts_with = "prompt_field",
        allow_hyphen_values = true,
        help_heading = "Reading"
    )]
    prompt_template: Option<String>,

    /// Keep records for which this holds, such as 'score>=3' or 'language==en'; repeatable
    ///
    /// It compares a field with a number, a time, true, false or a string by ==, !=, <, <=, > or >=.
    /// A list equals a value that it holds. A record with no value there is dropped, and counted apart.
    #[arg(long, value_name = "CONDITION", help_heading = "Cleaning and filters")]
    r#where: Vec<String>,
    /// Change each text by these steps, in order and with commas between [default: none]
    ///
    /// trim strips both ends, blank-lines reduces three or more line feeds to two, whitespace makes
    /// each run of it one space, and lowercase is as in Python.
    #[arg(long, value_name = "STEPS", value_parser = step(), value_delimiter = ',', ignore_case = true, help_heading = "Cleaning and filters")]
    clean: Vec<Step>,
    /// Keep documents of at least so many words, after cleaning
    #[arg(long, value_name = "COUNT", value_parser = count, help_heading = "Cleaning and filters")]
    min_words: Option<u64>,
    /// Keep documents of at least so many tokens, after cleaning and without BOS and EOS
    #[arg(long, value_name = "COUNT", value_parser = count, help_heading = "Cleaning and filters")]
    min_tokens: Option<u64>,
    /// Stop reading after so many documents that pass the filters
    #[arg(long, value_name = "COUNT", value_parser = count, help_heading = "Cleaning and filters")]
    max_documents: Option<u64>,
    /// Stop reading before the document that would pass so many tokens, with BOS and EOS
    #[arg(long, value_name = "COUNT", value_parser = count, help_heading = "Cleaning and filters")]
    max_tokens: Option<u64>,

    /// The training tokens that a recipe's weights share out [default: the most that repeats nothing]
    #[arg(long, value_name = "COUNT", value_parser = count, help_heading = "Mixing")]
    total_tokens: Option<u64>,

    /// A built-in name, a tokenizer's file or folder, or a hub id [default: gpt2]
    ///
    /// gpt2, cl100k_base and o200k_base are built in, and char has a token for each character of the input. A file is a
    /// tokenizer.json, a tiktoken rank file, a SentencePiece model, a tekken.json, a vocab.txt, or a
    /// vocab.json beside its merges.txt. A hub id such as EleutherAI/pythia-70m may end in @REVISION.
    #[arg(short, long, value_name = "NAME", help_heading = "Tokenizing")]
    tokenizer: Option<String>,
    /// How a rank file that tokmill does not know splits text
    ///
    /// A regular expression, or one of gpt2, cl100k, o200k, llama3, qwen and tekken.
    #[arg(long, value_name = "REGEX", help_heading = "Tokenizing")]
    pattern: Option<String>,
    /// What goes before each document: auto, none, declared, or a token's text [default: auto]
    ///
    /// auto adds what the model's makers put there.
    #[arg(long, value_name = "TOKEN", help_heading = "Tokenizing")]
    bos: Option<String>,
    /// What goes after each document: auto, none, declared, or a token's text [default: auto]
    ///
    /// auto adds what the model's makers put between documents. For a chat model, that is not the
    /// declared EOS, which ends a turn.
    #[arg(long, value_name = "TOKEN", help_heading = "Tokenizing")]
    eos: Option<String>,
    /// What a special token that a document quotes becomes [default: text]
    #[arg(long, value_name = "AS", value_parser = choice::<SpecialText>(), ignore_case = true, help_heading = "Tokenizing")]
    special_text: Option<SpecialText>,

    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    engine: EngineArgs,
    /// The flags that keywords have set to false or to an empty list, which a recipe cannot set again.
    #[arg(skip)]
    pub(super) turned_off: Vec<String>,
}

impl BuildArgs {
    /// The defaults, overridden by any preset, then by any recipe, and then by each flag.
    pub fn into_request(self) -> Result<Request> {
        let over = |recipe: Option<Self>| {
            let mut request = Request::new(Config::new([""; 0], ""));
            let preset = self.preset.or(recipe.as_ref().and_then(|recipe| recipe.preset));
            preset.inspect(|preset| preset.apply(&mut request.config.settings));
            recipe.into_iter().chain([self.clone()]).for_each(|layer| layer.apply(&mut request));
            request
        };
        let Some(Recipe { keys, sources }) =
            self.recipe.as_deref().map(|path| Recipe::read(path, &self.turned_off)).transpose()?
        else {
            return Ok(over(None));
        };
        let mut request = over(Some(keys));
        for (mut source, keys) in sources {
            let settings = over(Some(keys)).config.settings;
            (source.reading, source.cleaning) = (settings.reading, settings.cleaning);
            request.config.settings.sources.push(source);
        }
        Ok(request)
    }

    fn apply(self, request: &mut Request) {
        let config = &mut request.config;
        let reading = &mut config.settings.reading;
        replace(&mut reading.include, self.include);
        replace(&mut reading.exclude, self.exclude);
        replace(&mut reading.r#where, self.r#where);
        set(&mut reading.input_format, self.input_format);
        // A field takes the place of a recipe's template, and a template that of its field.
        if !self.text_field.is_empty() {
            (reading.text_field, reading.text_template) = (self.text_field.into(), None);
        } else if self.text_template.is_some() {
            (reading.text_field, reading.text_template) = (TEXT_FIELD.into(), self.text_template);
        }
        if !self.prompt_field.is_empty() || self.prompt_template.is_some() {
            let fields = (!self.prompt_field.is_empty()).then(|| self.prompt_field.into());
            (reading.prompt_field, reading.prompt_template) = (fields, self.prompt_template);
        }
        set(&mut reading.quoting, self.quoting);
        set(&mut reading.separator, self.separator);
        set(&mut reading.encoding, self.encoding);
        set(&mut reading.on_error, self.on_error);
        set(&mut reading.max_document_bytes, self.max_document_bytes);
        reading.keep_cr |= self.keep_cr;
        set(&mut reading.keep_empty, self.keep_empty);
        reading.chat |= self.chat;
        set(&mut reading.chat_template, self.chat_template);
        replace(&mut reading.template_arg, self.template_arg);

        let cleaning = &mut config.settings.cleaning;
        if !self.clean.is_empty() {
            cleaning.clean = self.clean.into_iter().flatten().collect();
        }
        set(&mut cleaning.min_words, self.min_words);
        set(&mut cleaning.min_tokens, self.min_tokens);
        set(&mut cleaning.max_documents, self.max_documents);
        set(&mut cleaning.max_tokens, self.max_tokens);

        let settings = &mut config.settings;
        replace(&mut settings.inputs, self.inputs);
        set(&mut settings.total_tokens, self.total_tokens);
        set(&mut settings.tokenizer, self.tokenizer);
        set(&mut settings.pattern, self.pattern);
        set(&mut settings.bos, self.bos.as_deref());
        set(&mut settings.eos, self.eos.as_deref());
        set(&mut settings.special_text, self.special_text);
        self.engine.apply(&mut request.engine);
        self.output.apply(request)
    }
}
