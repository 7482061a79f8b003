//! What each trainer needs of a dataset, and the rows that follow from its context length.

use super::{Format, Pack, Reading, Settings, SplitBy, TrainOn, Val};
use crate::base::choice::choice;
use crate::{Error, Manifest, Result, Split};

/// nanochat cannot run without a validation file.
const NANOCHAT_VAL: f64 = 0.01;

choice! {
    /// A trainer that a dataset is made for.
    Trainer {
        /// TRL's `SFTTrainer`.
        Trl = "trl",
        /// transformers' `Trainer`.
        HfTrainer = "hf-trainer",
        /// axolotl.
        Axolotl = "axolotl",
        /// Megatron-LM.
        Megatron = "megatron",
        /// OLMo-core.
        Olmo = "olmo",
        /// nanotron.
        Nanotron = "nanotron",
        /// litgpt's pretraining.
        Litgpt = "litgpt",
        /// LLM Foundry.
        LlmFoundry = "llm-foundry",
        /// MaxText, through Grain.
        Maxtext = "maxtext",
        /// nanochat, which reads text.
        Nanochat = "nanochat",
    }
}

impl Trainer {
    /// Sets what the trainer decides. Call it first, so that other changes override it.
    pub fn apply(self, settings: &mut Settings) {
        (settings.trainer, settings.format) = (Some(self), self.format());
        if self == Self::Nanochat {
            settings.val = Val::Fraction(NANOCHAT_VAL);
        }
    }

    fn format(self) -> Format {
        match self {
            Self::Trl | Self::HfTrainer | Self::Axolotl => Format::Parquet,
            Self::Megatron => Format::Megatron,
            Self::Olmo => Format::Olmo,
            Self::Nanotron => Format::Datatrove,
            Self::Litgpt => Format::Litdata,
            Self::LlmFoundry => Format::Mds,
            Self::Maxtext => Format::ArrayRecord,
            Self::Nanochat => Format::TextParquet,
        }
    }

    /// Whether it takes each record for one sample, so that a context length must be given.
    fn needs_context(self) -> bool {
        matches!(
            self,
            Self::Trl | Self::HfTrainer | Self::Axolotl | Self::Litgpt | Self::LlmFoundry
        )
    }
}

impl Format {
    /// Whether its trainers read the loss mask that we write.
    fn has_mask_read(self) -> bool {
        matches!(self, Self::Parquet | Self::Olmo)
    }

    /// How many more tokens than its context a row has. The others' trainers shift the labels
    /// within a row, or take the last label from the next.
    fn row_surplus(self) -> u64 {
        matches!(
            self,
            Self::Bin | Self::Npy | Self::Llmc | Self::Datatrove | Self::Litpkds | Self::Litdata
        )
        .into()
    }
}

impl Settings {
    /// The model's context length, if it is given or follows from the rows.
    pub(crate) fn context_length(&self) -> Option<u64> {
        self.context.or(self.seq_len.map(|row| row.saturating_sub(self.format.row_surplus())))
    }

    /// The most tokens of a conversation, if conversations are kept whole and there is a limit.
    pub(crate) fn conversation_limit(&self) -> Option<u64> {
        let of_trainer = self.context.filter(|_| self.trainer == Some(Trainer::Axolotl));
        self.seq_len.filter(|_| self.pack != Some(Pack::Concat)).or(of_trainer)
    }

    /// Whether the trainer tells documents apart by their EOS, so that conversations need one too.
    pub(crate) fn separates_conversations(&self) -> bool {
        matches!(self.trainer, Some(Trainer::Olmo | Trainer::Nanotron | Trainer::LlmFoundry))
    }

    /// Sets the rows and the packing that follow from the context and the trainer. A second call
    /// changes nothing.
    pub(crate) fn fit_rows(&mut self, has_only_conversations: bool) -> Result<()> {
        self.check_trainer()?;
        let row = self.context.map(|context| context.saturating_add(self.format.row_surplus()));
        if let Some((row, given)) = row.zip(self.seq_len).filter(|(row, given)| row != given) {
            let message = format!("--context makes rows of {row} tokens, but --seq-len is {given}");
            return Err(Error::usage(message, "give only one of them"));
        }
        let asks_for_rows = self.pack.is_some()
            || self.shuffle.has_sequences()
            || self.split_by == SplitBy::Sequence;
        let packs_itself = match self.trainer {
            // These keep documents apart by their records, and would take a row for one document.
            Some(Trainer::Megatron | Trainer::Maxtext) => true,
            // axolotl packs records itself too, but cannot cut a long text, so only conversations are left to it.
            Some(Trainer::Axolotl) => has_only_conversations,
            _ => !self.format.is_tokenized(),
        };
        if asks_for_rows || !packs_itself {
            self.seq_len = self.seq_len.or(row);
        }
        let usual_pack = match self.trainer {
            Some(Trainer::Trl | Trainer::HfTrainer) => Some(Pack::BestFit),
            Some(Trainer::Axolotl) => Some(Pack::Pad),
            // With no mask, padding would be trained on.
            Some(_) if !self.has_mask() => Some(Pack::Concat),
            _ => None,
        };
        self.pack = self.pack.or(usual_pack.filter(|_| self.seq_len.is_some()));
        Ok(())
    }

    fn check_trainer(&self) -> Result<()> {
        let (format, has_length) = (self.format, self.context.or(self.seq_len).is_some());
        let needs_whole_rows = self.trainer == Some(Trainer::Olmo) && self.has_mask();
        let (message, hint) = match self.trainer {
            _ if self.context.is_some_and(|context| context < 2) => (
                "--context must be at least 2".into(),
                "give the model's context length, such as 2048",
            ),
            None if self.context.is_some() && !format.is_tokenized() => (
                format!("--context is about tokens, but format {format} holds text"),
                "leave it out",
            ),
            Some(trainer) if trainer.format() != format => (
                format!("--preset {trainer} writes format {}, and not {format}", trainer.format()),
                "leave out --format or the preset",
            ),
            Some(trainer) if (trainer.needs_context() || needs_whole_rows) && !has_length => (
                format!("--preset {trainer} needs the model's context length"),
                "give it, as in --context 2048",
            ),
            Some(Trainer::Axolotl) if self.pack.is_some_and(|pack| pack != Pack::Pad) => (
                "axolotl would let the documents in a row attend to each other".into(),
                "leave out --pack",
            ),
            _ => return Ok(()),
        };
        Err(Error::usage(message, hint))
    }

    /// Refuses what the trainer would lack. `inputs` are the tokenized ones.
    pub(crate) fn check_fit_for_trainer<'a>(
        &self,
        mut inputs: impl Iterator<Item = &'a Manifest> + Clone,
    ) -> Result<()> {
        let has_val =
            self.has_val() || inputs.clone().any(|input| input.splits.contains_key(&Split::Val));
        let (message, hint) = match self.trainer {
            Some(Trainer::Nanochat) if !has_val => (
                "nanochat takes its last file for validation, but there is no validation split"
                    .into(),
                "give --val a share, such as 0.01",
            ),
            _ if self.val_per_source && !has_val => (
                "--val-per-source divides the validation split, but there is none".into(),
                "give --val a share, such as 0.01",
            ),
            Some(trainer)
                if self.separates_conversations()
                    && inputs.any(Manifest::has_unseparated_conversations) =>
            {
                (
                    format!(
                        "{trainer} finds documents by their EOS, but an input's conversations have none"
                    ),
                    "build from the conversations themselves with this preset",
                )
            }
            _ => return Ok(()),
        };
        Err(Error::usage(message, hint))
    }

    /// Refuses to mask the prompts of `reading` for a trainer that would train on them anyway.
    pub(crate) fn check_mask_is_read(&self, reading: &Reading) -> Result<()> {
        let is_for_trainer = self.format.is_tokenized() || self.format == Format::TextParquet;
        let is_chosen =
            reading.train_on == TrainOn::All || reading.loss_mask || self.reading.loss_mask;
        if is_chosen || !is_for_trainer || self.format.has_mask_read() {
            return Ok(());
        }
        let reader = match self.trainer {
            Some(trainer) => format!("{trainer} reads"),
            None => format!("the usual trainers of format {} read", self.format),
        };
        Err(Error::usage(
            format!("{reader} no loss mask, and so would train on the prompts too"),
            "pass --train-on all to train on every token, or --loss-mask if your own code reads the \
             mask; or choose a trainer that does, with --preset trl, hf-trainer, axolotl or olmo",
        ))
    }
}
