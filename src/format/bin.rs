//! nanoGPT's layout: little-endian ids with no header. Shards cut through documents, so joining a
//! split's shards gives the bytes of the single file.
//!
//! ```text
//! train.bin, or train_000000.bin upward:  | id | id | id | ...
//! ```

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

use tokmill_encode::Width;

use super::{TokenLayout, stem};
use crate::Split;
use crate::config::Dtype;

pub(super) struct Bin;

impl TokenLayout for Bin {
    fn dtypes(&self) -> &[Dtype] {
        &[Dtype::Uint16, Dtype::Uint32, Dtype::Int32]
    }

    fn file_name(&self, prefix: Option<&str>, split: Split, shard: Option<u64>) -> String {
        let shard = shard.map(|shard| format!("_{shard:06}")).unwrap_or_default();
        format!("{}{shard}.bin", stem(prefix, split))
    }

    fn write(&self, ids: &[u8], width: Width, dtype: Dtype, out: &mut Vec<u8>) {
        if width == dtype.width() {
            out.extend_from_slice(ids);
        } else {
            width.ids(ids).for_each(|id| dtype.width().push(id, out));
        }
    }

    fn read(
        &self,
        mut file: &File,
        dtype: Dtype,
        at: Range<u64>,
        ids: &mut Vec<u32>,
    ) -> io::Result<()> {
        let width = dtype.width();
        let offset = |token: u64| token.saturating_mul(width.bytes() as u64);
        if offset(at.end) > file.metadata()?.len() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let mut bytes = vec![0; offset(at.end - at.start) as usize];
        file.seek(SeekFrom::Start(offset(at.start)))?;
        file.read_exact(&mut bytes)?;
        ids.extend(width.ids(&bytes));
        Ok(())
    }
}
