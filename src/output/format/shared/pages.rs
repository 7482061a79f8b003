//! Claims the memory for each page of a Parquet file as the decoder reads its header. Only that
//! tells how large the page is once it is decompressed, and how many values it stands for.

use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use parquet::file::reader::ChunkReader;

use crate::io::memory::Claim;
use crate::io::stored::{HeaderReader, PageHeader, Pages, Ranges, Stored};

/// The memory for an id in each column of a batch: its value and its levels, and copies of those.
const VALUE_BYTES: u64 = 16;

/// The memory that the Parquet decoder holds. Clones share one claim.
#[derive(Clone)]
pub(in crate::output) struct PageClaims(Arc<Mutex<State>>);

struct State {
    claim: Claim,
    /// The columns of the row group that are read, the ids first.
    columns: Vec<Column>,
    /// The ids in the last page, and in all pages that the batch has come to.
    page_ids: u64,
    batch_ids: u64,
    /// The decoder turns errors into words, so the claim's own is kept here.
    refusal: Option<io::Error>,
}

/// Where a column is in the file, and the memory for its dictionary and its pages.
struct Column {
    stored: Range<u64>,
    dictionary_bytes: u64,
    page_bytes: u64,
}

impl PageClaims {
    pub fn new(claim: Claim) -> Self {
        let (columns, page_ids, batch_ids, refusal) = Default::default();
        Self(Arc::new(Mutex::new(State { claim, columns, page_ids, batch_ids, refusal })))
    }

    /// Claims the pages of a row group whose columns lie at these bytes. The first has the ids.
    pub fn over(&self, file: &Stored, columns: &[Range<u64>]) -> impl ChunkReader + use<> {
        let column = |stored: &Range<u64>| Column {
            stored: stored.clone(),
            dictionary_bytes: 0,
            page_bytes: 0,
        };
        let state = &mut *self.0.lock().unwrap();
        state.columns = columns.iter().map(column).collect();
        (state.page_ids, state.batch_ids) = (0, 0);
        let claims = self.clone();
        let read_header = move |offset, bytes| {
            let claims = claims.clone();
            HeaderReader::new(bytes, move |header| claims.add(offset, &header))
        };
        Pages { file: Ranges::new(file, columns, |cursor| cursor), read_header }
    }

    /// The next batch begins with what is left of the last page.
    pub fn end_batch(&self) {
        let state = &mut *self.0.lock().unwrap();
        state.batch_ids = state.page_ids;
    }

    pub fn take_refusal(&self) -> Option<io::Error> {
        self.0.lock().unwrap().refusal.take()
    }

    fn add(&self, offset: u64, header: &PageHeader) -> io::Result<()> {
        let state = &mut *self.0.lock().unwrap();
        let at = state.columns.iter().position(|column| column.stored.contains(&offset));
        let (at, bytes) = (at.unwrap_or(0), header.uncompressed_bytes + header.compressed_bytes);
        if header.is_dictionary {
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
        state.claim.grow_to(state.columns.iter().map(each).sum()).map_err(|error| {
            state.refusal = Some(io::Error::other(error));
            io::ErrorKind::OutOfMemory.into()
        })
    }
}
