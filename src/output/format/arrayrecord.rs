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

use prost::Message;

use super::shared::read::require;
use super::shared::riegeli::{self, BLOCK_BYTES, LongChunk, records_chunk};
use super::shared::write::each_record;
use super::shared::{example, wire};
use super::{Allowance, Files, Hint, Opened, Place, Shard, Target, TokenFormat, Usage, Visit};
use crate::Result;
use crate::io::memory::Budget;
use crate::io::stored::Stored;
use crate::job::Dtype;

const SIGNATURE: &[u8] = b"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f";
const POSTSCRIPT_MAGIC: u64 = 0x7193_0e70_4fda_e05e;
/// The loader wants a comma after the group size.
const OPTIONS: &str =
    "group_size:1,transpose:false,pad_to_block_boundary:false,uncompressed,max_parallelism:1";

pub(super) struct ArrayRecord;

// The fields are `required`, so that one whose value is 0 is written too.

/// The first record of the footer.
#[derive(Message)]
struct FooterStart {
    #[prost(message, required, tag = 1)]
    counts: CountsAndOptions,
}

#[derive(Message)]
struct CountsAndOptions {
    #[prost(uint64, required, tag = 1)]
    version: u64,
    #[prost(uint64, required, tag = 2)]
    chunks: u64,
    #[prost(uint64, required, tag = 3)]
    records: u64,
    #[prost(string, required, tag = 4)]
    options: String,
}

/// Each further record of the footer.
#[derive(Message)]
struct ListedChunk {
    #[prost(uint64, required, tag = 1)]
    offset: u64,
    #[prost(uint64, required, tag = 2)]
    bytes: u64,
    #[prost(uint64, required, tag = 3)]
    records: u64,
}

#[derive(Message)]
struct Postscript {
    #[prost(uint64, required, tag = 1)]
    footer_offset: u64,
    #[prost(uint64, required, tag = 2)]
    magic: u64,
}

impl TokenFormat for ArrayRecord {
    fn dtypes(&self) -> &[Dtype] {
        &[Dtype::Int32]
    }

    fn path(&self, target: &Target, place @ Place { number, count, .. }: Place) -> String {
        let number = target.shard_tokens().map(|_| format!("-{number:05}-of-{count:05}"));
        let split = place.word("eval");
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
        let records = shard.record_count();
        let counts =
            CountsAndOptions { version: 1, chunks: records, records, options: OPTIONS.into() };
        let mut footer = LongChunk::new(&shard.stream.scratch_for_one_file())?;

        files.add(path, |out| {
            footer.push(&FooterStart { counts }.encode_to_vec())?;
            let mut file = riegeli::Writer { out, position: 0 };
            file.append(&riegeli::chunk(b's', 0, 0, &[]))?;
            each_record(shard, chunk, |chunks| {
                chunks.into_iter().try_for_each(|(chunk, bytes)| {
                    let offset = file.append(&chunk)?;
                    footer.push(&ListedChunk { offset, bytes, records: 1 }.encode_to_vec())
                })
            })?;
            let footer_offset = file.append_long(&footer)?;
            let postscript = Postscript { footer_offset, magic: POSTSCRIPT_MAGIC }.encode_to_vec();
            file.pad_to_block()?;
            file.append(&records_chunk(&[&postscript; 3]))?;
            file.pad_to_block()
        })
    }

    fn usage(&self, _: &Target, file: &str, _: &str) -> Usage {
        Usage::of_file("Grain", format!("dataset = ArrayRecordDataSource([{file}])"))
    }

    fn recognizes(&self, _: &Path, head: &[u8]) -> bool {
        head.starts_with(SIGNATURE)
    }

    fn open(&self, path: &Path, _: Hint) -> io::Result<Opened> {
        let file = Stored::at(path)?;
        Ok(Opened::Records(Box::new(move |start, allowance, visit| match start.offsets {
            Some(offsets) => {
                let listed = |&offset| Ok(ListedChunk { offset, bytes: 0, records: 1 });
                scan(&file, offsets.iter().map(listed), 0, allowance, visit)
            }
            None => scan(&file, chunks(&file, allowance)?, start.record, allowance, visit),
        })))
    }

    fn record_offsets(&self, path: &Path) -> io::Result<Option<Vec<u64>>> {
        let chunks = chunks(&Stored::at(path)?, &Allowance::new(&Budget::unlimited(), path))?;
        chunks
            .map(|chunk| chunk.map(|chunk| (chunk.records == 1).then_some(chunk.offset)))
            .collect()
    }
}

/// The chunks that the footer lists.
fn chunks(
    file: &Stored,
    allowance: &Allowance,
) -> io::Result<impl Iterator<Item = io::Result<ListedChunk>> + use<>> {
    let size = file.size().unwrap_or(0);
    require(size > BLOCK_BYTES && size.is_multiple_of(BLOCK_BYTES), "it is cut short")?;
    let mut postscript = Postscript::default();
    riegeli::Reader::new(file.cursor()).each_record(size - BLOCK_BYTES, allowance, |first| {
        postscript = wire::decode(first)?;
        Ok(false)
    })?;
    require(postscript.magic == POSTSCRIPT_MAGIC, "it has no postscript")?;
    let mut footer = riegeli::long_records(file, postscript.footer_offset, allowance)?;
    let _counts_and_options = footer.next().transpose()?;
    Ok(footer.map(|listed| wire::decode(&listed?)))
}

fn scan(
    file: &Stored,
    chunks: impl Iterator<Item = io::Result<ListedChunk>>,
    mut first: u64,
    allowance: &Allowance,
    visit: Visit,
) -> io::Result<()> {
    let mut file = riegeli::Reader::new(file.cursor());
    for chunk in chunks {
        let ListedChunk { offset, records: count, .. } = chunk?;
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
