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
    /// Its document's place among all that were read.
    pub number: u64,
    /// Where its first token is kept. The others follow.
    pub address: u64,
    pub length: u64,
    /// An offset into the origins.
    pub origin: u64,
    pub line: u64,
    /// Of its document's text: the low half, and then the high one.
    pub hash: [u64; 2],
    /// The tokens of its document before it.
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
    pub parts: u64,
    pub padding: u64,
}

impl Size {
    pub fn plus(self, other: Self) -> Self {
        let (parts, padding) = (self.parts + other.parts, self.padding + other.padding);
        Self { tokens: self.tokens + other.tokens, parts, padding }
    }
}

pub(crate) struct Layout {
    pub items: SpillVec<Placed>,
    /// Where its first item begins. On a cluster, other tasks have what comes before.
    pub start: u64,
    pub end: u64,
    /// The items that are no padding.
    pub parts: u64,
    /// The tokens of the others.
    pub padding: u64,
    /// No item is longer.
    pub longest: u64,
}

impl Layout {
    pub fn new(scratch: &Scratch) -> Result<Self> {
        Self::starting_at(0, scratch)
    }

    pub fn starting_at(start: u64, scratch: &Scratch) -> Result<Self> {
        Ok(Self {
            items: SpillVec::new(scratch)?,
            start,
            end: start,
            parts: 0,
            padding: 0,
            longest: 0,
        })
    }

    pub fn size(&self) -> Size {
        Size { tokens: self.end - self.start, parts: self.parts, padding: self.padding }
    }

    /// Calls `visit` with each item, in order.
    pub fn each(&self, mut visit: impl FnMut(Placed) -> Result<()>) -> Result<()> {
        self.items.all().try_for_each(|placed| visit(placed?))
    }

    pub fn push(&mut self, item: Item) -> Result<()> {
        self.end += item.length;
        self.longest = self.longest.max(item.length);
        self.parts += u64::from(!item.is_padding());
        self.padding += if item.is_padding() { item.length } else { 0 };
        self.items.push(Placed { end: self.end, item })
    }

    pub fn pad(&mut self, tokens: u64) -> Result<()> {
        if tokens > 0 { self.push(Item::padding(tokens)) } else { Ok(()) }
    }

    /// Keeps what lies before this token.
    pub fn truncate(&mut self, tokens: u64) -> Result<()> {
        if tokens < self.start {
            while self.items.pop()?.is_some() {}
            (self.start, self.end, self.parts, self.padding) = (tokens, tokens, 0, 0);
        }
        while self.end > tokens {
            let Placed { item, .. } = self.items.pop()?.expect("the tokens are in some item");
            self.end -= item.length;
            self.parts -= u64::from(!item.is_padding());
            self.padding -= if item.is_padding() { item.length } else { 0 };
            if self.end < tokens {
                self.push(item.slice(0..tokens - self.end))?;
            }
        }
        Ok(())
    }

    /// Each item that has some of these tokens, cut down to them.
    pub fn parts_of(&self, tokens: Range<u64>) -> Result<impl Iterator<Item = Result<Placed>>> {
        let first = self.items.partition_point(|placed| placed.end <= tokens.start)?;
        let cut = move |placed: Placed| {
            let (start, end) = (placed.place().start, placed.end.min(tokens.end));
            let first = start.max(tokens.start);
            (first < tokens.end)
                .then(|| Placed { end, item: placed.item.slice(first - start..end - start) })
        };
        Ok(self
            .items
            .values(first..self.items.len())
            .map_while(move |placed| placed.map(&cut).transpose()))
    }
}
