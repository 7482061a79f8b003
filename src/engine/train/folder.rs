//! The folder that a trained tokenizer goes to.
//!
//! Its files are staged and synced first. tokenizer.json is the first old file to go and the last new
//! one to come, so a folder that has one is whole.

use std::collections::HashSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::base::error::IoContext;
use crate::engine::destination::{Destination, own_folder};
use crate::input::Listing;
use crate::io::disk;
use crate::io::paths::shown;
use crate::io::spill::SpillVec;
use crate::job::TrainingConfig;
use crate::job::files::{SIDE_FOLDER, SKIPPED_PATH};
use crate::output::folder::Folder;
use crate::{Config, Error, Result, Tokenizer};

const TOKENIZER_FILE: &str = "tokenizer.json";
const CONFIG_FILE: &str = "tokenizer_config.json";
const SKIPPED_FILE: &str = "skipped.jsonl";
/// Loaders would take the special tokens, the class or the chat template of another tokenizer from these.
const FOREIGN_FILES: [&str; 6] = [
    "special_tokens_map.json",
    "added_tokens.json",
    "config.json",
    "chat_template.jinja",
    "chat_template.json",
    "additional_chat_templates",
];

pub(super) struct TokenizerFolder {
    staging: PathBuf,
    /// For the log and all other temporary files.
    work: PathBuf,
    /// It keeps other runs out.
    locked: Folder,
}

impl TokenizerFolder {
    /// Refuses, before any work, a folder that holds what would be lost or mixed up.
    pub fn open(config @ Config { output, work_dir, .. }: &Config) -> Result<Self> {
        Destination::check(config)?;
        let locked = Folder::lock(output, true)?;
        if locked.old_manifest().is_some() {
            return Err(Error::output(output, "holds a dataset", "write to another folder"));
        }
        let first_present = |names: &[&str]| {
            names.iter().map(|name| output.join(name)).find(|path| path.symlink_metadata().is_ok())
        };
        if let Some(file) = first_present(&FOREIGN_FILES) {
            let message = "would be loaded with the new tokenizer, though it belongs to another";
            return Err(Error::output(&file, message, "move it, or write to another folder"));
        }
        if let Some(file) =
            first_present(&[TOKENIZER_FILE, CONFIG_FILE]).filter(|_| !config.overwrite)
        {
            let hint = "pass --overwrite to replace it, or write to another folder";
            return Err(Error::output(&file, "exists already", hint));
        }
        [TOKENIZER_FILE, CONFIG_FILE].iter().try_for_each(|name| locked.check_free(name))?;
        let staging = output.join(SIDE_FOLDER).join("training");
        let work = match work_dir {
            Some(work_dir) => own_folder(
                work_dir,
                &shown(&output.canonicalize().context("read it", output)?.join(TOKENIZER_FILE)),
            ),
            None => staging.join("work"),
        };
        let folder = Self { staging, work, locked };
        // What a killed run has left must not be taken up, since its counts are gone.
        for path in [&folder.staging, &folder.work] {
            disk::remove_folder(path)?;
            disk::make_folder(path)?;
        }
        Ok(folder)
    }

    pub fn work(&self) -> &Path {
        &self.work
    }

    /// Finds inputs, and passes over this folder's own files.
    pub fn listing(&self) -> Listing {
        let root = self.locked.root();
        let mut listing = Listing::new(root, &self.work, HashSet::new());
        listing.pass_over([TOKENIZER_FILE, CONFIG_FILE].iter().map(|name| root.join(name)));
        listing
    }

    /// Writes the files under a hidden name, and loads them as a build would.
    pub fn stage(
        &self,
        config: &TrainingConfig,
        tokenizer_json: String,
        skipped_lines: &SpillVec<u8>,
    ) -> Result<Tokenizer> {
        let mut settings = json!({"tokenizer_class": "PreTrainedTokenizerFast", "clean_up_tokenization_spaces": false});
        let named =
            [("bos_token", &config.bos), ("eos_token", &config.eos), ("pad_token", &config.pad)];
        for (key, token) in named.into_iter().filter(|(_, token)| token.is_some()) {
            settings[key] = json!(token);
        }
        self.write(CONFIG_FILE, |out| writeln!(out, "{settings:#}"))?;
        self.write(TOKENIZER_FILE, move |out| out.write_all(tokenizer_json.as_bytes()))?;
        if skipped_lines.len() > 0 {
            self.write(SKIPPED_FILE, |out| skipped_lines.write_to(out))?;
        }
        Tokenizer::load(&self.staging.to_string_lossy())
    }

    fn write(
        &self,
        name: &str,
        fill: impl FnOnce(&mut dyn Write) -> std::io::Result<()>,
    ) -> Result<()> {
        let path = self.staging.join(name);
        let write = |mut file: disk::Output| fill(&mut file).and_then(|()| file.sync());
        disk::Output::after(&path, 0).and_then(write).context("write it", &path)
    }

    pub fn publish(self) -> Result<()> {
        let root = self.locked.root();
        disk::remove_if_present(&root.join(TOKENIZER_FILE))?;
        match self.staging.join(SKIPPED_FILE) {
            staged if staged.exists() => disk::rename(&staged, &root.join(SKIPPED_PATH))?,
            _ => disk::remove_if_present(&root.join(SKIPPED_PATH))?,
        }
        for name in [CONFIG_FILE, TOKENIZER_FILE] {
            disk::sync_folder(root)?;
            disk::rename(&self.staging.join(name), &root.join(name))?;
        }
        disk::sync_folder(root)
    }
}

impl Drop for TokenizerFolder {
    /// Tidies up as far as it can; the next run clears whatever is left.
    fn drop(&mut self) {
        for path in [&self.work, &self.staging] {
            let _ = disk::remove_folder(path);
        }
    }
}
