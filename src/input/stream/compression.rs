//! Knows a compression by its first bytes, and reads all the streams that a file joins.

use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::GzDecoder;

use super::decoders::Windowed;
use super::{BATCH_BYTES, Stream, foreign, skip_zeros};
use crate::io::memory::{Claim, Claiming};
use crate::{Error, Result};

const READ_BYTES: usize = 64 << 10;
/// The memory that bzip2 needs for its largest blocks.
const BZIP2_BYTES: u64 = 4 << 20;

#[derive(Clone, Copy, Debug)]
pub(in crate::input) enum Compression {
    Gzip,
    Zstd,
    Xz,
    Bzip2,
}

impl Compression {
    /// The compression that a file name's extension, in lower case, claims.
    pub fn from_extension(extension: &str) -> Option<Self> {
        match extension {
            "gz" | "gzip" => Some(Self::Gzip),
            "zst" | "zstd" => Some(Self::Zstd),
            "xz" => Some(Self::Xz),
            "bz2" | "bzip2" => Some(Self::Bzip2),
            _ => None,
        }
    }

    pub fn is_claimed_by(name: &str) -> bool {
        name.rsplit_once('.')
            .is_some_and(|(_, last)| Self::from_extension(&last.to_ascii_lowercase()).is_some())
    }

    /// Tells the compression by content. A name that claims one in vain is an error: that is what
    /// a failed download looks like.
    pub fn of(name: &str, head: &[u8]) -> Result<Option<Self>> {
        let found = match head {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            // pzstd begins with a frame that decoders skip.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            [b'B', b'Z', b'h', b'1'..=b'9', 0x31, 0x41, 0x59, 0x26, ..]
            | [b'B', b'Z', b'h', b'1'..=b'9', 0x17, 0x72, 0x45, 0x38, ..] => Some(Self::Bzip2),
            _ => None,
        };
        if found.is_some() || !Self::is_claimed_by(name) {
            return Ok(found);
        }
        foreign::check_download(name, head)?;
        let message = match head.len() {
            ..8 => "the compressed data is cut short".into(),
            _ => "has the name of a compressed file, but is not compressed".to_owned(),
        };
        Err(Error::input(
            name,
            message,
            "download it again or, if it was unpacked already, rename it",
        ))
    }

    pub(super) fn decoder(self, compressed: Stream, claim: Claim) -> io::Result<Stream> {
        let compressed = BufReader::with_capacity(READ_BYTES, compressed);
        let decoder: Stream = match self {
            Self::Gzip => Box::new(PaddedGzip::new(compressed)),
            Self::Xz => Box::new(Windowed::xz(compressed, claim)?),
            Self::Zstd => Box::new(Windowed::zstd(compressed, claim)?),
            Self::Bzip2 => {
                let claiming = Claiming::new(claim);
                claiming.grow_to(BZIP2_BYTES).map_err(io::Error::other)?;
                Box::new(claiming.over(bzip2::bufread::MultiBzDecoder::new(compressed), 0))
            }
        };
        Ok(Box::new(InBatches { decoder, position: 0 }))
    }
}

/// A decoder that meets damage loses the text of that read, so no read goes past the end of a batch.
struct InBatches<'a> {
    decoder: Stream<'a>,
    /// The bytes of the current batch that have been read.
    position: usize,
}

impl Read for InBatches<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = buffer.len().min(BATCH_BYTES - self.position);
        let read = self.decoder.read(&mut buffer[..wanted])?;
        self.position = (self.position + read) % BATCH_BYTES;
        Ok(read)
    }
}

/// Joined gzip streams, with any zeros after them: tar pads what it writes to a pipe or list.
pub(super) struct PaddedGzip<R>(Option<GzDecoder<R>>);

impl<R: BufRead> PaddedGzip<R> {
    pub fn new(compressed: R) -> Self {
        Self(Some(GzDecoder::new(compressed)))
    }
}

impl<R: BufRead> Read for PaddedGzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(stream) = self.0.as_mut().filter(|_| !buffer.is_empty()) {
            if let read @ 1.. = stream.read(buffer)? {
                return Ok(read);
            }
            let has_more = skip_zeros(stream.get_mut())?;
            self.0 = self
                .0
                .take()
                .filter(|_| has_more)
                .map(|stream| GzDecoder::new(stream.into_inner()));
        }
        Ok(0)
    }
}
