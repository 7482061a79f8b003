//! Files on web servers, in object stores and on the Hugging Face Hub.
//!
//! A store only has to fetch a range of bytes. Going on after a body breaks off is done here, once
//! for all. No name or message holds a credential.

mod aws_profile;
mod cloud;
mod http;
pub(crate) mod hub;
mod per_process;
mod private_urls;
mod put;
mod s3;
mod saved;
mod web;

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

pub(crate) use cloud::Bucket;
pub(crate) use private_urls::{URLS_VARIABLE, private_urls, urls_variable};
pub(crate) use put::{Conditional, MIN_PART_BYTES, part_bytes};
pub(crate) use saved::SavedFile;
pub(crate) use web::probe;

use crate::{Error, Result};
use http::Backoff;
use saved::Address;

pub(super) type Body = Box<dyn Read + Send>;

trait Fetch: Send + Sync {
    /// The bytes of `file` from `range.start` on. It may end early, or run past `range.end`.
    fn fetch(&self, file: &RemoteFile, range: Range<u64>) -> Result<Body>;

    fn address(&self, file: &RemoteFile) -> Address;
}

pub(crate) struct RemoteFile {
    /// Its URL, with no credentials.
    pub name: String,
    pub size: Option<u64>,
    /// Changes when the content does; `None` if the server does not tell.
    pub version: Option<String>,
    /// The file name that the server gives, for a URL that has no telling one.
    pub served_name: Option<String>,
    /// Whether a part can be fetched without all that comes before it.
    pub has_ranges: bool,
    store: Box<dyn Fetch>,
}

/// A bucket or a repository.
pub(crate) trait Tree {
    /// What goes before a path to make its URL.
    fn root(&self) -> &str;

    /// The file at `path`, or else all files below it, each with its path.
    fn find(&self, path: &str) -> Result<Vec<(String, RemoteFile)>>;
}

impl RemoteFile {
    /// Reads a range, which may reach past the end. Its errors hold an [`Error`].
    pub fn open(self: &Arc<Self>, range: Range<u64>) -> Body {
        let left = range.start..range.end.min(self.size.unwrap_or(u64::MAX));
        Box::new(Resuming { file: self.clone(), left, body: None })
    }
}

struct Resuming {
    file: Arc<RemoteFile>,
    left: Range<u64>,
    body: Option<Body>,
}

impl Read for Resuming {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut backoff = Backoff::default();
        while !self.left.is_empty() && !buffer.is_empty() {
            let fetch = || self.file.store.fetch(&self.file, self.left.clone());
            let mut body = self.body.take().map_or_else(fetch, Ok).map_err(io::Error::other)?;
            let cause = match body.by_ref().take(self.left.end - self.left.start).read(buffer) {
                Ok(0) if self.file.size.is_none() => break,
                Ok(0) => "it ends early".into(),
                Ok(read) => {
                    self.left.start += read as u64;
                    self.body = Some(body);
                    return Ok(read);
                }
                Err(error) => http::cause(&error),
            };
            if !backoff.wait(None) {
                let message = format!("breaks off at byte {}: {cause}", self.left.start);
                let hint = "check the network, and run the command again";
                return Err(io::Error::other(Error::input(&self.file.name, message, hint)));
            }
        }
        self.left.end = if buffer.is_empty() { self.left.end } else { self.left.start };
        Ok(0)
    }
}
