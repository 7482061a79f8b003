//! A value whose threads or connections are of no use after a fork, as in a data loader's worker.

use std::sync::Mutex;

pub(super) struct PerProcess<T: 'static> {
    make: fn() -> T,
    /// The value and its process. Dropping a parent's would wait for threads that the child lacks.
    current: Mutex<Option<(u32, &'static T)>>,
}

impl<T> PerProcess<T> {
    pub const fn new(make: fn() -> T) -> Self {
        Self { make, current: Mutex::new(None) }
    }

    pub fn get(&self) -> &'static T {
        let (mut current, process) = (self.current.lock().unwrap(), std::process::id());
        current.take_if(|(owner, _)| *owner != process);
        current.get_or_insert_with(|| (process, Box::leak(Box::new((self.make)())))).1
    }
}
