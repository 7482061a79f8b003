//! llm.c and modded-nanogpt.
//!
//! ```text
//! NAME_val_000000.bin, then NAME_train_000001.bin upward:
//! | magic: i32 | version: i32 | tokens: i32 | zeros up to byte 1024 | id | id | ...
//! ```

use std::io;
use std::path::Path;

use super::bin::memmap_usage;
use super::shared::read::{invalid, words};
use super::{Cut, Files, Hint, Opened, Place, Shard, Target, TokenFormat, Usage};
use crate::base::words::counted;
use crate::io::stored;
use crate::job::Dtype;
use crate::{Result, Split};

const HEADER_BYTES: usize = 1024;
/// The magic number and version for each type. They were made for GPT-2 and Llama 3.
const VARIANTS: [(Dtype, [u64; 2]); 2] =
    [(Dtype::Uint16, [20_240_520, 1]), (Dtype::Uint32, [20_240_801, 7])];
pub(super) const SHARD_TOKENS: u64 = 100_000_000;
/// The usual batch of these trainers, over all processes.
const BATCH_TOKENS: u64 = 1 << 19;

pub(super) struct Llmc;

impl TokenFormat for Llmc {
    fn dtypes(&self) -> &[Dtype] {
        &[Dtype::Uint16, Dtype::Uint32]
    }

    fn cut(&self) -> Cut {
        Cut::Tokens
    }

    fn default_shard_tokens(&self, _: &Target) -> Option<u64> {
        Some(SHARD_TOKENS)
    }

    fn check(&self, target: &Target) -> Result<()> {
        // The C loader seeks with an `int`. A row can run past the shard's size.
        let last_row = target.settings.seq_len.unwrap_or(0).saturating_mul(target.id_bytes());
        target.check_shard_bytes((i32::MAX as u64 - HEADER_BYTES as u64).saturating_sub(last_row))
    }

    fn warning(&self, target: &Target, shards: &[u64]) -> Option<String> {
        let wide =
            "only llm.c's Llama 3 loader reads uint32; its C loader and modded-nanogpt do not";
        short_shard_warning(shards).or((target.dtype != Dtype::Uint16).then(|| wide.into()))
    }

    fn path(&self, target: &Target, place: Place) -> String {
        format!("{}.bin", stem(target, place))
    }

    fn write(&self, target: &Target, shard: &Shard, path: &str, files: &mut Files) -> Result<()> {
        let (_, [magic, version]) = VARIANTS[usize::from(target.dtype != Dtype::Uint16)];
        let mut header =
            [magic, version, shard.len()].map(|word| (word as u32).to_le_bytes()).concat();
        header.resize(HEADER_BYTES, 0);
        files.add_array(path, &header, shard, target.dtype)
    }

    fn usage(&self, target: &Target, file: &str, _: &str) -> Usage {
        memmap_usage(target, file, HEADER_BYTES)
    }

    fn has_separators_first(&self) -> bool {
        true
    }

    fn recognizes(&self, _: &Path, head: &[u8]) -> bool {
        words(head).is_ok_and(|[first]| VARIANTS.iter().any(|(_, [magic, _])| *magic == first))
    }

    fn open(&self, path: &Path, _: Hint) -> io::Result<Opened> {
        let [magic, version, tokens] = words(stored::open(path)?)?;
        let variant = VARIANTS.iter().find(|(_, start)| *start == [magic, version]);
        let &(dtype, _) =
            variant.ok_or_else(|| invalid("its magic number or version is unknown"))?;
        Opened::array(path, HEADER_BYTES as u64, dtype.into(), Some(tokens))
    }
}

/// Shards are numbered through both splits, validation first.
pub(super) fn stem(target: &Target, place: Place) -> String {
    let before = if place.split == Split::Train { place.val_count } else { 0 };
    format!("{}_{}_{:06}", target.name(), place.word("val"), before + place.number)
}

pub(super) fn short_shard_warning(shards: &[u64]) -> Option<String> {
    let tokens = shards.iter().copied().min().filter(|&tokens| tokens <= BATCH_TOKENS)?;
    Some(format!(
        "a shard has only {}, and the loader fails on one that is no longer than a batch \
         (processes × B × T); use a smaller batch or another --shard-tokens",
        counted(tokens, "token")
    ))
}
