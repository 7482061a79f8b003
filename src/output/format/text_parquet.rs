//! Untokenized Parquet, for trainers that read text, compressed with zstd.
//!
//! ```text
//! data/train-00000-of-00001.parquet, data/validation-00000-of-00001.parquet
//!   text: string
//! ```
//!
//! nanochat reads the folder `base_data`, and takes its last file for validation. Its processes
//! share out each file's row groups, and one that gets none waits for ever.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, StringArray};
use arrow_schema::{DataType, Field, Schema};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::errors::ParquetError;

use super::parquet::{file_name, read_footer};
use super::shared::piece::Piece;
use super::shared::read::invalid;
use super::shared::row_groups::write_row_groups;
use super::{Files, Place, Shard, TextFormat};
use crate::base::guard::guarded;
use crate::io::stored::{Ranges, Stored};
use crate::job::{Settings, TEXT_FIELD, Trainer};
use crate::{Result, Split};

/// The bytes of text in a file, as nanochat's own files have.
const SHARD_BYTES: u64 = 250_000_000;
const MAX_GROUP_BYTES: u64 = 4 << 20;
/// A small file has about so many row groups, or one for each document.
const LEAST_GROUPS: u64 = 64;
/// The memory that the encoder takes for each byte of a row group.
const GROWTH: u64 = 5;

pub(super) struct TextParquet;

fn is_for_nanochat(settings: &Settings) -> bool {
    settings.trainer == Some(Trainer::Nanochat)
}

fn column(run: &Shard, piece: &Piece) -> io::Result<Vec<ArrayRef>> {
    let text = |place: io::Result<Range<u64>>| {
        let line = piece.units_of(place?);
        str::from_utf8(&line[..line.len() - 1]).map_err(io::Error::other)
    };
    let texts = run.places().map(text).collect::<io::Result<Vec<_>>>()?;
    super::shared::write::narrow::<i32>(run.len())?;
    Ok(vec![Arc::new(StringArray::from(texts))])
}

impl TextFormat for TextParquet {
    /// The line feed is not stored. It gives an empty text a length.
    fn append(&self, text: &str, out: &mut Vec<u8>) -> bool {
        out.extend(text.as_bytes());
        out.push(b'\n');
        false
    }

    fn shard_bytes(&self, settings: &Settings, split: Split) -> Option<u64> {
        match is_for_nanochat(settings) && split == Split::Val {
            true => Some(u64::MAX >> 2),
            false => settings.shard_tokens.or(Some(SHARD_BYTES)),
        }
    }

    fn path(&self, settings: &Settings, place: Place) -> String {
        let folder = if is_for_nanochat(settings) { "base_data" } else { "data" };
        format!("{folder}/{}", file_name(settings, place))
    }

    fn write(&self, shard: &Shard, path: &str, files: &mut Files) -> Result<()> {
        let schema = Schema::new(vec![Field::new(TEXT_FIELD, DataType::Utf8, false)]);
        let group_bytes = (shard.len() / LEAST_GROUPS).clamp(16, MAX_GROUP_BYTES);
        files.add(path, |out| write_row_groups(shard, schema, group_bytes, GROWTH, column, out))?;
        files.written[0].records = Some(shard.record_count());
        Ok(())
    }

    fn read(
        &self,
        path: &Path,
        first: u64,
        places: &[Range<u64>],
    ) -> io::Result<Option<Vec<String>>> {
        let file = Stored::at(path)?;
        let (footer, wanted) = (read_footer(&file)?, first..first + places.len() as u64);
        let read = || {
            let bytes = Ranges::new(&file, &[], |cursor| cursor);
            let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(bytes, footer);
            let (mut groups, mut start, mut offset) = (Vec::new(), 0_u64, first);
            for (number, group) in builder.metadata().row_groups().iter().enumerate() {
                let end = start.saturating_add(group.num_rows() as u64);
                if end <= wanted.start {
                    offset = first - end;
                } else if start < wanted.end {
                    groups.push(number);
                }
                start = end;
            }
            let own = builder.with_row_groups(groups).with_offset(offset as usize);
            let batches = own.with_limit(places.len()).build()?;
            Ok::<_, ParquetError>(batches.collect::<Result<Vec<_>, _>>()?)
        };
        let mut texts = Vec::new();
        for batch in guarded(read).map_err(invalid)? {
            let column =
                batch.column_by_name(TEXT_FIELD).and_then(|one| one.as_string_opt::<i32>());
            texts.extend(column.into_iter().flatten().flatten().map(String::from));
        }
        Ok((texts.len() == places.len()).then_some(texts))
    }
}
