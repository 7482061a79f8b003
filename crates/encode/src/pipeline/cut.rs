//! Finds where a long text can be cut into two that encode as the whole does.

use std::ops::Range;

use super::{Pipeline, Splitter};
use crate::normalize::Buffers;
use crate::split;

/// Longer than any rule of a normalizer.
const MARGIN_BYTES: usize = 64;

impl Pipeline {
    /// The first cut after `from`. It takes out a space if the second text gets one put before it.
    pub fn next_cut(&self, text: &str, from: usize) -> Option<Range<usize>> {
        let is_candidate: fn(char, char) -> bool = match self.splitter {
            Splitter::Pattern(_) => split::always_splits,
            Splitter::Cuts(_) => |before, after| before.is_alphanumeric() && after == ' ',
            Splitter::Whole | Splitter::Regex(_) | Splitter::Chain(_) => return None,
        };
        let from = text.ceil_char_boundary(from);
        let neighbours = text[from..].chars().zip(text[from..].char_indices().skip(1));
        let candidates = neighbours.filter(|&(before, (_, after))| is_candidate(before, after));
        let mut cuts = candidates.flat_map(|(_, (offset, after))| {
            let at = from + offset;
            [Some(at..at), (after == ' ').then_some(at..at + 1)].into_iter().flatten()
        });
        cuts.find(|cut| self.is_safe(text, cut))
    }

    /// Tries the cut on the text around it.
    fn is_safe(&self, text: &str, cut: &Range<usize>) -> bool {
        let (raw_added, added) = (&self.added_before_normalizing, &self.added_after_normalizing);
        let margin = MARGIN_BYTES + raw_added.longest_bytes().max(added.longest_bytes());
        let start = text.floor_char_boundary(cut.start.saturating_sub(margin));
        let end = text.ceil_char_boundary(cut.end + margin);
        let (mut normalized, mut spaced) = (Buffers::default(), Buffers::default());
        let prepared = [start..cut.start, cut.end..end, start..end].map(|range| {
            let text = normalized.apply(&self.normalizer, &text[range], true);
            // Where normalizing leaves little, an added token might reach beyond the margin.
            let is_clear = text.len() >= added.longest_bytes() && !added.occur_in(text);
            is_clear.then(|| spaced.apply(&self.spacing, text, true).to_owned())
        });
        let [Some(left), Some(right), Some(whole)] = prepared else {
            return false;
        };
        let splits = match (&self.splitter, left.chars().last(), right.chars().next()) {
            (Splitter::Pattern(_), Some(before), Some(after)) => {
                split::always_splits(before, after)
            }
            (Splitter::Cuts(cuts), Some(_), Some(' ')) => {
                cuts.divides(left.as_bytes()[left.len() - 1], b' ')
            }
            _ => false,
        };
        // An added token beyond the margin might swallow whitespace that reaches to it.
        let has_body = !text[cut.end..end].trim().is_empty();
        splits && has_body && whole == left + &right && !raw_added.occur_in(&text[start..end])
    }
}
