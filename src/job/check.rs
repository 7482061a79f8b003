//! Refuses wrong settings before any work is done.

use super::{
    Clean, Cleaning, Config, Dedup, Format, FrameToken, InputFormat, Reading, Settings, SplitBy,
    TEXT_FIELD, Tail, TrainOn, Val,
};
use crate::base::url::{BUCKET_SCHEMES, scheme, without_credentials};
use crate::base::words::grouped;
use crate::{Error, Result};

const MAX_THREADS: usize = 4096;
const MAX_SEQ_LEN: u64 = 1 << 24;
/// Lengths within a document are 32 bits wide.
const MAX_DOCUMENT_BYTES: u64 = 3 << 30;

/// The most that a name of the user's adds to that of a file.
pub(super) const MAX_NAME_BYTES: usize = 100;

fn require(holds: bool, message: &str, hint: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::usage(message, hint)) }
}

impl Config {
    pub(crate) fn check(&self) -> Result<()> {
        require(
            self.threads.is_none_or(|threads| threads.get() <= MAX_THREADS),
            &format!("--threads is over the limit of {MAX_THREADS}"),
            "leave it out to use all cores",
        )?;
        let output = self.output.to_string_lossy();
        let shown = without_credentials(&output);
        let is_place = scheme(&output).is_none_or(|scheme| BUCKET_SCHEMES.contains(&&*scheme));
        require(
            !output.is_empty() && output != "-" && is_place,
            &format!("the output {shown:?} is neither a folder nor in a bucket"),
            "name one, as in -o data or -o s3://bucket/data",
        )?;
        require(
            shown == output,
            &format!("{shown}: credentials cannot be part of this URL"),
            "set them in the environment, such as AWS_SECRET_ACCESS_KEY",
        )?;
        require(
            self.work_dir.as_ref().is_none_or(|folder| scheme(&folder.to_string_lossy()).is_none()),
            "--work-dir is not a local folder",
            "name one on a disk with room for the tokens",
        )
    }
}

impl Settings {
    pub(crate) fn check(&self) -> Result<()> {
        let has_inputs = !self.inputs.is_empty() || !self.sources.is_empty();
        require(has_inputs, "there are no inputs", "name a file, folder or glob")?;
        require(
            self.all_inputs().chain(&self.decontaminate).filter(|input| *input == "-").count() < 2,
            "standard input is named twice",
            "it can be read only once; save it to a file first",
        )?;
        if let Val::Fraction(share) = self.val {
            require(
                (0.0..1.0).contains(&share),
                &format!("--val is {share}, but must be at least 0 and below 1"),
                "give the fraction to hold out, such as 0.005, or a count of tokens, such as 100M",
            )?;
        }
        require(
            !self.holds_out() || self.val_input.is_empty(),
            "--val and --val-input both choose the validation split",
            "use one of them",
        )?;
        require(
            self.holds_out() || self.split_by != SplitBy::Tail,
            "--split-by tail has nothing to hold out",
            "give the fraction too, as in --val 0.1",
        )?;
        require(
            self.shard_tokens != Some(0),
            "--shard-tokens is 0",
            "give a count such as 100M, or leave it out for the format's own size",
        )?;
        require(
            self.name.as_deref().is_none_or(is_portable_name),
            "--name cannot begin a file name",
            "use up to 100 letters, digits, dots, dashes and underscores, and begin with no dot",
        )?;
        let of_tokens = [
            ("--dtype", self.dtype.is_some()),
            ("--shard-tokens", self.shard_tokens.is_some() && self.format != Format::TextParquet),
            ("--split-by tail", self.split_by == SplitBy::Tail),
            ("--val as a count", matches!(self.val, Val::Tokens(1..))),
            ("--seq-len", self.seq_len.is_some()),
            ("--loss-mask", self.reading.loss_mask),
        ];
        for (flag, is_set) in of_tokens {
            require(
                !is_set || self.format.is_tokenized(),
                &format!("{flag} is about tokens, but format {} holds text", self.format),
                "leave it out, with any preset that sets it; or write tokens with -f bin",
            )?;
        }
        require(
            !self.has_char_tokenizer()
                || [&self.bos, &self.eos]
                    .iter()
                    .all(|end| matches!(end, FrameToken::Auto | FrameToken::None)),
            "-t char puts nothing around documents",
            "leave out --bos and --eos, and any preset that sets them",
        )?;
        require(
            !self.has_char_tokenizer() || (self.pattern.is_none() && self.special_token.is_empty()),
            "--pattern and --special-token are for tiktoken's rank files, and char is none",
            "leave them out",
        )?;
        self.check_comparisons()?;
        self.check_rows()?;
        self.check_reading(&self.reading, &self.cleaning)?;
        // A recipe may name the model at its top, and leave the rules to its sources.
        if self.sources.is_empty() || !self.val_input.is_empty() {
            Self::check_classifier(&self.cleaning)?;
        }
        require(
            self.has_chat() || self.readings().all(|reading| reading.template_arg.is_empty()),
            "--template-arg is for a chat template, but none is used",
            "pass --chat too",
        )?;
        self.check_sources()?;
        self.check_val_per_source()
    }

    fn check_comparisons(&self) -> Result<()> {
        require(
            self.similarity.is_none() || self.dedup == Dedup::Near,
            "--similarity says how near a copy is, but none are looked for",
            "pass --dedup near too",
        )?;
        require(
            (0.5..=1.0).contains(&self.least_similarity()),
            "--similarity must be from 0.5 to 1",
            "give the share of word 5-grams that copies have in common, such as 0.8 or 80%",
        )?;
        require(
            self.benchmark_field.is_empty() || !self.decontaminate.is_empty(),
            "--benchmark-field names a field, but there is no benchmark",
            "give its file with --decontaminate",
        )
    }

    pub(super) fn check_classifier(cleaning: &Cleaning) -> Result<()> {
        require(
            cleaning.classifier.is_none() || !cleaning.keep_label.is_empty(),
            "--classifier scores each text, but nothing says which to keep",
            "add a rule, as in --keep-label 'en>=0.65'",
        )?;
        require(
            cleaning.classifier.is_some() || cleaning.keep_label.is_empty(),
            "--keep-label needs a model that gives labels",
            "name a fastText model with --classifier",
        )
    }

    pub(super) fn check_reading(&self, reading: &Reading, cleaning: &Cleaning) -> Result<()> {
        require(
            cleaning.max_documents != Some(0) && cleaning.max_tokens != Some(0),
            "a limit of 0 leaves nothing to write",
            "raise --max-documents or --max-tokens, or leave it out to read everything",
        )?;
        require(
            cleaning.max_words.is_none_or(|most| most >= cleaning.min_words.max(1)),
            "--max-words leaves nothing to write",
            "make it at least 1, and at least --min-words",
        )?;
        require(
            cleaning.filter.is_empty() || !cleaning.clean.contains(&Clean::Whitespace),
            "--clean whitespace would join the lines that --filter judges",
            "leave it out; or filter to -f jsonl first, and clean that in a second build",
        )?;
        if let Some(flag) = cleaning.rewriter() {
            require(
                !reading.loss_mask || reading.is_chat() || reading.has_prompt(),
                &format!("{flag} would move the characters that no_loss_ranges count"),
                &format!("use --loss-mask or {flag}, but not both"),
            )?;
        }
        if let Some(flag) = cleaning.line_remover() {
            require(
                !reading.is_chat(),
                &format!("{flag} removes lines, which it cannot do in conversations"),
                "leave it out, or give it to the sources of plain text alone",
            )?;
        }
        require(
            !reading.is_chat() || !self.has_char_tokenizer(),
            "-t char has no tokens for --chat to mark turns with",
            "use the model's own tokenizer",
        )?;
        if reading.masks_prompts() {
            self.check_mask_is_read(reading)?;
        }
        reading.check()
    }

    pub(crate) fn check_rows(&self) -> Result<()> {
        require(
            self.seq_len.is_none_or(|row| (1..=MAX_SEQ_LEN).contains(&row)),
            &format!("--seq-len must be from 1 to {}", grouped(MAX_SEQ_LEN)),
            "give the tokens in a row; for most trainers, the context length plus one",
        )?;
        let has_chunks = self.format.has_full_chunks();
        let of_rows = [
            ("--pack".into(), self.pack.is_some()),
            (format!("--shuffle {}", self.shuffle), self.shuffle.has_sequences()),
            ("--split-by sequence".into(), self.split_by == SplitBy::Sequence),
            ("--tail pad".into(), self.tail == Tail::Pad && !has_chunks),
        ];
        of_rows.into_iter().try_for_each(|(flag, is_set)| {
            require(
                !is_set || self.seq_len.is_some(),
                &format!("{flag} is about rows, but there are none"),
                "give the model's context length with --context, or their length with --seq-len",
            )
        })
    }

    /// Refuses what only text has.
    pub(crate) fn check_for_convert(&self) -> Result<()> {
        require(!self.inputs.is_empty(), "there are no inputs", "name a dataset's folder")?;
        require(
            self.reading.train_on != TrainOn::LastReply,
            "convert cannot tell which reply is the last",
            "build from the conversations with --train-on last-reply",
        )?;
        let Reading { loss_mask, train_on, .. } = self.reading;
        let reading = Reading { loss_mask, train_on, ..Reading::default() };
        require(
            self.retokenize.is_some() || [&self.bos, &self.eos] == [&FrameToken::Auto; 2],
            "convert keeps the BOS and EOS that each document has",
            "leave out --bos and --eos, or pass --retokenize too",
        )?;
        require(
            self.retokenize.is_some()
                || !self.tokenizer.is_empty()
                || (self.pattern.is_none() && self.special_token.is_empty()),
            "--pattern and --special-token describe a rank file, but none is named",
            "name it with -t or --retokenize",
        )?;
        require(
            self.reading == reading
                && self.cleaning == Cleaning::default()
                && self.decontaminate.is_empty()
                && self.after.is_empty(),
            "convert does not read or clean text",
            "leave those settings as they are, or build from the text",
        )?;
        require(
            self.sources.is_empty() && !self.val_per_source,
            "convert does not mix sources, or keep them apart",
            "use build, whose sources can be tokenized datasets",
        )
    }
}

fn is_portable_name(name: &str) -> bool {
    let is_portable = |c: char| c.is_alphanumeric() || "._-".contains(c);
    (1..=MAX_NAME_BYTES).contains(&name.len())
        && name.chars().all(is_portable)
        && !name.starts_with('.')
}

impl Reading {
    fn check_fields(&self) -> Result<()> {
        let prompt_fields = self.prompt_field.as_deref();
        require(
            !self.text_field.is_empty() && prompt_fields.is_none_or(|names| !names.is_empty()),
            "--text-field or --prompt-field names no field",
            "name one, or leave it out",
        )?;
        require(
            self.text_template.is_none() || *self.text_field == [TEXT_FIELD],
            "--text-field and --text-template both say what the text is",
            "use one of them",
        )?;
        require(
            self.prompt_template.is_none() || prompt_fields.is_none(),
            "--prompt-field and --prompt-template both say what the prompt is",
            "use one of them",
        )?;
        let is_text = |name| self.text_template.is_none() && self.text_field.contains(name);
        require(
            !prompt_fields.unwrap_or_default().iter().any(is_text),
            "--prompt-field and --text-field name the same field",
            "name the answers with --text-field",
        )
    }

    fn check(&self) -> Result<()> {
        self.check_fields()?;
        require(
            self.separator.as_deref() != Some(""),
            "--separator is empty",
            "give the text that stands between documents",
        )?;
        require(
            self.separator.is_none() || matches!(self.input_format, None | Some(InputFormat::Text)),
            "--separator divides plain text only",
            "leave out --input-format, or set it to text",
        )?;
        require(
            self.keep_cr || !self.separator.as_ref().is_some_and(|text| text.contains('\r')),
            "--separator holds a carriage return, but those are read as line feeds",
            r"write \n for a line break of any kind, or pass --keep-cr",
        )?;
        require(
            (1..=MAX_DOCUMENT_BYTES).contains(&self.max_document_bytes),
            "--max-document-bytes must be from 1 to 3G",
            "divide longer documents with --separator or --input-format lines",
        )?;
        self.text_encoding().map(drop)
    }
}
