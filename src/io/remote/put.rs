//! Changes to a bucket. The client tries a request again if it may yet succeed.

use std::fs::File;
use std::future::Future;
use std::ops::Range;

use bytes::Bytes;
use futures_util::stream::{self, StreamExt, TryStreamExt};
use object_store::multipart::PartId;
use object_store::path::Path;
use object_store::{ObjectStoreExt, PutMode, UpdateVersion};
use tokio::task::JoinHandle;

use super::Bucket;
use super::cloud::{RUNTIME, describe, if_present};
use crate::base::error::IoContext;
use crate::base::ranges::ranges;
use crate::io::disk::read_at;
use crate::{Error, Result};

/// S3 and Google take no more parts than this, and only the last may be below 5 MiB.
const MAX_PARTS: u64 = 10_000;
pub(crate) const MIN_PART_BYTES: u64 = 8 << 20;
const PARTS_AT_ONCE: usize = 4;

pub(crate) fn part_bytes(file_bytes: u64) -> u64 {
    file_bytes.div_ceil(MAX_PARTS).next_multiple_of(1 << 20).max(MIN_PART_BYTES)
}

type Answer<T> = object_store::Result<T>;

/// How a conditional put has ended.
pub(crate) enum Conditional {
    Written,
    /// The object is not as it was expected to be.
    Conflict,
    /// The store has no conditional puts.
    Unsupported,
}

impl Bucket {
    /// Runs `work` in the background.
    pub fn spawn(work: impl Future<Output = ()> + Send + 'static) -> JoinHandle<()> {
        RUNTIME.get().spawn(work)
    }

    pub fn wait<T>(request: impl Future<Output = T>) -> T {
        RUNTIME.get().block_on(request)
    }

    /// Runs `start(job)` for each of `jobs`, so many at a time, up to the first error.
    pub async fn each<J, F: Future<Output = Result<()>>>(
        jobs: impl IntoIterator<Item = J>,
        at_once: usize,
        start: impl FnMut(J) -> F,
    ) -> Result<()> {
        stream::iter(jobs).map(start).buffer_unordered(at_once).try_collect().await
    }

    async fn ask<T>(&self, key: &str, request: impl AsyncFnOnce(&Path) -> Answer<T>) -> Result<T> {
        let answer = async { request(&Path::parse(key)?).await }.await;
        answer.map_err(|error| self.failure(key, &error))
    }

    fn failure(&self, key: &str, error: &object_store::Error) -> Error {
        let message = format!("cannot write it: {}", describe(error));
        let hint = format!("run the command again to go on; if that fails too, {}", self.hint);
        Error::output(format!("{}{key}", self.root).as_ref(), message, &hint)
    }

    /// The size of a file and what tells its content from another's, if there is such a file.
    pub async fn look(&self, key: &str) -> Result<Option<(u64, Option<String>)>> {
        let found = self.ask(key, async |path| if_present(self.store.head(path).await)).await?;
        Ok(found.map(|found| (found.size, found.e_tag)))
    }

    pub async fn put(&self, key: &str, bytes: Bytes) -> Result<()> {
        self.ask(key, async |path| self.store.put(path, bytes.into()).await.map(drop)).await
    }

    /// Replaces only this version of the object; with no version, the object must not exist.
    pub async fn put_if(
        &self,
        key: &str,
        bytes: Bytes,
        replaced: Option<UpdateVersion>,
    ) -> Result<Conditional> {
        use object_store::Error::{AlreadyExists, NotFound, NotImplemented, Precondition};
        let mode = replaced.clone().map_or(PutMode::Create, PutMode::Update);
        let put =
            async { self.store.put_opts(&Path::parse(key)?, bytes.into(), mode.into()).await };
        match put.await {
            Ok(_) => Ok(Conditional::Written),
            Err(AlreadyExists { .. } | Precondition { .. }) => {
                // Some stores refuse every condition on a version, even one that holds.
                let current = self.get_versioned(key).await?.map(|(_, version)| version);
                let holds = replaced.is_some() && current == replaced;
                Ok(if holds { Conditional::Unsupported } else { Conditional::Conflict })
            }
            Err(NotFound { .. }) if replaced.is_some() => Ok(Conditional::Conflict),
            Err(NotImplemented { .. }) => Ok(Conditional::Unsupported),
            // The client has no kind of error for the status 501, or for S3's code of that name.
            Err(error) if describe(&error).replace(' ', "").contains("NotImplemented") => {
                Ok(Conditional::Unsupported)
            }
            Err(error) => Err(self.failure(key, &error)),
        }
    }

    /// All of a small file, with one request.
    pub async fn get(&self, key: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.get_versioned(key).await?.map(|(bytes, _)| bytes))
    }

    /// All of a small file, and the version that [`put_if`](Self::put_if) can replace.
    pub async fn get_versioned(&self, key: &str) -> Result<Option<(Vec<u8>, UpdateVersion)>> {
        let content = async {
            let found = self.store.get(&Path::parse(key)?).await?;
            let (e_tag, version) = (found.meta.e_tag.clone(), found.meta.version.clone());
            Ok((found.bytes().await?.into(), UpdateVersion { e_tag, version }))
        };
        if_present(content.await).map_err(|error| self.failure(key, &error))
    }

    /// Uploads a file in one go, so a later run cannot take up its parts. The file appears in the
    /// bucket only if `may_commit` succeeds just before.
    pub async fn put_file(
        &self,
        key: &str,
        local: &std::path::Path,
        may_commit: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let file = File::open(local).context("read it", local)?;
        let size = file.metadata().context("read it", local)?.len();
        let read = |place: Range<u64>| {
            let mut bytes = vec![0; (place.end - place.start) as usize];
            read_at(&file, place.start, &mut bytes).context("read it", local).map(|()| bytes.into())
        };
        if size <= MIN_PART_BYTES {
            let bytes = read(0..size)?;
            may_commit.await?;
            return self.put(key, bytes).await;
        }
        let upload = &self.begin_parts(key).await?;
        let put = async |(number, place)| self.put_part(key, upload, number, read(place)?).await;
        let parts = stream::iter(ranges(0..size, part_bytes(size)).enumerate()).map(put);
        let join = async {
            let parts = parts.buffered(PARTS_AT_ONCE).try_collect().await?;
            may_commit.await?;
            self.join_parts(key, upload, parts).await
        };
        let outcome = join.await;
        if outcome.is_err() {
            let _ = self.drop_parts(key, upload).await;
        }
        outcome
    }

    pub async fn remove_if_present(&self, key: &str) -> Result<()> {
        self.ask(key, async |path| if_present(self.store.delete(path).await)).await.map(drop)
    }

    /// Begins an upload in parts, and returns its id.
    pub async fn begin_parts(&self, key: &str) -> Result<String> {
        self.ask(key, async |path| self.store.create_multipart(path).await).await
    }

    /// Uploads one part, and returns its id.
    pub async fn put_part(
        &self,
        key: &str,
        upload: &String,
        number: usize,
        bytes: Bytes,
    ) -> Result<String> {
        let put = async |path: &_| self.store.put_part(path, upload, number, bytes.into()).await;
        Ok(self.ask(key, put).await?.content_id)
    }

    pub async fn join_parts(&self, key: &str, upload: &String, parts: Vec<String>) -> Result<()> {
        let parts = parts.into_iter().map(|content_id| PartId { content_id }).collect();
        let join = async |path: &_| self.store.complete_multipart(path, upload, parts).await;
        self.ask(key, join).await.map(drop)
    }

    /// Gives up an upload. Parts that are never joined cost money until they are removed.
    pub async fn drop_parts(&self, key: &str, upload: &String) -> Result<()> {
        self.ask(key, async |path| self.store.abort_multipart(path, upload).await).await
    }
}

#[test]
fn no_file_has_more_parts_than_a_store_takes() {
    for bytes in
        (20..46).flat_map(|power| [(1 << power) - 1, 5 << power >> 2, 10_000 << (power - 14)])
    {
        assert!(u64::div_ceil(bytes, part_bytes(bytes)) <= MAX_PARTS, "{bytes}");
        assert!((5 << 20..=5 << 30).contains(&part_bytes(bytes)), "{bytes}");
    }
}
