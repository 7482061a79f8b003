//! Writes a Parquet file whose row groups are encoded on all threads.

use std::io;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::Schema;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowWriterOptions, compute_leaves};
use parquet::basic::{Compression, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use super::piece::Piece;
use super::shard::Shard;
use super::write::{Out, each_run};

/// A row group has the records of about `group_units`, and takes `unit_bytes` of memory for each.
/// `columns` makes the arrays of `schema` for one group.
pub(in crate::output) fn write_row_groups(
    shard: &Shard,
    schema: Schema,
    group_units: u64,
    unit_bytes: u64,
    columns: impl Fn(&Shard, &Piece) -> io::Result<Vec<ArrayRef>> + Sync,
    out: Out,
) -> io::Result<()> {
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_dictionary_enabled(false)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_created_by("tokmill".into());
    let options = ArrowWriterOptions::new()
        .with_properties(properties.build())
        .with_skip_arrow_metadata(true);
    let schema = Arc::new(schema);
    let (mut file, factory) = ArrowWriter::try_new_with_options(out, schema.clone(), options)?
        .into_serialized_writer()?;
    let encode = |number, run: &Shard, piece: Piece| {
        let columns = schema.fields().iter().zip(columns(run, &piece)?);
        drop(piece);
        let writers = factory.create_column_writers(number)?.into_iter();
        let encoded = writers.zip(columns).map(|(mut writer, (field, column))| {
            compute_leaves(field, &column)?.iter().try_for_each(|leaf| writer.write(leaf))?;
            writer.close()
        });
        Ok(encoded.collect::<Result<Vec<_>, ParquetError>>()?)
    };
    each_run(shard, group_units, unit_bytes, encode, |chunks| {
        let mut group = file.next_row_group()?;
        chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
        Ok(group.close().map(drop)?)
    })?;
    Ok(file.close().map(drop)?)
}
