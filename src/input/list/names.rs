//! What a file's name says about it.

use std::collections::HashMap;

use crate::Error;
use crate::input::Expected;
use crate::input::stream::Compression;
use crate::job::InputFormat;

pub(super) const FORMAT_HINT: &str = "say how to read it with --input-format, such as jsonl, csv, \
    text (a document a file) or lines; in a folder, also choose the files with --include";

/// The last part of a path, in lower case.
fn file_name(path: &str) -> String {
    path.rsplit('/').next().unwrap_or(path).to_lowercase()
}

/// The last extension that is no compression.
fn extension(path: &str) -> Option<String> {
    let name = file_name(path);
    let mut extensions = name.split_once('.')?.1.rsplit('.');
    extensions.find(|extension| Compression::from_extension(extension).is_none()).map(Into::into)
}

/// `path` without its compression, and without its extension if that is one of records.
fn stem(mut path: &str) -> &str {
    let without_last = |path| str::rsplit_once(path, '.').map_or(path, |(stem, _)| stem);
    if Compression::is_claimed_by(path) {
        path = without_last(path);
    }
    let has_records =
        matches!(expected(path), Some(Expected::Format(format)) if !format.is_plain_text());
    if has_records { without_last(path) } else { path }
}

pub(super) fn expected(path: &str) -> Option<Expected> {
    Some(Expected::Format(match extension(path)?.as_str() {
        "jsonl" | "ndjson" | "jsonlines" | "jl" => InputFormat::Jsonl,
        "json" => InputFormat::Json,
        "parquet" | "parq" | "pq" => InputFormat::Parquet,
        "arrow" | "arrows" | "feather" | "ipc" => InputFormat::Arrow,
        "csv" => InputFormat::Csv,
        "tsv" | "tab" => InputFormat::Tsv,
        "wet" => InputFormat::Wet,
        "txt" | "text" | "md" | "markdown" | "rst" => InputFormat::Text,
        "tar" | "tgz" | "txz" | "tbz" | "tbz2" | "tzst" | "zip" => return Some(Expected::Archive),
        _ => return None,
    }))
}

pub(in crate::input) fn is_of_unknown_kind(path: &str) -> bool {
    expected(path).is_none()
}

/// Whether a plain text's name is of a kind that corpora use. `train.py` and `test.md` are no splits.
pub(super) fn may_be_split_of_text(path: &str) -> bool {
    let is_usual = |extension: String| ["txt", "text", "raw", "tokens"].contains(&&*extension);
    extension(path).is_none_or(is_usual)
}

/// Refuses kinds that hold text in a form that we do not read. Most are zip archives inside, whose
/// members would pass for documents.
pub(in crate::input) fn refuse_unread(path: &str) -> Result<(), Error> {
    let (kind, hint) = match extension(path).unwrap_or_default().as_str() {
        "xlsx" | "xlsm" | "xls" | "ods" => ("a spreadsheet", "save it as CSV first"),
        "docx" | "doc" | "odt" | "pptx" | "epub" => {
            ("a formatted document", "save it as plain text first")
        }
        "7z" | "rar" | "lz4" | "br" => {
            ("packed in a way", "unpack it first; if it is plain text, give it another extension")
        }
        _ => return Ok(()),
    };
    Err(Error::input(path, format!("is {kind} that tokmill does not read"), hint))
}

pub(in crate::input) fn unknown_kind(name: &str) -> Error {
    Error::input(
        name,
        "neither its extension nor its content tells what kind of file it is",
        if name.ends_with(".toml") {
            "if it is a recipe, give it with --recipe"
        } else {
            FORMAT_HINT
        },
    )
}

/// A README, a licence, a list of checksums, or what `datasets` keeps beside its data.
pub(super) fn describes_dataset(path: &str) -> bool {
    let name = file_name(path);
    match name.rsplit_once('.').unwrap_or((&name, "")) {
        (stem, "" | "md" | "txt" | "rst" | "markdown") => {
            let stems = ["readme", "license", "licence", "copying", "md5sums", "sha256sums"];
            stems.contains(&stem)
        }
        (stem, "json") => [
            "dataset_info",
            "dataset_infos",
            "dataset_dict",
            "state",
            "dataset-metadata",
            "manifest",
        ]
        .contains(&stem),
        // What `map` and `filter` leave in a saved dataset's folder: its rows again.
        (stem, "arrow") => stem
            .strip_prefix("cache-")
            .is_some_and(|rest| rest.bytes().take_while(u8::is_ascii_hexdigit).count() == 16),
        _ => false,
    }
}

/// Two names that differ only in compression or record format, such as `a.csv` and `a.jsonl.gz`.
pub(super) fn twins<'a>(names: impl Iterator<Item = &'a str>) -> Option<[&'a str; 2]> {
    let mut seen = HashMap::new();
    names.into_iter().find_map(|name| Some([seen.insert(stem(name), name)?, name]))
}
