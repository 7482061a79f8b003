//! Splits by the regular expressions of a tokenizer.json, on the engine that `tokenizers` uses.
//! Each expression divides the parts of the one before, and what it does not match stays a part.

use std::ops::Range;

use tokenizers::utils::SysRegex;

use super::Marks;
use crate::{Error, library};

pub(crate) struct RegexChain(Vec<SysRegex>);

impl RegexChain {
    /// The memory for each byte of a text, since Oniguruma may keep a point to backtrack to for each.
    pub const WORKING_BYTES: u64 = 200;

    /// `None` if one of them is no regular expression.
    pub fn new(regexes: &[&str]) -> Option<Self> {
        regexes.iter().map(|regex| SysRegex::new(regex).ok()).collect::<Option<_>>().map(Self)
    }

    pub fn marks(&self, text: &str) -> Result<Marks, Error> {
        library::guarded(|| {
            let mut marks = Marks::new(text.len());
            mark_part(&self.0, text, 0..text.len(), &mut marks);
            Ok(marks)
        })
    }
}

fn mark_part(regexes: &[SysRegex], text: &str, part: Range<usize>, marks: &mut Marks) {
    let Some((first, others)) = regexes.split_first() else {
        return marks.add(part.end);
    };
    let edges = first.find_iter(&text[part.clone()]).flat_map(<[usize; 2]>::from);
    let mut start = part.start;
    for end in edges.map(|edge| part.start + edge).chain([part.end]) {
        if end > start {
            mark_part(others, text, start..end, marks);
            start = end;
        }
    }
}
