//! Megatron-LM's indexed dataset, with one sequence for each record.
//!
//! ```text
//! train_text_document.bin:  | id | id | ...
//! train_text_document.idx:  | MMIDIDX\0\0 | 1: u64 | type: u8 | sequences: u64 | documents + 1: u64 |
//!                           | each length: i32 | each start in bytes: i64 |
//!                           | 0, then the sequences up to each document's end: i64 |
//! ```

use std::io::{self, BufReader, Read};
use std::path::Path;

use super::shared::read::{IdType, has_extension, invalid, number, numbers_at, require, take};
use super::shared::write::narrow;
use super::{Files, Hint, Numbers, Opened, Place, Shard, Target, TokenFormat, Usage};
use crate::Result;
use crate::io::stored::{self, Cursor};
use crate::job::Dtype;

const MAGIC: &[u8] = b"MMIDIDX\0\0\x01\0\0\0\0\0\0\0";
const HEADER_BYTES: u64 = 34;
/// The types in the order of their codes, from 1. LITPKDS differs only in the two floats.
const TYPES: [&str; 8] = ["uint8", "int8", "int16", "int32", "int64", "float", "float", "uint16"];

pub(super) struct Megatron;

pub(super) fn default_dtype(vocab_size: u64) -> Dtype {
    if vocab_size < 65_500 { Dtype::Uint16 } else { Dtype::Int32 }
}

pub(super) fn type_code(dtype: Dtype) -> u8 {
    if dtype == Dtype::Uint16 { 8 } else { 4 }
}

pub(super) fn read_type(header: impl Read) -> io::Result<IdType> {
    let name = (number(header, 1)? as usize).checked_sub(1).and_then(|at| TYPES.get(at));
    IdType::named(name.ok_or_else(|| invalid("its type code is unknown"))?)
}

/// Opens a data file's `.idx`. Returns the type of its ids, and a reader for what follows that.
fn open_index(path: &Path) -> io::Result<(IdType, BufReader<Cursor>)> {
    let file = stored::open(&path.with_extension("idx"))
        .map_err(|error| invalid(format!("its .idx: {error}")))?;
    let mut index = BufReader::new(file);
    require(take(&mut index, MAGIC.len() as u64)? == MAGIC, "its .idx is not Megatron's")?;
    Ok((read_type(&mut index)?, index))
}

impl TokenFormat for Megatron {
    fn dtypes(&self) -> &[Dtype] {
        &[Dtype::Uint16, Dtype::Int32]
    }

    fn default_dtype(&self, vocab_size: u64) -> Option<Dtype> {
        Some(default_dtype(vocab_size))
    }

    fn path(&self, target: &Target, place: Place) -> String {
        format!("{}_text_document.bin", target.numbered_stem(place))
    }

    fn write(&self, target: &Target, shard: &Shard, path: &str, files: &mut Files) -> Result<()> {
        files.add_array(path, &[], shard, target.dtype)?;
        files.add(&format!("{}.idx", path.trim_end_matches(".bin")), |out| {
            // An empty document has no sequence.
            let lengths = || shard.lengths().filter(|length| !matches!(length, Ok(0)));
            let sequences = lengths().try_fold(0, |count, length| length.map(|_| count + 1))?;
            let counts = [sequences, shard.record_count() + 1].map(u64::to_le_bytes);
            out.write_all(&[MAGIC, &[type_code(target.dtype)], counts.as_flattened()].concat())?;
            lengths()
                .try_for_each(|length| out.write_all(&narrow::<i32>(length?)?.to_le_bytes()))?;
            let mut write = |word: u64| out.write_all(&word.to_le_bytes());
            lengths().try_fold(0, |start, length| {
                write(start).and(length).map(|length| start + length * target.id_bytes())
            })?;
            let sequences = shard.lengths().try_fold(0, |sequences, length| {
                write(sequences).and(length).map(|length| sequences + u64::from(length > 0))
            })?;
            write(sequences)
        })
    }

    fn usage(&self, _: &Target, file: &str, _: &str) -> Usage {
        let line = format!("dataset = IndexedDataset({}\")", file.trim_end_matches(".bin\""));
        Usage::of_file("megatron-core", line)
    }

    fn recognizes(&self, path: &Path, _: &[u8]) -> bool {
        has_extension(path, "bin") && path.with_extension("idx").exists()
    }

    fn open(&self, path: &Path, _: Hint) -> io::Result<Opened> {
        Opened::array(path, 0, open_index(path)?.0, None)
    }

    fn document_ends(&self, path: &Path, tokens: u64) -> io::Result<Option<Numbers>> {
        let (_, mut index) = open_index(path)?;
        let (id_bytes, path) = (path.metadata()?.len() / tokens.max(1), path.with_extension("idx"));
        let (sequences, documents) = (number(&mut index, 8)?, number(&mut index, 8)?);
        let part = |bytes_before: u64, count, bytes| {
            let offset = HEADER_BYTES.saturating_add(bytes_before.saturating_mul(sequences));
            numbers_at(&path, offset, count, bytes)
        };
        let mut places = part(0, sequences, 4)?.zip(part(4, sequences, 8)?);
        let (mut read, mut end) = (0, 0);
        let ends = part(12, documents, 8)?.skip(1).map(move |sequences_before| {
            let sequences_before = sequences_before?;
            require(sequences_before >= read, "its .idx is out of order")?;
            for _ in read..sequences_before {
                let (length, start) = places
                    .next()
                    .ok_or_else(|| invalid("its .idx names a sequence that it lacks"))?;
                require(
                    end <= tokens && start? == end * id_bytes,
                    "its .idx does not describe its .bin",
                )?;
                end += length?;
            }
            read = sequences_before;
            Ok(end)
        });
        Ok(Some(Box::new(ends)))
    }
}
