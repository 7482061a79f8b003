//! From arranged tokens to a dataset's files: the formats, their shards, and the folder that they
//! are staged and published in.

pub(crate) mod folder;
pub(crate) mod format;
pub(crate) mod write;
