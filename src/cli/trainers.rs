//! The lines of configuration that load a dataset in the trainer that it was made for.
//!
//! They have each setting without which that trainer would cut rows, or let documents attend to
//! each other. The interop suites run them as they are printed.

use std::path::Path;

use crate::base::terminal;
use crate::base::words::shell_word;
use crate::job::manifest::{SplitInfo, TokenizerInfo};
use crate::job::{Source, Trainer};
use crate::{Manifest, Split};

struct Lines<'a> {
    manifest: &'a Manifest,
    folder: &'a Path,
    has_val: bool,
    /// The context length; or a word that stands for it, if it was not given.
    context: String,
}

/// A sentence that names the trainer, and the lines of configuration below it.
pub(super) fn configuration(
    trainer: Trainer,
    manifest: &Manifest,
    folder: &Path,
) -> Option<String> {
    let context =
        manifest.settings.context_length().map_or("CONTEXT".into(), |length| length.to_string());
    let own =
        Lines { manifest, folder, has_val: manifest.splits.contains_key(&Split::Val), context };
    let tokenizer = manifest.tokenizer.as_ref();
    let (place, lines) = match trainer {
        Trainer::Trl => ("with TRL", own.trl()),
        Trainer::HfTrainer => ("with transformers", own.hf_trainer()),
        Trainer::Axolotl => ("with this in axolotl's configuration", own.axolotl()),
        Trainer::Megatron => {
            ("with these arguments for Megatron-LM's pretrain_gpt.py", own.megatron(tokenizer?))
        }
        Trainer::Olmo => ("with OLMo-core", own.olmo(tokenizer?)),
        Trainer::Nanotron => ("with this in nanotron's configuration", own.nanotron(tokenizer?)),
        Trainer::Litgpt => ("with these arguments for litgpt pretrain", own.litgpt()),
        Trainer::LlmFoundry => {
            ("with this in LLM Foundry's configuration", own.llm_foundry(tokenizer?))
        }
        Trainer::Maxtext => ("with these arguments for MaxText", own.maxtext(tokenizer?)),
        Trainer::Nanochat => ("with nanochat", own.nanochat()),
    };
    let lines = lines.iter().map(|line| format!("  {}\n", terminal::line(line)));
    Some(format!("Train on it {place}:\n{}", String::from_iter(lines)))
}

/// `text` as a JSON string, which is a string in Python and YAML too.
pub(super) fn string_literal(text: &str) -> String {
    terminal::json(&text).trim_end().into()
}

impl Lines<'_> {
    fn path(&self, within: &str) -> String {
        let folder = self.folder.to_string_lossy();
        let folder = folder.trim_start_matches("./").trim_end_matches(['/', '\\']);
        let folder = if folder.is_empty() && self.folder.is_relative() { "." } else { folder };
        if within.is_empty() { folder.into() } else { format!("{folder}/{within}") }
    }

    fn quoted(&self, within: &str) -> String {
        string_literal(&self.path(within))
    }

    fn word(&self, within: &str) -> String {
        shell_word(&self.path(within))
    }

    /// The paths of a split's data files, within the folder.
    fn data_files(&self, split: Split) -> Vec<&str> {
        let files = self.manifest.splits.get(&split).into_iter().flat_map(SplitInfo::token_files);
        files.map(|file| file.path.as_str()).collect()
    }

    /// The sources that have validation of their own, as paths name them.
    fn val_sources(&self) -> Vec<String> {
        let settings = &self.manifest.settings;
        let sources = settings.sources.iter().filter(|_| settings.val_per_source);
        sources.map(Source::word_in_paths).collect()
    }

    /// The folders of validation, in a format that has one for each split.
    fn val_folders(&self) -> Vec<String> {
        match self.manifest.settings.val_per_source {
            true => self.val_sources().iter().map(|source| format!("val_{source}")).collect(),
            false => vec!["val".into(); self.has_val.into()],
        }
    }

    fn with_datasets(&self, call: &str, comment: &str) -> Vec<String> {
        let mut lines =
            vec![format!(r#"data = load_dataset("parquet", data_dir={})"#, self.quoted("data"))];
        let val = if self.manifest.settings.val_per_source {
            let (start, names) = (self.quoted("data/validation_"), self.val_sources());
            lines.extend([
                format!(r#"val = {{name: load_dataset("parquet", data_files={start} + name + "-*", split="train")"#),
                format!("       for name in {}}}", serde_json::json!(names)),
            ]);
            ", eval_dataset=val"
        } else if self.has_val {
            r#", eval_dataset=data["validation"]"#
        } else {
            ""
        };
        lines.push(format!("# {comment}"));
        lines.push(format!(r#"trainer = {call}, train_dataset=data["train"]{val})"#));
        lines
    }

    fn trl(&self) -> Vec<String> {
        let call = "SFTTrainer(model, SFTConfig(max_length=None), processing_class=tokenizer";
        self.with_datasets(call, "The rows are packed already, and any max_length would cut them.")
    }

    fn hf_trainer(&self) -> Vec<String> {
        let comment =
            "With a processing_class or a data_collator, a row's documents would see each other.";
        self.with_datasets("Trainer(model, TrainingArguments(use_cache=False)", comment)
    }

    fn axolotl(&self) -> Vec<String> {
        let mut lines = Vec::new();
        let val = if self.manifest.settings.val_per_source { "validation_*" } else { "validation" };
        for (key, split) in [("datasets", "train"), ("test_datasets", val)]
            .iter()
            .take(1 + usize::from(self.has_val))
        {
            let (path, files) = (self.quoted(""), self.quoted(&format!("data/{split}-*.parquet")));
            lines.push(format!("{key}: [{{path: {path}, ds_type: parquet, data_files: [{files}], split: train, type: null}}]"));
        }
        lines.extend([
            format!("sequence_len: {}", self.context),
            "excess_length_strategy: raise".into(),
        ]);
        lines.push(format!("sample_packing: {}", self.manifest.settings.seq_len.is_none()));
        lines.push(
            "attn_implementation: sdpa  # or another; with none, packed samples see each other"
                .into(),
        );
        lines
    }

    fn megatron(&self, tokenizer: &TokenizerInfo) -> Vec<String> {
        let prefixes = |split| match self.data_files(split)[..] {
            [only] => self.word(only.trim_end_matches(".bin")),
            _ => {
                let start = self.word(&self.manifest.settings.prefixed(split));
                format!("$(for index in {start}_*.idx; do echo \"${{index%.idx}}\"; done)")
            }
        };
        let val_files = self.data_files(Split::Val);
        let val = if val_files.len() == self.val_sources().len() && val_files.len() > 1 {
            // It reports a loss for each prefix, by its place in the list.
            let prefixes = val_files.iter().map(|file| self.word(file.trim_end_matches(".bin")));
            let prefixes = Vec::from_iter(prefixes).join(" ");
            format!("--valid-data-path {prefixes} --multiple-validation-sets")
        } else if self.has_val {
            format!("--valid-data-path {}", prefixes(Split::Val))
        } else {
            "--eval-iters 0".into()
        };
        vec![
            format!("--train-data-path {} {val}", prefixes(Split::Train)),
            format!("--seq-length {} --dataloader-inter-document-masking", self.context),
            format!("--tokenizer-type NullTokenizer --vocab-size {}", tokenizer.vocab_size),
        ]
    }

    fn olmo(&self, tokenizer: &TokenizerInfo) -> Vec<String> {
        let [eos, pad] =
            [tokenizer.eos, tokenizer.pad].map(|id| id.map_or("None".into(), |id| id.to_string()));
        let (vocab_size, context) = (tokenizer.vocab_size, &self.context);
        let mut lines = vec![
            "# With a bos_token_id, as in TokenizerConfig.gpt2(), it would find no end of a document.".into(),
            format!("tokenizer = TokenizerConfig(vocab_size={vocab_size}, eos_token_id={eos}, pad_token_id={pad})"),
        ];
        for split in ["train".into()].into_iter().chain(self.val_folders()) {
            let files = self.quoted(&format!("{split}/*.npy"));
            lines.push(format!("{split} = NumpyFSLDatasetConfig.glob({files}, tokenizer=tokenizer, sequence_length={context},"));
            let masks =
                format!(" label_mask_paths=[{}],", self.quoted(&format!("masks/{split}/*.mask")));
            let masks = if self.manifest.settings.has_mask() { masks } else { String::new() };
            lines.push(format!("   {masks} generate_doc_lengths=True, work_dir=\"cache\")"));
        }
        lines
    }

    fn nanotron(&self, tokenizer: &TokenizerInfo) -> Vec<String> {
        let (folder, name) = (self.quoted("train"), string_literal(tokenizer.loadable_name()));
        let mut lines = vec![
            format!(
                "data_stages: [{{name: train, start_training_step: 1, data: {{seed: 42, dataset: {{dataset_folder: {folder}}}}}}}]"
            ),
            format!("tokens: {{sequence_length: {}}}", self.context),
            format!("tokenizer: {{tokenizer_name_or_path: {name}}}"),
            format!(
                "model: {{model_config: {{vocab_size: {}, _use_doc_masking: true}}}}  # only Qwen2Config masks",
                tokenizer.vocab_size
            ),
        ];
        let eos = |id| {
            format!(
                "# It finds documents by the tokenizer's eos_token, which must have the id {id}."
            )
        };
        lines.extend(tokenizer.eos.map(eos));
        lines
    }

    fn litgpt(&self) -> Vec<String> {
        let val_folders = self.val_folders();
        let data = match val_folders.first() {
            Some(val) => format!("{} --data.split_names '[train,{val}]'", self.word("")),
            None => self.word("train"),
        };
        let mut lines = vec![format!(
            "--data LitData --data.data_path {data} --train.max_seq_length {}",
            self.context
        )];
        lines.extend(
            (!self.has_val).then(|| "# With no --val, it validates on the training data.".into()),
        );
        if let [_, second, ..] = &val_folders[..] {
            lines.push(format!(
                "# It validates on one folder; name another, such as {second}, for that source."
            ));
        }
        lines
    }

    fn llm_foundry(&self, tokenizer: &TokenizerInfo) -> Vec<String> {
        let (folder, context) = (self.quoted(""), &self.context);
        let mut lines = vec![format!("max_seq_len: {context}")];
        let eos = |id| format!(", eos_token_id: {id}, override_eos_token_id_mismatch_error: true");
        let mut add_loader = |start: String, split: &str| {
            let is_train = split == "train";
            lines.extend([
                format!("{start}name: text, drop_last: {is_train}, num_workers: 8, dataset: {{local: {folder}, split: {split},"),
                format!("  max_seq_len: {context}, shuffle: {is_train}{}}}}}", tokenizer.eos.map(eos).unwrap_or_default()),
            ]);
        };
        add_loader("train_loader: {".into(), "train");
        if self.manifest.settings.val_per_source {
            let val_folders = self.val_folders();
            val_folders.iter().for_each(|split| add_loader(format!("- {{label: {split}, "), split));
            lines.insert(lines.len() - 2 * val_folders.len(), "eval_loader:".into());
        } else if self.has_val {
            add_loader("eval_loader: {".into(), "val");
        }
        lines.push(
            "model: {attn_config: {attn_uses_sequence_id: true}}  # only MPT keeps documents apart"
                .into(),
        );
        lines.push(
            "# The tokenizer's pad token is never trained on, so it must not be the EOS.".into(),
        );
        lines
    }

    fn maxtext(&self, tokenizer: &TokenizerInfo) -> Vec<String> {
        let name = self.manifest.settings.name.as_deref().unwrap_or("data");
        let mut lines = vec!["dataset_type=grain grain_file_type=arrayrecord".to_owned()];
        for split in ["train", "eval"].iter().take(1 + usize::from(self.has_val)) {
            let files = self.word(&format!("{name}_{split}*"));
            lines.push(format!("grain_{split}_files={files} tokenize_{split}_data=false"));
        }
        let path = shell_word(tokenizer.loadable_name());
        lines.extend([
            format!("max_target_length={} packing=true grain_packing_type=concat_then_split add_bos=false add_eos=false", self.context),
            format!("tokenizer_type=huggingface tokenizer_path={path} vocab_size={}", tokenizer.vocab_size),
            "# That tokenizer's pad token, or else its unknown one, is never trained on, so it must not be the EOS.".into(),
        ]);
        lines
    }

    fn nanochat(&self) -> Vec<String> {
        let context =
            self.manifest.settings.context.map(|length| format!(" --max-seq-len={length}"));
        vec![
            format!("export NANOCHAT_BASE_DIR={}", self.word("")),
            "python -m scripts.tok_train  # or tokmill train-tokenizer; see docs/vocabulary.md"
                .into(),
            format!("python -m scripts.base_train{}", context.unwrap_or_default()),
        ]
    }
}
