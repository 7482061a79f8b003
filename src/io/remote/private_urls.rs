//! Passes URLs that have a password or a query to the tasks of a cluster.
//!
//! A plan is a file that others can read, so it holds only each URL's name and a hash. A task finds
//! the whole URL in its environment, where it also finds a store's keys.

use std::collections::HashMap;
use std::sync::Mutex;

use reqwest::Url;

use crate::base::hash::Checksum;
use crate::base::url::without_credentials;
use crate::io::paths::file_list::listed_inputs;
use crate::io::paths::shown;
use crate::{Error, Result};

/// Holds one input on each line: a URL, or `@FILE` for a list of them.
pub(crate) const URLS_VARIABLE: &str = "TOKMILL_URLS";

fn is_private(input: &str) -> bool {
    without_credentials(input) != input
}

/// The URLs with a password or a query among these inputs and in their lists.
pub(crate) fn private_urls<'a>(inputs: impl IntoIterator<Item = &'a str>) -> Result<Vec<String>> {
    let mut urls = Vec::new();
    for input in inputs {
        urls.extend(listed_inputs(input)?.into_iter().filter(|listed| is_private(listed)));
    }
    Ok(urls)
}

/// A value for [`URLS_VARIABLE`], which is empty if the tasks need none. Lists are given by their
/// paths, because a new process cannot be given a long variable.
pub(crate) fn urls_variable<'a>(inputs: impl IntoIterator<Item = &'a str>) -> Result<String> {
    let mut lines = Vec::new();
    for input in inputs {
        if private_urls([input])?.is_empty() {
            continue;
        }
        let list = input.strip_prefix('@').and_then(|list| std::path::absolute(list).ok());
        lines.push(list.map_or_else(|| input.into(), |list| format!("@{}", shown(&list))));
    }
    Ok(lines.join("\n"))
}

/// Tells apart the URLs that differ only in their queries. The password has no part in it.
pub(super) fn fingerprint(url: &Url) -> u64 {
    let described = format!("{}?{}", public_part(url), url.query().unwrap_or_default());
    Checksum::of(described.as_bytes()).value() as u64
}

pub(super) fn public_part(url: &Url) -> Url {
    let mut url = url.clone();
    // These fail only for a URL with no host, which has no user either.
    let _ = (url.set_username(""), url.set_password(None));
    url.set_query(None);
    url.set_fragment(None);
    url
}

/// The URL in this process's environment that has this fingerprint.
pub(super) fn find(name: &str, wanted: u64) -> Result<Url> {
    // A task can have thousands of URLs, so it reads the lists only once for all of them.
    static KNOWN: Mutex<Option<(String, HashMap<u64, Url>)>> = Mutex::new(None);
    let value = std::env::var(URLS_VARIABLE).unwrap_or_default();
    let mut known = KNOWN.lock().unwrap();
    if let Some((earlier_value, urls)) = &*known
        && *earlier_value == value
        && let Some(url) = urls.get(&wanted)
    {
        return Ok(url.clone());
    }
    let urls = private_urls(value.lines().map(str::trim))?;
    let urls = urls.iter().filter_map(|url| Url::parse(url).ok());
    let urls = HashMap::from_iter(urls.map(|url| (fingerprint(&url), url)));
    let found = urls.get(&wanted).cloned();
    *known = Some((value, urls));
    found.ok_or_else(|| {
        let message = format!("has a password or a query, and is not in {URLS_VARIABLE}");
        let hint = format!(
            "a plan does not keep those; set {URLS_VARIABLE} for each task to the URLs as you gave \
             them, one on each line, or to @FILE"
        );
        Error::input(name, message, hint)
    })
}
