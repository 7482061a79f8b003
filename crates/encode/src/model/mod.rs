//! The ways in which a pre-token becomes ids.

mod bytes;
mod characters;
mod encoded;
mod unigram;
mod word_piece;

pub(crate) use bytes::ByteBpe;
pub(crate) use characters::CharacterBpe;
pub(crate) use encoded::Encoded;
pub(crate) use unigram::Unigram;
pub(crate) use word_piece::WordPiece;

use crate::Width;
use crate::cpu::Cpu;
use crate::merge::Queue;
use crate::normalize::ESCAPED_SPACE;

pub(crate) enum Model {
    Bytes(ByteBpe),
    /// The same by tiktoken's own code, as an oracle.
    Tiktoken(rustc_hash::FxHashMap<Vec<u8>, u32>),
    Characters(CharacterBpe),
    WordPiece(WordPiece),
    /// The `tokenizers` library adds scores in 64 bits.
    Unigram(Unigram<f64>),
    /// The same, where whitespace only divides words, and each word gets a leading space.
    UnigramOfWords(Unigram<f64>),
    /// SentencePiece adds them in 32 bits.
    NarrowUnigram(Unigram<f32>),
}

/// What a character with no token becomes.
pub(crate) enum Unknown {
    Bytes(Box<[u32; 256]>),
    /// With `is_fused`, one id stands for a whole run of them.
    Id {
        id: u32,
        is_fused: bool,
    },
}

impl Unknown {
    fn emit(&self, character: &[u8], follows_unknown: bool, mut emit: impl FnMut(u32)) {
        match self {
            Self::Bytes(ids) => {
                character.iter().for_each(|&byte| emit(ids[usize::from(byte)]));
            }
            Self::Id { is_fused: true, .. } if follows_unknown => {}
            Self::Id { id, .. } => emit(*id),
        }
    }
}

/// What the models reuse from one pre-token to the next.
#[derive(Default)]
pub(crate) struct Workspace {
    queue: Queue,
    ids: Vec<u32>,
    word: String,
    wide: unigram::Lattice<f64>,
    narrow: unigram::Lattice<f32>,
}

impl Model {
    pub fn unknown(&self) -> Option<&Unknown> {
        match self {
            Self::Characters(model) => Some(&model.unknown),
            Self::NarrowUnigram(model) => Some(&model.unknown),
            _ => None,
        }
    }

    /// Appends the ids of each pre-token.
    pub fn encode(
        &self,
        cpu: Cpu,
        pretokens: &mut dyn Iterator<Item = &str>,
        workspace: &mut Workspace,
        width: Width,
        out: &mut Encoded,
    ) {
        match self {
            Self::Bytes(model) => model.encode(cpu, pretokens, workspace, width, out),
            Self::Characters(model) => model.encode(cpu, pretokens, workspace, width, out),
            _ => pretokens.for_each(|pretoken| {
                self.encode_one(pretoken, workspace, width, &mut out.bytes);
                out.end_pretoken();
            }),
        }
    }

    fn encode_one(
        &self,
        pretoken: &str,
        workspace: &mut Workspace,
        width: Width,
        out: &mut Vec<u8>,
    ) {
        let Workspace { word, wide, narrow, .. } = workspace;
        match self {
            Self::Bytes(_) | Self::Characters(_) => unreachable!("these take many at a time"),
            Self::Tiktoken(ids) => match ids.get(pretoken.as_bytes()) {
                Some(&id) => width.push(id, out),
                None => {
                    let parts = tiktoken_rs::byte_pair_split(pretoken.as_bytes(), ids);
                    parts.into_iter().for_each(|part| width.push(ids[part], out));
                }
            },
            Self::WordPiece(model) => model.encode(pretoken, width, out),
            Self::Unigram(model) => model.encode(pretoken, wide, width, out),
            Self::NarrowUnigram(model) => model.encode(pretoken, narrow, width, out),
            Self::UnigramOfWords(model) => {
                for whole in pretoken.split_whitespace() {
                    let whole = whole.strip_prefix(ESCAPED_SPACE).unwrap_or(whole);
                    for part in whole.split('▁') {
                        word.clear();
                        word.extend([" ", part]);
                        model.encode(word, wide, width, out);
                    }
                }
            }
        }
    }
}
