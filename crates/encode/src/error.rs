/// Why a tokenizer could not be loaded, or a text encoded.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A rank file that we do not know came with no pattern.
    #[error("it is a rank file that tokmill does not know, and those do not say how to split text")]
    NeedsPattern,
    /// What is wrong with the pattern.
    #[error("its split pattern {0}")]
    BadPattern(String),
    /// Anything else.
    #[error("{0}")]
    Other(String),
}

impl Error {
    pub(crate) fn new(reason: impl std::fmt::Display) -> Self {
        Self::Other(reason.to_string())
    }
}
