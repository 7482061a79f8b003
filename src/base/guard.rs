//! Calls into decoders that panic on some damaged files, where we owe the user an error.

use std::cell::Cell;
use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe};

thread_local! {
    static IS_GUARDED: Cell<bool> = const { Cell::new(false) };
}

/// Whatever `decode` borrows must not be used again after it fails.
pub(crate) fn guarded<T, E: Display>(decode: impl FnOnce() -> Result<T, E>) -> Result<T, String> {
    let was_guarded = IS_GUARDED.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(decode));
    IS_GUARDED.set(was_guarded);
    outcome.map_err(|_| "the decoder gave up on it".to_owned())?.map_err(|error| error.to_string())
}

/// Keeps those panics off standard error. The hook is the program's, so the library leaves it be.
pub(crate) fn silence() {
    let show = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if !IS_GUARDED.get() {
            show(info);
        }
    }));
}
