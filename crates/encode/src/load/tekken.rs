//! Mistral's tekken.json: ranks and their pattern. Special tokens come first, and shift all ranks.

use serde::Deserialize;

use super::json::Text;
use super::{Purpose, ranks};
use crate::added::AddedToken;
use crate::merge::ID_LIMIT;
use crate::model::ByteBpe;
use crate::pipeline::Definition;
use crate::vocabulary::Vocabulary;
use crate::{Declared, Error};

/// Those of a file that lists none.
const FIRST_SPECIAL_TOKENS: &str = "<unk> <s> </s> [INST] [/INST] [AVAILABLE_TOOLS] \
    [/AVAILABLE_TOOLS] [TOOL_RESULTS] [/TOOL_RESULTS] [TOOL_CALLS] [IMG] <pad> [IMG_BREAK] [IMG_END] \
    [PREFIX] [MIDDLE] [SUFFIX] [SYSTEM_PROMPT] [/SYSTEM_PROMPT] [TOOL_CONTENT]";

#[derive(Deserialize)]
struct File<'a> {
    config: Config,
    #[serde(borrow)]
    vocab: Vec<Token<'a>>,
    special_tokens: Option<Vec<Special>>,
}

#[derive(Deserialize)]
struct Config {
    pattern: String,
    default_vocab_size: u32,
    default_num_special_tokens: u32,
}

#[derive(Deserialize)]
struct Token<'a> {
    rank: u32,
    #[serde(borrow)]
    token_bytes: Text<'a>,
}

#[derive(Deserialize)]
struct Special {
    token_str: String,
}

pub(super) fn read(file: &str, purpose: Purpose) -> Result<(Definition, Declared), Error> {
    let File { config, vocab, special_tokens } = serde_json::from_str(file).map_err(Error::new)?;
    let (size, first_id) = (config.default_vocab_size, config.default_num_special_tokens);
    let mut names: Vec<String> = match special_tokens {
        Some(listed) => listed.into_iter().map(|token| token.token_str).collect(),
        None => FIRST_SPECIAL_TOKENS.split(' ').map(Into::into).collect(),
    };
    let used = size.checked_sub(first_id).and_then(|count| vocab.get(..count as usize));
    let used = used.filter(|_| size <= ID_LIMIT && names.len() <= first_id as usize);
    let used = used.ok_or_else(|| Error::new("the sizes in its config do not fit its tokens"))?;

    let (mut vocabulary, mut bytes) = (Vocabulary::default(), Vec::new());
    for (token, rank) in used.iter().zip(0..) {
        if token.rank != rank || !ranks::decode(&token.token_bytes.0, &mut bytes) {
            return Err(Error::new(format!("token {rank} is out of order, or is not Base64")));
        }
        vocabulary.set(first_id + rank, &bytes);
    }
    ranks::check(&vocabulary)?;
    names.extend((names.len()..first_id as usize).map(|id| format!("<SPECIAL_{id}>")));
    let id_of = |name| names.iter().position(|known| known == name).map(|id| id as u32);
    let declared = Declared { bos: id_of("<s>"), eos: id_of("</s>"), pad: id_of("<pad>") };
    let named = names.into_iter().zip(0..).filter(|(name, _)| !name.is_empty());
    let special = named.map(|(name, id)| AddedToken::special(id, name)).collect();
    Ok((
        ranks::define(vocabulary, &config.pattern, special, purpose, ByteBpe::from_ranks)?,
        declared,
    ))
}
