//! Bytes, wherever they are: local and remote files, memory within a budget, and what spills from
//! memory to disk.

pub(crate) mod direct;
pub(crate) mod disk;
pub(crate) mod feed;
pub(crate) mod memory;
pub(crate) mod paths;
pub(crate) mod remote;
pub(crate) mod spill;
pub(crate) mod stored;
