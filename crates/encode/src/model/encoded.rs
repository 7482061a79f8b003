use std::ops::Range;

/// The ids of some pre-tokens, back to back.
#[derive(Default)]
pub(crate) struct Encoded {
    pub bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Encoded {
    /// For when it does not matter where each ends.
    pub fn appending_to<T>(out: &mut Vec<u8>, encode: impl FnOnce(&mut Self) -> T) -> T {
        let mut encoded = Self { bytes: std::mem::take(out), ends: Vec::new() };
        let outcome = encode(&mut encoded);
        *out = encoded.bytes;
        outcome
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
    }

    #[inline]
    pub fn end_pretoken(&mut self) {
        self.ends.push(self.bytes.len());
    }

    #[inline]
    pub fn ids(&self, pretoken: usize) -> &[u8] {
        &self.bytes[self.range(pretoken)]
    }

    /// Where the ids of the pre-token with this number are among the bytes.
    #[inline]
    pub fn range(&self, pretoken: usize) -> Range<usize> {
        pretoken.checked_sub(1).map_or(0, |last| self.ends[last])..self.ends[pretoken]
    }
}
