//! Why a record is left out. The manifest counts each one under its reason.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    Empty,
    BadRecord,
    UnreadableFile,
    Where,
    /// The field that `--where` compares is absent, null or empty.
    WhereNull,
    /// A filter has dropped it, and names the key.
    Filter(&'static str),
    /// No token of it is left in a row or chunk.
    Cut,
    /// A conversation, which may not be cut.
    LongerThanRow,
    Duplicate,
    /// A document that came as validation has the same text.
    InValidation,
    /// Its source has more than the mix takes.
    Unsampled,
}

impl Reason {
    /// Its key in the manifest.
    pub fn key(self) -> &'static str {
        match self {
            Self::Empty => "empty",
            Self::BadRecord => "bad_record",
            Self::UnreadableFile => "unreadable_file",
            Self::Where => "where",
            Self::WhereNull => "where_null",
            Self::Filter(key) => key,
            Self::Cut => "cut",
            Self::LongerThanRow => "longer_than_row",
            Self::Duplicate => "duplicate",
            Self::InValidation => "in_validation",
            Self::Unsampled => "unsampled",
        }
    }
}
