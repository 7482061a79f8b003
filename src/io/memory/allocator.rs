//! Keeps the C library from hoarding what is freed.
//!
//! Once glibc has seen a large block freed, it keeps up to 64 MiB of such blocks for each thread.
//! No cap can allow for that unless it is generous.

pub(super) const HOARD_BYTES: u64 = 64 << 20;

/// Has blocks of 2 MiB or more go back to the system at once. It holds for the whole process.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code)]
pub(super) fn stop_hoarding() {
    // With the padding, a thread's heap need not grow page by page, which holds up all the others.
    let settings = [
        (libc::M_MMAP_THRESHOLD, 2 << 20),
        (libc::M_TRIM_THRESHOLD, 4 << 20),
        (libc::M_TOP_PAD, 4 << 20),
    ];
    for (setting, bytes) in settings {
        // SAFETY: it takes two plain numbers, and these only choose where later blocks come from.
        unsafe { libc::mallopt(setting, bytes) };
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub(super) fn stop_hoarding() {}
