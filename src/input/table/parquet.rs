//! Parquet. Each row group is a task, which streams the pages of the needed columns and no others.

use std::io::Read;
use std::sync::Arc;

use arrow_array::RecordBatchReader;
use arrow_schema::{Fields, Schema};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder,
};
use parquet::basic::{Compression, ConvertedType, Encoding, LogicalType, Type as PhysicalType};
use parquet::errors::ParquetError;
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{
    FooterTail, ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy,
};
use parquet::file::reader::ChunkReader;
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use super::pages::PageMemory;
use super::{Needed, emit_rows, schema};
use crate::base::guard::guarded;
use crate::input::stream::BATCH_BYTES;
use crate::input::watch::Watch;
use crate::input::{Fault, FileReader, Part, Stop};
use crate::io::memory::Claiming;
use crate::io::stored::{Ranges, Stored};

const WHAT: &str = "the Parquet file";
const MAX_BATCH_ROWS: u64 = 1024;
/// A string that is stored as its difference from the one before is copied out of its page, and may
/// be as long as all of that.
const MAX_DELTA_BATCH_ROWS: u64 = 16;
/// The memory for each byte of a footer, as it is stored and decoded.
const FOOTER_FACTOR: u64 = 6;
/// Key management tools write this beside each key's name.
const KEY_MARK: &[u8] = b"keyMaterialType";

pub(in crate::input) struct RowGroup {
    file: Arc<File>,
    index: usize,
    rows_before: u64,
}

struct File {
    stored: Stored,
    footer: ArrowReaderMetadata,
    /// The numbers of the stored columns that are read.
    columns: Vec<usize>,
    /// Whether the footer names keys, so that a page which cannot be read is an encrypted one.
    has_keys: bool,
}

enum Footer {
    Plain { metadata: ArrowReaderMetadata, has_keys: bool },
    Encrypted,
}

fn encrypted(name: &str) -> Fault {
    let hint = "read it with its key, and save it again without encryption";
    Fault::bad_file(name, "the Parquet file is encrypted", hint)
}

/// Marks the fields that hold JSON. The leaves of `fields` are the stored `columns`, in order.
fn marked(
    fields: &Fields,
    footer: &ArrowReaderMetadata,
    columns: impl Iterator<Item = usize>,
) -> Fields {
    let mut are_json = columns.map(|at| {
        let column = footer.parquet_schema().column(at);
        column.converted_type() == ConvertedType::JSON
            || column.logical_type_ref() == Some(&LogicalType::Json)
    });
    schema::with_leaves_changed(fields, &mut |field| match are_json.next() {
        Some(true) => schema::as_json(field),
        _ => field,
    })
}

pub fn read(file: &mut FileReader, stored: &Stored) -> Result<(), Stop> {
    let name = file.name();
    let (watch, claiming) = (Watch::default(), Claiming::new(file.claim("its footer")));
    let bytes = Ranges::new(stored, &[], |cursor| watch.over(claiming.over(cursor, FOOTER_FACTOR)));
    let footer = guarded(|| read_footer(&bytes))
        .map_err(|cause| watch.explain(name, WHAT, format!("{cause}; it may be cut short")))?;
    let Footer::Plain { metadata: footer, has_keys } = footer else {
        return Err(encrypted(name).into());
    };
    let fields =
        marked(footer.schema().fields(), &footer, 0..footer.parquet_schema().num_columns());
    let columns = Needed::of(file, &fields)?.stored_columns();
    let groups = footer.metadata().row_groups().iter();
    let mut chunks =
        groups.flat_map(|group| columns.iter().filter_map(|&at| group.columns().get(at)));
    if chunks.any(|chunk| chunk.compression() == Compression::LZO) {
        let message = "is compressed with LZO, which tokmill does not read";
        return Err(Fault::bad_file(name, message, "save it again with another codec").into());
    }

    let parquet = Arc::new(File { stored: stored.clone(), footer, columns, has_keys });
    let mut rows_before = 0_u64;
    for (index, group) in parquet.footer.metadata().row_groups().iter().enumerate() {
        file.emit_task(Part::RowGroup(RowGroup { file: parquet.clone(), index, rows_before }))?;
        rows_before = rows_before.saturating_add(group.num_rows().clamp(0, u32::MAX.into()) as u64);
    }
    if u64::try_from(parquet.footer.metadata().file_metadata().num_rows()) != Ok(rows_before) {
        return Err(Fault::damaged(name, WHAT, "its row groups do not add up").into());
    }
    Ok(())
}

/// Strings are read as bytes, so that invalid UTF-8 costs its own row and not the row group.
fn read_footer(file: &impl ChunkReader) -> Result<Footer, ParquetError> {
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
    let tail = FooterTail::try_new(&trailer)?;
    if tail.is_encrypted_footer() {
        return Ok(Footer::Encrypted);
    }
    let length = tail.metadata_length();
    let bytes = file.get_bytes(end.saturating_sub(length as u64), length)?;
    let schema = SchemaDescriptor::new(unmarked(
        &ParquetMetaDataReader::decode_schema(&bytes)?.root_schema_ptr(),
    )?);
    let options = ParquetMetaDataOptions::new()
        .with_schema(schema.into())
        .with_column_stats_policy(ParquetStatisticsPolicy::SkipAll);
    let footer = ParquetMetaDataReader::decode_metadata_with_options(&bytes, Some(&options))?;
    // Arrow's own types only say how to hold the same values in memory.
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let plain = ArrowReaderMetadata::try_new(footer.into(), options)?;
    // Views point into pages. Copies of a dictionary's strings could take any amount of memory.
    let views =
        Schema::new(schema::with_leaves_changed(plain.schema().fields(), &mut schema::as_view));
    let options = ArrowReaderOptions::new().with_schema(views.into());
    let metadata = ArrowReaderMetadata::try_new(plain.metadata().clone(), options)?;
    Ok(Footer::Plain { metadata, has_keys: memchr::memmem::find(&bytes, KEY_MARK).is_some() })
}

impl RowGroup {
    pub fn read(&self, file: &mut FileReader) -> Result<(), Stop> {
        let (name, watch, metadata) = (file.name(), Watch::default(), self.file.footer.metadata());
        let damaged = |cause: &str, rows: u64| {
            let fault = match watch.check(name, WHAT) {
                Err(fault) => fault,
                Ok(()) if self.file.has_keys => encrypted(name),
                Ok(()) => Fault::damaged(name, WHAT, cause),
            };
            fault.on_line(self.rows_before + rows + 1)
        };
        let memory = PageMemory::new(file.claim("a page of its rows"));
        let mut batches =
            guarded(|| self.open(&watch, &memory)).map_err(|cause| damaged(&cause, 0))?;
        let File { footer, columns, .. } = &*self.file;
        let fields = marked(batches.schema().fields(), footer, columns.iter().copied());
        let needed = Needed::of(file, &fields)?;
        let mut rows = 0;
        while let Some(batch) =
            guarded(|| batches.next().transpose()).map_err(|cause| damaged(&cause, rows))?
        {
            memory.end_batch();
            emit_rows(file, &batch, &needed, self.rows_before + rows)?;
            file.advance(self.share(batch.num_rows() as u64));
            rows += batch.num_rows() as u64;
        }
        if u64::try_from(metadata.row_group(self.index).num_rows()) != Ok(rows) {
            return Err(damaged("a row group has other rows than it lists", rows).into());
        }
        Ok(())
    }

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
        memory: &PageMemory,
    ) -> Result<ParquetRecordBatchReader, ParquetError> {
        let File { stored, footer, columns, .. } = &*self.file;
        let group = footer.metadata().row_group(self.index);
        let chunks = columns.iter().map(|&column| group.column(column));
        let ranges: Vec<_> = chunks
            .clone()
            .map(|chunk| chunk.byte_range())
            .map(|(start, length)| start..start + length)
            .collect();
        let has_lists = chunks.clone().any(|chunk| chunk.column_descr().max_rep_level() > 0);
        let has_deltas = chunks
            .clone()
            .any(|chunk| chunk.encodings().any(|one| one == Encoding::DELTA_BYTE_ARRAY));
        let max_rows = if has_deltas { MAX_DELTA_BATCH_ROWS } else { MAX_BATCH_ROWS };
        let bytes: f64 =
            chunks.map(|chunk| chunk.uncompressed_size() as f64 + chunk.num_values() as f64).sum();
        let batch_rows = (BATCH_BYTES as f64 * group.num_rows() as f64 / bytes) as u64;
        let file = Ranges::new(stored, &ranges, |cursor| watch.over(cursor));
        let copies = if has_deltas { MAX_DELTA_BATCH_ROWS } else { 0 };
        let pages = memory.over(file, watch, has_lists, copies);
        ParquetRecordBatchReaderBuilder::new_with_metadata(pages, footer.clone())
            .with_row_groups(vec![self.index])
            .with_projection(ProjectionMask::leaves(
                footer.parquet_schema(),
                columns.iter().copied(),
            ))
            .with_batch_size(batch_rows.clamp(1, max_rows) as usize)
            .build()
    }
}
