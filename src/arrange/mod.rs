//! Decides, from the records alone, which split each document or row goes to and in what order.
//!
//! The work is a list of [steps](steps) over *partitions*. A [partition](partition) holds a stretch
//! of each split, at first in input order and at last in output order. Between two steps it learns
//! where that stretch begins from the [reports](report) of all partitions, and gets items from them
//! as mail. Threads and clusters run the same steps, and differ only in their [`Exchange`].
//!
//! The order is that of a sort key, a hash of the seed and the document's number. So it is uniform
//! over the whole corpus, and no division of the work can change it. Users rely on both the key and
//! the split rule across releases, and tests pin them.

pub(crate) mod count;
mod dedup;
pub(crate) mod earlier;
pub(crate) mod ledger;
pub(crate) mod mix;
pub(crate) mod near;
pub(crate) mod numbering;
mod numpy;
pub(crate) mod pack;
pub(crate) mod partition;
pub(crate) mod per_source;
pub(crate) mod ranking;
pub(crate) mod report;
mod rows;
mod split;
pub(crate) mod steps;
pub(crate) mod survey;
#[cfg(test)]
mod tests;
pub(crate) mod threads;
