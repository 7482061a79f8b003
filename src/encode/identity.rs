//! What a dataset is made from, and whether a folder or unfinished work is of the same.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::path::Path;

use serde::Serialize;
use serde_json::{Value, json};

use super::{Vocabulary, width_of};
use crate::base::hash::Checksum;
use crate::base::progress::Progress;
use crate::io::stored::Stored;
use crate::job::{Dedup, LongChats, OnError, Settings};
use crate::manifest::TokenizerInfo;
use crate::work::Provenance;
use crate::{Manifest, Result, dataset};

/// Builds between releases have one version, so this changes with the layout of the work.
pub(crate) const WORK_VERSION: u32 = 7;

pub(crate) struct Identity<'a> {
    settings: &'a Settings,
    /// `None` if it is not needed, or follows from the inputs.
    pub vocabulary: Option<Vocabulary<'a>>,
    pub revisions: BTreeMap<String, String>,
    /// Changes when an input or the tokenizer's file does.
    stamp: Checksum,
    /// Changes when that file does, or anything else that [all segments share](Self::add_shared).
    shared_stamp: Checksum,
    /// Stands for the datasets of `--after`, on which no segment depends.
    earlier: String,
    /// Each changes when its input does.
    pub input_stamps: Vec<u64>,
    /// The first input that may differ from run to run with no sign of it.
    pub unversioned: Option<String>,
    has_versioned: bool,
    /// Whether any input holds conversations, whose encoding depends on the rows and the trainer.
    pub has_conversations: bool,
}

impl<'a> Identity<'a> {
    pub fn new(
        settings: &'a Settings,
        vocabulary: Option<Vocabulary<'a>>,
        revisions: BTreeMap<String, String>,
    ) -> Self {
        let (input_stamps, unversioned, has_versioned) = Default::default();
        let file = vocabulary.and_then(|used| used.tokenizer.copy());
        let stamp = Checksum::of(file.map_or(&[], |(_, file)| file));
        let shared_stamp = Checksum::of(stamp.hex().as_bytes());
        Self {
            settings,
            vocabulary,
            revisions,
            stamp,
            shared_stamp,
            earlier: String::new(),
            input_stamps,
            unversioned,
            has_versioned,
            has_conversations: false,
        }
    }

    pub fn add_input(&mut self, name: &str, stored: &Stored) {
        let versions = stored.versions();
        self.has_versioned |= versions.is_some();
        let [version, touched] = versions.unwrap_or_else(|| {
            self.unversioned.get_or_insert_with(|| name.into());
            // Like that of no other run.
            [String::new(), RandomState::new().hash_one(0).to_string()]
        });
        let described = format!("{name}\0{}\0{version}\0", stored.size().unwrap_or(0));
        self.stamp.add(described.as_bytes());
        self.input_stamps.push(Checksum::of((described + &touched).as_bytes()).value() as u64);
    }

    /// Ties the segments of the input that was added last to something besides its own bytes.
    pub fn tie_last_input(&mut self, to: impl Serialize) {
        let stamp = self.input_stamps.last_mut().expect("an input has been added");
        *stamp = checksum_of(json!([stamp, to])).value() as u64;
    }

    /// Adds something that all segments depend on, such as a chat template.
    pub fn add_shared(&mut self, identity: &str) {
        self.stamp.add(identity.as_bytes());
        self.shared_stamp.add(identity.as_bytes());
    }

    pub fn add_earlier(&mut self, index_checksum: &str) {
        self.stamp.add(index_checksum.as_bytes());
        self.earlier += index_checksum;
    }

    /// For inputs that each depend on all files so far, and on `shared`. Each is told by its label.
    pub fn restamp_inputs(
        &mut self,
        labels: impl Iterator<Item = impl Serialize>,
        shared: impl Serialize,
    ) {
        let all = checksum_of(json!([self.input_stamps, shared])).hex();
        let stamp = |label| checksum_of(json!([all, label])).value() as u64;
        self.input_stamps = labels.map(stamp).collect();
    }

    /// The stamp that is kept with the dataset, to tell whether it is up to date.
    pub fn stamp(&self) -> String {
        self.stamp.hex()
    }

    /// Stands for all that an input's segments depend on, but for the input itself. So a run can go
    /// on with another seed, split or format, and with a bad input mended, left out or skipped.
    pub fn encoding_key(&self) -> String {
        let settings = self.settings;
        let of_conversations = self.has_conversations.then(|| {
            let trims = settings.long_chats == Some(LongChats::Trim);
            (settings.conversation_limit(), trims, settings.separates_conversations())
        });
        let info = self.vocabulary.map(|used| TokenizerInfo { pad: None, ..used.info.clone() });
        let described = json!({
            "program": [env!("CARGO_PKG_VERSION"), WORK_VERSION, cfg!(target_endian = "big")],
            "settings": settings.for_encoding(),
            "text format": (!settings.format.is_tokenized()).then_some(settings.format),
            "id bytes": width_of(self.vocabulary).bytes(),
            "has mask": settings.has_mask(),
            "has sketches": settings.dedup == Dedup::Near,
            "conversations": of_conversations,
            "tokenizer": [info, self.shared_stamp.hex()],
        });
        checksum_of(described).hex()
    }

    /// Stands for all that the files depend on.
    pub fn job_key(&self) -> String {
        let pad = self.vocabulary.map(|used| used.info.pad);
        let described =
            json!([self.encoding_key(), self.settings.without_credentials(), pad, self.revisions]);
        let mut all = checksum_of(described);
        all.add(self.earlier.as_bytes());
        all.add(bytemuck::cast_slice(&self.input_stamps));
        all.hex()
    }

    pub fn provenance(&self) -> Provenance {
        Provenance {
            input_stamps: self.input_stamps.clone(),
            job_key: self.job_key(),
            skips_errors: self.settings.readings().all(|reading| reading.on_error == OnError::Skip),
            may_resume: self.has_versioned,
        }
    }

    pub fn tell_unversioned(&self, progress: &Progress) {
        if let Some(name) = &self.unversioned {
            progress.notice(format!(
                "{name} cannot be resumed, since nothing tells whether it is the same next time; \
                 a run that is stopped reads it all again"
            ));
        }
    }

    /// How the dataset in `folder` differs from this one, if it does.
    pub fn difference(&self, folder: &Path, old: &Manifest) -> Result<Option<String>> {
        // As they would be read back, since a long fraction may lose its last bit in JSON.
        let settings = serde_json::to_vec(&self.settings.without_credentials());
        let settings: Settings = settings
            .and_then(|json| serde_json::from_slice(&json))
            .expect("settings are valid JSON");
        Ok(Some(if old.settings != settings {
            format!("has other settings ({})", differing_keys(&old.settings, &settings))
        } else if self.vocabulary.is_some_and(|used| old.tokenizer.as_ref() != Some(used.info)) {
            "has another version of the tokenizer".into()
        } else if old.revisions != self.revisions {
            "was built from another commit of a dataset on the hub".into()
        } else if let Some(name) = &self.unversioned {
            format!("may differ, since {name} cannot be compared")
        } else {
            old.files().try_for_each(|file| dataset::check_size(folder, file))?;
            if crate::job::files::has_stamp(folder, &self.stamp())? {
                return Ok(None);
            }
            "is older than a change to the inputs, the tokenizer, a classifier, a benchmark or an earlier dataset"
                .into()
        }))
    }
}

fn checksum_of(described: Value) -> Checksum {
    Checksum::of(described.to_string().as_bytes())
}

pub(crate) fn differing_keys(old: &Settings, new: &Settings) -> String {
    let [old, new] = [old, new].map(|settings| serde_json::json!(settings));
    // A setting that is not given may have no key.
    let keys = [&new, &old].into_iter().filter_map(Value::as_object).flat_map(|all| all.keys());
    let differing = keys.filter(|&key| old[key] != new[key]).map(String::as_str);
    Vec::from_iter(BTreeSet::from_iter(differing)).join(", ")
}
