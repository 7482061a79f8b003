//! NumPy arrays, named as build-nanogpt names them. The header is what `numpy.save` writes.
//!
//! ```text
//! NAME_val_000000.npy, then NAME_train_000001.npy upward:
//! | \x93NUMPY | 1 | 0 | length: u16 | {'descr': '<u2', 'fortran_order': False, 'shape': (N,), } | id | ...
//! ```

use std::io;
use std::path::Path;

use super::shared::read::{IdType, check_header_bytes, invalid, number, require, take};
use super::{Cut, Files, Hint, Opened, Place, Shard, Target, TokenFormat, Usage, llmc};
use crate::io::stored;
use crate::job::Dtype;
use crate::{Error, Result};

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";

pub(super) struct Npy;

impl TokenFormat for Npy {
    fn dtypes(&self) -> &[Dtype] {
        &[Dtype::Uint16, Dtype::Uint32, Dtype::Int32]
    }

    fn cut(&self) -> Cut {
        Cut::Tokens
    }

    fn default_shard_tokens(&self, _: &Target) -> Option<u64> {
        Some(llmc::SHARD_TOKENS)
    }

    fn check(&self, target: &Target) -> Result<()> {
        let Some(word) = ["train", "val"].into_iter().find(|word| target.name().contains(word))
        else {
            return Ok(());
        };
        let message = format!(
            "--name has {word:?} in it, so the loader would take every file for that split"
        );
        Err(Error::usage(message, "choose another name"))
    }

    fn warning(&self, _: &Target, shards: &[u64]) -> Option<String> {
        llmc::short_shard_warning(shards)
    }

    fn path(&self, target: &Target, place: Place) -> String {
        format!("{}.npy", llmc::stem(target, place))
    }

    fn write(&self, target: &Target, shard: &Shard, path: &str, files: &mut Files) -> Result<()> {
        let (code, tokens) = (IdType::from(target.dtype).numpy_code(), shard.len());
        let fields =
            format!("{{'descr': '{code}', 'fortran_order': False, 'shape': ({tokens},), }}");
        let header = [MAGIC, &[1, 0, 118, 0], format!("{fields:117}\n").as_bytes()].concat();
        files.add_array(path, &header, shard, target.dtype)
    }

    fn usage(&self, _: &Target, file: &str, _: &str) -> Usage {
        Usage::of_file("NumPy", format!("tokens = np.load({file}, mmap_mode=\"r\")"))
    }

    fn recognizes(&self, _: &Path, head: &[u8]) -> bool {
        head.starts_with(MAGIC)
    }

    fn open(&self, path: &Path, _: Hint) -> io::Result<Opened> {
        let mut file = stored::open(path)?;
        let start = take(&mut file, 8)?;
        require(start.starts_with(MAGIC), "it has no NumPy header")?;
        let length_bytes = if start[6] == 1 { 2 } else { 4 };
        let length = number(&mut file, length_bytes)?;
        check_header_bytes("its header", length)?;
        let fields = String::from_utf8_lossy(&take(file, length)?).replace(' ', "");
        let (type_name, tokens) = parse(&fields)
            .ok_or_else(|| invalid("it is no little-endian array of integers in row order"))?;
        let offset = 8 + length_bytes as u64 + length;
        Opened::array(path, offset, IdType::named(&type_name)?, Some(tokens))
    }
}

/// The type's name and the number of values.
fn parse(fields: &str) -> Option<(String, u64)> {
    let value = |start: &str, end: char| fields.split_once(start)?.1.split(end).next();
    let (sign, bytes) = value("'descr':'", '\'')?.strip_prefix(['<', '|'])?.split_at_checked(1)?;
    let name = format!(
        "{}{}",
        [("u", "uint"), ("i", "int")].iter().find(|known| known.0 == sign)?.1,
        8 * u32::from(bytes.parse::<u8>().ok()?)
    );
    let mut sizes = value("'shape':(", ')')?.split_terminator(',');
    let tokens = sizes.try_fold(1_u64, |product, size| product.checked_mul(size.parse().ok()?))?;
    fields.contains("'fortran_order':False").then_some((name, tokens))
}
