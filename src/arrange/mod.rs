//! Decides, from the records alone, which split each document or row goes to and in what order.
//!
//! The order is that of a sort key, a hash of the seed and the document's number. So it is uniform
//! over the whole corpus, and no thread count or division of the work can change it. Users rely on
//! both the key and the split rule across releases: tests pin them.

mod numpy;
mod rows;
#[cfg(test)]
mod tests;

use bytemuck::{Pod, Zeroable};

pub(crate) use rows::arrange_rows;

use crate::config::{Settings, SplitBy, Val};
use crate::layout::{Item, Layout, Placed};
use crate::spill::{Scratch, Sorter, Tape};
use crate::{Result, hash};

pub(crate) struct Arrangement {
    pub train: Layout,
    pub val: Layout,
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

/// Splits and shuffles documents. Both those to split and any from `--val-input` are in input order.
pub(crate) fn arrange(
    Arrangement { train, val }: Arrangement,
    settings: &Settings,
    scratch: &Scratch,
) -> Result<Arrangement> {
    let holds_out = settings.holds_out() && settings.split_by != SplitBy::Sequence;
    if !holds_out && !settings.shuffle.has_documents() {
        return Ok(Arrangement { train, val });
    }
    let all = Documents::new(train, settings, scratch)?;
    let (rule, val) = if holds_out {
        let rule = all.rule()?;
        (rule, all.chosen(rule, true)?.finish()?)
    } else {
        let val = Documents::new(val, settings, scratch)?.chosen(Rule::Below(0), false)?;
        (Rule::Below(0), val.finish()?)
    };
    let train = all.chosen(rule, false)?;
    // The merge needs as much of the disk as this gives back.
    drop(all);
    Ok(Arrangement { train: train.finish()?, val })
}

/// What is held out.
#[derive(Clone, Copy)]
enum Rule {
    /// The documents whose places are below this.
    Below(u64),
    /// The tokens from this one on.
    From(u64),
}

struct Documents<'a> {
    layout: Layout,
    /// For `--split-by numpy`: each one's place in NumPy's order.
    ranks: Option<Tape<u64>>,
    settings: &'a Settings,
    scratch: &'a Scratch,
}

impl<'a> Documents<'a> {
    fn new(layout: Layout, settings: &'a Settings, scratch: &'a Scratch) -> Result<Self> {
        let ranks = (settings.split_by == SplitBy::Numpy)
            .then(|| numpy::ranks(settings.seed, layout.parts, scratch));
        Ok(Self { ranks: ranks.transpose()?, layout, settings, scratch })
    }

    /// Calls `visit` with each document, its sort key, and its place for holding out: the top of
    /// its text's hash, in which the seed has no part; or NumPy's rank.
    fn each(&self, mut visit: impl FnMut(Placed, u64, u64) -> Result<()>) -> Result<()> {
        let mut ranks = self.ranks.as_ref().map(Tape::all);
        for (placed, number) in self.layout.items.all().zip(0..) {
            let placed = placed?;
            match ranks.as_mut().and_then(Iterator::next).transpose()? {
                Some(rank) => visit(placed, rank, rank)?,
                None => visit(placed, sort_key(self.settings.seed, number), placed.item.hash[1])?,
            }
        }
        Ok(())
    }

    fn rule(&self) -> Result<Rule> {
        let Layout { length: tokens, parts: documents, .. } = self.layout;
        Ok(match (self.settings.split_by, self.settings.val) {
            (SplitBy::Tail, Val::Fraction(share)) => {
                Rule::From((tokens as f64 * (1.0 - share)) as u64)
            }
            (SplitBy::Tail, Val::Tokens(count)) => Rule::From(tokens.saturating_sub(count)),
            (SplitBy::Numpy, Val::Fraction(share)) => {
                Rule::Below((share * documents as f64).ceil() as u64)
            }
            (_, Val::Fraction(share)) => Rule::Below((share * 2f64.powi(64)) as u64),
            (_, Val::Tokens(count)) => Rule::Below(self.place_after(count)?),
        })
    }

    /// The first place below which the documents have at least `wanted` tokens.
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

    fn chosen(&self, rule: Rule, is_val: bool) -> Result<Ordered> {
        let shuffles = self.settings.shuffle.has_documents();
        let mut split = Ordered::new(shuffles, self.layout.parts, self.scratch)?;
        self.each(|placed, key, place| match rule {
            // The parts lack half a frame each, so they stay at the seam, where they touch no other.
            Rule::From(seam) if placed.place().start < seam && seam < placed.end => {
                let (item, cut) = (placed.item, seam - placed.place().start);
                match is_val {
                    true => split.push(0, item.slice(cut..item.length)),
                    false => split.push(u64::MAX, item.slice(0..cut)),
                }
            }
            Rule::From(seam) if (placed.end > seam) == is_val => split.push(key, placed.item),
            Rule::Below(limit) if (place < limit) == is_val => split.push(key, placed.item),
            _ => Ok(()),
        })?;
        Ok(split)
    }
}

fn sort_key(seed: u64, number: u64) -> u64 {
    // The key has room for several sources and repeated documents, so a mix need not change it.
    let (source, copy) = (0, 0);
    hash::of_words([seed, source, number, copy])
}
