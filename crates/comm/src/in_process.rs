//! Ranks that are threads of one process.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use crate::{COUNTERS, CommError, Communicator, Grid, Window};

/// A rank connected to the others by channels. When it is dropped, whoever waits for it gets an error.
#[derive(Debug)]
pub struct InProcess {
    rank: usize,
    to: Vec<Sender<Vec<u8>>>,
    from: Vec<Mutex<Receiver<Vec<u8>>>>,
    /// For each rank: whether it has ended, and the memory of its latest window.
    board: Arc<[(AtomicBool, Mutex<Arc<Exposed>>)]>,
}

#[derive(Debug, Default)]
struct Exposed {
    bytes: Mutex<Vec<u8>>,
    counters: [AtomicU64; COUNTERS],
}

impl InProcess {
    /// Runs `work` on `size` ranks, a thread each, and returns their results by rank. It is for tests, and panics if
    /// a thread cannot start.
    pub fn run<R: Send>(size: usize, work: impl Fn(&InProcess) -> R + Sync) -> Vec<R> {
        Self::run_with(vec![(); size], |rank, ()| work(rank)).expect("a thread for each rank")
    }

    /// As [`run`](Self::run), with one rank for each of `states`. Rank 0 runs on the calling thread. If a thread
    /// cannot start, no rank does any work.
    pub fn run_with<S: Send, R: Send>(
        states: Vec<S>,
        work: impl Fn(&InProcess, S) -> R + Sync,
    ) -> io::Result<Vec<R>> {
        let size = states.len();
        let board: Arc<[_]> = (0..size).map(|_| Default::default()).collect();
        let mut ranks: Vec<Self> = (0..size)
            .map(|rank| Self { rank, to: Vec::new(), from: Vec::new(), board: Arc::clone(&board) })
            .collect();
        for source in 0..size {
            for target in 0..size {
                let (sender, receiver) = channel();
                ranks[source].to.push(sender);
                ranks[target].from.push(Mutex::new(receiver));
            }
        }
        let work = &work;
        let mut tasks = ranks.into_iter().zip(states).map(|(rank, state)| move || work(&rank, state));
        let all_started = &OnceLock::new();
        std::thread::scope(|scope| {
            let first = tasks.next();
            let threads = tasks.map(|task| {
                let gated = move || if *all_started.wait() { Some(task()) } else { None };
                std::thread::Builder::new().spawn_scoped(scope, gated)
            });
            let threads = threads.collect::<io::Result<Vec<_>>>();
            all_started.get_or_init(|| threads.is_ok());
            let threads = threads?;

            let mut results = Vec::from_iter(first.map(|task| task()));
            for thread in threads {
                results.extend(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            }
            Ok(results)
        })
    }
}

impl Communicator for InProcess {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.to.len()
    }

    fn send(&self, to: usize, bytes: &[u8]) -> Result<(), CommError> {
        self.to.get(to).and_then(|channel| channel.send(bytes.to_vec()).ok()).ok_or(CommError::Gone(to))
    }

    fn receive(&self, from: usize, bytes: &mut [u8]) -> Result<(), CommError> {
        let message =
            self.from.get(from).and_then(|channel| lock(channel).recv().ok()).ok_or(CommError::Gone(from))?;
        if message.len() != bytes.len() {
            return Err(CommError::Length { from, expected: bytes.len(), received: message.len() });
        }
        bytes.copy_from_slice(&message);
        Ok(())
    }

    fn window(&self, ranks: usize, bytes: usize) -> Result<Box<dyn Window + '_>, CommError> {
        *lock(&self.board[self.rank].1) =
            Arc::new(Exposed { bytes: vec![0; bytes].into(), ..Exposed::default() });
        let mut window = Shared { own: self, ranks, memory: Vec::new() };
        window.meet()?;
        window.memory = self.board[..ranks].iter().map(|entry| Arc::clone(&lock(&entry.1))).collect();
        window.meet()?;
        Ok(Box::new(window))
    }
}

impl Drop for InProcess {
    fn drop(&mut self) {
        self.board[self.rank].0.store(true, Ordering::Relaxed);
    }
}

struct Shared<'a> {
    own: &'a InProcess,
    ranks: usize,
    memory: Vec<Arc<Exposed>>,
}

impl Shared<'_> {
    fn meet(&self) -> Result<(), CommError> {
        Grid::among_first(self.own, 1, self.ranks, false)?.map_or(Ok(()), |grid| grid.all().barrier())
    }
}

impl Window for Shared<'_> {
    fn put(&self, to: usize, offset: usize, bytes: &[u8]) -> Result<(), CommError> {
        lock(&self.memory[to].bytes)[offset..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    fn signal(&self, to: usize, counter: usize) -> Result<(), CommError> {
        self.memory[to].counters[counter].fetch_add(1, Ordering::Release);
        Ok(())
    }

    fn count(&self, counter: usize) -> Result<u64, CommError> {
        match self.own.board[..self.ranks].iter().position(|entry| entry.0.load(Ordering::Relaxed)) {
            Some(rank) => Err(CommError::Gone(rank)),
            None => Ok(self.memory[self.own.rank].counters[counter].load(Ordering::Acquire)),
        }
    }

    fn read(&self, offset: usize, bytes: &mut [u8]) {
        bytes.copy_from_slice(&lock(&self.memory[self.own.rank].bytes)[offset..][..bytes.len()]);
    }

    fn close(self: Box<Self>) -> Result<(), CommError> {
        self.meet()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waiting_for_a_rank_that_has_ended_is_an_error() {
        let results = InProcess::run(2, |rank| (rank.rank() == 0).then(|| rank.receive(1, &mut [0])));
        assert_eq!(results[0], Some(Err(CommError::Gone(1))));
    }

    #[test]
    fn a_message_of_another_length_is_an_error() {
        let results = InProcess::run(2, |rank| match rank.rank() {
            0 => rank.receive(1, &mut [0; 2]),
            _ => rank.send(0, &[1, 2, 3]),
        });
        assert_eq!(results[0], Err(CommError::Length { from: 1, expected: 2, received: 3 }));
    }
}
