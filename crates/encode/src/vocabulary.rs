//! The bytes that each id of a byte-level tokenizer stands for.

#[derive(Default)]
pub(crate) struct Vocabulary {
    bytes: Vec<u8>,
    /// Where each id's bytes lie. An unused id has none.
    spans: Vec<(usize, usize)>,
}

impl Vocabulary {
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

    pub fn tokens(&self) -> impl Iterator<Item = (u32, &[u8])> {
        let tokens = (0..=self.max_id()).map(|id| (id, self.bytes(id)));
        tokens.filter(|(_, bytes)| !bytes.is_empty())
    }

    pub fn max_id(&self) -> u32 {
        self.spans.len().saturating_sub(1) as u32
    }

    /// The id of each single byte, or the first byte of valid UTF-8 that has none.
    pub fn byte_ids(&self) -> Result<[u32; 256], u8> {
        let mut ids = [None; 256];
        for (id, bytes) in self.tokens() {
            if let &[byte] = bytes {
                ids[usize::from(byte)].get_or_insert(id);
            }
        }
        match (0..0xc0).chain(0xc2..0xf5).find(|&byte| ids[usize::from(byte)].is_none()) {
            Some(missing) => Err(missing),
            None => Ok(ids.map(Option::unwrap_or_default)),
        }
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
