//! The `tokenizers` crate, for whatever the fast path does not cover.

use std::ops::Range;

use tokenizers::models::bpe::BPE;
use tokenizers::{
    DecoderWrapper, ModelWrapper, NormalizedString, Normalizer, NormalizerWrapper,
    PostProcessorWrapper, PreTokenizerWrapper, TokenizerImpl,
};

use crate::{Error, SpecialText, Width};

/// With the model's type given, the library parses it without first making two copies of its JSON.
type BpeTokenizer = TokenizerImpl<
    BPE,
    NormalizerWrapper,
    PreTokenizerWrapper,
    PostProcessorWrapper,
    DecoderWrapper,
>;

/// Loads a tokenizer.json with its template and dropout switched off.
///
/// The file must have no padding or truncation. `replace_model` runs once the added tokens have
/// their ids.
pub(crate) fn load(
    json: &str,
    is_bpe: bool,
    special_text: SpecialText,
    replace_model: impl FnOnce(&mut tokenizers::Tokenizer) -> Result<(), Error>,
) -> Result<tokenizers::Tokenizer, Error> {
    let mut tokenizer: tokenizers::Tokenizer = match is_bpe {
        true => guarded(|| json.parse::<BpeTokenizer>())?.into(),
        false => guarded(|| json.parse())?,
    };
    replace_model(&mut tokenizer)?;
    // We add the frame ourselves, and it would trim the spaces off offsets.
    tokenizer.with_post_processor(None::<PostProcessorWrapper>);
    tokenizer.set_encode_special_tokens(special_text == SpecialText::Text);
    if let ModelWrapper::BPE(model) = tokenizer.get_model()
        && model.dropout.is_some()
    {
        let mut model = model.clone();
        model.dropout = None;
        tokenizer.with_model(model);
    }
    check_added(&tokenizer).map(|()| tokenizer)
}

/// The crate can loop for ever on an empty added token, and picks among equal ones at random.
fn check_added(tokenizer: &tokenizers::Tokenizer) -> Result<(), Error> {
    let added: std::collections::BTreeMap<_, _> =
        tokenizer.get_added_tokens_decoder().into_iter().collect();
    let mut seen = foldhash::HashSet::default();
    for token in added.values().filter(|token| token.normalized) {
        let mut text = NormalizedString::from(&*token.content);
        guarded(|| tokenizer.get_normalizer().map_or(Ok(()), |steps| steps.normalize(&mut text)))?;
        if text.is_empty() || !seen.insert(text.get().to_owned()) {
            return Err(Error::new(format!(
                "its normalizer makes the added token {:?} empty, or the same as another",
                token.content
            )));
        }
    }
    Ok(())
}

pub(crate) fn encode(
    tokenizer: &tokenizers::Tokenizer,
    text: &str,
    width: Width,
    out: &mut Vec<u8>,
) -> Result<(), Error> {
    let encoding = guarded(|| tokenizer.encode_fast(text, false))?;
    encoding.get_ids().iter().for_each(|&id| width.push(id, out));
    Ok(())
}

pub(crate) fn spans(
    tokenizer: &tokenizers::Tokenizer,
    text: &str,
) -> Result<Vec<Range<usize>>, Error> {
    let encoding = guarded(|| tokenizer.encode(text, false))?;
    Ok(encoding.get_offsets().iter().map(|&(start, end)| start..end).collect())
}

/// The crate panics on some files and texts, where we owe the user an error.
pub(crate) fn guarded<T>(call: impl FnOnce() -> tokenizers::Result<T>) -> Result<T, Error> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(call))
        .map_err(|_| Error::new("the tokenizers library gave up on it"))?
        .map_err(Error::new)
}
