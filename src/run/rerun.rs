//! Tells whether the output folder holds this job's dataset already.

use std::time::UNIX_EPOCH;

use serde_json::Value;

use super::Job;
use crate::config::Settings;
use crate::hash::Checksum;
use crate::source::Input;
use crate::store::Folder;
use crate::{Error, Manifest, Result, dataset};

impl Job<'_> {
    /// Changes when an input or the tokenizer's file does.
    pub(super) fn stamp(&self, inputs: &[Input]) -> String {
        let mut stamp = Checksum::default();
        stamp.add(self.tokenizer.json.as_deref().unwrap_or_default().as_bytes());
        for Input { name, size, modified, .. } in inputs {
            let modified = modified.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
            let nanoseconds = modified.unwrap_or_default().as_nanos();
            stamp.add(format!("{name}\0{}\0{nanoseconds}\0", size.unwrap_or(0)).as_bytes());
        }
        stamp.hex()
    }

    /// The dataset that is there, if it is this one. A different one needs `--overwrite`.
    pub(super) fn finished_dataset(
        &self,
        folder: &Folder,
        inputs: &[Input],
        stamp: &str,
    ) -> Result<Option<Manifest>> {
        let Some(old) = folder.old_manifest().filter(|_| !self.config.overwrite) else {
            return Ok(None);
        };
        let difference = if old.settings != *self.settings {
            format!("has other settings ({})", differing_keys(&old.settings, self.settings))
        } else if old.tokenizer != self.tokenizer_info {
            "has another version of the tokenizer".into()
        } else if inputs.iter().any(|input| input.size.is_none()) {
            "may differ, since a pipe cannot be compared".into()
        } else if !folder.has_stamp(stamp)? {
            "is older than a change to the inputs or the tokenizer".into()
        } else {
            old.files().try_for_each(|file| dataset::check_size(&self.config.output, file))?;
            return Ok(Some(old.clone()));
        };
        let hint = "pass --overwrite to replace it, or write to another folder";
        Err(Error::output(&self.config.output, format!("holds a dataset that {difference}"), hint))
    }
}

fn differing_keys(old: &Settings, new: &Settings) -> String {
    let [old, new] = [old, new].map(|settings| serde_json::json!(settings));
    let entries = new.as_object().into_iter().flatten();
    let differing = entries.filter(|(key, value): &(&String, &Value)| old[key] != **value);
    differing.map(|(key, _)| key.as_str()).collect::<Vec<_>>().join(", ")
}
