//! From stored bytes to batches: decompress, decode to UTF-8, unify line breaks, and cut between
//! records.

pub(super) mod ahead;
mod buffer;
mod compression;
mod decoders;
pub(super) mod divided;
pub(super) mod foreign;
pub(super) mod framed;
mod newlines;
mod range;
#[cfg(test)]
mod tests;
mod transcode;

use std::io::{self, BufRead, Cursor, Read};

use encoding_rs::{Encoding, UTF_8};

pub(super) use buffer::{Buffer, BufferPool, claim_document};
pub(super) use compression::Compression;
pub(super) use newlines::UnifiedNewlines;
pub(super) use range::lines_beginning_in;

use super::{Fault, FileReader, Reader};
use crate::Error;
use crate::io::memory::Claim;
use transcode::Transcoded;

/// A batch is small enough to stay in the second-level cache until it is encoded.
pub(super) const BATCH_BYTES: usize = 256 << 10;
/// So many bytes are enough to know any kind of file that we tell apart.
pub(super) const HEAD_BYTES: u64 = 512;
/// What is damaged when a stream of text fails.
pub(super) const COMPRESSED: &str = "the compressed data";

/// What is too large when a record is.
pub(crate) const DOCUMENT: &str = "a document";

pub(super) type Stream<'a> = Box<dyn Read + 'a>;

pub(super) struct Peeked<'a> {
    pub head: Vec<u8>,
    /// The head again, and the rest.
    pub all: Stream<'a>,
}

/// Reads the first `bytes` of a stream. Damage that comes after some is met by whoever reads on.
pub(super) fn peek<'s>(
    name: &str,
    mut stream: Stream<'s>,
    bytes: u64,
) -> Result<Peeked<'s>, Fault> {
    let mut head = Vec::with_capacity(HEAD_BYTES as usize);
    match stream.by_ref().take(bytes).read_to_end(&mut head) {
        // A short head would be taken for another kind of file. And what follows from the head
        // must not depend on where the network or the system fails.
        Err(error) if (head.len() as u64) < HEAD_BYTES || may_pass(&error) => {
            return Err(Fault::from_io(name, COMPRESSED, error));
        }
        Err(error) => stream = Box::new(Failing(Some(error))),
        // A terminal would wait for a second end of input.
        Ok(read) if (read as u64) < bytes => stream = Box::new(io::empty()),
        Ok(_) => {}
    }
    Ok(Peeked { head: head.clone(), all: Box::new(Cursor::new(head).chain(stream)) })
}

fn may_pass(error: &io::Error) -> bool {
    error.raw_os_error().is_some() || error.get_ref().is_some_and(|inner| inner.is::<Error>())
}

pub(super) fn decompressed<'s>(
    name: &str,
    stored: Stream<'s>,
    claim: Claim,
) -> Result<Peeked<'s>, Fault> {
    let stored = peek(name, stored, HEAD_BYTES)?;
    let Some(compression) = Compression::of(name, &stored.head).map_err(Fault::unreadable)? else {
        return Ok(stored);
    };
    let decoder = compression.decoder(stored.all, claim);
    peek(name, decoder.map_err(|error| Fault::from_io(name, COMPRESSED, error))?, HEAD_BYTES)
}

/// Reads past any zero bytes, and returns whether anything else follows.
pub(super) fn skip_zeros(bytes: &mut impl BufRead) -> io::Result<bool> {
    loop {
        let buffered = bytes.fill_buf()?;
        let (length, zeros) =
            (buffered.len(), buffered.iter().take_while(|&&byte| byte == 0).count());
        bytes.consume(zeros);
        if zeros < length || length == 0 {
            return Ok(length > 0);
        }
    }
}

pub(super) fn line_breaks(bytes: &[u8]) -> u64 {
    bytecount::count(bytes, b'\n') as u64
}

impl Reader<'_> {
    /// The encoding of a text, and the length of its byte-order mark.
    pub(super) fn encoding_of(&self, head: &[u8]) -> (&'static Encoding, usize) {
        Encoding::for_bom(head).unwrap_or((self.encoding, 0))
    }
}

impl FileReader<'_> {
    /// The text as UTF-8, which may still be invalid.
    pub fn decoded<'s>(&self, mut text: Peeked<'s>) -> Result<Stream<'s>, Fault> {
        let (encoding, mark_bytes) = self.reader.encoding_of(&text.head);
        text.all.read_exact(&mut [0; 3][..mark_bytes]).expect("the head is in memory");
        if encoding != UTF_8 {
            text = peek(self.name(), Box::new(Transcoded::new(text.all, encoding)), HEAD_BYTES)?;
        }
        if foreign::is_binary(&text.head) {
            let hint =
                "if it is UTF-16 with no byte-order mark, pass --encoding utf-16le or utf-16be";
            return Err(Fault::bad_file(
                self.name(),
                "is full of NUL bytes, and is not text",
                hint,
            ));
        }
        Ok(text.all)
    }
}

struct Failing(Option<io::Error>);

impl Read for Failing {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(self.0.take().unwrap_or(io::ErrorKind::InvalidData.into()))
    }
}
