//! Filters.

pub(crate) mod clean;
