//! The columns of tokenized Parquet. Each is a column of lists, with a row for each record.
//!
//! ```text
//! input_ids        the ids
//! loss_mask        uint8, with a loss mask; not for axolotl, whose collators cannot pad it
//! labels           the id, or -100 where it is masked or padding; if any can be, or for a trainer
//! attention_mask   uint8, 0 for padding; for axolotl
//! position_ids     from 0 in each document, if rows keep documents whole or are for a trainer
//! seq_lengths      the tokens of each document in a row, and of its padding; if there are rows
//! ```

use std::io;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int32Array, ListArray, UInt8Array, UInt16Array, UInt32Array};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field, Schema};

use super::shared::piece::Piece;
use super::shared::write::narrow;
use super::{Shard, Target};
use crate::base::ranges::cut_at_multiples;
use crate::job::{Dtype, Trainer};

/// The label that the loss of Hugging Face's Trainer passes over.
const IGNORED_LABEL: i32 = -100;

#[derive(Clone, Copy)]
pub(super) enum Column {
    Ids(Dtype),
    LossMask,
    Labels,
    AttentionMask,
    Positions,
    SequenceLengths,
}

/// A document within one row, or padding.
struct Sequence {
    tokens: usize,
    is_padding: bool,
    ends_row: bool,
}

impl Column {
    pub fn all_of(Target { settings, dtype, .. }: &Target) -> Vec<Self> {
        let is_for_axolotl = settings.trainer == Some(Trainer::Axolotl);
        let has_rows = settings.seq_len.is_some() && !is_for_axolotl;
        let (has_mask, has_trainer) = (settings.has_mask(), settings.trainer.is_some());
        let columns = [
            (Self::Ids(*dtype), true),
            (Self::LossMask, has_mask && !is_for_axolotl),
            (Self::Labels, has_mask || has_trainer || settings.pads()),
            (Self::AttentionMask, is_for_axolotl),
            (Self::Positions, has_rows && (settings.packs_whole() || has_trainer)),
            (Self::SequenceLengths, has_rows),
        ];
        columns
            .into_iter()
            .filter_map(|(column, is_written)| is_written.then_some(column))
            .collect()
    }

    fn field(self) -> Field {
        let (name, kind) = match self {
            Self::Ids(Dtype::Uint16) => ("input_ids", DataType::UInt16),
            Self::Ids(Dtype::Uint32) => ("input_ids", DataType::UInt32),
            Self::Ids(Dtype::Int32) => ("input_ids", DataType::Int32),
            Self::LossMask => ("loss_mask", DataType::UInt8),
            Self::Labels => ("labels", DataType::Int32),
            Self::AttentionMask => ("attention_mask", DataType::UInt8),
            Self::Positions => ("position_ids", DataType::Int32),
            Self::SequenceLengths => ("seq_lengths", DataType::Int32),
        };
        Field::new_list(name, Field::new("element", kind, false), false)
    }
}

pub(super) fn schema(columns: &[Column]) -> Schema {
    Schema::new(Vec::from_iter(columns.iter().map(|column| column.field())))
}

fn sequences(run: &Shard) -> io::Result<Vec<Sequence>> {
    let Some(row) = run.stream.seq_len else {
        return Ok(vec![Sequence {
            tokens: run.len() as usize,
            is_padding: false,
            ends_row: true,
        }]);
    };
    let mut sequences = Vec::new();
    for part in run.stream.parts(run.tokens.clone())? {
        let part = part?;
        let places = cut_at_multiples(part.place(), row).filter(|place| !place.is_empty());
        sequences.extend(places.map(|place| Sequence {
            tokens: (place.end - place.start) as usize,
            is_padding: part.item.is_padding(),
            ends_row: place.end.is_multiple_of(row),
        }));
    }
    Ok(sequences)
}

/// The arrays of `columns` for the records of `run`.
pub(super) fn arrays(columns: &[Column], run: &Shard, piece: &Piece) -> io::Result<Vec<ArrayRef>> {
    narrow::<i32>(run.len())?;
    let lengths: Vec<_> = run.lengths().collect::<io::Result<_>>()?;
    let offsets = OffsetBuffer::from_lengths(lengths.into_iter().map(|length| length as usize));
    let (sequences, mut bytes) = (sequences(run)?, Vec::new());
    piece.append(run.tokens.clone(), Dtype::Uint32, &mut bytes);
    let ids = || bytes.as_chunks().0.iter().map(|&id| u32::from_le_bytes(id));
    let unpadded = || {
        let flags = |one: &Sequence| std::iter::repeat_n(u8::from(!one.is_padding), one.tokens);
        Vec::from_iter(sequences.iter().flat_map(flags))
    };
    let mask = || {
        let mut mask = if piece.unit.has_mask { Vec::new() } else { return unpadded() };
        piece.append_mask(run.tokens.clone(), &mut mask);
        mask
    };
    let array = |&column: &Column| {
        let mut offsets = offsets.clone();
        let values: ArrayRef = match column {
            Column::Ids(Dtype::Uint16) => {
                Arc::new(UInt16Array::from_iter_values(ids().map(|id| id as u16)))
            }
            Column::Ids(Dtype::Uint32) => Arc::new(UInt32Array::from_iter_values(ids())),
            Column::Ids(Dtype::Int32) => {
                Arc::new(Int32Array::from_iter_values(ids().map(|id| id as i32)))
            }
            Column::LossMask => Arc::new(UInt8Array::from(mask())),
            Column::Labels => {
                let label =
                    |(id, is_trained)| if is_trained == 0 { IGNORED_LABEL } else { id as i32 };
                Arc::new(Int32Array::from_iter_values(ids().zip(mask()).map(label)))
            }
            Column::AttentionMask => Arc::new(UInt8Array::from(unpadded())),
            Column::Positions => {
                let positions = sequences.iter().flat_map(|one| 0..one.tokens as i32);
                Arc::new(Int32Array::from(Vec::from_iter(positions)))
            }
            Column::SequenceLengths => {
                offsets = OffsetBuffer::from_lengths(
                    sequences.split_inclusive(|one| one.ends_row).map(<[_]>::len),
                );
                Arc::new(Int32Array::from_iter_values(
                    sequences.iter().map(|one| one.tokens as i32),
                ))
            }
        };
        let element = Field::new("element", values.data_type().clone(), false);
        Arc::new(ListArray::new(element.into(), offsets, values, None)) as ArrayRef
    };
    Ok(columns.iter().map(array).collect())
}
