//! Every error says where and what; [`Error::hint`] says what to do next.

use std::io;
use std::path::{Path, PathBuf};

use super::url::{path_without_credentials, text_without_credentials, without_credentials};

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Messages can quote users' text, control characters included.
#[derive(Debug, thiserror::Error, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
#[allow(missing_docs)] // The fields are the same throughout, and named for what they hold.
pub enum Error {
    /// The settings are wrong, or do not fit together.
    #[error("{message}")]
    #[non_exhaustive]
    Usage { message: String, hint: String },
    /// An input, or a record on a line of it, cannot be read. Lines count from 1.
    #[error("{path}{}: {message}", line.map(|line| format!(":{line}")).unwrap_or_default())]
    #[non_exhaustive]
    Input { path: String, line: Option<u64>, message: String, hint: String },
    /// A tokenizer cannot be found, loaded or applied.
    #[error("tokenizer {name}: {message}")]
    #[non_exhaustive]
    Tokenizer { name: String, message: String, hint: String },
    /// The dataset, or a split that was asked for, would be empty.
    #[error("{message}")]
    #[non_exhaustive]
    Empty { message: String, hint: String },
    /// The output folder holds something else, or another run is using it.
    #[error("{}: {message}", path.display())]
    #[non_exhaustive]
    Output { path: PathBuf, message: String, hint: String },
    /// A dataset is missing or damaged.
    #[error("{}: {message}", path.display())]
    #[non_exhaustive]
    Dataset { path: PathBuf, message: String, hint: String },
    /// Something that must be held whole needs more memory than the run may use.
    #[error("{message}")]
    #[non_exhaustive]
    Memory { message: String, hint: String },
    /// The run was asked to stop.
    #[error("the run was stopped")]
    Interrupted,
    /// The operating system refused to read or write a file.
    #[error("{}: cannot {action}: {source}", path.display())]
    #[non_exhaustive]
    #[serde(skip)]
    Io {
        path: PathBuf,
        #[serde(skip)]
        action: &'static str,
        source: io::Error,
    },
}

impl Error {
    /// What to do about it.
    pub fn hint(&self) -> &str {
        match self {
            Self::Usage { hint, .. }
            | Self::Input { hint, .. }
            | Self::Tokenizer { hint, .. }
            | Self::Empty { hint, .. }
            | Self::Output { hint, .. }
            | Self::Memory { hint, .. }
            | Self::Dataset { hint, .. } => hint,
            Self::Interrupted => "run the same command again; it takes up any work that was saved",
            Self::Io { .. } if self.is_full_disk() => {
                "make room on that disk, or write to another, and run the command again"
            }
            Self::Io { .. } => "check the path and its permissions, and run the command again",
        }
    }

    pub(crate) fn is_full_disk(&self) -> bool {
        let Self::Io { source, .. } = self else { return false };
        matches!(source.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
    }

    /// For an error whose line was counted from within its file.
    pub(crate) fn lines_later(mut self, lines: u64) -> Self {
        if let Self::Input { line: Some(line), .. } = &mut self {
            *line += lines;
        }
        self
    }

    // A user can give a URL wherever a name or a path belongs, so each of these removes its
    // password and query.
    pub(crate) fn usage(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::Usage { message: text_without_credentials(&message.into()), hint: hint.into() }
    }

    pub(crate) fn input(path: &str, message: impl Into<String>, hint: impl Into<String>) -> Self {
        let path = without_credentials(path);
        Self::Input { path, line: None, message: message.into(), hint: hint.into() }
    }

    pub(crate) fn changed(path: &str) -> Self {
        let hint = "run the command again once the file has stopped changing";
        Self::input(path, "changed while it was being read", hint)
    }

    pub(crate) fn tokenizer(name: &str, message: impl ToString, hint: impl Into<String>) -> Self {
        let name = without_credentials(name);
        Self::Tokenizer { name, message: message.to_string(), hint: hint.into() }
    }

    pub(crate) fn output(path: &Path, message: impl Into<String>, hint: &str) -> Self {
        let path = path_without_credentials(path);
        Self::Output { path, message: message.into(), hint: hint.into() }
    }

    pub(crate) fn damaged(path: &Path, message: impl Into<String>) -> Self {
        let hint = "restore the dataset from a copy, or build it again with --overwrite".into();
        Self::Dataset { path: path_without_credentials(path), message: message.into(), hint }
    }
}

/// Names the file and the action in an I/O error, unless that holds an [`Error`] of ours.
pub(crate) trait IoContext<T> {
    fn context(self, action: &'static str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn context(self, action: &'static str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|error| {
            error.downcast().unwrap_or_else(|source| Error::Io {
                path: path_without_credentials(path.as_ref()),
                action,
                source,
            })
        })
    }
}
