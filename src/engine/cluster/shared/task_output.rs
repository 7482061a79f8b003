//! What a task leaves: `NAME.data`, and then `NAME`, the label that says where its sections are.
//!
//! Any two attempts at a task write the same data, so it does not matter whose a reader gets.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::ops::Range;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::frames::{FRAME_BYTES, stored_bytes};
use super::{Section, SharedStore};
use crate::base::error::IoContext;
use crate::base::hash;
use crate::{Error, Result};

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Contents {
    /// The offset and the length of each section that the task keeps for itself.
    pub kept: BTreeMap<String, [u64; 2]>,
    pub mail_offset: u64,
    /// The length of each receiver's.
    pub mail: Vec<u64>,
}

pub(super) fn data_name(name: &str) -> String {
    format!("{name}.data")
}

pub(super) fn label<R: Serialize>(contents: &Contents, reports: &[R]) -> Vec<u8> {
    let json = serde_json::to_string(&(contents, reports)).expect("it is valid JSON");
    format!("{:016x} {json}", hash::of_bytes(json.as_bytes())).into()
}

pub(crate) struct TaskOutput<'a, R> {
    store: &'a SharedStore,
    name: String,
    contents: Contents,
    /// That of its task; or for a relay, those of the tasks that it has read.
    pub reports: Vec<R>,
}

impl<'a, R: DeserializeOwned> TaskOutput<'a, R> {
    pub fn open(store: &'a SharedStore, name: String) -> Result<Self> {
        let Some(label) = store.read(&name)? else {
            let hint = "run all tasks of a step before any of the next";
            return Err(Error::output(
                &store.path(&name),
                "is missing: the task that leaves it has not run, or has failed",
                hint,
            ));
        };
        let json = label.split_at_checked(17).filter(|(checksum, json)| {
            *checksum == format!("{:016x} ", hash::of_bytes(json)).as_bytes()
        });
        let parsed = json.and_then(|(_, json)| serde_json::from_slice(json).ok());
        let (contents, reports) = parsed.ok_or_else(|| store.damaged(&name))?;
        Ok(Self { store, name, contents, reports })
    }
}

impl<R> TaskOutput<'_, R> {
    /// The section with this key, which is empty if there is none.
    pub fn kept(&self, key: &str) -> Result<Section<'_>> {
        self.kept_range(key, 0..u64::MAX)
    }

    /// The same from the start of `bytes` on. It may go on a little past their end.
    pub fn kept_range(&self, key: &str, bytes: Range<u64>) -> Result<Section<'_>> {
        let [offset, length] = self.contents.kept.get(key).copied().unwrap_or_default();
        let start = bytes.start - bytes.start % FRAME_BYTES as u64;
        let end = bytes.end.min(length).next_multiple_of(FRAME_BYTES as u64).min(length);
        let mut section =
            self.sections(offset + stored_bytes(start), &[end.saturating_sub(start)])?;
        section.pass(bytes.start - start, |_| Ok(())).map(|()| section)
    }

    pub(super) fn mail_lengths(&self, receivers: Range<usize>) -> &[u64] {
        self.contents.mail.get(receivers).unwrap_or_default()
    }

    pub(super) fn mail(&self, receivers: Range<usize>) -> Result<Section<'_>> {
        let before: u64 =
            self.mail_lengths(0..receivers.start).iter().copied().map(stored_bytes).sum();
        self.sections(self.contents.mail_offset + before, self.mail_lengths(receivers))
    }

    fn sections(&self, offset: u64, lengths: &[u64]) -> Result<Section<'_>> {
        let (store, name, data) = (self.store, &self.name, data_name(&self.name));
        let end = offset + lengths.iter().copied().map(stored_bytes).sum::<u64>();
        let body = match store.open_range(&data, offset..end) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Err(store.damaged(name));
            }
            opened => opened.context("read it", store.path(&data))?,
        };
        let lengths = lengths.iter().copied().collect();
        Ok(Section { store, name, body, lengths, frame: Vec::new(), taken: 0 })
    }
}
