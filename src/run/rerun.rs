//! Publishes a dataset, unless the output folder holds this very one already.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Job, Summary, Vocabulary};
use crate::config::Settings;
use crate::hash::Checksum;
use crate::store::Folder;
use crate::{Error, Manifest, Result, dataset};

/// What a dataset is made from, besides its settings.
pub(super) struct Identity<'a> {
    /// `None` if it is not needed, or follows from the inputs.
    pub vocabulary: Option<Vocabulary<'a>>,
    /// Each input's name, size and version.
    pub files: Vec<(String, Option<u64>, Option<String>)>,
    pub revisions: BTreeMap<String, String>,
}

impl Identity<'_> {
    /// Changes when an input or the tokenizer's file does.
    fn stamp(&self) -> String {
        let mut stamp = Checksum::default();
        stamp.add(
            self.vocabulary
                .and_then(|used| used.tokenizer.json.as_deref())
                .unwrap_or("")
                .as_bytes(),
        );
        for (name, size, version) in &self.files {
            stamp.add(
                format!("{name}\0{}\0{}\0", size.unwrap_or(0), version.as_deref().unwrap_or(""))
                    .as_bytes(),
            );
        }
        stamp.hex()
    }
}

impl Job<'_> {
    /// `stage` writes the files, if they are needed.
    pub(super) fn publish(
        &self,
        folder: Folder,
        identity: &Identity,
        stage: impl FnOnce(&Folder) -> Result<Manifest>,
    ) -> Result<Summary> {
        let finished = self.finished_dataset(&folder, identity)?;
        let already_built = finished.is_some();
        let manifest = match finished {
            Some(manifest) => manifest,
            None => {
                let manifest =
                    Manifest { revisions: identity.revisions.clone(), ..stage(&folder)? };
                folder.publish(&manifest, &identity.stamp())?;
                manifest
            }
        };
        let (slow_engine_reason, notices, elapsed) = Default::default();
        Ok(Summary { manifest, already_built, slow_engine_reason, notices, elapsed })
    }

    /// The dataset that is there, if it is this one. A different one needs `--overwrite`.
    fn finished_dataset(&self, folder: &Folder, identity: &Identity) -> Result<Option<Manifest>> {
        let Some(old) = folder.old_manifest().filter(|_| !self.config.overwrite) else {
            return Ok(None);
        };
        // As they would be read back, since a long fraction may lose its last bit in JSON.
        let settings = serde_json::to_string(&self.settings.without_credentials());
        let settings: Settings =
            settings.and_then(|json| serde_json::from_str(&json)).expect("settings are valid JSON");
        let checked =
            old.files().try_for_each(|file| dataset::check_size(&self.config.output, file));
        let difference = if old.settings != settings {
            format!("has other settings ({})", differing_keys(&old.settings, &settings))
        } else if identity.vocabulary.is_some_and(|used| old.tokenizer.as_ref() != Some(used.info))
        {
            "has another version of the tokenizer".into()
        } else if old.revisions != identity.revisions {
            "was built from another commit of a dataset on the hub".into()
        } else if let Some((name, ..)) =
            identity.files.iter().find(|(.., version)| version.is_none())
        {
            format!("may differ, since {name} cannot be compared")
        } else if checked.is_ok() && !folder.has_stamp(&identity.stamp())? {
            "is older than a change to the inputs or the tokenizer".into()
        } else {
            return checked.map(|()| Some(old.clone()));
        };
        let hint =
            "a folder holds one dataset: write to another, or pass --overwrite to remove this one";
        Err(Error::output(&self.config.output, format!("holds a dataset that {difference}"), hint))
    }
}

fn differing_keys(old: &Settings, new: &Settings) -> String {
    let [old, new] = [old, new].map(|settings| serde_json::json!(settings));
    let entries = new.as_object().into_iter().flatten();
    let differing = entries.filter(|(key, value): &(&String, &Value)| old[key] != **value);
    differing.map(|(key, _)| key.as_str()).collect::<Vec<_>>().join(", ")
}
