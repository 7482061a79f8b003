//! What `convert` takes over from its inputs.

use crate::job::manifest::TokenizerInfo;
use crate::job::{Dedup, FrameToken, Pack, Settings, SpecialText, SplitBy, TrainOn};
use crate::{Dataset, Result};

/// The settings, with what all inputs agree on about their frames and their special tokens. A token's
/// text is not taken over, since it belongs to the inputs' tokenizer.
pub(crate) fn with_inherited_framing(asked: &Settings, inputs: &[&Dataset]) -> Settings {
    let (mut settings, all) =
        (asked.clone(), inputs.iter().map(|input| &input.manifest().settings));
    let shared = |end: fn(&Settings) -> &FrameToken| {
        let mut choices = [FrameToken::None, FrameToken::Declared].into_iter();
        let found = choices.find(|choice| all.clone().all(|old| end(old) == choice));
        found.filter(|_| *end(asked) == FrameToken::Auto).unwrap_or_else(|| end(asked).clone())
    };
    (settings.bos, settings.eos) = (shared(|old| &old.bos), shared(|old| &old.eos));
    if all.clone().all(|old| old.special_text == SpecialText::Token) {
        settings.special_text = SpecialText::Token;
    }
    settings
}

/// The settings, with the rows, masks and tokenizer that the inputs have where none are asked for;
/// and whether those rows stay as they are.
pub(crate) fn inherited(
    asked: &Settings,
    inputs: &[&Dataset],
    tokenizer: &TokenizerInfo,
) -> Result<(Settings, bool)> {
    let old = |at: usize| &inputs[at].manifest().settings;
    let old_rows =
        old(0).seq_len.filter(|&row| (0..inputs.len()).all(|at| old(at).seq_len == Some(row)));
    let asked = &mut asked.clone();
    asked.reading.loss_mask |= asked.format.is_tokenized()
        && asked.reading.train_on != TrainOn::All
        && (0..inputs.len()).any(|at| old(at).has_mask());
    asked.fit_rows(inputs.iter().all(|input| input.manifest().has_only_conversations()))?;
    // A trainer gets the rows that it needs, and no others.
    let old_rows = old_rows.filter(|_| asked.trainer.is_none() || asked.seq_len.is_some());
    let mut settings = Settings {
        tokenizer: tokenizer.name.clone(),
        pattern: tokenizer.pattern.clone(),
        ..asked.clone()
    };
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
    let keeps_rows = has_same_rows
        && !moves_documents
        && asked.retokenize.is_none()
        && asked.dedup == Dedup::None
        && (asked.pack.is_none() || are_all(asked.pack));
    Ok((settings, keeps_rows))
}
