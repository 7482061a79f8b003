//! A dataset repository, pinned to one commit.

use std::collections::{BTreeMap, HashSet};

use reqwest::header::HeaderMap;
use reqwest::{StatusCode, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{is_commit, is_offline, is_word, request, request_to};
use crate::io::remote::http::{self, Backoff, Request};
use crate::io::remote::web::{WebFile, refusal, unreachable};
use crate::io::remote::{RemoteFile, Tree};
use crate::{Error, Result};

/// The branch that holds the hub's conversion of a dataset to Parquet.
const CONVERSION: &str = "refs/convert/parquet";

pub(crate) struct Repository {
    /// `hf://datasets/OWNER/NAME[@REVISION]/`.
    root: String,
    id: String,
    commit: String,
    /// Whether this is the hub's conversion to Parquet, and not the dataset's own files.
    pub is_conversion: bool,
}

#[derive(Deserialize)]
struct Entry {
    #[serde(rename = "type")]
    kind: String,
    path: String,
    size: Option<u64>,
}

impl Repository {
    /// The repository of an `hf://` URL, and the path within it. `pinned` has the commit of each
    /// revision seen so far, so that a branch which moves cannot give one run two versions.
    pub fn open<'a>(
        url: &'a str,
        pinned: &mut BTreeMap<String, String>,
    ) -> Result<(Self, &'a str)> {
        let (id, revision, path) = parse(&url["hf://".len()..]).ok_or_else(|| {
            let hint = "write it as hf://datasets/OWNER/NAME[@REVISION][/PATH]";
            Error::input(url, "does not name a dataset on the hub", hint)
        })?;
        if is_offline() {
            let hint = "unset HF_HUB_OFFLINE, or give the folder of a downloaded copy";
            return Err(Error::input(url, "is on the hub, but HF_HUB_OFFLINE is set", hint));
        }
        let root = format!("{}/", url[..url.len() - path.len()].trim_end_matches('/'));
        let revision = match revision {
            "~parquet" => CONVERSION.into(),
            other => other.replace("%2F", "/").replace("%2f", "/"),
        };
        let is_conversion = revision == CONVERSION;
        let mut repository = Self { root, id: id.into(), commit: String::new(), is_conversion };
        let key = format!("hf://datasets/{id}@{revision}");
        if !pinned.contains_key(&key) {
            pinned.insert(key.clone(), repository.commit_of(&revision)?);
        }
        repository.commit = pinned[&key].clone();
        Ok((repository, path))
    }

    /// The README at the top, which says what configurations there are.
    pub fn card(&self) -> Result<Option<RemoteFile>> {
        Ok(self.file("README.md")?.pop().map(|(_, file)| file))
    }

    fn commit_of(&self, revision: &str) -> Result<String> {
        #[derive(Deserialize)]
        struct Info {
            sha: String,
        }

        match self.page::<Info>(&self.api(["revision", revision])?)? {
            Some((Info { sha }, _)) if is_commit(&sha) => Ok(sha),
            _ => Err(refusal(self.name(), StatusCode::NOT_FOUND)),
        }
    }

    fn name(&self) -> &str {
        self.root.trim_end_matches('/')
    }

    fn api<'a>(&'a self, parts: impl IntoIterator<Item = &'a str>) -> Result<Request> {
        request(["api", "datasets"].into_iter().chain(self.id.split('/')).chain(parts))
    }

    /// An answer of the API and the URL of its next page; `None` if there is no such thing.
    fn page<T: DeserializeOwned>(&self, request: &Request) -> Result<Option<(T, Option<Url>)>> {
        let mut backoff = Backoff::default();
        loop {
            let answer = request.send().map_err(|cause| unreachable(self.name(), &cause))?;
            let next = next_page(answer.headers()).and_then(|next| answer.url().join(next).ok());
            match answer.status() {
                StatusCode::OK => {}
                StatusCode::NOT_FOUND => return Ok(None),
                status => return Err(refusal(self.name(), status)),
            }
            let body = match answer.bytes() {
                Ok(body) => body,
                Err(_) if backoff.wait(None) => continue,
                Err(error) => return Err(unreachable(self.name(), &http::failure(error))),
            };
            let page = serde_json::from_slice(&body).map_err(|_| {
                Error::input(
                    self.name(),
                    "the server does not answer as a hub",
                    "check HF_ENDPOINT",
                )
            })?;
            return Ok(Some((page, next)));
        }
    }

    fn list(&self, folder: &str, is_recursive: bool) -> Result<Vec<(String, RemoteFile)>> {
        let parts = folder.split('/').filter(|part| !part.is_empty());
        let mut request = self.api(["tree", &self.commit].into_iter().chain(parts))?;
        request.url.set_query(is_recursive.then_some("recursive=true"));
        request.host_is_known = true;
        let (mut files, mut asked) = (Vec::new(), HashSet::from([request.url.clone()]));
        while let Some((entries, next)) = self.page::<Vec<Entry>>(&request)? {
            for Entry { path, size, .. } in entries.into_iter().filter(|entry| entry.kind == "file")
            {
                let file = self.remote_file(&path, size)?;
                files.push((path, file));
            }
            match next {
                Some(next) if asked.insert(next.clone()) => request.url = request_to(next)?.url,
                Some(_) => break,
                None => return Ok(files),
            }
        }
        if asked.len() == 1 && files.is_empty() {
            return Ok(files);
        }
        Err(Error::input(self.name(), "the hub's listing breaks off", "try again later"))
    }

    fn file(&self, path: &str) -> Result<Vec<(String, RemoteFile)>> {
        let mut siblings =
            self.list(path.rsplit_once('/').map_or("", |(folder, _)| folder), false)?;
        siblings.retain(|(sibling, _)| sibling == path);
        Ok(siblings)
    }

    fn remote_file(&self, path: &str, size: Option<u64>) -> Result<RemoteFile> {
        let repository = ["datasets"].into_iter().chain(self.id.split('/'));
        let request = request(repository.chain(["resolve", &self.commit]).chain(path.split('/')))?;
        Ok(RemoteFile {
            name: format!("{}{path}", self.root),
            size,
            version: Some(self.commit.clone()),
            served_name: None,
            has_ranges: size.is_some(),
            store: Box::new(WebFile::new(request, None)),
        })
    }
}

impl Tree for Repository {
    fn root(&self) -> &str {
        &self.root
    }

    fn find(&self, path: &str) -> Result<Vec<(String, RemoteFile)>> {
        let below = self.list(path, true)?;
        if below.is_empty() { self.file(path) } else { Ok(below) }
    }
}

/// The id, revision and path in `datasets/OWNER/NAME[@REVISION][/PATH]`.
fn parse(url: &str) -> Option<(&str, &str, &str)> {
    let rest = url.strip_prefix("datasets/")?;
    let (owner, after_owner) = rest.split_once('/')?;
    let name = after_owner.split(['@', '/']).next()?;
    let (id, rest) = rest.split_at(owner.len() + 1 + name.len());
    let (revision, path) = match rest.strip_prefix('@') {
        Some(rest) => {
            // These two kinds are written with their slashes, and all others with %2F.
            let has_slashes = rest.starts_with("refs/convert/") || rest.starts_with("refs/pr/");
            let end = rest.match_indices('/').nth(if has_slashes { 2 } else { 0 });
            rest.split_at(end.map_or(rest.len(), |(at, _)| at))
        }
        None => ("main", rest),
    };
    let is_valid = is_word(owner) && is_word(name) && !revision.is_empty();
    is_valid.then_some((id, revision, path.trim_start_matches('/')))
}

/// The URL in the header `Link: <URL>; rel="next"`.
fn next_page(headers: &HeaderMap) -> Option<&str> {
    let values = headers.get_all("link").iter().filter_map(|value| value.to_str().ok());
    let mut links =
        values.flat_map(|value| value.split('<')).filter_map(|link| link.split_once('>'));
    links.find(|(_, about)| about.replace('"', "").contains("rel=next")).map(|(url, _)| url)
}

#[test]
fn a_url_gives_its_id_revision_and_path() {
    for (url, parts) in [
        ("datasets/a/b", ("a/b", "main", "")),
        ("datasets/a/b/c@d/*.gz", ("a/b", "main", "c@d/*.gz")),
        ("datasets/a/b@v1/", ("a/b", "v1", "")),
        ("datasets/a/b@refs/convert/parquet/en/train", ("a/b", "refs/convert/parquet", "en/train")),
        ("datasets/a/b@refs/pr/3", ("a/b", "refs/pr/3", "")),
    ] {
        assert_eq!(parse(url), Some(parts));
    }
    assert!(
        ["a/b", "datasets/a", "datasets/../b", "datasets/a/b@"]
            .iter()
            .all(|url| parse(url).is_none())
    );
}
