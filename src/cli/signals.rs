//! Ctrl-C and SIGTERM ask the run to stop. It ends the way that the signal would have ended it, so
//! that a shell or a scheduler sees the cause.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};

use crate::Error;
use crate::base::progress::Interrupt;
use crate::base::terminal;

const POLL: Duration = Duration::from_millis(50);
/// A run that waits for a pipe or a server cannot answer. What it has saved is as good after a kill.
const PATIENCE: Duration = Duration::from_millis(1500);

pub(super) fn listen(interrupt: &Interrupt) {
    for signal in [SIGINT, SIGTERM] {
        // If this fails, the signal ends the process at once.
        let _ = signal_hook::flag::register_usize(signal, interrupt.0.clone(), signal as usize);
    }
    let interrupt = interrupt.clone();
    std::thread::spawn(move || {
        while interrupt.check().is_ok() {
            std::thread::sleep(POLL);
        }
        std::thread::sleep(PATIENCE);
        terminal::tell_error(&Error::Interrupted);
        pass_on(&interrupt);
    });
}

/// Ends the process, if a signal has come.
pub(super) fn pass_on(interrupt: &Interrupt) {
    if let signal @ 1.. = interrupt.0.load(Relaxed) {
        let _ = signal_hook::low_level::emulate_default_handler(signal as i32);
    }
}
