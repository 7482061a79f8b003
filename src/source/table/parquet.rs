//! Parquet. Each row group is a task, which streams the pages of the needed columns and no others.

use std::io::Read;
use std::sync::Arc;

use arrow_array::RecordBatchReader;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder,
};
use parquet::basic::{ConvertedType, Type as PhysicalType};
use parquet::errors::ParquetError;
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{
    FooterTail, ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy,
};
use parquet::file::reader::ChunkReader;
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use super::{Leaf, leaves};
use crate::guard::guarded;
use crate::memory::Claiming;
use crate::source::fault::Watch;
use crate::source::stream::BATCH_BYTES;
use crate::source::{Emit, Fault, Label, Part, Piece, Reader, Stop, Task};
use crate::stored::{Ranges, Stored};

const WHAT: &str = "the Parquet file";
/// A few bytes of a dictionary column can stand for any amount of text.
const MAX_BATCH_ROWS: u64 = 1024;
/// The memory for each byte of a footer or page: as stored, decompressed and decoded.
const GROWTH: u64 = 6;

pub(in crate::source) struct RowGroup {
    file: Arc<File>,
    index: usize,
    rows_before: u64,
}

struct File {
    stored: Stored,
    footer: ArrowReaderMetadata,
    /// The needed ones.
    columns: Vec<usize>,
}

impl Reader<'_> {
    pub(in crate::source) fn read_parquet(
        &self,
        label: &Label,
        stored: &Stored,
        emit: Emit,
    ) -> Result<(), Stop> {
        let (watch, claiming) = (Watch::default(), Claiming::new(self.claim(label, "its footer")));
        let bytes = Ranges::new(stored, &[], |cursor| watch.over(claiming.over(cursor, GROWTH)));
        let footer = guarded(|| read_footer(&bytes)).map_err(|cause| {
            watch.explain(&label.name, WHAT, format!("{cause}; it may be cut short"))
        })?;
        let fields = footer.schema().fields();
        let (needed, leaves) = (self.needed(label, fields)?, leaves(fields));
        let is_wanted = |path: &Vec<usize>| {
            *path == needed.text
                || needed.compared.contains(path)
                || needed.ranges.as_ref() == Some(path)
                || needed.others.iter().flatten().any(|other| other == path)
        };
        // A list's own column lies further down.
        let is_needed = |name: &str| {
            let is_within = |leaf: &Leaf| {
                name.strip_prefix(&leaf.name).is_some_and(|rest| {
                    rest.is_empty() || (leaf.kind.is_nested() && rest.starts_with('.'))
                })
            };
            leaves.iter().any(|leaf| is_within(leaf) && is_wanted(&leaf.path))
        };
        let stored_columns = footer.parquet_schema().columns().iter().enumerate();
        let columns = stored_columns
            .filter(|(_, column)| is_needed(&column.path().string()))
            .map(|(at, _)| at)
            .collect();

        let file = Arc::new(File { stored: stored.clone(), footer, columns });
        let mut rows_before = 0_u64;
        for (index, group) in file.footer.metadata().row_groups().iter().enumerate() {
            let part = Part::RowGroup(RowGroup { file: file.clone(), index, rows_before });
            emit(Piece::Task(Task { label: label.clone(), part }))?;
            rows_before =
                rows_before.saturating_add(group.num_rows().clamp(0, u32::MAX.into()) as u64);
        }
        if u64::try_from(file.footer.metadata().file_metadata().num_rows()) != Ok(rows_before) {
            return Err(Fault::damaged(&label.name, WHAT, "its row groups do not add up").into());
        }
        Ok(())
    }

    pub(in crate::source) fn read_row_group(
        &self,
        label: &Label,
        group: &RowGroup,
        emit: Emit,
    ) -> Result<(), Stop> {
        let (watch, metadata) = (Watch::default(), group.file.footer.metadata());
        let damaged = |cause: &str, rows: u64| {
            watch.explain(&label.name, WHAT, cause).on_line(group.rows_before + rows + 1)
        };
        let claiming = Claiming::new(self.claim(label, "a page of its rows"));
        let mut batches =
            guarded(|| group.open(&watch, &claiming)).map_err(|cause| damaged(&cause, 0))?;
        let needed = self.needed(label, batches.schema().fields())?;
        let mut rows = 0;
        while let Some(batch) =
            guarded(|| batches.next().transpose()).map_err(|cause| damaged(&cause, rows))?
        {
            claiming.restart();
            claiming.grow_to(2 * batch.get_array_memory_size() as u64)?;
            self.emit_rows(label, &batch, &needed, group.rows_before + rows, emit)?;
            self.advance(label, group.share(batch.num_rows() as u64));
            rows += batch.num_rows() as u64;
        }
        if u64::try_from(metadata.row_group(group.index).num_rows()) != Ok(rows) {
            return Err(damaged("a row group has other rows than it lists", rows).into());
        }
        Ok(())
    }
}

/// Strings are read as bytes, so that invalid UTF-8 costs its own row and not the row group.
fn read_footer(file: &impl ChunkReader) -> Result<ArrowReaderMetadata, ParquetError> {
    fn unmarked(column: &TypePtr) -> Result<TypePtr, ParquetError> {
        Ok(Arc::new(match &**column {
            Type::GroupType { basic_info, fields } => {
                let fields = fields.iter().map(unmarked).collect::<Result<_, _>>()?;
                Type::GroupType { basic_info: basic_info.clone(), fields }
            }
            Type::PrimitiveType { basic_info, .. }
                if basic_info.converted_type() == ConvertedType::UTF8 =>
            {
                let bytes =
                    Type::primitive_type_builder(basic_info.name(), PhysicalType::BYTE_ARRAY);
                bytes.with_repetition(basic_info.repetition()).build()?
            }
            other => other.clone(),
        }))
    }

    let mut trailer = [0; FOOTER_SIZE];
    let end = file.len().saturating_sub(FOOTER_SIZE as u64);
    file.get_read(end)?.read_exact(&mut trailer)?;
    let length = FooterTail::try_new(&trailer)?.metadata_length();
    let bytes = file.get_bytes(end.saturating_sub(length as u64), length)?;
    let schema = SchemaDescriptor::new(unmarked(
        &ParquetMetaDataReader::decode_schema(&bytes)?.root_schema_ptr(),
    )?);
    let options = ParquetMetaDataOptions::new()
        .with_schema(schema.into())
        .with_column_stats_policy(ParquetStatisticsPolicy::SkipAll);
    let footer = ParquetMetaDataReader::decode_metadata_with_options(&bytes, Some(&options))?;
    // Arrow's own types only say how to hold the same values in memory.
    ArrowReaderMetadata::try_new(
        footer.into(),
        ArrowReaderOptions::new().with_skip_arrow_metadata(true),
    )
}

impl RowGroup {
    pub fn stored(&self) -> &Stored {
        &self.file.stored
    }

    pub fn rows(&self) -> u64 {
        self.file.footer.metadata().row_group(self.index).num_rows().max(0) as u64
    }

    /// The bytes of the file that go to so many of its rows.
    pub fn share(&self, rows: u64) -> u64 {
        let all_rows = self.file.footer.metadata().file_metadata().num_rows().max(1);
        (self.stored().size().unwrap_or(0) as f64 * (rows as f64 / all_rows as f64).min(1.0)) as u64
    }

    fn open(
        &self,
        watch: &Watch,
        claiming: &Claiming,
    ) -> Result<ParquetRecordBatchReader, ParquetError> {
        let File { stored, footer, columns } = &*self.file;
        let group = footer.metadata().row_group(self.index);
        let chunks = columns.iter().map(|&column| group.column(column));
        let ranges: Vec<_> = chunks
            .clone()
            .map(|chunk| chunk.byte_range())
            .map(|(start, length)| start..start + length)
            .collect();
        let bytes: f64 = chunks.map(|chunk| chunk.uncompressed_size() as f64).sum();
        let batch_rows = (BATCH_BYTES as f64 * group.num_rows() as f64 / bytes) as u64;
        ParquetRecordBatchReaderBuilder::new_with_metadata(
            Ranges::new(stored, &ranges, |cursor| watch.over(claiming.over(cursor, GROWTH))),
            footer.clone(),
        )
        .with_row_groups(vec![self.index])
        .with_projection(ProjectionMask::leaves(footer.parquet_schema(), columns.iter().copied()))
        .with_batch_size(batch_rows.clamp(1, MAX_BATCH_ROWS) as usize)
        .build()
    }
}
