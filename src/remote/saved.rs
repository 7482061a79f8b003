//! A remote file as a plan keeps it, so that another machine can read it and asks for nothing else.

use reqwest::Url;
use serde::{Deserialize, Serialize};

use super::http::Request;
use super::web::WebFile;
use super::{Bucket, RemoteFile, hub};
use crate::{Error, Result};

/// Tokens and keys come from each machine's own environment.
#[derive(Serialize, Deserialize)]
pub(super) enum Address {
    Object { tag: Option<String> },
    Web { url: String, validator: Option<String>, takes_hub_token: bool },
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SavedFile {
    name: String,
    size: Option<u64>,
    has_ranges: bool,
    address: Address,
}

impl From<&RemoteFile> for SavedFile {
    fn from(RemoteFile { name, size, has_ranges, store, .. }: &RemoteFile) -> Self {
        Self { name: name.clone(), size: *size, has_ranges: *has_ranges, address: store.address() }
    }
}

impl SavedFile {
    pub fn open(self) -> Result<RemoteFile> {
        let Self { name, size, has_ranges, address } = self;
        let unknown =
            || Error::input(&name, "has no valid address in the plan", "make the plan anew");
        match address {
            Address::Object { tag } => {
                let (root, key) = name
                    .match_indices('/')
                    .nth(2)
                    .map(|(at, _)| name.split_at(at + 1))
                    .ok_or_else(unknown)?;
                let (bucket, _) = Bucket::of_path(root.as_ref())?.ok_or_else(unknown)?;
                bucket.known_file(key, size.unwrap_or(0), tag)
            }
            Address::Web { url, validator, takes_hub_token } => {
                let bearer = if takes_hub_token { hub::request([])?.bearer } else { None };
                let request =
                    Request { bearer, ..Request::get(Url::parse(&url).map_err(|_| unknown())?) };
                let store = Box::new(WebFile::new(request, validator));
                Ok(RemoteFile { name, size, version: None, served_name: None, has_ranges, store })
            }
        }
    }
}
