//! The pool of threads that a run works on.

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
    let mut tasks = Vec::from_iter(items.into_iter().map(|item| (Some(item), None)));
    let run = |(item, result): &mut (Option<I>, _)| *result = item.take().map(&work);
    match &mut tasks[..] {
        [only] => run(only),
        // Each spawn wakes a thread at once, where a parallel iterator wakes them one by one.
        tasks => rayon::scope_fifo(|scope| {
            tasks.iter_mut().for_each(|task| scope.spawn_fifo(|_| run(task)))
        }),
    }
    tasks.into_iter().filter_map(|(_, result)| result).collect()
}

/// Drops each item in a task of its own. Giving much memory back to the system takes a while.
pub(crate) fn drop_all<T: Send>(items: Vec<T>) {
    let Ok(_) = map(items, |item| Ok::<_, std::convert::Infallible>(drop(item)));
}
