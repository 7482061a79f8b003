//! Readers that keep the true cause of a failure from being lost in a decoder above them.

use std::fmt::Display;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::{Arc, Mutex};

use super::Fault;

/// Keeps the first error of the readers that it watches. The decoders above them turn errors into
/// words, or blame their own data, and then a network error would pass for damage.
#[derive(Clone, Default)]
pub(super) struct Watch(Arc<Mutex<Option<io::Error>>>);

pub(super) struct Watched<R> {
    pub inner: R,
    watch: Watch,
}

impl Watch {
    pub fn over<R>(&self, inner: R) -> Watched<R> {
        Watched { inner, watch: self.clone() }
    }

    /// Fails with the error of a watched reader, if there was one.
    pub fn check(&self, name: &str, what: &str) -> Result<(), Fault> {
        self.0.lock().unwrap().take().map_or(Ok(()), |error| Err(Fault::from_io(name, what, error)))
    }

    /// The fault of a watched reader, or else the damage that the decoder gives as `cause`.
    pub fn explain(&self, name: &str, what: &str, cause: impl Display) -> Fault {
        self.check(name, what).err().unwrap_or_else(|| Fault::damaged(name, what, cause))
    }
}

impl<R: Read> Read for Watched<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner.read(buffer).map_err(|error| {
            let kind = error.kind();
            if kind != io::ErrorKind::Interrupted {
                self.watch.0.lock().unwrap().get_or_insert(error);
            }
            kind.into()
        })
    }
}

impl<R: Seek> Seek for Watched<R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.inner.seek(to)
    }
}

/// Reads data that marks its own end, so that running out of bytes means that it is cut short.
pub(super) struct MustGoOn<R>(pub R);

impl<R: Read> Read for MustGoOn<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if !buffer.is_empty() => Err(io::ErrorKind::UnexpectedEof.into()),
            read => Ok(read),
        }
    }
}
