//! What the Python package needs of this crate. It is no part of the crate's interface.

mod call;
mod codec;
mod view;

pub use call::{Call, Event, Input};
pub use codec::Codec;
pub use view::{Array, View};

pub use crate::cli::engine::Host;
pub use crate::cli::engine::ray::{Answer, Needs, Ray};
pub use crate::cli::jobs::Report;
pub use crate::cli::keywords::{Keywords, Value};
pub use crate::cli::meter::Status;
pub use crate::cli::terminal::line as printable;
pub use crate::feed::{FEED_NAMES, Fed, IdArray, ItemKind, Items, failed_feed};

/// To be called once, before all else.
pub fn prepare(host: Host) {
    crate::cli::engine::HOST.get_or_init(|| host);
    crate::guard::silence();
}
