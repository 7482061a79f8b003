//! `--val-per-source`: keeps the validation of each source apart.
//!
//! One partition gets all of a source's validation, and the sources stand in the recipe's order. So
//! a source is shuffled, packed and written with no word from the other partitions.

use std::ops::Range;

use super::numbering::Numbering;
use super::partition::{KeyedItem, Partition};
use crate::base::ranges::range_of;
use crate::base::words::{counted, quoted};
use crate::job::Tail;
use crate::work::layout::{Item, JoinedLayout, Layout, Placed};
use crate::{Error, Result, Split};

const VAL: usize = Split::Val as usize;

/// What one source has of a layout.
pub(crate) struct Section {
    pub source: usize,
    pub items: Range<u64>,
    pub tokens: Range<u64>,
}

/// Whether the sources of this split are kept apart.
pub(crate) fn applies(partition: &Partition, split: usize) -> bool {
    split == VAL && partition.job.settings.val_per_source
}

/// Tells the source of each item of a layout in turn. Padding is of the source before it.
pub(super) fn follow_sources(numbering: &Numbering) -> impl FnMut(&Item) -> usize {
    let mut source = 0;
    move |item| {
        if !item.is_padding() {
            source = numbering.source_of(item).expect("all validation is of some source");
        }
        source
    }
}

fn sections_of(
    items: impl Iterator<Item = Result<Placed>>,
    numbering: &Numbering,
) -> Result<Vec<Section>> {
    let (mut sections, mut source_of) = (Vec::<Section>::new(), follow_sources(numbering));
    for (placed, number) in items.zip(0..) {
        let placed = placed?;
        let source = source_of(&placed.item);
        match sections.last_mut().filter(|last| last.source == source) {
            Some(last) => (last.items.end, last.tokens.end) = (number + 1, placed.end),
            None => {
                sections.push(Section { source, items: number..number + 1, tokens: placed.place() })
            }
        }
    }
    Ok(sections)
}

/// The sources that a layout of validation has, in order.
pub(crate) fn sections(layout: &JoinedLayout, numbering: &Numbering) -> Result<Vec<Section>> {
    sections_of(layout.range(0..layout.item_count()), numbering)
}

fn owner_of(partition: &Partition, source: usize) -> usize {
    range_of(source as u64, partition.job.settings.sources.len() as u128, partition.count())
}

/// Addresses an item of validation to the partition that has its source, to be sorted within that.
pub(super) fn address(
    partition: &Partition,
    source: usize,
    keyed: KeyedItem,
) -> (usize, KeyedItem) {
    (owner_of(partition, source), KeyedItem { list: (VAL + source) as u64, ..keyed })
}

/// Has `change` remake the layout of each source in `val` by itself, and then makes its tokens a
/// multiple of `size`.
pub(super) fn remake(
    partition: &Partition,
    val: &Layout,
    (size, tail): (u64, Tail),
    change: impl Fn(Layout) -> Result<Layout>,
) -> Result<Layout> {
    let mut all = Layout::new(partition.scratch)?;
    for section in sections_of(val.iter(), &partition.overview.numbering)? {
        let mut own = Layout::new(partition.scratch)?;
        val.range(section.items).try_for_each(|placed| own.push(placed?.item))?;
        let mut own = change(own)?;
        own.resize(tail.round(own.end(), size))?;
        own.each(|placed| all.push(placed.item))?;
    }
    Ok(all)
}

/// Refuses a source of this partition that would get no file.
pub(super) fn refuse_empty_source(partition: &mut Partition) -> Result<()> {
    let (settings, counts) = (partition.job.settings, &partition.report.ledger.sources);
    let is_empty = |&source: &usize| {
        owner_of(partition, source) == partition.number
            && counts.get(source).is_none_or(|counts| counts.written_tokens[VAL] == 0)
    };
    let Some(source) = (0..settings.sources.len()).find(is_empty) else {
        return Ok(());
    };
    let cut_to = settings.chunk_tokens().or(settings.seq_len.filter(|_| !settings.packs_whole()));
    let (lack, or_pad) = match cut_to.filter(|_| settings.tail == Tail::Drop) {
        Some(tokens) => (format!("less than {}", counted(tokens, "token")), "pass --tail pad, "),
        None => ("no document".into(), ""),
    };
    Err(Error::Empty {
        message: format!(
            "source {} has {lack} for validation, so it would get no file",
            quoted(&settings.sources[source].name)
        ),
        hint: format!("raise --val, {or_pad}or leave out --val-per-source"),
    })
}
