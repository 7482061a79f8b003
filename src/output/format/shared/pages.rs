//! Claims the memory for each page of a Parquet file as the decoder reads its header. Only that
//! tells how large the page is once it is decompressed, and how many values it stands for.
//!
//! ```text
//! header, in Thrift:  | kind | bytes | stored bytes | any checksum | { values | ... } |
//! ```

use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use super::allowance::Held;
use super::wire::varint;
use crate::io::stored::{Cursor, Ranges, Stored};

/// The memory for an id in each column of a batch: its value and its levels, and copies of those.
const VALUE_BYTES: u64 = 16;
/// The numbers that matter are within so many bytes of a header's start.
const HEAD_BYTES: usize = 64;
const DICTIONARY_PAGE: u64 = 2;

/// What the decoder holds. Clones share it.
#[derive(Clone)]
pub(in crate::output) struct PageClaims(Arc<Mutex<State>>);

struct State {
    held: Held,
    /// For each column of the row group, the ids first: its bytes in the file, and in memory.
    columns: Vec<Column>,
    /// The ids in the last page, and in all pages that the batch has come to.
    page_ids: u64,
    batch_ids: u64,
    /// The decoder turns errors into words, so the claim's own is kept here.
    refusal: Option<io::Error>,
}

struct Column {
    stored: Range<u64>,
    dictionary_bytes: u64,
    page_bytes: u64,
}

impl PageClaims {
    pub fn new(held: Held) -> Self {
        let (columns, page_ids, batch_ids, refusal) = Default::default();
        Self(Arc::new(Mutex::new(State { held, columns, page_ids, batch_ids, refusal })))
    }

    /// For a row group whose columns lie at these bytes. The first has the ids.
    pub fn over(&self, file: &Stored, columns: &[Range<u64>]) -> ClaimedPages {
        let column = |stored: &Range<u64>| Column {
            stored: stored.clone(),
            dictionary_bytes: 0,
            page_bytes: 0,
        };
        let state = &mut *self.0.lock().unwrap();
        state.columns = columns.iter().map(column).collect();
        (state.page_ids, state.batch_ids) = (0, 0);
        ClaimedPages { file: Ranges::new(file, columns, |cursor| cursor), claims: self.clone() }
    }

    /// The next batch begins with what is left of the last page.
    pub fn end_batch(&self) {
        let state = &mut *self.0.lock().unwrap();
        state.batch_ids = state.page_ids;
    }

    pub fn take_refusal(&self) -> Option<io::Error> {
        self.0.lock().unwrap().refusal.take()
    }

    fn add(&self, offset: u64, header: &Header) -> io::Result<()> {
        let state = &mut *self.0.lock().unwrap();
        let at = state.columns.iter().position(|column| column.stored.contains(&offset));
        let (at, bytes) = (at.unwrap_or(0), header.bytes + header.stored_bytes);
        if header.kind == DICTIONARY_PAGE {
            state.columns[at].dictionary_bytes = bytes + 8 * header.values;
        } else {
            // The page before is still there while this one is decompressed.
            state.columns[at].page_bytes = state.columns[at].page_bytes.max(2 * bytes);
            if at == 0 {
                (state.page_ids, state.batch_ids) =
                    (header.values, state.batch_ids + header.values);
            }
        }
        // A mask is as long as its ids, but one page of it may cover a whole row group.
        let values = state.batch_ids * VALUE_BYTES;
        let each = |column: &Column| column.dictionary_bytes + column.page_bytes + values;
        state.held.grow_to(state.columns.iter().map(each).sum()).map_err(|error| {
            state.refusal = Some(error);
            io::ErrorKind::OutOfMemory.into()
        })
    }
}

struct Header {
    kind: u64,
    bytes: u64,
    stored_bytes: u64,
    values: u64,
}

impl Header {
    /// `None` until `head` has all its numbers.
    fn parse(mut head: &[u8]) -> Option<Self> {
        const STRUCT: u8 = 12;
        let (mut numbers, mut is_inside) = (Vec::new(), false);
        loop {
            let tag = *head.split_off_first()?;
            if tag & 0xf == STRUCT {
                is_inside = true;
                continue;
            }
            // The numbers have 32 bits, with the sign in the lowest.
            let number = u64::from(varint(&mut head).ok()? as u32 >> 1);
            if is_inside {
                let &[kind, bytes, stored_bytes] = numbers.first_chunk()?;
                return Some(Self { kind, bytes, stored_bytes, values: number });
            }
            numbers.push(number);
        }
    }
}

/// A row group, as the decoder reads it.
pub(in crate::output) struct ClaimedPages {
    file: Ranges<Cursor>,
    claims: PageClaims,
}

impl Length for ClaimedPages {
    fn len(&self) -> u64 {
        self.file.len()
    }
}

impl ChunkReader for ClaimedPages {
    type T = HeaderReader;

    /// The decoder reads headers through this, and the pages themselves through `get_bytes`.
    fn get_read(&self, offset: u64) -> Result<HeaderReader, ParquetError> {
        let (inner, claims) = (self.file.get_read(offset)?, self.claims.clone());
        Ok(HeaderReader { inner, claims, offset, head: Some(Vec::new()) })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        self.file.get_bytes(start, length)
    }
}

pub(in crate::output) struct HeaderReader {
    inner: <Ranges<Cursor> as ChunkReader>::T,
    claims: PageClaims,
    offset: u64,
    /// What has been read, until the page is claimed.
    head: Option<Vec<u8>>,
}

impl Read for HeaderReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.inner.read(buffer)?;
        if let Some(head) = self.head.as_mut().filter(|head| head.len() < HEAD_BYTES) {
            head.extend(buffer[..read].iter().take(HEAD_BYTES));
            if let Some(header) = Header::parse(head) {
                self.head = None;
                self.claims.add(self.offset, &header)?;
            }
        }
        Ok(read)
    }
}
