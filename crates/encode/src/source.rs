//! What a tokenizer is loaded from.

/// A tokenizer's one file, or its name.
#[derive(Clone, Debug)]
pub enum Source {
    /// One of [`BUILT_IN`](crate::BUILT_IN).
    BuiltIn(String),
    /// A tokenizer.json.
    Json(String),
    /// A tiktoken rank file.
    Ranks {
        /// Lines of a token in Base64 and its rank.
        file: String,
        /// A regular expression or the name of one. A file that we know brings its own.
        pattern: Option<String>,
    },
    /// Mistral's tekken.json.
    Tekken(String),
    /// A SentencePiece model.
    SentencePiece(Vec<u8>),
}

impl Source {
    /// Tells the kind of a text file from its content.
    pub fn of_text(file: String, pattern: Option<&str>) -> Option<Self> {
        if file.trim_start().starts_with('{') {
            let is_tekken =
                memchr::memmem::find(file.as_bytes(), b"\"default_num_special_tokens\"");
            return Some(if is_tekken.is_some() { Self::Tekken(file) } else { Self::Json(file) });
        }
        crate::load::is_rank_file(&file)
            .then(|| Self::Ranks { file, pattern: pattern.map(Into::into) })
    }

    /// Whether `file` begins as a SentencePiece model does: with a piece, which begins with its text.
    pub fn is_sentencepiece(file: &[u8]) -> bool {
        matches!(file, [0x0a, length, 0x0a, text_length, ..] if text_length < length)
            && file.contains(&0x15)
    }
}
