//! Reading data files. No count in a header is believed before it is checked against the file.

use std::cmp::Ordering;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use serde::de::DeserializeOwned;

use super::allowance::Allowance;
use crate::base::ranges::ranges;
use crate::base::words::sized;
use crate::io::stored::{self, Cursor};
use crate::job::Dtype;

const RUN_TOKENS: u64 = 1 << 16;
/// The limit for a header, a file of metadata, or a line of a list. Real ones have far less.
pub(in crate::output) const MAX_HEADER_BYTES: u64 = 1 << 20;

/// What is known of a data file from outside it.
#[derive(Clone, Copy)]
pub(crate) struct Hint {
    pub dtype: Option<Dtype>,
    pub vocab_size: u64,
    /// The type that the manifest or the folder's own list gives. `dtype` may be the user's guess.
    pub listed_type: Option<IdType>,
}

/// Takes ids and any mask for them, and returns whether it wants more.
pub(crate) type Visit<'a> = &'a mut dyn FnMut(&[u32], Option<&[u8]>) -> bool;

/// Numbers that may be too many to hold in memory. Any that follow an error mean nothing.
pub(crate) type Numbers = Box<dyn Iterator<Item = io::Result<u64>>>;

/// Where reading begins in a file: at this token of an array, or else at this record.
#[derive(Clone, Copy, Default)]
pub(crate) struct Start<'a> {
    pub token: u64,
    pub record: u64,
    /// The [offsets](crate::output::format::TokenFormat::record_offsets) from that record on, if known.
    pub offsets: Option<&'a [u64]>,
}

pub(crate) enum Opened {
    /// Ids back to back, from `offset` on.
    Array {
        file: Cursor,
        offset: u64,
        tokens: u64,
        id_type: IdType,
    },
    Records(Scan),
}

/// Visits each record from the given one on.
type Scan = Box<dyn FnOnce(Start, &Allowance, Visit) -> io::Result<()>>;

/// A little-endian integer. Other programs write more kinds than we do.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct IdType {
    bytes: usize,
    is_signed: bool,
}

pub(in crate::output) fn invalid(problem: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem.to_string())
}

pub(in crate::output) fn require(holds: bool, problem: &str) -> io::Result<()> {
    if holds { Ok(()) } else { Err(invalid(problem)) }
}

impl Hint {
    pub(in crate::output) fn id_type(self) -> io::Result<IdType> {
        let dtype = self.dtype.ok_or(io::ErrorKind::InvalidInput)?;
        require(
            self.vocab_size <= u64::from(dtype.max_id()) + 1,
            &format!("{dtype} cannot hold this tokenizer's ids"),
        )?;
        Ok(dtype.into())
    }
}

impl From<Dtype> for IdType {
    fn from(dtype: Dtype) -> Self {
        Self { bytes: dtype.width().bytes(), is_signed: dtype == Dtype::Int32 }
    }
}

impl IdType {
    /// The type that has this name in NumPy, such as `int64`.
    pub(in crate::output) fn named(name: &str) -> io::Result<Self> {
        match name.trim_start_matches('u').strip_prefix("int").map(str::parse::<usize>) {
            Some(Ok(bits @ (8 | 16 | 32 | 64))) => {
                Ok(Self { bytes: bits / 8, is_signed: !name.starts_with('u') })
            }
            _ => Err(invalid(format!("its values are of type {name:?}, which holds no ids"))),
        }
    }

    /// NumPy's code for this type, such as `<u2`.
    pub fn numpy_code(self) -> String {
        format!("<{}{}", if self.is_signed { 'i' } else { 'u' }, self.bytes)
    }

    /// The nearest of the types that tokmill writes.
    pub fn dtype(self) -> Dtype {
        match (self.bytes, self.is_signed) {
            (..=2, _) => Dtype::Uint16,
            (_, true) => Dtype::Int32,
            (_, false) => Dtype::Uint32,
        }
    }

    /// How each value compares with 0.
    pub(in crate::output) fn signs(self, bytes: &[u8]) -> impl Iterator<Item = Ordering> {
        bytes.chunks_exact(self.bytes).map(move |value| {
            match self.is_signed && value[self.bytes - 1] >= 0x80 {
                true => Ordering::Less,
                false => value.iter().any(|&byte| byte != 0).cmp(&false),
            }
        })
    }

    /// Replaces the content of `ids` with the values in `bytes`.
    pub(in crate::output) fn decode(self, bytes: &[u8], ids: &mut Vec<u32>) -> io::Result<()> {
        require(bytes.len().is_multiple_of(self.bytes), "an array ends within an id")?;
        ids.clear();
        match self.bytes {
            1 => ids.extend(bytes.iter().map(|&id| u32::from(id))),
            2 => {
                ids.extend(bytes.as_chunks().0.iter().map(|&id| u32::from(u16::from_le_bytes(id))))
            }
            4 => ids.extend(bytes.as_chunks().0.iter().map(|&id| u32::from_le_bytes(id))),
            _ => ids.extend(
                bytes
                    .as_chunks()
                    .0
                    .iter()
                    .map(|&id| u64::from_le_bytes(id).try_into().unwrap_or(u32::MAX)),
            ),
        }
        let sign_bit = 1 << (8 * self.bytes.min(4) - 1);
        require(
            !self.is_signed || ids.iter().all(|id| id & sign_bit == 0),
            "it holds a negative or huge id",
        )
    }
}

impl Opened {
    /// Opens the ids from `offset` to the end of the file. Their count must be any that is
    /// `listed`.
    pub(in crate::output) fn array(
        path: &Path,
        offset: u64,
        id_type: IdType,
        listed: Option<u64>,
    ) -> io::Result<Self> {
        let file = stored::open(path)?;
        let bytes = file.size().checked_sub(offset).ok_or(io::ErrorKind::UnexpectedEof)?;
        let tokens = bytes / id_type.bytes as u64;
        require(bytes.is_multiple_of(id_type.bytes as u64), "it is cut short within an id")?;
        if let Some(listed) = listed.filter(|&listed| listed != tokens) {
            return Err(invalid(format!("it has {tokens} tokens, but should have {listed}")));
        }
        Ok(Self::Array { file, offset, tokens, id_type })
    }

    /// Visits each record, or an array in runs. `mask` is the file that has an array's loss mask.
    pub fn scan(
        self,
        start: Start,
        mask: Option<&Path>,
        allowance: &Allowance,
        visit: Visit,
    ) -> io::Result<()> {
        let (mut file, offset, tokens, id_type) = match self {
            Self::Array { file, offset, tokens, id_type } => (file, offset, tokens, id_type),
            Self::Records(scan) => return scan(start, allowance, visit),
        };
        let first = start.token.min(tokens);
        file.seek(SeekFrom::Start(offset + first * id_type.bytes as u64))?;
        let mut mask_file = mask.map(stored::open).transpose()?;
        if let Some(mask_file) = &mut mask_file {
            require(mask_file.size() == tokens, "its loss mask has another length")?;
            mask_file.seek(SeekFrom::Start(first))?;
        }
        let mut ids = Vec::new();
        for run in ranges(first..tokens, RUN_TOKENS) {
            let count = run.end - run.start;
            id_type.decode(&take(&mut file, count * id_type.bytes as u64)?, &mut ids)?;
            let mask = mask_file.as_mut().map(|file| take(file, count)).transpose()?;
            if !visit(&ids, mask.as_deref()) {
                break;
            }
        }
        Ok(())
    }
}

/// Reads exactly so many bytes. Memory grows only as they come, since `bytes` may be a lie.
pub(in crate::output) fn take(reader: impl Read, bytes: u64) -> io::Result<Vec<u8>> {
    let mut taken = Vec::with_capacity(bytes.min(1 << 20) as usize);
    if reader.take(bytes).read_to_end(&mut taken)? as u64 != bytes {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(taken)
}

/// Reads a little-endian integer of `bytes` bytes.
pub(in crate::output) fn number(mut reader: impl Read, bytes: usize) -> io::Result<u64> {
    let mut word = [0; 8];
    reader.read_exact(&mut word[..bytes])?;
    Ok(u64::from_le_bytes(word))
}

/// Reads `N` little-endian integers of 4 bytes each.
pub(in crate::output) fn words<const N: usize>(reader: impl Read) -> io::Result<[u64; N]> {
    let bytes = take(reader, 4 * N as u64)?;
    Ok(std::array::from_fn(|at| u32::from_le_bytes(bytes.as_chunks().0[at]).into()))
}

/// Reads `count` integers of `bytes` bytes each, one by one, from `offset` on in a file.
pub(in crate::output) fn numbers_at(
    path: &Path,
    offset: u64,
    count: u64,
    bytes: usize,
) -> io::Result<Numbers> {
    let mut file = BufReader::new(stored::open_at(path, offset)?);
    Ok(Box::new((0..count).map(move |_| number(&mut file, bytes))))
}

/// Refuses `what`, a header or the like, if it is over the limit.
pub(in crate::output) fn check_header_bytes(what: &str, bytes: u64) -> io::Result<()> {
    match bytes {
        ..=MAX_HEADER_BYTES => Ok(()),
        _ => Err(invalid(format!("{what} is over the limit of {}", sized(MAX_HEADER_BYTES)))),
    }
}

/// Opens a file that goes with a data file, if it is there. An error names it.
pub(in crate::output) fn companion(path: &Path) -> io::Result<Option<Cursor>> {
    match stored::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(io::Error::other(format!("{}: {error}", path.display()))),
        Ok(file) => Ok(Some(file)),
    }
}

/// Reads the `index.json` in a folder. Only what `T` has of it is held in memory.
pub(in crate::output) fn index_json<T: DeserializeOwned>(folder: &Path) -> io::Result<Option<T>> {
    let parsed = companion(&folder.join("index.json"))?
        .map(|file| serde_json::from_reader(BufReader::new(file)));
    parsed.transpose().map_err(|error| invalid(format!("index.json: {error}")))
}

/// Visits a record whose loss mask is stored as integers, and returns whether more are wanted.
pub(in crate::output) fn visit_record(
    ids: &[u32],
    mask: Option<&[u32]>,
    visit: Visit,
) -> io::Result<bool> {
    let fits = mask.is_none_or(|mask| mask.len() == ids.len());
    require(fits, "a loss mask has another length than its ids")?;
    let mask = mask.map(|mask| Vec::from_iter(mask.iter().map(|&value| u8::from(value != 0))));
    Ok(visit(ids, mask.as_deref()))
}

pub(in crate::output) fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found == extension)
}
