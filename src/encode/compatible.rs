//! Refuses tokenized inputs that cannot stand in one dataset.

use crate::base::progress::Progress;
use crate::job::Settings;
use crate::job::manifest::TokenizerInfo;
use crate::{Dataset, Error, Result, Tokenizer};

/// Refuses inputs that are known to have different tokenizers.
pub(crate) fn common_tokenizer(
    inputs: &[&Dataset],
    given: Option<&Tokenizer>,
    progress: &Progress,
) -> Result<TokenizerInfo> {
    let infos = inputs.iter().map(|input| input.tokenizer_info()).collect::<Result<Vec<_>>>()?;
    let refuse = |one: &str, other: &str| {
        Err(Error::usage(
            format!("the tokenizers differ: {one}, but {other}"),
            "ids of different tokenizers cannot be mixed; name the right one, or give a dataset another with convert --retokenize",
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
        // A file may well be a copy of the tokenizer that is named, but another name is a mistake.
        if Tokenizer::is_built_in(&given.name)
            || given.info_with_frame(&[], &[], None).revision.is_some()
        {
            return Err(Error::usage(
                format!("{}, but -t is {}", has(*at, name), given.name),
                format!(
                    "pass -t {name}; if both have one vocabulary, give -t the path of its file"
                ),
            ));
        }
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

/// On which sides the documents of an input have a separator.
pub(crate) struct Framing {
    pub name: String,
    pub has_before: bool,
    pub has_after: bool,
}

impl Framing {
    pub fn of(dataset: &Dataset) -> Self {
        let info = dataset.manifest().tokenizer.as_ref();
        Self {
            name: dataset.name(),
            has_before: info.is_some_and(|info| !info.before.is_empty()),
            has_after: info.is_some_and(|info| !info.after.is_empty()),
        }
    }
}

/// Refuses inputs whose documents would meet with no separator between them.
pub(crate) fn check_framings(
    inputs: impl Iterator<Item = Framing>,
    settings: &Settings,
) -> Result<()> {
    let inputs = Vec::from_iter(inputs.filter(|_| settings.format.is_tokenized()));
    let opened = inputs.iter().find(|input| input.has_before && !input.has_after);
    let closed = inputs.iter().find(|input| !input.has_before && input.has_after);
    let Some((Framing { name: opened, .. }, Framing { name: closed, .. })) = opened.zip(closed)
    else {
        return Ok(());
    };
    Err(Error::usage(
        format!(
            "{opened} has a separator before each document and {closed} has one after, so \
             documents would run into each other"
        ),
        "give all the same --bos and --eos; tokmill convert -f jsonl gives a dataset's text back",
    ))
}
