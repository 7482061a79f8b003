//! What the formats have in common.

pub(super) mod allowance;
mod array;
pub(super) mod example;
pub(super) mod pages;
pub(super) mod piece;
pub(super) mod read;
pub(super) mod records;
pub(super) mod riegeli;
pub(super) mod row_groups;
pub(super) mod shard;
pub(super) mod wire;
pub(super) mod write;
