//! Packs a split's documents into rows of one length. Rows are not marked: they are every so many
//! tokens of the result, in which padding stands as items of its own.

mod best_fit;
#[cfg(test)]
mod tests;

pub(crate) use best_fit::WINDOW_DOCUMENTS;

use crate::Result;
use crate::io::spill::Scratch;
use crate::job::Pack;
use crate::work::layout::Layout;

/// With `Concat` the last row may be short. A document with no tokens is in no row.
pub(crate) fn pack(documents: Layout, row: u64, how: Pack, scratch: &Scratch) -> Result<Layout> {
    let (mut packed, mut window) = (Layout::new(scratch)?, Vec::new());
    for placed in documents.iter() {
        let document = placed?.item;
        match how {
            _ if document.length == 0 => {}
            Pack::Concat => packed.push(document)?,
            Pack::Pad => {
                packed.push(document)?;
                pad_row(&mut packed, row)?;
            }
            Pack::BestFit => window.push(document),
        }
        if window.len() == WINDOW_DOCUMENTS {
            best_fit::pack(&window, row, &mut packed)?;
            window.clear();
        }
    }
    best_fit::pack(&window, row, &mut packed).map(|()| packed)
}

/// Puts back the padding that converted documents had before them.
pub(crate) fn restore(documents: Layout, scratch: &Scratch) -> Result<Layout> {
    let mut packed = Layout::new(scratch)?;
    for placed in documents.iter() {
        let document = placed?.item;
        packed.pad(document.padding_before.into())?;
        packed.push(document)?;
    }
    Ok(packed)
}

/// Fills the last row with padding.
fn pad_row(layout: &mut Layout, row: u64) -> Result<()> {
    layout.resize(layout.end().next_multiple_of(row))
}
