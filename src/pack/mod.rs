//! Packs a split's documents into rows of one length. Rows are not marked: they are every so many
//! tokens of the result, in which padding stands as items of its own.

mod best_fit;
#[cfg(test)]
mod tests;

use crate::config::{Pack, Tail};
use crate::segment::Item;

pub(crate) struct Packer<'a> {
    pub token_bytes: usize,
    /// The pad token many times over; empty if no setting can need it.
    pub padding: &'a [u8],
}

impl<'a> Packer<'a> {
    /// With `Concat` the last row may be short. A document with no tokens is in no row.
    pub fn pack(&self, mut documents: Vec<Item<'a>>, row: usize, how: Pack) -> Vec<Item<'a>> {
        documents.retain(|document| !document.payload.is_empty());
        let mut packed = Vec::new();
        match how {
            Pack::Concat => return documents,
            Pack::Pad => {
                for document in documents {
                    packed.push(document);
                    self.pad(
                        self.tokens(&document).next_multiple_of(row) - self.tokens(&document),
                        &mut packed,
                    );
                }
            }
            Pack::BestFit => {
                for window in documents.chunks(best_fit::WINDOW_DOCUMENTS) {
                    for parts in best_fit::rows(window, row, self.token_bytes) {
                        let tokens: usize = parts.iter().map(|part| self.tokens(part)).sum();
                        packed.extend(parts);
                        self.pad(row - tokens, &mut packed);
                    }
                }
            }
        }
        packed
    }

    /// Puts back the padding that converted documents had before them.
    pub fn restore(&self, documents: Vec<Item<'a>>) -> Vec<Item<'a>> {
        let mut packed = Vec::with_capacity(documents.len());
        for document in documents {
            self.pad(document.record.padding_before as usize, &mut packed);
            packed.push(document);
        }
        packed
    }

    /// Makes the tokens a multiple of `size`.
    pub fn end(&self, items: &mut Vec<Item<'a>>, size: usize, tail: Tail) {
        let mut extra = items.iter().map(|item| self.tokens(item)).sum::<usize>() % size;
        if tail == Tail::Pad {
            return self.pad((size - extra) % size, items);
        }
        while extra > 0 {
            let last = items.pop().expect("the extra tokens are in some item");
            let kept = self.tokens(&last).saturating_sub(extra);
            extra -= self.tokens(&last) - kept;
            items.extend((kept > 0).then(|| last.slice(0..kept, self.token_bytes)));
        }
    }

    /// The items cut at the end of each row, and where each row begins and the last one ends.
    pub fn rows(&self, items: Vec<Item<'a>>, row: usize) -> (Vec<Item<'a>>, Vec<usize>) {
        let (mut parts, mut bounds, mut room) = (Vec::with_capacity(items.len()), vec![0], row);
        for item in items {
            let mut start = 0;
            while start < self.tokens(&item) {
                let end = self.tokens(&item).min(start + room);
                parts.push(item.slice(start..end, self.token_bytes));
                (room, start) = (room - (end - start), end);
                if room == 0 {
                    bounds.push(parts.len());
                    room = row;
                }
            }
        }
        (parts, bounds)
    }

    fn tokens(&self, item: &Item) -> usize {
        item.payload.len() / self.token_bytes
    }

    fn pad(&self, tokens: usize, items: &mut Vec<Item<'a>>) {
        let mut bytes = tokens * self.token_bytes;
        while bytes > 0 {
            assert!(!self.padding.is_empty(), "the pad token is checked before any work");
            let payload = &self.padding[..bytes.min(self.padding.len())];
            items.push(Item::padding(payload));
            bytes -= payload.len();
        }
    }
}
