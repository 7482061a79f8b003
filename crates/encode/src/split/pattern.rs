//! The split patterns that we know, and how their makers write them.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pattern {
    Gpt2,
    /// GPT-2's, after each digit has been set apart, as in SmolLM2.
    Gpt2Digits,
    /// As tiktoken has it: whitespace at the end of the text is one pre-token.
    Cl100k,
    /// cl100k as tokenizer.json files have it.
    Llama3,
    /// Llama 3, with each digit alone.
    Qwen,
    O200k,
    /// o200k, with each digit alone and no contractions.
    Tekken,
    DeepSeek,
}

/// Those that are one regular expression, with the name that `--pattern` takes.
pub(crate) const REGEXES: [(&str, Pattern, &str); 7] = [
    (
        "gpt2",
        Pattern::Gpt2,
        r"'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s",
    ),
    (
        "gpt2",
        Pattern::Gpt2,
        r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+",
    ),
    (
        "cl100k",
        Pattern::Cl100k,
        concat!(
            r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+",
            r"| ?[^\s\p{L}\p{N}]++[\r\n]*+|\s++$|\s*[\r\n]|\s+(?!\S)|\s",
        ),
    ),
    (
        "llama3",
        Pattern::Llama3,
        concat!(
            r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}",
            r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
        ),
    ),
    (
        "qwen",
        Pattern::Qwen,
        concat!(
            r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}",
            r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
        ),
    ),
    (
        "o200k",
        Pattern::O200k,
        concat!(
            r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+",
            r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?",
            r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*",
            r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?",
            r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
        ),
    ),
    (
        "tekken",
        Pattern::Tekken,
        concat!(
            r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+",
            r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*",
            r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
        ),
    ),
];

impl Pattern {
    /// The pattern that these regular expressions make when each splits the parts of the last.
    pub fn recognize(regexes: &[&str]) -> Option<Self> {
        let escaped = |regex: &&str| regex.replace('\r', r"\r").replace('\n', r"\n");
        let regexes: Vec<_> = regexes.iter().map(escaped).collect();
        let single = REGEXES.iter().find(|(.., regex)| regexes == [*regex]);
        let deepseek = (regexes == super::deepseek::PATTERNS).then_some(Self::DeepSeek);
        single.map(|&(_, pattern, _)| pattern).or(deepseek)
    }

    /// The longest run of digits in one pre-token, for all but GPT-2.
    pub(super) fn max_digits(self) -> usize {
        if matches!(self, Self::Qwen | Self::Tekken) { 1 } else { 3 }
    }
}

/// The regular expression of the pattern with this name, as in `o200k` or `O200K_base`.
pub fn named_regex(name: &str) -> Option<&'static str> {
    let name = name.trim().to_ascii_lowercase().replace(['-', '_', ' '], "");
    let name = name.strip_suffix("base").unwrap_or(&name);
    REGEXES.iter().find(|(known, ..)| *known == name).map(|&(.., regex)| regex)
}
