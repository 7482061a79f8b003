//! Fetches a model's small files from the Hugging Face Hub.
//!
//! They are kept in the hub's own cache layout, so what Python has downloaded is found, and the
//! other way round. Each run asks which commit the revision is now; only when the hub cannot be
//! reached does the cached answer serve.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, thread};

use reqwest::blocking::{Client, Response};
use reqwest::{Method, StatusCode, redirect};

use crate::error::IoContext;
use crate::{Error, Result};

const ATTEMPTS: u32 = 4;

pub(crate) struct Model<'a> {
    name: &'a str,
    id: &'a str,
    revision: &'a str,
}

impl<'a> Model<'a> {
    /// Reads `OWNER/NAME[@REVISION]`.
    pub fn parse(name: &'a str) -> Option<Self> {
        let (id, revision) = name.split_once('@').unwrap_or((name, "main"));
        let is_word = |part: &str| {
            part.starts_with(|first: char| first.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        };
        let (owner, model) = id.split_once('/')?;
        let is_id = is_word(owner) && is_word(model) && !model.ends_with(".json");
        (is_id && revision.split('/').all(is_word)).then_some(Self { name, id, revision })
    }

    /// The folder that now holds `required` and whichever of `optional` exist, and its commit.
    pub fn fetch(&self, required: &str, optional: &[&str]) -> Result<(PathBuf, String)> {
        let cache = cache_folder().join(format!("models--{}", self.id.replace('/', "--")));
        let reference = cache.join("refs").join(self.revision);
        let snapshot = |commit: &str| cache.join("snapshots").join(commit);
        let cached = || {
            let commit = fs::read_to_string(&reference).unwrap_or(self.revision.into());
            let commit = commit.trim().to_owned();
            snapshot(&commit).join(required).exists().then(|| (snapshot(&commit), commit))
        };
        if is_offline() {
            let hint = "unset HF_HUB_OFFLINE, or give the path of a tokenizer.json";
            return cached().ok_or_else(|| self.error("is not in the hub's cache", hint));
        }
        // A large file redirects to another host, whose answer no longer names the commit.
        let same_host = redirect::Policy::custom(|attempt| {
            let stays = attempt.previous().iter().all(|url| url.origin() == attempt.url().origin());
            if stays && attempt.previous().len() < 10 { attempt.follow() } else { attempt.stop() }
        });
        let connect = |policy| client(policy).map_err(|error| self.unreachable(&error));
        let head = connect(same_host)
            .and_then(|client| self.request(&client, Method::HEAD, self.revision, required));
        let commit = match head {
            Ok(response) => self.commit_of(&response, required)?,
            Err(error) => return cached().ok_or(error),
        };
        for file in [required].iter().chain(optional) {
            let (path, absent) =
                (snapshot(&commit).join(file), cache.join(".no_exist").join(&commit).join(file));
            if path.exists() || absent.exists() {
                continue;
            }
            match self.download(&connect(redirect::Policy::default())?, &commit, file)? {
                Some(bytes) => save(&path, &bytes)?,
                None => save(&absent, &[])?,
            }
        }
        if cached().is_none_or(|(_, cached)| cached != commit) {
            save(&reference, commit.as_bytes())?;
        }
        Ok((snapshot(&commit), commit))
    }

    fn download(&self, client: &Client, commit: &str, file: &str) -> Result<Option<Vec<u8>>> {
        let response = self.request(client, Method::GET, commit, file)?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        let bytes = response.error_for_status().and_then(Response::bytes);
        bytes.map(|bytes| Some(bytes.into())).map_err(|error| self.unreachable(&error))
    }

    /// Tries again while the hub is busy. The client drops the token on a redirect to another host.
    fn request(
        &self,
        client: &Client,
        method: Method,
        revision: &str,
        file: &str,
    ) -> Result<Response> {
        let endpoint = env::var("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
        let (endpoint, revision) = (endpoint.trim_end_matches('/'), revision.replace('/', "%2F"));
        let url = format!("{endpoint}/{}/resolve/{revision}/{file}", self.id);
        let mut attempt = 1;
        loop {
            let request = client.request(method.clone(), &url);
            let request =
                token().into_iter().fold(request, |request, token| request.bearer_auth(token));
            let response = request.send().map_err(|error| self.unreachable(&error))?;
            let status = response.status();
            if status != StatusCode::TOO_MANY_REQUESTS && !status.is_server_error() {
                return Ok(response);
            }
            if attempt == ATTEMPTS {
                return Err(self.error(format!("the hub answers {status}"), "try again later"));
            }
            thread::sleep(Duration::from_millis(250 << attempt));
            attempt += 1;
        }
    }

    fn commit_of(&self, response: &Response, file: &str) -> Result<String> {
        let commit = response.headers().get("x-repo-commit").and_then(|value| value.to_str().ok());
        let commit = commit
            .filter(|commit| commit.len() == 40 && commit.bytes().all(|b| b.is_ascii_hexdigit()));
        match commit {
            Some(commit) if !response.status().is_client_error() => Ok(commit.into()),
            _ => Err(self.error(
                format!("is no local path, and the hub gives no {file} for it ({})", response.status()),
                "check the spelling; for a gated or private model, accept its terms and set HF_TOKEN",
            )),
        }
    }

    fn unreachable(&self, error: &(dyn std::error::Error + 'static)) -> Error {
        // The innermost cause is the telling one, and holds no URL.
        let cause = std::iter::successors(Some(error), |error| error.source()).last();
        self.error(
            format!("is no local path, and the hub cannot be reached: {}", cause.unwrap_or(error)),
            "check the network and HF_ENDPOINT, or give the path of a tokenizer.json",
        )
    }

    fn error(&self, message: impl ToString, hint: &str) -> Error {
        Error::tokenizer(self.name, message, hint)
    }
}

fn client(redirects: redirect::Policy) -> reqwest::Result<Client> {
    Client::builder()
        .user_agent(concat!("tokmill/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(10))
        .timeout(Duration::from_secs(600))
        .redirect(redirects)
        .build()
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn home() -> PathBuf {
    let user_cache = || Some(env::home_dir()?.join(".cache"));
    let caches = || variable("XDG_CACHE_HOME").or_else(user_cache).unwrap_or_else(env::temp_dir);
    variable("HF_HOME").unwrap_or_else(|| caches().join("huggingface"))
}

fn cache_folder() -> PathBuf {
    variable("HF_HUB_CACHE").unwrap_or_else(|| home().join("hub"))
}

fn token() -> Option<String> {
    let saved =
        || fs::read_to_string(variable("HF_TOKEN_PATH").unwrap_or(home().join("token"))).ok();
    let token = env::var("HF_TOKEN").ok().filter(|token| !token.is_empty()).or_else(saved)?;
    Some(token.trim().to_owned()).filter(|token| !token.is_empty())
}

fn is_offline() -> bool {
    let value = env::var("HF_HUB_OFFLINE").unwrap_or_default().to_ascii_lowercase();
    ["1", "true", "yes", "on"].contains(&value.as_str())
}

/// Writes beside the target and renames, so that no other process sees half a file.
fn save(path: &Path, bytes: &[u8]) -> Result<()> {
    let folder = path.parent().expect("cached files lie in a folder");
    let draft =
        folder.join(format!(".tokmill-{}-{:?}", std::process::id(), thread::current().id()));
    fs::create_dir_all(folder)
        .and_then(|()| fs::File::create(&draft))
        .and_then(|mut file| file.write_all(bytes).and_then(|()| file.sync_all()))
        .and_then(|()| fs::rename(&draft, path))
        .context("write it", path)
}
