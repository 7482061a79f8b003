//! A matrix in a fastText file, which is read where it lies.
//!
//! ```text
//! dense:      | rows: i64 | columns: i64 | weights: f32 … |
//! quantized:  | has norms: u8 | rows: i64 | columns: i64 | count: i32 | codes: u8 … | quantizer |
//!             and with norms:  | a code for each row | their quantizer, of one column |
//! quantizer:  | columns: i32 | parts: i32 | columns of a part: i32 | of the last: i32 | centroids: f32 … |
//! ```
//!
//! A quantized row has a code for each part of its columns, which chooses one of 256 centroids. Sums
//! are taken in fastText's own order, so that they round in the same way.

use std::ops::Range;

use super::file::{Cursor, Flaw, require};

const CENTROIDS: usize = 256;

pub(super) struct Matrix {
    columns: usize,
    storage: Storage,
}

enum Storage {
    Dense(Range<usize>),
    Quantized { rows: Codes, norms: Option<Codes> },
}

struct Codes {
    codes: Range<usize>,
    parts: usize,
    part_columns: usize,
    centroids: Range<usize>,
}

fn weights(bytes: &[u8]) -> impl Iterator<Item = f32> {
    bytes.as_chunks().0.iter().map(|&weight| f32::from_le_bytes(weight))
}

impl Matrix {
    /// Reads a matrix that must have this shape.
    pub fn read(
        cursor: &mut Cursor,
        is_quantized: bool,
        [rows, columns]: [usize; 2],
    ) -> Result<Self, Flaw> {
        let has_norms = is_quantized && cursor.flag()?;
        require([cursor.i64()?, cursor.i64()?] == [rows as i64, columns as i64])?;
        if !is_quantized {
            return Ok(Self { columns, storage: Storage::Dense(cursor.weights(rows, columns)?) });
        }
        let code_count = cursor.count()?;
        let of_rows = Codes::read(cursor, code_count, [rows, columns])?;
        let norms = has_norms.then(|| Codes::read(cursor, rows, [rows, 1])).transpose()?;
        Ok(Self { columns, storage: Storage::Quantized { rows: of_rows, norms } })
    }

    pub fn add_row(&self, file: &[u8], row: usize, sum: &mut [f32]) {
        let norm = self.norm(file, row);
        self.each_part(file, row, |first_column, part| {
            let own = sum[first_column..].iter_mut().zip(weights(part));
            own.for_each(|(sum, weight)| *sum += norm * weight);
        });
    }

    pub fn dot_row(&self, file: &[u8], row: usize, vector: &[f32]) -> f32 {
        let mut sum = 0.0;
        self.each_part(file, row, |first_column, part| {
            let own = vector[first_column..].iter().zip(weights(part));
            own.for_each(|(value, weight)| sum += value * weight);
        });
        sum * self.norm(file, row)
    }

    #[inline]
    fn norm(&self, file: &[u8], row: usize) -> f32 {
        let Storage::Quantized { norms: Some(norms), .. } = &self.storage else { return 1.0 };
        let code = file[norms.codes.start + row];
        f32::from_le_bytes(file[norms.centroids.clone()].as_chunks().0[usize::from(code)])
    }

    /// Calls `visit` with the first column of each part of a row, and the bytes of its weights.
    #[inline]
    fn each_part(&self, file: &[u8], row: usize, mut visit: impl FnMut(usize, &[u8])) {
        let bytes = |weights: usize| weights * size_of::<f32>();
        match &self.storage {
            Storage::Dense(all) => {
                visit(0, &file[all.start + bytes(row * self.columns)..][..bytes(self.columns)])
            }
            Storage::Quantized {
                rows: Codes { codes, parts, part_columns, centroids }, ..
            } => {
                for (part, &code) in file[codes.start + row * parts..][..*parts].iter().enumerate()
                {
                    let first = part * part_columns;
                    let columns = (self.columns - first).min(*part_columns);
                    let start = first * CENTROIDS + usize::from(code) * columns;
                    visit(first, &file[centroids.start + bytes(start)..][..bytes(columns)]);
                }
            }
        }
    }
}

impl Codes {
    fn read(cursor: &mut Cursor, count: usize, [rows, columns]: [usize; 2]) -> Result<Self, Flaw> {
        let codes = cursor.table(count, 1)?;
        let (all_columns, parts) = (cursor.count()?, cursor.count()?);
        let (part_columns, last_columns) = (cursor.count()?, cursor.count()?);
        require(all_columns == columns && part_columns > 0)?;
        require(parts == columns.div_ceil(part_columns) && rows.checked_mul(parts) == Some(count))?;
        require(last_columns == columns - (parts - 1) * part_columns)?;
        Ok(Self { codes, parts, part_columns, centroids: cursor.weights(CENTROIDS, columns)? })
    }
}
