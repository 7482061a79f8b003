//! Tells whether the output folder holds this job's dataset already.

use serde_json::Value;

use super::Job;
use crate::config::Settings;
use crate::hash::Checksum;
use crate::source::Listing;
use crate::store::Folder;
use crate::{Error, Manifest, Result, dataset};

impl Job<'_> {
    /// Changes when an input or the tokenizer's file does.
    pub(super) fn stamp(&self, inputs: &Listing) -> String {
        let mut stamp = Checksum::default();
        stamp.add(self.tokenizer.json.as_deref().unwrap_or_default().as_bytes());
        for input in inputs.all() {
            let (size, version) =
                (input.size().unwrap_or(0), input.version.as_deref().unwrap_or(""));
            stamp.add(format!("{}\0{size}\0{version}\0", input.name()).as_bytes());
        }
        stamp.hex()
    }

    /// The dataset that is there, if it is this one. A different one needs `--overwrite`.
    pub(super) fn finished_dataset(
        &self,
        folder: &Folder,
        inputs: &Listing,
        stamp: &str,
    ) -> Result<Option<Manifest>> {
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
        } else if old.tokenizer != self.tokenizer_info {
            "has another version of the tokenizer".into()
        } else if old.revisions != inputs.revisions {
            "was built from another commit of a dataset on the hub".into()
        } else if let Some(input) = inputs.all().find(|input| input.version.is_none()) {
            format!("may differ, since {} cannot be compared", input.name())
        } else if checked.is_ok() && !folder.has_stamp(stamp)? {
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
