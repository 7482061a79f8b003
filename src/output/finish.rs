//! From segments to staged files: arrange, pack, account, write.

use std::collections::BTreeMap;
use std::io::Write;

use super::folder::{self, Folder};
use super::format::Target;
use super::write::Writer;
use crate::arrange::ledger::Ledger;
use crate::arrange::{Arrangement, arrange_rows, pack};
use crate::base::words::counted;
use crate::encode::characters;
use crate::engine::{Job, Vocabulary};
use crate::io::spill::Scratch;
use crate::job::files::{ORIGINS_PATH, SKIPPED_PATH};
use crate::job::manifest::{FORMAT_VERSION, FileInfo, SplitInfo, TokenizerInfo};
use crate::job::{CHAR_NAME, Format, Settings, SplitBy, Tail};
use crate::tokenizer::META_PATH;
use crate::work::layout::{Layout, Size};
use crate::work::segment::{Reason, Unit};
use crate::work::{Log, Placing};
use crate::{Error, Manifest, Result, Split, arrange};

pub(crate) struct Content<'a> {
    /// In input order: those to split or train on, and those that came as validation.
    pub documents: Arrangement,
    pub ledger: Ledger<'a>,
    pub vocabulary: Vocabulary<'a>,
    /// For `-t char`, where the log has code points: the character of each id.
    pub alphabet: Option<&'a [char]>,
}

/// The unit for padding, as it would stand in the log.
pub(crate) fn padding(info: &TokenizerInfo, alphabet: Option<&[char]>, unit: Unit) -> Vec<u8> {
    let (pad, mut bytes) = (info.pad.unwrap_or(0), Vec::new());
    let pad = alphabet.map_or(pad, |alphabet| alphabet[pad as usize].into());
    unit.width.inspect(|width| width.push(pad, &mut bytes));
    bytes.resize(unit.bytes(), 0);
    bytes
}

/// What the format is asked to write, if it can; `None` for text.
pub(crate) fn target<'a>(
    settings: &'a Settings,
    tokenizer: &'a TokenizerInfo,
) -> Result<Option<Target<'a>>> {
    let Some(dtype) = settings.format.dtype(settings.dtype, tokenizer.vocab_size)? else {
        return Ok(None);
    };
    if tokenizer.pad.is_none() && settings.pads() {
        let message =
            format!("{} declares neither a pad token nor an EOS to pad with", tokenizer.name);
        return Err(Error::usage(message, "give --pad the text of a token"));
    }
    let target = Target { settings, tokenizer, dtype };
    target.format().check(&target).map(|()| Some(target))
}

impl Job<'_> {
    /// With no folder, the files are only measured.
    pub(crate) fn write(
        &self,
        content: Content,
        log: &Log,
        folder: Option<&Folder>,
    ) -> Result<Manifest> {
        let Content { documents, mut ledger, vocabulary, alphabet } = content;
        let (settings, info, scratch) = (self.settings, vocabulary.info, &ledger.scratch.clone());
        let writer = Writer { job: self, target: target(settings, info)?, folder };

        self.check_room_to_arrange(documents.train.parts.max(documents.val.parts), scratch)?;
        let documents = ledger.arrange(documents, self.progress)?;
        ledger.refuse_empty(documents.sizes(), self.has_val)?;
        ledger.tell_skipped(self.progress);
        self.refuse_gaps_in_rows(&ledger)?;
        let chunk = settings.chunk_tokens();
        let packed = self.pack(documents, chunk, scratch)?;
        let layouts = &[&packed.train, &packed.val][..1 + usize::from(self.has_val)];
        let may_cut = settings.seq_len.or(chunk).is_some() || settings.split_by == SplitBy::Tail;
        let distinct = may_cut.then(|| ledger.distinct_documents(layouts)).transpose()?;
        ledger.close(packed.sizes(), distinct);
        let [train, val] = [&packed.train, &packed.val].map(|split| ledger.tokens_by_source(split));
        ledger.close_sources([train?, val?], self.progress);

        folder.filter(|_| log.folder.is_kept()).inspect(|folder| folder.keep_staged());
        let padding = &padding(info, alphabet, log.unit);
        let placing = Placing { layouts, padding, scratch, progress: self.progress };
        let ids_of_codes =
            alphabet.filter(|_| writer.target.is_some()).map(characters::ids_of_codes);
        let (splits, index_files) = log.with_tokens(&placing, |tokens| {
            ledger.tokens.masked = tokens.masked;
            writer.write_splits(&writer.streams(tokens, &ledger.origins, ids_of_codes.as_deref()))
        })?;
        writer.manifest(ledger, vocabulary, splits, index_files)
    }

    /// Rows that are kept as they came cannot lose a document.
    fn refuse_gaps_in_rows(&self, ledger: &Ledger) -> Result<()> {
        let left_out = ledger.documents.dropped.get(Reason::InValidation.key());
        let Some(&count) = left_out.filter(|_| self.keeps_rows) else {
            return Ok(());
        };
        let documents = counted(count, "training document");
        Err(Error::usage(
            format!("val has the text of {documents}, in rows that would be kept as they are"),
            "pass --shuffle documents or --dedup exact, which leave those out and pack the rows anew",
        ))
    }

    pub(crate) fn check_room_to_arrange(&self, documents: u64, scratch: &Scratch) -> Result<()> {
        let split_by = self.settings.split_by;
        let what = format!("--split-by {split_by} for {}", counted(documents, "document"));
        let bytes = arrange::unspilled_bytes(self.settings, documents);
        self.budget.check_fits(scratch.room, &what, bytes)
    }

    /// Makes rows, splits and shuffles them, and ends each split with a whole `chunk`.
    fn pack(
        &self,
        mut splits: Arrangement,
        chunk: Option<u64>,
        scratch: &Scratch,
    ) -> Result<Arrangement> {
        let settings = self.settings;
        if let Some(row) = settings.seq_len {
            let rows = |documents: Layout, may_split| {
                let (mut packed, tail) = match self.keeps_rows {
                    true => (pack::restore(documents, scratch)?, Tail::Pad),
                    false => (
                        pack::pack(documents, row, settings.pack.unwrap_or_default(), scratch)?,
                        settings.tail,
                    ),
                };
                pack::end(&mut packed, row, tail)?;
                if !arrange::moves_rows(settings) {
                    return Ok(Arrangement { train: packed, val: Layout::new(scratch)? });
                }
                arrange_rows(packed, row, settings, may_split, scratch)
            };
            let (given, Arrangement { train, val }) =
                (rows(splits.val, false)?.train, rows(splits.train, true)?);
            // Validation comes as documents or is held out as rows, and never both.
            splits = Arrangement { train, val: if val.end > 0 { val } else { given } };
            self.refuse_short(splits.sizes(), "row", row, "--seq-len")?;
        }
        if let Some(chunk) = chunk {
            pack::end(&mut splits.train, chunk, settings.tail)?;
            pack::end(&mut splits.val, chunk, settings.tail)?;
            self.refuse_short(splits.sizes(), "chunk", chunk, "--shard-tokens")?;
        }
        Ok(splits)
    }

    pub(crate) fn refuse_short(
        &self,
        splits: [Size; 2],
        unit: &str,
        tokens: u64,
        flag: &str,
    ) -> Result<()> {
        let split = match splits.map(|split| split.tokens) {
            [0, _] => Split::Train,
            [_, 0] if self.has_val => Split::Val,
            _ => return Ok(()),
        };
        let more = if self.has_val { "change --val, " } else { "" };
        Err(Error::Empty {
            message: format!(
                "the {split} split would be empty: it has no whole {unit} of {}",
                counted(tokens, "token")
            ),
            hint: format!("{more}lower {flag}, or pass --tail pad"),
        })
    }
}

impl Writer<'_> {
    /// Also writes the other side files. The ledger has not counted padding as masked yet.
    pub fn manifest(
        self,
        mut ledger: Ledger,
        vocabulary: Vocabulary,
        splits: BTreeMap<Split, SplitInfo>,
        mut side_files: Vec<FileInfo>,
    ) -> Result<Manifest> {
        let (Job { settings, progress, .. }, target, info) =
            (*self.job, self.target, vocabulary.info);
        if settings.has_mask() {
            ledger.tokens.masked += ledger.tokens.padding;
        } else if ledger.tokens.padding > 0
            && info.pad == info.eos
            && settings.format != Format::Parquet
        {
            progress.notice(
                "the padding is EOS, and a trainer cannot tell them apart; --loss-mask marks it"
                    .into(),
            );
        }
        if settings.has_mask() && ledger.tokens.masked == 0 {
            progress.notice(
                "the loss mask leaves nothing out: there is no padding, and no input has a mask or \
                 no_loss_ranges"
                    .into(),
            );
        }
        side_files.extend(self.write_side_files(&ledger, vocabulary)?);
        Ok(Manifest {
            format_version: FORMAT_VERSION,
            format: settings.format,
            dtype: target.map(|target| target.dtype),
            tokenizer: (target.is_some() || (settings.needs_tokens() && info.name != CHAR_NAME))
                .then(|| info.clone()),
            documents: ledger.documents,
            tokens: ledger.tokens,
            splits,
            sources: ledger.sources,
            conversations: ledger.origins.conversations,
            has_bare_ids: self.job.has_bare_ids,
            side_files,
            settings: settings.without_credentials(),
            revisions: Default::default(),
        })
    }

    fn write_side_files(
        self,
        ledger: &Ledger,
        Vocabulary { tokenizer, info }: Vocabulary,
    ) -> Result<Vec<FileInfo>> {
        let (folder, format) = (self.folder, self.job.settings.format);
        let write = |path, bytes: &[u8]| folder::stage(folder, path, |out| out.write_all(bytes));
        let mut files =
            vec![folder::stage(folder, ORIGINS_PATH, |out| ledger.origins.bytes.write_to(out))?];
        if let Some((path, file)) = tokenizer.copy().filter(|_| format.is_tokenized()) {
            files.push(write(path, file)?);
        }
        if info.name == CHAR_NAME && format == Format::Bin {
            files.push(write(META_PATH, &tokenizer.meta_pickle())?);
        }
        if ledger.skipped.len() > 0 {
            files.push(folder::stage(folder, SKIPPED_PATH, |out| ledger.skipped.write_to(out))?);
        }
        Ok(files)
    }
}
