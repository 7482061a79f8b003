//! Reads CRLF and a lone CR as LF, as Python does with a text file.

use std::io::{self, Read};

use memchr::memchr;

pub(in crate::input) struct UnifiedNewlines<R> {
    inner: R,
    after_cr: bool,
}

impl<R> UnifiedNewlines<R> {
    pub fn new(inner: R) -> Self {
        Self { inner, after_cr: false }
    }

    /// Rewrites `bytes` in place, and returns how many are left.
    fn unify(&mut self, bytes: &mut [u8]) -> usize {
        let (mut from, mut to) = (0, 0);
        while from < bytes.len() {
            if std::mem::take(&mut self.after_cr) && bytes[from] == b'\n' {
                from += 1;
            }
            let cr = memchr(b'\r', &bytes[from..]);
            let end = cr.map_or(bytes.len(), |at| from + at + 1);
            if cr.is_some() {
                (bytes[end - 1], self.after_cr) = (b'\n', true);
            }
            if from != to {
                bytes.copy_within(from..end, to);
            }
            (from, to) = (end, to + end - from);
        }
        to
    }
}

impl<R: Read> Read for UnifiedNewlines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let read = self.inner.read(buffer)?;
            let left = self.unify(&mut buffer[..read]);
            // Returning nothing would mean the end.
            if left > 0 || read == 0 {
                return Ok(left);
            }
        }
    }
}
