//! Which cores a thread may run on.

use std::marker::PhantomData;
use std::num::NonZero;

use crate::system::CoreSet;

/// The numbers of the cores that this thread may use.
pub fn allowed_cores() -> Vec<usize> {
    let counted = || (0..std::thread::available_parallelism().map_or(1, NonZero::get)).collect();
    CoreSet::of_this_thread().map_or_else(counted, CoreSet::cores)
}

/// Holds this thread to some cores until it is dropped. Threads that it starts meanwhile stay there.
#[derive(Debug)]
pub struct Pinned {
    before: Option<CoreSet>,
    same_thread: PhantomData<*const ()>,
}

impl Pinned {
    /// Where the system refuses or has no such notion, the thread stays free.
    pub fn to(cores: &[usize]) -> Self {
        let before = CoreSet::of_this_thread().inspect(|_| CoreSet::new(cores).apply());
        Self { before, same_thread: PhantomData }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        self.before.iter().for_each(CoreSet::apply);
    }
}
