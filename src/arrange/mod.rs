//! Decides, from the records alone, which split each document or row goes to and in what order.
//!
//! The order is that of a sort key, a hash of the seed and the document's number. So it is uniform
//! over the whole corpus, and no thread count or division of the work can change it. Users rely on
//! both the key and the split rule across releases: tests pin them.

mod dedup;
pub(crate) mod ledger;
mod mix;
mod numpy;
pub(crate) mod pack;
mod rows;
#[cfg(test)]
mod tests;

use bytemuck::{Pod, Zeroable};

pub(crate) use dedup::{Duplicates, Hashed, dedup, each_hashed, without_copies};
pub(crate) use mix::{Mix, sampling_key, targets};
pub(crate) use rows::{Rows, arrange_rows, moves_rows};

use crate::Result;
use crate::base::hash;
use crate::io::spill::{Scratch, Sorter, SpillVec};
use crate::job::{Settings, SplitBy, Val};
use crate::work::layout::{Item, Layout, Placed, Size};
use crate::work::segment::Reason;

pub(crate) struct Arrangement {
    pub train: Layout,
    pub val: Layout,
}

impl Arrangement {
    pub fn sizes(&self) -> [Size; 2] {
        [self.train.size(), self.val.size()]
    }
}

/// Takes an item and its sort key.
pub(crate) type Sink<'a> = &'a mut dyn FnMut(u64, Item) -> Result<()>;

/// Is told, in input order, of a document that is used so many times; or if 0, why not.
pub(crate) type Recount<'a> = &'a mut dyn FnMut(&Item, u64, Reason) -> Result<()>;

/// Which documents are of which source. A further copy has its number raised by `count`.
#[derive(Clone, Default)]
pub(crate) struct Numbering {
    /// The first number of each stretch, and its source.
    pub stretches: Vec<(u64, Option<usize>)>,
    pub count: u64,
}

impl Numbering {
    fn stretch_of(&self, item: &Item) -> (u64, Option<usize>) {
        let number = self.original(item);
        let after = self.stretches.partition_point(|&(first, _)| first <= number);
        self.stretches[..after].last().copied().unwrap_or_default()
    }

    pub fn source_of(&self, item: &Item) -> Option<usize> {
        self.stretch_of(item).1
    }

    /// Its place among the documents of its stretch.
    pub fn place_of(&self, item: &Item) -> u64 {
        self.original(item) - self.stretch_of(item).0
    }

    /// The number of the document that it is a copy of.
    pub fn original(&self, item: &Item) -> u64 {
        item.number.checked_rem(self.count).unwrap_or(item.number)
    }

    pub fn key(&self, seed: u64, item: &Item, copy: u64) -> u64 {
        let (first, source) = self.stretch_of(item);
        sort_key(seed, source.unwrap_or(0) as u64, item.number - first, copy)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
struct Keyed {
    key: u64,
    /// Equal keys keep the order that they came in.
    arrival: u64,
    item: Item,
}

/// Makes a layout in the order of keys, or else in the order that the items come in.
struct Ordered {
    layout: Layout,
    sorter: Option<Sorter<Keyed>>,
    arrivals: u64,
}

impl Ordered {
    fn new(is_by_key: bool, expected: u64, scratch: &Scratch) -> Result<Self> {
        let sorter = is_by_key.then(|| Sorter::new(scratch, expected)).transpose()?;
        Ok(Self { layout: Layout::new(scratch)?, sorter, arrivals: 0 })
    }

    fn push(&mut self, key: u64, item: Item) -> Result<()> {
        self.arrivals += 1;
        match &mut self.sorter {
            Some(sorter) => sorter.push(Keyed { key, arrival: self.arrivals, item }),
            None => self.layout.push(item),
        }
    }

    fn finish(mut self) -> Result<Layout> {
        if let Some(sorter) = self.sorter {
            sorter.each(|keyed| self.layout.push(keyed.item))?;
        }
        Ok(self.layout)
    }
}

/// The memory that [`arrange`] needs beyond its sorts, for so many documents.
pub(crate) fn unspilled_bytes(settings: &Settings, documents: u64) -> u64 {
    if settings.split_by == SplitBy::Numpy { numpy::bytes_for(documents) } else { 0 }
}

pub(crate) fn holds_out_documents(settings: &Settings) -> bool {
    settings.holds_out() && settings.split_by != SplitBy::Sequence
}

/// Splits, mixes and shuffles documents. Both those to split and any that came as validation are in
/// input order. Also returns the tokens that each source has for training.
pub(crate) fn arrange(
    Arrangement { train, val }: Arrangement,
    numbering: &Numbering,
    settings: &Settings,
    scratch: &Scratch,
    recount: Recount,
) -> Result<(Arrangement, Vec<u64>)> {
    let holds_out = holds_out_documents(settings);
    let (shuffles, mixes) = (settings.shuffle.has_documents(), !settings.sources.is_empty());
    if !holds_out && !shuffles && !mixes {
        return Ok((Arrangement { train, val }, Vec::new()));
    }
    let all = Documents::new(train.size(), 0, train, numbering, settings, scratch)?;
    let rule = all.rule(|tokens| all.place_after(tokens))?;
    let mut held =
        Ordered::new(shuffles, val.parts + u64::from(holds_out) * all.layout.parts, scratch)?;
    if holds_out {
        all.choose(rule, true, &mut |key, item| held.push(key, item))?;
    }
    let given = Documents::new(val.size(), 0, val, numbering, settings, scratch)?;
    given.choose(Rule::NONE, false, &mut |key, item| held.push(key, item))?;
    drop(given);
    let val = held.finish()?;
    let mut train = Ordered::new(shuffles && !mixes, all.layout.parts, scratch)?;
    all.choose(rule, false, &mut |key, item| train.push(key, item))?;
    // The merge needs as much of the disk as this gives back.
    drop(all);
    let (train, available) = match mixes {
        true => mix::mix(train.finish()?, numbering, settings, scratch, recount)?,
        false => (train.finish()?, Vec::new()),
    };
    Ok((Arrangement { train, val }, available))
}

/// What is held out.
#[derive(Clone, Copy)]
pub(crate) enum Rule {
    /// The documents whose places are below this.
    Below(u64),
    /// The tokens from this one on.
    From(u64),
}

impl Rule {
    pub const NONE: Self = Self::Below(0);
}

/// The documents of a split in input order, or a stretch of them.
pub(crate) struct Documents<'a> {
    layout: Layout,
    /// Of the whole split, and how many of its documents come before these.
    whole: Size,
    before: u64,
    /// For `--split-by numpy`: each one's place in NumPy's order.
    ranks: Option<SpillVec<u64>>,
    numbering: &'a Numbering,
    settings: &'a Settings,
    scratch: &'a Scratch,
}

impl<'a> Documents<'a> {
    pub fn new(
        whole: Size,
        before: u64,
        layout: Layout,
        numbering: &'a Numbering,
        settings: &'a Settings,
        scratch: &'a Scratch,
    ) -> Result<Self> {
        let ranks = (settings.split_by == SplitBy::Numpy)
            .then(|| numpy::ranks(settings.seed, whole.parts, scratch));
        Ok(Self { ranks: ranks.transpose()?, layout, whole, before, numbering, settings, scratch })
    }

    pub fn into_layout(self) -> Layout {
        self.layout
    }

    /// Calls `visit` with each document, its sort key, and its place for holding out: the top of
    /// its text's hash, in which the seed has no part; or NumPy's rank.
    pub fn each(&self, mut visit: impl FnMut(Placed, u64, u64) -> Result<()>) -> Result<()> {
        let mut ranks = self.ranks.as_ref().map(|all| all.values(self.before..all.len()));
        for placed in self.layout.items.all() {
            let placed = placed?;
            match ranks.as_mut().and_then(Iterator::next).transpose()? {
                Some(rank) => visit(placed, rank, rank)?,
                None => visit(
                    placed,
                    self.numbering.key(self.settings.seed, &placed.item, 0),
                    placed.item.hash[1],
                )?,
            }
        }
        Ok(())
    }

    /// `place_after` finds the first place below which the documents have so many tokens.
    pub fn rule(&self, place_after: impl FnOnce(u64) -> Result<u64>) -> Result<Rule> {
        let Size { tokens, parts: documents, .. } = self.whole;
        Ok(match (self.settings.split_by, self.settings.val) {
            _ if !holds_out_documents(self.settings) => Rule::NONE,
            (SplitBy::Tail, Val::Fraction(share)) => {
                Rule::From((tokens as f64 * (1.0 - share)) as u64)
            }
            (SplitBy::Tail, Val::Tokens(count)) => Rule::From(tokens.saturating_sub(count)),
            (SplitBy::Numpy, Val::Fraction(share)) => {
                Rule::Below((share * documents as f64).ceil() as u64)
            }
            (_, Val::Fraction(share)) => Rule::Below((share * 2f64.powi(64)) as u64),
            (_, Val::Tokens(count)) => Rule::Below(place_after(count)?),
        })
    }

    fn place_after(&self, wanted: u64) -> Result<u64> {
        let mut by_place = Sorter::new(self.scratch, self.layout.parts)?;
        self.each(|placed, _, place| by_place.push([place, placed.item.length]))?;
        let (mut sum, mut limit) = (0, u64::MAX);
        by_place.each(|[place, tokens]| {
            sum += tokens;
            if sum >= wanted {
                limit = limit.min(place.saturating_add(1));
            }
            Ok(())
        })?;
        Ok(limit)
    }

    pub fn choose(&self, rule: Rule, is_val: bool, split: Sink) -> Result<()> {
        self.each(|placed, key, place| match rule {
            // The parts lack half a frame each, so they stay at the seam, where they touch no other.
            Rule::From(seam) if placed.place().start < seam && seam < placed.end => {
                let (item, cut) = (placed.item, seam - placed.place().start);
                match is_val {
                    true => split(0, item.slice(cut..item.length)),
                    false => split(u64::MAX, item.slice(0..cut)),
                }
            }
            Rule::From(seam) if (placed.end > seam) == is_val => split(key, placed.item),
            Rule::Below(limit) if (place < limit) == is_val => split(key, placed.item),
            _ => Ok(()),
        })
    }
}

/// `number` counts the documents of its source, after the filters and before dedup.
fn sort_key(seed: u64, source: u64, number: u64, copy: u64) -> u64 {
    hash::of_words([seed, source, number, copy])
}
