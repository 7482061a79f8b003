//! One file behind an HTTP URL.

use std::io::{self, Read};
use std::ops::Range;

use reqwest::blocking::Response;
use reqwest::{StatusCode, Url};

use super::http::{Request, header};
use super::{Address, Body, Fetch, RemoteFile};
use crate::base::url::without_credentials;
use crate::{Error, Result};

pub(super) struct WebFile {
    request: Request,
    /// The server's mark for the content that was first seen.
    validator: Option<String>,
}

/// Asks for the first byte, since a signed URL does not allow HEAD.
pub(crate) fn probe(url: &str) -> Result<RemoteFile> {
    let name = without_credentials(url);
    let url = Url::parse(url).map_err(|error| {
        Error::input(&name, format!("is not a valid URL: {error}"), "mend it, and put it in quotes")
    })?;
    let request = Request::get(url);
    let first_byte = Request { range: Some("bytes=0-0".into()), ..request.clone() };
    let answer = first_byte.send().map_err(|cause| unreachable(&name, &cause))?;
    let size = match answer.status() {
        StatusCode::OK | StatusCode::PARTIAL_CONTENT => whole_size(&answer),
        StatusCode::RANGE_NOT_SATISFIABLE => Some(0),
        status => return Err(refusal(&name, status)),
    };
    let validator = validator(&answer);
    // A validator tells versions of one URL apart, and the name lacks the query.
    let query = request.url.query();
    let disposition = header(answer.headers(), "content-disposition")
        .and_then(|value| value.split_once("filename="));
    let served_name =
        disposition.map_or(answer.url().path(), |(_, name)| name.split(';').next().unwrap_or(name));
    Ok(RemoteFile {
        name,
        size,
        version: validator.as_ref().map(|mark| format!("{mark}{}", query.unwrap_or_default())),
        served_name: Some(served_name.trim_matches('"').into()),
        has_ranges: size.is_some() && answer.status() == StatusCode::PARTIAL_CONTENT,
        store: Box::new(WebFile::new(request, validator)),
    })
}

impl WebFile {
    pub fn new(request: Request, validator: Option<String>) -> Self {
        let request = Request { host_is_known: true, ..request };
        Self { request, validator }
    }
}

impl Fetch for WebFile {
    fn address(&self, file: &RemoteFile) -> Address {
        Address::of_web_file(&file.name, &self.request.url, self.validator.clone())
    }

    fn fetch(&self, file: &RemoteFile, range: Range<u64>) -> Result<Body> {
        let asked = match (range.start, range.end == file.size.unwrap_or(u64::MAX)) {
            (0, true) => None,
            (start, true) => Some(format!("bytes={start}-")),
            (start, false) => Some(format!("bytes={start}-{}", range.end - 1)),
        };
        // Each range starts at the file's own URL. The hub redirects to a signed one that expires,
        // and that may serve only the range that it was asked for.
        let request = Request { range: asked, ..self.request.clone() };
        let answer = request.send().map_err(|cause| unreachable(&file.name, &cause))?;
        let start = match answer.status() {
            StatusCode::OK => Some(0),
            StatusCode::PARTIAL_CONTENT => content_range(&answer).map(|(start, _)| start),
            StatusCode::RANGE_NOT_SATISFIABLE => return Err(Error::changed(&file.name)),
            status => return Err(refusal(&file.name, status)),
        };
        if differ(whole_size(&answer), file.size)
            || differ(validator(&answer), self.validator.clone())
        {
            return Err(Error::changed(&file.name));
        }
        let unwanted_bytes =
            start.and_then(|start| range.start.checked_sub(start)).ok_or_else(|| {
                let hint = "download the file, and give its path";
                Error::input(&file.name, "the server sends other bytes than were asked for", hint)
            })?;
        Ok(Box::new(Skipping { answer, unwanted_bytes }))
    }
}

/// Skips the bytes before a range, for a server that ignores ranges.
struct Skipping {
    answer: Response,
    unwanted_bytes: u64,
}

impl Read for Skipping {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let unwanted @ 1.. = std::mem::take(&mut self.unwanted_bytes)
            && io::copy(&mut self.answer.by_ref().take(unwanted), &mut io::sink())? < unwanted
        {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.answer.read(buffer)
    }
}

fn differ<T: PartialEq>(one: Option<T>, other: Option<T>) -> bool {
    one.zip(other).is_some_and(|(one, other)| one != other)
}

fn validator(answer: &Response) -> Option<String> {
    ["etag", "last-modified"].iter().find_map(|name| header(answer.headers(), name)).map(Into::into)
}

/// The start and the whole size in `bytes 10-19/100`.
fn content_range(answer: &Response) -> Option<(u64, Option<u64>)> {
    let range = header(answer.headers(), "content-range")?.strip_prefix("bytes ")?;
    Some((range.split_once('-')?.0.parse().ok()?, range.split_once('/')?.1.parse().ok()))
}

fn whole_size(answer: &Response) -> Option<u64> {
    match answer.status() {
        StatusCode::PARTIAL_CONTENT => content_range(answer)?.1,
        _ => answer.content_length(),
    }
}

pub(super) fn unreachable(name: &str, cause: &str) -> Error {
    let hint = "check the address and the network, and run the command again";
    Error::input(name, format!("cannot be reached: {cause}"), hint)
}

pub(super) fn refusal(name: &str, status: StatusCode) -> Error {
    let hint = match status.as_u16() {
        401 | 403 | 404 if name.starts_with("hf:") => {
            "check the spelling; for a gated or private dataset, accept its terms and set HF_TOKEN"
        }
        401 | 403 => "check that the URL grants access, and has not expired",
        429 | 500.. => "the server stayed busy or broken; try again later",
        _ => "check the URL; it must name one file, and cannot be a glob",
    };
    Error::input(name, format!("the server answers {status}"), hint)
}
