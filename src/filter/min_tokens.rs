//! `--min-tokens`.

use super::{Filter, Verdict};

pub(super) struct MinTokens(pub u64);

impl Filter for MinTokens {
    fn judge_tokens(&self, tokens: u64) -> Verdict {
        if tokens >= self.0 { Verdict::Keep } else { Verdict::Drop("min_tokens") }
    }
}
