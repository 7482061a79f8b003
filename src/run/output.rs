//! From segments to staged files: arrange, pack, account, write.

use tokmill_encode::Width;

use super::ledger::Ledger;
use super::{Job, Vocabulary};
use crate::arrange::{Arrangement, arrange, arrange_rows};
use crate::config::{Format, Pack, SplitBy, Tail};
use crate::format::{Cut, Stream, Target};
use crate::manifest::{FORMAT_VERSION, TokenizerInfo};
use crate::pack::Packer;
use crate::segment::Segment;
use crate::store::{Folder, SKIPPED_PATH, TOKENIZER_PATH};
use crate::tokenizer::{CHAR_NAME, META_PATH};
use crate::words::counted;
use crate::{Error, Manifest, Result, Split, index};

/// Longer padding is several items.
const PADDING_TOKENS: usize = 1 << 16;

pub(super) struct Content<'a> {
    /// In input order: those to split or train on, and those that came as validation.
    pub segments: [Vec<Segment>; 2],
    pub ledger: Ledger<'a>,
    pub vocabulary: Vocabulary<'a>,
    /// Of the ids in the segments.
    pub width: Width,
}

impl<'a> Job<'a> {
    /// What the format is asked to write, if it can; `None` for text.
    pub(super) fn target(&self, tokenizer: &'a TokenizerInfo) -> Result<Option<Target<'a>>> {
        let settings = self.settings;
        let Some(dtype) = settings.format.dtype(settings.dtype, tokenizer.vocab_size)? else {
            return Ok(None);
        };
        if tokenizer.pad.is_none()
            && (settings.pack.is_some_and(|pack| pack != Pack::Concat)
                || settings.tail == Tail::Pad)
        {
            let message =
                format!("{} declares neither a pad token nor an EOS to pad with", tokenizer.name);
            return Err(Error::usage(message, "give --pad the text of a token"));
        }
        let target = Target { settings, tokenizer, dtype };
        target.format().check(&target).map(|()| Some(target))
    }

    pub(super) fn write(&self, content: Content, folder: &Folder) -> Result<Manifest> {
        let Content { segments, mut ledger, vocabulary: Vocabulary { tokenizer, info }, width } =
            content;
        let (settings, target) = (self.settings, self.target(info)?);
        let mut padding = Vec::new();
        info.pad.into_iter().for_each(|id| width.push(id, &mut padding));
        let padding = padding.repeat(PADDING_TOKENS);
        let packer = Packer { token_bytes: width.bytes(), padding: &padding };

        let documents = arrange(&segments[0], &segments[1], settings, width.bytes());
        ledger.check_splits(&documents, self.has_val, self.progress)?;
        let Arrangement { train, val } = self.pack(documents, &packer, target)?;
        ledger.close([&train, &val], width);
        if ledger.tokens.padding > 0 && !settings.reading.loss_mask && info.pad == info.eos {
            self.progress.notice(
                "the padding is EOS, and a trainer cannot tell them apart; --loss-mask marks it"
                    .into(),
            );
        }

        if settings.reading.loss_mask && ledger.tokens.masked == 0 {
            self.progress.notice("the loss mask leaves nothing out: there is no padding, and no input has a mask or no_loss_ranges".into());
        }

        let stream = |items| {
            Stream::new(
                items,
                target.map(|_| width),
                settings.seq_len,
                &ledger.origins,
                self.progress,
            )
        };
        let mut streams = vec![(Split::Train, stream(&train))];
        streams.extend(self.has_val.then(|| (Split::Val, stream(&val))));
        let (splits, mut side_files) = self.write_splits(&streams, target, width, folder)?;
        side_files.push(folder.write(index::ORIGINS_PATH, &ledger.origins.bytes)?);
        if let Some(json) = tokenizer.json.as_ref().filter(|_| target.is_some()) {
            side_files.push(folder.write(TOKENIZER_PATH, json.as_bytes())?);
        }
        if info.name == CHAR_NAME && settings.format == Format::Bin {
            side_files.push(folder.write(META_PATH, &tokenizer.meta_pickle())?);
        }
        if !ledger.skipped.is_empty() {
            side_files.push(folder.write(SKIPPED_PATH, &ledger.skipped)?);
        }
        Ok(Manifest {
            format_version: FORMAT_VERSION,
            format: settings.format,
            dtype: target.map(|target| target.dtype),
            tokenizer: (target.is_some() || (settings.needs_tokens() && info.name != CHAR_NAME))
                .then(|| info.clone()),
            documents: ledger.documents,
            tokens: ledger.tokens,
            splits,
            side_files,
            settings: settings.without_credentials(),
            revisions: Default::default(),
        })
    }

    /// Makes rows, splits and shuffles them, and ends each split where its format needs it to.
    fn pack<'i>(
        &self,
        mut splits: Arrangement<'i>,
        packer: &Packer<'i>,
        target: Option<Target>,
    ) -> Result<Arrangement<'i>> {
        let settings = self.settings;
        if let Some(row) = settings.seq_len.map(|row| row as usize) {
            let [train, val] =
                [(splits.train, true), (splits.val, false)].map(|(documents, may_split)| {
                    let (mut items, tail) = match self.keeps_rows {
                        true => (packer.restore(documents), Tail::Pad),
                        false => (
                            packer.pack(documents, row, settings.pack.unwrap_or_default()),
                            settings.tail,
                        ),
                    };
                    packer.end(&mut items, row, tail);
                    if !settings.shuffle.has_sequences() && settings.split_by != SplitBy::Sequence {
                        return Arrangement { train: items, val: Vec::new() };
                    }
                    let (parts, bounds) = packer.rows(items, row);
                    arrange_rows(&parts, &bounds, settings, may_split)
                });
            splits = Arrangement { train: train.train, val: [train.val, val.train].concat() };
            self.refuse_short(&splits, "row", row, "--seq-len")?;
        }
        let chunk = target
            .filter(|target| target.format().cut() == Cut::FullChunks)
            .and_then(|target| target.shard_tokens());
        if let Some(chunk) = chunk.map(|chunk| chunk as usize) {
            packer.end(&mut splits.train, chunk, settings.tail);
            packer.end(&mut splits.val, chunk, settings.tail);
            self.refuse_short(&splits, "chunk", chunk, "--shard-tokens")?;
        }
        Ok(splits)
    }

    fn refuse_short(
        &self,
        splits: &Arrangement,
        unit: &str,
        tokens: usize,
        flag: &str,
    ) -> Result<()> {
        let split = match [&splits.train, &splits.val]
            .map(|items| items.iter().all(|item| item.payload.is_empty()))
        {
            [true, _] => Split::Train,
            [_, true] if self.has_val => Split::Val,
            _ => return Ok(()),
        };
        let more = if self.has_val { "change --val, " } else { "" };
        Err(Error::Empty {
            message: format!(
                "the {split} split would be empty: it has no whole {unit} of {}",
                counted(tokens as u64, "token")
            ),
            hint: format!("{more}lower {flag}, or pass --tail pad"),
        })
    }
}
