//! The settings that take one of a few words.

use crate::base::choice::choice;

choice! {
    /// How an input holds its documents.
    InputFormat {
        /// A JSON object on each line.
        Jsonl = "jsonl",
        /// An array of objects or strings, an object that is a table, or JSON Lines.
        Json = "json",
        /// Apache Parquet.
        Parquet = "parquet",
        /// Arrow IPC, as a stream or a file.
        Arrow = "arrow",
        /// A table with a header row; the delimiter is found from that row.
        Csv = "csv",
        /// The same, usually with tabs.
        Tsv = "tsv",
        /// The whole file is a document, unless a separator divides it.
        Text = "text",
        /// Each line is a document.
        Lines = "lines",
        /// Common Crawl's extracted text: WARC records of the type `conversion`.
        Wet = "wet",
    }
}

choice! {
    /// What a quote at the start of a cell means in CSV and TSV.
    #[derive(Default)]
    Quoting {
        /// As `Csv` with commas and semicolons. With tabs and bars the file must show which it is.
        #[default]
        Auto = "auto",
        /// It opens a quoted cell, in which quotes are doubled.
        Csv = "csv",
        /// It is part of the text.
        None = "none",
    }
}

choice! {
    /// Which tokens of a conversation, or of a prompt and its answer, are trained on.
    #[derive(Default)]
    TrainOn {
        /// Each reply or answer, with what stops the model after it.
        #[default]
        Replies = "replies",
        /// Only the last reply of each conversation.
        LastReply = "last-reply",
        /// Every token, so that no loss mask is needed.
        All = "all",
    }
}

choice! {
    /// What becomes of a conversation that is longer than a row.
    LongChats {
        /// It is left out, and counted.
        Drop = "drop",
        /// It ends with the last whole reply that fits, or is left out if none does.
        Trim = "trim",
    }
}

impl InputFormat {
    pub(crate) fn is_plain_text(self) -> bool {
        matches!(self, Self::Text | Self::Lines)
    }
}

choice! {
    /// What a bad record or a damaged file does.
    #[derive(Default)]
    OnError {
        /// Stops the run.
        #[default]
        Fail = "fail",
        /// Is counted and listed, and the run goes on.
        Skip = "skip",
    }
}

choice! {
    /// Which copies of a text are left out.
    #[derive(Default)]
    Dedup {
        /// None.
        #[default]
        None = "none",
        /// All but the first of those that are the same after cleaning.
        Exact = "exact",
        /// Each that is the same as an earlier one which is kept, or similar to it.
        Near = "near",
    }
}

choice! {
    /// What a special token's text, such as `<|endoftext|>`, becomes when a document quotes it.
    #[derive(Default)]
    SpecialText {
        /// Ordinary text.
        #[default]
        Text = "text",
        /// The special id.
        Token = "token",
    }
}

choice! {
    /// How the validation split is chosen.
    #[derive(Default)]
    SplitBy {
        /// Whole documents, by a hash of their text.
        #[default]
        Document = "document",
        /// The last tokens of the input.
        Tail = "tail",
        /// Whole rows, at random.
        Sequence = "sequence",
        /// The split and order that `datasets.train_test_split` gives for the seed.
        Numpy = "numpy",
    }
}

choice! {
    /// What is shuffled.
    #[derive(Default)]
    Shuffle {
        /// All documents, uniformly.
        #[default]
        Documents = "documents",
        /// Nothing: the input's order is kept.
        None = "none",
        /// The rows, after packing documents in the input's order.
        Sequences = "sequences",
        /// The documents, and then the rows.
        Both = "both",
    }
}

impl Shuffle {
    pub(crate) fn has_documents(self) -> bool {
        matches!(self, Self::Documents | Self::Both)
    }

    pub(crate) fn has_sequences(self) -> bool {
        matches!(self, Self::Sequences | Self::Both)
    }
}

choice! {
    /// How documents are put into rows.
    #[derive(Default)]
    Pack {
        /// Back to back, cut wherever a row ends.
        #[default]
        Concat = "concat",
        /// Whole, several to a row, with little padding. Only one that is longer than a row is cut.
        BestFit = "best-fit",
        /// One to a row, padded. One that is longer goes on in the next rows.
        Pad = "pad",
    }
}

choice! {
    /// What becomes of a split's last, short row or chunk.
    #[derive(Default)]
    Tail {
        /// It is left out, and its tokens are counted as cut.
        #[default]
        Drop = "drop",
        /// It is filled with the pad token.
        Pad = "pad",
    }
}

impl Tail {
    /// The multiple of `size` that so many tokens become.
    pub(crate) fn round(self, tokens: u64, size: u64) -> u64 {
        match self {
            Self::Drop => tokens / size * size,
            Self::Pad => tokens.next_multiple_of(size),
        }
    }
}

choice! {
    /// The integer type of ids in the token files; always little-endian.
    Dtype {
        /// Two bytes.
        Uint16 = "uint16",
        /// Four bytes.
        Uint32 = "uint32",
        /// Four bytes, signed.
        Int32 = "int32",
    }
}

impl Dtype {
    pub(crate) fn width(self) -> tokmill_encode::Width {
        tokmill_encode::Width::for_max_id(self.max_id()).in_arrays()
    }

    pub(crate) fn max_id(self) -> u32 {
        match self {
            Self::Uint16 => u16::MAX.into(),
            Self::Uint32 => u32::MAX,
            Self::Int32 => i32::MAX as u32,
        }
    }
}
