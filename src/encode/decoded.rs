//! Identifies a document by the text that its ids decode to.
//!
//! Dedup and the split go by the hash of a document's text. Ids from another program come with no
//! text, so they are decoded, which gives the very text for most tokenizers. Some tokenizers change
//! a text, as by putting it in lower case. So a job that has any such ids identifies all its
//! documents in this way.

use tokmill_encode::Width;

use crate::Tokenizer;
use crate::base::hash::{self, Checksum};
use crate::tokenizer::IDS_PREFIX;

/// A long document is decoded in runs of about so many tokens, which bounds the memory.
const RUN_TOKENS: usize = 1 << 12;

pub(crate) struct DecodedHasher {
    /// Sorted.
    special_ids: Vec<u32>,
}

impl DecodedHasher {
    pub fn new(tokenizer: &Tokenizer) -> Self {
        let engine = &tokenizer.engine;
        let ids = engine.special_tokens().iter().filter_map(|text| engine.token_id(text));
        let mut special_ids = Vec::from_iter(ids);
        special_ids.sort_unstable();
        Self { special_ids }
    }

    /// `ids` are in the tokenizer's width.
    pub fn hash(&self, tokenizer: &Tokenizer, ids: &[u8]) -> [u64; 2] {
        let width = tokenizer.engine.width();
        let (ids, has_text) = (self.unframed(width, ids), !tokenizer.name.starts_with(IDS_PREFIX));
        let of_text = has_text.then(|| checksum_of_text(tokenizer, ids)).flatten();
        hash::halves(of_text.unwrap_or_else(|| checksum_of_ids(width, ids)).value())
    }

    pub fn is_special(&self, id: u32) -> bool {
        self.special_ids.binary_search(&id).is_ok()
    }

    /// Leaves out the special tokens at either end, since programs differ in how they frame and pad
    /// a document.
    pub fn unframed<'i>(&self, width: Width, ids: &'i [u8]) -> &'i [u8] {
        let is_text = |id: &[u8]| width.ids(id).all(|id| !self.is_special(id));
        let each_id = || ids.chunks_exact(width.bytes());
        let start = each_id().position(is_text).unwrap_or(0);
        let end = each_id().rposition(is_text).map_or(0, |last| last + 1);
        &ids[start * width.bytes()..end * width.bytes()]
    }

    /// The hash of the ids that `text` has. A text that has none is in no dataset.
    pub fn hash_text(&self, tokenizer: &Tokenizer, text: &str) -> [u64; 2] {
        let mut ids = Vec::new();
        match tokenizer.with_encoder(|encoder| tokenizer.engine.encode(text, encoder, &mut ids)) {
            Ok(()) => self.hash(tokenizer, &ids),
            Err(_) => hash::of_text(text),
        }
    }
}

/// `None` if an id has no token, as in a vocabulary with gaps.
fn checksum_of_text(tokenizer: &Tokenizer, ids: &[u8]) -> Option<Checksum> {
    let width = tokenizer.engine.width();
    let decode = |start: usize, end: usize| {
        let run = &ids[start * width.bytes()..end * width.bytes()];
        tokenizer.engine.decode(&Vec::from_iter(width.ids(run))).ok()
    };
    let ends_character =
        |&end: &usize| decode(end - 1, end).is_some_and(|text| !text.contains('\u{fffd}'));
    let (count, mut start, mut checksum) = (ids.len() / width.bytes(), 0, Checksum::default());
    while start < count {
        let latest = count.min(start + 2 * RUN_TOKENS);
        let end = (start + RUN_TOKENS..latest).find(ends_character).unwrap_or(latest);
        // Whether a token brings a space along can depend on the one before it.
        let context = start.saturating_sub(1);
        let (before, text) = (decode(context, start)?, decode(context, end)?);
        checksum.add(text.strip_prefix(&before).unwrap_or(&text).as_bytes());
        start = end;
    }
    Some(checksum)
}

fn checksum_of_ids(width: Width, ids: &[u8]) -> Checksum {
    let mut checksum = Checksum::default();
    for run in ids.chunks(RUN_TOKENS * width.bytes()) {
        checksum.add_ids(&Vec::from_iter(width.ids(run)));
    }
    checksum
}

#[test]
fn framed_ids_have_the_hash_of_their_text_wherever_a_run_ends() {
    let tokenizer = Tokenizer::load("gpt2").unwrap();
    let hasher = DecodedHasher::new(&tokenizer);
    for shift in 0..12 {
        let text = " a".repeat(shift) + &"水車 wheel 🦀é".repeat(RUN_TOKENS / 2);
        let ids = [&[50256], &tokenizer.encode(&text).unwrap()[..], &[50256; 2]].concat();
        let mut bytes = Vec::new();
        tokenizer.engine.width().extend(&ids, &mut bytes);
        assert_eq!(hasher.hash(&tokenizer, &bytes), hash::of_text(&text));
    }
}
