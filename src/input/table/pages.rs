//! Claims the memory for each page of a Parquet file before the page is decompressed.

use std::io;
use std::sync::{Arc, Mutex};

use parquet::file::reader::ChunkReader;

use crate::Result;
use crate::input::watch::Watch;
use crate::io::memory::Claim;
use crate::io::stored::{HeaderReader, PageHeader, Pages};

/// The memory for each value of a list or a dictionary: its view, and its levels of nesting.
const VALUE_BYTES: u64 = 24;

/// The memory for the pages of one row group.
#[derive(Clone)]
pub(super) struct PageMemory(Arc<Mutex<ClaimedPages>>);

struct ClaimedPages {
    claim: Claim,
    dictionary_bytes: u64,
    /// The memory for the pages that the batch being decoded points into.
    batch_bytes: u64,
    /// The memory for the last batch that began a page. Other threads may still work on it.
    earlier_bytes: u64,
}

impl PageMemory {
    pub fn new(claim: Claim) -> Self {
        Self(Arc::new(Mutex::new(ClaimedPages {
            claim,
            dictionary_bytes: 0,
            batch_bytes: 0,
            earlier_bytes: 0,
        })))
    }

    /// Claims each page that the decoder reads from `file`. `has_lists` says whether a row may have
    /// any number of values, and `copies` how many times a page's bytes may be copied out of it.
    pub fn over<R: ChunkReader>(
        &self,
        file: R,
        watch: &Watch,
        has_lists: bool,
        copies: u64,
    ) -> impl ChunkReader + use<R> {
        let (memory, watch) = (self.clone(), watch.clone());
        let read_header = move |_, bytes| {
            let memory = memory.clone();
            let claim = move |page| memory.add(&page, has_lists, copies).map_err(io::Error::other);
            watch.over(HeaderReader::new(bytes, claim))
        };
        Pages { file, read_header }
    }

    pub fn end_batch(&self) {
        let claimed = &mut *self.0.lock().unwrap();
        if claimed.batch_bytes > 0 {
            claimed.earlier_bytes = std::mem::take(&mut claimed.batch_bytes);
        }
    }

    fn add(&self, page: &PageHeader, has_lists: bool, copies: u64) -> Result<()> {
        let claimed = &mut *self.0.lock().unwrap();
        let values = if has_lists || page.is_dictionary { page.values } else { 0 };
        let bytes = page.uncompressed_bytes * (1 + copies) + values * VALUE_BYTES;
        match page.is_dictionary {
            true => claimed.dictionary_bytes += bytes,
            false => claimed.batch_bytes += bytes,
        }
        // A decompressor may keep a window as large as the page.
        let decompressing = page.compressed_bytes + page.uncompressed_bytes;
        let kept = claimed.dictionary_bytes + claimed.batch_bytes + claimed.earlier_bytes;
        claimed.claim.grow_to(kept + decompressing)
    }
}
