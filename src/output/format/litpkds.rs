//! The packed dataset of lit-llama, TinyLlama and 1.5-Pints. The loader reads only the first
//! file's header, so all chunks have one size.
//!
//! ```text
//! train/train_NAME_0_0000000000.bin:  | LITPKDS | 1: u64 | type: u8 | tokens: u64 | id | id | ...
//! ```

use std::io;
use std::path::Path;

use super::bin::memmap_usage;
use super::shared::read::{number, require, take};
use super::{Cut, Files, Hint, Opened, Place, Shard, Target, TokenFormat, Usage, megatron};
use crate::base::words::counted;
use crate::io::stored;
use crate::job::Dtype;
use crate::{Error, Result};

const MAGIC: &[u8] = b"LITPKDS\x01\0\0\0\0\0\0\0";
const HEADER_BYTES: usize = 24;
/// TinyLlama's loader takes so many files at a time.
const FILES_AT_ONCE: usize = 8;

pub(super) struct Litpkds;

impl TokenFormat for Litpkds {
    fn dtypes(&self) -> &[Dtype] {
        &[Dtype::Uint16, Dtype::Int32]
    }

    fn default_dtype(&self, vocab_size: u64) -> Option<Dtype> {
        Some(megatron::default_dtype(vocab_size))
    }

    fn cut(&self) -> Cut {
        Cut::Tokens
    }

    fn default_shard_tokens(&self, target: &Target) -> Option<u64> {
        target.settings.chunk_tokens()
    }

    fn check(&self, target: &Target) -> Result<()> {
        if target
            .shard_tokens()
            .zip(target.settings.seq_len)
            .is_some_and(|(chunk, row)| !chunk.is_multiple_of(row))
        {
            return Err(Error::usage(
                "the loader would cut rows in two",
                "make --shard-tokens a multiple of --seq-len",
            ));
        }
        // Padding could fill a disk otherwise.
        target.check_shard_bytes(1 << 32)
    }

    fn warning(&self, _: &Target, shards: &[u64]) -> Option<String> {
        (shards.len() < FILES_AT_ONCE).then(|| {
            format!(
                "a split has only {}, and the loader needs n_chunks ({FILES_AT_ONCE} in TinyLlama) \
                 for each worker of each rank; lower --shard-tokens",
                counted(shards.len() as u64, "file")
            )
        })
    }

    fn path(&self, target: &Target, place: Place) -> String {
        let split = place.word("validation");
        format!("{split}/{split}_{}_0_{:010}.bin", target.name(), place.number)
    }

    fn write(&self, target: &Target, shard: &Shard, path: &str, files: &mut Files) -> Result<()> {
        let header =
            [MAGIC, &[megatron::type_code(target.dtype)], &shard.len().to_le_bytes()].concat();
        files.add_array(path, &header, shard, target.dtype)
    }

    fn usage(&self, target: &Target, file: &str, _: &str) -> Usage {
        memmap_usage(target, file, HEADER_BYTES)
    }

    fn recognizes(&self, _: &Path, head: &[u8]) -> bool {
        head.starts_with(b"LITPKDS")
    }

    fn open(&self, path: &Path, _: Hint) -> io::Result<Opened> {
        let mut file = stored::open(path)?;
        require(
            take(&mut file, MAGIC.len() as u64)? == MAGIC,
            "its magic word or version is unknown",
        )?;
        Opened::array(
            path,
            HEADER_BYTES as u64,
            megatron::read_type(&mut file)?,
            Some(number(file, 8)?),
        )
    }
}
