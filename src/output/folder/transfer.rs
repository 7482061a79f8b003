//! Sends files to a bucket, the large ones in parts, and takes up what an earlier run has sent.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;

use super::Upload;
use super::uploaded::{Event, Uploaded};
use crate::base::error::IoContext;
use crate::base::progress::Progress;
use crate::base::ranges::ranges;
use crate::io::disk;
use crate::io::remote::{Bucket, MIN_PART_BYTES, part_bytes};
use crate::job::manifest::FileInfo;
use crate::{Error, Manifest, Result};

pub(super) struct Transfer<'a> {
    pub upload: &'a Upload,
    pub local: &'a Path,
    pub journal: Uploaded,
    pub at_once: usize,
    pub progress: &'a Progress,
    pub kept_bytes: AtomicU64,
}

impl Transfer<'_> {
    /// Drops the parts of a dataset that was given up, unless the store has done so itself.
    pub async fn drop_stale_parts(&self, manifest: &Manifest) {
        for ((path, checksum), earlier) in &self.journal.earlier {
            if let Some(id) = &earlier.upload
                && !manifest.files().any(|file| (&file.path, &file.xxh128) == (path, checksum))
            {
                let _ = self.upload.bucket.drop_parts(&self.upload.key(path), id).await;
            }
        }
    }

    fn keep(&self, bytes: u64) {
        self.kept_bytes.fetch_add(bytes, Relaxed);
        self.progress.advance(bytes);
    }

    fn read(&self, file: &FileInfo, place: Range<u64>) -> Result<Bytes> {
        self.progress.interrupt.check()?;
        let (path, mut bytes) =
            (self.local.join(&file.path), vec![0; (place.end - place.start) as usize]);
        let read = File::open(&path).and_then(|file| disk::read_at(&file, place.start, &mut bytes));
        read.context("read it", &path).map(|()| bytes.into())
    }

    pub async fn file(&self, file: &FileInfo) -> Result<()> {
        let (bucket, key, earlier) =
            (&self.upload.bucket, self.upload.key(&file.path), self.journal.of(file));
        if let Some(tag) = earlier.and_then(|earlier| earlier.tag.clone())
            && bucket.look(&key).await? == Some((file.bytes, Some(tag)))
        {
            self.keep(file.bytes);
            return Ok(());
        }
        if file.bytes <= MIN_PART_BYTES {
            let bytes = self.read(file, 0..file.bytes)?;
            self.upload.lease().check().await?;
            bucket.put(&key, bytes).await?;
            self.progress.advance(file.bytes);
            return self.confirm(file).await;
        }
        if let Some((id, earlier)) =
            earlier.and_then(|earlier| Some((earlier.upload.as_ref()?, earlier)))
        {
            match self.in_parts(file, id, earlier.parts.clone()).await {
                // A store forgets old parts, and each says so in its own way.
                Err(Error::Output { .. }) => {}
                other => return other,
            }
        }
        let id = bucket.begin_parts(&key).await?;
        self.journal.add(file, Event::Begun(id.clone()))?;
        if let Some(given_up) = earlier.and_then(|earlier| earlier.upload.as_ref()) {
            let _ = bucket.drop_parts(&key, given_up).await;
        }
        self.in_parts(file, &id, BTreeMap::new()).await
    }

    async fn in_parts(
        &self,
        file: &FileInfo,
        id: &String,
        done: BTreeMap<usize, String>,
    ) -> Result<()> {
        let (bucket, key) = (&self.upload.bucket, self.upload.key(&file.path));
        let parts = ranges(0..file.bytes, part_bytes(file.bytes)).enumerate();
        let missing: Vec<_> = parts.filter(|(number, _)| !done.contains_key(number)).collect();
        let kept =
            file.bytes - missing.iter().map(|(_, place)| place.end - place.start).sum::<u64>();
        self.progress.advance(kept);
        let done = Mutex::new(done);
        let put = async |(number, place): (usize, Range<u64>)| {
            let part = bucket.put_part(&key, id, number, self.read(file, place.clone())?).await?;
            done.lock().unwrap().insert(number, part.clone());
            self.progress.advance(place.end - place.start);
            self.journal.add(file, Event::Part(number, part))
        };
        Bucket::each(missing, self.at_once, put).await?;
        self.upload.lease().check().await?;
        bucket.join_parts(&key, id, done.into_inner().unwrap().into_values().collect()).await?;
        self.confirm(file).await?;
        self.kept_bytes.fetch_add(kept, Relaxed);
        Ok(())
    }

    async fn confirm(&self, file: &FileInfo) -> Result<()> {
        match self.upload.bucket.look(&self.upload.key(&file.path)).await? {
            Some((bytes, tag)) if bytes == file.bytes => self.journal.add(file, Event::Done(tag)),
            _ => Err(Error::output(
                &self.upload.url.join(&file.path),
                "the store does not have all that it was sent",
                "check that no other run writes there, and run the command again",
            )),
        }
    }
}
