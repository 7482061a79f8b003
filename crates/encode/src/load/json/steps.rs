//! The normalizers and pre-tokenizers that the fast path covers.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::Value;

use super::Declined::{self, NotCovered};
use crate::normalize::{Bert, CharMap, ESCAPED_SPACE, Step};
use crate::pipeline::Splitter;
use crate::split::{GPT2_REGEX, Pattern, RegexChain};

/// How a pre-tokenizer divides a text.
pub(super) enum Division {
    /// By regular expressions, for a model of bytes.
    Bytes(Splitter),
    /// At whitespace and punctuation.
    Bert,
    /// At whitespace, which is dropped, and before each `▁`.
    Words,
    /// Before each space.
    Spaces,
    /// Not at all, though spaces are written as `▁`.
    Nowhere,
}

/// A component, or the members of a `Sequence` of them.
fn members<'a>(component: &'a Value, key: &str) -> &'a [Value] {
    match &component[key] {
        _ if component.is_null() => &[],
        Value::Array(members) if component["type"] == "Sequence" => members,
        _ => std::slice::from_ref(component),
    }
}

pub(super) fn normalizer(normalizer: &Value) -> Result<Vec<Step>, Declined> {
    let members = members(normalizer, "normalizers");
    let steps =
        members.iter().zip(1..).map(|(member, number)| step(member, number == members.len()));
    steps.collect::<Option<_>>().ok_or(NotCovered("its normalizer is not one of the usual ones"))
}

fn step(member: &Value, is_last: bool) -> Option<Step> {
    let (pattern, content) = (&member["pattern"], member["content"].as_str());
    Some(match member["type"].as_str()? {
        "NFC" => Step::Nfc,
        "BertNormalizer" => Step::Bert(Bert::deserialize(member).ok()?),
        "Precompiled" => {
            let rules = BASE64_STANDARD.decode(member["precompiled_charsmap"].as_str()?).ok()?;
            Step::Precompiled(CharMap::parse(&rules)?)
        }
        "Prepend" => Step::Prepend(member["prepend"].as_str()?.into()),
        "Strip" => Step::Strip {
            start: member["strip_left"].as_bool()?,
            end: member["strip_right"].as_bool()?,
        },
        "Replace" if pattern["Regex"] == " {2,}" => Step::ReplaceSpaceRuns(content?.into()),
        "Replace" if pattern["String"] == " " && content? == ESCAPED_SPACE && is_last => {
            Step::Unescape
        }
        _ => return None,
    })
}

/// What it changes in a text, and how it then divides it.
pub(super) fn pre_tokenizer(
    pre_tokenizer: &Value,
    normalizer: &[Step],
) -> Result<(Vec<Step>, Division), Declined> {
    let members = members(pre_tokenizer, "pretokenizers");
    let is_unescaped = matches!(normalizer.last(), Some(Step::Unescape));
    let found = match members {
        [] if is_unescaped => Some((Vec::new(), Division::Nowhere)),
        // Gemma splits at spaces when none are left.
        [only] if is_unescaped && only["type"] == "Split" && only["pattern"]["String"] == " " => {
            (only["invert"] == false).then(|| (Vec::new(), Division::Nowhere))
        }
        [only] if only["type"] == "Metaspace" => metaspace(only, normalizer.is_empty()),
        _ if is_unescaped => None,
        [only] if only["type"] == "BertPreTokenizer" => Some((Vec::new(), Division::Bert)),
        [words, last] if words["type"] == "WhitespaceSplit" && last["type"] == "Metaspace" => {
            let is_usual = |(steps, division): &(Vec<_>, _)| {
                steps.len() == 2 && matches!(division, Division::Spaces)
            };
            metaspace(last, false).filter(is_usual).map(|_| (Vec::new(), Division::Words))
        }
        [before @ .., last] if last["type"] == "ByteLevel" => byte_level(before, last),
        _ => None,
    };
    found.ok_or(NotCovered("it splits text in a way of its own"))
}

/// The scheme `first` goes by offsets in the original text, which a normalizer can move. So it is
/// covered only with no normalizer, as `knows_first` tells.
fn metaspace(member: &Value, knows_first: bool) -> Option<(Vec<Step>, Division)> {
    let prefix = match member["prepend_scheme"].as_str().unwrap_or("always") {
        "never" => None,
        _ if member["add_prefix_space"] == false => return None,
        "always" => Some(Step::LeadingSpace { only_first: false }),
        "first" if knows_first => Some(Step::LeadingSpace { only_first: true }),
        _ => return None,
    };
    let division = if member["split"] == false { Division::Nowhere } else { Division::Spaces };
    let steps = [Step::Unescape].into_iter().chain(prefix).collect();
    (member["replacement"] == ESCAPED_SPACE).then_some((steps, division))
}

fn byte_level(before: &[Value], last: &Value) -> Option<(Vec<Step>, Division)> {
    fn isolating_regex(member: &Value) -> Option<&str> {
        let isolates = member["type"] == "Split"
            && member["behavior"] == "Isolated"
            && member["invert"] == false;
        member["pattern"]["Regex"].as_str().filter(|_| isolates)
    }
    let adds_space = last["add_prefix_space"].as_bool()?;
    let splitter = match (before, last["use_regex"].as_bool().unwrap_or(true)) {
        ([], true) => Splitter::Pattern(Pattern::Gpt2),
        _ if adds_space => return None,
        ([digits], true) if digits["type"] == "Digits" && digits["individual_digits"] == true => {
            Splitter::Pattern(Pattern::Gpt2Digits)
        }
        (_, ends_with_gpt2) => {
            let mut regexes: Vec<_> = before.iter().map(isolating_regex).collect::<Option<_>>()?;
            regexes.extend(ends_with_gpt2.then_some(GPT2_REGEX));
            match Pattern::recognize(&regexes) {
                Some(pattern) if Pattern::is_read_alike(regexes[0]) => Splitter::Pattern(pattern),
                _ => Splitter::Chain(RegexChain::new(&regexes)?),
            }
        }
    };
    let spacing = adds_space.then_some(Step::LeadingSpace { only_first: false });
    Some((spacing.into_iter().collect(), Division::Bytes(splitter)))
}
