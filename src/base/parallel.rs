//! The pool of threads that a run works on.

use std::sync::Mutex;

use crate::{Error, Result};

/// Runs `work` in a new pool of `threads`, or of one for each core if that is 0. Rayon's global
/// pool is not used, since its threads do not outlive a fork.
pub(crate) fn in_pool<T: Send>(
    threads: usize,
    work: impl FnOnce() -> Result<T> + Send,
) -> Result<T> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().map_err(|error| {
        Error::usage(format!("cannot start {threads} threads: {error}"), "ask for fewer with -j")
    })?;
    pool.install(work)
}

/// Runs `work` on each item as a task of its own, and returns the results in order. Of several
/// errors, that of the first item counts, so that timing does not choose the message.
pub(crate) fn map<I: Send, T: Send, E: Send>(
    items: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> Result<T, E> + Sync,
) -> Result<Vec<T>, E> {
    let tasks = Vec::from_iter(items.into_iter().map(|item| Mutex::new((Some(item), None))));
    run_each(tasks.len(), &|number| {
        let (item, result) = &mut *tasks[number].lock().unwrap();
        *result = item.take().map(&work);
    });
    tasks.into_iter().filter_map(|task| task.into_inner().unwrap().1).collect()
}

/// This is not generic, so that rayon's code is compiled once.
fn run_each(count: usize, run: &(dyn Fn(usize) + Sync)) {
    match count {
        1 => run(0),
        // Each spawn wakes a thread at once, where a parallel iterator wakes them one by one.
        _ => rayon::scope_fifo(|scope| {
            (0..count).for_each(|number| scope.spawn_fifo(move |_| run(number)))
        }),
    }
}

/// Drops each item in a task of its own. Giving much memory back to the system takes a while.
pub(crate) fn drop_all<T: Send>(items: Vec<T>) {
    let items = Vec::from_iter(items.into_iter().map(|item| Mutex::new(Some(item))));
    run_each(items.len(), &|number| drop(items[number].lock().unwrap().take()));
}

/// Runs `work` here, and `background` in the time in which that leaves a core idle, as when it waits
/// for the disk.
pub(crate) fn with_background<T>(work: impl FnOnce() -> T, background: impl Fn() + Sync) -> T {
    let yielding = || {
        // On Linux this is for one thread. With a higher value, a busy machine would starve it.
        #[cfg(target_os = "linux")]
        let _ = rustix::process::nice(6);
        background()
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, yielding);
        let done = work();
        if thread.is_err() {
            background();
        }
        done
    })
}
