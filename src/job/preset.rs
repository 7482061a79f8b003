//! Sets of defaults for a trainer, or that do the job of a well-known script.

use super::{
    Clean, Format, FrameToken, OnError, Settings, Shuffle, SpecialText, SplitBy, Tail, Trainer, Val,
};
use crate::base::choice::choice;

choice! {
    /// A set of defaults for a trainer, or one that does the job of a well-known script.
    Preset {
        /// For [`Trainer::Trl`].
        Trl = "trl",
        /// For [`Trainer::HfTrainer`].
        HfTrainer = "hf-trainer",
        /// For [`Trainer::Axolotl`].
        Axolotl = "axolotl",
        /// For [`Trainer::Megatron`].
        Megatron = "megatron",
        /// For [`Trainer::Olmo`].
        Olmo = "olmo",
        /// For [`Trainer::Nanotron`].
        Nanotron = "nanotron",
        /// For [`Trainer::Litgpt`].
        Litgpt = "litgpt",
        /// For [`Trainer::LlmFoundry`].
        LlmFoundry = "llm-foundry",
        /// For [`Trainer::Maxtext`].
        Maxtext = "maxtext",
        /// For [`Trainer::Nanochat`].
        Nanochat = "nanochat",
        /// nanoGPT's OpenWebText script, with the very same split and order.
        Nanogpt = "nanogpt",
        /// md4: shuffled rows of 1024 in ArrayRecord.
        Md4 = "md4",
        /// 1.5-Pints: BOS, text and EOS in LITPKDS chunks.
        Pints = "pints",
        /// datatrove's `DocumentTokenizer`.
        Datatrove = "datatrove",
        /// llm.c's FineWeb script.
        Llmc = "llmc",
        /// DeCLUTR's preprocessor: lower-case lines of single-spaced words, in input order.
        Declutr = "declutr",
    }
}

impl Preset {
    /// Sets what the preset decides. Call it first, so that other changes override it.
    pub fn apply(self, settings: &mut Settings) {
        match self {
            Self::Trl => Trainer::Trl.apply(settings),
            Self::HfTrainer => Trainer::HfTrainer.apply(settings),
            Self::Axolotl => Trainer::Axolotl.apply(settings),
            Self::Megatron => Trainer::Megatron.apply(settings),
            Self::Olmo => Trainer::Olmo.apply(settings),
            Self::Nanotron => Trainer::Nanotron.apply(settings),
            Self::Litgpt => Trainer::Litgpt.apply(settings),
            Self::LlmFoundry => Trainer::LlmFoundry.apply(settings),
            Self::Maxtext => Trainer::Maxtext.apply(settings),
            Self::Nanochat => Trainer::Nanochat.apply(settings),
            Self::Nanogpt => {
                (settings.val, settings.split_by, settings.seed) =
                    (Val::Fraction(0.0005), SplitBy::Numpy, 2357);
                settings.reading.keep_empty = true;
            }
            Self::Md4 => {
                (settings.format, settings.name) =
                    (Format::ArrayRecord, Some("openwebtext_splits_1024".into()));
                (settings.seq_len, settings.shuffle) = (Some(1024), Shuffle::Sequences);
                (settings.val, settings.split_by) = (Val::Fraction(0.02), SplitBy::Sequence);
                settings.special_text = SpecialText::Token;
            }
            Self::Pints => {
                (settings.format, settings.shard_tokens) = (Format::Litpkds, Some(16_385 * 1024));
                (settings.bos, settings.eos) = (FrameToken::Declared, FrameToken::Declared);
                (settings.tail, settings.shuffle) = (Tail::Pad, Shuffle::None);
            }
            Self::Datatrove => {
                (settings.format, settings.special_text) = (Format::Datatrove, SpecialText::Token)
            }
            Self::Llmc => {
                (settings.format, settings.shuffle) = (Format::Llmc, Shuffle::None);
                (settings.bos, settings.eos) = (FrameToken::Declared, FrameToken::None);
            }
            Self::Declutr => {
                settings.cleaning.clean = vec![Clean::Whitespace, Clean::Lowercase];
                settings.reading.on_error = OnError::Skip;
                settings.shuffle = Shuffle::None;
                settings.format = Format::Text;
            }
        }
    }
}
