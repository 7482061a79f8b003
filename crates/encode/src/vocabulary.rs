//! The bytes that each id stands for.

use crate::cpu::prefetch_at;

#[derive(Default)]
pub(crate) struct Vocabulary {
    bytes: Vec<u8>,
    /// Where each id's bytes lie. An unused id has none.
    spans: Vec<(usize, usize)>,
}

impl Vocabulary {
    /// From all tokens in order of id, end to end.
    pub fn from_lengths(bytes: &[u8], lengths: &[u8]) -> Self {
        let mut end = 0;
        let span = |&length| {
            let start = end;
            end += usize::from(length);
            (start, end)
        };
        Self { bytes: bytes.into(), spans: lengths.iter().map(span).collect() }
    }

    pub fn set(&mut self, id: u32, bytes: &[u8]) {
        let id = id as usize;
        if id >= self.spans.len() {
            self.spans.resize(id + 1, (0, 0));
        }
        self.spans[id] = (self.bytes.len(), self.bytes.len() + bytes.len());
        self.bytes.extend_from_slice(bytes);
    }

    /// Empty for an id that is not in use.
    pub fn bytes(&self, id: u32) -> &[u8] {
        self.spans.get(id as usize).map_or(&[], |&(start, end)| &self.bytes[start..end])
    }

    /// Starts loading where the bytes of this id are.
    pub fn prefetch(&self, id: u32) {
        prefetch_at(&self.spans, id as usize);
    }

    pub fn tokens(&self) -> impl Iterator<Item = (u32, &[u8])> {
        let tokens = (0..=self.max_id()).map(|id| (id, self.bytes(id)));
        tokens.filter(|(_, bytes)| !bytes.is_empty())
    }

    pub fn max_id(&self) -> u32 {
        self.spans.len().saturating_sub(1) as u32
    }

    /// The ids of the tokens of each length, shortest first.
    pub fn by_length(&self) -> impl Iterator<Item = Vec<u32>> {
        let mut by_length = std::collections::BTreeMap::<_, Vec<_>>::new();
        self.tokens().for_each(|(id, bytes)| by_length.entry(bytes.len()).or_default().push(id));
        by_length.into_values()
    }

    /// The id of each single byte.
    pub fn byte_ids(&self) -> [Option<u32>; 256] {
        let mut ids = [None; 256];
        for (id, bytes) in self.tokens() {
            if let &[byte] = bytes {
                ids[usize::from(byte)].get_or_insert(id);
            }
        }
        ids
    }

    /// The bytes of valid UTF-8 that have no id.
    pub fn missing_bytes(&self) -> Vec<u8> {
        let ids = self.byte_ids();
        (0..0xc0).chain(0xc2..0xf5).filter(|&byte| ids[usize::from(byte)].is_none()).collect()
    }
}

/// The printable character that tokenizer.json writes for `byte`, such as `Ġ` for a space.
pub(crate) fn spell_byte(byte: u8) -> char {
    let code = match u32::from(byte) {
        code @ ..=0x20 => 0x100 + code,
        code @ 0x7f..=0xa0 => 0x121 + (code - 0x7f),
        0xad => 0x143,
        code => code,
    };
    char::from_u32(code).expect("codes below 0x144 are characters")
}

/// The inverse of [`spell_byte`].
pub(crate) fn read_spelled_byte(character: char) -> Option<u8> {
    match u32::from(character) {
        code @ (0x21..=0x7e | 0xa1..=0xac | 0xae..=0xff) => Some(code as u8),
        code @ 0x100..=0x120 => Some((code - 0x100) as u8),
        code @ 0x121..=0x142 => Some((code - 0x121 + 0x7f) as u8),
        0x143 => Some(0xad),
        _ => None,
    }
}
