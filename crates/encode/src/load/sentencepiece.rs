//! SentencePiece's models, of type BPE or Unigram.

use prost::Message;
use serde_json::json;

use super::Purpose;
use super::extend::misplaced;
use crate::added::AddedToken;
use crate::merge::ID_LIMIT;
use crate::model::{CharacterBpe, Model, Unigram, Unknown};
use crate::normalize::{CharMap, SentencePiece, Step, unescaped};
use crate::pipeline::{Definition, Splitter};
use crate::tokens::{Spelling, Tokens};
use crate::trie::Trie;
use crate::vocabulary::Vocabulary;
use crate::{Declared, Error};

const UNIGRAM: i32 = 1;
const BPE: i32 = 2;

const NORMAL: i32 = 1;
const UNKNOWN: i32 = 2;
const CONTROL: i32 = 3;
const USER_DEFINED: i32 = 4;
const UNUSED: i32 = 5;
const BYTE: i32 = 6;

#[derive(Message)]
struct File {
    #[prost(message, repeated, tag = 1)]
    pieces: Vec<Piece>,
    #[prost(message, optional, tag = 2)]
    trainer: Option<Trainer>,
    #[prost(message, optional, tag = 3)]
    normalizer: Option<Normalizer>,
}

#[derive(Message)]
struct Piece {
    #[prost(string, tag = 1)]
    text: String,
    #[prost(float, tag = 2)]
    score: f32,
    #[prost(int32, optional, tag = 3, default = 1)]
    kind: Option<i32>,
}

#[derive(Message)]
struct Trainer {
    #[prost(int32, optional, tag = 3, default = 1)]
    kind: Option<i32>,
    #[prost(bool, tag = 24)]
    treat_whitespace_as_suffix: bool,
    #[prost(bool, tag = 35)]
    byte_fallback: bool,
    #[prost(string, optional, tag = 46, default = "<s>")]
    bos: Option<String>,
    #[prost(string, optional, tag = 47, default = "</s>")]
    eos: Option<String>,
    #[prost(string, optional, tag = 48, default = "<pad>")]
    pad: Option<String>,
}

#[derive(Message)]
struct Normalizer {
    #[prost(bytes = "vec", tag = 2)]
    charsmap: Vec<u8>,
    #[prost(bool, optional, tag = 3, default = true)]
    add_dummy_prefix: Option<bool>,
    #[prost(bool, optional, tag = 4, default = true)]
    remove_extra_whitespaces: Option<bool>,
    #[prost(bool, optional, tag = 5, default = true)]
    escape_whitespaces: Option<bool>,
}

/// A model's parts as they are written, so that fields which we do not read are kept.
#[derive(Message)]
struct RawFile {
    #[prost(bytes = "vec", repeated, tag = 1)]
    pieces: Vec<Vec<u8>>,
    #[prost(bytes = "vec", optional, tag = 2)]
    trainer: Option<Vec<u8>>,
    #[prost(bytes = "vec", optional, tag = 3)]
    normalizer: Option<Vec<u8>>,
    #[prost(bytes = "vec", optional, tag = 5)]
    denormalizer: Option<Vec<u8>>,
}

/// Writes `tokens`, which are in order of id, into a model. A new one must follow the last piece, or
/// rename a placeholder such as `<unused0>`.
pub(super) fn with_added(file: &[u8], tokens: &[AddedToken]) -> Result<Vec<u8>, Error> {
    let (mut raw, File { pieces, .. }) =
        (RawFile::decode(file).map_err(Error::new)?, File::decode(file).map_err(Error::new)?);
    let ids: foldhash::HashMap<_, _> = pieces.iter().map(|piece| &piece.text).zip(0..).collect();
    for token in tokens {
        let (at, own_id) = (token.id as usize, ids.get(&token.content));
        let is_placeholder =
            |piece: &Piece| [CONTROL, USER_DEFINED, UNUSED].contains(&piece.kind());
        let fits = match own_id {
            Some(&id) => id == token.id,
            None => at == raw.pieces.len() || pieces.get(at).is_some_and(is_placeholder),
        };
        if !fits {
            return Err(misplaced(token));
        }
        // A single character has no other spelling, so its piece must still match text.
        let stays_text = !token.special || token.content.chars().count() == 1;
        if own_id.is_some() && stays_text {
            continue;
        }
        let kind = Some(if token.special { CONTROL } else { USER_DEFINED });
        let piece = Piece { text: token.content.clone(), score: 0.0, kind }.encode_to_vec();
        raw.pieces.splice(at..raw.pieces.len().min(at + 1), [piece]);
    }
    Ok(raw.encode_to_vec())
}

fn lacking(what: &str) -> Error {
    Error::new(format!("it uses {what}, which tokmill does not support"))
}

/// SentencePiece has no reference in Rust, so `Purpose::Oracle` gives our own model, with no cuts and no cache.
pub(super) fn read(file: &[u8], purpose: Purpose) -> Result<(Definition, Declared), Error> {
    let File { pieces, trainer, normalizer } = File::decode(file).map_err(Error::new)?;
    // They follow the pieces, and a file that is cut between two pieces parses well.
    let (trainer, normalizer) =
        trainer.zip(normalizer).ok_or_else(|| Error::new("it is cut short"))?;
    if trainer.treat_whitespace_as_suffix {
        return Err(lacking("treat_whitespace_as_suffix"));
    }
    if !normalizer.escape_whitespaces() {
        return Err(lacking("escape_whitespaces=false"));
    }
    let is_broken = |piece: &Piece| piece.text.is_empty() || !piece.score.is_finite();
    if pieces.len() >= ID_LIMIT as usize || pieces.iter().any(is_broken) {
        return Err(Error::new("it has millions of pieces, or one that is empty or has no score"));
    }
    let pieces = Pieces(pieces);
    let unknown_id = pieces.of(UNKNOWN).next().ok_or_else(|| Error::new("it has no <unk>"))?.0;
    let unknown = match trainer.byte_fallback {
        true => Unknown::Bytes(pieces.byte_ids()?),
        false => Unknown::Id { id: unknown_id, is_fused: true },
    };
    if pieces.find(NORMAL, "▁").or(pieces.find(USER_DEFINED, "▁")).is_none() {
        return Err(lacking("no piece for a space"));
    }

    let special = pieces.of(CONTROL).chain(pieces.of(UNKNOWN));
    let mut added: Vec<_> =
        special.map(|(id, piece)| AddedToken::special(id, piece.text.clone())).collect();
    let (model, splitter) = match trainer.kind() {
        UNIGRAM => (Model::NarrowUnigram(pieces.unigram(unknown_id, unknown)), Splitter::Whole),
        BPE => {
            added.extend(pieces.looked_for(USER_DEFINED).map(|(content, id)| AddedToken {
                id,
                content,
                normalized: true,
                ..AddedToken::default()
            }));
            let model = pieces.bpe(unknown)?;
            let cuts = (purpose == Purpose::Speed).then(|| Splitter::Cuts(model.cuts().into()));
            (Model::Characters(model), cuts.unwrap_or(Splitter::Whole))
        }
        _ => return Err(lacking("a model type other than BPE and Unigram")),
    };
    let [bos, eos, pad] =
        [trainer.bos(), trainer.eos(), trainer.pad()].map(|text| pieces.find(CONTROL, text));
    let tokens = pieces.tokens(normalizer.add_dummy_prefix());
    let normalizer = vec![Step::SentencePiece(pieces.normalizer(&normalizer)?)];
    let definition = Definition { normalizer, spacing: Vec::new(), splitter, model, tokens, added };
    Ok((definition, Declared { bos, eos, pad }))
}

struct Pieces(Vec<Piece>);

impl Pieces {
    fn of(&self, kind: i32) -> impl Iterator<Item = (u32, &Piece)> {
        (0..).zip(&self.0).filter(move |(_, piece)| piece.kind() == kind)
    }

    fn find(&self, kind: i32, text: &str) -> Option<u32> {
        self.of(kind).find(|(_, piece)| piece.text == text).map(|(id, _)| id)
    }

    fn looked_for(&self, kind: i32) -> impl Iterator<Item = (String, u32)> {
        self.of(kind).filter_map(|(id, piece)| Some((unescaped(&piece.text)?, id)))
    }

    fn byte_ids(&self) -> Result<Box<[u32; 256]>, Error> {
        let ids: Option<Vec<_>> =
            (0..256).map(|byte| self.find(BYTE, &format!("<0x{byte:02X}>"))).collect();
        let ids = ids.and_then(|ids| ids.try_into().ok());
        ids.ok_or_else(|| Error::new("it falls back on bytes, but lacks a piece for some"))
    }

    fn unigram(&self, unknown_id: u32, unknown: Unknown) -> Unigram<f32> {
        let score = |piece: &Piece| match piece.kind() {
            USER_DEFINED => (0.1 * (piece.text.len() - 1) as f64) as f32,
            _ => piece.score,
        };
        let lowest = self.of(NORMAL).map(|(_, piece)| piece.score).fold(f32::MAX, f32::min);
        let tokens =
            Trie::new(self.looked_for(NORMAL).chain(self.looked_for(USER_DEFINED)).collect());
        Unigram::new(tokens, self.0.iter().map(score).collect(), lowest, unknown_id, unknown)
    }

    fn bpe(&self, unknown: Unknown) -> Result<CharacterBpe, Error> {
        if self.of(UNUSED).next().is_some() {
            return Err(lacking("unused pieces in BPE"));
        }
        // A character that is user-defined merges with nothing, so a piece with it never arises.
        let frozen: Vec<char> =
            self.looked_for(USER_DEFINED).filter_map(|(text, _)| text.parse().ok()).collect();
        let mut tokens = Vocabulary::default();
        for (text, id) in self.looked_for(NORMAL).filter(|(text, _)| !text.contains(&frozen[..])) {
            tokens.set(id, text.as_bytes());
        }
        let mut scores: Vec<_> = self.0.iter().map(|piece| piece.score).collect();
        scores.sort_unstable_by(f32::total_cmp);
        let rank = |piece: &Piece| {
            scores.len() - scores.partition_point(|score| score.total_cmp(&piece.score).is_le())
        };
        let ranks: Vec<_> = self.0.iter().map(|piece| rank(piece) as u32).collect();
        CharacterBpe::from_ranks(&tokens, &ranks, unknown)
            .ok_or_else(|| lacking("pieces made of characters that are no pieces themselves"))
    }

    fn normalizer(&self, spec: &Normalizer) -> Result<SentencePiece, Error> {
        let parse = || {
            CharMap::parse(&spec.charsmap)
                .ok_or_else(|| Error::new("its normalization rules are damaged"))
        };
        Ok(SentencePiece {
            map: (!spec.charsmap.is_empty()).then(parse).transpose()?,
            protected: Trie::new(
                self.of(USER_DEFINED).map(|(id, piece)| (&piece.text, id)).collect(),
            ),
            adds_prefix: spec.add_dummy_prefix(),
            removes_extra_spaces: spec.remove_extra_whitespaces(),
        })
    }

    fn tokens(&self, has_prefix: bool) -> Tokens {
        let mut vocabulary = Vocabulary::default();
        self.0.iter().zip(0..).for_each(|(piece, id)| vocabulary.set(id, piece.text.as_bytes()));
        let decoder = json!({"type": "Sequence", "decoders": [
            {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
            {"type": "ByteFallback"},
            {"type": "Fuse"},
            {"type": "Strip", "content": " ", "start": u8::from(has_prefix), "stop": 0},
        ]});
        let decoder =
            serde_json::from_str(&decoder.to_string()).expect("these are the library's decoders");
        Tokens::new(vocabulary, Spelling::Written(decoder), &[])
    }
}
