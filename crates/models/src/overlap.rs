//! A producer and a consumer side by side, or in turns on one thread. Both ways give the same result.

use std::sync::mpsc::sync_channel;
use std::thread::{Builder, Scope, ScopedJoinHandle};

use halfstep_graph::Error::Cancelled;
use halfstep_kernels::memory;

use crate::Error;

/// Items that may wait between the two.
const QUEUE: usize = 4;
/// The address space that glibc maps to give a thread its heap, with the thread's stack.
const ADDRESSES_FOR_A_THREAD: u128 = 136 << 20;

/// Hands an item on. It fails if the consumer has.
pub(crate) type Emit<'a, T> = &'a mut dyn FnMut(T) -> Result<(), Error>;

/// Whether `ulimit` leaves so many more threads a heap each. A thread without one takes a page for every small
/// allocation, and briefly maps 64 MiB before each, so that it and its neighbours can abort long before the limit.
pub(crate) fn has_room_for_threads(count: usize) -> bool {
    memory::require_address_space(count as u128 * ADDRESSES_FOR_A_THREAD).is_ok()
}

/// With the producer on the calling thread.
pub(crate) fn feed<T: Send>(
    threads: usize,
    produce: impl FnOnce(Emit<'_, T>) -> Result<(), Error>,
    mut consume: impl FnMut(T) -> Result<(), Error> + Send,
) -> Result<(), Error> {
    if threads == 1 || !has_room_for_threads(1) {
        return produce(&mut consume);
    }
    std::thread::scope(|scope| {
        let (sender, receiver) = sync_channel(QUEUE);
        let consumer = spawn(scope, move || receiver.into_iter().try_for_each(consume))?;
        let produced = produce(&mut move |item| sender.send(item).map_err(|_| Cancelled.into()));
        join(consumer).and(produced)
    })
}

/// With the consumer on the calling thread.
pub(crate) fn fetch<T: Send>(
    threads: usize,
    produce: impl FnOnce(Emit<'_, T>) -> Result<(), Error> + Send,
    mut consume: impl FnMut(T) -> Result<(), Error>,
) -> Result<(), Error> {
    if threads == 1 || !has_room_for_threads(1) {
        return produce(&mut consume);
    }
    std::thread::scope(|scope| {
        let (sender, receiver) = sync_channel(QUEUE);
        let producer =
            spawn(scope, move || produce(&mut |item| sender.send(item).map_err(|_| Cancelled.into())))?;
        let consumed = receiver.into_iter().try_for_each(consume);
        consumed.and(join(producer))
    })
}

fn spawn<'scope, R: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    work: impl FnOnce() -> R + Send + 'scope,
) -> Result<ScopedJoinHandle<'scope, R>, Error> {
    Builder::new().spawn_scoped(scope, work).map_err(Error::Thread)
}

fn join<R>(thread: ScopedJoinHandle<'_, R>) -> R {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
