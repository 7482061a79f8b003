//! What the Python package needs of this crate. It is no part of the crate's interface.

mod call;
mod codec;
mod view;

pub use call::{Call, Event, Input};
pub use codec::Codec;
pub use view::{Array, View};

pub use crate::base::terminal::line as printable;
pub use crate::cli::cluster::Host;
pub use crate::cli::cluster::ray::{Answer, Needs, Ray};
pub use crate::cli::jobs::Report;
pub use crate::cli::keywords::{Keywords, Value};
pub use crate::cli::meter::Status;
pub use crate::io::feed::{FEED_NAMES, Fed, IdArray, ItemKind, Items, failed_feed};
pub use crate::tokenizer::HeldTokenizer;

/// To be called once, before all else.
pub fn prepare(host: Host) {
    crate::cli::cluster::HOST.get_or_init(|| host);
    crate::base::guard::silence();
}
