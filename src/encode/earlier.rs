//! Opens the datasets of `--after`, and checks that their hashes can be compared with a build's.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::base::hash::Checksum;
use crate::base::url::{scheme, without_credentials};
use crate::base::words::quoted;
use crate::dataset::check_size;
use crate::io::paths::shown;
use crate::job::manifest::EarlierInfo;
use crate::job::{Cleaning, Earlier, IndexFile, LongChats, Reading, Settings};
use crate::work::index::{self, FILE_ENTRIES};
use crate::{Dataset, Error, Result, Tokenizer};

/// What a build's hashes are of.
pub(super) struct Hashing<'a> {
    pub settings: &'a Settings,
    /// Whether each source is tokenized, so that its hashes were taken by settings that are not known.
    pub is_tokenized: Vec<bool>,
    /// The tokenizer, if the build hashes the text that ids decode to.
    pub decoder: Option<&'a Tokenizer>,
}

/// Those that are named, and then those that they were built after.
pub(super) fn open(hashing: &Hashing) -> Result<Earlier> {
    let mut datasets = Vec::new();
    for typed in &hashing.settings.after {
        let dataset = Dataset::open(typed).map_err(with_hint)?;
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

fn with_hint(mut error: Error) -> Error {
    if let Error::Dataset { message, hint, .. } = &mut error
        && message.contains("no manifest")
    {
        *hint =
            "give --after a finished dataset; for another program's token files, make one with \
                 tokmill convert"
                .into();
    }
    error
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
    let absolute: PathBuf = match scheme(&root.to_string_lossy()) {
        Some(_) => root.into(),
        None => std::path::absolute(root).unwrap_or(root.into()),
    };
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
    if let Some(lossy) =
        decoder.into_iter().chain(hashing.decoder).find(|one| !gives_text_back(one))
        && !is_same_decoder
    {
        let problem =
            format!("some texts are known only by their ids, and {} changes a text", lossy.name);
        return refuse(problem, "build both from text, or both from ids of one tokenizer");
    }
    if dataset.has_bare_ids() {
        return Ok(());
    }
    let (old, new) = (
        rewritings(&dataset.manifest().settings, &[]),
        rewritings(hashing.settings, &hashing.is_tokenized),
    );
    let pairs = || old.iter().flat_map(|old| new.iter().map(move |new| (old, new)));
    let of_one_source =
        pairs().find(|(old, new)| old.source == new.source && old.differs_from(new).is_some());
    let has_match = pairs().any(|(old, new)| old.differs_from(new).is_none());
    let Some((old, new)) = of_one_source.or(pairs().next().filter(|_| !has_match)) else {
        return Ok(());
    };
    let key = old.differs_from(new).expect("that is why it was chosen");
    let of_source =
        old.source.map(|name| format!(" for source {}", quoted(name))).unwrap_or_default();
    let [old, new] = [old, new].map(|one| &one.settings[key]);
    let problem =
        format!("its {key}{of_source} was {old} and is now {new}, so no text would be the same");
    refuse(
        problem,
        "use the same setting; or if it has other texts altogether, leave it out of --after",
    )
}

fn gives_text_back(tokenizer: &Tokenizer) -> bool {
    const PROBE: &str = " Two  Spaces,\n\ta café and a ﬁn: 水e\u{301} ";
    tokenizer.encode(PROBE).and_then(|ids| tokenizer.decode(&ids)).is_ok_and(|text| text == PROBE)
}

/// The settings that change the text of one source's records.
struct Rewriting<'a> {
    source: Option<&'a str>,
    /// Null if they are not known.
    settings: Value,
}

impl Rewriting<'_> {
    fn differs_from(&self, other: &Self) -> Option<&str> {
        let (own, others) = self.settings.as_object().zip(other.settings.as_object())?;
        own.iter().find(|(key, value)| others[*key] != **value).map(|(key, _)| key.as_str())
    }
}

fn rewritings<'a>(all: &'a Settings, is_tokenized: &[bool]) -> Vec<Rewriting<'a>> {
    let of = |reading: &Reading, cleaning: &Cleaning| {
        let template = reading.chat_template.as_ref().and_then(|path| path.file_name());
        json!({
            "clean": cleaning.clean,
            "filter": Vec::from_iter(cleaning.filter.iter().filter(|filter| filter.removes_lines())),
            "keep-cr": reading.keep_cr,
            "text-template": reading.text_template,
            "prompt-template": reading.prompt_template,
            "chat": reading.is_chat(),
            "chat-template": template.map(|name| name.to_string_lossy()),
            "template-arg": reading.template_arg,
            // The tokenizer brings the template, and the row decides which turns are trimmed.
            "tokenizer": (reading.is_chat() && template.is_none()).then(|| Path::new(&all.tokenizer).file_name().map(|name| name.to_string_lossy())),
            "context": (all.long_chats == Some(LongChats::Trim)).then(|| all.context.or(all.seq_len)),
        })
    };
    if all.sources.is_empty() {
        return vec![Rewriting { source: None, settings: of(&all.reading, &all.cleaning) }];
    }
    Vec::from_iter(all.sources.iter().enumerate().map(|(number, source)| {
        let is_known = is_tokenized.get(number) != Some(&true);
        let settings = if is_known { of(&source.reading, &source.cleaning) } else { Value::Null };
        Rewriting { source: Some(&source.name), settings }
    }))
}
