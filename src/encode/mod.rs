//! Encode.

pub(crate) mod arrays;
pub(crate) mod build;
pub(crate) mod characters;
pub(crate) mod chat;
pub(crate) mod collector;
pub(crate) mod conversation;
pub(crate) mod convert;
pub(crate) mod decoded;
pub(crate) mod document;
pub(crate) mod idle;
pub(crate) mod inherit;
pub(crate) mod load;
pub(crate) mod mask;
pub(crate) mod recheck;
pub(crate) mod schedule;
pub(crate) mod segments;
pub(crate) mod self_check;
pub(crate) mod source;
pub(crate) mod tokenize;
