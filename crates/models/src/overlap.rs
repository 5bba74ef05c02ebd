//! A producer and a consumer side by side, or in turns on one thread. Both ways give the same result.

use std::sync::mpsc::sync_channel;
use std::thread::ScopedJoinHandle;

use halfstep_graph::Error::Cancelled;

use crate::Error;

/// Items that may wait between the two.
const QUEUE: usize = 4;

/// Hands an item on. It fails if the consumer has.
pub(crate) type Emit<'a, T> = &'a mut dyn FnMut(T) -> Result<(), Error>;

/// With the producer on the calling thread.
pub(crate) fn feed<T: Send>(
    threads: usize,
    produce: impl FnOnce(Emit<'_, T>) -> Result<(), Error>,
    mut consume: impl FnMut(T) -> Result<(), Error> + Send,
) -> Result<(), Error> {
    if threads == 1 {
        return produce(&mut consume);
    }
    std::thread::scope(|scope| {
        let (sender, receiver) = sync_channel(QUEUE);
        let consumer = scope.spawn(move || receiver.into_iter().try_for_each(consume));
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
    if threads == 1 {
        return produce(&mut consume);
    }
    std::thread::scope(|scope| {
        let (sender, receiver) = sync_channel(QUEUE);
        let producer =
            scope.spawn(move || produce(&mut |item| sender.send(item).map_err(|_| Cancelled.into())));
        let consumed = receiver.into_iter().try_for_each(consume);
        consumed.and(join(producer))
    })
}

fn join<R>(thread: ScopedJoinHandle<'_, R>) -> R {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
