//! Decodes a stream to UTF-8.
//!
//! Stock readers put U+FFFD for what they cannot decode, and the loss goes unseen. This one puts a
//! byte that is never valid UTF-8, so that the record fails with its file and line like any other.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding};

const INVALID_BYTE: u8 = 0xff;
const STEP_BYTES: usize = 64 << 10;

pub(super) struct Transcoded<R> {
    encoded: BufReader<R>,
    /// The decoder is `None` once all is decoded.
    decoder: Option<Decoder>,
    decoded: Vec<u8>,
    unread: std::ops::Range<usize>,
}

impl<R: Read> Transcoded<R> {
    pub fn new(encoded: R, encoding: &'static Encoding) -> Self {
        Self {
            encoded: BufReader::with_capacity(STEP_BYTES, encoded),
            decoder: Some(encoding.new_decoder_without_bom_handling()),
            decoded: vec![0; STEP_BYTES + 1],
            unread: 0..0,
        }
    }
}

impl<R: Read> Read for Transcoded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = self.decoder.as_mut().filter(|_| self.unread.is_empty()) {
            let encoded = self.encoded.fill_buf()?;
            let (at_end, room) = (encoded.is_empty(), &mut self.decoded[..STEP_BYTES]);
            let (result, read, written) =
                decoder.decode_to_utf8_without_replacement(encoded, room, at_end);
            self.encoded.consume(read);
            self.unread = 0..written;
            match result {
                DecoderResult::Malformed(..) => {
                    self.decoded[written] = INVALID_BYTE;
                    self.unread.end += 1;
                }
                DecoderResult::InputEmpty if at_end => self.decoder = None,
                DecoderResult::InputEmpty | DecoderResult::OutputFull => {}
            }
        }
        let read = (&self.decoded[self.unread.clone()]).read(buffer)?;
        self.unread.start += read;
        Ok(read)
    }
}
