//! Ranks that are threads of one process.

use std::sync::mpsc::{Receiver, Sender, channel};

use crate::{CommError, Communicator};

/// A rank connected to the others by channels. When it is dropped, whoever waits for it gets an error.
#[derive(Debug)]
pub struct InProcess {
    rank: usize,
    to: Vec<Sender<Vec<u8>>>,
    from: Vec<Receiver<Vec<u8>>>,
}

impl InProcess {
    /// Runs `work` on `size` ranks, a thread each, and returns their results by rank.
    pub fn run<R: Send>(size: usize, work: impl Fn(&InProcess) -> R + Sync) -> Vec<R> {
        Self::run_with(vec![(); size], |rank, ()| work(rank))
    }

    /// As [`run`](Self::run), with one rank for each of `states`. Rank 0 runs on the calling thread.
    pub fn run_with<S: Send, R: Send>(states: Vec<S>, work: impl Fn(&InProcess, S) -> R + Sync) -> Vec<R> {
        let size = states.len();
        let mut ranks: Vec<Self> =
            (0..size).map(|rank| Self { rank, to: Vec::new(), from: Vec::new() }).collect();
        for source in 0..size {
            for target in 0..size {
                let (sender, receiver) = channel();
                ranks[source].to.push(sender);
                ranks[target].from.push(receiver);
            }
        }
        let work = &work;
        let mut tasks = ranks.into_iter().zip(states).map(|(rank, state)| move || work(&rank, state));
        std::thread::scope(|scope| {
            let first = tasks.next();
            let threads: Vec<_> = tasks.map(|task| scope.spawn(task)).collect();
            let first = first.map(|task| task());
            let joined = threads.into_iter().map(|thread| thread.join());
            first
                .into_iter()
                .chain(joined.map(|result| result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))))
                .collect()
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
            self.from.get(from).and_then(|channel| channel.recv().ok()).ok_or(CommError::Gone(from))?;
        if message.len() != bytes.len() {
            return Err(CommError::Length { from, expected: bytes.len(), received: message.len() });
        }
        bytes.copy_from_slice(&message);
        Ok(())
    }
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
