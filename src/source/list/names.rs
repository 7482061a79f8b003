//! What a file's name says about it.

use std::path::Path;

use crate::Error;
use crate::config::InputFormat;
use crate::source::stream::Compression;

pub(super) const FORMAT_HINT: &str =
    "say how to read it with --input-format jsonl, text (a document a file) or lines";

pub(super) enum Named {
    Format(InputFormat),
    /// Data of a kind that we do not read. Passing over it would lose documents.
    Unread(&'static str),
    Unknown,
}

impl Named {
    pub fn of(path: &Path) -> Self {
        let name = lower_case_name(path);
        let mut extensions = name.split('.').skip(1).collect::<Vec<_>>().into_iter().rev();
        match extensions.find(|extension| Compression::from_extension(extension).is_none()) {
            Some("jsonl" | "ndjson" | "jsonlines" | "jl" | "json") => {
                Self::Format(InputFormat::Jsonl)
            }
            Some("txt" | "text" | "md" | "markdown" | "rst") => Self::Format(InputFormat::Text),
            Some("parquet" | "arrow" | "csv" | "tsv") => Self::Unread("a table"),
            Some("tar" | "tgz" | "zip") => Self::Unread("an archive"),
            _ => Self::Unknown,
        }
    }

    pub fn refusal(&self, name: &str) -> Error {
        match self {
            Self::Unread(kind) => Error::input(
                name,
                format!("is {kind}, which tokmill does not read"),
                "unpack it or convert it to JSON Lines or plain text first",
            ),
            _ => Error::input(
                name,
                "its extension does not tell what kind of file it is",
                FORMAT_HINT,
            ),
        }
    }
}

fn lower_case_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

pub(super) fn is_hidden(path: &Path) -> bool {
    let name = lower_case_name(path);
    name.starts_with('.') || ["__macosx", "thumbs.db", "desktop.ini"].contains(&name.as_str())
}

/// A README, a licence, a list of checksums, or what `datasets` saves beside its data.
pub(super) fn describes_dataset(path: &Path) -> bool {
    let name = lower_case_name(path);
    match name.rsplit_once('.').unwrap_or((&name, "")) {
        (stem, "" | "md" | "txt" | "rst" | "markdown") => {
            let stems = ["readme", "license", "licence", "copying", "md5sums", "sha256sums"];
            stems.contains(&stem)
        }
        (stem, "json") => {
            ["dataset_info", "dataset_infos", "dataset_dict", "state"].contains(&stem)
        }
        _ => false,
    }
}
