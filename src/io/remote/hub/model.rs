//! Fetches the files of a tokenizer or a classifier.
//!
//! They are kept in the hub's own cache layout, so what Python has downloaded is found, and the
//! other way round. Each run asks which commit the revision is now; only when the hub cannot be
//! reached does the cached answer serve.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::{fs, thread};

use reqwest::blocking::Response;
use reqwest::{Method, StatusCode};

use super::{cache_folder, is_commit, is_offline, is_word};
use crate::base::error::IoContext;
use crate::io::remote::http::{self, Request};
use crate::{Error, Result};

/// What a repository is asked for.
#[derive(Clone, Copy)]
pub(crate) enum Wanted {
    Tokenizer,
    Classifier,
}

pub(crate) struct Model<'a> {
    wanted: Wanted,
    name: &'a str,
    id: &'a str,
    revision: &'a str,
}

impl<'a> Model<'a> {
    /// Reads `OWNER/NAME[@REVISION]`.
    pub fn parse(name: &'a str, wanted: Wanted) -> Option<Self> {
        let (id, revision) = name.split_once('@').unwrap_or((name, "main"));
        let (owner, model) = id.split_once('/')?;
        let is_id = is_word(owner) && is_word(model) && !model.ends_with(".json");
        (is_id && revision.split('/').all(is_word)).then_some(Self { wanted, name, id, revision })
    }

    /// The first of `candidates` that the model has, and its commit. Whichever exist of the files
    /// that `beside` names for it are in its folder.
    pub fn fetch<'f>(
        &self,
        candidates: &[&'f str],
        beside: impl Fn(&str) -> Vec<&'f str>,
    ) -> Result<(PathBuf, String)> {
        let cache = cache_folder().join(format!("models--{}", self.id.replace('/', "--")));
        let reference = cache.join("refs").join(self.revision);
        let snapshot = |commit: &str| cache.join("snapshots").join(commit);
        let cached = || {
            let commit = fs::read_to_string(&reference).unwrap_or(self.revision.into());
            let commit = commit.trim().to_owned();
            let mut paths = candidates.iter().map(|file| snapshot(&commit).join(file));
            paths.find(|path| path.exists()).map(|path| (path, commit.clone()))
        };
        if is_offline() {
            let hint = "unset HF_HUB_OFFLINE, or give the path of its file";
            return cached().ok_or_else(|| self.error("is not in the hub's cache", hint));
        }
        let (main, response) = match self.first_of(candidates) {
            Ok(found) => found,
            Err(error) => return cached().ok_or(error),
        };
        let commit = self.commit_of(&response)?;
        for file in [main].into_iter().chain(beside(main)) {
            let (path, absent) =
                (snapshot(&commit).join(file), cache.join(".no_exist").join(&commit).join(file));
            if path.exists() || absent.exists() {
                continue;
            }
            match self.download(&commit, file)? {
                Some(body) => save(&path, Download { body, model: self })?,
                None => save(&absent, io::empty())?,
            }
        }
        if cached().is_none_or(|(_, cached)| cached != commit) {
            save(&reference, commit.as_bytes())?;
        }
        Ok((snapshot(&commit).join(main), commit))
    }

    /// The first answer that is not "not found", or else the last.
    fn first_of<'f>(&self, files: &[&'f str]) -> Result<(&'f str, Response)> {
        // A large file redirects to another host, whose answer no longer names the commit.
        let request = self.request(self.revision, files[0])?;
        let response =
            self.send(&Request { method: Method::HEAD, leaves_origin: false, ..request })?;
        match files {
            [_, rest @ ..] if response.status() == StatusCode::NOT_FOUND && !rest.is_empty() => {
                self.first_of(rest)
            }
            _ => Ok((files[0], response)),
        }
    }

    fn download(&self, commit: &str, file: &str) -> Result<Option<Response>> {
        let answer = self.send(&self.request(commit, file)?)?;
        if answer.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        answer.error_for_status().map(Some).map_err(|error| self.unreachable(&http::failure(error)))
    }

    fn request(&self, revision: &str, file: &str) -> Result<Request> {
        super::request(self.id.split('/').chain(["resolve", revision]).chain(file.split('/')))
    }

    fn send(&self, request: &Request) -> Result<Response> {
        let answer = request.send().map_err(|cause| self.unreachable(&cause))?;
        let status = answer.status();
        if status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error() {
            return Err(self.error(format!("the hub answers {status}"), "try again later"));
        }
        Ok(answer)
    }

    fn commit_of(&self, response: &Response) -> Result<String> {
        match http::header(response.headers(), "x-repo-commit").filter(|commit| is_commit(commit)) {
            Some(commit) if !response.status().is_client_error() => Ok(commit.into()),
            _ => Err(self.error(
                format!("is no local path, and the hub gives no {} for it ({})", self.noun(), response.status()),
                "check the spelling; for a gated or private model, accept its terms and set HF_TOKEN",
            )),
        }
    }

    fn unreachable(&self, cause: &str) -> Error {
        self.error(
            format!("is no local path, and the hub cannot be reached: {cause}"),
            "check the network and HF_ENDPOINT, or give the path of its file",
        )
    }

    fn error(&self, message: impl ToString, hint: &str) -> Error {
        match self.wanted {
            Wanted::Tokenizer => Error::tokenizer(self.name, message, hint),
            Wanted::Classifier => Error::input(self.name, message.to_string(), hint),
        }
    }

    fn noun(&self) -> &str {
        match self.wanted {
            Wanted::Tokenizer => "tokenizer",
            Wanted::Classifier => "fastText model",
        }
    }
}

/// A file's content on its way from the hub. Its errors say so, and do not blame the disk.
struct Download<'a> {
    body: Response,
    model: &'a Model<'a>,
}

impl Read for Download<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let broken = |_| io::Error::other(self.model.unreachable("the download broke off"));
        self.body.read(buffer).map_err(broken)
    }
}

/// Writes beside the target and renames, so that no other process sees half a file.
fn save(path: &Path, mut content: impl Read) -> Result<()> {
    let folder = path.parent().expect("cached files lie in a folder");
    let draft =
        folder.join(format!(".tokmill-{}-{:?}", std::process::id(), thread::current().id()));
    fs::create_dir_all(folder)
        .and_then(|()| fs::File::create(&draft))
        .and_then(|mut file| io::copy(&mut content, &mut file).and_then(|_| file.sync_all()))
        .and_then(|()| fs::rename(&draft, path))
        .inspect_err(|_| drop(fs::remove_file(&draft)))
        .context("write it", path)
}
