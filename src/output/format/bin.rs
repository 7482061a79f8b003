//! nanoGPT's layout: little-endian ids with no header. Shards cut through documents, so joining a
//! split's shards gives the bytes of the single file.
//!
//! ```text
//! train.bin, or train_000000.bin upward:  | id | id | id | ...
//! ```

use std::io;
use std::path::Path;

use super::shared::read::has_extension;
use super::{Cut, Files, Hint, Opened, Place, Shard, Target, TokenFormat, Usage};
use crate::Result;
use crate::job::Dtype;

pub(super) struct Bin;

impl TokenFormat for Bin {
    fn dtypes(&self) -> &[Dtype] {
        &[Dtype::Uint16, Dtype::Uint32, Dtype::Int32]
    }

    fn cut(&self) -> Cut {
        Cut::Tokens
    }

    fn warning(&self, target: &Target, _: &[u64]) -> Option<String> {
        let warning = format!(
            "nanoGPT's train.py reads uint16; change that to {} for these files",
            target.dtype
        );
        (target.dtype != Dtype::Uint16).then_some(warning)
    }

    fn path(&self, target: &Target, place: Place) -> String {
        format!("{}.bin", target.numbered_stem(place))
    }

    fn write(&self, target: &Target, shard: &Shard, path: &str, files: &mut Files) -> Result<()> {
        files.add_array(path, &[], shard, target.dtype)
    }

    fn usage(&self, target: &Target, file: &str, _: &str) -> Usage {
        memmap_usage(target, file, 0)
    }

    fn recognizes(&self, path: &Path, _: &[u8]) -> bool {
        has_extension(path, "bin")
    }

    fn open(&self, path: &Path, hint: Hint) -> io::Result<Opened> {
        Opened::array(path, 0, hint.id_type()?, None)
    }
}

/// The usage of any format that is a header and then an array.
pub(super) fn memmap_usage(target: &Target, file: &str, header_bytes: usize) -> Usage {
    let offset = if header_bytes > 0 { format!(", offset={header_bytes}") } else { String::new() };
    let rows =
        target.settings.seq_len.map(|row| format!(".reshape(-1, {row})")).unwrap_or_default();
    let line =
        format!("tokens = np.memmap({file}, dtype=np.{}, mode=\"r\"{offset}){rows}", target.dtype);
    Usage::of_file("NumPy", line)
}
