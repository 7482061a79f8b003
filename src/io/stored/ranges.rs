//! Gives the Parquet decoder the bytes that it asks for.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use super::{Cursor, Stored};

/// The decoder asks for each page by itself. A cursor for each column makes that one request.
pub(crate) struct Ranges<R> {
    size: u64,
    /// Each column's bytes and its cursor. The last range takes in the whole file.
    cursors: Vec<(Range<u64>, SharedCursor<R>)>,
}

pub(crate) struct SharedCursor<R>(Arc<Mutex<R>>);

impl<R> Ranges<R> {
    pub fn new(stored: &Stored, columns: &[Range<u64>], wrap: impl Fn(Cursor) -> R) -> Self {
        let shared = |planned: Range<u64>| {
            let mut cursor = stored.cursor();
            cursor.plan(planned);
            SharedCursor(Arc::new(Mutex::new(wrap(cursor))))
        };
        let cursors = columns.iter().map(|range| (range.clone(), shared(range.clone())));
        Self {
            size: stored.size().unwrap_or(0),
            cursors: cursors.chain([(0..u64::MAX, shared(0..0))]).collect(),
        }
    }
}

impl<R> Length for Ranges<R> {
    fn len(&self) -> u64 {
        self.size
    }
}

impl<R: Read + Seek + Send> ChunkReader for Ranges<R> {
    type T = SharedCursor<R>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        let found = self.cursors.iter().find(|(range, _)| range.contains(&start));
        let (_, cursor) = found.ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))?;
        cursor.0.lock().unwrap().seek(SeekFrom::Start(start))?;
        Ok(SharedCursor(cursor.0.clone()))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        if start.saturating_add(length as u64) > self.size {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        let mut bytes = vec![0; length];
        self.get_read(start)?.read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}

impl<R: Read> Read for SharedCursor<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.lock().unwrap().read(buffer)
    }
}
