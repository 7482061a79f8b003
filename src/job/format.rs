//! The names of the output formats. Their writers and readers are in [`crate::output::format`].

use crate::base::choice::choice;

choice! {
    /// The layout of the data files.
    #[derive(Default)]
    Format {
        /// Bare ids in `train.bin` and `val.bin`, as nanoGPT reads them.
        #[default]
        Bin = "bin",
        /// NumPy arrays, as build-nanogpt reads them.
        Npy = "npy",
        /// For llm.c and modded-nanogpt.
        Llmc = "llmc",
        /// For OLMo, as Dolma writes it.
        Olmo = "olmo",
        /// Megatron-LM's indexed dataset.
        Megatron = "megatron",
        /// For datatrove and nanotron.
        Datatrove = "datatrove",
        /// The packed dataset of lit-llama, TinyLlama and 1.5-Pints.
        Litpkds = "litpkds",
        /// For litdata's `TokensLoader`, as litgpt uses it.
        Litdata = "litdata",
        /// `tf.train.Example` in ArrayRecord, for Grain.
        ArrayRecord = "arrayrecord",
        /// `tf.train.Example` in TFRecord.
        TfRecord = "tfrecord",
        /// For MosaicML Streaming.
        Mds = "mds",
        /// For Hugging Face `datasets`.
        Parquet = "parquet",
        /// Untokenized: a document a line, in `train.txt` and `val.txt`.
        Text = "text",
        /// Untokenized: a JSON object a line, in `train.jsonl` and `val.jsonl`.
        Jsonl = "jsonl",
        /// Untokenized: Parquet with the column `text`.
        TextParquet = "text-parquet",
    }
}

impl Format {
    pub(crate) fn is_tokenized(self) -> bool {
        !matches!(self, Self::Text | Self::Jsonl | Self::TextParquet)
    }

    /// Whether its loader needs every file to be full, so that each split ends with a whole chunk.
    pub(crate) fn has_full_chunks(self) -> bool {
        self == Self::Litpkds
    }
}
