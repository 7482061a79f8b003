//! Reads the lines that begin in a range of a file's bytes. Ranges that tile a file give each of
//! its lines once.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;

use super::Stream;

pub(in crate::input) fn lines_beginning_in<'a>(
    file: impl Read + Seek + 'a,
    range: Range<u64>,
) -> io::Result<Stream<'a>> {
    let mut file = BufReader::new(file);
    let mut start = range.start;
    if start > 0 {
        // The line before may end on the byte just before the range.
        file.seek(SeekFrom::Start(start - 1))?;
        let skipped = file.by_ref().take(range.end - start + 1).skip_until(b'\n')?;
        start += skipped as u64;
        start -= 1;
    }
    if start >= range.end || start < range.start {
        return Ok(Box::new(io::empty()));
    }
    Ok(Box::new(ThroughLineEnd { file, before_last_byte: range.end - 1 - start, done: false }))
}

/// Reads to the last byte of the range, and on from there through the first line break.
struct ThroughLineEnd<R> {
    file: BufReader<R>,
    before_last_byte: u64,
    done: bool,
}

impl<R: Read> Read for ThroughLineEnd<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.before_last_byte > 0 {
            let read = self.file.by_ref().take(self.before_last_byte).read(buffer)?;
            self.before_last_byte -= read as u64;
            return Ok(read);
        }
        if self.done {
            return Ok(0);
        }
        let read = self.file.read(buffer)?;
        let line_end = memchr::memchr(b'\n', &buffer[..read]);
        self.done = line_end.is_some();
        Ok(line_end.map_or(read, |at| at + 1))
    }
}
