//! Files on web servers, in object stores and on the Hugging Face Hub.
//!
//! A store only has to fetch a range of bytes. Going on after a body breaks off is done here, once
//! for all. No name or message holds a credential.

mod cloud;
mod http;
pub(crate) mod hub;
mod per_process;
mod put;
mod saved;
mod web;

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

pub(crate) use cloud::Bucket;
pub(crate) use put::{MIN_PART_BYTES, part_bytes};
pub(crate) use saved::SavedFile;
pub(crate) use web::probe;

use crate::{Error, Result};
use http::Backoff;
use saved::Address;

pub(crate) const BUCKET_SCHEMES: [&str; 4] = ["s3", "s3a", "gs", "az"];

type Body = Box<dyn Read + Send>;

trait Fetch: Send + Sync {
    /// The bytes of `file` from `range.start` on. It may end early, or run past `range.end`.
    fn fetch(&self, file: &RemoteFile, range: Range<u64>) -> Result<Body>;

    fn address(&self) -> Address;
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

/// The scheme in lower case, if `input` is a URL.
pub(crate) fn scheme(input: &str) -> Option<String> {
    let (scheme, _) = input.split_once("://")?;
    let is_scheme = scheme.len() > 1 && !scheme.contains(['/', '\\']);
    is_scheme.then(|| scheme.to_ascii_lowercase())
}

/// `input` without a URL's user, password and query, any of which can grant access.
pub(crate) fn without_credentials(input: &str) -> String {
    let Some(scheme) = scheme(input) else {
        return input.into();
    };
    let (start, rest) = input.split_at(scheme.len() + "://".len());
    let authority = |text: &str| text.find(['/', '?', '#']).unwrap_or(text.len());
    // People paste a password as it is, with characters that would end the host.
    let port = rest[..authority(rest)].split_once(':').map(|(_, port)| port);
    let has_password =
        port.is_some_and(|port| port.parse::<u16>().is_err()) && !rest.starts_with('[');
    let host = rest.find('@').filter(|_| has_password).unwrap_or(0);
    let user_end = rest[..host + authority(&rest[host..])].rfind('@');
    let rest = &rest[user_end.map_or(0, |at| at + 1)..];
    // In a store's URL, a question mark can also be part of a glob.
    let is_query = |after: &str| {
        scheme.contains("http") || after.split('/').next().is_some_and(|key| key.contains('='))
    };
    let query = rest.match_indices(['?', '#']).map(|(at, _)| at).find(|&at| is_query(&rest[at..]));
    format!("{start}{}", &rest[..query.unwrap_or(rest.len())])
}

#[cfg(test)]
mod tests {
    use super::without_credentials;

    #[test]
    fn only_what_can_grant_access_is_taken_from_a_url() {
        for (typed, shown) in [
            ("https://me:p@ss@host:8/a@b.txt?sig=x#y", "https://host:8/a@b.txt"),
            ("HTTP://token@host/a?token", "HTTP://host/a"),
            ("s3://key:se/cret@bucket/a", "s3://bucket/a"),
            (" git+https://me:pa#ss?@host/a", " git+https://host/a"),
            ("hf://datasets/a/b@v1/c?token=x", "hf://datasets/a/b@v1/c"),
            ("az://box/a?sv=1&sig=x", "az://box/a"),
        ] {
            assert_eq!(without_credentials(typed), shown);
        }
        for kept in ["s3://b/??/lang=en/*", "hf://datasets/a/b@v1/?", "http://h:8/a@b", "a@b?c=d"] {
            assert_eq!(without_credentials(kept), kept);
        }
    }
}
