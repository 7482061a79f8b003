//! Parquet for Hugging Face `datasets`, with a row for each record, compressed with zstd. Its
//! [columns](super::parquet_columns) depend on the rows, the mask and the trainer.
//!
//! ```text
//! data/train-00000-of-00001.parquet, data/validation-00000-of-00001.parquet
//! ```

use std::io;
use std::path::Path;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, RecordBatch};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Type as PhysicalType;
use parquet::errors::ParquetError;
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor};

use super::parquet_columns::{Column, arrays, schema};
use super::shared::pages::PageClaims;
use super::shared::read::{IdType, has_extension, invalid, number, require};
use super::shared::row_groups::write_row_groups;
use super::{Allowance, Files, Hint, Opened, Place, Shard, Target, TokenFormat, Usage, Visit};
use crate::Result;
use crate::base::guard::guarded;
use crate::io::stored::{Ranges, Stored};
use crate::job::{Dtype, Settings};

const ROW_GROUP_TOKENS: u64 = 1 << 20;
/// The memory that the encoder takes for each token of a row group, and besides for each column.
const TOKEN_BYTES: u64 = 22;
const COLUMN_BYTES: u64 = 10;

/// The columns that say what is trained on. Hugging Face's two count only if ours is missing.
const MASK_COLUMNS: [&str; 3] = ["loss_mask", "labels", "attention_mask"];

/// Rows are read in batches of about so many tokens.
const BATCH_TOKENS: i64 = 1 << 17;
const MAX_BATCH_ROWS: i64 = 64;
/// The memory for each byte of a footer, once it is decoded.
const FOOTER_GROWTH: u64 = 16;
const NO_IDS: &str = "it has no list column input_ids; for text, use tokmill build";
const OTHER_ROWS: &str = "it has other rows than it lists";

pub(super) struct Parquet;

/// A name goes last, since `datasets` takes all before the numbers for the split.
pub(super) fn file_name(settings: &Settings, place @ Place { number, count, .. }: Place) -> String {
    let split = place.word("validation");
    let name = settings.name.as_ref().map(|name| format!("-{name}"));
    format!("{split}-{number:05}-of-{count:05}{}.parquet", name.unwrap_or_default())
}

impl TokenFormat for Parquet {
    fn dtypes(&self) -> &[Dtype] {
        &[Dtype::Int32, Dtype::Uint16, Dtype::Uint32]
    }

    /// A shard takes 500 MB in memory, as those of `datasets` do.
    fn default_shard_tokens(&self, _: &Target) -> Option<u64> {
        Some(125_000_000)
    }

    fn path(&self, target: &Target, place: Place) -> String {
        format!("data/{}", file_name(target.settings, place))
    }

    fn mask_path(&self, _: &str) -> Option<String> {
        None
    }

    fn write(&self, target: &Target, shard: &Shard, path: &str, files: &mut Files) -> Result<()> {
        let columns = &Column::all_of(target);
        let token_bytes = TOKEN_BYTES + COLUMN_BYTES * columns.len() as u64;
        let make = |run: &Shard, piece: &_| arrays(columns, run, piece);
        files.add(path, |out| {
            write_row_groups(shard, schema(columns), ROW_GROUP_TOKENS, token_bytes, make, out)
        })
    }

    fn usage(&self, _: &Target, _: &str, folder: &str) -> Usage {
        let line = match folder.trim_end_matches('"').trim_end_matches("data") {
            // `datasets` names a dataset after its folder, and finds no name in a dot.
            root if root.ends_with("./") => {
                format!("dataset = load_dataset(\"parquet\", data_dir={folder})")
            }
            root => format!("dataset = load_dataset({root}\")"),
        };
        Usage::of_folder("datasets", line)
    }

    fn recognizes(&self, path: &Path, head: &[u8]) -> bool {
        has_extension(path, "parquet") || head.starts_with(b"PAR1\x15")
    }

    fn open(&self, path: &Path, _: Hint) -> io::Result<Opened> {
        let file = Stored::at(path)?;
        Ok(Opened::Records(Box::new(move |start, allowance, visit| {
            scan(&file, start.record, allowance, visit)
        })))
    }
}

/// Visits the rows from `first` on.
fn scan(file: &Stored, mut first: u64, allowance: &Allowance, visit: Visit) -> io::Result<()> {
    let _claim = allowance.hold("its footer", footer_bytes(file)? * FOOTER_GROWTH)?;
    let footer = read_footer(file)?;
    let columns = needed_columns(footer.parquet_schema())?;
    let claims = PageClaims::new(allowance.hold("a page of its rows", 0)?);
    let failed = |cause: String| claims.take_refusal().unwrap_or_else(|| invalid(cause));
    let mut all_rows = 0_u64;
    for (number, group) in footer.metadata().row_groups().iter().enumerate() {
        let rows = group.num_rows() as u64;
        let skipped = first.min(rows);
        (first, all_rows) = (first - skipped, all_rows.saturating_add(rows));
        if skipped == rows {
            continue;
        }
        let open = || open_group(file, &footer, number, &columns, &claims, skipped);
        let (mut batches, mut read) = (guarded(open).map_err(failed)?, skipped);
        while let Some(batch) = guarded(|| batches.next().transpose()).map_err(failed)? {
            read += batch.num_rows() as u64;
            if !visit_rows(&batch, visit)? {
                return Ok(());
            }
            claims.end_batch();
        }
        require(read == rows, OTHER_ROWS)?;
    }
    require(all_rows == footer.metadata().file_metadata().num_rows() as u64, OTHER_ROWS)
}

pub(super) fn read_footer(file: &Stored) -> io::Result<ArrowReaderMetadata> {
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let bytes = Ranges::new(file, &[], |cursor| cursor);
    guarded(|| ArrowReaderMetadata::load(&bytes, options)).map_err(invalid)
}

/// The footer's length stands before the magic word that ends the file.
fn footer_bytes(file: &Stored) -> io::Result<u64> {
    let size = file.size().unwrap_or(0);
    let listed = number(file.open(size.saturating_sub(8)..size)?, 4)?;
    // The decoder names the damage.
    Ok(if listed < size { listed } else { 0 })
}

/// The places of the ids and of any masks among the file's columns, the ids first.
fn needed_columns(schema: &SchemaDescriptor) -> io::Result<Vec<usize>> {
    let find = |name: &str| {
        let is_list = |column: &ColumnDescPtr| column.max_rep_level() > 0;
        schema
            .columns()
            .iter()
            .position(|column| column.path().parts()[0] == name && is_list(column))
    };
    let mut columns = vec![find("input_ids").or(find("tokens")).ok_or_else(|| invalid(NO_IDS))?];
    match find(MASK_COLUMNS[0]) {
        Some(own) => columns.push(own),
        None => columns.extend(MASK_COLUMNS[1..].iter().filter_map(|name| find(name))),
    }
    for column in columns.iter().map(|&at| schema.column(at)) {
        let kinds = [PhysicalType::BOOLEAN, PhysicalType::INT32, PhysicalType::INT64];
        let problem = format!("its column {} holds no integers", column.path().parts()[0]);
        require(kinds.contains(&column.physical_type()), &problem)?;
    }
    Ok(columns)
}

/// The reader for a row group, from the row `first` of it on.
fn open_group(
    file: &Stored,
    footer: &ArrowReaderMetadata,
    number: usize,
    columns: &[usize],
    claims: &PageClaims,
    first: u64,
) -> Result<ParquetRecordBatchReader, ParquetError> {
    let group = footer.metadata().row_group(number);
    let ranges = columns.iter().map(|&at| group.column(at).byte_range());
    let ranges = Vec::from_iter(ranges.map(|(start, length)| start..start + length));
    let ids = group.column(columns[0]).num_values();
    if columns.iter().any(|&at| group.column(at).num_values() != ids) {
        return Err(ParquetError::General("a mask has another length than its ids".into()));
    }
    let batch_rows = BATCH_TOKENS / (ids / group.num_rows()).max(1);
    ParquetRecordBatchReaderBuilder::new_with_metadata(claims.over(file, &ranges), footer.clone())
        .with_row_groups(vec![number])
        .with_offset(first as usize)
        .with_projection(ProjectionMask::leaves(footer.parquet_schema(), columns.iter().copied()))
        .with_batch_size(batch_rows.clamp(1, MAX_BATCH_ROWS) as usize)
        .build()
}

/// Visits each row of a batch, and returns whether more are wanted.
fn visit_rows(batch: &RecordBatch, visit: Visit) -> io::Result<bool> {
    let list = |name: &str| batch.column_by_name(name)?.as_list_opt::<i32>();
    let rows = list("input_ids").or(list("tokens")).ok_or_else(|| invalid(NO_IDS))?;
    let has_own_mask = list(MASK_COLUMNS[0]).is_some();
    let mask_columns = &MASK_COLUMNS[if has_own_mask { 0..1 } else { 1..3 }];
    let mut ids = Vec::new();
    for row in 0..batch.num_rows() {
        let values = values_of(rows, row)?;
        id_type(&values)?.decode(&values.to_data().buffers()[0], &mut ids)?;
        let mut mask = vec![1; ids.len()];
        for (name, column) in mask_columns.iter().filter_map(|&name| Some((name, list(name)?))) {
            let values = values_of(column, row)?;
            require(
                values.len() == ids.len(),
                &format!("a row's {name} has another length than its ids"),
            )?;
            let data = values.to_data();
            let is_trained: Vec<_> = match values.as_boolean_opt() {
                Some(flags) => flags.values().iter().collect(),
                None => id_type(&values)?
                    .signs(&data.buffers()[0])
                    .map(|sign| sign.is_gt() || (name == "labels" && sign.is_eq()))
                    .collect(),
            };
            mask.iter_mut()
                .zip(is_trained)
                .for_each(|(byte, is_trained)| *byte &= u8::from(is_trained));
        }
        if !visit(&ids, (has_own_mask || mask.contains(&0)).then_some(&mask)) {
            return Ok(false);
        }
    }
    Ok(true)
}

fn values_of(rows: &ListArray, row: usize) -> io::Result<ArrayRef> {
    let values = rows.value(row);
    require(rows.is_valid(row) && values.null_count() == 0, "it holds a null").map(|()| values)
}

fn id_type(values: &ArrayRef) -> io::Result<IdType> {
    IdType::named(&values.data_type().to_string().to_lowercase())
}
