//! Turns Unicode's character classes and the built-in vocabularies into flat tables, so that a run
//! starts without parsing either.

use std::path::{Path, PathBuf};
use std::{env, fs};

use regex_syntax::hir::{Class, HirKind};
use rustc_hash::FxHashMap;
use tiktoken_rs::CoreBPE;

#[path = "src/split/class_bits.rs"]
mod class_bits;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-changed=src/split/class_bits.rs");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    write(&out.join("classes"), &character_classes());
    write(&out.join("signs"), &signs());
    std::thread::scope(|scope| {
        scope.spawn(|| write_vocabulary(&out, "gpt2", &tiktoken_rs::r50k_base().unwrap()));
        scope.spawn(|| write_vocabulary(&out, "cl100k_base", &tiktoken_rs::cl100k_base().unwrap()));
        scope.spawn(|| write_vocabulary(&out, "o200k_base", &tiktoken_rs::o200k_base().unwrap()));
    });
}

fn write(path: &Path, bytes: &[u8]) {
    fs::write(path, bytes).expect("OUT_DIR is writable");
}

/// One class byte for each code point.
fn character_classes() -> Vec<u8> {
    use class_bits::*;
    let mut table = vec![OTHER; char::MAX as usize + 1];
    for (members, class) in [
        (r"\p{Lu}\p{Lt}", UPPER),
        (r"\p{Ll}", LOWER),
        (r"\p{Lm}\p{Lo}", CASELESS),
        (r"\p{M}", MARK),
        (r"\p{N}", NUMBER),
        (r"\s", BLANK),
        (r"\r\n", NEWLINE),
    ] {
        code_points(members).for_each(|code| table[code] = class);
    }
    table
}

/// One bit for each code point.
fn signs() -> Vec<u8> {
    let mut table = vec![0; (char::MAX as usize + 1) / 8];
    code_points(r"\p{P}\p{S}").for_each(|code| table[code / 8] |= 1 << (code % 8));
    table
}

fn code_points(members: &str) -> impl Iterator<Item = usize> {
    // Both reference tokenizers know Unicode 16; a later regex-syntax must not change our ids.
    let set = regex_syntax::parse(&format!(r"[[{members}]&&\p{{Age=16.0}}]")).unwrap();
    let HirKind::Class(Class::Unicode(set)) = set.into_kind() else {
        unreachable!("a bracketed set parses as a class");
    };
    let ranges = set.ranges().to_vec();
    ranges.into_iter().flat_map(|range| range.start() as usize..=range.end() as usize)
}

/// Writes each token's length and bytes, and the two tokens that it is merged from, which
/// `ByteBpe::from_ranks` would otherwise work out in each run.
fn write_vocabulary(out: &Path, name: &str, reference: &CoreBPE) {
    let tokens: Vec<Vec<u8>> = (0..)
        .map_while(|id| reference.decode_bytes(&[id]).ok())
        .take_while(|bytes| bytes != tiktoken_rs::ENDOFTEXT.as_bytes())
        .collect();
    let mut ranks: FxHashMap<Vec<u8>, u32> = tokens.iter().cloned().zip(0..).collect();
    let mut merges = Vec::new();
    for token in tokens.iter().filter(|token| token.len() > 1) {
        let (key, id) = ranks.remove_entry(token).unwrap();
        let [left, right] = tiktoken_rs::byte_pair_split(token, &ranks)[..] else {
            panic!("token {id} of {name} cannot be reached by merging");
        };
        merges.extend([ranks[left], ranks[right], id].map(u32::to_le_bytes));
        ranks.insert(key, id);
    }
    let lengths: Vec<u8> = tokens.iter().map(|token| token.len().try_into().unwrap()).collect();
    write(&out.join(format!("{name}.lengths")), &lengths);
    write(&out.join(format!("{name}.bytes")), &tokens.concat());
    write(&out.join(format!("{name}.merges")), merges.as_flattened());
}
