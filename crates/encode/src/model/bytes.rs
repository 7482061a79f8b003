//! Byte-level BPE.

use std::borrow::Cow;

use foldhash::HashMap;

use super::{Encoded, Workspace};
use crate::Width;
use crate::cpu::Cpu;
use crate::dropped::MissingBytes;
use crate::merge::{Batch, Merge, Merges, PREFETCHED_MERGES, Queue};
use crate::split::{CharacterCuts, Pattern};
use crate::vocabulary::Vocabulary;

pub(crate) struct ByteBpe {
    byte_ids: Box<[u32; 256]>,
    /// The bytes that have no token. The reference leaves them out of the text.
    pub missing: Option<MissingBytes>,
    merges: Merges,
    /// Pre-tokens that are one id, although merging would not give it.
    whole_tokens: HashMap<Box<[u8]>, u32>,
}

impl ByteBpe {
    fn new(tokens: &Vocabulary, merges: Merges) -> Self {
        Self {
            byte_ids: tokens.byte_ids().map(Option::unwrap_or_default).into(),
            missing: MissingBytes::new(&tokens.missing_bytes()),
            merges,
            whole_tokens: HashMap::default(),
        }
    }

    /// `merges` are in order of rank.
    pub fn from_merges(
        tokens: &Vocabulary,
        merges: impl ExactSizeIterator<Item = Merge> + Clone,
    ) -> Self {
        Self::new(tokens, Merges::from_list(merges, tokens))
    }

    /// The same, where a pre-token that is a token is one id, as `ignore_merges` asks.
    pub fn preferring_whole(tokens: &Vocabulary, merges: &[Merge]) -> Self {
        let (model, mut merged) =
            (Self::from_merges(tokens, merges.iter().copied()), Encoded::default());
        let all = tokens.tokens().map(|(_, bytes)| bytes);
        model.encode_bytes(Cpu::chosen(), all, &mut Queue::default(), Width::Four, &mut merged);
        let unreached =
            tokens.tokens().zip(0..).filter(|&((id, _), at)| merged.ids(at) != id.to_le_bytes());
        Self {
            whole_tokens: unreached.map(|((id, bytes), _)| (bytes.into(), id)).collect(),
            ..model
        }
    }

    /// tiktoken may join any two neighbours that spell a token, lowest id first.
    pub fn from_ranks(tokens: &Vocabulary) -> Self {
        Self::derived(tokens, |_| true).0
    }

    /// The merges inside a token do not depend on what surrounds it, so it only ever arises from one
    /// pair: the two parts that are left when its own bytes are encoded with the shorter tokens.
    /// Also returns the bytes in the left part of each token that has such a pair, by id, or 0.
    pub fn derived(tokens: &Vocabulary, is_allowed: impl Fn(Merge) -> bool) -> (Self, Vec<usize>) {
        let mut model = Self::new(tokens, Merges::ranked_by_id(tokens.max_id() as usize));
        let (mut queue, mut parts) = (Queue::default(), Encoded::default());
        let mut seams = vec![0; tokens.max_id() as usize + 1];
        for ids in tokens.by_length().filter(|ids| tokens.bytes(ids[0]).len() > 1) {
            parts.clear();
            model.encode_bytes(
                Cpu::chosen(),
                ids.iter().map(|&id| tokens.bytes(id)),
                &mut queue,
                Width::Four,
                &mut parts,
            );
            let merge_at = |number: usize| {
                let (merged, [left, right]) = (*ids.get(number)?, Width::pair(parts.ids(number))?);
                Some(Merge { left, right, merged })
            };
            for (number, &merged) in ids.iter().enumerate() {
                if let Some(later) = merge_at(number + PREFETCHED_MERGES) {
                    model.merges.prefetch_for(later, tokens);
                }
                match merge_at(number).filter(|&merge| is_allowed(merge)) {
                    Some(merge) => {
                        model.merges.add(merge, merged, tokens);
                        seams[merged as usize] = tokens.bytes(merge.left).len();
                    }
                    None => drop(model.whole_tokens.insert(tokens.bytes(merged).into(), merged)),
                }
            }
        }
        (model, seams)
    }

    /// Where its words can be cut. `None` if it has whole tokens, since a part of a word could match one.
    /// No cut is beside a byte that is left out, since other bytes then meet there.
    pub fn character_cuts(&self, pattern: Pattern) -> Option<CharacterCuts> {
        let is_known = |byte| !self.missing.as_ref().is_some_and(|missing| missing.has(byte));
        let is_safe =
            |last, first| is_known(last) && is_known(first) && !self.merges.may_join(last, first);
        CharacterCuts::new(pattern, is_safe).filter(|_| self.whole_tokens.is_empty())
    }

    /// For tokens, which need not be text.
    fn encode_bytes<'a>(
        &self,
        cpu: Cpu,
        pretokens: impl Iterator<Item = &'a [u8]>,
        queue: &mut Queue,
        width: Width,
        out: &mut Encoded,
    ) {
        self.merges.merge(cpu, queue, width, out, |batch| {
            for pretoken in pretokens {
                batch.add_bytes(&self.known_bytes(pretoken), &self.byte_ids);
                batch.end_pretoken();
            }
        });
    }

    pub(super) fn encode<'a>(
        &self,
        cpu: Cpu,
        pretokens: impl Iterator<Item = &'a str>,
        Workspace { queue, ids, .. }: &mut Workspace,
        width: Width,
        out: &mut Encoded,
    ) {
        let takes_characters = self.merges.knows_many_characters() && self.missing.is_none();
        self.merges.merge(cpu, queue, width, out, |batch| {
            for pretoken in pretokens {
                ids.clear();
                ids.extend(self.whole_tokens.get(pretoken.as_bytes()));
                let is_short = pretoken.len() <= 3 * Batch::MAX_SYMBOLS;
                if ids.is_empty() && takes_characters && is_short && !pretoken.is_ascii() {
                    self.merges.start_from_characters(pretoken, &self.byte_ids, ids);
                }
                match ids.len() {
                    1..=Batch::MAX_SYMBOLS => batch.add_ids(ids),
                    _ => batch.add_bytes(&self.known_bytes(pretoken.as_bytes()), &self.byte_ids),
                }
                batch.end_pretoken();
            }
        });
    }

    #[inline]
    fn known_bytes<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        match &self.missing {
            Some(missing) if bytes.iter().any(|&byte| missing.has(byte)) => {
                bytes.iter().copied().filter(|&byte| !missing.has(byte)).collect()
            }
            _ => bytes.into(),
        }
    }
}
