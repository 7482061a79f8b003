//! Copies the text of a JSON string 64 bytes at a time. Nearly all of a corpus passes through here.

use super::{Cpu, Job, Simd};

/// For the byte after a backslash, the character that the two stand for, or else zero.
static UNESCAPED: [u8; 128] = {
    let mut table = [0; 128];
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
        // The string is empty meanwhile, so not even a panic can show part of a character in it.
        let mut out = std::mem::take(self.out).into_bytes();
        let at = copy(simd, self.json.as_bytes(), &mut out);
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

/// Returns how many bytes it has read.
#[inline(always)]
fn copy<S: Simd>(simd: S, json: &[u8], out: &mut Vec<u8>) -> usize {
    if S::MOVES_BYTES { copy_by_masks(simd, json, out) } else { copy_by_runs(simd, json, out) }
}

/// Copies up to each escape, and then undoes that alone.
#[inline(always)]
fn copy_by_runs(simd: impl Simd, json: &[u8], out: &mut Vec<u8>) -> usize {
    let mut at = 0;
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
            && let Some(&byte @ 1..) = UNESCAPED.get(usize::from(escaped))
        {
            out.push(byte);
            at += 2;
        }
        if at == stop {
            break;
        }
    }
    at
}

/// Undoes all escapes of a block at once, so that no branch depends on where the lines of a text end.
#[inline(always)]
fn copy_by_masks(simd: impl Simd, json: &[u8], out: &mut Vec<u8>) -> usize {
    // The second is 1 if the byte before `at` begins an escape.
    let (mut at, mut open_escape) = (0, 0);
    while let Some(block) = json[at..].first_chunk() {
        let escapes = every_other_in_runs(simd.equal(block, b'\\') & !open_escape);
        let escaped = escapes << 1 | open_escape;
        let text = simd.translate(block, escaped, &UNESCAPED);
        let is_rare = simd.equal(&text, 0) | simd.between(block, 0x80, 0xff);
        let stops = simd.equal(block, b'"') & !escaped | is_rare & escaped;
        out.extend_from_slice(&simd.compress(&text, !escapes));
        if stops != 0 {
            let stop = stops.trailing_zeros();
            out.truncate(out.len() - (escapes | u64::MAX << stop).count_ones() as usize);
            return at + stop as usize - (escaped >> stop & 1) as usize;
        }
        out.truncate(out.len() - escapes.count_ones() as usize);
        (at, open_escape) = (at + 64, escapes >> 63);
    }
    at - open_escape as usize
}

/// The first, third and so on of each run of bits.
#[inline(always)]
fn every_other_in_runs(mask: u64) -> u64 {
    const EVEN: u64 = 0x5555_5555_5555_5555;
    // The carry of the addition clears each run that begins at an even bit.
    let odd_runs = mask & mask.wrapping_add(mask & !(mask << 1) & EVEN);
    mask & (odd_runs ^ EVEN)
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

    #[test]
    fn both_ways_of_copying_agree_on_any_escapes(json in r#"(a|a{30,70}|\\[n"/\\]|(\\\\){1,40}|\x00){0,60}(\\[îu\x00x]|")?"#) {
        struct BothWays<'a>(&'a [u8]);

        impl Job for BothWays<'_> {
            type Output = ();

            fn with_simd(self, simd: impl Simd) {
                let (mut by_masks, mut by_runs) = (Vec::new(), Vec::new());
                let read = copy_by_masks(simd, self.0, &mut by_masks);
                assert_eq!((read, by_masks), (copy_by_runs(simd, self.0, &mut by_runs), by_runs));
            }

            fn plain(self) {}
        }

        // Neither reads the last few bytes, so those come after a stop.
        let json = json + &"\"".repeat(130);
        Cpu::available().for_each(|cpu| cpu.run(BothWays(json.as_bytes())));
    }
}
