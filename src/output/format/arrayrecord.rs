//! ArrayRecord, with a `tf.train.Example` for each record and a chunk for each of those, as Grain
//! needs for random access. We write it uncompressed: varints of ids hardly shrink.
//!
//! ```text
//! NAME_train, NAME_eval:  | signature | chunk | chunk | ... | footer | padding | postscript | padding |
//! footer:                 the counts and options; then each chunk's offset, bytes and records
//! postscript:             three times the footer's offset and a magic number, in the last block
//! ```

use std::io;
use std::path::Path;

use super::shared::example;
use super::shared::read::require;
use super::shared::riegeli::{self, BLOCK_BYTES, LongChunk, records_chunk};
use super::shared::wire::{number_in, push_length, push_numbers};
use super::shared::write::each_record;
use super::{Allowance, Cut, Files, Hint, Opened, Place, Shard, Target, TokenFormat, Usage, Visit};
use crate::io::memory::Budget;
use crate::io::stored::Stored;
use crate::job::Dtype;
use crate::{Result, Split};

const SIGNATURE: &[u8] = b"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f";
const POSTSCRIPT_MAGIC: u64 = 0x7193_0e70_4fda_e05e;
/// The loader wants a comma after the group size.
const OPTIONS: &str =
    "group_size:1,transpose:false,pad_to_block_boundary:false,uncompressed,max_parallelism:1";

pub(super) struct ArrayRecord;

fn message(numbers: &[u64]) -> Vec<u8> {
    let mut bytes = Vec::new();
    push_numbers(numbers, &mut bytes);
    bytes
}

impl TokenFormat for ArrayRecord {
    fn dtypes(&self) -> &[Dtype] {
        &[Dtype::Int32]
    }

    fn cut(&self) -> Cut {
        Cut::Records
    }

    fn path(&self, target: &Target, Place { split, number, count, .. }: Place) -> String {
        let number = target.shard_tokens().map(|_| format!("-{number:05}-of-{count:05}"));
        let split = if split == Split::Train { "train" } else { "eval" };
        format!("{}_{split}{}", target.name(), number.unwrap_or_default())
    }

    fn mask_path(&self, _: &str) -> Option<String> {
        None
    }

    fn write(&self, _: &Target, shard: &Shard, path: &str, files: &mut Files) -> Result<()> {
        let chunk = |piece: &_, tokens, chunks: &mut Vec<_>, scratch: &mut _| {
            let mut example = Vec::new();
            example::write(piece, tokens, &mut example, scratch);
            chunks.push((records_chunk(&[&example]), example.len() as u64));
        };
        let mut about = message(&[1, shard.record_count(), shard.record_count()]);
        push_length(4, OPTIONS.len(), &mut about);
        about.extend(OPTIONS.as_bytes());
        let mut first = Vec::new();
        push_length(1, about.len(), &mut first);
        first.extend(about);
        let mut footer = LongChunk::new(&shard.stream.scratch_for_one_file())?;

        files.add(path, |out| {
            footer.push(&first)?;
            let mut file = riegeli::Writer { out, position: 0 };
            file.append(&riegeli::chunk(b's', 0, 0, &[]))?;
            each_record(shard, chunk, |chunks| {
                chunks.into_iter().try_for_each(|(chunk, bytes)| {
                    footer.push(&message(&[file.append(&chunk)?, bytes, 1]))
                })
            })?;
            let postscript = message(&[file.append_long(&footer)?, POSTSCRIPT_MAGIC]);
            file.pad_to_block()?;
            file.append(&records_chunk(&[&postscript; 3]))?;
            file.pad_to_block()
        })
    }

    fn usage(&self, _: &Target, file: &str, _: &str) -> Usage {
        Usage {
            library: "Grain",
            reads_folder: false,
            line: format!("dataset = ArrayRecordDataSource([{file}])"),
        }
    }

    fn recognizes(&self, _: &Path, head: &[u8]) -> bool {
        head.starts_with(SIGNATURE)
    }

    fn open(&self, path: &Path, _: Hint) -> io::Result<Opened> {
        let file = Stored::at(path)?;
        Ok(Opened::Records(Box::new(move |start, allowance, visit| match start.offsets {
            Some(offsets) => {
                scan(&file, offsets.iter().map(|&offset| Ok((offset, 1))), 0, allowance, visit)
            }
            None => scan(&file, chunks(&file, allowance)?, start.record, allowance, visit),
        })))
    }

    fn record_offsets(&self, path: &Path) -> io::Result<Option<Vec<u64>>> {
        let chunks = chunks(&Stored::at(path)?, &Allowance::new(&Budget::unlimited(), path))?;
        chunks.map(|chunk| chunk.map(|(offset, count)| (count == 1).then_some(offset))).collect()
    }
}

/// The offset of each, and its count of records.
fn chunks(
    file: &Stored,
    allowance: &Allowance,
) -> io::Result<impl Iterator<Item = io::Result<(u64, u64)>> + use<>> {
    let size = file.size().unwrap_or(0);
    require(size > BLOCK_BYTES && size.is_multiple_of(BLOCK_BYTES), "it is cut short")?;
    let mut postscript = Vec::new();
    riegeli::Reader::new(file.cursor()).each_record(size - BLOCK_BYTES, allowance, |first| {
        postscript = first.into();
        Ok(false)
    })?;
    require(number_in(&postscript, 2)? == POSTSCRIPT_MAGIC, "it has no postscript")?;
    let mut footer = riegeli::long_records(file, number_in(&postscript, 1)?, allowance)?;
    let _counts_and_options = footer.next().transpose()?;
    Ok(footer
        .map(|entry| entry.and_then(|entry| Ok((number_in(&entry, 1)?, number_in(&entry, 3)?)))))
}

fn scan(
    file: &Stored,
    chunks: impl Iterator<Item = io::Result<(u64, u64)>>,
    mut first: u64,
    allowance: &Allowance,
    visit: Visit,
) -> io::Result<()> {
    let mut file = riegeli::Reader::new(file.cursor());
    for chunk in chunks {
        let (offset, count) = chunk?;
        if first < count {
            let mut numbers = 0..;
            let wants_more = file.each_record(offset, allowance, |record| {
                Ok(numbers.next() < Some(first) || example::read(record, visit)?)
            })?;
            if !wants_more {
                return Ok(());
            }
        }
        first = first.saturating_sub(count);
    }
    Ok(())
}
