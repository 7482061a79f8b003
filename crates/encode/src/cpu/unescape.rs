//! Copies the text of a JSON string 64 bytes at a time. Nearly all of a corpus passes through here.

use super::{Cpu, Job, Simd};

/// For the byte after a backslash, the character that the two stand for, or else zero.
static UNESCAPED: [u8; 256] = {
    let mut table = [0; 256];
    (table[b'n' as usize], table[b't' as usize], table[b'r' as usize]) = (b'\n', b'\t', b'\r');
    (table[b'"' as usize], table[b'\\' as usize], table[b'/' as usize]) = (b'"', b'\\', b'/');
    table
};

/// Appends some of the text that `json` begins with, which is the inside of a string, and returns
/// how many bytes that took. It stops no later than the closing quote or the first `\u`, and leaves
/// the rare escapes and the last few bytes to the caller.
pub fn push_unescaped(json: &str, out: &mut String) -> usize {
    Cpu::chosen().run(Unescape { json, out })
}

struct Unescape<'a> {
    json: &'a str,
    out: &'a mut String,
}

impl Job for Unescape<'_> {
    type Output = usize;

    #[inline(always)]
    fn with_simd(self, simd: impl Simd) -> usize {
        let (json, mut at) = (self.json.as_bytes(), 0);
        // The string is empty meanwhile, so not even a panic can show part of a character in it.
        let mut out = std::mem::take(self.out).into_bytes();
        while let Some(block) = json[at..].first_chunk() {
            out.extend_from_slice(block);
            let stops = simd.equal(block, b'"') | simd.equal(block, b'\\');
            if stops == 0 {
                at += 64;
                continue;
            }
            out.truncate(out.len() - 64 + stops.trailing_zeros() as usize);
            at += stops.trailing_zeros() as usize;
            let stop = at;
            while let [b'\\', escaped, ..] = json[at..]
                && let byte @ 1.. = UNESCAPED[usize::from(escaped)]
            {
                out.push(byte);
                at += 2;
            }
            if at == stop {
                break;
            }
        }
        let whole = self.json.floor_char_boundary(at);
        out.truncate(out.len() - (at - whole));
        // SAFETY: the string has gained `json[..whole]`, which is UTF-8, with some pairs of ASCII
        // bytes each replaced by one ASCII byte.
        *self.out = unsafe { String::from_utf8_unchecked(out) };
        whole
    }

    fn plain(self) -> usize {
        0
    }
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::awkward::seeded(1000))]

    #[test]
    fn it_gives_what_serde_reads_of_as_many_bytes(text in crate::awkward::text()) {
        let json = serde_json::to_string(&format!("\\{text}\"{text}")).unwrap() + &text;
        let inside = &json[1..];
        for cpu in Cpu::available() {
            let mut out = String::from("é");
            let read = cpu.run(Unescape { json: inside, out: &mut out });
            let expected: String = serde_json::from_str(&format!("\"é{}\"", &inside[..read])).unwrap();
            assert_eq!(out.as_bytes(), expected.as_bytes());
            assert!(read > 0 || inside.len() < 64 || matches!(cpu, Cpu::Plain));
        }
    }
}
