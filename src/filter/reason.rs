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
    NearDuplicate,
    /// It has an item of a benchmark.
    Contaminated,
    /// A document that came as validation has the same text.
    InValidation,
    /// A dataset of `--after` has trained on its text.
    UsedBefore,
    /// Its source has more than the mix takes.
    Unsampled,
}

/// Each name of a quality filter, and `gopher` for both of its kind.
const FILTERS: [&str; 6] =
    ["gopher", "gopher_quality", "gopher_repetition", "c4", "c4_fineweb", "fineweb"];

impl Reason {
    /// Whether `reason` is the key of a rule of this filter.
    pub fn is_rule_of(filter: &str, reason: &str) -> bool {
        let is_of_repetition =
            reason.starts_with("gopher_repeated") || reason.starts_with("gopher_top");
        match filter {
            "gopher_quality" => reason.starts_with("gopher") && !is_of_repetition,
            "gopher_repetition" => is_of_repetition,
            "c4_fineweb" => reason.starts_with("c4"),
            _ => FILTERS.contains(&filter) && reason.starts_with(filter),
        }
    }

    /// Whether some job drops records under this key, or it names a quality filter. The keys of single rules do not count.
    pub fn is_key(word: &str) -> bool {
        let of_filters = ["classifier", "drop_matching", "min_words", "max_words", "min_tokens"];
        let others = [
            Self::Empty,
            Self::BadRecord,
            Self::UnreadableFile,
            Self::Where,
            Self::WhereNull,
            Self::Cut,
            Self::LongerThanRow,
            Self::Duplicate,
            Self::NearDuplicate,
            Self::Contaminated,
            Self::InValidation,
            Self::UsedBefore,
            Self::Unsampled,
        ];
        FILTERS.contains(&word)
            || of_filters.contains(&word)
            || others.map(Self::key).contains(&word)
    }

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
            Self::NearDuplicate => "near_duplicate",
            Self::Contaminated => "contaminated",
            Self::InValidation => "in_validation",
            Self::UsedBefore => "used_before",
            Self::Unsampled => "unsampled",
        }
    }
}
