//! The memory for reading a data file. A few stored bytes can stand for any amount, so a reader
//! claims what a size in the file calls for before it believes that size.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use crate::io::memory::{Budget, Claim};
use crate::io::paths::shown;

/// The largest window that the zstd decoder takes is of 2 to this power bytes.
const MAX_WINDOW_LOG: u32 = 27;
/// Every decoder may have such a window, so that frames of usual sizes can follow a tiny one.
const MIN_WINDOW_LOG: u32 = 21;

#[derive(Clone)]
pub(crate) struct Allowance {
    budget: Arc<Budget>,
    file: Arc<str>,
}

/// A decoder, with the claim for its buffers.
pub(in crate::output) struct Decoding<R> {
    pub decoder: R,
    pub _claim: Claim,
}

impl<R: Read> Read for Decoding<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.decoder.read(buffer)
    }
}

impl Allowance {
    pub fn new(budget: &Arc<Budget>, file: &Path) -> Self {
        Self { budget: budget.clone(), file: shown(file).into() }
    }

    /// Claims memory for `what`, which is a part of the file, such as "a record".
    pub(in crate::output) fn hold(&self, what: &'static str, bytes: u64) -> io::Result<Claim> {
        let mut claim = self.budget.claim(&self.file, what);
        claim.grow_to(bytes).map(|()| claim).map_err(io::Error::other)
    }

    /// Decompresses zstd, with a claim for the window that the first frame asks for.
    pub(in crate::output) fn unzstd<R: Read>(&self, packed: R) -> io::Result<impl Read + use<R>> {
        let mut packed = BufReader::new(packed);
        let window_log = window_log(packed.fill_buf()?).clamp(MIN_WINDOW_LOG, MAX_WINDOW_LOG);
        let _claim = self.hold("its zstd window", 1 << window_log)?;
        let mut decoder = zstd::Decoder::with_buffer(packed)?;
        decoder.window_log_max(window_log)?;
        Ok(Decoding { decoder, _claim })
    }
}

/// The log2 of a frame's window, rounded up. A single segment's window is its content's size.
fn window_log(frame: &[u8]) -> u32 {
    const SINGLE_SEGMENT: u8 = 0x20;
    match *frame {
        [_, _, _, _, flags, window, ..] if flags & SINGLE_SEGMENT == 0 => {
            10 + u32::from(window >> 3) + u32::from(window & 7 != 0)
        }
        _ => {
            let size = zstd::zstd_safe::get_frame_content_size(frame).ok().flatten().unwrap_or(0);
            u64::BITS - size.saturating_sub(1).leading_zeros()
        }
    }
}
