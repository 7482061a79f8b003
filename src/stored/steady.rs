//! A local file that must keep the size that it was found with.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use crate::Error;
use crate::paths::shown;

/// Else a file that is still being downloaded would lose its end with no word. Times are not
/// compared, since a mounted bucket may change them by itself.
pub(super) struct Steady {
    pub file: File,
    pub path: Arc<Path>,
    pub size: Option<u64>,
}

impl Read for Steady {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.file.read(buffer)?;
        match self.size {
            Some(size) if self.file.metadata()?.len() != size => {
                Err(io::Error::other(Error::changed(&shown(&self.path))))
            }
            _ => Ok(read),
        }
    }
}
