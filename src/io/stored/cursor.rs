//! Reads a stored file from any place in it.

use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;

use super::Stored;
use crate::io::remote::Body;

/// What a cursor asks for after a jump, and the most that it asks for as it reads on.
const WINDOW_BYTES: (u64, u64) = (256 << 10, 64 << 20);
/// Reading through so little is cheaper than asking again.
const MAX_GAP_BYTES: u64 = 64 << 10;

/// Reads and seeks with few requests: one stays open for as long as reading goes straight on.
pub(crate) struct Cursor {
    stored: Stored,
    position: u64,
    /// The request that is open, and the range that it has left to give.
    open: Option<(BufReader<Body>, Range<u64>)>,
    window: u64,
    planned: Range<u64>,
}

impl Cursor {
    pub(super) fn new(stored: Stored) -> Self {
        Self { stored, position: 0, open: None, window: WINDOW_BYTES.0, planned: 0..0 }
    }

    /// Says what will be read next, so that exactly that is asked for.
    pub fn plan(&mut self, range: Range<u64>) {
        self.planned = range;
    }

    pub fn size(&self) -> u64 {
        self.stored.size().unwrap_or(0)
    }

    fn body(&mut self) -> io::Result<(BufReader<Body>, Range<u64>)> {
        let position = self.position;
        match self.open.take() {
            Some((mut body, left))
                if left.contains(&position) && position - left.start <= MAX_GAP_BYTES =>
            {
                if position > left.start {
                    io::copy(&mut body.by_ref().take(position - left.start), &mut io::sink())?;
                }
                return Ok((body, position..left.end));
            }
            Some((_, left)) if left.end == position => {
                self.window = WINDOW_BYTES.1.min(4 * self.window)
            }
            _ => self.window = WINDOW_BYTES.0,
        }
        let end = if self.planned.contains(&position) {
            self.planned.end
        } else {
            position + self.window
        };
        let range = position..end.min(self.size());
        Ok((BufReader::new(self.stored.open(range.clone())?), range))
    }
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position >= self.size() {
            return Ok(0);
        }
        let (mut body, left) = self.body()?;
        let read = body.read(buffer)?;
        self.position += read as u64;
        self.open = Some((body, self.position..left.end));
        Ok(read)
    }
}

impl Seek for Cursor {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.size().checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
