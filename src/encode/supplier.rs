//! Gets the files that a build's settings name besides its inputs.

use std::path::{Path, PathBuf};

use super::benchmarks;
use crate::base::error::IoContext;
use crate::base::progress::Progress;
use crate::base::url::{is_in_bucket, scheme, without_credentials};
use crate::base::words::sized;
use crate::io::remote::hub;
use crate::io::stored;
use crate::job::Config;
use crate::overlap::BenchmarkFile;
use crate::{Error, Result, Tokenizer};

/// What a classifier's repository on the hub calls its file, unless that is named.
const CLASSIFIER_FILES: [&str; 2] = ["model.bin", "model.ftz"];
const CLASSIFIER_HINT: &str = "give --classifier a fastText model's .bin or .ftz file, or a hub id \
                               such as facebook/fasttext-language-identification";

/// A cluster's tasks get from their plan what one machine gets by name.
pub(crate) trait Supplier {
    fn tokenizer(&self) -> Result<Tokenizer>;

    /// The file of the classifier that has this name.
    fn classifier(&self, name: &str) -> Result<Vec<u8>>;

    fn benchmarks(&self) -> Result<Vec<BenchmarkFile>>;
}

pub(super) struct ByName<'a> {
    pub config: &'a Config,
    pub progress: &'a Progress,
}

impl Supplier for ByName<'_> {
    fn tokenizer(&self) -> Result<Tokenizer> {
        Tokenizer::for_settings(&self.config.settings.tokenizer, &self.config.settings)
    }

    fn classifier(&self, name: &str) -> Result<Vec<u8>> {
        let path = find_classifier(name)?;
        let bytes = stored::open(&path).context("read it", &path)?.size();
        if let Some(cap) = self.config.memory.filter(|&cap| bytes > cap) {
            return Err(Error::Memory {
                message: format!("{name}: the classifier does not fit in --memory {}", sized(cap)),
                hint: format!("pass --memory {} or more", sized(bytes + bytes / 4 + (256 << 20))),
            });
        }
        stored::read(&path).context("read it", &path)
    }

    fn benchmarks(&self) -> Result<Vec<BenchmarkFile>> {
        benchmarks::read(self.config, self.progress)
    }
}

/// `name` is a file, a URL in a bucket, or `OWNER/NAME[@REVISION][/FILE]` on the hub.
fn find_classifier(name: &str) -> Result<PathBuf> {
    let (path, is_model) =
        (Path::new(name), |name: &str| name.ends_with(".bin") || name.ends_with(".ftz"));
    if path.is_file() || is_in_bucket(name) {
        return Ok(path.into());
    }
    let (id, files) = match name.rsplit_once('/').filter(|_| is_model(name)) {
        Some((id, file)) => (id, &[file][..]),
        None => (name, &CLASSIFIER_FILES[..]),
    };
    let is_local = path.exists() || Path::new(id).exists();
    match hub::Model::parse(id, hub::Wanted::Classifier).filter(|_| !is_local) {
        Some(repository) => repository.fetch(files, |_| Vec::new()).map(|(path, _commit)| path),
        None if scheme(name).is_some() => Err(Error::input(
            &without_credentials(name),
            "is a URL of no bucket",
            "download it, and give its path",
        )),
        None if path.is_dir() => Err(Error::input(name, "is a folder", CLASSIFIER_HINT)),
        None => Err(Error::input(name, "no such file", CLASSIFIER_HINT)),
    }
}
