//! What all tasks know of a job, and where its files lie.
//!
//! ```text
//! JOB/plan.json           a checksum, the settings, and how the work is divided
//! JOB/given               the tokenizer, any templates, classifiers and benchmarks, and each partition's inputs
//! JOB/STEP.N              what each task has left
//! JOB/STEP.N.failed       or its error
//! JOB/STEP.N.shown        an error that has been shown; it counts until the task is done
//! encoded/KEY             what a task of the first step has left; it outlasts a change to other inputs
//! claims/JOB.N            the files that a task has begun to upload
//! ```

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tokmill_encode::Width;

use super::shared::SharedStore;
use super::steps::ENCODE;
use crate::base::hash::Checksum;
use crate::encode::build::Build;
use crate::encode::identity::WORK_VERSION;
use crate::encode::idle::IdleSettings;
use crate::io::paths::shown;
use crate::job::files::SIDE_FOLDER;
use crate::job::manifest::TokenizerInfo;
use crate::job::{Outline, Settings, Val};
use crate::work::segment::Unit;
use crate::{Error, Manifest, Result};

pub(super) const PLAN_NAME: &str = "plan.json";
pub(super) const GIVEN: &str = "given";
pub(super) const BENCHMARKS_KEY: &str = "benchmarks";
/// What the name of an error ends with, before and after it has been shown.
pub(super) const FAILED: &str = ".failed";
pub(super) const SHOWN: &str = ".shown";

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Plan {
    pub version: String,
    /// The name of its folder.
    pub job: String,
    /// As [`Identity`](crate::encode::identity::Identity) has them.
    pub job_key: String,
    pub stamp: String,
    pub revisions: BTreeMap<String, String>,
    pub settings: Settings,
    /// The bits of the settings' fractions, since JSON may lose the last.
    pub fractions: Vec<u64>,
    /// `None` for `-t char`.
    pub tokenizer: Option<TokenizerInfo>,
    pub width: Width,
    pub outline: Outline,
    /// This path is absolute, as are all others here.
    pub output: PathBuf,
    pub overwrite: bool,
    /// Stands for the manifest of the dataset that is to be replaced.
    pub old_manifest: Option<String>,
    /// The tokenized datasets that each source names, in the recipe's order.
    pub datasets: Vec<Vec<String>>,
    pub datasets_stamp: String,
    /// The settings that had no effect on the listing.
    pub idle_settings: IdleSettings,
    /// For each partition, what stands for its inputs and for how they are encoded.
    pub partitions: Vec<String>,
}

/// What a plan.json has turned out to hold.
pub(super) enum PlanFile {
    Sound(Box<Plan>),
    /// A plan of this other version of tokmill.
    OfVersion(String),
    Damaged,
}

pub(super) fn version() -> String {
    format!("{}+{WORK_VERSION}", env!("CARGO_PKG_VERSION"))
}

pub(super) fn fractions(settings: &mut Settings) -> impl Iterator<Item = &mut f64> {
    let val = if let Val::Fraction(share) = &mut settings.val { Some(share) } else { None };
    let amounts = settings.sources.iter_mut().flat_map(|one| [&mut one.weight, &mut one.epochs]);
    val.into_iter().chain(&mut settings.similarity).chain(amounts.flatten())
}

impl Plan {
    /// The plan at this path, and the store that it lies in.
    pub fn open(path: &Path) -> Result<(Self, SharedStore)> {
        let hint = "give the path that `tokmill plan` prints; a job that is done has none any more";
        let missing = || Error::output(path, "there is no plan here", hint);
        let (job, root) =
            path.parent().and_then(|job| job.file_name().zip(job.parent())).ok_or_else(missing)?;
        let store = SharedStore::open(root)?;
        let file =
            Self::read(&store, &job.to_string_lossy())?.filter(|_| path.ends_with(PLAN_NAME));
        match file.ok_or_else(missing)? {
            PlanFile::Sound(plan) => Ok((*plan, store)),
            PlanFile::OfVersion(other) => {
                let message = format!("is of tokmill {other}, and this is {}", version());
                Err(Error::output(path, message, "install the same version on all machines"))
            }
            PlanFile::Damaged => {
                let hint = "run the job's own command with --overwrite, which plans it anew";
                Err(Error::output(path, "is damaged, or has been edited", hint))
            }
        }
    }

    pub fn read(store: &SharedStore, job: &str) -> Result<Option<PlanFile>> {
        let file = store.read(&format!("{job}/{PLAN_NAME}"))?;
        Ok(file.map(|file| Self::parse(&file).unwrap_or(PlanFile::Damaged)))
    }

    /// `None` if the file is damaged.
    fn parse(file: &[u8]) -> Option<PlanFile> {
        #[derive(Deserialize)]
        struct Head {
            checksum: Option<String>,
            version: String,
        }

        let head: Head = serde_json::from_slice(file).ok()?;
        let is_whole = with_checksum(file.splitn(2, |&byte| byte == b',').last()?) == file;
        if head.version != version() && (is_whole || head.checksum.is_none()) {
            return Some(PlanFile::OfVersion(head.version));
        }
        let mut plan: Self = serde_json::from_slice(file).ok().filter(|_| is_whole)?;
        let exact = fractions(&mut plan.settings).zip(&plan.fractions);
        exact.for_each(|(fraction, &bits)| *fraction = f64::from_bits(bits));
        Some(PlanFile::Sound(plan.into()))
    }

    pub fn save(&self, store: &SharedStore) -> Result<()> {
        store.write(&self.name(PLAN_NAME), &with_checksum(&json(self)?[1..]))
    }

    /// The path or URL of this plan's file.
    pub fn path(&self, store: &SharedStore) -> String {
        shown(&store.path(&self.name(PLAN_NAME)))
    }

    /// The name of a file in the job's folder.
    pub fn name(&self, file: &str) -> String {
        format!("{}/{file}", self.job)
    }

    pub fn output_name(&self, step: &str, task: usize) -> String {
        match step {
            ENCODE => encoded(&self.partitions[task]),
            _ => self.name(&format!("{step}.{task}")),
        }
    }

    pub fn failure(&self, step: &str, task: usize, ending: &str) -> String {
        self.name(&format!("{step}.{task}{ending}"))
    }

    /// Where the data files for a folder wait. It lies on the disk that they are to stay on.
    pub fn written_folder(&self) -> PathBuf {
        written_root(&self.output).join(&self.job)
    }

    pub fn unit(&self) -> Unit {
        Unit::new(self.width, &self.settings)
    }
}

/// The JSON object whose first member is the checksum of `members`, which are all the rest of it.
fn with_checksum(members: &[u8]) -> Vec<u8> {
    [format!(r#"{{"checksum":"{}","#, Checksum::of(members).hex()).as_bytes(), members].concat()
}

pub(super) fn encoded(key: &str) -> String {
    format!("encoded/{key}")
}

/// The key of the n-th source's chat template. Number 0 is that of the settings themselves.
pub(super) fn template_key(number: usize) -> String {
    format!("template {number}")
}

pub(super) fn classifier_key(name: &str) -> String {
    format!("classifier {name}")
}

pub(super) fn stands_for(manifest: &Manifest) -> String {
    Checksum::of(serde_json::json!(manifest).to_string().as_bytes()).hex()
}

pub(super) fn stamp_of_datasets(build: &Build) -> String {
    let all = String::from_iter(build.datasets().map(|dataset| stands_for(dataset.manifest())));
    Checksum::of(all.as_bytes()).hex()
}

pub(super) fn written_root(output: &Path) -> PathBuf {
    output.join(SIDE_FOLDER).join("written")
}

pub(super) fn json(value: &impl Serialize) -> Result<Vec<u8>> {
    let hint = "on a cluster, all paths must be valid Unicode";
    serde_json::to_vec(value)
        .map_err(|error| Error::usage(format!("cannot save the plan: {error}"), hint))
}
