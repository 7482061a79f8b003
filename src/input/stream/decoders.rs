//! Decoders whose memory the file decides: up to 2 GiB for a window of recent text. The stock
//! readers do not tell how much that is.

use std::io::{self, BufRead, ErrorKind, Read};

use liblzma::stream::{self as xz, Action, Status};
use zstd::zstd_safe::{self, DCtx, DParameter, InBuffer, OutBuffer};

use crate::io::memory::Claim;

pub(super) struct Windowed<R> {
    compressed: R,
    codec: Codec,
    claim: Claim,
    decoded_bytes: u64,
    /// Whether the data may end here.
    is_between_streams: bool,
}

enum Codec {
    Zstd(DCtx<'static>),
    Xz(xz::Stream),
}

/// What one call of a decoder did.
struct Step {
    read: usize,
    written: usize,
    has_ended: bool,
}

fn zstd_error(code: usize) -> io::Error {
    io::Error::other(zstd_safe::get_error_name(code))
}

impl<R> Windowed<R> {
    pub fn zstd(compressed: R, claim: Claim) -> io::Result<Self> {
        let mut context = DCtx::create();
        // `zstd --long=31` needs the largest window, which does not fit a 32-bit process.
        let largest = DParameter::WindowLogMax(if usize::BITS == 64 { 31 } else { 30 });
        context.set_parameter(largest).map_err(zstd_error)?;
        Ok(Self::new(compressed, Codec::Zstd(context), claim))
    }

    pub fn xz(compressed: R, claim: Claim) -> io::Result<Self> {
        let stream = xz::Stream::new_auto_decoder(Claim::FREE_BYTES / 2, xz::CONCATENATED)?;
        Ok(Self::new(compressed, Codec::Xz(stream), claim))
    }

    fn new(compressed: R, codec: Codec, claim: Claim) -> Self {
        Self { compressed, codec, claim, decoded_bytes: 0, is_between_streams: false }
    }
}

impl Codec {
    /// Decodes some of `input`. An empty input marks the end of the data.
    fn step(&mut self, input: &[u8], output: &mut [u8]) -> io::Result<Step> {
        match self {
            Self::Zstd(context) => {
                let (mut input, mut output) = (InBuffer::around(input), OutBuffer::around(output));
                let wanted =
                    context.decompress_stream(&mut output, &mut input).map_err(zstd_error)?;
                Ok(Step { read: input.pos(), written: output.pos(), has_ended: wanted == 0 })
            }
            Self::Xz(stream) => {
                let action = if input.is_empty() { Action::Finish } else { Action::Run };
                let (read_before, written_before) = (stream.total_in(), stream.total_out());
                loop {
                    let read = (stream.total_in() - read_before) as usize;
                    let written = (stream.total_out() - written_before) as usize;
                    match stream.process(&input[read..], &mut output[written..], action) {
                        // liblzma tells how much memory it needs only by refusing a lower limit.
                        Err(xz::Error::MemLimit) => {
                            let mut limit = stream.memlimit() + 1;
                            while stream.set_memlimit(limit).is_err() && limit < 1 << 40 {
                                limit += limit / 32;
                            }
                        }
                        status => {
                            return Ok(Step {
                                has_ended: status? == Status::StreamEnd,
                                read: (stream.total_in() - read_before) as usize,
                                written: (stream.total_out() - written_before) as usize,
                            });
                        }
                    }
                }
            }
        }
    }

    fn reserved_bytes(&self) -> u64 {
        match self {
            Self::Zstd(context) => context.sizeof() as u64,
            Self::Xz(stream) => stream.memlimit(),
        }
    }
}

impl<R: BufRead> Read for Windowed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !buffer.is_empty() {
            let input = self.compressed.fill_buf()?;
            let at_end = input.is_empty();
            if at_end && self.is_between_streams {
                break;
            }
            let Step { read, written, has_ended } = self.codec.step(input, buffer)?;
            self.compressed.consume(read);
            self.is_between_streams = has_ended;
            self.decoded_bytes += written as u64;
            // A window takes memory only as text fills it.
            let reserved = self.codec.reserved_bytes();
            self.claim
                .set_toward(reserved.min(self.decoded_bytes), reserved)
                .map_err(io::Error::other)?;
            if written > 0 {
                return Ok(written);
            }
            if read == 0 && !has_ended {
                return Err(
                    if at_end { ErrorKind::UnexpectedEof } else { ErrorKind::InvalidData }.into()
                );
            }
        }
        Ok(0)
    }
}
