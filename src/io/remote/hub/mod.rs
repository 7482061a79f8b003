//! The Hugging Face Hub, set up by the variables that its own libraries read.

mod dataset;
mod model;

use std::path::PathBuf;
use std::{env, fs};

use reqwest::Url;

pub(crate) use dataset::Repository;
pub(crate) use model::{Model, Wanted};

use super::http::Request;
use crate::{Error, Result};

/// A request for the path with these parts. It carries the user's token.
pub(super) fn request<'a>(parts: impl IntoIterator<Item = &'a str>) -> Result<Request> {
    let endpoint = env::var("HF_ENDPOINT").ok().filter(|endpoint| !endpoint.is_empty());
    let endpoint = Url::parse(endpoint.as_deref().unwrap_or("https://huggingface.co")).ok();
    let endpoint = endpoint.filter(Url::has_host).ok_or_else(|| {
        Error::usage(
            "HF_ENDPOINT is not a URL",
            "set it as in https://hub.example.org, or unset it",
        )
    })?;
    let mut url = endpoint.clone();
    url.path_segments_mut().expect("it has a host").pop_if_empty().extend(parts);
    Ok(Request { bearer: token().map(|token| (token, endpoint)), ..Request::get(url) })
}

/// A request for a URL that a plan or the hub gave. If that is on the hub, it carries the user's
/// token, and any password or query of `HF_ENDPOINT`.
pub(super) fn request_to(mut url: Url) -> Result<Request> {
    let hub = request([])?;
    if url.origin() == hub.url.origin() {
        // These fail only for a URL with no host.
        let _ = (url.set_username(hub.url.username()), url.set_password(hub.url.password()));
        if url.query().is_none() {
            url.set_query(hub.url.query());
        }
    }
    Ok(Request { url, ..hub })
}

/// Whether `part` can be an owner, a repository's name, or a part of a revision.
fn is_word(part: &str) -> bool {
    part.starts_with(|first: char| first.is_ascii_alphanumeric())
        && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

fn is_commit(text: &str) -> bool {
    text.len() == 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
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
