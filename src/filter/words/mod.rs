//! Divides a text into words as spaCy's English tokenizer does, since the thresholds of the quality
//! filters were chosen for those. Marks of punctuation and the parts of a contraction are words too.
//!
//! Each *chunk* between whitespace loses the marks at its ends one by one, until it has no more or is a
//! known [exception](exceptions). What is left is divided at the marks within it, unless it is an address.
//!
//! ```text
//! "Don't re-run (e.g. a.org/x-y)."    " Do n't re - run ( e.g. a.org/x-y ) . "
//! ```

mod address;
mod classes;
mod exceptions;
mod marks;

use self::exceptions::Exceptions;
use super::clean::is_space;

/// Up to this size, it is quicker to claim memory for the worst case than to measure the text.
const MAX_UNMEASURED_BYTES: usize = 256 << 10;

/// The most memory for dividing `text`. Each byte of a chunk may be an edge in two growing lists.
pub(super) fn working_bytes(text: &str) -> u64 {
    let longest_chunk = || text.split(is_space).map(str::len).max().unwrap_or(0);
    32 * if text.len() > MAX_UNMEASURED_BYTES { longest_chunk() } else { text.len() } as u64
}

/// A count that the words of `text` do not exceed.
pub(super) fn most_words(text: &str) -> u64 {
    // A long chunk is not divided, since its memory is not claimed yet.
    let in_chunk = |chunk: &str| if chunk.len() > 100 { chunk.len() } else { words(chunk).count() };
    let measured = || text.split(is_space).map(in_chunk).sum();
    (if text.len() > MAX_UNMEASURED_BYTES { measured() } else { text.len() }) as u64
}

#[derive(Clone, Copy)]
pub(super) struct Word<'a> {
    pub text: &'a str,
    /// Its length in code points.
    pub length: usize,
}

pub(super) struct Words<'a> {
    /// The text after the current chunk.
    rest: &'a str,
    chunk: &'a str,
    /// Where the words of the chunk that are still to come begin and end, in reverse.
    edges: Vec<usize>,
    /// Where the marks at the end of a chunk end, in reverse, while it is being divided.
    suffix_ends: Vec<usize>,
    exceptions: &'static Exceptions,
}

pub(super) fn words(text: &str) -> Words<'_> {
    let (chunk, edges, suffix_ends) = Default::default();
    Words { rest: text, chunk, edges, suffix_ends, exceptions: Exceptions::all() }
}

impl<'a> Iterator for Words<'a> {
    type Item = Word<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Word<'a>> {
        // Most chunks are ASCII letters before a space.
        if self.edges.len() < 2 {
            let length = leading_letters(self.rest.as_bytes());
            if length > 0 && self.rest.as_bytes().get(length) == Some(&b' ') {
                let text = &self.rest[..length];
                if !self.exceptions.may_have(text) {
                    self.rest = &self.rest[length + 1..];
                    return Some(Word { text, length });
                }
            }
            self.divide_next_chunk()?;
        }
        let start = self.edges.pop()?;
        let text = &self.chunk[start..*self.edges.last()?];
        Some(Word { text, length: text.bytes().filter(|&byte| byte as i8 >= -0x40).count() })
    }
}

/// Counts eight bytes at a time, since a loop over single bytes would mispredict the end of each word.
#[inline(always)]
fn leading_letters(bytes: &[u8]) -> usize {
    const EACH: u64 = u64::MAX / 0xff;
    let mut count = 0;
    for block in bytes.as_chunks().0 {
        let block = u64::from_le_bytes(*block);
        let lower_case = block & (0x7f * EACH) | (0x20 * EACH);
        // The high bit of each byte tells whether it has reached that letter.
        let from = |letter: u8| lower_case + u64::from(0x80 - letter) * EACH;
        let others = (block | !from(b'a') | from(b'z' + 1)) & (0x80 * EACH);
        if others != 0 {
            return count + others.trailing_zeros() as usize / 8;
        }
        count += 8;
    }
    count
}

impl Words<'_> {
    /// Returns `None` at the end of the text.
    #[inline(never)]
    fn divide_next_chunk(&mut self) -> Option<()> {
        let text = Some(self.rest.trim_start_matches(is_space)).filter(|text| !text.is_empty())?;
        let letters = leading_letters(text.as_bytes());
        let end = text[letters..].find(is_space).map_or(text.len(), |more| letters + more);
        (self.chunk, self.rest) = text.split_at(end);
        self.rest = self.rest.strip_prefix(' ').unwrap_or(self.rest);
        self.edges.clear();
        self.edges.push(0);
        let (start, end) = self.strip_marks();
        self.divide_within(start, end);
        self.edges.extend(self.suffix_ends.drain(..).rev());
        if self.edges.len() > 3 {
            self.rejoin_exceptions();
        }
        self.edges.reverse();
        Some(())
    }

    /// Takes the marks off both ends of the chunk, and returns where the remainder starts and ends.
    fn strip_marks(&mut self) -> (usize, usize) {
        let (chunk, exceptions) = (self.chunk, self.exceptions);
        let is_exception = |start: usize, end: usize| exceptions.cuts(&chunk[start..end]).is_some();
        let (mut start, mut end) = (0, chunk.len());
        while start < end && !is_exception(start, end) {
            let mut prefix = marks::prefix_bytes(&chunk[start..end]);
            let mut suffix = 0;
            if prefix == 0 || !is_exception(start + prefix, end) {
                suffix = marks::suffix_bytes(&chunk[start + prefix..end]);
            }
            if prefix > 0 && suffix > 0 && is_exception(start, end - suffix) {
                prefix = 0;
            }
            if prefix + suffix == 0 {
                break;
            }
            self.edges.extend((prefix > 0).then_some(start + prefix));
            self.suffix_ends.extend((suffix > 0).then_some(end));
            (start, end) = (start + prefix, end - suffix);
        }
        (start, end)
    }

    fn divide_within(&mut self, start: usize, end: usize) {
        let (core, edges_before) = (&self.chunk[start..end], self.edges.len());
        if let Some(cuts) = self.exceptions.cuts(core) {
            self.edges.extend(cuts.iter().map(|cut| start + cut));
        } else {
            for infix in marks::infixes(core) {
                self.add_edge(start + infix.start);
                self.add_edge(start + infix.end);
            }
            if self.edges.len() > edges_before && address::is_address(core) {
                self.edges.truncate(edges_before);
            }
        }
        self.add_edge(end);
    }

    fn add_edge(&mut self, edge: usize) {
        if self.edges.last() != Some(&edge) {
            self.edges.push(edge);
        }
    }

    /// Puts together any exception that the marks have torn apart, as `Jan.` in `mid-Jan.`.
    fn rejoin_exceptions(&mut self) {
        let (torn, mut first) = (&mut self.suffix_ends, 0);
        std::mem::swap(torn, &mut self.edges);
        self.edges.push(0);
        while first + 1 < torn.len() {
            let start = torn[first];
            let reachable = (first + 2..torn.len())
                .take_while(|&last| torn[last] - start <= exceptions::MAX_BYTES);
            let joined = reachable.filter_map(|last| {
                Some((last, self.exceptions.cuts(&self.chunk[start..torn[last]])?))
            });
            let (last, cuts) = joined.last().unwrap_or((first + 1, &[]));
            self.edges.extend(cuts.iter().map(|cut| start + cut).chain([torn[last]]));
            first = last;
        }
        torn.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn divided(text: &str) -> String {
        Vec::from_iter(words(text).map(|word| word.text)).join(" ")
    }

    #[test]
    fn words_are_those_of_spacy() {
        for (text, expected) in [
            ("\"Don't re-run (e.g. a.org/x-y).\"", "\" Do n't re - run ( e.g. a.org/x-y ) . \""),
            ("I cannot\u{a0}say it’s Mr. O'Hara's.", "I can not say it ’s Mr. O'Hara 's ."),
            ("US$5, 10km or 3-4% at 20°C. by 5pm", "US$ 5 , 10 km or 3 - 4 % at 20 ° C . by 5 pm"),
            ("mid-Jan. (1950): the U.S. and NATO.", "mid - Jan. ( 1950 ): the U.S. and NATO ."),
            (
                "so...what--now? a/b and/or me@a-b.com",
                "so ... what -- now ? a / b and/or me@a-b.com",
            ),
            ("end.Next ★here 中文，字。", "end . Next ★ here 中文，字 。"),
        ] {
            assert_eq!(divided(text), expected);
        }
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(17),
            failure_persistence: None,
            ..proptest::test_runner::Config::with_cases(3000)
        })]

        #[test]
        fn every_character_but_whitespace_is_in_one_word(
            text in r#"([a-eZ18 ]|[-.,:;()'’"$%+/@…°é中★\n\u{a0}]|n't|Jan|km|words){0,30}"#
        ) {
            assert!(words(&text).all(|word| word.length > 0 && word.length == word.text.chars().count()));
            assert_eq!(divided(&text).replace(' ', ""), text.replace(is_space, ""));
        }
    }
}
