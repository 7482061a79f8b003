//! Opens the datasets of `--after`, and checks that their hashes can be compared with a build's.

use std::path::Path;

use serde_json::json;

use crate::base::hash::Checksum;
use crate::base::url::without_credentials;
use crate::base::words::quoted;
use crate::dataset::check_size;
use crate::io::paths::{absolute, shown};
use crate::job::manifest::EarlierInfo;
use crate::job::{Earlier, IndexFile, Outline, Rewriting};
use crate::tokenizer::USUAL_TEXT;
use crate::work::index::{self, FILE_ENTRIES};
use crate::{Dataset, Error, Result, Tokenizer};

const NO_DATASET_HINT: &str = "give --after a finished dataset; for another program's token files, make one with tokmill convert";

/// What a build's hashes are of.
pub(super) struct Hashing<'a> {
    pub rewritings: &'a [Rewriting],
    /// The tokenizer, if the build hashes the text that ids decode to.
    pub decoder: Option<&'a Tokenizer>,
}

/// Those that are named, and then those that they were built after.
pub(super) fn open(names: &[String], hashing: &Hashing) -> Result<Earlier> {
    let mut datasets = Vec::new();
    for typed in names {
        let dataset = Dataset::open_or(typed.as_ref(), NO_DATASET_HINT)?;
        add(&mut datasets, without_credentials(typed), dataset);
    }
    let mut next = 0;
    while let Some((_, later)) = datasets.get(next) {
        let is_known =
            |wanted: &&EarlierInfo| datasets.iter().any(|(info, _)| info.index == wanted.index);
        match later.manifest().after.iter().find(|wanted| !is_known(wanted)) {
            Some(wanted) => {
                let dataset = find(wanted, later)?;
                add(&mut datasets, shown(dataset.root()), dataset);
            }
            None => next += 1,
        }
    }
    let mut earlier = Earlier::default();
    for (info, dataset) in datasets {
        check_comparable(&dataset, hashing)?;
        earlier.files.extend(index_files(&dataset)?);
        earlier.datasets.push(info);
    }
    Ok(earlier)
}

/// Notes what a later `--after` cannot tell from a job's settings: its chat templates, the datasets that
/// its tokenized `inputs` were built after, and any settings that changed their texts. `rewritings` are those of the whole job.
pub(super) fn inherit<'a>(
    outline: &mut Outline,
    inputs: impl Iterator<Item = &'a Dataset>,
    rewritings: &[Rewriting],
) {
    if rewritings.iter().any(Rewriting::needs_recording) {
        outline.rewritings = rewritings.into();
    }
    for manifest in inputs.map(Dataset::manifest) {
        let known = &mut outline.earlier.datasets;
        for info in &manifest.after {
            if known.iter().all(|other| other.index != info.index) {
                known.push(info.clone());
            }
        }
        if manifest.all_rewritings().iter().any(|one| !one.settings.is_empty()) {
            outline.rewritings = rewritings.into();
        }
    }
}

fn add(datasets: &mut Vec<(EarlierInfo, Dataset)>, path: String, dataset: Dataset) {
    let index = checksum_of_index(&dataset);
    if datasets.iter().all(|(known, _)| known.index != index) {
        datasets.push((EarlierInfo { path, index }, dataset));
    }
}

fn checksum_of_index(dataset: &Dataset) -> String {
    let files = dataset.manifest().side_files.iter().filter(|file| file.path.ends_with(".docs"));
    Checksum::of(json!(Vec::from_iter(files)).to_string().as_bytes()).hex()
}

/// A dataset that `later` was built after: under the name that it had then, or beside `later`.
fn find(wanted: &EarlierInfo, later: &Dataset) -> Result<Dataset> {
    let (path, root) = (Path::new(&wanted.path), later.root());
    let beside = root.parent().zip(path.file_name()).map(|(folder, name)| folder.join(name));
    let mut found = [Some(path.into()), beside].into_iter().flatten().flat_map(Dataset::open);
    found.find(|dataset| checksum_of_index(dataset) == wanted.index).ok_or_else(|| Error::Dataset {
        path: root.into(),
        message: format!("was built after {}, which has moved or changed since", wanted.path),
        hint: "give that dataset with another --after, so that its texts are left out too".into(),
    })
}

fn index_files(dataset: &Dataset) -> Result<Vec<IndexFile>> {
    let (manifest, root, mut files) = (dataset.manifest(), dataset.root(), Vec::new());
    let absolute = absolute(root)?;
    for (&split, info) in &manifest.splits {
        for first in (0..info.documents).step_by(FILE_ENTRIES as usize) {
            let name = index::path(split, first);
            let file = manifest.side_files.iter().find(|file| file.path == name);
            let file = file.ok_or_else(|| Error::damaged(root, format!("does not list {name}")))?;
            check_size(root, file)?;
            files.push(IndexFile { path: absolute.join(name), split, xxh128: file.xxh128.clone() });
        }
    }
    Ok(files)
}

/// A text has one hash in both only if both have made the same text of its record.
fn check_comparable(dataset: &Dataset, hashing: &Hashing) -> Result<()> {
    let refuse = |problem: String, hint: &str| {
        let message = format!("{} cannot be compared with this build: {problem}", dataset.name());
        Err(Error::usage(message, hint))
    };
    let decoder = dataset.has_bare_ids().then(|| dataset.tokenizer()).transpose()?;
    let is_same_decoder = decoder
        .zip(hashing.decoder)
        .is_some_and(|(one, other)| one.fingerprint() == other.fingerprint());
    // NFC would compose the last letter with its mark.
    let probe = format!("{USUAL_TEXT}e\u{301} ");
    if let Some(lossy) =
        decoder.into_iter().chain(hashing.decoder).find(|one| !one.gives_back(&probe))
        && !is_same_decoder
    {
        let problem =
            format!("some texts are known only by their ids, and {} changes a text", lossy.name);
        return refuse(problem, "build both from text, or both from ids of one tokenizer");
    }
    if dataset.has_bare_ids() {
        return Ok(());
    }
    let old = dataset.manifest().all_rewritings();
    let pairs = || old.iter().flat_map(|old| hashing.rewritings.iter().map(move |new| (old, new)));
    // One corpus may be read in two ways, as by two sources, and each way then needs its match.
    let has_match = |new: &Rewriting| {
        old.iter().any(|old| old.is_related_to(new) && old.difference(new).is_none())
    };
    let of_one_corpus = pairs().find(|(old, new)| old.is_related_to(new) && !has_match(new));
    let are_all_different = pairs().all(|(old, new)| old.difference(new).is_some());
    let Some((old, new)) = of_one_corpus.or(pairs().next().filter(|_| are_all_different)) else {
        return Ok(());
    };
    let flag = old.difference(new).expect("that is why it was chosen");
    let of_source = new.source.as_ref().map(|name| format!(" for source {}", quoted(name)));
    let [old, new] = [old, new]
        .map(|one| one.settings.get(flag).map_or("not given".into(), ToString::to_string));
    let problem = format!(
        "{flag}{} was {old} and is now {new}, so its texts would not be recognized",
        of_source.unwrap_or_default()
    );
    refuse(
        problem,
        "use the same setting; new inputs with other settings can be a further source of a recipe",
    )
}
