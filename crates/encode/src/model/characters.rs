//! SentencePiece's kind of BPE, which starts from characters.

use super::{Encoded, Unknown, Workspace};
use crate::Width;
use crate::cpu::Cpu;
use crate::merge::{Merge, Merges};
use crate::split::Cuts;
use crate::vocabulary::Vocabulary;

/// From so many symbols on, a run is cut where nothing can merge.
const LONG_RUN: usize = 48;

pub(crate) struct CharacterBpe {
    /// By code point, the character's id plus one; or zero.
    ids: Vec<u32>,
    merges: Merges,
    pub(super) unknown: Unknown,
}

impl CharacterBpe {
    /// `tokens` are spelled as they are looked for.
    fn new(tokens: &Vocabulary, merges: Merges, unknown: Unknown) -> Self {
        let characters = tokens.tokens().filter_map(|(id, bytes)| {
            Some((str::from_utf8(bytes).ok()?.parse::<char>().ok()? as usize, id))
        });
        let characters: Vec<_> = characters.collect();
        let mut ids = vec![0; characters.iter().map(|&(code, _)| code + 1).max().unwrap_or(0)];
        characters.into_iter().for_each(|(code, id)| ids[code] = id + 1);
        Self { ids, merges, unknown }
    }

    pub fn from_merges(tokens: &Vocabulary, merges: &[Merge], unknown: Unknown) -> Self {
        Self::new(tokens, Merges::from_list(merges.iter().copied(), tokens), unknown)
    }

    /// Any two neighbours may merge if they spell a token; see `ByteBpe::derived`. `None` if a
    /// token holds a character that is no token.
    pub fn from_ranks(tokens: &Vocabulary, ranks: &[u32], unknown: Unknown) -> Option<Self> {
        let mut model = Self::new(tokens, Merges::with_ranks(ranks.len()), unknown);
        let (mut workspace, mut parts) = (Workspace::default(), Encoded::default());
        for ids in tokens.by_length() {
            let texts: Vec<_> = ids
                .iter()
                .map(|&id| str::from_utf8(tokens.bytes(id)).ok())
                .collect::<Option<_>>()?;
            texts
                .iter()
                .flat_map(|text| text.chars())
                .try_for_each(|character| model.id(character).map(drop))?;
            parts.clear();
            model.encode(Cpu::chosen(), texts.into_iter(), &mut workspace, Width::Four, &mut parts);
            for (number, merged) in ids.into_iter().enumerate() {
                if let Some([left, right]) = Width::pair(parts.ids(number)) {
                    model.merges.add(Merge { left, right, merged }, ranks[merged as usize], tokens);
                }
            }
        }
        Some(model)
    }

    #[inline]
    fn id(&self, character: char) -> Option<u32> {
        self.ids.get(character as usize)?.checked_sub(1)
    }

    /// The places that no token reaches across.
    pub fn cuts(&self) -> Cuts {
        let fuses = matches!(self.unknown, Unknown::Id { is_fused: true, .. });
        let may_be_unknown = |byte: u8| !byte.is_ascii() || self.id(byte.into()).is_none();
        Cuts::between(|before, after| {
            let may_fuse = fuses && may_be_unknown(before) && may_be_unknown(after);
            !(may_fuse || self.merges.may_join(before, after))
        })
    }

    pub(super) fn encode<'a>(
        &self,
        cpu: Cpu,
        pretokens: impl Iterator<Item = &'a str>,
        Workspace { queue, ids, .. }: &mut Workspace,
        width: Width,
        out: &mut Encoded,
    ) {
        self.merges.merge(cpu, queue, width, out, |batch| {
            for text in pretokens {
                let (bytes, mut follows_unknown) = (text.as_bytes(), false);
                ids.clear();
                for (at, character) in text.char_indices() {
                    if ids.len() >= LONG_RUN && !self.merges.may_join(bytes[at - 1], bytes[at]) {
                        batch.add_ids(ids);
                        ids.clear();
                    }
                    let (id, own_bytes) = (self.id(character), at..at + character.len_utf8());
                    match id {
                        Some(id) => ids.push(id),
                        None => {
                            self.unknown.emit(&bytes[own_bytes], follows_unknown, |id| ids.push(id))
                        }
                    }
                    follows_unknown = id.is_none();
                }
                batch.add_ids(ids);
                batch.end_pretoken();
            }
        });
    }
}
