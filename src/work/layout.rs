//! A run of items, and where each ends. Arranging and packing make one layout from another, and
//! touch no payload. Lengths count tokens; or bytes, for an untokenized format.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::io::spill::{Scratch, SpillVec};

/// A document, a part of one, or padding.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Item {
    /// The place of its document among all that were read.
    pub number: u64,
    /// Where its first token is in the log. Its other tokens follow that one.
    pub address: u64,
    pub length: u64,
    /// An offset into the origins.
    pub origin: u64,
    pub line: u64,
    /// The hash of its document's text: the low half, and then the high one.
    pub hash: [u64; 2],
    /// How many tokens of its document come before it.
    pub offset: u32,
    /// For `convert`: the padding that stood before it.
    pub padding_before: u32,
}

impl Item {
    pub fn padding(length: u64) -> Self {
        Self { number: u64::MAX, length, ..Self::default() }
    }

    pub fn is_padding(&self) -> bool {
        self.number == u64::MAX
    }

    pub fn slice(self, tokens: Range<u64>) -> Self {
        Self {
            address: self.address + tokens.start,
            length: tokens.end - tokens.start,
            offset: self.offset.saturating_add(tokens.start.try_into().unwrap_or(u32::MAX)),
            ..self
        }
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Placed {
    pub end: u64,
    pub item: Item,
}

impl Placed {
    pub fn place(&self) -> Range<u64> {
        self.end - self.item.length..self.end
    }
}

/// What a layout holds.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Size {
    pub tokens: u64,
    /// The items that are not padding.
    pub parts: u64,
    /// The items that have at least one token.
    pub filled_items: u64,
    /// The tokens of padding.
    pub padding: u64,
}

impl Size {
    fn of(item: &Item) -> Self {
        Self {
            tokens: item.length,
            parts: (!item.is_padding()).into(),
            filled_items: (item.length > 0).into(),
            padding: if item.is_padding() { item.length } else { 0 },
        }
    }

    fn combine(self, other: Self, operation: fn(u64, u64) -> u64) -> Self {
        Self {
            tokens: operation(self.tokens, other.tokens),
            parts: operation(self.parts, other.parts),
            filled_items: operation(self.filled_items, other.filled_items),
            padding: operation(self.padding, other.padding),
        }
    }

    pub fn plus(self, other: Self) -> Self {
        self.combine(other, u64::strict_add)
    }
}

/// The stretch of a split that one partition holds.
pub(crate) struct Layout {
    /// Their ends count from `start`, so that the stretch can move without touching them.
    items: SpillVec<Placed>,
    /// The tokens of the split that earlier partitions hold.
    pub start: u64,
    pub size: Size,
    /// No item is longer than this.
    pub longest: u64,
}

impl Layout {
    pub fn new(scratch: &Scratch) -> Result<Self> {
        Ok(Self { items: SpillVec::new(scratch)?, start: 0, size: Size::default(), longest: 0 })
    }

    pub fn end(&self) -> u64 {
        self.start + self.size.tokens
    }

    pub fn item_count(&self) -> u64 {
        self.items.len()
    }

    pub fn get(&self, number: u64) -> Result<Placed> {
        self.items.get(number).map(|placed| Placed { end: self.start + placed.end, ..placed })
    }

    pub fn range(&self, numbers: Range<u64>) -> impl Iterator<Item = Result<Placed>> {
        let moved = |placed: Placed| Placed { end: self.start + placed.end, ..placed };
        self.items.values(numbers).map(move |placed| placed.map(moved))
    }

    pub fn iter(&self) -> impl Iterator<Item = Result<Placed>> {
        self.range(0..self.item_count())
    }

    /// Calls `visit` with each item, in order.
    pub fn each(&self, mut visit: impl FnMut(Placed) -> Result<()>) -> Result<()> {
        self.iter().try_for_each(|placed| visit(placed?))
    }

    /// The last item that `is_wanted`.
    pub fn find_last(&self, is_wanted: impl Fn(&Item) -> bool) -> Result<Option<Placed>> {
        let mut backward = (0..self.item_count()).rev().map(|number| self.get(number));
        backward.find(|found| found.as_ref().map_or(true, |one| is_wanted(&one.item))).transpose()
    }

    #[inline]
    pub fn push(&mut self, item: Item) -> Result<()> {
        self.size = self.size.plus(Size::of(&item));
        self.longest = self.longest.max(item.length);
        self.items.push(Placed { end: self.size.tokens, item })
    }

    pub fn pad(&mut self, tokens: u64) -> Result<()> {
        if tokens > 0 { self.push(Item::padding(tokens)) } else { Ok(()) }
    }

    /// Cuts or pads it, so that it ends before this token of the split.
    pub fn resize(&mut self, end: u64) -> Result<()> {
        self.truncate(end)?;
        self.pad(end - self.end())
    }

    /// Keeps what lies before this token of the split.
    pub fn truncate(&mut self, end: u64) -> Result<()> {
        if end < self.start {
            while self.items.pop()?.is_some() {}
            (self.start, self.size) = (end, Size::default());
        }
        while self.end() > end {
            let Placed { item, .. } = self.items.pop()?.expect("the tokens are in some item");
            self.size = self.size.combine(Size::of(&item), u64::strict_sub);
            if self.end() < end {
                self.push(item.slice(0..end - self.end()))?;
            }
        }
        Ok(())
    }
}

/// The stretches of consecutive partitions, read as one layout. Nothing is copied to join them.
pub(crate) struct JoinedLayout {
    pub stretches: Vec<Layout>,
    /// For each stretch, the number of its first item; and then the count of all items.
    pub first_items: Vec<u64>,
    pub tokens: Range<u64>,
    pub longest: u64,
}

impl JoinedLayout {
    /// There must be at least one stretch. Each is moved to the end of the one before.
    pub fn new(mut stretches: Vec<Layout>) -> Self {
        let (mut tokens, mut first_items) = (stretches[0].start..stretches[0].start, vec![0]);
        for (number, stretch) in stretches.iter_mut().enumerate() {
            stretch.start = tokens.end;
            tokens.end = stretch.end();
            first_items.push(first_items[number] + stretch.item_count());
        }
        let longest = stretches.iter().map(|stretch| stretch.longest).max().unwrap_or(0);
        Self { stretches, first_items, tokens, longest }
    }

    pub fn token_count(&self) -> u64 {
        self.tokens.end - self.tokens.start
    }

    pub fn item_count(&self) -> u64 {
        self.first_items[self.stretches.len()]
    }

    fn stretch_with(&self, item: u64) -> usize {
        self.first_items.partition_point(|&first| first <= item) - 1
    }

    pub fn get(&self, number: u64) -> Result<Placed> {
        let stretch = self.stretch_with(number);
        self.stretches[stretch].get(number - self.first_items[stretch])
    }

    pub fn range(&self, numbers: Range<u64>) -> impl Iterator<Item = Result<Placed>> {
        let stretches = self.stretches.iter().zip(&self.first_items);
        let wanted = stretches
            .skip(self.stretch_with(numbers.start))
            .take_while(move |&(_, &first)| first < numbers.end);
        wanted.flat_map(move |(stretch, &first)| {
            let end = (numbers.end - first).min(stretch.item_count());
            stretch.range(numbers.start.saturating_sub(first)..end)
        })
    }

    /// How many items end before this token.
    pub fn count_ending_before(&self, token: u64) -> Result<u64> {
        let number = self.stretches.partition_point(|stretch| stretch.end() < token);
        let Some(Layout { items, start, .. }) = self.stretches.get(number) else {
            return Ok(self.item_count());
        };
        Ok(self.first_items[number] + items.partition_point(|placed| start + placed.end < token)?)
    }

    /// Each item that has some of these tokens, cut down to them.
    pub fn parts_of(&self, tokens: Range<u64>) -> Result<impl Iterator<Item = Result<Placed>>> {
        let items = self.range(self.count_ending_before(tokens.start + 1)?..self.item_count());
        let cut = move |placed: Placed| {
            let (start, end) = (placed.place().start, placed.end.min(tokens.end));
            let first = start.max(tokens.start);
            (first < tokens.end)
                .then(|| Placed { end, item: placed.item.slice(first - start..end - start) })
        };
        Ok(items.map_while(move |placed| placed.map(&cut).transpose()))
    }
}
