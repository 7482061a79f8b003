//! From tokenized datasets to another.

use std::path::PathBuf;

use super::ledger::Ledger;
use super::load::Loader;
use super::output::Content;
use super::prefix::Amount;
use super::rerun::Identity;
use super::{Job, Summary, Vocabulary};
use crate::config::{Config, FrameToken, Pack, Settings, SplitBy};
use crate::dataset::Unrecorded;
use crate::manifest::TokenizerInfo;
use crate::progress::{Phase, Progress};
use crate::store::Folder;
use crate::{Dataset, Error, Result, Split, Tokenizer};

pub(super) fn convert(config: &Config, progress: &Progress) -> Result<Summary> {
    let asked = &config.settings;
    asked.check_for_convert()?;
    let given = (!asked.tokenizer.is_empty())
        .then(|| Tokenizer::for_dataset(&asked.tokenizer, asked.inputs[0].as_ref()))
        .transpose()?;
    let unrecorded = Unrecorded { tokenizer: given.as_ref(), dtype: asked.dtype };
    let open = |typed| Dataset::open_all(typed, unrecorded, progress);
    let (inputs, val_inputs) = (open(&asked.inputs)?, open(&asked.val_input)?);
    let all: Vec<_> = inputs.iter().chain(&val_inputs).collect();

    let mut info = common_tokenizer(&all, given.as_ref(), progress)?;
    let tokenizer = given.as_ref().map_or_else(|| all[0].tokenizer(), Ok)?;
    if let Some(pad) = &asked.pad {
        info.pad = Some(tokenizer.named_id("--pad", pad, progress)?);
    }
    let (settings, keeps_rows) = inherited(asked, &all, &info);
    settings.check()?;

    let has_parts =
        |input: &&&Dataset| input.manifest().tokens.cut + input.manifest().documents.divided > 0;
    if let Some(input) = all
        .iter()
        .find(has_parts)
        .filter(|_| !keeps_rows && (all.len() > 1 || settings.shuffle.has_documents()))
    {
        progress.notice(format!(
            "{} has documents that were cut; a part with no EOS runs into whatever now follows it",
            input.name()
        ));
    }
    let has_train = inputs.iter().flat_map(Dataset::splits).any(|split| split == Split::Train);
    if !has_train && !asked.holds_out() {
        progress.notice("all inputs are named for validation, and are written as train".into());
    }

    // A new split is made from all the documents.
    let own_split = |split| if asked.holds_out() || !has_train { Split::Train } else { split };
    let of_inputs = inputs
        .iter()
        .flat_map(|dataset| dataset.splits().map(move |split| (dataset, split, own_split(split))));
    let of_val_inputs = val_inputs
        .iter()
        .flat_map(|dataset| dataset.splits().map(move |split| (dataset, split, Split::Val)));
    let parts: Vec<_> = of_inputs.chain(of_val_inputs).collect();
    let has_val = settings.has_val() || parts.iter().any(|&(.., to)| to == Split::Val);
    let job = Job { config, settings: &settings, has_val, keeps_rows, progress };
    let (vocabulary, target) = (Vocabulary { tokenizer, info: &info }, job.target(&info)?);

    let mut folder = Folder::lock(&config.output, config.overwrite)?;
    let paths: Vec<_> = all.iter().flat_map(|dataset| dataset.paths()).collect();
    folder.protect(paths.iter().map(PathBuf::as_path))?;
    let identity = Identity {
        vocabulary: target.map(|_| vocabulary),
        files: paths.iter().map(|path| describe(path)).collect(),
        revisions: all.iter().flat_map(|dataset| dataset.manifest().revisions.clone()).collect(),
    };
    job.publish(folder, &identity, |folder| {
        job.check_names(target, folder)?;
        let (width, mut ledger) = (tokenizer.engine.width(), Ledger::new(&settings));
        let tokens = all
            .iter()
            .fold(0_u64, |sum, dataset| sum.saturating_add(dataset.manifest().tokens.written));
        progress.begin(Phase::Loading, Some(tokens.saturating_mul(width.bytes() as u64)));
        all.iter().try_for_each(|dataset| dataset.verify_checksums())?;
        let mut load = |wanted: Split| {
            let mut loader = Loader::new(&job, tokenizer);
            let parts = parts.iter().filter(|&&(.., to)| to == wanted);
            let segments: Vec<_> = parts
                .map(|&(dataset, split, _)| loader.load(dataset, split))
                .collect::<Result<_>>()?;
            ledger.resolve(segments.into_iter().enumerate(), Amount::UNLIMITED)
        };
        let segments = [load(Split::Train)?, load(Split::Val)?];
        if target.is_some() {
            ledger.documents.text_bytes = all.iter().fold(0, |sum, dataset| {
                dataset.manifest().documents.text_bytes.saturating_add(sum)
            });
        }
        job.write(Content { segments, ledger, vocabulary, width }, folder)
    })
}

fn describe(path: &std::path::Path) -> (String, Option<u64>, Option<String>) {
    let metadata = path.metadata().ok();
    let modified = metadata.as_ref().and_then(|metadata| metadata.modified().ok());
    (
        path.to_string_lossy().into(),
        metadata.map(|metadata| metadata.len()),
        Some(format!("{modified:?}")),
    )
}

/// The settings, with the rows, masks and tokenizer that the inputs have where none are asked for;
/// and whether those rows stay as they are.
fn inherited(asked: &Settings, inputs: &[&Dataset], tokenizer: &TokenizerInfo) -> (Settings, bool) {
    let old = |at: usize| &inputs[at].manifest().settings;
    let mut settings = Settings { tokenizer: tokenizer.name.clone(), ..asked.clone() };
    (settings.bos, settings.eos) = (FrameToken::Auto, FrameToken::Auto);
    settings.reading.loss_mask |=
        settings.format.is_tokenized() && (0..inputs.len()).any(|at| old(at).reading.loss_mask);
    let old_rows =
        old(0).seq_len.filter(|&row| (0..inputs.len()).all(|at| old(at).seq_len == Some(row)));
    let has_same_rows = old_rows.is_some()
        && settings.format.is_tokenized()
        && (asked.seq_len.is_none() || asked.seq_len == old_rows);
    let moves_documents =
        asked.shuffle.has_documents() || (asked.holds_out() && asked.split_by != SplitBy::Sequence);
    settings.seq_len = if has_same_rows { old_rows } else { asked.seq_len.filter(|&row| row > 0) };
    let are_all = |pack: Option<Pack>| {
        (0..inputs.len()).all(|at| old(at).pack.unwrap_or_default() == pack.unwrap_or_default())
    };
    settings.pack = asked.pack.or(old(0).pack.filter(|_| has_same_rows && are_all(old(0).pack)));
    // `--dtype` may be there for an input, and mean nothing to this format.
    if inputs.iter().any(|input| input.is_foreign())
        && !settings
            .format
            .dtype(asked.dtype, tokenizer.vocab_size)
            .is_ok_and(|dtype| dtype.is_some())
    {
        settings.dtype = None;
    }
    let keeps_rows =
        has_same_rows && !moves_documents && (asked.pack.is_none() || are_all(asked.pack));
    (settings, keeps_rows)
}

/// Refuses inputs that are known to have different tokenizers.
fn common_tokenizer(
    inputs: &[&Dataset],
    given: Option<&Tokenizer>,
    progress: &Progress,
) -> Result<TokenizerInfo> {
    let infos = inputs.iter().map(|input| input.tokenizer_info()).collect::<Result<Vec<_>>>()?;
    let refuse = |one: &str, other: &str| {
        Err(Error::usage(
            format!("the tokenizers differ: {one}, but {other}"),
            "ids of different tokenizers cannot be mixed; build the text again with one",
        ))
    };
    let has = |at: usize, name: &str| format!("{} has {name}", inputs[at].name());
    if let Some(at) = infos.iter().position(|info| info.fingerprint != infos[0].fingerprint) {
        return refuse(&has(0, &infos[0].name), &has(at, &infos[at].name));
    }
    if let Some(given) = given.filter(|given| given.fingerprint() != infos[0].fingerprint) {
        return refuse(&has(0, &infos[0].name), &format!("-t is {}", given.name));
    }
    // Metadata has only a name. `gpt2` and `openai-community/gpt2` are one, and a path may be any.
    let names = inputs
        .iter()
        .enumerate()
        .flat_map(|(at, input)| input.tokenizer_names().into_iter().map(move |name| (at, name)));
    let names: Vec<_> = names
        .filter(|(_, name)| {
            !name.starts_with(['.', '/'])
                && name.matches('/').count() < 2
                && !name.ends_with(".json")
        })
        .collect();
    let model = |name: &str| {
        name.split('@').next().and_then(|id| id.rsplit('/').next()).unwrap_or(name).to_lowercase()
    };
    let is_unlike_first = |(at, name): &&(usize, String)| {
        (inputs[*at].is_foreign() || inputs[names[0].0].is_foreign())
            && model(name) != model(&names[0].1)
    };
    if let Some((at, name)) = names.iter().find(is_unlike_first) {
        return refuse(&has(names[0].0, &names[0].1), &has(*at, name));
    }
    if let Some(((at, name), given)) = names
        .first()
        .zip(given)
        .filter(|((at, name), given)| inputs[*at].is_foreign() && model(name) != model(&given.name))
    {
        progress.notice(format!("{}, but is read as {}", has(*at, name), given.name));
    }

    let mut info = infos[0].clone();
    if infos.iter().any(|other| (&other.before, &other.after) != (&info.before, &info.after)) {
        progress.notice(
            "the inputs have different BOS or EOS around their documents, and each keeps its own"
                .into(),
        );
        info =
            TokenizerInfo { bos: None, eos: None, before: Vec::new(), after: Vec::new(), ..info };
    }
    Ok(info)
}
