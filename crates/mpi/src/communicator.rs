//! The [`World`] as a [`Communicator`].

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use halfstep_comm::{CommError, Communicator, Window};

use crate::watch::Awaited;
use crate::window::OneSided;
use crate::world::{DATA, FAILURE, REPORT, World};

/// A rank that has waited so long is idle, and leaves its core to others.
const SPINNING: Duration = Duration::from_millis(200);

const NO_WINDOWS: &str = "this MPI has no one-sided windows between these ranks, so lookahead runs \
                          in the place of the ring; with Open MPI 4 over TCP, \
                          give mpirun --mca osc pt2pt";

impl World {
    /// Waits for the next message from `from`, and returns its length. It is received only if it fills `bytes`.
    fn receive_piece(&self, from: usize, bytes: &mut [u8]) -> Result<usize, CommError> {
        let start = Instant::now();
        loop {
            if let Some(len) = self.lock().try_receive(Some(from), DATA, bytes) {
                return Ok(len);
            }
            self.poll()?;
            if start.elapsed() > SPINNING && self.lock().sends.is_empty() {
                std::thread::sleep(Duration::from_micros(200));
            }
        }
    }
}

impl Communicator for World {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn send(&self, to: usize, bytes: &[u8]) -> Result<(), CommError> {
        let mut state = self.lock();
        self.pieces(bytes.len()).for_each(|piece| state.send(to, DATA, &bytes[piece]));
        state.reap();
        Ok(())
    }

    fn receive(&self, from: usize, bytes: &mut [u8]) -> Result<(), CommError> {
        for piece in self.pieces(bytes.len()) {
            let received = self
                .watch
                .during(Awaited::Rank(from), || self.receive_piece(from, &mut bytes[piece.clone()]))?;
            if received != piece.len() {
                return Err(CommError::Length { from, expected: piece.len(), received });
            }
        }
        Ok(())
    }

    fn poll(&self) -> Result<(), CommError> {
        let (mut state, mut report) = (self.lock(), [0; REPORT]);
        state.reap();
        if state.failure.is_none() && state.try_receive(None, FAILURE, &mut report).is_some() {
            state.failure =
                Some((report[0], String::from_utf8_lossy(&report[1..]).trim_end_matches('\0').to_owned()));
        }
        state.failure.as_ref().map_or(Ok(()), |failure| Err(CommError::Failed(failure.1.clone())))
    }

    fn wait_for(
        &self,
        rank: usize,
        wait: &mut dyn FnMut() -> Result<(), CommError>,
    ) -> Result<(), CommError> {
        self.watch.during(Awaited::Rank(rank), wait)
    }

    fn window(&self, ranks: usize, bytes: usize) -> Result<Box<dyn Window + '_>, CommError> {
        let opened = self.watch.during(Awaited::All, || OneSided::open(self, ranks, bytes));
        if matches!(opened, Err(CommError::NoWindow)) {
            let earlier_refusals = self.refused_windows.fetch_add(1, Ordering::Relaxed);
            if earlier_refusals == 0 {
                (self.note)(NO_WINDOWS);
            }
        }
        Ok(Box::new(opened?))
    }

    fn refused_windows(&self) -> usize {
        self.refused_windows.load(Ordering::Relaxed)
    }
}
