//! Lets the crash tests break a run at its n-th change to the disk. Only they turn on the feature.
//!
//! `TOKMILL_FAIL=kill:N` ends the process there, with nothing tidied up. `full:N` fills the disk
//! there. `TOKMILL_TINY` shrinks all buffers, so that a small corpus takes the paths of a huge one.
//! `TOKMILL_TINY=ranges` also divides small files into ranges. Such a run cannot share unfinished work
//! with one that lacks the setting.

use std::io;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const KILLED_STATUS: i32 = 86;

fn variable(name: &str) -> Option<String> {
    cfg!(feature = "failpoints").then(|| std::env::var(name).ok()).flatten()
}

/// Comes before each change. `half` does a part of it, as a real crash may.
pub(crate) fn before_change(half: impl FnOnce()) -> io::Result<()> {
    static CHANGES: AtomicU64 = AtomicU64::new(0);
    static FAULT: LazyLock<Option<(bool, u64)>> = LazyLock::new(|| {
        let fault = variable("TOKMILL_FAIL")?;
        let (kind, change) = fault.split_once(':')?;
        Some((kind == "kill", change.parse().ok()?))
    });
    let Some((kills, _)) = FAULT.filter(|&(_, at)| CHANGES.fetch_add(1, Relaxed) >= at) else {
        return Ok(());
    };
    half();
    if kills {
        std::process::exit(KILLED_STATUS);
    }
    Err(io::ErrorKind::StorageFull.into())
}

/// `usual`, unless a test has asked for tiny buffers.
pub(crate) fn or_tiny<T>(usual: T, tiny: T) -> T {
    static IS_TINY: LazyLock<bool> = LazyLock::new(|| variable("TOKMILL_TINY").is_some());
    if *IS_TINY { tiny } else { usual }
}

pub(crate) fn has_tiny_ranges() -> bool {
    variable("TOKMILL_TINY").is_some_and(|value| value == "ranges")
}
