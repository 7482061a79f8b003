//! S3, Google Cloud Storage and Azure Blob Storage, set up from the environment.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures_util::stream::{BoxStream, TryStreamExt};
use object_store::aws::AmazonS3ConfigKey;
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::multipart::MultipartStore;
use object_store::path::Path;
use object_store::{
    BackoffConfig, ClientConfigKey, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt,
    RetryConfig,
};
use tokio::runtime::{Builder, Runtime};

use super::per_process::PerProcess;
use super::{Address, Body, Fetch, RemoteFile, Tree, http, s3};
use crate::base::url::{AZURE_SCHEMES, BUCKET_SCHEMES, scheme, without_credentials};
use crate::io::paths::shown;
use crate::{Error, Result};

const CLIENT_SETTINGS: [(ClientConfigKey, &str); 3] = [
    // This setting matters only where the user's own endpoint begins with http.
    (ClientConfigKey::AllowHttp, "true"),
    // A body is read as fast as it is tokenized, so only silence counts against it.
    (ClientConfigKey::Timeout, "7days"),
    (ClientConfigKey::ReadTimeout, "60s"),
];

pub(super) static RUNTIME: PerProcess<Runtime> = PerProcess::new(|| {
    // These threads only move bytes, and each takes memory.
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4));
    Builder::new_multi_thread()
        .worker_threads(threads)
        .enable_all()
        .build()
        .expect("the system lets threads start")
});

#[derive(Clone)]
pub(crate) struct Bucket {
    pub(super) root: String,
    pub(super) store: Arc<dyn Store>,
    pub(super) hint: &'static str,
    connect: Connect,
}

/// Makes a client that retries as it is told. All clients of a bucket share its region and keys.
type Connect = Arc<dyn Fn(RetryConfig) -> object_store::Result<Arc<dyn Store>> + Send + Sync>;

/// The buckets that have been opened, by their roots, and the environment that they were set up in.
#[derive(Default)]
struct OpenBuckets {
    environment: Vec<(OsString, OsString)>,
    by_root: HashMap<String, Bucket>,
}

pub(super) trait Store: ObjectStore + MultipartStore {}

impl<T: ObjectStore + MultipartStore> Store for T {}

impl Bucket {
    /// The bucket of a URL and the path within it, if the scheme is a store's.
    pub fn open<'a>(scheme: &str, url: &'a str) -> Result<Option<(Self, &'a str)>> {
        // A dataset is many files, and a new client would ask for credentials and connect anew.
        static OPEN: PerProcess<Mutex<OpenBuckets>> = PerProcess::new(Mutex::default);
        if !BUCKET_SCHEMES.contains(&scheme) {
            return Ok(None);
        }
        let shown = without_credentials(url);
        if shown != url {
            let hint = "set them in the environment, such as AWS_SECRET_ACCESS_KEY";
            return Err(Error::input(&shown, "credentials cannot be part of this URL", hint));
        }
        let rest = &url[scheme.len() + "://".len()..];
        let (name, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (mut open, environment) = (OPEN.get().lock().unwrap(), std::env::vars_os().collect());
        if open.environment != environment {
            *open = OpenBuckets { environment, by_root: HashMap::new() };
        }
        let root = format!("{scheme}://{name}/");
        if !open.by_root.contains_key(&root) {
            open.by_root.insert(root.clone(), Self::set_up(scheme, name, url)?);
        }
        Ok(Some((open.by_root[&root].clone(), path)))
    }

    /// Tries each request for a minute, and not for a few seconds. That outlasts the restart of a
    /// server, but is too long to wait for one that has never answered.
    pub fn patient(&self) -> Result<Self> {
        let (init_backoff, max_backoff) = (Duration::from_millis(500), Duration::from_secs(8));
        let backoff = BackoffConfig { init_backoff, max_backoff, base: 4.0 };
        let retry =
            RetryConfig { backoff, max_retries: 100, retry_timeout: Duration::from_secs(60) };
        let store = (self.connect)(retry).map_err(|error| self.read_failure("", &error))?;
        Ok(Self { store, ..self.clone() })
    }

    /// Makes a client for the bucket `name`. `url` is only for messages.
    fn set_up(scheme: &str, name: &str, url: &str) -> Result<Self> {
        let is_valid = |byte: u8| {
            byte.is_ascii_alphanumeric()
                || b"._-$".contains(&byte)
                || (byte == b'@' && AZURE_SCHEMES.contains(&scheme))
        };
        if name.is_empty() || !name.bytes().all(is_valid) {
            let hint = "write it as in s3://bucket/folder";
            return Err(Error::input(url, "has no valid bucket name", hint));
        }
        // The builders have the same methods, but no trait in common.
        macro_rules! connect {
            ($builder:expr, $key:ident) => {{
                let mut builder = $builder;
                for (key, value) in CLIENT_SETTINGS {
                    builder = builder.with_config($key::Client(key), value);
                }
                Arc::new(move |retry| {
                    let store = builder.clone().with_retry(retry).build()?;
                    Ok(Arc::new(store) as Arc<dyn Store>)
                }) as Connect
            }};
        }
        let root = format!("{scheme}://{name}/");
        let (connect, hint) = match scheme {
            "s3" | "s3a" => {
                let hint = "check the bucket, AWS_ENDPOINT_URL, and AWS_PROFILE or \
                            AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; a public bucket needs \
                            AWS_SKIP_SIGNATURE=true";
                let builder = s3::builder(name).map_err(|cause| Error::input(url, cause, hint))?;
                (connect!(builder, AmazonS3ConfigKey), hint)
            }
            "gs" => (
                connect!(
                    GoogleCloudStorageBuilder::from_env().with_bucket_name(name),
                    GoogleConfigKey
                ),
                "check the bucket, and GOOGLE_APPLICATION_CREDENTIALS; a public bucket needs \
                 GOOGLE_SKIP_SIGNATURE=true",
            ),
            _ => (
                connect!(MicrosoftAzureBuilder::from_env().with_url(&root), AzureConfigKey),
                "check the container, and AZURE_STORAGE_ACCOUNT_NAME with \
                 AZURE_STORAGE_ACCOUNT_KEY or AZURE_STORAGE_SAS_TOKEN",
            ),
        };
        let store = connect(RetryConfig::default())
            .map_err(|error| Error::input(url, describe(&error), hint))?;
        Ok(Self { root, store, hint, connect })
    }

    /// Like [`open`](Self::open) for a path, with no slash at the end of the path within the bucket.
    pub fn of_path(path: &std::path::Path) -> Result<Option<(Self, String)>> {
        let url = shown(path);
        let Some(scheme) = scheme(&url) else {
            return Ok(None);
        };
        let Some((bucket, key)) = Self::open(&scheme, &url)? else {
            return Err(Error::usage(
                format!("{}: this cannot be read from {scheme}://", without_credentials(&url)),
                "download it, or give a URL that begins with s3://, gs://, az:// or abfss://",
            ));
        };
        Ok(Some((bucket, key.trim_end_matches('/').into())))
    }

    /// The file at exactly this path, if there is one.
    pub fn file(&self, path: &str) -> Result<Option<RemoteFile>> {
        let found = Self::wait(async { self.store.head(&Path::parse(path)?).await });
        let found = if_present(found).map_err(|error| self.read_failure(path, &error))?;
        Ok(found.map(|found| self.entry(found).1))
    }

    fn read_failure(&self, path: &str, error: &object_store::Error) -> Error {
        Error::input(&format!("{}{path}", self.root), describe(error), self.hint)
    }

    /// A file that is known to be there, so the store is not asked yet.
    pub fn known_file(&self, path: &str, size: u64, tag: Option<String>) -> Result<RemoteFile> {
        let location = Path::parse(path).map_err(|error| {
            Error::input(&format!("{}{path}", self.root), error.to_string(), self.hint)
        })?;
        Ok(self.remote_file(location, size, tag))
    }

    fn remote_file(&self, path: Path, size: u64, tag: Option<String>) -> RemoteFile {
        RemoteFile {
            name: format!("{}{path}", self.root),
            size: Some(size),
            version: tag.clone(),
            served_name: None,
            has_ranges: true,
            store: Box::new(Object { bucket: self.clone(), path, tag }),
        }
    }

    fn entry(&self, found: ObjectMeta) -> (String, RemoteFile) {
        let mut file = self.remote_file(found.location.clone(), found.size, found.e_tag);
        file.version.get_or_insert_with(|| found.last_modified.to_string());
        (found.location.into(), file)
    }
}

impl Tree for Bucket {
    fn root(&self) -> &str {
        &self.root
    }

    fn find(&self, path: &str) -> Result<Vec<(String, RemoteFile)>> {
        let found = Bucket::wait(async {
            let location = Path::parse(path)?;
            // Some stores answer for a folder as for an empty file.
            let exact = if path.is_empty() { None } else { self.store.head(&location).await.ok() };
            if exact.as_ref().is_some_and(|exact| exact.size > 0) {
                return Ok(Vec::from_iter(exact));
            }
            let below: Vec<_> = self.store.list(Some(&location)).try_collect().await?;
            Ok(if below.is_empty() { Vec::from_iter(exact) } else { below })
        });
        let found = found.map_err(|error| self.read_failure(path, &error))?;
        // Consoles mark a folder with an empty object, which is listed without its final slash.
        let mut folders = HashSet::new();
        for path in found.iter().map(|found| found.location.as_ref()) {
            folders.extend(path.match_indices('/').map(|(end, _)| &path[..end]));
        }
        let is_file =
            |found: &&ObjectMeta| found.size > 0 || !folders.contains(found.location.as_ref());
        Ok(found.iter().filter(is_file).map(|found| self.entry(found.clone())).collect())
    }
}

struct Object {
    bucket: Bucket,
    path: Path,
    tag: Option<String>,
}

impl Fetch for Object {
    fn address(&self, _: &RemoteFile) -> Address {
        Address::Object { tag: self.tag.clone() }
    }

    fn fetch(&self, file: &RemoteFile, range: Range<u64>) -> Result<Body> {
        let options = GetOptions::new().with_range(Some(range)).with_if_match(self.tag.clone());
        match Bucket::wait(self.bucket.store.get_opts(&self.path, options)) {
            Ok(found) => {
                Ok(Box::new(Download { chunks: found.into_stream(), chunk: Bytes::new() }))
            }
            Err(object_store::Error::Precondition { .. }) => Err(Error::changed(&file.name)),
            Err(error) => Err(Error::input(&file.name, describe(&error), self.bucket.hint)),
        }
    }
}

struct Download {
    chunks: BoxStream<'static, object_store::Result<Bytes>>,
    chunk: Bytes,
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            match Bucket::wait(self.chunks.try_next()) {
                Ok(Some(chunk)) => self.chunk = chunk,
                Ok(None) => break,
                Err(error) => return Err(io::Error::other(describe(&error))),
            }
        }
        (&mut self.chunk).reader().read(buffer)
    }
}

/// Turns the store's "not found" into `None`.
pub(super) fn if_present<T>(answer: object_store::Result<T>) -> object_store::Result<Option<T>> {
    match answer {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        other => other.map(Some),
    }
}

/// A store's XML answer can repeat keys and signatures, so only its code is kept.
pub(super) fn describe(error: &object_store::Error) -> String {
    let cause = http::cause(error);
    let code = cause.split_once("<Code>").and_then(|(_, rest)| rest.split('<').next());
    let words =
        cause.split(['<', '{']).next().unwrap_or_default().trim_end_matches([':', ' ', '\u{feff}']);
    code.map_or(words.into(), |code| format!("{words} ({code})"))
}
