//! A remote file as a plan keeps it, so that another machine can read it and asks for nothing else.

use reqwest::Url;
use serde::{Deserialize, Serialize};

use super::http::Request;
use super::private_urls::{self, fingerprint, public_part};
use super::web::WebFile;
use super::{Bucket, RemoteFile, hub};
use crate::base::url::scheme;
use crate::{Error, Result};

/// Where a file is. It holds no credential: those come from each machine's own environment.
#[derive(Serialize, Deserialize)]
pub(super) enum Address {
    Object {
        tag: Option<String>,
    },
    Hub {
        url: String,
    },
    Web {
        url: String,
        validator: Option<String>,
    },
    /// A URL that has a password or a query.
    PrivateWeb {
        fingerprint: u64,
        validator: Option<String>,
    },
}

impl Address {
    pub fn of_web_file(name: &str, url: &Url, validator: Option<String>) -> Self {
        let public = public_part(url);
        let is_private =
            !url.username().is_empty() || url.password().is_some() || url.query().is_some();
        if scheme(name).as_deref() == Some("hf") {
            Self::Hub { url: public.into() }
        } else if is_private {
            Self::PrivateWeb { fingerprint: fingerprint(url), validator }
        } else {
            Self::Web { url: public.into(), validator }
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SavedFile {
    name: String,
    size: Option<u64>,
    has_ranges: bool,
    address: Address,
}

impl From<&RemoteFile> for SavedFile {
    fn from(file: &RemoteFile) -> Self {
        let (name, address) = (file.name.clone(), file.store.address(file));
        Self { name, size: file.size, has_ranges: file.has_ranges, address }
    }
}

impl SavedFile {
    pub fn open(self) -> Result<RemoteFile> {
        let Self { name, size, has_ranges, address } = self;
        let unknown =
            || Error::input(&name, "has no valid address in the plan", "make the plan anew");
        let parse = |url: &str| Url::parse(url).map_err(|_| unknown());
        let (request, validator) = match address {
            Address::Object { tag } => {
                let (root, key) = name
                    .match_indices('/')
                    .nth(2)
                    .map(|(at, _)| name.split_at(at + 1))
                    .ok_or_else(unknown)?;
                let (bucket, _) = Bucket::of_path(root.as_ref())?.ok_or_else(unknown)?;
                return bucket.known_file(key, size.unwrap_or(0), tag);
            }
            Address::Hub { url } => (hub::request_to(parse(&url)?)?, None),
            Address::Web { url, validator } => (Request::get(parse(&url)?), validator),
            Address::PrivateWeb { fingerprint, validator } => {
                (Request::get(private_urls::find(&name, fingerprint)?), validator)
            }
        };
        let store = Box::new(WebFile::new(request, validator));
        Ok(RemoteFile { name, size, version: None, served_name: None, has_ranges, store })
    }
}
