//! The models that the fast path covers.

use foldhash::{HashMap, HashSet};

use super::Declined::{self, Broken, NotCovered};
use super::ModelFields;
use super::hidden::Hidden;
use super::lists::{MergeText, Text, Vocab};
use super::seams::{Seams, join_tokens};
use super::steps::Division;
use crate::added::AddedToken;
use crate::merge::{ID_LIMIT, Merge, NO_MERGE};
use crate::model::{ByteBpe, CharacterBpe, Model, Unigram, Unknown, WordPiece};
use crate::normalize::{ESCAPED_SPACE, unescaped};
use crate::pipeline::Splitter;
use crate::split::Cuts;
use crate::trie::Trie;
use crate::vocabulary::{Vocabulary, read_spelled_byte};

pub(super) type Ids<'a> = HashMap<&'a str, u32>;
type Read = Result<(Model, Splitter, Vocabulary), Declined>;

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Bpe,
    WordPiece,
    Unigram,
}

impl Kind {
    /// Older files do not name it.
    pub fn of(model: &ModelFields) -> Result<Self, Declined> {
        match model.kind.as_deref() {
            None | Some("BPE") if model.merges.is_some() => Ok(Self::Bpe),
            None | Some("WordPiece") if model.max_input_chars_per_word.is_some() => {
                Ok(Self::WordPiece)
            }
            None | Some("Unigram") if matches!(model.vocab, Vocab::Scores(_)) => Ok(Self::Unigram),
            _ => Err(NotCovered("its model is not BPE, WordPiece or Unigram")),
        }
    }
}

pub(super) fn read(
    kind: Kind,
    model: &ModelFields,
    division: Division,
    added: &[AddedToken],
    hidden: &Hidden,
) -> Read {
    use Division::{Bert, Bytes, Nowhere, Spaces, Words};
    let ids = || {
        let Vocab::Ids(entries) = &model.vocab else {
            return Err(Broken("its tokens have scores, and no ids".into()));
        };
        let ids: Ids = entries.iter().map(|(Text(token), id)| (&**token, *id)).collect();
        check_added(added, ids.len(), &ids).map(|()| ids)
    };
    let affixes = [&model.continuing_subword_prefix, &model.end_of_word_suffix];
    match (kind, division) {
        (Kind::Bpe, _) if affixes.into_iter().flatten().any(|affix| !affix.is_empty()) => {
            Err(NotCovered("its tokens mark the start or end of a word"))
        }
        (Kind::Bpe, Bytes(splitter)) => {
            let (model, vocabulary) = byte_bpe(model, &ids()?, added, hidden)?;
            Ok((Model::Bytes(model), splitter, vocabulary))
        }
        (Kind::Bpe, division @ (Spaces | Nowhere)) => {
            character_bpe(model, &ids()?, division, hidden)
        }
        (Kind::WordPiece, Bert) => word_piece(model, &ids()?, hidden),
        (Kind::Unigram, division @ (Words | Spaces | Nowhere)) => {
            unigram(model, division, added, hidden)
        }
        _ => Err(NotCovered("it splits text in a way that is unusual for its model")),
    }
}

/// The reference ignores the ids of added tokens and numbers them itself, so the two must agree.
fn check_added(added: &[AddedToken], model_size: usize, ids: &Ids) -> Result<(), Declined> {
    if ids.is_empty() {
        return Err(NotCovered("its model has no tokens"));
    }
    let (mut new_ids, mut seen) = (model_size as u32.., HashSet::default());
    for token in added {
        let id = ids.get(token.content.as_str()).copied().or_else(|| new_ids.next());
        if id != Some(token.id) || token.content.is_empty() || !seen.insert(&token.content) {
            return Err(NotCovered("its added tokens are not numbered in order"));
        }
        if token.single_word {
            return Err(NotCovered("it has an added token that matches whole words only"));
        }
    }
    Ok(())
}

/// With the bytes that `read` appends for each token.
fn vocabulary(
    ids: &Ids,
    mut read: impl FnMut(u32, &str, &mut Vec<u8>) -> Result<(), Declined>,
) -> Result<Vocabulary, Declined> {
    let (mut vocabulary, mut bytes) = (Vocabulary::default(), Vec::new());
    // In order of id, which spares every later pass its cache misses.
    let mut entries = Vec::from_iter(ids.iter().map(|(&written, &id)| (id, written)));
    entries.sort_unstable_by_key(|&(id, _)| id);
    for (id, written) in entries {
        if id >= ID_LIMIT || !vocabulary.bytes(id).is_empty() || written.is_empty() {
            return Err(NotCovered("its ids are very large or repeated, or a token is empty"));
        }
        bytes.clear();
        read(id, written, &mut bytes)?;
        vocabulary.set(id, &bytes);
    }
    Ok(vocabulary)
}

fn as_written(ids: &Ids) -> Result<Vocabulary, Declined> {
    vocabulary(ids, |_, written, bytes| {
        bytes.extend(written.as_bytes());
        Ok(())
    })
}

fn byte_bpe(
    model: &ModelFields,
    ids: &Ids,
    added: &[AddedToken],
    hidden: &Hidden,
) -> Result<(ByteBpe, Vocabulary), Declined> {
    let hidden_ids = ids_of(hidden, ids);
    let tokens = vocabulary(ids, |id, written, bytes| {
        if hidden_ids.contains(&id) {
            return Ok(());
        }
        bytes.extend(written.chars().map_while(read_spelled_byte));
        if bytes.len() != written.chars().count() {
            bytes.clear();
            if !added.iter().any(|token| token.id == id) {
                return Err(NotCovered("it has tokens that are not made of bytes"));
            }
        }
        Ok(())
    })?;
    let has_stand_ins = model.unk_token.is_some() || model.byte_fallback == Some(true);
    if has_stand_ins && !tokens.missing_bytes().is_empty() {
        return Err(NotCovered("it has stand-ins for the bytes that its vocabulary lacks"));
    }
    let bpe = match model.ignore_merges {
        Some(true) => ignoring_merges(model, ids, &tokens, hidden)?,
        _ => ByteBpe::from_merges(&tokens, merges(model, ids, hidden)?.iter().copied()),
    };
    Ok((bpe, tokens))
}

/// Builds a model that has `ignore_merges`. Most were converted from tiktoken's ranks, so the merges
/// are derived from the ids, and checked against the listed ones.
fn ignoring_merges(
    model: &ModelFields,
    ids: &Ids,
    tokens: &Vocabulary,
    hidden: &Hidden,
) -> Result<ByteBpe, Declined> {
    let listed = listed(model)?;
    let ((ranked, used), (seams, are_sound)) = join(
        || ByteBpe::derived(tokens, |_| true),
        || join(|| Seams::of(listed, tokens), || join_tokens(listed, ids)),
    );
    let Some(seams) = seams.filter(|_| are_sound) else {
        return Ok(ByteBpe::preferring_whole(tokens, &merges(model, ids, hidden)?));
    };
    if used.into_iter().zip(0..).all(|(left, id)| left == 0 || seams.has(id, left)) {
        return Ok(ranked);
    }
    Ok(ByteBpe::derived(tokens, |merge| seams.has(merge.merged, tokens.bytes(merge.left).len())).0)
}

fn character_bpe(model: &ModelFields, ids: &Ids, division: Division, hidden: &Hidden) -> Read {
    let id = |token: &str| ids.get(token).copied();
    // An ASCII character that is a token never falls back on its byte.
    let byte_id =
        |byte: u8| id(&format!("<0x{byte:02X}>")).or_else(|| id(str::from_utf8(&[byte]).ok()?));
    let unknown = match model.byte_fallback {
        Some(true) => (0..=255)
            .map(byte_id)
            .collect::<Option<Vec<_>>>()
            .and_then(|ids| ids.try_into().ok())
            .map(Unknown::Bytes),
        _ => model
            .unk_token
            .as_deref()
            .and_then(id)
            .map(|id| Unknown::Id { id, is_fused: model.fuse_unk == Some(true) }),
    };
    let unknown =
        unknown.filter(|_| id(ESCAPED_SPACE).is_some() && model.ignore_merges != Some(true));
    let unknown =
        unknown.ok_or(NotCovered("it lacks tokens for some characters, or ignores its merges"))?;
    let (written, merges) = (as_written(ids)?, merges(model, ids, hidden)?);
    let stands_in = |id| {
        let token = written.bytes(id);
        matches!(token, [b'<', b'0', b'x', _, _, b'>'])
            || model.unk_token.as_ref().is_some_and(|unknown| unknown.as_bytes() == token)
    };
    if merges.iter().any(|merge| stands_in(merge.left) || stands_in(merge.right)) {
        return Err(NotCovered("it merges the stand-ins for unknown characters"));
    }
    let looked_for = vocabulary(ids, |_, written, bytes| {
        bytes.extend(unescaped(written).unwrap_or_default().as_bytes());
        Ok(())
    })?;
    let bpe = CharacterBpe::from_merges(&looked_for, &merges, unknown);
    let cuts = if matches!(division, Division::Spaces) {
        bpe.cuts().and_before_spaces()
    } else {
        bpe.cuts()
    };
    Ok((Model::Characters(bpe), Splitter::Cuts(cuts.into()), written))
}

fn word_piece(model: &ModelFields, ids: &Ids, hidden: &Hidden) -> Read {
    let unknown = model.unk_token.as_deref().and_then(|token| ids.get(token));
    let (Some(&unknown), Some(prefix), Some(max_chars)) =
        (unknown, &model.continuing_subword_prefix, model.max_input_chars_per_word)
    else {
        return Err(NotCovered("it has no token for unknown words"));
    };
    let written = as_written(ids)?;
    let hidden_ids = ids_of(hidden, ids);
    let visible = written.tokens().filter(|(id, _)| !hidden_ids.contains(id));
    let tokens = Trie::new(visible.map(|(id, bytes)| (bytes, id)).collect());
    // A space goes with the word after it, which saves a look-up.
    let divides = |byte: u8| byte.is_ascii_punctuation() || byte == b' ';
    let cuts = Cuts::between(|before, after| before != b' ' && (divides(before) || divides(after)));
    let model = Model::WordPiece(WordPiece::new(tokens, prefix, unknown, max_chars));
    Ok((model, Splitter::Cuts(cuts.into()), written))
}

fn unigram(model: &ModelFields, division: Division, added: &[AddedToken], hidden: &Hidden) -> Read {
    let Vocab::Scores(pieces) = &model.vocab else { unreachable!("that is what makes it Unigram") };
    let scores: Vec<_> = pieces.iter().map(|(_, score)| score.0).collect();
    let ids: Ids = pieces.iter().zip(0..).map(|((Text(text), _), id)| (&**text, id)).collect();
    check_added(added, pieces.len(), &ids)?;
    let lowest = scores.iter().copied().fold(f64::INFINITY, f64::min);
    // Otherwise the reference can make a token of a run of unknown characters.
    let id = model.unk_id.filter(|&id| {
        (id as usize) < pieces.len() && lowest <= 0.0 && model.byte_fallback != Some(true)
    });
    let id = id.ok_or(NotCovered("it has no plain token for unknown characters"))?;
    let mut written = as_written(&ids)?;
    for ((Text(text), _), id) in pieces.iter().zip(0..) {
        if written.bytes(id).is_empty() {
            written.set(id, text.as_bytes());
        }
    }
    let visible = pieces.iter().zip(0..).filter(|((Text(text), _), _)| !hidden.has(text));
    let looked_for = visible.filter_map(|((Text(text), _), id)| Some((unescaped(text)?, id)));
    let unigram = Unigram::new(
        Trie::new(looked_for.collect()),
        scores,
        lowest,
        id,
        Unknown::Id { id, is_fused: true },
    );
    let words = Splitter::Cuts(Cuts::between(|_, after| after == b' ').into());
    Ok(match division {
        Division::Words => (Model::UnigramOfWords(unigram), words, written),
        Division::Spaces => (Model::Unigram(unigram), words, written),
        _ => (Model::Unigram(unigram), Splitter::Whole, written),
    })
}

fn listed<'a>(model: &'a ModelFields) -> Result<&'a [MergeText<'a>], Declined> {
    let listed = model.merges.as_deref().unwrap_or_default();
    (listed.len() < NO_MERGE as usize)
        .then_some(listed)
        .ok_or(NotCovered("it has millions of merges"))
}

fn ids_of(hidden: &Hidden, ids: &Ids) -> HashSet<u32> {
    hidden.texts().filter_map(|text| ids.get(text).copied()).collect()
}

fn merges(model: &ModelFields, ids: &Ids, hidden: &Hidden) -> Result<Vec<Merge>, Declined> {
    let listed = listed(model)?;
    let (first, second) = listed.split_at(listed.len() / 2);
    let (first, second) = join(|| look_up(first, ids), || look_up(second, ids));
    let (mut merges, hidden_ids) = ([first?, second?].concat(), ids_of(hidden, ids));
    merges.retain(|merge| {
        ![merge.left, merge.right, merge.merged].iter().any(|id| hidden_ids.contains(id))
    });
    Ok(merges)
}

/// On two threads, for most of the time that a large file takes to load.
fn join<A, B: Send>(first: impl FnOnce() -> A, second: impl Fn() -> B + Sync) -> (A, B) {
    std::thread::scope(|scope| {
        let helper = std::thread::Builder::new().spawn_scoped(scope, &second);
        let first = first();
        (first, helper.ok().and_then(|helper| helper.join().ok()).unwrap_or_else(&second))
    })
}

fn look_up(listed: &[MergeText], ids: &Ids) -> Result<Vec<Merge>, Declined> {
    let mut joined = String::new();
    let merge = |(left, right): (&str, &str)| {
        joined.clear();
        joined.extend([left, right]);
        match [left, right, &joined].map(|token| ids.get(token).copied()) {
            [Some(left), Some(right), Some(merged)] => Ok(Merge { left, right, merged }),
            _ => Err(Broken(format!(
                "the merge of {left:?} and {right:?} needs a token that is not in its vocabulary"
            ))),
        }
    };
    listed.iter().filter_map(MergeText::halves).map(merge).collect()
}
